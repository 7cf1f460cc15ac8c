/*
 * Converts single SQL values to features: numbers as they are, category names to codes or hashes.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "pg/input/decoder.h"
#include "pg/report.h"

/* Every whole float8 below this in magnitude fits a bigint. */
#define BIGINT_LIMIT 0x1p63

static GpfValueKind
value_kind(Oid type)
{
	switch (type)
	{
		case FLOAT4OID:
			return GPF_VALUE_FLOAT4;
		case FLOAT8OID:
			return GPF_VALUE_FLOAT8;
		case INT2OID:
			return GPF_VALUE_INT2;
		case INT4OID:
			return GPF_VALUE_INT4;
		case INT8OID:
			return GPF_VALUE_INT8;
		case NUMERICOID:
			return GPF_VALUE_NUMERIC;
		case BOOLOID:
			return GPF_VALUE_BOOL;
		case TEXTOID:
		case VARCHAROID:
			return GPF_VALUE_TEXT;
		case BPCHAROID:
			return GPF_VALUE_BPCHAR;
		default:
			return GPF_VALUE_OTHER;
	}
}

GpfValueType
gpf_value_type(Oid type)
{
	if (value_kind(type) == GPF_VALUE_OTHER)
		type = getBaseType(type);
	return (GpfValueType){type, value_kind(type)};
}

double
gpf_value_number(const GpfValue *value)
{
	switch (value->type.kind)
	{
		case GPF_VALUE_FLOAT4:
			return DatumGetFloat4(value->datum);
		case GPF_VALUE_FLOAT8:
			return DatumGetFloat8(value->datum);
		case GPF_VALUE_INT2:
			return DatumGetInt16(value->datum);
		case GPF_VALUE_INT4:
			return DatumGetInt32(value->datum);
		case GPF_VALUE_INT8:
			return (double) DatumGetInt64(value->datum);
		case GPF_VALUE_NUMERIC:
			return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value->datum));
		case GPF_VALUE_BOOL:
			return DatumGetBool(value->datum);
		default:
			elog(ERROR, "type %u is not a number", value->type.oid);
	}
}

static char *
integer_text(int64 integer)
{
	char *text = palloc(MAXINT8LEN + 1);

	pg_lltoa(integer, text);
	return text;
}

static char *
output_text(const GpfValue *value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(value->type.oid, &output, &is_varlena);
	return OidOutputFunctionCall(output, value->datum);
}

/* The shortest digits that read back the same, whatever extra_float_digits says. */
static char *
float_text(const GpfValue *value)
{
	double number = gpf_value_number(value);
	char *text = palloc(DOUBLE_SHORTEST_DECIMAL_LEN);

	if (fabs(number) < BIGINT_LIMIT && number == trunc(number))
		pg_lltoa((int64) number, text);
	else if (value->type.kind == GPF_VALUE_FLOAT4)
		float_to_shortest_decimal_buf((float) number, text);
	else
		double_to_shortest_decimal_buf(number, text);
	return text;
}

char *
gpf_value_text(const GpfValue *value)
{
	switch (value->type.kind)
	{
		case GPF_VALUE_INT2:
		case GPF_VALUE_INT4:
			return integer_text((int64) gpf_value_number(value));
		case GPF_VALUE_INT8:
			return integer_text(DatumGetInt64(value->datum));
		case GPF_VALUE_FLOAT4:
		case GPF_VALUE_FLOAT8:
			return float_text(value);
		case GPF_VALUE_NUMERIC:
			return numeric_normalize(DatumGetNumeric(value->datum));
		case GPF_VALUE_BOOL:
			return DatumGetBool(value->datum) ? "true" : "false";
		case GPF_VALUE_TEXT:
		case GPF_VALUE_JSON_STRING:
			return TextDatumGetCString(value->datum);
		case GPF_VALUE_BPCHAR:
			return TextDatumGetCString(DirectFunctionCall1(rtrim1, value->datum));
		default:
			return output_text(value);
	}
}

bool
gpf_takes_names(const GpfReader *reader, uint32 feature)
{
	const GpfFeature *described = &reader->head->inputs.features[feature];

	if (reader->positional)
		return gpf_arrays_hold_names(&reader->head->inputs, described);
	return described->kind == GPF_NAMED || described->kind == GPF_HASHED;
}

static bool
is_missing(const GpfValue *value)
{
	return value->is_null || (gpf_is_number(value->type.kind) && isnan(gpf_value_number(value)));
}

/* to_jsonb() writes the numbers that JSON lacks as strings. */
static bool
parse_json_special(const GpfValue *value, double *number)
{
	if (value->type.kind != GPF_VALUE_JSON_STRING)
		return false;

	const char *text = gpf_value_text(value);

	if (strcmp(text, "NaN") == 0)
		*number = get_float8_nan();
	else if (strcmp(text, "Infinity") == 0)
		*number = get_float8_infinity();
	else if (strcmp(text, "-Infinity") == 0)
		*number = -get_float8_infinity();
	else
		return false;
	return true;
}

static bool
convert_number(const GpfReader *reader, uint32 feature, double *number)
{
	const GpfHead *head = reader->head;
	const GpfValue *value = &reader->values[feature];

	if (value->is_null)
		*number = get_float8_nan();
	else if (value->type.kind == GPF_VALUE_INT8 && head->inputs.float32_input)
		*number = (float) DatumGetInt64(value->datum); /* by way of float8 it would round twice */
	else if (gpf_is_number(value->type.kind))
		*number = gpf_value_number(value);
	else if (!parse_json_special(value, number))
		GPF_REFUSE(reader, errcode(ERRCODE_DATATYPE_MISMATCH),
				   errmsg("feature %s of model \"%s\" must be a number, not %s",
						  gpf_feature_label(head, feature), reader->model->version->name,
						  format_type_be(value->type.oid)),
				   head->inputs.features[feature].kind == GPF_NUMERIC
					   ? errhint("Convert it to the number that the model was trained on.")
					   : errhint("Pass the category's code. Names can be passed only in a row or a "
								 "jsonb object, to a model that stores them."));
	return true;
}

static int64
find_name(const GpfFeature *feature, const char *name)
{
	int length;
	const char *utf8 = gpf_to_utf8(name, (int) strlen(name), &length);

	return gpf_category_code(feature, utf8, length);
}

/* Tries the ways that Python may have spelled the same value, too. */
static int64
find_category(const GpfFeature *feature, const GpfValue *value)
{
	const char *name = gpf_value_text(value);
	int64 code = find_name(feature, name);

	if (code >= 0)
		return code;
	if (value->type.kind == GPF_VALUE_BOOL)
	{
		code = find_name(feature, DatumGetBool(value->datum) ? "True" : "False");
		return code >= 0 ? code : find_name(feature, DatumGetBool(value->datum) ? "1" : "0");
	}
	if (!feature->numeric_names)
		return -1;
	return find_name(feature, psprintf("%s.0", name));
}

/* Whether a value that names no category is the model's missing value, or JSON's NaN. */
static bool
stands_for_missing(const GpfHead *head, const GpfFeature *feature, const GpfValue *value)
{
	double number;

	if (gpf_is_number(value->type.kind))
		return gpf_value_number(value) == head->inputs.missing_value;
	return feature->numeric_names && parse_json_special(value, &number) && isnan(number);
}

static bool
convert_named(const GpfReader *reader, uint32 feature, double *number)
{
	const GpfHead *head = reader->head;
	const GpfFeature *described = &head->inputs.features[feature];
	const GpfValue *value = &reader->values[feature];

	*number = get_float8_nan();
	if (is_missing(value))
		return true;

	int64 code = find_category(described, value);

	if (code >= 0)
		*number = (double) code;
	else if (!head->inputs.unknown_is_missing && !stands_for_missing(head, described, value))
		GPF_REFUSE(reader, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				   errmsg("model \"%s\" has no category \"%s\" for feature %s",
						  reader->model->version->name, gpf_value_text(value),
						  gpf_feature_label(head, feature)),
				   errhint("To treat unknown categories as missing, load the model with "
						   "unknown_category => 'missing'."));
	return true;
}

/* Such a model gives no answer for a missing or fractional category, so neither do we. */
static bool
convert_hashed(const GpfReader *reader, uint32 feature, double *number)
{
	const GpfValue *value = &reader->values[feature];

	if (is_missing(value))
		GPF_REFUSE(reader, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				   errmsg("categorical feature %s of model \"%s\" cannot be missing",
						  gpf_feature_label(reader->head, feature), reader->model->version->name),
				   errhint("Use coalesce() to supply the placeholder that stood for a missing "
						   "category in training."));

	const char *name = gpf_value_text(value);

	if (value->type.kind == GPF_VALUE_BOOL)
		name = DatumGetBool(value->datum) ? "1" : "0";
	if (gpf_is_number(value->type.kind) && name[strspn(name, "-0123456789")] != '\0')
		GPF_REFUSE(reader, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				   errmsg("%s is not a category of feature %s of model \"%s\"", name,
						  gpf_feature_label(reader->head, feature), reader->model->version->name),
				   errhint("Pass categories as integers or as text."));

	int length;
	const char *utf8 = gpf_to_utf8(name, (int) strlen(name), &length);

	*number = gpf_category_hash(utf8, length);
	return true;
}

bool
gpf_convert_values(GpfReader *reader, void *row)
{
	const GpfHead *head = reader->head;

	for (uint32 i = 0; i < head->inputs.n_features; i++)
	{
		double *number = &reader->numbers[i];
		bool converted;

		if (!gpf_takes_names(reader, i))
			converted = convert_number(reader, i, number);
		else if (head->inputs.features[i].kind == GPF_NAMED)
			converted = convert_named(reader, i, number);
		else
			converted = convert_hashed(reader, i, number);
		if (!converted)
			return false;
	}
	gpf_encode_row(&head->inputs, reader->numbers, reader->row_type, row);
	return true;
}
