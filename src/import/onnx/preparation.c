/*
 * The ONNX operators that prepare features: scalers, imputers, encoders and arithmetic with
 * constants. Each works on a column at a time, so it only adds to the columns' chains (column.h).
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/flow.h"

#define LONGEST_CHAIN 64
#define LARGEST_EXACT_INTEGER (INT64_C(1) << 53)

static GpfOnnxList
attribute(const GpfFlowStep *step, const char *name)
{
	return gpf_onnx_attribute(step->import->scratch, step->node, name);
}

static const GpfColumnOp *
append(GpfImport *import, const GpfColumnOp *previous, GpfColumnOp op)
{
	op.previous = previous;
	op.position = previous != NULL ? previous->position + 1 : 0;
	if (op.position >= LONGEST_CHAIN)
		gpf_fail(GPF_TOO_LARGE, GPF_HINT_PREPARE_IN_SQL,
				 "the ONNX graph takes more than %d steps to prepare a feature, which is the limit",
				 LONGEST_CHAIN);
	return memcpy(gpf_flow_alloc(import, 1, sizeof(op)), &op, sizeof(op));
}

void
gpf_onnx_add_column(GpfImport *import, GpfOnnxColumns *list, GpfOnnxColumn column)
{
	gpf_builder_spend(import->builder, 1, sizeof(column), "operators");
	list->columns =
		gpf_grow(import->scratch, list->columns, &list->room, list->count + 1, sizeof(column));
	list->columns[list->count++] = column;
}

GpfOnnxColumn
gpf_flow_column(GpfImport *import, const GpfFlow *flow, size_t position, bool rounded)
{
	GpfOnnxColumn column =
		flow->columns != NULL ? flow->columns[position] : (GpfOnnxColumn){(int64_t) position, NULL};

	if (rounded)
		column.last = append(import, column.last, (GpfColumnOp){.kind = GPF_OP_ROUND});
	return column;
}

/*
 * Applies to each column an operation, or its own if there are several. Like all that follow, it
 * returns NULL if the result cannot be described, or if it is given NULL.
 */
static const GpfFlow *
apply_each(GpfImport *import, const GpfFlow *flow, GpfOnnxType type, const GpfColumnOp *ops,
		   size_t n_ops)
{
	if (flow == NULL || flow->kind != GPF_FLOW_FEATURES || flow->n_groups > 0)
		return NULL;

	size_t width = flow->width == 0 && n_ops > 1 ? n_ops : flow->width;

	if (width == 0 || (n_ops != 1 && n_ops != width))
		return NULL;

	GpfOnnxColumn *columns = gpf_flow_alloc(import, width, sizeof(*columns));

	for (size_t i = 0; i < width; i++)
	{
		columns[i] = gpf_flow_column(import, flow, i, flow->is_rounded);
		columns[i].last = append(import, columns[i].last, ops[i % n_ops]);
	}
	return gpf_flow_copy(import, &(GpfFlow){.kind = GPF_FLOW_FEATURES,
											.type = type,
											.width = width,
											.columns = columns,
											.is_prepared = true,
											.is_rounded = type == GPF_ONNX_FLOAT});
}

/* An operation in the flow's own precision, with `sign` times each of the operands. */
static const GpfFlow *
calculate(GpfImport *import, const GpfFlow *flow, GpfColumnOpKind kind, double sign,
		  const GpfOnnxList *operands)
{
	if (flow == NULL || !gpf_onnx_is_real(flow->type))
		return NULL;

	GpfColumnOp *ops = GPF_NEW(&import->tree_scratch, GpfColumnOp, operands->count);

	for (size_t i = 0; i < operands->count; i++)
	{
		ops[i] = (GpfColumnOp){.kind = kind, .operand = sign * gpf_onnx_number(operands, i)};
		if (!isfinite(ops[i].operand) || (kind == GPF_OP_DIVIDE && ops[i].operand == 0))
			return NULL;
	}
	return apply_each(import, flow, flow->type, ops, operands->count);
}

const GpfFlow *
gpf_flow_cast_features(GpfImport *import, const GpfFlow *flow, GpfOnnxType type)
{
	static const GpfOnnxPair zero;

	if (flow == NULL || type == flow->type)
		return flow;
	if (flow->type == GPF_ONNX_STRING && (!gpf_onnx_is_real(type) || flow->is_prepared))
		return NULL;
	if (type == GPF_ONNX_BOOL)
		return apply_each(
			import, flow, type,
			&(GpfColumnOp){.kind = GPF_OP_ENCODE, .pairs = &zero, .n_pairs = 1, .otherwise = {1}},
			1);
	if (gpf_onnx_is_real(flow->type) && (type == GPF_ONNX_INT64 || type == GPF_ONNX_INT32))
		return apply_each(import, flow, type,
						  &(GpfColumnOp){.kind = GPF_OP_TRUNCATE,
										 .operand = type == GPF_ONNX_INT64 ? 0x1p63 : 0x1p31},
						  1);
	if (!gpf_onnx_is_real(type) &&
		!(type == GPF_ONNX_INT64 && (flow->type == GPF_ONNX_INT32 || flow->type == GPF_ONNX_BOOL)))
		return NULL;

	GpfFlow *result = gpf_flow_copy(import, flow);

	result->type = type;
	result->is_rounded |= type == GPF_ONNX_FLOAT;
	return result;
}

const GpfFlow *
gpf_flow_combine_features(const GpfFlowStep *step)
{
	GpfImport *import = step->import;
	const char *name = step->node->op_type;
	bool is_reversed = step->inputs[0]->kind == GPF_FLOW_CONSTANT;
	const GpfFlow *flow = step->inputs[is_reversed];
	const GpfOnnxList *operands = &step->inputs[!is_reversed]->constant;

	if (strcmp(name, "Sub") == 0 && is_reversed)
		flow = calculate(import, flow, GPF_OP_MULTIPLY, -1,
						 &(GpfOnnxList){.count = 1, .reals = &(double){1}});
	if (strcmp(name, "Add") == 0 || strcmp(name, "Sub") == 0)
		return calculate(import, flow, GPF_OP_ADD, name[0] == 'S' && !is_reversed ? -1 : 1,
						 operands);
	if (strcmp(name, "Mul") == 0)
		return calculate(import, flow, GPF_OP_MULTIPLY, 1, operands);
	if (strcmp(name, "Div") == 0 && !is_reversed)
		return calculate(import, flow, GPF_OP_DIVIDE, 1, operands);
	return NULL;
}

const GpfFlow *
gpf_flow_clip(const GpfFlowStep *step)
{
	const GpfFlow *raised =
		calculate(step->import, step->inputs[0], GPF_OP_AT_LEAST, 1, &step->inputs[1]->constant);

	return calculate(step->import, raised, GPF_OP_AT_MOST, 1, &step->inputs[2]->constant);
}

/* It works in float32, unless it is given float64, and always yields float32. */
const GpfFlow *
gpf_flow_scale(const GpfFlowStep *step)
{
	GpfImport *import = step->import;
	const GpfFlow *flow = step->inputs[0];
	GpfOnnxList offsets = attribute(step, "offset");
	GpfOnnxList scales = attribute(step, "scale");

	if (flow->kind != GPF_FLOW_FEATURES || flow->type == GPF_ONNX_STRING)
		return NULL;
	if (flow->type != GPF_ONNX_DOUBLE)
		flow = gpf_flow_cast_features(import, flow, GPF_ONNX_FLOAT);
	flow = calculate(import, flow, GPF_OP_ADD, -1, &offsets);
	flow = calculate(import, flow, GPF_OP_MULTIPLY, 1, &scales);
	return gpf_flow_cast_features(import, flow, GPF_ONNX_FLOAT);
}

/* The least integer is what a NaN was cast to, and is exact. */
static GpfOnnxValue
value_at(const GpfFlowStep *step, const GpfOnnxList *list, size_t index)
{
	int64_t integer = list->integers != NULL ? list->integers[index] : 0;

	if (list->strings != NULL)
		return (GpfOnnxValue){.text = list->strings[index]};
	if (integer != INT64_MIN && llabs(integer) >= LARGEST_EXACT_INTEGER)
		gpf_fail(GPF_UNSUPPORTED, "Convert the model with that column as a string.",
				 "the ONNX operator %s has the integer %lld, which is too long to be exact",
				 step->node->op_type, (long long) integer);
	return (GpfOnnxValue){.number = gpf_onnx_number(list, index)};
}

/* An integer is never NaN, so there a missing one counts as the value that stands for missing. */
const GpfFlow *
gpf_flow_impute(const GpfFlowStep *step)
{
	const GpfFlow *flow = step->inputs[0];
	bool has_nan = gpf_onnx_is_real(flow->type);
	GpfOnnxList fills = attribute(step, has_nan ? "imputed_value_floats" : "imputed_value_int64s");
	GpfOnnxList replaced =
		attribute(step, has_nan ? "replaced_value_float" : "replaced_value_int64");
	GpfOnnxValue key = replaced.count > 0 ? value_at(step, &replaced, 0) : (GpfOnnxValue){0};
	GpfColumnOp *ops = GPF_NEW(&step->import->tree_scratch, GpfColumnOp, fills.count);

	if (flow->type == GPF_ONNX_STRING || fills.strings != NULL || replaced.strings != NULL)
		return NULL;
	for (size_t i = 0; i < fills.count; i++)
	{
		GpfOnnxPair *pairs = gpf_flow_alloc(step->import, 2, sizeof(*pairs));

		pairs[0] = (GpfOnnxPair){key, value_at(step, &fills, i)};
		pairs[1] = (GpfOnnxPair){{.number = NAN}, pairs[0].value};
		ops[i] = (GpfColumnOp){.kind = GPF_OP_REPLACE, .pairs = pairs, .n_pairs = has_nan ? 1 : 2};
	}
	return apply_each(step->import, flow, flow->type, ops, fills.count);
}

/* An encoding of the keys, in their order. With no `values`, each stands for 1. */
static GpfColumnOp
read_encoding(const GpfFlowStep *step, const GpfOnnxList *keys, const GpfOnnxList *values)
{
	GpfOnnxPair *pairs = gpf_flow_alloc(step->import, keys->count, sizeof(*pairs));

	for (size_t i = 0; i < keys->count; i++)
		pairs[i] = (GpfOnnxPair){value_at(step, keys, i),
								 values != NULL ? value_at(step, values, i) : (GpfOnnxValue){1}};
	qsort(pairs, keys->count, sizeof(*pairs), gpf_onnx_compare_values);
	for (size_t i = 1; i < keys->count; i++)
		if (gpf_onnx_compare_values(&pairs[i - 1], &pairs[i]) == 0)
			gpf_fail(GPF_UNSUPPORTED, GPF_HINT_PREPARE_IN_SQL,
					 "the ONNX operator %s lists a category twice", step->node->op_type);
	return (GpfColumnOp){.kind = GPF_OP_ENCODE,
						 .pairs = pairs,
						 .n_pairs = keys->count,
						 .has_text_keys = keys->strings != NULL};
}

/* Whichever of the attributes PREFIX_strings, PREFIX_int64s and so on the operator has. */
static GpfOnnxList
list_of_any_type(const GpfFlowStep *step, const char *prefix)
{
	static const char *const types[] = {"strings", "int64s", "floats", "tensor"};
	GpfOnnxList list = {0};

	for (size_t i = 0; i < sizeof(types) / sizeof(*types) && list.count == 0; i++)
	{
		char name[32];

		snprintf(name, sizeof(name), "%s_%s", prefix, types[i]);
		list = attribute(step, name);
	}
	return list;
}

static bool
keys_fit(const GpfOnnxList *keys, const GpfFlow *flow)
{
	return keys->count > 0 && (keys->strings != NULL) == (flow->type == GPF_ONNX_STRING);
}

static GpfOnnxValue
default_label(const GpfFlowStep *step, GpfOnnxType type)
{
	bool is_text = type == GPF_ONNX_STRING;
	GpfOnnxList given = attribute(step, "default_tensor");

	if (given.count == 0)
		given = attribute(step, is_text					 ? "default_string"
								: gpf_onnx_is_real(type) ? "default_float"
														 : "default_int64");
	if (given.count > 0)
		return value_at(step, &given, 0);
	if (is_text)
		return (GpfOnnxValue){.text = {"_Unused", strlen("_Unused")}};
	return (GpfOnnxValue){.number = gpf_onnx_is_real(type) ? 0 : -1};
}

/* skl2onnx makes the text that an imputer fills in by encoding a constant. */
static const GpfFlow *
encode_constant(const GpfFlowStep *step, const GpfColumnOp *encoding, GpfOnnxType type)
{
	const GpfOnnxList *constant = &step->inputs[0]->constant;

	if (constant->count != 1 || type != GPF_ONNX_STRING)
		return NULL;

	GpfSpan *text = gpf_flow_alloc(step->import, 1, sizeof(*text));

	*text = gpf_column_value(encoding, value_at(step, constant, 0)).text;
	return gpf_flow_copy(step->import,
						 &(GpfFlow){.type = type, .constant = {type, 1, .strings = text}});
}

const GpfFlow *
gpf_flow_encode_labels(const GpfFlowStep *step)
{
	const GpfFlow *flow = step->inputs[0];
	GpfOnnxList keys = list_of_any_type(step, "keys");
	GpfOnnxList values = list_of_any_type(step, "values");

	if (!keys_fit(&keys, flow) || keys.count != values.count)
		return NULL;

	GpfColumnOp encoding = read_encoding(step, &keys, &values);

	/* Before version 4 a key of NaN, which sorts last, matches nothing. */
	if (step->graph->ml_version < 4 && isnan(encoding.pairs[encoding.n_pairs - 1].key.number))
		encoding.n_pairs--;
	encoding.otherwise = default_label(step, values.type);
	if (flow->kind == GPF_FLOW_CONSTANT)
		return encode_constant(step, &encoding, values.type);
	return apply_each(step->import, flow, values.type, &encoding, 1);
}

/* A column of the result looks for its own category alone, so none costs more than another. */
const GpfFlow *
gpf_flow_one_hot(const GpfFlowStep *step)
{
	GpfImport *import = step->import;
	const GpfFlow *flow = step->inputs[0];
	GpfOnnxList keys = list_of_any_type(step, "cats");

	if (flow->kind != GPF_FLOW_FEATURES || !keys_fit(&keys, flow))
		return NULL;
	if (gpf_onnx_is_real(flow->type))
		flow = gpf_flow_cast_features(import, flow, GPF_ONNX_INT64);

	GpfColumnOp encoding = read_encoding(step, &keys, NULL);
	const GpfFlow *known = apply_each(import, flow, GPF_ONNX_FLOAT, &encoding, 1);

	if (known == NULL)
		return NULL;

	bool refuses_unknown = gpf_onnx_setting(import->scratch, step->node, "zeros", 1) == 0;

	for (size_t i = 0; refuses_unknown && i < known->width; i++)
		gpf_onnx_add_column(import, step->checks, known->columns[i]);

	GpfFlow *result = gpf_flow_copy(import, known);
	GpfOnnxColumn *columns = gpf_flow_alloc(import, known->width, keys.count * sizeof(*columns));

	result->columns = columns;
	result->n_groups = known->width;
	result->width = known->width * keys.count;
	for (size_t i = 0; i < result->width; i++)
	{
		GpfOnnxColumn source = known->columns[i / keys.count];
		GpfOnnxValue key = value_at(step, &keys, i % keys.count);
		GpfColumnOp one = encoding;

		one.pairs = bsearch(&key, encoding.pairs, encoding.n_pairs, sizeof(GpfOnnxPair),
							gpf_onnx_compare_values);
		one.n_pairs = 1;
		columns[i] = (GpfOnnxColumn){source.feature, append(import, source.last->previous, one)};
	}
	return result;
}

/* Where(Cast(LabelEncoder(text)), constant, text), which is how skl2onnx imputes text. */
const GpfFlow *
gpf_flow_impute_text(const GpfFlowStep *step)
{
	const GpfFlow *condition = step->inputs[0];
	const GpfOnnxList *fill = &step->inputs[1]->constant;
	const GpfFlow *flow = step->inputs[2];

	if (condition->type != GPF_ONNX_BOOL || condition->width != 1 || fill->count != 1 ||
		fill->strings == NULL || flow->kind != GPF_FLOW_FEATURES || flow->width != 1 ||
		flow->type != GPF_ONNX_STRING)
		return NULL;

	GpfOnnxColumn test = gpf_flow_column(step->import, condition, 0, false);
	GpfOnnxColumn text = gpf_flow_column(step->import, flow, 0, false);
	const GpfColumnOp *marks = test.last != NULL ? test.last->previous : NULL;

	if (marks == NULL || marks->kind != GPF_OP_ENCODE || !marks->has_text_keys ||
		marks->n_pairs != 1 || test.feature != text.feature || marks->previous != text.last)
		return NULL;

	GpfColumnOp cast = *test.last;

	cast.previous = NULL;
	if (gpf_column_value(&cast, marks->pairs->value).number == 0 ||
		gpf_column_value(&cast, marks->otherwise).number != 0)
		return NULL;

	GpfOnnxPair *pair = gpf_flow_alloc(step->import, 1, sizeof(*pair));

	*pair = (GpfOnnxPair){marks->pairs->key, value_at(step, fill, 0)};
	return apply_each(
		step->import, flow, GPF_ONNX_STRING,
		&(GpfColumnOp){.kind = GPF_OP_REPLACE, .pairs = pair, .n_pairs = 1, .has_text_keys = true},
		1);
}
