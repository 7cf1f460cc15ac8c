/*
 * Works out the effects of running a plan. Each subtree is judged once, however many plans read it.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "pg/plan/plan.h"

typedef enum Question
{
	WHOLE_TREE,
	READ_AHEAD,
	N_QUESTIONS
} Question;

typedef struct GpfKnownEffects
{
	bool is_known[N_QUESTIONS];
	GpfEffects effects[N_QUESTIONS];
} GpfKnownEffects;

/* Of comparing keys. An operator stands for the support functions of its operator class too. */
static GpfEffects
operator_effects(const Oid *operators, int count)
{
	GpfEffects effects = 0;

	for (int i = 0; i < count; i++)
		effects |= gpf_function_effects(get_opcode(operators[i]));
	return effects;
}

static GpfEffects
scan_effects(const GpfRewrite *rewrite, const Scan *scan)
{
	const RangeTblEntry *table = rt_fetch(scan->scanrelid, rewrite->statement->rtable);

	return table->relkind == RELKIND_SEQUENCE ? GPF_READS_SEQUENCES : 0;
}

/* Apart from its expressions and its children. */
static GpfEffects
own_effects(GpfRewrite *rewrite, const Plan *plan)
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
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
		case T_Hash:
		case T_Material:
		case T_Gather:
			return 0;
		case T_Sort:
		case T_IncrementalSort:
			return operator_effects(((const Sort *) plan)->sortOperators,
									((const Sort *) plan)->numCols);
		case T_MergeAppend:
			return operator_effects(((const MergeAppend *) plan)->sortOperators,
									((const MergeAppend *) plan)->numCols);
		case T_GatherMerge:
			return operator_effects(((const GatherMerge *) plan)->sortOperators,
									((const GatherMerge *) plan)->numCols);
		case T_Unique:
			return operator_effects(((const Unique *) plan)->uniqOperators,
									((const Unique *) plan)->numCols);
		case T_Group:
			return operator_effects(((const Group *) plan)->grpOperators,
									((const Group *) plan)->numCols);
		case T_Memoize:
			return operator_effects(((const Memoize *) plan)->hashOperators,
									((const Memoize *) plan)->numKeys);
		case T_Limit:
			/* A count that is worked out again for each rescan may turn out negative. */
			return (bms_is_empty(plan->extParam) ? 0 : GPF_UNLISTED) |
				   operator_effects(((const Limit *) plan)->uniqOperators,
									((const Limit *) plan)->uniqNumCols);
		case T_CteScan:
			return gpf_subplan_effects(rewrite, ((const CteScan *) plan)->ctePlanId);
		case T_LockRows:
			return GPF_UNLISTED | GPF_LOCKS_ROWS | GPF_WRITES_NEW_ROWS;
		case T_ModifyTable:
			/* gpf_order_matters() adds what its triggers and constraints write. */
			return GPF_UNLISTED | GPF_READS | GPF_WRITES_NEW_ROWS;
		case T_ForeignScan:
		case T_CustomScan:
			return gpf_provider_role(plan) == GPF_SCANS_TABLE ||
						   gpf_provider_role(plan) == GPF_APPENDS
					   ? 0
					   : GPF_UNLISTED | GPF_READS_SETTINGS;
		default:
			return gpf_is_table_scan(plan) ? scan_effects(rewrite, (const Scan *) plan)
										   : GPF_UNLISTED;
	}
}

GpfEffects
gpf_node_effects(GpfRewrite *rewrite, const Plan *plan)
{
	return own_effects(rewrite, plan) |
		   gpf_effects_with_aggregates(rewrite, (Node *) gpf_plan_expressions(plan));
}

/*
 * Of a scan's expression that one row has been through. An operand that is the same for every row,
 * such as now() - interval '1 day', has then been evaluated without error, and will be again.
 */
static GpfEffects
effects_on_later_rows(GpfRewrite *rewrite, Node *node)
{
	GpfEffects effects = 0;
	ListCell *cell;

	check_stack_depth();
	if (!node || IsA(node, Param))
		return 0;
	if (IsA(node, List))
	{
		foreach (cell, (List *) node)
			effects |= effects_on_later_rows(rewrite, lfirst(cell));
		return effects;
	}
	if (!IsA(node, OpExpr))
		return gpf_expression_effects(rewrite, node);
	foreach (cell, ((OpExpr *) node)->args)
	{
		GpfEffects operand =
			IsA(lfirst(cell), Param) ? 0 : gpf_expression_effects(rewrite, lfirst(cell));

		if (!(operand & (GPF_READS_SEQUENCES | GPF_WRITES)) && !contain_var_clause(lfirst(cell)))
			operand &= ~GPF_CAN_FAIL;
		effects |= operand;
	}
	return effects | gpf_function_effects(((OpExpr *) node)->opfuncid);
}

static GpfEffects remembered(GpfRewrite *rewrite, Plan *plan, Question question);

static GpfEffects
tree_effects(GpfRewrite *rewrite, Plan *plan)
{
	GpfEffects effects = gpf_node_effects(rewrite, plan);
	ListCell *cell;

	foreach (cell, gpf_child_links(plan, rewrite->pruned))
		effects |= gpf_tree_effects(rewrite, *(Plan **) lfirst(cell));
	return effects;
}

/* A provider's scan may have a child, which reads the table as it is stored. */
static GpfEffects
later_scan_effects(GpfRewrite *rewrite, Plan *plan)
{
	GpfEffects effects = own_effects(rewrite, plan) |
						 effects_on_later_rows(rewrite, (Node *) gpf_plan_expressions(plan));
	ListCell *cell;

	foreach (cell, IsA(plan, CustomScan) ? gpf_child_links(plan, NULL) : NIL)
		effects |= remembered(rewrite, *(Plan **) lfirst(cell), READ_AHEAD);
	return effects;
}

/* The answer for the top node is not remembered: it is a copy, with other expressions. */
GpfEffects
gpf_read_ahead_effects(GpfRewrite *rewrite, Plan *plan)
{
	/* These have done all their work by the time they return a row. */
	if (IsA(plan, Sort))
		return 0;
	if (IsA(plan, FunctionScan))
		return gpf_expression_effects(rewrite, (Node *) list_make2(plan->targetlist, plan->qual));

	if (gpf_is_table_scan(plan) || gpf_provider_role(plan) == GPF_SCANS_TABLE)
		return later_scan_effects(rewrite, plan);

	/* These go on with the one child that gave the first row, and never rescan it. */
	if (IsA(plan, SubqueryScan))
		return gpf_node_effects(rewrite, plan) |
			   remembered(rewrite, ((SubqueryScan *) plan)->subplan, READ_AHEAD);
	if (plan->lefttree && !plan->righttree && !gpf_is_opaque(plan))
		return gpf_node_effects(rewrite, plan) | remembered(rewrite, plan->lefttree, READ_AHEAD);
	return tree_effects(rewrite, plan);
}

/* An answer stays true while expressions only move about within the subtree. */
static GpfEffects
remembered(GpfRewrite *rewrite, Plan *plan, Question question)
{
	GpfKnownEffects of_new_node = {0};

	check_stack_depth();
	if (!rewrite->known_effects)
	{
		rewrite->n_known_effects = rewrite->last_node_id + 1;
		rewrite->known_effects = palloc0(sizeof(GpfKnownEffects) * rewrite->n_known_effects);
	}

	GpfKnownEffects *known = plan->plan_node_id < rewrite->n_known_effects
								 ? &rewrite->known_effects[plan->plan_node_id]
								 : &of_new_node;

	if (!known->is_known[question])
		known->effects[question] = question == WHOLE_TREE ? tree_effects(rewrite, plan)
														  : gpf_read_ahead_effects(rewrite, plan);
	known->is_known[question] = true;
	return known->effects[question];
}

GpfEffects
gpf_tree_effects(GpfRewrite *rewrite, Plan *plan)
{
	return remembered(rewrite, plan, WHOLE_TREE);
}

void
gpf_forget_effects(GpfRewrite *rewrite, const Plan *plan)
{
	if (plan->plan_node_id < rewrite->n_known_effects)
		rewrite->known_effects[plan->plan_node_id] = (GpfKnownEffects){0};
}

GpfEffects
gpf_subplan_effects(GpfRewrite *rewrite, int plan_id)
{
	Plan *plan = list_nth(rewrite->statement->subplans, plan_id - 1);

	return plan ? gpf_tree_effects(rewrite, plan) : 0;
}
