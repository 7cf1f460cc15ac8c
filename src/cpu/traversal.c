/*
 * Takes rows to their leaves, and adds the leaves up in the order that GPF_GROUP_TREES lays down.
 *
 * Rows go a block at a time through one tree after another: a sweep of its crown (crown.h), and
 * then a walk of whatever is below (walk.h). A few rows are not worth a sweep, and each of those
 * walks all the trees at once instead.
 */
#include "cpu/traversal.h"

#include <string.h>

#include "cpu/reference.h"
#include "cpu/totals.h"

/*
 * One block visits too little of a large tree to repay fetching it from memory, so several take
 * their turns before the next tree: one block for every so many of its nodes.
 */
#define MOST_BLOCKS 8
#define NODES_FOR_A_BLOCK 2048

/* The values and exits of this many crowns fit a core's nearest cache. */
#define TREES_AT_ONCE 8

typedef struct Block
{
	GpfRows rows;
	GpfMask *masks;
	double *totals; /* of the group in hand (totals.h) */
} Block;

/* Trees whose leaves are added up before their total joins a sum. */
typedef struct Group
{
	uint32_t sum;
	uint32_t n_trees;
	uint32_t trees[GPF_GROUP_TREES];
} Group;

struct GpfTraversal
{
	const GpfForest *forest;
	const GpfKernels *kernels;
	GpfCrowns crowns;

	Group *groups; /* those of each sum are in order */
	uint32_t n_groups;

	Block blocks[MOST_BLOCKS];
	uint32_t n_blocks;
	GpfPlace *leaves; /* one for each row of a block, or for each tree */

	GpfArena arena;
};

static uint32_t
smaller(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static void
form_groups(GpfTraversal *traversal)
{
	const GpfForest *forest = traversal->forest;
	Group **open = GPF_NEW(&traversal->arena, Group *, forest->head.outputs.n_sums);

	traversal->groups =
		GPF_NEW(&traversal->arena, Group,
				forest->head.trees.n_trees / GPF_GROUP_TREES + forest->head.outputs.n_sums);
	for (uint32_t t = 0; t < forest->head.trees.n_trees; t++)
	{
		uint32_t sum = forest->trees[t].sum;

		if (open[sum] == NULL || open[sum]->n_trees == GPF_GROUP_TREES)
			open[sum] = &traversal->groups[traversal->n_groups++];
		open[sum]->sum = sum;
		open[sum]->trees[open[sum]->n_trees++] = t;
	}
	gpf_release(&traversal->arena, open);
}

static void
make_blocks(GpfTraversal *traversal)
{
	const GpfHead *head = &traversal->forest->head;

	traversal->n_blocks =
		smaller(1 + head->trees.n_nodes / head->trees.n_trees / NODES_FOR_A_BLOCK, MOST_BLOCKS);
	for (Block *block = traversal->blocks; block < traversal->blocks + traversal->n_blocks; block++)
	{
		block->masks = gpf_masks_allocate(&traversal->crowns.plan);
		block->totals =
			GPF_NEW(&traversal->arena, double, GPF_CPU_BLOCK_ROWS *gpf_leaf_width(head));
	}
}

typedef struct Compilation
{
	const GpfForest *forest;
	GpfRowType type;
	const GpfKernels *kernels;
	GpfTraversal *traversal;
} Compilation;

static void
compile(void *argument)
{
	Compilation *compilation = argument;
	const GpfHead *head = &compilation->forest->head;
	GpfArena arena = {0};
	GpfTraversal *traversal = compilation->traversal = GPF_NEW(&arena, GpfTraversal, 1);

	traversal->arena = arena;
	traversal->forest = compilation->forest;
	traversal->kernels = compilation->kernels;
	traversal->leaves =
		GPF_NEW(&traversal->arena, GpfPlace, GPF_CPU_BLOCK_ROWS + head->trees.n_trees);
	form_groups(traversal);
	gpf_choose_crowns(&traversal->crowns, traversal->forest, compilation->type,
					  traversal->kernels->vector_bytes);
	make_blocks(traversal);
}

GpfTraversal *
gpf_traversal_compile(const GpfForest *forest, GpfRowType type, const GpfKernels *kernels,
					  GpfError *error)
{
	Compilation compilation = {forest, type, kernels, NULL};

	if (gpf_try(compile, &compilation, error))
		return compilation.traversal;
	gpf_traversal_free(compilation.traversal);
	return NULL;
}

size_t
gpf_traversal_bytes(const GpfTraversal *traversal)
{
	return traversal->arena.bytes + traversal->crowns.plan.arena.bytes;
}

void
gpf_traversal_free(GpfTraversal *traversal)
{
	if (traversal == NULL)
		return;
	gpf_arena_free(&traversal->crowns.plan.arena);
	gpf_arena_free(&traversal->arena);
}

/* For a crown whose exits fit a byte. */
static void
find_exits(const GpfTraversal *traversal, const GpfCrown *crown, const Block *block, uint8_t *exits)
{
	if (crown->is_symmetric)
		traversal->kernels->find_turns(crown->splits, crown->n_splits, block->masks, exits);
	else
		traversal->kernels->find_exits(crown, block->masks, exits);
}

static void
find_symmetric_leaves(GpfTraversal *traversal, uint32_t t, const Block *block)
{
	const GpfTree *tree = &traversal->forest->trees[t];
	const GpfNode *first_leaf = &traversal->forest->nodes[tree->root + tree->n_nodes / 2];
	const uint32_t *levels = traversal->crowns.of_tree[t].splits;
	uint32_t n_low = smaller(tree->depth, 8);
	GpfPlace *leaves = traversal->leaves;
	size_t count = block->rows.count;
	uint8_t low[GPF_CPU_BLOCK_ROWS];
	uint8_t high[GPF_CPU_BLOCK_ROWS];

	traversal->kernels->find_turns(levels, n_low, block->masks, low);
	traversal->kernels->find_turns(levels + n_low, tree->depth - n_low, block->masks, high);
#pragma GCC unroll 4
	for (size_t r = 0; r < count; r++)
		leaves[r] = gpf_place_of(&first_leaf[high[r] << 8 | low[r]]);
}

/* Fills in traversal->leaves for a block's rows. */
static void
find_leaves(GpfTraversal *traversal, uint32_t tree, const Block *block)
{
	const GpfForest *forest = traversal->forest;
	const GpfCrown *crown = &traversal->crowns.of_tree[tree];
	const GpfNode *nodes = forest->nodes;
	const uint32_t *node_of_exit = crown->nodes;
	GpfPlace *leaves = traversal->leaves;
	size_t count = block->rows.count;
	uint8_t exits[GPF_CPU_BLOCK_ROWS];

	if (crown->is_symmetric)
	{
		find_symmetric_leaves(traversal, tree, block);
		return;
	}
	find_exits(traversal, crown, block, exits);
#pragma GCC unroll 4
	for (size_t r = 0; r < count; r++)
		leaves[r] = gpf_place_of(&nodes[node_of_exit[exits[r]]]);
	if (!crown->is_whole)
		traversal->kernels->walks->walk_block(forest, &forest->trees[tree], &block->rows,
											  crown->level, leaves);
}

/*
 * Adds the first of some trees to a block's totals, or as many as hold their values in their
 * crowns. Returns how many that was.
 */
static uint32_t
add_trees(GpfTraversal *traversal, const uint32_t *trees, uint32_t n_trees, const Block *block)
{
	const GpfCrown *crowns = traversal->crowns.of_tree;
	const double *values[TREES_AT_ONCE];
	uint8_t exits[TREES_AT_ONCE][GPF_CPU_BLOCK_ROWS];
	uint32_t count = 0;

	if (crowns[trees[0]].values == NULL)
	{
		find_leaves(traversal, trees[0], block);
		gpf_add_leaves(traversal->forest, traversal->leaves, &block->rows, block->totals);
		return 1;
	}
	for (; count < smaller(n_trees, TREES_AT_ONCE) && crowns[trees[count]].values != NULL; count++)
	{
		values[count] = crowns[trees[count]].values;
		find_exits(traversal, &crowns[trees[count]], block, exits[count]);
	}
	gpf_add_exit_values(values, exits, count, gpf_leaf_width(&traversal->forest->head),
						block->rows.count, block->totals);
	return count;
}

static void
sum_blocks(GpfTraversal *traversal, size_t n_blocks, double *sums)
{
	const GpfHead *head = &traversal->forest->head;
	size_t block_sums = (size_t) GPF_CPU_BLOCK_ROWS * head->outputs.n_sums;

	for (uint32_t g = 0; g < traversal->n_groups; g++)
	{
		const Group *group = &traversal->groups[g];

		for (uint32_t i = 0, added = 1; i < group->n_trees; i += added)
			for (size_t b = 0; b < n_blocks; b++)
				added = add_trees(traversal, &group->trees[i], group->n_trees - i,
								  &traversal->blocks[b]);
		for (size_t b = 0; b < n_blocks; b++)
			gpf_close_group(head, group->sum, traversal->blocks[b].rows.count,
							traversal->blocks[b].totals, sums + b * block_sums);
	}
}

static int32_t
leaf_id(const GpfForest *forest, GpfPlace leaf)
{
	return forest->ids[gpf_node_at(leaf) - forest->nodes];
}

static void
list_leaves_of_blocks(GpfTraversal *traversal, size_t n_blocks, int32_t *ids)
{
	size_t n_trees = traversal->forest->head.trees.n_trees;

	for (uint32_t t = 0; t < n_trees; t++)
		for (size_t b = 0; b < n_blocks; b++)
		{
			int32_t *of_tree = ids + b * GPF_CPU_BLOCK_ROWS * n_trees + t;

			find_leaves(traversal, t, &traversal->blocks[b]);
			for (size_t r = 0; r < traversal->blocks[b].rows.count; r++)
				of_tree[r * n_trees] = leaf_id(traversal->forest, traversal->leaves[r]);
		}
}

/* The rows must fit in the traversal's blocks. */
static void
run_blocks(GpfTraversal *traversal, GpfWork work, const GpfRows *rows, void *results)
{
	const GpfHead *head = &traversal->forest->head;
	size_t n_blocks = 0;

	for (uint32_t first = 0; first < rows->count; first += GPF_CPU_BLOCK_ROWS)
	{
		Block *block = &traversal->blocks[n_blocks++];

		block->rows = (GpfRows){gpf_row_at(head, rows, first), rows->type,
								smaller(rows->count - first, GPF_CPU_BLOCK_ROWS)};
		traversal->kernels->make_comparison_masks(&traversal->crowns.plan, &block->rows,
												  block->masks);
		traversal->kernels->make_set_masks(&traversal->crowns.plan, &block->rows, block->masks);
	}
	if (work == GPF_SUMS)
		sum_blocks(traversal, n_blocks, results);
	else
		list_leaves_of_blocks(traversal, n_blocks, results);
}

/* Adds up traversal->leaves for one row. */
static void
sum_row(GpfTraversal *traversal, const GpfRows *row, double *sums)
{
	const GpfForest *forest = traversal->forest;
	double *totals = traversal->blocks[0].totals;

	for (const Group *group = traversal->groups; group < traversal->groups + traversal->n_groups;
		 group++)
	{
		/* The usual case keeps its total in a register. */
		if (forest->head.trees.leaf_kind == GPF_SCALAR_LEAVES)
		{
			double total = 0;

			for (uint32_t i = 0; i < group->n_trees; i++)
				total += gpf_node_at(traversal->leaves[group->trees[i]])->value;
			sums[group->sum] += total;
			continue;
		}
		for (uint32_t i = 0; i < group->n_trees; i++)
			gpf_add_leaves(forest, &traversal->leaves[group->trees[i]], row, totals);
		gpf_close_group(&forest->head, group->sum, 1, totals, sums);
	}
}

static void
run_row(GpfTraversal *traversal, GpfWork work, const GpfRows *row, void *results)
{
	const GpfForest *forest = traversal->forest;

	traversal->kernels->walks->walk_row(forest, row, traversal->leaves);
	if (work == GPF_SUMS)
		sum_row(traversal, row, results);
	else
		for (uint32_t t = 0; t < forest->head.trees.n_trees; t++)
			((int32_t *) results)[t] = leaf_id(forest, traversal->leaves[t]);
}

void
gpf_traversal_run(GpfTraversal *traversal, GpfWork work, const GpfRows *rows, void *results)
{
	const GpfHead *head = &traversal->forest->head;
	size_t result_bytes = gpf_result_bytes(head, work);
	GpfRows part = *rows;

	for (uint32_t done = 0; done < rows->count; done += part.count)
	{
		uint32_t left = rows->count - done;
		bool in_blocks = left >= traversal->crowns.fewest_rows;
		void *part_results = (char *) results + done * result_bytes;

		part.values = gpf_row_at(head, rows, done);
		part.count = in_blocks ? smaller(left, traversal->n_blocks * GPF_CPU_BLOCK_ROWS) : 1;
		if (work == GPF_SUMS)
			memset(part_results, 0, part.count * result_bytes);
		if (in_blocks)
			run_blocks(traversal, work, &part, part_results);
		else
			run_row(traversal, work, &part, part_results);
	}
}
