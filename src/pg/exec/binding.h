/*
 * Ties the batch node's calls to models.
 *
 * Calls on the same features whose models read them alike share one stream, which is decoded and
 * uploaded once. Within a stream, calls that need the same work of the same model share one job.
 */
#ifndef GPF_BINDING_H
#define GPF_BINDING_H

#include "pg/dispatch/queue.h"
#include "pg/exec/calls.h"

/* The rows of one features argument, on their way into batches for one queue. */
typedef struct GpfStream
{
	GpfFeaturesArgument *features;
	GpfDecoder *decoder;
	GpfJob jobs[GPF_MAX_JOBS];
	int n_jobs;
	GpfQueue *queue;   /* made for the first batch; no job can join after that */
	GpfBatch *batch;   /* being filled, if any */
	uint32 batch_rows; /* the most that the next is to have */

	/* The last rows that were decoded, so that the stream's other calls need not do it again. */
	uint64 decoded_for; /* the scorer's count of fetches */
	uint32 first_in_batch;
	GpfRowSet refused;
} GpfStream;

/* A call, for one model. */
typedef struct GpfBinding
{
	GpfCall call;
	GpfStream *stream; /* NULL if every row is left to a single call */
	int job;
	size_t result_bytes;
	double single_call_ns; /* what each row would take without the node */
} GpfBinding;

/*
 * Binds a call to a model, which may be NULL, in the current memory context. Nothing here raises an
 * error about a model or its features: a call that cannot be bound gets no stream.
 */
GpfBinding *gpf_bind(GpfNodeCall *call, GpfModel *model, const NullableDatum *args,
					 size_t category_room);

#endif
