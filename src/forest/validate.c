/*
 * Validates a forest's trees in one pass. The layout is canonical, so each index must be exactly
 * the next one: that rules out cycles, sharing and overlap with no need to remember anything.
 */
#include <float.h>
#include <math.h>

#include "forest/validate.h"

#define FLAGS_MASK ((1u << GPF_FLAG_BITS) - 1)
#define NUMERIC_FLAGS (GPF_MISSING_LEFT | GPF_ZERO_IS_MISSING)
#define CATEGORICAL_FLAGS (GPF_MISSING_LEFT | GPF_CATEGORICAL | GPF_ABOVE_MINUS_ONE)

/* How much of each array the nodes so far have used. */
typedef struct Used
{
	uint64_t category_words;
	uint64_t leaf_values;
	uint64_t linear_leaves;
} Used;

static inline const char *
leaf_fault(const GpfForest *forest, const GpfNode *node, Used *used)
{
	if (node->test != 0)
		return "a leaf has a test";
	if (forest->head.trees.leaf_kind == GPF_SCALAR_LEAVES)
		return isfinite(node->value) ? NULL : "a leaf is not finite";

	bool is_vector = forest->head.trees.leaf_kind == GPF_VECTOR_LEAVES;
	uint64_t *next = is_vector ? &used->leaf_values : &used->linear_leaves;

	if (node->leaf != *next)
		return "a leaf's values are out of place";
	*next += is_vector ? forest->head.outputs.n_sums : 1;
	return NULL;
}

static inline const char *
split_fault(const GpfForest *forest, const GpfNode *node, Used *used)
{
	bool is_categorical = node->test & GPF_CATEGORICAL;

	if (gpf_node_column(node) >= forest->head.inputs.n_columns)
		return "a split tests a column that does not exist";
	if (node->test & FLAGS_MASK & ~(is_categorical ? CATEGORICAL_FLAGS : NUMERIC_FLAGS))
		return "a split has an unknown flag";
	if (!is_categorical)
		return isnan(node->threshold) ? "a threshold is not a number" : NULL;

	if (node->set != used->category_words || node->set >= forest->n_category_words)
		return "a set of categories is out of place";
	used->category_words += 1 + (uint64_t) forest->category_words[node->set];
	return NULL;
}

static const char *
tree_fault(const GpfForest *forest, const GpfTree *tree, Used *used)
{
	const GpfNode *nodes = forest->nodes + tree->root;
	uint32_t reached = 1;
	uint32_t level_end = 1;
	uint32_t depth = 0;

	for (uint32_t i = 0; i < tree->n_nodes; i++)
	{
		bool is_leaf = gpf_is_leaf(&nodes[i]);

		if (i >= reached || (!is_leaf && nodes[i].left != reached))
			return "a tree's nodes are not in breadth-first order";
		if (i == level_end)
		{
			depth++;
			level_end = reached;
		}
		reached += is_leaf ? 0 : 2;

		const char *fault =
			is_leaf ? leaf_fault(forest, &nodes[i], used) : split_fault(forest, &nodes[i], used);

		if (fault != NULL)
			return fault;
	}
	if (reached != tree->n_nodes)
		return "a split's children are outside its tree";
	return depth == tree->depth ? NULL : "a tree's depth is wrong";
}

static const char *
structure_fault(const GpfForest *forest)
{
	const GpfHead *head = &forest->head;
	uint32_t n_fed = head->trees.leaf_kind == GPF_VECTOR_LEAVES ? 1 : head->outputs.n_sums;
	uint32_t n_nodes = 0;
	uint32_t depth = 0;
	Used used = {0};

	for (uint32_t i = 0; i < head->trees.n_trees; i++)
	{
		const GpfTree *tree = &forest->trees[i];

		if (tree->root != n_nodes || tree->n_nodes > head->trees.n_nodes - n_nodes)
			return "a tree is out of place";
		if (tree->sum >= n_fed)
			return "a tree feeds an output that does not exist";

		const char *fault = tree_fault(forest, tree, &used);

		if (fault != NULL)
			return fault;
		n_nodes += tree->n_nodes;
		depth = tree->depth > depth ? tree->depth : depth;
	}
	if (n_nodes != head->trees.n_nodes || depth != head->trees.depth)
		return "the trees' size or depth is not as declared";
	if (used.category_words != forest->n_category_words ||
		used.leaf_values != forest->n_leaf_values || used.linear_leaves != forest->n_linear_leaves)
		return "the sets or leaves are not as many as declared";
	return NULL;
}

static const char *
leaf_values_fault(const GpfForest *forest)
{
	uint64_t n_terms = 0;

	for (uint32_t i = 0; i < forest->n_leaf_values; i++)
		if (!isfinite(forest->leaf_values[i]))
			return "a leaf is not finite";
	for (uint32_t i = 0; i < forest->n_linear_leaves; i++)
	{
		const GpfLinearLeaf *leaf = &forest->linear_leaves[i];

		if (!isfinite(leaf->constant) || !isfinite(leaf->fallback) || leaf->first_term != n_terms)
			return "a linear leaf is malformed";
		n_terms += leaf->n_terms;
	}
	if (n_terms != forest->n_linear_terms)
		return "the linear terms are not as many as declared";
	for (uint32_t i = 0; i < forest->n_linear_terms; i++)
	{
		const GpfLinearTerm *term = &forest->linear_terms[i];

		if (!isfinite(term->coefficient) || term->column >= forest->head.inputs.n_columns)
			return "a linear term is malformed";
	}
	return NULL;
}

/* Whether an optional array is there just when declared, with finite values from `least` up. */
static bool
is_valid_statistic(const float *values, bool declared, uint32_t count, float least)
{
	if (!declared || values == NULL)
		return !declared && values == NULL;
	for (uint32_t i = 0; i < count; i++)
		if (!(values[i] >= least && values[i] <= FLT_MAX))
			return false;
	return true;
}

const char *
gpf_trees_fault(const GpfForest *forest)
{
	const GpfHead *head = &forest->head;
	const char *fault = structure_fault(forest);

	if (fault != NULL)
		return fault;
	if (!is_valid_statistic(forest->covers, head->trees.has_covers, head->trees.n_nodes, 0))
		return "a cover is negative or not finite";
	if (!is_valid_statistic(forest->gains, head->trees.has_gains, head->trees.n_nodes, -FLT_MAX))
		return "a gain is not finite";
	return leaf_values_fault(forest);
}
