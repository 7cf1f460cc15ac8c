/*
 * Reads one XGBoost tree. Its numbers are float32, and `x < threshold` goes left.
 */
#include <inttypes.h>

#include "import/xgboost/xgboost.h"

/* A larger value is not a category to XGBoost, since float32 could not tell it from the next. */
#define CODE_LIMIT (1 << 24)

/* The values of split_type. */
#define NUMERIC_SPLIT 0
#define CATEGORICAL_SPLIT 1

typedef struct CategorySet
{
	const uint32_t *members; /* NULL if the node has no set */
	size_t count;
} CategorySet;

/* An optional array that is absent is NULL. */
typedef struct Tree
{
	GpfImport *import;
	GpfHead *head;
	int version;
	double weight;
	uint8_t *tests;
	size_t n_nodes;
	int64_t *left;
	int64_t *right;
	int64_t *features;
	float *conditions; /* a split's threshold, or a scalar leaf's value */
	int64_t *default_left;
	int64_t *split_types;
	CategorySet *sets;
	float *covers;
	float *gains;

	/* Vector leaves. */
	float *vectors;
	size_t n_vectors;
	bool vectors_by_right_child; /* otherwise there is one for each node */
	double *leaf;
} Tree;

int64_t
gpf_xgboost_leaf_width(const GpfJson *tree)
{
	const GpfJson *size = gpf_find(gpf_get(tree, "tree_param"), "size_leaf_vector");
	int64_t width = size != NULL ? gpf_int(size) : 1;

	return width == 0 ? 1 : width;
}

static void
read_leaf(const Tree *tree, int64_t index, GpfSourceNode *node)
{
	uint32_t width = tree->head->outputs.n_sums;

	node->is_leaf = true;
	if (tree->vectors == NULL)
	{
		node->value = tree->weight * tree->conditions[index];
		return;
	}

	int64_t vector = tree->vectors_by_right_child ? tree->right[index] : index;

	if ((uint64_t) vector >= tree->n_vectors)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "leaf %" PRId64 " of tree %u has no values", index,
				 tree->head->trees.n_trees);
	for (uint32_t k = 0; k < width; k++)
		tree->leaf[k] = tree->weight * tree->vectors[vector * width + k];
	node->values = tree->leaf;
}

/* The codes that are not in a set, up to the end of the last 32-bit word that it takes. */
static CategorySet
complement(const Tree *tree, CategorySet set)
{
	size_t n_codes = 0;
	size_t count = 0;

	for (size_t i = 0; i < set.count; i++)
	{
		if (set.members[i] >= n_codes)
			n_codes = (set.members[i] / 32 + 1) * (size_t) 32;
	}
	gpf_builder_spend(tree->import->builder, n_codes, sizeof(uint32_t), "sets of categories");

	uint32_t *codes = GPF_NEW(&tree->import->tree_scratch, uint32_t, n_codes);

	for (size_t i = 0; i < set.count; i++)
		codes[set.members[i]] = true;
	for (uint32_t code = 0; code < n_codes; code++)
	{
		if (!codes[code])
			codes[count++] = code;
	}
	return (CategorySet){codes, count};
}

/*
 * A listed code goes right and any other value left, except that 1.6.0 to 1.7.2 sent what was
 * outside the node's bit set the way of a missing value. If that way is right, the codes that go
 * left are the ones that can be listed.
 */
static void
read_category_split(const Tree *tree, int64_t index, GpfSourceNode *node)
{
	bool outside_is_missing =
		tree->version >= GPF_XGBOOST(1, 6, 0) && tree->version <= GPF_XGBOOST(1, 7, 2);
	CategorySet set = tree->sets[index];

	if (set.members == NULL)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "node %" PRId64 " of tree %u is categorical, but lists no categories", index,
				 tree->head->trees.n_trees);
	if (outside_is_missing && !node->missing_is_true)
		set = complement(tree, set);
	else
	{
		node->if_true = tree->right[index];
		node->if_false = tree->left[index];
		node->missing_is_true = !node->missing_is_true;
	}
	node->comparison = GPF_MEMBER;
	node->members = set.members;
	node->n_members = set.count;
	gpf_note_categorical(tree->head, node->column);
}

static void
read_node(void *argument, int64_t index, GpfSourceNode *node)
{
	const Tree *tree = argument;
	int64_t split_type = tree->split_types != NULL ? tree->split_types[index] : NUMERIC_SPLIT;

	if (tree->covers != NULL)
		node->cover = tree->covers[index];
	if (tree->left[index] == -1)
	{
		read_leaf(tree, index, node);
		return;
	}

	node->column = tree->features[index];
	node->comparison = GPF_LESS;
	node->threshold = tree->conditions[index];
	node->if_true = tree->left[index];
	node->if_false = tree->right[index];
	node->missing_is_true = tree->default_left[index] != 0;
	if (tree->gains != NULL)
		node->gain = tree->gains[index];

	if (split_type == CATEGORICAL_SPLIT)
		read_category_split(tree, index, node);
	else if (split_type != NUMERIC_SPLIT)
		gpf_fail(GPF_UNSUPPORTED, "Only numeric and categorical splits are supported.",
				 "split_type %" PRId64 " is not supported", split_type);
	else if ((uint64_t) node->column < tree->head->inputs.n_features)
		tree->tests[node->column] |=
			gpf_xgboost_classify_split(tree->conditions[index], node->missing_is_true);
}

static const uint32_t *
read_codes(const Tree *tree, const GpfJson *categories)
{
	size_t count = gpf_count(categories);
	const int64_t *codes = gpf_ints(&tree->import->tree_scratch, categories, count);

	for (size_t i = 0; i < count; i++)
	{
		if (codes[i] >= CODE_LIMIT)
			gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
					 "tree %u lists category %" PRId64 ", which is past XGBoost's limit",
					 tree->head->trees.n_trees, codes[i]);
	}
	return gpf_category_members(tree->import, codes, count);
}

static void
read_category_sets(Tree *tree, const GpfJson *source)
{
	GpfArena *arena = &tree->import->tree_scratch;
	size_t n_sets = gpf_count(gpf_find(source, "categories_nodes"));

	tree->sets = GPF_NEW(arena, CategorySet, tree->n_nodes);
	if (n_sets == 0)
		return;

	const int64_t *nodes = gpf_ints(arena, gpf_get(source, "categories_nodes"), n_sets);
	const int64_t *starts = gpf_ints(arena, gpf_get(source, "categories_segments"), n_sets);
	const int64_t *sizes = gpf_ints(arena, gpf_get(source, "categories_sizes"), n_sets);
	const uint32_t *codes = read_codes(tree, gpf_get(source, "categories"));
	size_t n_codes = gpf_count(gpf_get(source, "categories"));
	size_t unclaimed = n_codes; /* sets that overlapped could take quadratic time */

	for (size_t i = 0; i < n_sets; i++)
	{
		size_t size = (size_t) sizes[i];

		if ((size_t) nodes[i] >= tree->n_nodes || size > unclaimed ||
			(size_t) starts[i] > n_codes - size)
			gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
					 "the category lists of tree %u do not fit together",
					 tree->head->trees.n_trees);
		tree->sets[nodes[i]] = (CategorySet){codes + starts[i], size};
		unclaimed -= size;
	}
}

/* From 3.2 leaves have their own array. Before, they were among the nodes' base weights. */
static void
read_vectors(Tree *tree, const GpfJson *source)
{
	GpfArena *arena = &tree->import->tree_scratch;
	const GpfJson *weights = gpf_find(source, "leaf_weights");

	tree->vectors_by_right_child = weights != NULL;
	if (weights == NULL)
		weights = gpf_get(source, "base_weights");
	tree->n_vectors = tree->vectors_by_right_child ? gpf_count(weights) / tree->head->outputs.n_sums
												   : tree->n_nodes;
	tree->vectors = gpf_floats(arena, weights, tree->n_vectors * tree->head->outputs.n_sums);
	tree->leaf = GPF_NEW(arena, double, tree->head->outputs.n_sums);
}

/* Vector trees lack these before 3.2. They never change a score. */
static float *
read_statistic(const Tree *tree, const GpfJson *array)
{
	if (gpf_count(array) != tree->n_nodes)
		return NULL;
	return gpf_floats(&tree->import->tree_scratch, array, tree->n_nodes);
}

void
gpf_xgboost_add_tree(GpfImport *import, const GpfJson *source, int version, int64_t output,
					 double weight, uint8_t *tests)
{
	GpfArena *arena = &import->tree_scratch;
	GpfHead *head = &gpf_builder_forest(import->builder)->head;
	size_t n_nodes = gpf_count(gpf_get(source, "left_children"));
	bool vectors = head->trees.leaf_kind == GPF_VECTOR_LEAVES;
	Tree tree = {import, head, version, weight, tests, .n_nodes = n_nodes};

	if (gpf_xgboost_leaf_width(source) != (vectors ? head->outputs.n_sums : 1))
		gpf_fail(GPF_UNSUPPORTED, "Train every round with the same multi_strategy.",
				 "the size_leaf_vector of tree %u does not fit the rest of the model",
				 head->trees.n_trees);

	tree.left = gpf_ints(arena, gpf_get(source, "left_children"), n_nodes);
	tree.right = gpf_ints(arena, gpf_get(source, "right_children"), n_nodes);
	tree.features = gpf_ints(arena, gpf_get(source, "split_indices"), n_nodes);
	tree.conditions = gpf_floats(arena, gpf_get(source, "split_conditions"), n_nodes);
	tree.default_left = gpf_ints(arena, gpf_get(source, "default_left"), n_nodes);
	if (gpf_count(gpf_find(source, "split_type")) > 0)
		tree.split_types = gpf_ints(arena, gpf_get(source, "split_type"), n_nodes);
	tree.covers = read_statistic(&tree, gpf_find(source, "sum_hessian"));
	tree.gains = read_statistic(&tree, gpf_find(source, "loss_changes"));
	read_category_sets(&tree, source);
	if (vectors)
		read_vectors(&tree, source);

	gpf_builder_add_tree(import->builder, output, (int64_t) n_nodes, 0, read_node, &tree);
	gpf_arena_free(arena);
}
