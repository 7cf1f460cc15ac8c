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
#include "pg/input/deform.h"

/* At first, for a copy of a tuple. */
#define LEAST_ROOM 256

/* Values to copy from one slot to another. */
typedef struct Moves
{
	int count;
	int n_needed; /* columns of the first slot, up to the last that is copied */
	struct
	{
		int from;
		int to;
	} * items;
} Moves;

struct GpfCarriedTuple
{
	ExpandedObjectHeader header;
	ScanState *scan;
	CustomScanState *node;
	int column; /* of its child, from 1 */

	/* For gpf_unpack_row(). */
	Moves from_child;
	Moves from_tuple;
	HeapTupleData unpacked; /* a copy of the last tuple; t_len is 0 if there is none */
	Size room;				/* for that copy */
	TupleTableSlot *slot;	/* which deforms it */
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
gpf_start_carrying(CustomScanState *node, int eflags)
{
	static const ExpandedObjectMethods methods = {flat_size, flatten};
	GpfCarriedTuple *carried = palloc(sizeof(GpfCarriedTuple));
	Plan *child = outerPlan(node->ss.ps.plan);
	const Plan *scan = child;

	*carried = (GpfCarriedTuple){.node = node, .column = list_length(child->targetlist)};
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
	return carried;
}

/* Of one of the node's columns, from 0. */
static const Var *
source_of(const GpfCarriedTuple *carried, int index)
{
	const CustomScan *plan = (const CustomScan *) carried->node->ss.ps.plan;

	return castNode(Var, list_nth_node(TargetEntry, plan->custom_scan_tlist, index)->expr);
}

void
gpf_prepare_unpacking(GpfCarriedTuple *carried, const Bitmapset *columns)
{
	size_t bytes = sizeof(*carried->from_child.items) * bms_num_members(columns);

	carried->from_child = (Moves){.n_needed = carried->column, .items = palloc(bytes)};
	carried->from_tuple = (Moves){.items = palloc(bytes)};
	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
	{
		const Var *source = source_of(carried, column - 1);
		Moves *moves = source->varno == OUTER_VAR ? &carried->from_child : &carried->from_tuple;

		moves->items[moves->count].from = source->varattno - 1;
		moves->items[moves->count++].to = column - 1;
		moves->n_needed = Max(moves->n_needed, source->varattno);
	}
	carried->room = LEAST_ROOM;
	carried->unpacked.t_data = palloc(carried->room);
	carried->slot = ExecInitExtraTupleSlot(carried->node->ss.ps.state, table_descriptor(carried),
										   &TTSOpsHeapTuple);
}

static inline void
move_values(Moves moves, TupleTableSlot *from, TupleTableSlot *to)
{
	slot_getsomeattrs(from, moves.n_needed);

	const Datum *from_values = from->tts_values;
	const bool *from_nulls = from->tts_isnull;
	Datum *values = to->tts_values;
	bool *nulls = to->tts_isnull;

	for (int i = 0; i < moves.count; i++)
	{
		values[moves.items[i].to] = from_values[moves.items[i].from];
		nulls[moves.items[i].to] = from_nulls[moves.items[i].from];
	}
}

/* Copies the tuple to `unpacked`, or returns false if that has the very same bytes already. */
static bool
take_tuple(GpfCarriedTuple *carried, const char *value)
{
	HeapTuple unpacked = &carried->unpacked;
	const char *body;
	Size length;

	/* The body is what follows the length word, which a hash join's file may have shortened. */
	if (VARATT_IS_EXTERNAL_EXPANDED(value))
	{
		HeapTuple tuple = current_tuple(&carried->header);

		body = (const char *) tuple->t_data + VARHDRSZ;
		length = tuple->t_len;
	}
	else
	{
		body = VARDATA_ANY(value);
		length = VARSIZE_ANY_EXHDR(value) + VARHDRSZ;
	}
	if (length == unpacked->t_len &&
		memcmp((char *) unpacked->t_data + VARHDRSZ, body, length - VARHDRSZ) == 0)
		return false;
	if (length > carried->room)
	{
		carried->room = 2 * length;
		unpacked->t_data = repalloc(unpacked->t_data, carried->room);
	}
	memcpy((char *) unpacked->t_data + VARHDRSZ, body, length - VARHDRSZ);
	HeapTupleHeaderSetDatumLength(unpacked->t_data, length);
	unpacked->t_len = length;
	return true;
}

/* A tuple that joins to many rows is deformed only once, as it would be in the scan. */
void
gpf_unpack_row(GpfCarriedTuple *carried, TupleTableSlot *row, TupleTableSlot *slot)
{
	if (TTS_EMPTY(slot))
		gpf_forget_unpacked(carried);
	move_values(carried->from_child, row, slot);
	if (take_tuple(carried, DatumGetPointer(row->tts_values[carried->column - 1])))
		move_values(carried->from_tuple,
					ExecStoreHeapTuple(&carried->unpacked, carried->slot, false), slot);
}

void
gpf_forget_unpacked(GpfCarriedTuple *carried)
{
	carried->unpacked.t_len = 0;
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
