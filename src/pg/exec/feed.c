/*
 * Fetches rows through the executor, or else leaves it to heap_feed.c or carried_tuple.c.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/expandeddatum.h"

#include "pg/exec/carried_tuple.h"
#include "pg/exec/feed.h"
#include "pg/exec/heap_feed.h"
#include "pg/input/deform.h"

/* With fewer there is little work between prefetches of the next page, so those are kept short. */
#define FEW_COLUMNS 4

/* For copies of the rows of one fetch. A row that does not fit is the last, and needs none. */
#define COPY_BYTES_PER_COLUMN 512
#define LEAST_COPY_BYTES 8192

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

static size_t
copy_room(const GpfFeed *feed)
{
	return Max(LEAST_COPY_BYTES, (size_t) COPY_BYTES_PER_COLUMN * feed->wanted.count);
}

GpfFeed *
gpf_feed_create(PlanState *node, GpfFeedSource source, int most_at_once, const Bitmapset *wanted,
				const Bitmapset *evaluated)
{
	static const char *const nulls[GPF_MOST_AT_ONCE];
	GpfFeed *feed = palloc0(sizeof(GpfFeed));
	TupleDesc descriptor =
		source.carried ? node->scandesc : ExecGetResultType(outerPlanState(node));

	Assert(bms_is_subset(evaluated, wanted) && most_at_once <= GPF_MOST_AT_ONCE);
	feed->child = outerPlanState(node);
	feed->most_at_once = most_at_once;
	feed->wanted = gpf_describe_columns(descriptor, wanted);
	feed->evaluated = gpf_describe_columns(descriptor, evaluated);
	feed->values = palloc(sizeof(*feed->values) * descriptor->natts);
	for (int i = 0; i < descriptor->natts; i++)
		feed->values[i] = nulls;
	if (source.by_page && feed->wanted.count < FEW_COLUMNS)
		feed->most_at_once = Min(most_at_once, GPF_MOST_AT_ONCE / 2);
	if (source.by_page)
		feed->heap = gpf_heap_feed_create(node, feed->wanted, feed->values);
	else if (source.carried)
		feed->tuples =
			gpf_tuple_feed_create(source.carried, feed->wanted, most_at_once, feed->values);
	if (feed->heap || feed->tuples)
	{
		feed->slot = gpf_make_null_slot(descriptor);
		return feed;
	}
	feed->bytes = palloc(sizeof(*feed->bytes) * feed->wanted.count * most_at_once);
	feed->copies = most_at_once > 1 ? palloc(copy_room(feed)) : NULL;
	for (int i = 0; i < feed->wanted.count; i++)
		feed->values[feed->wanted.items[i].index] = &feed->bytes[(size_t) i * most_at_once];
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

static bool
fetch_slot(GpfFeed *feed)
{
	GpfColumns wanted = feed->wanted;

	feed->slot = ExecProcNode(feed->child);
	feed->is_exhausted = TupIsNull(feed->slot);
	if (feed->is_exhausted)
		return false;
	if (wanted.count > 0)
		slot_getsomeattrs(feed->slot, wanted.items[wanted.count - 1].index + 1);
	feed->n_examined++;
	return true;
}

static void
point_at_slot(const GpfFeed *feed, int row)
{
	const TupleTableSlot *slot = feed->slot;

	for (int i = 0; i < feed->wanted.count; i++)
	{
		GpfColumn column = feed->wanted.items[i];

		feed->bytes[(size_t) i * feed->most_at_once + row] =
			slot->tts_isnull[column.index]
				? NULL
				: gpf_datum_bytes(&slot->tts_values[column.index], column.by_value);
	}
}

/* Copies an expanded value and returns its length, or returns 0. */
static size_t
flatten_value(Datum datum, char *copy, const char *limit)
{
	if (!VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(datum)))
		return 0;

	size_t length = EOH_get_flat_size(DatumGetEOHP(datum));

	if (copy + length > limit)
		return 0;
	EOH_flatten_into(DatumGetEOHP(datum), copy, length);
	return length;
}

/* Returns where the next copy goes, or NULL if this one could not be made. */
static char *
copy_slot(const GpfFeed *feed, int row, char *next)
{
	const Datum *datums = feed->slot->tts_values;
	const bool *nulls = feed->slot->tts_isnull;
	const GpfColumn *end = feed->wanted.items + feed->wanted.count;
	const char **bytes = feed->bytes + row;
	ptrdiff_t stride = feed->most_at_once;

	/* What is passed by value is sure to fit. */
	const char *limit = feed->copies + copy_room(feed) - sizeof(Datum) * feed->wanted.count;

	if (next > limit)
		return NULL;
	for (const GpfColumn *column = feed->wanted.items; column < end; column++, bytes += stride)
	{
		Datum datum = datums[column->index];
		const char *value = DatumGetPointer(datum);

		*bytes = nulls[column->index] ? NULL : next;
		if (column->by_value || *bytes == NULL)
		{
			*(Datum *) next = datum;
			next += sizeof(Datum);
			continue;
		}

		size_t length = att_addlength_pointer(0, column->length, value);

		if (unlikely(column->length == -1 && gpf_points_into_memory(value)))
			length = flatten_value(datum, next, limit);
		else if (next + MAXALIGN(length) <= limit)
			memcpy(next, value, length);
		next += MAXALIGN(length);
		if (length == 0 || next > limit)
			return NULL;
	}
	return next;
}

/* A slot's values last only until the next is fetched, so all rows but the last are copied. */
static int
fetch_from_executor(GpfFeed *feed, int most)
{
	char *next_copy = feed->copies;

	for (int row = 0;; row++)
	{
		if (!fetch_slot(feed))
			return row;
		if (row == most - 1 || !(next_copy = copy_slot(feed, row, next_copy)))
		{
			point_at_slot(feed, row);
			return row + 1;
		}
	}
}

int
gpf_feed_fetch(GpfFeed *feed, int most)
{
	Assert(most > 0 && !feed->is_exhausted);
	most = Min(most, feed->most_at_once);
	if (feed->heap)
		return gpf_heap_feed_fetch(feed->heap, most, &feed->n_examined, &feed->is_exhausted);
	if (feed->tuples)
		return gpf_tuple_feed_fetch(feed->tuples, most, &feed->n_examined, &feed->is_exhausted);
	return fetch_from_executor(feed, most);
}

TupleTableSlot *
gpf_feed_row(GpfFeed *feed)
{
	Assert(feed->most_at_once == 1);
	if (feed->heap || feed->tuples)
		gpf_fill_slot(feed->slot, feed->evaluated, feed->values, 0);
	return feed->slot;
}
