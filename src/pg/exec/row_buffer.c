/*
 * Holds rows in flat arrays, which costs a quarter of what an array of slots would.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/exec/row_buffer.h"

size_t
gpf_buffer_row_bytes(const GpfBufferLayout *layout)
{
	return sizeof(NullableDatum) * layout->kept.count + sizeof(GpfResult) * layout->n_calls +
		   sizeof(NullableDatum *) + (layout->tracks_row ? sizeof(ItemPointerData) : 0);
}

void
gpf_buffer_reserve(GpfRowBuffer *buffer)
{
	const GpfBufferLayout *layout = buffer->layout;
	size_t rows = buffer->most_rows;

	Assert(buffer->n_rows == 0 && rows > 0);

	/* The arrays are made smaller too, when the buffer's share of memory has shrunk. */
	if (rows > buffer->capacity ||
		buffer->capacity * gpf_buffer_row_bytes(layout) > buffer->most_bytes / 2)
	{
		if (buffer->capacity > 0)
			pfree(buffer->kept);
		buffer->capacity = 0;
		buffer->kept = MemoryContextAlloc(MemoryContextGetParent(buffer->context),
										  rows * gpf_buffer_row_bytes(layout));
		buffer->results = (GpfResult *) (buffer->kept + rows * layout->kept.count);
		buffer->features = (NullableDatum **) (buffer->results + rows * layout->n_calls);
		buffer->positions = (ItemPointerData *) (buffer->features + rows);
		buffer->capacity = rows;
	}
	memset(buffer->features, 0, sizeof(NullableDatum *) * rows);
}

static inline NullableDatum
copy_value(GpfColumn column, const char *bytes)
{
	if (!bytes)
		return (NullableDatum){.isnull = true};
	if (column.by_value)
		return (NullableDatum){fetch_att(bytes, true, column.length)};
	return (NullableDatum){datumCopy(PointerGetDatum(bytes), false, column.length)};
}

void
gpf_buffer_add_rows(GpfRowBuffer *buffer, const GpfFeed *feed, int count)
{
	GpfColumns columns = buffer->layout->kept;
	NullableDatum *kept = buffer->kept + (size_t) buffer->n_rows * columns.count;
	MemoryContext outer = MemoryContextSwitchTo(buffer->context);

	Assert(buffer->n_rows + count <= buffer->most_rows);
	for (int row = 0; columns.count > 0 && row < count; row++)
	{
		for (int i = 0; i < columns.count; i++)
			*kept++ = copy_value(columns.items[i], feed->values[columns.items[i].index][row]);
	}
	buffer->n_rows += count;
	MemoryContextSwitchTo(outer);
}

void
gpf_buffer_keep_features(GpfRowBuffer *buffer, uint32 row, const TupleTableSlot *slot)
{
	GpfColumns columns = buffer->layout->features;
	MemoryContext outer = MemoryContextSwitchTo(buffer->context);

	buffer->features[row] = palloc(sizeof(NullableDatum) * columns.count);
	for (int i = 0; i < columns.count; i++)
	{
		GpfColumn column = columns.items[i];

		buffer->features[row][i] = copy_value(
			column, slot->tts_isnull[column.index]
						? NULL
						: gpf_datum_bytes(&slot->tts_values[column.index], column.by_value));
	}
	MemoryContextSwitchTo(outer);
}

void
gpf_buffer_clear(GpfRowBuffer *buffer)
{
	ListCell *cell;

	foreach (cell, buffer->batches)
		gpf_batch_close(lfirst(cell));
	buffer->batches = NIL;
	buffer->batch_bytes = 0;
	buffer->n_rows = buffer->next_row = 0;
	buffer->is_closed = false;
	MemoryContextReset(buffer->context);
}
