/*
 * Batches the calls that a plan node evaluates on its input rows, with a batch node below it: the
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
expressions_at(const List *links)
{
	List *expressions = NIL;
	ListCell *link;

	foreach (link, links)
		expressions = lappend(expressions, *(Node **) lfirst(link));
	return expressions;
}

static void
store_at(const List *links, const List *expressions)
{
	ListCell *link;
	ListCell *cell;

	forboth (link, links, cell, expressions)
		*(Node **) lfirst(link) = lfirst(cell);
}

/* Conditions on anything but the input cannot be evaluated below, and are left out of the guard. */
static void
drop_other_conditions(GpfFoundCall *found, int varno)
{
	ListCell *cell;

	found->conditions = list_copy(found->conditions);
	foreach (cell, found->conditions)
	{
		if (gpf_uses_only((Node *) ((GpfCondition *) lfirst(cell))->test, varno))
			continue;
		found->conditions = foreach_delete_current(found->conditions, cell);
		found->is_exact = false;
	}
}

static List *
find_input_calls(GpfRewrite *rewrite, Plan *plan, int varno)
{
	bool is_aggregate = IsA(plan, Agg) || IsA(plan, WindowAgg);
	List *found = is_merge(plan)
					  ? gpf_find_merge_calls(rewrite, (ModifyTable *) plan)
					  : gpf_find_calls((Node *) expressions_at(expression_links(plan)), false);
	ListCell *cell;

	foreach (cell, found)
	{
		GpfFoundCall *each = lfirst(cell);

		if (each->in_aggregate == is_aggregate && gpf_uses_only((Node *) each->call, varno) &&
			(!IsA(plan, WindowAgg) || gpf_window_reads_most_rows((WindowAgg *) plan, each)))
			drop_other_conditions(each, varno);
		else
			found = foreach_delete_current(found, cell);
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

/* Whether the child will have to compute something, which it may not be a kind of node to do. */
static bool
needs_projection(GpfRewrite *rewrite, const List *chosen)
{
	ListCell *cell;

	foreach (cell, chosen)
	{
		const GpfFoundCall *each = lfirst(cell);

		if (each->guard_input ||
			(each->child_has_arguments &&
			 (gpf_expression_effects(rewrite, (Node *) each->call->args) & GPF_NOT_EARLY)))
			return true;
	}
	return false;
}

/*
 * Grouping sets evaluate arguments again for each sort, and hashing puts off rows that it spills.
 */
static bool
evaluates_once_in_order(const Plan *plan)
{
	const Agg *aggregate = (const Agg *) plan;

	return IsA(plan, Agg) && aggregate->groupingSets == NIL &&
		   (aggregate->aggstrategy == AGG_PLAIN || aggregate->aggstrategy == AGG_SORTED);
}

static bool
evaluates_on_input(const Plan *plan)
{
	const WindowAgg *window = (const WindowAgg *) plan;

	/* Once its run condition fails, a window evaluates nothing for the rest of the partition. */
	if (IsA(plan, WindowAgg))
		return !window->runCondition || (window->partNumCols == 0 && window->topWindow);
	return IsA(plan, Agg) || IsA(plan, ProjectSet) || IsA(plan, HashJoin) || is_merge(plan);
}

CustomScan *
gpf_batch_input_calls(GpfRewrite *rewrite, Plan *plan, GpfConsumer consumer)
{
	Plan *input = plan->lefttree;

	if (!evaluates_on_input(plan) || gpf_is_lookup(rewrite, input) ||
		!gpf_is_worth_trying(rewrite, consumer, input->plan_rows))
		return NULL;

	int varno = is_merge(plan) ? INNER_VAR : OUTER_VAR;
	List *chosen = gpf_choose_calls(rewrite, find_input_calls(rewrite, plan, varno));

	if (chosen == NIL)
		return NULL;

	GpfNodeBuilder builder = {
		.rewrite = rewrite,
		.child = needs_projection(rewrite, chosen) ? gpf_add_projection(rewrite, plan) : input,
		.varno = varno,
		.is_below = true,
		.chosen = chosen,
		.used_above = gpf_key_columns(plan)};
	List *links = expression_links(plan);
	List *original = expressions_at(links);
	CustomScan *node = NULL;

	store_at(links, (List *) gpf_rewrite_expressions(&builder, (Node *) original));
	consumer.interleaved |= gpf_node_effects(rewrite, plan);
	if (builder.n_volatile == 0 || evaluates_once_in_order(plan))
		node = gpf_try_node(&builder, consumer, input->plan_rows);
	if (node)
		gpf_inherit_params(&node->scan.plan, plan);
	else
		store_at(links, original);
	return node;
}
