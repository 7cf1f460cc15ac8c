/*
 * The feed over a plain sequential scan of a heap.
 */
#ifndef GPF_HEAP_FEED_H
#define GPF_HEAP_FEED_H

#include "storage/buf.h"

#include "pg/exec/feed.h"
#include "pg/input/deform.h"
#include "pg/input/value.h"

typedef struct GpfHeapFeed GpfHeapFeed;

bool gpf_can_read_pages(PlanState *child);

/* For the child of `node`. Sets values[c], for each wanted column c, to where fetches put it. */
GpfHeapFeed *gpf_heap_feed_create(PlanState *node, GpfColumns wanted, const char *const **values);

/* As in feed.h. */
void gpf_heap_feed_begin(GpfHeapFeed *feed);
void gpf_heap_feed_end(GpfHeapFeed *feed);
int gpf_heap_feed_fetch(GpfHeapFeed *feed, int most, uint64 *n_examined, bool *is_exhausted);

/* Some tuples of the page that the scan has pinned. They are good until the feed is next used. */
typedef struct GpfPageTuples
{
	Buffer buffer;
	const OffsetNumber *lines;
	int count;
} GpfPageTuples;

/* A fetch that can take all that is left of a page, and deforms nothing. */
GpfPageTuples gpf_heap_feed_take(GpfHeapFeed *feed, int most, uint64 *n_examined,
								 bool *is_exhausted);

/* Copies the page of the tuples that were last taken, with streaming stores (base/streaming.h). */
void gpf_heap_feed_copy_page(const GpfHeapFeed *feed, char *copy);

/* Sets the feed's values from tuples that were taken earlier, as if they had just been fetched. */
void gpf_heap_feed_deform(GpfHeapFeed *feed, const HeapTupleHeader *tuples, int count);

/* Since gpf_heap_feed_begin(): the pages that yielded a row, and whether any had to be read in. */
uint32 gpf_heap_feed_used_pages(const GpfHeapFeed *feed);
bool gpf_heap_feed_has_read(const GpfHeapFeed *feed);

/* The length and the place of each tuple of the last fetch. */
void gpf_heap_feed_tuples(const GpfHeapFeed *feed, HeapTupleData *tuples, int count);

/* The attribute that one of a scan's columns is, or 0 if it is not an ordinary one. */
int gpf_attribute_of(const TargetEntry *entry);

/* A deformer for some of a scan's columns. Sets values[c], for each, to where it puts them. */
GpfDeformer *gpf_scan_deformer(const PlanState *scan, GpfColumns columns,
							   const char *const **values);

/* A virtual slot of nulls that holds nothing but memory, and so goes with the current context. */
TupleTableSlot *gpf_make_null_slot(TupleDesc descriptor);

/* Sets some columns of such a slot from one row's values. */
static inline void
gpf_fill_slot(TupleTableSlot *slot, GpfColumns columns, const char *const *const *values, int row)
{
	for (int i = 0; i < columns.count; i++)
	{
		GpfColumn column = columns.items[i];
		const char *bytes = values[column.index][row];

		slot->tts_isnull[column.index] = bytes == NULL;
		slot->tts_values[column.index] =
			bytes ? fetch_att(bytes, column.by_value, column.length) : 0;
	}
}

#endif
