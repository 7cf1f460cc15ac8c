/*
 * Follows an ONNX graph from its inputs to its outputs, and decides which output is the model's.
 */
#include <stdlib.h>
#include <string.h>

#include "import/exact_hints.h"
#include "import/onnx/flow.h"

typedef struct Tensor
{
	GpfSpan name;
	const GpfFlow *flow; /* NULL until it is defined */
} Tensor;

typedef struct Walk
{
	GpfImport *import;
	const GpfOnnxGraph *graph;
	GpfFlowInputs *inputs;
	Tensor *tensors; /* by name */
	size_t n_tensors;
} Walk;

static int
compare_tensors(const void *a, const void *b)
{
	GpfSpan first = ((const Tensor *) a)->name;
	GpfSpan second = ((const Tensor *) b)->name;

	if (first.length != second.length || first.length == 0)
		return (first.length > second.length) - (first.length < second.length);
	return memcmp(first.start, second.start, first.length);
}

static void
list_tensors(Walk *walk)
{
	const GpfOnnxGraph *graph = walk->graph;
	size_t count = graph->n_inputs + graph->initializers.count;

	for (size_t i = 0; i < graph->n_nodes; i++)
		count += graph->nodes[i].outputs.count;

	Tensor *tensor = walk->tensors = GPF_NEW(walk->import->scratch, Tensor, count);

	for (size_t i = 0; i < graph->n_inputs; i++)
		tensor++->name = graph->inputs[i].name;
	for (size_t i = 0; i < graph->initializers.count; i++)
		tensor++->name = gpf_onnx_tensor_name(graph->initializers.strings[i]);
	for (size_t i = 0; i < graph->n_nodes; i++)
		for (size_t j = 0; j < graph->nodes[i].outputs.count; j++)
			tensor++->name = graph->nodes[i].outputs.strings[j];
	qsort(walk->tensors, count, sizeof(Tensor), compare_tensors);
	walk->n_tensors = count;
}

/* A name that is listed twice always leads to the same one of its entries. */
static Tensor *
find_tensor(const Walk *walk, GpfSpan name)
{
	return bsearch(&(Tensor){.name = name}, walk->tensors, walk->n_tensors, sizeof(Tensor),
				   compare_tensors);
}

__attribute__((noreturn)) static void
fail_on_tensor(GpfSpan name, const char *problem)
{
	gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the ONNX tensor \"%.*s\" %s", GPF_QUOTE(name),
			 problem);
}

static void
define(const Walk *walk, GpfSpan name, const GpfFlow *flow)
{
	Tensor *tensor = find_tensor(walk, name);

	if (tensor->flow != NULL)
		fail_on_tensor(name, "is defined twice");
	tensor->flow = flow;
}

static const GpfFlow *
flow_of(const Walk *walk, GpfSpan name)
{
	const Tensor *tensor = find_tensor(walk, name);

	if (tensor == NULL || tensor->flow == NULL)
		fail_on_tensor(name, "is used before it is defined");
	return tensor->flow;
}

static void
define_constants(const Walk *walk)
{
	const GpfOnnxList *initializers = &walk->graph->initializers;

	for (size_t i = 0; i < initializers->count; i++)
	{
		GpfFlow flow = {.constant =
							gpf_onnx_tensor(walk->import->scratch, initializers->strings[i])};

		flow.type = flow.constant.type;
		define(walk, gpf_onnx_tensor_name(initializers->strings[i]),
			   gpf_flow_copy(walk->import, &flow));
	}
}

/* Several inputs are the features one after another. */
static void
define_inputs(const Walk *walk)
{
	GpfOnnxList *names = &walk->inputs->names;
	size_t n_features = 0;
	bool is_open = false;

	walk->inputs->flows = GPF_NEW(walk->import->scratch, const GpfFlow *, walk->graph->n_inputs);
	names->strings = GPF_NEW(walk->import->scratch, GpfSpan, walk->graph->n_inputs);
	for (size_t i = 0; i < walk->graph->n_inputs; i++)
	{
		const GpfOnnxInput *input = &walk->graph->inputs[i];
		GpfFlow flow = {
			.kind = GPF_FLOW_FEATURES,
			.type = input->type,
			.width = input->width > 0 ? (size_t) input->width : 0,
			.is_rounded = input->type == GPF_ONNX_FLOAT,
		};

		/* Old files list their constants as inputs too. */
		if (find_tensor(walk, input->name)->flow != NULL)
			continue;
		is_open |= flow.width == 0;
		if ((is_open && names->count > 0) || flow.width > GPF_MAX_COLUMNS - n_features)
			fail_on_tensor(input->name, "has too many features, or an unknown number");

		GpfOnnxColumn *columns =
			n_features > 0 ? gpf_flow_alloc(walk->import, flow.width, sizeof(*columns)) : NULL;

		for (size_t j = 0; columns != NULL && j < flow.width; j++)
			columns[j].feature = (int64_t) (n_features + j);
		flow.columns = columns;
		n_features += flow.width;
		walk->inputs->flows[names->count] = gpf_flow_copy(walk->import, &flow);
		define(walk, input->name, walk->inputs->flows[names->count]);
		names->strings[names->count++] = input->name;
	}
	walk->inputs->n_features = n_features;
}

static void
follow_node(const Walk *walk, const GpfOnnxNode *node)
{
	GpfImport *import = walk->import;
	GpfFlowStep step = {
		.import = import, .graph = walk->graph, .checks = &walk->inputs->checks, .node = node};
	const GpfFlow *outputs[2];

	gpf_check_cancel();
	step.inputs = GPF_NEW(import->scratch, const GpfFlow *, node->inputs.count);

	/* An optional input that is left out has no name. */
	for (size_t i = 0; i < node->inputs.count; i++)
		if (node->inputs.strings[i].length > 0)
			step.inputs[step.n_inputs++] = flow_of(walk, node->inputs.strings[i]);
	gpf_onnx_apply(&step, outputs);
	for (size_t i = 0; i < node->outputs.count; i++)
		define(walk, node->outputs.strings[i], outputs[i]);
	gpf_arena_free(&import->tree_scratch);
}

/* Names the operator that does the work instead, which is seldom the first. */
static void
check_for_trees(const GpfOnnxGraph *graph)
{
	const char *culprit = graph->n_nodes > 0 ? graph->nodes[0].op_type : "none";

	for (size_t i = 0; i < graph->n_nodes; i++)
	{
		const char *name = graph->nodes[i].op_type;

		if (strncmp(name, "TreeEnsemble", strlen("TreeEnsemble")) == 0)
			return;
		if (strstr(name, "Classifier") != NULL || strstr(name, "Regressor") != NULL)
			culprit = name;
	}
	gpf_fail(GPF_UNSUPPORTED,
			 "Convert a tree model: the graph needs a TreeEnsemble, TreeEnsembleRegressor or "
			 "TreeEnsembleClassifier operator.",
			 "the ONNX graph has no trees (its operator is %.80s)", culprit);
}

__attribute__((noreturn)) static void
refuse_outputs(const char *problem)
{
	gpf_fail(GPF_UNSUPPORTED, GPF_HINT_EXACT_ANY, "the outputs of the ONNX graph %s", problem);
}

static const GpfFlow *
only_output(const Walk *walk, GpfFlowKind kind)
{
	const GpfFlow *found = NULL;

	for (size_t i = 0; i < walk->graph->outputs.count; i++)
	{
		const GpfFlow *flow = flow_of(walk, walk->graph->outputs.strings[i]);

		if (flow->kind != kind)
			continue;
		if (found != NULL && found != flow && kind != GPF_FLOW_VERDICT)
			refuse_outputs("hold more than one set of scores or labels");
		found = flow;
	}
	return found;
}

static GpfFlow
choose_result(const Walk *walk)
{
	const GpfFlow *scores = only_output(walk, GPF_FLOW_SCORES);
	const GpfFlow *label = only_output(walk, GPF_FLOW_LABEL);

	if (scores == NULL && label == NULL)
		refuse_outputs("hold no scores");

	GpfFlow result = scores != NULL ? *scores : *label->source;

	if (label != NULL)
	{
		if (scores != NULL && scores != label->source && scores->source != label->source)
			refuse_outputs("hold a label that does not follow from their scores");
		result.has_classes = true;
		result.labels = label->labels;
	}
	if (result.has_classes && only_output(walk, GPF_FLOW_VERDICT) != NULL)
		refuse_outputs("decide between the classes by a threshold of their own");
	return result;
}

GpfFlow
gpf_onnx_follow_graph(GpfImport *import, const GpfOnnxGraph *graph, GpfFlowInputs *inputs)
{
	Walk walk = {.import = import, .graph = graph, .inputs = inputs};

	check_for_trees(graph);
	list_tensors(&walk);
	define_constants(&walk);
	*inputs = (GpfFlowInputs){.names.type = GPF_ONNX_STRING};
	define_inputs(&walk);
	for (size_t i = 0; i < graph->n_nodes; i++)
		follow_node(&walk, &graph->nodes[i]);
	return choose_result(&walk);
}
