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
#include "pg/input/spellings.h"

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
convert_to_hash(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number)
{
	uint32 hash;

	if (!gpf_hash_category(&decoder->head->inputs, feature, value, &hash))
		return gpf_refuse_row(
			&decoder->problem, (int) feature, ERRCODE_UNTRANSLATABLE_CHARACTER,
			"Correct the value, which is not valid in the database's encoding.",
			"a category for feature %s of model \"%s\" has no equivalent in UTF-8",
			gpf_feature_label(decoder->head, feature), decoder->model->version->name);
	*number = hash;
	return true;
}

static bool
convert_named(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number)
{
	const GpfInputs *inputs = &decoder->head->inputs;
	const GpfFeature *described = &inputs->features[feature];
	int64 code = gpf_find_category(described, value);

	*number = code != GPF_UNKNOWN_CODE ? (double) code : NAN;
	if (code != GPF_UNKNOWN_CODE || stands_for_missing(inputs, described, value))
		return true;
	if (described->rules & GPF_OTHER_CODE)
	{
		*number = 0;
		if ((described->rules & GPF_OTHER_HASH) &&
			!convert_to_hash(decoder, feature, value, number))
			return false;
		*number += described->n_categories;
		return true;
	}
	if (inputs->unknown_is_missing && !gpf_refuses_missing(described))
		return true;
	return gpf_refuse_row(&decoder->problem, (int) feature, ERRCODE_INVALID_PARAMETER_VALUE,
						  gpf_refuses_missing(described)
							  ? "Pass one of the categories that gpuforest_features() lists."
							  : "To treat unknown categories as missing, load the model with "
								"unknown_category => 'missing'.",
						  "model \"%s\" has no category \"%s\" for feature %s",
						  decoder->model->version->name, gpf_value_text(value),
						  gpf_feature_label(decoder->head, feature));
}

/* Such a model gives no answer for a fractional category, unless it was trained on its text. */
static bool
convert_hashed(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number)
{
	const GpfInputs *inputs = &decoder->head->inputs;

	if (!convert_to_hash(decoder, feature, value, number))
		return false;
	if (!gpf_is_number(value->type->kind) || value->type->kind == GPF_TYPE_BOOL)
		return true;

	const char *text = gpf_value_text(value);

	if (text[strspn(text, "-0123456789")] == '\0' ||
		gpf_hash_sighting(inputs, feature, (uint32) *number) == GPF_SEEN)
		return true;
	return gpf_refuse_row(&decoder->problem, (int) feature, ERRCODE_INVALID_PARAMETER_VALUE,
						  "Pass categories as integers or as text.",
						  "%s is not a category of feature %s of model \"%s\"", text,
						  gpf_feature_label(decoder->head, feature), decoder->model->version->name);
}

/* Refuses what the model's library, or a step of its pipeline, would. */
static bool
check_accepted(GpfDecoder *decoder, uint32 feature, double number)
{
	const GpfFeature *described = &decoder->head->inputs.features[feature];
	const char *model = decoder->model->version->name;

	if (gpf_feature_accepts(described, number))
		return true;

	const char *label = gpf_feature_label(decoder->head, feature);

	if (!isnan(number))
		return gpf_refuse_row(
			&decoder->problem, (int) feature, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
			"The model's preparation refuses such values. gpuforest_features() lists its limits.",
			"%s is out of range for feature %s of model \"%s\"",
			gpf_value_text(&(GpfValue){(const char *) &number, &gpf_float8_type}), label, model);
	if (described->kind == GPF_HASHED)
		return gpf_refuse_row(&decoder->problem, (int) feature, ERRCODE_NULL_VALUE_NOT_ALLOWED,
							  "Use coalesce() to supply the placeholder that stood for a missing "
							  "category in training.",
							  "categorical feature %s of model \"%s\" cannot be missing", label,
							  model);
	return gpf_refuse_row(
		&decoder->problem, (int) feature, ERRCODE_NULL_VALUE_NOT_ALLOWED,
		"The model's library refuses missing values. Use coalesce(), or train with an imputer.",
		"feature %s of model \"%s\" cannot be missing", label, model);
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

	bool converted = true;

	if (!gpf_takes_names(decoder, feature))
		converted = convert_number(decoder, feature, value, number);
	else if (is_missing(value))
		*number = NAN;
	else if (decoder->head->inputs.features[feature].kind == GPF_NAMED)
		converted = convert_named(decoder, feature, value, number);
	else
		converted = convert_hashed(decoder, feature, value, number);
	return converted && check_accepted(decoder, feature, *number);
}

bool
gpf_is_unknown_category(const GpfDecoder *decoder, uint32 feature, const GpfValue *value)
{
	const GpfInputs *inputs = &decoder->head->inputs;
	const GpfFeature *described = &inputs->features[feature];
	uint32 hash;

	if (is_missing(value) || stands_for_missing(inputs, described, value))
		return false;
	if (described->kind == GPF_HASHED)
		return gpf_hash_category(inputs, feature, value, &hash) &&
			   gpf_hash_sighting(inputs, feature, hash) == GPF_NEVER_SEEN;
	if (described->kind != GPF_NAMED)
		return false;
	if (gpf_takes_names(decoder, feature))
		return gpf_find_category(described, value) == GPF_UNKNOWN_CODE;
	return gpf_is_number(value->type->kind) &&
		   !(gpf_value_number(value) >= 0 && gpf_value_number(value) < described->n_categories);
}
