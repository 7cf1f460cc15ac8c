/*
 * Decides how much of each tree to sweep, and lays those crowns out.
 *
 * Large crowns pay when trees share their comparisons, as boosted ones do. In a random forest
 * nearly every split is a new comparison, which all rows must make though few reach it, so only the
 * top few levels pay. Sizes are tried from the largest down, and one is dropped as soon as its
 * masks cost more than it could save.
 */
#include "cpu/crown.h"

#include <math.h>

/* Rough costs, in cycles for a block of rows. */
#define STEP_COST (4.0 * GPF_CPU_BLOCK_ROWS)   /* of one step of a walk */
#define SOURCE_COST (1.5 * GPF_CPU_BLOCK_ROWS) /* of copying a column out of the rows */
#define VECTOR_COST 0.9						   /* of comparing one vector */
#define TERM_COST 4.0
#define SPLIT_COST 7.0
#define CROWN_COST 200.0

/* Starting and ending a walk costs as much as this many steps. */
#define WALK_OVERHEAD 2

/* Keeps the masks within 64 MB, and their numbers within a split's 24 bits. */
#define MOST_COMPARISONS (1 << 20)

/* Fewer walks than this, side by side, leave the processor waiting for memory. */
#define FEWEST_WALKS 16

typedef struct Chooser
{
	const GpfForest *forest;
	GpfCrowns *crowns;
	double comparison_cost;
	double budget;
} Chooser;

static uint32_t
crown_size(const GpfTree *tree, uint32_t most_splits)
{
	return tree->n_nodes / 2 < most_splits ? tree->n_nodes / 2 : most_splits;
}

static uint32_t
count_splits(const GpfForest *forest, uint32_t most_splits)
{
	uint32_t count = 0;

	for (uint32_t t = 0; t < forest->head.trees.n_trees; t++)
		count += crown_size(&forest->trees[t], most_splits);
	return count;
}

/* The walking that crowns of a size make needless. */
static double
saving(const GpfForest *forest, uint32_t most_splits)
{
	double depth = forest->head.trees.steps_per_row / fmax(forest->head.trees.n_trees, 1);
	double levels = fmin(depth, log2(most_splits + 1));
	double steps = 0;

	for (uint32_t t = 0; t < forest->head.trees.n_trees; t++)
		steps += forest->trees[t].n_nodes / 2 <= most_splits ? depth + WALK_OVERHEAD : levels;
	return steps * STEP_COST;
}

/* Whether the masks so far, and those for a set of some more words, may fit the budget. */
static bool
can_afford(const Chooser *chooser, double set_words)
{
	const GpfMaskPlan *plan = &chooser->crowns->plan;
	double cost = plan->n_comparisons * chooser->comparison_cost + plan->n_sources * SOURCE_COST +
				  (plan->n_terms + set_words) * TERM_COST;

	return cost <= chooser->budget && plan->n_comparisons + 32 * set_words <= MOST_COMPARISONS;
}

/* Takes splits in breadth-first order. Returns false if their masks go over the budget. */
static bool
lay_out_crown(const Chooser *chooser, const GpfTree *tree, GpfCrown *crown)
{
	const GpfForest *forest = chooser->forest;
	GpfMaskPlan *plan = &chooser->crowns->plan;
	uint8_t queue[2 * GPF_MOST_EXITS] = {0}; /* exits that are not leaves */
	uint32_t queued = 1;
	uint32_t level_end = 1;

	crown->first_term = plan->n_terms;
	crown->nodes[0] = tree->root;
	for (uint32_t i = 0; i < crown->n_splits; i++)
	{
		uint32_t exits[2] = {queue[i], i + 1};
		const GpfNode *node = &forest->nodes[crown->nodes[exits[0]]];
		uint32_t mask;

		if (!(node->test & GPF_CATEGORICAL))
			mask = gpf_masks_add_comparison(plan, node->test, node->threshold);
		else if (can_afford(chooser, forest->category_words[node->set]))
		{
			gpf_masks_add_set(plan, forest, node);
			mask = crown->n_sets++;
		}
		else
			return false;
		crown->splits[i] = mask << 8 | exits[0];

		for (uint32_t side = 0; side < 2; side++)
		{
			uint32_t child = tree->root + node->left + side;

			crown->nodes[exits[side]] = child;
			queue[queued] = exits[side];
			queued += !gpf_is_leaf(&forest->nodes[child]);
		}
		if (i + 1 == level_end)
		{
			crown->level++;
			level_end = queued;
		}
	}
	for (uint32_t e = 0; crown->values != NULL && e <= crown->n_splits; e++)
		crown->values[e] = forest->nodes[crown->nodes[e]].value;
	return can_afford(chooser, 0);
}

static bool
try_size(Chooser *chooser, uint32_t most_splits, double budget)
{
	const GpfForest *forest = chooser->forest;
	GpfCrowns *crowns = chooser->crowns;
	GpfArena *arena = &crowns->plan.arena;
	size_t n_exits = (size_t) count_splits(forest, most_splits) + forest->head.trees.n_trees;

	gpf_arena_free(arena);
	*crowns = (GpfCrowns){0};
	crowns->of_tree = GPF_NEW(arena, GpfCrown, forest->head.trees.n_trees);
	gpf_masks_begin(&crowns->plan, forest->head.inputs.n_columns);
	chooser->budget = budget;

	uint32_t *splits = GPF_NEW(arena, uint32_t, n_exits);
	uint32_t *nodes = GPF_NEW(arena, uint32_t, n_exits);
	double *values = GPF_NEW(arena, double, n_exits);

	for (size_t t = 0, first = 0; t < forest->head.trees.n_trees; t++)
	{
		const GpfTree *tree = &forest->trees[t];
		GpfCrown *crown = &crowns->of_tree[t];

		gpf_check_cancel();
		crown->n_splits = crown_size(tree, most_splits);
		crown->is_whole = crown->n_splits == tree->n_nodes / 2;
		crown->splits = splits + first;
		crown->nodes = nodes + first;
		if (crown->is_whole && forest->head.trees.leaf_kind == GPF_SCALAR_LEAVES)
			crown->values = values + first;
		if (!lay_out_crown(chooser, tree, crown))
			return false;
		first += crown->n_splits + 1;
	}
	return true;
}

/* Much of a sweep costs the same however few rows its block has. */
static uint32_t
fewest_rows(const Chooser *chooser, uint32_t most_splits)
{
	const GpfHead *head = &chooser->forest->head;
	const GpfMaskPlan *plan = &chooser->crowns->plan;
	double fixed_cost = count_splits(chooser->forest, most_splits) * SPLIT_COST +
						head->trees.n_trees * CROWN_COST + plan->n_terms * TERM_COST +
						plan->n_comparisons * chooser->comparison_cost / 4;
	double row_cost = (head->trees.steps_per_row + head->trees.n_trees * WALK_OVERHEAD + 1) *
					  STEP_COST / GPF_CPU_BLOCK_ROWS;

	return fmin(fmax(fixed_cost / row_cost, FEWEST_WALKS), GPF_CPU_BLOCK_ROWS);
}

void
gpf_choose_crowns(GpfCrowns *crowns, const GpfForest *forest, GpfRowType type,
				  uint32_t vector_bytes)
{
	uint32_t lanes = vector_bytes / type;
	Chooser chooser = {forest, crowns, VECTOR_COST * GPF_CPU_BLOCK_ROWS / lanes, 0};

	/* Even if no comparison is shared, a level pays while it has only a few for each lane. */
	uint32_t small = 4 * lanes - 1;
	double small_gain =
		saving(forest, small) - count_splits(forest, small) * chooser.comparison_cost;
	uint32_t size = GPF_MOST_EXITS - 1;

	if (!try_size(&chooser, size, saving(forest, size) - fmax(small_gain, 0)))
	{
		size = small;
		if (!try_size(&chooser, size, saving(forest, size)))
		{
			size = 0;
			try_size(&chooser, size, INFINITY);
		}
	}
	gpf_masks_finish(&crowns->plan, forest->head.inputs.n_columns, type);
	crowns->fewest_rows = fewest_rows(&chooser, size);
}
