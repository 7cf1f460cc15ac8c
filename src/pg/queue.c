/*
 * Queues and their batches.
 */
#include "postgres.h"

#include "pg/queue.h"
#include "pg/route/buffer.h"
#include "pg/route/cost.h"
#include "pg/route/on_cpu.h"
#include "pg/route/settings.h"

#define MOST_BATCH_BYTES ((size_t) 4 * 1024 * 1024)

struct GpfQueue
{
	GpfJob jobs[GPF_MAX_JOBS];
	int n_jobs;
	GpfRowType type;
	size_t row_bytes;
	size_t result_bytes[GPF_MAX_JOBS];
	uint32 most_rows;
	double rows_to_come;
	GpfQueueStats *stats;
	MemoryContext context;
	MemoryContextCallback end;
	dlist_head batches;
};

typedef struct Batch
{
	GpfBatch shown;
	GpfQueue *queue;
	GpfBuffer *buffer;
	dlist_node in_queue;
} Batch;

static void
end_queue(void *argument)
{
	GpfQueue *queue = argument;

	while (!dlist_is_empty(&queue->batches))
		gpf_batch_close(&dlist_head_element(Batch, in_queue, &queue->batches)->shown);
}

GpfQueue *
gpf_queue_create(const GpfJob *jobs, int n_jobs, GpfRowType type, double expected_rows,
				 GpfQueueStats *stats)
{
	GpfQueue *queue = palloc0(sizeof(GpfQueue));
	size_t bytes = queue->row_bytes = (size_t) jobs[0].model->head->n_columns * type;

	for (int i = 0; i < n_jobs; i++)
	{
		queue->jobs[i] = jobs[i];
		queue->result_bytes[i] = gpf_result_bytes(jobs[i].model->head, jobs[i].work);
		bytes += queue->result_bytes[i];
	}
	queue->n_jobs = n_jobs;
	queue->type = type;
	queue->most_rows = (uint32) (MOST_BATCH_BYTES / Max(bytes, 1));
	queue->rows_to_come = expected_rows;
	queue->stats = stats;
	queue->context = CurrentMemoryContext;
	queue->end = (MemoryContextCallback){.func = end_queue, .arg = queue};
	dlist_init(&queue->batches);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &queue->end);
	return queue;
}

GpfBatch *
gpf_batch_open(GpfQueue *queue, uint32 most_rows)
{
	Batch *batch = MemoryContextAllocZero(queue->context, sizeof(Batch));
	uint32 capacity = Max(1, Min(Min(most_rows, queue->most_rows), (uint32) gpf_batch_rows));
	size_t offsets[GPF_MAX_JOBS];
	size_t bytes = CACHELINEALIGN(capacity * queue->row_bytes);

	for (int i = 0; i < queue->n_jobs; i++)
	{
		offsets[i] = bytes;
		bytes += CACHELINEALIGN(capacity * queue->result_bytes[i]);
	}
	batch->queue = queue;
	batch->buffer = gpf_buffer_get(bytes);
	dlist_push_tail(&queue->batches, &batch->in_queue);
	batch->shown.rows = batch->buffer->memory;
	batch->shown.capacity = capacity;
	for (int i = 0; i < queue->n_jobs; i++)
		batch->shown.results[i] = batch->buffer->memory + offsets[i];
	return &batch->shown;
}

static void
check_device(void)
{
	if (gpf_device_setting == GPF_DEVICE_GPU)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("no GPU can be used"),
				errhint("Set gpuforest.device to auto or cpu."));
}

void
gpf_batch_submit(GpfBatch *batch)
{
	GpfQueue *queue = ((Batch *) batch)->queue;
	GpfRows rows = {.values = batch->rows, .type = queue->type, .count = batch->n_rows};

	if (rows.count == 0)
		return;
	check_device();

	double start = gpf_now();

	queue->rows_to_come = Max(0, queue->rows_to_come - rows.count);
	for (int i = 0; i < queue->n_jobs; i++)
		gpf_score_on_cpu(&queue->jobs[i], &rows, queue->rows_to_come, batch->results[i]);
	queue->stats->rows[GPF_ON_CPU] += rows.count;
	queue->stats->batches++;
	queue->stats->wait_ms += (gpf_now() - start) / GPF_MILLISECOND;
}

void
gpf_batch_wait(GpfBatch *batch)
{
}

void
gpf_batch_close(GpfBatch *shown)
{
	Batch *batch = (Batch *) shown;

	dlist_delete(&batch->in_queue);
	gpf_buffer_put(batch->buffer);
	pfree(batch);
}

void
gpf_score_row(const GpfJob *job, const void *row, GpfRowType type, void *results)
{
	GpfRows rows = {.values = row, .type = type, .count = 1};

	check_device();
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
}

void
gpf_queue_init(void)
{
	gpf_define_settings();
}
