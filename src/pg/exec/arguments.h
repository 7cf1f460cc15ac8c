/*
 * Evaluates a list of the calls' arguments on the batch node's input rows.
 */
#ifndef GPF_ARGUMENTS_H
#define GPF_ARGUMENTS_H

#include "nodes/execnodes.h"

/* After gpf_evaluate(), argument i is values[places[i]]. */
typedef struct GpfArguments
{
	List *expressions;
	int *places;
	const Datum *values;
	const bool *nulls;
	ProjectionInfo *projection; /* NULL if each is a column, to be read where it lies */
	List *exec_params;			/* the numbers of the PARAM_EXEC parameters in the expressions */
} GpfArguments;

/* The expressions may call only the functions in plan/early_functions.c. */
void gpf_arguments_init(GpfArguments *arguments, List *expressions, PlanState *node,
						ExprContext *context);

bool gpf_project_arguments(GpfArguments *arguments);

/* Whether the expression can have another value on another row, after a rescan or after a SET. */
bool gpf_varies(Node *expression);

/* The row must be the context's outer tuple. Returns false, raising nothing, if that fails. */
static inline bool
gpf_evaluate(GpfArguments *arguments, const TupleTableSlot *row)
{
	if (arguments->projection)
		return gpf_project_arguments(arguments);
	arguments->values = row->tts_values;
	arguments->nulls = row->tts_isnull;
	return true;
}

static inline NullableDatum
gpf_argument(const GpfArguments *arguments, int index)
{
	int place = arguments->places[index];

	return (NullableDatum){arguments->values[place], arguments->nulls[place]};
}

#endif
