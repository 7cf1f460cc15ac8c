/*
 * Arithmetic on the scores in an ONNX graph. Before a link, adding and scaling change the terms;
 * after it, the output's scale and shift. Any function of a single tree is another tree, and is
 * applied to its leaves: that is how skl2onnx's isolation forests come down to a sum.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/flow.h"

static bool
is_operator(const GpfFlowStep *step, const char *name)
{
	return strcmp(step->node->op_type, name) == 0;
}

static bool
is_scalar(const GpfFlow *flow)
{
	return flow->kind == GPF_FLOW_CONSTANT && flow->constant.count == 1 &&
		   flow->type != GPF_ONNX_STRING;
}

static double
scalar(const GpfFlow *flow)
{
	return gpf_onnx_number(&flow->constant, 0);
}

bool
gpf_flow_is(const GpfFlow *flow, double number)
{
	return is_scalar(flow) && scalar(flow) == number;
}

static bool
is_real(const GpfFlow *flow)
{
	return gpf_onnx_is_real(flow->type);
}

/* Whether these are sums to which no link has been applied yet. */
static bool
is_linear(const GpfFlow *flow)
{
	return flow->kind == GPF_FLOW_SCORES && flow->link == GPF_LINK_IDENTITY && !flow->has_classes;
}

static bool
is_one_tree(const GpfFlow *flow)
{
	return is_linear(flow) && flow->width == 1 && flow->n_terms == 1 &&
		   flow->terms->ensemble->n_trees == 1;
}

/* A copy, for new values: what was known of the old ones no longer holds. */
static GpfFlow *
derive(GpfImport *import, const GpfFlow *flow)
{
	GpfFlow *derived = gpf_flow_copy(import, flow);

	derived->complement = NULL;
	derived->source = NULL;
	return derived;
}

/* flow * factor + shift */
static GpfFlow *
rescale(GpfImport *import, const GpfFlow *flow, double factor, double shift)
{
	GpfFlow *result = derive(import, flow);

	if (!is_linear(flow))
	{
		result->output_scale = flow->output_scale * factor;
		result->output_shift = flow->output_shift * factor + shift;
		return result;
	}

	GpfFlowTerm *terms = gpf_flow_alloc(import, flow->n_terms, sizeof(*terms));
	double *base = gpf_flow_alloc(import, flow->width, sizeof(*base));

	for (size_t i = 0; i < flow->n_terms; i++)
	{
		terms[i] = flow->terms[i];
		terms[i].weight *= factor;
	}
	for (size_t k = 0; k < flow->width; k++)
		base[k] = flow->base[k] * factor + shift;
	result->terms = terms;
	result->base = base;
	return result;
}

/* Adds up sums of one width, and constants of that width or 1. */
static const GpfFlow *
add_up(GpfImport *import, const GpfFlow *const *flows, size_t count)
{
	const GpfFlow *first = NULL;
	size_t n_terms = 0;

	for (size_t i = 0; i < count; i++)
	{
		if (first == NULL && is_linear(flows[i]))
			first = flows[i];
		n_terms += flows[i]->n_terms;
	}
	if (first == NULL)
		return NULL;

	GpfFlow *result = derive(import, first);
	GpfFlowTerm *terms = gpf_flow_alloc(import, n_terms, sizeof(*terms));
	double *base = gpf_flow_alloc(import, first->width, sizeof(*base));

	result->terms = terms;
	result->n_terms = n_terms;
	result->base = base;
	for (size_t i = 0; i < count; i++)
	{
		const GpfFlow *flow = flows[i];
		bool is_constant = flow->kind == GPF_FLOW_CONSTANT;

		if (is_constant ? flow->constant.count != 1 && flow->constant.count != first->width
						: !is_linear(flow) || flow->width != first->width)
			return NULL;
		gpf_check_cancel();
		for (size_t k = 0; k < first->width; k++)
			base[k] += is_constant ? gpf_onnx_number(&flow->constant, k % flow->constant.count)
								   : flow->base[k];
		for (size_t j = 0; j < flow->n_terms; j++)
			*terms++ = flow->terms[j];
	}
	return result;
}

const GpfFlow *
gpf_flow_sum(const GpfFlowStep *step)
{
	return add_up(step->import, step->inputs, step->n_inputs);
}

static GpfFlow *
with_link(GpfImport *import, const GpfFlow *flow, GpfLink link)
{
	GpfFlow *result = derive(import, flow);

	result->link = link;
	result->source = flow;
	return result;
}

/* What a constant or a single tree holds when a row reaches the leaf at this position. */
static double
value_at(const GpfFlow *flow, size_t position)
{
	if (flow->kind == GPF_FLOW_CONSTANT)
		return scalar(flow);

	const GpfFlowTerm *term = flow->terms;
	double leaf = term->leaves != NULL
					  ? term->leaves[position]
					  : gpf_onnx_leaf_total(term->ensemble, &term->ensemble->nodes[position]);
	double value = leaf * term->weight + flow->base[0];

	return flow->type == GPF_ONNX_FLOAT ? (float) value : value;
}

typedef double (*LeafFunction)(double a, double b, const void *argument);

/* Applies a function to each leaf. Either operand may be a constant, and `b` may be NULL. */
static const GpfFlow *
map_leaves(GpfImport *import, const GpfFlow *a, const GpfFlow *b, GpfOnnxType type,
		   LeafFunction function, const void *argument)
{
	static const double no_base = 0;
	const GpfFlow *tree = b != NULL && is_scalar(a) ? b : a;
	const GpfFlow *other = tree == a ? b : a;

	if (!is_one_tree(tree) ||
		(other != NULL && !is_scalar(other) &&
		 !(is_one_tree(other) && other->terms->ensemble == tree->terms->ensemble)))
		return NULL;

	GpfOnnxEnsemble *ensemble = tree->terms->ensemble;
	double *leaves = gpf_flow_alloc(import, ensemble->n_nodes, sizeof(*leaves));
	GpfFlowTerm *term = gpf_flow_alloc(import, 1, sizeof(*term));
	GpfFlow *result = derive(import, tree);

	for (size_t i = 0; i < ensemble->n_nodes; i++)
		if (ensemble->nodes[i].mode == GPF_ONNX_LEAF)
			leaves[i] = function(value_at(a, i), b != NULL ? value_at(b, i) : 0, argument);
	*term = (GpfFlowTerm){ensemble, tree->terms->input, 1, leaves};
	result->type = type;
	result->terms = term;
	result->base = &no_base;
	return result;
}

typedef enum Operation
{
	ADD,
	SUB,
	MUL,
	DIV,
	POW,
	MAX,
	MIN,
	LOG,
	TRUNCATE,
	EQUAL,
	GREATER,
	LESS
} Operation;

static double
calculate(double a, double b, const void *operation)
{
	switch (*(const Operation *) operation)
	{
		case ADD:
			return a + b;
		case SUB:
			return a - b;
		case MUL:
			return a * b;
		case DIV:
			return a / b;
		case POW:
			return pow(a, b);
		case MAX:
			return fmax(a, b);
		case MIN:
			return fmin(a, b);
		case LOG:
			return log(a);
		case TRUNCATE:
			return trunc(a);
		case EQUAL:
			return a == b;
		case GREATER:
			return a > b;
		default:
			return a < b;
	}
}

static Operation
operation_of(const GpfFlowStep *step)
{
	static const char *const names[] = {
		[ADD] = "Add", [SUB] = "Sub", [MUL] = "Mul",	 [DIV] = "Div",			[POW] = "Pow",
		[MAX] = "Max", [MIN] = "Min", [EQUAL] = "Equal", [GREATER] = "Greater", [LESS] = "Less",
	};
	Operation operation = ADD;

	while (operation < LESS && (names[operation] == NULL || !is_operator(step, names[operation])))
		operation++;
	return operation;
}

/* flow `operation` c, or if `reversed`, c `operation` flow. */
static const GpfFlow *
combine_with_number(GpfImport *import, Operation operation, const GpfFlow *flow, double c,
					bool reversed)
{
	bool adds = operation == ADD || (operation == SUB && !reversed);
	bool scales = operation == MUL || (operation == DIV && !reversed);

	if ((adds && c == 0) || (scales && c == 1))
		return flow;
	if (flow->has_classes)
		return NULL;
	if (adds)
		return rescale(import, flow, 1, operation == ADD ? c : -c);
	if (scales)
		return rescale(import, flow, operation == MUL ? c : 1 / c, 0);
	if (operation == POW && reversed && c > 0 && is_linear(flow))
		return with_link(import, rescale(import, flow, log2(c), 0), GPF_LINK_EXP2);
	if (operation != SUB)
		return NULL;

	GpfFlow *difference = rescale(import, flow, -1, c);

	difference->complement = c == 1 ? flow : NULL;
	return difference;
}

static const GpfFlow *
verdict(GpfImport *import, const GpfFlow *above_zero)
{
	return gpf_flow_copy(import, &(GpfFlow){.kind = GPF_FLOW_VERDICT, .source = above_zero});
}

const GpfFlow *
gpf_flow_combine(const GpfFlowStep *step)
{
	GpfImport *import = step->import;
	Operation operation = operation_of(step);
	const GpfFlow *a = step->inputs[0];
	const GpfFlow *b = step->inputs[1];
	const GpfFlow *varying = is_scalar(a) ? b : a;
	const GpfFlow *other = varying == a ? b : a;
	bool with_number = varying->kind == GPF_FLOW_SCORES && is_scalar(other);
	const GpfFlow *result = NULL;

	if (varying->kind == GPF_FLOW_VERDICT && is_scalar(other))
		return verdict(import, NULL);

	/* These would truncate. */
	if ((operation == DIV || operation == POW) && !(is_real(a) && is_real(b)))
		return NULL;

	if (with_number)
		result = combine_with_number(import, operation, varying, scalar(other), varying == b);
	if (result == NULL)
		result = map_leaves(import, a, b, operation >= EQUAL ? GPF_ONNX_BOOL : a->type, calculate,
							&operation);
	if (result != NULL)
		return result;

	if (with_number && operation >= EQUAL)
		return verdict(import, operation == GREATER && gpf_flow_is(b, 0) ? a : NULL);
	if (operation == SUB && is_linear(b))
		return add_up(import, (const GpfFlow *[]){a, rescale(import, b, -1, 0)}, 2);
	return operation == ADD ? gpf_flow_sum(step) : NULL;
}

const GpfFlow *
gpf_flow_transform(const GpfFlowStep *step)
{
	GpfImport *import = step->import;
	const GpfFlow *flow = step->inputs[0];
	int64_t axis = gpf_onnx_setting(import->scratch, step->node, "axis", 1);

	if (flow->kind != GPF_FLOW_SCORES || flow->has_classes)
		return NULL;
	if (is_operator(step, "Neg"))
		return rescale(import, flow, -1, 0);
	if (is_operator(step, "Log"))
		return map_leaves(import, flow, NULL, flow->type, calculate, &(Operation){LOG});
	if (!is_linear(flow))
		return NULL;
	if (is_operator(step, "Softmax"))
		return (axis == 1 || axis == -1) && flow->width > 1
				   ? with_link(import, flow, GPF_LINK_SOFTMAX)
				   : NULL;
	return with_link(import, flow, is_operator(step, "Exp") ? GPF_LINK_EXP : GPF_LINK_SIGMOID);
}

const GpfFlow *
gpf_flow_cast_scores(const GpfFlowStep *step, GpfOnnxType type)
{
	const GpfFlow *flow = step->inputs[0];

	if (type == GPF_ONNX_INT64)
		return map_leaves(step->import, flow, NULL, type, calculate, &(Operation){TRUNCATE});
	if (!gpf_onnx_is_real(type))
		return NULL;

	/* Scores are kept in float64 throughout: a cast between reals only loses digits. */
	if (is_real(flow))
		return flow;

	GpfFlow *result = derive(step->import, flow);

	result->type = type;
	return result;
}

typedef struct Pair
{
	double key;
	double value;
} Pair;

typedef struct Encoding
{
	Pair *pairs; /* by key */
	size_t count;
	double otherwise;
} Encoding;

static int
compare_pairs(const void *a, const void *b)
{
	double first = ((const Pair *) a)->key;
	double second = ((const Pair *) b)->key;

	return (first > second) - (first < second);
}

static double
encode(double key, double unused, const void *argument)
{
	const Encoding *encoding = argument;
	const Pair *found =
		bsearch(&(Pair){.key = key}, encoding->pairs, encoding->count, sizeof(Pair), compare_pairs);

	(void) unused;
	return found != NULL ? found->value : encoding->otherwise;
}

/* LabelEncoder, from integers to floats. */
const GpfFlow *
gpf_flow_encode_leaves(const GpfFlowStep *step)
{
	GpfArena *arena = &step->import->tree_scratch;
	GpfOnnxList keys = gpf_onnx_attribute(arena, step->node, "keys_int64s");
	GpfOnnxList values = gpf_onnx_attribute(arena, step->node, "values_floats");
	GpfOnnxList otherwise = gpf_onnx_attribute(arena, step->node, "default_float");
	Encoding encoding = {
		.pairs = GPF_NEW(arena, Pair, keys.count),
		.count = keys.count,
		.otherwise = otherwise.count > 0 ? gpf_onnx_number(&otherwise, 0) : 0,
	};

	if (keys.count == 0 || keys.count != values.count ||
		gpf_onnx_attribute(arena, step->node, "default_tensor").count > 0)
		return NULL;
	for (size_t i = 0; i < keys.count; i++)
		encoding.pairs[i] =
			(Pair){(double) gpf_onnx_integer(&keys, i), gpf_onnx_number(&values, i)};
	qsort(encoding.pairs, encoding.count, sizeof(Pair), compare_pairs);
	return map_leaves(step->import, step->inputs[0], NULL, GPF_ONNX_FLOAT, encode, &encoding);
}
