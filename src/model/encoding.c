/*
 * The stored encoding of a head. Stored models outlive this code: a change to what is transferred
 * needs a new GPF_STORED_VERSION, and must go on reading the old ones.
 */
#include "model/encoding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/derived.h"

_Static_assert(sizeof(GpfKeyPart) == 16, "stored structures have no padding");
_Static_assert(sizeof(GpfTask) == 4 && sizeof(bool) == 1, "enums take four bytes, and flags one");

/* The fewest bytes that encode one of each. */
#define LEAST_FEATURE_BYTES 13
#define LEAST_DERIVED_BYTES 8

/* NaN has many spellings, of which one is written. */
static void
transfer_number(GpfCodec *codec, double *number)
{
	double spelled = isnan(*number) ? NAN : *number;

	gpf_transfer_field(codec, codec->mode == GPF_READ ? number : &spelled, sizeof(double));
}

static void
transfer_features(GpfCodec *codec, GpfInputs *inputs)
{
	GPF_LIST(codec, inputs->features, inputs->n_features, LEAST_FEATURE_BYTES);
	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		GpfFeature *feature = &inputs->features[i];

		gpf_transfer_text(codec, &feature->name);
		GPF_FIELD(codec, feature->kind);
		gpf_transfer_flag(codec, &feature->numeric_names);
		gpf_transfer_texts(codec, &feature->categories, &feature->n_categories);
	}
	gpf_transfer_flag(codec, &inputs->float32_input);
	transfer_number(codec, &inputs->missing_value);
	gpf_transfer_flag(codec, &inputs->unknown_is_missing);
	GPF_FIELD(codec, inputs->array_categories);
	GPF_FIELD(codec, inputs->n_columns);
}

static void
transfer_table(GpfCodec *codec, GpfTable *table)
{
	GPF_FIELD(codec, table->n_parts);
	GPF_FIELD(codec, table->n_keys);
	GPF_FIELD(codec, table->n_columns);
	GPF_ARRAY_OF(codec, table->parts, table->n_parts);
	GPF_ARRAY_OF(codec, table->keys, table->n_keys);
	GPF_ARRAY_OF(codec, table->values, ((uint64_t) table->n_keys + 1) * table->n_columns);
}

static void
transfer_derived(GpfCodec *codec, GpfInputs *inputs)
{
	GpfDerived derived = inputs->derived != NULL ? *inputs->derived : (GpfDerived){0};

	GPF_LIST(codec, derived.lookups, derived.n_lookups, LEAST_DERIVED_BYTES);
	for (uint32_t i = 0; i < derived.n_lookups; i++)
	{
		GpfLookup *lookup = &derived.lookups[i];

		GPF_FIELD(codec, lookup->feature);
		GPF_FIELD(codec, lookup->n_values);
		GPF_ARRAY_OF(codec, lookup->values, lookup->n_values);
	}
	GPF_LIST(codec, derived.tables, derived.n_tables, LEAST_DERIVED_BYTES);
	for (uint32_t i = 0; i < derived.n_tables; i++)
		transfer_table(codec, &derived.tables[i]);

	if (codec->mode == GPF_READ && (derived.n_lookups > 0 || derived.n_tables > 0))
	{
		inputs->derived = GPF_NEW(codec->arena, GpfDerived, 1);
		*inputs->derived = derived;
	}
}

static void
transfer_inputs(GpfCodec *codec, GpfInputs *inputs)
{
	transfer_features(codec, inputs);
	transfer_derived(codec, inputs);
}

/* Measures the inputs if `bytes` is NULL, and otherwise writes them there. Returns their size. */
static size_t
encode_inputs(const GpfInputs *inputs, uint8_t *bytes)
{
	GpfCodec codec = {.mode = bytes != NULL ? GPF_WRITE : GPF_MEASURE, .bytes = bytes};
	GpfInputs copy = *inputs;

	transfer_inputs(&codec, &copy);
	return codec.at;
}

bool
gpf_inputs_equal(const GpfInputs *a, const GpfInputs *b)
{
	if (a == b)
		return true;

	size_t size = encode_inputs(a, NULL);
	uint8_t *bytes = size == encode_inputs(b, NULL) ? malloc(2 * size) : NULL;

	if (bytes == NULL)
		return false;
	encode_inputs(a, bytes);
	encode_inputs(b, bytes + size);

	bool equal = memcmp(bytes, bytes + size, size) == 0;

	free(bytes);
	return equal;
}

static void
transfer_link(GpfCodec *codec, GpfHead *head)
{
	GPF_FIELD(codec, head->outputs.task);
	GPF_FIELD(codec, head->outputs.n_sums);
	GPF_FIELD(codec, head->outputs.scale);
	GPF_ARRAY_OF(codec, head->outputs.divisors, head->outputs.n_sums);
	GPF_ARRAY_OF(codec, head->outputs.base, head->outputs.n_sums);
	gpf_transfer_flag(codec, &head->outputs.undivided_margin);
	GPF_FIELD(codec, head->outputs.link);
	GPF_FIELD(codec, head->outputs.link_scale);
	GPF_FIELD(codec, head->outputs.output_scale);
	GPF_FIELD(codec, head->outputs.output_shift);
	GPF_FIELD(codec, head->outputs.class_threshold);
	gpf_transfer_texts(codec, &head->outputs.class_labels, &head->outputs.n_classes);
}

void
gpf_transfer_head(GpfCodec *codec, GpfHead *head)
{
	gpf_transfer_text(codec, &head->library);
	transfer_inputs(codec, &head->inputs);
	transfer_link(codec, head);
	GPF_FIELD(codec, head->trees.leaf_kind);
	gpf_transfer_flag(codec, &head->trees.has_covers);
	gpf_transfer_flag(codec, &head->trees.has_gains);
	GPF_FIELD(codec, head->trees.n_trees);
	GPF_FIELD(codec, head->trees.n_nodes);
	GPF_FIELD(codec, head->trees.depth);
	GPF_FIELD(codec, head->trees.steps_per_row);
	gpf_transfer_padding(codec);
}
