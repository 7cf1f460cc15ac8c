/*
 * For a binary format that holds just what its library's JSON does. Such a file is transcribed to
 * that JSON, so that one reader gives both their meaning.
 *
 * Everything here gives up by throwing a GpfError, which parse_transcript() passes to gpf_fail()
 * once no C++ frame is left.
 */
#ifndef GPF_TRANSCRIPT_HPP
#define GPF_TRANSCRIPT_HPP

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include <rapidjson/writer.h>

#include "import/allocator.hpp"
#include "import/document.h"

namespace gpf
{

template <typename... Arguments>
[[noreturn]] void
refuse(GpfErrorCode code, const char *hint, const char *format, Arguments... arguments)
{
	GpfError error;

	if constexpr (sizeof...(arguments) == 0)
		gpf_set_error(&error, code, hint, "%s", format);
	else
		gpf_set_error(&error, code, hint, format, arguments...);
	throw GpfError(error);
}

/* Items that lie in the file as they would in memory, though perhaps not aligned. */
template <typename Item>
struct Items
{
	const char *bytes = nullptr;
	size_t count = 0;

	Items slice(size_t first, size_t length) const
	{
		if (first > count || length > count - first)
			refuse(GPF_BAD_FILE, GPF_HINT_DAMAGED, "an index in the file is out of range");
		return {bytes + first * sizeof(Item), length};
	}

	Item operator[](size_t index) const
	{
		Item item;

		std::memcpy(&item, slice(index, 1).bytes, sizeof(Item));
		return item;
	}
};

/* What is left of a file to read. */
struct Input
{
	std::string_view rest;
	const char *format; /* its name, for messages */

	template <typename Item>
	Items<Item> take_items(uint64_t count)
	{
		if (count > rest.size() / sizeof(Item))
			refuse(GPF_BAD_FILE, GPF_HINT_TRUNCATED, "the %s file is truncated", format);

		Items<Item> items = {rest.data(), count};

		rest.remove_prefix(count * sizeof(Item));
		return items;
	}

	template <typename Item>
	Item take()
	{
		return take_items<Item>(1)[0];
	}

	std::string_view take_bytes(uint64_t count)
	{
		return {take_items<char>(count).bytes, count};
	}

	/* Takes the prefix, if it is there. */
	bool skip(std::string_view prefix);
};

/* JSON being written. A null key is for an item of an array, or for the root. */
class Transcript
{
public:
	/* Parts of a file may be referred to again and again, so the text has a limit. */
	explicit Transcript(size_t limit) : output{{}, limit}, writer(output, &allocator)
	{
	}

	size_t limit() const
	{
		return output.limit;
	}

	const std::string &text() const
	{
		return output.text;
	}

	void name(std::string_view key);
	void string(const char *key, std::string_view value);

	template <typename Number>
	void number(const char *key, Number value)
	{
		begin(key);
		if constexpr (std::is_floating_point_v<Number>)
			writer.Double(value);
		else
			writer.Int64(value);
	}

	template <typename Write>
	void object(const char *key, Write write_members)
	{
		begin(key);
		writer.StartObject();
		write_members();
		writer.EndObject();
	}

	template <typename Write>
	void array(const char *key, Write write_items)
	{
		begin(key);
		writer.StartArray();
		write_items();
		writer.EndArray();
	}

	/* An array of one number, get(item), for each item. */
	template <typename Item, typename Get>
	void numbers(const char *key, Items<Item> items, Get get)
	{
		begin(key);
		writer.StartArray();
		for (size_t i = 0; i < items.count; i++)
			number(nullptr, get(items[i]));
		writer.EndArray();
	}

	template <typename Number>
	void numbers(const char *key, Items<Number> items)
	{
		numbers(key, items, [](Number value) { return value; });
	}

private:
	struct Output
	{
		using Ch = char;

		std::string text;
		size_t limit;

		void Put(char c);
		static void Flush()
		{
		}
	};

	void begin(const char *key);

	Output output;
	CheckedAllocator allocator;
	rapidjson::Writer<Output, rapidjson::UTF8<>, rapidjson::UTF8<>, CheckedAllocator,
					  rapidjson::kWriteNanAndInfFlag>
		writer;
};

/* Runs `transcribe`, which writes the members of the root, and parses that. May gpf_fail(). */
const GpfJson *parse_transcript(GpfArena *arena, Input file,
								void (*transcribe)(Input &file, Transcript &out));

} // namespace gpf

#endif
