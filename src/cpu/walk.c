/*
 * One walk is slow: each step waits for a load, and then for a branch that cannot be predicted.
 * So hundreds go forward together, one step each in turn, and no branch depends on a comparison.
 * A walk's next node is fetched while the others move, and a walk that reaches its leaf drops out
 * of the list, so lopsided trees cost no more than the steps really taken.
 *
 * Vector gathers would make the same loads no sooner, so every engine shares this code.
 */
#include "cpu/walk.h"

#include <math.h>

#include "cpu/reference.h"

#define INLINE static inline __attribute__((always_inline))

/* How many trees a single row walks at once. */
#define ROW_WALKS 64

/* Walks that go forward together. Each lane has either a row of its own or a tree of its own. */
typedef struct Walks
{
	const GpfForest *forest;
	const char *rows;
	GpfRowType type;
	size_t row_stride;
	const GpfNode *root;		 /* if they share a tree */
	const GpfNode *const *roots; /* if they do not */
} Walks;

/* The opposite of gpf_goes_left(), without its unpredictable branches. */
INLINE size_t
goes_right(const GpfForest *forest, const GpfNode *node, double x)
{
	if (__builtin_expect((node->test & (GPF_CATEGORICAL | GPF_ZERO_IS_MISSING)) || x != x, 0))
		return !gpf_goes_left(forest, node, x);
	return node->threshold < x;
}

/* A walk at a leaf makes a harmless test of column 0, and stays where it is. */
INLINE const GpfNode *
step(Walks walks, size_t lane, const GpfNode *node)
{
	const char *row = walks.rows + lane * walks.row_stride;
	double x = gpf_column_value(row, walks.type, gpf_node_column(node));
	const GpfNode *root = walks.row_stride == 0 ? walks.roots[lane] : walks.root;
	const GpfNode *next = root + (node->left + goes_right(walks.forest, node, x));

	__asm__("" : "+r"(next));
	next = gpf_is_leaf(node) ? node : next;
	__builtin_prefetch(next);
	return next;
}

INLINE void
step_all(Walks walks, const GpfNode **at, size_t count, uint32_t n_steps)
{
	for (uint32_t s = 0; s < n_steps; s++)
#pragma GCC unroll 4
		for (size_t lane = 0; lane < count; lane++)
			at[lane] = step(walks, lane, at[lane]);
}

INLINE void
step_stragglers(Walks walks, const GpfNode **at, size_t count)
{
	uint16_t lanes[GPF_CPU_BLOCK_ROWS];

	for (size_t lane = 0; lane < count; lane++)
		lanes[lane] = lane;
	while (count > 0)
	{
		size_t kept = 0;

		for (size_t i = 0; i < count; i++)
		{
			size_t lane = lanes[i];
			lanes[kept] = lane;
			kept += !gpf_is_leaf(at[lane]);
		}
		count = kept;
		for (size_t i = 0; i < count; i++)
		{
			size_t lane = lanes[i];
			at[lane] = step(walks, lane, step(walks, lane, at[lane]));
		}
	}
}

INLINE void
walk(Walks walks, const GpfNode **at, size_t count, uint32_t level, uint32_t depth)
{
	const GpfHead *head = &walks.forest->head;
	uint32_t usual = head->steps_per_row / head->n_trees + 0.9;
	uint32_t together = depth <= usual + 2 ? depth : usual;

	step_all(walks, at, count, together > level ? together - level : 0);
	if (together < depth)
		step_stragglers(walks, at, count);
}

void
gpf_walk_block(const GpfForest *forest, const GpfTree *tree, const GpfRows *block, uint32_t level,
			   const GpfNode **nodes)
{
	const GpfNode *root = &forest->nodes[tree->root];
	size_t n_columns = forest->head.n_columns;

	if (n_columns == 0)
		__builtin_unreachable();
	if (block->type == GPF_FLOAT32)
		walk((Walks){forest, block->values, GPF_FLOAT32, n_columns * 4, root}, nodes, block->count,
			 level, tree->depth);
	else
		walk((Walks){forest, block->values, GPF_FLOAT64, n_columns * 8, root}, nodes, block->count,
			 level, tree->depth);
}

void
gpf_walk_row(const GpfForest *forest, const void *row, GpfRowType type, const GpfNode **leaves)
{
	uint32_t n_trees = forest->head.n_trees;
	const GpfNode *roots[ROW_WALKS];

	for (uint32_t t = 0; t < n_trees; t += ROW_WALKS)
	{
		const GpfTree *trees = &forest->trees[t];
		uint32_t count = n_trees - t < ROW_WALKS ? n_trees - t : ROW_WALKS;
		uint32_t depth = 0;

		for (uint32_t i = 0; i < count; i++)
		{
			leaves[t + i] = roots[i] = &forest->nodes[trees[i].root];
			depth = trees[i].depth > depth ? trees[i].depth : depth;
		}
		if (type == GPF_FLOAT32)
			walk((Walks){forest, row, GPF_FLOAT32, .roots = roots}, leaves + t, count, 0, depth);
		else
			walk((Walks){forest, row, GPF_FLOAT64, .roots = roots}, leaves + t, count, 0, depth);
	}
}
