/*
 * Fills row buffers with a heap scan's pages, for the GPU to decode, so that the backend touches
 * only the tuples that it returns.
 *
 * The heap feed still picks the tuples: those that are visible and pass the scan's filter. A buffer
 * keeps their pages, copied or pinned, until its rows are gone. Tuples that the GPU declines, or
 * all of them if it fails, are then decoded from there and scored as any other rows are.
 */
#ifndef GPF_PAGE_SENDER_H
#define GPF_PAGE_SENDER_H

#include "pg/exec/cutoff.h"
#include "pg/exec/scorer.h"

typedef struct GpfPageSender GpfPageSender;

/*
 * For a bound scorer and its heap feed, in the current memory context. Returns NULL if the calls
 * cannot be scored from pages. `cutoffs` is NULL if the node has none.
 */
GpfPageSender *gpf_page_sender_create(GpfScorer *scorer, GpfFeed *feed,
									  const GpfBufferLayout *layout, GpfCutoffs *cutoffs);

/* Submits a buffer that was filled either way, and chooses how to send the next. */
void gpf_submit_and_choose(GpfPageSender *sender, GpfRowBuffer *buffer, bool may_send_pages);

/*
 * If pages are the choice, opens their batch for an empty buffer, lowers its most_rows to what that
 * can hold, and returns true.
 */
bool gpf_open_pages(GpfPageSender *sender, GpfRowBuffer *buffer);

/* Adds the tuples of the feed's next page. Returns the time that single calls would take. */
double gpf_add_page(GpfPageSender *sender, GpfRowBuffer *buffer);

/*
 * Waits for the GPU. Afterwards the buffer is like one that was filled with rows, less some that
 * the cutoffs drop.
 */
void gpf_collect_pages(GpfPageSender *sender, GpfRowBuffer *buffer);

#endif
