/*
 * Opens the context, puts models on it, and runs batches on its lanes (device.h).
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "storage/spin.h"

#include "pg/gpu/context.h"
#include "pg/gpu/descriptors.h"
#include "pg/gpu/direct_buffers.h"
#include "pg/gpu/faults.h"
#include "pg/gpu/shared_state.h"

/* A sleep overshoots by about this much, and most batches end sooner, so polling spins first. */
#define SPIN_TIME (100 * GPF_MICROSECOND)
#define LONGEST_NAP (1 * GPF_MILLISECOND)

/* How long to poll an abandoned batch. If it ends by then, its lane can be used again. */
#define DRAIN_TIME (5 * GPF_MILLISECOND)

static const GpfDevice *device;
static int open_gpu = -1;
static bool lost;
static GpfLane *idle_lanes[GPF_LANES];
static int n_idle_lanes;

/* CUDA remembers a failure to start for the life of the process. By gpf_is_stand_in(). */
static bool listing_failed[2];
static bool short_of_descriptors;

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

int
gpf_list_gpus(int gpu, GpfDeviceInfo *devices, GpfError *error)
{
	gpf_expect_descriptors();

	int count =
		gpf_fault_hides_gpus(error) ? 0 : gpf_device_of(gpu)->list(devices, GPF_MAX_GPUS, error);

	gpf_reserve_new_descriptors();
	listing_failed[gpf_is_stand_in(gpu)] = count == 0;
	return count;
}

bool
gpf_context_may_open(int gpu)
{
	return open_gpu < 0 && !listing_failed[gpf_is_stand_in(gpu)] && !short_of_descriptors;
}

bool
gpf_context_claim(int gpu)
{
	Assert(gpf_context_may_open(gpu));
	short_of_descriptors = !gpf_can_spare_descriptors();
	return !short_of_descriptors && gpf_count_context(gpu);
}

static bool
gpu_exists(int gpu, int number, GpfError *error)
{
	GpfDeviceInfo devices[GPF_MAX_GPUS];
	int count = gpf_list_gpus(gpu, devices, error);

	if (count > 0 && number >= count)
		gpf_set_error(error, GPF_NO_DEVICE,
					  "Set gpuforest.gpu_number to a number listed in gpuforest_devices.",
					  "there is no GPU number %d", number);
	return number < count;
}

static bool
open_device(int gpu, int number, GpfError *error)
{
	gpf_fault_arm_device(gpf_device_of(gpu), NULL);
	gpf_expect_descriptors();

	bool opened = gpf_device_of(gpu)->open(number, error);

	gpf_reserve_new_descriptors();
	return opened;
}

bool
gpf_context_open(int gpu, GpfError *error)
{
	double start = gpf_now();
	int number = gpf_is_stand_in(gpu) ? gpu - GPF_FIRST_STAND_IN : gpu;
	bool exists = gpu_exists(gpu, number, error);

	Assert(open_gpu < 0);
	if (!exists || !open_device(gpu, number, error))
	{
		gpf_note_trouble(gpu, exists ? GPF_CANNOT_OPEN : GPF_NO_SUCH_GPU, error);
		gpf_uncount_context();
		return false;
	}
	device = gpf_device_of(gpu);
	open_gpu = gpu;
	gpf_note_opened(gpu, gpf_now() - start);
	return true;
}

/* If the context is lost, frees all that was on it. Always false, for the caller to return. */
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
compile(const GpfLaneBatch *batch, GpfError *error)
{
	for (int i = 0; i < batch->n_jobs; i++)
	{
		GpfCacheEntry *entry = batch->entries[i];
		GpfLayout *layout = gpf_layout(entry, batch->works[i], batch->rows.type);

		if (layout->on_device)
			continue;
		layout->device = device;
		layout->on_device =
			device->compile(entry->forest, batch->works[i], batch->rows.type, error);
		if (!layout->on_device)
			return false;
		gpf_cache_recount(entry);
	}
	return true;
}

static GpfLane *
submit(const GpfLaneBatch *batch, GpfError *error)
{
	GpfLane *lane = n_idle_lanes > 0 ? idle_lanes[--n_idle_lanes] : device->create_lane(error);
	GpfDeviceJob jobs[GPF_MAX_JOBS];

	if (!lane)
		return NULL;
	for (int i = 0; i < batch->n_jobs; i++)
	{
		const GpfLayout *layout = gpf_layout(batch->entries[i], batch->works[i], batch->rows.type);

		jobs[i] = (GpfDeviceJob){.program = layout->on_device,
								 .results = batch->results[i],
								 .elapsed = batch->elapsed ? &batch->elapsed[i] : NULL};
	}
	if (batch->pages.layout.n_pages > 0
			? device->submit_pages(lane, &batch->pages, jobs, batch->n_jobs, error)
			: device->submit(lane, &batch->rows, jobs, batch->n_jobs, error))
		return lane;
	device->free_lane(lane);
	return NULL;
}

/* Frees some GPU memory, if lack of it was the error. Returns whether to try again. */
static bool
made_room(const GpfLaneBatch *batch, const GpfError *error)
{
	return error->code == GPF_NO_DEVICE_MEMORY &&
		   (gpf_cache_evict_from_device(batch->entries, batch->n_jobs) || gpf_free_idle_lanes());
}

bool
gpf_context_prepare(const GpfLaneBatch *batch, GpfError *error)
{
	do
	{
		gpf_fault_arm_device(device, batch->entries[0]);
		if (compile(batch, error))
			return true;
	} while (made_room(batch, error));
	return failed(error);
}

/* Compiling one model trims the cache, which must not evict another of the same batch. */
static void
hold_models(const GpfLaneBatch *batch)
{
	for (int i = 0; i < batch->n_jobs; i++)
	{
		gpf_cache_hold(batch->entries[i]);
		gpf_layout(batch->entries[i], batch->works[i], batch->rows.type)->running++;
	}
}

static void
end_batch(const GpfLaneBatch *batch)
{
	gpf_end_direct_reading(&batch->pages);
	for (int i = 0; i < batch->n_jobs; i++)
	{
		gpf_layout(batch->entries[i], batch->works[i], batch->rows.type)->running--;
		gpf_cache_release(batch->entries[i]);
	}
}

static void
inject_delay(GpfLaneBatch *batch)
{
	batch->injected_time = gpf_fault_kernel_time(batch->rows.count);

	double delay = gpf_fault_wait_time() + batch->n_jobs * batch->injected_time;

	batch->not_before = delay > 0 ? gpf_now() + delay : 0;
}

bool
gpf_context_start(GpfLaneBatch *batch, GpfError *error)
{
	gpf_fault_arm_device(device, batch->entries[0]);
	if (!gpf_begin_direct_reading(device, &batch->pages, error))
		return failed(error);
	hold_models(batch);
	inject_delay(batch);
	do
	{
		gpf_fault_arm_device(device, batch->entries[0]);
		batch->lane = compile(batch, error) ? submit(batch, error) : NULL;
		if (batch->lane)
			return true;
	} while (made_room(batch, error));
	end_batch(batch);
	return failed(error);
}

GpfLaneState
gpf_context_poll(GpfLaneBatch *batch, GpfError *error)
{
	if (batch->not_before > 0 && gpf_now() < batch->not_before)
		return GPF_LANE_BUSY;

	GpfLaneState state = device->poll(batch->lane, error);

	if (state == GPF_LANE_BUSY)
		return state;
	if (state == GPF_LANE_IDLE)
	{
		Assert(n_idle_lanes < GPF_LANES);
		idle_lanes[n_idle_lanes++] = batch->lane;
		for (int i = 0; batch->elapsed && i < batch->n_jobs; i++)
			batch->elapsed[i] += batch->injected_time;
	}
	else
		device->free_lane(batch->lane);
	end_batch(batch);
	if (state == GPF_LANE_FAILED)
		failed(error);
	return state;
}

void
gpf_context_abandon(GpfLaneBatch *batch)
{
	double since = gpf_now();
	GpfError error;

	/* A process that is exiting reuses no buffer, and should leave the device alone. */
	if (proc_exit_inprogress)
		return;
	while (gpf_context_poll(batch, &error) == GPF_LANE_BUSY)
	{
		if (gpf_now() - since > DRAIN_TIME)
		{
			device->free_lane(batch->lane);
			end_batch(batch);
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
