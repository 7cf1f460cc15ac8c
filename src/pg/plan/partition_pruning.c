/*
 * Finds out which partitions the executor is about to prune, so that they need not be rewritten.
 *
 * A generic plan has a scan for every partition, and the executor discards most of them as it
 * starts. That is too late for us, so the same pruning is run beforehand, in an EState of its own.
 * If the two should disagree, a partition is merely scored without batching.
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "executor/executor.h"
#include "optimizer/clauses.h"

#include "pg/plan/plan.h"

static PartitionPruneInfo *
pruning_of(const PlannedStmt *statement, const Plan *plan)
{
#if PG_VERSION_NUM >= 180000
	int index = IsA(plan, Append) ? ((const Append *) plan)->part_prune_index
								  : ((const MergeAppend *) plan)->part_prune_index;

	return index < 0 ? NULL : list_nth(statement->partPruneInfos, index);
#else
	return IsA(plan, Append) ? ((const Append *) plan)->part_prune_info
							 : ((const MergeAppend *) plan)->part_prune_info;
#endif
}

/* The steps that run at the executor's start, or else those that run with each rescan. */
static List *
pruning_steps(const PartitionPruneInfo *pruning, bool at_start)
{
	List *steps = NIL;
	ListCell *hierarchy;
	ListCell *cell;

	foreach (hierarchy, pruning ? pruning->prune_infos : NIL)
	{
		foreach (cell, (List *) lfirst(hierarchy))
		{
			const PartitionedRelPruneInfo *table = lfirst(cell);

			steps = list_concat(steps, at_start ? table->initial_pruning_steps
												: table->exec_pruning_steps);
		}
	}
	return steps;
}

bool
gpf_prunes_while_running(const PlannedStmt *statement, const Plan *plan)
{
	return pruning_steps(pruning_of(statement, plan), false) != NIL;
}

/* The positions of the children that remain. */
static Bitmapset *
run_pruning(EState *estate, PlannedStmt *statement, Plan *plan, int n_children)
{
	PartitionPruneInfo *pruning = pruning_of(statement, plan);

	estate->es_plannedstmt = statement;
#if PG_VERSION_NUM >= 180000
	ExecInitRangeTable(estate, statement->rtable, statement->permInfos,
					   bms_copy(statement->unprunableRelids));
	estate->es_part_prune_infos = list_make1(pruning);
	ExecDoInitialPruning(estate);
	return linitial(estate->es_part_prune_results);
#else
	PlanState *state = &makeNode(AppendState)->ps;
	Bitmapset *remaining;

#if PG_VERSION_NUM >= 160000
	ExecInitRangeTable(estate, statement->rtable, statement->permInfos);
#else
	ExecInitRangeTable(estate, statement->rtable);
#endif
	state->plan = plan;
	state->state = estate;
	ExecInitPartitionPruning(state, n_children, pruning, &remaining);
	return remaining;
#endif
}

Bitmapset *
gpf_pruned_children(PlannedStmt *statement, Plan *plan, ParamListInfo params)
{
	const PartitionPruneInfo *pruning = pruning_of(statement, plan);
	List *steps = pruning_steps(pruning, true);

	/* A SubPlan could not be set up without the rest of the executor's state. */
	if (steps == NIL ||
		contain_subplans((Node *) list_concat(steps, pruning_steps(pruning, false))))
		return NULL;

	List *children =
		IsA(plan, Append) ? ((Append *) plan)->appendplans : ((MergeAppend *) plan)->mergeplans;
	EState *estate = CreateExecutorState();
	MemoryContext outer = MemoryContextSwitchTo(estate->es_query_cxt);
	Bitmapset *pruned = NULL;
	ListCell *cell;

	estate->es_param_list_info = params;

	const Bitmapset *remaining = run_pruning(estate, statement, plan, list_length(children));

	MemoryContextSwitchTo(outer);
	foreach (cell, children)
	{
		if (!bms_is_member(foreach_current_index(cell), remaining))
			pruned = bms_add_member(pruned, ((const Plan *) lfirst(cell))->plan_node_id);
	}
	ExecCloseRangeTableRelations(estate);
	FreeExecutorState(estate);
	return pruned;
}
