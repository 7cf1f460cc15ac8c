/*
 * Queues and their batches. A batch keeps its input in this process until it is closed, so the CPU
 * can always finish what a GPU did not.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "pg/dispatch/fallback.h"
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
	bool has_failed_in_place;
};

typedef struct Batch
{
	GpfBatch shown; /* first, so that the caller's pointer is one to the whole */
	GpfQueue *queue;
	dlist_node in_queue;
	GpfBuffer *buffer;
	GpfRoute route;		 /* GPF_ON_CPU unless a GPU has it */
	GpfGpuBatch *on_gpu; /* NULL until one does */
} Batch;

/* Runs when the queue's context is reset. The models and the stats may be gone by then. */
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
	queue->has_failed_in_place = false;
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
results_offset(const GpfWorkload *workload, size_t input_bytes, size_t capacity, int job)
{
	size_t offset = CACHELINEALIGN(input_bytes);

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
gpf_open_batch_bytes(const GpfBatch *batch)
{
	return pg_nextpower2_size_t(sizeof(Batch)) + pg_nextpower2_size_t(sizeof(GpfGpuBatch)) +
		   sizeof(GpfBuffer) + ((const Batch *) batch)->buffer->bytes;
}

static GpfBatch *
open_batch(GpfQueue *queue, size_t input_bytes, uint32 capacity)
{
	const GpfWorkload *workload = &queue->workload;
	Batch *batch = MemoryContextAlloc(queue->context, sizeof(Batch));
	GpfBuffer *buffer =
		gpf_buffer_get(results_offset(workload, input_bytes, capacity, workload->n_jobs));

	*batch = (Batch){.shown = {.rows = buffer->memory, .capacity = capacity},
					 .queue = queue,
					 .buffer = buffer,
					 .route = GPF_ON_CPU};
	for (int i = 0; i < workload->n_jobs; i++)
		batch->shown.results[i] =
			buffer->memory + results_offset(workload, input_bytes, capacity, i);
	dlist_push_tail(&queue->batches, &batch->in_queue);
	return &batch->shown;
}

GpfBatch *
gpf_batch_open(GpfQueue *queue, uint32 most_rows)
{
	uint32 capacity = Max(1, Min(most_rows, queue->workload.most_rows));

	return open_batch(queue, capacity * row_bytes(&queue->workload), capacity);
}

GpfBatch *
gpf_batch_open_pages(GpfQueue *queue, const GpfPageDecoder *decoder, uint32 most_rows,
					 uint32 most_pages, bool in_place)
{
	uint32 capacity = Max(1, Min(most_rows, queue->workload.most_rows));
	GpfPageLayout layout = gpf_lay_out_pages(decoder, capacity, most_pages, BLCKSZ, in_place);
	size_t input_bytes = gpf_page_input_bytes(&layout);
	GpfBatch *batch = open_batch(queue, input_bytes + capacity, capacity);

	Assert(decoder->row_bytes == row_bytes(&queue->workload));
	memcpy(batch->rows, decoder, decoder->bytes);
	batch->pages = layout;
	batch->pages.n_pages = 0;
	batch->declined = (uint8 *) batch->rows + input_bytes;
	return batch;
}

bool
gpf_queue_reads_in_place(const GpfQueue *queue)
{
	return !queue->has_failed_in_place;
}

double
gpf_queue_kernel_ns(const GpfQueue *queue)
{
	static const GpfGpuState unknown;

	return gpf_workload_kernel_time(&queue->workload, &unknown);
}

void
gpf_queue_expect_saving(GpfQueue *queue, double row_ns)
{
	queue->workload.page_saving = row_ns;
}

static bool
is_full(const GpfBatch *batch)
{
	return batch->n_rows == batch->capacity;
}

static GpfRows
rows_of(const Batch *batch)
{
	return (GpfRows){.values = batch->shown.rows,
					 .type = batch->queue->workload.type,
					 .count = batch->shown.n_rows};
}

static void
start_on_gpu(Batch *batch, GpfRoute route)
{
	const GpfWorkload *workload = &batch->queue->workload;

	if (!batch->on_gpu)
		batch->on_gpu = MemoryContextAlloc(batch->queue->context, sizeof(GpfGpuBatch));

	GpfGpuBatch *on_gpu = batch->on_gpu;

	on_gpu->jobs = workload->jobs;
	on_gpu->n_jobs = workload->n_jobs;
	on_gpu->rows = rows_of(batch);
	on_gpu->pages = (GpfPages){batch->shown.rows, batch->shown.pages, batch->shown.n_rows,
							   batch->shown.declined};
	on_gpu->results = batch->shown.results;
	on_gpu->buffer = batch->buffer;
	on_gpu->timed = gpf_workload_wants_timing(workload, batch->shown.n_rows);
	gpf_route_methods(route)->start(on_gpu);
	batch->route = route;
}

/* Pages are not decoded here, but handed back to the caller. */
static void
score_on_cpu(Batch *batch)
{
	const GpfWorkload *workload = &batch->queue->workload;
	double rows_to_come = gpf_rows_to_come(workload, is_full(&batch->shown));
	GpfRows rows = rows_of(batch);

	if (batch->shown.declined)
	{
		batch->shown.n_declined = rows.count;
		memset(batch->shown.declined, 1, rows.count);
		return;
	}
	for (int i = 0; i < workload->n_jobs; i++)
		gpf_score_on_cpu(&workload->jobs[i], &rows, rows_to_come, batch->shown.results[i]);
	batch->queue->stats->rows[GPF_ON_CPU] += batch->shown.n_rows;
}

void
gpf_batch_submit(GpfBatch *batch)
{
	Batch *whole = (Batch *) batch;
	GpfQueue *queue = whole->queue;

	Assert(whole->route == GPF_ON_CPU && batch->n_rows <= batch->capacity);
	if (batch->n_rows == 0)
		return;

	double start = gpf_now();
	GpfRoute route = gpf_choose_route(&queue->workload, batch->n_rows, is_full(batch));

	if (route == GPF_ON_CPU)
		score_on_cpu(whole);
	else
		start_on_gpu(whole, route);
	queue->stats->batches++;
	queue->stats->wait_ms += (gpf_now() - start) / GPF_MILLISECOND;
}

bool
gpf_batch_is_on_gpu(const GpfBatch *batch)
{
	return ((const Batch *) batch)->route != GPF_ON_CPU;
}

static void
count_rows(GpfBatch *batch, GpfRoute route, GpfQueueStats *stats)
{
	const uint8 *declined = batch->declined;
	uint32 n_declined = 0;

	if (declined && memchr(declined, 1, batch->n_rows))
		for (uint32 i = 0; i < batch->n_rows; i++)
			n_declined += declined[i];
	batch->n_declined = n_declined;
	stats->rows[route] += batch->n_rows - n_declined;
	if (declined)
		*(batch->pages.in_place ? &stats->in_place : &stats->in_copies) +=
			batch->n_rows - n_declined;
}

/* A GPU that cannot reach shared buffers may still work. If it does not, the rows will find out. */
static void
report_failure(GpfQueue *queue, const GpfBatch *batch, const GpfError *error)
{
	if (!batch->pages.in_place || error->code == GPF_DEVICE_LOST || error->code == GPF_CANCELLED)
		gpf_gpu_failed(&queue->workload, error);
	else
	{
		gpf_direct_reading_failed(error);
		queue->has_failed_in_place = true;
	}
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
	const GpfError *error = gpf_route_methods(route)->finish(whole->on_gpu);

	if (error)
	{
		report_failure(queue, batch, error);
		score_on_cpu(whole);
	}
	else
	{
		count_rows(batch, route, queue->stats);
		if (whole->on_gpu->timed)
			gpf_workload_note_timing(&queue->workload, whole->on_gpu);
	}
	whole->route = GPF_ON_CPU;
	queue->stats->wait_ms += (gpf_now() - start) / GPF_MILLISECOND;
}

void
gpf_batch_move_tuple(GpfBatch *batch, uint32 from, uint32 to)
{
	const GpfWorkload *workload = &((Batch *) batch)->queue->workload;
	GpfTuplePlace *places = (GpfTuplePlace *) (batch->rows + batch->pages.places_at);

	Assert(!gpf_batch_is_on_gpu(batch) && batch->declined && to < from && from < batch->n_rows);
	places[to] = places[from];
	batch->declined[to] = batch->declined[from];
	for (int i = 0; i < workload->n_jobs; i++)
	{
		size_t bytes = gpf_result_bytes(workload->jobs[i].model->head, workload->jobs[i].work);

		memcpy(batch->results[i] + to * bytes, batch->results[i] + from * bytes, bytes);
	}
}

void
gpf_batch_close(GpfBatch *batch)
{
	Batch *whole = (Batch *) batch;

	if (whole->route != GPF_ON_CPU)
		gpf_route_methods(whole->route)->abandon(whole->on_gpu);
	if (whole->on_gpu)
		pfree(whole->on_gpu);
	dlist_delete(&whole->in_queue);
	gpf_buffer_put(whole->buffer);
	pfree(whole);
}

static void
score_row_as_batch(const GpfJob *job, const void *row, GpfRowType type, void *results)
{
	GpfQueueStats stats = {0};
	GpfQueue queue;

	init_queue(&queue, job, 1, type, 1, &stats);

	/*
	 * A terminated backend skips PG_FINALLY and frees the query's memory. The worker's client may
	 * still write to the batch after that, as it detaches.
	 */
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
