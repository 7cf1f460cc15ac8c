/*
 * Copies a scan's tuples into a row buffer.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/rel.h"

#include "pg/exec/kept_tuples.h"

#define LEAST_COLUMNS 8

bool
gpf_is_worth_keeping_tuples(const PlanState *child, GpfColumns columns)
{
	TupleDesc table = RelationGetDescr(((const ScanState *) child)->ss_currentRelation);

	return columns.count >= Max(LEAST_COLUMNS, table->natts / 2);
}

GpfKeptTuples *
gpf_kept_tuples_create(const PlanState *child, GpfColumns columns)
{
	GpfKeptTuples *kept = palloc(sizeof(GpfKeptTuples));

	kept->columns = columns;
	kept->values = palloc(sizeof(*kept->values) * list_length(child->plan->targetlist));
	kept->deformer = gpf_scan_deformer(child, columns, kept->values);
	return kept;
}

/* Toasted values stay where they are. */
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
		copies[i] = (NullableDatum){PointerGetDatum(next)};
		next += MAXALIGN(tuples[i].t_len);
	}
}
