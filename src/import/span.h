/*
 * Spans of a file's bytes: comparing them, and taking text apart into lines and items.
 */
#ifndef GPF_SPAN_H
#define GPF_SPAN_H

#include <stdbool.h>

#include "base/arena.h"

/* Not terminated. A zeroed span is empty. */
typedef struct GpfSpan
{
	const char *start;
	size_t length;
} GpfSpan;

/* The arguments for "%.*s" in a message, where long text is cut short. */
#define GPF_QUOTE(span)                                                                            \
	((span).length < 100 ? (int) (span).length : 100), ((span).length > 0 ? (span).start : "")

bool gpf_span_is(GpfSpan span, const char *text);
bool gpf_span_starts(GpfSpan span, const char *prefix);
bool gpf_span_contains(GpfSpan span, const char *text);

/* At most the first `length` bytes, and all but those. */
GpfSpan gpf_span_head(GpfSpan span, size_t length);
GpfSpan gpf_span_tail(GpfSpan span, size_t length);

/* Without white space at either end. */
GpfSpan gpf_span_trim(GpfSpan span);

/* Takes from *rest what comes before the separator, and drops that too. Without one, takes all. */
GpfSpan gpf_take_until(GpfSpan *rest, char separator);

/* Takes the next item of a list, in which separators may repeat. Empty at the end. */
GpfSpan gpf_take_item(GpfSpan *rest, char separator);

/* Takes the next line that is not blank, trimmed, whichever way lines end. Empty at the end. */
GpfSpan gpf_take_line(GpfSpan *rest);

/* Whether terminated text of that length is UTF-8 with no zero byte inside. */
bool gpf_is_text(const char *text, size_t length);

/* Fails if it is not, naming the key it came from. */
void gpf_require_text(const char *text, size_t length, const char *key);

/* A text file in UTF-8, without its byte-order mark and leading white space. */
GpfSpan gpf_decode_text(GpfArena *arena, GpfSpan file);

#endif
