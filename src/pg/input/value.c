/*
 * What the decoder needs to know of SQL types, and single values as numbers and as text.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "pg/input/value.h"

/* Every whole float8 below this in magnitude fits a bigint. */
#define BIGINT_LIMIT 0x1p63

#define MOST_PREFETCHED_BYTES 2048

const GpfType gpf_float8_type = {FLOAT8OID,		  GPF_TYPE_FLOAT8, 8,
								 FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, true};
const GpfType gpf_numeric_type = {NUMERICOID, GPF_TYPE_NUMERIC, -1, false, TYPALIGN_INT, true};
const GpfType gpf_bool_type = {BOOLOID, GPF_TYPE_BOOL, 1, true, TYPALIGN_CHAR, true};

static GpfTypeKind
kind_of(Oid type)
{
	switch (type)
	{
		case FLOAT4OID:
			return GPF_TYPE_FLOAT4;
		case FLOAT8OID:
			return GPF_TYPE_FLOAT8;
		case INT2OID:
			return GPF_TYPE_INT2;
		case INT4OID:
			return GPF_TYPE_INT4;
		case INT8OID:
			return GPF_TYPE_INT8;
		case NUMERICOID:
			return GPF_TYPE_NUMERIC;
		case BOOLOID:
			return GPF_TYPE_BOOL;
		case TEXTOID:
		case VARCHAROID:
			return GPF_TYPE_TEXT;
		case BPCHAROID:
			return GPF_TYPE_BPCHAR;
		default:
			return GPF_TYPE_OTHER;
	}
}

static Oid
output_function(Oid type)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return output;
}

GpfType
gpf_describe_type(Oid type)
{
	GpfType described = {.oid = kind_of(type) == GPF_TYPE_OTHER ? getBaseType(type) : type};

	described.kind = kind_of(described.oid);
	get_typlenbyvalalign(described.oid, &described.length, &described.by_value, &described.align);
	described.has_fixed_text =
		described.kind != GPF_TYPE_OTHER || type_is_enum(described.oid) ||
		(described.oid != CSTRINGOID && described.oid != UNKNOWNOID &&
		 func_volatile(output_function(described.oid)) == PROVOLATILE_IMMUTABLE);
	return described;
}

bool
gpf_apply_cast(GpfValue *value)
{
	GpfTypeKind kind = value->type->kind;

	if (!OidIsValid(value->type->cast_to) || !value->bytes)
		return true;
	if (value->type->cast_to == NUMERICOID)
	{
		int64 integer = kind == GPF_TYPE_INT8 ? DatumGetInt64(gpf_value_datum(value))
											  : (int64) gpf_value_number(value);

		*value = (GpfValue){(char *) int64_to_numeric(integer), &gpf_numeric_type};
		return true;
	}

	double *number = palloc(sizeof(double));

	*number = gpf_value_number(value);

	/* The cast refuses a numeric that becomes zero or infinite, but was not. */
	if (kind == GPF_TYPE_NUMERIC && (*number == 0 || isinf(*number)) &&
		strpbrk(gpf_value_text(value), "123456789"))
		return false;
	*value = (GpfValue){(char *) number, &gpf_float8_type};
	return true;
}

static inline size_t
value_bytes(const GpfValue *value)
{
	if (!value->bytes)
		return 0;
	if (value->type->length >= 0)
		return value->type->length;
	return value->type->length == -1 ? VARSIZE_ANY(value->bytes) : strlen(value->bytes) + 1;
}

const GpfValue *
gpf_copy_values(const GpfValue *values, uint32 count, bool with_types)
{
	size_t list_bytes = MAXALIGN((sizeof(GpfValue) + (with_types ? sizeof(GpfType) : 0)) * count);
	size_t bytes = list_bytes;

	for (uint32 i = 0; i < count; i++)
		bytes += MAXALIGN(value_bytes(&values[i]));

	GpfValue *copies = palloc(bytes);
	GpfType *types = (GpfType *) (copies + count);
	char *next = (char *) copies + list_bytes;

	gpf_prefetch_values(copies, count);
	for (uint32 i = 0; i < count; i++)
	{
		size_t length = value_bytes(&values[i]);

		copies[i] = (GpfValue){values[i].bytes ? next : NULL, values[i].type};
		if (with_types)
			copies[i].type = memcpy(&types[i], values[i].type, sizeof(GpfType));
		if (!values[i].bytes)
			continue;
		if (unlikely(values[i].type->length == -1 && gpf_points_into_memory(values[i].bytes)))
			copies[i].bytes =
				(const char *) PG_DETOAST_DATUM_COPY(PointerGetDatum(values[i].bytes));
		else if (length == sizeof(double))
			memcpy(next, values[i].bytes, sizeof(double));
		else if (length == sizeof(int32))
			memcpy(next, values[i].bytes, sizeof(int32));
		else
			memcpy(next, values[i].bytes, length);
		next += MAXALIGN(length);
	}
	return copies;
}

void
gpf_prefetch_values(const GpfValue *values, uint32 count)
{
	size_t bytes = Min(2 * sizeof(GpfValue) * count + GPF_CACHE_LINE, MOST_PREFETCHED_BYTES);

	for (size_t offset = 2 * bytes; offset < 3 * bytes; offset += GPF_CACHE_LINE)
		__builtin_prefetch((const char *) values + offset);
}

double
gpf_value_number(const GpfValue *value)
{
	double number;

	Assert(value->bytes && gpf_is_number(value->type->kind));
	if (value->type->kind != GPF_TYPE_NUMERIC)
		return gpf_load_number(value->type->kind, value->bytes, false);
	if (gpf_load_numeric(value->bytes, &number))
		return number;
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, gpf_value_datum(value)));
}

static char *
integer_text(int64 integer)
{
	char *text = palloc(MAXINT8LEN + 1);

	pg_lltoa(integer, text);
	return text;
}

/*
 * A whole number has all its digits, as an integer's would. Any other has the shortest that read
 * back the same, whatever extra_float_digits says.
 */
static char *
float_text(const GpfValue *value)
{
	double number = gpf_value_number(value);
	char *text = palloc(DOUBLE_SHORTEST_DECIMAL_LEN);

	if (fabs(number) < BIGINT_LIMIT && number == trunc(number))
		pg_lltoa((int64) number, text);
	else if (value->type->kind == GPF_TYPE_FLOAT4)
		float_to_shortest_decimal_buf((float) number, text);
	else
		double_to_shortest_decimal_buf(number, text);
	return text;
}

char *
gpf_value_text(const GpfValue *value)
{
	Datum datum = gpf_value_datum(value);

	switch (value->type->kind)
	{
		case GPF_TYPE_INT2:
		case GPF_TYPE_INT4:
			return integer_text((int64) gpf_value_number(value));
		case GPF_TYPE_INT8:
			return integer_text(DatumGetInt64(datum));
		case GPF_TYPE_FLOAT4:
		case GPF_TYPE_FLOAT8:
			return float_text(value);
		case GPF_TYPE_NUMERIC:
			return numeric_normalize(DatumGetNumeric(datum));
		case GPF_TYPE_BOOL:
			return DatumGetBool(datum) ? "true" : "false";
		case GPF_TYPE_TEXT:
		case GPF_TYPE_JSON_STRING:
		case GPF_TYPE_JSON_CONTAINER:
			return TextDatumGetCString(datum);
		case GPF_TYPE_BPCHAR:
			return TextDatumGetCString(DirectFunctionCall1(rtrim1, datum));
		default:
			return OidOutputFunctionCall(output_function(value->type->oid), datum);
	}
}
