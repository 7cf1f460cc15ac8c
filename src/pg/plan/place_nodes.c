/*
 * Decides where batch nodes go.
 *
 * A call in a node's select list or filter is evaluated on that node's output, so the batch node
 * goes above it and takes those expressions over (above.c). A call among an aggregate's inputs is
 * evaluated on its input, so the batch node goes below it (below.c).
 */
#include "postgres.h"

#include "jit/jit.h"
#include "miscadmin.h"

#include "pg/plan/plan.h"

static bool
may_read_ahead(const GpfSplice *splice, GpfDemand demand, GpfHazard hazard, Node *kept)
{
	if (demand.restores)
		return false;
	if (hazard == GPF_HARMLESS)
		return true;

	/* Turning around reads rows a second time. */
	if (demand.extent == GPF_MAY_STOP || (demand.scrolls && hazard == GPF_VOLATILE))
		return false;

	/* Side effects keep their order only if they are all on one side of the node. */
	return hazard < GPF_VOLATILE || (splice->survey->n_volatile_nodes == 1 &&
									 gpf_expression_hazard(splice->survey, kept) < GPF_VOLATILE);
}

CustomScan *
gpf_try_node(GpfSplice *splice, GpfDemand demand, Node *kept, double rows)
{
	GpfSurvey *survey = splice->survey;
	GpfHazard hazard = gpf_read_ahead_hazard(survey, splice->child);
	ListCell *cell;

	/* There are no calls if each that was chosen lies within one that is left to the child. */
	if (splice->calls == NIL || !may_read_ahead(splice, demand, hazard, kept) ||
		!gpf_has_room(splice->child, list_length(splice->calls)))
		return NULL;

	CustomScan *node = gpf_splice_finish(
		splice, (GpfNodeSettings){.extent = demand.extent,
								  .limit_id = demand.limit_id,
								  .hash_join_ids = demand.hash_join_ids,
								  .child_can_fail = hazard > GPF_HARMLESS,
								  .tracks_row = demand.tracks_row,
								  .rows = rows,
								  .query_rows = rows * demand.n_processes * demand.n_siblings *
												demand.fraction});

	/* This earns it the callbacks that share its statistics among processes. */
	node->scan.plan.parallel_aware = demand.below_gather;
	if (survey->statement->jitFlags != PGJIT_NONE)
	{
		foreach (cell, splice->chosen)
			survey->batched_cost += rows * gpf_call_cost(((GpfFoundCall *) lfirst(cell))->call);
	}
	return node;
}

Plan *
gpf_place_nodes(GpfSurvey *survey, Plan *plan, GpfDemand demand)
{
	ListCell *cell;

	check_stack_depth();
	if (gpf_is_lookup(plan))
		return plan;
	gpf_share_calls(plan);

	CustomScan *above = gpf_batch_above(survey, plan, &demand);

	if (above)
	{
		/* The count of rows owed to the client leaves out those that the new node holds. */
		if (demand.extent == GPF_READS_AS_FETCHED)
			demand.extent = GPF_READS_ALL_IF_FETCHED;
		above->scan.plan.lefttree = gpf_place_nodes(survey, above->scan.plan.lefttree, demand);
		return &above->scan.plan;
	}

	if (gpf_is_foreign(plan))
		return plan;
	if (IsA(plan, CteScan) && gpf_reads_to_end(demand))
		survey->thorough_scans = bms_add_member(survey->thorough_scans, plan->plan_node_id);
	gpf_prune_input(plan);
	foreach (cell, gpf_child_links(plan))
	{
		Plan **link = lfirst(cell);
		GpfDemand child_demand = gpf_child_demand(plan, *link, demand);
		CustomScan *below =
			link == &plan->lefttree ? gpf_batch_below(survey, plan, child_demand) : NULL;

		if (below)
		{
			*link = &below->scan.plan;
			link = &below->scan.plan.lefttree;
		}
		*link = gpf_place_nodes(survey, *link, child_demand);
	}
	return plan;
}
