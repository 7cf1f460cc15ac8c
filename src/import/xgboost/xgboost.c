/*
 * Reads what XGBoost's save_model() writes, as JSON or UBJSON. Parameters and attributes are
 * strings there, which the document's accessors convert. A legacy binary file is made into that
 * JSON first.
 */
#include "import/xgboost/xgboost.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "import/binary.h"
#include "import/number.h"

#define NEWEST_KNOWN_MAJOR 3
#define NEWEST_KNOWN_MINOR 4

/* XGBoost's kRtEps. */
#define EPSILON 1e-6f

/* The types of integer category names run from here as i8, u8, i16, u16, i32, u32, i64, u64. */
#define FIRST_INTEGER_TYPE 9
#define LAST_INTEGER_TYPE 16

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

typedef struct Model
{
	GpfImport *import;
	GpfHead *head;
	int version;
	const GpfJson *learner;
	const GpfJson *parameters;
	const GpfJson *attributes; /* may be NULL */
	const GpfJson *estimator;  /* what a scikit-learn class saved; may be NULL */
	const GpfJson *booster;
	const GpfJson *ensemble;  /* the booster's "model" */
	const GpfJson *encodings; /* each feature's category names; may be NULL or empty */
	size_t n_trees;
	const GpfJson *trees;
	const int64_t *outputs; /* of each tree */
} Model;

static int64_t
int_or(const GpfJson *object, const char *key, int64_t otherwise)
{
	const GpfJson *value = gpf_find(object, key);

	return value != NULL ? gpf_int(value) : otherwise;
}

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
find_trees(Model *model)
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
	int64_t declared = int_or(gpf_find(model->ensemble, "gbtree_model_param"), "num_trees",
							  (int64_t) gpf_count(trees));

	gpf_expect_items(trees, (size_t) declared);
	model->n_trees = gpf_count(trees);
	model->trees = gpf_items(model->import->scratch, trees);
	model->outputs =
		gpf_ints(model->import->scratch, gpf_get(model->ensemble, "tree_info"), model->n_trees);
}

static void
read_objective(const Model *model)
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
read_base_scores(const Model *model)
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
base_margin(const Model *model, const float *scores, uint32_t k)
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
read_base(const Model *model)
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

/* UBJSON has no wide unsigned integers, so they come as signed ones of the same width. */
static void
read_integer_names(const Model *model, GpfFeature *feature, const GpfJson *encoding)
{
	int64_t type = gpf_int(gpf_get(encoding, "type"));

	if (type < FIRST_INTEGER_TYPE || type > LAST_INTEGER_TYPE)
		gpf_fail(GPF_UNSUPPORTED, "Train with categories that are strings or integers.",
				 "category names of type %" PRId64 " are not supported", type);

	GpfArena *arena = &model->head->arena;
	size_t count = gpf_count(gpf_get(encoding, "values"));
	const int64_t *values = gpf_ints(model->import->scratch, gpf_get(encoding, "values"), count);
	bool is_unsigned = (type - FIRST_INTEGER_TYPE) % 2 == 1;
	uint64_t mask = UINT64_MAX >> (64 - (8 << (type - FIRST_INTEGER_TYPE) / 2));
	const char **names = GPF_NEW(arena, const char *, count);

	for (size_t i = 0; i < count; i++)
	{
		char name[GPF_NUMBER_BYTES];
		int length = is_unsigned
						 ? snprintf(name, sizeof(name), "%" PRIu64, (uint64_t) values[i] & mask)
						 : snprintf(name, sizeof(name), "%" PRId64, values[i]);

		gpf_check_cancel();
		names[i] = gpf_copy_text(arena, name, (size_t) length);
	}
	gpf_set_categories(feature, names, count, true);
}

/*
 * Returns false if the names cannot be trusted. From pandas, 3.1 to 3.3 counted characters in place
 * of bytes, which shifts every name after one that is not ASCII, perhaps onto a neighbour's.
 * Nothing in the file shows whether that happened.
 */
static bool
read_string_names(const Model *model, GpfFeature *feature, const GpfJson *encoding)
{
	GpfArena *scratch = model->import->scratch;
	size_t n_bytes = gpf_count(gpf_get(encoding, "values"));
	size_t n_names = gpf_count(gpf_get(encoding, "offsets")) - 1;
	const int64_t *bytes = gpf_ints(scratch, gpf_get(encoding, "values"), n_bytes);
	const int64_t *offsets = gpf_ints(scratch, gpf_get(encoding, "offsets"), n_names + 1);
	const char **names = GPF_NEW(&model->head->arena, const char *, n_names);
	char *text = GPF_NEW(scratch, char, n_bytes);

	for (size_t i = 0; i < n_bytes; i++)
	{
		text[i] = (char) bytes[i];
		if ((bytes[i] & 0x80) != 0 && model->version < GPF_XGBOOST(3, 4, 0))
			return false;
	}
	for (size_t i = 0; i < n_names; i++)
	{
		if (offsets[i] < 0 || offsets[i] > offsets[i + 1] || (size_t) offsets[i + 1] > n_bytes)
			gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the offsets of the category names are wrong");

		size_t length = (size_t) (offsets[i + 1] - offsets[i]);

		gpf_check_cancel();
		names[i] = gpf_copy_text(&model->head->arena, text + offsets[i], length);
		if (!gpf_is_text(names[i], length))
			return false;
	}
	gpf_set_categories(feature, names, n_names, false);
	return true;
}

static void
read_category_names(const Model *model, const GpfJson *list)
{
	gpf_expect_items(list, model->head->inputs.n_features);

	const GpfJson *encodings = gpf_items(model->import->scratch, list);

	for (uint32_t i = 0; i < model->head->inputs.n_features; i++)
	{
		GpfFeature *feature = &model->head->inputs.features[i];
		const GpfJson *offsets = gpf_find(&encodings[i], "offsets");

		if (offsets == NULL && gpf_count(gpf_find(&encodings[i], "values")) > 0)
			read_integer_names(model, feature, &encodings[i]);
		else if (gpf_count(offsets) > 1 && !read_string_names(model, feature, &encodings[i]))
			gpf_notice(
				model->import, "Pass its categories as codes, or train with XGBoost 3.4.",
				"the category names of feature \"%s\" are left out, since XGBoost before 3.4 "
				"damages names that are not ASCII",
				feature->name != NULL ? feature->name : "?");
	}
}

static void
read_features(const Model *model)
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
		read_category_names(model, model->encodings);
}

/* Before 2.0, the scikit-learn classes saved these with the model, and predicted with them. */
static void
read_estimator(Model *model)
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

/* Before 1.6, num_parallel_tree shows only in the order of the trees, or in best_ntree_limit. */
static int64_t
count_parallel_trees(const Model *model, int64_t best_iteration)
{
	int64_t count = int_or(gpf_find(model->ensemble, "gbtree_model_param"), "num_parallel_tree", 0);

	if (count > 0)
		return count;
	if (model->head->outputs.n_sums > 1)
	{
		while ((size_t) count < model->n_trees && model->outputs[count] == 0)
			count++;
		return count;
	}

	count = int_or(model->attributes, "best_ntree_limit",
				   int_or(model->estimator, "best_ntree_limit", 0));
	if (count == 0)
		count = int_or(model->attributes, "best_ntreelimit", 0);
	if (count > 0)
		return count / (best_iteration + 1);
	if (model->import->options->best_trees_only == GPF_YES)
		gpf_notice(model->import, "If num_parallel_tree was set, train with only the best rounds.",
				   "the file does not say how many trees a round has: taking it to be one");
	return 1;
}

/* The trees of rounds 0 to best_iteration. A sliced model may have fewer rounds than that. */
static size_t
count_best_trees(const Model *model, int64_t best_iteration)
{
	const GpfJson *list = gpf_find(model->ensemble, "iteration_indptr");
	size_t n_starts = gpf_count(list);
	double count = (double) model->n_trees;

	if (best_iteration < 0 || best_iteration >= GPF_MAX_TREES)
		count = 0;
	else if (n_starts == 0)
		count =
			(double) (best_iteration + 1) * (double) count_parallel_trees(model, best_iteration) *
			(model->head->trees.leaf_kind == GPF_VECTOR_LEAVES ? 1 : model->head->outputs.n_sums);
	else if ((size_t) best_iteration + 1 < n_starts)
		count = (double) gpf_ints(model->import->scratch, list, n_starts)[best_iteration + 1];

	if (count < 1)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "best_iteration %" PRId64 " does not fit the trees", best_iteration);
	return (size_t) fmin(count, (double) model->n_trees);
}

/*
 * What saved the file, if that stops at the best round after early stopping, or else NULL. Python's
 * Booster does not stop. R does, but from 2.0 its files look just like Booster's.
 */
static const char *
stops_at_best(const Model *model)
{
	if (gpf_find(model->attributes, "scikit_learn") != NULL)
		return "XGBoost's scikit-learn classes do";
	return gpf_find(model->attributes, "best_ntreelimit") != NULL ? "R's predict() does" : NULL;
}

static size_t
count_trees_to_use(const Model *model)
{
	const GpfJson *best_iteration = gpf_find(model->attributes, "best_iteration");
	GpfChoice choice = model->import->options->best_trees_only;

	model->import->has_best_iteration = best_iteration != NULL;
	if (best_iteration == NULL || choice == GPF_NO)
		return model->n_trees;

	size_t n_best = count_best_trees(model, gpf_int(best_iteration));

	if (choice == GPF_YES || n_best == model->n_trees)
		return n_best;
	if (stops_at_best(model) != NULL)
	{
		gpf_notice(model->import, "Load it with trees => 'all' to score as Booster.predict() does.",
				   "training stopped early: using the best %zu of %zu trees, as %s", n_best,
				   model->n_trees, stops_at_best(model));
		return n_best;
	}
	gpf_notice(
		model->import,
		"Load it with trees => 'best' to score as R's predict() and the scikit-learn classes do.",
		"training stopped early: using all %zu trees, as Booster.predict() does, though the best "
		"iteration has %zu, which is where R's predict() stops",
		model->n_trees, n_best);
	return model->n_trees;
}

static void
add_trees(const Model *model)
{
	const GpfJson *drops = gpf_find(model->booster, "weight_drop");
	const float *weights = NULL;
	size_t count = count_trees_to_use(model);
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
begin_forest(Model *model)
{
	int64_t n_classes = int_or(model->parameters, "num_class", 0);
	int64_t n_targets = int_or(model->parameters, "num_target", 1);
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
	Model model = {.import = import, .learner = gpf_get(import->document, "learner")};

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
