/*
 * Finds where a member's split sends each interval of a raw feature. A forest may cut one feature
 * at a million thresholds, so a split searches each monotone run instead of trying every interval.
 */
#include <math.h>

#include "import/compose/composer.h"

/* Splits may treat the values of each kind differently, whatever their thresholds. */
static int
kind_of(double x)
{
	return isnan(x) ? 2 : fabs(x) <= GPF_ZERO_LIMIT;
}

void
gpf_find_runs(GpfComposer *composer, GpfMapping *mapping)
{
	uint32_t n_edges = mapping->map.intervals.n_edges;
	const double *values = mapping->map.values;
	int direction = 0;

	mapping->run_ends = GPF_NEW(composer->scratch, uint32_t, n_edges + 1);
	for (uint32_t i = 0; i < n_edges; i++)
	{
		int next = (values[i + 1] > values[i]) - (values[i + 1] < values[i]);

		if (kind_of(values[i]) != kind_of(values[i + 1]) || next * direction < 0)
		{
			mapping->run_ends[mapping->n_runs++] = i;
			direction = 0;
		}
		else if (next != 0)
			direction = next;
	}
	mapping->run_ends[mapping->n_runs++] = n_edges;
}

static const GpfLookup *
lookup_of(const GpfInputs *inputs, uint32_t column)
{
	return column < inputs->n_features ? NULL
									   : &inputs->derived->lookups[column - inputs->n_features];
}

GpfMapping *
gpf_mapping_of(const GpfMappedMember *member, uint32_t column)
{
	const GpfLookup *lookup = lookup_of(&member->forest->head.inputs, column);

	return &member->mappings[lookup != NULL ? lookup->feature : column];
}

GpfMapping *
gpf_mapping_of_split(const GpfMappedMember *member, const GpfNode *split)
{
	uint32_t column = gpf_node_column(split);

	return member->columns[column] == GPF_NO_COLUMN ? gpf_mapping_of(member, column) : NULL;
}

bool
gpf_sends_left(const GpfForest *forest, const GpfNode *node, double value)
{
	const GpfInputs *inputs = &forest->head.inputs;
	const GpfLookup *lookup = lookup_of(inputs, gpf_node_column(node));

	/* The column holds what gpf_encode_row() would put there. */
	if (lookup != NULL && !isnan(value))
		value = (double) gpf_lookup_code(lookup, value);
	else if (lookup == NULL && inputs->features[gpf_node_column(node)].kind == GPF_HASHED)
		value = 0;
	return gpf_goes_left(forest, node, value);
}

static void
add_cut(GpfComposer *composer, uint32_t edge)
{
	GpfSides *sides = &composer->sides;

	sides->cuts =
		gpf_grow(composer->scratch, sides->cuts, &sides->room, sides->n_cuts + 1, sizeof(uint32_t));
	sides->cuts[sides->n_cuts++] = edge;
}

/* The last interval from `low` on that goes where `low` does, given that `high` does not. */
static uint32_t
bisect(const GpfForest *forest, const GpfNode *node, const double *values, uint32_t low,
	   uint32_t high)
{
	bool goes_left = gpf_sends_left(forest, node, values[low]);

	while (high - low > 1)
	{
		uint32_t middle = low + (high - low) / 2;

		if (gpf_sends_left(forest, node, values[middle]) == goes_left)
			low = middle;
		else
			high = middle;
	}
	return low;
}

void
gpf_find_sides(GpfComposer *composer, const GpfForest *forest, const GpfNode *node,
			   const GpfMapping *mapping)
{
	GpfSides *sides = &composer->sides;
	const double *values = mapping->map.values;
	bool is_threshold =
		!(node->test & GPF_CATEGORICAL) && gpf_node_column(node) < forest->head.inputs.n_features;
	uint32_t n_runs = is_threshold ? mapping->n_runs : mapping->map.intervals.n_edges + 1;
	bool goes_left = gpf_sends_left(forest, node, values[0]);

	gpf_check_cancel();
	sides->first_goes_left = goes_left;
	sides->missing_goes_left = gpf_sends_left(forest, node, mapping->map.if_missing);
	sides->n_cuts = 0;
	for (uint32_t run = 0, first = 0; run < n_runs; run++)
	{
		uint32_t last = is_threshold ? mapping->run_ends[run] : run;

		if (gpf_sends_left(forest, node, values[first]) != goes_left)
		{
			add_cut(composer, first - 1);
			goes_left = !goes_left;
		}
		if (last > first && gpf_sends_left(forest, node, values[last]) != goes_left)
		{
			add_cut(composer, bisect(forest, node, values, first, last));
			goes_left = !goes_left;
		}
		first = last + 1;
	}
}
