/*
 * Reads the batch node's input ahead, as far as is safe and worthwhile, so that the device scores
 * one chunk of rows while the scan fills the next.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "executor/executor.h"

#include "pg/exec/query.h"
#include "pg/exec/state.h"

#define UNLIMITED PG_UINT64_MAX

/* For a consumer that wants every row, the first chunk is sized by the estimate, within these. */
#define LEAST_FIRST_ROWS 256
#define MOST_FIRST_ROWS 16384

/* For any other, chunks start at one row and double, and overlap only after this many. */
#define CHUNKS_BEFORE_OVERLAP 8

/* Short, so that the feed's prefetches are spread among the copies. */
#define RUN_ROWS 8

static bool
are_joins_committed(const GpfNodeState *state)
{
	ListCell *cell;

	foreach (cell, state->hash_joins)
	{
		const HashJoinState *join = lfirst(cell);

		if (!join || !join->hj_HashTable)
			return false;
	}
	return true;
}

static bool
wants_every_row(const GpfNodeState *state)
{
	if (state->settings.extent == GPF_MAY_STOP || !are_joins_committed(state))
		return false;
	return state->settings.extent == GPF_READS_ALL ||
		   gpf_query_rows_owed(state->custom.ss.ps.state) == 0;
}

/* A Limit tells a sort below it how many rows to keep, but not through a custom node. */
static void
apply_limit(GpfNodeState *state)
{
	PlanState *node = &state->custom.ss.ps;
	int id = state->settings.limit_id;
	const LimitState *limit =
		id == GPF_NO_LIMIT ? NULL : castNode(LimitState, gpf_query_find_node(node->state, id));

	state->most_rows = UNLIMITED;
	if (!limit)
		return;
	if (!limit->noCount)
		state->most_rows = (uint64) limit->count + (uint64) limit->offset;
	ExecSetTupleBound(state->most_rows > PG_INT64_MAX ? -1 : (int64) state->most_rows,
					  outerPlanState(node));
}

static void
bind_once(GpfNodeState *state)
{
	MemoryContext outer = MemoryContextSwitchTo(state->context);
	ListCell *cell;

	foreach (cell, state->settings.hash_join_ids)
		state->hash_joins = lappend(
			state->hash_joins, gpf_query_find_node(state->custom.ss.ps.state, lfirst_int(cell)));
	MemoryContextSwitchTo(outer);
	gpf_feed_want(state->feed,
				  bms_union(state->settings.used_above, gpf_scorer_bind(state->scorer)));
	state->is_bound = true;
}

static void
start(GpfNodeState *state)
{
	apply_limit(state);
	state->settings.query_rows = Min(state->settings.query_rows, (double) state->most_rows);
	if (!state->is_bound)
		bind_once(state);
	state->is_started = true;
	state->chunk_rows = 1;
	if (wants_every_row(state))
		state->chunk_rows =
			(uint32) Max(LEAST_FIRST_ROWS, Min(2 * state->settings.rows, MOST_FIRST_ROWS));
}

/* How many rows may be read early now. With 0, one row is read, and left to the ordinary calls. */
static uint64
allowance(const GpfNodeState *state)
{
	const EState *estate = state->custom.ss.ps.state;
	uint64 rows = state->most_rows - Min(state->most_rows, state->rows_read);

	/* A concurrently updated row is rechecked by running a copy of the plan on it alone. */
	if (estate->es_epq_active || state->is_backward)
		return 0;
	if (!state->settings.child_can_fail || wants_every_row(state))
		return rows;
	if (state->settings.extent == GPF_READS_AS_FETCHED && state->n_chunks == 0)
		return Min(rows, gpf_query_rows_owed(estate));
	return 0;
}

static ItemPointerData
scan_position(PlanState *child)
{
	if (IsA(child, IndexOnlyScanState))
		return ((IndexOnlyScanState *) child)->ioss_ScanDesc->xs_heaptid;
	return ((ScanState *) child)->ss_ScanTupleSlot->tts_tid;
}

static NullableDatum *
keep_spares(GpfNodeState *state, GpfChunk *chunk, const TupleTableSlot *row)
{
	GpfColumns spare = state->layout.spare;
	NullableDatum *kept =
		MemoryContextAlloc(chunk->shipment.context, sizeof(NullableDatum) * spare.count);

	gpf_feed_complete(state->feed);
	gpf_chunk_keep(chunk, spare, row, kept);
	return kept;
}

static inline void
add_row(GpfNodeState *state, GpfChunk *chunk, TupleTableSlot *row, bool scores)
{
	const GpfChunkLayout *layout = &state->layout;
	size_t index = chunk->n_rows++;
	GpfTicket *tickets = chunk->tickets + index * layout->n_calls;
	GpfVerdict verdict = GPF_MAY_RAISE;

	if (scores)
		verdict = gpf_scorer_add_row(state->scorer, row, &chunk->shipment, tickets);
	else
		memset(tickets, 0, sizeof(GpfTicket) * layout->n_calls);
	chunk->spares[index] = verdict == GPF_SCORED ? NULL : keep_spares(state, chunk, row);
	if (layout->held.count > 0)
		gpf_chunk_keep(chunk, layout->held, row, chunk->held + index * layout->held.count);
	if (layout->tracks_row)
		chunk->positions[index] = scan_position(outerPlanState(state));

	/* This row's error, if it has one, must come before any that the child has in store. */
	if (verdict == GPF_MAY_RAISE && state->settings.child_can_fail)
		state->is_held_up = chunk->shipment.is_full = true;
}

/* When nothing of a row is kept but its score, the rest of a page can be taken in short runs. */
static void
add_runs(GpfNodeState *state, GpfChunk *chunk)
{
	GpfShipment *shipment = &chunk->shipment;
	Datum arrays[RUN_ROWS];
	int added;

	do
	{
		int count = gpf_feed_peek(state->feed, arrays, (int) Min(RUN_ROWS, shipment->room));
		GpfTicket *tickets = chunk->tickets + (size_t) chunk->n_rows * state->layout.n_calls;

		added = gpf_scorer_add_arrays(state->scorer, arrays, count, shipment, tickets);
		gpf_feed_skip(state->feed, added);
		for (int i = 0; i < added; i++)
			chunk->spares[chunk->n_rows + i] = NULL;
		chunk->n_rows += added;
		shipment->room -= added;
	} while (added == RUN_ROWS);
}

static void
fill_chunk(GpfNodeState *state, GpfChunk *chunk, uint64 allowed)
{
	MemoryContext outer = MemoryContextSwitchTo(state->context);
	GpfShipment *shipment = &chunk->shipment;
	bool keeps_nothing = state->layout.held.count == 0 && gpf_feed_is_by_page(state->feed);

	shipment->room = gpf_chunk_reserve(chunk, (uint32) Max(1, Min(allowed, state->chunk_rows)));
	MemoryContextSwitchTo(outer);
	gpf_feed_begin(state->feed);
	while (shipment->room > 0 && !gpf_chunk_is_full(chunk))
	{
		TupleTableSlot *row = gpf_feed_next(state->feed);

		if (!row)
		{
			state->is_exhausted = true;
			break;
		}
		add_row(state, chunk, row, allowed > 0);
		shipment->room--;
		if (keeps_nothing && gpf_scorer_takes_arrays(state->scorer))
			add_runs(state, chunk);
	}
	gpf_feed_end(state->feed);
	gpf_scorer_send(state->scorer);
	state->rows_read += chunk->n_rows;
	if (chunk->n_rows == state->chunk_rows)
		state->chunk_rows *= 2;
}

static bool
should_read_further(const GpfNodeState *state)
{
	if (state->is_exhausted || state->n_chunks == GPF_CHUNKS)
		return false;
	if (state->n_chunks == 0)
		return true;
	return !state->is_held_up && allowance(state) > 0 &&
		   (wants_every_row(state) ||
			state->rows_read >= (uint64) CHUNKS_BEFORE_OVERLAP * state->chunk_rows);
}

static void
release_chunks(GpfNodeState *state)
{
	for (int i = 0; i < GPF_CHUNKS; i++)
		gpf_chunk_release(&state->chunks[i]);
	state->n_chunks = 0;
}

GpfChunk *
gpf_next_chunk(GpfNodeState *state)
{
	if (!state->is_started)
		start(state);
	if (state->n_chunks > 0)
	{
		gpf_chunk_clear(&state->chunks[state->oldest]);
		state->oldest = (state->oldest + 1) % GPF_CHUNKS;
		state->n_chunks--;
	}
	if (state->n_chunks == 0)
		state->is_held_up = false;
	while (should_read_further(state))
	{
		GpfChunk *chunk = &state->chunks[(state->oldest + state->n_chunks) % GPF_CHUNKS];

		fill_chunk(state, chunk, allowance(state));
		if (chunk->n_rows > 0)
			state->n_chunks++;
	}

	/* A query over many partitions has a node for each, so a finished one keeps nothing. */
	if (state->n_chunks == 0)
	{
		release_chunks(state);
		return NULL;
	}

	GpfChunk *next = &state->chunks[state->oldest];

	gpf_chunk_wait(next);
	gpf_scorer_settle(state->scorer, next->tickets, next->n_rows);
	gpf_share_stats(state);
	return next;
}

/* How far the child is ahead of the node. The end of its rows counts as a step. */
static uint64
steps_ahead(const GpfNodeState *state)
{
	uint64 steps = state->is_exhausted && state->n_chunks > 0 ? 1 : 0;

	for (int i = 0; i < GPF_CHUNKS; i++)
		steps += state->chunks[i].n_rows - state->chunks[i].next_row;
	return steps;
}

/* Only going forward does the node read ahead, so only then can it have steps to take back. */
void
gpf_follow_direction(GpfNodeState *state)
{
	bool is_backward = ScanDirectionIsBackward(state->custom.ss.ps.state->es_direction);

	if (is_backward == state->is_backward)
		return;
	for (uint64 steps = steps_ahead(state); steps > 0; steps--)
		gpf_feed_next(state->feed);
	release_chunks(state);
	state->is_backward = is_backward;
	state->is_exhausted = false;
	state->chunk_rows = 1;
}

void
gpf_restart_pipeline(GpfNodeState *state)
{
	release_chunks(state);
	state->is_started = state->is_backward = state->is_exhausted = false;
	state->rows_read = 0;

	/* Before the child's rescan, where a sort decides whether its last output will do. */
	apply_limit(state);
}
