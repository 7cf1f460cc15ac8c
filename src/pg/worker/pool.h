/*
 * The shared memory through which clients hand work to the GPU worker. Each worker makes one, and
 * no later worker uses it.
 *
 * A request has two pieces of the pool's memory, together called its room. The input holds a
 * batch's rows or pages, or a piece of a model. The output holds a header, with the client's
 * command and the worker's answer, and then the results.
 *
 * A request passes through these states, moved on by the party named:
 *
 *     WAITING -anyone-> FILLING -client-> READY -worker-> RUNNING -worker-> DONE -client-> READING
 *
 * It is WAITING for room, and FILLING while the client copies into it. Room is granted, and
 * requests are run, in order of arrival. A client has only a few requests at a time, which makes
 * that fair.
 *
 * A client may stop for any length of time after READY, as an open cursor does. So the input is
 * freed as soon as the worker is done with it, and an answer left unread while others wait for room
 * is discarded. Its client still has the rows, and asks again.
 */
#ifndef GPF_POOL_H
#define GPF_POOL_H

#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "pg/catalog/cache.h"
#include "pg/settings.h"

/*
 * Room is allocated in units. There are 24 MB in all, so that a dying worker's pool and its
 * successor's both fit a 64 MB /dev/shm.
 */
#define GPF_POOL_UNIT_BYTES ((size_t) 32 * 1024)
#define GPF_POOL_UNITS 768

/* The most requests, models being uploaded, and models listed in gpuforest_cache. */
#define GPF_POOL_REQUESTS 256
#define GPF_POOL_UPLOADS 4
#define GPF_POOL_MODELS 256

/* In place of an index into GpfPool.uploads: another client has uploaded the model meanwhile. */
#define GPF_NO_UPLOAD (-1)

typedef struct GpfCommandJob
{
	GpfDigest digest;
	GpfWork work;
	size_t result_bytes; /* for all the rows */
} GpfCommandJob;

typedef enum GpfCommandKind
{
	GPF_COMMAND_SCORE,	/* the input is rows or pages; with none, the models are only prepared */
	GPF_COMMAND_UPLOAD, /* the input is a piece of the first job's stored forest */
	GPF_COMMAND_FORGET	/* empty the cache */
} GpfCommandKind;

typedef struct GpfCommand
{
	GpfCommandKind kind;
	size_t input_bytes;
	int n_jobs;
	GpfCommandJob jobs[GPF_MAX_JOBS];

	/* For GPF_COMMAND_SCORE. */
	GpfRowType type;
	uint32 n_rows;
	GpfPageLayout pages;
	bool timed; /* whether the answer is to have `elapsed` */

	/* For GPF_COMMAND_UPLOAD. */
	int upload;			/* the client's claim in GpfPool.uploads */
	size_t offset;		/* of this piece in the stored forest */
	size_t stored_size; /* of the whole */
} GpfCommand;

typedef enum GpfOutcome
{
	GPF_SERVED,
	GPF_MODEL_MISSING,
	GPF_REFUSED,
	GPF_UNANSWERED /* the answer was discarded, or the worker retired: send it again */
} GpfOutcome;

/* A request's output opens with this. Any flags of declined tuples follow, then each job's results.
 */
typedef struct GpfRequestHeader
{
	GpfCommand command;
	GpfOutcome outcome;
	int missing_job; /* for GPF_MODEL_MISSING: the first whose model the worker lacks */
	double elapsed[GPF_MAX_JOBS]; /* nanoseconds that each job's kernels took */
	GpfError error;				  /* for GPF_REFUSED */
} GpfRequestHeader;

typedef enum GpfRequestState
{
	GPF_REQUEST_FREE,
	GPF_REQUEST_WAITING,
	GPF_REQUEST_FILLING,
	GPF_REQUEST_READY,
	GPF_REQUEST_RUNNING,
	GPF_REQUEST_DONE,
	GPF_REQUEST_READING
} GpfRequestState;

/* Consecutive units. */
typedef struct GpfExtent
{
	int16 first;
	int16 units;
} GpfExtent;

typedef struct GpfRequest
{
	/* A client may read these two without the lock, as hints. */
	volatile GpfRequestState state;
	volatile uint64 serial; /* numbers the requests in order of arrival; 0 when free */

	Latch *client; /* NULL if it gave the request up while that was running */
	GpfExtent input;
	GpfExtent output;
	double done_at;
} GpfRequest;

/* A client's sole right to upload a model, so that parallel workers do not all read and send it. */
typedef struct GpfUploadClaim
{
	Latch *client; /* NULL if free */
	GpfDigest digest;
	GpfCommand waiting; /* the one that needs the model. The worker holds its other models. */
} GpfUploadClaim;

/* A line of the view gpuforest_cache. */
typedef struct GpfCachedModel
{
	GpfDigest digest;
	size_t host_bytes;
	size_t device_bytes;
	uint64 uses;
	TimestampTz last_used;
	bool dropped; /* a client found that the model was dropped, so the worker may evict it */
} GpfCachedModel;

typedef enum GpfPoolState
{
	GPF_POOL_OPEN,
	GPF_POOL_RETIRED, /* the worker left after gpuforest.worker_idle_timeout */
	GPF_POOL_BROKEN	  /* it left for the reason in `error` */
} GpfPoolState;

typedef struct GpfPool
{
	LWLock lock;
	volatile GpfPoolState state;
	GpfError error;
	Latch *worker;
	pg_atomic_uint32 n_ready;	/* requests in that state; the worker polls it without the lock */
	pg_atomic_uint32 n_awaited; /* clients with nothing to do until an answer comes */

	uint64 last_serial;
	int n_waiting;	   /* requests in that state */
	int requests_used; /* requests from this index on are all free */
	GpfRequest requests[GPF_POOL_REQUESTS];
	bool unit_taken[GPF_POOL_UNITS];
	GpfUploadClaim uploads[GPF_POOL_UPLOADS];

	/* What the worker has cached. Renewed after each miss or upload, and as it tidies. */
	int n_models;
	GpfCachedModel models[GPF_POOL_MODELS];
} GpfPool;

#define GPF_POOL_HEAD_BYTES TYPEALIGN(64 * 1024, sizeof(GpfPool))
#define GPF_POOL_ROOM (GPF_POOL_UNITS * GPF_POOL_UNIT_BYTES)

static inline char *
gpf_extent_memory(GpfPool *pool, GpfExtent extent)
{
	return (char *) pool + GPF_POOL_HEAD_BYTES + extent.first * GPF_POOL_UNIT_BYTES;
}

static inline GpfRequestHeader *
gpf_request_header(GpfPool *pool, const GpfRequest *request)
{
	return (GpfRequestHeader *) gpf_extent_memory(pool, request->output);
}

/* Where a job's results start in the output. For job n_jobs, the output's size. */
size_t gpf_results_offset(const GpfCommand *command, int job);

bool gpf_command_fits_pool(const GpfCommand *command);

/*
 * For clients. A discarded request may be reused at once, so a client owns one only for as long as
 * it has the serial number that gpf_pool_reserve() gave.
 */

/* Makes a WAITING request. NULL if there are too many, or the pool is not open. */
GpfRequest *gpf_pool_reserve(GpfPool *pool, const GpfCommand *command, uint64 *serial);

/* Whether the request has its room yet. Discards stale answers if it has not. */
bool gpf_pool_has_room(GpfPool *pool, GpfRequest *request);

void gpf_pool_send(GpfPool *pool, GpfRequest *request);

/* The state it was in, or FREE if it was discarded. If it was DONE, it is now READING. */
GpfRequestState gpf_pool_collect(GpfPool *pool, GpfRequest *request, uint64 serial);

/* Gives a request up, in any state. */
void gpf_pool_release(GpfPool *pool, GpfRequest *request, uint64 serial);

/*
 * Claims the upload of the model that an answer says is missing, and sets *upload to the claim's
 * index, or to GPF_NO_UPLOAD. False if the client must wait for another's upload, and try again.
 */
bool gpf_pool_claim_upload(GpfPool *pool, const GpfRequestHeader *answer, int *upload);
void gpf_pool_unclaim_upload(GpfPool *pool);

/* The caller holds the lock. NULL if the worker has not published it. */
GpfCachedModel *gpf_pool_find_model(GpfPool *pool, const GpfDigest *digest);

/* For the worker. */

void gpf_pool_init(GpfPool *pool);

/* The oldest ready request, now running; NULL if there is none. */
GpfRequest *gpf_pool_take(GpfPool *pool);

void gpf_pool_answer(GpfPool *pool, GpfRequest *request, GpfOutcome outcome);

/* Closes the pool and returns true, unless it has an unanswered request or an upload. */
bool gpf_pool_retire(GpfPool *pool);

/* Closes the pool if it is open, and wakes its clients. */
void gpf_pool_break(GpfPool *pool, const GpfError *error);

#endif
