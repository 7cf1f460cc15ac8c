/*
 * Lets the calls that MERGE makes on its target's columns be batched.
 *
 * Its input has only the position of the target row, which it fetches just before acting, and again
 * if the row has been updated since. So the columns are added to the input, and the call becomes
 *
 *     CASE WHEN the row is still the one scanned THEN the call on the input ELSE the call END
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "pg/plan/plan.h"

typedef struct Merge
{
	const GpfSurvey *survey;
	Plan *input;
	int target;		/* its number in the range table */
	List *columns;	/* of the target, that have been added to the input */
	List *imported; /* and how to refer to them there */
} Merge;

static bool
can_import(const Plan *plan, int table, int n_columns)
{
	check_stack_depth();
	if (!plan || !gpf_has_room(plan, n_columns))
		return false;
	if (gpf_is_table_scan(plan))
		return ((const Scan *) plan)->scanrelid == table;
	return gpf_relays_columns(plan) && (can_import(plan->lefttree, table, n_columns) ||
										can_import(plan->righttree, table, n_columns));
}

static Node *
import_column(Plan *plan, Var *column, int as_varno)
{
	Node *value = (Node *) column;

	if (!gpf_is_table_scan(plan))
	{
		int varno = can_import(plan->lefttree, column->varno, 1) ? OUTER_VAR : INNER_VAR;

		value = import_column(gpf_input(plan, varno), column, varno);
	}
	return (Node *) gpf_add_output(plan, value, as_varno);
}

/* MERGE's actions refer to its input as the inner one. */
static Node *
over_input(Node *node, Merge *merge)
{
	ListCell *column;
	ListCell *imported;

	if (!node || !IsA(node, Var) || ((Var *) node)->varno != merge->target)
		return expression_tree_mutator(node, over_input, merge);
	forboth (column, merge->columns, imported, merge->imported)
	{
		if (equal(lfirst(column), node))
			return lfirst(imported);
	}
	merge->columns = lappend(merge->columns, node);
	merge->imported =
		lappend(merge->imported, import_column(merge->input, (Var *) node, INNER_VAR));
	return llast(merge->imported);
}

static Node *
prefer_input(FuncExpr *call, Merge *merge)
{
	Var *position =
		makeVar(merge->target, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
	Expr *unchanged =
		make_opclause(TIDEqualOperator, BOOLOID, false, (Expr *) position,
					  (Expr *) over_input((Node *) position, merge), InvalidOid, InvalidOid);

	set_opfuncid((OpExpr *) unchanged);
	return gpf_make_case(unchanged, (Expr *) over_input((Node *) call, merge), (Expr *) call);
}

static bool
is_worth_importing(FuncExpr *call, const Merge *merge)
{
	return gpf_was_planned(call->funcid) && !gpf_uses_only((Node *) call, INNER_VAR) &&
		   gpf_expression_hazard(merge->survey, (Node *) call->args) <= GPF_CATCHABLE &&
		   can_import(merge->input, merge->target,
					  list_length(pull_var_clause((Node *) call, 0)) + 1);
}

static Node *
rewrite_calls(Node *node, Merge *merge)
{
	if (node && IsA(node, FuncExpr) && is_worth_importing((FuncExpr *) node, merge))
		return prefer_input((FuncExpr *) node, merge);
	return expression_tree_mutator(node, rewrite_calls, merge);
}

void
gpf_import_target(const GpfSurvey *survey, ModifyTable *plan)
{
	Merge merge = {survey, plan->plan.lefttree, linitial_int(plan->resultRelations)};
	ListCell *cell;

	if (list_length(plan->resultRelations) > 1)
		return;
	foreach (cell, (List *) linitial(plan->mergeActionLists))
	{
		MergeAction *action = lfirst(cell);

		action->qual = rewrite_calls(action->qual, &merge);
		action->targetList = (List *) rewrite_calls((Node *) action->targetList, &merge);
	}
}
