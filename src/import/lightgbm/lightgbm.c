/*
 * Reads what LightGBM's save_model() writes:
 *
 *     tree
 *     key=value lines                      the header
 *     Tree=0 and key=value lines, ...      the trees
 *     end of trees
 *     importances and parameters
 *     pandas_categorical:JSON              from Python only
 *
 * The header's tree_sizes are byte counts, which a change of line endings spoils, so they are not
 * used to find the trees.
 */
#include "import/lightgbm/lightgbm.h"

#include <string.h>

#include "import/number.h"

#define END_OF_TREES "end of trees"
#define END_OF_PARAMETERS "end of parameters"
#define CATEGORICAL_PARAMETER "[categorical_feature:"
#define PANDAS_LINE "pandas_categorical:"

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
	size_t n_trees;
	bool has_linear_leaves;
	GpfSpan trailer; /* what follows the trees */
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

/* Takes the next line, as what comes before its first = and what comes after. */
static GpfSpan
take_entry(GpfSpan *rest, GpfSpan *value)
{
	GpfSpan line = gpf_take_line(rest);
	GpfSpan key = gpf_span_trim(gpf_take_until(&line, '='));

	*value = gpf_span_trim(line);
	return key;
}

void
gpf_lightgbm_read_section(GpfSpan *rest, const char *const *keys, GpfSpan *values)
{
	while (rest->length > 0)
	{
		GpfSpan value;
		GpfSpan key = take_entry(rest, &value);

		if (gpf_span_is(key, "Tree") || gpf_span_is(key, END_OF_TREES))
			return;
		for (size_t i = 0; keys[i] != NULL; i++)
		{
			if (gpf_span_is(key, keys[i]))
				values[i] = value;
		}
	}
}

__attribute__((noreturn)) static void
refuse_as_cut(const char *line)
{
	gpf_fail(GPF_BAD_FILE, GPF_HINT_TRUNCATED,
			 "the LightGBM file is truncated: it lacks the line \"%s\"", line);
}

/* A file cut between two trees would parse, and score wrongly. */
static void
survey(Model *model)
{
	GpfSpan rest = gpf_import_span(model->import);

	for (;;)
	{
		if (rest.length == 0)
			refuse_as_cut(END_OF_TREES);

		GpfSpan value;
		GpfSpan key = take_entry(&rest, &value);

		if (gpf_span_is(key, END_OF_TREES))
			break;
		model->n_trees += gpf_span_is(key, "Tree");
		model->has_linear_leaves |= gpf_span_is(key, "is_linear") && gpf_span_is(value, "1");
	}
	model->trailer = rest;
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

static void
begin_forest(Model *model)
{
	GpfSpan version = model->header[VERSION];

	if (!gpf_span_is(version, "v2") && !gpf_span_is(version, "v3") && !gpf_span_is(version, "v4"))
		gpf_fail(GPF_UNSUPPORTED, "Upgrade gpuforest, or save the model with LightGBM 4.",
				 "LightGBM file version \"%.*s\" is not supported", GPF_QUOTE(version));

	int64_t last_feature = header_int(model, MAX_FEATURE_IDX);
	GpfHead *head =
		gpf_builder_begin(model->import->builder, last_feature + (last_feature < INT64_MAX),
						  header_int(model, NUM_TREE_PER_ITERATION),
						  model->has_linear_leaves ? GPF_LINEAR_LEAVES : GPF_SCALAR_LEAVES);
	size_t n_declared = gpf_lightgbm_count(model->header[TREE_SIZES]);
	size_t n_rounds = model->n_trees / head->outputs.n_sums;

	if (model->n_trees % head->outputs.n_sums != 0 ||
		(n_declared > 0 && n_declared != model->n_trees))
		gpf_fail(
			GPF_BAD_FILE, GPF_HINT_DAMAGED,
			"the file is incomplete: its %zu trees are not the number that its header calls for",
			model->n_trees);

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

/* Only this tells that a constant feature was a category. The command line may give names here. */
static void
read_categorical_parameter(GpfHead *head, GpfSpan line)
{
	GpfSpan rest = gpf_span_tail(line, strlen(CATEGORICAL_PARAMETER));
	GpfSpan list = gpf_span_trim(gpf_take_until(&rest, ']'));
	int64_t column;

	while (list.length > 0)
	{
		GpfSpan item = gpf_take_until(&list, ',');

		if (!gpf_parse_int(item.start, item.length, &column))
			return;
		gpf_note_categorical(head, column);
	}
}

/*
 * A file cut after its trees may have lost the names of its categories. From v3 on, LightGBM goes
 * on to the parameters, and only Python adds to those. A file without tree_sizes is some other
 * program's, and may end with its trees.
 */
static void
read_trailer(const Model *model, const GpfSpan *infos)
{
	GpfSpan rest = gpf_span_trim(model->trailer);
	bool complete = gpf_span_is(model->header[VERSION], "v2") ||
					(rest.length == 0 && model->header[TREE_SIZES].start == NULL);

	while (rest.length > 0)
	{
		GpfSpan line = gpf_take_line(&rest);

		if (gpf_span_starts(line, PANDAS_LINE))
		{
			GpfSpan json = gpf_span_tail(line, strlen(PANDAS_LINE));
			const GpfJson *lists = gpf_parse_json(model->import->scratch, json.start, json.length);

			gpf_lightgbm_name_categories(model->import, lists, infos);
			return;
		}
		if (gpf_span_is(line, END_OF_PARAMETERS))
			complete = true;
		else if (gpf_span_starts(line, CATEGORICAL_PARAMETER))
			read_categorical_parameter(model->head, line);
		else if (complete && rest.length == 0 && line.length < strlen(PANDAS_LINE) &&
				 memcmp(line.start, PANDAS_LINE, line.length) == 0)
			refuse_as_cut(PANDAS_LINE);
	}
	if (!complete)
		refuse_as_cut(END_OF_PARAMETERS);
}

static void
read_lightgbm(GpfImport *import)
{
	Model model = {.import = import};
	GpfSpan rest = gpf_import_span(import);

	survey(&model);
	gpf_lightgbm_read_section(&rest, header_keys, model.header);
	begin_forest(&model);
	read_objective(&model);

	const GpfSpan *infos = read_features(&model);

	for (size_t t = 0; t < model.n_trees; t++)
		gpf_lightgbm_add_tree(import, &rest, (int64_t) (t % model.head->outputs.n_sums));
	read_trailer(&model, infos);
}

static bool
is_lightgbm(const GpfImport *import)
{
	GpfSpan opening = gpf_span_head(gpf_import_span(import), 256);

	return gpf_span_is(gpf_take_line(&opening), "tree");
}

const GpfFormat gpf_lightgbm_format = {is_lightgbm, read_lightgbm};
