/*
 * Cuts a number into intervals on which every test of a forest is constant, also where the forest
 * sees that number through a monotone function.
 */
#include "import/compose/edges.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/derived.h"

#define SIGN_BIT (UINT64_C(1) << 63)

void
gpf_add_number(GpfBuilder *builder, GpfNumbers *numbers, double number)
{
	if (numbers->count == numbers->room)
		gpf_builder_spend(builder, numbers->room, sizeof(double), "prepared features");
	numbers->items = gpf_grow(gpf_builder_scratch(builder), numbers->items, &numbers->room,
							  numbers->count + 1, sizeof(double));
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

void
gpf_add_range(GpfBuilder *builder, GpfNumbers *edges, double least, double most)
{
	gpf_add_number(builder, edges, nextafter(least, -INFINITY));
	gpf_add_number(builder, edges, most);
}

static void
add_split(GpfBuilder *builder, GpfNumbers *thresholds, const GpfForest *forest, const GpfNode *node)
{
	if (node->test & GPF_ZERO_IS_MISSING)
		gpf_add_range(builder, thresholds, -GPF_ZERO_LIMIT, GPF_ZERO_LIMIT);
	if (!(node->test & GPF_CATEGORICAL))
	{
		gpf_add_number(builder, thresholds, node->threshold);
		return;
	}

	bool was_member = false;

	if (node->test & GPF_ABOVE_MINUS_ONE)
		gpf_add_number(builder, thresholds, -1);
	for (uint64_t code = 0; code <= UINT64_C(32) * forest->category_words[node->set]; code++)
	{
		bool is_member = gpf_goes_left(forest, node, (double) code);

		if (is_member != was_member)
			gpf_add_number(builder, thresholds, nextafter((double) code, -INFINITY));
		was_member = is_member;
	}
}

static void
add_derived(GpfBuilder *builder, GpfNumbers *thresholds, const GpfDerived *derived)
{
	for (uint32_t i = 0; i < derived->n_lookups; i++)
	{
		const GpfLookup *lookup = &derived->lookups[i];

		for (uint32_t k = 0; k < lookup->n_values; k++)
			gpf_add_range(builder, &thresholds[lookup->feature], lookup->values[k],
						  lookup->values[k]);
	}
	for (uint32_t i = 0; i < derived->n_tables; i++)
	{
		const GpfKeyPart *parts = derived->tables[i].parts;

		for (uint32_t k = 0; k < derived->tables[i].n_parts; k++)
			gpf_add_range(builder, &thresholds[parts[k].feature], parts[k].value, parts[k].value);
	}
}

GpfNumbers *
gpf_list_thresholds(GpfBuilder *builder, const GpfForest *forest)
{
	const GpfInputs *inputs = &forest->head.inputs;
	GpfNumbers *thresholds = GPF_NEW(gpf_builder_scratch(builder), GpfNumbers, inputs->n_features);
	double missing = inputs->float32_input ? (float) inputs->missing_value : inputs->missing_value;

	for (uint32_t i = 0; i < forest->head.trees.n_nodes; i++)
	{
		const GpfNode *node = &forest->nodes[i];

		if (!gpf_is_leaf(node) && gpf_node_column(node) < inputs->n_features)
			add_split(builder, &thresholds[gpf_node_column(node)], forest, node);
	}
	if (inputs->derived != NULL)
		add_derived(builder, thresholds, inputs->derived);
	for (uint32_t i = 0; i < inputs->n_features && !isnan(missing); i++)
		gpf_add_range(builder, &thresholds[i], missing, missing);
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

void
gpf_invert_edges(GpfNumbers *edges, double (*monotone)(const void *, double), const void *argument)
{
	size_t n_crossed = 0;

	gpf_sort_edges(edges);
	for (size_t i = 0; i < edges->count; i++)
	{
		double edge = edges->items[i];
		uint64_t low = rank_of(-INFINITY);
		uint64_t high = rank_of(INFINITY);
		bool first = monotone(argument, -INFINITY) <= edge;

		if ((monotone(argument, INFINITY) <= edge) == first)
			continue;
		while (high - low > 1)
		{
			uint64_t middle = low + (high - low) / 2;

			if ((monotone(argument, number_of(middle)) <= edge) == first)
				low = middle;
			else
				high = middle;
		}
		edges->items[n_crossed++] = number_of(low);
	}
	edges->count = n_crossed;
	gpf_sort_edges(edges);
}
