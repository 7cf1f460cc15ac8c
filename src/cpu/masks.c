/*
 * Plans the masks for a forest's splits: finds the distinct comparisons, and turns sets of
 * categories into comparisons too.
 */
#include "cpu/masks.h"

#include <math.h>
#include <string.h>

#define FIRST_TABLE_BITS 8

static uint64_t
bits_of(double x)
{
	uint64_t bits;

	memcpy(&bits, &x, sizeof(bits));
	return bits;
}

/* Where a comparison is in the table, or else where it belongs. */
static uint32_t *
find_entry(const GpfMaskPlan *plan, uint32_t test, double threshold)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	uint64_t mixed = (bits_of(threshold) + test) * golden_ratio;
	size_t last = ((size_t) 1 << plan->table_bits) - 1;

	for (size_t at = (mixed ^ mixed >> 32) * golden_ratio >> (64 - plan->table_bits);; at++)
	{
		uint32_t *entry = &plan->table[at & last];

		if (*entry == 0)
			return entry;

		const GpfMaskComparison *known = &plan->comparisons[*entry - GPF_SET_MASKS];

		if (known->test == test && known->threshold == threshold)
			return entry;
	}
}

static void
make_table(GpfMaskPlan *plan, uint32_t bits)
{
	gpf_release(&plan->arena, plan->table);
	plan->table = GPF_NEW(&plan->arena, uint32_t, (size_t) 1 << bits);
	plan->table_bits = bits;
	for (uint32_t i = 0; i < plan->n_comparisons; i++)
	{
		const GpfMaskComparison *known = &plan->comparisons[i];

		*find_entry(plan, known->test, known->threshold) = known->mask;
	}
}

void
gpf_masks_begin(GpfMaskPlan *plan, uint32_t n_columns)
{
	plan->source_uses = GPF_NEW(&plan->arena, uint32_t, 2 * (size_t) n_columns);
	make_table(plan, FIRST_TABLE_BITS);
}

uint32_t
gpf_masks_add_comparison(GpfMaskPlan *plan, uint32_t test, double threshold)
{
	uint32_t *entry = find_entry(plan, test, threshold);

	if (*entry != 0)
		return *entry;

	uint32_t mask = *entry = GPF_SET_MASKS + plan->n_comparisons;

	plan->comparisons = gpf_grow(&plan->arena, plan->comparisons, &plan->comparisons_capacity,
								 plan->n_comparisons + 1, sizeof(GpfMaskComparison));
	plan->comparisons[plan->n_comparisons++] = (GpfMaskComparison){threshold, test, mask};
	plan->n_sources += plan->source_uses[gpf_mask_source(test)]++ == 0;

	/* Each collision is a mispredicted branch, so the table stays three quarters empty. */
	if (plan->n_comparisons >> (plan->table_bits - 2))
		make_table(plan, plan->table_bits + 2);
	return mask;
}

static void
add_term(GpfMaskPlan *plan, uint32_t term)
{
	plan->terms = gpf_grow(&plan->arena, plan->terms, &plan->terms_capacity, plan->n_terms + 1,
						   sizeof(uint32_t));
	plan->terms[plan->n_terms++] = term;
}

/* The largest value that comes before those which stand for a code. */
static double
last_before_code(const GpfNode *node, uint64_t code)
{
	if (code == 0 && (node->test & GPF_ABOVE_MINUS_ONE))
		return -1;
	return nextafter((double) code, -INFINITY);
}

/*
 * A run of members is an interval, a < x <= b, which is (x <= a) XOR (x <= b). So a set is the XOR
 * of one comparison for each place where membership changes.
 */
void
gpf_masks_add_set(GpfMaskPlan *plan, const GpfForest *forest, const GpfNode *node)
{
	const uint32_t *set = forest->category_words + node->set;
	uint32_t test = gpf_node_column(node) << GPF_FLAG_BITS;
	size_t count_at = plan->n_terms;
	uint32_t before = 0;

	add_term(plan, 0);
	for (uint64_t w = 0; w <= set[0]; w++)
	{
		uint32_t word = w < set[0] ? set[1 + w] : 0;

		for (uint32_t edges = word ^ (word << 1 | before >> 31); edges != 0; edges &= edges - 1)
		{
			double edge = last_before_code(node, 32 * w + __builtin_ctz(edges));

			add_term(plan, gpf_masks_add_comparison(plan, test, edge));
		}
		before = word;
	}

	/* These two differ only for NaN. */
	if (node->test & GPF_MISSING_LEFT)
	{
		add_term(plan, gpf_masks_add_comparison(plan, test, INFINITY));
		add_term(plan, gpf_masks_add_comparison(plan, test | GPF_MISSING_LEFT, INFINITY));
	}
	plan->terms[count_at] = plan->n_terms - count_at - 1;
}

/* No float lies above the result and at or below x, so floats compare the same with both. */
static float
round_down(double x)
{
	float nearest = (float) x;

	return nearest > x ? nextafterf(nearest, -INFINITY) : nearest;
}

static void
sort_by_source(GpfMaskPlan *plan, uint32_t n_columns)
{
	GpfMaskComparison *sorted = GPF_NEW(&plan->arena, GpfMaskComparison, plan->n_comparisons);
	uint32_t *ends = plan->source_uses;

	for (uint32_t source = 1; source < 2 * n_columns; source++)
		ends[source] += ends[source - 1];
	for (uint32_t i = plan->n_comparisons; i-- > 0;)
		sorted[--ends[gpf_mask_source(plan->comparisons[i].test)]] = plan->comparisons[i];
	gpf_release(&plan->arena, plan->comparisons);
	plan->comparisons = sorted;
}

void
gpf_masks_finish(GpfMaskPlan *plan, uint32_t n_columns, GpfRowType type)
{
	gpf_release(&plan->arena, plan->table);
	sort_by_source(plan, n_columns);
	gpf_release(&plan->arena, plan->source_uses);
	for (uint32_t i = 0; i < plan->n_comparisons && type == GPF_FLOAT32; i++)
		plan->comparisons[i].threshold = round_down(plan->comparisons[i].threshold);
}

GpfMask *
gpf_masks_allocate(GpfMaskPlan *plan)
{
	/* One more mask leaves room to align them. */
	char *room = gpf_alloc(&plan->arena, GPF_SET_MASKS + plan->n_comparisons + 1, sizeof(GpfMask));

	return (GpfMask *) (room + -(uintptr_t) room % sizeof(GpfMask));
}
