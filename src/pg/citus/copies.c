/*
 * Models on Citus. sql/citus.sql is the other half.
 *
 * The coordinator's own tables remain the only original, so managing, the views and pg_dump work as
 * on one server. After gpuforest_distribute(), each change also writes what scoring needs to
 * reference tables, the "copies", which Citus commits on all nodes together and sends to new ones.
 *
 * A worker, or any process that runs a task for another, scans its node's shards of the copies. It
 * never falls back on the node's own tables, where the same name could mean another model.
 *
 * The exception is a cluster from gpuforest 0.1.0, where each node had to load its own models. It
 * goes on that way until gpuforest_distribute() is run.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_policy.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/citus/citus.h"

/* How the application_name of a task begins. The number of the user's session follows. */
#define TASK_PREFIX "citus_internal gpid="

/* Column numbers. */
enum
{
	LOCAL_GROUP_ID = 1,
	DIST_PARTITION_TABLE = 1,
	DIST_PARTITION_COLOCATION = 4,
	DIST_SHARD_TABLE = 1,
	DIST_SHARD_ID,
	DIST_PLACEMENT_ID = 1,
	DIST_PLACEMENT_SHARD,
	DIST_PLACEMENT_GROUP = 5,
	COPIED_VERSIONS_HOLDER = 8,
	OWN_MODELS_IN_USE = 1
};

/* A table of copies, or an index on it. */
typedef struct Copy
{
	const char *table;
	const char *suffix;
} Copy;

static const Copy copy_of[GPF_N_RELATIONS] = {
	[GPF_VERSIONS] = {"copied_versions", ""},
	[GPF_VERSIONS_BY_NUMBER] = {"copied_versions", "_pkey"},
	[GPF_VERSIONS_ACTIVE] = {"copied_versions", "_active"},
	[GPF_FORESTS] = {"copied_forests", ""},
	[GPF_FORESTS_IN_ORDER] = {"copied_forests", "_pkey"},
};

/* The other shards, as gpf_citus_find_copies() last found them. */
static Oid copied_grants, uncommitted_changes, uncommitted_changes_pkey;

static bool is_loaded;
static bool has_copied; /* in this transaction */

bool
gpf_citus_is_loaded(void)
{
	return is_loaded;
}

/* One of Citus's catalogs. InvalidOid if this database does not have Citus. */
static Oid
catalog(const char *name)
{
	return is_loaded ? get_relname_relid(name, PG_CATALOG_NAMESPACE) : InvalidOid;
}

bool
gpf_has_citus(void)
{
	return OidIsValid(catalog("pg_dist_local_group"));
}

/* A column, of a type that is passed by value, of the first row found. 0 if there is none. */
static Datum
first_value(Oid table_oid, Oid index, int n_keys, ScanKey keys, int column)
{
	Relation table = table_open(table_oid, AccessShareLock);
	SysScanDesc scan = systable_beginscan(table, index, OidIsValid(index), NULL, n_keys, keys);
	HeapTuple row = systable_getnext(scan);
	bool is_null;
	Datum value = row ? heap_getattr(row, column, RelationGetDescr(table), &is_null) : 0;

	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return value;
}

/* The session that this process runs tasks for, or 0 if it serves a client itself. */
static int64
task_session(void)
{
	if (strncmp(application_name, TASK_PREFIX, strlen(TASK_PREFIX)) != 0)
		return 0;
	return strtoll(application_name + strlen(TASK_PREFIX), NULL, 10);
}

/* The number by which Citus knows this node. The coordinator's is 0. */
static int32
local_group(void)
{
	return DatumGetInt32(
		first_value(catalog("pg_dist_local_group"), InvalidOid, 0, NULL, LOCAL_GROUP_ID));
}

/* The number of one of a table's shards, or 0 if it has none. A reference table has just one. */
static int64
shard_id(Oid table)
{
	Oid shards = catalog("pg_dist_shard");
	ScanKeyData key;

	if (!OidIsValid(shards) || !OidIsValid(table))
		return 0;
	ScanKeyInit(&key, DIST_SHARD_TABLE, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	return DatumGetInt64(
		first_value(shards, catalog("pg_dist_shard_logical_relid_index"), 1, &key, DIST_SHARD_ID));
}

/* A node that was disabled or removed for a time keeps its old shards, but Citus has disowned them.
 */
static bool
is_kept_here(int64 shard)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], DIST_PLACEMENT_SHARD, BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(shard));
	ScanKeyInit(&keys[1], DIST_PLACEMENT_GROUP, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(local_group()));
	return DatumGetInt64(first_value(catalog("pg_dist_placement"),
									 catalog("placement_shardid_groupid_unique_index"),
									 lengthof(keys), keys, DIST_PLACEMENT_ID)) != 0;
}

/* Until the extension is updated, anyone may have made a relation of that name. */
static Oid
find_internal(const char *name)
{
	return get_relname_relid(name, get_namespace_oid(GPF_INTERNAL_SCHEMA, true));
}

static bool
is_in_extension(Oid table, Oid extension)
{
	return OidIsValid(table) && getExtensionOfObject(RelationRelationId, table) == extension;
}

static bool
keeps_own_models(Oid extension)
{
	Oid mark = find_internal("own_models");

	if (shard_id(find_internal("copied_versions")) != 0)
		return false;
	return !is_in_extension(mark, extension) ||
		   DatumGetBool(first_value(mark, InvalidOid, 0, NULL, OWN_MODELS_IN_USE));
}

static bool
needs_copies(Oid extension)
{
	return gpf_has_citus() && (task_session() != 0 || local_group() != 0) &&
		   !keeps_own_models(extension);
}

static Oid
local_shard(Oid extension, Copy copy)
{
	Oid table = find_internal(copy.table);
	int64 id = is_in_extension(table, extension) ? shard_id(table) : 0;
	Oid shard = find_internal(psprintf("%s%s_" INT64_FORMAT, copy.table, copy.suffix, id));

	if (id == 0 || !OidIsValid(shard) || !is_kept_here(id))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("gpuforest models have not been distributed to this Citus node"),
				errhint("On the coordinator, run: SELECT gpuforest_distribute();"));
	return shard;
}

bool
gpf_citus_find_copies(Oid extension, Oid relations[GPF_N_RELATIONS])
{
	if (!needs_copies(extension))
		return false;
	for (int i = 0; i < GPF_N_RELATIONS; i++)
	{
		if (copy_of[i].table != NULL)
			relations[i] = local_shard(extension, copy_of[i]);
	}
	copied_grants = local_shard(extension, (Copy){"copied_grants", ""});
	uncommitted_changes = local_shard(extension, (Copy){"uncommitted_changes", ""});
	uncommitted_changes_pkey = local_shard(extension, (Copy){"uncommitted_changes", "_pkey"});
	return true;
}

/* It takes no lock on copied_grants, which a transaction that grants holds until it ends. */
static bool
is_listed_in(const char *policy)
{
	ScanKeyData keys[2];
	bool is_listed = false;

	ScanKeyInit(&keys[0], Anum_pg_policy_polrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(copied_grants));
	ScanKeyInit(&keys[1], Anum_pg_policy_polname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(policy));

	Relation policies = table_open(PolicyRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(policies, PolicyPolrelidPolnameIndexId, true, NULL,
										  lengthof(keys), keys);
	HeapTuple row = systable_getnext(scan);

	if (row != NULL)
	{
		bool is_null;
		ArrayType *list = DatumGetArrayTypeP(
			heap_getattr(row, Anum_pg_policy_polroles, RelationGetDescr(policies), &is_null));
		const Oid *roles = (const Oid *) ARR_DATA_PTR(list);

		for (int i = 0; i < ARR_DIMS(list)[0] && !is_listed; i++)
			is_listed = roles[i] == ACL_ID_PUBLIC || has_privs_of_role(GetUserId(), roles[i]);
	}
	systable_endscan(scan);
	table_close(policies, AccessShareLock);
	return is_listed;
}

bool
gpf_citus_may_use_all(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) || is_listed_in("all_models");
}

bool
gpf_citus_may_use(const char *name)
{
	Oid versions = gpf_lock_relation(GPF_VERSIONS);
	GpfTableScan scan =
		gpf_table_scan_begin(versions, gpf_lock_relation(GPF_VERSIONS_BY_NUMBER), name, 0);
	HeapTuple row = gpf_table_scan_next(&scan);
	bool may = row != NULL && is_listed_in(TextDatumGetCString(
								  gpf_table_scan_column(&scan, row, COPIED_VERSIONS_HOLDER)));

	gpf_table_scan_end(&scan);
	return may;
}

/*
 * One transaction can have several connections to a node, and only that which brought a change
 * sees it before the commit. The others would score with the version that it has replaced.
 */
void
gpf_citus_check_visible(const char *name)
{
	if (!is_loaded || !gpf_reads_copies())
		return;

	ScanKeyData keys[2];
	SnapshotData dirty;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(task_session()));
	InitDirtySnapshot(dirty);

	Relation changes = table_open(uncommitted_changes, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(changes, uncommitted_changes_pkey, true, &dirty, lengthof(keys), keys);
	bool is_hidden = systable_getnext(scan) != NULL;

	systable_endscan(scan);
	table_close(changes, AccessShareLock);
	if (is_hidden)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot use model \"%s\" on this Citus node in the transaction that "
					   "changed it",
					   name),
				errdetail("The change reached the node through another connection."),
				errhint("Commit the change first."));
}

bool
gpf_citus_has_shards(Oid table)
{
	return shard_id(table) != 0;
}

bool
gpf_citus_is_local(Oid table)
{
	ScanKeyData key;

	ScanKeyInit(&key, DIST_PARTITION_TABLE, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	return DatumGetInt32(first_value(catalog("pg_dist_partition"),
									 catalog("pg_dist_partition_logical_relid_index"), 1, &key,
									 DIST_PARTITION_COLOCATION)) == 0;
}

void
gpf_citus_require_coordinator(const char *function)
{
	if (is_loaded && needs_copies(get_extension_oid("gpuforest", false)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot run %s on a Citus worker", function),
				errhint("Do it on the coordinator. After gpuforest_distribute(), the models there "
						"reach every node."));
}

static bool
is_distributed(void)
{
	return is_loaded && shard_id(gpf_internal_relation("copied_versions")) != 0;
}

/*
 * Citus locks a whole reference table to change it, in steps on which two writers can deadlock. So
 * they first take this lock, which blocks no reader. copy_grants() takes it too.
 */
void
gpf_citus_await_turn(void)
{
	if (is_distributed())
		LockRelationOid(gpf_internal_relation("grant_holders"), ShareUpdateExclusiveLock);
}

bool
gpf_citus_copy_model(const GpfChange *change)
{
	if (!is_distributed())
		return false;
	has_copied = true;
	gpf_change_run(change, "CALL " GPF_INTERNAL_SCHEMA ".copy_model($1)", NULL, 0);
	return true;
}

/* Citus then opens no further connections in this transaction, which would not see the change. */
void
gpf_citus_keep_connections(void)
{
	set_config_option("citus.multi_shard_modify_mode", "sequential", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_LOCAL, true, 0, false);
}

/*
 * Citus commits on the coordinator, then on the workers, and only then are locks released. So a
 * change holds this lock while it commits. Those who wait do not block each other.
 */
#define COMMIT_LOCK ExtensionRelationId, InvalidOid, 0

static void
lock_while_committing(XactEvent event, void *argument)
{
	if (has_copied && event == XACT_EVENT_PRE_COMMIT)
		LockDatabaseObject(COMMIT_LOCK, ShareLock);
	has_copied = false;
}

void
gpf_citus_await_commits(void)
{
	if (!is_loaded)
		return;
	LockDatabaseObject(COMMIT_LOCK, RowExclusiveLock);
	UnlockDatabaseObject(COMMIT_LOCK, RowExclusiveLock);
}

/* Citus insists on being the first of shared_preload_libraries, so it is loaded by now or never. */
void
gpf_citus_init(void)
{
	is_loaded = GetConfigOption("citus.version", true, false) != NULL;
	if (is_loaded)
		RegisterXactCallback(lock_while_committing, NULL);
}
