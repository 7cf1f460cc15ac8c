/*
 * What a batch node sets up, as late as it can, and gives back as soon as it can: a query over many
 * partitions has a node for each, of which few may ever run, and those one after another.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "utils/memutils.h"

#include "pg/exec/heap_feed.h"
#include "pg/exec/state.h"

/* A node's share of the budget goes in equal parts to each of its buffers and to its bindings. */
#define PARTS (GPF_BUFFERS + 1)

/* With less than this for a part, batches would be too small to repay their upkeep. */
#define LEAST_PART_BYTES 8192

#define CONTEXT_SIZES 0, ALLOCSET_SMALL_INITSIZE, GPF_MOST_BLOCK_BYTES

static GpfBufferLayout
choose_layout(const GpfNodeState *state)
{
	TupleDesc descriptor = state->custom.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	Bitmapset *kept = bms_copy(state->settings.used_above);
	ListCell *call;
	ListCell *argument;

	/* With the other arguments in place, a call that is null for want of one needs no features. */
	foreach (call, state->calls)
	{
		foreach (argument, lfirst_node(FuncExpr, call)->args)
		{
			if (foreach_current_index(argument) != GPF_FEATURES_ARG)
				kept = bms_join(kept, gpf_columns_in(lfirst(argument)));
		}
	}

	GpfColumns columns = gpf_describe_columns(descriptor, kept);
	bool copies_tuples =
		gpf_reads_pages(state) && gpf_is_worth_keeping_tuples(outerPlanState(state), columns);

	return (GpfBufferLayout){
		.kept = columns,
		.copies_tuples = copies_tuples,
		.n_kept = copies_tuples ? 1 : columns.count,
		.features = gpf_describe_columns(
			descriptor, bms_difference(gpf_columns_in((Node *) state->calls), kept)),
		.n_calls = list_length(state->calls),
		.tracks_row = state->tracks_row};
}

static LimitState *
find_limit(const GpfNodeState *state, int id)
{
	if (!state->query || id == GPF_NO_LIMIT)
		return NULL;
	return castNode(LimitState, gpf_query_node(state->query, id));
}

void
gpf_prepare_node(GpfNodeState *state)
{
	EState *estate = state->custom.ss.ps.state;
	ListCell *cell;

	if (state->is_prepared)
		return;

	MemoryContext outer = MemoryContextSwitchTo(estate->es_query_cxt);

	state->query = gpf_find_query(estate);
	if (state->query)
		gpf_query_note_node(state->query, &state->custom.ss.ps);
	state->layout = choose_layout(state);
	if (state->carried)
		gpf_prepare_unpacking(state->carried, bms_union(state->settings.used_above,
														gpf_columns_in((Node *) state->calls)));
	state->limit = find_limit(state, state->settings.limit_id);
	state->output_limit = find_limit(state, state->settings.output_limit_id);
	foreach (cell, state->query ? state->settings.hash_join_ids : NIL)
		state->hash_joins =
			lappend(state->hash_joins, gpf_query_node(state->query, lfirst_int(cell)));
	gpf_idle_init(&state->idle, state->calls);
	state->search_ns = GPF_NOT_ESTIMATED;
	state->is_prepared = true;
	MemoryContextSwitchTo(outer);
}

bool
gpf_reads_pages(const GpfNodeState *state)
{
	return !state->tracks_row && !state->can_scroll && gpf_can_read_pages(outerPlanState(state));
}

size_t
gpf_buffer_share(GpfNodeState *state)
{
	return gpf_budget_share(gpf_query_concurrent_nodes(state->query) * PARTS);
}

static const SortState *
sort_above(const GpfNodeState *state)
{
	int id = state->settings.sort_id;

	return id == GPF_NO_SORT ? NULL : castNode(SortState, gpf_query_node(state->query, id));
}

static void
create_scorer(GpfNodeState *state)
{
	PlanState *node = &state->custom.ss.ps;

	state->scorer = gpf_scorer_create(state->calls, node, state->query,
									  Min(state->settings.query_rows, (double) state->most_rows),
									  &state->stats);
	state->cutoffs = gpf_cutoffs_create(node, state->settings.n_columns, sort_above(state));
	state->finishes_all = gpf_finishes_all(gpf_scorer_calls(state->scorer), state->layout.n_calls);
	state->gives_only_score = state->finishes_all && state->layout.n_calls == 1 &&
							  state->layout.kept.count == 0 && !state->tracks_row &&
							  !state->can_scroll && !node->qual && !node->ps_ProjInfo;
}

static void
bind_and_connect(GpfNodeState *state, size_t most_bytes)
{
	Bitmapset *evaluated;

	/* The scorer measures its context against most_bytes, so nothing else may be in it. */
	MemoryContextSwitchTo(
		AllocSetContextCreate(state->context, "gpuforest bindings", CONTEXT_SIZES));
	gpf_scorer_bind(state->scorer, most_bytes);
	MemoryContextSwitchTo(state->context);

	Bitmapset *wanted = gpf_scorer_columns(state->scorer, &evaluated);

	/* A child that can fail must not get ahead of a row whose call may. */
	bool goes_singly = state->settings.child_can_fail || state->tracks_row;

	wanted = bms_add_members(wanted, state->settings.used_above);
	state->feed = gpf_feed_create(
		&state->custom.ss.ps, (GpfFeedSource){gpf_reads_pages(state), state->carried},
		goes_singly ? 1 : gpf_scorer_most_at_once(state->scorer), wanted, evaluated);
	gpf_scorer_connect(state->scorer, state->feed);
	if (state->layout.copies_tuples)
		state->layout.kept_in_tuple =
			gpf_kept_tuples_create(outerPlanState(state), state->layout.kept);
}

/* Which of a page's rows may raise an error is known too late to keep a child that can fail back.
 */
void
gpf_prepare_pages(GpfNodeState *state)
{
	GpfBufferLayout *layout = &state->layout;

	if (state->has_considered_pages || !state->feed->heap || state->settings.child_can_fail)
		return;

	MemoryContext outer = MemoryContextSwitchTo(state->context);

	state->has_considered_pages = true;
	state->sender = gpf_page_sender_create(state->scorer, state->feed, layout, state->cutoffs);
	if (state->sender && !layout->copies_tuples)
		layout->kept_in_tuple = gpf_kept_tuples_create(outerPlanState(state), layout->kept);
	if (state->sender)
		layout->features_in_tuple = gpf_kept_tuples_create(outerPlanState(state), layout->features);
	MemoryContextSwitchTo(outer);
}

bool
gpf_acquire_resources(GpfNodeState *state)
{
	EState *estate = state->custom.ss.ps.state;

	if (state->context)
		return true;

	size_t share = gpf_buffer_share(state);

	if (share < LEAST_PART_BYTES)
		return false;

	MemoryContext outer = MemoryContextSwitchTo(estate->es_query_cxt);
	int jit_flags = estate->es_jit_flags;

	/* Compiled now, each node's few expressions would be a module of their own. */
	estate->es_jit_flags = PGJIT_NONE;
	if (!state->scorer)
		create_scorer(state);
	state->context = AllocSetContextCreate(estate->es_query_cxt, "gpuforest node", CONTEXT_SIZES);
	gpf_open_account(&state->account, state->context);
	bind_and_connect(state, share);
	for (int i = 0; i < GPF_BUFFERS; i++)
		gpf_buffer_init(&state->buffers[i], &state->layout);
	estate->es_jit_flags = jit_flags;
	MemoryContextSwitchTo(outer);
	gpf_charge_memory(state);
	return true;
}

/* Deleting the context closes the queues' batches and the account. */
void
gpf_release_resources(GpfNodeState *state)
{
	if (!state->context)
		return;
	if (state->cutoffs)
		gpf_forget_top(state->cutoffs);
	for (int i = 0; i < GPF_BUFFERS; i++)
		if (state->buffers[i].pins)
			gpf_unpin_all(state->buffers[i].pins);
	MemoryContextDelete(state->context);
	state->context = NULL;
	state->feed = NULL;
	state->sender = NULL;
	state->has_considered_pages = false;
	state->n_buffers = 0;
	memset(state->buffers, 0, sizeof(state->buffers));
}

void
gpf_charge_memory(GpfNodeState *state)
{
	size_t bytes = MemoryContextMemAllocated(state->context, true);

	for (int i = 0; i < GPF_BUFFERS; i++)
		bytes += state->buffers[i].batch_bytes;
	gpf_set_account(&state->account, bytes);
}
