/*
 * The stored encoding of a head. Stored models outlive this code: a change to what is transferred
 * needs a new GPF_STORED_VERSION, and must go on reading the old ones.
 */
#include "model/encoding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/derived.h"
#include "model/steps.h"

_Static_assert(sizeof(GpfKeyPart) == 16, "stored structures have no padding");
_Static_assert(sizeof(GpfTask) == 4 && sizeof(bool) == 1, "enums take four bytes, and flags one");

/* The fewest bytes that encode one of each. */
#define LEAST_FEATURE_BYTES 13
#define LEAST_DERIVED_BYTES 8
#define LEAST_MEMBER_BYTES 49
#define LEAST_STEP_BYTES 16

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
		if (codec->version >= 2)
			GPF_FIELD(codec, feature->rules);
		if (feature->rules & GPF_HAS_LIMITS)
		{
			GPF_FIELD(codec, feature->minimum);
			GPF_FIELD(codec, feature->maximum);
		}
		if (feature->rules & GPF_HAS_GAP)
		{
			GPF_FIELD(codec, feature->gap.least);
			GPF_FIELD(codec, feature->gap.most);
			transfer_number(codec, &feature->gap.fill);
		}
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
transfer_intervals(GpfCodec *codec, GpfIntervals *intervals)
{
	GPF_FIELD(codec, intervals->feature);
	GPF_FIELD(codec, intervals->n_edges);
	GPF_ARRAY_OF(codec, intervals->edges, intervals->n_edges);
}

static void
transfer_maps_and_bins(GpfCodec *codec, GpfDerived *derived)
{
	GPF_LIST(codec, derived->maps, derived->n_maps, LEAST_DERIVED_BYTES);
	for (uint32_t i = 0; i < derived->n_maps; i++)
	{
		GpfMap *map = &derived->maps[i];

		transfer_intervals(codec, &map->intervals);
		GPF_ARRAY_OF(codec, map->values, (uint64_t) map->intervals.n_edges + 1);
		GPF_FIELD(codec, map->if_missing);
		gpf_transfer_flag(codec, &map->hashes_other);
	}
	GPF_LIST(codec, derived->bins, derived->n_bins, LEAST_DERIVED_BYTES);
	for (uint32_t i = 0; i < derived->n_bins; i++)
		transfer_intervals(codec, &derived->bins[i]);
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
	if (codec->version >= 2)
		transfer_maps_and_bins(codec, &derived);

	if (codec->mode == GPF_READ &&
		(derived.n_lookups > 0 || derived.n_tables > 0 || derived.n_maps > 0 || derived.n_bins > 0))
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
	GpfCodec codec = {.mode = bytes != NULL ? GPF_WRITE : GPF_MEASURE,
					  .version = GPF_STORED_VERSION,
					  .bytes = bytes};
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
transfer_link(GpfCodec *codec, GpfOutputs *outputs)
{
	GPF_FIELD(codec, outputs->task);
	GPF_FIELD(codec, outputs->n_sums);
	GPF_FIELD(codec, outputs->scale);
	GPF_ARRAY_OF(codec, outputs->divisors, outputs->n_sums);
	GPF_ARRAY_OF(codec, outputs->base, outputs->n_sums);
	gpf_transfer_flag(codec, &outputs->undivided_margin);
	GPF_FIELD(codec, outputs->link);
	GPF_FIELD(codec, outputs->link_scale);
	GPF_FIELD(codec, outputs->output_scale);
	GPF_FIELD(codec, outputs->output_shift);
	GPF_FIELD(codec, outputs->class_threshold);
	gpf_transfer_texts(codec, &outputs->class_labels, &outputs->n_classes);
}

static void
transfer_positions(GpfCodec *codec, GpfPositions *positions)
{
	GPF_FIELD(codec, positions->count);
	GPF_ARRAY_OF(codec, positions->items, positions->count);
}

static void
transfer_steps(GpfCodec *codec, GpfOutputs *outputs)
{
	bool has_steps = outputs->steps != NULL;

	gpf_transfer_flag(codec, &has_steps);
	if (has_steps && codec->mode == GPF_READ)
		outputs->steps = GPF_NEW(codec->arena, GpfSteps, 1);
	if (outputs->steps == NULL)
		return;

	GpfSteps *steps = outputs->steps;

	GPF_LIST(codec, steps->members, steps->n_members, LEAST_MEMBER_BYTES);
	for (uint32_t i = 0; i < steps->n_members; i++)
		transfer_link(codec, &steps->members[i]);
	GPF_LIST(codec, steps->steps, steps->n_steps, LEAST_STEP_BYTES);
	for (uint32_t i = 0; i < steps->n_steps; i++)
	{
		GpfStep *step = &steps->steps[i];

		GPF_FIELD(codec, step->kind);
		GPF_FIELD(codec, step->member);
		transfer_positions(codec, &step->operands);
		GPF_FIELD(codec, step->n_parameters);
		GPF_ARRAY_OF(codec, step->parameters, step->n_parameters);
	}
	for (int result = 0; result < GPF_RESULT_LAST_OUTPUT; result++)
		transfer_positions(codec, &steps->results[result]);
}

uint32_t
gpf_head_version(const GpfHead *head)
{
	const GpfDerived *derived = head->inputs.derived;
	bool needs_second = head->outputs.steps != NULL ||
						(derived != NULL && (derived->n_maps > 0 || derived->n_bins > 0));

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
		needs_second |= head->inputs.features[i].rules != 0;
	return needs_second ? 2 : 1;
}

void
gpf_transfer_head(GpfCodec *codec, GpfHead *head)
{
	gpf_transfer_text(codec, &head->library);
	transfer_inputs(codec, &head->inputs);
	transfer_link(codec, &head->outputs);
	if (codec->version >= 2)
		transfer_steps(codec, &head->outputs);
	GPF_FIELD(codec, head->trees.leaf_kind);
	gpf_transfer_flag(codec, &head->trees.has_covers);
	gpf_transfer_flag(codec, &head->trees.has_gains);
	GPF_FIELD(codec, head->trees.n_trees);
	GPF_FIELD(codec, head->trees.n_nodes);
	GPF_FIELD(codec, head->trees.depth);
	GPF_FIELD(codec, head->trees.steps_per_row);
	gpf_transfer_padding(codec);
}
