/*
 * Plans the masks for a forest's splits: finds the distinct comparisons, bundles the sets of
 * categories, and keeps count of what making them all will cost.
 */
#include "cpu/masks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Rough costs, in cycles for a block of rows. */
#define SOURCE_COST (1.5 * GPF_CPU_BLOCK_ROWS) /* of copying a column out of the rows */
#define SEARCH_COST (7.0 * GPF_CPU_BLOCK_ROWS)
#define BUNDLE_COST (2.5 * GPF_CPU_BLOCK_ROWS)
#define VECTOR_COST 0.9 /* of comparing one vector */

/* Of writing a mask and fetching it again. A bundle's masks are used in order, and others are not.
 */
#define MASK_COST 40.0
#define BUNDLED_MASK_COST 8.0

/* A search tree also holds an infinity. */
#define LONGEST_RUN ((1U << GPF_MOST_SEARCH_LEVELS) - 2)

#define FIRST_TABLE_BITS 8
#define RECENT_SET_BITS 15
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Sets that stand for one-hot columns repeat. One that is forgotten only gets another mask. */
typedef struct GpfRecentSet
{
	const GpfNode *split;
	uint32_t mask;
} GpfRecentSet;

/* What the splits so far ask of one column. */
typedef struct GpfColumnUse
{
	uint32_t n_comparisons[2]; /* for each of its sources */
	uint32_t n_bundles;
	uint32_t last_bundle;
	uint64_t n_codes;
} GpfColumnUse;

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
	uint64_t mixed = (bits_of(threshold) + test) * GOLDEN_RATIO;
	size_t last = ((size_t) 1 << plan->table_bits) - 1;

	for (size_t at = (mixed ^ mixed >> 32) * GOLDEN_RATIO >> (64 - plan->table_bits);; at++)
	{
		uint32_t *entry = &plan->table[at & last];

		if (*entry == 0)
			return entry;

		const GpfMaskComparison *known = &plan->comparisons[*entry - 1];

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

		*find_entry(plan, known->test, known->threshold) = i + 1;
	}
}

void
gpf_masks_begin(GpfMaskPlan *plan, const GpfForest *forest, GpfRowType type, uint32_t vector_bytes)
{
	plan->forest = forest;
	plan->type = type;
	plan->comparison_cost = VECTOR_COST * GPF_CPU_BLOCK_ROWS * type / vector_bytes;
	plan->uses = GPF_NEW(&plan->arena, GpfColumnUse, forest->head.inputs.n_columns);
	make_table(plan, FIRST_TABLE_BITS);
}

static bool
search_pays(const GpfMaskPlan *plan, uint32_t run_length)
{
	return run_length * plan->comparison_cost > SEARCH_COST;
}

static uint32_t
add_comparison(GpfMaskPlan *plan, uint32_t test, double threshold)
{
	uint32_t *entry = find_entry(plan, test, threshold);

	if (*entry != 0)
		return plan->comparisons[*entry - 1].mask;

	uint32_t earlier = plan->uses[test >> GPF_FLAG_BITS].n_comparisons[gpf_mask_source(test) % 2]++;

	plan->cost += MASK_COST + (earlier == 0 ? SOURCE_COST : 0) +
				  (search_pays(plan, earlier % LONGEST_RUN) ? 0 : plan->comparison_cost);
	plan->comparisons = gpf_grow(&plan->arena, plan->comparisons, &plan->comparisons_capacity,
								 plan->n_comparisons + 1, sizeof(GpfMaskComparison));
	plan->comparisons[plan->n_comparisons++] = (GpfMaskComparison){threshold, test, plan->n_masks};
	*entry = plan->n_comparisons;

	/* Each collision is a mispredicted branch, so the table stays three quarters empty. */
	if (plan->n_comparisons >> (plan->table_bits - 2))
		make_table(plan, plan->table_bits + 2);
	return plan->n_masks++;
}

static void
open_bundle(GpfMaskPlan *plan, uint32_t column)
{
	GpfColumnUse *use = &plan->uses[column];

	plan->bundles = gpf_grow(&plan->arena, plan->bundles, &plan->bundles_capacity,
							 plan->n_bundles + 1, sizeof(GpfSetBundle));
	plan->bundles[plan->n_bundles] = (GpfSetBundle){.column = column, .first_mask = plan->n_masks};
	plan->n_masks += GPF_BUNDLE_SETS;
	plan->cost += BUNDLE_COST + (use->n_bundles == 0 ? 2 * SOURCE_COST : 0);
	use->last_bundle = plan->n_bundles++;
	use->n_bundles++;
}

bool
gpf_same_split(const GpfForest *forest, const GpfNode *a, const GpfNode *b)
{
	if (a->test != b->test)
		return false;
	if (!(a->test & GPF_CATEGORICAL))
		return a->threshold == b->threshold;

	const uint32_t *first = forest->category_words + a->set;
	const uint32_t *second = forest->category_words + b->set;

	return first[0] == second[0] && memcmp(first + 1, second + 1, first[0] * sizeof(*first)) == 0;
}

/* Where the last split with this one's hash is remembered. */
static GpfRecentSet *
recent_set(const GpfMaskPlan *plan, const GpfNode *split)
{
	const uint32_t *set = plan->forest->category_words + split->set;
	uint64_t mixed = split->test * GOLDEN_RATIO;

	for (size_t w = 0; w < set[0]; w++)
		mixed = ((mixed ^ mixed >> 32) + set[1 + w]) * GOLDEN_RATIO;
	return &plan->recent_sets[mixed >> (64 - RECENT_SET_BITS)];
}

static uint32_t
add_set(GpfMaskPlan *plan, const GpfNode *split)
{
	GpfColumnUse *use = &plan->uses[gpf_node_column(split)];
	uint64_t n_codes = 32 * (uint64_t) plan->forest->category_words[split->set];
	double words_before = (double) use->n_bundles * (double) use->n_codes;

	if (use->n_bundles == 0 || plan->bundles[use->last_bundle].n_sets == GPF_BUNDLE_SETS)
		open_bundle(plan, gpf_node_column(split));
	if (n_codes > use->n_codes)
		use->n_codes = n_codes;
	plan->bundle_bytes +=
		sizeof(uint64_t) * ((double) use->n_bundles * (double) use->n_codes - words_before);
	plan->cost += BUNDLED_MASK_COST;

	GpfSetBundle *bundle = &plan->bundles[use->last_bundle];

	bundle->splits[bundle->n_sets] = split;
	return bundle->first_mask + bundle->n_sets++;
}

uint32_t
gpf_masks_add(GpfMaskPlan *plan, const GpfNode *split)
{
	if (!(split->test & GPF_CATEGORICAL))
		return add_comparison(plan, split->test, split->threshold);
	if (plan->recent_sets == NULL)
		plan->recent_sets = GPF_NEW(&plan->arena, GpfRecentSet, 1 << RECENT_SET_BITS);

	GpfRecentSet *recent = recent_set(plan, split);

	if (recent->split == NULL || !gpf_same_split(plan->forest, recent->split, split))
		*recent = (GpfRecentSet){split, add_set(plan, split)};
	return recent->mask;
}

static int
by_source_and_threshold(const void *a, const void *b)
{
	const GpfMaskComparison *first = a;
	const GpfMaskComparison *second = b;

	if (gpf_mask_source(first->test) != gpf_mask_source(second->test))
		return gpf_mask_source(first->test) < gpf_mask_source(second->test) ? -1 : 1;
	return (first->threshold > second->threshold) - (first->threshold < second->threshold);
}

/* Adding zero turns -0.0 into 0.0, so that both zeros are at most either. */
static uint64_t
key_of_threshold(double threshold, GpfRowType type)
{
	float narrow = (float) threshold + 0.0F;
	uint32_t narrow_bits;

	memcpy(&narrow_bits, &narrow, sizeof(narrow));
	return gpf_search_key(type == GPF_FLOAT32 ? narrow_bits : bits_of(threshold + 0.0), type);
}

static void
make_search_tree(GpfMaskPlan *plan, GpfMaskRun *run)
{
	while (1U << run->levels < run->count + 2)
		run->levels++;

	uint32_t end = 1U << run->levels;

	run->tree = GPF_NEW(&plan->arena, uint64_t, end);

	/* The n-th in order lies as far above the lowest level as n has trailing zeros. */
	for (uint32_t n = 1; n < end; n++)
		run->tree[(end + n) >> (__builtin_ctz(n) + 1)] = key_of_threshold(
			n <= run->count ? run->comparisons[n - 1].threshold : INFINITY, plan->type);
}

static void
form_runs(GpfMaskPlan *plan)
{
	size_t capacity = 0;

	for (uint32_t first = 0, end = 0; first < plan->n_comparisons; first = end)
	{
		uint32_t source = gpf_mask_source(plan->comparisons[first].test);

		while (end < plan->n_comparisons && end - first < LONGEST_RUN &&
			   gpf_mask_source(plan->comparisons[end].test) == source)
			end++;

		GpfMaskRun run = {&plan->comparisons[first], end - first};

		if (search_pays(plan, run.count))
			make_search_tree(plan, &run);
		plan->runs = gpf_grow(&plan->arena, plan->runs, &capacity, plan->n_runs + 1, sizeof(run));
		plan->runs[plan->n_runs++] = run;
	}
}

static int
by_column_and_mask(const void *a, const void *b)
{
	const GpfSetBundle *first = a;
	const GpfSetBundle *second = b;

	if (first->column != second->column)
		return first->column < second->column ? -1 : 1;
	return (first->first_mask > second->first_mask) - (first->first_mask < second->first_mask);
}

static void
fill_bundle(GpfMaskPlan *plan, GpfSetBundle *bundle)
{
	const GpfForest *forest = plan->forest;
	uint64_t *slots;

	bundle->n_codes = plan->uses[bundle->column].n_codes;
	slots = bundle->goes_left =
		GPF_NEW(&plan->arena, uint64_t, GPF_FIRST_CODE_SLOT + (size_t) bundle->n_codes);
	for (uint32_t s = 0; s < bundle->n_sets; s++)
	{
		const GpfNode *split = bundle->splits[s];
		const uint32_t *set = forest->category_words + split->set;
		uint64_t bit = (uint64_t) 1 << s;

		slots[GPF_MISSING_SLOT] |= gpf_goes_left(forest, split, NAN) ? bit : 0;
		slots[GPF_ABOVE_MINUS_ONE_SLOT] |= gpf_goes_left(forest, split, -0.5) ? bit : 0;
		for (size_t w = 0; w < set[0]; w++)
			for (uint32_t members = set[1 + w]; members != 0; members &= members - 1)
				slots[GPF_FIRST_CODE_SLOT + 32 * w + __builtin_ctz(members)] |= bit;
	}
}

void
gpf_masks_finish(GpfMaskPlan *plan)
{
	for (uint32_t i = 0; i < plan->n_comparisons && plan->type == GPF_FLOAT32; i++)
		plan->comparisons[i].threshold = gpf_round_down(plan->comparisons[i].threshold);
	if (plan->n_comparisons > 0)
		qsort(plan->comparisons, plan->n_comparisons, sizeof(GpfMaskComparison),
			  by_source_and_threshold);
	form_runs(plan);

	if (plan->n_bundles > 0)
		qsort(plan->bundles, plan->n_bundles, sizeof(GpfSetBundle), by_column_and_mask);
	for (uint32_t i = 0; i < plan->n_bundles; i++)
	{
		gpf_check_cancel();
		fill_bundle(plan, &plan->bundles[i]);
	}
	gpf_release(&plan->arena, plan->table);
	gpf_release(&plan->arena, plan->uses);
	gpf_release(&plan->arena, plan->recent_sets);
}

GpfMask *
gpf_masks_allocate(GpfMaskPlan *plan)
{
	/* One more mask leaves room to align them. */
	char *room = gpf_alloc(&plan->arena, plan->n_masks + 1, sizeof(GpfMask));

	return (GpfMask *) (room + -(uintptr_t) room % sizeof(GpfMask));
}
