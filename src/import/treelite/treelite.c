/*
 * Reads a Treelite v4 checkpoint. The sums are its outputs, target by target and class by class,
 * except that a forest of two classes keeps only the second.
 */
#include <math.h>

#include "import/equality.h"
#include "import/exact_hints.h"
#include "import/reader.h"
#include "import/treelite/file.h"

#define ALL (-1)

typedef enum NodeType
{
	LEAF,
	NUMERIC,
	CATEGORICAL
} NodeType;

typedef enum Operator
{
	EQUAL = 1,
	LESS,
	LESS_EQUAL,
	GREATER,
	GREATER_EQUAL
} Operator;

/* The file does not say, but each of Treelite's importers keeps different statistics. */
typedef enum Origin
{
	FROM_ELSEWHERE,
	FROM_SKLEARN_TREES, /* forests, GradientBoosting and IsolationForest */
	FROM_SKLEARN_HISTOGRAMS,
	FROM_LIGHTGBM
} Origin;

typedef struct Model
{
	GpfImport *import;
	GpfTreeliteHeader header;
	GpfHead *head;
	GpfExactTests exact;
	int64_t n_targets;
	int64_t n_classes; /* of the target that has most */
	bool is_forest_classifier;
	bool keeps_second_class;
	bool has_categories;
	bool has_default_right;

	/* The tree being read, and the outputs that it feeds: from `first`, `stride` apart. */
	GpfTreeliteTree tree;
	int64_t first;
	int64_t stride;
	int64_t width;
	size_t n_members_read;
	double *leaf;
} Model;

static void
locate_outputs(Model *model, int64_t tree)
{
	int64_t target = gpf_treelite_int(&model->header.targets, tree);
	int64_t class = gpf_treelite_int(&model->header.classes, tree);

	if (target < ALL || target >= model->n_targets || class < ALL || class >= model->n_classes)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "tree %lld feeds a target or class that the model lacks", (long long) tree);
	model->first = (target == ALL ? 0 : target) * model->n_classes + (class == ALL ? 0 : class);
	model->stride = class == ALL ? 1 : model->n_classes;
	model->width = (target == ALL ? model->n_targets : 1) * (class == ALL ? model->n_classes : 1);
}

/* Returns how many outputs the widest tree feeds, and sets *narrowest likewise. */
static int64_t
measure_outputs(Model *model, int64_t *narrowest)
{
	const GpfTreeliteHeader *header = &model->header;
	int64_t widest = 1;

	model->n_targets = (int64_t) header->n_classes.count;
	for (int64_t i = 0; i < model->n_targets; i++)
		if (gpf_treelite_int(&header->n_classes, i) > model->n_classes)
			model->n_classes = gpf_treelite_int(&header->n_classes, i);
	if (header->base_scores.count != (size_t) (model->n_targets * model->n_classes))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "the Treelite checkpoint does not have one base score for each output");

	*narrowest = INT64_MAX;
	for (int64_t i = 0; i < header->n_trees; i++)
	{
		locate_outputs(model, i);
		widest = model->width > widest ? model->width : widest;
		*narrowest = model->width < *narrowest ? model->width : *narrowest;
	}
	return widest;
}

static GpfLink
read_link(const Model *model)
{
	static const struct
	{
		const char *name;
		GpfLink link;
	} links[] = {
		{"identity", GPF_LINK_IDENTITY},
		{"identity_multiclass", GPF_LINK_IDENTITY},
		{"signed_square", GPF_LINK_SIGNED_SQUARE},
		{"hinge", GPF_LINK_HINGE},
		{"sigmoid", GPF_LINK_SIGMOID},
		{"multiclass_ova", GPF_LINK_SIGMOID},
		{"exponential", GPF_LINK_EXP},
		{"exponential_standard_ratio", GPF_LINK_EXP2},
		{"logarithm_one_plus_exp", GPF_LINK_SOFTPLUS},
		{"softmax", GPF_LINK_SOFTMAX},
	};
	const GpfTreeliteArray *text = &model->header.postprocessor;
	const char *name =
		gpf_copy_text(model->import->scratch, (const char *) text->items, text->count);

	for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++)
		if (strcmp(links[i].name, name) == 0)
			return links[i].link;
	gpf_fail(GPF_UNSUPPORTED, "Load the file that the training library saves instead.",
			 "Treelite's postprocessor \"%.80s\" is not supported", name);
}

static GpfTask
read_task(const Model *model)
{
	static const GpfTask tasks[] = {GPF_BINARY, GPF_REGRESSION, GPF_MULTICLASS, GPF_RANKING,
									GPF_ANOMALY};

	if (model->header.task >= sizeof(tasks) / sizeof(*tasks))
		gpf_fail(GPF_UNSUPPORTED, "Load the file that the training library saves instead.",
				 "Treelite's task type %d is not supported", model->header.task);

	GpfTask task = tasks[model->header.task];
	bool is_classifier = task == GPF_BINARY || task == GPF_MULTICLASS;

	return is_classifier && model->n_targets > 1 ? GPF_MULTILABEL : task;
}

static void
set_link(Model *model, GpfTask task, GpfLink link)
{
	const GpfTreeliteHeader *header = &model->header;
	GpfHead *head = model->head;
	bool is_classifier = task == GPF_BINARY || task == GPF_MULTICLASS;

	if (link == GPF_LINK_SOFTMAX && model->n_targets > 1)
		gpf_fail(GPF_UNSUPPORTED, "Train one model for each target.",
				 "a softmax for each of several targets is not supported");

	head->outputs.task = model->keeps_second_class ? GPF_BINARY : task;
	head->outputs.link = link;
	if (link == GPF_LINK_IDENTITY && is_classifier && !header->is_averaged)
		head->outputs.link = GPF_LINK_LOG_ODDS;
	if (link == GPF_LINK_SIGMOID)
		head->outputs.link_scale = header->sigmoid_alpha;
	if (link == GPF_LINK_EXP2)
		head->outputs.link_scale = -1 / header->ratio_c;
	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		head->outputs.base[k] =
			gpf_treelite_real(&header->base_scores, k + model->keeps_second_class);
}

static void
begin(Model *model)
{
	const GpfTreeliteHeader *header = &model->header;
	int64_t narrowest;
	int64_t widest = measure_outputs(model, &narrowest);
	int64_t n_outputs = model->n_targets * model->n_classes;
	GpfTask task = read_task(model);
	GpfLink link = read_link(model);

	model->is_forest_classifier = task == GPF_MULTICLASS && link == GPF_LINK_IDENTITY &&
								  header->is_averaged && narrowest == n_outputs;
	model->keeps_second_class = model->is_forest_classifier && n_outputs == 2;
	model->head = gpf_builder_begin(
		model->import->builder, header->n_features, model->keeps_second_class ? 1 : n_outputs,
		widest > 1 && !model->keeps_second_class ? GPF_VECTOR_LEAVES : GPF_SCALAR_LEAVES);
	model->head->library = "treelite";
	model->leaf = GPF_NEW(model->import->scratch, double, n_outputs);
	if (model->is_forest_classifier)
		model->import->leaf_total = 1;
	set_link(model, task, link);
}

/* Notes what must be known before any tree is added. */
static void
survey_tree(Model *model, const GpfTreeliteTree *tree)
{
	for (int32_t i = 0; i < tree->n_nodes; i++)
	{
		int64_t type = gpf_treelite_int(&tree->types, i);

		if (type == NUMERIC && gpf_treelite_int(&tree->operators, i) == EQUAL)
			gpf_exact_note(&model->exact, gpf_treelite_int(&tree->features, i),
						   gpf_treelite_real(&tree->thresholds, i));
		model->has_categories |= type == CATEGORICAL;
		model->has_default_right |= type != LEAF && !gpf_treelite_int(&tree->default_left, i);
	}
}

static Origin
survey_trees(Model *model, GpfTreeliteFile file)
{
	bool has_counts = false;
	bool has_hessians = false;
	bool has_base = false;

	for (int64_t i = 0; i < model->header.n_trees; i++)
	{
		GpfTreeliteTree tree = gpf_treelite_tree(&file, &model->header);

		gpf_check_cancel();
		survey_tree(model, &tree);
		has_counts |= tree.counts.values.count > 0;
		has_hessians |= tree.hessians.values.count > 0;
	}
	if (file.left > 0)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "the Treelite checkpoint has %zu bytes after its last tree", file.left);
	gpf_exact_add_columns(&model->exact);

	for (uint32_t k = 0; k < model->head->outputs.n_sums; k++)
		has_base |= model->head->outputs.base[k] != 0;
	if (!has_counts)
		return FROM_ELSEWHERE;
	if (has_hessians)
		return FROM_SKLEARN_TREES;
	return has_base ? FROM_SKLEARN_HISTOGRAMS : FROM_LIGHTGBM;
}

static void
read_leaf(Model *model, int64_t index, GpfSourceNode *node)
{
	GpfTreeliteArray vector = gpf_treelite_range(&model->tree.vectors, index);

	if (vector.count != (size_t) model->width && (vector.count > 0 || model->width > 1))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "a leaf of tree %u does not have one value for each of its outputs",
				 model->head->trees.n_trees);

	model->leaf[model->first] = gpf_treelite_real(&model->tree.leaf_values, index);
	for (size_t i = 0; i < vector.count; i++)
		model->leaf[model->first + i * model->stride] = gpf_treelite_real(&vector, i);
	node->is_leaf = true;
	node->value = model->leaf[model->first + model->keeps_second_class];
	node->values = model->leaf;
}

static void
read_categories(Model *model, int64_t index, GpfSourceNode *node)
{
	GpfTreeliteArray list = gpf_treelite_range(&model->tree.categories, index);

	model->n_members_read += list.count;
	if (model->n_members_read > model->tree.categories.list.count)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the category lists of tree %u overlap",
				 model->head->trees.n_trees);

	node->comparison = GPF_MEMBER;
	node->members = memcpy(GPF_NEW(&model->import->tree_scratch, uint32_t, list.count), list.items,
						   list.count * list.size);
	node->n_members = list.count;
	gpf_note_categorical(model->head, node->column);
}

static void
read_comparison(Model *model, int64_t index, GpfSourceNode *node)
{
	static const GpfComparison comparisons[] = {
		[LESS] = GPF_LESS,
		[LESS_EQUAL] = GPF_LESS_EQUAL,
		[GREATER] = GPF_GREATER,
		[GREATER_EQUAL] = GPF_GREATER_EQUAL,
	};
	int64_t code = gpf_treelite_int(&model->tree.operators, index);

	if (code < EQUAL || code > GREATER_EQUAL)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a split of tree %u has the unknown operator %d",
				 model->head->trees.n_trees, (int) code);
	node->threshold = gpf_treelite_real(&model->tree.thresholds, index);
	node->comparison = comparisons[code];
	if (code == EQUAL)
	{
		gpf_exact_begin_split(&model->exact, node->column, node);
		gpf_exact_add_member(&model->exact, node->threshold, node);
	}
}

static bool
is_present(const GpfTreeliteStatistic *statistic, int64_t index)
{
	return statistic->present.count > 0 && gpf_treelite_int(&statistic->present, index);
}

static void
read_node(void *argument, int64_t index, GpfSourceNode *node)
{
	Model *model = argument;
	const GpfTreeliteTree *tree = &model->tree;
	int64_t type = gpf_treelite_int(&tree->types, index);

	if (is_present(&tree->hessians, index))
		node->cover = gpf_treelite_real(&tree->hessians.values, index);
	else if (is_present(&tree->counts, index))
		node->cover = (double) gpf_treelite_int(&tree->counts.values, index);
	if (is_present(&tree->gains, index))
		node->gain = gpf_treelite_real(&tree->gains.values, index);
	if (type == LEAF)
	{
		read_leaf(model, index, node);
		return;
	}

	bool true_is_left = type == NUMERIC || !gpf_treelite_int(&tree->members_go_right, index);

	node->column = gpf_treelite_int(&tree->features, index);
	node->if_true = gpf_treelite_int(true_is_left ? &tree->left : &tree->right, index);
	node->if_false = gpf_treelite_int(true_is_left ? &tree->right : &tree->left, index);
	node->missing_is_true = (gpf_treelite_int(&tree->default_left, index) != 0) == true_is_left;
	if ((type != NUMERIC && type != CATEGORICAL) || node->column < 0 ||
		node->column >= model->head->inputs.n_features)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a node of tree %u has an unknown type or feature",
				 model->head->trees.n_trees);
	if (type == NUMERIC)
		read_comparison(model, index, node);
	else
		read_categories(model, index, node);
}

static void
add_trees(Model *model, GpfTreeliteFile file)
{
	GpfHead *head = model->head;
	double *n_feeding = GPF_NEW(model->import->scratch, double, head->outputs.n_sums + 1);

	for (int64_t i = 0; i < model->header.n_trees; i++)
	{
		model->tree = gpf_treelite_tree(&file, &model->header);
		model->n_members_read = 0;
		locate_outputs(model, i);
		gpf_builder_add_tree(model->import->builder, model->first, model->tree.n_nodes, 0,
							 read_node, model);
		gpf_arena_free(&model->import->tree_scratch);

		for (int64_t k = 0; k < model->width; k++)
		{
			model->leaf[model->first + k * model->stride] = 0;
			n_feeding[model->first + k * model->stride]++;
		}
	}
	for (uint32_t k = 0; k < head->outputs.n_sums && model->header.is_averaged; k++)
		head->outputs.divisors[k] = fmax(n_feeding[k], 1);
}

/* What Treelite's importers are known to lose before the file is written. */
static void
note_losses(const Model *model, Origin origin)
{
	GpfImport *import = model->import;
	const GpfHead *head = model->head;
	bool is_forest = origin == FROM_SKLEARN_TREES && model->header.is_averaged;
	bool is_old = model->header.minor_version < 8;

	if (is_forest && is_old && !model->has_default_right)
		gpf_notice(import, GPF_HINT_EXACT_SKLEARN,
				   "this checkpoint sends every missing value left: before 4.8, Treelite loses the "
				   "missing-value directions of scikit-learn forests");
	if (origin == FROM_SKLEARN_TREES && !is_forest && head->outputs.task == GPF_BINARY)
		gpf_notice(import, GPF_HINT_EXACT_SKLEARN,
				   "if this GradientBoosting model has the exponential loss, Treelite has given it "
				   "the wrong sigmoid");
	if (origin == FROM_SKLEARN_HISTOGRAMS && model->has_categories)
		gpf_notice(import, GPF_HINT_EXACT_SKLEARN,
				   "this checkpoint does not treat unseen categories as missing values, as "
				   "HistGradientBoosting does");
	if (origin == FROM_SKLEARN_HISTOGRAMS && is_old && head->outputs.task == GPF_REGRESSION &&
		head->outputs.link == GPF_LINK_IDENTITY)
		gpf_notice(import, GPF_HINT_EXACT_SKLEARN,
				   "if this HistGradientBoosting model has the Poisson or gamma loss, Treelite has "
				   "lost its link, and the scores are logarithms");
	if (origin == FROM_LIGHTGBM)
		gpf_notice(import, GPF_HINT_EXACT_LIGHTGBM,
				   "if this is a LightGBM model with zero_as_missing or linear trees, Treelite has "
				   "lost them");
}

static void
read_treelite(GpfImport *import)
{
	GpfTreeliteFile file = {import->bytes, import->size};
	Model model = {.import = import, .exact = {.builder = import->builder}};

	model.header = gpf_treelite_header(&file);
	begin(&model);

	Origin origin = survey_trees(&model, file);

	if (import->options->float32_input != GPF_UNSET)
		model.head->inputs.float32_input = import->options->float32_input == GPF_YES;
	else
		model.head->inputs.float32_input =
			origin == FROM_SKLEARN_TREES || model.header.real_size == sizeof(float);
	add_trees(&model, file);
	note_losses(&model, origin);
}

/* There is no magic number: a checkpoint opens with a version, as three small 32-bit integers. */
static bool
is_treelite(const GpfImport *import)
{
	const uint8_t *bytes = import->bytes;

	if (import->size < 4 || bytes[0] < 2 || bytes[0] > 8)
		return false;
	for (size_t i = 0; i < 12 && i < import->size; i++)
		if (i % 4 != 0 && bytes[i] != 0)
			return false;
	return true;
}

const GpfFormat gpf_treelite_format = {is_treelite, read_treelite};
