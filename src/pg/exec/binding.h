/*
 * The scorer's parts: how each of the batch node's calls is tied to a model and a stream.
 */
#ifndef GPF_BINDING_H
#define GPF_BINDING_H

#include "pg/exec/arguments.h"
#include "pg/exec/scorer.h"
#include "pg/functions/model_map.h"

/* A features expression. */
typedef struct GpfInput
{
	Expr *expression;
	bool is_split;	  /* its arguments are the members of ARRAY[...] or ROW(...) */
	TupleDesc fields; /* of a split row, without its dropped columns */
	GpfArguments arguments;
	uint64 evaluated_row; /* the last, and whether that worked */
	bool is_valid;
	List *streams;
} GpfInput;

/* The rows of one input, as some models read them. */
typedef struct GpfStream
{
	GpfInput *input;
	GpfReader *reader;
	size_t row_bytes;
	GpfJob jobs[GPF_MAX_JOBS];
	int n_jobs;
	bool gets_every_row;
	GpfQueue *queue;   /* made for the first row; no job can join after that */
	GpfBatch *batch;   /* in the shipment being filled, if any */
	uint32 batch_rows; /* how large to make the next */
	uint64 read_row;   /* the last, and how that went */
	GpfVerdict verdict;
} GpfStream;

/* A call, for one model. */
typedef struct GpfBinding
{
	GpfCall call;
	GpfStream *stream; /* NULL if every row is left to the ordinary call */
	int job;
	size_t result_bytes;
} GpfBinding;

typedef struct GpfNodeCall
{
	const GpfFunction *function;
	int n_args;
	GpfInput *input;
	GpfArguments others; /* the model's name, and what follows the features */
	bool model_varies;
	bool extras_vary;	 /* so each row needs arguments of its own */
	GpfBinding *fixed;	 /* unless the model varies */
	GpfNameMap bindings; /* if it does */
} GpfNodeCall;

/* Sets up a call, sharing one of *inputs if it can, or else adding to them. */
void gpf_node_call_init(GpfNodeCall *call, const FuncExpr *expression, List **inputs,
						PlanState *node, ExprContext *context);

/* Gathers the call's arguments other than the features, once evaluated. False if any is NULL. */
bool gpf_collect_arguments(const GpfNodeCall *call, NullableDatum *args);

/* Replaces those that are text by copies in the current memory context. */
void gpf_keep_arguments(const GpfNodeCall *call, NullableDatum *args);

/* Binds the call to the model that these arguments name, in the current memory context. */
GpfBinding *gpf_bind(GpfNodeCall *call, const NullableDatum *args);

/* The input columns that a call reads, as far as is known once any fixed model is bound. */
Bitmapset *gpf_call_columns(const GpfNodeCall *call);

#endif
