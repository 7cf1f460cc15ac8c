/*
 * Fetches rows through the executor, one at a time, or else leaves it to heap_feed.c.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "pg/exec/feed.h"
#include "pg/exec/heap_feed.h"

GpfColumns
gpf_describe_columns(TupleDesc descriptor, const Bitmapset *numbers)
{
	GpfColumns columns = {palloc(sizeof(GpfColumn) * bms_num_members(numbers)), 0};

	for (int number = -1; (number = bms_next_member(numbers, number)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, number - 1);

		columns.items[columns.count++] = (GpfColumn){number - 1, column->attlen, column->attbyval};
	}
	return columns;
}

GpfFeed *
gpf_feed_create(PlanState *node, bool by_page, const Bitmapset *wanted, const Bitmapset *evaluated)
{
	GpfFeed *feed = palloc0(sizeof(GpfFeed));
	TupleDesc descriptor = ExecGetResultType(outerPlanState(node));

	Assert(bms_is_subset(evaluated, wanted));
	feed->child = outerPlanState(node);
	feed->wanted = gpf_describe_columns(descriptor, wanted);
	feed->evaluated = gpf_describe_columns(descriptor, evaluated);
	feed->values = palloc0(sizeof(*feed->values) * descriptor->natts);
	if (by_page)
	{
		feed->heap = gpf_heap_feed_create(node, feed->wanted, feed->values);
		feed->slot = gpf_make_null_slot(descriptor);
		return feed;
	}
	feed->bytes = palloc(sizeof(*feed->bytes) * feed->wanted.count);
	for (int i = 0; i < feed->wanted.count; i++)
		feed->values[feed->wanted.items[i].index] = &feed->bytes[i];
	return feed;
}

void
gpf_feed_begin(GpfFeed *feed)
{
	feed->is_exhausted = false;
	if (feed->heap)
		gpf_heap_feed_begin(feed->heap);
}

void
gpf_feed_end(GpfFeed *feed)
{
	if (feed->heap)
		gpf_heap_feed_end(feed->heap);
}

static int
fetch_from_executor(GpfFeed *feed)
{
	TupleTableSlot *slot = feed->slot = ExecProcNode(feed->child);
	GpfColumns wanted = feed->wanted;

	feed->is_exhausted = TupIsNull(slot);
	if (feed->is_exhausted)
		return 0;
	if (wanted.count > 0)
		slot_getsomeattrs(slot, wanted.items[wanted.count - 1].index + 1);

	const Datum *datums = slot->tts_values;
	const bool *nulls = slot->tts_isnull;
	const char **bytes = feed->bytes;

	for (int i = 0; i < wanted.count; i++)
	{
		GpfColumn column = wanted.items[i];

		bytes[i] =
			nulls[column.index] ? NULL : gpf_datum_bytes(&datums[column.index], column.by_value);
	}
	feed->n_examined++;
	return 1;
}

int
gpf_feed_fetch(GpfFeed *feed, int most)
{
	Assert(most > 0 && !feed->is_exhausted);
	if (!feed->heap)
		return fetch_from_executor(feed);
	return gpf_heap_feed_fetch(feed->heap, most, &feed->n_examined, &feed->is_exhausted);
}

TupleTableSlot *
gpf_feed_row(GpfFeed *feed, int row)
{
	if (feed->heap)
		gpf_fill_slot(feed->slot, feed->evaluated, feed->values, row);
	return feed->slot;
}

TupleTableSlot *
gpf_feed_whole_row(GpfFeed *feed, int row)
{
	TupleTableSlot *slot = feed->heap ? gpf_heap_feed_whole_row(feed->heap, row) : feed->slot;

	slot_getallattrs(slot);
	return slot;
}
