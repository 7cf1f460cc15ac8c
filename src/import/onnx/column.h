/*
 * What an ONNX graph does to one raw feature on its way to the trees: a chain of simple operations.
 *
 * All of them work in float64. An operator in float32 is followed by a rounding, which gives the
 * same bits, since a sum, product or quotient of two float32s loses nothing by being rounded twice.
 */
#ifndef GPF_COLUMN_H
#define GPF_COLUMN_H

#include "import/compose/edges.h"
#include "import/span.h"

/* A number, with no text; or a text, with the number 0. */
typedef struct GpfOnnxValue
{
	double number;
	GpfSpan text;
} GpfOnnxValue;

/* Equal to no text. */
#define GPF_UNKNOWN_TEXT ((GpfOnnxValue){.number = 1})

typedef struct GpfOnnxPair
{
	GpfOnnxValue key;
	GpfOnnxValue value;
} GpfOnnxPair;

typedef enum GpfColumnOpKind
{
	GPF_OP_ROUND,	 /* to float32 */
	GPF_OP_TRUNCATE, /* to an integer below `operand`; as on x86, to -operand if it does not fit */
	GPF_OP_ADD,
	GPF_OP_MULTIPLY,
	GPF_OP_DIVIDE,
	GPF_OP_AT_LEAST,
	GPF_OP_AT_MOST,
	GPF_OP_REPLACE, /* a key by its value; anything else stays */
	GPF_OP_ENCODE	/* a key by its value, and anything else by `otherwise` */
} GpfColumnOpKind;

/* Never changed once made, so that chains can share their beginnings. */
typedef struct GpfColumnOp
{
	const struct GpfColumnOp *previous; /* NULL if this one takes the raw feature */
	int position;						/* in the chain, from 0 */
	GpfColumnOpKind kind;
	double operand; /* finite, and not 0 for a division */

	const GpfOnnxPair *pairs; /* by key; a key of NaN matches NaN */
	size_t n_pairs;
	bool has_text_keys;
	GpfOnnxValue otherwise;
} GpfColumnOp;

typedef struct GpfOnnxColumn
{
	int64_t feature;
	const GpfColumnOp *last; /* NULL for the raw feature itself */
} GpfOnnxColumn;

/* Orders values, or pairs by their keys, for qsort(). */
int gpf_onnx_compare_values(const void *a, const void *b);

/* What the chain that ends in `last` makes of a raw value. */
GpfOnnxValue gpf_column_value(const GpfColumnOp *last, GpfOnnxValue raw);

/*
 * Turns thresholds on a chain's result into edges of its raw number, such that no threshold tells
 * apart two raw numbers of one interval. They come out ascending and distinct.
 */
void gpf_column_raw_edges(GpfBuilder *builder, const GpfColumnOp *last, GpfNumbers *edges);

#endif
