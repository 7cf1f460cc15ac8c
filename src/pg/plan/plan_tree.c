/*
 * The shape of plan trees: which fields of each kind of node hold children and expressions.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pg/plan/plan.h"

static List *
links_of(List *plans)
{
	List *links = NIL;
	ListCell *cell;

	foreach (cell, plans)
		links = lappend(links, &lfirst(cell));
	return links;
}

List *
gpf_child_links(Plan *plan)
{
	List *links = NIL;

	switch (nodeTag(plan))
	{
		case T_Append:
			return links_of(((Append *) plan)->appendplans);
		case T_MergeAppend:
			return links_of(((MergeAppend *) plan)->mergeplans);
		case T_BitmapAnd:
			return links_of(((BitmapAnd *) plan)->bitmapplans);
		case T_BitmapOr:
			return links_of(((BitmapOr *) plan)->bitmapplans);
		case T_SubqueryScan:
			return list_make1(&((SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			links = links_of(((CustomScan *) plan)->custom_plans);
			break;
		default:
			break;
	}
	if (plan->lefttree)
		links = lappend(links, &plan->lefttree);
	if (plan->righttree)
		links = lappend(links, &plan->righttree);
	return links;
}

Plan *
gpf_copy_node(Plan *plan)
{
	Plan *outer = plan->lefttree;
	Plan *inner = plan->righttree;

	plan->lefttree = plan->righttree = NULL;

	Plan *copy = copyObject(plan);

	copy->lefttree = plan->lefttree = outer;
	copy->righttree = plan->righttree = inner;
	return copy;
}

/* Those that are evaluated for each row or rescan. */
static List *
special_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Result:
			return list_make1(((const Result *) plan)->resconstantqual);
		case T_IndexScan:
			return list_make2(((const IndexScan *) plan)->indexqualorig,
							  ((const IndexScan *) plan)->indexorderbyorig);
		case T_IndexOnlyScan:
			return list_make2(((const IndexOnlyScan *) plan)->recheckqual,
							  ((const IndexOnlyScan *) plan)->indexorderby);
		case T_BitmapHeapScan:
			return list_make1(((const BitmapHeapScan *) plan)->bitmapqualorig);
		case T_TidScan:
			return list_make1(((const TidScan *) plan)->tidquals);
		case T_TidRangeScan:
			return list_make1(((const TidRangeScan *) plan)->tidrangequals);
		case T_FunctionScan:
			return list_make1(((const FunctionScan *) plan)->functions);
		case T_ValuesScan:
			return list_make1(((const ValuesScan *) plan)->values_lists);
		case T_NestLoop:
			return list_make1(((const Join *) plan)->joinqual);
		case T_MergeJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const MergeJoin *) plan)->mergeclauses);
		case T_HashJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const HashJoin *) plan)->hashclauses);
		case T_Limit:
			return list_make2(((const Limit *) plan)->limitOffset,
							  ((const Limit *) plan)->limitCount);
		default:
			return NIL;
	}
}

List *
gpf_plan_expressions(const Plan *plan)
{
	return list_concat(list_make2(plan->targetlist, plan->qual), special_expressions(plan));
}

bool
gpf_is_leaf_expression(const Node *node)
{
	return IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc);
}

bool
gpf_is_table_scan(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, SampleScan) || IsA(plan, IndexScan) ||
		   IsA(plan, BitmapHeapScan) || IsA(plan, TidScan) || IsA(plan, TidRangeScan);
}

bool
gpf_is_foreign(const Plan *plan)
{
	return IsA(plan, CustomScan) || IsA(plan, ForeignScan);
}

bool
gpf_is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}

bool
gpf_is_inner_join(const Plan *plan)
{
	return gpf_is_join(plan) && ((const Join *) plan)->jointype == JOIN_INNER;
}

List *
gpf_conditions(const Plan *plan)
{
	return list_concat_copy(gpf_is_inner_join(plan) ? ((const Join *) plan)->joinqual : NIL,
							plan->qual);
}

bool
gpf_is_equality(const Node *condition)
{
	return IsA(condition, OpExpr) && get_oprrest(((const OpExpr *) condition)->opno) == F_EQSEL;
}

static bool
are_equalities(const List *conditions)
{
	ListCell *cell;

	foreach (cell, conditions)
	{
		if (!gpf_is_equality(lfirst(cell)))
			return false;
	}
	return conditions != NIL;
}

static bool
fetches_by_key(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return are_equalities(((const IndexScan *) plan)->indexqual);
		case T_IndexOnlyScan:
			return are_equalities(((const IndexOnlyScan *) plan)->indexqual);
		default:
			return IsA(plan, TidScan) || IsA(plan, Result);
	}
}

/* An estimate of one row is often wrong, as for rows newer than the statistics, unless by key. */
bool
gpf_is_lookup(Plan *plan)
{
	List *links = gpf_child_links(plan);
	ListCell *cell;

	if (plan->plan_rows > 1)
		return false;
	foreach (cell, links)
	{
		if (!gpf_is_lookup(*(Plan **) lfirst(cell)))
			return false;
	}
	return links != NIL || fetches_by_key(plan);
}
