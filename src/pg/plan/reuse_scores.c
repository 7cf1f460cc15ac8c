/*
 * Keeps a plan node from repeating a call that a qual below it has made, as in
 *
 *     SELECT avg(score) FROM t WHERE score > 0.9
 *
 * The call moves down into the target list beside that qual, where one batch node serves both. It
 * cannot fail there, since it has just succeeded for the same row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/selfuncs.h"

#include "pg/plan/plan.h"

#define NO_INPUT 0

/* However small, this many children of an Append can all get batch nodes. */
#define FEW_CHILDREN 8

typedef struct Reuse
{
	GpfRewrite *rewrite;
	Plan *plan;
	List *calls; /* the GpfFoundCalls in its expressions */
} Reuse;

static bool
filters_by(const Plan *plan, const Node *call)
{
	ListCell *cell;

	if (!gpf_can_move_expressions(plan))
		return false;
	foreach (cell, gpf_find_calls((Node *) gpf_plan_quals(plan), true))
	{
		const GpfFoundCall *found = lfirst(cell);

		if (gpf_is_certain(found) && !found->in_aggregate && equal(found->call, call))
			return true;
	}
	return false;
}

/* The one input of the node whose rows decide the call's value, if there is one. */
static int
deciding_input(const Plan *plan, Node *call)
{
	int varno = gpf_uses_only(call, OUTER_VAR) ? OUTER_VAR : INNER_VAR;

	if (!gpf_input(plan, varno) || !gpf_uses_only(call, varno) || gpf_is_nullable(plan, varno) ||
		contain_window_function(call))
		return NO_INPUT;
	return varno;
}

/* Whether a column that the expression uses is computed by the plan, and not merely passed on. */
static bool
uses_computed_column(Node *node, Plan *plan)
{
	if (node && IsA(node, Var))
		return !IsA(gpf_column(plan, ((Var *) node)->varattno), Var);
	return expression_tree_walker(node, uses_computed_column, plan);
}

/* Whether a call on the plan's columns has been made for every row that the plan returns. */
static bool
has_made(GpfRewrite *rewrite, Plan *plan, Node *call)
{
	ListCell *cell;

	check_stack_depth();
	if (!(gpf_tree_effects(rewrite, plan) & GPF_SCORES) || !gpf_has_room(plan, 1))
		return false;
	if (gpf_is_append(plan))
	{
		List *links = gpf_child_links(plan, NULL);

		/* A child that gets no batch node would make the call twice. */
		if (list_length(links) > FEW_CHILDREN &&
			plan->plan_rows / DEFAULT_INEQ_SEL < list_length(links) * GPF_ROWS_TO_REPAY_SETUP)
			return false;

		/* All children must have the same columns, and pruned ones may not be changed. */
		foreach (cell, links)
		{
			Plan *child = *(Plan **) lfirst(cell);

			if (bms_is_member(child->plan_node_id, rewrite->pruned) ||
				!has_made(rewrite, child, call))
				return false;
		}
		return true;
	}

	Node *inlined = gpf_inline_columns(call, plan);
	GpfEffects effects = gpf_expression_effects(rewrite, inlined);

	if (contain_subplans(inlined) || (effects & GPF_WRITES) ||
		gpf_order_matters(rewrite, effects, rewrite->all_effects))
		return false;
	if (filters_by(plan, inlined))
		return true;

	/* Inlining computed columns at each level could double the call's size at each. */
	if (!gpf_relays_columns(plan) || uses_computed_column(call, plan))
		return false;

	int varno = deciding_input(plan, inlined);

	return varno != NO_INPUT && has_made(rewrite, gpf_input(plan, varno), inlined);
}

/* Gives the plan a last column with the result of a call that it has_made(). */
static Node *
pass_up(Plan *plan, Node *call, int as_varno)
{
	Node *value = gpf_inline_columns(call, plan);
	ListCell *cell;

	check_stack_depth();
	if (gpf_is_append(plan))
	{
		foreach (cell, gpf_child_links(plan, NULL))
		{
			value = pass_up(*(Plan **) lfirst(cell), call, OUTER_VAR);
			Assert(((Var *) value)->varattno == list_length(plan->targetlist) + 1);
		}
	}
	else if (!filters_by(plan, value))
	{
		int varno = deciding_input(plan, value);

		value = pass_up(gpf_input(plan, varno), value, varno);
	}
	return (Node *) gpf_add_column(plan, value, as_varno);
}

static Node *
reuse_calls(Node *node, Reuse *reuse)
{
	if (!node || IsA(node, SubPlan))
		return node;

	const GpfFoundCall *found = gpf_find_among(node, reuse->calls);

	/* Grouping sets blank out columns, so in an Agg only aggregates see the rows as they came. */
	if (found && (found->in_aggregate || !IsA(reuse->plan, Agg)))
	{
		int varno = deciding_input(reuse->plan, node);

		if (varno != NO_INPUT && has_made(reuse->rewrite, gpf_input(reuse->plan, varno), node))
			return pass_up(gpf_input(reuse->plan, varno), node, varno);
	}
	return expression_tree_mutator(node, reuse_calls, reuse);
}

static List *
reuse_in(GpfRewrite *rewrite, Plan *plan, List *expressions)
{
	Reuse reuse = {rewrite, plan, gpf_find_calls((Node *) expressions, false)};

	return reuse.calls ? (List *) reuse_calls((Node *) expressions, &reuse) : expressions;
}

void
gpf_reuse_scores(GpfRewrite *rewrite, Plan *plan)
{
	if (IsA(plan, Agg) || IsA(plan, ProjectSet) || gpf_relays_columns(plan))
		plan->targetlist = reuse_in(rewrite, plan, plan->targetlist);
	if (IsA(plan, Agg))
		plan->qual = reuse_in(rewrite, plan, plan->qual);
}
