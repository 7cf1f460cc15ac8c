/*
 * Hooks the executor, to swap each statement's plan for a batched copy. Cached plans never hold a
 * batch node or a model, so nothing has to invalidate them.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "jit/jit.h"
#include "tcop/pquery.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "pg/exec/query.h"
#include "pg/plan/plan.h"

static bool enable_batching = true;
static ExecutorStart_hook_type next_start;
static ExecutorRun_hook_type next_run;

static bool
is_opening_cursor(const PlannedStmt *statement)
{
	return ActivePortal && ActivePortal->name[0] != '\0' &&
		   list_member_ptr(ActivePortal->stmts, statement);
}

/* Such a function returns each row to the query that calls it before it fetches the next. */
static bool
is_lazy_sql_function(const QueryDesc *query, int eflags)
{
	return query->dest && query->dest->mydest == DestSQLFunction &&
		   (eflags & EXEC_FLAG_SKIP_TRIGGERS);
}

/*
 * The cost of batched calls is no reason to JIT-compile the query, which would not speed them up.
 */
static void
reconsider_jit(PlannedStmt *statement, Cost cost)
{
	if (cost <= jit_above_cost)
		statement->jitFlags = PGJIT_NONE;
	if (cost <= jit_optimize_above_cost)
		statement->jitFlags &= ~PGJIT_OPT3;
	if (cost <= jit_inline_above_cost)
		statement->jitFlags &= ~PGJIT_INLINE;
}

static Plan *
batch_tree(GpfRewrite *rewrite, const Plan *original, GpfConsumer consumer)
{
	Plan *tree = gpf_copy_tree(rewrite, original);

	gpf_move_calls_out_of_loops(rewrite, tree);
	return gpf_place_nodes(rewrite, tree, consumer);
}

static PlannedStmt *
batch_statement(const QueryDesc *query, int eflags)
{
	const PlannedStmt *original = query->plannedstmt;
	PlannedStmt *statement = palloc(sizeof(PlannedStmt));
	List *subplans = list_copy(original->subplans);
	GpfRewrite rewrite;

	*statement = *original;
	gpf_survey(&rewrite, statement, query->params, eflags);
	if (subplans == NIL && gpf_is_lookup(&rewrite, statement->planTree))
		return statement;

	bool is_cursor = is_opening_cursor(original);

	rewrite.pauses = is_cursor || is_lazy_sql_function(query, eflags);

	/* A subplan comes after those that it reads, so in this order the recursion stays shallow. */
	for (int id = 1; id <= list_length(subplans); id++)
		rewrite.all_effects |= gpf_subplan_effects(&rewrite, id);
	rewrite.all_effects |= gpf_tree_effects(&rewrite, statement->planTree);

	GpfConsumer client = {.extent = GPF_READS_AS_FETCHED,
						  .limit_id = GPF_NO_LIMIT,
						  .tracks_row = is_cursor,
						  .scans_backward = (eflags & EXEC_FLAG_BACKWARD) != 0,
						  .pauses = rewrite.pauses,
						  .n_processes = 1,
						  .n_siblings = 1,
						  .fraction = 1};

	statement->planTree = batch_tree(&rewrite, statement->planTree, client);

	/* In this order, it is known by then how each WITH query's scans are read. */
	for (int id = list_length(subplans); id >= 1; id--)
	{
		ListCell *cell = list_nth_cell(subplans, id - 1);

		if (lfirst(cell))
			lfirst(cell) = batch_tree(&rewrite, lfirst(cell), gpf_subplan_consumer(&rewrite, id));
	}
	statement->subplans = subplans;
	for (int i = 0; i < list_length(rewrite.batch_nodes); i++)
		gpf_carry_tuples(&rewrite, list_nth(rewrite.batch_nodes, i));
	if (rewrite.batched_cost > 0)
		reconsider_jit(statement, original->planTree->total_cost - rewrite.batched_cost);
	return statement;
}

static MemoryContext
create_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "gpuforest plan", ALLOCSET_DEFAULT_SIZES);
}

static void
start_executor(QueryDesc *query, int eflags)
{
	PlannedStmt *original = query->plannedstmt;
	MemoryContext context = NULL;

	/* A parallel worker gets its part of the plan from the leader, nodes and all. */
	if (IsParallelWorker())
		context = create_context();
	else if (enable_batching && gpf_depends_on_scoring(original->invalItems))
	{
		context = create_context();

		MemoryContext outer = MemoryContextSwitchTo(context);

		query->plannedstmt = batch_statement(query, eflags);
		MemoryContextSwitchTo(outer);
	}
	next_start(query, eflags);
	if (context)
		gpf_query_adopt(query, original, context);
}

#if PG_VERSION_NUM >= 180000
static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count)
{
	gpf_query_note_fetch(query, count);
	next_run(query, direction, count);
}
#else
static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once)
{
	gpf_query_note_fetch(query, count);
	next_run(query, direction, count, execute_once);
}
#endif

void
gpf_hooks_init(void)
{
	DefineCustomBoolVariable("gpuforest.enable_batching",
							 "Lets plans collect rows and score them in batches.", NULL,
							 &enable_batching, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	next_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	next_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorStart_hook = start_executor;
	ExecutorRun_hook = run_executor;
}
