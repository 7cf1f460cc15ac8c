/*
 * Moves calls out of the inner side of a nested loop, which starts anew for each outer row and so
 * never has enough rows for a batch.
 *
 * A filter on a score moves from the inner scan up into the join. (The planner likes to put it
 * there, where it scores only the rows that join.) A call in a lateral function, as in
 * FROM t, unnest(gpuforest_contributions(...)), moves to the outer side.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "pg/plan/plan.h"

/* A scan that returns more than this each time is better off with a batch node of its own. */
#define FEW_ROWS 100

typedef struct Lateral
{
	GpfSurvey *survey;
	NestLoop *loop;
	List *calls;
	bool has_projection; /* on the outer side, to make the calls */
} Lateral;

/* Puts an expression of the inner scan in terms of the join's inputs. */
static Node *
over_join(Node *node, NestLoop *join)
{
	Plan *scan = join->join.plan.righttree;
	ListCell *cell;

	if (!node)
		return NULL;
	if (IsA(node, Var))
	{
		const TargetEntry *entry = tlist_member((Expr *) node, scan->targetlist);

		return (Node *) (entry ? gpf_make_reference(INNER_VAR, entry->resno, node)
							   : gpf_add_output(scan, node, INNER_VAR));
	}
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
	{
		foreach (cell, join->nestParams)
		{
			if (lfirst_node(NestLoopParam, cell)->paramno == ((Param *) node)->paramid)
				return (Node *) lfirst_node(NestLoopParam, cell)->paramval;
		}
	}
	return expression_tree_mutator(node, over_join, join);
}

/* Not with subqueries, which may read the loop's parameters after those have moved on. */
static bool
should_give_up_filter(const GpfSurvey *survey, const Plan *scan)
{
	Node *filter = (Node *) scan->qual;

	return gpf_is_table_scan(scan) && scan->plan_rows < FEW_ROWS && scan->initPlan == NIL &&
		   !contain_subplans(filter) && !contain_volatile_functions(filter) &&
		   gpf_has_room(scan, list_length(pull_var_clause(filter, 0))) &&
		   gpf_expression_hazard(survey, (Node *) scan->targetlist) == GPF_HARMLESS;
}

static void
hoist_filter(const GpfSurvey *survey, NestLoop *loop)
{
	Plan *scan = loop->join.plan.righttree;

	if (loop->join.jointype != JOIN_INNER || !should_give_up_filter(survey, scan))
		return;
	for (GpfFilter filter; (filter = gpf_cut_filter(survey, scan)).lifted != NIL;)
	{
		scan->qual = filter.kept;
		loop->join.joinqual =
			list_concat((List *) over_join((Node *) filter.lifted, loop), loop->join.joinqual);
	}
}

/* The scan need not be told that the parameter changes, since those of the call do too. */
static Node *
pass_as_parameter(Node *call, Lateral *lateral)
{
	Plan *join = &lateral->loop->join.plan;
	PlannedStmt *statement = lateral->survey->statement;
	NestLoopParam *setter = makeNode(NestLoopParam);
	Param *param = makeNode(Param);

	if (!lateral->has_projection)
		join->lefttree = gpf_add_projection(lateral->survey, join);
	lateral->has_projection = true;
	setter->paramno = list_length(statement->paramExecTypes);
	setter->paramval = gpf_add_output(join->lefttree, over_join(call, lateral->loop), OUTER_VAR);
	lateral->loop->nestParams = lappend(lateral->loop->nestParams, setter);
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
replace_calls(Node *node, Lateral *lateral)
{
	const GpfFoundCall *found = gpf_find_among(node, lateral->calls);

	if (found && found->certain && !contain_subplans(node) && !contain_volatile_functions(node) &&
		contain_var_clause(over_join(node, lateral->loop)) &&
		gpf_has_room(lateral->loop->join.plan.lefttree, 1))
		return pass_as_parameter(node, lateral);
	return expression_tree_mutator(node, replace_calls, lateral);
}

static void
hoist_arguments(GpfSurvey *survey, NestLoop *loop)
{
	FunctionScan *scan = (FunctionScan *) loop->join.plan.righttree;
	Lateral lateral = {survey, loop};
	ListCell *cell;

	if (scan->scan.plan.initPlan != NIL || gpf_is_lookup(loop->join.plan.lefttree))
		return;
	foreach (cell, scan->functions)
	{
		RangeTblFunction *function = lfirst(cell);

		lateral.calls = gpf_find_calls(function->funcexpr, true);
		function->funcexpr = replace_calls(function->funcexpr, &lateral);
	}
}

void
gpf_hoist_calls(GpfSurvey *survey, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (gpf_is_foreign(plan))
		return;
	if (IsA(plan, NestLoop) && IsA(plan->righttree, FunctionScan))
		hoist_arguments(survey, (NestLoop *) plan);
	else if (IsA(plan, NestLoop))
		hoist_filter(survey, (NestLoop *) plan);
	foreach (cell, gpf_child_links(plan))
		gpf_hoist_calls(survey, *(Plan **) lfirst(cell));
}
