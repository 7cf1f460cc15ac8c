/*
 * The batch node's side of the executor's interface: start, return a row, rescan, end.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pg/exec/state.h"

static List *
list_calls(const CustomScan *plan, int n_columns)
{
	List *calls = NIL;
	ListCell *cell;

	for_each_from (cell, plan->custom_scan_tlist, n_columns)
		calls = lappend(calls, lfirst_node(TargetEntry, cell)->expr);
	return calls;
}

/* WHERE CURRENT OF takes a scan's relation and the position in its slot, and so will take ours. */
static bool
pose_as_scan(GpfNodeState *state, const PlanState *child)
{
	if (!state->settings.tracks_row)
		return false;
	state->custom.ss.ss_currentRelation = ((const ScanState *) child)->ss_currentRelation;
	return state->custom.ss.ss_currentRelation != NULL;
}

static void
begin_node(CustomScanState *node, EState *estate, int eflags)
{
	GpfNodeState *state = (GpfNodeState *) node;
	const CustomScan *plan = (const CustomScan *) node->ss.ps.plan;
	GpfNodeSettings *settings = &state->settings;
	PlanState *child = ExecInitNode(outerPlan(plan), estate, eflags);
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	*settings = gpf_unpack_settings(plan->custom_private);
	outerPlanState(node) = child;
	state->calls = list_calls(plan, settings->n_columns);
	state->layout = (GpfChunkLayout){
		.held = gpf_describe_columns(slot->tts_tupleDescriptor, settings->used_above),
		.spare = gpf_describe_columns(
			slot->tts_tupleDescriptor,
			bms_difference(gpf_columns_in((Node *) state->calls), settings->used_above)),
		.n_calls = list_length(state->calls),
		.tracks_row = pose_as_scan(state, child)};
	state->can_scroll = (eflags & EXEC_FLAG_BACKWARD) != 0;
	state->feed = gpf_feed_create(child, !state->layout.tracks_row && !state->can_scroll);
	for (int i = 0; i < GPF_CHUNKS; i++)
		gpf_chunk_init(&state->chunks[i], &state->layout);
	ExecClearTuple(ExecStoreAllNullTuple(slot));

	/* The feed's rows may come in another kind of slot than the child's. */
	node->ss.ps.outeropsset = true;
	node->ss.ps.outeropsfixed = false;

	state->context =
		AllocSetContextCreate(estate->es_query_cxt, "gpuforest node", ALLOCSET_DEFAULT_SIZES);
	state->scorer =
		gpf_scorer_create(state->calls, &node->ss.ps, settings, state->context, &state->stats);
	state->settles_all = gpf_scorer_settles_all(state->scorer);
	state->is_one_score = state->settles_all && state->layout.n_calls == 1 &&
						  state->layout.held.count == 0 && !state->layout.tracks_row &&
						  !state->can_scroll && !node->ss.ps.qual && !node->ss.ps.ps_ProjInfo;
}

static inline void
restore_spares(GpfNodeState *state, const NullableDatum *kept, TupleTableSlot *slot)
{
	GpfColumns spare = state->layout.spare;

	if (kept)
		gpf_restore_columns(spare, kept, slot);
	else if (state->has_spares_set)
	{
		for (int i = 0; i < spare.count; i++)
			slot->tts_isnull[spare.items[i].index] = true;
	}
	state->has_spares_set = kept != NULL;
}

static inline void
store_results(GpfNodeState *state, const GpfTicket *tickets, bool is_scored, TupleTableSlot *slot)
{
	Datum *values = slot->tts_values + state->settings.n_columns;
	bool *nulls = slot->tts_isnull + state->settings.n_columns;

	if (is_scored && state->settles_all)
	{
		for (int i = 0; i < state->layout.n_calls; i++)
		{
			values[i] = tickets[i].value;
			nulls[i] = false;
		}
		return;
	}

	MemoryContext outer =
		MemoryContextSwitchTo(state->custom.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);

	gpf_scorer_redeem(state->scorer, tickets, values, nulls);
	MemoryContextSwitchTo(outer);
}

/* Overwrites the last row in place, unless someone has had the slot take a copy of it. */
static inline void
store_row(GpfNodeState *state, GpfChunk *chunk, TupleTableSlot *slot)
{
	const GpfChunkLayout *layout = &state->layout;
	MemoryContext scratch = state->custom.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	size_t index = chunk->next_row++;
	const NullableDatum *spares = chunk->spares[index];

	if (!scratch->isReset)
		MemoryContextReset(scratch);
	if (TTS_SHOULDFREE(slot))
		ExecClearTuple(slot);
	gpf_restore_columns(layout->held, chunk->held + index * layout->held.count, slot);
	restore_spares(state, spares, slot);
	store_results(state, chunk->tickets + index * layout->n_calls, !spares, slot);
	if (TTS_EMPTY(slot))
		ExecStoreVirtualTuple(slot);
	if (layout->tracks_row)
	{
		slot->tts_tid = chunk->positions[index];
		slot->tts_tableOid = RelationGetRelid(state->custom.ss.ss_currentRelation);
	}
}

/* ExecScan() is no use here: for a recheck it would not fetch from the child. */
static pg_noinline TupleTableSlot *
next_any_row(CustomScanState *node)
{
	GpfNodeState *state = (GpfNodeState *) node;
	PlanState *self = &node->ss.ps;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	if (unlikely(state->can_scroll))
		gpf_follow_direction(state);
	for (;;)
	{
		GpfChunk *chunk = &state->chunks[state->oldest];

		if (chunk->next_row == chunk->n_rows)
		{
			ExecClearTuple(slot);
			if (!(chunk = gpf_next_chunk(state)))
				return NULL;
		}
		store_row(state, chunk, slot);
		self->ps_ExprContext->ecxt_scantuple = slot;
		if (!self->qual || ExecQual(self->qual, self->ps_ExprContext))
			return self->ps_ProjInfo ? ExecProject(self->ps_ProjInfo) : slot;
		InstrCountFiltered1(self, 1);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Under an aggregate, one row usually differs from the last in nothing but a score. */
static TupleTableSlot *
next_row(CustomScanState *node)
{
	GpfNodeState *state = (GpfNodeState *) node;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	GpfChunk *chunk = &state->chunks[state->oldest];

	if (!state->is_one_score || chunk->next_row == chunk->n_rows ||
		chunk->spares[chunk->next_row] || state->has_spares_set || TTS_EMPTY(slot) ||
		TTS_SHOULDFREE(slot))
		return next_any_row(node);
	slot->tts_values[state->settings.n_columns] = chunk->tickets[chunk->next_row++].value;
	return slot;
}

static void
rescan_node(CustomScanState *node)
{
	GpfNodeState *state = (GpfNodeState *) node;

	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	gpf_restart_pipeline(state);
	gpf_feed_rescan(state->feed);
}

static void
end_node(CustomScanState *node)
{
	MemoryContextDelete(((GpfNodeState *) node)->context);
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {.CustomName = "GpuForest",
											   .BeginCustomScan = begin_node,
											   .ExecCustomScan = next_row,
											   .ReScanCustomScan = rescan_node,
											   .EndCustomScan = end_node,
											   .EstimateDSMCustomScan = gpf_estimate_dsm,
											   .InitializeDSMCustomScan = gpf_initialize_dsm,
											   .InitializeWorkerCustomScan = gpf_initialize_worker,
											   .ShutdownCustomScan = gpf_shutdown,
											   .ExplainCustomScan = gpf_explain_node};

static Node *
create_state(CustomScan *plan)
{
	GpfNodeState *state = (GpfNodeState *) newNode(sizeof(GpfNodeState), T_CustomScanState);

	state->custom.methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods gpf_node_methods = {.CustomName = "GpuForest",
											.CreateCustomScanState = create_state};
