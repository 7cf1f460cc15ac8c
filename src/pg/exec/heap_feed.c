/*
 * Reads a sequential scan's pages directly, since the executor spends more on handing over a row
 * than a GPU does on scoring it.
 *
 * The feed borrows the child's scan. The heap still chooses the pages, for parallel scans too,
 * decides which tuples are visible, and makes the checks of serializable isolation: the feed asks
 * it for the first tuple of each page, and takes the rest from the scan's list of visible ones.
 * The child's filter, which holds any row security policies, is applied before anything else looks
 * at a row. The scan's position is kept true, so the executor can carry on from it at any time.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "base/streaming.h"
#include "pg/exec/heap_feed.h"
#include "pg/exec/node.h"

/* Of a page with fewer, too much would be prefetched that is not wanted. */
#define LEAST_TUPLES_TO_PREFETCH 6

/* Asking for a page that is not in the buffer pool costs a system call, so it is done rarely. */
#define PAGES_AFTER_MISS 64

/* The child's filter, compiled again to read attributes that the deformer has found. */
typedef struct Filter
{
	ExprState *qual;
	GpfDeformer *deformer;
	GpfColumns attributes;
	const char *const **values;
	TupleTableSlot *slot;

	/* The page's visible tuples from `first` up to `end` have been deformed. */
	int first;
	int end;
} Filter;

/* The part of the next page that is yet to be prefetched. */
typedef struct Prefetch
{
	const char *next;
	const char *end;
	int bytes_per_tuple;
	int pages_to_skip;
	Buffer last_buffer; /* of the page before the one in hand */
} Prefetch;

struct GpfHeapFeed
{
	ScanState *scan;
	GpfDeformer *deformer;
	Filter filter;
	Prefetch prefetch;

	/* Since gpf_heap_feed_begin(), and this process's count of reads at that time. */
	double n_returned;
	uint32 n_used_pages;
	int64 n_earlier_reads;

	/* The page in hand, which the scan keeps pinned, and a position among its visible tuples. */
	Page page;
	int next_tuple;
	int n_tuples;
	bool is_page_used;

	/* The tuples of the last fetch. With a filter, `lines` points to `passed`. */
	const OffsetNumber *lines;
	OffsetNumber passed[MaxHeapTuplesPerPage];
};

int
gpf_attribute_of(const TargetEntry *entry)
{
	return IsA(entry->expr, Var) ? Max(((const Var *) entry->expr)->varattno, 0) : 0;
}

static bool
reads_only_attributes(List *qual)
{
	ListCell *cell;

	if (contain_subplans((Node *) qual))
		return false;
	foreach (cell, pull_var_clause((Node *) qual, 0))
	{
		if (lfirst_node(Var, cell)->varattno <= 0)
			return false;
	}
	return true;
}

bool
gpf_can_read_pages(PlanState *child)
{
	ListCell *cell;

	if (!IsA(child, SeqScanState) || child->state->es_epq_active ||
		!IsMVCCSnapshot(child->state->es_snapshot) ||
		((ScanState *) child)->ss_currentRelation->rd_tableam != GetHeapamTableAmRoutine())
		return false;
	foreach (cell, child->plan->targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (gpf_attribute_of(entry) == 0 &&
			!(IsA(entry->expr, Const) && ((const Const *) entry->expr)->constisnull))
			return false;
	}
	return reads_only_attributes(child->plan->qual);
}

TupleTableSlot *
gpf_make_null_slot(TupleDesc descriptor)
{
	/* A slot would pin a table's own descriptor, and have to be dropped, so it gets a copy. */
	TupleDesc unpinned = descriptor->tdrefcount < 0 ? descriptor : CreateTupleDescCopy(descriptor);

	return ExecStoreAllNullTuple(MakeTupleTableSlot(unpinned, &TTSOpsVirtual));
}

static Filter
create_filter(PlanState *node, List *qual, TupleDesc table)
{
	Bitmapset *attributes = gpf_columns_in((Node *) qual);

	/* Under the batch node, whose scan slot is virtual, the expression deforms nothing itself. */
	Filter filter = {.qual = ExecInitQual(qual, node),
					 .deformer = gpf_deformer_create(table, attributes),
					 .attributes = gpf_describe_columns(table, attributes),
					 .values = palloc(sizeof(*filter.values) * table->natts),
					 .slot = gpf_make_null_slot(table)};

	Assert(node->scanopsfixed && node->scanops == &TTSOpsVirtual);
	for (int number = -1; (number = bms_next_member(attributes, number)) >= 0;)
		filter.values[number - 1] = gpf_deformed(filter.deformer, number);
	return filter;
}

GpfDeformer *
gpf_scan_deformer(const PlanState *scan, GpfColumns columns, const char *const **values)
{
	static const char *const nulls[GPF_MOST_AT_ONCE];
	const List *targetlist = scan->plan->targetlist;
	Bitmapset *attributes = NULL;

	for (int i = 0; i < columns.count; i++)
		attributes = bms_add_member(attributes,
									gpf_attribute_of(list_nth(targetlist, columns.items[i].index)));

	GpfDeformer *deformer = gpf_deformer_create(
		RelationGetDescr(((const ScanState *) scan)->ss_currentRelation), attributes);

	for (int i = 0; i < columns.count; i++)
	{
		int attribute = gpf_attribute_of(list_nth(targetlist, columns.items[i].index));

		values[columns.items[i].index] = attribute != 0 ? gpf_deformed(deformer, attribute) : nulls;
	}
	return deformer;
}

GpfHeapFeed *
gpf_heap_feed_create(PlanState *node, GpfColumns wanted, const char *const **values)
{
	GpfHeapFeed *feed = palloc0(sizeof(GpfHeapFeed));
	List *qual = outerPlanState(node)->plan->qual;

	feed->scan = (ScanState *) outerPlanState(node);
	feed->deformer = gpf_scan_deformer(&feed->scan->ps, wanted, values);
	if (qual)
		feed->filter = create_filter(node, qual, RelationGetDescr(feed->scan->ss_currentRelation));
	return feed;
}

static HeapScanDesc
heap_scan(const GpfHeapFeed *feed)
{
	return (HeapScanDesc) feed->scan->ss_currentScanDesc;
}

static void
take_page(GpfHeapFeed *feed, int next_tuple)
{
	HeapScanDesc heap = heap_scan(feed);

	Assert(heap->rs_base.rs_flags & SO_ALLOW_PAGEMODE);
	Assert(BufferIsValid(heap->rs_cbuf) && next_tuple <= (int) heap->rs_ntuples);
	feed->page = BufferGetPage(heap->rs_cbuf);
	feed->next_tuple = next_tuple;
	feed->n_tuples = (int) heap->rs_ntuples;
	feed->is_page_used = false;
	feed->filter.first = feed->filter.end = 0;
}

/* Does for the child what ExecProcNode() would. */
void
gpf_heap_feed_begin(GpfHeapFeed *feed)
{
	ScanState *scan = feed->scan;

	if (scan->ps.chgParam)
		ExecReScan(&scan->ps);
	if (scan->ps.instrument)
		InstrStartNode(scan->ps.instrument);
	if (!scan->ss_currentScanDesc)
		scan->ss_currentScanDesc =
			table_beginscan(scan->ss_currentRelation, scan->ps.state->es_snapshot, 0, NULL);
	feed->n_returned = feed->n_used_pages = 0;
	feed->n_earlier_reads = pgBufferUsage.shared_blks_read;
	feed->next_tuple = feed->n_tuples = 0;
	if (heap_scan(feed)->rs_inited)
		take_page(feed, (int) heap_scan(feed)->rs_cindex + 1);
}

void
gpf_heap_feed_end(GpfHeapFeed *feed)
{
	if (feed->scan->ps.instrument)
		InstrStopNode(feed->scan->ps.instrument, feed->n_returned);
}

/*
 * Pages that were read in order tend to lie in consecutive buffers. While they do, guessing that
 * the next does too spares a lookup.
 */
static Buffer
find_next_buffer(Prefetch *prefetch, HeapScanDesc heap)
{
	Buffer buffer = heap->rs_cbuf;

	if (buffer == prefetch->last_buffer + 1 && buffer > 0 && buffer < NBuffers)
		return buffer + 1;
	if (--prefetch->pages_to_skip > 0)
		return InvalidBuffer;
	buffer = PrefetchBuffer(heap->rs_base.rs_rd, MAIN_FORKNUM, heap->rs_cblock + 1).recent_buffer;
	prefetch->pages_to_skip = buffer == InvalidBuffer ? PAGES_AFTER_MISS : 0;
	return buffer;
}

/*
 * Waiting for memory would otherwise be the largest cost of a row: buffers are scattered, and a
 * page's tuples run backward. The next page is not pinned, but a prefetch cannot go wrong.
 */
static void
aim_prefetch(Prefetch *prefetch, HeapScanDesc heap)
{
	bool is_worthwhile =
		heap->rs_cblock + 1 < heap->rs_nblocks && heap->rs_ntuples >= LEAST_TUPLES_TO_PREFETCH;
	Buffer buffer = is_worthwhile ? find_next_buffer(prefetch, heap) : InvalidBuffer;

	prefetch->last_buffer = heap->rs_cbuf;
	prefetch->next = prefetch->end = NULL;
	if (buffer == InvalidBuffer)
		return;
	prefetch->next = BufferIsLocal(buffer) ? LocalBufferBlockPointers[-buffer - 1]
										   : BufferBlocks + (size_t) (buffer - 1) * BLCKSZ;
	prefetch->end = prefetch->next + BLCKSZ;
	prefetch->bytes_per_tuple = BLCKSZ / (int) heap->rs_ntuples;
}

static inline void
prefetch_bytes(Prefetch *prefetch, ptrdiff_t bytes)
{
	const char *line = prefetch->next;

	for (bytes = Min(bytes, prefetch->end - line); bytes > 0;
		 bytes -= GPF_CACHE_LINE, line += GPF_CACHE_LINE)
		__builtin_prefetch(line, 0, 2);
	prefetch->next = line;
}

/*
 * Prefetches half the share of this many tuples. A core can have only so many lines on their way,
 * so it is done in small parts, with work in between.
 */
static inline void
prefetch_half(Prefetch *prefetch, int n_tuples)
{
	prefetch_bytes(prefetch, (ptrdiff_t) n_tuples * prefetch->bytes_per_tuple / 2);
}

static void
count_in_statistics(Relation table, int n_tuples)
{
	if (!pgstat_should_count_relation(table))
		return;
#if PG_VERSION_NUM >= 160000
	table->pgstat_info->counts.tuples_returned += n_tuples;
#else
	table->pgstat_info->t_counts.t_tuples_returned += n_tuples;
#endif
}

static pg_noinline bool
turn_page(GpfHeapFeed *feed)
{
	HeapScanDesc heap = heap_scan(feed);

	CHECK_FOR_INTERRUPTS();
	if (!table_scan_getnextslot(&heap->rs_base, ForwardScanDirection, feed->scan->ss_ScanTupleSlot))
		return false;
	Assert(heap->rs_cindex == 0);

	/* The heap has counted the first tuple, which is about to be counted with the rest. */
	count_in_statistics(heap->rs_base.rs_rd, -1);
	take_page(feed, 0);
	aim_prefetch(&feed->prefetch, heap);
	return true;
}

static void
deform_lines(const GpfHeapFeed *feed, GpfDeformer *deformer, const OffsetNumber *lines, int count)
{
	HeapTupleHeader tuples[GPF_MOST_AT_ONCE];

	for (int i = 0; i < count; i++)
		tuples[i] = (HeapTupleHeader) PageGetItem(feed->page, PageGetItemId(feed->page, lines[i]));
	gpf_deform(deformer, tuples, count);
}

static bool
passes_filter(GpfHeapFeed *feed, int tuple)
{
	Filter *filter = &feed->filter;
	ExprContext *context = feed->scan->ps.ps_ExprContext;

	if (tuple >= filter->end)
	{
		filter->first = tuple;
		filter->end = Min(tuple + GPF_MOST_AT_ONCE, feed->n_tuples);
		deform_lines(feed, filter->deformer, heap_scan(feed)->rs_vistuples + tuple,
					 filter->end - tuple);
	}
	prefetch_half(&feed->prefetch, 2);
	gpf_fill_slot(filter->slot, filter->attributes, filter->values, tuple - filter->first);
	if (!context->ecxt_per_tuple_memory->isReset)
		ResetExprContext(context);
	context->ecxt_scantuple = filter->slot;
	if (ExecQual(filter->qual, context))
		return true;
	InstrCountFiltered1(feed->scan, 1);
	return false;
}

/* Sets feed->lines to the next tuples of one page that pass the filter, and returns how many. */
static pg_attribute_always_inline int
choose_lines(GpfHeapFeed *feed, int most, uint64 *n_examined, bool *is_exhausted)
{
	HeapScanDesc heap = heap_scan(feed);
	int count = 0;

	if (feed->next_tuple == feed->n_tuples && !turn_page(feed))
	{
		*is_exhausted = true;
		return 0;
	}

	int tuple = feed->next_tuple;

	feed->lines = feed->filter.qual ? feed->passed : heap->rs_vistuples + tuple;
	if (feed->filter.qual)
	{
		for (; count < most && tuple < feed->n_tuples; tuple++)
		{
			feed->passed[count] = heap->rs_vistuples[tuple];
			count += passes_filter(feed, tuple);
		}
	}
	else
	{
		count = Min(most, feed->n_tuples - tuple);
		tuple += count;
	}
	count_in_statistics(heap->rs_base.rs_rd, tuple - feed->next_tuple);
	*n_examined += tuple - feed->next_tuple;
	feed->n_returned += count;
	feed->next_tuple = tuple;
	feed->n_used_pages += count > 0 && !feed->is_page_used;
	feed->is_page_used |= count > 0;
	heap->rs_cindex = tuple - 1;
	return count;
}

int
gpf_heap_feed_fetch(GpfHeapFeed *feed, int most, uint64 *n_examined, bool *is_exhausted)
{
	int count = choose_lines(feed, most, n_examined, is_exhausted);

	if (count == 0)
		return 0;
	prefetch_half(&feed->prefetch, count);
	deform_lines(feed, feed->deformer, feed->lines, count);
	prefetch_half(&feed->prefetch, count);
	return count;
}

GpfPageTuples
gpf_heap_feed_take(GpfHeapFeed *feed, int most, uint64 *n_examined, bool *is_exhausted)
{
	int count = choose_lines(feed, most, n_examined, is_exhausted);

	/* The heap will read about as many line pointers of the next page, and perhaps no tuple. */
	prefetch_bytes(&feed->prefetch,
				   (ptrdiff_t) (SizeOfPageHeaderData + count * sizeof(ItemIdData)));
	return (GpfPageTuples){heap_scan(feed)->rs_cbuf, feed->lines, count};
}

/* The halves go side by side, since the processor's own prefetcher follows each 4 kB apart. */
void
gpf_heap_feed_copy_page(const GpfHeapFeed *feed, char *copy)
{
	const char *page = feed->page;
	const char *next = feed->prefetch.end ? feed->prefetch.end - BLCKSZ : page;

	for (size_t low = 0, high = BLCKSZ / 2; high < BLCKSZ;
		 low += GPF_STREAMED_BYTES, high += GPF_STREAMED_BYTES)
	{
		__builtin_prefetch(next + low, 0, 2);
		__builtin_prefetch(next + high, 0, 2);
		gpf_stream_line(copy + low, page + low);
		gpf_stream_line(copy + high, page + high);
	}
}

void
gpf_heap_feed_deform(GpfHeapFeed *feed, const HeapTupleHeader *tuples, int count)
{
	gpf_deform(feed->deformer, tuples, count);
}

uint32
gpf_heap_feed_used_pages(const GpfHeapFeed *feed)
{
	return feed->n_used_pages;
}

bool
gpf_heap_feed_has_read(const GpfHeapFeed *feed)
{
	return pgBufferUsage.shared_blks_read != feed->n_earlier_reads;
}

void
gpf_heap_feed_tuples(const GpfHeapFeed *feed, HeapTupleData *tuples, int count)
{
	for (int i = 0; i < count; i++)
	{
		ItemId line = PageGetItemId(feed->page, feed->lines[i]);

		tuples[i].t_len = ItemIdGetLength(line);
		tuples[i].t_data = (HeapTupleHeader) PageGetItem(feed->page, line);
	}
}
