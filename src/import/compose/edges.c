/*
 * Cuts a raw number into intervals on which every test of a member is constant, where the member
 * sees that number through a monotone function, or rounds it when the new forest does not.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "import/compose/composer.h"

#define SIGN_BIT (UINT64_C(1) << 63)

void
gpf_add_number(GpfComposer *composer, GpfNumbers *numbers, double number)
{
	if (numbers->count == numbers->room)
		gpf_builder_spend(composer->builder, numbers->room, sizeof(double), "prepared features");
	numbers->items = gpf_grow(composer->scratch, numbers->items, &numbers->room, numbers->count + 1,
							  sizeof(double));
	numbers->items[numbers->count++] = number;
}

static int
compare_numbers(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

void
gpf_sort_edges(GpfNumbers *numbers)
{
	size_t n_distinct = 0;

	if (numbers->count == 0)
		return;
	gpf_check_cancel();
	qsort(numbers->items, numbers->count, sizeof(double), compare_numbers);
	for (size_t i = 0; i < numbers->count; i++)
		if (i == 0 || numbers->items[i] != numbers->items[n_distinct - 1])
			numbers->items[n_distinct++] = numbers->items[i];
	numbers->count = n_distinct;
	if (n_distinct >= GPF_MAX_LOOKUP_VALUES)
		gpf_fail(GPF_TOO_LARGE, "Train a smaller model.",
				 "the model cuts a feature into more than %u intervals, which is the limit",
				 GPF_MAX_LOOKUP_VALUES);
}

/* The two thresholds that set a range apart from all else. */
static void
add_range(GpfComposer *composer, GpfNumbers *thresholds, double least, double most)
{
	gpf_add_number(composer, thresholds, nextafter(least, -INFINITY));
	gpf_add_number(composer, thresholds, most);
}

static void
add_split(GpfComposer *composer, GpfNumbers *thresholds, const GpfForest *forest,
		  const GpfNode *node)
{
	if (node->test & GPF_ZERO_IS_MISSING)
		add_range(composer, thresholds, -GPF_ZERO_LIMIT, GPF_ZERO_LIMIT);
	if (!(node->test & GPF_CATEGORICAL))
	{
		gpf_add_number(composer, thresholds, node->threshold);
		return;
	}

	bool was_member = false;

	if (node->test & GPF_ABOVE_MINUS_ONE)
		gpf_add_number(composer, thresholds, -1);
	for (uint64_t code = 0; code <= UINT64_C(32) * forest->category_words[node->set]; code++)
	{
		bool is_member = gpf_goes_left(forest, node, (double) code);

		if (is_member != was_member)
			gpf_add_number(composer, thresholds, nextafter((double) code, -INFINITY));
		was_member = is_member;
	}
}

static void
add_derived(GpfComposer *composer, GpfNumbers *thresholds, const GpfDerived *derived)
{
	for (uint32_t i = 0; i < derived->n_lookups; i++)
	{
		const GpfLookup *lookup = &derived->lookups[i];

		for (uint32_t k = 0; k < lookup->n_values; k++)
			add_range(composer, &thresholds[lookup->feature], lookup->values[k], lookup->values[k]);
	}
	for (uint32_t i = 0; i < derived->n_tables; i++)
	{
		const GpfKeyPart *parts = derived->tables[i].parts;

		for (uint32_t k = 0; k < derived->tables[i].n_parts; k++)
			add_range(composer, &thresholds[parts[k].feature], parts[k].value, parts[k].value);
	}
}

GpfNumbers *
gpf_list_thresholds(GpfComposer *composer, const GpfForest *forest)
{
	const GpfInputs *inputs = &forest->head.inputs;
	GpfNumbers *thresholds = GPF_NEW(composer->scratch, GpfNumbers, inputs->n_features);
	double missing = inputs->float32_input ? (float) inputs->missing_value : inputs->missing_value;

	for (uint32_t i = 0; i < forest->head.trees.n_nodes; i++)
	{
		const GpfNode *node = &forest->nodes[i];

		if (!gpf_is_leaf(node) && gpf_node_column(node) < inputs->n_features)
			add_split(composer, &thresholds[gpf_node_column(node)], forest, node);
	}
	if (inputs->derived != NULL)
		add_derived(composer, thresholds, inputs->derived);
	for (uint32_t i = 0; i < inputs->n_features && !isnan(missing); i++)
		add_range(composer, &thresholds[i], missing, missing);
	return thresholds;
}

/* Numbers every float64 in order, from -infinity up. */
static uint64_t
rank_of(double x)
{
	uint64_t bits;

	memcpy(&bits, &x, sizeof(bits));
	return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static double
number_of(uint64_t rank)
{
	uint64_t bits = rank & SIGN_BIT ? rank ^ SIGN_BIT : ~rank;
	double x;

	memcpy(&x, &bits, sizeof(x));
	return x;
}

static bool
is_at_most(const GpfMemberInput *input, bool is_rounded, uint64_t rank, double threshold)
{
	double x = number_of(rank);

	if (input->preparation == GPF_MONOTONE)
		x = input->function(input->argument, x);
	return (is_rounded ? (float) x : x) <= threshold;
}

GpfNumbers
gpf_raw_edges(GpfComposer *composer, const GpfMemberInput *input, bool is_rounded,
			  GpfNumbers *thresholds)
{
	GpfNumbers edges = {0};

	gpf_sort_edges(thresholds);
	for (size_t i = 0; i < thresholds->count; i++)
	{
		double threshold = thresholds->items[i];
		uint64_t low = rank_of(-INFINITY);
		uint64_t high = rank_of(INFINITY);
		bool first = is_at_most(input, is_rounded, low, threshold);

		if (is_at_most(input, is_rounded, high, threshold) == first)
			continue;
		while (high - low > 1)
		{
			uint64_t middle = low + (high - low) / 2;

			if (is_at_most(input, is_rounded, middle, threshold) == first)
				low = middle;
			else
				high = middle;
		}
		gpf_add_number(composer, &edges, number_of(low));
	}
	gpf_sort_edges(&edges);
	return edges;
}
