/*
 * gpuforest_create_job(), gpuforest_run_job() and gpuforest_drop_job().
 *
 * Each is a sequence of steps, which are the PL/pgSQL functions of sql/jobs/. This file has only
 * what PL/pgSQL cannot do: it chooses the role that each step runs as, and holds a lock across
 * commits. Steps that touch users' tables run as the caller. Those that touch the jobs' own tables
 * run as the extension's owner, and only in the order given here, so users need no right on them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/catalog/cache.h"
#include "pg/catalog/change.h"
#include "pg/catalog/relations.h"
#include "pg/citus/citus.h"
#include "pg/jobs/column_reference.h"
#include "pg/report.h"

PG_FUNCTION_INFO_V1(gpuforest_create_job);
PG_FUNCTION_INFO_V1(gpuforest_run_job);
PG_FUNCTION_INFO_V1(gpuforest_drop_job);

#define CREATE_JOB_ARGS 8
#define ARGS(...)                                                                                  \
	((NullableDatum[]){__VA_ARGS__}),                                                              \
		(sizeof((NullableDatum[]){__VA_ARGS__}) / sizeof(NullableDatum))

/* Calls a step as the current user. Every step returns a job_state. */
static Datum
as_caller(const char *step, const NullableDatum *args, size_t n_args)
{
	List *name = list_make2(makeString(GPF_INTERNAL_SCHEMA), makeString(pstrdup(step)));
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(n_args));
	FmgrInfo function;

	fmgr_info(LookupFuncName(name, -1, NULL, false), &function);
	Assert((size_t) function.fn_nargs == n_args);
	InitFunctionCallInfoData(*call, &function, n_args, InvalidOid, NULL, NULL);
	memcpy(call->args, args, n_args * sizeof(NullableDatum));

	int settings_level = NewGUCNestLevel();

	/* Compiling every batch's statements would take longer than running them. */
	gpf_pin_setting("jit", "off");
	PushActiveSnapshot(GetTransactionSnapshot());

	/* A flat copy, since PL/pgSQL may return a record that the next step would change in place. */
	Datum state = PointerGetDatum(PG_DETOAST_DATUM_COPY(FunctionCallInvoke(call)));

	PopActiveSnapshot();
	AtEOXact_GUC(true, settings_level);
	return state;
}

static Datum
as_owner(const char *step, const NullableDatum *args, size_t n_args)
{
	GpfChange change = {0};

	gpf_change_begin(&change);

	Datum state = SPI_datumTransfer(as_caller(step, args, n_args), false, -1);

	gpf_change_end(&change);
	return state;
}

static Datum
field(Datum state, const char *name)
{
	bool is_null;
	Datum value = GetAttributeByName(DatumGetHeapTupleHeader(state), name, &is_null);

	Assert(!is_null);
	return value;
}

static Oid
relation_in(Datum state, const char *name)
{
	return gpf_column_reference(field(state, name)).relation;
}

/* The lock that makes a job's runs take turns. It conflicts with no lock on a relation. */
static LOCKTAG
job_lock(Datum state)
{
	LOCKTAG lock;

	SET_LOCKTAG_OBJECT(lock, MyDatabaseId, RelationRelationId, relation_in(state, "scores"), 0);
	return lock;
}

/*
 * Checks that the caller may do that to the job, and waits for any run of it to end. A session
 * lock outlasts commits, but unlike an advisory lock it is released by an error.
 */
static Datum
open_and_lock(Datum name, const char *action, bool session_lock)
{
	NullableDatum args[] = {{name}, {ObjectIdGetDatum(GetUserId())}, {CStringGetTextDatum(action)}};
	Datum before = as_owner("open_job", args, lengthof(args));
	LOCKTAG lock = job_lock(before);

	LockAcquire(&lock, ExclusiveLock, session_lock, false);

	Datum state = as_owner("open_job", args, lengthof(args));

	if (relation_in(state, "scores") != relation_in(before, "scores"))
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("job \"%s\" was dropped and created again meanwhile", TextDatumGetCString(name)),
			errhint("Try again."));
	return state;
}

static void
check_may_write(const char *function)
{
	PreventCommandIfReadOnly(function);
	gpf_citus_require_coordinator(function);
}

/* Empty unless the model is a classifier. Also checks that the caller may use it. */
static Datum
class_labels(Datum model)
{
	const GpfOutputs *outputs = &gpf_model_open(TextDatumGetCString(model), false)->head->outputs;
	Datum *labels = palloc(outputs->n_classes * sizeof(Datum));

	for (uint32 i = 0; i < outputs->n_classes; i++)
		labels[i] = CStringGetTextDatum(gpf_message_text(outputs->class_labels[i]));
	return PointerGetDatum(
		construct_array(labels, (int) outputs->n_classes, TEXTOID, -1, false, TYPALIGN_INT));
}

Datum
gpuforest_create_job(PG_FUNCTION_ARGS)
{
	static const char *const required[CREATE_JOB_ARGS] = {
		"name", "model", "source", "key", NULL, NULL, "reasons", "track_changes"};
	NullableDatum args[CREATE_JOB_ARGS + 2];

	check_may_write("gpuforest_create_job()");
	for (int i = 0; i < CREATE_JOB_ARGS; i++)
	{
		if (required[i] != NULL)
			gpf_required_argument(fcinfo, i, required[i]);
		args[i] = fcinfo->args[i];
	}
	args[CREATE_JOB_ARGS] = (NullableDatum){class_labels(PG_GETARG_DATUM(1))};
	args[CREATE_JOB_ARGS + 1] = (NullableDatum){CStringGetTextDatum(namespace_search_path)};
	as_owner("store_job", ARGS({as_caller("prepare_job", args, lengthof(args))}));
	PG_RETURN_VOID();
}

Datum
gpuforest_drop_job(PG_FUNCTION_ARGS)
{
	check_may_write("gpuforest_drop_job()");

	Datum state = open_and_lock(gpf_required_argument(fcinfo, 0, "name"), "drop", false);

	as_owner("forget_job", ARGS({state}));
	PG_RETURN_VOID();
}

/*
 * Commits, and starts a transaction at READ COMMITTED, whatever the default. A SERIALIZABLE run's
 * reads could make the application's writes fail.
 */
static void
next_transaction(void)
{
	SPI_commit();
	SetConfigOption("transaction_isolation", "read committed", PGC_USERSET, PGC_S_SESSION);
}

static Datum
plan_run(Datum state)
{
	state = as_caller("plan_run", ARGS({state}, {CStringGetTextDatum(namespace_search_path)}));
	return as_owner("choose_pass", ARGS({state}));
}

static Datum
run_batch(Datum state)
{
	state = as_owner("take_changes", ARGS({state}));
	state = as_caller("score_batch", ARGS({state}));
	return as_owner("record_progress", ARGS({state}));
}

/*
 * Runs the steps in a transaction of their own, and frees the old state. An error is recorded, and
 * then raised again.
 */
static Datum
in_transaction(Datum (*steps)(Datum), Datum state)
{
	MemoryContext context = CurrentMemoryContext;

	next_transaction();

	ResourceOwner resources = CurrentResourceOwner;
	volatile Datum next = state;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		/* The steps name the tables in SQL, so those must not be renamed or altered under them. */
		LockRelationOid(relation_in(state, "key"), AccessShareLock);
		LockRelationOid(relation_in(state, "scores"), RowExclusiveLock);
		next = steps(state);
		MemoryContextSwitchTo(context);
		next = PointerGetDatum(PG_DETOAST_DATUM_COPY(next));
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);

		ErrorData *error = CopyErrorData();

		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(context);
		CurrentResourceOwner = resources;
		as_owner("record_failure",
				 ARGS({state}, {BoolGetDatum(error->sqlerrcode == ERRCODE_QUERY_CANCELED)},
					  {CStringGetTextDatum(error->message)}));
		SPI_commit();
		ReThrowError(error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = resources;
	pfree(DatumGetPointer(state));
	return next;
}

Datum
gpuforest_run_job(PG_FUNCTION_ARGS)
{
	Datum name = gpf_required_argument(fcinfo, 0, "name");

	check_may_write("gpuforest_run_job()");
	if (castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
				errmsg("gpuforest_run_job() cannot run inside a transaction block or a function"),
				errdetail("It commits after each batch of rows."),
				errhint("Send the CALL by itself, with autocommit on."));
	SPI_connect_ext(SPI_OPT_NONATOMIC);

	/* A toasted argument could not be read after a commit. */
	name = PointerGetDatum(PG_DETOAST_DATUM_COPY(name));
	next_transaction();

	Datum state = as_owner("begin_run", ARGS({open_and_lock(name, "run", true)}));
	LOCKTAG lock = job_lock(state);

	state = in_transaction(plan_run, state);
	while (!DatumGetBool(field(state, "done")))
		state = in_transaction(run_batch, state);
	SPI_commit();
	LockRelease(&lock, ExclusiveLock, true);
	SPI_finish();
	PG_RETURN_VOID();
}
