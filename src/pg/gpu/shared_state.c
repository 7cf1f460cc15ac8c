/*
 * The server-wide state. With nothing preloaded no shared memory can be reserved, so it is kept to
 * some 14 kB, which fit in the spare room that the server always leaves.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "device/cost.h"
#include "pg/gpu/shared_state.h"
#include "pg/settings.h"

/* Change the number with the layout of this state or of the pool: two builds may run at once. */
#define STATE_NAME "gpuforest 2"

#define USUAL_OPEN_COST (700 * GPF_MILLISECOND)

/* A pretence, so that auto has something to weigh in tests. */
#define STAND_IN_OPEN_COST (20 * GPF_MILLISECOND)

/* A worker that the postmaster failed to launch never says so. */
#define ARRIVAL_TIMEOUT (10 * GPF_SECOND)

#define AVOID_ABSENT_GPU (3600 * GPF_SECOND)
#define AVOID_TROUBLED_GPU (10 * GPF_SECOND)

typedef struct Shared
{
	slock_t mutex;
	TimestampTz reported_statement;
	GpfGpuState gpus[GPF_FIRST_STAND_IN + GPF_MAX_GPUS];
} Shared;

static Shared *shared;
static int claimed_gpu = -1;

static void
initialize(Shared *fresh)
{
	memset(fresh, 0, sizeof(Shared));
	SpinLockInit(&fresh->mutex);
	for (int gpu = 0; gpu < lengthof(fresh->gpus); gpu++)
		fresh->gpus[gpu].open_cost = gpf_is_stand_in(gpu) ? STAND_IN_OPEN_COST : USUAL_OPEN_COST;
}

/*
 * ShmemInitStruct(), but NULL if there is no room. It lets go of its own lock before it raises that
 * error, so no subtransaction is needed, and none could be started in a parallel query.
 */
static void *
try_init_struct(const char *name, size_t size, bool *found)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	void *volatile memory = NULL;

	PG_TRY();
	{
		memory = ShmemInitStruct(name, size, found);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_OUT_OF_MEMORY)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
	}
	PG_END_TRY();
	return memory;
}

static void
unclaim_at_exit(int code, Datum argument)
{
	gpf_unclaim_context();
}

bool
gpf_shared_attach(GpfError *error)
{
	bool injected = gpf_fault_setting == GPF_INJECT_NO_SHARED_MEMORY;
	bool found;

	if (shared && !injected)
		return true;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	Shared *state = injected ? try_init_struct("gpuforest fault", SIZE_MAX / 4, &found)
							 : try_init_struct(STATE_NAME, sizeof(Shared), &found);
	if (state && !found)
		initialize(state);
	LWLockRelease(AddinShmemInitLock);

	if (!state)
	{
		gpf_set_error(error, GPF_NO_MEMORY,
					  "Restart the server with a higher max_locks_per_transaction.",
					  "the server is out of shared memory");
		return false;
	}
	shared = state;
	on_shmem_exit(unclaim_at_exit, 0);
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
		   now - state->summoned_at > ARRIVAL_TIMEOUT;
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

void
gpf_note_trouble(int gpu, GpfTrouble trouble, const GpfError *error)
{
	double now = gpf_now();
	GpfGpuState *state = lock_gpu(gpu);

	state->trouble = trouble;
	state->trouble_at = now;
	state->avoid_until = now + (trouble == GPF_NO_SUCH_GPU ? AVOID_ABSENT_GPU : AVOID_TROUBLED_GPU);
	state->code = error->code;
	strlcpy(state->message, error->message, sizeof(state->message));
	strlcpy(state->hint, strlen(error->hint) < sizeof(state->hint) ? error->hint : "",
			sizeof(state->hint));
	unlock();
}

void
gpf_forget_trouble(int gpu)
{
	lock_gpu(gpu)->avoid_until = 0;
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
	unlock();
}

void
gpf_note_missed(int gpu, double nanoseconds)
{
	lock_gpu(gpu)->missed_ns += nanoseconds;
	unlock();
}

bool
gpf_claim_context(int gpu)
{
	GpfGpuState *state = lock_gpu(gpu);

	if (claimed_gpu < 0 && state->contexts < gpf_max_gpu_backends)
	{
		state->contexts++;
		claimed_gpu = gpu;
	}
	unlock();
	return claimed_gpu == gpu;
}

void
gpf_unclaim_context(void)
{
	if (claimed_gpu < 0)
		return;
	lock_gpu(claimed_gpu)->contexts--;
	claimed_gpu = -1;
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
	return gpf_fault_setting != GPF_INJECT_NO_WORKER_SLOT &&
		   RegisterDynamicBackgroundWorker(&worker, NULL);
}

bool
gpf_summon_worker(int gpu, GpfError *error)
{
	double now = gpf_now();
	GpfGpuState *state = lock_gpu(gpu);
	bool wanted = state->worker == GPF_WORKER_ABSENT || never_arrived(state, now);
	uint32 generation = state->generation + 1;

	if (wanted)
	{
		state->worker = GPF_WORKER_STARTING;
		state->generation = generation;
		state->summoned_at = now;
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
