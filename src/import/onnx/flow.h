/*
 * What flows along the edges of an ONNX graph.
 *
 * The graph is not run but interpreted once: each tensor is described by how it depends on a row,
 * in terms that a Forest can express. An operator whose result has no such description is refused,
 * so nothing between the input and the outputs is ever skipped.
 */
#ifndef GPF_FLOW_H
#define GPF_FLOW_H

#include "import/onnx/ensemble.h"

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

	const int64_t *features; /* which they are; NULL for all of them, in order */
	bool is_rounded;		 /* to float32 */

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

/* An operator, and what flows into it. */
typedef struct GpfFlowStep
{
	GpfImport *import;
	const GpfOnnxNode *node;
	const GpfFlow **inputs;
	size_t n_inputs;
} GpfFlowStep;

/* Returns a graph's scores, with their labels if it has any. *n_features is 0 if it is not said. */
GpfFlow gpf_onnx_follow_graph(GpfImport *import, const GpfOnnxGraph *graph, size_t *n_features,
							  GpfOnnxList *input_names);

/* Warns of what the converter is known to have lost, once the forest is built, or refuses it. */
void gpf_onnx_review_conversion(GpfImport *import, const GpfOnnxGraph *graph,
								bool has_missing_directions);

/* Sets what flows out of a step, in room for two, or refuses the operator by name. */
void gpf_onnx_apply(const GpfFlowStep *step, const GpfFlow **outputs);

/* Each of these returns NULL if the result cannot be described. */
const GpfFlow *gpf_flow_combine(const GpfFlowStep *step); /* Add, Sub, Mul, Max, Less, ... */
const GpfFlow *gpf_flow_sum(const GpfFlowStep *step);
const GpfFlow *gpf_flow_transform(const GpfFlowStep *step); /* Neg, Exp, Log, Sigmoid, Softmax */
const GpfFlow *gpf_flow_cast_scores(const GpfFlowStep *step, GpfOnnxType type);
const GpfFlow *gpf_flow_encode_leaves(const GpfFlowStep *step);

/* Scratch memory, counted against the file's allowance: a short graph can describe a great deal. */
void *gpf_flow_alloc(GpfImport *import, size_t count, size_t size);
GpfFlow *gpf_flow_copy(GpfImport *import, const GpfFlow *flow);

/* Whether a flow is one constant number, and equal to this one. */
bool gpf_flow_is(const GpfFlow *flow, double number);

#endif
