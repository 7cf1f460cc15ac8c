/*
 * Walks the values of a heap tuple or of an array, as PostgreSQL stores them on a little-endian
 * machine. The server cannot change these layouts, because they are on disk.
 *
 * A page may be rewritten while a GPU reads it for a query that was cancelled. So nothing here
 * trusts the bytes, or reads outside those that it is given, whatever they are.
 */
#ifndef GPF_CURSOR_H
#define GPF_CURSOR_H

#include "decode/page_decoder.h"

/* In a tuple's header. */
#define GPF_TUPLE_COUNT_AT 18
#define GPF_TUPLE_COUNT_MASK 0x07FF
#define GPF_TUPLE_FLAGS_AT 20
#define GPF_TUPLE_HAS_NULLS 1
#define GPF_TUPLE_DATA_OFFSET_AT 22
#define GPF_TUPLE_NULLS_AT 23

/* A value that is out of line has a first byte of 1, and then this tag, which is also its size. */
#define GPF_TOAST_POINTER_BYTES 18

/* In a one-dimensional array and in a vector, if the length word has four bytes. */
#define GPF_LENGTH_WORD_BYTES 4
#define GPF_ARRAY_DIMENSIONS_AT 4
#define GPF_ARRAY_DATA_OFFSET_AT 8
#define GPF_ARRAY_COUNT_AT 16
#define GPF_ARRAY_HEADER_BYTES 24
#define GPF_VECTOR_COUNT_AT 4
#define GPF_VECTOR_HEADER_BYTES 8

typedef struct GpfCursor
{
	const char *start; /* Offsets count from here, and are aligned as if it were. */
	uint32_t next;
	uint32_t end;
	uint32_t nulls_at; /* 0 if no value is null */
	uint32_t count;	   /* of the values that it has */
	uint32_t n_taken;
	bool is_packed; /* A value with a one-byte length word is not aligned. */
} GpfCursor;

typedef struct GpfStoredValue
{
	const char *bytes; /* after any length word; NULL for a null */
	uint32_t length;
	bool is_here; /* false if it is compressed, out of line, or a default that the tuple lacks */
} GpfStoredValue;

/* Each of these functions returns false if the bytes are not what they should be. */
GPF_ALSO_FOR_GPU bool
gpf_is_cursor_sound(const GpfCursor *cursor)
{
	return cursor->next <= cursor->end &&
		   (cursor->nulls_at == 0 || cursor->nulls_at + (cursor->count + 7) / 8 <= cursor->next);
}

GPF_ALSO_FOR_GPU bool
gpf_open_tuple(const char *tuple, uint32_t length, GpfCursor *cursor)
{
	if (length < GPF_TUPLE_NULLS_AT)
		return false;
	cursor->start = tuple;
	cursor->next = (uint8_t) tuple[GPF_TUPLE_DATA_OFFSET_AT];
	cursor->end = length;
	cursor->nulls_at = tuple[GPF_TUPLE_FLAGS_AT] & GPF_TUPLE_HAS_NULLS ? GPF_TUPLE_NULLS_AT : 0;
	cursor->count = gpf_load_bytes(tuple + GPF_TUPLE_COUNT_AT, 2) & GPF_TUPLE_COUNT_MASK;
	cursor->n_taken = 0;
	cursor->is_packed = true;
	return cursor->next >= GPF_TUPLE_NULLS_AT && gpf_is_cursor_sound(cursor);
}

/* For a value of a tuple, which must have just `count` elements. */
GPF_ALSO_FOR_GPU bool
gpf_open_elements(GpfPageForm form, GpfStoredValue value, uint32_t count, GpfCursor *cursor)
{
	if (value.bytes == NULL || !value.is_here)
		return false;

	const char *start = value.bytes - GPF_LENGTH_WORD_BYTES;

	cursor->start = start;
	cursor->next = form == GPF_PAGE_VECTOR ? GPF_VECTOR_HEADER_BYTES : GPF_ARRAY_HEADER_BYTES;
	cursor->end = value.length + GPF_LENGTH_WORD_BYTES;
	cursor->nulls_at = 0;
	cursor->count = count;
	cursor->n_taken = 0;
	cursor->is_packed = false;
	if (cursor->next > cursor->end)
		return false;
	if (form == GPF_PAGE_VECTOR)
		return gpf_load_bytes(start + GPF_VECTOR_COUNT_AT, 2) == count;

	uint32_t data_offset = gpf_load_bytes(start + GPF_ARRAY_DATA_OFFSET_AT, 4);

	if (data_offset != 0)
	{
		cursor->nulls_at = GPF_ARRAY_HEADER_BYTES;
		cursor->next = data_offset;
	}
	return gpf_load_bytes(start + GPF_ARRAY_DIMENSIONS_AT, 4) == 1 &&
		   gpf_load_bytes(start + GPF_ARRAY_COUNT_AT, 4) == count && gpf_is_cursor_sound(cursor);
}

/* Reads the length word at `bytes`, of which `room` may be read. Returns its own size, or 0. */
GPF_ALSO_FOR_GPU uint32_t
gpf_read_length_word(const char *bytes, uint32_t room, uint32_t *size, bool *is_here)
{
	uint8_t first = (uint8_t) bytes[0];

	if (first == 1)
	{
		*size = GPF_TOAST_POINTER_BYTES;
		*is_here = false;
		return room >= 2 && bytes[1] == GPF_TOAST_POINTER_BYTES ? 2 : 0;
	}
	if (first & 1)
	{
		*size = first >> 1;
		return 1;
	}
	if (room < GPF_LENGTH_WORD_BYTES)
		return 0;
	*size = gpf_load_bytes(bytes, GPF_LENGTH_WORD_BYTES) >> 2;
	*is_here = !(first & 2);
	return GPF_LENGTH_WORD_BYTES;
}

GPF_ALSO_FOR_GPU bool
gpf_take_value(GpfCursor *cursor, GpfWidth width, GpfStoredValue *value)
{
	uint32_t index = cursor->n_taken++;
	uint32_t at = cursor->next;
	uint32_t size = width.length;
	uint32_t word_bytes = 0;

	value->bytes = NULL;
	value->length = 0;
	value->is_here = index < cursor->count || !width.has_default;
	if (index >= cursor->count ||
		(cursor->nulls_at != 0 && !(cursor->start[cursor->nulls_at + index / 8] >> index % 8 & 1)))
		return true;

	/* Padding is zeros, and a length word that needs no alignment is not. */
	if (width.length > 0 || !cursor->is_packed || at == cursor->end || cursor->start[at] == 0)
		at += -at & width.alignment_mask;
	if (at >= cursor->end)
		return false;
	if (width.length < 0)
	{
		word_bytes =
			gpf_read_length_word(cursor->start + at, cursor->end - at, &size, &value->is_here);
		if (word_bytes == 0)
			return false;
	}
	if (size < word_bytes || size > cursor->end - at)
		return false;
	value->bytes = cursor->start + at + word_bytes;
	value->length = size - word_bytes;
	cursor->next = at + size;
	return true;
}

#endif
