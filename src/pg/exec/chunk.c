/*
 * Holds rows in flat arrays, which costs a quarter of what an array of slots would.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/exec/chunk.h"

#define MOST_ARRAY_BYTES ((size_t) 4 << 20)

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

void
gpf_chunk_init(GpfChunk *chunk, const GpfChunkLayout *layout)
{
	*chunk = (GpfChunk){.layout = layout};
}

static void
free_arrays(GpfChunk *chunk)
{
	if (chunk->capacity > 0)
		pfree(chunk->held);
	chunk->capacity = 0;
}

uint32
gpf_chunk_reserve(GpfChunk *chunk, uint32 rows)
{
	const GpfChunkLayout *layout = chunk->layout;
	size_t row_bytes = sizeof(NullableDatum) * layout->held.count +
					   sizeof(GpfTicket) * layout->n_calls + sizeof(NullableDatum *) +
					   (layout->tracks_row ? sizeof(ItemPointerData) : 0);

	rows = Min(rows, MOST_ARRAY_BYTES / row_bytes);
	if (!chunk->shipment.context)
		chunk->shipment.context =
			AllocSetContextCreate(CurrentMemoryContext, "gpuforest rows", ALLOCSET_DEFAULT_SIZES);
	if (rows > chunk->capacity)
	{
		free_arrays(chunk);
		chunk->held = palloc(rows * row_bytes);
		chunk->tickets = (GpfTicket *) (chunk->held + (size_t) rows * layout->held.count);
		chunk->spares = (NullableDatum **) (chunk->tickets + (size_t) rows * layout->n_calls);
		chunk->positions = (ItemPointerData *) (chunk->spares + rows);
		chunk->capacity = rows;
	}
	return rows;
}

void
gpf_chunk_keep(GpfChunk *chunk, GpfColumns columns, const TupleTableSlot *row, NullableDatum *kept)
{
	for (int i = 0; i < columns.count; i++)
	{
		const GpfColumn *column = &columns.items[i];

		kept[i] = (NullableDatum){row->tts_values[column->index], row->tts_isnull[column->index]};
		if (!column->by_value && !kept[i].isnull)
		{
			MemoryContext outer = MemoryContextSwitchTo(chunk->shipment.context);

			kept[i].value = datumCopy(kept[i].value, false, column->length);
			MemoryContextSwitchTo(outer);
		}
	}
}

void
gpf_chunk_wait(GpfChunk *chunk)
{
	ListCell *cell;

	foreach (cell, chunk->shipment.batches)
		gpf_batch_wait(lfirst(cell));
}

void
gpf_chunk_clear(GpfChunk *chunk)
{
	ListCell *cell;

	foreach (cell, chunk->shipment.batches)
		gpf_batch_close(lfirst(cell));
	chunk->shipment = (GpfShipment){.context = chunk->shipment.context};
	chunk->n_rows = chunk->next_row = 0;
	if (chunk->shipment.context)
		MemoryContextReset(chunk->shipment.context);
}

void
gpf_chunk_release(GpfChunk *chunk)
{
	gpf_chunk_clear(chunk);
	free_arrays(chunk);
}
