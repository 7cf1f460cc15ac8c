/*
 * Reads CatBoost's JSON: the one list of tests that splits refer to, and both shapes of tree. A
 * .cbm file is made into that JSON first.
 */
#include "import/catboost/catboost.h"

#include <inttypes.h>

#include "import/binary.h"
#include "import/equality.h"

/* CatBoost's own limit is 16. */
#define MOST_SYMMETRIC_DEPTH 24

typedef enum TestKind
{
	FEATURE_BORDER,
	ONE_HOT,
	CTR_BORDER
} TestKind;

static const char *const test_kinds[] = {"FloatFeature", "OneHotFeature", "OnlineCtr", NULL};

/* column > value, or for ONE_HOT, feature == value. */
typedef struct Test
{
	TestKind kind;
	uint32_t column;
	double value;
	bool missing_is_true;
} Test;

typedef struct Model
{
	GpfImport *import;
	bool is_cbm; /* the document was made from a .cbm file: see binary.h */
	GpfHead *head;
	GpfCatBoostFeatures features;
	GpfExactTests exact;
	Test *tests;
	size_t n_tests;
	size_t test_room;

	size_t width;	  /* values in a leaf of the file */
	uint32_t *sum_of; /* for each of them */
	double *leaf;	  /* n_sums values; those of classes unseen in training stay 0 */
} Model;

static void
add_test(Model *model, Test test)
{
	model->tests = gpf_grow(model->import->scratch, model->tests, &model->test_room,
							model->n_tests + 1, sizeof(Test));
	model->tests[model->n_tests++] = test;
}

static void
add_borders(Model *model, const GpfJson *entry, Test test)
{
	const GpfJson *list = gpf_find(entry, "borders");
	size_t count = gpf_count(list);
	float *borders = count > 0 ? gpf_floats(&model->import->tree_scratch, list, count) : NULL;

	for (size_t i = 0; i < count; i++)
	{
		test.value = borders[i];
		add_test(model, test);
	}
}

static void
add_one_hot_values(Model *model, const GpfJson *entry, uint32_t feature)
{
	const GpfJson *list = gpf_find(entry, "values");
	size_t count = gpf_count(list);
	int64_t *hashes = count > 0 ? gpf_ints(&model->import->tree_scratch, list, count) : NULL;

	for (size_t i = 0; i < count; i++)
	{
		Test test = {.kind = ONE_HOT, .column = feature, .value = gpf_catboost_hash(hashes[i])};

		gpf_exact_note(&model->exact, feature, test.value);
		add_test(model, test);
	}
}

/* In the order that a split's split_index counts them. */
static void
list_tests(Model *model, const GpfJson *ctrs)
{
	const GpfCatBoostKind *numeric = &model->features.numeric;
	const GpfCatBoostKind *categorical = &model->features.categorical;

	for (size_t i = 0; i < numeric->count; i++)
	{
		Test test = {
			.kind = FEATURE_BORDER,
			.column = numeric->features[i],
			.missing_is_true = gpf_catboost_missing_is_greater(numeric->entries[i]),
		};

		add_borders(model, numeric->entries[i], test);
	}
	for (size_t i = 0; i < categorical->count; i++)
		add_one_hot_values(model, categorical->entries[i], categorical->features[i]);
	gpf_exact_add_columns(&model->exact);
	if (gpf_count(ctrs) == 0)
		return;

	const uint32_t *columns = gpf_catboost_add_ctrs(model->import, &model->features, ctrs);
	const GpfJson *entries = gpf_items(model->import->scratch, ctrs);

	for (size_t i = 0; i < gpf_count(ctrs); i++)
		add_borders(model, &entries[i], (Test){.kind = CTR_BORDER, .column = columns[i]});
}

static const Test *
find_test(const Model *model, const GpfJson *split)
{
	const GpfJson *type = gpf_find(split, "split_type");
	int kind = type != NULL ? gpf_choice(type, test_kinds) : -1;
	int64_t index = gpf_int(gpf_get(split, "split_index"));

	if (index < 0 || (size_t) index >= model->n_tests ||
		(kind >= 0 && (int) model->tests[index].kind != kind))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "split_index %" PRId64 " is not one of the model's %s tests", index,
				 kind >= 0 ? test_kinds[kind] : "binary");
	return &model->tests[index];
}

static void
describe_split(Model *model, const Test *test, GpfSourceNode *node)
{
	if (test->kind == ONE_HOT)
	{
		gpf_exact_begin_split(&model->exact, test->column, node);
		gpf_exact_add_member(&model->exact, test->value, node);
		return;
	}
	node->column = test->column;
	node->comparison = GPF_GREATER;
	node->threshold = test->value;
	node->missing_is_true = test->missing_is_true;
}

static void
describe_leaf(Model *model, int64_t number, const double *values, GpfSourceNode *node)
{
	for (size_t i = 0; i < model->width; i++)
		model->leaf[model->sum_of[i]] = values[i];
	node->is_leaf = true;
	node->id = (int32_t) number;
	node->value = values[0];
	node->values = model->leaf;
}

/*
 * A symmetric tree, numbered as a heap. The root makes the last test, which is the highest bit of
 * a leaf's number: any order would score alike, but only this one gives CatBoost's SHAP values.
 */
typedef struct SymmetricTree
{
	Model *model;
	int depth;
	const Test *tests[MOST_SYMMETRIC_DEPTH]; /* from the root down */
	const double *values;
	const double *weights; /* may be NULL */
} SymmetricTree;

static void
read_symmetric_node(void *argument, int64_t index, GpfSourceNode *node)
{
	const SymmetricTree *tree = argument;
	int64_t leaf = index - ((INT64_C(1) << tree->depth) - 1);

	if (leaf >= 0)
	{
		describe_leaf(tree->model, leaf, tree->values + leaf * tree->model->width, node);
		if (tree->weights != NULL)
			node->cover = tree->weights[leaf];
		return;
	}
	describe_split(tree->model, tree->tests[63 - __builtin_clzll(index + 1)], node);
	node->if_false = 2 * index + 1;
	node->if_true = 2 * index + 2;
}

static int
symmetric_depth(const GpfJson *tree)
{
	size_t depth = gpf_count(gpf_find(tree, "splits"));

	if (depth > MOST_SYMMETRIC_DEPTH)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a symmetric tree is %zu levels deep", depth);
	return (int) depth;
}

static void
add_symmetric_tree(Model *model, const GpfJson *source)
{
	GpfArena *scratch = &model->import->tree_scratch;
	SymmetricTree tree = {.model = model, .depth = symmetric_depth(source)};
	size_t n_leaves = (size_t) 1 << tree.depth;
	const GpfJson *weights = gpf_find(source, "leaf_weights");
	const GpfJson *splits = tree.depth > 0 ? gpf_items(scratch, gpf_get(source, "splits")) : NULL;

	for (int level = 0; level < tree.depth; level++)
		tree.tests[level] = find_test(model, &splits[tree.depth - 1 - level]);
	tree.values = gpf_doubles(scratch, gpf_get(source, "leaf_values"), n_leaves * model->width);
	if (gpf_count(weights) > 0)
		tree.weights = gpf_doubles(scratch, weights, n_leaves);
	gpf_builder_add_tree(model->import->builder, 0, 2 * (int64_t) n_leaves - 1, 0,
						 read_symmetric_node, &tree);
}

/* A nested tree, listed depth first, which is how CatBoost numbers its leaves. */
typedef struct NestedNode
{
	const GpfJson *source;
	int64_t right; /* 0 at a leaf; the left child is the next node */
	int64_t leaf_number;
} NestedNode;

typedef struct NestedTree
{
	Model *model;
	NestedNode *nodes;
	size_t n_nodes;
	size_t room;
	int64_t n_leaves;
} NestedTree;

/* Recurses no deeper than GPF_MAX_NESTING. */
static void
list_nested_nodes(NestedTree *tree, const GpfJson *source)
{
	size_t at = tree->n_nodes++;

	tree->nodes = gpf_grow(&tree->model->import->tree_scratch, tree->nodes, &tree->room,
						   tree->n_nodes, sizeof(NestedNode));
	tree->nodes[at] = (NestedNode){.source = source, .leaf_number = tree->n_leaves};
	if (gpf_find(source, "split") == NULL)
	{
		tree->n_leaves++;
		return;
	}
	list_nested_nodes(tree, gpf_get(source, "left"));
	tree->nodes[at].right = (int64_t) tree->n_nodes;
	list_nested_nodes(tree, gpf_get(source, "right"));
}

static void
read_nested_leaf(Model *model, const NestedNode *leaf, GpfSourceNode *node)
{
	const GpfJson *value = gpf_get(leaf->source, "value");
	const GpfJson *weight = gpf_find(leaf->source, "weight");

	if (model->width == 1 && value->type != GPF_ARRAY)
		describe_leaf(model, leaf->leaf_number, (double[]){gpf_double(value)}, node);
	else
		describe_leaf(model, leaf->leaf_number,
					  gpf_doubles(&model->import->tree_scratch, value, model->width), node);
	if (weight != NULL)
		node->cover = gpf_double(weight);
}

static void
read_nested_node(void *argument, int64_t index, GpfSourceNode *node)
{
	const NestedTree *tree = argument;
	const NestedNode *nested = &tree->nodes[index];

	if (nested->right == 0)
	{
		read_nested_leaf(tree->model, nested, node);
		return;
	}
	describe_split(tree->model, find_test(tree->model, gpf_get(nested->source, "split")), node);
	node->if_false = index + 1;
	node->if_true = nested->right;
}

static void
add_nested_tree(Model *model, const GpfJson *source)
{
	NestedTree tree = {.model = model};

	list_nested_nodes(&tree, source);
	gpf_builder_add_tree(model->import->builder, 0, (int64_t) tree.n_nodes, 0, read_nested_node,
						 &tree);
}

/* Only the leaves themselves say how many values they hold. */
static size_t
leaf_width(const GpfJson *tree, bool is_symmetric)
{
	if (is_symmetric)
		return gpf_count(gpf_get(tree, "leaf_values")) >> symmetric_depth(tree);
	while (gpf_find(tree, "split") != NULL)
		tree = gpf_get(tree, "left");

	const GpfJson *value = gpf_get(tree, "value");

	return value->type == GPF_ARRAY ? gpf_count(value) : 1;
}

static void
read_features(Model *model, const GpfJson *info)
{
	GpfImport *import = model->import;
	const GpfJson *ctrs = gpf_find(info, "ctrs");

	model->sum_of =
		gpf_catboost_begin(import, gpf_catboost_count_features(import, info), model->width);
	model->head = &gpf_builder_forest(import->builder)->head;
	model->leaf = GPF_NEW(import->scratch, double, model->head->outputs.n_sums);
	model->features = gpf_catboost_read_features(import, info);
	if (!model->is_cbm && gpf_catboost_ctrs_use_target(import, ctrs))
		gpf_catboost_check_target_tables(import);
	list_tests(model, ctrs);
}

static void
read_document(GpfImport *import, bool is_cbm)
{
	const GpfJson *symmetric = gpf_find(import->document, "oblivious_trees");
	const GpfJson *list = symmetric != NULL ? symmetric : gpf_find(import->document, "trees");

	if (gpf_count(list) == 0)
		gpf_fail(GPF_UNSUPPORTED, "Train the model before saving it.",
				 "the CatBoost model has no trees");

	const GpfJson *trees = gpf_items(import->scratch, list);
	Model model = {
		.import = import,
		.is_cbm = is_cbm,
		.exact = {.builder = import->builder},
		.width = leaf_width(&trees[0], symmetric != NULL),
	};

	read_features(&model, gpf_get(import->document, "features_info"));
	for (size_t i = 0; i < gpf_count(list); i++)
	{
		if (symmetric != NULL)
			add_symmetric_tree(&model, &trees[i]);
		else
			add_nested_tree(&model, &trees[i]);
		gpf_arena_free(&import->tree_scratch);
	}
}

static void
read_json(GpfImport *import)
{
	read_document(import, false);
}

static bool
is_json(const GpfImport *import)
{
	return gpf_find(import->document, "features_info") != NULL;
}

static void
read_cbm(GpfImport *import)
{
	import->document = gpf_parse_cbm(import->scratch, (const char *) import->bytes, import->size);
	read_document(import, true);
}

static bool
is_cbm(const GpfImport *import)
{
	return gpf_span_starts(gpf_import_span(import), GPF_CBM_MAGIC);
}

const GpfFormat gpf_catboost_format = {is_json, read_json};
const GpfFormat gpf_cbm_format = {is_cbm, read_cbm};
