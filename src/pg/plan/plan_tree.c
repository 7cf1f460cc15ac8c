/*
 * The shape of plan trees: which fields of each kind of node hold children and expressions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/extensible.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pg/plan/plan.h"

static List *
links_of(List *plans, const Bitmapset *skipped)
{
	List *links = NIL;
	ListCell *cell;

	foreach (cell, plans)
	{
		if (!bms_is_member(((const Plan *) lfirst(cell))->plan_node_id, skipped))
			links = lappend(links, &lfirst(cell));
	}
	return links;
}

List *
gpf_child_links(Plan *plan, const Bitmapset *skipped)
{
	List *links = NIL;

	switch (nodeTag(plan))
	{
		case T_Append:
			return links_of(((Append *) plan)->appendplans, skipped);
		case T_MergeAppend:
			return links_of(((MergeAppend *) plan)->mergeplans, skipped);
		case T_BitmapAnd:
			return links_of(((BitmapAnd *) plan)->bitmapplans, NULL);
		case T_BitmapOr:
			return links_of(((BitmapOr *) plan)->bitmapplans, NULL);
		case T_SubqueryScan:
			return list_make1(&((SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			links = links_of(((CustomScan *) plan)->custom_plans, NULL);
			break;
		default:
			break;
	}
	if (plan->lefttree)
		links = lappend(links, &plan->lefttree);
	if (plan->righttree)
		links = lappend(links, &plan->righttree);
	return links;
}

/* 0 for a kind of node that is left to copyObject(), which copies all that is below it too. */
static size_t
node_size(const Plan *plan)
{
#define SIZE(kind)                                                                                 \
	{                                                                                              \
		T_##kind, sizeof(kind)                                                                     \
	}
	static const struct
	{
		NodeTag tag;
		size_t size;
	} kinds[] = {SIZE(SeqScan),		SIZE(IndexScan),   SIZE(BitmapHeapScan), SIZE(SubqueryScan),
				 SIZE(CteScan),		SIZE(ValuesScan),  SIZE(Result),		 SIZE(ProjectSet),
				 SIZE(ModifyTable), SIZE(Append),	   SIZE(MergeAppend),	 SIZE(RecursiveUnion),
				 SIZE(NestLoop),	SIZE(MergeJoin),   SIZE(HashJoin),		 SIZE(Hash),
				 SIZE(Material),	SIZE(Memoize),	   SIZE(Sort),			 SIZE(IncrementalSort),
				 SIZE(Group),		SIZE(Agg),		   SIZE(WindowAgg),		 SIZE(Unique),
				 SIZE(Gather),		SIZE(GatherMerge), SIZE(SetOp),			 SIZE(LockRows),
				 SIZE(Limit),		SIZE(CustomScan)};
#undef SIZE

	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (kinds[i].tag == nodeTag(plan))
			return kinds[i].size;
	}
	return 0;
}

Plan *
gpf_copy_node(const Plan *plan)
{
	size_t size = node_size(plan);

	if (size == 0)
		return copyObjectImpl(plan);

	Plan *copy = memcpy(palloc(size), plan, size);

	/* The lists that the rewrite changes in place. */
	copy->targetlist = list_copy(plan->targetlist);
	if (IsA(copy, Append))
		((Append *) copy)->appendplans = list_copy(((Append *) copy)->appendplans);
	else if (IsA(copy, MergeAppend))
		((MergeAppend *) copy)->mergeplans = list_copy(((MergeAppend *) copy)->mergeplans);
	else if (IsA(copy, CustomScan))
		((CustomScan *) copy)->custom_plans = list_copy(((CustomScan *) copy)->custom_plans);
	else if (IsA(copy, NestLoop))
		((NestLoop *) copy)->nestParams = list_copy(((NestLoop *) copy)->nestParams);
	else if (IsA(copy, ModifyTable))
		((ModifyTable *) copy)->mergeActionLists =
			copyObject(((ModifyTable *) copy)->mergeActionLists);
	return copy;
}

Plan *
gpf_copy_tree(const GpfRewrite *rewrite, const Plan *plan)
{
	Plan *copy = gpf_copy_node(plan);
	double rows = 0;
	ListCell *cell;

	check_stack_depth();
	if (node_size(plan) == 0 || gpf_is_opaque(plan))
		return copy;
	foreach (cell, gpf_child_links(copy, rewrite->pruned))
	{
		Plan **link = lfirst(cell);

		*link = gpf_copy_tree(rewrite, *link);
		rows += (*link)->plan_rows;
	}

	/* An Append's estimate counts the partitions that are pruned. */
	if (gpf_is_append(copy) && rewrite->pruned)
		copy->plan_rows = Min(copy->plan_rows, rows);
	return copy;
}

static List *
loop_expressions(const NestLoop *loop)
{
	List *expressions = list_make1(loop->join.joinqual);
	ListCell *cell;

	foreach (cell, loop->nestParams)
		expressions = lappend(expressions, lfirst_node(NestLoopParam, cell)->paramval);
	return expressions;
}

static List *
modify_expressions(const ModifyTable *plan)
{
	List *expressions =
		list_make5(plan->withCheckOptionLists, plan->returningLists, plan->onConflictSet,
				   plan->onConflictWhere, plan->mergeActionLists);

#if PG_VERSION_NUM >= 170000
	expressions = lappend(expressions, plan->mergeJoinConditions);
#endif
	return expressions;
}

/* An Append's pruning steps are left out, since its children have the same expressions as quals. */
static List *
special_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Result:
			return list_make1(((const Result *) plan)->resconstantqual);
		case T_SampleScan:
			return list_make1(((const SampleScan *) plan)->tablesample);
		case T_IndexScan:
			return list_make2(((const IndexScan *) plan)->indexqualorig,
							  ((const IndexScan *) plan)->indexorderbyorig);
		case T_IndexOnlyScan:
			return list_make2(((const IndexOnlyScan *) plan)->recheckqual,
							  ((const IndexOnlyScan *) plan)->indexorderby);
		case T_BitmapIndexScan:
			return list_make1(((const BitmapIndexScan *) plan)->indexqualorig);
		case T_BitmapHeapScan:
			return list_make1(((const BitmapHeapScan *) plan)->bitmapqualorig);
		case T_TidScan:
			return list_make1(((const TidScan *) plan)->tidquals);
		case T_TidRangeScan:
			return list_make1(((const TidRangeScan *) plan)->tidrangequals);
		case T_FunctionScan:
			return list_make1(((const FunctionScan *) plan)->functions);
		case T_TableFuncScan:
			return list_make1(((const TableFuncScan *) plan)->tablefunc);
		case T_ValuesScan:
			return list_make1(((const ValuesScan *) plan)->values_lists);
		case T_ForeignScan:
			return list_make2(((const ForeignScan *) plan)->fdw_exprs,
							  ((const ForeignScan *) plan)->fdw_recheck_quals);
		case T_CustomScan:
			return list_make2(((const CustomScan *) plan)->custom_exprs,
							  ((const CustomScan *) plan)->custom_scan_tlist);
		case T_NestLoop:
			return loop_expressions((const NestLoop *) plan);
		case T_MergeJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const MergeJoin *) plan)->mergeclauses);
		case T_HashJoin:
			return list_make3(((const Join *) plan)->joinqual,
							  ((const HashJoin *) plan)->hashclauses,
							  ((const HashJoin *) plan)->hashkeys);
		case T_Hash:
			return list_make1(((const Hash *) plan)->hashkeys);
		case T_Memoize:
			return list_make1(((const Memoize *) plan)->param_exprs);
		case T_WindowAgg:
			return list_make3(((const WindowAgg *) plan)->startOffset,
							  ((const WindowAgg *) plan)->endOffset,
							  ((const WindowAgg *) plan)->runConditionOrig);
		case T_Limit:
			return list_make2(((const Limit *) plan)->limitOffset,
							  ((const Limit *) plan)->limitCount);
		case T_ModifyTable:
			return modify_expressions((const ModifyTable *) plan);
		default:
			return NIL;
	}
}

List *
gpf_plan_expressions(const Plan *plan)
{
	return list_concat(list_make2(plan->targetlist, plan->qual), special_expressions(plan));
}

List *
gpf_plan_quals(const Plan *plan)
{
	return list_concat_copy(gpf_is_inner_join(plan) ? ((const Join *) plan)->joinqual : NIL,
							plan->qual);
}

bool
gpf_is_leaf_expression(const Node *node)
{
	return IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc);
}

bool
gpf_is_table_scan(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, SampleScan) || IsA(plan, IndexScan) ||
		   IsA(plan, BitmapHeapScan) || IsA(plan, TidScan) || IsA(plan, TidRangeScan);
}

bool
gpf_is_projecting_custom_scan(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
		   (((const CustomScan *) plan)->flags & CUSTOMPATH_SUPPORT_PROJECTION);
}

bool
gpf_reads_table_rows(const Plan *plan)
{
	return gpf_is_table_scan(plan) ||
		   (gpf_is_projecting_custom_scan(plan) && ((const Scan *) plan)->scanrelid != 0 &&
			((const CustomScan *) plan)->custom_scan_tlist == NIL);
}

Index
gpf_scanned_table(const GpfRewrite *rewrite, const Plan *plan)
{
	for (; plan && !plan->righttree; plan = plan->lefttree)
	{
		if (!gpf_is_table_scan(plan) && !IsA(plan, IndexOnlyScan) && !IsA(plan, ForeignScan) &&
			!IsA(plan, CustomScan))
			continue;

		Index table = ((const Scan *) plan)->scanrelid;

		return table != 0 && rt_fetch(table, rewrite->statement->rtable)->rtekind == RTE_RELATION
				   ? table
				   : 0;
	}
	return 0;
}

bool
gpf_is_opaque(const Plan *plan)
{
	GpfProviderRole role = gpf_provider_role(plan);

	return (IsA(plan, CustomScan) || IsA(plan, ForeignScan)) && role != GPF_APPENDS &&
		   role != GPF_READS_CHILD;
}

bool
gpf_is_append(const Plan *plan)
{
	return IsA(plan, Append) || IsA(plan, MergeAppend);
}

bool
gpf_is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}

bool
gpf_is_inner_join(const Plan *plan)
{
	return gpf_is_join(plan) && ((const Join *) plan)->jointype == JOIN_INNER;
}

bool
gpf_is_equality(const Node *qual)
{
	return IsA(qual, OpExpr) && get_oprrest(((const OpExpr *) qual)->opno) == F_EQSEL;
}

Plan *
gpf_input(const Plan *plan, int varno)
{
	Assert(varno == OUTER_VAR || varno == INNER_VAR);
	return varno == OUTER_VAR ? plan->lefttree : plan->righttree;
}

bool
gpf_is_nullable(const Plan *plan, int varno)
{
	if (!gpf_is_join(plan))
		return false;
	switch (((const Join *) plan)->jointype)
	{
		case JOIN_INNER:
		case JOIN_SEMI:
			return false;
		case JOIN_LEFT:
		case JOIN_ANTI:
			return varno == INNER_VAR;
		case JOIN_RIGHT:
			return varno == OUTER_VAR;
		default:
			return true;
	}
}
