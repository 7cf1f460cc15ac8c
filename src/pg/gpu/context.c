/*
 * Opens the context, keeps its lanes, and puts models on it.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "storage/spin.h"

#include "pg/gpu/context.h"
#include "device/cost.h"
#include "pg/gpu/shared_state.h"

/* A sleep overshoots by about as long as this, which is longer than most batches have left. */
#define SPIN_TIME (100 * GPF_MICROSECOND)
#define LONGEST_NAP (1 * GPF_MILLISECOND)

/* An abandoned batch that ends within this keeps its lane, which is costly to make again. */
#define DRAIN_TIME (5 * GPF_MILLISECOND)

#define INJECTED_DELAY (200 * GPF_MILLISECOND)

static const GpfDevice *device;
static int open_gpu = -1;
static bool lost;
static GpfLane *idle_lanes[GPF_LANES];
static int n_idle_lanes;

const GpfDevice *
gpf_device_of(int gpu)
{
	return gpf_is_stand_in(gpu) ? &gpf_stand_in_device : &gpf_cuda_device;
}

int
gpf_context_gpu(void)
{
	return open_gpu;
}

bool
gpf_context_is_lost(void)
{
	return lost;
}

static bool
gpu_exists(const GpfDevice *kind, int number, GpfError *error)
{
	GpfDeviceInfo devices[GPF_MAX_GPUS];
	int count = kind->list(devices, GPF_MAX_GPUS, error);

	if (count > 0 && number >= count)
		gpf_set_error(error, GPF_NO_DEVICE,
					  "Set gpuforest.gpu_number to a number listed in gpuforest_devices.",
					  "there is no GPU number %d", number);
	return number < count;
}

bool
gpf_context_open(int gpu, GpfError *error)
{
	double start = gpf_now();
	int number = gpf_is_stand_in(gpu) ? gpu - GPF_FIRST_STAND_IN : gpu;

	if (!gpu_exists(gpf_device_of(gpu), number, error))
	{
		gpf_note_trouble(gpu, GPF_NO_SUCH_GPU, error);
		return false;
	}
	if (!gpf_device_of(gpu)->open(number, error))
	{
		gpf_note_trouble(gpu, GPF_CANNOT_OPEN, error);
		return false;
	}
	device = gpf_device_of(gpu);
	open_gpu = gpu;
	gpf_note_opened(gpu, gpf_now() - start);
	return true;
}

/* Always false, for the caller to return. */
static bool
failed(GpfError *error)
{
	if (error->code != GPF_DEVICE_LOST)
		return false;
	lost = true;
	strlcpy(error->hint, "The next statement will use another context.", sizeof(error->hint));
	while (gpf_cache_evict_from_device(NULL, 0))
		;
	return false;
}

bool
gpf_free_idle_lanes(void)
{
	bool any = n_idle_lanes > 0;

	while (n_idle_lanes > 0)
		device->free_lane(idle_lanes[--n_idle_lanes]);
	return any;
}

static bool
shares_the_device(const GpfLaunch *launch)
{
	dlist_iter iter;
	int others = 0;

	dlist_foreach (iter, gpf_cache_entries())
	{
		const GpfCacheEntry *entry = dlist_container(GpfCacheEntry, by_use, iter.cur);

		others += entry->device_bytes > 0 && entry != launch->entries[0];
	}
	return others > 0;
}

static void
inject_fault(const GpfLaunch *launch)
{
	if (launch->fault == GPF_INJECT_NO_MEMORY ||
		(launch->fault == GPF_INJECT_ROOM_FOR_ONE && shares_the_device(launch)))
		device->inject(GPF_FAULT_NO_MEMORY);
	else
		device->inject(launch->fault == GPF_INJECT_LOST_CONTEXT ? GPF_FAULT_LOST : GPF_FAULT_NONE);
}

static bool
compile(const GpfLaunch *launch, GpfError *error)
{
	for (int i = 0; i < launch->n_jobs; i++)
	{
		GpfCacheEntry *entry = launch->entries[i];
		GpfLayout *layout = gpf_layout(entry, launch->works[i], launch->rows.type);

		if (layout->on_device)
			continue;
		layout->device = device;
		layout->on_device =
			device->compile(entry->forest, launch->works[i], launch->rows.type, error);
		if (!layout->on_device)
			return false;
		gpf_cache_recount(entry);
	}
	return true;
}

static GpfLane *
submit(const GpfLaunch *launch, GpfError *error)
{
	GpfLane *lane = n_idle_lanes > 0 ? idle_lanes[--n_idle_lanes] : device->create_lane(error);
	GpfDeviceJob jobs[GPF_MAX_JOBS];

	if (!lane)
		return NULL;
	for (int i = 0; i < launch->n_jobs; i++)
	{
		const GpfLayout *layout =
			gpf_layout(launch->entries[i], launch->works[i], launch->rows.type);

		jobs[i] = (GpfDeviceJob){.program = layout->on_device, .results = launch->results[i]};
	}
	if (device->submit(lane, &launch->rows, jobs, launch->n_jobs, error))
		return lane;
	device->free_lane(lane);
	return NULL;
}

/* Whether another attempt might succeed. */
static bool
made_room(const GpfLaunch *launch, const GpfError *error)
{
	return error->code == GPF_NO_DEVICE_MEMORY &&
		   (gpf_cache_evict_from_device(launch->entries, launch->n_jobs) || gpf_free_idle_lanes());
}

bool
gpf_launch_prepare(const GpfLaunch *launch, GpfError *error)
{
	do
	{
		inject_fault(launch);
		if (compile(launch, error))
			return true;
	} while (made_room(launch, error));
	return failed(error);
}

/* Compiling one model trims the cache, which must not take another of the same launch. */
static void
hold_models(const GpfLaunch *launch)
{
	for (int i = 0; i < launch->n_jobs; i++)
	{
		gpf_cache_hold(launch->entries[i]);
		gpf_layout(launch->entries[i], launch->works[i], launch->rows.type)->running++;
	}
}

static void
release_models(const GpfLaunch *launch)
{
	for (int i = 0; i < launch->n_jobs; i++)
	{
		gpf_layout(launch->entries[i], launch->works[i], launch->rows.type)->running--;
		gpf_cache_release(launch->entries[i]);
	}
}

bool
gpf_launch_start(GpfLaunch *launch, GpfError *error)
{
	hold_models(launch);
	launch->not_before = launch->fault == GPF_INJECT_SLOW ? gpf_now() + INJECTED_DELAY : 0;
	do
	{
		inject_fault(launch);
		launch->lane = compile(launch, error) ? submit(launch, error) : NULL;
		if (launch->lane)
			return true;
	} while (made_room(launch, error));
	release_models(launch);
	return failed(error);
}

GpfLaneState
gpf_launch_poll(GpfLaunch *launch, GpfError *error)
{
	if (launch->not_before > 0 && gpf_now() < launch->not_before)
		return GPF_LANE_BUSY;

	GpfLaneState state = device->poll(launch->lane, error);

	if (state == GPF_LANE_BUSY)
		return state;
	if (state == GPF_LANE_IDLE)
		idle_lanes[n_idle_lanes++] = launch->lane;
	else
		device->free_lane(launch->lane);
	release_models(launch);
	if (state == GPF_LANE_FAILED)
		failed(error);
	return state;
}

void
gpf_launch_abandon(GpfLaunch *launch)
{
	double since = gpf_now();
	GpfError error;

	/* A process that is leaving reuses no buffer, and should leave the device alone. */
	if (proc_exit_inprogress)
		return;
	while (gpf_launch_poll(launch, &error) == GPF_LANE_BUSY)
	{
		if (gpf_now() - since > DRAIN_TIME)
		{
			device->free_lane(launch->lane);
			release_models(launch);
			return;
		}
		gpf_pause(since);
	}
}

void
gpf_pause(double since)
{
	double waited = gpf_now() - since;

	if (waited < SPIN_TIME)
		SPIN_DELAY();
	else
		pg_usleep((long) (Min(waited / 16, LONGEST_NAP) / GPF_MICROSECOND) + 1);
}
