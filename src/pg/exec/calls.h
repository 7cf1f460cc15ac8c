/*
 * The batch node's scoring calls, as far as they are known before any model is.
 */
#ifndef GPF_CALLS_H
#define GPF_CALLS_H

#include "pg/exec/arguments.h"
#include "pg/functions/model_map.h"
#include "pg/functions/scoring.h"

/* A features expression. Calls that have the same one share it, and it is evaluated once a row. */
typedef struct GpfFeaturesArgument
{
	Expr *expression;
	bool is_split; /* Its fields are the members of ARRAY[...] or ROW(...); otherwise it is one. */
	GpfArguments fields;
	GpfType *types; /* of each field */
	char **names;	/* of a split row's fields */
	bool can_raise; /* Evaluating it is more than reading columns. */

	/* Where the decoder finds each field: in the feed, or else in `computed`. */
	const char *const **values;
	const char **computed;
	uint64 computed_for; /* the scorer's count of fetches, when that was last filled */
	bool is_computed;	 /* and whether that succeeded */

	/* While models are bound: its streams that get every row, and the others, by model. */
	List *streams;
	GpfModelMap partial_streams;
} GpfFeaturesArgument;

typedef struct GpfNodeCall
{
	const GpfFunction *function;
	Oid result_type;
	int n_args;
	GpfFeaturesArgument *features;
	GpfArguments others; /* the model's name, and what follows the features */
	bool model_varies;	 /* from row to row */
	bool extras_vary;	 /* Those that follow the features do. */

	/* While models are bound: the one binding, if no argument but the features varies; else all. */
	struct GpfBinding *fixed;
	GpfModelMap bindings;
} GpfNodeCall;

/* Sets up a call, sharing one of *features if it can, or else adding to them. */
void gpf_node_call_init(GpfNodeCall *call, const FuncExpr *expression, List **features,
						PlanState *node, ExprContext *context);

/*
 * Gathers the call's arguments other than the features, once evaluated. Returns false if a null
 * among them makes the result null.
 */
bool gpf_collect_arguments(const GpfNodeCall *call, NullableDatum *args);

/* A copy of those, in the current memory context. */
NullableDatum *gpf_copy_arguments(const GpfNodeCall *call, const NullableDatum *args);

#endif
