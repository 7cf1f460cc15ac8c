/*
 * Finds the extension's own relations, and scans its tables by model name.
 */
#ifndef GPF_RELATIONS_H
#define GPF_RELATIONS_H

#include "access/genam.h"

/* The schema of the objects that users do not name. Databases still at 0.1.0 lack it. */
#define GPF_INTERNAL_SCHEMA "gpuforest_internal"

/* The relations that every version of the extension has. */
typedef enum GpfRelation
{
	GPF_MODELS_VIEW,
	GPF_VERSIONS,
	GPF_VERSIONS_BY_NUMBER,
	GPF_VERSIONS_ACTIVE,
	GPF_FORESTS,
	GPF_FORESTS_IN_ORDER,
	GPF_FILES,
	GPF_FILES_IN_ORDER,
	GPF_N_RELATIONS
} GpfRelation;

/* Gives the OID, with an AccessShareLock on it. */
Oid gpf_lock_relation(GpfRelation relation);

/* Whether the versions and the forests are a Citus node's copies. citus/copies.c says why. */
bool gpf_reads_copies(void);

/* The owner of the extension's tables. */
Oid gpf_tables_owner(void);

/* The extension's schema, quoted for use in SQL. */
const char *gpf_schema_name(void);

/* GPF_INTERNAL_SCHEMA and a relation in it. Both give InvalidOid if there is none. */
Oid gpf_internal_schema(void);
Oid gpf_internal_relation(const char *name);

/* Counts the times that one of the GpfRelations may have been altered, granted on or dropped. */
uint64 gpf_relation_changes(void);

typedef struct GpfTableScan
{
	Relation table;
	Relation index;
	Snapshot snapshot;
	SysScanDesc rows;
} GpfTableScan;

/*
 * Scans the rows of a name in index order, under the active snapshot. With a version above zero,
 * it scans only that version's, and with no name, all rows. The name and the version must be the
 * table's first two columns.
 */
GpfTableScan gpf_table_scan_begin(Oid table, Oid index, const char *name, int32 version);
HeapTuple gpf_table_scan_next(GpfTableScan *scan);
void gpf_table_scan_end(GpfTableScan *scan);

/* The value of a NOT NULL column, counted from 1. */
Datum gpf_table_scan_column(GpfTableScan *scan, HeapTuple row, int column);

void gpf_relations_init(void);

#endif
