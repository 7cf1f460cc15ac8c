/*
 * The ONNX operators that can be followed, and what each makes of its inputs. Arithmetic is in
 * arithmetic.c and preparation.c; these only select, rename and rearrange.
 */
#include <string.h>

#include "import/exact_hints.h"
#include "import/onnx/flow.h"

#define ML GPF_ONNX_ML
#define ANY SIZE_MAX

void *
gpf_flow_alloc(GpfImport *import, size_t count, size_t size)
{
	gpf_builder_spend(import->builder, count, size, "operators");
	return gpf_alloc(import->scratch, count, size);
}

GpfFlow *
gpf_flow_copy(GpfImport *import, const GpfFlow *flow)
{
	return memcpy(gpf_flow_alloc(import, 1, sizeof(*flow)), flow, sizeof(*flow));
}

static int64_t
setting(const GpfFlowStep *step, const char *name, int64_t otherwise)
{
	return gpf_onnx_setting(step->import->scratch, step->node, name, otherwise);
}

/* Whether an operator works along each row, not across rows. */
static bool
is_along_rows(const GpfFlowStep *step, int64_t default_axis)
{
	int64_t axis = setting(step, "axis", default_axis);

	return axis == 1 || axis == -1;
}

/* Whether Gather or Concat works on the last axis of features, and so on their columns. */
static bool
is_along_columns(const GpfFlowStep *step)
{
	int64_t axis = setting(step, "axis", 0);

	return axis == -1 || axis == (step->inputs[0]->n_groups > 0 ? 2 : 1);
}

static size_t
column_count(const GpfFlow *flow)
{
	return flow->has_classes && flow->width == 1 ? 2 : flow->width;
}

static const GpfFlow *
scores_of(const GpfFlowStep *step, GpfOnnxEnsemble *(*read)(GpfImport *, const GpfOnnxNode *) )
{
	const GpfFlow *input = step->inputs[0];

	if (input->kind != GPF_FLOW_FEATURES)
		return NULL;

	GpfOnnxEnsemble *ensemble = read(step->import, step->node);
	GpfFlowTerm *term = gpf_flow_alloc(step->import, 1, sizeof(*term));
	GpfFlow scores = {
		.kind = GPF_FLOW_SCORES,
		.type = input->type == GPF_ONNX_DOUBLE ? GPF_ONNX_DOUBLE : GPF_ONNX_FLOAT,
		.width = ensemble->n_targets,
		.terms = term,
		.n_terms = 1,
		.base = ensemble->base,
		.link = ensemble->link,
		.output_scale = 1,
		.has_classes = ensemble->labels != NULL,
		.labels = ensemble->labels,
	};

	*term = (GpfFlowTerm){ensemble, input, 1, NULL};
	if (ensemble->is_averaged && ensemble->n_trees > 0)
		term->weight /= (double) ensemble->n_trees;
	return gpf_flow_copy(step->import, &scores);
}

static const GpfFlow *
regressor(const GpfFlowStep *step)
{
	return scores_of(step, gpf_onnx_regressor);
}

static const GpfFlow *
classifier(const GpfFlowStep *step)
{
	return scores_of(step, gpf_onnx_classifier);
}

static const GpfFlow *
tree_ensemble(const GpfFlowStep *step)
{
	return scores_of(step, gpf_onnx_tree_ensemble);
}

static const GpfFlow *
label_of(GpfImport *import, const GpfFlow *scores, const char **labels)
{
	return gpf_flow_copy(import,
						 &(GpfFlow){.kind = GPF_FLOW_LABEL, .source = scores, .labels = labels});
}

static const GpfFlow *
identity(const GpfFlowStep *step)
{
	return step->inputs[0];
}

static const GpfFlow *
constant(const GpfFlowStep *step)
{
	GpfFlow flow = {.constant = gpf_onnx_attribute(step->import->scratch, step->node, "value")};

	flow.type = flow.constant.type;
	return flow.constant.count > 0 ? gpf_flow_copy(step->import, &flow) : NULL;
}

static const GpfFlow *
cast(const GpfFlowStep *step)
{
	const GpfFlow *flow = step->inputs[0];
	GpfOnnxType type = (GpfOnnxType) setting(step, "to", GPF_ONNX_NO_TYPE);

	if (flow->kind == GPF_FLOW_SCORES)
		return gpf_flow_cast_scores(step, type);
	if (flow->kind == GPF_FLOW_CONSTANT)
		return type == flow->type ? flow : NULL;
	return flow->kind == GPF_FLOW_FEATURES ? gpf_flow_cast_features(step->import, flow, type)
										   : flow;
}

static const GpfFlow *
ungrouped(GpfImport *import, const GpfFlow *flow)
{
	if (flow->n_groups == 0)
		return flow;

	GpfFlow *result = gpf_flow_copy(import, flow);

	result->n_groups = 0;
	return result;
}

/* Only to a shape that leaves each row as it is: [rows, columns], or [rows] for one column. */
static const GpfFlow *
reshape(const GpfFlowStep *step)
{
	const GpfFlow *flow = step->inputs[0];
	const GpfOnnxList *shape = &step->inputs[1]->constant;
	bool is_table = flow->kind == GPF_FLOW_FEATURES || flow->kind == GPF_FLOW_SCORES;

	if (flow->kind == GPF_FLOW_CONSTANT || shape->count < 1 || shape->count > 2)
		return NULL;

	int64_t columns = shape->count == 2 ? gpf_onnx_integer(shape, 1) : 1;

	return !is_table || columns <= 0 || (size_t) columns == column_count(flow)
			   ? ungrouped(step->import, flow)
			   : NULL;
}

static const GpfFlow *
flatten(const GpfFlowStep *step)
{
	return is_along_rows(step, 1) ? ungrouped(step->import, step->inputs[0]) : NULL;
}

static const GpfFlow *
select_features(const GpfFlowStep *step)
{
	const GpfFlow *flow = step->inputs[0];
	const GpfOnnxList *positions = &step->inputs[1]->constant;
	GpfOnnxColumn *columns = gpf_flow_alloc(step->import, positions->count, sizeof(*columns));
	GpfFlow *result = gpf_flow_copy(step->import, flow);

	for (size_t i = 0; i < positions->count; i++)
	{
		int64_t position = gpf_onnx_integer(positions, i);

		if (position < 0 || (flow->width > 0 && (size_t) position >= flow->width))
			return NULL;
		columns[i] = gpf_flow_column(step->import, flow, (size_t) position, false);
	}
	result->columns = columns;
	result->width = positions->count;
	return positions->count > 0 && flow->n_groups <= 1 ? result : NULL;
}

/* Looks up the winning position in a list of labels. */
static const GpfFlow *
select_label(const GpfFlowStep *step)
{
	const GpfOnnxList *labels = &step->inputs[0]->constant;
	const GpfFlow *winner = step->inputs[1];

	if (winner->kind != GPF_FLOW_LABEL || winner->labels != NULL || labels->reals != NULL ||
		labels->count != column_count(winner->source))
		return NULL;
	gpf_builder_spend(step->import->builder, labels->count, sizeof(GpfFlow), "labels");
	return label_of(step->import, winner->source, gpf_onnx_names(step->import->scratch, labels));
}

static const GpfFlow *
extract(const GpfFlowStep *step)
{
	return step->inputs[0]->kind == GPF_FLOW_FEATURES ? select_features(step) : select_label(step);
}

static const GpfFlow *
gather(const GpfFlowStep *step)
{
	return step->inputs[0]->kind != GPF_FLOW_FEATURES || is_along_columns(step) ? extract(step)
																				: NULL;
}

static const GpfFlow *
concat_features(const GpfFlowStep *step)
{
	const GpfFlow *first = step->inputs[0];
	GpfFlow *result = gpf_flow_copy(step->import, first);

	result->width = 0;
	for (size_t i = 0; i < step->n_inputs; i++)
	{
		const GpfFlow *flow = step->inputs[i];

		if (flow->kind != GPF_FLOW_FEATURES || flow->width == 0 || flow->type != first->type ||
			flow->n_groups != first->n_groups)
			return NULL;
		result->width += flow->width;
		result->is_prepared |= flow->is_prepared || flow->is_rounded != first->is_rounded;
		result->is_rounded &= flow->is_rounded;
	}

	GpfOnnxColumn *column = gpf_flow_alloc(step->import, result->width, sizeof(*column));

	result->columns = column;
	for (size_t i = 0; i < step->n_inputs; i++)
		for (size_t j = 0; j < step->inputs[i]->width; j++)
			*column++ = gpf_flow_column(step->import, step->inputs[i], j,
										step->inputs[i]->is_rounded && !result->is_rounded);
	return result;
}

/* Features side by side, or the two probabilities [1 - p, p]. */
static const GpfFlow *
concat(const GpfFlowStep *step)
{
	if (step->inputs[0]->kind == GPF_FLOW_FEATURES)
		return is_along_columns(step) && step->inputs[0]->n_groups <= 1 ? concat_features(step)
																		: NULL;
	if (!is_along_rows(step, 0) || step->n_inputs != 2 ||
		step->inputs[0]->complement != step->inputs[1] || step->inputs[1]->width != 1)
		return NULL;

	GpfFlow *result = gpf_flow_copy(step->import, step->inputs[1]);

	result->has_classes = true;
	result->source = NULL;
	return result;
}

static const GpfFlow *
argmax(const GpfFlowStep *step)
{
	const GpfFlow *flow = step->inputs[0];

	if (flow->kind != GPF_FLOW_SCORES || column_count(flow) < 2 || !is_along_rows(step, 0) ||
		setting(step, "select_last_index", 0) != 0)
		return NULL;
	return label_of(step->import, flow, NULL);
}

static const GpfFlow *
zip_map(const GpfFlowStep *step)
{
	return step->inputs[0]->kind == GPF_FLOW_SCORES ? step->inputs[0] : NULL;
}

static const GpfFlow *
slice(const GpfFlowStep *step)
{
	GpfFlow column = {.kind = GPF_FLOW_COLUMN, .source = step->inputs[0]};

	return step->inputs[0]->has_classes ? gpf_flow_copy(step->import, &column) : NULL;
}

/* Where(margin > 0, 1, 0): XGBoost's hinge. */
static const GpfFlow *
hinge(const GpfFlowStep *step)
{
	const GpfFlow *margin = step->inputs[0]->source;

	if (step->inputs[0]->kind != GPF_FLOW_VERDICT || margin == NULL || margin->width != 1 ||
		margin->link != (margin->has_classes ? GPF_LINK_LOG_ODDS : GPF_LINK_IDENTITY) ||
		!gpf_flow_is(step->inputs[1], 1) || !gpf_flow_is(step->inputs[2], 0))
		return NULL;

	GpfFlow *result = gpf_flow_copy(step->import, margin);

	result->link = GPF_LINK_HINGE;
	result->source = margin;
	result->complement = NULL;
	return result;
}

static bool
precedes_trees(const GpfFlowStep *step)
{
	for (size_t i = 0; i < step->n_inputs; i++)
		if (step->inputs[i]->kind > GPF_FLOW_FEATURES)
			return false;
	return true;
}

static const GpfFlow *
where(const GpfFlowStep *step)
{
	return precedes_trees(step) ? gpf_flow_impute_text(step) : hinge(step);
}

static const GpfFlow *
label_encoder(const GpfFlowStep *step)
{
	return precedes_trees(step) ? gpf_flow_encode_labels(step) : gpf_flow_encode_leaves(step);
}

static const GpfFlow *
combine(const GpfFlowStep *step)
{
	return precedes_trees(step) ? gpf_flow_combine_features(step) : gpf_flow_combine(step);
}

typedef struct Operator
{
	const char *domain;
	const char *name;
	size_t least_inputs;
	size_t most_inputs;
	const GpfFlow *(*apply)(const GpfFlowStep *step);
} Operator;

static const Operator operators[] = {
	{ML, "TreeEnsembleRegressor", 1, 1, regressor},
	{ML, "TreeEnsembleClassifier", 1, 1, classifier},
	{ML, "TreeEnsemble", 1, 1, tree_ensemble},
	{ML, "ArrayFeatureExtractor", 2, 2, extract},
	{ML, "LabelEncoder", 1, 1, label_encoder},
	{ML, "OneHotEncoder", 1, 1, gpf_flow_one_hot},
	{ML, "Scaler", 1, 1, gpf_flow_scale},
	{ML, "Imputer", 1, 1, gpf_flow_impute},
	{ML, "ZipMap", 1, 1, zip_map},
	{"", "Identity", 1, 1, identity},
	{"", "Constant", 0, 0, constant},
	{"", "Cast", 1, 1, cast},
	{"", "Reshape", 2, 2, reshape},
	{"", "Flatten", 1, 1, flatten},
	{"", "Gather", 2, 2, gather},
	{"", "Concat", 1, ANY, concat},
	{"", "Slice", 1, 5, slice},
	{"", "ArgMax", 1, 1, argmax},
	{"", "Where", 3, 3, where},
	{"", "Clip", 3, 3, gpf_flow_clip},
	{"", "Sum", 1, ANY, gpf_flow_sum},
	{"", "Add", 2, 2, combine},
	{"", "Sub", 2, 2, combine},
	{"", "Mul", 2, 2, combine},
	{"", "Div", 2, 2, combine},
	{"", "Pow", 2, 2, combine},
	{"", "Max", 2, 2, combine},
	{"", "Min", 2, 2, combine},
	{"", "Equal", 2, 2, combine},
	{"", "Greater", 2, 2, combine},
	{"", "Less", 2, 2, combine},
	{"", "Neg", 1, 1, gpf_flow_transform},
	{"", "Exp", 1, 1, gpf_flow_transform},
	{"", "Log", 1, 1, gpf_flow_transform},
	{"", "Sigmoid", 1, 1, gpf_flow_transform},
	{"", "Softmax", 1, 1, gpf_flow_transform},
};

__attribute__((noreturn)) static void
refuse(const GpfFlowStep *step, bool is_known)
{
	bool follows_trees = !precedes_trees(step);

	gpf_fail(GPF_UNSUPPORTED, follows_trees ? GPF_HINT_EXACT_ANY : GPF_HINT_PREPARE_IN_SQL,
			 "the ONNX operator %.80s is not supported%s %s the trees", step->node->op_type,
			 is_known ? " as it is used" : "", follows_trees ? "after" : "before");
}

void
gpf_onnx_apply(const GpfFlowStep *step, const GpfFlow **outputs)
{
	const GpfOnnxNode *node = step->node;
	const Operator *end = operators + sizeof(operators) / sizeof(*operators);
	const Operator *known = operators;

	while (known < end &&
		   (strcmp(known->name, node->op_type) != 0 || strcmp(known->domain, node->domain) != 0))
		known++;
	if (known == end)
		refuse(step, false);

	size_t n_outputs = known->apply == classifier ? 2 : 1;
	bool fits = step->n_inputs >= known->least_inputs && step->n_inputs <= known->most_inputs &&
				node->outputs.count == n_outputs;
	const GpfFlow *result = fits ? known->apply(step) : NULL;

	if (result == NULL)
		refuse(step, true);
	outputs[n_outputs - 1] = result;
	if (n_outputs == 2)
		outputs[0] = label_of(step->import, result, result->labels);
}
