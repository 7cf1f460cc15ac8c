/*
 * Takes rows to their leaves, and adds the leaves up in the order that GPF_GROUP_TREES lays down.
 *
 * Rows go a block at a time through one tree after another: a sweep of its crown (crown.h), and
 * then a walk of whatever is below (walk.h). A few rows are not worth a sweep, and each of those
 * walks all the trees at once instead.
 */
#include "cpu/scorer.h"

#include <string.h>

#include "cpu/reference.h"
#include "cpu/walk.h"

/* Trees whose leaves are added up before their total joins a sum. */
typedef struct Group
{
	uint32_t sum;
	uint32_t n_trees;
	uint32_t trees[GPF_GROUP_TREES];
} Group;

struct GpfScorer
{
	const GpfForest *forest;
	const GpfSweeper *sweeper;
	GpfCrowns crowns;

	Group *groups; /* those of each sum are in order */
	uint32_t n_groups;
	uint32_t width; /* numbers in a leaf */

	const GpfNode **leaves; /* one for each row of a block, or for each tree */
	double *totals;			/* of the group in hand: `width` for each row of a block */

	GpfArena arena;
};

static void
form_groups(GpfScorer *scorer)
{
	const GpfForest *forest = scorer->forest;
	Group **open = GPF_NEW(&scorer->arena, Group *, forest->head.n_sums);

	scorer->groups = GPF_NEW(&scorer->arena, Group,
							 forest->head.n_trees / GPF_GROUP_TREES + forest->head.n_sums);
	for (uint32_t t = 0; t < forest->head.n_trees; t++)
	{
		uint32_t sum = forest->trees[t].sum;

		if (open[sum] == NULL || open[sum]->n_trees == GPF_GROUP_TREES)
			open[sum] = &scorer->groups[scorer->n_groups++];
		open[sum]->sum = sum;
		open[sum]->trees[open[sum]->n_trees++] = t;
	}
	gpf_release(&scorer->arena, open);
}

typedef struct Request
{
	const GpfForest *forest;
	GpfRowType type;
	const GpfSweeper *sweeper;
	GpfScorer *scorer;
} Request;

static void
compile(void *argument)
{
	Request *request = argument;
	const GpfHead *head = &request->forest->head;
	GpfArena arena = {0};
	GpfScorer *scorer = request->scorer = GPF_NEW(&arena, GpfScorer, 1);

	scorer->arena = arena;
	scorer->forest = request->forest;
	scorer->sweeper = request->sweeper;
	scorer->width = head->leaf_kind == GPF_VECTOR_LEAVES ? head->n_sums : 1;
	scorer->leaves = GPF_NEW(&scorer->arena, const GpfNode *, GPF_CPU_BLOCK_ROWS + head->n_trees);
	scorer->totals = GPF_NEW(&scorer->arena, double, GPF_CPU_BLOCK_ROWS * scorer->width);
	form_groups(scorer);
	gpf_choose_crowns(&scorer->crowns, scorer->forest, request->type,
					  scorer->sweeper->vector_bytes);
}

GpfScorer *
gpf_scorer_compile(const GpfForest *forest, GpfRowType type, const GpfSweeper *sweeper,
				   GpfError *error)
{
	Request request = {forest, type, sweeper, NULL};

	if (gpf_try(compile, &request, error))
		return request.scorer;
	gpf_scorer_free(request.scorer);
	return NULL;
}

size_t
gpf_scorer_bytes(const GpfScorer *scorer)
{
	return scorer->arena.bytes + scorer->crowns.plan.arena.bytes;
}

void
gpf_scorer_free(GpfScorer *scorer)
{
	if (scorer == NULL)
		return;
	gpf_arena_free(&scorer->crowns.plan.arena);
	gpf_arena_free(&scorer->arena);
}

/* Adds each row's leaf to its totals. */
static void
add_leaves(GpfScorer *scorer, const GpfNode *const *leaves, const GpfRows *rows)
{
	const GpfForest *forest = scorer->forest;
	double *restrict totals = scorer->totals;
	size_t width = scorer->width;

	if (forest->head.leaf_kind == GPF_SCALAR_LEAVES)
		for (size_t r = 0; r < rows->count; r++)
			totals[r] += leaves[r]->value;
	else if (forest->head.leaf_kind == GPF_LINEAR_LEAVES)
		for (size_t r = 0; r < rows->count; r++)
			totals[r] += gpf_linear_leaf_value(forest, leaves[r]->leaf,
											   gpf_row_at(&forest->head, rows, r), rows->type);
	else
		for (size_t r = 0; r < rows->count; r++)
		{
			const double *values = forest->leaf_values + leaves[r]->leaf;

			for (size_t k = 0; k < width; k++)
				totals[r * width + k] += values[k];
		}
}

/* Moves the totals into the sums. */
static void
close_group(GpfScorer *scorer, const Group *group, size_t n_rows, double *sums)
{
	size_t n_sums = scorer->forest->head.n_sums;
	size_t width = scorer->width;

	for (size_t r = 0; r < n_rows; r++)
		for (size_t k = 0; k < width; k++)
			sums[r * n_sums + group->sum + k] += scorer->totals[r * width + k];
	memset(scorer->totals, 0, n_rows * width * sizeof(double));
}

/* Fills in scorer->leaves for a block whose masks are made. */
static void
find_leaves(GpfScorer *scorer, uint32_t tree, const GpfRows *block)
{
	const GpfCrown *crown = &scorer->crowns.of_tree[tree];
	const GpfNode *nodes = scorer->forest->nodes;
	const GpfNode **leaves = scorer->leaves;
	const uint32_t *of_exit = crown->nodes;
	uint8_t exits[GPF_CPU_BLOCK_ROWS];

	scorer->sweeper->find_exits(&scorer->crowns.plan, crown, exits);
	for (size_t r = 0, count = block->count; r < count; r++)
		leaves[r] = &nodes[of_exit[exits[r]]];
	if (!crown->is_whole)
		gpf_walk_block(scorer->forest, &scorer->forest->trees[tree], block, crown->level, leaves);
}

static void
add_tree(GpfScorer *scorer, uint32_t tree, const GpfRows *block)
{
	const GpfCrown *crown = &scorer->crowns.of_tree[tree];
	double *restrict totals = scorer->totals;
	uint8_t exits[GPF_CPU_BLOCK_ROWS];

	if (crown->values == NULL)
	{
		find_leaves(scorer, tree, block);
		add_leaves(scorer, scorer->leaves, block);
		return;
	}
	scorer->sweeper->find_exits(&scorer->crowns.plan, crown, exits);
#pragma GCC unroll 4
	for (size_t r = 0; r < block->count; r++)
		totals[r] += crown->values[exits[r]];
}

static void
sum_block(GpfScorer *scorer, const GpfRows *block, double *sums)
{
	for (const Group *group = scorer->groups; group < scorer->groups + scorer->n_groups; group++)
	{
		for (uint32_t i = 0; i < group->n_trees; i++)
			add_tree(scorer, group->trees[i], block);
		close_group(scorer, group, block->count, sums);
	}
}

static void
sum_row(GpfScorer *scorer, const GpfRows *row, double *sums)
{
	const GpfForest *forest = scorer->forest;

	for (const Group *group = scorer->groups; group < scorer->groups + scorer->n_groups; group++)
	{
		/* The usual case keeps its total in a register. */
		if (forest->head.leaf_kind == GPF_SCALAR_LEAVES)
		{
			double total = 0;

			for (uint32_t i = 0; i < group->n_trees; i++)
				total += scorer->leaves[group->trees[i]]->value;
			sums[group->sum] += total;
			continue;
		}
		for (uint32_t i = 0; i < group->n_trees; i++)
			add_leaves(scorer, &scorer->leaves[group->trees[i]], row);
		close_group(scorer, group, 1, sums);
	}
}

static void
run_block(GpfScorer *scorer, GpfWork work, const GpfRows *block, void *results)
{
	const GpfForest *forest = scorer->forest;
	size_t n_trees = forest->head.n_trees;

	scorer->sweeper->make_masks(&scorer->crowns.plan, block, forest->head.n_columns);
	if (work == GPF_SUMS)
		sum_block(scorer, block, results);
	else
		for (uint32_t t = 0; t < n_trees; t++)
		{
			find_leaves(scorer, t, block);
			for (size_t r = 0; r < block->count; r++)
				((int32_t *) results)[r * n_trees + t] =
					forest->ids[scorer->leaves[r] - forest->nodes];
		}
}

static void
run_row(GpfScorer *scorer, GpfWork work, const GpfRows *row, void *results)
{
	const GpfForest *forest = scorer->forest;

	gpf_walk_row(forest, row->values, row->type, scorer->leaves);
	if (work == GPF_SUMS)
		sum_row(scorer, row, results);
	else
		for (uint32_t t = 0; t < forest->head.n_trees; t++)
			((int32_t *) results)[t] = forest->ids[scorer->leaves[t] - forest->nodes];
}

void
gpf_scorer_run(GpfScorer *scorer, GpfWork work, const GpfRows *rows, void *results)
{
	const GpfHead *head = &scorer->forest->head;
	size_t result_bytes = gpf_result_bytes(head, work);
	GpfRows part = *rows;

	for (uint32_t done = 0; done < rows->count; done += part.count)
	{
		uint32_t left = rows->count - done;
		bool sweep = left >= scorer->crowns.fewest_rows;
		void *part_results = (char *) results + done * result_bytes;

		part.values = gpf_row_at(head, rows, done);
		part.count = !sweep ? 1 : left < GPF_CPU_BLOCK_ROWS ? left : GPF_CPU_BLOCK_ROWS;
		if (work == GPF_SUMS)
			memset(part_results, 0, part.count * result_bytes);
		if (sweep)
			run_block(scorer, work, &part, part_results);
		else
			run_row(scorer, work, &part, part_results);
	}
}
