/*
 * Moves a filter on a score from the inner scan of a nested loop up into the join.
 *
 * The planner likes that plan, because it scores only the rows that join. But the scan starts anew
 * for each outer row, so only a node above the join sees enough rows for a batch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "pg/plan/plan.h"

/* A scan that returns more than this each time is better off with a batch node of its own. */
#define FEW_ROWS 100

/* Puts an expression of the inner scan in terms of the join's inputs. */
static Node *
over_join(Node *node, NestLoop *join)
{
	Plan *scan = join->join.plan.righttree;
	ListCell *cell;

	if (!node)
		return NULL;
	if (IsA(node, Var))
	{
		const TargetEntry *entry = tlist_member((Expr *) node, scan->targetlist);

		return (Node *) (entry ? gpf_make_reference(INNER_VAR, entry->resno, node)
							   : gpf_add_output(scan, node, INNER_VAR));
	}
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
	{
		foreach (cell, join->nestParams)
		{
			if (lfirst_node(NestLoopParam, cell)->paramno == ((Param *) node)->paramid)
				return (Node *) lfirst_node(NestLoopParam, cell)->paramval;
		}
	}
	return expression_tree_mutator(node, over_join, join);
}

/* Not with subqueries, which may read the loop's parameters after those have moved on. */
static bool
should_give_up_filter(const GpfSurvey *survey, const Plan *scan)
{
	Node *filter = (Node *) scan->qual;

	return gpf_is_table_scan(scan) && scan->plan_rows < FEW_ROWS && scan->initPlan == NIL &&
		   !contain_subplans(filter) && !contain_volatile_functions(filter) &&
		   gpf_has_room(scan, list_length(pull_var_clause(filter, 0))) &&
		   gpf_expression_hazard(survey, (Node *) scan->targetlist) == GPF_HARMLESS;
}

static void
hoist(const GpfSurvey *survey, NestLoop *loop)
{
	Plan *scan = loop->join.plan.righttree;

	for (GpfFilter filter; (filter = gpf_cut_filter(survey, scan)).lifted != NIL;)
	{
		scan->qual = filter.kept;
		loop->join.joinqual =
			list_concat((List *) over_join((Node *) filter.lifted, loop), loop->join.joinqual);
	}
}

void
gpf_hoist_filters(const GpfSurvey *survey, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (gpf_is_foreign(plan))
		return;
	if (IsA(plan, NestLoop) && gpf_is_inner_join(plan) &&
		should_give_up_filter(survey, plan->righttree))
		hoist(survey, (NestLoop *) plan);
	foreach (cell, gpf_child_links(plan))
		gpf_hoist_filters(survey, *(Plan **) lfirst(cell));
}
