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
#include <string.h>

/* Rough costs, in cycles for a block of rows. */
#define STEP_COST (4.0 * GPF_CPU_BLOCK_ROWS)	  /* of one step of a walk */
#define SET_STEP_COST (12.0 * GPF_CPU_BLOCK_ROWS) /* the same, among splits on categories */
#define SPLIT_COST 7.0
#define CROWN_COST 200.0
#define UNSHARED_COST 50.0 /* of a mask that serves one split */

/* Starting and ending a walk costs as much as this many steps. */
#define WALK_OVERHEAD 2

/* Keeps the masks within 64 MB, and their numbers within a split's 24 bits. */
#define MOST_MASKS (1 << 20)

/* The bundles' tables are larger than the sets themselves only if those differ greatly in size. */
#define MOST_BUNDLE_BYTES (256 << 20)

/* Fewer walks than this, side by side, leave the processor waiting for memory. */
#define FEWEST_WALKS 16

typedef struct Chooser
{
	const GpfForest *forest;
	GpfCrowns *crowns;
	GpfRowType type;
	uint32_t vector_bytes;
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

static double
step_cost(const GpfForest *forest)
{
	return forest->n_category_words > 0 ? SET_STEP_COST : STEP_COST;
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
	return steps * step_cost(forest);
}

static bool
can_afford(const Chooser *chooser)
{
	const GpfMaskPlan *plan = &chooser->crowns->plan;

	return plan->cost <= chooser->budget && plan->n_masks <= MOST_MASKS &&
		   plan->bundle_bytes <= MOST_BUNDLE_BYTES;
}

static bool
is_symmetric(const GpfForest *forest, const GpfTree *tree)
{
	const GpfNode *nodes = forest->nodes + tree->root;

	if (tree->depth > GPF_MOST_SYMMETRIC_LEVELS || tree->n_nodes != (2U << tree->depth) - 1)
		return false;

	/* A level starts where its index + 1 is a power of two. */
	for (uint32_t i = 0; i < tree->n_nodes / 2; i++)
		if (nodes[i].left != 2 * i + 1 ||
			((i & (i + 1)) != 0 && !gpf_same_split(forest, &nodes[i], &nodes[i - 1])))
			return false;
	return true;
}

/* How many numbers a crown keeps for each exit, if it keeps any. */
static size_t
kept_width(const GpfHead *head)
{
	bool is_short =
		head->trees.leaf_kind != GPF_LINEAR_LEAVES && gpf_leaf_width(head) <= GPF_WIDEST_KEPT_LEAF;

	return is_short ? gpf_leaf_width(head) : 0;
}

static void
keep_leaf(const GpfForest *forest, const GpfNode *leaf, GpfCrown *crown, size_t exit)
{
	size_t width = gpf_leaf_width(&forest->head);

	if (forest->head.trees.leaf_kind == GPF_SCALAR_LEAVES)
		crown->values[exit] = leaf->value;
	else
		memcpy(&crown->values[exit * width], &forest->leaf_values[leaf->leaf],
			   width * sizeof(double));
}

static void
lay_out_levels(const Chooser *chooser, const GpfTree *tree, GpfCrown *crown)
{
	const GpfNode *nodes = chooser->forest->nodes + tree->root;
	uint32_t n_leaves = 1U << tree->depth;

	crown->is_symmetric = crown->is_whole = true;
	crown->n_splits = tree->depth;
	crown->nodes = NULL;
	for (uint32_t i = 0; i < tree->depth; i++)
		crown->splits[i] = gpf_masks_add(&chooser->crowns->plan, &nodes[(n_leaves >> (i + 1)) - 1]);
	for (uint32_t e = 0; crown->values != NULL && e < n_leaves; e++)
		keep_leaf(chooser->forest, &nodes[n_leaves - 1 + e], crown, e);
}

/* Takes splits in breadth-first order. */
static void
lay_out_crown(const Chooser *chooser, const GpfTree *tree, GpfCrown *crown)
{
	const GpfForest *forest = chooser->forest;
	GpfMaskPlan *plan = &chooser->crowns->plan;
	uint8_t queue[2 * GPF_MOST_EXITS] = {0}; /* exits that are not leaves */
	uint32_t queued = 1;
	uint32_t level_end = 1;

	crown->nodes[0] = tree->root;
	for (uint32_t i = 0; i < crown->n_splits; i++)
	{
		uint32_t exits[2] = {queue[i], i + 1};
		const GpfNode *node = &forest->nodes[crown->nodes[exits[0]]];

		crown->splits[i] = gpf_masks_add(plan, node) << 8 | exits[0];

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
		keep_leaf(forest, &forest->nodes[crown->nodes[e]], crown, e);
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
	gpf_masks_begin(&crowns->plan, forest, chooser->type, chooser->vector_bytes);
	chooser->budget = budget;

	uint32_t *splits = GPF_NEW(arena, uint32_t, n_exits);
	uint32_t *nodes = GPF_NEW(arena, uint32_t, n_exits);
	size_t width = kept_width(&forest->head);
	double *values = GPF_NEW(arena, double, n_exits *width);

	for (size_t t = 0, first = 0; t < forest->head.trees.n_trees; t++)
	{
		const GpfTree *tree = &forest->trees[t];
		GpfCrown *crown = &crowns->of_tree[t];
		uint32_t size = crown_size(tree, most_splits);

		gpf_check_cancel();
		crown->n_splits = size;
		crown->is_whole = crown->n_splits == tree->n_nodes / 2;
		crown->splits = splits + first;
		crown->nodes = nodes + first;
		if (crown->is_whole && width > 0)
			crown->values = values + first * width;
		if (tree->depth <= size && is_symmetric(forest, tree))
			lay_out_levels(chooser, tree, crown);
		else
			lay_out_crown(chooser, tree, crown);
		if (!can_afford(chooser))
			return false;
		first += size + 1;
	}
	return true;
}

/* Much of a sweep costs the same however few rows its block has. */
static uint32_t
fewest_rows(const GpfCrowns *crowns, const GpfHead *head)
{
	double fixed_cost = crowns->plan.cost / 2;
	double row_cost = (head->trees.steps_per_row + head->trees.n_trees * WALK_OVERHEAD + 1) *
					  step_cost(crowns->plan.forest) / GPF_CPU_BLOCK_ROWS;

	for (uint32_t t = 0; t < head->trees.n_trees; t++)
		fixed_cost += CROWN_COST + crowns->of_tree[t].n_splits * SPLIT_COST;
	return fmin(fmax(fixed_cost / row_cost, FEWEST_WALKS), GPF_CPU_BLOCK_ROWS);
}

void
gpf_choose_crowns(GpfCrowns *crowns, const GpfForest *forest, GpfRowType type,
				  uint32_t vector_bytes)
{
	uint32_t lanes = vector_bytes / type;
	Chooser chooser = {forest, crowns, type, vector_bytes, 0};

	/* Even if no comparison is shared, a level pays while it has only a few for each lane. */
	uint32_t small = 4 * lanes - 1;
	double small_gain = saving(forest, small) - count_splits(forest, small) * UNSHARED_COST;
	uint32_t large = GPF_MOST_EXITS - 1;

	if (!try_size(&chooser, large, saving(forest, large) - fmax(small_gain, 0)) &&
		!try_size(&chooser, small, saving(forest, small)))
		try_size(&chooser, 0, INFINITY);
	gpf_masks_finish(&crowns->plan);
	crowns->fewest_rows = fewest_rows(crowns, &forest->head);
}
