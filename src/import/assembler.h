/*
 * Puts a document together from what the JSON and UBJSON parsers find, and defines how a GpfJson
 * holds its content:
 *
 *     type        form                   count            data
 *     boolean                            0 or 1
 *     number      GPF_HELD_AS_TEXT       length           its text, in the input
 *     number      a UBJSON marker                         its big-endian bytes, in the input
 *     string                             length           a terminated copy
 *     container   GPF_HELD_AS_ITEMS      items            an array of GpfJson
 *     array       GPF_HELD_AS_TEXT       items            the input, after the opening bracket
 *     array       a UBJSON marker        items            the first number's bytes, in the input
 *
 * An array stays as text if it holds no string or object at any depth.
 */
#ifndef GPF_ASSEMBLER_H
#define GPF_ASSEMBLER_H

#include "import/document.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GPF_HELD_AS_ITEMS '\0'
#define GPF_HELD_AS_TEXT 't'

typedef struct GpfOpenContainer
{
	GpfJson value;
	size_t first; /* where its items start among the pending ones */
} GpfOpenContainer;

/* Starts zeroed, but for the arena. Every function may call gpf_fail(). */
typedef struct GpfAssembler
{
	GpfArena *arena;
	const char *key;  /* of the member being read */
	GpfJson *pending; /* the items of the open containers; in the end, the root */
	size_t n_pending;
	size_t capacity;
	size_t n_values;
	int depth;
	GpfOpenContainer open[GPF_MAX_NESTING];
} GpfAssembler;

void gpf_assemble_key(GpfAssembler *assembler, const char *text, size_t length);

/* Adds a value. A string is copied. A container of values or of text is left open. */
void gpf_assemble_value(GpfAssembler *assembler, GpfJson value);
void gpf_assemble_close(GpfAssembler *assembler);

/* Counts a number, boolean or null if its array is still text; it then needs nothing more. */
static inline bool
gpf_assemble_in_place(GpfAssembler *assembler)
{
	if (assembler->depth == 0 ||
		assembler->open[assembler->depth - 1].value.form != GPF_HELD_AS_TEXT)
		return false;
	assembler->open[assembler->depth - 1].value.count++;
	return true;
}

/* The size of a UBJSON number, or 0 if the marker is not a number's. */
size_t gpf_marker_width(char marker);

/* Reads the next item of an array that is still in the input, and moves *cursor past it. */
GpfJson gpf_next_item(const GpfJson *array, const char **cursor);

/* What may come in a JSON number. Whether they make one is checked when it is converted. */
static inline bool
gpf_is_number_character(char c)
{
	return (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '+' || (c >= 'a' && c <= 'z') ||
		   (c >= 'A' && c <= 'Z');
}

#ifdef __cplusplus
}
#endif

#endif
