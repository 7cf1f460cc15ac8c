/*
 * Batches the calls in a plan node's target list and quals, with a batch node above it.
 *
 * The batch node takes over the whole target list, and the quals from one with a call onward. The
 * quals keep their order, and each batch node scores only rows that have passed all earlier ones.
 * So row security policies and security barriers still come first, even if they score too.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "pg/plan/plan.h"

bool
gpf_can_move_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexOnlyScan:
		case T_SubqueryScan:
		case T_FunctionScan:
		case T_TableFuncScan:
		case T_ValuesScan:
		case T_CteScan:
		case T_NamedTuplestoreScan:
		case T_WorkTableScan:
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
		case T_Group:
		case T_WindowAgg:
		case T_Gather:
		case T_GatherMerge:
			return true;
		case T_Result:
			return plan->lefttree != NULL;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy != AGG_PLAIN;
		case T_ForeignScan:
			return ((const ForeignScan *) plan)->operation == CMD_SELECT;
		default:
			return gpf_is_table_scan(plan) || gpf_is_projecting_custom_scan(plan);
	}
}

/* SET (a, b) = (SELECT ...) passes values from one entry of a target list to the others. */
static bool
assigns_several(const List *targetlist)
{
	ListCell *cell;

	foreach (cell, targetlist)
	{
		const Expr *expression = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(expression, SubPlan) && ((const SubPlan *) expression)->setParam)
			return true;
	}
	return false;
}

/* Whether a node in between would hide a scan from WHERE CURRENT OF, or a Limit from a Sort. */
static bool
must_stay_adjacent(Plan *plan, GpfConsumer consumer)
{
	return (IsA(plan, Result) || IsA(plan, SubqueryScan)) &&
		   (consumer.limit_above_gather || (consumer.tracks_row && gpf_reaches_scan(plan)));
}

/*
 * A WindowAgg computes its target list before it tests its run condition, so also for rows that it
 * never returns. A batch node above would not. Nor is the order of its window functions fixed.
 */
static bool
is_window_with_effects(GpfRewrite *rewrite, const Plan *plan)
{
	if (!IsA(plan, WindowAgg))
		return false;
	return (gpf_node_effects(rewrite, plan) & GPF_WRITES) ||
		   (((const WindowAgg *) plan)->runCondition &&
			(gpf_expression_effects(rewrite, (Node *) plan->targetlist) &
			 (GPF_RAISES | GPF_UNLISTED)));
}

static List *
find_output_calls(Node *expression)
{
	List *found = gpf_find_calls(expression, true);
	ListCell *cell;

	foreach (cell, found)
	{
		if (((GpfFoundCall *) lfirst(cell))->in_aggregate)
			found = foreach_delete_current(found, cell);
	}
	return found;
}

static bool
scores_columns(Node *qual)
{
	List *found = find_output_calls(qual);

	return found != NIL && contain_var_clause((Node *) ((GpfFoundCall *) linitial(found))->call);
}

/*
 * How many of a plan's quals, from the first, must stay where they are. A provider that modifies a
 * table may act on the quals of its scans. TimescaleDB deletes compressed rows without scanning
 * them if it can prove that they pass all the quals, so none may be missing. For an UPDATE it only
 * picks the rows to decompress, and a qual on a row's score is of no use for that.
 */
static int
count_fixed_quals(const GpfRewrite *rewrite, const Plan *plan, const List *quals)
{
	int count = list_length(quals);
	int table = count > 0 ? (int) gpf_scanned_table(rewrite, plan) : 0;

	if (bms_is_member(table, rewrite->provider_modifies))
		return count;
	if (!bms_is_member(table, rewrite->provider_updates))
		return 0;
	while (count > 0 && scores_columns(list_nth(quals, count - 1)))
		count--;
	return count;
}

/*
 * Splits before the first or the last qual that needs a batch node of its own. A later qual needs
 * none if all its calls can accompany those of that qual.
 */
static GpfSplitQuals
split_quals(GpfRewrite *rewrite, const Plan *plan, bool at_last)
{
	List *quals = gpf_plan_quals(plan);
	int n_kept = list_length(quals);
	List *first_calls = NIL;
	List *calls = NIL;
	ListCell *cell;

	for_each_from (cell, quals, count_fixed_quals(rewrite, plan, quals))
	{
		List *found = find_output_calls(lfirst(cell));
		List *chosen = gpf_choose_calls(rewrite, found);
		List *companions = gpf_choose_companions(rewrite, found, first_calls);

		if (list_length(chosen) > list_length(companions) && (at_last || first_calls == NIL))
		{
			n_kept = foreach_current_index(cell);
			first_calls = gpf_choose_calls(rewrite, found);
			calls = list_copy(first_calls);
		}
		else
			calls = list_concat(calls, companions);
	}

	List *moved = list_copy_tail(quals, n_kept);

	return (GpfSplitQuals){list_truncate(quals, n_kept), moved, first_calls, calls};
}

GpfSplitQuals
gpf_split_at_first_call(GpfRewrite *rewrite, const Plan *plan)
{
	return split_quals(rewrite, plan, false);
}

/* Whether one of `others` is certain and the very same, so that this call cannot fail after it. */
static bool
repeats(const GpfFoundCall *found, const List *others)
{
	ListCell *cell;

	foreach (cell, others)
	{
		const GpfFoundCall *other = lfirst(cell);

		if (gpf_is_certain(other) && equal(found->call, other->call))
			return true;
	}
	return false;
}

/* Undoes the planner's guess at how many rows pass the quals that move. */
static double
rows_before(const Plan *plan, const List *quals)
{
	double rows = plan->plan_rows;
	ListCell *cell;

	foreach (cell, quals)
		rows /= gpf_is_equality(lfirst(cell)) ? DEFAULT_EQ_SEL : DEFAULT_INEQ_SEL;
	return rows;
}

static void
keep_quals(Plan *plan, List *kept)
{
	if (!gpf_is_inner_join(plan))
	{
		plan->qual = kept;
		return;
	}

	/* The proof that a row has one match at most may have rested on a qual that has moved. */
	if (list_length(kept) < list_length(((Join *) plan)->joinqual))
		((Join *) plan)->inner_unique = false;
	((Join *) plan)->joinqual = kept;
	plan->qual = NIL;
}

/* A WindowAgg's run condition refers to its own target list, which is being replaced. */
static Node *
renumber_outputs(Node *node, Plan **old_and_new)
{
	if (!node || !IsA(node, Var))
		return expression_tree_mutator(node, renumber_outputs, old_and_new);

	Node *output = gpf_inline_columns(node, old_and_new[0]);

	return (Node *) gpf_add_column(old_and_new[1], output, ((Var *) node)->varno);
}

/*
 * Moves the target list, and these quals if any, to a batch node. The plan itself is not changed.
 */
static CustomScan *
move_up(GpfNodeBuilder *builder, Plan *plan, const GpfSplitQuals *quals, GpfConsumer *consumer)
{
	GpfConsumer input = quals ? gpf_through_filter(*consumer) : *consumer;
	List *moved = quals ? quals->moved : NIL;
	double rows = rows_before(plan, moved);

	if (!gpf_is_worth_trying(builder->rewrite, input, rows) ||
		must_stay_adjacent(plan, *consumer) || is_window_with_effects(builder->rewrite, plan))
		return NULL;
	input.tracks_row = input.tracks_row && gpf_reaches_scan(plan);
	builder->child = gpf_copy_node(plan);
	builder->child->targetlist = NIL;
	builder->varno = INDEX_VAR;
	builder->output = consumer;
	if (quals)
		keep_quals(builder->child, quals->kept);
	if (IsA(plan, WindowAgg))
	{
		((WindowAgg *) builder->child)->runCondition = (List *) renumber_outputs(
			(Node *) ((WindowAgg *) plan)->runCondition, (Plan *[]){plan, builder->child});
		builder->columns = gpf_index_targetlist(builder->child->targetlist);
	}

	List *above =
		(List *) gpf_rewrite_expressions(builder, (Node *) list_make2(moved, plan->targetlist));

	input.interleaved |= gpf_expression_effects(builder->rewrite, (Node *) above);

	CustomScan *node = gpf_try_node(builder, input, rows);

	if (!node)
		return NULL;
	node->scan.plan.qual = linitial(above);
	node->scan.plan.targetlist = lsecond(above);
	node->scan.plan.initPlan = plan->initPlan;
	builder->child->initPlan = NIL;
	builder->child->plan_rows = rows;
	*consumer = input;
	return node;
}

/*
 * For a target list with calls to make only for the rows that pass all the quals. The quals stay in
 * the child, for a second batch node to take. So do the calls that can accompany those in the
 * quals, or those in the part of a guard that the child computes.
 */
static CustomScan *
batch_targetlist(GpfRewrite *rewrite, Plan *plan, List *found, const List *qual_calls,
				 GpfConsumer *consumer)
{
	List *chosen = gpf_choose_calls(rewrite, found);
	List *below = list_copy(qual_calls);
	GpfNodeBuilder builder = {.rewrite = rewrite};
	bool is_needed = false;
	ListCell *cell;

	foreach (cell, chosen)
		below = list_concat(below, find_output_calls(((GpfFoundCall *) lfirst(cell))->guard_input));
	foreach (cell, chosen)
	{
		GpfFoundCall *each = lfirst(cell);

		if ((gpf_is_certain(each) || repeats(each, below)) &&
			gpf_can_accompany(rewrite, each, below))
			builder.left_to_child = lappend(builder.left_to_child, each->call);
		else
			builder.chosen = lappend(builder.chosen, each);
		is_needed = is_needed || !gpf_can_accompany(rewrite, each, qual_calls);
	}
	return is_needed ? move_up(&builder, plan, NULL, consumer) : NULL;
}

static CustomScan *
batch_quals(GpfRewrite *rewrite, Plan *plan, List *found, const GpfSplitQuals *quals,
			GpfConsumer *consumer)
{
	GpfNodeBuilder builder = {
		.rewrite = rewrite,
		.chosen = list_concat_copy(quals->calls,
								   gpf_choose_companions(rewrite, found, quals->first_calls))};

	return move_up(&builder, plan, quals, consumer);
}

CustomScan *
gpf_batch_output_calls(GpfRewrite *rewrite, Plan *plan, GpfConsumer *consumer)
{
	if (!gpf_can_move_expressions(plan) || assigns_several(plan->targetlist))
		return NULL;

	List *found = find_output_calls((Node *) plan->targetlist);
	GpfSplitQuals last = split_quals(rewrite, plan, true);
	CustomScan *node = batch_targetlist(rewrite, plan, found, last.first_calls, consumer);

	if (node || last.moved == NIL)
		return node;
	if ((node = batch_quals(rewrite, plan, found, &last, consumer)))
		return node;

	/* The calls in earlier quals can fail, which may be what forbids reading ahead of them. */
	GpfSplitQuals first = gpf_split_at_first_call(rewrite, plan);

	if (list_length(first.kept) == list_length(last.kept))
		return NULL;
	return batch_quals(rewrite, plan, found, &first, consumer);
}
