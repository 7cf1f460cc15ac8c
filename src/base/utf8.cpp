/*
 * Puts RapidJSON's encodings behind a C interface. They are used in place of iconv(), whose
 * converters are modules that small containers leave out.
 */
#include "base/utf8.h"

#include <cstring>

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

namespace
{

using Bytes = rapidjson::MemoryStream;
using AnyText = rapidjson::AutoUTFInputStream<unsigned, Bytes>;

struct Discard
{
	static void Put(char /*c*/)
	{
	}
};

} // namespace

bool
gpf_is_utf8(const char *text)
{
	Bytes bytes(text, std::strlen(text));
	Discard nowhere;

	while (bytes.Peek() != '\0')
	{
		if (!rapidjson::UTF8<>::Validate(bytes, nowhere))
			return false;
	}
	return true;
}

bool
gpf_is_wide_text(const char *file, size_t size)
{
	Bytes bytes(file, size);

	return file != nullptr && AnyText(bytes).GetType() != rapidjson::kUTF8;
}

size_t
gpf_wide_text_to_utf8(const char *file, size_t size, char *utf8)
{
	using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;

	Bytes bytes(file, size);
	AnyText text(bytes);
	rapidjson::InsituStringStream out(utf8);
	char *start = out.PutBegin();

	while (text.Peek() != 0)
	{
		if (!Transcoder::Transcode(text, out))
			out.Put('\xff');
	}
	return out.PutEnd(start);
}
