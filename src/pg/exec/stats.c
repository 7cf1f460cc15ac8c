/*
 * What EXPLAIN shows of the batch node, added up over the processes of a parallel query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "miscadmin.h"
#include "storage/spin.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"

#include "pg/dispatch/workload.h"
#include "pg/exec/state.h"

typedef struct GpfSharedStats
{
	int n_processes; /* that are planned and allowed, with the leader */
	slock_t lock;
	GpfQueueStats stats;
} GpfSharedStats;

static void
move_stats(GpfSharedStats *shared, GpfQueueStats *from, GpfQueueStats *to)
{
	SpinLockAcquire(&shared->lock);
	for (int route = 0; route < GPF_ROUTES; route++)
		to->rows[route] += from->rows[route];
	to->in_copies += from->in_copies;
	to->in_place += from->in_place;
	to->batches += from->batches;
	to->wait_ms += from->wait_ms;
	*from = (GpfQueueStats){0};
	SpinLockRelease(&shared->lock);
}

void
gpf_share_stats(GpfNodeState *state)
{
	if (state->shared && IsParallelWorker())
		move_stats(state->shared, &state->stats, &state->shared->stats);
}

Size
gpf_estimate_dsm(CustomScanState *node, ParallelContext *parallel)
{
	return sizeof(GpfSharedStats);
}

/* This is also the leader's last chance to act before parallel workers take the free slots. */
void
gpf_initialize_dsm(CustomScanState *node, ParallelContext *parallel, void *memory)
{
	GpfNodeState *state = (GpfNodeState *) node;

	state->shared = memory;
	state->shared->stats = (GpfQueueStats){0};
	SpinLockInit(&state->shared->lock);
	state->shared->n_processes = Min(parallel->nworkers, max_parallel_workers) + 1;
	if (parallel->nworkers > 0)
		gpf_note_parallel_scoring(state->shared->n_processes);
	gpf_prepare_node(state);
	if (parallel->nworkers == 0 || !state->query || state->context || !gpf_acquire_resources(state))
		return;
	gpf_scorer_prepare_parallel(state->scorer);

	/* Every partition's node comes here, and the leader may never run this one. */
	gpf_release_resources(state);
}

void
gpf_initialize_worker(CustomScanState *node, shm_toc *toc, void *memory)
{
	GpfNodeState *state = (GpfNodeState *) node;

	state->shared = memory;
	gpf_note_parallel_scoring(state->shared->n_processes);
}

/* Called just before the shared memory goes. */
void
gpf_shutdown(CustomScanState *node)
{
	GpfNodeState *state = (GpfNodeState *) node;

	gpf_share_stats(state);
	if (state->shared && !IsParallelWorker())
		move_stats(state->shared, &state->shared->stats, &state->stats);
	state->shared = NULL;
}

static char *
join_words(const List *words)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach (cell, words)
		appendStringInfo(&text, "%s%s", text.len ? ", " : "", strVal(lfirst(cell)));
	return text.data;
}

static void
explain_models(GpfNodeState *state, List *ancestors, ExplainState *explain)
{
	List *context =
		set_deparse_context_plan(explain->deparse_cxt, state->custom.ss.ps.plan, ancestors);
	List *models = NIL;
	ListCell *cell;

	foreach (cell, state->calls)
	{
		Node *model = gpf_with_varno(linitial(lfirst_node(FuncExpr, cell)->args), INDEX_VAR);
		char *name = IsA(model, Const) && ((Const *) model)->consttype == TEXTOID &&
							 !((Const *) model)->constisnull
						 ? TextDatumGetCString(((Const *) model)->constvalue)
						 : deparse_expression(model, context, true, false);

		models = list_append_unique(models, makeString(name));
	}
	ExplainPropertyText("Model", join_words(models), explain);
}

/* For each loop, like the rows that a filter removes. */
static void
explain_top(const Instrumentation *counts, ExplainState *explain)
{
	if (counts && counts->nfiltered2 > 0)
		ExplainPropertyFloat("Rows Removed by Top N", NULL, counts->nfiltered2 / counts->nloops, 0,
							 explain);
}

static void
explain_work(const GpfQueueStats *stats, ExplainState *explain)
{
	static const char *const route_names[GPF_ROUTES] = {
		[GPF_ON_CPU] = "cpu", [GPF_ON_OWN_GPU] = "gpu", [GPF_ON_WORKER] = "gpu worker"};
	List *devices = NIL;
	uint64 rows = 0;

	for (int route = 0; route < GPF_ROUTES; route++)
	{
		rows += stats->rows[route];
		if (stats->rows[route] > 0)
			devices = lappend(devices, makeString(pstrdup(route_names[route])));
	}
	ExplainPropertyText("Device", devices ? join_words(devices) : "none", explain);
	ExplainPropertyUInteger("Rows Scored", NULL, rows, explain);
	if (explain->format != EXPLAIN_FORMAT_TEXT || list_length(devices) > 1)
		ExplainPropertyUInteger("Rows on GPU", NULL, rows - stats->rows[GPF_ON_CPU], explain);
	if (explain->format != EXPLAIN_FORMAT_TEXT || stats->in_copies > 0)
		ExplainPropertyUInteger("Rows in Copied Pages", NULL, stats->in_copies, explain);
	if (explain->format != EXPLAIN_FORMAT_TEXT || stats->in_place > 0)
		ExplainPropertyUInteger("Rows in Pages in Place", NULL, stats->in_place, explain);
	ExplainPropertyUInteger("Batches", NULL, stats->batches, explain);
	if (explain->timing || explain->summary)
		ExplainPropertyFloat("Device Wait", "ms", stats->wait_ms, 3, explain);
}

void
gpf_explain_node(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	GpfNodeState *state = (GpfNodeState *) node;

	explain_models(state, ancestors, explain);
	if (explain->verbose)
		ExplainPropertyText("Feed",
							gpf_reads_pages(state) ? "pages"
							: state->carried	   ? "tuples"
												   : "rows",
							explain);
	if (!explain->analyze)
		return;
	explain_top(node->ss.ps.instrument, explain);
	explain_work(&state->stats, explain);
}
