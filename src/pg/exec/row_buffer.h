/*
 * A row buffer: input rows that the batch node has read ahead, kept while their scores are on the
 * way.
 *
 * Only the columns that are used above the node are kept for every row. The features are kept only
 * for a row that is left to a single call; for any other they are passed on as NULL.
 *
 * A buffer whose rows were sent as pages (page_sender.h) keeps those instead, and copies no value.
 */
#ifndef GPF_ROW_BUFFER_H
#define GPF_ROW_BUFFER_H

#include "nodes/memnodes.h"

#include "pg/dispatch/queue.h"
#include "pg/exec/kept_tuples.h"
#include "pg/exec/pins.h"
#include "pg/functions/scoring.h"

/* A node has one being returned, one being scored and one more, so that the scan need never wait.
 */
#define GPF_BUFFERS 3

/* Stands for the features of a row that is left to a single call, in a buffer of pages. */
#define GPF_FEATURES_IN_TUPLE ((NullableDatum *) sizeof(NullableDatum))

/* Memory contexts grow by small blocks, so that what they hold is close to what is in them. */
#define GPF_MOST_BLOCK_BYTES ((size_t) 64 * 1024)

/* One call's result for one row. */
typedef struct GpfCallResult
{
	const GpfCall *call; /* NULL if the node has no result to give */
	union
	{
		const char *from_engine; /* in a batch */
		Datum value;			 /* of a float8, after gpf_finish_results() */
	};
} GpfCallResult;

/* What all of a node's buffers keep. */
typedef struct GpfBufferLayout
{
	GpfColumns kept;
	bool copies_tuples;	 /* Those are kept as one. */
	int n_kept;			 /* datums for each row */
	GpfColumns features; /* the columns of the calls' features that are not kept anyway */
	int n_calls;
	bool tracks_row;

	/* What finds each of the two sets of columns in a tuple. NULL until it is needed. */
	GpfKeptTuples *kept_in_tuple;
	GpfKeptTuples *features_in_tuple;
} GpfBufferLayout;

typedef struct GpfRowBuffer
{
	const GpfBufferLayout *layout;
	MemoryContext context; /* for its rows' values */
	size_t last_value_bytes;
	uint32 n_rows;
	uint32 next_row; /* to be returned */

	/* The rows whose tuples were last deformed, from the first up to the end. */
	uint32 first_deformed;
	uint32 end_deformed;

	/* The limits on filling it. */
	uint32 most_rows;
	size_t most_bytes;
	bool is_closed; /* It must take no more rows, though it has room. */

	List *batches;
	size_t batch_bytes;
	GpfBatch *pages; /* the first of those, if it is of pages */
	GpfPins *pins;	 /* NULL until pages are first sent in place */

	/* Arrays with an entry for each row, in one allocation that is used again. */
	uint32 capacity;
	NullableDatum *kept;
	GpfCallResult *results;
	NullableDatum **features; /* NULL unless the row is left to a single call */
	ItemPointerData *positions;
} GpfRowBuffer;

/* In the current memory context. */
void gpf_buffer_init(GpfRowBuffer *buffer, const GpfBufferLayout *layout);

/* What each row takes in those arrays. */
size_t gpf_buffer_row_bytes(const GpfBufferLayout *layout);

/* Makes room for most_rows in an empty buffer, whose first batches are open. */
void gpf_buffer_reserve(GpfRowBuffer *buffer);

/*
 * Appends the kept columns of the rows that were last fetched, and the features of those among them
 * that are left to a single call. Columns of a row that its model does not read are kept as nulls.
 */
void gpf_buffer_add_rows(GpfRowBuffer *buffer, const GpfFeed *feed, int count, GpfRowSet left);

/* Drops its rows and its pins, and closes its batches. */
void gpf_buffer_clear(GpfRowBuffer *buffer);

static inline size_t
gpf_buffer_bytes(const GpfRowBuffer *buffer)
{
	return buffer->capacity * gpf_buffer_row_bytes(buffer->layout) + buffer->batch_bytes +
		   buffer->context->mem_allocated;
}

/* These three are for a buffer that keeps its rows as tuples, in pages or as copies. */
HeapTupleHeader gpf_buffer_tuple(const GpfRowBuffer *buffer, size_t row);

/* Sets the kept columns of the node's slot. Rows come in order, from one buffer at a time. */
void gpf_restore_kept(GpfRowBuffer *buffer, size_t row, TupleTableSlot *slot);
void gpf_restore_features(const GpfRowBuffer *buffer, size_t row, TupleTableSlot *slot);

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
