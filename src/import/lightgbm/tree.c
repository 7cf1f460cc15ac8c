/*
 * Reads one LightGBM tree. Its splits and its leaves are numbered separately; here the leaves are
 * put after the splits.
 */
#include <inttypes.h>
#include <math.h>

#include "import/lightgbm/lightgbm.h"

/* The bits of decision_type. */
#define CATEGORICAL_BIT 1
#define DEFAULT_LEFT_BIT 2
#define MISSING_TYPE_SHIFT 2

typedef enum MissingType
{
	MISSING_NONE,
	MISSING_ZERO,
	MISSING_NAN
} MissingType;

typedef enum Field
{
	NUM_LEAVES,
	SPLIT_FEATURE,
	SPLIT_GAIN,
	THRESHOLD,
	DECISION_TYPE,
	LEFT_CHILD,
	RIGHT_CHILD,
	INTERNAL_COUNT,
	LEAF_VALUE,
	LEAF_COUNT,
	CAT_BOUNDARIES,
	CAT_THRESHOLD,
	IS_LINEAR,
	LEAF_CONST,
	NUM_FEATURES,
	LEAF_FEATURES,
	LEAF_COEFF,
	N_FIELDS
} Field;

static const char *const keys[N_FIELDS + 1] = {
	[NUM_LEAVES] = "num_leaves",		 [SPLIT_FEATURE] = "split_feature",
	[SPLIT_GAIN] = "split_gain",		 [THRESHOLD] = "threshold",
	[DECISION_TYPE] = "decision_type",	 [LEFT_CHILD] = "left_child",
	[RIGHT_CHILD] = "right_child",		 [INTERNAL_COUNT] = "internal_count",
	[LEAF_VALUE] = "leaf_value",		 [LEAF_COUNT] = "leaf_count",
	[CAT_BOUNDARIES] = "cat_boundaries", [CAT_THRESHOLD] = "cat_threshold",
	[IS_LINEAR] = "is_linear",			 [LEAF_CONST] = "leaf_const",
	[NUM_FEATURES] = "num_features",	 [LEAF_FEATURES] = "leaf_features",
	[LEAF_COEFF] = "leaf_coeff",
};

/* An optional array that is absent is NULL. */
typedef struct Tree
{
	GpfImport *import;
	GpfHead *head;
	GpfSpan fields[N_FIELDS];

	int64_t n_splits;
	int64_t *features;
	double *thresholds; /* for a categorical split, the index of its set */
	int64_t *decisions;
	int64_t *left; /* a split, or the complement of a leaf's number */
	int64_t *right;
	double *gains;
	double *split_counts;

	size_t n_boundaries;
	int64_t *boundaries; /* set i is the words from boundaries[i] up to boundaries[i + 1] */
	size_t n_words;
	int64_t *words;
	uint32_t *members; /* of the set in hand */
	size_t member_room;

	double *values;
	double *leaf_counts;
	double *constants;	 /* NULL unless the leaves are linear */
	size_t *first_terms; /* of each leaf, and then the total */
	GpfLinearTerm *terms;
} Tree;

static int64_t *
read_ints(const Tree *tree, Field field, size_t count)
{
	GpfSpan list = tree->fields[field];

	gpf_lightgbm_expect(list, count, keys[field]);

	int64_t *numbers = GPF_NEW(&tree->import->tree_scratch, int64_t, count);

	for (size_t i = 0; i < count; i++)
		numbers[i] = gpf_lightgbm_int(gpf_take_item(&list, ' '), keys[field]);
	return numbers;
}

static double *
read_doubles(const Tree *tree, Field field, size_t count)
{
	GpfSpan list = tree->fields[field];

	gpf_lightgbm_expect(list, count, keys[field]);

	double *numbers = GPF_NEW(&tree->import->tree_scratch, double, count);

	for (size_t i = 0; i < count; i++)
		numbers[i] = gpf_lightgbm_double(gpf_take_item(&list, ' '), keys[field]);
	return numbers;
}

static double *
read_statistic(const Tree *tree, Field field, size_t count)
{
	return tree->fields[field].length > 0 ? read_doubles(tree, field, count) : NULL;
}

__attribute__((noreturn)) static void
refuse_field(const Tree *tree, Field field)
{
	gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "\"%s\" is out of range in tree %u", keys[field],
			 tree->head->trees.n_trees);
}

static void
read_leaf(const Tree *tree, int64_t leaf, GpfSourceNode *node)
{
	node->is_leaf = true;
	node->id = (int32_t) leaf;
	node->value = tree->values[leaf];
	node->constant = tree->constants != NULL ? tree->constants[leaf] : node->value;
	if (tree->constants != NULL)
	{
		node->terms = tree->terms + tree->first_terms[leaf];
		node->n_terms = tree->first_terms[leaf + 1] - tree->first_terms[leaf];
	}

	/* Older versions give no count for a tree that is one leaf, where none is needed. */
	if (tree->leaf_counts != NULL)
		node->cover = tree->leaf_counts[leaf];
	else if (tree->n_splits == 0)
		node->cover = 0;
}

/*
 * LightGBM first makes any input within GPF_ZERO_LIMIT of zero exactly zero. A threshold in that
 * band therefore acts as if it were at the edge that keeps all of the band on zero's side.
 */
static double
effective_threshold(double threshold)
{
	if (threshold >= 0 && threshold < GPF_ZERO_LIMIT)
		return GPF_ZERO_LIMIT;
	if (threshold < 0 && threshold >= -GPF_ZERO_LIMIT)
		return nextafter(-(double) GPF_ZERO_LIMIT, -INFINITY);
	return threshold;
}

static void
read_numeric_split(const Tree *tree, int64_t index, GpfSourceNode *node)
{
	MissingType missing = tree->decisions[index] >> MISSING_TYPE_SHIFT;

	node->comparison = GPF_LESS_EQUAL;
	node->threshold = effective_threshold(tree->thresholds[index]);
	if (missing == MISSING_NONE)
		node->missing_is_true = 0 <= node->threshold; /* NaN counts as zero */
	else
		node->missing_is_true = tree->decisions[index] & DEFAULT_LEFT_BIT;
	if (missing == MISSING_ZERO)
		node->flags = GPF_ZERO_IS_MISSING;
}

static void
add_members(Tree *tree, int64_t word, uint32_t first_code, GpfSourceNode *node)
{
	if (word < 0 || word > UINT32_MAX)
		refuse_field(tree, CAT_THRESHOLD);
	tree->members = gpf_grow(&tree->import->tree_scratch, tree->members, &tree->member_room,
							 node->n_members + 32, sizeof(uint32_t));
	for (uint32_t bit = 0; word >> bit != 0; bit++)
	{
		if (word >> bit & 1)
			tree->members[node->n_members++] = first_code + bit;
	}
}

/* A member goes left. Anything else goes right, NaN included, whatever the default bit says. */
static void
read_category_split(Tree *tree, int64_t index, GpfSourceNode *node)
{
	double set = tree->thresholds[index];

	if (!(set >= 0 && set + 1 < (double) tree->n_boundaries) || set != floor(set))
		refuse_field(tree, THRESHOLD);

	int64_t first = tree->boundaries[(size_t) set];
	int64_t end = tree->boundaries[(size_t) set + 1];

	if (first < 0 || first > end || (size_t) end > tree->n_words || end - first > INT32_MAX / 32)
		refuse_field(tree, CAT_BOUNDARIES);

	/* Splits could share one long set, and so take quadratic time. */
	gpf_builder_spend(tree->import->builder, (size_t) (end - first), 32, "sets of categories");
	for (int64_t i = first; i < end; i++)
		add_members(tree, tree->words[i], (uint32_t) (i - first) * 32, node);
	node->comparison = GPF_MEMBER;
	node->members = tree->members;
	node->flags = GPF_ABOVE_MINUS_ONE;
	gpf_note_categorical(tree->head, node->column);
}

static int64_t
child_index(const Tree *tree, int64_t child, Field field)
{
	if (child >= tree->n_splits || ~child > tree->n_splits)
		refuse_field(tree, field);
	return child >= 0 ? child : tree->n_splits + ~child;
}

static void
read_node(void *argument, int64_t index, GpfSourceNode *node)
{
	Tree *tree = argument;

	if (index >= tree->n_splits)
	{
		read_leaf(tree, index - tree->n_splits, node);
		return;
	}

	int64_t decision = tree->decisions[index];

	if (decision < 0 || decision >> MISSING_TYPE_SHIFT > MISSING_NAN)
		gpf_fail(GPF_UNSUPPORTED,
				 "Upgrade gpuforest. If LightGBM is not newer, the file is damaged.",
				 "decision_type %" PRId64 " is not supported", decision);
	node->column = tree->features[index];
	node->if_true = child_index(tree, tree->left[index], LEFT_CHILD);
	node->if_false = child_index(tree, tree->right[index], RIGHT_CHILD);
	if (tree->gains != NULL)
		node->gain = tree->gains[index];
	if (tree->split_counts != NULL)
		node->cover = tree->split_counts[index];
	if (decision & CATEGORICAL_BIT)
		read_category_split(tree, index, node);
	else
		read_numeric_split(tree, index, node);
}

static void
read_splits(Tree *tree)
{
	size_t count = (size_t) tree->n_splits;

	tree->features = read_ints(tree, SPLIT_FEATURE, count);
	tree->thresholds = read_doubles(tree, THRESHOLD, count);
	tree->decisions = read_ints(tree, DECISION_TYPE, count);
	tree->left = read_ints(tree, LEFT_CHILD, count);
	tree->right = read_ints(tree, RIGHT_CHILD, count);
	tree->gains = read_statistic(tree, SPLIT_GAIN, count);
	tree->split_counts = read_statistic(tree, INTERNAL_COUNT, count);

	tree->n_boundaries = gpf_lightgbm_count(tree->fields[CAT_BOUNDARIES]);
	tree->boundaries = read_ints(tree, CAT_BOUNDARIES, tree->n_boundaries);
	tree->n_words = gpf_lightgbm_count(tree->fields[CAT_THRESHOLD]);
	tree->words = read_ints(tree, CAT_THRESHOLD, tree->n_words);
}

static void
read_linear_leaves(Tree *tree, size_t n_leaves)
{
	GpfArena *arena = &tree->import->tree_scratch;
	size_t n_terms = gpf_lightgbm_count(tree->fields[LEAF_FEATURES]);
	const int64_t *shares = read_ints(tree, NUM_FEATURES, n_leaves);
	const int64_t *features = read_ints(tree, LEAF_FEATURES, n_terms);
	const double *coefficients = read_doubles(tree, LEAF_COEFF, n_terms);

	tree->constants = read_doubles(tree, LEAF_CONST, n_leaves);
	tree->first_terms = GPF_NEW(arena, size_t, n_leaves + 1);
	for (size_t i = 0; i < n_leaves; i++)
	{
		if ((size_t) shares[i] > n_terms - tree->first_terms[i])
			refuse_field(tree, NUM_FEATURES);
		tree->first_terms[i + 1] = tree->first_terms[i] + (size_t) shares[i];
	}
	if (tree->first_terms[n_leaves] != n_terms)
		refuse_field(tree, NUM_FEATURES);

	tree->terms = GPF_NEW(arena, GpfLinearTerm, n_terms);
	for (size_t i = 0; i < n_terms; i++)
		tree->terms[i] = (GpfLinearTerm){coefficients[i], (uint64_t) features[i]};
}

void
gpf_lightgbm_add_tree(GpfImport *import, GpfSpan *rest, int64_t output)
{
	Tree tree = {.import = import, .head = &gpf_builder_forest(import->builder)->head};

	gpf_lightgbm_read_section(rest, keys, tree.fields);

	int64_t n_leaves = gpf_lightgbm_int(tree.fields[NUM_LEAVES], keys[NUM_LEAVES]);

	if (n_leaves < 1)
		refuse_field(&tree, NUM_LEAVES);
	tree.values = read_doubles(&tree, LEAF_VALUE, (size_t) n_leaves);
	tree.leaf_counts = read_statistic(&tree, LEAF_COUNT, (size_t) n_leaves);
	tree.n_splits = n_leaves - 1;
	if (tree.n_splits > 0)
		read_splits(&tree);

	if (gpf_span_is(tree.fields[IS_LINEAR], "1"))
		read_linear_leaves(&tree, (size_t) n_leaves);
	else if (tree.fields[IS_LINEAR].length > 0 && !gpf_span_is(tree.fields[IS_LINEAR], "0"))
		refuse_field(&tree, IS_LINEAR);

	gpf_builder_add_tree(import->builder, output, tree.n_splits + n_leaves, 0, read_node, &tree);
	gpf_arena_free(&import->tree_scratch);
}
