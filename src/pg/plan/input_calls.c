/*
 * Batches the calls that a node evaluates on its input rows, with a batch node below it: the
 * arguments of aggregates, window functions and set-returning functions, the outer keys of a hash
 * join, and the actions of MERGE. The batch node keeps every column in its place, and adds the
 * results after them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "pg/plan/plan.h"

static bool
is_merge(const Plan *plan)
{
	return IsA(plan, ModifyTable) && ((const ModifyTable *) plan)->operation == CMD_MERGE;
}

/* The addresses of the node's expressions that can refer to its input. */
static List *
expression_links(Plan *plan)
{
	List *links = NIL;
	ListCell *table;
	ListCell *cell;

	if (IsA(plan, HashJoin))
		return list_make2(&((HashJoin *) plan)->hashkeys, &((HashJoin *) plan)->hashclauses);
	if (!is_merge(plan))
		return list_make2(&plan->targetlist, &plan->qual);
	foreach (table, ((ModifyTable *) plan)->mergeActionLists)
	{
		foreach (cell, (List *) lfirst(table))
		{
			MergeAction *action = lfirst(cell);

			links = lappend(lappend(links, &action->qual), &action->targetList);
		}
	}
	return links;
}

static List *
find_input_calls(const Plan *plan, const List *links, int varno)
{
	bool is_aggregate = IsA(plan, Agg) || IsA(plan, WindowAgg);
	List *found = NIL;
	ListCell *link;
	ListCell *cell;

	foreach (link, links)
	{
		foreach (cell, gpf_find_calls(*(Node **) lfirst(link), false))
		{
			GpfFoundCall *each = lfirst(cell);

			if (each->in_aggregate == is_aggregate && gpf_uses_only((Node *) each->call, varno))
				found = lappend(found, each);
		}
	}
	return found;
}

static Bitmapset *
add_columns(Bitmapset *set, const AttrNumber *columns, int count)
{
	for (int i = 0; i < count; i++)
		set = bms_add_member(set, columns[i]);
	return set;
}

Bitmapset *
gpf_key_columns(const Plan *plan)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (IsA(plan, Agg))
	{
		columns =
			add_columns(columns, ((const Agg *) plan)->grpColIdx, ((const Agg *) plan)->numCols);
		foreach (cell, ((const Agg *) plan)->chain)
			columns = bms_add_members(columns, gpf_key_columns(lfirst(cell)));
	}
	else if (IsA(plan, WindowAgg))
	{
		const WindowAgg *window = (const WindowAgg *) plan;

		columns = add_columns(columns, window->partColIdx, window->partNumCols);
		columns = add_columns(columns, window->ordColIdx, window->ordNumCols);
	}
	else if (is_merge(plan) || IsA(plan, HashJoin))
		columns = bms_add_range(columns, 1, list_length(plan->lefttree->targetlist));
	return columns;
}

/* Whether the child will have to compute an argument. */
static bool
needs_projection(const GpfSurvey *survey, const List *chosen)
{
	ListCell *cell;

	foreach (cell, chosen)
	{
		const GpfFoundCall *each = lfirst(cell);

		if (gpf_expression_hazard(survey, (Node *) list_make2(each->call->args, each->guard)) >
			GPF_CATCHABLE)
			return true;
	}
	return false;
}

CustomScan *
gpf_batch_below(GpfSurvey *survey, Plan *plan, GpfDemand demand)
{
	if (!(IsA(plan, Agg) || IsA(plan, WindowAgg) || IsA(plan, ProjectSet) || IsA(plan, HashJoin) ||
		  is_merge(plan)) ||
		gpf_is_lookup(plan->lefttree))
		return NULL;
	if (is_merge(plan))
		gpf_import_target(survey, (ModifyTable *) plan);

	List *links = expression_links(plan);
	List *spliced = NIL;
	GpfSplice splice = {.survey = survey,
						.varno = is_merge(plan) ? INNER_VAR : OUTER_VAR,
						.has_columns = true,
						.held = gpf_key_columns(plan)};
	ListCell *link;
	ListCell *cell;

	splice.chosen = gpf_batchable_calls(survey, find_input_calls(plan, links, splice.varno));
	if (splice.chosen == NIL)
		return NULL;
	splice.child = needs_projection(survey, splice.chosen) ? gpf_add_projection(survey, plan)
														   : gpf_copy_node(plan->lefttree);
	foreach (link, links)
		spliced = lappend(spliced, gpf_splice_expression(&splice, *(Node **) lfirst(link)));

	CustomScan *node = gpf_try_node(&splice, demand, (Node *) spliced, plan->lefttree->plan_rows);

	if (!node)
		return NULL;
	gpf_inherit_params(&node->scan.plan, plan);
	forboth (link, links, cell, spliced)
		*(Node **) lfirst(link) = lfirst(cell);
	return node;
}
