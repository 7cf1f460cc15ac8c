/*
 * The scorer: takes the rows that the feed fetches through the node's calls into batches.
 */
#ifndef GPF_SCORER_H
#define GPF_SCORER_H

#include "pg/exec/calls.h"
#include "pg/exec/query.h"
#include "pg/exec/row_buffer.h"

typedef struct GpfScorer GpfScorer;

/* What became of some rows. One that is in neither set needs nothing more. */
typedef struct GpfAddedRows
{
	GpfRowSet left;		 /* to a single call, which will need the row's features */
	GpfRowSet may_raise; /* among those, the rows for which that call could be an error */
	double saved_ns;	 /* what single calls would have taken for the rest */
} GpfAddedRows;

/* expected_rows is the estimate over all the query's processes. The scorer adds to *stats. */
GpfScorer *gpf_scorer_create(List *calls, PlanState *node, GpfQuery *query, double expected_rows,
							 GpfQueueStats *stats);

/*
 * Binds the calls whose model is the same for every row. These bindings, and those made later, are
 * in the current memory context, and take about most_bytes at most. After that context is reset,
 * the scorer must be bound again.
 */
void gpf_scorer_bind(GpfScorer *scorer, size_t most_bytes);

/* Of a bound scorer: the input columns that it reads, and those that it reads from a slot. */
Bitmapset *gpf_scorer_columns(const GpfScorer *scorer, Bitmapset **evaluated);

/* Follows gpf_scorer_bind(), with a feed of those columns. */
void gpf_scorer_connect(GpfScorer *scorer, GpfFeed *feed);

void gpf_scorer_prepare_parallel(const GpfScorer *scorer);

/* What a row takes in the batches that get every row. */
size_t gpf_scorer_row_bytes(const GpfScorer *scorer);

/* Opens those batches in a buffer, for at most so many rows. Returns how many they can hold. */
uint32 gpf_scorer_begin(GpfScorer *scorer, GpfRowBuffer *buffer, uint32 most_rows);

/*
 * The stream that gives every call all that it needs for every row, with nothing evaluated. NULL if
 * there is none.
 */
struct GpfStream *gpf_scorer_only_stream(const GpfScorer *scorer);

/* How many rows it can take at once. */
int gpf_scorer_most_at_once(const GpfScorer *scorer);

/* Takes the rows that were last fetched, and writes each one's results, a call after another. */
GpfAddedRows gpf_scorer_add_rows(GpfScorer *scorer, GpfRowBuffer *buffer, int count,
								 GpfCallResult *results);

/* Submits the batches of the buffer being filled. */
void gpf_scorer_submit(GpfScorer *scorer);

const GpfNodeCall *gpf_scorer_calls(const GpfScorer *scorer);

#endif
