/*
 * The GPU worker: one process that lends its context to every client without one. It is started on
 * demand, connects to no database, and is never restarted by the postmaster: the next client that
 * wants it starts another.
 */
#include "postgres.h"

#include <math.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "pg/gpu/context.h"
#include "pg/gpu/faults.h"
#include "pg/gpu/shared_state.h"
#include "pg/report.h"
#include "pg/worker/models.h"

#define NAP_MICROSECONDS 30
#define TIME_SLICE (100 * GPF_MICROSECOND)
#define TIDY_INTERVAL (250 * GPF_MILLISECOND)

typedef struct Running
{
	GpfRequest *request;
	GpfLaneBatch batch;
} Running;

static int gpu;
static GpfPool *pool;
static Running running[GPF_LANES];
static int n_running;
static GpfError exit_reason; /* what clients are told if the worker exits now */

PGDLLEXPORT void gpf_worker_main(Datum argument);

/* In this order, so that a client that finds the pool broken can start a successor at once. */
static void
close_pool_at_exit(int code, Datum argument)
{
	LWLockReleaseAll();
	gpf_worker_leaves(gpu);
	if (pool)
		gpf_pool_break(pool, &exit_reason);
}

static void
leave_because(const GpfError *error)
{
	exit_reason = *error;
	ereport(LOG, errmsg("gpuforest worker is stopping: %s", gpf_message_text(error->message)));
	proc_exit(0);
}

/*
 * When every core is busy scanning, the pool fills within a millisecond or two of the worker
 * falling behind. It needs little time, but promptly. From Linux 6.12 a process that asks for short
 * time slices gets them sooner, and no larger share; earlier kernels ignore the request.
 */
static void
ask_for_short_time_slices(void)
{
	struct
	{
		uint32 size;
		uint32 policy;
		uint64 flags;
		int32 nice;
		uint32 priority;
		uint64 runtime;
		uint64 deadline;
		uint64 period;
	} scheduling = {0}; /* struct sched_attr, which older C libraries lack */

	if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof(scheduling), 0) != 0)
		return;
	scheduling.runtime = (uint64) TIME_SLICE;
	(void) syscall(SYS_sched_setattr, 0, &scheduling, 0);
}

static dsm_segment *
create_segment(void)
{
	dsm_segment *volatile segment = NULL;
	GpfError error;

	PG_TRY();
	{
		segment = dsm_create(GPF_POOL_HEAD_BYTES + GPF_POOL_ROOM, 0);
	}
	PG_CATCH();
	{
		gpf_set_error(&error, GPF_NO_MEMORY, "Make room in /dev/shm, or enlarge it.",
					  "the GPU worker could not get %zu MB of shared memory",
					  GPF_POOL_ROOM / 1024 / 1024);
		gpf_note_trouble(gpu, GPF_CANNOT_START_WORKER, &error);
		PG_RE_THROW();
	}
	PG_END_TRY();
	dsm_pin_mapping(segment);
	return segment;
}

static void
open_gpu_and_pool(void)
{
	GpfError error;

	/* The reason is in the shared state, and the client that is waiting will report it. */
	if (!gpf_context_open(gpu, &error))
		proc_exit(0);

	dsm_segment *segment = create_segment();

	gpf_pool_init(dsm_segment_address(segment));
	pool = dsm_segment_address(segment);
	if (!gpf_device_of(gpu)->pin(gpf_extent_memory(pool, (GpfExtent){0}), GPF_POOL_ROOM, &error))
		ereport(LOG, errmsg("gpuforest worker will copy rows slowly: %s",
							gpf_message_text(error.message)));
	gpf_worker_is_running(gpu, dsm_segment_handle(segment));
}

/* Lets go of unused models. Returns whether some are still held, and so it must run again. */
static bool
tidy(void)
{
	bool due_again = gpf_tidy_models(pool);

	gpf_publish_models(pool);
	return due_again;
}

static void
answer(GpfRequest *request, GpfOutcome outcome)
{
	/* If a shutdown cut the work short, exit here, so that the client is told of that instead. */
	CHECK_FOR_INTERRUPTS();
	if (outcome == GPF_REFUSED && gpf_context_is_lost())
		leave_because(&gpf_request_header(pool, request)->error);
	gpf_pool_answer(pool, request, outcome);
}

/* The client took its sizes from the model's head, which it cannot verify without the trees. */
static bool
command_fits_model(const GpfCommand *command, const void *input, int job, const GpfHead *head)
{
	size_t n_rows = command->n_rows;
	size_t row_bytes = gpf_row_bytes(&head->inputs, command->type);

	return (command->pages.n_pages > 0 ? ((const GpfPageDecoder *) input)->row_bytes == row_bytes
									   : command->input_bytes == n_rows * row_bytes) &&
		   command->jobs[job].result_bytes ==
			   n_rows * gpf_result_bytes(head, command->jobs[job].work);
}

static GpfOutcome
describe_batch(GpfRequest *request, GpfLaneBatch *batch)
{
	GpfRequestHeader *header = gpf_request_header(pool, request);
	const GpfCommand *command = &header->command;

	batch->rows = (GpfRows){.values = gpf_extent_memory(pool, request->input),
							.type = command->type,
							.count = command->n_rows};
	batch->pages = (GpfPages){.input = batch->rows.values,
							  .layout = command->pages,
							  .n_tuples = command->n_rows,
							  .declined = (uint8 *) (header + 1)};
	batch->n_jobs = command->n_jobs;
	batch->elapsed = command->timed ? header->elapsed : NULL;
	for (int i = 0; i < command->n_jobs; i++)
	{
		batch->entries[i] = gpf_use_model(&command->jobs[i].digest);
		batch->works[i] = command->jobs[i].work;
		batch->results[i] = (char *) header + gpf_results_offset(command, i);
		header->missing_job = i;
		if (!batch->entries[i])
			return GPF_MODEL_MISSING;
		if (!command_fits_model(command, batch->rows.values, i, batch->entries[i]->head))
		{
			gpf_set_error(&header->error, GPF_CORRUPT, "Load the model again.",
						  "the model's stored forest does not match its digest");
			return GPF_REFUSED;
		}
	}
	return GPF_SERVED;
}

static bool
is_on_device(const GpfLaneBatch *batch)
{
	for (int i = 0; i < batch->n_jobs; i++)
		if (!gpf_layout(batch->entries[i], batch->works[i], batch->rows.type)->on_device)
			return false;
	return true;
}

static void
start_scoring(GpfRequest *request)
{
	Assert(n_running < GPF_LANES);

	GpfError *error = &gpf_request_header(pool, request)->error;
	GpfLaneBatch *batch = &running[n_running].batch;
	GpfOutcome outcome = describe_batch(request, batch);

	if (outcome == GPF_MODEL_MISSING)
		tidy();
	if (outcome == GPF_SERVED && !is_on_device(batch))
	{
		outcome = gpf_context_prepare(batch, error) ? GPF_SERVED : GPF_REFUSED;
		gpf_publish_models(pool);
	}
	if (outcome != GPF_SERVED || batch->rows.count == 0)
		answer(request, outcome);
	else if (gpf_context_start(batch, error))
		running[n_running++].request = request;
	else
		answer(request, GPF_REFUSED);
}

static void
receive_piece(GpfRequest *request)
{
	GpfRequestHeader *header = gpf_request_header(pool, request);
	GpfOutcome outcome = gpf_receive_piece(&header->command,
										   gpf_extent_memory(pool, request->input), &header->error);

	/*
	 * The batch's other models were held through the client's claim, which ends with this answer.
	 * Hold them until the batch is sent again.
	 */
	if (outcome == GPF_SERVED)
	{
		gpf_hold_waiting_models(pool);
		gpf_publish_models(pool);
	}
	answer(request, outcome);
}

static void
serve(GpfRequest *request)
{
	gpf_fault_adopt(request->client);
	switch (gpf_request_header(pool, request)->command.kind)
	{
		case GPF_COMMAND_SCORE:
			start_scoring(request);
			break;
		case GPF_COMMAND_UPLOAD:
			receive_piece(request);
			break;
		case GPF_COMMAND_FORGET:
			gpf_forget_models();
			gpf_free_idle_lanes();
			gpf_publish_models(pool);
			answer(request, GPF_SERVED);
			break;
	}
}

/* Answers what has finished and starts one more request. Returns whether it did anything. */
static bool
make_progress(void)
{
	bool progress = false;

	for (int i = n_running - 1; i >= 0; i--)
	{
		GpfRequest *request = running[i].request;
		GpfLaneState state =
			gpf_context_poll(&running[i].batch, &gpf_request_header(pool, request)->error);

		if (state == GPF_LANE_BUSY)
			continue;
		running[i] = running[--n_running];
		answer(request, state == GPF_LANE_IDLE ? GPF_SERVED : GPF_REFUSED);
		progress = true;
	}

	GpfRequest *request = n_running < GPF_LANES ? gpf_pool_take(pool) : NULL;

	if (request)
		serve(request);
	return progress || request;
}

/*
 * The GPU sets no latch, so it is polled. Spinning takes a core from the scan, and is worth it only
 * while some client has nothing else to do.
 */
static void
wait_for_gpu(double since)
{
	if (pg_atomic_read_u32(&pool->n_awaited) > 0 || gpf_now() - since > GPF_MILLISECOND)
		gpf_pause(since);
	else
		pg_usleep(NAP_MICROSECONDS);
}

static void
wait_for_clients(double since, bool tidying_due)
{
	double timeout = gpf_worker_idle_timeout_ms * GPF_MILLISECOND;
	double left = since + timeout - gpf_now();
	int events = WL_LATCH_SET | WL_EXIT_ON_PM_DEATH;

	if (timeout > 0 && left <= 0 && gpf_pool_retire(pool))
		proc_exit(0);
	if (tidying_due || left <= 0)
		left = TIDY_INTERVAL;
	if (tidying_due || timeout > 0)
		events |= WL_TIMEOUT;
	(void) WaitLatch(MyLatch, events, (long) ceil(left / GPF_MILLISECOND), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
}

static void
serve_for_ever(void)
{
	double last_progress = gpf_now();
	double last_tidied = last_progress;
	bool tidying_due = false;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			tidying_due = true;
		}
		if (make_progress())
		{
			last_progress = gpf_now();
			tidying_due = true;
		}
		else if (n_running > 0)
			wait_for_gpu(last_progress);
		else
			wait_for_clients(last_progress, tidying_due);

		if (gpf_now() - last_tidied >= TIDY_INTERVAL)
		{
			tidying_due = tidy();
			last_tidied = gpf_now();
		}
	}
}

void
gpf_worker_main(Datum argument)
{
	uint32 generation;
	GpfError error;

	gpu = DatumGetInt32(argument);
	memcpy(&generation, MyBgworkerEntry->bgw_extra, sizeof(generation));
	gpf_set_error(&exit_reason, GPF_DEVICE_LOST, "The next statement will start another.",
				  "the GPU worker was stopped");

	/* The worker has no statement to cancel. */
	pqsignal(SIGINT, SIG_IGN);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	gpf_fault_adopt(NULL);

	if (!gpf_shared_attach(&error) || !gpf_worker_arrives(gpu, generation))
		proc_exit(0);
	before_shmem_exit(close_pool_at_exit, 0);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	CurrentResourceOwner = ResourceOwnerCreate(NULL, "gpuforest worker");
	MemoryContextSwitchTo(TopMemoryContext);

	open_gpu_and_pool();
	ask_for_short_time_slices();
	serve_for_ever();
}
