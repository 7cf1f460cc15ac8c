/*
 * Adds columns to plans, so that a value can travel up from the node that has it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "pg/plan/plan.h"

Var *
gpf_make_reference(int varno, int column, const Node *expression)
{
	return makeVar(varno, (AttrNumber) column, exprType(expression), exprTypmod(expression),
				   exprCollation(expression), 0);
}

Node *
gpf_make_case(Expr *condition, Expr *result, Expr *otherwise)
{
	CaseWhen *branch = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	branch->expr = condition;
	branch->result = result;
	choice->casetype = exprType((Node *) result);
	choice->casecollid = exprCollation((Node *) result);
	choice->args = list_make1(branch);
	choice->defresult = otherwise;
	branch->location = choice->location = -1;
	return (Node *) choice;
}

List *
gpf_append_entry(List *targetlist, void *expression)
{
	return lappend(
		targetlist,
		makeTargetEntry(expression, (AttrNumber) (list_length(targetlist) + 1), NULL, true));
}

Var *
gpf_add_output(Plan *plan, Node *expression, int varno)
{
	plan->targetlist = gpf_append_entry(plan->targetlist, expression);
	return gpf_make_reference(varno, list_length(plan->targetlist), expression);
}

List *
gpf_pass_columns(const List *targetlist, int varno)
{
	List *passed = NIL;
	ListCell *cell;

	foreach (cell, targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

		entry->expr = (Expr *) gpf_make_reference(varno, entry->resno, (Node *) entry->expr);
		passed = lappend(passed, entry);
	}
	return passed;
}

Node *
gpf_lower(Node *node, Plan *plan)
{
	if (node && IsA(node, Var))
		return (Node *) get_tle_by_resno(plan->targetlist, ((Var *) node)->varattno)->expr;
	return expression_tree_mutator(node, gpf_lower, plan);
}

static bool
has_other_var(Node *node, int *varno)
{
	if (node && IsA(node, Var))
		return ((Var *) node)->varno != *varno;
	return expression_tree_walker(node, has_other_var, varno);
}

bool
gpf_uses_only(Node *expression, int varno)
{
	return !has_other_var(expression, &varno);
}

bool
gpf_has_room(const Plan *plan, int n_columns)
{
	return list_length(plan->targetlist) + n_columns <= MaxTupleAttributeNumber;
}

bool
gpf_relays_columns(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Result:
		case T_Sort:
		case T_IncrementalSort:
		case T_Hash:
		case T_Material:
		case T_Memoize:
		case T_Gather:
		case T_GatherMerge:
		case T_WindowAgg:
			return plan->lefttree != NULL;
		default:
			return gpf_is_join(plan);
	}
}

Plan *
gpf_input(const Plan *plan, int varno)
{
	return varno == OUTER_VAR ? plan->lefttree : plan->righttree;
}
