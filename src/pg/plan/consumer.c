/*
 * Works out how each node of a plan reads its children, given how it is read itself.
 */
#include "postgres.h"

#include "pg/plan/plan.h"

static GpfConsumer
with_extent(GpfConsumer consumer, GpfReadExtent extent)
{
	consumer.extent = extent;
	consumer.limit_id = GPF_NO_LIMIT;
	consumer.limit_above_gather = false;
	return consumer;
}

static GpfConsumer
reading_all(GpfConsumer consumer)
{
	consumer.fraction = 1;
	consumer.hash_join_ids = NIL;
	return with_extent(consumer, GPF_READS_ALL);
}

/*
 * For a node that reads its whole input before it returns a row, so nothing above runs meanwhile.
 */
static GpfConsumer
reading_all_at_once(GpfConsumer consumer)
{
	consumer.interleaved = 0;
	consumer.pauses = false;
	return reading_all(consumer);
}

GpfConsumer
gpf_through_filter(GpfConsumer consumer)
{
	if (consumer.limit_id != GPF_NO_LIMIT)
		return with_extent(consumer, GPF_MAY_STOP);
	return with_extent(consumer, consumer.extent == GPF_READS_AS_FETCHED ? GPF_READS_ALL_IF_FETCHED
																		 : consumer.extent);
}

static GpfConsumer
through_limit(const Limit *limit, GpfConsumer consumer)
{
	consumer = consumer.limit_id == GPF_NO_LIMIT ? consumer : gpf_through_filter(consumer);
	consumer.fraction *= Min(1, limit->plan.plan_rows / Max(1, limit->plan.lefttree->plan_rows));
	if (limit->limitOption == LIMIT_OPTION_WITH_TIES)
		return with_extent(consumer, GPF_MAY_STOP);
	consumer.limit_id = limit->plan.plan_node_id;
	return consumer;
}

static GpfConsumer
through_gather(int n_workers, GpfConsumer consumer)
{
	bool is_limited = consumer.limit_id != GPF_NO_LIMIT;

	consumer = gpf_through_filter(consumer);
	if (consumer.hash_join_ids != NIL) /* a worker cannot see the leader's hash tables */
		consumer.extent = GPF_MAY_STOP;
	consumer.limit_above_gather = is_limited;
	consumer.below_gather = true;
	consumer.n_processes = n_workers + 1;
	return consumer;
}

/* A Limit above bounds each child, but may be satisfied before a child has returned that many. */
static GpfConsumer
through_append(const GpfRewrite *rewrite, const Plan *append, const Plan *child,
			   GpfConsumer consumer)
{
	if (consumer.limit_id != GPF_NO_LIMIT)
		consumer.extent = GPF_MAY_STOP;
	else if (consumer.extent == GPF_READS_AS_FETCHED && IsA(append, MergeAppend))
		consumer.extent = GPF_READS_ALL_IF_FETCHED;

	double n_siblings = Max(1, append->plan_rows / Max(1, child->plan_rows));

	/* Pruning usually leaves one child. */
	if (gpf_is_append(append) && gpf_prunes_while_running(rewrite->statement, append))
		consumer.fraction /= n_siblings;
	consumer.n_siblings *= n_siblings;
	return consumer;
}

/* A hash join may fetch one outer row, then build its hash table, find it empty, and stop. */
static GpfConsumer
through_hash_join(const Join *join, GpfConsumer consumer)
{
	if (join->jointype != JOIN_LEFT && join->jointype != JOIN_FULL && join->jointype != JOIN_ANTI)
		consumer.hash_join_ids =
			lappend_int(list_copy(consumer.hash_join_ids), join->plan.plan_node_id);
	return gpf_through_filter(consumer);
}

/* A nested loop leaves its inner side at the first match, if there can be no use for another. */
static bool
reads_loop_input_whole(const Join *join, bool is_outer)
{
	return is_outer ||
		   !(join->inner_unique || join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI);
}

static GpfConsumer
through_provider(const GpfRewrite *rewrite, const Plan *parent, const Plan *child,
				 GpfConsumer consumer)
{
	Assert(!gpf_is_opaque(parent));
	if (gpf_provider_role(parent) != GPF_APPENDS)
		return gpf_through_filter(consumer);
	consumer.looks_for_table = true;
	return through_append(rewrite, parent, child, consumer);
}

static GpfConsumer
through_node(const GpfRewrite *rewrite, const Plan *parent, const Plan *child, GpfConsumer consumer)
{
	switch (nodeTag(parent))
	{
		case T_Sort:
		case T_Hash:
			return reading_all_at_once(consumer);
		case T_ModifyTable:
			return reading_all(consumer);
		case T_Agg:
			if (((const Agg *) parent)->aggstrategy == AGG_PLAIN ||
				((const Agg *) parent)->aggstrategy == AGG_HASHED)
				return reading_all_at_once(consumer);
			return gpf_through_filter(consumer);
		case T_SetOp:
			if (((const SetOp *) parent)->strategy == SETOP_HASHED)
				return reading_all_at_once(consumer);
			return with_extent(consumer, GPF_MAY_STOP);
		case T_Result:
		case T_SubqueryScan:
			return parent->qual ? gpf_through_filter(consumer) : consumer;
		case T_Limit:
			return through_limit((const Limit *) parent, consumer);
		case T_Gather:
			return through_gather(((const Gather *) parent)->num_workers, consumer);
		case T_GatherMerge:
			return through_gather(((const GatherMerge *) parent)->num_workers, consumer);
		case T_Append:
		case T_MergeAppend:
			return through_append(rewrite, parent, child, consumer);
		case T_CustomScan:
			return through_provider(rewrite, parent, child, consumer);
		case T_HashJoin:
			return through_hash_join((const Join *) parent, consumer);
		case T_NestLoop:
			if (reads_loop_input_whole((const Join *) parent, child == parent->lefttree))
				return gpf_through_filter(consumer);
			return with_extent(consumer, GPF_MAY_STOP);
		case T_WindowAgg:
			if (((const WindowAgg *) parent)->runCondition)
				return with_extent(consumer, GPF_MAY_STOP);
			return gpf_through_filter(consumer);
		case T_Material:
		case T_IncrementalSort:
		case T_Unique:
		case T_Group:
		case T_ProjectSet:
		case T_LockRows:
		case T_RecursiveUnion:
			return gpf_through_filter(consumer);
		default:
			return with_extent(consumer, GPF_MAY_STOP);
	}
}

/* Whether WHERE CURRENT OF looks through it for a scan: see search_plan_tree() in execCurrent.c. */
static bool
is_transparent(const Plan *plan)
{
	return IsA(plan, Result) || IsA(plan, Limit) || IsA(plan, Append) || IsA(plan, SubqueryScan);
}

GpfConsumer
gpf_child_consumer(const GpfRewrite *rewrite, const Plan *parent, const Plan *child,
				   GpfConsumer consumer)
{
	if (IsA(parent, Sort) || IsA(parent, Material))
		consumer.restores_marks = consumer.scans_backward = false;
	else if (IsA(parent, MergeJoin) && child == parent->righttree)
		consumer.restores_marks = !((const MergeJoin *) parent)->skip_mark_restore;
	consumer.tracks_row = consumer.tracks_row && is_transparent(parent);
	if (!IsA(parent, Append))
		consumer.sort = IsA(parent, Sort) ? (const Sort *) parent : NULL;
	return through_node(rewrite, parent, child, consumer);
}

bool
gpf_reads_to_end(GpfConsumer consumer)
{
	return gpf_through_filter(consumer).extent != GPF_MAY_STOP && consumer.hash_join_ids == NIL;
}

GpfConsumer
gpf_subplan_consumer(const GpfRewrite *rewrite, int plan_id)
{
	bool is_cte = bms_is_member(plan_id, rewrite->cte_plan_ids);
	GpfConsumer consumer = {.extent = is_cte ? GPF_READS_ALL_IF_FETCHED : GPF_MAY_STOP,
							.limit_id = GPF_NO_LIMIT,
							.pauses = rewrite->pauses,
							.interleaved = rewrite->all_effects,
							.n_processes = 1,
							.n_siblings = 1,
							.fraction = is_cte ? 1 : 0};
	ListCell *cell;

	foreach (cell, rewrite->cte_scans)
	{
		const CteScan *scan = lfirst(cell);

		if (scan->ctePlanId == plan_id &&
			!bms_is_member(scan->scan.plan.plan_node_id, rewrite->complete_cte_scans))
			consumer.extent = GPF_MAY_STOP;
	}
	return consumer;
}

bool
gpf_reaches_scan(Plan *plan)
{
	ListCell *cell;

	if (IsA(plan, CustomScan))
		return ((const Scan *) plan)->scanrelid != 0 && gpf_provider_role(plan) != GPF_APPENDS;
	if (!is_transparent(plan))
		return gpf_is_table_scan(plan) || IsA(plan, IndexOnlyScan);
	foreach (cell, gpf_child_links(plan, NULL))
	{
		if (gpf_reaches_scan(*(Plan **) lfirst(cell)))
			return true;
	}
	return false;
}
