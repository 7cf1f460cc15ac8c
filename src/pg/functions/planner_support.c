/*
 * The planner's support function for scoring calls.
 *
 * Its first job is to exist: the planner calls it, which loads this library, in time for the
 * executor's hook to batch a connection's very first query. It also notes the functions' OIDs, so
 * that the hook can pass over other plans at a glance, and gives each call its model's cost.
 */
#include "postgres.h"

#include "nodes/plannodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "device/cost.h"
#include "pg/citus/citus.h"
#include "pg/functions/scoring.h"

/* From this many operators up, the planner puts off a select-list call until after a sort. */
#define LEAST_OPERATORS 11.0

/* For a model that is not known until the query runs. */
#define TYPICAL_SCORE_OPERATORS 100.0
#define TYPICAL_CONTRIBUTION_OPERATORS 10000.0

PG_FUNCTION_INFO_V1(gpuforest_support);

static List *planned_oids;
static List *planned_hashes; /* how a plan names the same functions among its dependencies */

static void
note_function(Oid oid)
{
	if (gpf_was_planned(oid))
		return;

	int hash = (int) GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(oid));
	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);

	planned_hashes = lappend_int(planned_hashes, hash);
	planned_oids = lappend_oid(planned_oids, oid);
	MemoryContextSwitchTo(outer);
}

bool
gpf_was_planned(Oid function)
{
	return list_member_oid(planned_oids, function);
}

bool
gpf_depends_on_scoring(const List *inval_items)
{
	ListCell *cell;

	foreach (cell, inval_items)
	{
		const PlanInvalItem *item = lfirst(cell);

		if (item->cacheId == PROCOID && list_member_int(planned_hashes, (int) item->hashValue))
			return true;
	}
	return false;
}

/* Zero if there is no such model for this user. */
static double
model_operators(const GpfFunction *function, Datum name)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "gpuforest cost", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	const GpfModel *model = gpf_open_model_argument(function, name, true);
	double operators =
		model ? LEAST_OPERATORS + gpf_cpu_row_cost(model->head, function->work) / GPF_OPERATOR_NS
			  : 0;

	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return operators;
}

Cost
gpf_call_cost(const FuncExpr *call)
{
	const GpfFunction *function = gpf_function_by_oid(call->funcid);
	GpfWork work = function ? function->work : GPF_SUMS;
	const Const *name = linitial(call->args);
	double operators = 0;

	if (function && IsA(name, Const) && !name->constisnull && ActiveSnapshotSet())
		operators = model_operators(function, name->constvalue);
	if (operators == 0)
		operators =
			work == GPF_CONTRIBUTIONS ? TYPICAL_CONTRIBUTION_OPERATORS : TYPICAL_SCORE_OPERATORS;
	return operators * cpu_operator_cost;
}

Datum
gpuforest_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
	{
		const SupportRequestSimplify *simplify = (SupportRequestSimplify *) request;

		note_function(simplify->fcall->funcid);
		PG_RETURN_POINTER(gpf_citus_keep_rows_whole(simplify));
	}
	if (IsA(request, SupportRequestCost))
	{
		SupportRequestCost *cost = (SupportRequestCost *) request;

		if (cost->node && IsA(cost->node, FuncExpr))
		{
			cost->startup = 0;
			cost->per_tuple = gpf_call_cost((FuncExpr *) cost->node);
			PG_RETURN_POINTER(cost);
		}
	}
	PG_RETURN_POINTER(NULL);
}
