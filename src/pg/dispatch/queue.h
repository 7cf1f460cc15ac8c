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

#include "decode/pages.h"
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

	/* For a batch of pages, whose input (decode/pages.h) takes the place of the rows. */
	GpfPageLayout pages; /* the caller counts n_pages */
	uint8 *declined;	 /* as in GpfPages, after gpf_batch_wait() */
	uint32 n_declined;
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
	uint64 in_copies; /* of those rows, the ones that a GPU decoded from copied pages */
	uint64 in_place;  /* and from shared buffers */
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

/*
 * An empty batch, whose capacity is the lesser of most_rows and gpf_queue_most_rows(). Any number
 * may be open or submitted, for any length of time, without holding up another backend.
 */
GpfBatch *gpf_batch_open(GpfQueue *queue, uint32 most_rows);

/*
 * An empty batch of pages, with a copy of the decoder. Only a GPU scores one. If it goes to none,
 * or one fails, all its tuples are declined, and the caller must send them again as rows.
 */
GpfBatch *gpf_batch_open_pages(GpfQueue *queue, const GpfPageDecoder *decoder, uint32 most_rows,
							   uint32 most_pages, bool in_place);

/* The memory that a batch occupies: input, results and bookkeeping. */
size_t gpf_open_batch_bytes(const GpfBatch *batch);

/* False once a batch in place has failed. */
bool gpf_queue_reads_in_place(const GpfQueue *queue);

/* What a row's kernels are expected to take. */
double gpf_queue_kernel_ns(const GpfQueue *queue);

/* A guess that touches no shared memory: whether a GPU would be reached through the worker. */
bool gpf_expects_worker(void);

/* Tells auto what the caller would save on each row to come, by sending pages to a GPU. */
void gpf_queue_expect_saving(GpfQueue *queue, double row_ns);

/* Starts scoring, unless the batch is empty. */
void gpf_batch_submit(GpfBatch *batch);

/* Between that and the wait: whether it went to a GPU. */
bool gpf_batch_is_on_gpu(const GpfBatch *batch);

/* Waits for the results, serving interrupts. */
void gpf_batch_wait(GpfBatch *batch);

/* After that, in a batch of pages: overwrites an earlier tuple and its results with a later one. */
void gpf_batch_move_tuple(GpfBatch *batch, uint32 from, uint32 to);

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
