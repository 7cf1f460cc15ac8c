/*
 * Runs a column's chain of operations forwards, on a value, and backwards, on thresholds.
 */
#include "import/onnx/column.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* NaN comes last. */
static int
compare_numbers(double first, double second)
{
	if (isnan(first) || isnan(second))
		return (isnan(first) != 0) - (isnan(second) != 0);
	return (first > second) - (first < second);
}

int
gpf_onnx_compare_values(const void *a, const void *b)
{
	const GpfOnnxValue *first = a;
	const GpfOnnxValue *second = b;
	size_t shared = gpf_span_head(first->text, second->text.length).length;
	int order = compare_numbers(first->number, second->number);

	if (order == 0 && shared > 0)
		order = memcmp(first->text.start, second->text.start, shared);
	return order != 0 ? order : (first->text.length > shared) - (second->text.length > shared);
}

static double
calculate(const GpfColumnOp *op, double x)
{
	switch (op->kind)
	{
		case GPF_OP_ROUND:
			return (float) x;
		case GPF_OP_TRUNCATE:
			return fabs(x) < op->operand ? trunc(x) : -op->operand;
		case GPF_OP_ADD:
			return x + op->operand;
		case GPF_OP_MULTIPLY:
			return x * op->operand;
		case GPF_OP_DIVIDE:
			return x / op->operand;
		case GPF_OP_AT_LEAST:
			return x < op->operand ? op->operand : x;
		default:
			assert(op->kind == GPF_OP_AT_MOST);
			return x > op->operand ? op->operand : x;
	}
}

GpfOnnxValue
gpf_column_value(const GpfColumnOp *last, GpfOnnxValue raw)
{
	if (last == NULL)
		return raw;

	GpfOnnxValue value = gpf_column_value(last->previous, raw);

	if (last->kind != GPF_OP_REPLACE && last->kind != GPF_OP_ENCODE)
		return (GpfOnnxValue){.number = calculate(last, value.number)};

	const GpfOnnxPair *pair =
		bsearch(&value, last->pairs, last->n_pairs, sizeof(*pair), gpf_onnx_compare_values);

	if (pair != NULL)
		return pair->value;
	return last->kind == GPF_OP_REPLACE ? value : last->otherwise;
}

/* Without the jump with which a truncation answers a number that is too large. */
static double
monotone_part(const void *argument, double x)
{
	const GpfColumnOp *op = argument;

	return op->kind == GPF_OP_TRUNCATE && x >= op->operand ? INFINITY : calculate(op, x);
}

/* Turns thresholds on an operation's result into thresholds on what it is given. */
static void
undo(GpfBuilder *builder, const GpfColumnOp *op, GpfNumbers *edges)
{
	/* Such a product is 0, except that an infinity's is NaN. */
	bool is_level = op->kind == GPF_OP_MULTIPLY && op->operand == 0;

	if (is_level || op->kind == GPF_OP_ENCODE)
		edges->count = 0;
	else if (op->kind != GPF_OP_REPLACE)
		gpf_invert_edges(edges, monotone_part, op);

	if (is_level)
		gpf_add_range(builder, edges, -DBL_MAX, DBL_MAX);
	if (op->kind == GPF_OP_TRUNCATE)
		gpf_add_number(builder, edges, nextafter(op->operand, 0));
	for (size_t i = 0; i < op->n_pairs && !op->has_text_keys; i++)
		if (!isnan(op->pairs[i].key.number))
			gpf_add_range(builder, edges, op->pairs[i].key.number, op->pairs[i].key.number);
}

void
gpf_column_raw_edges(GpfBuilder *builder, const GpfColumnOp *last, GpfNumbers *edges)
{
	for (const GpfColumnOp *op = last; op != NULL; op = op->previous)
		undo(builder, op, edges);
	gpf_sort_edges(edges);
}
