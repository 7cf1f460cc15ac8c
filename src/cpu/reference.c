/*
 * The scalar reference: one row at a time, one tree at a time, straight from the Forest. Every
 * engine on every device is tested against it, so it stays plain rather than fast.
 */
#include "cpu/reference.h"

#include <string.h>

/* The index in forest->nodes of the leaf that a row reaches. */
static uint32_t
find_leaf(const GpfForest *forest, const GpfTree *tree, const void *row, GpfRowType type)
{
	const GpfNode *nodes = forest->nodes + tree->root;
	uint32_t at = 0;

	while (!gpf_is_leaf(&nodes[at]))
	{
		double x = gpf_column_value(row, type, gpf_node_column(&nodes[at]));

		at = nodes[at].left + !gpf_goes_left(forest, &nodes[at], x);
	}
	return tree->root + at;
}

double
gpf_linear_leaf_value(const GpfForest *forest, uint64_t index, const void *row, GpfRowType type)
{
	const GpfLinearLeaf *leaf = &forest->linear_leaves[index];
	double value = leaf->constant;

	for (uint32_t i = 0; i < leaf->n_terms; i++)
	{
		const GpfLinearTerm *term = &forest->linear_terms[leaf->first_term + i];
		double x = gpf_column_value(row, type, term->column);

		if (x != x)
			return leaf->fallback;
		value += term->coefficient * x;
	}
	return value;
}

/* The group of trees that each sum is in the middle of. */
typedef struct OpenGroups
{
	double totals[GPF_MAX_SUMS];
	uint8_t sizes[GPF_MAX_SUMS];
} OpenGroups;

static void
close_group(OpenGroups *groups, uint32_t sum, double *sums)
{
	sums[sum] += groups->totals[sum];
	groups->totals[sum] = 0;
	groups->sizes[sum] = 0;
}

static void
add_leaf(OpenGroups *groups, uint32_t sum, double value, double *sums)
{
	groups->totals[sum] += value;
	if (++groups->sizes[sum] == GPF_GROUP_TREES)
		close_group(groups, sum, sums);
}

static void
sum_row(const GpfForest *forest, const void *row, GpfRowType type, double *sums)
{
	const GpfHead *head = &forest->head;
	OpenGroups groups;

	memset(sums, 0, head->outputs.n_sums * sizeof(double));
	memset(groups.totals, 0, head->outputs.n_sums * sizeof(double));
	memset(groups.sizes, 0, head->outputs.n_sums);

	for (uint32_t t = 0; t < head->trees.n_trees; t++)
	{
		const GpfTree *tree = &forest->trees[t];
		const GpfNode *leaf = &forest->nodes[find_leaf(forest, tree, row, type)];

		if (head->trees.leaf_kind == GPF_SCALAR_LEAVES)
			add_leaf(&groups, tree->sum, leaf->value, sums);
		else if (head->trees.leaf_kind == GPF_LINEAR_LEAVES)
			add_leaf(&groups, tree->sum, gpf_linear_leaf_value(forest, leaf->leaf, row, type),
					 sums);
		else
			for (uint32_t k = 0; k < head->outputs.n_sums; k++)
				add_leaf(&groups, k, forest->leaf_values[leaf->leaf + k], sums);
	}

	/* Closing an empty group changes nothing, since a sum is never -0.0. */
	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		close_group(&groups, k, sums);
}

void
gpf_reference_sums(const GpfForest *forest, const GpfRows *rows, double *sums)
{
	for (size_t r = 0; r < rows->count; r++)
		sum_row(forest, gpf_row_at(&forest->head, rows, r), rows->type,
				sums + r * forest->head.outputs.n_sums);
}

void
gpf_reference_leaves(const GpfForest *forest, const GpfRows *rows, int32_t *leaves)
{
	for (size_t r = 0; r < rows->count; r++)
	{
		const void *row = gpf_row_at(&forest->head, rows, r);

		for (uint32_t t = 0; t < forest->head.trees.n_trees; t++)
			*leaves++ = forest->ids[find_leaf(forest, &forest->trees[t], row, rows->type)];
	}
}
