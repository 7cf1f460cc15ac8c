/*
 * Queues and their batches. A batch keeps its rows in this process until it is closed, so the CPU
 * can always finish what a GPU did not. route/ has the routes and the choice among them.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "device/cost.h"
#include "pg/dispatch/route.h"
#include "pg/dispatch/on_cpu.h"
#include "pg/dispatch/policy.h"
#include "pg/dispatch/queue.h"

struct GpfQueue
{
	GpfWorkload workload;
	GpfQueueStats *stats;
	MemoryContext context;
	MemoryContextCallback end;
	dlist_head batches;
};

typedef struct Batch
{
	GpfBatch shown;
	GpfQueue *queue;
	dlist_node in_queue;
	GpfRoute route; /* GPF_ON_CPU unless it is in flight */
	GpfFlight flight;
} Batch;

static const GpfRouteMethods *const routes[GPF_ROUTES] = {
	[GPF_ON_OWN_GPU] = &gpf_on_own_gpu,
	[GPF_ON_WORKER] = &gpf_on_worker,
};

/* The models and the stats may be gone by now. */
static void
close_batches(void *argument)
{
	GpfQueue *queue = argument;

	while (!dlist_is_empty(&queue->batches))
		gpf_batch_close(&dlist_head_element(Batch, in_queue, &queue->batches)->shown);
}

static void
init_queue(GpfQueue *queue, const GpfJob *jobs, int n_jobs, GpfRowType type, double expected_rows,
		   GpfQueueStats *stats)
{
	gpf_workload_init(&queue->workload, jobs, n_jobs, type, expected_rows);
	queue->stats = stats;
	queue->context = CurrentMemoryContext;
	dlist_init(&queue->batches);
}

GpfQueue *
gpf_queue_create(const GpfJob *jobs, int n_jobs, GpfRowType type, double expected_rows,
				 GpfQueueStats *stats)
{
	GpfQueue *queue = palloc(sizeof(GpfQueue));

	init_queue(queue, jobs, n_jobs, type, expected_rows, stats);
	queue->end = (MemoryContextCallback){.func = close_batches, .arg = queue};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &queue->end);
	return queue;
}

static size_t
row_bytes(const GpfWorkload *workload)
{
	return gpf_row_bytes(&workload->jobs[0].model->head->inputs, workload->type);
}

/* Where a job's results start in a batch's buffer. For job n_jobs, the size of the whole. */
static size_t
results_offset(const GpfWorkload *workload, size_t capacity, int job)
{
	size_t offset = CACHELINEALIGN(capacity * row_bytes(workload));

	for (const GpfJob *before = workload->jobs; before < workload->jobs + job; before++)
		offset += CACHELINEALIGN(capacity * gpf_result_bytes(before->model->head, before->work));
	return offset;
}

uint32
gpf_queue_most_rows(const GpfQueue *queue)
{
	return queue->workload.most_rows;
}

size_t
gpf_batch_bytes(const GpfQueue *queue, uint32 rows)
{
	const GpfWorkload *workload = &queue->workload;

	return pg_nextpower2_size_t(sizeof(Batch)) + sizeof(GpfBuffer) +
		   gpf_buffer_bytes(results_offset(workload, Max(rows, 1), workload->n_jobs));
}

GpfBatch *
gpf_batch_open(GpfQueue *queue, uint32 most_rows)
{
	const GpfWorkload *workload = &queue->workload;
	Batch *batch = MemoryContextAlloc(queue->context, sizeof(Batch));
	uint32 capacity = Max(1, Min(most_rows, workload->most_rows));
	GpfBuffer *buffer = gpf_buffer_get(results_offset(workload, capacity, workload->n_jobs));

	batch->shown = (GpfBatch){.rows = buffer->memory, .capacity = capacity};
	for (int i = 0; i < workload->n_jobs; i++)
		batch->shown.results[i] = buffer->memory + results_offset(workload, capacity, i);
	batch->queue = queue;
	batch->route = GPF_ON_CPU;
	batch->flight.jobs = workload->jobs;
	batch->flight.n_jobs = workload->n_jobs;
	batch->flight.results = batch->shown.results;
	batch->flight.buffer = buffer;
	dlist_push_tail(&queue->batches, &batch->in_queue);
	return &batch->shown;
}

static bool
is_full(const GpfBatch *batch)
{
	return batch->n_rows == batch->capacity;
}

static void
score_on_cpu(Batch *batch)
{
	const GpfWorkload *workload = &batch->queue->workload;
	double rows_to_come = gpf_rows_to_come(workload, is_full(&batch->shown));

	for (int i = 0; i < workload->n_jobs; i++)
		gpf_score_on_cpu(&workload->jobs[i], &batch->flight.rows, rows_to_come,
						 batch->shown.results[i]);
	batch->queue->stats->rows[GPF_ON_CPU] += batch->shown.n_rows;
}

void
gpf_batch_submit(GpfBatch *batch)
{
	Batch *whole = (Batch *) batch;
	GpfQueue *queue = whole->queue;

	if (batch->n_rows == 0)
		return;

	double start = gpf_now();
	GpfRoute route = gpf_choose_route(&queue->workload, batch->n_rows, is_full(batch));

	whole->flight.rows =
		(GpfRows){.values = batch->rows, .type = queue->workload.type, .count = batch->n_rows};
	if (route == GPF_ON_CPU)
		score_on_cpu(whole);
	else
		routes[route]->start(&whole->flight);
	whole->route = route;
	queue->stats->batches++;
	queue->stats->wait_ms += (gpf_now() - start) / GPF_MILLISECOND;
}

void
gpf_batch_wait(GpfBatch *batch)
{
	Batch *whole = (Batch *) batch;
	GpfQueue *queue = whole->queue;
	GpfRoute route = whole->route;

	if (route == GPF_ON_CPU)
		return;

	double start = gpf_now();
	const GpfError *error = routes[route]->finish(&whole->flight);

	if (error)
	{
		gpf_gpu_failed(&queue->workload, error);
		score_on_cpu(whole);
	}
	else
		queue->stats->rows[route] += batch->n_rows;
	whole->route = GPF_ON_CPU;
	queue->stats->wait_ms += (gpf_now() - start) / GPF_MILLISECOND;
}

void
gpf_batch_close(GpfBatch *batch)
{
	Batch *whole = (Batch *) batch;

	if (whole->route != GPF_ON_CPU)
		routes[whole->route]->abandon(&whole->flight);
	dlist_delete(&whole->in_queue);
	gpf_buffer_put(whole->flight.buffer);
	pfree(whole);
}

static void
score_row_as_batch(const GpfJob *job, const void *row, GpfRowType type, void *results)
{
	GpfQueueStats stats = {0};
	GpfQueue queue;

	init_queue(&queue, job, 1, type, 1, &stats);

	/* A backend that is terminated skips PG_FINALLY, and frees the query before it detaches. */
	queue.context = TopMemoryContext;

	GpfBatch *batch = gpf_batch_open(&queue, 1);

	PG_TRY();
	{
		memcpy(batch->rows, row, row_bytes(&queue.workload));
		batch->n_rows = 1;
		gpf_batch_submit(batch);
		gpf_batch_wait(batch);
		memcpy(results, batch->results[0], gpf_result_bytes(job->model->head, job->work));
	}
	PG_FINALLY();
	{
		gpf_batch_close(batch);
	}
	PG_END_TRY();
}

void
gpf_score_row(const GpfJob *job, const void *row, GpfRowType type, void *results)
{
	GpfRows rows = {.values = row, .type = type, .count = 1};

	if (gpf_device_setting == GPF_DEVICE_GPU)
		score_row_as_batch(job, row, type, results);
	else
		gpf_score_on_cpu(job, &rows, 0, results);
}

double
gpf_row_nanoseconds(const GpfHead *head, GpfWork work)
{
	return gpf_cpu_row_cost(head, work);
}

void
gpf_queue_prepare_parallel(const GpfJob *jobs, int n_jobs, double expected_rows)
{
	gpf_plan_parallel(jobs, n_jobs, expected_rows);
}

void
gpf_queue_init(void)
{
	gpf_define_settings();
	gpf_model_dropped_hook = gpf_client_disown;
}
