/*
 * Finds the extension's own relations, and scans its tables by model name.
 *
 * A lookup is part of every statement that scores, so it scans an index directly: planning a query
 * would cost more than scoring a row. That also leaves search_path no part in it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/catalog/relations.h"
#include "pg/citus/citus.h"

static const char *const relation_names[GPF_N_RELATIONS] = {
	[GPF_MODELS_VIEW] = "gpuforest_models",
	[GPF_VERSIONS] = "gpuforest_stored_versions",
	[GPF_VERSIONS_BY_NUMBER] = "gpuforest_stored_versions_pkey",
	[GPF_VERSIONS_ACTIVE] = "gpuforest_stored_versions_active",
	[GPF_FORESTS] = "gpuforest_stored_forests",
	[GPF_FORESTS_IN_ORDER] = "gpuforest_stored_forests_pkey",
	[GPF_FILES] = "gpuforest_stored_files",
	[GPF_FILES_IN_ORDER] = "gpuforest_stored_files_pkey",
};

/* OIDs, kept until one of the relations is altered, granted on or dropped. */
static struct
{
	bool valid;
	bool are_copies;
	Oid extension;
	Oid schema;
	Oid relations[GPF_N_RELATIONS];
} oids;

static uint64 changes;

static void
relation_changed(Datum unused, Oid relation)
{
	/* InvalidOid stands for every relation. Under Citus, its catalogs and shards matter too. */
	bool ours = !oids.valid || !OidIsValid(relation) || gpf_citus_is_loaded();

	for (int i = 0; i < GPF_N_RELATIONS; i++)
		ours |= relation == oids.relations[i];
	if (ours)
	{
		oids.valid = false;
		changes++;
	}
}

void
gpf_relations_init(void)
{
	CacheRegisterRelcacheCallback(relation_changed, 0);
}

uint64
gpf_relation_changes(void)
{
	return changes;
}

static void
find_extension(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("gpuforest"));

	SysScanDesc scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	HeapTuple row = systable_getnext(scan);

	oids.extension = row ? ((Form_pg_extension) GETSTRUCT(row))->oid : InvalidOid;
	oids.schema = row ? ((Form_pg_extension) GETSTRUCT(row))->extnamespace : InvalidOid;
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
}

static void
find_oids(void)
{
	while (!oids.valid)
	{
		uint64 changes_before = changes;

		find_extension();
		for (int i = 0; i < GPF_N_RELATIONS; i++)
		{
			oids.relations[i] = get_relname_relid(relation_names[i], oids.schema);
			if (!OidIsValid(oids.relations[i]))
				ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation \"%s\" of extension \"gpuforest\" does not exist",
							   relation_names[i]),
						errhint("Run CREATE EXTENSION gpuforest, or undo the renaming of it."));
		}
		oids.are_copies = gpf_citus_find_copies(oids.extension, oids.relations);

		/* An invalidation that arrived during the lookups may have made the first ones stale. */
		oids.valid = changes == changes_before;
	}
}

Oid
gpf_lock_relation(GpfRelation relation)
{
	Oid oid;

	/* A DROP EXTENSION or a REINDEX CONCURRENTLY may commit while this waits for the lock. */
	do
	{
		find_oids();
		oid = oids.relations[relation];
		LockRelationOid(oid, AccessShareLock);
	} while (!oids.valid);
	return oid;
}

bool
gpf_reads_copies(void)
{
	find_oids();
	return oids.are_copies;
}

Oid
gpf_tables_owner(void)
{
	Relation versions = table_open(gpf_lock_relation(GPF_VERSIONS), NoLock);
	Oid owner = versions->rd_rel->relowner;

	table_close(versions, NoLock);
	return owner;
}

const char *
gpf_schema_name(void)
{
	find_oids();
	return quote_identifier(get_namespace_name(oids.schema));
}

Oid
gpf_internal_schema(void)
{
	Oid schema = get_namespace_oid(GPF_INTERNAL_SCHEMA, true);

	/* Until the extension is updated, anyone who may create schemas can take the name. */
	find_oids();
	if (!OidIsValid(schema) || getExtensionOfObject(NamespaceRelationId, schema) != oids.extension)
		return InvalidOid;
	return schema;
}

Oid
gpf_internal_relation(const char *name)
{
	Oid schema = gpf_internal_schema();

	return OidIsValid(schema) ? get_relname_relid(name, schema) : InvalidOid;
}

GpfTableScan
gpf_table_scan_begin(Oid table, Oid index, const char *name, int32 version)
{
	ScanKeyData keys[2];
	int n_keys = 0;
	GpfTableScan scan;

	if (name)
		ScanKeyInit(&keys[n_keys++], 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
	if (name && version > 0)
		ScanKeyInit(&keys[n_keys++], 2, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(version));

	scan.table = table_open(table, AccessShareLock);
	scan.index = index_open(index, AccessShareLock);
	scan.snapshot =
		RegisterSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
	scan.rows = systable_beginscan_ordered(scan.table, scan.index, scan.snapshot, n_keys, keys);
	return scan;
}

HeapTuple
gpf_table_scan_next(GpfTableScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	return systable_getnext_ordered(scan->rows, ForwardScanDirection);
}

Datum
gpf_table_scan_column(GpfTableScan *scan, HeapTuple row, int column)
{
	bool is_null;
	Datum value = heap_getattr(row, column, RelationGetDescr(scan->table), &is_null);

	if (is_null)
		elog(ERROR, "column %d of %s is null", column, RelationGetRelationName(scan->table));
	return value;
}

void
gpf_table_scan_end(GpfTableScan *scan)
{
	systable_endscan_ordered(scan->rows);
	UnregisterSnapshot(scan->snapshot);
	index_close(scan->index, NoLock);
	table_close(scan->table, NoLock);
}
