/*
 * The row trigger of a job with track_changes. It adds the keys of changed rows to the table
 * gpuforest_internal.changes.
 *
 * It runs inside the application's own writes, so it needs no privilege, runs no SQL, and does
 * nothing if its job, the key column or the table of scores is gone.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/catalog/change.h"
#include "pg/catalog/relations.h"
#include "pg/jobs/column_reference.h"

PG_FUNCTION_INFO_V1(gpuforest_record_change);

/* Column numbers in the table jobs. */
enum
{
	JOBS_NAME = 1,
	JOBS_SCORES,
	JOBS_KEY,
	JOBS_TRACK_CHANGES
};

/* What one statement's calls of the trigger share. */
typedef struct Recorder
{
	AttrNumber key; /* in the relation being written; zero if there is nothing to record */
	FmgrInfo key_to_text;
	Datum job;
	Oid changes;
} Recorder;

/* The name of the job's key column, or NULL if the job does not track this relation. */
static const char *
tracked_key_name(Datum job, Relation written)
{
	Oid schema = gpf_internal_schema();
	Relation jobs = table_open(get_relname_relid("jobs", schema), AccessShareLock);
	const char *name = NULL;
	ScanKeyData by_name;

	/* SnapshotSelf sees a job that is newer than a REPEATABLE READ writer's snapshot. */
	ScanKeyInit(&by_name, JOBS_NAME, BTEqualStrategyNumber, F_TEXTEQ, job);

	SysScanDesc scan = systable_beginscan(jobs, get_relname_relid("jobs_pkey", schema), true,
										  SnapshotSelf, 1, &by_name);
	HeapTuple row = systable_getnext(scan);

	if (row != NULL)
	{
		TupleDesc columns = RelationGetDescr(jobs);
		bool is_null;
		GpfColumnReference scores =
			gpf_column_reference(heap_getattr(row, JOBS_SCORES, columns, &is_null));
		GpfColumnReference key =
			gpf_column_reference(heap_getattr(row, JOBS_KEY, columns, &is_null));

		/* Anyone can put this trigger on a table of their own, with any job's name. */
		bool is_source =
			RelationGetRelid(written) == key.relation ||
			(written->rd_rel->relispartition &&
			 list_member_oid(get_partition_ancestors(RelationGetRelid(written)), key.relation));

		if (is_source && gpf_referenced_name(scores) != NULL &&
			DatumGetBool(heap_getattr(row, JOBS_TRACK_CHANGES, columns, &is_null)))
			name = gpf_referenced_name(key);
	}
	systable_endscan(scan);
	table_close(jobs, AccessShareLock);
	return name;
}

static Recorder *
create_recorder(const TriggerData *event)
{
	Recorder *recorder = palloc0(sizeof(Recorder));
	Relation written = event->tg_relation;

	recorder->job = CStringGetTextDatum(event->tg_trigger->tgargs[0]);

	const char *key_name = tracked_key_name(recorder->job, written);
	Oid output_function;
	bool is_varlena;

	if (key_name == NULL)
		return recorder;

	/* A partition's columns have its parent's names, but not always their numbers. */
	recorder->key = get_attnum(RelationGetRelid(written), key_name);
	getTypeOutputInfo(get_atttype(RelationGetRelid(written), recorder->key), &output_function,
					  &is_varlena);
	fmgr_info(output_function, &recorder->key_to_text);
	recorder->changes = gpf_internal_relation("changes");
	return recorder;
}

/* Text that another session reads as the same value, whatever the settings of this one. */
static char *
portable_text(Recorder *recorder, Datum key)
{
	if (DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES && extra_float_digits > 0)
		return OutputFunctionCall(&recorder->key_to_text, key);

	int settings_level = NewGUCNestLevel();

	gpf_pin_setting("DateStyle", "ISO");
	gpf_pin_setting("IntervalStyle", "postgres");
	gpf_pin_setting("extra_float_digits", "1");

	char *text = OutputFunctionCall(&recorder->key_to_text, key);

	AtEOXact_GUC(true, settings_level);
	return text;
}

static void
record_key(Recorder *recorder, Datum key)
{
	Relation changes = table_open(recorder->changes, RowExclusiveLock);
	Datum values[] = {recorder->job, CStringGetTextDatum(portable_text(recorder, key))};
	bool nulls[lengthof(values)] = {0};

	CatalogTupleInsert(changes, heap_form_tuple(RelationGetDescr(changes), values, nulls));
	table_close(changes, NoLock);
}

static void
record_row(Recorder *recorder, const TriggerData *event)
{
	bool is_null;
	Datum key = slot_getattr(event->tg_trigslot, recorder->key, &is_null);

	if (!is_null)
		record_key(recorder, key);
	if (!TRIGGER_FIRED_BY_UPDATE(event->tg_event))
		return;

	Form_pg_attribute column =
		TupleDescAttr(RelationGetDescr(event->tg_relation), recorder->key - 1);
	bool new_is_null;
	Datum new_key = slot_getattr(event->tg_newslot, recorder->key, &new_is_null);

	if (!new_is_null && (is_null || !datumIsEqual(key, new_key, column->attbyval, column->attlen)))
		record_key(recorder, new_key);
}

Datum
gpuforest_record_change(PG_FUNCTION_ARGS)
{
	const TriggerData *event = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(event->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(event->tg_event) || event->tg_trigger->tgnargs != 1)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("record_change() must be fired after each row, with the name of a job"),
				errhint("gpuforest_create_job() creates this trigger."));
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		fcinfo->flinfo->fn_extra = create_recorder(event);
		MemoryContextSwitchTo(outer);
	}

	Recorder *recorder = fcinfo->flinfo->fn_extra;

	if (recorder->key != InvalidAttrNumber)
		record_row(recorder, event);
	return PointerGetDatum(NULL);
}
