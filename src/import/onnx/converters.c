/*
 * What each converter is known to lose before an ONNX file is written. Such a file is scored as it
 * stands, so the user is told, along with the route that is exact.
 */
#include <string.h>

#include "import/exact_hints.h"
#include "import/onnx/flow.h"

/* onnxmltools divides every LightGBM random forest by this. */
#define ASSUMED_TREES 100

static bool
has_node(const GpfOnnxGraph *graph, const char *name_part, const char *op_type_part)
{
	for (size_t i = 0; i < graph->n_nodes; i++)
		if (strstr(graph->nodes[i].name, name_part) != NULL &&
			strstr(graph->nodes[i].op_type, op_type_part) != NULL)
			return true;
	return false;
}

static bool
is_plain_regression(const GpfHead *head)
{
	return head->outputs.task == GPF_REGRESSION && head->outputs.link == GPF_LINK_IDENTITY;
}

static void
review_sklearn(GpfImport *import, const GpfOnnxGraph *graph, const GpfHead *head,
			   bool sends_missing_right)
{
	bool compares_float64 = strstr(graph->name, "HistGradient") != NULL;

	/* GradientBoosting takes no missing values, and HistGradientBoosting keeps its directions. */
	if (sends_missing_right && strstr(graph->name, "GradientBoosting") == NULL)
		gpf_notice(
			import, GPF_HINT_EXACT_SKLEARN,
			"this file sends every missing value right: skl2onnx loses the missing-value directions of scikit-learn forests");
	if (compares_float64 || !head->inputs.float32_input || has_node(graph, "", "Scaler"))
		gpf_notice(
			import, GPF_HINT_EXACT_SKLEARN,
			"this file does not round as scikit-learn does, so a value next to a threshold can take the other branch");
}

static void
review_lightgbm(GpfImport *import, const GpfOnnxGraph *graph, const GpfHead *head)
{
	if (has_node(graph, "", "Div") && head->trees.n_trees != ASSUMED_TREES)
		gpf_notice(import, GPF_HINT_EXACT_LIGHTGBM,
				   "onnxmltools divides a LightGBM random forest by %d, but this one has %u trees",
				   ASSUMED_TREES, head->trees.n_trees);
	gpf_notice(
		import, GPF_HINT_EXACT_LIGHTGBM,
		"onnxmltools rounds LightGBM's thresholds to float32 and loses its sigmoid parameter, so some scores can differ from LightGBM's");
}

static void
review_xgboost(GpfImport *import, const GpfForest *forest)
{
	const GpfHead *head = &forest->head;
	bool feeds_only_first = head->outputs.n_sums > 1 && head->trees.leaf_kind == GPF_SCALAR_LEAVES;

	for (uint32_t i = 0; i < head->trees.n_trees; i++)
		feeds_only_first &= forest->trees[i].sum == 0;
	if (feeds_only_first)
		gpf_fail(GPF_UNSUPPORTED, GPF_HINT_EXACT_XGBOOST,
				 "onnxmltools has given every tree to the first of the model's %u targets",
				 head->outputs.n_sums);
	if (is_plain_regression(head))
		gpf_notice(
			import, GPF_HINT_EXACT_XGBOOST,
			"if this is an XGBoost model with a link, such as reg:logistic, onnxmltools has lost the link");
}

static void
review_catboost(GpfImport *import, const GpfOnnxGraph *graph, const GpfHead *head)
{
	const char *parameters = gpf_onnx_metadata(import->scratch, graph, "params");

	if (is_plain_regression(head) && (strstr(parameters, "\"type\":\"Poisson\"") != NULL ||
									  strstr(parameters, "\"type\":\"Tweedie\"") != NULL))
		gpf_notice(
			import, GPF_HINT_EXACT_CATBOOST,
			"CatBoost leaves the link of this loss out of its ONNX files, so the scores are logarithms");
	if (head->outputs.link == GPF_LINK_SOFTMAX &&
		strstr(parameters, "\"type\":\"MultiClassOneVsAll\"") != NULL)
		gpf_notice(
			import, GPF_HINT_EXACT_CATBOOST,
			"CatBoost gives a one-vs-all model a softmax in its ONNX files, so the probabilities differ from its own");
}

void
gpf_onnx_review_conversion(GpfImport *import, const GpfOnnxGraph *graph, const GpfForest *forest,
						   bool sends_missing_right)
{
	if (has_node(graph, "Lgbm", "TreeEnsemble"))
		review_lightgbm(import, graph, &forest->head);
	else if (strcmp(graph->producer, "skl2onnx") == 0)
		review_sklearn(import, graph, &forest->head, sends_missing_right);
	else if (strcmp(graph->producer, "OnnxMLTools") == 0)
		review_xgboost(import, forest);
	else if (strcmp(graph->producer, "CatBoost") == 0)
		review_catboost(import, graph, &forest->head);
}
