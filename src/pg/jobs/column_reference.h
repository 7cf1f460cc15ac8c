/*
 * The SQL type gpuforest_internal.column_reference, by which a job remembers its tables and
 * columns.
 *
 * Like a regclass it is stored as numbers, and so follows renames, and is dumped as names. Unlike
 * a regclass, it reads as "gone" if the relation has been dropped or a restore has left it out.
 * It creates no dependency, so a job never stands in the way of a DROP or an ALTER.
 *
 * A restore creates a materialized view that groups by a primary key only after it has loaded the
 * jobs. So names that are not found are kept, and may later be found as a materialized view.
 */
#ifndef GPF_COLUMN_REFERENCE_H
#define GPF_COLUMN_REFERENCE_H

typedef struct GpfColumnReference
{
	Oid relation;
	int32 column; /* the attribute number */
} GpfColumnReference;

GpfColumnReference gpf_column_reference(Datum datum);

/* NULL if the column or its relation is gone. */
char *gpf_referenced_name(GpfColumnReference reference);

#endif
