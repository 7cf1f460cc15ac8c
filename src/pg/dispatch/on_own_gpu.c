/*
 * The route through this backend's own context.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/wait_event.h"

#include "pg/dispatch/route.h"

/* The most batches on the GPU at once. A cancel waits for them all. */
#define MOST_BUSY 4

static dlist_head busy = DLIST_STATIC_INIT(busy); /* the oldest first */
static int n_busy;

static void
leave_lane(GpfGpuBatch *batch, GpfLaneState state)
{
	batch->own.state = state;
	dlist_delete(&batch->own.busy);
	n_busy--;
}

static const GpfError *
finish(GpfGpuBatch *batch)
{
	double since = gpf_now();

	while (batch->own.state == GPF_LANE_BUSY)
	{
		GpfLaneState state = gpf_context_poll(&batch->own.batch, &batch->own.error);

		if (state != GPF_LANE_BUSY)
			leave_lane(batch, state);
		else
		{
			CHECK_FOR_INTERRUPTS();
			pgstat_report_wait_start(PG_WAIT_EXTENSION);
			gpf_pause(since);
			pgstat_report_wait_end();
		}
	}
	return batch->own.state == GPF_LANE_FAILED ? &batch->own.error : NULL;
}

/* Memory that cannot be pinned is only slower to copy. */
static void
pin(GpfBuffer *buffer)
{
	const GpfDevice *device = gpf_device_of(gpf_context_gpu());
	GpfError error;

	if (gpf_buffer_is_mapped(buffer) && !buffer->pinned_by &&
		device->pin(buffer->memory, buffer->bytes, &error))
		buffer->pinned_by = device;
}

static void
describe_for_context(GpfGpuBatch *batch)
{
	GpfLaneBatch *described = &batch->own.batch;

	described->rows = batch->rows;
	described->pages = batch->pages;
	described->n_jobs = batch->n_jobs;
	described->elapsed = batch->timed ? batch->elapsed : NULL;
	for (int i = 0; i < batch->n_jobs; i++)
	{
		gpf_model_forest(batch->jobs[i].model);
		described->entries[i] = batch->jobs[i].model->entry;
		described->works[i] = batch->jobs[i].work;
		described->results[i] = batch->results[i];
	}
}

static void
start(GpfGpuBatch *batch)
{
	batch->own.state = GPF_LANE_FAILED;
	if (gpf_context_gpu() < 0 && !gpf_context_open(gpf_chosen_gpu(), &batch->own.error))
		return;
	describe_for_context(batch);
	if (batch->rows.count == 0)
	{
		if (gpf_context_prepare(&batch->own.batch, &batch->own.error))
			batch->own.state = GPF_LANE_IDLE;
		return;
	}

	if (n_busy == MOST_BUSY)
		finish(dlist_head_element(GpfGpuBatch, own.busy, &busy));
	pin(batch->buffer);
	if (!gpf_context_start(&batch->own.batch, &batch->own.error))
		return;
	batch->own.state = GPF_LANE_BUSY;
	dlist_push_tail(&busy, &batch->own.busy);
	n_busy++;
}

static void
abandon(GpfGpuBatch *batch)
{
	if (batch->own.state != GPF_LANE_BUSY)
		return;
	gpf_context_abandon(&batch->own.batch);
	leave_lane(batch, GPF_LANE_IDLE);
}

const GpfRouteMethods gpf_on_own_gpu = {.start = start, .finish = finish, .abandon = abandon};
