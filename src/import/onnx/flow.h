/*
 * What flows along the edges of an ONNX graph.
 *
 * The graph is not run but interpreted once: each tensor is described by how it depends on a row,
 * in terms that a Forest can express. An operator whose result has no such description is refused,
 * so nothing between the input and the outputs is ever skipped.
 */
#ifndef GPF_FLOW_H
#define GPF_FLOW_H

#include "import/onnx/column.h"
#include "import/onnx/ensemble.h"

#define GPF_HINT_PREPARE_IN_SQL "Export the trees alone, and scale or encode the features in SQL."

typedef enum GpfFlowKind
{
	GPF_FLOW_CONSTANT,
	GPF_FLOW_FEATURES,
	GPF_FLOW_SCORES,
	GPF_FLOW_LABEL,	 /* the winner among `source` */
	GPF_FLOW_COLUMN, /* part of the probabilities `source`, as an output of its own */
	GPF_FLOW_VERDICT /* made from a comparison of scores, as an isolation forest's label is */
} GpfFlowKind;

/* An ensemble's sums, times a weight. */
typedef struct GpfFlowTerm
{
	GpfOnnxEnsemble *ensemble;
	const struct GpfFlow *input;
	double weight;
	const double *leaves; /* if set, a value for each node that replaces its weights */
} GpfFlowTerm;

/* Never changed once made, so that flows can share their parts and be compared by address. */
typedef struct GpfFlow
{
	GpfFlowKind kind;
	GpfOnnxType type;
	size_t width; /* how many features (0 if unknown), or sums */

	GpfOnnxList constant;

	const GpfOnnxColumn *columns; /* NULL for all the raw features, in order */
	bool is_prepared;			  /* some column may have operations */
	bool is_rounded;			  /* to float32, after the columns' operations */
	size_t n_groups; /* if not 0, the shape is [rows, n_groups, width / n_groups], as OneHotEncoder
						leaves it */

	/* link(sum of terms + base) * output_scale + output_shift */
	const GpfFlowTerm *terms;
	size_t n_terms;
	const double *base;
	GpfLink link;
	double output_scale;
	double output_shift;
	bool has_classes; /* these are a classifier's; one sum then stands for two columns */
	const struct GpfFlow *complement; /* this is 1 minus that */

	/* For scores, others that rank the classes alike. For a verdict, those it says are above 0. */
	const struct GpfFlow *source;
	const char **labels; /* a label's or classifier's; NULL if they are 0, 1, ... */
} GpfFlow;

typedef struct GpfOnnxColumns
{
	GpfOnnxColumn *columns;
	size_t count;
	size_t room;
} GpfOnnxColumns;

/* What a graph takes. */
typedef struct GpfFlowInputs
{
	size_t n_features;	   /* 0 if it is not said */
	GpfOnnxList names;	   /* of the input tensors */
	const GpfFlow **flows; /* for each of those */
	GpfOnnxColumns checks; /* a row for which one of these is 0 is an error */
} GpfFlowInputs;

/* An operator, and what flows into it. */
typedef struct GpfFlowStep
{
	GpfImport *import;
	const GpfOnnxGraph *graph;
	GpfOnnxColumns *checks;
	const GpfOnnxNode *node;
	const GpfFlow **inputs;
	size_t n_inputs;
} GpfFlowStep;

/* Returns a graph's scores, with their labels if it has any. */
GpfFlow gpf_onnx_follow_graph(GpfImport *import, const GpfOnnxGraph *graph, GpfFlowInputs *inputs);

/* Whether trees compare their input in float32, as they do integers. */
bool gpf_onnx_rounds_input(const GpfFlow *input);

/*
 * Builds the result's trees, on the raw features; n_features is 0 if it is not said. Or, with
 * `first_columns`, on the terms' inputs laid side by side, each from its first column. Returns
 * whether any split has a direction for missing values.
 */
bool gpf_onnx_build_trees(GpfImport *import, GpfBuilder *builder, const GpfFlow *result,
						  size_t n_features, const size_t *first_columns);

/*
 * Builds the import's forest from one whose features are these columns. Returns whether a missing
 * value can reach the trees.
 */
bool gpf_onnx_compose(GpfImport *import, const GpfFlowInputs *inputs, const GpfOnnxColumns *columns,
					  const GpfForest *trees);

/* Warns of what the converter is known to have lost from the trees, or refuses them. */
void gpf_onnx_review_conversion(GpfImport *import, const GpfOnnxGraph *graph,
								const GpfForest *forest, bool sends_missing_right);

/* Sets what flows out of a step, in room for two, or refuses the operator by name. */
void gpf_onnx_apply(const GpfFlowStep *step, const GpfFlow **outputs);

/* Each of these returns NULL if the result cannot be described. */
const GpfFlow *gpf_flow_combine(const GpfFlowStep *step); /* Add, Sub, Mul, Max, Less, ... */
const GpfFlow *gpf_flow_sum(const GpfFlowStep *step);
const GpfFlow *gpf_flow_transform(const GpfFlowStep *step); /* Neg, Exp, Log, Sigmoid, Softmax */
const GpfFlow *gpf_flow_cast_scores(const GpfFlowStep *step, GpfOnnxType type);
const GpfFlow *gpf_flow_encode_leaves(const GpfFlowStep *step);

/* So does each of these, which prepare features. */
const GpfFlow *gpf_flow_cast_features(GpfImport *import, const GpfFlow *flow, GpfOnnxType type);
const GpfFlow *gpf_flow_combine_features(const GpfFlowStep *step); /* Add, Sub, Mul, Div */
const GpfFlow *gpf_flow_clip(const GpfFlowStep *step);
const GpfFlow *gpf_flow_scale(const GpfFlowStep *step);
const GpfFlow *gpf_flow_impute(const GpfFlowStep *step);
const GpfFlow *gpf_flow_impute_text(const GpfFlowStep *step);
const GpfFlow *gpf_flow_encode_labels(const GpfFlowStep *step);
const GpfFlow *gpf_flow_one_hot(const GpfFlowStep *step);

void gpf_onnx_add_column(GpfImport *import, GpfOnnxColumns *list, GpfOnnxColumn column);

/* One of a flow's features, with a rounding to float32 added if asked for. */
GpfOnnxColumn gpf_flow_column(GpfImport *import, const GpfFlow *flow, size_t position,
							  bool rounded);

/* Scratch memory, counted against the file's allowance: a short graph can describe a great deal. */
void *gpf_flow_alloc(GpfImport *import, size_t count, size_t size);
GpfFlow *gpf_flow_copy(GpfImport *import, const GpfFlow *flow);

/* Whether a flow is one constant number, and equal to this one. */
bool gpf_flow_is(const GpfFlow *flow, double number);

#endif
