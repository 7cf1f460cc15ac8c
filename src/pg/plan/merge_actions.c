/*
 * Lets the calls that MERGE makes on its target's columns be batched.
 *
 * MERGE's input has only the ctid of the target row, which it fetches just before acting, and again
 * if the row has been updated since. So the columns are added to the input, and the call becomes
 *
 *     CASE WHEN the ctid is the one scanned THEN the call on the input ELSE the call END
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "pg/plan/plan.h"

typedef struct Merge
{
	GpfRewrite *rewrite;
	Plan *input;
	int target;					/* the target table's number in the range table */
	GpfExpressionIndex columns; /* where in the input those of its columns that were added are */
	List *calls;				/* the GpfFoundCalls in the expression being rewritten */
} Merge;

/* Whether the plan scans the table, and can pass up this many more of its columns. */
static bool
can_import(const Plan *plan, int table, int n_columns)
{
	check_stack_depth();
	if (!plan || !gpf_has_room(plan, n_columns))
		return false;
	if (gpf_is_table_scan(plan))
		return ((const Scan *) plan)->scanrelid == table;
	return gpf_relays_columns(plan) && (can_import(plan->lefttree, table, n_columns) ||
										can_import(plan->righttree, table, n_columns));
}

static Node *
import_column(Plan *plan, Var *column, int as_varno)
{
	Node *value = (Node *) column;

	if (!gpf_is_table_scan(plan))
	{
		int varno = can_import(plan->lefttree, column->varno, 1) ? OUTER_VAR : INNER_VAR;

		value = import_column(gpf_input(plan, varno), column, varno);
	}
	return (Node *) gpf_add_column(plan, value, as_varno);
}

/* MERGE's actions refer to its input as the inner one. */
static Node *
over_input(Node *node, Merge *merge)
{
	if (!node || !IsA(node, Var) || ((Var *) node)->varno != merge->target)
		return expression_tree_mutator(node, over_input, merge);

	int *column = gpf_position_of(&merge->columns, node);

	if (*column == 0)
		*column = ((Var *) import_column(merge->input, (Var *) node, INNER_VAR))->varattno;
	return (Node *) gpf_make_reference(INNER_VAR, *column, node);
}

static Node *
prefer_input(FuncExpr *call, Merge *merge)
{
	Var *position =
		makeVar(merge->target, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
	Expr *unchanged =
		make_opclause(TIDEqualOperator, BOOLOID, false, (Expr *) position,
					  (Expr *) over_input((Node *) position, merge), InvalidOid, InvalidOid);

	set_opfuncid((OpExpr *) unchanged);
	return gpf_make_case(unchanged, (Expr *) over_input((Node *) call, merge), (Expr *) call);
}

static bool
is_ctid_test(const Expr *test)
{
	return IsA(test, OpExpr) && ((const OpExpr *) test)->opno == TIDEqualOperator;
}

/* Whether the batch node could evaluate it, once the input has the columns that it needs. */
static bool
can_evaluate_on_input(Node *expression, const Merge *merge)
{
	if (gpf_expression_effects(merge->rewrite, expression) &
		(GPF_UNLISTED | GPF_SCORES | GPF_WRITES))
		return false;
	return gpf_uses_only(expression, INNER_VAR) ||
		   (merge->target != 0 && can_import(merge->input, merge->target,
											 list_length(pull_var_clause(expression, 0)) + 1));
}

static Node *
rewrite_calls(Node *node, Merge *merge)
{
	if (gpf_find_among(node, merge->calls) && !gpf_uses_only(node, INNER_VAR) &&
		can_evaluate_on_input((Node *) ((FuncExpr *) node)->args, merge))
		return prefer_input((FuncExpr *) node, merge);
	return expression_tree_mutator(node, rewrite_calls, merge);
}

/*
 * A condition on the target is tested on the row that was scanned. If that has been updated since,
 * a row is at worst scored needlessly, or left to the ordinary call.
 */
static List *
conditions_on_input(const List *conditions, Merge *merge)
{
	List *usable = NIL;
	ListCell *cell;

	foreach (cell, conditions)
	{
		Node *test = (Node *) ((GpfCondition *) lfirst(cell))->test;

		if (can_evaluate_on_input(test, merge))
		{
			GpfCondition *condition = palloc0(sizeof(GpfCondition));

			condition->test = (Expr *) over_input(test, merge);
			usable = lappend(usable, condition);
		}
	}
	return usable;
}

/* Rewrites an action's qual or target list, which is evaluated only if the `outer` conditions hold.
 */
static List *
find_calls(Node **expression, const List *outer, Merge *merge)
{
	List *found;
	ListCell *cell;

	merge->calls = gpf_find_calls(*expression, false);
	if (merge->calls == NIL)
		return NIL;
	*expression = rewrite_calls(*expression, merge);
	found = gpf_find_calls(*expression, false);
	foreach (cell, found)
	{
		GpfFoundCall *each = lfirst(cell);
		List *conditions = list_concat_copy(outer, each->conditions);
		ListCell *item;

		/* Once on the input, the test of prefer_input() would compare the ctid with itself. */
		foreach (item, conditions)
		{
			if (is_ctid_test(((GpfCondition *) lfirst(item))->test))
				conditions = foreach_delete_current(conditions, item);
		}
		if (!gpf_uses_only((Node *) each->call, INNER_VAR))
			continue;
		each->conditions = conditions_on_input(conditions, merge);

		/* Explanations cost too much to make for rows that may not need them. */
		if (each->function->work == GPF_CONTRIBUTIONS &&
			list_length(each->conditions) < list_length(conditions))
			found = foreach_delete_current(found, cell);
	}
	return found;
}

static List *
add_condition(List *conditions, void *test)
{
	GpfCondition *condition = palloc0(sizeof(GpfCondition));

	condition->test = test;
	return lappend(conditions, condition);
}

/* A row is offered, in order, to the actions of one kind. */
static int
kind_of(const MergeAction *action)
{
#if PG_VERSION_NUM >= 170000
	return action->matchKind;
#else
	return action->matched;
#endif
}

static bool
needs_target_row(const MergeAction *action)
{
#if PG_VERSION_NUM >= 170000
	return action->matchKind != MERGE_WHEN_NOT_MATCHED_BY_TARGET;
#else
	return action->matched;
#endif
}

/* That a row is of the action's kind, and that no earlier action has taken it. */
static List *
conditions_to_reach(const MergeAction *action, const List *actions, const Merge *merge)
{
	AttrNumber position = ExecFindJunkAttributeInTlist(merge->input->targetlist, "ctid");
	List *conditions = NIL;
	ListCell *cell;

	if (position != InvalidAttrNumber)
	{
		NullTest *test = makeNode(NullTest);

		test->arg =
			(Expr *) gpf_make_reference(INNER_VAR, position, gpf_column(merge->input, position));
		test->nulltesttype = needs_target_row(action) ? IS_NOT_NULL : IS_NULL;
		test->location = -1;
		conditions = add_condition(conditions, test);
	}
	foreach (cell, actions)
	{
		const MergeAction *earlier = lfirst(cell);

		if (earlier == action)
			break;
		if (kind_of(earlier) != kind_of(action))
			continue;

		BooleanTest *test = makeNode(BooleanTest);

		test->arg = make_ands_explicit((List *) earlier->qual);
		test->booltesttype = IS_NOT_TRUE;
		test->location = -1;
		conditions = add_condition(conditions, test);
	}
	return conditions;
}

List *
gpf_find_merge_calls(GpfRewrite *rewrite, ModifyTable *plan)
{
	/* The columns of a partitioned target come from several scans, and are not added. */
	Merge merge = {rewrite, plan->plan.lefttree,
				   list_length(plan->resultRelations) == 1 ? linitial_int(plan->resultRelations)
														   : 0};
	List *found = NIL;
	ListCell *table;
	ListCell *cell;

	foreach (table, plan->mergeActionLists)
	{
		foreach (cell, (List *) lfirst(table))
		{
			MergeAction *action = lfirst(cell);
			List *conditions = conditions_to_reach(action, lfirst(table), &merge);

			found = list_concat(found, find_calls(&action->qual, conditions, &merge));
			if (action->qual)
				conditions = add_condition(conditions, make_ands_explicit((List *) action->qual));
			found =
				list_concat(found, find_calls((Node **) &action->targetList, conditions, &merge));
		}
	}
	return found;
}
