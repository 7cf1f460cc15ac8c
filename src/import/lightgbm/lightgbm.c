/*
 * Reads what LightGBM's save_model() writes:
 *
 *     tree
 *     key=value lines                      the header
 *     Tree=0 and key=value lines, ...      the trees
 *     end of trees                         from 2.2
 *     importances and parameters
 *     pandas_categorical:JSON              from Python only
 *
 * The header's tree_sizes are byte counts, which a change of line endings spoils, so they are not
 * used to find the trees.
 */
#include "import/lightgbm/lightgbm.h"

#include "import/number.h"

typedef struct Objective
{
	const char *name;
	GpfTask task;
	GpfLink link;
	bool takes_sqrt; /* the others ignore it */
} Objective;

static const Objective objectives[] = {
	{"", GPF_REGRESSION, GPF_LINK_IDENTITY, false},
	{"custom", GPF_REGRESSION, GPF_LINK_IDENTITY, false},
	{"regression", GPF_REGRESSION, GPF_LINK_IDENTITY, true},
	{"regression_l1", GPF_REGRESSION, GPF_LINK_IDENTITY, true},
	{"fair", GPF_REGRESSION, GPF_LINK_IDENTITY, true},
	{"quantile", GPF_REGRESSION, GPF_LINK_IDENTITY, true},
	{"mape", GPF_REGRESSION, GPF_LINK_IDENTITY, true},
	{"huber", GPF_REGRESSION, GPF_LINK_IDENTITY, false},
	{"poisson", GPF_REGRESSION, GPF_LINK_EXP, false},
	{"gamma", GPF_REGRESSION, GPF_LINK_EXP, false},
	{"tweedie", GPF_REGRESSION, GPF_LINK_EXP, false},
	{"cross_entropy", GPF_REGRESSION, GPF_LINK_SIGMOID, false},
	{"cross_entropy_lambda", GPF_REGRESSION, GPF_LINK_SOFTPLUS, false},
	{"xentropy", GPF_REGRESSION, GPF_LINK_SIGMOID, false},
	{"xentlambda", GPF_REGRESSION, GPF_LINK_SOFTPLUS, false},
	{"binary", GPF_BINARY, GPF_LINK_SIGMOID, false},
	{"multiclass", GPF_MULTICLASS, GPF_LINK_SOFTMAX, false},
	{"multiclassova", GPF_MULTICLASS, GPF_LINK_SIGMOID, false},
	{"lambdarank", GPF_RANKING, GPF_LINK_IDENTITY, false},
	{"rank_xendcg", GPF_RANKING, GPF_LINK_IDENTITY, false},
};

typedef enum Field
{
	VERSION,
	NUM_TREE_PER_ITERATION,
	MAX_FEATURE_IDX,
	OBJECTIVE,
	AVERAGE_OUTPUT,
	FEATURE_NAMES,
	FEATURE_INFOS,
	TREE_SIZES,
	N_FIELDS
} Field;

static const char *const header_keys[N_FIELDS + 1] = {
	[VERSION] = "version",
	[NUM_TREE_PER_ITERATION] = "num_tree_per_iteration",
	[MAX_FEATURE_IDX] = "max_feature_idx",
	[OBJECTIVE] = "objective",
	[AVERAGE_OUTPUT] = "average_output",
	[FEATURE_NAMES] = "feature_names",
	[FEATURE_INFOS] = "feature_infos",
	[TREE_SIZES] = "tree_sizes",
};

typedef struct Model
{
	GpfImport *import;
	GpfHead *head;
	GpfSpan header[N_FIELDS];
	GpfLightGbmOutline outline;
} Model;

int64_t
gpf_lightgbm_int(GpfSpan text, const char *key)
{
	int64_t number;

	if (text.length == 0 || !gpf_parse_int(text.start, text.length, &number))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "\"%s\" holds \"%.*s\" in place of an integer",
				 key, GPF_QUOTE(text));
	return number;
}

double
gpf_lightgbm_double(GpfSpan text, const char *key)
{
	double number;

	if (text.length == 0 || !gpf_parse_double(text.start, text.length, &number))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "\"%s\" holds \"%.*s\" in place of a number", key,
				 GPF_QUOTE(text));
	return number;
}

size_t
gpf_lightgbm_count(GpfSpan list)
{
	size_t count = 0;

	gpf_check_cancel();
	for (size_t i = 0; i < list.length; i++)
		count += list.start[i] != ' ' && (i == 0 || list.start[i - 1] == ' ');
	return count;
}

void
gpf_lightgbm_expect(GpfSpan list, size_t count, const char *key)
{
	if (gpf_lightgbm_count(list) != count)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "\"%s\" has %zu items where %zu are needed", key,
				 gpf_lightgbm_count(list), count);
}

static const Objective *
find_objective(GpfSpan name)
{
	for (size_t i = 0; i < sizeof(objectives) / sizeof(*objectives); i++)
	{
		if (gpf_span_is(name, objectives[i].name))
			return &objectives[i];
	}
	gpf_fail(GPF_UNSUPPORTED, "Upgrade gpuforest, or train with another objective.",
			 "LightGBM objective \"%.*s\" is not supported", GPF_QUOTE(name));
}

/* A name and then its parameters, such as "binary sigmoid:1". A custom loss leaves no line. */
static void
read_objective(const Model *model)
{
	GpfSpan words = model->header[OBJECTIVE];
	const Objective *objective = find_objective(gpf_take_item(&words, ' '));
	GpfHead *head = model->head;

	head->outputs.task = objective->task;
	head->outputs.link = objective->link;
	while (words.length > 0)
	{
		GpfSpan value = gpf_take_item(&words, ' ');
		GpfSpan name = gpf_take_until(&value, ':');

		if (gpf_span_is(name, "sqrt"))
			head->outputs.link =
				objective->takes_sqrt ? GPF_LINK_SIGNED_SQUARE : head->outputs.link;
		else if (gpf_span_is(name, "sigmoid") && head->outputs.link == GPF_LINK_SIGMOID &&
				 head->outputs.task != GPF_REGRESSION)
			head->outputs.link_scale = gpf_lightgbm_double(value, "sigmoid");
		else if (!gpf_span_is(name, "num_class"))
			gpf_fail(GPF_UNSUPPORTED, "Upgrade gpuforest, or train without it.",
					 "parameter \"%.*s\" of LightGBM objective \"%s\" is not supported",
					 GPF_QUOTE(name), objective->name);
		else if (gpf_lightgbm_int(value, "num_class") != head->outputs.n_sums)
			gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
					 "the objective's num_class differs from num_tree_per_iteration");
	}
}

static int64_t
header_int(const Model *model, Field field)
{
	return gpf_lightgbm_int(model->header[field], header_keys[field]);
}

/* The first files to have a version call it v2. */
static void
read_version(Model *model)
{
	GpfSpan version = model->header[VERSION];
	GpfLightGbmOutline *outline = &model->outline;

	outline->is_before_v3 =
		gpf_span_is(version, "v2") || (version.start == NULL && !outline->has_end_of_trees);
	outline->has_tree_sizes = model->header[TREE_SIZES].start != NULL;
	if (!outline->is_before_v3 && !gpf_span_is(version, "v3") && !gpf_span_is(version, "v4"))
		gpf_fail(GPF_UNSUPPORTED, "Upgrade gpuforest, or save the model with LightGBM 4.",
				 "LightGBM file version \"%.*s\" is not supported", GPF_QUOTE(version));
	if (outline->has_leaf_parents && !outline->has_category_counts)
		gpf_fail(GPF_UNSUPPORTED,
				 "Train it again: later releases of LightGBM cannot read it either.",
				 "files from LightGBM 2.0.4 and older are not supported");
}

static void
begin_forest(Model *model)
{
	int64_t last_feature = header_int(model, MAX_FEATURE_IDX);
	GpfHead *head =
		gpf_builder_begin(model->import->builder, last_feature + (last_feature < INT64_MAX),
						  header_int(model, NUM_TREE_PER_ITERATION),
						  model->outline.has_linear_leaves ? GPF_LINEAR_LEAVES : GPF_SCALAR_LEAVES);
	size_t n_declared = gpf_lightgbm_count(model->header[TREE_SIZES]);
	size_t n_rounds = model->outline.n_trees / head->outputs.n_sums;

	if (model->outline.n_trees % head->outputs.n_sums != 0 ||
		(n_declared > 0 && n_declared != model->outline.n_trees))
		gpf_fail(
			GPF_BAD_FILE, GPF_HINT_DAMAGED,
			"the file is incomplete: its %zu trees are not the number that its header calls for",
			model->outline.n_trees);

	model->head = head;
	head->library = "lightgbm";
	head->inputs.unknown_is_missing = true;
	head->outputs.undivided_margin = model->header[AVERAGE_OUTPUT].start != NULL;
	for (uint32_t k = 0; k < head->outputs.n_sums && head->outputs.undivided_margin; k++)
		head->outputs.divisors[k] = (double) n_rounds;
}

/* Names the features, and returns each one's entry in feature_infos. */
static const GpfSpan *
read_features(const Model *model)
{
	GpfHead *head = model->head;
	GpfSpan names = model->header[FEATURE_NAMES];
	GpfSpan list = model->header[FEATURE_INFOS];

	gpf_lightgbm_expect(names, head->inputs.n_features, header_keys[FEATURE_NAMES]);
	gpf_lightgbm_expect(list, head->inputs.n_features, header_keys[FEATURE_INFOS]);

	GpfSpan *infos = GPF_NEW(model->import->scratch, GpfSpan, head->inputs.n_features);

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		GpfSpan name = gpf_take_item(&names, ' ');

		head->inputs.features[i].name = gpf_copy_text(&head->arena, name.start, name.length);
		gpf_require_text(head->inputs.features[i].name, name.length, header_keys[FEATURE_NAMES]);

		/* [min:max] for a number, the codes seen for a category, none if it was constant. */
		infos[i] = gpf_take_item(&list, ' ');
		if (!gpf_span_starts(infos[i], "[") && !gpf_span_is(infos[i], "none"))
			gpf_note_categorical(head, i);
	}
	return infos;
}

static bool
has_only_probabilities(const GpfForest *forest)
{
	for (uint32_t i = 0; i < forest->head.trees.n_nodes; i++)
	{
		const GpfNode *node = &forest->nodes[i];

		if (gpf_is_leaf(node) && !(node->value >= 0 && node->value <= 1))
			return false;
	}
	return true;
}

/*
 * Up to 2.2.2 the leaves of a random forest are outputs, which no link follows, and up to 2.0.6 so
 * are those of a Poisson model. Nothing but its leaves tells a file of 2.2.3 from the other 2.2s.
 */
static void
drop_link_of_old_release(const Model *model)
{
	const GpfForest *forest = gpf_builder_forest(model->import->builder);
	GpfOutputs *outputs = &model->head->outputs;
	bool is_forest = model->header[AVERAGE_OUTPUT].start != NULL;
	bool drops = is_forest || (model->outline.has_leaf_parents && outputs->link == GPF_LINK_EXP);

	if (!model->outline.is_before_v3 || model->outline.has_linear_leaves || !drops ||
		outputs->link == GPF_LINK_IDENTITY)
		return;
	if (model->outline.has_end_of_trees)
	{
		drops = outputs->task != GPF_REGRESSION && has_only_probabilities(forest);
		gpf_notice(
			model->import, "Compare some scores with those of the release that trained it.",
			"LightGBM's random forests changed in 2.2.3, and the file does not say which 2.2 "
			"it is from: scoring it as %s does",
			drops ? "2.2.2" : "2.2.3");
	}
	if (drops)
	{
		outputs->link = GPF_LINK_IDENTITY;
		outputs->link_scale = 1;
	}
}

static void
read_lightgbm(GpfImport *import)
{
	GpfSpan rest = gpf_import_span(import);
	Model model = {.import = import, .outline = gpf_lightgbm_outline(rest)};

	gpf_lightgbm_read_section(&rest, header_keys, model.header);
	read_version(&model);
	begin_forest(&model);
	read_objective(&model);

	const GpfSpan *infos = read_features(&model);

	for (size_t t = 0; t < model.outline.n_trees; t++)
		gpf_lightgbm_add_tree(import, &rest, (int64_t) (t % model.head->outputs.n_sums));
	drop_link_of_old_release(&model);
	gpf_lightgbm_read_trailer(import, &model.outline, infos);
}

static bool
is_lightgbm(const GpfImport *import)
{
	GpfSpan opening = gpf_span_head(gpf_import_span(import), 256);

	return gpf_span_is(gpf_take_line(&opening), "tree");
}

const GpfFormat gpf_lightgbm_format = {is_lightgbm, read_lightgbm};
