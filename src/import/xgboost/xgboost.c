/*
 * Reads what XGBoost's save_model() writes, as JSON or UBJSON. Parameters and attributes are
 * strings there, which the document's accessors convert. A legacy binary file is made into that
 * JSON first.
 */
#include "import/xgboost/xgboost.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "import/binary.h"

#define NEWEST_KNOWN_MAJOR 3
#define NEWEST_KNOWN_MINOR 4

/* XGBoost's kRtEps. */
#define EPSILON 1e-6f

typedef struct Objective
{
	const char *name;
	GpfTask task;
	GpfLink link;
} Objective;

static const Objective objectives[] = {
	{"reg:squarederror", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"reg:linear", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"reg:squaredlogerror", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"reg:pseudohubererror", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"reg:absoluteerror", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"reg:quantileerror", GPF_REGRESSION, GPF_LINK_SORTED},
	{"reg:expectileerror", GPF_REGRESSION, GPF_LINK_EXPECTILES},
	{"reg:logistic", GPF_REGRESSION, GPF_LINK_SIGMOID},
	{"reg:gamma", GPF_REGRESSION, GPF_LINK_EXP},
	{"reg:tweedie", GPF_REGRESSION, GPF_LINK_EXP},
	{"count:poisson", GPF_REGRESSION, GPF_LINK_EXP},
	{"binary:logistic", GPF_BINARY, GPF_LINK_SIGMOID},
	{"binary:logitraw", GPF_BINARY, GPF_LINK_LOG_ODDS},
	{"binary:hinge", GPF_BINARY, GPF_LINK_HINGE},
	{"multi:softprob", GPF_MULTICLASS, GPF_LINK_SOFTMAX},
	{"multi:softmax", GPF_MULTICLASS, GPF_LINK_ARGMAX},
	{"rank:ndcg", GPF_RANKING, GPF_LINK_IDENTITY},
	{"rank:map", GPF_RANKING, GPF_LINK_IDENTITY},
	{"rank:pairwise", GPF_RANKING, GPF_LINK_IDENTITY},
	{"survival:cox", GPF_SURVIVAL, GPF_LINK_EXP},
	{"survival:aft", GPF_SURVIVAL, GPF_LINK_EXP},
};

static int
read_version(GpfImport *import)
{
	const int64_t *parts = gpf_ints(import->scratch, gpf_get(import->document, "version"), 3);

	if ((uint64_t) parts[0] > NEWEST_KNOWN_MAJOR || (uint64_t) parts[1] > 999 ||
		(uint64_t) parts[2] > 999)
		gpf_fail(GPF_UNSUPPORTED, "Upgrade gpuforest, or train with XGBoost 3.4 or older.",
				 "XGBoost version %" PRId64 ".%" PRId64 " is not supported", parts[0], parts[1]);
	if (parts[0] == NEWEST_KNOWN_MAJOR && parts[1] > NEWEST_KNOWN_MINOR)
		gpf_notice(import, "Compare some scores with the library's own; gpuforest.deploy() does.",
				   "the file is from XGBoost %d.%d, and is read by the rules of %d.%d",
				   (int) parts[0], (int) parts[1], NEWEST_KNOWN_MAJOR, NEWEST_KNOWN_MINOR);
	return (int) GPF_XGBOOST(parts[0], parts[1], parts[2]);
}

static void
find_trees(GpfXgboostModel *model)
{
	const char *name = gpf_string(gpf_get(model->booster, "name"));
	bool wraps_gbtree = strcmp(name, "dart") == 0;

	if (!wraps_gbtree && strcmp(name, "gbtree") != 0)
		gpf_fail(GPF_UNSUPPORTED, "Only tree boosters can be imported: train with gbtree or dart.",
				 "XGBoost booster \"%s\" is not supported", name);
	model->ensemble =
		gpf_find(wraps_gbtree ? gpf_get(model->booster, "gbtree") : model->booster, "model");
	if (model->ensemble == NULL)
		gpf_fail(GPF_BAD_FILE, "Save the model with save_model('model.json').",
				 "the file has no trees: it is XGBoost's configuration, from save_config");

	const GpfJson *trees = gpf_get(model->ensemble, "trees");
	int64_t declared = gpf_int_or(gpf_find(model->ensemble, "gbtree_model_param"), "num_trees",
								  (int64_t) gpf_count(trees));

	gpf_expect_items(trees, (size_t) declared);
	model->n_trees = gpf_count(trees);
	model->trees = gpf_items(model->import->scratch, trees);
	model->outputs =
		gpf_ints(model->import->scratch, gpf_get(model->ensemble, "tree_info"), model->n_trees);
}

static void
read_objective(const GpfXgboostModel *model)
{
	const char *name = gpf_string(gpf_get(gpf_get(model->learner, "objective"), "name"));
	GpfHead *head = model->head;

	for (size_t i = 0; i < sizeof(objectives) / sizeof(*objectives); i++)
	{
		if (strcmp(name, objectives[i].name) != 0)
			continue;
		head->outputs.task = objectives[i].task;
		head->outputs.link = objectives[i].link;
		if (head->outputs.task == GPF_BINARY && head->outputs.n_sums > 1)
			head->outputs.task = GPF_MULTILABEL;
		if (head->outputs.link == GPF_LINK_SORTED &&
			(model->version < GPF_XGBOOST(3, 4, 0) || head->outputs.n_sums == 1))
			head->outputs.link = GPF_LINK_IDENTITY;
		return;
	}
	gpf_fail(GPF_UNSUPPORTED, "Upgrade gpuforest, or train with another objective.",
			 "XGBoost objective \"%s\" is not supported", name);
}

/* One number, or from 3.1 a list in brackets, inside a string. */
static const float *
read_base_scores(const GpfXgboostModel *model)
{
	GpfArena *scratch = model->import->scratch;
	const GpfJson *value = gpf_get(model->parameters, "base_score");
	float *scores = GPF_NEW(scratch, float, model->head->outputs.n_sums);

	if (value->type == GPF_STRING && gpf_string(value)[0] == '[')
	{
		GpfJson *list = GPF_NEW(scratch, GpfJson, 1);

		*list = *gpf_parse_json(scratch, gpf_string(value), strlen(gpf_string(value)));
		list->key = value->key;
		value = list;
	}
	if (value->type == GPF_ARRAY && gpf_count(value) != 1)
		return gpf_floats(scratch, value, model->head->outputs.n_sums);

	scores[0] = value->type == GPF_ARRAY ? gpf_floats(scratch, value, 1)[0] : gpf_float(value);
	for (uint32_t k = 1; k < model->head->outputs.n_sums; k++)
		scores[k] = scores[0];
	return scores;
}

/*
 * From 1.0 the file has base scores as outputs. They go back through the link in float32, as in
 * XGBoost.
 */
static double
base_margin(const GpfXgboostModel *model, const float *scores, uint32_t k)
{
	GpfLink link = model->head->outputs.link;
	float score = scores[k];

	if (model->version == GPF_XGBOOST(0, 0, 0))
		return score;
	if (link == GPF_LINK_SIGMOID && model->version >= GPF_XGBOOST(3, 2, 0) && !isnan(score))
		score = fminf(fmaxf(score, EPSILON), 1 - EPSILON);
	if (link == GPF_LINK_SIGMOID ||
		(link == GPF_LINK_LOG_ODDS && model->version <= GPF_XGBOOST(1, 3, 0)))
		return -logf(1 / score - 1);
	if (link == GPF_LINK_EXP)
		return logf(score);
	if (link == GPF_LINK_EXPECTILES && k > 0)
	{
		double gap = fmaxf(score - scores[k - 1] - EPSILON, EPSILON);

		/* ln(e^gap - 1), in a form that does not overflow. */
		return (float) (gap + log(-expm1(-gap)));
	}
	return score;
}

static void
read_base(const GpfXgboostModel *model)
{
	const float *scores = read_base_scores(model);

	for (uint32_t k = 0; k < model->head->outputs.n_sums; k++)
	{
		model->head->outputs.base[k] = base_margin(model, scores, k);
		if (!isfinite(model->head->outputs.base[k]))
			gpf_fail(GPF_UNSUPPORTED, "Check the training labels, or train with a base_score.",
					 "the base_score is outside the range of the objective");
	}
}

static void
read_features(const GpfXgboostModel *model)
{
	const GpfJson *list = gpf_find(model->learner, "feature_types");
	const GpfJson *types = gpf_items(model->import->scratch, list);

	gpf_name_features(model->import, gpf_find(model->learner, "feature_names"));
	for (size_t i = 0; i < gpf_count(list); i++)
	{
		if (strcmp(gpf_string(&types[i]), "c") == 0)
			gpf_note_categorical(model->head, (int64_t) i);
	}
	if (gpf_count(model->encodings) > 0)
		gpf_xgboost_read_category_names(model);
}

/* Before 2.0, the scikit-learn classes saved these with the model, and predicted with them. */
static void
read_estimator(GpfXgboostModel *model)
{
	const GpfJson *attribute = gpf_find(model->attributes, "scikit_learn");
	GpfHead *head = model->head;

	if (attribute == NULL || gpf_string(attribute)[0] != '{')
		return;

	model->estimator = gpf_parse_string(model->import->scratch, attribute);

	const GpfJson *missing = gpf_find(model->estimator, "missing");
	const GpfJson *classes = gpf_find(model->estimator, "classes_");

	if (missing != NULL)
		head->inputs.missing_value = gpf_float(missing);
	if ((head->outputs.task == GPF_BINARY && gpf_count(classes) == 2) ||
		(head->outputs.task == GPF_MULTICLASS && gpf_count(classes) == head->outputs.n_sums))
		gpf_name_classes(model->import, classes);
}

static void
add_trees(const GpfXgboostModel *model)
{
	const GpfJson *drops = gpf_find(model->booster, "weight_drop");
	const float *weights = NULL;
	size_t count = gpf_xgboost_count_trees_to_use(model);
	uint8_t *tests = GPF_NEW(model->import->scratch, uint8_t, model->head->inputs.n_features);

	/* Dart's weights moved in 3.4. */
	if (drops == NULL)
		drops = gpf_find(model->ensemble, "weight_drop");
	if (gpf_count(drops) > 0)
		weights = gpf_floats(model->import->scratch, drops, model->n_trees);
	for (size_t t = 0; t < count; t++)
		gpf_xgboost_add_tree(model->import, &model->trees[t], model->version, model->outputs[t],
							 weights != NULL ? weights[t] : 1, tests);
	gpf_xgboost_review_sparsity(model->import, &model->head->inputs, tests);
}

static void
begin_forest(GpfXgboostModel *model)
{
	int64_t n_classes = gpf_int_or(model->parameters, "num_class", 0);
	int64_t n_targets = gpf_int_or(model->parameters, "num_target", 1);
	int64_t n_outputs = n_classes > n_targets ? n_classes : n_targets;
	bool vectors = gpf_xgboost_leaf_width(&model->trees[0]) > 1;

	model->head = gpf_builder_begin(
		model->import->builder, gpf_int(gpf_get(model->parameters, "num_feature")),
		n_outputs > 1 ? n_outputs : 1, vectors ? GPF_VECTOR_LEAVES : GPF_SCALAR_LEAVES);
	model->head->library = "xgboost";
	model->head->inputs.float32_input = true;
}

static void
read_xgboost(GpfImport *import)
{
	GpfXgboostModel model = {.import = import, .learner = gpf_get(import->document, "learner")};

	model.booster = gpf_get(model.learner, "gradient_booster");
	find_trees(&model);
	if (model.n_trees == 0)
		return;
	model.version = read_version(import);
	model.parameters = gpf_get(model.learner, "learner_model_param");
	model.attributes = gpf_find(model.learner, "attributes");
	model.encodings = gpf_find(gpf_find(model.ensemble, "cats"), "enc");

	begin_forest(&model);
	read_objective(&model);
	read_base(&model);
	read_features(&model);
	read_estimator(&model);
	add_trees(&model);
	if (gpf_count(model.encodings) == 0)
		gpf_xgboost_review_codes(import, &model.head->inputs);
}

static bool
is_xgboost(const GpfImport *import)
{
	return gpf_find(import->document, "learner") != NULL;
}

static void
read_legacy(GpfImport *import)
{
	import->document =
		gpf_parse_legacy_xgboost(import->scratch, (const char *) import->bytes, import->size);

	/* A snapshot's configuration changes no score, and is parsed only to notice a cut. */
	gpf_parse_string(import->scratch, gpf_find(import->document, "config"));
	read_xgboost(import);
}

static bool
is_legacy(const GpfImport *import)
{
	return gpf_is_legacy_xgboost((const char *) import->bytes, import->size);
}

const GpfFormat gpf_xgboost_format = {is_xgboost, read_xgboost};
const GpfFormat gpf_legacy_xgboost_format = {is_legacy, read_legacy};
