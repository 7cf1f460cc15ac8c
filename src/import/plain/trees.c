/*
 * Reads a plain file that has trees of its own, and the link that follows them.
 */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "import/plain/plain.h"

/* Enough for probabilities typed with two decimals. */
#define PROBABILITY_SLACK 0.02

typedef enum Combine
{
	SUM,
	AVERAGE,
	MAJORITY_VOTE
} Combine;

typedef struct Model
{
	GpfImport *import;
	GpfHead *head;
	const GpfJson *features; /* those of version 2, or NULL */
	const GpfJson *trees;
	size_t n_trees;
	GpfTask task;
	GpfLink link;
	Combine combine;
	int64_t leaf_width; /* 0 if a leaf is a bare number */
	int64_t n_outputs;	/* as the file counts them: two classes may be two outputs, but one sum */
	double *leaf;		/* room for n_outputs */
} Model;

/* An optional array that is absent is NULL. */
typedef struct Tree
{
	const Model *model;
	double sign; /* -1 if it speaks for the first of two classes */
	int64_t *left;
	int64_t *right;
	int64_t *features;
	double *thresholds;
	const GpfJson *leaves;
	const GpfJson *missing_left;
	const GpfJson *categories;
	double *covers;
	double *gains;
} Tree;

static int64_t
tree_output(const GpfJson *tree)
{
	const GpfJson *output = gpf_find(tree, "output");
	int64_t index = output != NULL ? gpf_int(output) : 0;

	if (index < 0 || index >= GPF_MAX_SUMS)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN, "a tree's \"output\" is %" PRId64 ", out of range",
				 index);
	return index;
}

static bool
is_classifier(const Model *model)
{
	return model->task == GPF_BINARY || model->task == GPF_MULTICLASS;
}

/* Whether the two classes' outputs are given separately, and must be reduced to one. */
static bool
lists_both_classes(const Model *model)
{
	return model->task == GPF_BINARY && model->n_outputs == 2;
}

static bool
leaves_are_probabilities(const Model *model)
{
	return is_classifier(model) && model->link == GPF_LINK_IDENTITY && model->combine == AVERAGE &&
		   (model->leaf_width > 0 || model->n_outputs == 1);
}

static bool
leaves_are_class_indexes(const Model *model)
{
	return model->combine == MAJORITY_VOTE && model->task == GPF_MULTICLASS &&
		   model->leaf_width == 0;
}

/* Two classes' scores as one: the second's probability, or its log-odds under a softmax. */
static double
reduce_pair(const Model *model, const double *pair)
{
	return model->link == GPF_LINK_SOFTMAX ? pair[1] - pair[0] : pair[1];
}

static void
check_probabilities(const Model *model, const double *shares, int64_t count)
{
	double total = 0;
	bool in_range = true;

	for (int64_t k = 0; k < count; k++)
	{
		total += shares[k];
		in_range &= shares[k] >= 0 && shares[k] <= 1 + PROBABILITY_SLACK;
	}
	if (!in_range || (count > 1 && fabs(total - 1) > PROBABILITY_SLACK))
		gpf_fail(GPF_BAD_FILE,
				 "Divide counts by their total. For other scores, set \"link\" or \"combine\".",
				 "a leaf of tree %u does not hold probabilities that add up to 1",
				 model->head->trees.n_trees);
}

static void
read_class_index(const Model *model, const GpfJson *leaf)
{
	int64_t index = gpf_int(leaf);

	if (index < 0 || index >= model->n_outputs)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN,
				 "tree %u votes for class %" PRId64 ", but the model has %" PRId64 " classes",
				 model->head->trees.n_trees, index, model->n_outputs);
	for (int64_t k = 0; k < model->n_outputs; k++)
		model->leaf[k] = k == index;
}

static void
read_scores(const Model *model, const GpfJson *leaf)
{
	int64_t count = model->leaf_width > 0 ? model->leaf_width : 1;

	if (model->leaf_width > 0)
		gpf_read_doubles(leaf, (size_t) count, model->leaf);
	else
		model->leaf[0] = gpf_double(leaf);

	for (int64_t k = 0; k < count; k++)
	{
		if (!isfinite(model->leaf[k]))
			gpf_fail(GPF_BAD_FILE, "Give every leaf a finite \"leaf_value\".",
					 "tree %u has a leaf value that is null, NaN or infinite",
					 model->head->trees.n_trees);
	}
	if (leaves_are_probabilities(model))
		check_probabilities(model, model->leaf, count);
	if (model->combine != MAJORITY_VOTE)
		return;
	if (count == 1 && (model->leaf[0] < 0 || model->leaf[0] > 1))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN,
				 "tree %u votes for class %g, but the model has 2 classes",
				 model->head->trees.n_trees, model->leaf[0]);
	gpf_cast_vote(model->leaf, (uint32_t) count, 1);
}

static void
read_leaf(const Tree *tree, int64_t index, GpfSourceNode *node)
{
	const Model *model = tree->model;

	if (leaves_are_class_indexes(model))
		read_class_index(model, &tree->leaves[index]);
	else
		read_scores(model, &tree->leaves[index]);

	node->is_leaf = true;
	node->values = model->leaf;
	if (model->leaf_width > 0 && lists_both_classes(model))
		node->value = reduce_pair(model, model->leaf);
	else
		node->value = tree->sign * model->leaf[0];
}

static void
read_category_set(const Tree *tree, const GpfJson *set, GpfSourceNode *node)
{
	GpfImport *import = tree->model->import;

	node->comparison = GPF_MEMBER;
	node->n_members = gpf_count(set);
	node->members = gpf_category_members(
		import, gpf_ints(&import->tree_scratch, set, node->n_members), node->n_members);
	gpf_note_categorical(tree->model->head, node->column);
}

static bool
is_given(const GpfJson *items, int64_t index)
{
	return items != NULL && items[index].type != GPF_NULL;
}

static void
read_node(void *argument, int64_t index, GpfSourceNode *node)
{
	const Tree *tree = argument;

	if (tree->covers != NULL)
		node->cover = tree->covers[index];
	if (tree->left[index] == -1 && tree->right[index] == -1)
	{
		read_leaf(tree, index, node);
		return;
	}

	node->column = tree->features[index];
	node->comparison = GPF_LESS_EQUAL;
	node->threshold = tree->thresholds[index];
	node->if_true = tree->left[index];
	node->if_false = tree->right[index];
	node->missing_is_true =
		is_given(tree->missing_left, index) && gpf_bool(&tree->missing_left[index]);
	if (tree->gains != NULL)
		node->gain = tree->gains[index];

	if (is_given(tree->categories, index))
		read_category_set(tree, &tree->categories[index], node);
	else if (isnan(node->threshold))
		gpf_fail(GPF_BAD_FILE, "Give every split a \"threshold\" or \"left_categories\".",
				 "node %" PRId64 " of tree %u has no threshold", index,
				 tree->model->head->trees.n_trees);
}

static const GpfJson *
node_items(GpfArena *arena, const GpfJson *array, size_t n_nodes)
{
	if (array == NULL)
		return NULL;
	gpf_expect_items(array, n_nodes);
	return gpf_items(arena, array);
}

static double *
node_numbers(GpfArena *arena, const GpfJson *array, size_t n_nodes)
{
	return array != NULL ? gpf_doubles(arena, array, n_nodes) : NULL;
}

static void
add_tree(const Model *model, const GpfJson *source)
{
	GpfArena *arena = &model->import->tree_scratch;
	size_t n_nodes = gpf_count(gpf_get(source, "left_child"));
	int64_t output = tree_output(source);
	Tree tree = {.model = model, .sign = 1};

	tree.left = gpf_ints(arena, gpf_get(source, "left_child"), n_nodes);
	tree.right = gpf_ints(arena, gpf_get(source, "right_child"), n_nodes);
	tree.features = gpf_ints(arena, gpf_get(source, "feature"), n_nodes);
	tree.thresholds = gpf_doubles(arena, gpf_get(source, "threshold"), n_nodes);
	tree.leaves = node_items(arena, gpf_get(source, "leaf_value"), n_nodes);
	tree.missing_left = node_items(arena, gpf_find(source, "missing_left"), n_nodes);
	tree.categories = node_items(arena, gpf_find(source, "left_categories"), n_nodes);
	tree.covers = node_numbers(arena, gpf_find(source, "cover"), n_nodes);
	tree.gains = node_numbers(arena, gpf_find(source, "gain"), n_nodes);

	if (model->leaf_width == 0 && lists_both_classes(model))
	{
		tree.sign = output == 0 ? -1 : 1;
		output = 0;
	}
	gpf_builder_add_tree(model->import->builder, output, (int64_t) n_nodes, 0, read_node, &tree);
	gpf_arena_free(arena);
}

/* The shape of the first tree's leftmost leaf is that of all. */
static int64_t
find_leaf_width(const Model *model)
{
	GpfArena *arena = &model->import->tree_scratch;
	const GpfJson *children = gpf_get(&model->trees[0], "left_child");
	size_t n_nodes = gpf_count(children);
	const int64_t *left = gpf_ints(arena, children, n_nodes);
	const GpfJson *leaves = node_items(arena, gpf_get(&model->trees[0], "leaf_value"), n_nodes);
	size_t at = 0;

	/* The builder will report a tree that is broken. */
	for (size_t steps = 0; steps < n_nodes && (uint64_t) left[at] < n_nodes; steps++)
		at = (size_t) left[at];
	return n_nodes > 0 && leaves[at].type == GPF_ARRAY ? (int64_t) gpf_count(&leaves[at]) : 0;
}

static int64_t
count_outputs(const Model *model, size_t n_labels)
{
	int64_t count = 1;

	for (size_t i = 0; i < model->n_trees; i++)
	{
		int64_t output = tree_output(&model->trees[i]);

		count = output >= count ? output + 1 : count;
	}
	if (count > 1 && (model->leaf_width > 0 || model->combine == MAJORITY_VOTE))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN,
				 "a tree has an \"output\", though its leaves speak for every output");
	if (leaves_are_class_indexes(model) && n_labels == 0)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN,
				 "leaves that are class indexes need \"class_labels\"");
	if (leaves_are_class_indexes(model))
		return (int64_t) n_labels;
	return model->leaf_width > 0 ? model->leaf_width : count;
}

static int64_t
count_features(const Model *model)
{
	const GpfJson *document = model->import->document;
	GpfArena *arena = &model->import->tree_scratch;
	size_t n_named = gpf_count(gpf_find(document, "feature_names"));
	int64_t count = 1;

	if (model->features != NULL)
		return (int64_t) gpf_count(model->features);
	if (gpf_find(document, "n_features") != NULL)
		return gpf_int(gpf_get(document, "n_features"));
	if (n_named == 0)
		n_named = gpf_count(gpf_find(document, "category_names"));
	if (n_named == 0)
		n_named = model->import->options->n_feature_names;
	if (n_named > 0)
		return (int64_t) n_named;

	for (size_t t = 0; t < model->n_trees; t++)
	{
		size_t n_nodes = gpf_count(gpf_get(&model->trees[t], "left_child"));
		const int64_t *left = gpf_ints(arena, gpf_get(&model->trees[t], "left_child"), n_nodes);
		const int64_t *features = gpf_ints(arena, gpf_get(&model->trees[t], "feature"), n_nodes);

		for (size_t i = 0; i < n_nodes; i++)
		{
			if (left[i] != -1 && features[i] >= count && features[i] < INT64_MAX)
				count = features[i] + 1;
		}
		gpf_arena_free(arena);
	}
	return count;
}

/* Works out the task, the link and how many outputs there are, before the forest is begun. */
static void
read_shape(Model *model)
{
	/* In the order of Combine. */
	static const char *const combines[] = {"sum", "average", "majority_vote", NULL};
	static const char *const link_names[] = {"identity", "sigmoid",	 "softmax",		  "exp",
											 "exp2",	 "softplus", "signed_square", NULL};
	static const GpfLink links[] = {GPF_LINK_IDENTITY,	   GPF_LINK_SIGMOID, GPF_LINK_SOFTMAX,
									GPF_LINK_EXP,		   GPF_LINK_EXP2,	 GPF_LINK_SOFTPLUS,
									GPF_LINK_SIGNED_SQUARE};
	const GpfJson *document = model->import->document;
	size_t n_labels = gpf_count(gpf_find(document, "class_labels"));

	model->task = gpf_plain_task(document);
	model->link = links[gpf_plain_choice(document, "link", link_names, 0)];
	model->combine =
		gpf_plain_choice(document, "combine", combines,
						 is_classifier(model) && model->link == GPF_LINK_IDENTITY ? AVERAGE : SUM);
	if (!is_classifier(model) && (n_labels > 0 || model->combine == MAJORITY_VOTE))
		gpf_fail(GPF_BAD_FILE, "Set \"task\" to \"binary\" or \"multiclass\".",
				 "%s is for classifiers, but the task is %s",
				 n_labels > 0 ? "\"class_labels\"" : "a majority vote", gpf_task_name(model->task));
	model->leaf_width = find_leaf_width(model);
	model->n_outputs = count_outputs(model, n_labels);
}

static void
check_binary_shape(const Model *model)
{
	bool softmax = model->link == GPF_LINK_SOFTMAX;
	bool pair_reduces = model->leaf_width > 0 ? softmax || model->link == GPF_LINK_IDENTITY
											  : softmax && model->combine == SUM;

	if (model->n_outputs == 1 ? softmax : model->n_outputs > 2 || !pair_reduces)
		gpf_fail(GPF_BAD_FILE,
				 "Give the second class's score alone, both probabilities, or both scores with the "
				 "softmax link.",
				 "a binary model cannot have %" PRId64 " outputs with this link", model->n_outputs);
}

static void
read_base(const Model *model)
{
	const GpfJson *base = gpf_find(model->import->document, "base_score");
	double *scores = model->leaf;

	if (base == NULL)
		return;
	if (base->type == GPF_ARRAY && gpf_count(base) > 1)
	{
		gpf_read_doubles(base, (size_t) model->n_outputs, scores);
		if (lists_both_classes(model))
			scores[0] = reduce_pair(model, scores);
		memcpy(model->head->outputs.base, scores, model->head->outputs.n_sums * sizeof(double));
		return;
	}

	if (base->type == GPF_ARRAY)
		gpf_read_doubles(base, 1, scores);
	else
		scores[0] = gpf_double(base);
	if (lists_both_classes(model))
		scores[0] = reduce_pair(model, (double[]){scores[0], scores[0]});
	for (uint32_t k = 0; k < model->head->outputs.n_sums; k++)
		model->head->outputs.base[k] = scores[0];
}

static void
read_link(const Model *model)
{
	const GpfJson *document = model->import->document;
	GpfHead *head = model->head;
	bool log_odds = model->task == GPF_BINARY && model->link == GPF_LINK_SOFTMAX;

	head->outputs.task = model->task;
	head->outputs.link = log_odds ? GPF_LINK_SIGMOID : model->link;
	head->outputs.scale = gpf_plain_number(document, "scale", 1);
	head->outputs.link_scale = gpf_plain_number(document, "link_scale", 1);
	head->outputs.output_scale = gpf_plain_number(document, "output_scale", 1);
	head->outputs.output_shift = gpf_plain_number(document, "output_shift", 0);
	read_base(model);

	bool untouched = head->outputs.link == GPF_LINK_IDENTITY && head->outputs.scale == 1 &&
					 head->outputs.link_scale == 1;

	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		untouched &= head->outputs.base[k] == 0;
	if (model->combine == MAJORITY_VOTE && !untouched)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN,
				 "a majority vote takes no link, scale or base score");
	model->import->trees_vote = model->combine == MAJORITY_VOTE;
	model->import->leaf_total = leaves_are_probabilities(model) && untouched;
}

static void
average_outputs(const GpfForest *forest)
{
	const GpfHead *head = &forest->head;
	bool every_tree_feeds_all = head->trees.leaf_kind == GPF_VECTOR_LEAVES;

	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		head->outputs.divisors[k] = every_tree_feeds_all ? head->trees.n_trees : 0;
	for (uint32_t t = 0; t < head->trees.n_trees && !every_tree_feeds_all; t++)
		head->outputs.divisors[forest->trees[t].sum]++;
	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		head->outputs.divisors[k] = fmax(head->outputs.divisors[k], 1);
}

static void
begin_forest(Model *model)
{
	GpfImport *import = model->import;
	const GpfJson *library = gpf_find(import->document, "library");
	int64_t n_sums = model->task == GPF_BINARY ? 1 : model->n_outputs;
	bool vectors = n_sums > 1 && (model->leaf_width > 0 || leaves_are_class_indexes(model));

	if (model->task == GPF_BINARY)
		check_binary_shape(model);
	if (model->task == GPF_MULTICLASS && n_sums < 2)
		gpf_fail(
			GPF_BAD_FILE,
			"Give each leaf one number for each class, or each tree an \"output\". If leaves are "
			"class indexes, set \"combine\" to \"majority_vote\".",
			"the model is multiclass, but its leaves have one output");
	model->head = gpf_builder_begin(import->builder, count_features(model), n_sums,
									vectors ? GPF_VECTOR_LEAVES : GPF_SCALAR_LEAVES);
	model->head->library = library != NULL ? gpf_name(&model->head->arena, library) : "plain";
	model->leaf = GPF_NEW(import->scratch, double, model->n_outputs);
}

void
gpf_plain_read_trees(GpfImport *import, const GpfJson *features)
{
	static const char *const precisions[] = {"float64", "float32", NULL};
	Model model = {.import = import, .features = features};

	model.n_trees = gpf_count(gpf_get(import->document, "trees"));
	model.trees = gpf_items(import->scratch, gpf_get(import->document, "trees"));
	if (model.n_trees == 0)
		return;

	read_shape(&model);
	begin_forest(&model);
	gpf_plain_read_features(import, model.head, features);
	model.head->inputs.float32_input = gpf_plain_choice(
		import->document, "input_precision", precisions, import->options->float32_input == GPF_YES);
	read_link(&model);
	gpf_name_classes(import, gpf_find(import->document, "class_labels"));
	for (size_t t = 0; t < model.n_trees; t++)
		add_tree(&model, &model.trees[t]);
	if (model.combine != SUM)
		average_outputs(gpf_builder_forest(import->builder));
}
