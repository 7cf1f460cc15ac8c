/*
 * Moves calls out of the inner side of a nested loop, which is rescanned for each outer row and so
 * never has enough rows for a batch.
 *
 * A qual on a score moves from the inner scan up into the join. (The planner likes to put it in
 * that scan, where it scores only the rows that join.) A call in a lateral function, as in
 * FROM t, unnest(gpuforest_contributions(...)), moves to the outer side.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "pg/plan/plan.h"

/*
 * A scan that returns more than this for each outer row is better off with a batch node of its own.
 */
#define FEW_ROWS 100

typedef struct Loop
{
	GpfRewrite *rewrite;
	NestLoop *join;
	GpfExpressionIndex inner_columns;
	List *calls;		 /* the GpfFoundCalls in the lateral function being rewritten */
	bool has_projection; /* a Result has been added to the outer side, to make the calls */
} Loop;

/* Puts an expression of the inner scan in terms of the join's inputs. */
static Node *
over_join(Node *node, Loop *loop)
{
	ListCell *cell;

	if (!node)
		return NULL;
	if (IsA(node, Var))
		return (Node *) gpf_find_or_add_column(innerPlan(loop->join), &loop->inner_columns, node,
											   INNER_VAR);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
	{
		foreach (cell, loop->join->nestParams)
		{
			if (lfirst_node(NestLoopParam, cell)->paramno == ((Param *) node)->paramid)
				return (Node *) lfirst_node(NestLoopParam, cell)->paramval;
		}
	}
	return expression_tree_mutator(node, over_join, loop);
}

/*
 * A SubPlan may read the loop's parameters, which are those of a later outer row by the time a
 * batch node above returns this one. The scan's target list will be computed for rejected rows too.
 */
static bool
can_move_quals(GpfRewrite *rewrite, const Plan *scan)
{
	Node *quals = (Node *) scan->qual;

	return gpf_is_table_scan(scan) && scan->plan_rows < FEW_ROWS && scan->initPlan == NIL &&
		   !contain_subplans(quals) && !(gpf_expression_effects(rewrite, quals) & GPF_WRITES) &&
		   gpf_has_room(scan, list_length(pull_var_clause(quals, 0))) &&
		   !(gpf_expression_effects(rewrite, (Node *) scan->targetlist) & GPF_CAN_FAIL);
}

static void
move_quals(Loop *loop)
{
	Join *join = &loop->join->join;
	Plan *scan = innerPlan(join);

	if (join->jointype != JOIN_INNER || !can_move_quals(loop->rewrite, scan))
		return;

	GpfSplitQuals quals = gpf_split_at_first_call(loop->rewrite, scan);

	if (quals.moved == NIL)
		return;
	loop->inner_columns = gpf_index_targetlist(scan->targetlist);
	scan->qual = quals.kept;
	gpf_forget_effects(loop->rewrite, scan);
	join->joinqual = list_concat((List *) over_join((Node *) quals.moved, loop), join->joinqual);
}

/*
 * Has the outer side make the call, and hand the result to the inner scan as a new parameter. That
 * need not join the scan's allParam: the parameters that the call used still cause each rescan.
 */
static Node *
pass_as_parameter(Node *call, Loop *loop)
{
	Plan *join = &loop->join->join.plan;
	PlannedStmt *statement = loop->rewrite->statement;
	NestLoopParam *setter = makeNode(NestLoopParam);
	Param *param = makeNode(Param);

	if (!loop->has_projection)
		join->lefttree = gpf_add_projection(loop->rewrite, join);
	loop->has_projection = true;
	setter->paramno = list_length(statement->paramExecTypes);
	setter->paramval = gpf_add_column(join->lefttree, over_join(call, loop), OUTER_VAR);
	loop->join->nestParams = lappend(loop->join->nestParams, setter);
	statement->paramExecTypes = lappend_oid(list_copy(statement->paramExecTypes), exprType(call));

	param->paramkind = PARAM_EXEC;
	param->paramid = setter->paramno;
	param->paramtype = exprType(call);
	param->paramtypmod = -1;
	param->paramcollid = exprCollation(call);
	param->location = -1;
	return (Node *) param;
}

static Node *
replace_calls(Node *node, Loop *loop)
{
	const GpfFoundCall *found = gpf_find_among(node, loop->calls);

	if (found && gpf_is_certain(found) && !contain_subplans(node) &&
		contain_var_clause(over_join(node, loop)) && gpf_has_room(outerPlan(loop->join), 1))
		return pass_as_parameter(node, loop);
	return expression_tree_mutator(node, replace_calls, loop);
}

static void
move_function_arguments(Loop *loop)
{
	FunctionScan *scan = (FunctionScan *) innerPlan(loop->join);
	GpfEffects effects = gpf_node_effects(loop->rewrite, &scan->scan.plan);
	ListCell *cell;

	if (!(effects & GPF_SCORES) || (effects & GPF_WRITES) || scan->scan.plan.initPlan != NIL ||
		gpf_is_lookup(loop->rewrite, outerPlan(loop->join)))
		return;
	foreach (cell, scan->functions)
	{
		RangeTblFunction *function = lfirst(cell);

		loop->calls = gpf_find_calls(function->funcexpr, true);
		function->funcexpr = replace_calls(function->funcexpr, loop);
	}
	gpf_forget_effects(loop->rewrite, &scan->scan.plan);
}

void
gpf_move_calls_out_of_loops(GpfRewrite *rewrite, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (gpf_is_opaque(plan))
		return;
	if (IsA(plan, NestLoop) && IsA(plan->righttree, FunctionScan))
		move_function_arguments(&(Loop){rewrite, (NestLoop *) plan});
	else if (IsA(plan, NestLoop))
		move_quals(&(Loop){rewrite, (NestLoop *) plan});
	foreach (cell, gpf_child_links(plan, rewrite->pruned))
		gpf_move_calls_out_of_loops(rewrite, *(Plan **) lfirst(cell));
}
