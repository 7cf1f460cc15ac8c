/*
 * gpuforest_activate(), gpuforest_rollback() and gpuforest_drop().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "pg/catalog/compatible.h"
#include "pg/catalog/grants.h"
#include "pg/catalog/versions.h"

PG_FUNCTION_INFO_V1(gpuforest_activate);
PG_FUNCTION_INFO_V1(gpuforest_rollback);
PG_FUNCTION_INFO_V1(gpuforest_drop_model);
PG_FUNCTION_INFO_V1(gpuforest_drop_version);

static int32
version_argument(FunctionCallInfo fcinfo)
{
	int32 number = DatumGetInt32(gpf_required_argument(fcinfo, 1, "version"));

	if (number < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid version %d", number), errhint("Versions are numbered from 1."));
	return number;
}

static void
record_activation(const GpfChange *change, int32 number, int32 returns_to, const char *action,
				  bool forced)
{
	GpfParameter parameters[] = {GPF_INTEGER(number), GPF_INTEGER(returns_to), GPF_TEXT(action),
								 GPF_BOOLEAN(forced), gpf_change_author(change)};

	/* Two statements, because the index that allows one active version is checked row by row. */
	gpf_change_run(
		change, "UPDATE @.gpuforest_stored_versions SET active = false WHERE name = $1 AND active",
		NULL, 0);
	gpf_change_run(
		change,
		"UPDATE @.gpuforest_stored_versions SET active = true WHERE name = $1 AND version = $2",
		parameters, 1);
	gpf_change_run(change,
				   "INSERT INTO @.gpuforest_stored_activations"
				   " SELECT $1, coalesce(max(step), 0) + 1, $2, nullif($3, 0), $4, $5, $6,"
				   "  clock_timestamp()"
				   " FROM @.gpuforest_stored_activations WHERE name = $1",
				   parameters, lengthof(parameters));
}

static int32
last_step(const GpfChange *change)
{
	return gpf_change_run(
		change, "SELECT max(step) FROM @.gpuforest_stored_activations WHERE name = $1", NULL, 0);
}

/* A column of one step of the history. */
static int32
step_column(const GpfChange *change, int32 step, const char *column)
{
	return gpf_change_run(
		change,
		psprintf("SELECT %s FROM @.gpuforest_stored_activations WHERE name = $1 AND step = $2",
				 column),
		&GPF_INTEGER(step), 1);
}

void
gpf_make_active(const GpfChange *change, int32 number, const char *action, bool forced)
{
	record_activation(change, number, last_step(change), action, forced);
}

Datum
gpuforest_activate(PG_FUNCTION_ARGS)
{
	GpfChange change = gpf_change_prepare(fcinfo, "gpuforest_activate()");
	int32 number = version_argument(fcinfo);
	bool force = DatumGetBool(gpf_required_argument(fcinfo, 2, "force"));

	gpf_change_begin(&change);
	gpf_change_lock_model(&change);

	GpfVersion *next = gpf_lookup_version(change.name, number, false);
	GpfVersion *active = gpf_lookup_version(change.name, GPF_ACTIVE_VERSION, true);

	if (active == NULL || active->number != number)
	{
		if (active != NULL && !force)
			gpf_check_compatible(active, gpf_version_head(next));
		gpf_make_active(&change, number, "activate", force);
	}
	gpf_change_end(&change);
	PG_RETURN_VOID();
}

/* Follows returns_to to the first step whose version still exists and is not the active one. */
static int32
step_to_return_to(const GpfChange *change, const GpfVersion *active)
{
	int32 step = last_step(change);

	while ((step = step_column(change, step, "returns_to")) != 0)
	{
		int32 number = step_column(change, step, "version");

		if (gpf_lookup_version(change->name, number, true) == NULL)
			ereport(NOTICE, errmsg("passing over version %d of model \"%s\", which was dropped",
								   number, change->name));
		else if (number != active->number)
			return step;
	}
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("model \"%s\" has no earlier version to roll back to", change->name),
			errhint("The view gpuforest_activations has the history, and gpuforest_activate() "
					"can choose any version."));
	pg_unreachable();
}

/* Checks no compatibility: undoing a forced change is what a rollback is most needed for. */
Datum
gpuforest_rollback(PG_FUNCTION_ARGS)
{
	GpfChange change = gpf_change_prepare(fcinfo, "gpuforest_rollback()");

	gpf_change_begin(&change);
	gpf_change_lock_model(&change);

	GpfVersion *active = gpf_lookup_version(change.name, GPF_ACTIVE_VERSION, false);
	int32 step = step_to_return_to(&change, active);
	int32 number = step_column(&change, step, "version");

	record_activation(&change, number, step_column(&change, step, "returns_to"), "rollback", false);
	gpf_change_end(&change);
	PG_RETURN_INT32(number);
}

static void
delete_versions(const GpfChange *change, int32 first, int32 last)
{
	static const char *const tables[] = {"versions", "forests", "files"};
	GpfParameter range[] = {GPF_INTEGER(first), GPF_INTEGER(last)};

	for (size_t i = 0; i < lengthof(tables); i++)
		gpf_change_run(change,
					   psprintf("DELETE FROM @.gpuforest_stored_%s"
								" WHERE name = $1 AND version BETWEEN $2 AND $3",
								tables[i]),
					   range, lengthof(range));
}

Datum
gpuforest_drop_model(PG_FUNCTION_ARGS)
{
	GpfChange change = gpf_change_prepare(fcinfo, "gpuforest_drop()");

	gpf_change_begin(&change);
	gpf_change_lock_model(&change);
	delete_versions(&change, 1, PG_INT32_MAX);
	gpf_change_run(&change, "DELETE FROM @.gpuforest_stored_activations WHERE name = $1", NULL, 0);
	gpf_drop_grants(&change);
	gpf_change_end(&change);
	PG_RETURN_VOID();
}

Datum
gpuforest_drop_version(PG_FUNCTION_ARGS)
{
	GpfChange change = gpf_change_prepare(fcinfo, "gpuforest_drop()");
	int32 number = version_argument(fcinfo);

	gpf_change_begin(&change);
	gpf_change_lock_model(&change);

	GpfVersion *version = gpf_lookup_version(change.name, number, false);
	GpfVersion *active = gpf_lookup_version(change.name, GPF_ACTIVE_VERSION, true);

	if (active != NULL && active->number == version->number)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot drop version %d of model \"%s\" because it is active", number,
					   change.name),
				errhint("Activate another version first, or leave out the version to drop the "
						"whole model."));
	delete_versions(&change, number, number);
	gpf_change_end(&change);
	PG_RETURN_VOID();
}
