/*
 * What a CatBoost model's sums mean: its loss function, classes, scale and bias.
 */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "import/catboost/catboost.h"

/* Far more than anyone trains with. They are compared in pairs. */
#define MOST_CTR_SETTINGS 64

#define HINT_CBM "Save the model with save_model('model.cbm'), which keeps them all."

typedef struct Loss
{
	const char *name;
	GpfTask task;
	GpfLink link; /* as predict_proba(), or a regressor's predict(), applies it */
} Loss;

static const Loss losses[] = {
	{"Logloss", GPF_BINARY, GPF_LINK_SIGMOID},
	{"CrossEntropy", GPF_BINARY, GPF_LINK_SIGMOID},
	{"Focal", GPF_BINARY, GPF_LINK_SIGMOID},
	{"MultiClass", GPF_MULTICLASS, GPF_LINK_SOFTMAX},
	{"MultiClassOneVsAll", GPF_MULTICLASS, GPF_LINK_SIGMOID},
	{"MultiLogloss", GPF_MULTILABEL, GPF_LINK_SIGMOID},
	{"MultiCrossEntropy", GPF_MULTILABEL, GPF_LINK_SIGMOID},
	{"Poisson", GPF_REGRESSION, GPF_LINK_EXP},
	{"Tweedie", GPF_REGRESSION, GPF_LINK_EXP},
	{"RMSEWithUncertainty", GPF_REGRESSION, GPF_LINK_MEAN_VARIANCE},
	{"RMSE", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"RMSPE", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"MAE", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"MAPE", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"Quantile", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"MultiQuantile", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"LogLinQuantile", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"Expectile", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"Lq", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"Huber", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"LogCosh", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"MultiRMSE", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"MultiRMSEWithMissingValues", GPF_REGRESSION, GPF_LINK_IDENTITY},
	{"Cox", GPF_SURVIVAL, GPF_LINK_IDENTITY},
	{"SurvivalAft", GPF_SURVIVAL, GPF_LINK_IDENTITY},
	{"PairLogit", GPF_RANKING, GPF_LINK_IDENTITY},
	{"PairLogitPairwise", GPF_RANKING, GPF_LINK_IDENTITY},
	{"YetiRank", GPF_RANKING, GPF_LINK_IDENTITY},
	{"YetiRankPairwise", GPF_RANKING, GPF_LINK_IDENTITY},
	{"LambdaMart", GPF_RANKING, GPF_LINK_IDENTITY},
	{"StochasticFilter", GPF_RANKING, GPF_LINK_IDENTITY},
	{"StochasticRank", GPF_RANKING, GPF_LINK_IDENTITY},
	{"QueryRMSE", GPF_RANKING, GPF_LINK_IDENTITY},
	{"QuerySoftMax", GPF_RANKING, GPF_LINK_IDENTITY},
	{"QueryCrossEntropy", GPF_RANKING, GPF_LINK_IDENTITY},
	{"GroupQuantile", GPF_RANKING, GPF_LINK_IDENTITY},
};

/* An object of model_info. A .cbm file, and the JSON of some releases, has it as a string. */
static const GpfJson *
find_info(GpfImport *import, const char *key)
{
	return gpf_parse_string(import->scratch,
							gpf_find(gpf_find(import->document, "model_info"), key));
}

/* "" for a sum of models, which may have none. */
static const char *
loss_name(GpfImport *import)
{
	const GpfJson *function = find_info(import, "loss_function");

	if (function == NULL)
		function = gpf_find(find_info(import, "params"), "loss_function");
	if (function == NULL)
		return "";
	if (function->type != GPF_STRING)
		return gpf_string(gpf_get(function, "type"));

	/* The first releases have it as it was given, such as "Quantile:alpha=0.9". */
	const char *text = gpf_string(function);

	return gpf_copy_text(import->scratch, text, strcspn(text, ":"));
}

static Loss
find_loss(GpfImport *import, bool has_classes, size_t width)
{
	const char *name = loss_name(import);
	bool is_custom = name[0] == '\0' || strstr(name, "User") != NULL;

	/* Such a loss has no link of its own: the Python class that holds the model supplies one. */
	if (is_custom && has_classes)
		name = width == 1 ? "Logloss" : "MultiClass";
	else if (is_custom)
	{
		name = "RMSE";
		gpf_notice(
			import, "If it is a binary classifier, 1 / (1 + exp(-score)) is the probability.",
			"this CatBoost model names no built-in loss function, so its scores are raw margins");
	}

	for (size_t i = 0; i < sizeof(losses) / sizeof(*losses); i++)
		if (strcmp(losses[i].name, name) == 0)
			return losses[i];
	gpf_fail(GPF_UNSUPPORTED, "Train with another loss function, or upgrade gpuforest.",
			 "CatBoost's loss function \"%s\" is not supported", name);
}

static bool
agree(const GpfJson *first, const GpfJson *second, const char *key)
{
	return strcmp(gpf_string(gpf_get(first, key)), gpf_string(gpf_get(second, key))) == 0;
}

/* Whether a list of CTR settings has one type twice, with the target cut in different ways. */
static bool
cuts_target_twice(GpfImport *import, const GpfJson *list)
{
	size_t count = gpf_count(list) < MOST_CTR_SETTINGS ? gpf_count(list) : MOST_CTR_SETTINGS;
	const GpfJson *settings = count > 0 ? gpf_items(import->scratch, list) : NULL;

	for (size_t i = 0; i < count; i++)
	{
		for (size_t j = 0; j < i; j++)
		{
			const GpfJson *first = gpf_find(&settings[i], "target_binarization");
			const GpfJson *second = gpf_find(&settings[j], "target_binarization");

			if (first != NULL && second != NULL && agree(&settings[i], &settings[j], "ctr_type") &&
				(!agree(first, second, "border_type") ||
				 gpf_int(gpf_get(first, "border_count")) !=
					 gpf_int(gpf_get(second, "border_count"))))
				return true;
		}
	}
	return false;
}

void
gpf_catboost_check_target_tables(GpfImport *import)
{
	static const char *const multi_target[] = {"MultiRMSE",	   "MultiRMSEWithMissingValues",
											   "MultiLogloss", "MultiCrossEntropy",
											   "SurvivalAft",  "PythonUserDefinedMultiTarget"};
	const char *loss = loss_name(import);
	const GpfJson *settings = gpf_find(find_info(import, "params"), "cat_feature_params");
	const GpfJson *per_feature = gpf_find(settings, "per_feature_ctrs");
	bool is_cut_twice = cuts_target_twice(import, gpf_find(settings, "simple_ctrs")) ||
						cuts_target_twice(import, gpf_find(settings, "combinations_ctrs"));

	for (size_t i = 0; i < sizeof(multi_target) / sizeof(*multi_target); i++)
		if (strcmp(loss, multi_target[i]) == 0)
			gpf_fail(
				GPF_UNSUPPORTED, HINT_CBM,
				"CTRs are not supported with the loss %s: CatBoost's JSON keeps the statistics of only one target",
				loss);

	for (size_t i = 0; i < gpf_count(per_feature); i++)
		is_cut_twice |= cuts_target_twice(import, &gpf_members(per_feature)[i]);
	if (is_cut_twice)
		gpf_fail(
			GPF_UNSUPPORTED, HINT_CBM,
			"CTRs of one type with different target borders are not supported: CatBoost's JSON keeps the statistics of only one");
}

/* The classes that a user declared, of which training may have seen only some; otherwise 0. */
static int64_t
count_declared_classes(const GpfJson *classes)
{
	const GpfJson *count = gpf_find(classes, "classes_count");

	if (count != NULL && gpf_int(count) > 0)
		return gpf_int(count);
	return (int64_t) gpf_count(gpf_find(classes, "class_names"));
}

static void
map_seen_classes(GpfImport *import, GpfHead *head, const GpfJson *classes, uint32_t *sum_of,
				 size_t width)
{
	const int64_t *seen = gpf_ints(import->scratch, gpf_get(classes, "class_to_label"), width);

	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		head->outputs.base[k] = -INFINITY;
	for (size_t i = 0; i < width; i++)
	{
		if (seen[i] < 0 || seen[i] >= head->outputs.n_sums || head->outputs.base[seen[i]] == 0)
			gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
					 "class %" PRId64 " of \"class_to_label\" is repeated or out of range",
					 seen[i]);
		sum_of[i] = (uint32_t) seen[i];
		head->outputs.base[seen[i]] = 0;
	}
}

/* Older releases list the labels among the parameters, or have only the numbers that they saw. */
static void
read_labels(GpfImport *import, GpfHead *head, const GpfJson *classes)
{
	size_t count = head->outputs.task == GPF_BINARY ? 2 : head->outputs.n_sums;
	const GpfJson *names = gpf_find(classes, "class_names");
	const GpfJson *threshold =
		gpf_find(gpf_find(import->document, "model_info"), "binclass_probability_threshold");

	if (head->outputs.task == GPF_BINARY && threshold != NULL)
		head->outputs.class_threshold = gpf_double(threshold);
	if (classes == NULL)
		names = gpf_find(gpf_find(find_info(import, "params"), "data_processing_options"),
						 "class_names");
	else if (head->outputs.task == GPF_MULTICLASS && count_declared_classes(classes) == 0)
		names = gpf_find(classes, "class_to_label");
	if (gpf_count(names) == count)
		gpf_name_classes(import, names);
}

/* The bias is one number in old files, and may be an empty list. */
static void
read_scale_and_bias(GpfImport *import, GpfHead *head, const uint32_t *sum_of, size_t width)
{
	const GpfJson *pair = gpf_find(import->document, "scale_and_bias");

	if (pair == NULL)
		return;
	gpf_expect_items(pair, 2);

	const GpfJson *items = gpf_items(import->scratch, pair);
	const GpfJson *bias = &items[1];

	head->outputs.scale = gpf_double(&items[0]);
	if (bias->type != GPF_NUMBER && gpf_count(bias) == 0)
		return;

	const double *biases =
		bias->type != GPF_NUMBER ? gpf_doubles(import->scratch, bias, width) : NULL;

	for (size_t i = 0; i < width; i++)
		head->outputs.base[sum_of[i]] = biases != NULL ? biases[i] : gpf_double(bias);
}

uint32_t *
gpf_catboost_begin(GpfImport *import, size_t n_features, size_t width)
{
	const GpfJson *classes = find_info(import, "class_params");

	if (classes == NULL)
		classes = find_info(import, "multiclass_params");
	if (width == 0)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the first tree lacks some of its leaf values");

	Loss loss = find_loss(import, classes != NULL, width);
	int64_t n_declared = loss.task == GPF_MULTICLASS ? count_declared_classes(classes) : 0;
	int64_t n_sums = n_declared > 0 ? n_declared : (int64_t) width;
	GpfHead *head = gpf_builder_begin(import->builder, (int64_t) n_features, n_sums,
									  n_sums > 1 ? GPF_VECTOR_LEAVES : GPF_SCALAR_LEAVES);
	uint32_t *sum_of = GPF_NEW(import->scratch, uint32_t, width);

	head->library = "catboost";
	head->inputs.float32_input = true;
	head->inputs.unknown_is_missing = true;
	head->outputs.task = loss.task;
	head->outputs.link = loss.link;

	for (size_t i = 0; i < width; i++)
		sum_of[i] = (uint32_t) i;
	if (n_declared > 0)
		map_seen_classes(import, head, classes, sum_of, width);
	if (loss.task == GPF_BINARY || loss.task == GPF_MULTICLASS)
		read_labels(import, head, classes);
	read_scale_and_bias(import, head, sum_of, width);
	return sum_of;
}
