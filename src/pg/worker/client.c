/*
 * Finds the worker, and moves parcels in and out of its pool.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "utils/wait_event.h"

#include "device/cost.h"
#include "pg/gpu/shared_state.h"
#include "pg/worker/client.h"

/* A client's share of the line. */
#define MOST_PARCELS 4

/* About what a small batch takes, and what being woken would add to it. */
#define SPIN_TIME (50 * GPF_MICROSECOND)

/* For what sets no latch: a worker starting, a claim ending, an answer going stale. */
#define POLL_MS 2
#define ROOM_POLL_MS 20
#define ANSWER_POLL_MS 1000

static dsm_segment *segment;
static GpfPool *pool;
static int pool_gpu;
static TimestampTz last_statement; /* that sent a parcel to this pool */
static bool awaiting;
static bool uploading;

static dlist_head parcels = DLIST_STATIC_INIT(parcels);
static int n_parcels;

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
gpf_parcel_abandon(GpfParcel *parcel)
{
	if (!parcel->request)
		return;
	set_awaiting(false);
	gpf_pool_release(pool, parcel->request, parcel->ticket);
	parcel->request = NULL;
	dlist_delete(&parcel->in_pool);
	n_parcels--;
}

static void
read_answer(GpfParcel *parcel)
{
	const GpfEnvelope *answer = gpf_envelope(pool, parcel->request);
	const GpfOrder *order = &parcel->envelope.order;

	parcel->envelope.outcome = answer->outcome;
	parcel->envelope.missing_job = answer->missing_job;
	if (answer->outcome == GPF_REFUSED)
		parcel->envelope.error = answer->error;
	if (answer->outcome != GPF_SERVED)
		return;
	for (int i = 0; i < order->n_jobs; i++)
		if (order->jobs[i].result_bytes > 0)
			memcpy(parcel->results[i], (const char *) answer + gpf_results_offset(order, i),
				   order->jobs[i].result_bytes);
}

/* Takes the parcel out of the pool if it is answered, or never will be. */
static void
collect(GpfParcel *parcel)
{
	GpfRequest *request = parcel->request;
	bool broken = pool->state == GPF_POOL_BROKEN;

	if (!broken && request->ticket == parcel->ticket && request->state != GPF_REQUEST_DONE)
		return;

	GpfRequestState state = gpf_pool_collect(pool, request, parcel->ticket);

	if (state == GPF_REQUEST_DONE)
		read_answer(parcel);
	else if (broken)
	{
		parcel->envelope.outcome = GPF_REFUSED;
		parcel->envelope.error = pool->error;
	}
	else if (state != GPF_REQUEST_FREE)
		return;
	gpf_parcel_abandon(parcel);
}

static void
collect_all(void)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify (iter, &parcels)
		collect(dlist_container(GpfParcel, in_pool, iter.cur));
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
	while (!dlist_is_empty(&parcels))
		gpf_parcel_abandon(dlist_head_element(GpfParcel, in_pool, &parcels));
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

static bool
is_connected(void)
{
	return pool && pool_gpu == gpf_chosen_gpu() && pool->state == GPF_POOL_OPEN;
}

/* A statement whose worker died is not quietly given another: that one might die of it too. */
static bool
lost_worker_in_this_statement(void)
{
	return pool && pool->state == GPF_POOL_BROKEN &&
		   last_statement == GetCurrentStatementStartTimestamp();
}

GpfPool *
gpf_client_peek(void)
{
	GpfGpuState state;
	GpfError error;

	if (is_connected())
		return pool;
	if (lost_worker_in_this_statement() || !gpf_shared_attach(&error))
		return NULL;
	disconnect();
	gpf_read_gpu_state(gpf_chosen_gpu(), &state);
	if (state.worker == GPF_WORKER_RUNNING)
		attach(gpf_chosen_gpu(), state.pool);
	return is_connected() ? pool : NULL;
}

static void
explain_absence(const GpfGpuState *state, GpfError *error)
{
	if (state->trouble_at >= state->summoned_at)
		gpf_recall_trouble(state, error);
	else
		gpf_set_error(error, GPF_NO_DEVICE, "The server's log may say why.",
					  "the GPU worker did not start");
}

/* As gpf_client_peek(), but starts the worker and waits for it if need be. */
static GpfPool *
connect_to_worker(GpfError *error)
{
	bool expected = false;
	GpfGpuState state;

	if (!gpf_shared_attach(error))
		return NULL;
	while (!gpf_client_peek())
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
		if (state.worker == GPF_WORKER_ABSENT && !gpf_summon_worker(gpf_chosen_gpu(), error))
			return NULL;
		expected = state.worker != GPF_WORKER_RUNNING;
		sleep_on_latch(POLL_MS);
	}
	return pool;
}

/* Until one more parcel has left the pool. There must be one in it. */
static void
await_any(void)
{
	double since = gpf_now();
	int before = n_parcels;

	for (collect_all(); n_parcels == before; collect_all())
	{
		set_awaiting(true);
		if (gpf_now() - since < SPIN_TIME)
			SPIN_DELAY();
		else
			sleep_on_latch(ANSWER_POLL_MS);
	}
}

GpfOutcome
gpf_parcel_await(GpfParcel *parcel)
{
	while (parcel->request)
		await_any();
	return parcel->envelope.outcome;
}

/* Leaves the parcel out of the pool if the pool closes meanwhile. */
static void
wait_for_room(GpfParcel *parcel)
{
	while (!(parcel->request = gpf_pool_reserve(pool, &parcel->envelope.order, &parcel->ticket)))
	{
		if (pool->state != GPF_POOL_OPEN)
			return;
		sleep_on_latch(POLL_MS);
		collect_all();
	}
	dlist_push_tail(&parcels, &parcel->in_pool);
	n_parcels++;
	while (parcel->request && !gpf_pool_has_room(pool, parcel->request))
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
	for (size_t offset = 0; offset < bytes; offset += GPF_CHUNK_BYTES)
		(void) *(volatile char *) (target + offset);
	if (bytes > 0)
		memcpy(target, source, bytes);
}

static void
abandon_unsent(int code, Datum parcel)
{
	gpf_parcel_abandon((GpfParcel *) DatumGetPointer(parcel));
}

void
gpf_parcel_send(GpfParcel *parcel)
{
	GpfEnvelope *envelope = &parcel->envelope;

	collect_all();
	if (n_parcels == MOST_PARCELS)
		await_any();

	parcel->request = NULL;
	envelope->outcome = GPF_REFUSED;
	if (!connect_to_worker(&envelope->error))
		return;
	envelope->outcome = GPF_UNANSWERED;
	last_statement = GetCurrentStatementStartTimestamp();

	/* Until this returns, nobody else knows to take the parcel out before its memory goes. */
	PG_ENSURE_ERROR_CLEANUP(abandon_unsent, PointerGetDatum(parcel));
	{
		wait_for_room(parcel);
	}
	PG_END_ENSURE_ERROR_CLEANUP(abandon_unsent, PointerGetDatum(parcel));
	if (!parcel->request)
		return;

	gpf_envelope(pool, parcel->request)->order = envelope->order;
	copy_to_pool(gpf_extent_memory(pool, parcel->request->input), parcel->input,
				 envelope->order.input_bytes);
	gpf_pool_send(pool, parcel->request);
}

GpfOutcome
gpf_parcel_exchange(GpfParcel *parcel)
{
	gpf_parcel_send(parcel);
	PG_TRY();
	{
		gpf_parcel_await(parcel);
	}
	PG_FINALLY();
	{
		gpf_parcel_abandon(parcel);
	}
	PG_END_TRY();
	return parcel->envelope.outcome;
}

bool
gpf_begin_upload(const GpfEnvelope *answer, int *upload, GpfError *error)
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
gpf_client_disown(const GpfDigest *digest)
{
	if (!gpf_client_peek())
		return;
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);

	GpfCachedModel *model = gpf_pool_find_model(pool, digest);

	if (model)
		model->disowned = true;
	LWLockRelease(&pool->lock);
}
