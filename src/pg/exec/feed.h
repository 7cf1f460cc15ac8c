/*
 * Fetches the batch node's input rows from its child.
 */
#ifndef GPF_FEED_H
#define GPF_FEED_H

#include "nodes/execnodes.h"

typedef struct GpfFeed GpfFeed;

/* With by_page, a plain scan of a heap is read a page at a time, past the executor. */
GpfFeed *gpf_feed_create(PlanState *child, bool by_page);

bool gpf_feed_is_by_page(const GpfFeed *feed);

/* Says which of the child's columns, numbered from 1, the next rows must have. */
void gpf_feed_want(GpfFeed *feed, const Bitmapset *columns);

/* These go around each run of gpf_feed_next(). */
void gpf_feed_begin(GpfFeed *feed);
void gpf_feed_end(GpfFeed *feed);

/* The next row, good until the one after, or NULL at the end in this direction. */
TupleTableSlot *gpf_feed_next(GpfFeed *feed);

/*
 * Where just one column is wanted, of varying width, shows its values in up to `most` of the next
 * rows, if they are at hand and not NULL. Returns how many. They stay until they are skipped.
 */
int gpf_feed_peek(GpfFeed *feed, Datum *values, int most);
void gpf_feed_skip(GpfFeed *feed, int count);

/* Fills in the rest of that row's columns. */
void gpf_feed_complete(GpfFeed *feed);

void gpf_feed_rescan(GpfFeed *feed);

#endif
