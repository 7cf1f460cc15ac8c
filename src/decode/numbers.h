/*
 * The kinds of SQL type that a feature can have, and how those of fixed width are read.
 */
#ifndef GPF_NUMBERS_H
#define GPF_NUMBERS_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/clones.h"

/* The order matters: fixed-width numbers, then the other number, then what can only be a name. */
typedef enum GpfTypeKind
{
	GPF_TYPE_FLOAT4,
	GPF_TYPE_FLOAT8,
	GPF_TYPE_INT2,
	GPF_TYPE_INT4,
	GPF_TYPE_INT8,
	GPF_TYPE_BOOL,
	GPF_TYPE_NUMERIC,
	GPF_TYPE_TEXT,
	GPF_TYPE_BPCHAR,
	GPF_TYPE_JSON_STRING,	 /* text, which may spell a number that JSON cannot */
	GPF_TYPE_JSON_CONTAINER, /* the text of an object or an array, which no feature takes */
	GPF_TYPE_OTHER			 /* a category name, through its output function */
} GpfTypeKind;

/* Up to eight bytes, which need not be aligned, as a little-endian integer. */
GPF_ALSO_FOR_GPU uint64_t
gpf_load_bytes(const char *bytes, size_t count)
{
	uint64_t word = 0;

	memcpy(&word, bytes, count);
	return word;
}

/*
 * Reads a number of a fixed-width kind, which need not be aligned. With to_float32 a bigint is
 * rounded straight to float32, since by way of float8 it would be rounded twice.
 */
GPF_ALSO_FOR_GPU double
gpf_load_number(GpfTypeKind kind, const char *bytes, bool to_float32)
{
	union
	{
		float float4;
		double float8;
		int16_t int2;
		int32_t int4;
		int64_t int8;
	} as;

	switch (kind)
	{
		case GPF_TYPE_FLOAT4:
			memcpy(&as.float4, bytes, sizeof(as.float4));
			return as.float4;
		case GPF_TYPE_FLOAT8:
			memcpy(&as.float8, bytes, sizeof(as.float8));
			return as.float8;
		case GPF_TYPE_INT2:
			memcpy(&as.int2, bytes, sizeof(as.int2));
			return as.int2;
		case GPF_TYPE_INT4:
			memcpy(&as.int4, bytes, sizeof(as.int4));
			return as.int4;
		case GPF_TYPE_INT8:
			memcpy(&as.int8, bytes, sizeof(as.int8));
			return to_float32 ? (float) as.int8 : (double) as.int8;
		default:
			assert(kind == GPF_TYPE_BOOL);
			return *bytes & 1;
	}
}

#endif
