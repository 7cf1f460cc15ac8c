/*
 * gpuforest_grant() and gpuforest_revoke(). They check the caller and lock the model's name, and
 * leave the rest to the procedures of sql/grants.sql.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/syscache.h"

#include "pg/catalog/grants.h"
#include "pg/catalog/relations.h"

PG_FUNCTION_INFO_V1(gpuforest_grant);
PG_FUNCTION_INFO_V1(gpuforest_revoke);

static void
change_grant(FunctionCallInfo fcinfo, const char *function, const char *sql)
{
	GpfChange change = gpf_change_prepare(fcinfo, function);
	GpfParameter role = {REGROLEOID, gpf_required_argument(fcinfo, 1, "role")};

	/* A regrole that is written as a number has not been looked up. */
	if (!SearchSysCacheExists1(AUTHOID, role.value))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("role with OID %u does not exist", DatumGetObjectId(role.value)),
				errhint("Give the name of a role."));
	gpf_change_begin(&change);
	gpf_change_lock_model(&change);
	gpf_change_run(&change, sql, &role, 1);
	gpf_change_end(&change);
}

Datum
gpuforest_grant(PG_FUNCTION_ARGS)
{
	change_grant(fcinfo, "gpuforest_grant()", "CALL " GPF_INTERNAL_SCHEMA ".add_grant($1, $2)");
	PG_RETURN_VOID();
}

Datum
gpuforest_revoke(PG_FUNCTION_ARGS)
{
	change_grant(fcinfo, "gpuforest_revoke()", "CALL " GPF_INTERNAL_SCHEMA ".remove_grant($1, $2)");
	PG_RETURN_VOID();
}

void
gpf_drop_grants(const GpfChange *change)
{
	if (OidIsValid(gpf_internal_schema()))
		gpf_change_run(change, "CALL " GPF_INTERNAL_SCHEMA ".drop_grants($1)", NULL, 0);
}
