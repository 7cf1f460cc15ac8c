/*
 * Sends a scan's tuple up through joins as one value, and takes it apart at the top.
 *
 * The value is an expanded object that stands for whichever tuple the scan is on, so a row that a
 * join rejects is never copied. Whatever keeps a value beyond the next fetch has to flatten it, as
 * the feed does, or a hash join that puts a row off to a later batch, and that copies the tuple.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pg/exec/carried_tuple.h"
#include "pg/exec/heap_feed.h"
#include "pg/input/deform.h"

struct GpfCarriedTuple
{
	ExpandedObjectHeader header;
	ScanState *scan;
	CustomScanState *node;
	int n_columns; /* of the node */
	int column;	   /* of its child, from 1 */

	/* For gpf_unpack_row(): the tuple's attributes, and the node's columns. */
	Datum *values;
	bool *nulls;
	TupleTableSlot *slot;
};

struct GpfTupleFeed
{
	GpfFeed *rows;
	const char *const *tuples;
	GpfDeformer *deformer;
	MemoryContext context; /* for those of the last fetch that were not flat and aligned */
};

static HeapTuple
current_tuple(const ExpandedObjectHeader *header)
{
	const ScanState *scan = ((const GpfCarriedTuple *) header)->scan;

	return ExecFetchSlotHeapTuple(scan->ps.ps_ExprContext->ecxt_scantuple, false, NULL);
}

static Size
flat_size(ExpandedObjectHeader *header)
{
	return current_tuple(header)->t_len;
}

/* As in a record, the length takes the place of xmin. Toasted values stay where they are. */
static void
flatten(ExpandedObjectHeader *header, void *flat, Size size)
{
	memcpy(flat, current_tuple(header)->t_data, size);
	HeapTupleHeaderSetDatumLength((HeapTupleHeader) flat, size);
}

/* Not DatumGetHeapTupleHeader(), which expects a record's header to name its type. */
static HeapTupleHeader
flat_tuple(Datum value)
{
	return (HeapTupleHeader) PG_DETOAST_DATUM(value);
}

static TupleDesc
table_descriptor(const GpfCarriedTuple *carried)
{
	return RelationGetDescr(carried->scan->ss_currentRelation);
}

/* The scan's last column is a null constant, which has a value only while the scan compiles it. */
GpfCarriedTuple *
gpf_start_carrying(CustomScanState *node, int n_columns, int eflags)
{
	static const ExpandedObjectMethods methods = {flat_size, flatten};
	GpfCarriedTuple *carried = palloc(sizeof(GpfCarriedTuple));
	Plan *child = outerPlan(node->ss.ps.plan);
	const Plan *scan = child;

	*carried = (GpfCarriedTuple){
		.node = node, .n_columns = n_columns, .column = list_length(child->targetlist)};
	EOH_init_header(&carried->header, &methods, CurrentMemoryContext);
	while (innerPlan(scan))
		scan = outerPlan(scan);

	Const *tuple = castNode(Const, llast_node(TargetEntry, scan->targetlist)->expr);

	tuple->constvalue = EOHPGetRODatum(&carried->header);
	tuple->constisnull = false;
	outerPlanState(node) = ExecInitNode(child, node->ss.ps.state, eflags);
	tuple->constvalue = 0;
	tuple->constisnull = true;

	PlanState *state = outerPlanState(node);

	while (state->plan != scan)
		state = outerPlanState(state);
	carried->scan = (ScanState *) state;
	carried->values = palloc(sizeof(Datum) * table_descriptor(carried)->natts);
	carried->nulls = palloc(sizeof(bool) * table_descriptor(carried)->natts);
	carried->slot = gpf_make_null_slot(node->ss.ps.scandesc);
	return carried;
}

/* Of one of the node's columns, from 0. */
static const Var *
source_of(const GpfCarriedTuple *carried, int index)
{
	const CustomScan *plan = (const CustomScan *) carried->node->ss.ps.plan;

	return castNode(Var, list_nth_node(TargetEntry, plan->custom_scan_tlist, index)->expr);
}

TupleTableSlot *
gpf_unpack_row(GpfCarriedTuple *carried, TupleTableSlot *row)
{
	TupleTableSlot *slot = carried->slot;
	MemoryContext outer =
		MemoryContextSwitchTo(carried->node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);

	slot_getallattrs(row);

	HeapTupleData tuple = {.t_data = flat_tuple(row->tts_values[carried->column - 1])};

	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	heap_deform_tuple(&tuple, table_descriptor(carried), carried->values, carried->nulls);
	for (int i = 0; i < carried->n_columns; i++)
	{
		const Var *source = source_of(carried, i);
		bool is_childs = source->varno == OUTER_VAR;

		slot->tts_values[i] = (is_childs ? row->tts_values : carried->values)[source->varattno - 1];
		slot->tts_isnull[i] = (is_childs ? row->tts_isnull : carried->nulls)[source->varattno - 1];
	}
	MemoryContextSwitchTo(outer);
	return slot;
}

GpfTupleFeed *
gpf_tuple_feed_create(const GpfCarriedTuple *carried, GpfColumns wanted, int most_at_once,
					  const char *const **values)
{
	GpfTupleFeed *feed = palloc(sizeof(GpfTupleFeed));
	Bitmapset *columns = bms_make_singleton(carried->column);
	Bitmapset *attributes = NULL;

	for (int i = 0; i < wanted.count; i++)
	{
		const Var *source = source_of(carried, wanted.items[i].index);
		Bitmapset **set = source->varno == OUTER_VAR ? &columns : &attributes;

		*set = bms_add_member(*set, source->varattno);
	}
	feed->rows =
		gpf_feed_create(&carried->node->ss.ps, (GpfFeedSource){0}, most_at_once, columns, NULL);
	feed->tuples = feed->rows->values[carried->column - 1];
	feed->deformer = gpf_deformer_create(table_descriptor(carried), attributes);
	feed->context =
		AllocSetContextCreate(CurrentMemoryContext, "gpuforest tuples", ALLOCSET_SMALL_SIZES);
	for (int i = 0; i < wanted.count; i++)
	{
		const Var *source = source_of(carried, wanted.items[i].index);

		values[wanted.items[i].index] = source->varno == OUTER_VAR
											? feed->rows->values[source->varattno - 1]
											: gpf_deformed(feed->deformer, source->varattno);
	}
	return feed;
}

int
gpf_tuple_feed_fetch(GpfTupleFeed *feed, int most, uint64 *n_examined, bool *is_exhausted)
{
	HeapTupleHeader tuples[GPF_MOST_AT_ONCE];

	gpf_feed_begin(feed->rows);

	int count = gpf_feed_fetch(feed->rows, most);
	MemoryContext outer = MemoryContextSwitchTo(feed->context);

	MemoryContextReset(feed->context);
	for (int i = 0; i < count; i++)
		tuples[i] = flat_tuple(PointerGetDatum(feed->tuples[i]));
	MemoryContextSwitchTo(outer);
	if (count > 0)
		gpf_deform(feed->deformer, tuples, count);
	*n_examined += count;
	*is_exhausted = feed->rows->is_exhausted;
	return count;
}
