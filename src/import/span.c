/*
 * Spans of a file's bytes: comparing them, and taking text apart into lines and items.
 */
#include "import/span.h"

#include <string.h>

#include "base/error.h"
#include "base/utf8.h"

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
	return span.length > 0 && memmem(span.start, span.length, text, strlen(text)) != NULL;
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

GpfSpan
gpf_decode_text(GpfArena *arena, GpfSpan file)
{
	if (gpf_is_wide_text(file.start, file.length))
	{
		char *utf8 = GPF_NEW(arena, char, 2 * file.length);

		file = (GpfSpan){utf8, gpf_wide_text_to_utf8(file.start, file.length, utf8)};
	}
	while (gpf_span_starts(file, "\xef\xbb\xbf"))
		file = gpf_span_tail(file, 3);
	return skip_space(file);
}
