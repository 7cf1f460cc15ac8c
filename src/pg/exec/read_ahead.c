/*
 * Reads the batch node's input ahead, as far as is safe and worthwhile, so that the device scores
 * one buffer's rows while the scan fills the next. Where it is neither, rows pass straight through.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "executor/executor.h"
#include "port/pg_bitutils.h"

#include "pg/exec/search.h"
#include "pg/exec/sending.h"
#include "pg/exec/state.h"

#define UNLIMITED PG_UINT64_MAX

/* For a consumer that wants every row, the first buffer is sized by the estimate, within these. */
#define LEAST_FIRST_ROWS 256
#define MOST_FIRST_ROWS 16384

/*
 * Any other may stop, and waste what was read ahead. So its buffers start at one row and grow to
 * a third of the rows read so far. Several are filled at once only when each is down to an eighth.
 */
#define BUFFERS_BEFORE_GROWTH 3
#define BUFFERS_BEFORE_OVERLAP 8

/*
 * Such a buffer is closed part-filled once the scan's filter has examined this many rows for it,
 * plus as many as for all earlier buffers. Only the heap feed can count the rows that are rejected.
 */
#define LEAST_SEARCH 1000

/* Roughly what the heap feed saves on a row that it takes along with others of the same page. */
#define PAGE_ROW_NS 35

/*
 * Fewer rows do not repay a batch. A scan that was shorter than this last time starts by passing
 * that many through.
 */
#define FEW_ROWS 16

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
	if (!state->query || state->settings.extent == GPF_MAY_STOP || !are_joins_committed(state))
		return false;
	return state->settings.extent == GPF_READS_ALL || gpf_query_rows_owed(state->query) == 0;
}

static uint64
bound_of(const LimitState *limit)
{
	return !limit || limit->noCount ? UNLIMITED : (uint64) limit->count + (uint64) limit->offset;
}

/* A Limit tells a sort below it how many rows to keep, but not through a custom node. */
static void
apply_limit(GpfNodeState *state)
{
	state->most_rows = bound_of(state->limit);
	if (state->limit)
		ExecSetTupleBound(state->most_rows > PG_INT64_MAX ? -1 : (int64) state->most_rows,
						  outerPlanState(state));
}

static uint32
first_rows(const GpfNodeState *state)
{
	/* Pages follow a buffer of rows. */
	if (gpf_insists_on_pages() && wants_every_row(state))
		return FEW_ROWS;
	return (uint32) Max(LEAST_FIRST_ROWS, Min(2 * state->settings.rows, MOST_FIRST_ROWS));
}

static void
start(GpfNodeState *state)
{
	gpf_prepare_node(state);
	apply_limit(state);
	state->is_started = true;
	state->buffer_rows = wants_every_row(state) ? first_rows(state) : 1;
}

/*
 * How many more of the child's rows are sure to be taken. Each row that the client's present FETCH
 * or a Limit still wants takes at least one, however many the node's quals go on to reject.
 */
static uint64
rows_owed(const GpfNodeState *state)
{
	GpfReadExtent extent = state->settings.output_extent;

	if (extent == GPF_MAY_STOP || state->n_buffers > 0 || !are_joins_committed(state))
		return 0;

	uint64 fetched = extent == GPF_READS_ALL ? 0 : gpf_query_rows_owed(state->query);

	if (fetched > 0 && extent != GPF_READS_AS_FETCHED)
		return 0;
	if (!state->custom.ss.ps.qual)
		return fetched;

	uint64 bound = bound_of(state->output_limit);
	uint64 rows = bound - Min(bound, state->rows_returned);

	if (fetched > 0)
		rows = Min(rows, fetched);

	/* Under a qual that few rows pass, a small number would be owed over and over. */
	return rows < FEW_ROWS ? 0 : rows;
}

static bool
can_risk_search(GpfNodeState *state)
{
	if (state->search_ns == GPF_NOT_ESTIMATED)
		state->search_ns = gpf_reads_pages(state) ? 0 : gpf_longest_search_ns(&state->custom.ss.ps);
	return gpf_can_risk_search(state->search_ns,
							   gpf_single_calls_ns - state->scan_began_ns + state->saved_ns,
							   state->was_rescanned);
}

/* How many rows may be read now, before they are asked for, with no effect that could be seen. */
static uint64
allowance(GpfNodeState *state)
{
	uint64 rows = state->most_rows - Min(state->most_rows, state->rows_read);

	/* A concurrently updated row is rechecked by running a copy of the plan on it alone. */
	if (!state->query || state->is_backward)
		return 0;
	if (wants_every_row(state) || (!state->settings.child_can_fail && can_risk_search(state)))
		return rows;
	return Min(rows, rows_owed(state));
}

ItemPointerData
gpf_scan_position(PlanState *child)
{
	if (IsA(child, IndexOnlyScanState))
		return ((IndexOnlyScanState *) child)->ioss_ScanDesc->xs_heaptid;
	return ((ScanState *) child)->ss_ScanTupleSlot->tts_tid;
}

/* Returns the time that it saves, mostly that of single calls for the rows that it scores. */
static double
add_rows(GpfNodeState *state, GpfRowBuffer *buffer, int count)
{
	uint32 first = buffer->n_rows;
	GpfAddedRows added = gpf_scorer_add_rows(
		state->scorer, buffer, count, buffer->results + (size_t) first * state->layout.n_calls);

	gpf_buffer_add_rows(buffer, state->feed, count, added.left);
	if (state->tracks_row)
	{
		Assert(count == 1);
		buffer->positions[first] = gpf_scan_position(outerPlanState(state));
	}
	if (added.may_raise && state->settings.child_can_fail)
		state->is_held_up = buffer->is_closed = true;
	if (state->feed->heap && count > 1)
		added.saved_ns += PAGE_ROW_NS * (count - pg_popcount32(added.left));
	return added.saved_ns;
}

/*
 * Only a scan that is read to its end without a pause is sent as pages. An idle cursor must not
 * keep pins, which hold up vacuum and a standby's replay.
 */
static bool
may_send_pages(const GpfNodeState *state)
{
	return wants_every_row(state) && state->most_rows == UNLIMITED && !state->is_exhausted;
}

/* Half its memory is for arrays and batches, and the rest for values that are copied. */
static bool
open_buffer(GpfNodeState *state, GpfRowBuffer *buffer)
{
	size_t row_bytes = gpf_buffer_row_bytes(&state->layout) + gpf_scorer_row_bytes(state->scorer);
	uint64 owed = Min(rows_owed(state), first_rows(state));
	uint64 rows = Min(allowance(state), Max(state->buffer_rows, owed));

	buffer->most_bytes = gpf_buffer_share(state);
	buffer->most_rows = (uint32) Min(rows, buffer->most_bytes / 2 / row_bytes);
	if (buffer->most_rows == 0)
		return false;
	if (!state->sender || !may_send_pages(state) || !gpf_open_pages(state->sender, buffer))
		buffer->most_rows = gpf_scorer_begin(state->scorer, buffer, buffer->most_rows);
	gpf_buffer_reserve(buffer);
	return true;
}

static void
grow_buffers(GpfNodeState *state)
{
	uint64 most = wants_every_row(state) ? UNLIMITED : state->rows_read / BUFFERS_BEFORE_GROWTH;

	state->buffer_rows = (uint32) Max(1, Min(2 * state->buffer_rows, most));
}

/* Both return the time that single calls would have taken. */
static double
fill_with_pages(GpfNodeState *state, GpfRowBuffer *buffer)
{
	double saved_ns = 0;

	while (!buffer->is_closed && !state->feed->is_exhausted && buffer->n_rows < buffer->most_rows)
		saved_ns += gpf_add_page(state->sender, buffer);
	return saved_ns;
}

static double
fill_with_rows(GpfNodeState *state, GpfRowBuffer *buffer)
{
	GpfFeed *feed = state->feed;
	size_t array_bytes = buffer->capacity * gpf_buffer_row_bytes(buffer->layout);
	uint64 search_end = wants_every_row(state) ? UNLIMITED : 2 * feed->n_examined + LEAST_SEARCH;
	double saved_ns = 0;

	while (!buffer->is_closed && !feed->is_exhausted)
	{
		int count = gpf_feed_fetch(feed, (int) (buffer->most_rows - buffer->n_rows));

		if (count > 0)
			saved_ns += add_rows(state, buffer, count);
		if (feed->n_examined > search_end && (buffer->n_rows > 0 || state->n_buffers > 0))
			state->is_held_up = buffer->is_closed = true;
		if (buffer->n_rows == buffer->most_rows ||
			(buffer->n_rows > 0 &&
			 (gpf_exceeds_credit(&state->idle, buffer, saved_ns) ||
			  array_bytes + buffer->batch_bytes + buffer->context->mem_allocated >
				  buffer->most_bytes)))
			buffer->is_closed = true;
	}
	return saved_ns;
}

static void
fill_buffer(GpfNodeState *state, GpfRowBuffer *buffer)
{
	gpf_feed_begin(state->feed);

	double saved_ns =
		buffer->pages ? fill_with_pages(state, buffer) : fill_with_rows(state, buffer);

	gpf_feed_end(state->feed);
	state->is_exhausted = state->feed->is_exhausted;
	if (may_send_pages(state))
		gpf_prepare_pages(state);
	if (state->sender)
		gpf_submit_and_choose(state->sender, buffer, may_send_pages(state));
	else
		gpf_scorer_submit(state->scorer);
	state->rows_read += buffer->n_rows;
	state->saved_ns += saved_ns;
	gpf_settle_credit(&state->idle, buffer, saved_ns);
	if (buffer->n_rows >= state->buffer_rows)
		grow_buffers(state);
}

static bool
should_read_further(GpfNodeState *state)
{
	if (state->is_exhausted || gpf_is_idle(&state->idle) || state->n_buffers == GPF_BUFFERS ||
		allowance(state) == 0)
		return false;
	if (state->n_buffers == 0)
		return true;

	uint64 rows = Max(state->buffer_rows, state->buffers[state->oldest].n_rows);

	return !state->is_held_up &&
		   (wants_every_row(state) || state->rows_read >= BUFFERS_BEFORE_OVERLAP * rows);
}

static void
drop_oldest_buffer(GpfNodeState *state)
{
	gpf_buffer_clear(&state->buffers[state->oldest]);
	state->oldest = (state->oldest + 1) % GPF_BUFFERS;
	if (--state->n_buffers == 0)
		state->is_held_up = false;
	gpf_charge_memory(state);
}

static void
drop_buffers(GpfNodeState *state)
{
	while (state->n_buffers > 0)
		drop_oldest_buffer(state);
}

static void
read_ahead(GpfNodeState *state)
{
	while (should_read_further(state) && gpf_acquire_resources(state))
	{
		GpfRowBuffer *buffer = &state->buffers[(state->oldest + state->n_buffers) % GPF_BUFFERS];

		if (!open_buffer(state, buffer))
			return;
		fill_buffer(state, buffer);
		if (buffer->n_rows > 0)
			state->n_buffers++;
		else
			gpf_buffer_clear(buffer);
		gpf_charge_memory(state);
	}
}

GpfRowBuffer *
gpf_next_buffer(GpfNodeState *state)
{
	if (!state->is_started)
		start(state);
	if (state->rows_to_pass > 0 && !state->is_exhausted)
		return NULL;
	if (state->n_buffers > 0)
		drop_oldest_buffer(state);
	else
		gpf_consider_waking(&state->idle);
	read_ahead(state);
	if (state->n_buffers > 0)
	{
		if (state->cutoffs)
			gpf_update_cutoffs(state->cutoffs, state->context, gpf_buffer_share(state));
		if (state->buffers[state->oldest].pages)
			gpf_collect_pages(state->sender, &state->buffers[state->oldest]);
		gpf_finish_results(gpf_scorer_calls(state->scorer), state->layout.n_calls,
						   &state->buffers[state->oldest], state->custom.ss.ps.ps_ExprContext);
		gpf_share_stats(state);
		return &state->buffers[state->oldest];
	}
	if (state->is_exhausted && !state->was_rescanned)
		gpf_release_resources(state);

	/* The allowance can grow with any row, as when a hash join builds its table. */
	state->rows_to_pass = state->is_exhausted		  ? 0
						  : allowance(state) == 0	  ? 1
						  : gpf_is_idle(&state->idle) ? state->idle.rows
													  : FEW_ROWS;
	gpf_begin_passing(&state->idle);
	return NULL;
}

/*
 * How far the child is ahead of the node. The end of its rows counts as a step. Tuples dropped from
 * a buffer of pages would be missed, but a scan that sends pages never turns back before its end.
 */
static uint64
steps_ahead(const GpfNodeState *state)
{
	uint64 steps = state->is_exhausted && state->n_buffers > 0 ? 1 : 0;

	for (int i = 0; i < GPF_BUFFERS; i++)
		steps += state->buffers[i].n_rows - state->buffers[i].next_row;
	return steps;
}

/* Only going forward does the node read ahead, so only then can it have steps to take back. */
void
gpf_follow_direction(GpfNodeState *state)
{
	bool is_backward = ScanDirectionIsBackward(state->custom.ss.ps.state->es_direction);

	if (is_backward == state->is_backward)
		return;
	Assert(is_backward || steps_ahead(state) == 0);
	for (uint64 steps = steps_ahead(state); steps > 0; steps--)
		ExecProcNode(outerPlanState(state));
	drop_buffers(state);
	state->is_backward = is_backward;
	state->is_exhausted = false;
	state->buffer_rows = 1;
}

void
gpf_restart_reading(GpfNodeState *state)
{
	/* The inner side of a nested loop would pay a batch's fixed cost over and over. */
	if (state->is_started)
	{
		state->was_rescanned = true;
		state->scan_began_ns = gpf_single_calls_ns;
		state->rows_to_pass = state->rows_read < FEW_ROWS ? FEW_ROWS : 0;
	}
	drop_buffers(state);
	state->is_started = state->is_backward = state->is_exhausted = false;
	state->rows_read = state->rows_returned = 0;
	state->saved_ns = 0;
	if (state->feed)
		state->feed->n_examined = 0;
	if (state->cutoffs)
		gpf_forget_top(state->cutoffs);

	/* Before the child's rescan, where a sort decides whether its last output will do. */
	gpf_prepare_node(state);
	apply_limit(state);
}
