/*
 * Checks the current user's rights on models.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "pg/catalog/privileges.h"
#include "pg/catalog/relations.h"
#include "pg/citus/citus.h"

/* The column "holder" of the table grant_holders, and the only column of a holder. */
#define HOLDER_NAME_COLUMN 2
#define GRANTED_COLUMN 1

static uint64 role_changes;

static void
roles_changed(Datum unused, int cache, uint32 hash)
{
	role_changes++;
}

void
gpf_privileges_init(void)
{
	CacheRegisterSyscacheCallback(AUTHOID, roles_changed, 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, roles_changed, 0);
	/* A database's owner is a member of pg_database_owner. */
	CacheRegisterSyscacheCallback(DATABASEOID, roles_changed, 0);
	/* The grants on one model are privileges on a column. */
	CacheRegisterSyscacheCallback(ATTNUM, roles_changed, 0);
}

uint64
gpf_privilege_epoch(void)
{
	static TimestampTz last_statement;

	/* A statement that takes no new lock does not look for invalidations by itself. */
	if (last_statement != GetCurrentStatementStartTimestamp())
	{
		last_statement = GetCurrentStatementStartTimestamp();
		AcceptInvalidationMessages();
	}
	return role_changes + gpf_relation_changes();
}

static bool
has_on_all_models(AclMode privilege)
{
	/* Otherwise a long transaction that already holds its locks would not hear of a REVOKE. */
	AcceptInvalidationMessages();
	if (gpf_reads_copies())
		return privilege == ACL_SELECT && gpf_citus_may_use_all();
	return pg_class_aclcheck(gpf_lock_relation(GPF_MODELS_VIEW), GetUserId(), privilege) ==
		   ACLCHECK_OK;
}

bool
gpf_may_use_all(void)
{
	return has_on_all_models(ACL_SELECT);
}

Oid
gpf_grant_holder(const char *name)
{
	Oid schema = gpf_internal_schema();

	if (!OidIsValid(schema))
		return InvalidOid;

	GpfTableScan scan =
		gpf_table_scan_begin(get_relname_relid("grant_holders", schema),
							 get_relname_relid("grant_holders_pkey", schema), name, 0);
	HeapTuple row = gpf_table_scan_next(&scan);
	Oid holder = InvalidOid;

	if (row != NULL)
		holder = get_relname_relid(
			TextDatumGetCString(gpf_table_scan_column(&scan, row, HOLDER_NAME_COLUMN)), schema);
	gpf_table_scan_end(&scan);
	return holder;
}

bool
gpf_may_use(const char *name)
{
	if (gpf_may_use_all())
		return true;
	if (gpf_reads_copies())
		return gpf_citus_may_use(name);

	Oid holder = gpf_grant_holder(name);
	bool was_dropped = false;

	return OidIsValid(holder) && pg_attribute_aclcheck_ext(holder, GRANTED_COLUMN, GetUserId(),
														   ACL_SELECT, &was_dropped) == ACLCHECK_OK;
}

static const char *
current_role(void)
{
	return quote_identifier(GetUserNameFromId(GetUserId(), false));
}

static void
deny_all_models(const char *action, const char *privileges)
{
	const char *schema = gpf_schema_name();
	const char *role = current_role();

	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to %s gpuforest models", action),
			errhint("The extension's owner can allow it: GRANT %s ON %s.gpuforest_models TO %s;",
					privileges, schema, role));
}

void
gpf_deny_use(const char *name)
{
	const char *schema = gpf_schema_name();
	const char *role = current_role();

	/* A database that has not been updated has no gpuforest_grant() to offer. */
	if (!OidIsValid(gpf_internal_schema()))
		deny_all_models("use", "SELECT");
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to use gpuforest models"),
			errhint("The extension's owner can allow this model with SELECT "
					"%s.gpuforest_grant(%s, %s); or every model, and its export: "
					"GRANT SELECT ON %s.gpuforest_models TO %s;",
					schema, quote_literal_cstr(name), quote_literal_cstr(role), schema, role));
	pg_unreachable();
}

void
gpf_check_inspector(void)
{
	if (!has_on_all_models(ACL_SELECT))
		deny_all_models("export or inspect", "SELECT");
}

void
gpf_check_manager(void)
{
	if (!has_on_all_models(ACL_INSERT))
		deny_all_models("manage", "SELECT, INSERT");
}
