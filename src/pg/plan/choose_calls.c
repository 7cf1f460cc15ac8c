/*
 * Chooses which calls to batch, and for which rows.
 *
 * A call inside CASE, COALESCE, AND, OR or FILTER is reached by only some rows. The conditions that
 * lead to it become its guard, and the batch node evaluates the guard before anything else of the
 * call's. An expression is evaluated ahead of the query in one of two places:
 *
 * - in the batch node, if it has no function but those in early_functions.c. Errors are dismissed;
 * - in the node's child, if the query would have evaluated it for that row anyway.
 *
 * A call that needs anything else stays scalar.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "pg/plan/plan.h"

/* A model costs so much less in a batch that this many times its work still beats a scalar call. */
#define AFFORDABLE_MULTIPLE 4

static Cost
cost_of(GpfFoundCall *found)
{
	if (found->cost == 0)
		found->cost = gpf_call_cost(found->call);
	return found->cost;
}

static Node *
argument(const GpfFoundCall *found, int number)
{
	return number < list_length(found->call->args) ? list_nth(found->call->args, number) : NULL;
}

static bool
is_same_work(const GpfFoundCall *a, const GpfFoundCall *b)
{
	return equal(argument(a, GPF_MODEL_ARG), argument(b, GPF_MODEL_ARG)) &&
		   a->function->work == b->function->work;
}

/*
 * Whether `found` may be scored needlessly, for the rows that `other` is scored for. All the calls
 * that are so accepted must be affordable together.
 */
static bool
accept_beside(GpfFoundCall *found, GpfFoundCall *other)
{
	Cost total = 0;
	ListCell *cell;

	if (found->function->work == GPF_CONTRIBUTIONS)
		return false;
	foreach (cell, other->companions)
	{
		if (is_same_work(found, lfirst(cell)))
			return true;
		total += cost_of(lfirst(cell));
	}
	if (total + cost_of(found) > AFFORDABLE_MULTIPLE * cost_of(other))
		return false;
	other->companions = lappend(other->companions, found);
	return true;
}

static bool
is_constant(const Node *node)
{
	return IsA(node, Const) ||
		   (IsA(node, Param) && ((const Param *) node)->paramkind == PARAM_EXTERN);
}

static bool
can_accompany(GpfRewrite *rewrite, GpfFoundCall *found, GpfFoundCall *other)
{
	if (!gpf_is_certain(other) ||
		!equal(argument(found, GPF_FEATURES_ARG), argument(other, GPF_FEATURES_ARG)))
		return false;
	for (int i = 0; i < list_length(found->call->args); i++)
	{
		if (i != GPF_FEATURES_ARG && !is_constant(argument(found, i)) &&
			!equal(argument(found, i), argument(other, i)))
			return false;
	}
	if (is_same_work(found, other))
		return true;

	/*
	 * If `other` is a policy's, the time taken by a model of the reader's could show hidden rows.
	 */
	return !gpf_has_barrier(rewrite) && accept_beside(found, other);
}

bool
gpf_can_accompany(GpfRewrite *rewrite, GpfFoundCall *found, const List *others)
{
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach (cell, others)
	{
		if (can_accompany(rewrite, found, lfirst(cell)))
			return !(gpf_expression_effects(rewrite, (Node *) found->call->args) & GPF_WRITES);
	}
	return false;
}

/* Parsing text raises errors that the batch node could not dismiss. */
static bool
parses_features(const GpfFoundCall *found)
{
	return gpf_is_text_form(exprType(argument(found, GPF_FEATURES_ARG)));
}

static void
choose_for_every_row(GpfFoundCall *found)
{
	found->guard = NULL;
	found->guard_input = NULL;
	found->child_has_arguments = true;
}

/*
 * A condition on another call's score would need a second batch node, below this one. It is simpler
 * and quicker to ignore the condition, if the call is cheap and its arguments are mere columns.
 */
static bool
can_ignore(GpfRewrite *rewrite, const GpfCondition *condition, GpfFoundCall *found, const List *all)
{
	List *calls = gpf_find_calls((Node *) condition->test, false);

	if (calls == NIL ||
		(gpf_expression_effects(rewrite, (Node *) found->call->args) & GPF_CAN_FAIL))
		return false;

	GpfFoundCall *tested = linitial(calls);
	GpfFoundCall *known = gpf_find_among((Node *) tested->call, all);

	return accept_beside(found, known ? known : tested);
}

static bool
child_can_compute(GpfRewrite *rewrite, const GpfCondition *condition)
{
	return condition->certain_part &&
		   !(gpf_expression_effects(rewrite, condition->certain_part) & GPF_WRITES) &&
		   !(gpf_expression_effects(rewrite, condition->other_parts) & GPF_NOT_EARLY);
}

/* Returns false if the call must stay scalar. */
static bool
choose_guard(GpfRewrite *rewrite, GpfFoundCall *found, const List *all)
{
	List *tests = NIL;
	ListCell *cell;

	found->guard_input = NULL;
	foreach (cell, found->conditions)
	{
		const GpfCondition *condition = lfirst(cell);

		if (gpf_expression_effects(rewrite, (Node *) condition->test) & GPF_NOT_EARLY)
		{
			if (can_ignore(rewrite, condition, found, all))
				continue;
			if (!child_can_compute(rewrite, condition))
				return false;
			Assert(!found->guard_input || found->guard_input == condition->certain_part);
			found->guard_input = condition->certain_part;
		}
		tests = lappend(tests, condition->test);
	}

	/* Unlike AND, this stops at a test that is NULL, as the query does. */
	found->guard = NULL;
	for (int i = list_length(tests) - 1; i >= 0; i--)
		found->guard = found->guard ? (Expr *) gpf_make_case(list_nth(tests, i), found->guard, NULL)
									: list_nth(tests, i);
	found->child_has_arguments = found->is_exact && !found->guard_input &&
								 list_length(tests) == list_length(found->conditions);

	/* The batch node can use an InitPlan's output, by waiting until the query has run it. */
	return !(gpf_expression_effects(rewrite, (Node *) found->call->args) &
			 (found->child_has_arguments ? GPF_WRITES : GPF_WRITES | GPF_SCORES | GPF_UNLISTED));
}

List *
gpf_choose_companions(GpfRewrite *rewrite, const List *found, const List *others)
{
	List *chosen = NIL;
	ListCell *cell;

	foreach (cell, found)
	{
		if (parses_features(lfirst(cell)) || !gpf_can_accompany(rewrite, lfirst(cell), others))
			continue;
		choose_for_every_row(lfirst(cell));
		chosen = lappend(chosen, lfirst(cell));
	}
	return chosen;
}

List *
gpf_choose_calls(GpfRewrite *rewrite, const List *found)
{
	List *chosen = NIL;
	ListCell *cell;

	foreach (cell, found)
	{
		GpfFoundCall *each = lfirst(cell);

		if (parses_features(each))
			continue;
		if (gpf_is_certain(each) || gpf_can_accompany(rewrite, each, found))
			choose_for_every_row(each);
		else if (!choose_guard(rewrite, each, found))
			continue;
		chosen = lappend(chosen, each);
	}
	return chosen;
}
