/*
 * One SQL value, where it lies: in a heap page, a slot, an array or a jsonb object.
 */
#ifndef GPF_VALUE_H
#define GPF_VALUE_H

#include "access/tupmacs.h"

#include "decode/numbers.h"
#include "decode/numeric.h"
#include "pg/input/varlena.h"

#define GPF_CACHE_LINE 64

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

/* A buffer's copies lie in a row, and outgrow the cache. This asks for those after the next. */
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

/* Returns false for what only the server can convert, such as NaN or a compressed value. */
static pg_attribute_always_inline bool
gpf_load_numeric(const char *varlena, double *number)
{
	const char *stored;
	size_t length;

	return gpf_varlena_in_place(varlena, &stored, &length) &&
		   gpf_numeric_to_double(stored, length, number);
}

#endif
