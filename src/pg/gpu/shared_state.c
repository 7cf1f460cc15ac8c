/*
 * The server-wide state of the GPUs: some 17 kB of shared memory, under one spinlock.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/spin.h"

#include "pg/gpu/faults.h"
#include "pg/gpu/shared_state.h"
#include "pg/gpu/shmem.h"
#include "pg/settings.h"

/*
 * Raise the number whenever this state or the worker's pool changes its layout. After an upgrade
 * without a restart, old and new builds of the library run side by side.
 */
#define STATE_NAME "gpuforest 3"

#define USUAL_OPEN_COST (700 * GPF_MILLISECOND)

/* The stand-in opens at once, but claims this, so that auto has something to weigh in tests. */
#define STAND_IN_OPEN_COST (20 * GPF_MILLISECOND)

/* If the postmaster cannot fork the worker, nobody is told. So it is given up on after this. */
#define ARRIVAL_TIMEOUT (10 * GPF_SECOND)

/* How long auto leaves a GPU alone after trouble. Tests wait for the stand-in's to pass. */
#define AVOID_TIME (10 * GPF_SECOND)
#define STAND_IN_AVOID_TIME (1 * GPF_SECOND)
#define LONGEST_AVOID_TIME (3600 * GPF_SECOND)

typedef struct Shared
{
	slock_t mutex;
	TimestampTz reported_statement; /* the last that logged falling back to the CPU */
	GpfGpuState gpus[GPF_FIRST_STAND_IN + GPF_MAX_GPUS];
} Shared;

static Shared *shared;
static int counted_gpu = -1;

static void
initialize(void *memory)
{
	Shared *fresh = memory;

	SpinLockInit(&fresh->mutex);
	for (int gpu = 0; gpu < lengthof(fresh->gpus); gpu++)
		fresh->gpus[gpu].open_cost = gpf_is_stand_in(gpu) ? STAND_IN_OPEN_COST : USUAL_OPEN_COST;
}

static void
uncount_at_exit(int code, Datum argument)
{
	gpf_uncount_context();
}

bool
gpf_shared_attach(GpfError *error)
{
	bool denied = gpf_fault_denies_shared_memory();

	if (shared && !denied)
		return true;

	Shared *state = denied ? gpf_shmem_struct("gpuforest too large", SIZE_MAX / 4, NULL)
						   : gpf_shmem_struct(STATE_NAME, sizeof(Shared), initialize);

	if (!state)
	{
		gpf_set_error(error, GPF_NO_MEMORY,
					  "Restart the server with a higher max_locks_per_transaction.",
					  "the server is out of shared memory");
		return false;
	}
	shared = state;
	on_shmem_exit(uncount_at_exit, 0);
	return true;
}

static GpfGpuState *
lock_gpu(int gpu)
{
	SpinLockAcquire(&shared->mutex);
	return &shared->gpus[gpu];
}

static void
unlock(void)
{
	SpinLockRelease(&shared->mutex);
}

static bool
never_arrived(const GpfGpuState *state, double now)
{
	return state->worker == GPF_WORKER_STARTING && state->worker_pid == 0 &&
		   now - state->registered_at > ARRIVAL_TIMEOUT;
}

void
gpf_read_gpu_state(int gpu, GpfGpuState *state)
{
	double now = gpf_now();
	GpfGpuState *original = lock_gpu(gpu);

	if (never_arrived(original, now))
		original->worker = GPF_WORKER_ABSENT;
	*state = *original;
	unlock();
}

void
gpf_recall_trouble(const GpfGpuState *state, GpfError *error)
{
	gpf_set_error(error, state->code, state->hint, "%s", state->message);
}

/*
 * A GPU may be missing for a moment, as while its driver loads, or for good. So the wait doubles
 * with each look that finds none. Processes that fail together count as one look.
 */
static double
time_to_avoid(int gpu, GpfGpuState *state, GpfTrouble trouble, double now)
{
	double first = gpf_is_stand_in(gpu) ? STAND_IN_AVOID_TIME : AVOID_TIME;

	if (trouble != GPF_NO_SUCH_GPU)
		return AVOID_TIME;
	if (state->absence_wait == 0)
		state->absence_wait = first;
	else if (now >= state->avoid_until)
		state->absence_wait = Min(2 * state->absence_wait, LONGEST_AVOID_TIME);
	return state->absence_wait;
}

void
gpf_note_trouble(int gpu, GpfTrouble trouble, const GpfError *error)
{
	double now = gpf_now();
	GpfGpuState *state = lock_gpu(gpu);

	state->trouble = trouble;
	state->trouble_at = now;
	state->avoid_until = now + time_to_avoid(gpu, state, trouble, now);
	state->code = error->code;
	strlcpy(state->message, error->message, sizeof(state->message));
	strlcpy(state->hint, strlen(error->hint) < sizeof(state->hint) ? error->hint : "",
			sizeof(state->hint));
	unlock();
}

void
gpf_forget_trouble(int gpu)
{
	GpfGpuState *state = lock_gpu(gpu);

	state->avoid_until = 0;
	state->absence_wait = 0;
	memset(state->slowdowns, 0, sizeof(state->slowdowns));
	unlock();
}

void
gpf_note_opened(int gpu, double nanoseconds)
{
	GpfGpuState *state = lock_gpu(gpu);

	if (!gpf_is_stand_in(gpu))
		state->open_cost = (state->open_cost + nanoseconds) / 2;
	if (state->trouble != GPF_CANNOT_START_WORKER)
		state->avoid_until = 0;
	state->absence_wait = 0;
	unlock();
}

void
gpf_note_slowdown(int gpu, GpfWork work, double slowdown)
{
	double now = gpf_now();

	gpf_timing_add(&lock_gpu(gpu)->slowdowns[work], slowdown, now);
	unlock();
}

void
gpf_note_missed(int gpu, double nanoseconds)
{
	lock_gpu(gpu)->missed_ns += nanoseconds;
	unlock();
}

bool
gpf_count_context(int gpu)
{
	GpfGpuState *state = lock_gpu(gpu);

	if (counted_gpu < 0 && state->contexts < gpf_max_gpu_backends)
	{
		state->contexts++;
		counted_gpu = gpu;
	}
	unlock();
	return counted_gpu == gpu;
}

void
gpf_uncount_context(void)
{
	if (counted_gpu < 0)
		return;
	lock_gpu(counted_gpu)->contexts--;
	counted_gpu = -1;
	unlock();
}

static bool
register_worker(int gpu, uint32 generation)
{
	/* A connection, even to no database, is what lets pg_terminate_backend() find the worker. */
	BackgroundWorker worker = {
		.bgw_name = "gpuforest worker",
		.bgw_type = "gpuforest worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "gpuforest",
		.bgw_function_name = "gpf_worker_main",
		.bgw_main_arg = Int32GetDatum(gpu),
	};

	memcpy(worker.bgw_extra, &generation, sizeof(generation));
	return !gpf_fault_denies_worker_slot() && RegisterDynamicBackgroundWorker(&worker, NULL);
}

bool
gpf_start_worker(int gpu, GpfError *error)
{
	double now = gpf_now();
	GpfGpuState *state = lock_gpu(gpu);
	bool wanted = state->worker == GPF_WORKER_ABSENT || never_arrived(state, now);
	uint32 generation = state->generation + 1;

	if (wanted)
	{
		state->worker = GPF_WORKER_STARTING;
		state->generation = generation;
		state->registered_at = now;
		state->worker_pid = 0;
	}
	unlock();
	if (!wanted || register_worker(gpu, generation))
		return true;

	gpf_set_error(error, GPF_NO_DEVICE,
				  "Raise max_worker_processes, or lower max_parallel_workers.",
				  "no background worker slot is free for the GPU worker");
	gpf_note_trouble(gpu, GPF_CANNOT_START_WORKER, error);
	lock_gpu(gpu)->worker = GPF_WORKER_ABSENT;
	unlock();
	return false;
}

bool
gpf_worker_arrives(int gpu, uint32 generation)
{
	GpfGpuState *state = lock_gpu(gpu);
	bool expected = state->worker == GPF_WORKER_STARTING && state->generation == generation;

	if (expected)
		state->worker_pid = MyProcPid;
	unlock();
	return expected;
}

void
gpf_worker_is_running(int gpu, dsm_handle pool)
{
	GpfGpuState *state = lock_gpu(gpu);

	state->worker = GPF_WORKER_RUNNING;
	state->pool = pool;
	state->missed_ns = 0;
	state->avoid_until = 0;
	unlock();
}

void
gpf_worker_leaves(int gpu)
{
	GpfGpuState *state = lock_gpu(gpu);

	if (state->worker_pid == MyProcPid)
	{
		state->worker = GPF_WORKER_ABSENT;
		state->worker_pid = 0;
	}
	unlock();
}

bool
gpf_first_to_report(void)
{
	TimestampTz statement = GetCurrentStatementStartTimestamp();

	if (!shared)
		return !IsParallelWorker();
	SpinLockAcquire(&shared->mutex);
	bool first = shared->reported_statement != statement;
	shared->reported_statement = statement;
	unlock();
	return first;
}
