/*
 * Parses JSON with RapidJSON's iterative SAX reader.
 *
 * gpf_fail() must not jump across RapidJSON's frames, so each step of the assembler runs under its
 * own gpf_try(), and the failure is raised once the reader has returned.
 */
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "import/allocator.hpp"
#include "import/assembler.h"

namespace
{

/*
 * The input, in which the reader sees every number as a single 0 while the real text is noted. Left
 * to itself it would refuse 1e400 and the largest double spelled out in full, as jsonb writes it,
 * even when asked not to convert them.
 */
struct Stream
{
	using Ch = char;

	const char *begin;
	const char *next;
	const char *end;
	const char *number = nullptr; /* where the last one started */
	bool in_string = false;
	bool escaped = false;

	bool at_number() const
	{
		return !in_string &&
			   ((*next >= '0' && *next <= '9') || *next == '-' || *next == 'N' || *next == 'I');
	}

	char Peek() const
	{
		if (next == end)
			return '\0';
		return at_number() ? '0' : *next;
	}

	char Take()
	{
		if (next == end)
			return '\0';
		if (at_number())
		{
			number = next;
			next = std::find_if_not(next, end, [](char c) { return gpf_is_number_character(c); });
			return '0';
		}

		char c = *next++;

		if (c == '"' && !escaped)
			in_string = !in_string;
		escaped = c == '\\' && !escaped;
		return c;
	}

	size_t Tell() const
	{
		return next - begin;
	}

	/* Only parsing in place would write. */
	static char *PutBegin()
	{
		std::abort();
	}
	static void Put(char /*c*/)
	{
		std::abort();
	}
	static size_t PutEnd(char * /*begin*/)
	{
		std::abort();
	}
};

struct Handler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler>
{
	GpfAssembler *assembler;
	const Stream *stream;
	GpfError *error;
	size_t next_check = 0;

	template <typename Step>
	bool attempt(Step step)
	{
		return gpf_try([](void *argument) { (*static_cast<Step *>(argument))(); }, &step, error);
	}

	bool add(GpfJsonType type, char form, size_t count, const void *data)
	{
		GpfJson value = {nullptr, static_cast<uint8_t>(type), form, static_cast<uint32_t>(count),
						 data};

		return attempt([&] { gpf_assemble_value(assembler, value); });
	}

	bool keep_going()
	{
		if (stream->Tell() < next_check)
			return true;
		next_check = stream->Tell() + (1 << 20);
		return attempt([] { gpf_check_cancel(); });
	}

	bool scalar(GpfJsonType type, size_t count, const char *text)
	{
		return keep_going() &&
			   (gpf_assemble_in_place(assembler) || add(type, GPF_HELD_AS_TEXT, count, text));
	}

	bool Null()
	{
		return scalar(GPF_NULL, 0, nullptr);
	}
	bool Bool(bool value)
	{
		return scalar(GPF_BOOLEAN, value ? 1 : 0, nullptr);
	}
	bool Uint(unsigned /*zero*/)
	{
		return scalar(GPF_NUMBER, stream->next - stream->number, stream->number);
	}
	bool String(const char *text, rapidjson::SizeType length, bool /*copy*/)
	{
		return add(GPF_STRING, GPF_HELD_AS_ITEMS, length, text);
	}
	bool Key(const char *text, rapidjson::SizeType length, bool /*copy*/)
	{
		return attempt([&] { gpf_assemble_key(assembler, text, length); });
	}
	bool StartObject()
	{
		return add(GPF_OBJECT, GPF_HELD_AS_ITEMS, 0, nullptr);
	}
	bool StartArray()
	{
		/* The iterative reader calls this before it takes the bracket. */
		return keep_going() && add(GPF_ARRAY, GPF_HELD_AS_TEXT, 0, stream->next + 1);
	}
	bool EndObject(rapidjson::SizeType /*count*/)
	{
		return attempt([&] { gpf_assemble_close(assembler); });
	}
	bool EndArray(rapidjson::SizeType count)
	{
		return EndObject(count);
	}
};

void
describe(const Stream &stream, rapidjson::ParseErrorCode code, GpfError *error)
{
	const char *reason = rapidjson::GetParseError_En(code);

	if (stream.next == stream.end)
		gpf_set_error(error, GPF_BAD_FILE, GPF_HINT_TRUNCATED,
					  "the JSON is truncated: unexpected end after %zu bytes", stream.Tell());
	else
		gpf_set_error(error, GPF_BAD_FILE,
					  "Correct the JSON. If a library wrote it, copy it or save the model again.",
					  "invalid JSON in line %td, at byte %zu: %c%.*s",
					  std::count(stream.begin, stream.next, '\n') + 1, stream.Tell() + 1,
					  reason[0] | 0x20, static_cast<int>(strlen(reason)) - 2, reason + 1);
}

bool
parse(GpfAssembler *assembler, const char *text, size_t size, GpfError *error) noexcept
{
	Stream stream = {text, text, text + size};
	Handler handler = {{}, assembler, &stream, error};

	try
	{
		gpf::CheckedAllocator allocator;
		rapidjson::GenericReader<rapidjson::UTF8<>, rapidjson::UTF8<>, gpf::CheckedAllocator>
			reader(&allocator);
		rapidjson::ParseErrorCode code =
			reader.Parse<rapidjson::kParseIterativeFlag>(stream, handler).Code();

		/* The reader takes a zero byte for the end. That is right only if the rest is padding. */
		if (code == rapidjson::kParseErrorNone &&
			std::any_of(stream.next, stream.end, [](unsigned char c) { return c > ' '; }))
			code = rapidjson::kParseErrorDocumentRootNotSingular;
		if (code != rapidjson::kParseErrorNone && code != rapidjson::kParseErrorTermination)
			describe(stream, code, error);
		return code == rapidjson::kParseErrorNone;
	}
	catch (const std::bad_alloc &)
	{
		gpf_set_no_memory(error);
		return false;
	}
}

} // namespace

const GpfJson *
gpf_parse_json(GpfArena *arena, const char *text, size_t size)
{
	GpfAssembler *assembler = GPF_NEW(arena, GpfAssembler, 1);
	GpfError error;

	assembler->arena = arena;
	if (!parse(assembler, text, size, &error))
		gpf_fail_with(&error);
	return assembler->pending;
}
