/*
 * What the whole server knows about each GPU: who has a context on it, where its worker is, and
 * what last went wrong.
 */
#ifndef GPF_SHARED_STATE_H
#define GPF_SHARED_STATE_H

#include "storage/dsm.h"

#include "device/timing.h"

typedef enum GpfWorkerState
{
	GPF_WORKER_ABSENT,
	GPF_WORKER_STARTING,
	GPF_WORKER_RUNNING
} GpfWorkerState;

typedef enum GpfTrouble
{
	GPF_NO_SUCH_GPU, /* listing the GPUs failed, or did not show this one */
	GPF_CANNOT_OPEN,
	GPF_CANNOT_START_WORKER
} GpfTrouble;

/* Times are in nanoseconds, and moments are those of gpf_now(). */
typedef struct GpfGpuState
{
	int contexts;	  /* that backends hold or are opening; the worker's is not counted */
	double open_cost; /* what opening one is expected to take */

	/* How many times longer than gpf_gpu_row_cost() each kind of work has taken here. */
	GpfTiming slowdowns[GPF_WORK_KINDS];

	GpfWorkerState worker;
	uint32 generation;	  /* counts the worker's starts */
	double registered_at; /* when the postmaster was last asked for one */
	int worker_pid;
	dsm_handle pool;
	double missed_ns; /* CPU time that a running worker would have saved */

	/* The last trouble. Until avoid_until, auto does not try again. */
	GpfTrouble trouble;
	double trouble_at;
	double avoid_until;
	double absence_wait; /* the last wait after GPF_NO_SUCH_GPU; 0 once the GPU has been opened */
	GpfErrorCode code;
	char message[200];
	char hint[160];
} GpfGpuState;

/* Finds or creates the state. The rest of this file may be used once it has succeeded. */
bool gpf_shared_attach(GpfError *error);

void gpf_read_gpu_state(int gpu, GpfGpuState *state);

/* Makes an error of the state's last trouble. */
void gpf_recall_trouble(const GpfGpuState *state, GpfError *error);

void gpf_note_trouble(int gpu, GpfTrouble trouble, const GpfError *error);
void gpf_note_opened(int gpu, double nanoseconds);
void gpf_note_slowdown(int gpu, GpfWork work, double slowdown);
void gpf_note_missed(int gpu, double nanoseconds);

/* Forgets the slowdowns too: all that could keep auto from trying the GPU. */
void gpf_forget_trouble(int gpu);

/* Takes a place under gpuforest.max_gpu_backends, until it is given back or the process exits. */
bool gpf_count_context(int gpu);
void gpf_uncount_context(void);

/* Asks the postmaster for a worker unless there is one, and does not wait for it. */
bool gpf_start_worker(int gpu, GpfError *error);

/* Called by the worker, in turn. The first fails if it came so late that another was started. */
bool gpf_worker_arrives(int gpu, uint32 generation);
void gpf_worker_is_running(int gpu, dsm_handle pool);
void gpf_worker_leaves(int gpu);

/* True for only one of the processes of a parallel query, so that one logs for all. */
bool gpf_first_to_report(void);

#endif
