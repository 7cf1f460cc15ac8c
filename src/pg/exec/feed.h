/*
 * The feed: fetches the batch node's input rows from its child, a few at a time, and says where
 * their values lie.
 */
#ifndef GPF_FEED_H
#define GPF_FEED_H

#include "nodes/execnodes.h"

/* One of the child's columns. */
typedef struct GpfColumn
{
	int index; /* from 0 */
	int16 length;
	bool by_value;
} GpfColumn;

typedef struct GpfColumns
{
	GpfColumn *items;
	int count;
} GpfColumns;

/* With neither, the node's columns are those of the child's rows. */
typedef struct GpfFeedSource
{
	bool by_page; /* It needs gpf_can_read_pages(). */
	const struct GpfCarriedTuple *carried;
} GpfFeedSource;

typedef struct GpfFeed
{
	PlanState *child;
	struct GpfHeapFeed *heap;	 /* NULL unless the child's pages are read directly */
	struct GpfTupleFeed *tuples; /* NULL unless its rows carry a tuple */

	/* For each column, the GpfValue.bytes of the rows last fetched. Unwanted ones are null. */
	const char *const **values;
	bool is_exhausted;
	uint64 n_examined; /* rows, counting those that the child's filter is known to have rejected */

	GpfColumns wanted;
	GpfColumns evaluated; /* the wanted columns that expressions read from a slot */
	TupleTableSlot *slot;

	/*
	 * With neither: what `values` point to, and copies of the rows that the child has moved past.
	 */
	const char **bytes;
	char *copies;
	int most_at_once;
} GpfFeed;

/* Describes the columns with these numbers, which count from 1. */
GpfColumns gpf_describe_columns(TupleDesc descriptor, const Bitmapset *numbers);

/* For the child of `node`, in the current memory context. */
GpfFeed *gpf_feed_create(PlanState *node, GpfFeedSource source, int most_at_once,
						 const Bitmapset *wanted, const Bitmapset *evaluated);

/* These go around each series of fetches. At other times the child can be read as usual. */
void gpf_feed_begin(GpfFeed *feed);
void gpf_feed_end(GpfFeed *feed);

/*
 * Fetches up to `most` rows, which are good until the next fetch, and returns how many. That can be
 * none even before the end.
 */
int gpf_feed_fetch(GpfFeed *feed, int most);

/* After a fetch of one row: that row, with the columns that expressions read. */
TupleTableSlot *gpf_feed_row(GpfFeed *feed);

#endif
