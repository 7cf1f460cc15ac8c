/*
 * Blanks out the unused columns of a scan that has a qual on a score.
 *
 * The planner has a scan return all of a table's columns where that saves a projection. That costs
 * nothing, until a batch node above has to keep a copy of each. And once a score is reused
 * (reuse_scores.c), its features are no longer needed above the qual either.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "pg/plan/plan.h"

static void
blank_out(const GpfRewrite *rewrite, Plan *plan, const Bitmapset *used)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, Append))
	{
		foreach (cell, gpf_child_links(plan, rewrite->pruned))
			blank_out(rewrite, *(Plan **) lfirst(cell), used);
	}
	if (!gpf_is_table_scan(plan) || gpf_find_calls((Node *) plan->qual, false) == NIL)
		return;
	foreach (cell, plan->targetlist)
	{
		const TargetEntry *entry = lfirst(cell);
		Node *value = (Node *) entry->expr;

		if (!bms_is_member(entry->resno, used) &&
			(IsA(value, Var) || IsA(value, ConvertRowtypeExpr)))
			gpf_blank_column(plan, entry->resno);
	}
}

void
gpf_blank_unused_columns(const GpfRewrite *rewrite, Plan *plan)
{
	if (!IsA(plan, Agg) && !IsA(plan, HashJoin) && !IsA(plan, NestLoop))
		return;

	Bitmapset *used = IsA(plan, Agg) ? gpf_key_columns(plan) : NULL;

	used = bms_join(used, gpf_outer_columns_in((Node *) gpf_plan_expressions(plan)));
	blank_out(rewrite, plan->lefttree, used);
}
