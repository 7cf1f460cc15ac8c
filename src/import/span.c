/*
 * Stretches of the input, and the encodings that text files come in.
 */
#include "import/span.h"

#include <stdint.h>
#include <string.h>

#include "forest/validate.h"
#include "import/document.h"

bool
gpf_span_starts(GpfSpan span, const char *prefix)
{
	size_t length = strlen(prefix);

	return span.length >= length && (length == 0 || memcmp(span.start, prefix, length) == 0);
}

bool
gpf_span_is(GpfSpan span, const char *text)
{
	return span.length == strlen(text) && gpf_span_starts(span, text);
}

bool
gpf_span_contains(GpfSpan span, const char *text)
{
	for (; span.length > 0; span = gpf_span_tail(span, 1))
	{
		if (gpf_span_starts(span, text))
			return true;
	}
	return false;
}

GpfSpan
gpf_span_head(GpfSpan span, size_t length)
{
	return (GpfSpan){span.start, length < span.length ? length : span.length};
}

GpfSpan
gpf_span_tail(GpfSpan span, size_t length)
{
	if (length >= span.length)
		return (GpfSpan){"", 0};
	return (GpfSpan){span.start + length, span.length - length};
}

static bool
is_space(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static GpfSpan
skip_space(GpfSpan span)
{
	while (span.length > 0 && is_space(span.start[0]))
		span = gpf_span_tail(span, 1);
	return span;
}

GpfSpan
gpf_span_trim(GpfSpan span)
{
	while (span.length > 0 && is_space(span.start[span.length - 1]))
		span.length--;
	return skip_space(span);
}

static GpfSpan
take_until_either(GpfSpan *rest, char one, char other)
{
	size_t length = 0;

	while (length < rest->length && rest->start[length] != one && rest->start[length] != other)
		length++;

	GpfSpan taken = gpf_span_head(*rest, length);

	*rest = gpf_span_tail(*rest, length + 1);
	return taken;
}

GpfSpan
gpf_take_until(GpfSpan *rest, char separator)
{
	return take_until_either(rest, separator, separator);
}

GpfSpan
gpf_take_item(GpfSpan *rest, char separator)
{
	while (rest->length > 0 && rest->start[0] == separator)
		*rest = gpf_span_tail(*rest, 1);
	return gpf_take_until(rest, separator);
}

GpfSpan
gpf_take_line(GpfSpan *rest)
{
	gpf_check_cancel();
	*rest = skip_space(*rest);
	return gpf_span_trim(take_until_either(rest, '\n', '\r'));
}

bool
gpf_is_text(const char *text, size_t length)
{
	return strlen(text) == length && gpf_is_utf8(text);
}

void
gpf_require_text(const char *text, size_t length, const char *key)
{
	if (!gpf_is_text(text, length))
		gpf_fail(
			GPF_BAD_FILE,
			"Pass the file as the library wrote it, as bytea. If an editor saved it in another "
			"encoding, save it as UTF-8.",
			"\"%s\" holds text that is not UTF-8, or has a zero byte in it", key);
}

static size_t
write_utf8(uint32_t code, char *out)
{
	static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
	size_t trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	for (size_t i = trailing; i > 0; i--, code >>= 6)
		out[i] = (char) (0x80 | (code & 0x3f));
	out[0] = (char) (leads[trailing] | code);
	return trailing + 1;
}

static uint32_t
utf16_unit(GpfSpan file, size_t index, bool big_endian)
{
	const uint8_t *bytes = (const uint8_t *) file.start + 2 * index;

	return (uint32_t) bytes[big_endian] | (uint32_t) bytes[!big_endian] << 8;
}

/*
 * Not iconv(), whose converters are modules that small containers leave out. A lone surrogate comes
 * out as invalid UTF-8, and is refused if it is in a name.
 */
static GpfSpan
from_utf16(GpfArena *arena, GpfSpan file, bool big_endian)
{
	size_t n_units = file.length / 2;
	char *text = GPF_NEW(arena, char, 3 * n_units);
	size_t length = 0;

	for (size_t i = 0; i < n_units; i++)
	{
		uint32_t code = utf16_unit(file, i, big_endian);

		if (i % 65536 == 0)
			gpf_check_cancel();
		if (code >> 10 == 0xd800 >> 10 && i + 1 < n_units &&
			utf16_unit(file, i + 1, big_endian) >> 10 == 0xdc00 >> 10)
			code = 0x10000 + ((code & 0x3ff) << 10) + (utf16_unit(file, ++i, big_endian) & 0x3ff);
		length += write_utf8(code, text + length);
	}
	return (GpfSpan){text, length};
}

/* By its mark, or else by two characters of ASCII, which is how every text format starts. */
static bool
is_utf16(GpfSpan file, bool big_endian)
{
	if (file.length >= 2 && utf16_unit(file, 0, big_endian) == 0xfeff)
		return true;
	for (size_t i = 0; i < 2; i++)
	{
		if (file.length < 4 || utf16_unit(file, i, big_endian) < '\t' ||
			utf16_unit(file, i, big_endian) > '~')
			return false;
	}
	return true;
}

GpfSpan
gpf_decode_file(GpfArena *arena, GpfSpan file)
{
	if (is_utf16(file, false))
		file = from_utf16(arena, file, false);
	else if (is_utf16(file, true))
		file = from_utf16(arena, file, true);
	while (gpf_span_starts(file, "\xef\xbb\xbf"))
		file = gpf_span_tail(file, 3);
	return skip_space(file);
}
