/*
 * UTF-8, which all text is in outside the server.
 */
#ifndef GPF_UTF8_H
#define GPF_UTF8_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

bool gpf_is_utf8(const char *text);

/* Whether a text file is in UTF-16 or UTF-32, by its byte-order mark or its first characters. */
bool gpf_is_wide_text(const char *file, size_t size);

/*
 * Converts such a file, up to any zero character, and returns the length. There must be room for
 * 2 * size bytes. A lone surrogate comes out as a byte that is not UTF-8.
 */
size_t gpf_wide_text_to_utf8(const char *file, size_t size, char *utf8) __attribute__((nonnull));

#ifdef __cplusplus
}
#endif

#endif
