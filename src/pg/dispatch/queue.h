/*
 * Gets rows scored. Callers fill batches and read results; the queue decides, batch by batch,
 * among the CPU, this backend's own GPU context and the shared worker, and under
 * gpuforest.device = auto it finishes on the CPU whatever a GPU could not.
 *
 * Imports point one way: dispatch/ uses worker/client.h to reach the worker, both use gpu/ for a
 * context and the server-wide state, and all three use the cache.
 */
#ifndef GPF_QUEUE_H
#define GPF_QUEUE_H

#include "forest/work.h"
#include "pg/catalog/cache.h"

/* One thing to compute for every row. */
typedef struct GpfJob
{
	GpfModel *model;
	GpfWork work;
} GpfJob;

typedef struct GpfQueue GpfQueue;

typedef struct GpfBatch
{
	char *rows;					 /* room for `capacity` rows */
	uint32 capacity;			 /* at least 1 */
	uint32 n_rows;				 /* the caller counts them */
	char *results[GPF_MAX_JOBS]; /* each job's, after gpf_batch_wait() */
} GpfBatch;

typedef enum GpfRoute
{
	GPF_ON_CPU,
	GPF_ON_OWN_GPU,
	GPF_ON_WORKER
} GpfRoute;

#define GPF_ROUTES 3

typedef struct GpfQueueStats
{
	uint64 rows[GPF_ROUTES];
	uint64 batches;
	double wait_ms; /* spent in gpf_batch_submit() and gpf_batch_wait() */
} GpfQueueStats;

/*
 * A queue that runs every job on every row; the jobs' models have the same columns. It lasts as
 * long as the current memory context, whose reset also ends its open batches, submitted or not.
 * The models must be held at least as long. expected_rows is the planner's estimate over all the
 * processes of the query, or 0. The queue adds to *stats.
 */
GpfQueue *gpf_queue_create(const GpfJob *jobs, int n_jobs, GpfRowType type, double expected_rows,
						   GpfQueueStats *stats);

/*
 * The most rows that a batch may have: at least 1, and capped by gpuforest.batch_rows, by bytes,
 * and by the time that a cancel may have to wait. It changes as the GPU is timed.
 */
uint32 gpf_queue_most_rows(const GpfQueue *queue);

/* The memory that an open batch with this capacity occupies: rows, results and bookkeeping. */
size_t gpf_batch_bytes(const GpfQueue *queue, uint32 rows);

/*
 * An empty batch, whose capacity is the lesser of most_rows and gpf_queue_most_rows(). Any number
 * may be open or submitted, for any length of time, without holding up another backend.
 */
GpfBatch *gpf_batch_open(GpfQueue *queue, uint32 most_rows);

/* Starts scoring, unless the batch is empty. */
void gpf_batch_submit(GpfBatch *batch);

/* Waits for the results, serving interrupts. */
void gpf_batch_wait(GpfBatch *batch);

/* Ends a batch in any state. */
void gpf_batch_close(GpfBatch *batch);

/* Scores one row now: on the CPU, unless gpuforest.device is gpu. */
void gpf_score_row(const GpfJob *job, const void *row, GpfRowType type, void *results);

/*
 * For the leader of a parallel query, before its workers take all of max_worker_processes: starts
 * the shared worker if these jobs would use it. Never fails.
 */
void gpf_queue_prepare_parallel(const GpfJob *jobs, int n_jobs, double expected_rows);

#endif
