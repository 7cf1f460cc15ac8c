/*
 * Blanks out the columns that a filter on a score would pass up for nothing.
 *
 * The planner lets a scan return all of a table's columns where that is free, as it is until a
 * batch node has to keep a copy of each. Sharing a call leaves its features unused too.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "pg/plan/plan.h"

static bool
add_outer_columns(Node *node, Bitmapset **columns)
{
	if (node && IsA(node, Var) && ((Var *) node)->varno == OUTER_VAR)
		*columns = bms_add_member(*columns, ((Var *) node)->varattno);
	return expression_tree_walker(node, add_outer_columns, columns);
}

static void
blank_out(Plan *plan, const Bitmapset *used)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, Append))
	{
		foreach (cell, ((Append *) plan)->appendplans)
			blank_out(lfirst(cell), used);
	}
	if (!gpf_is_table_scan(plan) || gpf_find_calls((Node *) plan->qual, false) == NIL)
		return;
	foreach (cell, plan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);
		Node *value = (Node *) entry->expr;

		if (!bms_is_member(entry->resno, used) &&
			(IsA(value, Var) || IsA(value, ConvertRowtypeExpr)))
			entry->expr =
				(Expr *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
	}
}

void
gpf_prune_input(Plan *plan)
{
	ListCell *cell;

	if (!IsA(plan, Agg) && !IsA(plan, HashJoin) && !IsA(plan, NestLoop))
		return;

	Bitmapset *used = IsA(plan, Agg) ? gpf_key_columns(plan) : NULL;

	add_outer_columns((Node *) gpf_plan_expressions(plan), &used);
	if (IsA(plan, NestLoop))
	{
		foreach (cell, ((NestLoop *) plan)->nestParams)
			add_outer_columns((Node *) lfirst_node(NestLoopParam, cell)->paramval, &used);
	}
	blank_out(plan->lefttree, used);
}
