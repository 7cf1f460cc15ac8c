/*
 * Copies a scan's tuples into a row buffer, and deforms them again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/rel.h"

#include "pg/exec/heap_feed.h"
#include "pg/exec/kept_tuples.h"
#include "pg/input/deform.h"

#define LEAST_COLUMNS 8

struct GpfKeptTuples
{
	TupleDesc table;
	GpfColumns columns;
	int *attributes; /* for each column, from 1; 0 for one that is always null */
	Datum *values;	 /* of the last tuple, after an entry for that null */
	bool *nulls;
};

GpfKeptTuples *
gpf_kept_tuples_create(const PlanState *child, GpfColumns columns)
{
	TupleDesc table = RelationGetDescr(((const ScanState *) child)->ss_currentRelation);

	if (columns.count < Max(LEAST_COLUMNS, table->natts / 2))
		return NULL;

	GpfKeptTuples *kept = palloc(sizeof(GpfKeptTuples));

	*kept = (GpfKeptTuples){.table = table,
							.columns = columns,
							.attributes = palloc(sizeof(int) * columns.count),
							.values = palloc0(sizeof(Datum) * (table->natts + 1)),
							.nulls = palloc(sizeof(bool) * (table->natts + 1))};
	kept->nulls[0] = true;
	for (int i = 0; i < columns.count; i++)
		kept->attributes[i] =
			gpf_attribute_of(list_nth(child->plan->targetlist, columns.items[i].index));
	return kept;
}

/* As in a record, the length takes the place of xmin. Toasted values stay where they are. */
void
gpf_keep_tuples(const GpfFeed *feed, int count, NullableDatum *copies)
{
	HeapTupleData tuples[GPF_MOST_AT_ONCE];
	size_t bytes = 0;

	gpf_heap_feed_tuples(feed->heap, tuples, count);
	for (int i = 0; i < count; i++)
		bytes += MAXALIGN(tuples[i].t_len);

	char *next = palloc(bytes);

	for (int i = 0; i < count; i++)
	{
		memcpy(next, tuples[i].t_data, tuples[i].t_len);
		HeapTupleHeaderSetDatumLength((HeapTupleHeader) next, tuples[i].t_len);
		copies[i] = (NullableDatum){PointerGetDatum(next)};
		next += MAXALIGN(tuples[i].t_len);
	}
}

void
gpf_restore_tuple(GpfKeptTuples *kept, Datum copy, TupleTableSlot *slot)
{
	HeapTupleHeader header = (HeapTupleHeader) DatumGetPointer(copy);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};

	heap_deform_tuple(&tuple, kept->table, kept->values + 1, kept->nulls + 1);
	for (int i = 0; i < kept->columns.count; i++)
	{
		slot->tts_values[kept->columns.items[i].index] = kept->values[kept->attributes[i]];
		slot->tts_isnull[kept->columns.items[i].index] = kept->nulls[kept->attributes[i]];
	}
}
