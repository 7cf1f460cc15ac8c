/*
 * Finds the scoring calls in an expression, and the conditions under which each is evaluated.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "pg/plan/plan.h"

/*
 * Calls beyond these limits are not found, and so stay scalar. The limits bound the time that the
 * rewrite takes, and that the batch node spends on each row's conditions.
 */
#define MOST_CALLS 256
#define MOST_NESTED_CALLS 4
#define MOST_CONDITIONS 16

/* Where in the expression the search is. */
typedef struct Search
{
	List **found;
	List *conditions;
	bool is_exact;
	bool in_aggregate;
	const WindowFunc *window_function;
	int n_enclosing_calls;
	List *subplan_params; /* set by an enclosing SubPlan for each of its own rows */
} Search;

static bool search_node(Node *node, Search *search);

bool
gpf_is_scoring_call(const Node *node)
{
	return IsA(node, FuncExpr) && gpf_was_planned(((const FuncExpr *) node)->funcid);
}

static bool
has_scoring_call(Node *node, void *context)
{
	if (!node || IsA(node, Var))
		return false;
	return gpf_is_scoring_call(node) || expression_tree_walker(node, has_scoring_call, context);
}

/* The search goes on where `test`, which consists of these parts in this order, holds. */
static Search
given(Search search, Expr *test, Node *first_part, Node *other_parts)
{
	if (search.subplan_params != NIL)
		return search;

	GpfCondition *condition = palloc(sizeof(GpfCondition));

	if (search.is_exact && search.conditions == NIL)
		*condition = (GpfCondition){test, first_part, other_parts};
	else
		*condition = (GpfCondition){test};
	if (list_length(search.conditions) <= MOST_CONDITIONS)
		search.conditions = lappend(list_copy(search.conditions), condition);
	return search;
}

static Search
given_that(Search search, Expr *operand, BoolTestType outcome)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = operand;
	test->booltesttype = outcome;
	test->location = -1;
	return given(search, outcome == IS_TRUE ? operand : (Expr *) test, (Node *) operand, NULL);
}

static Search
given_null(Search search, Expr *operand)
{
	NullTest *test = makeNode(NullTest);

	test->arg = operand;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return given(search, (Expr *) test, (Node *) operand, NULL);
}

/* In CASE x WHEN ..., a branch's comparison finds x only if it is inside such a CASE. */
static Search
given_branch(Search search, const CaseExpr *choice, Expr *when, bool is_taken)
{
	if (!choice->arg)
		return given_that(search, when, is_taken ? IS_TRUE : IS_NOT_TRUE);

	CaseExpr *test = (CaseExpr *) gpf_make_case(when, (Expr *) makeBoolConst(is_taken, false),
												(Expr *) makeBoolConst(!is_taken, false));
	Search next;

	test->arg = choice->arg;
	next = given(search, (Expr *) test, (Node *) choice->arg, (Node *) when);

	/* x is evaluated once for all the branches, so it is certain for each if for the first. */
	if (next.conditions != search.conditions && search.conditions != NIL &&
		((GpfCondition *) llast(search.conditions))->certain_part == (Node *) choice->arg)
		*(GpfCondition *) llast(next.conditions) =
			(GpfCondition){(Expr *) test, (Node *) choice->arg, (Node *) when};
	return next;
}

static void
search_in(void *node, Search search)
{
	search_node(node, &search);
}

static void
search_case(const CaseExpr *choice, Search search)
{
	ListCell *cell;

	search_in(choice->arg, search);
	foreach (cell, choice->args)
	{
		const CaseWhen *branch = lfirst(cell);

		/* The comparison with x means nothing outside its CASE, and so could not be a guard. */
		if (!choice->arg)
			search_in(branch->expr, search);
		search_in(branch->result, given_branch(search, choice, branch->expr, true));
		search = given_branch(search, choice, branch->expr, false);
	}
	search_in(choice->defresult, search);
}

static void
search_bool(const BoolExpr *expression, Search search)
{
	ListCell *cell;

	foreach (cell, expression->args)
	{
		search_in(lfirst(cell), search);
		search = given_that(search, lfirst(cell),
							expression->boolop == AND_EXPR ? IS_NOT_FALSE : IS_NOT_TRUE);
	}
}

static void
search_coalesce(const CoalesceExpr *expression, Search search)
{
	ListCell *cell;

	foreach (cell, expression->args)
	{
		search_in(lfirst(cell), search);
		search = given_null(search, lfirst(cell));
	}
}

/*
 * An aggregate's inputs are evaluated for each input row, whatever CASE the aggregate stands in. A
 * window function's may be evaluated for a row any number of times, or not at all.
 */
static void
search_aggregate(List *arguments, Expr *filter, const WindowFunc *window_function,
				 const Search *outer)
{
	Search search = {.found = outer->found,
					 .is_exact = !window_function,
					 .window_function = window_function,
					 .in_aggregate = true,
					 .n_enclosing_calls = outer->n_enclosing_calls};

	search_in(filter, search);
	search_in(arguments, filter ? given_that(search, filter, IS_TRUE) : search);
}

/* The left side of IN (SELECT ...) and the like, which is not evaluated if there are no rows. */
static void
search_subplan(const SubPlan *subplan, Search search)
{
	search.is_exact = false;
	search.subplan_params = list_concat_copy(search.subplan_params, subplan->paramIds);
	search_in(subplan->testexpr, search);
}

static void
search_call(FuncExpr *call, Search search)
{
	const GpfFunction *function = gpf_function_by_oid(call->funcid);

	if (function &&
		(search.subplan_params == NIL || !contain_exec_param((Node *) call, search.subplan_params)))
	{
		GpfFoundCall *found = palloc(sizeof(GpfFoundCall));

		*found = (GpfFoundCall){call,
								function,
								search.in_aggregate,
								search.conditions,
								search.is_exact,
								search.window_function};
		*search.found = lappend(*search.found, found);
	}
	if (++search.n_enclosing_calls < MOST_NESTED_CALLS)
		search_in(call->args, search);
}

static bool
evaluates_every_operand(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_CoerceToDomain:
		case T_ArrayExpr:
		case T_RowExpr:
		case T_FieldSelect:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_BooleanTest:
			return true;
		default:
			return false;
	}
}

static void
search_operands(Node *node, Search search)
{
	search.is_exact = search.is_exact && evaluates_every_operand(node);
	expression_tree_walker(node, search_node, &search);
}

static void
search_subscript(const SubscriptingRef *subscript, Search search)
{
	search_in(subscript->refexpr, search);
	search.is_exact = false;
	search_in(list_make2(subscript->refupperindexpr, subscript->reflowerindexpr), search);
	search_in(subscript->refassgnexpr, search);
}

static bool
search_node(Node *node, Search *search)
{
	if (!node || IsA(node, Var) || list_length(*search->found) >= MOST_CALLS ||
		list_length(search->conditions) > MOST_CONDITIONS)
		return false;
	if (gpf_is_scoring_call(node))
		search_call((FuncExpr *) node, *search);
	else if (IsA(node, CaseExpr))
		search_case((CaseExpr *) node, *search);
	else if (IsA(node, BoolExpr))
		search_bool((BoolExpr *) node, *search);
	else if (IsA(node, CoalesceExpr))
		search_coalesce((CoalesceExpr *) node, *search);
	else if (IsA(node, Aggref))
		search_aggregate(((Aggref *) node)->args, ((Aggref *) node)->aggfilter, NULL, search);
	else if (IsA(node, WindowFunc))
		search_aggregate(((WindowFunc *) node)->args, ((WindowFunc *) node)->aggfilter,
						 (WindowFunc *) node, search);
	else if (IsA(node, SubPlan))
		search_subplan((SubPlan *) node, *search);
	else if (IsA(node, SubscriptingRef))
		search_subscript((SubscriptingRef *) node, *search);
	else if (IsA(node, ArrayCoerceExpr))
		search_in(((ArrayCoerceExpr *) node)->arg, *search);
	else
		search_operands(node, *search);
	return false;
}

List *
gpf_find_calls(Node *expression, bool is_certain)
{
	List *found = NIL;

	if (has_scoring_call(expression, NULL))
		search_in(expression, (Search){.found = &found, .is_exact = is_certain});
	return found;
}

GpfFoundCall *
gpf_find_among(const Node *node, const List *found)
{
	ListCell *cell;

	if (!node || !IsA(node, FuncExpr))
		return NULL;
	foreach (cell, found)
	{
		if ((const Node *) ((const GpfFoundCall *) lfirst(cell))->call == node)
			return lfirst(cell);
	}
	return NULL;
}

bool
gpf_is_certain(const GpfFoundCall *found)
{
	return found->is_exact && found->conditions == NIL;
}
