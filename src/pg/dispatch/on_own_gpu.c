/*
 * The route through this backend's own context.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/wait_event.h"

#include "device/cost.h"
#include "pg/dispatch/route.h"
#include "pg/gpu/shared_state.h"

#define MOST_BUSY 4

static dlist_head busy = DLIST_STATIC_INIT(busy); /* the oldest first */
static int n_busy;

static void
land(GpfFlight *flight, GpfLaneState state)
{
	flight->own.state = state;
	dlist_delete(&flight->own.busy);
	n_busy--;
}

static const GpfError *
finish(GpfFlight *flight)
{
	double since = gpf_now();

	while (flight->own.state == GPF_LANE_BUSY)
	{
		GpfLaneState state = gpf_launch_poll(&flight->own.launch, &flight->own.error);

		if (state != GPF_LANE_BUSY)
			land(flight, state);
		else
		{
			CHECK_FOR_INTERRUPTS();
			pgstat_report_wait_start(PG_WAIT_EXTENSION);
			gpf_pause(since);
			pgstat_report_wait_end();
		}
	}
	return flight->own.state == GPF_LANE_FAILED ? &flight->own.error : NULL;
}

static bool
open_context(GpfError *error)
{
	if (gpf_context_gpu() >= 0 || gpf_context_open(gpf_chosen_gpu(), error))
		return true;
	gpf_unclaim_context();
	return false;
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
describe_launch(GpfFlight *flight)
{
	GpfLaunch *launch = &flight->own.launch;

	launch->rows = flight->rows;
	launch->n_jobs = flight->n_jobs;
	launch->fault = gpf_fault_setting;
	for (int i = 0; i < flight->n_jobs; i++)
	{
		gpf_model_forest(flight->jobs[i].model);
		launch->entries[i] = flight->jobs[i].model->entry;
		launch->works[i] = flight->jobs[i].work;
		launch->results[i] = flight->results[i];
	}
}

static void
start(GpfFlight *flight)
{
	flight->own.state = GPF_LANE_FAILED;
	if (!open_context(&flight->own.error))
		return;
	describe_launch(flight);
	if (flight->rows.count == 0)
	{
		if (gpf_launch_prepare(&flight->own.launch, &flight->own.error))
			flight->own.state = GPF_LANE_IDLE;
		return;
	}

	if (n_busy == MOST_BUSY)
		finish(dlist_head_element(GpfFlight, own.busy, &busy));
	pin(flight->buffer);
	if (!gpf_launch_start(&flight->own.launch, &flight->own.error))
		return;
	flight->own.state = GPF_LANE_BUSY;
	dlist_push_tail(&busy, &flight->own.busy);
	n_busy++;
}

static void
abandon(GpfFlight *flight)
{
	if (flight->own.state != GPF_LANE_BUSY)
		return;
	gpf_launch_abandon(&flight->own.launch);
	land(flight, GPF_LANE_IDLE);
}

const GpfRouteMethods gpf_on_own_gpu = {.start = start, .finish = finish, .abandon = abandon};
