/*
 * Works out how each node of a plan reads its children, given how it is read itself.
 */
#include "postgres.h"

#include "pg/plan/plan.h"

static GpfDemand
with_extent(GpfDemand demand, GpfReadExtent extent)
{
	demand.extent = extent;
	demand.limit_id = GPF_NO_LIMIT;
	demand.limit_is_far = false;
	return demand;
}

static GpfDemand
whole_demand(GpfDemand demand)
{
	demand.fraction = 1;
	demand.hash_join_ids = NIL;
	return with_extent(demand, GPF_READS_ALL);
}

GpfDemand
gpf_filtered_demand(GpfDemand demand)
{
	if (demand.limit_id != GPF_NO_LIMIT)
		return with_extent(demand, GPF_MAY_STOP);
	return with_extent(demand, demand.extent == GPF_READS_AS_FETCHED ? GPF_READS_ALL_IF_FETCHED
																	 : demand.extent);
}

static GpfDemand
limit_demand(const Limit *limit, GpfDemand demand)
{
	demand = demand.limit_id == GPF_NO_LIMIT ? demand : gpf_filtered_demand(demand);
	demand.fraction *= Min(1, limit->plan.plan_rows / Max(1, limit->plan.lefttree->plan_rows));
	if (limit->limitOption == LIMIT_OPTION_WITH_TIES)
		return with_extent(demand, GPF_MAY_STOP);
	demand.limit_id = limit->plan.plan_node_id;
	return demand;
}

static GpfDemand
gather_demand(int n_workers, GpfDemand demand)
{
	bool is_limited = demand.limit_id != GPF_NO_LIMIT;

	demand = gpf_filtered_demand(demand);
	if (demand.hash_join_ids != NIL) /* workers cannot see those joins */
		demand.extent = GPF_MAY_STOP;
	demand.limit_is_far = is_limited;
	demand.below_gather = true;
	demand.n_processes = n_workers + 1;
	return demand;
}

/* A limit still bounds each child, but may be met before a child has given that many. */
static GpfDemand
append_demand(const Plan *append, const Plan *child, GpfDemand demand)
{
	if (demand.limit_id != GPF_NO_LIMIT)
		demand.extent = GPF_MAY_STOP;
	else if (demand.extent == GPF_READS_AS_FETCHED && IsA(append, MergeAppend))
		demand.extent = GPF_READS_ALL_IF_FETCHED;
	demand.n_siblings *= Max(1, append->plan_rows / Max(1, child->plan_rows));
	return demand;
}

/* It may take one outer row before it builds its hash table, and then find that empty. */
static GpfDemand
hash_join_demand(const Join *join, GpfDemand demand)
{
	if (join->jointype != JOIN_LEFT && join->jointype != JOIN_FULL && join->jointype != JOIN_ANTI)
		demand.hash_join_ids =
			lappend_int(list_copy(demand.hash_join_ids), join->plan.plan_node_id);
	return gpf_filtered_demand(demand);
}

static bool
reads_loop_input_whole(const Join *join, bool is_outer)
{
	return is_outer ||
		   !(join->inner_unique || join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI);
}

static GpfDemand
row_demand(const Plan *parent, const Plan *child, GpfDemand demand)
{
	switch (nodeTag(parent))
	{
		case T_Sort:
		case T_Hash:
		case T_ModifyTable:
			return whole_demand(demand);
		case T_Agg:
			if (((const Agg *) parent)->aggstrategy == AGG_PLAIN ||
				((const Agg *) parent)->aggstrategy == AGG_HASHED)
				return whole_demand(demand);
			return gpf_filtered_demand(demand);
		case T_SetOp:
			if (((const SetOp *) parent)->strategy == SETOP_HASHED)
				return whole_demand(demand);
			return with_extent(demand, GPF_MAY_STOP);
		case T_Result:
		case T_SubqueryScan:
			return parent->qual ? gpf_filtered_demand(demand) : demand;
		case T_Limit:
			return limit_demand((const Limit *) parent, demand);
		case T_Gather:
			return gather_demand(((const Gather *) parent)->num_workers, demand);
		case T_GatherMerge:
			return gather_demand(((const GatherMerge *) parent)->num_workers, demand);
		case T_Append:
		case T_MergeAppend:
			return append_demand(parent, child, demand);
		case T_HashJoin:
			return hash_join_demand((const Join *) parent, demand);
		case T_NestLoop:
			if (reads_loop_input_whole((const Join *) parent, child == parent->lefttree))
				return gpf_filtered_demand(demand);
			return with_extent(demand, GPF_MAY_STOP);
		case T_WindowAgg:
			if (((const WindowAgg *) parent)->runCondition)
				return with_extent(demand, GPF_MAY_STOP);
			return gpf_filtered_demand(demand);
		case T_Material:
		case T_IncrementalSort:
		case T_Unique:
		case T_Group:
		case T_ProjectSet:
		case T_LockRows:
		case T_RecursiveUnion:
			return gpf_filtered_demand(demand);
		default:
			return with_extent(demand, GPF_MAY_STOP);
	}
}

/* The nodes that search_plan_tree() looks through. */
static bool
is_transparent(const Plan *plan)
{
	return IsA(plan, Result) || IsA(plan, Limit) || IsA(plan, Append) || IsA(plan, SubqueryScan);
}

GpfDemand
gpf_child_demand(const Plan *parent, const Plan *child, GpfDemand demand)
{
	if (IsA(parent, Sort) || IsA(parent, Material))
		demand.restores = demand.scrolls = false;
	else if (IsA(parent, MergeJoin) && child == parent->righttree)
		demand.restores = !((const MergeJoin *) parent)->skip_mark_restore;
	demand.tracks_row = demand.tracks_row && is_transparent(parent);
	return row_demand(parent, child, demand);
}

bool
gpf_reads_to_end(GpfDemand demand)
{
	return gpf_filtered_demand(demand).extent != GPF_MAY_STOP && demand.hash_join_ids == NIL;
}

GpfDemand
gpf_subplan_demand(const GpfSurvey *survey, int plan_id)
{
	bool is_cte = bms_is_member(plan_id, survey->cte_ids);
	GpfDemand demand = {.extent = is_cte ? GPF_READS_ALL_IF_FETCHED : GPF_MAY_STOP,
						.limit_id = GPF_NO_LIMIT,
						.n_processes = 1,
						.n_siblings = 1,
						.fraction = is_cte ? 1 : 0};
	ListCell *cell;

	foreach (cell, survey->cte_scans)
	{
		const CteScan *scan = lfirst(cell);

		if (scan->ctePlanId == plan_id &&
			!bms_is_member(scan->scan.plan.plan_node_id, survey->thorough_scans))
			demand.extent = GPF_MAY_STOP;
	}
	return demand;
}

bool
gpf_reaches_scan(Plan *plan)
{
	ListCell *cell;

	if (!is_transparent(plan))
		return gpf_is_table_scan(plan) || IsA(plan, IndexOnlyScan);
	foreach (cell, gpf_child_links(plan))
	{
		if (gpf_reaches_scan(*(Plan **) lfirst(cell)))
			return true;
	}
	return false;
}
