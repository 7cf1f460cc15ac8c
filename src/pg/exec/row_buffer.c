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

HeapTupleHeader
gpf_buffer_tuple(const GpfRowBuffer *buffer, size_t row)
{
	const GpfBatch *batch = buffer->pages;

	if (!batch)
		return (HeapTupleHeader) DatumGetPointer(buffer->kept[row].value);

	GpfTuplePlace place = gpf_tuple_place(batch->rows, &batch->pages, row);

	return (HeapTupleHeader) (gpf_page_address(batch->rows, &batch->pages, place.page) +
							  place.offset);
}

/* Tuples are deformed many at once unless rows have just been skipped, as most then are. */
void
gpf_restore_kept(GpfRowBuffer *buffer, size_t row, TupleTableSlot *slot)
{
	const GpfKeptTuples *kept = buffer->layout->kept_in_tuple;

	Assert(row >= buffer->first_deformed && row < buffer->n_rows);
	if (row >= buffer->end_deformed)
	{
		HeapTupleHeader tuples[GPF_MOST_AT_ONCE];
		int count =
			row > buffer->end_deformed ? 1 : (int) Min(GPF_MOST_AT_ONCE, buffer->n_rows - row);

		for (int i = 0; i < count; i++)
			tuples[i] = gpf_buffer_tuple(buffer, row + i);
		gpf_deform(kept->deformer, tuples, count);
		buffer->first_deformed = row;
		buffer->end_deformed = row + count;
	}
	gpf_fill_slot(slot, kept->columns, kept->values, (int) (row - buffer->first_deformed));
}

void
gpf_restore_features(const GpfRowBuffer *buffer, size_t row, TupleTableSlot *slot)
{
	const GpfKeptTuples *features = buffer->layout->features_in_tuple;
	HeapTupleHeader tuple = gpf_buffer_tuple(buffer, row);

	gpf_deform(features->deformer, &tuple, 1);
	gpf_fill_slot(slot, features->columns, features->values, 0);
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
	buffer->n_rows = buffer->next_row = buffer->first_deformed = buffer->end_deformed = 0;
	buffer->is_closed = false;
	MemoryContextReset(buffer->context);
}
