/*
 * Finds the scoring calls in expressions, and picks those that can be batched.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "pg/plan/plan.h"

typedef struct Search
{
	List **found;
	bool certain;
	bool in_aggregate;
	Expr *guard;
	const Node *exception;	/* certain even if its siblings are not */
	const CaseWhen *branch; /* whose condition is certain, and guards its result */
} Search;

static bool search_node(Node *node, Search *search);

static bool
evaluates_every_operand(const Node *node)
{
	switch (nodeTag(node))
	{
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

/* The operand that a conditional node evaluates whatever happens, if it is known. */
static Node *
first_operand(Node *node)
{
	switch (nodeTag(node))
	{
		case T_BoolExpr:
			return linitial(((BoolExpr *) node)->args);
		case T_CoalesceExpr:
			return linitial(((CoalesceExpr *) node)->args);
		case T_SubscriptingRef:
			return (Node *) ((SubscriptingRef *) node)->refexpr;
		case T_ArrayCoerceExpr:
			return (Node *) ((ArrayCoerceExpr *) node)->arg;
		case T_CaseExpr:
			if (((CaseExpr *) node)->arg)
				return (Node *) ((CaseExpr *) node)->arg;
			return (Node *) linitial_node(CaseWhen, ((CaseExpr *) node)->args)->expr;
		default:
			return NULL;
	}
}

static const CaseWhen *
first_branch(const Node *node)
{
	if (!IsA(node, CaseExpr) || ((const CaseExpr *) node)->arg)
		return NULL;
	return linitial(((const CaseExpr *) node)->args);
}

/* An aggregate's inputs are evaluated for each input row, wherever the aggregate stands. */
static void
search_aggregate(const Aggref *aggregate, Search *search)
{
	search_node((Node *) aggregate->aggfilter, &(Search){search->found, true, true});
	search_node((Node *) aggregate->args,
				&(Search){search->found, !aggregate->aggfilter, true, aggregate->aggfilter});
}

/* The left side of IN (SELECT ...) or the like depends on our row alone. */
static void
search_test(const SubPlan *subquery, Search *search)
{
	List *found = NIL;
	ListCell *cell;

	search_node(subquery->testexpr, &(Search){&found, false, search->in_aggregate});
	foreach (cell, found)
	{
		if (!contain_exec_param((Node *) ((GpfFoundCall *) lfirst(cell))->call, subquery->paramIds))
			*search->found = lappend(*search->found, lfirst(cell));
	}
}

static void
note_call(FuncExpr *call, bool certain, Expr *guard, const Search *search)
{
	const GpfFunction *function =
		gpf_was_planned(call->funcid) ? gpf_function_by_oid(call->funcid) : NULL;

	if (!function)
		return;

	GpfFoundCall *found = palloc(sizeof(GpfFoundCall));

	*found = (GpfFoundCall){call, function, certain, search->in_aggregate};

	/* Scoring a row needlessly costs less than finding out. Explaining it does not. */
	if (function->work == GPF_CONTRIBUTIONS && !contain_subplans((Node *) guard) &&
		!contain_volatile_functions((Node *) guard))
		found->guard = guard;
	*search->found = lappend(*search->found, found);
}

static bool
search_node(Node *node, Search *search)
{
	if (!node)
		return false;
	if (IsA(node, List))
		return expression_tree_walker(node, search_node, search);

	bool certain = search->certain || node == search->exception;
	bool is_branch = search->branch && node == (Node *) search->branch->result;
	Expr *guard = is_branch ? search->branch->expr : search->guard;
	Search operands = {.found = search->found,
					   .certain = certain && evaluates_every_operand(node),
					   .in_aggregate = search->in_aggregate || IsA(node, WindowFunc),
					   .guard = IsA(node, WindowFunc) ? NULL : guard,
					   .exception = certain ? first_operand(node) : NULL,
					   .branch = certain ? first_branch(node) : NULL};

	if (IsA(node, FuncExpr))
		note_call((FuncExpr *) node, certain, guard, search);
	if (IsA(node, Aggref))
		search_aggregate((Aggref *) node, search);
	else if (IsA(node, SubPlan))
		search_test((SubPlan *) node, search);
	else
		expression_tree_walker(node, search_node, &operands);
	return false;
}

List *
gpf_find_calls(Node *expression, bool certain)
{
	List *found = NIL;

	search_node(expression, &(Search){&found, certain});
	return found;
}

const GpfFoundCall *
gpf_find_among(const Node *node, const List *found)
{
	ListCell *cell;

	foreach (cell, found)
	{
		if ((const Node *) ((const GpfFoundCall *) lfirst(cell))->call == node)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * The batch node evaluates an argument itself if it can undo a failure. Any other argument is left
 * to its child, which is right only if the argument would have been evaluated for every row.
 */
static bool
has_early_arguments(const GpfSurvey *survey, const GpfFoundCall *found, const List *evaluated)
{
	ListCell *cell;

	foreach (cell, found->call->args)
	{
		GpfHazard hazard = gpf_expression_hazard(survey, lfirst(cell));

		if (hazard > GPF_CATCHABLE && !found->certain &&
			(hazard == GPF_VOLATILE || !list_member(evaluated, lfirst(cell))))
			return false;
	}
	return true;
}

List *
gpf_batchable_calls(const GpfSurvey *survey, List *found)
{
	List *evaluated = NIL;
	List *batchable = NIL;
	ListCell *cell;

	foreach (cell, found)
	{
		const GpfFoundCall *each = lfirst(cell);

		if (each->certain)
			evaluated = list_concat(evaluated, each->call->args);
	}
	foreach (cell, found)
	{
		GpfFoundCall *each = lfirst(cell);

		/* Parsing text raises errors that the node could not hold back. */
		if (!gpf_is_text_form(exprType(list_nth(each->call->args, GPF_FEATURES_ARG))) &&
			has_early_arguments(survey, each, evaluated))
			batchable = lappend(batchable, each);
	}
	return batchable;
}
