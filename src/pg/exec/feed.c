/*
 * The batch node's input.
 *
 * The executor spends more on handing over a row than a GPU does on scoring it. So over a plain
 * sequential scan of a heap, the feed borrows the child's scan and walks each page itself. The heap
 * still chooses the pages, for parallel scans too, decides which tuples are visible, and makes the
 * checks of serializable isolation. The child's filter, which holds any row security policies, is
 * still applied first.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "pg/exec/feed.h"

#define CACHE_LINE 64

/* Of a page with fewer, too much would be prefetched that is not wanted. */
#define LEAST_TUPLES_TO_PREFETCH 8

/* Asking for a page that is not in the buffer pool costs a system call, so it is done rarely. */
#define PAGES_AFTER_MISS 64

/* A wanted column. */
typedef struct Source
{
	int column;	   /* of the child's output, from 0 */
	int attribute; /* of the table, from 0 */
	int offset;	   /* in a tuple without NULLs; a varlena's may yet need aligning */
	int16 length;
	bool by_value;
	char align;
} Source;

struct GpfFeed
{
	PlanState *child;
	TupleTableSlot *row;
	int n_wanted; /* up to the last that is wanted: columns, or by page the table's attributes */

	/* By page. */
	ScanState *scan; /* NULL otherwise */
	Source *sources;
	int n_sources;
	bool at_fixed_offsets;
	Page page;
	int next_tuple;
	int n_tuples;
	bool is_stored; /* the current tuple is in the scan's slot */
	double n_rows;

	/* The part of the next page that is yet to be prefetched, a stride for each tuple. */
	const char *ahead;
	const char *ahead_end;
	int stride;
	int pages_to_skip;
};

/* The attribute that one of a scan's columns is, from 0, or -1 if it is not one. */
static int
attribute_of(const TargetEntry *entry)
{
	return IsA(entry->expr, Var) ? Max(((const Var *) entry->expr)->varattno, 0) - 1 : -1;
}

static bool
is_plain_heap_scan(PlanState *child)
{
	ListCell *cell;

	if (!IsA(child, SeqScanState) || child->state->es_epq_active ||
		!IsMVCCSnapshot(child->state->es_snapshot) ||
		((ScanState *) child)->ss_currentRelation->rd_tableam != GetHeapamTableAmRoutine())
		return false;
	foreach (cell, child->plan->targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (attribute_of(entry) < 0 &&
			!(IsA(entry->expr, Const) && ((const Const *) entry->expr)->constisnull))
			return false;
	}
	return true;
}

GpfFeed *
gpf_feed_create(PlanState *child, bool by_page)
{
	GpfFeed *feed = palloc0(sizeof(GpfFeed));

	feed->child = child;
	if (by_page && is_plain_heap_scan(child))
	{
		feed->scan = (ScanState *) child;
		feed->sources = palloc(sizeof(Source) * list_length(child->plan->targetlist));
		feed->row = ExecInitExtraTupleSlot(child->state, ExecGetResultType(child), &TTSOpsVirtual);
		ExecStoreAllNullTuple(feed->row);
	}
	return feed;
}

bool
gpf_feed_is_by_page(const GpfFeed *feed)
{
	return feed->scan != NULL;
}

/* Sets source->offset, unless a column of varying width comes before it. */
static bool
find_offset(TupleDesc table, Source *source)
{
	uintptr_t offset = 0;

	for (int i = 0; i < source->attribute; i++)
	{
		Form_pg_attribute before = TupleDescAttr(table, i);

		if (before->attlen < 0)
			return false;
		offset = att_align_nominal(offset, before->attalign) + before->attlen;
	}
	source->offset = (int) (source->length < 0 ? offset : att_align_nominal(offset, source->align));
	return true;
}

static void
want_attribute(GpfFeed *feed, int column, int attribute)
{
	TupleDesc table = RelationGetDescr(feed->scan->ss_currentRelation);
	Form_pg_attribute described = TupleDescAttr(table, attribute);
	Source *source = &feed->sources[feed->n_sources++];

	*source =
		(Source){column, attribute, 0, described->attlen, described->attbyval, described->attalign};
	feed->at_fixed_offsets = feed->at_fixed_offsets && find_offset(table, source);
	feed->n_wanted = Max(feed->n_wanted, attribute + 1);
}

void
gpf_feed_want(GpfFeed *feed, const Bitmapset *columns)
{
	feed->n_wanted = 0;
	feed->n_sources = 0;
	feed->at_fixed_offsets = true;
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		int attribute = attribute_of(list_nth(feed->child->plan->targetlist, number - 1));

		if (!feed->scan)
			feed->n_wanted = number;
		else if (attribute >= 0)
			want_attribute(feed, number - 1, attribute);
	}
}

/* By page, the feed does for the child what ExecProcNode() would. */
void
gpf_feed_begin(GpfFeed *feed)
{
	ScanState *scan = feed->scan;

	if (!scan)
		return;
	if (scan->ps.chgParam)
		ExecReScan(&scan->ps);
	if (scan->ps.instrument)
		InstrStartNode(scan->ps.instrument);
	if (!scan->ss_currentScanDesc)
		scan->ss_currentScanDesc =
			table_beginscan(scan->ss_currentRelation, scan->ps.state->es_snapshot, 0, NULL);
	feed->n_rows = 0;
}

void
gpf_feed_end(GpfFeed *feed)
{
	if (feed->scan && feed->child->instrument)
		InstrStopNode(feed->child->instrument, feed->n_rows);
}

/*
 * Waiting for memory would otherwise be the largest cost of a row: buffers are scattered, and a
 * page's tuples run backward. The next page is not pinned, but a prefetch cannot go wrong.
 */
static void
look_ahead(GpfFeed *feed, HeapScanDesc heap)
{
	BlockNumber block = heap->rs_cblock + 1;

	feed->ahead = feed->ahead_end = NULL;
	if (block >= heap->rs_nblocks || feed->n_tuples < LEAST_TUPLES_TO_PREFETCH ||
		--feed->pages_to_skip > 0)
		return;

	Buffer buffer = PrefetchBuffer(heap->rs_base.rs_rd, MAIN_FORKNUM, block).recent_buffer;

	feed->pages_to_skip = buffer == InvalidBuffer ? PAGES_AFTER_MISS : 0;
	if (buffer == InvalidBuffer)
		return;
	feed->ahead = BufferIsLocal(buffer) ? LocalBufferBlockPointers[-buffer - 1]
										: BufferBlocks + (size_t) (buffer - 1) * BLCKSZ;
	feed->ahead_end = feed->ahead + BLCKSZ;
	feed->stride = BLCKSZ / feed->n_tuples;
}

/* To the second-level cache, since the rest of this page is still to be read. */
static inline void
prefetch_for(GpfFeed *feed, int n_tuples)
{
	const char *line = feed->ahead;
	ptrdiff_t bytes = Min((ptrdiff_t) n_tuples * feed->stride, feed->ahead_end - line);

	for (; bytes > 0; bytes -= CACHE_LINE, line += CACHE_LINE)
		__builtin_prefetch(line, 0, 2);
	feed->ahead = line;
}

/* Has the heap fetch the next page's first visible tuple, and tells it that the rest are taken. */
static pg_noinline bool
turn_page(GpfFeed *feed, HeapScanDesc heap)
{
	CHECK_FOR_INTERRUPTS();
	if (!table_scan_getnextslot(&heap->rs_base, ForwardScanDirection, feed->scan->ss_ScanTupleSlot))
		return false;
	feed->page = BufferGetPage(heap->rs_cbuf);
	feed->next_tuple = 0;
	feed->n_tuples = (int) heap->rs_ntuples;
	heap->rs_cindex = heap->rs_ntuples - 1;
	look_ahead(feed, heap);
	return true;
}

static inline bool
next_tuple(GpfFeed *feed, HeapScanDesc heap)
{
	if (feed->next_tuple < feed->n_tuples)
		pgstat_count_heap_getnext(heap->rs_base.rs_rd);
	else if (!turn_page(feed, heap))
		return false;
	prefetch_for(feed, 1);

	OffsetNumber line = heap->rs_vistuples[feed->next_tuple++];
	ItemId item = PageGetItemId(feed->page, line);

	heap->rs_ctup.t_data = (HeapTupleHeader) PageGetItem(feed->page, item);
	heap->rs_ctup.t_len = ItemIdGetLength(item);
	ItemPointerSetOffsetNumber(&heap->rs_ctup.t_self, line);
	feed->is_stored = false;
	return true;
}

static TupleTableSlot *
stored_tuple(GpfFeed *feed)
{
	HeapScanDesc heap = (HeapScanDesc) feed->scan->ss_currentScanDesc;

	if (!feed->is_stored)
		ExecStoreBufferHeapTuple(&heap->rs_ctup, feed->scan->ss_ScanTupleSlot, heap->rs_cbuf);
	feed->is_stored = true;
	return feed->scan->ss_ScanTupleSlot;
}

static pg_noinline bool
passes_filter(GpfFeed *feed)
{
	PlanState *child = feed->child;

	ResetExprContext(child->ps_ExprContext);
	child->ps_ExprContext->ecxt_scantuple = stored_tuple(feed);
	if (ExecQual(child->qual, child->ps_ExprContext))
		return true;
	InstrCountFiltered1(child, 1);
	CHECK_FOR_INTERRUPTS();
	return false;
}

static inline bool
is_regular(const GpfFeed *feed, HeapTupleHeader tuple)
{
	return !(tuple->t_infomask & HEAP_HASNULL) && HeapTupleHeaderGetNatts(tuple) >= feed->n_wanted;
}

static inline Datum
value_at_offset(const Source *source, HeapTupleHeader tuple)
{
	const char *data = (const char *) tuple + tuple->t_hoff;
	uintptr_t offset = source->offset;

	if (source->length < 0)
		offset = att_align_pointer(offset, source->align, source->length, data + offset);
	return fetch_att(data + offset, source->by_value, source->length);
}

static inline void
pick_at_offsets(const GpfFeed *feed, HeapTupleHeader tuple)
{
	const Source *end = feed->sources + feed->n_sources;
	Datum *values = feed->row->tts_values;
	bool *nulls = feed->row->tts_isnull;

	for (const Source *source = feed->sources; source < end; source++)
	{
		values[source->column] = value_at_offset(source, tuple);
		nulls[source->column] = false;
	}
}

static inline void
pick(const GpfFeed *feed, const TupleTableSlot *tuple, int column, int attribute)
{
	feed->row->tts_values[column] = tuple->tts_values[attribute];
	feed->row->tts_isnull[column] = tuple->tts_isnull[attribute];
}

static pg_noinline void
pick_from_slot(GpfFeed *feed)
{
	TupleTableSlot *tuple = stored_tuple(feed);

	slot_getsomeattrs(tuple, feed->n_wanted);
	for (int i = 0; i < feed->n_sources; i++)
		pick(feed, tuple, feed->sources[i].column, feed->sources[i].attribute);
}

static TupleTableSlot *
next_from_page(GpfFeed *feed)
{
	HeapScanDesc heap = (HeapScanDesc) feed->scan->ss_currentScanDesc;

	do
	{
		if (!next_tuple(feed, heap))
			return NULL;
	} while (feed->child->qual && !passes_filter(feed));

	HeapTupleHeader tuple = heap->rs_ctup.t_data;

	if (feed->at_fixed_offsets && is_regular(feed, tuple))
		pick_at_offsets(feed, tuple);
	else
		pick_from_slot(feed);
	feed->n_rows++;
	return feed->row;
}

TupleTableSlot *
gpf_feed_next(GpfFeed *feed)
{
	if (feed->scan)
		return next_from_page(feed);
	feed->row = ExecProcNode(feed->child);
	if (TupIsNull(feed->row))
		return NULL;
	slot_getsomeattrs(feed->row, feed->n_wanted);
	return feed->row;
}

int
gpf_feed_peek(GpfFeed *feed, Datum *values, int most)
{
	const Source *source = feed->sources;

	if (feed->n_sources != 1 || source->length != -1 || !feed->at_fixed_offsets ||
		feed->child->qual)
		return 0;

	const OffsetNumber *lines =
		((HeapScanDesc) feed->scan->ss_currentScanDesc)->rs_vistuples + feed->next_tuple;
	uintptr_t packed = source->offset;
	uintptr_t aligned = att_align_nominal(packed, source->align);
	Page page = feed->page;
	int count = Min(most, feed->n_tuples - feed->next_tuple);

	prefetch_for(feed, count);
	for (int i = 0; i < count; i++)
	{
		HeapTupleHeader tuple = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, lines[i]));
		const char *data = (const char *) tuple + tuple->t_hoff;

		if (!is_regular(feed, tuple))
			return i;
		values[i] = PointerGetDatum(data + (VARATT_NOT_PAD_BYTE(data + packed) ? packed : aligned));
	}
	return count;
}

void
gpf_feed_skip(GpfFeed *feed, int count)
{
	Relation table = feed->scan->ss_currentRelation;

	feed->next_tuple += count;
	feed->n_rows += count;
	if (!pgstat_should_count_relation(table))
		return;
#if PG_VERSION_NUM >= 160000
	table->pgstat_info->counts.tuples_returned += count;
#else
	table->pgstat_info->t_counts.t_tuples_returned += count;
#endif
}

void
gpf_feed_complete(GpfFeed *feed)
{
	TupleTableSlot *whole = feed->scan ? stored_tuple(feed) : feed->row;
	ListCell *cell;

	slot_getallattrs(whole);
	if (!feed->scan)
		return;
	foreach (cell, feed->child->plan->targetlist)
	{
		if (attribute_of(lfirst(cell)) >= 0)
			pick(feed, whole, foreach_current_index(cell), attribute_of(lfirst(cell)));
	}
}

void
gpf_feed_rescan(GpfFeed *feed)
{
	feed->next_tuple = feed->n_tuples = 0;

	/* A child with changed parameters is rescanned when it is next read. */
	if (!feed->child->chgParam)
		ExecReScan(feed->child);
}
