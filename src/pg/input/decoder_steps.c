/*
 * Runs the decoder's steps. Each step converts one feature of several rows in a tight loop, so the
 * choice among types is made once for them all, and one unusual value slows no other.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bitutils.h"

#include "pg/input/decoder.h"

/*
 * A step tests a number as it wrote it, which may be rounded to float32. Rounding keeps order, so a
 * number that is strictly inside both the limits and their roundings was inside the limits.
 */
static void
set_bounds(GpfDecoderStep *step, const GpfFeature *feature)
{
	bool has_limits = feature->rules & GPF_HAS_LIMITS;

	step->lower = has_limits ? fmax(feature->minimum, (float) feature->minimum) : NAN;
	step->upper = has_limits ? fmin(feature->maximum, (float) feature->maximum) : NAN;
}

void
gpf_prepare_steps(GpfDecoder *decoder, bool positional)
{
	decoder->positional = positional;
	decoder->takes_names = decoder->is_checked = false;
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
	{
		const GpfFeature *feature = &decoder->head->inputs.features[i];
		GpfDecoderStep *step = &decoder->steps[i];

		step->takes_names = gpf_takes_names(decoder, i);
		step->refuses_missing = gpf_refuses_missing(feature);
		set_bounds(step, feature);
		step->is_checked = step->refuses_missing || (feature->rules & GPF_HAS_LIMITS);
		decoder->takes_names |= step->takes_names;
		decoder->is_checked |= step->is_checked;
	}
}

static pg_attribute_always_inline void
store(GpfTarget target, int row, double number)
{
	if (target.type == GPF_FLOAT32)
		*(float *) (target.first + row * target.stride) = (float) number;
	else
		*(double *) (target.first + row * target.stride) = number;
}

static pg_attribute_always_inline void
cast_numbers(GpfTypeKind kind, bool to_float32, const char *const *values, int count,
			 GpfTarget target)
{
#pragma GCC unroll 4
	for (int i = 0; i < count; i++)
		store(target, i, likely(values[i]) ? gpf_load_number(kind, values[i], to_float32) : NAN);
}

/* This and the next two return the rows whose values they could not convert. */
static pg_attribute_always_inline GpfRowSet
cast_numerics(const char *const *values, int count, GpfTarget target)
{
	GpfRowSet left = 0;

	for (int i = 0; i < count; i++)
	{
		double number = NAN;

		if (values[i] && !gpf_load_numeric(values[i], &number))
			left |= (GpfRowSet) 1 << i;
		store(target, i, number);
	}
	return left;
}

static pg_attribute_always_inline GpfRowSet
recall_categories(GpfCategoryCache cache, Oid oid, int16 length, const char *const *values,
				  int count, GpfTarget target)
{
	GpfType type = {.oid = oid, .length = length, .has_fixed_text = true};
	GpfRowSet left = 0;

	for (int i = 0; i < count; i++)
	{
		double number = NAN;

		if (values[i] && !gpf_recall_category(&cache, &type, values[i], &number))
			left |= (GpfRowSet) 1 << i;
		store(target, i, number);
	}
	return left;
}

static pg_attribute_always_inline GpfRowSet
convert_usual_values(const GpfDecoder *decoder, const GpfDecoderStep *step, const GpfType *type,
					 const char *const *values, int count, GpfTarget target)
{
	/* Each case is compiled apart, with its own kind or length as a constant. */
	if (step->takes_names && unlikely(!step->categories.entries || !type->has_fixed_text))
		return gpf_all_rows(count);
	if (step->takes_names && type->length < 0)
		return recall_categories(step->categories, type->oid, -1, values, count, target);
	if (step->takes_names)
		return recall_categories(step->categories, type->oid, type->length, values, count, target);
	switch (type->kind)
	{
		case GPF_TYPE_FLOAT4:
			cast_numbers(GPF_TYPE_FLOAT4, false, values, count, target);
			return 0;
		case GPF_TYPE_FLOAT8:
			cast_numbers(GPF_TYPE_FLOAT8, false, values, count, target);
			return 0;
		case GPF_TYPE_INT2:
			cast_numbers(GPF_TYPE_INT2, false, values, count, target);
			return 0;
		case GPF_TYPE_INT4:
			cast_numbers(GPF_TYPE_INT4, false, values, count, target);
			return 0;
		case GPF_TYPE_INT8:
			cast_numbers(GPF_TYPE_INT8, gpf_rounds_bigint(decoder, type), values, count, target);
			return 0;
		case GPF_TYPE_BOOL:
			cast_numbers(GPF_TYPE_BOOL, false, values, count, target);
			return 0;
		case GPF_TYPE_NUMERIC:
			return cast_numerics(values, count, target);
		default:
			return gpf_all_rows(count);
	}
}

static void
remember_category(GpfDecoder *decoder, GpfDecoderStep *step, GpfValue value, double number)
{
	GpfCategoryKey key;

	if (!step->takes_names || !value.bytes || !value.type->has_fixed_text ||
		!gpf_category_key(value.type, value.bytes, &key))
		return;

	MemoryContext outer = MemoryContextSwitchTo(decoder->context);

	gpf_remember_category(&step->categories, key, number, &decoder->category_room);
	MemoryContextSwitchTo(outer);
}

/* Converts the values of some rows one by one. Returns the rows that are refused. */
static pg_noinline GpfRowSet
convert_other_values(GpfDecoder *decoder, uint32 feature, const GpfType *type,
					 const char *const *values, GpfRowSet rows, GpfTarget target)
{
	GpfRowSet refused = 0;

	for (; rows != 0; rows &= rows - 1)
	{
		int row = pg_rightmost_one_pos32(rows);
		GpfValue stored = {values[row], type};
		GpfValue value = stored;
		double number = NAN;

		if (gpf_apply_cast(&value) && gpf_convert_value(decoder, feature, &value, &number))
			remember_category(decoder, &decoder->steps[feature], stored, number);
		else
			refused |= (GpfRowSet) 1 << row;
		store(target, row, number);
	}
	return refused;
}

/* Converts one feature of several rows, and adds to the rows that have been refused. */
static pg_attribute_always_inline GpfRowSet
run_step(GpfDecoder *decoder, uint32 feature, const GpfType *type, const char *const *values,
		 int count, GpfTarget rows, GpfRowSet refused)
{
	const GpfDecoderStep *step = &decoder->steps[feature];
	GpfTarget target = {rows.first + (size_t) feature * rows.type, rows.stride, rows.type};
	GpfRowSet left = convert_usual_values(decoder, step, type, values, count, target);

	for (int i = 0; step->is_checked && i < count; i++)
	{
		if (unlikely(!(left >> i & 1) &&
					 gpf_is_doubtful(step, target.first + i * target.stride, target.type)))
			left |= (GpfRowSet) 1 << i;
	}

	/* A row's problem is that of its first bad feature. */
	if (unlikely((left & ~refused) != 0))
		refused |= convert_other_values(decoder, feature, type, values, left & ~refused, target);
	return refused;
}

static pg_attribute_always_inline GpfRowSet
run_steps_on_fields(GpfDecoder *decoder, const GpfFields *input, int count, GpfTarget target,
					GpfRowType type)
{
	uint32 n_features = decoder->head->inputs.n_features;
	const char *const *const *fields = input->fields;
	int first_row = input->first_row;
	GpfRowSet refused = 0;

	/* A batch outgrows a core's cache, so each step asks for a part of the next rows' memory. */
	const char *ahead = target.first + count * target.stride;

	target.type = type;
	for (uint32 i = 0; i < n_features; i++)
	{
		const GpfDecoderStep *step = &decoder->steps[i];

		for (int offset = 0; count > 1 && offset < count * (int) type; offset += GPF_CACHE_LINE)
			__builtin_prefetch(ahead + offset, 1);
		ahead += (size_t) count * type;
		refused = run_step(decoder, i, &step->type, fields[step->field] + first_row, count, target,
						   refused);
	}
	return refused;
}

/* The same steps are compiled three times, since constants make much shorter loops. */
GPF_ALSO_FOR_AVX2 GpfRowSet
gpf_convert_fields(GpfDecoder *decoder, const GpfFields *input, GpfTarget target)
{
	if (input->n_rows == 1)
		return run_steps_on_fields(decoder, input, 1, target, target.type);
	if (target.type == GPF_FLOAT32)
		return run_steps_on_fields(decoder, input, input->n_rows, target, GPF_FLOAT32);
	return run_steps_on_fields(decoder, input, input->n_rows, target, GPF_FLOAT64);
}

bool
gpf_convert_values(GpfDecoder *decoder, GpfTarget target)
{
	uint32 n_features = decoder->head->inputs.n_features;

	for (uint32 i = 0; i < n_features; i++)
	{
		const GpfValue *value = &decoder->values[i];

		if (run_step(decoder, i, value->type, &value->bytes, 1, target, 0) != 0)
			return false;
	}
	return true;
}
