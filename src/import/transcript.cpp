/*
 * Runs a transcription, and carries its text or its failure over to C.
 */
#include "import/transcript.hpp"

#include <algorithm>
#include <exception>

namespace gpf
{

namespace
{

/* Real files grow by three to ten times. */
constexpr size_t MOST_GROWTH = 64;
constexpr size_t MEGABYTE = size_t{1} << 20;

/* Keeps every length in the document within 32 bits. */
constexpr size_t LONGEST_TRANSCRIPT = 2047 * MEGABYTE;

struct Text
{
	GpfArena *arena;
	const char *start;
	size_t length;
};

void
move_to_arena(void *argument)
{
	auto *text = static_cast<Text *>(argument);

	text->start = gpf_copy_text(text->arena, text->start, text->length);
}

bool
write_text(Input file, void (*transcribe)(Input &, Transcript &), Text *text,
		   GpfError *error) noexcept
{
	try
	{
		Transcript out(std::min(MEGABYTE + MOST_GROWTH * file.rest.size(), LONGEST_TRANSCRIPT));

		out.object(nullptr, [&] { transcribe(file, out); });
		text->start = out.text().data();
		text->length = out.text().size();
		return gpf_try(move_to_arena, text, error);
	}
	catch (const GpfError &thrown)
	{
		*error = thrown;
	}
	catch (const std::exception &)
	{
		gpf_set_no_memory(error);
	}
	return false;
}

} // namespace

bool
Input::skip(std::string_view prefix)
{
	bool is_there = rest.substr(0, prefix.size()) == prefix;

	if (is_there)
		rest.remove_prefix(prefix.size());
	return is_there;
}

void
Transcript::Output::Put(char c)
{
	GpfError error;

	if (text.size() == limit)
		refuse(GPF_TOO_LARGE, "Train a smaller model. If it is small, the file is damaged.",
			   "the model unpacks to more than %zu MB, the limit for a file of its size",
			   limit / MEGABYTE);
	if (text.size() % MEGABYTE == 0 &&
		!gpf_try([](void *) { gpf_check_cancel(); }, nullptr, &error))
		throw GpfError(error);
	text.push_back(c);
}

void
Transcript::name(std::string_view key)
{
	writer.Key(key.empty() ? "" : key.data(), key.size());
}

void
Transcript::begin(const char *key)
{
	if (key != nullptr)
		name(key);
}

void
Transcript::string(const char *key, std::string_view value)
{
	begin(key);
	writer.String(value.empty() ? "" : value.data(), value.size());
}

const GpfJson *
parse_transcript(GpfArena *arena, Input file, void (*transcribe)(Input &, Transcript &))
{
	Text text = {arena, nullptr, 0};
	GpfError error;

	if (!write_text(file, transcribe, &text, &error))
		gpf_fail_with(&error);
	return gpf_parse_json(arena, text.start, text.length);
}

} // namespace gpf
