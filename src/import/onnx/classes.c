/*
 * What a TreeEnsembleClassifier's scores mean. The operator does not say whether they are
 * probabilities or margins, nor, with two classes, whose they are, and releases of ONNX Runtime
 * guess differently. This follows what the training libraries meant.
 */
#include <math.h>

#include "import/exact_hints.h"
#include "import/onnx/ensemble.h"

/* Converters round each weight to float32. */
#define SHARE_TOLERANCE 1e-5

/* What the weights are like. A leaf's total is in units of one tree's share of an average. */
typedef struct Survey
{
	bool has_negative;
	bool has_first;
	bool has_others;
	bool has_base;
	double least_total;
	double most_total;
} Survey;

static Survey
survey_weights(const GpfOnnxEnsemble *ensemble)
{
	Survey survey = {.least_total = INFINITY, .most_total = -INFINITY};

	for (size_t i = 0; i < ensemble->n_weights; i++)
	{
		survey.has_negative |= ensemble->weights[i].value < 0;
		survey.has_first |= ensemble->weights[i].target == 0;
		survey.has_others |= ensemble->weights[i].target != 0;
	}
	for (size_t k = 0; k < ensemble->n_targets; k++)
		survey.has_base |= ensemble->base[k] != 0;
	for (size_t i = 0; i < ensemble->n_nodes; i++)
	{
		if (ensemble->nodes[i].mode != GPF_ONNX_LEAF)
			continue;

		double total =
			gpf_onnx_leaf_total(ensemble, &ensemble->nodes[i]) * (double) ensemble->n_trees;

		survey.least_total = fmin(survey.least_total, total);
		survey.most_total = fmax(survey.most_total, total);
	}
	return survey;
}

__attribute__((noreturn)) static void
refuse(const char *what)
{
	gpf_fail(GPF_UNSUPPORTED, GPF_HINT_EXACT_ANY,
			 "an ONNX classifier with %s is not supported: no library would score it as ONNX "
			 "Runtime does",
			 what);
}

/* Converters list the second class's score under the first class's id. */
static void
settle_lone_score(const GpfOnnxEnsemble *ensemble)
{
	if (ensemble->n_base_values == 2)
		refuse("one score and two base_values");
	if (ensemble->link == GPF_LINK_SOFTMAX)
		refuse("one score and the post_transform SOFTMAX");
}

/*
 * Keeps the second score if the first only mirrors it, or under a softmax, their difference. Two
 * raw margins, as from XGBoost's multi:softmax, are meant for a softmax too.
 */
static void
settle_two_scores(GpfOnnxEnsemble *ensemble, const Survey *survey)
{
	bool is_mirrored = survey->least_total == 0 && survey->most_total == 0 &&
					   ensemble->base[0] == -ensemble->base[1];
	bool is_softmax =
		ensemble->link == GPF_LINK_SOFTMAX || (ensemble->link == GPF_LINK_LOG_ODDS && !is_mirrored);

	if (!survey->has_first)
		refuse("weights for only the second of its two classes");
	if (ensemble->n_base_values == 1 && survey->has_base)
		refuse("two scores and one base value");
	if (!is_softmax && !is_mirrored && !ensemble->is_forest)
		refuse("two classes whose probabilities do not add up to 1");

	for (size_t i = 0; i < ensemble->n_weights; i++)
	{
		GpfOnnxWeight *weight = &ensemble->weights[i];

		if (weight->target == 0)
			weight->value = is_softmax ? -weight->value : 0;
		weight->target = 0;
	}
	ensemble->base[0] = ensemble->base[1] - (is_softmax ? ensemble->base[0] : 0);
	if (ensemble->link == GPF_LINK_SOFTMAX)
		ensemble->link = GPF_LINK_SIGMOID;
}

/*
 * Undoes the converter's division by the number of trees, rounding included, so that a pure leaf is
 * exactly 1 again and an even vote exactly a tie.
 */
static void
restore_shares(GpfOnnxEnsemble *ensemble)
{
	double share = (float) (1.0 / (double) ensemble->n_trees);

	for (size_t i = 0; i < ensemble->n_weights; i++)
		ensemble->weights[i].value /= share;
}

void
gpf_onnx_settle_classes(GpfOnnxEnsemble *ensemble)
{
	Survey survey = survey_weights(ensemble);
	bool is_binary = ensemble->n_targets == 2;
	bool has_lone_score = is_binary && !survey.has_others;

	if (ensemble->n_targets == 1)
		refuse("one class");
	if (is_binary && (ensemble->link == GPF_LINK_SOFTMAX_ZERO || ensemble->link == GPF_LINK_PROBIT))
		refuse("two classes and the post_transform SOFTMAX_ZERO or PROBIT");

	if (ensemble->link == GPF_LINK_IDENTITY && survey.has_negative)
		ensemble->link = GPF_LINK_LOG_ODDS;
	ensemble->is_forest = ensemble->link == GPF_LINK_IDENTITY && !survey.has_base &&
						  survey.most_total <= 1 + SHARE_TOLERANCE &&
						  (has_lone_score || survey.least_total >= 1 - SHARE_TOLERANCE);

	if (has_lone_score)
		settle_lone_score(ensemble);
	else if (is_binary)
		settle_two_scores(ensemble, &survey);
	if (is_binary)
		ensemble->n_targets = 1;
	if (ensemble->is_forest)
		restore_shares(ensemble);
}
