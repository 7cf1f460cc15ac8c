/*
 * A single call of a scoring function. It is always correct alone: the batch node only ever
 * computes the same answer sooner, and leaves every doubtful row to this.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/dispatch/queue.h"
#include "pg/functions/model_map.h"
#include "pg/functions/scoring.h"

/*
 * All that decides what a model name means. A call's state can outlive its statement, as in a
 * PL/pgSQL expression, so it is kept only while this stays the same. For one xmax the running
 * transactions can only get fewer, so counting them is enough to tell snapshots apart.
 */
typedef struct Viewpoint
{
	uint64 endings;
	uint64 privileges;
	Oid user;
	TransactionId xmax;
	uint32 n_running;
	CommandId command;
} Viewpoint;

typedef struct CallSite
{
	Viewpoint viewpoint;
	GpfNameMap readers;
} CallSite;

/* Ended transactions and aborted subtransactions: a rollback changes no snapshot. */
static uint64 endings;

static void
count_transaction(XactEvent event, void *argument)
{
	endings++;
}

static void
count_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
					 void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		endings++;
}

void
gpf_call_init(void)
{
	RegisterXactCallback(count_transaction, NULL);
	RegisterSubXactCallback(count_subtransaction, NULL);
}

static Viewpoint
current_viewpoint(void)
{
	Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot();

	return (Viewpoint){.endings = endings,
					   .privileges = gpf_privilege_epoch(),
					   .user = GetUserId(),
					   .xmax = snapshot->xmax,
					   .n_running = snapshot->xcnt + snapshot->subxcnt,
					   .command = snapshot->curcid};
}

static CallSite *
current_site(FmgrInfo *flinfo)
{
	CallSite *site = flinfo->fn_extra;
	Viewpoint viewpoint = current_viewpoint();

	if (!site)
	{
		site = MemoryContextAllocZero(flinfo->fn_mcxt, sizeof(CallSite));
		site->readers.context =
			AllocSetContextCreate(flinfo->fn_mcxt, "gpuforest call", ALLOCSET_DEFAULT_SIZES);
		flinfo->fn_extra = site;
	}
	else if (memcmp(&site->viewpoint, &viewpoint, sizeof(Viewpoint)) != 0)
	{
		MemoryContextReset(site->readers.context);
		site->readers = (GpfNameMap){site->readers.context};
	}
	site->viewpoint = viewpoint;
	return site;
}

static const Expr *
features_expression(const FmgrInfo *flinfo)
{
	if (!flinfo->fn_expr || !IsA(flinfo->fn_expr, FuncExpr))
		return NULL;
	return list_nth(((const FuncExpr *) flinfo->fn_expr)->args, GPF_FEATURES_ARG);
}

GpfReader *
gpf_call_reader(FunctionCallInfo fcinfo, Oid features_type)
{
	CallSite *site = current_site(fcinfo->flinfo);
	void **slot = gpf_name_map_slot(&site->readers, PG_GETARG_DATUM(GPF_MODEL_ARG));

	if (!*slot)
	{
		char *name = TextDatumGetCString(PG_GETARG_DATUM(GPF_MODEL_ARG));
		MemoryContext outer = MemoryContextSwitchTo(site->readers.context);
		GpfReader *reader = gpf_reader_create(gpf_model_open(name, false), false);

		gpf_reader_expect_type(reader, features_type);
		MemoryContextSwitchTo(outer);
		*slot = reader;
	}
	return *slot;
}

Datum
gpf_call(FunctionCallInfo fcinfo, const GpfFunction *function)
{
	GpfReader *reader =
		gpf_call_reader(fcinfo, get_fn_expr_argtype(fcinfo->flinfo, GPF_FEATURES_ARG));
	GpfCall call = {reader, fcinfo->args, PG_NARGS()};
	GpfJob job = {reader->model, function->work};

	if (function->check)
		function->check(&call);

	void *row = palloc(gpf_row_bytes(&reader->head->inputs, reader->row_type));
	void *results = palloc(gpf_result_bytes(reader->head, function->work));

	gpf_read_datum(reader, PG_GETARG_DATUM(GPF_FEATURES_ARG), row);
	gpf_warn_about_features(reader, features_expression(fcinfo->flinfo));
	gpf_score_row(&job, row, reader->row_type, results);
	return function->result(&call, results);
}
