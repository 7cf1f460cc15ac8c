/*
 * The batch node's side of the executor's interface: start, return a row, rescan, end.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/tlist.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pg/exec/state.h"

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

	state->settings = gpf_unpack_settings(plan->custom_private);
	state->calls =
		list_copy_tail(get_tlist_exprs(plan->custom_scan_tlist, true), state->settings.n_columns);
	if (state->settings.carries_tuples)
	{
		state->carried = gpf_start_carrying(node, eflags);
		state->calls = (List *) gpf_with_varno((Node *) state->calls, OUTER_VAR);
	}
	else
		outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
	state->can_scroll = (eflags & EXEC_FLAG_BACKWARD) != 0;
	state->tracks_row = pose_as_scan(state, outerPlanState(node));
	state->most_rows = PG_UINT64_MAX;
	state->scan_began_ns = gpf_single_calls_ns;
	ExecClearTuple(ExecStoreAllNullTuple(node->ss.ss_ScanTupleSlot));

	/* The feed's rows may come in another kind of slot than the child's. */
	node->ss.ps.outeropsset = true;
	node->ss.ps.outeropsfixed = false;
}

static inline void
store_features(GpfNodeState *state, const GpfRowBuffer *buffer, size_t row, TupleTableSlot *slot)
{
	GpfColumns features = state->layout.features;
	const NullableDatum *kept = buffer->features[row];

	if (kept && buffer->pages)
		gpf_restore_features(buffer, row, slot);
	else if (kept)
		gpf_restore_columns(features, kept, slot);
	else if (state->has_features_set)
	{
		for (int i = 0; i < features.count; i++)
			slot->tts_isnull[features.items[i].index] = true;
	}
	state->has_features_set = kept != NULL;
}

static inline void
store_results(GpfNodeState *state, const GpfCallResult *results, TupleTableSlot *slot)
{
	Datum *values = slot->tts_values + state->settings.n_columns;
	bool *nulls = slot->tts_isnull + state->settings.n_columns;

	if (state->finishes_all)
	{
		for (int i = 0; i < state->layout.n_calls; i++)
		{
			values[i] = results[i].value;
			nulls[i] = results[i].call == NULL;
		}
		return;
	}

	MemoryContext outer =
		MemoryContextSwitchTo(state->custom.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);

	gpf_result_values(gpf_scorer_calls(state->scorer), state->layout.n_calls, results, values,
					  nulls);
	MemoryContextSwitchTo(outer);
}

static inline void
store_buffered_row(GpfNodeState *state, GpfRowBuffer *buffer, TupleTableSlot *slot)
{
	const GpfBufferLayout *layout = &state->layout;
	size_t row = buffer->next_row++;

	if (layout->kept.count > 0 && (buffer->pages || layout->copies_tuples))
		gpf_restore_kept(buffer, row, slot);
	else
		gpf_restore_columns(layout->kept, buffer->kept + row * layout->kept.count, slot);
	store_features(state, buffer, row, slot);
	store_results(state, buffer->results + row * layout->n_calls, slot);
	if (state->tracks_row)
		slot->tts_tid = buffer->positions[row];
}

static inline void
pass_columns(GpfColumns columns, TupleTableSlot *from, TupleTableSlot *to)
{
	if (columns.count > 0)
		slot_getsomeattrs(from, columns.items[columns.count - 1].index + 1);
	for (int i = 0; i < columns.count; i++)
	{
		to->tts_values[columns.items[i].index] = from->tts_values[columns.items[i].index];
		to->tts_isnull[columns.items[i].index] = from->tts_isnull[columns.items[i].index];
	}
}

/* Passes the child's next row on with no results, which leaves it to single calls. */
static bool
store_passed_row(GpfNodeState *state, TupleTableSlot *slot)
{
	TupleTableSlot *row = ExecProcNode(outerPlanState(state));

	Assert(state->n_buffers == 0 && !state->is_exhausted);
	if (TupIsNull(row))
	{
		state->is_exhausted = true;
		state->rows_to_pass = 0;
		return false;
	}
	state->rows_to_pass--;
	state->rows_read++;
	if (state->carried)
		gpf_unpack_row(state->carried, row, slot);
	else
	{
		pass_columns(state->layout.features, row, slot);
		pass_columns(state->layout.kept, row, slot);
	}
	state->has_features_set = true;
	for (int i = 0; i < state->layout.n_calls; i++)
		slot->tts_isnull[state->settings.n_columns + i] = true;
	if (state->tracks_row)
		slot->tts_tid = gpf_scan_position(outerPlanState(state));
	return true;
}

typedef enum NextRow
{
	NO_ROW,
	ROW_WAS_PASSED,
	ROW_IS_BUFFERED /* in the oldest buffer */
} NextRow;

/* Once the oldest buffer has no rows left. */
static pg_noinline NextRow
read_further(GpfNodeState *state, TupleTableSlot *slot)
{
	while (!state->is_started || state->rows_to_pass == 0 || !store_passed_row(state, slot))
	{
		if (gpf_next_buffer(state))
		{
			if (state->carried)
				gpf_forget_unpacked(state->carried);
			return ROW_IS_BUFFERED;
		}
		if (state->is_exhausted)
			return NO_ROW;
	}
	return ROW_WAS_PASSED;
}

/* Overwrites the last row in place, unless someone has had the slot take a copy of it. */
static inline bool
store_next_row(GpfNodeState *state, TupleTableSlot *slot)
{
	MemoryContext scratch = state->custom.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	GpfRowBuffer *buffer = &state->buffers[state->oldest];
	NextRow next = ROW_IS_BUFFERED;

	if (unlikely(!scratch->isReset))
		MemoryContextReset(scratch);
	if (unlikely(TTS_SHOULDFREE(slot)))
		ExecClearTuple(slot);
	if (unlikely(buffer->next_row == buffer->n_rows))
	{
		next = read_further(state, slot);
		buffer = &state->buffers[state->oldest];
	}
	if (next == NO_ROW)
		return false;
	if (next == ROW_IS_BUFFERED)
		store_buffered_row(state, buffer, slot);
	if (TTS_EMPTY(slot))
		ExecStoreVirtualTuple(slot);
	if (state->tracks_row)
		slot->tts_tableOid = RelationGetRelid(state->custom.ss.ss_currentRelation);
	return true;
}

static inline bool
store_useful_row(GpfNodeState *state, TupleTableSlot *slot)
{
	if (state->cutoffs)
		gpf_drop_rows(state->cutoffs, &state->buffers[state->oldest]);
	return store_next_row(state, slot);
}

static inline TupleTableSlot *
project_row(GpfNodeState *state, TupleTableSlot *slot)
{
	state->rows_returned++;
	if (state->custom.ss.ps.ps_ProjInfo)
		slot = ExecProject(state->custom.ss.ps.ps_ProjInfo);
	if (state->cutoffs)
		gpf_note_returned_row(state->cutoffs, slot);
	return slot;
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
	while (store_useful_row(state, slot))
	{
		self->ps_ExprContext->ecxt_scantuple = slot;
		if (!self->qual || ExecQual(self->qual, self->ps_ExprContext))
			return project_row(state, slot);
		InstrCountFiltered1(self, 1);
		CHECK_FOR_INTERRUPTS();
	}
	ExecClearTuple(slot);
	return NULL;
}

/* Under an aggregate, one row usually differs from the last in nothing but a score. */
static TupleTableSlot *
next_row(CustomScanState *node)
{
	GpfNodeState *state = (GpfNodeState *) node;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	GpfRowBuffer *buffer = &state->buffers[state->oldest];
	int column = state->settings.n_columns;

	if (!state->gives_only_score || buffer->next_row == buffer->n_rows ||
		!buffer->results[buffer->next_row].call || slot->tts_isnull[column] || TTS_EMPTY(slot) ||
		TTS_SHOULDFREE(slot))
		return next_any_row(node);
	slot->tts_values[column] = buffer->results[buffer->next_row++].value;
	return slot;
}

static void
rescan_node(CustomScanState *node)
{
	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	gpf_restart_reading((GpfNodeState *) node);

	/* A child with changed parameters is rescanned when it is next read. */
	if (!outerPlanState(node)->chgParam)
		ExecReScan(outerPlanState(node));
}

static void
end_node(CustomScanState *node)
{
	gpf_release_resources((GpfNodeState *) node);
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
