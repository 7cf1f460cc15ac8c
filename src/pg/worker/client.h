/*
 * A process's connection to the GPU worker. It lasts until the transaction ends, so that an idle
 * session keeps no dead worker's pool alive.
 */
#ifndef GPF_CLIENT_H
#define GPF_CLIENT_H

#include "pg/worker/pool.h"

/* A command and its answer, in the client's own memory. The caller fills in the first part. */
typedef struct GpfClientRequest
{
	GpfRequestHeader header;
	const void *input;
	char *const *results; /* one for each job */
	uint8 *declined;	  /* for a batch of pages */

	GpfRequest *in_pool; /* NULL unless it has been sent and is not yet answered */
	uint64 serial;
	dlist_node link; /* among those in the pool */
} GpfClientRequest;

/* The pool of the chosen GPU's worker, or NULL if that is not running. */
GpfPool *gpf_client_pool(void);

/* Whether this transaction has reached that pool already. */
bool gpf_client_is_connected(void);

/*
 * Connects, waits for room and sends. A failure is not raised, but becomes the outcome that
 * gpf_client_await() returns. If an interrupt is raised, the request is not left in the pool.
 */
void gpf_client_send(GpfClientRequest *request);

GpfOutcome gpf_client_await(GpfClientRequest *request);

/* Takes it out of the pool, if it is there. Never fails. */
void gpf_client_abandon(GpfClientRequest *request);

/* Sends and awaits. The request leaves the pool even on an error, so it may be on the stack. */
GpfOutcome gpf_client_exchange(GpfClientRequest *request);

/*
 * Waits for the right to upload the model that an answer says is missing. *upload is GPF_NO_UPLOAD
 * if another client has done it meanwhile. False if there is no worker to be had.
 */
bool gpf_begin_upload(const GpfRequestHeader *answer, int *upload, GpfError *error);
void gpf_end_upload(void);

/* Tells the worker, if there is one, that a model is no longer worth keeping. */
void gpf_client_note_dropped(const GpfDigest *digest);

#endif
