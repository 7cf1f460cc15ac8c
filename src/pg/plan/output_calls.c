/*
 * Batches the calls in a node's select list and filter, with a batch node above it.
 *
 * The batch node takes over the whole select list, and the filter from its first call on. Nothing
 * moves downward past a condition, so row security and security barriers still come first.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/selfuncs.h"

#include "pg/plan/plan.h"

bool
gpf_can_give_up_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexOnlyScan:
		case T_SubqueryScan:
		case T_FunctionScan:
		case T_TableFuncScan:
		case T_ValuesScan:
		case T_CteScan:
		case T_NamedTuplestoreScan:
		case T_WorkTableScan:
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
		case T_Group:
		case T_WindowAgg:
		case T_Gather:
		case T_GatherMerge:
			return true;
		case T_Result:
			return plan->lefttree != NULL;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy != AGG_PLAIN;
		case T_ForeignScan:
			return ((const ForeignScan *) plan)->operation == CMD_SELECT;
		default:
			return gpf_is_table_scan(plan);
	}
}

/* SET (a, b) = (SELECT ...) passes values from one entry of a select list to the others. */
static bool
assigns_several(const List *targetlist)
{
	ListCell *cell;

	foreach (cell, targetlist)
	{
		const Expr *expression = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(expression, SubPlan) && ((const SubPlan *) expression)->setParam)
			return true;
	}
	return false;
}

/* Whether a node in between would hide a scan from WHERE CURRENT OF, or a limit from a sort. */
static bool
must_stay_adjacent(Plan *plan, GpfDemand demand)
{
	return (IsA(plan, Result) || IsA(plan, SubqueryScan)) &&
		   (demand.limit_is_far || (demand.tracks_row && gpf_reaches_scan(plan)));
}

static List *
find_output_calls(Node *expression, bool certain)
{
	List *found = gpf_find_calls(expression, certain);
	ListCell *cell;

	foreach (cell, found)
	{
		if (((GpfFoundCall *) lfirst(cell))->in_aggregate)
			found = foreach_delete_current(found, cell);
	}
	return found;
}

/* Whether scoring it for the rows that the filter rejects too costs little or nothing more. */
static bool
rides_with(const GpfFoundCall *found, const List *filter_calls)
{
	ListCell *cell;

	foreach (cell, filter_calls)
	{
		const GpfFoundCall *other = lfirst(cell);

		if (equal(found->call, other->call) ||
			(found->function->work == GPF_SUMS &&
			 equal(lsecond(found->call->args), lsecond(other->call->args))))
			return true;
	}
	return false;
}

/* Whether a condition explains rows, and so should see only those that pass the earlier ones. */
static bool
is_costlier(const GpfSurvey *survey, Node *condition, const List *earlier_calls)
{
	ListCell *cell;

	foreach (cell, gpf_batchable_calls(survey, find_output_calls(condition, true)))
	{
		const GpfFoundCall *each = lfirst(cell);

		if (each->function->work == GPF_CONTRIBUTIONS && !rides_with(each, earlier_calls))
			return true;
	}
	return false;
}

GpfFilter
gpf_cut_filter(const GpfSurvey *survey, const Plan *plan)
{
	GpfFilter filter = {NIL, NIL, NIL};
	ListCell *cell;

	foreach (cell, gpf_conditions(plan))
	{
		if (is_costlier(survey, lfirst(cell), filter.calls))
			filter = (GpfFilter){.kept = list_concat(filter.kept, filter.lifted)};

		List *found = find_output_calls(lfirst(cell), filter.lifted == NIL);

		if (filter.lifted == NIL && gpf_batchable_calls(survey, found) == NIL)
			filter.kept = lappend(filter.kept, lfirst(cell));
		else
		{
			filter.lifted = lappend(filter.lifted, lfirst(cell));
			filter.calls = list_concat(filter.calls, found);
		}
	}
	return filter;
}

/* Whether every row that passes the filter has had this very call evaluated. */
static bool
repeats(const GpfFoundCall *found, const List *filter_calls)
{
	ListCell *cell;

	foreach (cell, filter_calls)
	{
		const GpfFoundCall *other = lfirst(cell);

		if (other->certain && equal(found->call, other->call))
			return true;
	}
	return false;
}

/* Undoes the planner's guess at how many rows pass a condition on a score. */
static double
rows_before(const Plan *plan, const List *conditions)
{
	double rows = plan->plan_rows;
	ListCell *cell;

	foreach (cell, conditions)
		rows /= gpf_is_equality(lfirst(cell)) ? DEFAULT_EQ_SEL : DEFAULT_INEQ_SEL;
	return rows;
}

static void
keep_conditions(Plan *plan, List *kept)
{
	if (!gpf_is_inner_join(plan))
	{
		plan->qual = kept;
		return;
	}

	/* The proof that a row has one match at most may have rested on a lifted condition. */
	if (list_length(kept) < list_length(((Join *) plan)->joinqual))
		((Join *) plan)->inner_unique = false;
	((Join *) plan)->joinqual = kept;
	plan->qual = NIL;
}

/* A window's run condition reads the window's own output, which is about to be rearranged. */
static Node *
renumber_outputs(Node *node, Plan **old_and_new)
{
	if (!node || !IsA(node, Var))
		return expression_tree_mutator(node, renumber_outputs, old_and_new);

	Node *output = gpf_lower(node, old_and_new[0]);

	return (Node *) gpf_add_output(old_and_new[1], output, ((Var *) node)->varno);
}

/* Leaves the plan as it was if no node can be made. */
static CustomScan *
lift(GpfSplice *splice, Plan *plan, const GpfFilter *filter, GpfDemand *demand)
{
	GpfDemand input = filter ? gpf_filtered_demand(*demand) : *demand;
	List *lifted = filter ? filter->lifted : NIL;

	input.tracks_row = input.tracks_row && gpf_reaches_scan(plan);
	splice->child = gpf_copy_node(plan);
	splice->child->targetlist = NIL;
	splice->varno = INDEX_VAR;
	if (filter)
		keep_conditions(splice->child, filter->kept);
	if (IsA(plan, WindowAgg))
		((WindowAgg *) splice->child)->runCondition = (List *) renumber_outputs(
			(Node *) ((WindowAgg *) plan)->runCondition, (Plan *[]){plan, splice->child});

	List *qual = (List *) gpf_splice_expression(splice, (Node *) lifted);
	List *targetlist = (List *) gpf_splice_expression(splice, (Node *) plan->targetlist);
	double rows = rows_before(plan, lifted);
	CustomScan *node = gpf_try_node(splice, input, (Node *) list_make2(qual, targetlist), rows);

	if (!node)
		return NULL;
	node->scan.plan.qual = qual;
	node->scan.plan.targetlist = targetlist;
	node->scan.plan.initPlan = plan->initPlan;
	splice->child->initPlan = NIL;
	splice->child->plan_rows = rows;
	*demand = input;
	return node;
}

/*
 * For a select list with calls that are worth making only for the rows that pass the filter. The
 * filter stays behind, with the calls that ride with it, for a second node. So do guards.
 */
static CustomScan *
lift_outputs(GpfSurvey *survey, Plan *plan, const GpfFilter *filter, GpfDemand *demand)
{
	List *batchable =
		gpf_batchable_calls(survey, find_output_calls((Node *) plan->targetlist, true));
	List *earlier = list_copy(filter->calls);
	GpfSplice splice = {.survey = survey};
	bool is_worthwhile = false;
	ListCell *cell;

	foreach (cell, batchable)
		earlier = list_concat(
			earlier, find_output_calls((Node *) ((GpfFoundCall *) lfirst(cell))->guard, true));
	foreach (cell, batchable)
	{
		GpfFoundCall *each = lfirst(cell);
		bool rides = rides_with(each, earlier);

		if (rides && (each->certain || repeats(each, earlier)))
			splice.sunk = lappend(splice.sunk, each);
		else
			splice.chosen = lappend(splice.chosen, each);
		is_worthwhile = is_worthwhile || !rides;
	}
	return is_worthwhile ? lift(&splice, plan, NULL, demand) : NULL;
}

static CustomScan *
lift_filter(GpfSurvey *survey, Plan *plan, const GpfFilter *filter, GpfDemand *demand)
{
	List *found = list_copy(filter->calls);
	ListCell *cell;

	foreach (cell, find_output_calls((Node *) plan->targetlist, false))
	{
		if (rides_with(lfirst(cell), filter->calls))
			found = lappend(found, lfirst(cell));
	}

	GpfSplice splice = {.survey = survey, .chosen = gpf_batchable_calls(survey, found)};

	return lift(&splice, plan, filter, demand);
}

CustomScan *
gpf_batch_above(GpfSurvey *survey, Plan *plan, GpfDemand *demand)
{
	if (!gpf_can_give_up_expressions(plan) || assigns_several(plan->targetlist) ||
		must_stay_adjacent(plan, *demand))
		return NULL;

	GpfFilter filter = gpf_cut_filter(survey, plan);
	CustomScan *node = lift_outputs(survey, plan, &filter, demand);

	if (!node && filter.lifted)
		node = lift_filter(survey, plan, &filter, demand);
	return node;
}
