/*
 * Evaluates the calls' arguments ahead of the query, without raising their errors.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "pg/exec/arguments.h"
#include "pg/input/problem.h"

static ProjectionInfo *
build_projection(const List *expressions, PlanState *node, ExprContext *context)
{
	List *targetlist = NIL;
	ListCell *cell;

	foreach (cell, expressions)
		targetlist =
			lappend(targetlist,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
	return ExecBuildProjectionInfo(
		targetlist, context,
		ExecInitExtraTupleSlot(node->state, ExecTypeFromTL(targetlist), &TTSOpsVirtual), node,
		NULL);
}

static bool
collect_exec_params(Node *node, List **ids)
{
	if (node && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		*ids = list_append_unique_int(*ids, ((Param *) node)->paramid);
	return expression_tree_walker(node, collect_exec_params, ids);
}

void
gpf_arguments_init(GpfArguments *arguments, List *expressions, PlanState *node,
				   ExprContext *context)
{
	bool are_columns = true;
	ListCell *cell;

	*arguments = (GpfArguments){.expressions = expressions,
								.places = palloc(sizeof(int) * list_length(expressions))};
	foreach (cell, expressions)
		are_columns = are_columns && IsA(lfirst(cell), Var);
	foreach (cell, expressions)
		arguments->places[foreach_current_index(cell)] =
			are_columns ? lfirst_node(Var, cell)->varattno - 1 : foreach_current_index(cell);
	if (are_columns)
		return;
	collect_exec_params((Node *) expressions, &arguments->exec_params);
	arguments->projection = build_projection(expressions, node, context);
	arguments->values = arguments->projection->pi_state.resultslot->tts_values;
	arguments->nulls = arguments->projection->pi_state.resultslot->tts_isnull;
}

/* These expressions call only the functions in plan/early_functions.c. */
static void
project(void *projection)
{
	ExecProject(projection);
}

bool
gpf_project_arguments(GpfArguments *arguments)
{
	const ParamExecData *params = arguments->projection->pi_exprContext->ecxt_param_exec_vals;
	ListCell *cell;

	/* Reading this parameter would run an InitPlan, which only the query itself may do. */
	foreach (cell, arguments->exec_params)
	{
		if (params[lfirst_int(cell)].execPlan)
			return false;
	}
	return gpf_try_on_values(project, arguments->projection, NULL);
}

static bool
find_variable(Node *node, void *context)
{
	if (!node)
		return false;
	if (IsA(node, Var) || (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC))
		return true;
	return expression_tree_walker(node, find_variable, context);
}

bool
gpf_varies(Node *expression)
{
	return find_variable(expression, NULL) || contain_mutable_functions(expression);
}
