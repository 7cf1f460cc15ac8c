/*
 * Holds rows in flat arrays, which costs a quarter of what an array of slots would.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/exec/row_buffer.h"

size_t
gpf_buffer_row_bytes(const GpfBufferLayout *layout)
{
	return sizeof(NullableDatum) * layout->n_kept + sizeof(GpfCallResult) * layout->n_calls +
		   sizeof(NullableDatum *) + (layout->tracks_row ? sizeof(ItemPointerData) : 0);
}

static MemoryContext
create_context(MemoryContext parent, size_t kept_bytes)
{
	return AllocSetContextCreate(parent, "gpuforest rows", kept_bytes, ALLOCSET_SMALL_INITSIZE,
								 GPF_MOST_BLOCK_BYTES);
}

void
gpf_buffer_init(GpfRowBuffer *buffer, const GpfBufferLayout *layout)
{
	*buffer = (GpfRowBuffer){.layout = layout, .context = create_context(CurrentMemoryContext, 0)};
}

/*
 * Memory that is freed goes back to the system, and touching it again costs more than copying
 * values into it. So the context's first block, which a reset keeps, is made as large as the last
 * values were.
 */
static void
keep_room_for_values(GpfRowBuffer *buffer)
{
	MemoryContext old = buffer->context;
	size_t others = gpf_buffer_bytes(buffer) - old->mem_allocated;
	size_t room = buffer->most_bytes - Min(buffer->most_bytes, others);
	size_t wanted = MAXALIGN_DOWN(Min(buffer->last_value_bytes, room));

	if (old->mem_allocated <= Max(room, ALLOCSET_SMALL_INITSIZE) &&
		wanted <= old->mem_allocated + GPF_MOST_BLOCK_BYTES)
		return;
	buffer->context =
		create_context(MemoryContextGetParent(old), wanted < GPF_MOST_BLOCK_BYTES ? 0 : wanted);
	MemoryContextDelete(old);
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
		buffer->results = (GpfCallResult *) (buffer->kept + rows * layout->n_kept);
		buffer->features = (NullableDatum **) (buffer->results + rows * layout->n_calls);
		buffer->positions = (ItemPointerData *) (buffer->features + rows);
		buffer->capacity = rows;
	}
	keep_room_for_values(buffer);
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

static inline void
copy_row(GpfColumns columns, const GpfFeed *feed, int row, NullableDatum *copies)
{
	for (int i = 0; i < columns.count; i++)
		copies[i] = copy_value(columns.items[i], feed->values[columns.items[i].index][row]);
}

void
gpf_buffer_add_rows(GpfRowBuffer *buffer, const GpfFeed *feed, int count, GpfRowSet left)
{
	GpfColumns kept = buffer->layout->kept;
	GpfColumns features = buffer->layout->features;
	MemoryContext outer = MemoryContextSwitchTo(buffer->context);

	Assert(buffer->n_rows + count <= buffer->most_rows);
	memset(buffer->features + buffer->n_rows, 0, sizeof(NullableDatum *) * count);
	if (buffer->layout->copies_tuples)
		gpf_keep_tuples(feed, count, buffer->kept + buffer->n_rows);
	else
	{
		for (int row = 0; kept.count > 0 && row < count; row++)
			copy_row(kept, feed, row, buffer->kept + ((size_t) buffer->n_rows + row) * kept.count);
	}
	for (; left != 0; left &= left - 1)
	{
		int row = pg_rightmost_one_pos32(left);

		buffer->features[buffer->n_rows + row] = palloc(sizeof(NullableDatum) * features.count);
		copy_row(features, feed, row, buffer->features[buffer->n_rows + row]);
	}
	buffer->n_rows += count;
	MemoryContextSwitchTo(outer);
}

void
gpf_buffer_clear(GpfRowBuffer *buffer)
{
	ListCell *cell;

	foreach (cell, buffer->batches)
		gpf_batch_close(lfirst(cell));
	list_free(buffer->batches);
	buffer->batches = NIL;
	buffer->pages = NULL;
	if (buffer->pins)
		gpf_unpin_all(buffer->pins);
	buffer->last_value_bytes = buffer->context->mem_allocated;
	buffer->batch_bytes = 0;
	buffer->n_rows = buffer->next_row = 0;
	buffer->is_closed = false;
	MemoryContextReset(buffer->context);
}
