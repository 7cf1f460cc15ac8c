/*
 * What one SQL value means as a feature: a number as it is, a category's name as its code or hash.
 *
 * This is the definition. The decoder's steps take two shortcuts, which must agree with it: they
 * cast a number themselves for a feature that does not take names, unless gpf_is_doubtful(), and
 * they remember the answer for a category.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"

#include "pg/input/decoder.h"
#include "pg/report.h"

#define UNKNOWN (-1)

bool
gpf_takes_names(const GpfDecoder *decoder, uint32 feature)
{
	const GpfInputs *inputs = &decoder->head->inputs;
	const GpfFeature *described = &inputs->features[feature];

	if (decoder->positional)
		return gpf_arrays_hold_names(inputs, described);
	return described->kind == GPF_NAMED || described->kind == GPF_HASHED;
}

static bool
is_missing(const GpfValue *value)
{
	return !value->bytes || (gpf_is_number(value->type->kind) && isnan(gpf_value_number(value)));
}

/* to_jsonb() writes the numbers that JSON lacks as strings. */
static bool
parse_json_special(const GpfValue *value, double *number)
{
	if (value->type->kind != GPF_TYPE_JSON_STRING)
		return false;

	const char *text = gpf_value_text(value);

	if (strcmp(text, "NaN") == 0)
		*number = NAN;
	else if (strcmp(text, "Infinity") == 0)
		*number = INFINITY;
	else if (strcmp(text, "-Infinity") == 0)
		*number = -INFINITY;
	else
		return false;
	return true;
}

static bool
convert_number(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number)
{
	const GpfInputs *inputs = &decoder->head->inputs;

	if (!value->bytes)
		*number = NAN;
	else if (value->type->kind == GPF_TYPE_INT8)
		*number = gpf_load_number(GPF_TYPE_INT8, value->bytes, inputs->float32_input);
	else if (gpf_is_number(value->type->kind))
		*number = gpf_value_number(value);
	else if (!parse_json_special(value, number))
		return gpf_refuse_row(
			&decoder->problem, (int) feature, ERRCODE_DATATYPE_MISMATCH,
			inputs->features[feature].kind == GPF_NUMERIC
				? "Convert it to the number that the model was trained on."
				: "Pass the category's code. Names can be passed only in a row or "
				  "a jsonb object, to a model that stores them.",
			"feature %s of model \"%s\" must be a number, not %s",
			gpf_feature_label(decoder->head, feature), decoder->model->version->name,
			format_type_be(value->type->oid));
	return true;
}

/* A model's names are UTF-8, so one that has no UTF-8 form is not among them. */
static int64
find_name(const GpfFeature *feature, const char *name)
{
	const char *utf8 = gpf_try_to_utf8(name);

	return utf8 ? gpf_category_code(feature, utf8, strlen(utf8)) : UNKNOWN;
}

/* Tries the ways that Python may have spelled the same value, too. */
static int64
find_category(const GpfFeature *feature, const GpfValue *value)
{
	const char *name = gpf_value_text(value);
	int64 code = find_name(feature, name);

	if (code != UNKNOWN)
		return code;
	if (value->type->kind == GPF_TYPE_BOOL)
	{
		code = find_name(feature, *value->bytes ? "True" : "False");
		return code != UNKNOWN ? code : find_name(feature, *value->bytes ? "1" : "0");
	}
	return feature->numeric_names ? find_name(feature, psprintf("%s.0", name)) : UNKNOWN;
}

/* Whether a value that names no category is the model's missing value, or JSON's NaN. */
static bool
stands_for_missing(const GpfInputs *inputs, const GpfFeature *feature, const GpfValue *value)
{
	double number;

	if (gpf_is_number(value->type->kind))
		return gpf_value_number(value) == inputs->missing_value;
	return feature->numeric_names && parse_json_special(value, &number) && isnan(number);
}

static bool
convert_named(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number)
{
	const GpfInputs *inputs = &decoder->head->inputs;
	const GpfFeature *described = &inputs->features[feature];

	*number = NAN;
	if (is_missing(value))
		return true;

	int64 code = find_category(described, value);

	if (code != UNKNOWN)
		*number = (double) code;
	else if (!inputs->unknown_is_missing && !stands_for_missing(inputs, described, value))
		return gpf_refuse_row(&decoder->problem, (int) feature, ERRCODE_INVALID_PARAMETER_VALUE,
							  "To treat unknown categories as missing, load the model with "
							  "unknown_category => 'missing'.",
							  "model \"%s\" has no category \"%s\" for feature %s",
							  decoder->model->version->name, gpf_value_text(value),
							  gpf_feature_label(decoder->head, feature));
	return true;
}

/* The text that is hashed, in the server's encoding. */
static const char *
hashed_name(const GpfValue *value)
{
	if (value->type->kind == GPF_TYPE_BOOL)
		return *value->bytes ? "1" : "0";
	return gpf_value_text(value);
}

/* Such a model gives no answer for a missing or fractional category, so neither do we. */
static bool
convert_hashed(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number)
{
	const char *model = decoder->model->version->name;

	if (is_missing(value))
		return gpf_refuse_row(&decoder->problem, (int) feature, ERRCODE_NULL_VALUE_NOT_ALLOWED,
							  "Use coalesce() to supply the placeholder that stood for a missing "
							  "category in training.",
							  "categorical feature %s of model \"%s\" cannot be missing",
							  gpf_feature_label(decoder->head, feature), model);

	const char *name = hashed_name(value);
	const char *utf8 = gpf_try_to_utf8(name);

	if (gpf_is_number(value->type->kind) && name[strspn(name, "-0123456789")] != '\0')
		return gpf_refuse_row(&decoder->problem, (int) feature, ERRCODE_INVALID_PARAMETER_VALUE,
							  "Pass categories as integers or as text.",
							  "%s is not a category of feature %s of model \"%s\"", name,
							  gpf_feature_label(decoder->head, feature), model);
	if (!utf8)
		return gpf_refuse_row(
			&decoder->problem, (int) feature, ERRCODE_UNTRANSLATABLE_CHARACTER,
			"Correct the value, which is not valid in the database's encoding.",
			"a category for feature %s of model \"%s\" has no equivalent in UTF-8",
			gpf_feature_label(decoder->head, feature), model);
	*number = gpf_category_hash(utf8, strlen(utf8));
	return true;
}

bool
gpf_convert_value(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number)
{
	Assert(!value->bytes || !OidIsValid(value->type->cast_to));
	if (value->type->kind == GPF_TYPE_JSON_CONTAINER)
		return gpf_refuse_row(&decoder->problem, (int) feature, ERRCODE_DATATYPE_MISMATCH,
							  "Give each feature a number, a boolean, a category name or null.",
							  "feature %s of model \"%s\" must not be a JSON object or array",
							  gpf_feature_label(decoder->head, feature),
							  decoder->model->version->name);
	if (!gpf_takes_names(decoder, feature))
		return convert_number(decoder, feature, value, number);
	if (decoder->head->inputs.features[feature].kind == GPF_NAMED)
		return convert_named(decoder, feature, value, number);
	return convert_hashed(decoder, feature, value, number);
}

bool
gpf_is_unknown_category(const GpfDecoder *decoder, uint32 feature, const GpfValue *value)
{
	const GpfInputs *inputs = &decoder->head->inputs;
	const GpfFeature *described = &inputs->features[feature];

	if (is_missing(value) || stands_for_missing(inputs, described, value))
		return false;
	if (described->kind != GPF_NAMED)
		return false;
	if (gpf_takes_names(decoder, feature))
		return find_category(described, value) == UNKNOWN;
	return gpf_is_number(value->type->kind) &&
		   !(gpf_value_number(value) >= 0 && gpf_value_number(value) < described->n_categories);
}
