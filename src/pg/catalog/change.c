/*
 * Runs SQL on the model tables for a manager, who has no privileges on them.
 *
 * A SECURITY DEFINER function could not tell who called it, so the check and the switch to the
 * owner are made here. Whatever the caller supplies travels as a parameter, never as SQL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "pg/catalog/catalog.h"
#include "pg/catalog/change.h"
#include "pg/catalog/relations.h"
#include "pg/citus/citus.h"

#define MAX_NAME_BYTES 1000

Datum
gpf_required_argument(FunctionCallInfo fcinfo, int position, const char *argument)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", argument),
				errhint("If its value comes from a subquery, check that this finds a row."));
	return PG_GETARG_DATUM(position);
}

static void
check_name(const char *name)
{
	size_t length = strlen(name);

	if (length == 0 || length > MAX_NAME_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a model's name must have 1 to %d bytes, not %zu", MAX_NAME_BYTES, length),
				errhint("The name is the first argument."));
	if (strchr(name, '@') != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("model name \"%s\" cannot contain \"@\"", name),
				errhint("Give the name alone. gpuforest_load() numbers versions itself, and the "
						"functions that need a version take it as their second argument."));
}

GpfChange
gpf_change_prepare(FunctionCallInfo fcinfo, const char *function)
{
	GpfChange change = {0};

	gpf_citus_require_coordinator(function);
	gpf_check_manager();
	PreventCommandIfReadOnly(function);
	change.name = TextDatumGetCString(gpf_required_argument(fcinfo, 0, "name"));
	check_name(change.name);
	return change;
}

void
gpf_pin_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

void
gpf_change_begin(GpfChange *change)
{
	Oid owner = gpf_tables_owner();

	if (change->name != NULL)
		gpf_citus_await_turn();
	GetUserIdAndSecContext(&change->caller, &change->security_context);
	SetUserIdAndSecContext(owner, change->security_context | SECURITY_LOCAL_USERID_CHANGE |
									  SECURITY_RESTRICTED_OPERATION);
	change->settings_level = NewGUCNestLevel();
	gpf_pin_setting("search_path", "pg_catalog, pg_temp");
	/* The option "missing" is kept in decimal, and must not lose digits. */
	gpf_pin_setting("extra_float_digits", "1");
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
gpf_change_end(const GpfChange *change)
{
	bool was_copied = change->name != NULL && gpf_citus_copy_model(change);

	PopActiveSnapshot();
	SPI_finish();
	AtEOXact_GUC(false, change->settings_level);
	SetUserIdAndSecContext(change->caller, change->security_context);
	if (was_copied)
		gpf_citus_keep_connections();
}

static char *
with_schema(const char *sql)
{
	StringInfoData qualified;

	initStringInfo(&qualified);
	for (; *sql != '\0'; sql++)
	{
		if (*sql == '@')
			appendStringInfoString(&qualified, gpf_schema_name());
		else
			appendStringInfoChar(&qualified, *sql);
	}
	return qualified.data;
}

static int32
first_integer(void)
{
	bool is_null;

	if (SPI_tuptable == NULL || SPI_processed == 0)
		return 0;

	Datum value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null);

	return is_null ? 0 : DatumGetInt32(value);
}

int32
gpf_change_run(const GpfChange *change, const char *sql, const GpfParameter *parameters,
			   int n_parameters)
{
	int count = n_parameters + 1;
	Oid *types = palloc(count * sizeof(Oid));
	Datum *values = palloc(count * sizeof(Datum));
	char *nulls = palloc(count);

	for (int i = 0; i < count; i++)
	{
		GpfParameter parameter = i == 0 ? GPF_TEXT(change->name) : parameters[i - 1];

		types[i] = parameter.type;
		values[i] = parameter.value;
		nulls[i] = parameter.is_null ? 'n' : ' ';
	}

	int status = SPI_execute_with_args(with_schema(sql), count, types, values, nulls, false, 0);

	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(status));
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	return first_integer();
}

/*
 * The update, unlike a mere row lock, also makes a REPEATABLE READ transaction fail rather than
 * act on versions that have changed since it began.
 */
void
gpf_change_lock_model(const GpfChange *change)
{
	if (!gpf_change_run(
			change,
			"UPDATE @.gpuforest_stored_names SET last_version = last_version WHERE name = $1"
			" RETURNING 1",
			NULL, 0) ||
		!gpf_change_run(change, "SELECT 1 FROM @.gpuforest_stored_versions WHERE name = $1 LIMIT 1",
						NULL, 0))
		gpf_unknown_model(change->name);
}

GpfParameter
gpf_change_author(const GpfChange *change)
{
	return GPF_TEXT(GetUserNameFromId(change->caller, false));
}
