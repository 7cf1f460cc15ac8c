/*
 * One SQL value, where it lies: in a heap page, a slot, an array or a jsonb object.
 */
#ifndef GPF_VALUE_H
#define GPF_VALUE_H

#include "access/tupmacs.h"

#include "pg/input/numeric.h"

#define GPF_CACHE_LINE 64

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

typedef struct GpfType
{
	Oid oid; /* of the base type, for a domain */
	GpfTypeKind kind;
	int16 length;
	bool by_value;
	char align;
	bool has_fixed_text; /* No setting changes how a value is printed. */

	/*
	 * FLOAT8OID or NUMERICOID if the query casts the value to that type first, as it does to make
	 * the elements of ARRAY[...] agree. The batch node reads past such a cast, which is slow.
	 */
	Oid cast_to;
} GpfType;

typedef struct GpfValue
{
	const char *bytes; /* NULL for a null */
	const GpfType *type;
} GpfValue;

extern const GpfType gpf_float8_type;
extern const GpfType gpf_numeric_type;
extern const GpfType gpf_bool_type;

GpfType gpf_describe_type(Oid type);

/* Makes the cast that value->type->cast_to names. Returns false where that would be an error. */
bool gpf_apply_cast(GpfValue *value);

/*
 * Copies a row's values into one allocation in the current memory context. with_types copies their
 * types too, which otherwise must outlast the copy.
 */
const GpfValue *gpf_copy_values(const GpfValue *values, uint32 count, bool with_types);

/* For such a copy, which has left the cache by the time that it is read. */
void gpf_prefetch_values(const GpfValue *values, uint32 count);

/* The value of a number or a boolean that is not null. */
double gpf_value_number(const GpfValue *value);

/* A value as text, in the server's encoding. A whole number has no fraction or exponent. */
char *gpf_value_text(const GpfValue *value);

static inline bool
gpf_is_number(GpfTypeKind kind)
{
	return kind <= GPF_TYPE_NUMERIC;
}

static inline Datum
gpf_value_datum(const GpfValue *value)
{
	return fetch_att(value->bytes, value->type->by_value, value->type->length);
}

/*
 * Where a datum's bytes are. Those of a type that is passed by value start the datum itself, since
 * gpuforest builds only for little-endian machines.
 */
static inline const char *
gpf_datum_bytes(const Datum *datum, bool by_value)
{
	return by_value ? (const char *) datum : DatumGetPointer(*datum);
}

/*
 * Reads a number of a fixed-width kind, which need not be aligned. With to_float32 a bigint is
 * rounded straight to float32, since by way of float8 it would be rounded twice.
 */
static pg_attribute_always_inline double
gpf_load_number(GpfTypeKind kind, const char *bytes, bool to_float32)
{
	union
	{
		float float4;
		double float8;
		int16 int2;
		int32 int4;
		int64 int8;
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
			Assert(kind == GPF_TYPE_BOOL);
			return *bytes & 1;
	}
}

#endif
