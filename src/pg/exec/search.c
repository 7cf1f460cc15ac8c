/*
 * Estimates a search from the planner's costs.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"

#include "pg/exec/search.h"
#include "pg/functions/scoring.h"
#include "pg/providers.h"

/* A search may add this share to the query's time, and this much more. */
#define AFFORDABLE_SHARE 0.5
#define AFFORDABLE_NS 1000000.0

/* What the planner charges a scan for a row and its share of a page, with a simple filter. */
#define ROW_COST (2 * DEFAULT_CPU_TUPLE_COST)

static bool
is_scan(const PlanState *state)
{
	switch (nodeTag(state->plan))
	{
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
		case T_FunctionScan:
		case T_ValuesScan:
			return true;
		default:
			return gpf_provider_role(state->plan) == GPF_SCANS_TABLE;
	}
}

static bool
may_reject_rows(PlanState *state, void *context)
{
	if (state->plan->qual != NIL)
		return true;
	switch (nodeTag(state->plan))
	{
		case T_Sort: /* which has read all its input before its first row */
			return false;
		case T_Result:
		case T_SubqueryScan:
		case T_Append:
		case T_MergeAppend:
		case T_Material:
		case T_Gather:
		case T_GatherMerge:
			break;
		default:
			if (is_scan(state))
				return false;
			if (gpf_provider_role(state->plan) != GPF_APPENDS)
				return true;
	}
	return planstate_tree_walker(state, may_reject_rows, context);
}

static Cost
cost_for_each_row(List *expressions)
{
	QualCost cost;

	cost_qual_eval(&cost, expressions, NULL);
	return cost.per_tuple;
}

/* The child's cost still counts the expressions that the node has taken over from it. */
double
gpf_longest_search_ns(PlanState *node)
{
	PlanState *child = outerPlanState(node);

	if (!may_reject_rows(child, NULL))
		return 0;

	Cost quals = cost_for_each_row(node->plan->qual);
	Cost cost = child->plan->total_cost - child->plan->startup_cost -
				node->plan->plan_rows * cost_for_each_row(node->plan->targetlist);

	/* A scan is charged for all its quals on every row that it examines. */
	if (is_scan(child))
		cost *= ROW_COST / (ROW_COST + quals);
	else
		cost -= child->plan->plan_rows * quals;
	if (outerPlan(child->plan) && !is_scan(child))
		cost = Max(cost, outerPlan(child->plan)->total_cost - outerPlan(child->plan)->startup_cost);
	return Max(0, cost) / DEFAULT_CPU_OPERATOR_COST * GPF_OPERATOR_NS;
}

bool
gpf_can_risk_search(double search_ns, double single_calls_ns, bool was_rescanned)
{
	return search_ns <= AFFORDABLE_SHARE * single_calls_ns + (was_rescanned ? 0 : AFFORDABLE_NS);
}
