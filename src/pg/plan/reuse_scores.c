/*
 * Spares a node from repeating a call that a filter below it has made, as in
 *
 *     SELECT avg(score) FROM t WHERE score > 0.9
 *
 * The call moves down into the select list beside that filter, where one batch node serves both. It
 * cannot fail there, since it has just succeeded for the same row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "pg/plan/plan.h"

#define NO_INPUT 0

static bool
filters_by(const Plan *plan, const Node *call)
{
	ListCell *cell;

	if (!gpf_can_give_up_expressions(plan))
		return false;
	foreach (cell, gpf_find_calls((Node *) gpf_conditions(plan), true))
	{
		const GpfFoundCall *found = lfirst(cell);

		if (found->certain && !found->in_aggregate && equal(found->call, call))
			return true;
	}
	return false;
}

/* Whether a join may stand NULLs in for a row of this input. */
static bool
is_nullable(const Plan *plan, int varno)
{
	if (!gpf_is_join(plan))
		return false;
	switch (((const Join *) plan)->jointype)
	{
		case JOIN_INNER:
		case JOIN_SEMI:
			return false;
		case JOIN_LEFT:
		case JOIN_ANTI:
			return varno == INNER_VAR;
		case JOIN_RIGHT:
			return varno == OUTER_VAR;
		default:
			return true;
	}
}

/* The one input of the node whose rows decide the call's value, if there is one. */
static int
deciding_input(const Plan *plan, Node *call)
{
	int varno = gpf_uses_only(call, OUTER_VAR) ? OUTER_VAR : INNER_VAR;

	if (!gpf_input(plan, varno) || !gpf_uses_only(call, varno) || is_nullable(plan, varno) ||
		contain_window_function(call))
		return NO_INPUT;
	return varno;
}

static bool
is_append(const Plan *plan)
{
	return IsA(plan, Append) || IsA(plan, MergeAppend);
}

/* Whether a call on the plan's columns has been made for every row that it returns. */
static bool
has_made(Plan *plan, Node *call)
{
	ListCell *cell;

	check_stack_depth();
	if (!gpf_has_room(plan, 1))
		return false;
	if (is_append(plan))
	{
		foreach (cell, gpf_child_links(plan))
		{
			if (!has_made(*(Plan **) lfirst(cell), call))
				return false;
		}
		return true;
	}
	call = gpf_lower(call, plan);
	if (contain_volatile_functions(call) || contain_subplans(call))
		return false;
	if (filters_by(plan, call))
		return true;

	int varno = gpf_relays_columns(plan) ? deciding_input(plan, call) : NO_INPUT;

	return varno != NO_INPUT && has_made(gpf_input(plan, varno), call);
}

/* Gives the plan a last column with the value of a call that it has_made(). */
static Node *
pass_up(Plan *plan, Node *call, int as_varno)
{
	Node *value = gpf_lower(call, plan);
	ListCell *cell;

	if (is_append(plan))
	{
		foreach (cell, gpf_child_links(plan))
			value = pass_up(*(Plan **) lfirst(cell), call, OUTER_VAR);
	}
	else if (!filters_by(plan, value))
	{
		int varno = deciding_input(plan, value);

		value = pass_up(gpf_input(plan, varno), value, varno);
	}
	return (Node *) gpf_add_output(plan, value, as_varno);
}

static Node *
share_call(Node *node, Plan *plan)
{
	if (!node || IsA(node, SubPlan))
		return node;
	if (IsA(node, FuncExpr) && gpf_was_planned(((FuncExpr *) node)->funcid) &&
		!contain_agg_clause(node))
	{
		int varno = deciding_input(plan, node);

		if (varno != NO_INPUT && has_made(gpf_input(plan, varno), node))
			return pass_up(gpf_input(plan, varno), node, varno);
	}
	return expression_tree_mutator(node, share_call, plan);
}

/* Grouping sets blank out columns, so only their aggregates see the rows as they came. */
static Node *
share_in_aggregates(Node *node, Plan *plan)
{
	if (node && IsA(node, Aggref))
		return share_call(node, plan);
	return expression_tree_mutator(node, share_in_aggregates, plan);
}

void
gpf_share_calls(Plan *plan)
{
	if (IsA(plan, Agg))
	{
		plan->targetlist = (List *) share_in_aggregates((Node *) plan->targetlist, plan);
		plan->qual = (List *) share_in_aggregates((Node *) plan->qual, plan);
	}
	else if (gpf_relays_columns(plan) || IsA(plan, ProjectSet))
		plan->targetlist = (List *) share_call((Node *) plan->targetlist, plan);
}
