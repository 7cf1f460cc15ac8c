/*
 * Lays a page decoder out. The same code measures it first, with nowhere to write.
 */
#include "decode/page_decoder.h"

#include <math.h>
#include <stdlib.h>

#include "model/derived.h"

/* A decoder is sent with every batch, so its hash tables are fuller than the backend's own. */
#define ENTRIES_PER_KEY 2

typedef struct Writer
{
	char *block; /* NULL while measuring */
	size_t bytes;
} Writer;

bool
gpf_can_decode_pages(const GpfInputs *inputs)
{
	return inputs->derived == NULL || inputs->derived->n_tables == 0;
}

/* Returns the offset of new room, which gets a copy of `items` unless that is NULL. */
static uint32_t
append(Writer *writer, const void *items, size_t bytes)
{
	size_t at = writer->bytes;

	if (writer->block != NULL && items != NULL)
		memcpy(writer->block + at, items, bytes);
	writer->bytes += (bytes + 7) / 8 * 8;
	return (uint32_t) at;
}

static void
write_categories(Writer *writer, const GpfCategoryCache *known, GpfPageStep *step)
{
	size_t n_entries = 1;

	while (n_entries < (size_t) known->count * ENTRIES_PER_KEY)
		n_entries *= 2;
	step->category_mask = (uint32_t) n_entries - 1;
	step->categories_at = append(writer, NULL, n_entries * sizeof(GpfCategoryEntry));
	for (size_t i = 0; known->count > 0 && i <= known->mask; i++)
	{
		const GpfCategoryKey *key = &known->entries[i].key;
		GpfCategoryEntry moved = known->entries[i];

		if (key->length > GPF_SHORT_KEY_BYTES)
			moved.key.last = append(writer, (const char *) key->last, key->length);
		if (key->type == 0 || writer->block == NULL)
			continue;

		GpfCategoryCache table = {(GpfCategoryEntry *) (writer->block + step->categories_at),
								  step->category_mask};

		*gpf_probe_category(&table, (uintptr_t) writer->block, key) = moved;
	}
}

#ifndef NDEBUG
/* The decoder trusts its fields as it does not trust a tuple: a kind says how many bytes it reads.
 */
static bool
is_field_sound(const GpfPageSource *source, const GpfPageField *field)
{
	static const int16_t lengths[] = {
		[GPF_TYPE_FLOAT4] = 4, [GPF_TYPE_FLOAT8] = 8, [GPF_TYPE_INT2] = 2,	  [GPF_TYPE_INT4] = 4,
		[GPF_TYPE_INT8] = 8,   [GPF_TYPE_BOOL] = 1,	  [GPF_TYPE_NUMERIC] = -1};
	int16_t length = source->attributes[field->attribute].length;

	if (source->form != GPF_PAGE_ATTRIBUTES)
	{
		if (length != -1 || field->attribute != source->fields[0].attribute)
			return false;
		length = source->element.length;
	}
	if (field->takes_names)
		return field->type != 0 && (length > 0 || length == -1);
	return field->kind <= GPF_TYPE_NUMERIC && length == lengths[field->kind];
}
#endif

static GpfPageStep
make_step(Writer *writer, const GpfPageSource *source, uint32_t number)
{
	const GpfFeature *feature = &source->inputs->features[number];
	bool has_limits = feature->rules & GPF_HAS_LIMITS;
	GpfPageStep step = {.field = source->fields[number],
						.feature = number,
						.is_hashed = feature->kind == GPF_HASHED,
						.refuses_missing = gpf_refuses_missing(feature),
						.minimum = has_limits ? feature->minimum : -INFINITY,
						.maximum = has_limits ? feature->maximum : INFINITY,
						.gap =
							feature->rules & GPF_HAS_GAP ? feature->gap : (GpfGap){NAN, NAN, NAN}};

	assert(is_field_sound(source, &step.field));
	if (step.field.takes_names)
		write_categories(writer, &source->categories[number], &step);
	return step;
}

/* `steps` are still in the order of the features, or are NULL while measuring. */
static void
write_derived(Writer *writer, GpfPageStep *steps, uint32_t feature, GpfPageDerived derived,
			  const double *numbers)
{
	derived.numbers_at = append(writer, numbers, derived.count * sizeof(double));
	derived.next_at = steps != NULL ? steps[feature].derived_at : 0;

	uint32_t at = append(writer, &derived, sizeof(derived));

	if (steps != NULL)
		steps[feature].derived_at = at;
}

static void
write_all_derived(Writer *writer, const GpfInputs *inputs, GpfPageStep *steps)
{
	const GpfDerived *derived = inputs->derived;
	uint32_t column = inputs->n_features;

	for (uint32_t i = 0; derived != NULL && i < derived->n_lookups; i++)
	{
		const GpfLookup *lookup = &derived->lookups[i];

		write_derived(writer, steps, lookup->feature,
					  (GpfPageDerived){column++, .is_lookup = true, .count = lookup->n_values},
					  lookup->values);
	}
	for (uint32_t i = 0; derived != NULL && i < derived->n_bins; i++)
	{
		const GpfIntervals *bins = &derived->bins[i];

		write_derived(writer, steps, bins->feature,
					  (GpfPageDerived){column++, .count = bins->n_edges}, bins->edges);
	}
	assert(column == inputs->n_columns);
}

static int
compare_steps(const void *a, const void *b)
{
	const GpfPageStep *first = a;
	const GpfPageStep *second = b;

	if (first->field.attribute != second->field.attribute)
		return first->field.attribute < second->field.attribute ? -1 : 1;
	return (first->feature > second->feature) - (first->feature < second->feature);
}

static size_t
count_attributes(const GpfPageSource *source)
{
	size_t count = 0;

	for (uint32_t i = 0; i < source->inputs->n_features; i++)
		if (source->fields[i].attribute >= count)
			count = source->fields[i].attribute + 1;
	return count;
}

size_t
gpf_write_page_decoder(const GpfPageSource *source, GpfPageDecoder *decoder)
{
	const GpfInputs *inputs = source->inputs;
	Writer writer = {(char *) decoder, sizeof(GpfPageDecoder)};
	uint32_t steps_at = append(&writer, NULL, inputs->n_features * sizeof(GpfPageStep));
	uint32_t attributes_at =
		append(&writer, source->attributes, count_attributes(source) * sizeof(GpfWidth));
	GpfPageStep *steps = decoder != NULL ? (GpfPageStep *) (writer.block + steps_at) : NULL;

	assert(gpf_can_decode_pages(inputs) && inputs->n_features > 0);
	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		GpfPageStep step = make_step(&writer, source, i);

		if (steps != NULL)
			steps[i] = step;
	}
	write_all_derived(&writer, inputs, steps);
	if (decoder == NULL)
		return writer.bytes;

	assert(writer.bytes <= UINT32_MAX);
	qsort(steps, inputs->n_features, sizeof(GpfPageStep), compare_steps);
	*decoder =
		(GpfPageDecoder){.bytes = (uint32_t) writer.bytes,
						 .row_type = source->row_type,
						 .row_bytes = (uint32_t) gpf_row_bytes(inputs, source->row_type),
						 .form = source->form,
						 .element = source->element,
						 .rounds = inputs->float32_input,
						 .missing_value = inputs->float32_input ? (float) inputs->missing_value
																: inputs->missing_value,
						 .n_steps = inputs->n_features,
						 .steps_at = steps_at,
						 .attributes_at = attributes_at};
	return writer.bytes;
}
