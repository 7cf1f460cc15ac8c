/*
 * A run of the batch node's input rows, kept while their scores are on the way.
 *
 * Only the columns that are used above the node are kept for every row. The calls' arguments are
 * kept only for a row that is left to an ordinary call; for any other they are passed on as NULL,
 * and never looked at.
 */
#ifndef GPF_CHUNK_H
#define GPF_CHUNK_H

#include "executor/tuptable.h"

#include "pg/exec/scorer.h"

#define GPF_MOST_CHUNK_BYTES ((size_t) 16 << 20)

typedef struct GpfColumn
{
	int index;
	int16 length;
	bool by_value;
} GpfColumn;

typedef struct GpfColumns
{
	GpfColumn *items;
	int count;
} GpfColumns;

typedef struct GpfChunkLayout
{
	GpfColumns held;
	GpfColumns spare; /* the arguments that are not held anyway */
	int n_calls;
	bool tracks_row;
} GpfChunkLayout;

typedef struct GpfChunk
{
	const GpfChunkLayout *layout;
	GpfShipment shipment;
	uint32 n_rows;
	uint32 next_row;

	/* For each row. They are kept from one run to the next. */
	uint32 capacity;
	NullableDatum *held;
	GpfTicket *tickets;
	NullableDatum **spares; /* NULL if the row was scored */
	ItemPointerData *positions;
} GpfChunk;

GpfColumns gpf_describe_columns(TupleDesc descriptor, const Bitmapset *numbers);

void gpf_chunk_init(GpfChunk *chunk, const GpfChunkLayout *layout);

/* Makes room in an empty chunk, in the current memory context. Returns how many rows fit. */
uint32 gpf_chunk_reserve(GpfChunk *chunk, uint32 rows);

void gpf_chunk_wait(GpfChunk *chunk);

/* Drops its rows and ends its batches. */
void gpf_chunk_clear(GpfChunk *chunk);

/* Also gives back its room. */
void gpf_chunk_release(GpfChunk *chunk);

/* Copies some of a row's columns, to last as long as the chunk's rows. */
void gpf_chunk_keep(GpfChunk *chunk, GpfColumns columns, const TupleTableSlot *row,
					NullableDatum *kept);

/* Whether it should take no more rows, though it may have room for them. */
static inline bool
gpf_chunk_is_full(const GpfChunk *chunk)
{
	const GpfShipment *shipment = &chunk->shipment;

	return shipment->is_full ||
		   shipment->bytes + shipment->context->mem_allocated > GPF_MOST_CHUNK_BYTES;
}

static inline void
gpf_restore_columns(GpfColumns columns, const NullableDatum *kept, TupleTableSlot *slot)
{
	for (int i = 0; i < columns.count; i++)
	{
		slot->tts_values[columns.items[i].index] = kept[i].value;
		slot->tts_isnull[columns.items[i].index] = kept[i].isnull;
	}
}

#endif
