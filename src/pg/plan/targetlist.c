/*
 * Builds and edits target lists, so that a value can travel up from the plan node that has it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "pg/plan/plan.h"

Var *
gpf_make_reference(int varno, int column, const Node *expression)
{
	return makeVar(varno, (AttrNumber) column, exprType(expression), exprTypmod(expression),
				   exprCollation(expression), 0);
}

static Const *
null_like(const Node *expression)
{
	return makeNullConst(exprType(expression), exprTypmod(expression), exprCollation(expression));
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
	choice->defresult = otherwise ? otherwise : (Expr *) null_like((Node *) result);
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

Node *
gpf_column(const Plan *plan, int column)
{
	const TargetEntry *entry = list_nth_node(TargetEntry, plan->targetlist, column - 1);

	Assert(entry->resno == column);
	return (Node *) entry->expr;
}

Var *
gpf_add_column(Plan *plan, Node *expression, int varno)
{
	plan->targetlist = gpf_append_entry(plan->targetlist, expression);
	return gpf_make_reference(varno, list_length(plan->targetlist), expression);
}

Var *
gpf_find_or_add_column(Plan *plan, GpfExpressionIndex *index, Node *expression, int varno)
{
	int *column = gpf_position_of(index, expression);

	if (*column == 0)
		*column = gpf_add_column(plan, expression, varno)->varattno;
	return gpf_make_reference(varno, *column, expression);
}

void
gpf_blank_column(Plan *plan, int column)
{
	ListCell *cell = list_nth_cell(plan->targetlist, column - 1);
	TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

	entry->expr = (Expr *) null_like((Node *) entry->expr);
	lfirst(cell) = entry;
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
gpf_inline_columns(Node *node, Plan *plan)
{
	if (node && IsA(node, Var))
		return copyObject(gpf_column(plan, ((Var *) node)->varattno));
	return expression_tree_mutator(node, gpf_inline_columns, plan);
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

static bool
add_outer_columns(Node *node, Bitmapset **columns)
{
	if (node && IsA(node, Var) && ((Var *) node)->varno == OUTER_VAR)
		*columns = bms_add_member(*columns, ((Var *) node)->varattno);
	return expression_tree_walker(node, add_outer_columns, columns);
}

Bitmapset *
gpf_outer_columns_in(Node *expression)
{
	Bitmapset *columns = NULL;

	add_outer_columns(expression, &columns);
	return columns;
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
