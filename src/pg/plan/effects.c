/*
 * Judges what could be noticed if an expression were evaluated, or a plan read, ahead of time.
 * Whatever is not recognised is taken to be able to fail.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pg/plan/plan.h"

typedef struct Judgement
{
	const GpfSurvey *survey;
	GpfHazard worst;
} Judgement;

static GpfHazard whole_plan_hazard(const GpfSurvey *survey, Plan *plan);

static GpfHazard
worse(GpfHazard a, GpfHazard b)
{
	return Max(a, b);
}

/* Common functions that cannot fail, though they are not marked leakproof. */
static bool
never_fails(Oid function)
{
	switch (function)
	{
		case F_NUMERIC_EQ:
		case F_NUMERIC_NE:
		case F_NUMERIC_LT:
		case F_NUMERIC_LE:
		case F_NUMERIC_GT:
		case F_NUMERIC_GE:
		case F_ENUM_EQ:
		case F_ENUM_NE:
		case F_NOW:
			return true;
		default:
			return get_func_leakproof(function);
	}
}

/* Such a function is stable only because of the time zone; other stable ones may run queries. */
static bool
takes_time(Oid function)
{
	Oid *types;
	int count;

	get_func_signature(function, &types, &count);
	for (int i = 0; i < count; i++)
	{
		if (TypeCategory(types[i]) == TYPCATEGORY_DATETIME)
			return true;
	}
	return false;
}

static bool
judge_function(Oid function, void *context)
{
	Judgement *judgement = context;
	char volatility = func_volatile(function);
	bool is_built_in = function < FirstGenbkiObjectId;
	GpfHazard hazard = GPF_FALLIBLE;

	if (volatility == PROVOLATILE_VOLATILE)
		hazard = GPF_VOLATILE;
	else if (is_built_in && never_fails(function))
		hazard = GPF_HARMLESS;
	else if (is_built_in && (volatility == PROVOLATILE_IMMUTABLE || takes_time(function)))
		hazard = GPF_CATCHABLE;
	judgement->worst = worse(judgement->worst, hazard);
	return false;
}

static Plan *
subplan(const GpfSurvey *survey, int plan_id)
{
	return list_nth(survey->statement->subplans, plan_id - 1);
}

/* Apart from its functions and its operands. */
static GpfHazard
node_hazard(const GpfSurvey *survey, const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_RangeTblFunction:
		case T_Const:
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_RowCompareExpr:
		case T_BoolExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_ArrayCoerceExpr:
		case T_ConvertRowtypeExpr:
		case T_CaseExpr:
		case T_CaseWhen:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_RowExpr:
		case T_FieldSelect:
		case T_NullTest:
		case T_BooleanTest:
		case T_SQLValueFunction:
			return GPF_HARMLESS;
		case T_ArrayExpr:
			return ((const ArrayExpr *) node)->multidims ? GPF_CATCHABLE : GPF_HARMLESS;
		case T_MinMaxExpr:
			return exprType(node) < FirstGenbkiObjectId ? GPF_CATCHABLE : GPF_FALLIBLE;
		case T_SubscriptingRef:
			return ((const SubscriptingRef *) node)->refassgnexpr ? GPF_FALLIBLE : GPF_HARMLESS;
		case T_Param:
			if (((const Param *) node)->paramkind == PARAM_EXEC &&
				bms_is_member(((const Param *) node)->paramid, survey->lazy_params))
				return survey->subquery_hazard;
			return GPF_HARMLESS;
		case T_SubPlan:
			return survey->subquery_hazard;
		case T_NextValueExpr:
			return GPF_VOLATILE;
		default:
			return GPF_FALLIBLE;
	}
}

static bool
judge_node(Node *node, Judgement *judgement)
{
	/* An aggregate's value is ready before the expression around it runs. Its node is to blame. */
	if (!node || gpf_is_leaf_expression(node))
		return false;
	judgement->worst = worse(judgement->worst, node_hazard(judgement->survey, node));
	check_functions_in_node(node, judge_function, judgement);
	return expression_tree_walker(node, judge_node, judgement);
}

GpfHazard
gpf_expression_hazard(const GpfSurvey *survey, Node *expression)
{
	Judgement judgement = {survey, GPF_HARMLESS};

	judge_node(expression, &judgement);
	return judgement.worst;
}

/* Apart from its expressions and its children. */
static GpfHazard
plan_kind_hazard(const GpfSurvey *survey, const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexOnlyScan:
		case T_BitmapIndexScan:
		case T_BitmapAnd:
		case T_BitmapOr:
		case T_FunctionScan:
		case T_ValuesScan:
		case T_SubqueryScan:
		case T_WorkTableScan:
		case T_NamedTuplestoreScan:
		case T_Result:
		case T_Append:
		case T_MergeAppend:
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
		case T_Hash:
		case T_Material:
		case T_Memoize:
		case T_Sort:
		case T_IncrementalSort:
		case T_Unique:
		case T_Group:
		case T_Limit:
		case T_Gather:
		case T_GatherMerge:
			return GPF_HARMLESS;
		case T_CteScan:
			return whole_plan_hazard(survey, subplan(survey, ((const CteScan *) plan)->ctePlanId));
		case T_LockRows:
		case T_ModifyTable:
			return GPF_VOLATILE;
		default:
			return gpf_is_table_scan(plan) ? GPF_HARMLESS : GPF_FALLIBLE;
	}
}

static GpfHazard
own_hazard(const GpfSurvey *survey, const Plan *plan)
{
	Node *expressions = (Node *) gpf_plan_expressions(plan);

	if (contain_volatile_functions(expressions))
		return GPF_VOLATILE;
	return worse(plan_kind_hazard(survey, plan), gpf_expression_hazard(survey, expressions));
}

static GpfHazard
whole_plan_hazard(const GpfSurvey *survey, Plan *plan)
{
	GpfHazard hazard = own_hazard(survey, plan);
	ListCell *cell;

	check_stack_depth();
	foreach (cell, gpf_child_links(plan))
		hazard = worse(hazard, whole_plan_hazard(survey, *(Plan **) lfirst(cell)));
	return hazard;
}

/*
 * Of expressions that one row has been through. An operand that is the same for every row, such as
 * now() - interval '1 day', has then been evaluated without error.
 */
static GpfHazard
repeat_hazard(const GpfSurvey *survey, Node *node)
{
	Judgement judgement = {survey, GPF_HARMLESS};
	ListCell *cell;

	if (!node || (!contain_var_clause(node) && gpf_expression_hazard(survey, node) < GPF_VOLATILE))
		return GPF_HARMLESS;
	if (!IsA(node, List) && !IsA(node, OpExpr))
		return gpf_expression_hazard(survey, node);
	check_functions_in_node(node, judge_function, &judgement);
	foreach (cell, IsA(node, List) ? (List *) node : ((OpExpr *) node)->args)
		judgement.worst = worse(judgement.worst, repeat_hazard(survey, lfirst(cell)));
	return judgement.worst;
}

GpfHazard
gpf_read_ahead_hazard(const GpfSurvey *survey, Plan *plan)
{
	/* These have done all their work by their first row. */
	if (IsA(plan, Sort))
		return GPF_HARMLESS;
	if (IsA(plan, FunctionScan))
		return gpf_expression_hazard(survey, (Node *) list_make2(plan->targetlist, plan->qual));
	if (gpf_is_table_scan(plan))
		return repeat_hazard(survey, (Node *) gpf_plan_expressions(plan));

	/* These go on with the one child that gave the first row, and never restart it. */
	if (plan->lefttree && !plan->righttree)
		return worse(own_hazard(survey, plan), gpf_read_ahead_hazard(survey, plan->lefttree));
	if (IsA(plan, SubqueryScan))
		return worse(own_hazard(survey, plan),
					 gpf_read_ahead_hazard(survey, ((SubqueryScan *) plan)->subplan));
	return whole_plan_hazard(survey, plan);
}

static void
survey_plan(GpfSurvey *survey, Plan *plan)
{
	ListCell *cell;
	ListCell *param;

	check_stack_depth();
	survey->last_node_id = Max(survey->last_node_id, plan->plan_node_id);

	/* Locking counts twice, so that it is never the only volatile node. */
	if (IsA(plan, LockRows))
		survey->n_volatile_nodes += 2;
	else if (IsA(plan, ModifyTable) ||
			 contain_volatile_functions((Node *) gpf_plan_expressions(plan)))
		survey->n_volatile_nodes++;
	if (IsA(plan, CteScan))
		survey->cte_scans = lappend(survey->cte_scans, plan);
	foreach (cell, plan->initPlan)
	{
		const SubPlan *subquery = lfirst(cell);

		if (subquery->subLinkType == CTE_SUBLINK)
			survey->cte_ids = bms_add_member(survey->cte_ids, subquery->plan_id);
		foreach (param, subquery->setParam)
			survey->lazy_params = bms_add_member(survey->lazy_params, lfirst_int(param));
	}
	foreach (cell, gpf_child_links(plan))
		survey_plan(survey, *(Plan **) lfirst(cell));
}

void
gpf_survey(PlannedStmt *statement, GpfSurvey *survey)
{
	ListCell *cell;

	*survey = (GpfSurvey){.statement = statement};
	foreach (cell, statement->subplans)
	{
		if (lfirst(cell))
			survey_plan(survey, lfirst(cell));
	}
	survey->subquery_hazard = survey->n_volatile_nodes > 0 ? GPF_VOLATILE : GPF_FALLIBLE;
	survey_plan(survey, statement->planTree);
}
