/*
 * A process's connection to the GPU worker. It lasts until the transaction ends, so that an idle
 * session keeps no dead worker's pool alive.
 */
#ifndef GPF_CLIENT_H
#define GPF_CLIENT_H

#include "pg/worker/pool.h"

/* An order and its answer, in the client's own memory. The caller fills in the first part. */
typedef struct GpfParcel
{
	GpfEnvelope envelope;
	const void *input;
	char *const *results; /* one for each job */

	GpfRequest *request; /* NULL unless it is in the pool */
	uint64 ticket;
	dlist_node in_pool;
} GpfParcel;

/* The pool of the chosen GPU's worker, or NULL if that is not running. */
GpfPool *gpf_client_peek(void);

/*
 * Connects, waits for room and sends. Whatever happens, the parcel has an outcome once it has been
 * awaited. If an interrupt is raised instead, it is not in the pool.
 */
void gpf_parcel_send(GpfParcel *parcel);

GpfOutcome gpf_parcel_await(GpfParcel *parcel);

/* Takes it out of the pool, if it is there. Never fails. */
void gpf_parcel_abandon(GpfParcel *parcel);

/* Sends and awaits a parcel that may be on the stack. */
GpfOutcome gpf_parcel_exchange(GpfParcel *parcel);

/*
 * Waits for the right to upload the model that an answer says is missing, or for another client to
 * have done it: GPF_NO_UPLOAD.
 */
bool gpf_begin_upload(const GpfEnvelope *answer, int *upload, GpfError *error);
void gpf_end_upload(void);

/* Tells the worker, if there is one, that a model is no longer worth keeping. */
void gpf_client_disown(const GpfDigest *digest);

#endif
