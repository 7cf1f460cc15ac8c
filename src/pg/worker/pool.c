/*
 * Moves the pool's requests from state to state, and allocates their memory. Static functions
 * expect the lock to be held.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "device/timing.h"
#include "pg/worker/pool.h"

/* How long an answer may stay unread while other requests wait for memory. */
#define STALE_TIME (100 * GPF_MILLISECOND)

size_t
gpf_results_offset(const GpfCommand *command, int job)
{
	size_t offset = CACHELINEALIGN(sizeof(GpfRequestHeader) +
								   (command->pages.n_pages > 0 ? command->n_rows : 0));

	for (int i = 0; i < job; i++)
		offset += CACHELINEALIGN(command->jobs[i].result_bytes);
	return offset;
}

static size_t
units_for(size_t bytes)
{
	return (bytes + GPF_POOL_UNIT_BYTES - 1) / GPF_POOL_UNIT_BYTES;
}

bool
gpf_command_fits_pool(const GpfCommand *command)
{
	return units_for(command->input_bytes) +
			   units_for(gpf_results_offset(command, command->n_jobs)) <=
		   GPF_POOL_UNITS;
}

static void
mark(GpfPool *pool, GpfExtent extent, bool taken)
{
	memset(pool->unit_taken + extent.first, taken, extent.units);
}

/* Takes the first run of free units that is long enough, counting from either end. */
static bool
allocate(GpfPool *pool, GpfExtent *extent, bool from_top)
{
	int run = 0;

	for (int i = 0; i < GPF_POOL_UNITS && run < extent->units; i++)
	{
		int unit = from_top ? GPF_POOL_UNITS - 1 - i : i;

		run = pool->unit_taken[unit] ? 0 : run + 1;
		extent->first = (int16) (from_top ? unit : unit + 1 - run);
	}
	if (run < extent->units)
		return false;
	mark(pool, *extent, true);
	return true;
}

/* Outputs outlive inputs, so they are taken from the top, where they fragment the pool least. */
static bool
allocate_both(GpfPool *pool, GpfRequest *request)
{
	if (!allocate(pool, &request->output, true))
		return false;
	if (allocate(pool, &request->input, false))
		return true;
	mark(pool, request->output, false);
	return false;
}

static GpfRequest *
end_of_used(GpfPool *pool)
{
	return pool->requests + pool->requests_used;
}

#ifdef USE_ASSERT_CHECKING
static void
check_extent(GpfExtent extent, bool *taken)
{
	for (int unit = extent.first; unit < extent.first + extent.units; unit++)
	{
		Assert(unit >= 0 && unit < GPF_POOL_UNITS && !taken[unit]);
		taken[unit] = true;
	}
}

/* The counters agree with the requests, and each unit that is taken belongs to exactly one. */
static void
check_pool(GpfPool *pool)
{
	bool taken[GPF_POOL_UNITS] = {0};
	int in_state[GPF_REQUEST_READING + 1] = {0};

	for (GpfRequest *request = pool->requests; request < pool->requests + GPF_POOL_REQUESTS;
		 request++)
	{
		in_state[request->state]++;
		Assert((request->state == GPF_REQUEST_FREE) == (request->serial == 0));
		if (request->state == GPF_REQUEST_FREE)
			continue;
		Assert(request < end_of_used(pool) && request->serial <= pool->last_serial);
		Assert(request->client || request->state == GPF_REQUEST_RUNNING);
		Assert(request->state < GPF_REQUEST_DONE || request->input.units == 0);
		if (request->state == GPF_REQUEST_WAITING)
			continue;
		check_extent(request->input, taken);
		check_extent(request->output, taken);
	}
	Assert(in_state[GPF_REQUEST_WAITING] == pool->n_waiting);
	Assert(in_state[GPF_REQUEST_READY] == pg_atomic_read_u32(&pool->n_ready));
	Assert(memcmp(taken, pool->unit_taken, sizeof(taken)) == 0);
}
#endif

static void
unlock(GpfPool *pool)
{
#ifdef USE_ASSERT_CHECKING
	check_pool(pool);
#endif
	LWLockRelease(&pool->lock);
}

static GpfRequest *
oldest(GpfPool *pool, GpfRequestState state)
{
	GpfRequest *found = NULL;

	for (GpfRequest *request = pool->requests; request < end_of_used(pool); request++)
		if (request->state == state && (!found || request->serial < found->serial))
			found = request;
	return found;
}

/* Strictly in order of arrival, so that small requests cannot starve a large one. */
static void
grant_room(GpfPool *pool)
{
	while (pool->n_waiting > 0)
	{
		GpfRequest *request = oldest(pool, GPF_REQUEST_WAITING);

		if (!allocate_both(pool, request))
			return;
		request->state = GPF_REQUEST_FILLING;
		pool->n_waiting--;
		if (request->client != MyLatch)
			SetLatch(request->client);
	}
}

static void
free_request(GpfPool *pool, GpfRequest *request)
{
	if (request->state == GPF_REQUEST_WAITING)
		pool->n_waiting--;
	else
	{
		mark(pool, request->input, false);
		mark(pool, request->output, false);
	}
	if (request->state == GPF_REQUEST_READY)
		pg_atomic_fetch_sub_u32(&pool->n_ready, 1);
	request->state = GPF_REQUEST_FREE;
	request->serial = 0;
	while (pool->requests_used > 0 &&
		   pool->requests[pool->requests_used - 1].state == GPF_REQUEST_FREE)
		pool->requests_used--;
}

static void
discard_stale_answers(GpfPool *pool)
{
	double now = gpf_now();

	for (GpfRequest *request = pool->requests; request < end_of_used(pool); request++)
		if (request->state == GPF_REQUEST_DONE && now - request->done_at > STALE_TIME)
			free_request(pool, request);
}

/* NULL if all are in use. Stale answers are then discarded, for the next attempt to find one. */
static GpfRequest *
unused_request(GpfPool *pool)
{
	for (GpfRequest *request = pool->requests; request < end_of_used(pool); request++)
		if (request->state == GPF_REQUEST_FREE)
			return request;
	if (pool->requests_used < GPF_POOL_REQUESTS)
		return &pool->requests[pool->requests_used++];
	discard_stale_answers(pool);
	return NULL;
}

GpfRequest *
gpf_pool_reserve(GpfPool *pool, const GpfCommand *command, uint64 *serial)
{
	Assert(gpf_command_fits_pool(command));
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);

	GpfRequest *request = pool->state == GPF_POOL_OPEN ? unused_request(pool) : NULL;

	if (request)
	{
		*serial = ++pool->last_serial;
		*request = (GpfRequest){
			.state = GPF_REQUEST_WAITING,
			.serial = *serial,
			.client = MyLatch,
			.input.units = (int16) units_for(command->input_bytes),
			.output.units = (int16) units_for(gpf_results_offset(command, command->n_jobs)),
		};
		pool->n_waiting++;
		grant_room(pool);
	}
	unlock(pool);
	return request;
}

bool
gpf_pool_has_room(GpfPool *pool, GpfRequest *request)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	if (request->state == GPF_REQUEST_WAITING)
	{
		discard_stale_answers(pool);
		grant_room(pool);
	}

	bool granted = request->state == GPF_REQUEST_FILLING;

	unlock(pool);
	return granted;
}

void
gpf_pool_send(GpfPool *pool, GpfRequest *request)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	Assert(request->state == GPF_REQUEST_FILLING && request->client == MyLatch);
	request->state = GPF_REQUEST_READY;
	pg_atomic_fetch_add_u32(&pool->n_ready, 1);
	unlock(pool);
	SetLatch(pool->worker);
}

GpfRequestState
gpf_pool_collect(GpfPool *pool, GpfRequest *request, uint64 serial)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);

	GpfRequestState state = request->serial == serial ? request->state : GPF_REQUEST_FREE;

	if (state == GPF_REQUEST_DONE)
		request->state = GPF_REQUEST_READING;
	unlock(pool);
	return state;
}

void
gpf_pool_release(GpfPool *pool, GpfRequest *request, uint64 serial)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	if (request->serial == serial)
	{
		/* The GPU may be writing to a running request's memory, so the worker frees that. */
		request->client = NULL;
		if (request->state != GPF_REQUEST_RUNNING)
			free_request(pool, request);
		grant_room(pool);
	}
	unlock(pool);
}

/* GPF_NO_UPLOAD if all are claimed, or another client is already uploading this model. */
static int
unclaimed_upload(const GpfPool *pool, const GpfDigest *digest)
{
	int unclaimed = GPF_NO_UPLOAD;

	for (int i = 0; i < GPF_POOL_UPLOADS; i++)
	{
		if (!pool->uploads[i].client)
			unclaimed = i;
		else if (memcmp(&pool->uploads[i].digest, digest, sizeof(GpfDigest)) == 0)
			return GPF_NO_UPLOAD;
	}
	return unclaimed;
}

bool
gpf_pool_claim_upload(GpfPool *pool, const GpfRequestHeader *answer, int *upload)
{
	const GpfDigest *digest = &answer->command.jobs[answer->missing_job].digest;

	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);

	bool arrived = gpf_pool_find_model(pool, digest) != NULL;

	*upload = arrived ? GPF_NO_UPLOAD : unclaimed_upload(pool, digest);
	if (*upload != GPF_NO_UPLOAD)
		pool->uploads[*upload] =
			(GpfUploadClaim){.client = MyLatch, .digest = *digest, .waiting = answer->command};
	unlock(pool);
	return arrived || *upload != GPF_NO_UPLOAD;
}

void
gpf_pool_unclaim_upload(GpfPool *pool)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	for (int i = 0; i < GPF_POOL_UPLOADS; i++)
		if (pool->uploads[i].client == MyLatch)
			pool->uploads[i].client = NULL;
	unlock(pool);
}

GpfCachedModel *
gpf_pool_find_model(GpfPool *pool, const GpfDigest *digest)
{
	for (int i = 0; i < pool->n_models; i++)
		if (memcmp(&pool->models[i].digest, digest, sizeof(GpfDigest)) == 0)
			return &pool->models[i];
	return NULL;
}

void
gpf_pool_init(GpfPool *pool)
{
	memset(pool, 0, sizeof(GpfPool));
	LWLockInitialize(&pool->lock, LWLockNewTrancheId());
	pg_atomic_init_u32(&pool->n_ready, 0);
	pg_atomic_init_u32(&pool->n_awaited, 0);
	pool->worker = MyLatch;
}

GpfRequest *
gpf_pool_take(GpfPool *pool)
{
	if (pg_atomic_read_u32(&pool->n_ready) == 0)
		return NULL;
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);

	GpfRequest *request = oldest(pool, GPF_REQUEST_READY);

	if (request)
	{
		request->state = GPF_REQUEST_RUNNING;
		pg_atomic_fetch_sub_u32(&pool->n_ready, 1);
	}
	unlock(pool);
	return request;
}

void
gpf_pool_answer(GpfPool *pool, GpfRequest *request, GpfOutcome outcome)
{
	double now = gpf_now();

	gpf_request_header(pool, request)->outcome = outcome;
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);

	Latch *client = request->client;

	Assert(request->state == GPF_REQUEST_RUNNING);
	mark(pool, request->input, false);
	request->input.units = 0;
	request->done_at = now;
	request->state = GPF_REQUEST_DONE;
	if (!client)
		free_request(pool, request);
	grant_room(pool);
	unlock(pool);
	if (client)
		SetLatch(client);
}

bool
gpf_pool_retire(GpfPool *pool)
{
	bool needed = false;

	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	for (GpfRequest *request = pool->requests; request < end_of_used(pool); request++)
		needed |= request->state >= GPF_REQUEST_WAITING && request->state <= GPF_REQUEST_RUNNING;
	for (int i = 0; i < GPF_POOL_UPLOADS; i++)
		needed |= pool->uploads[i].client != NULL;
	if (!needed)
		pool->state = GPF_POOL_RETIRED;
	unlock(pool);
	return !needed;
}

void
gpf_pool_break(GpfPool *pool, const GpfError *error)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	if (pool->state == GPF_POOL_OPEN)
	{
		pool->error = *error;
		pg_write_barrier();
		pool->state = GPF_POOL_BROKEN;
	}
	for (GpfRequest *request = pool->requests; request < end_of_used(pool); request++)
		if (request->state != GPF_REQUEST_FREE && request->client)
			SetLatch(request->client);
	unlock(pool);
}
