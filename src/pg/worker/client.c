/*
 * Finds the worker, and moves requests in and out of its pool.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "utils/wait_event.h"

#include "pg/gpu/faults.h"
#include "pg/gpu/shared_state.h"
#include "pg/worker/client.h"

/* The most that one client has in the pool, so that all get a turn. */
#define MOST_REQUESTS 4

/* A small batch is answered within this. Sleeping and being woken would take as long again. */
#define SPIN_TIME (50 * GPF_MICROSECOND)

/*
 * Timeouts of latch waits, for what sets no latch: a worker starting or an upload ending, another
 * client's answer going stale, and a worker that vanished.
 */
#define POLL_MS 2
#define ROOM_POLL_MS 20
#define ANSWER_POLL_MS 1000

static dsm_segment *segment;
static GpfPool *pool;
static int pool_gpu;
static TimestampTz last_statement; /* that sent a request to this pool */
static bool awaiting;			   /* counted in pool->n_awaited */
static bool uploading;			   /* has a claim in pool->uploads */

static dlist_head requests = DLIST_STATIC_INIT(requests); /* those in the pool */
static int n_requests;

static void
sleep_on_latch(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static void
set_awaiting(bool now_awaiting)
{
	if (awaiting != now_awaiting)
		pg_atomic_fetch_add_u32(&pool->n_awaited, now_awaiting ? 1 : -1);
	awaiting = now_awaiting;
}

void
gpf_client_abandon(GpfClientRequest *request)
{
	if (!request->in_pool)
		return;
	set_awaiting(false);
	gpf_pool_release(pool, request->in_pool, request->serial);
	request->in_pool = NULL;
	dlist_delete(&request->link);
	n_requests--;
}

static void
read_answer(GpfClientRequest *request)
{
	const GpfRequestHeader *answer = gpf_request_header(pool, request->in_pool);
	const GpfCommand *command = &request->header.command;

	request->header.outcome = answer->outcome;
	request->header.missing_job = answer->missing_job;
	if (answer->outcome == GPF_REFUSED)
		request->header.error = answer->error;
	if (answer->outcome != GPF_SERVED)
		return;
	if (command->timed)
		memcpy(request->header.elapsed, answer->elapsed, sizeof(answer->elapsed));
	if (command->pages.n_pages > 0)
		memcpy(request->declined, answer + 1, command->n_rows);
	for (int i = 0; i < command->n_jobs; i++)
		if (command->jobs[i].result_bytes > 0)
			memcpy(request->results[i], (const char *) answer + gpf_results_offset(command, i),
				   command->jobs[i].result_bytes);
}

/* Takes the request out of the pool if it is answered, or never will be. */
static void
collect(GpfClientRequest *request)
{
	GpfRequest *sent = request->in_pool;
	bool broken = pool->state == GPF_POOL_BROKEN;

	/* Callers spin on this, so look without the lock first. */
	if (!broken && sent->serial == request->serial && sent->state != GPF_REQUEST_DONE)
		return;

	GpfRequestState state = gpf_pool_collect(pool, sent, request->serial);

	if (state == GPF_REQUEST_DONE)
		read_answer(request);
	else if (broken)
	{
		request->header.outcome = GPF_REFUSED;
		request->header.error = pool->error;
	}
	else if (state != GPF_REQUEST_FREE)
		return;
	gpf_client_abandon(request);
}

static void
collect_all(void)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify (iter, &requests)
		collect(dlist_container(GpfClientRequest, link, iter.cur));
}

void
gpf_end_upload(void)
{
	if (uploading)
		gpf_pool_unclaim_upload(pool);
	uploading = false;
}

/* Runs however the mapping ends, so a client that is killed leaves nothing behind. */
static void
on_detach(dsm_segment *detached, Datum argument)
{
	collect_all();
	while (!dlist_is_empty(&requests))
		gpf_client_abandon(dlist_head_element(GpfClientRequest, link, &requests));
	gpf_end_upload();
	segment = NULL;
	pool = NULL;
	last_statement = 0;
}

static void
disconnect(void)
{
	if (segment)
		dsm_detach(segment);
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	disconnect();
}

static void
attach(int gpu, dsm_handle handle)
{
	static bool registered;

	if (!registered)
		RegisterXactCallback(at_transaction_event, NULL);
	registered = true;

	dsm_segment *attached = dsm_attach(handle);

	if (!attached)
		return;
	on_dsm_detach(attached, on_detach, 0);
	dsm_pin_mapping(attached);
	segment = attached;
	pool = dsm_segment_address(segment);
	pool_gpu = gpu;
}

bool
gpf_client_is_connected(void)
{
	return pool && pool_gpu == gpf_chosen_gpu() && pool->state == GPF_POOL_OPEN;
}

/* A statement whose worker died does not start another, since the statement may be the cause. */
static bool
lost_worker_in_this_statement(void)
{
	return pool && pool->state == GPF_POOL_BROKEN &&
		   last_statement == GetCurrentStatementStartTimestamp();
}

GpfPool *
gpf_client_pool(void)
{
	GpfGpuState state;
	GpfError error;

	if (gpf_client_is_connected())
		return pool;
	if (lost_worker_in_this_statement() || !gpf_shared_attach(&error))
		return NULL;
	disconnect();
	gpf_read_gpu_state(gpf_chosen_gpu(), &state);
	if (state.worker == GPF_WORKER_RUNNING)
		attach(gpf_chosen_gpu(), state.pool);
	return gpf_client_is_connected() ? pool : NULL;
}

static void
explain_absence(const GpfGpuState *state, GpfError *error)
{
	if (state->trouble_at >= state->registered_at)
		gpf_recall_trouble(state, error);
	else
		gpf_set_error(error, GPF_NO_DEVICE, "The server's log may say why.",
					  "the GPU worker did not start");
}

/* As gpf_client_pool(), but starts the worker and waits for it if need be. */
static GpfPool *
connect_to_worker(GpfError *error)
{
	bool expected = false;
	GpfGpuState state;

	if (!gpf_shared_attach(error))
		return NULL;
	while (!gpf_client_pool())
	{
		if (lost_worker_in_this_statement())
		{
			pg_read_barrier();
			*error = pool->error;
			return NULL;
		}
		gpf_read_gpu_state(gpf_chosen_gpu(), &state);
		if (state.worker == GPF_WORKER_ABSENT && expected)
		{
			explain_absence(&state, error);
			return NULL;
		}
		if (state.worker == GPF_WORKER_ABSENT && !gpf_start_worker(gpf_chosen_gpu(), error))
			return NULL;
		expected = state.worker != GPF_WORKER_RUNNING;
		sleep_on_latch(POLL_MS);
	}
	return pool;
}

/* Waits until one of this client's requests has left the pool. */
static void
await_any(void)
{
	double since = gpf_now();
	int before = n_requests;

	Assert(before > 0);
	for (collect_all(); n_requests == before; collect_all())
	{
		set_awaiting(true);
		if (gpf_now() - since < SPIN_TIME)
			SPIN_DELAY();
		else
			sleep_on_latch(ANSWER_POLL_MS);
	}
}

GpfOutcome
gpf_client_await(GpfClientRequest *request)
{
	while (request->in_pool)
		await_any();
	return request->header.outcome;
}

/* If the pool closes meanwhile, returns with the request not in it. */
static void
wait_for_room(GpfClientRequest *request)
{
	while (!(request->in_pool = gpf_pool_reserve(pool, &request->header.command, &request->serial)))
	{
		if (pool->state != GPF_POOL_OPEN)
			return;
		sleep_on_latch(POLL_MS);
		collect_all();
	}
	dlist_push_tail(&requests, &request->link);
	n_requests++;
	Assert(n_requests <= MOST_REQUESTS);
	while (request->in_pool && !gpf_pool_has_room(pool, request->in_pool))
	{
		sleep_on_latch(ROOM_POLL_MS);
		collect_all();
	}
}

/*
 * Each page of a new mapping faults when first touched. The kernel maps sixteen for a read but one
 * for a write, so reading first saves most of the faults.
 */
static void
copy_to_pool(char *target, const void *source, size_t bytes)
{
	for (size_t offset = 0; offset < bytes; offset += GPF_POOL_UNIT_BYTES)
		(void) *(volatile char *) (target + offset);
	if (bytes > 0)
		memcpy(target, source, bytes);
}

static void
abandon_unsent(int code, Datum request)
{
	gpf_client_abandon((GpfClientRequest *) DatumGetPointer(request));
}

void
gpf_client_send(GpfClientRequest *request)
{
	GpfRequestHeader *header = &request->header;

	collect_all();
	if (n_requests == MOST_REQUESTS)
		await_any();

	request->in_pool = NULL;
	header->outcome = GPF_REFUSED;
	if (!connect_to_worker(&header->error))
		return;
	header->outcome = GPF_UNANSWERED;
	last_statement = GetCurrentStatementStartTimestamp();

	/* The caller cleans up only after a send that returned, so an interrupt is handled here. */
	PG_ENSURE_ERROR_CLEANUP(abandon_unsent, PointerGetDatum(request));
	{
		wait_for_room(request);
	}
	PG_END_ENSURE_ERROR_CLEANUP(abandon_unsent, PointerGetDatum(request));
	if (!request->in_pool)
		return;

	gpf_request_header(pool, request->in_pool)->command = header->command;
	copy_to_pool(gpf_extent_memory(pool, request->in_pool->input), request->input,
				 header->command.input_bytes);
	gpf_fault_publish();
	gpf_pool_send(pool, request->in_pool);
}

GpfOutcome
gpf_client_exchange(GpfClientRequest *request)
{
	gpf_client_send(request);
	PG_TRY();
	{
		gpf_client_await(request);
	}
	PG_FINALLY();
	{
		gpf_client_abandon(request);
	}
	PG_END_TRY();
	return request->header.outcome;
}

bool
gpf_begin_upload(const GpfRequestHeader *answer, int *upload, GpfError *error)
{
	while (connect_to_worker(error))
	{
		if (gpf_pool_claim_upload(pool, answer, upload))
		{
			uploading = *upload != GPF_NO_UPLOAD;
			return true;
		}
		sleep_on_latch(POLL_MS);
	}
	return false;
}

void
gpf_client_note_dropped(const GpfDigest *digest)
{
	if (!gpf_client_pool())
		return;
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);

	GpfCachedModel *model = gpf_pool_find_model(pool, digest);

	if (model)
		model->dropped = true;
	LWLockRelease(&pool->lock);
}
