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
may_have_work(const PlannedStmt *statement)
{
	return enable_batching && gpf_depends_on_scoring(statement->invalItems) &&
		   (statement->subplans != NIL || !gpf_is_lookup(statement->planTree));
}

static bool
is_opening_cursor(const PlannedStmt *statement)
{
	return ActivePortal && ActivePortal->name[0] != '\0' &&
		   list_member_ptr(ActivePortal->stmts, statement);
}

/* The calls' costs are no reason to compile the query: no compiled code will run them. */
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
batch_tree(GpfSurvey *survey, Plan *tree, GpfDemand demand)
{
	gpf_hoist_calls(survey, tree);
	return gpf_place_nodes(survey, tree, demand);
}

static PlannedStmt *
batch_statement(const PlannedStmt *original, int eflags)
{
	PlannedStmt *statement = palloc(sizeof(PlannedStmt));
	GpfDemand at_top = {.extent = GPF_READS_AS_FETCHED,
						.limit_id = GPF_NO_LIMIT,
						.scrolls = (eflags & EXEC_FLAG_BACKWARD) != 0,
						.tracks_row = is_opening_cursor(original),
						.n_processes = 1,
						.n_siblings = 1,
						.fraction = 1};
	GpfSurvey survey;

	*statement = *original;
	statement->planTree = copyObject(original->planTree);
	statement->subplans = copyObject(original->subplans);
	gpf_survey(statement, &survey);
	statement->planTree = batch_tree(&survey, statement->planTree, at_top);

	/* Last first: a subquery follows those it reads, and is judged by them as they were. */
	for (int i = list_length(statement->subplans) - 1; i >= 0; i--)
	{
		ListCell *cell = list_nth_cell(statement->subplans, i);

		if (lfirst(cell))
			lfirst(cell) = batch_tree(&survey, lfirst(cell), gpf_subplan_demand(&survey, i + 1));
	}
	if (survey.batched_cost > 0)
		reconsider_jit(statement, original->planTree->total_cost - survey.batched_cost);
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
	else if (may_have_work(original))
	{
		context = create_context();

		MemoryContext outer = MemoryContextSwitchTo(context);

		query->plannedstmt = batch_statement(original, eflags);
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
