/*
 * The two routes to a GPU: this backend's own context, and the shared worker.
 */
#ifndef GPF_ROUTE_H
#define GPF_ROUTE_H

#include "pg/dispatch/buffer.h"
#include "pg/dispatch/queue.h"
#include "pg/gpu/context.h"
#include "pg/worker/client.h"

/* A batch that has been given to a route. The caller fills in the first part. */
typedef struct GpfGpuBatch
{
	const GpfJob *jobs;
	int n_jobs;
	GpfRows rows;	/* with none, the models are only put on the GPU */
	GpfPages pages; /* unless there are none, the rows are decoded from these */
	char *const *results;
	GpfBuffer *buffer; /* that holds the rows and the results */
	bool timed;		   /* whether the route is to fill in `elapsed` */

	double elapsed[GPF_MAX_JOBS]; /* nanoseconds that each job's kernels took */

	/* Private to the route. */
	union
	{
		struct
		{
			GpfLaneBatch batch;
			GpfLaneState state;
			GpfError error;
			dlist_node busy;
		} own;
		GpfClientRequest request;
	};
} GpfGpuBatch;

/*
 * start() and finish() serve interrupts. A batch that starts without raising one must stay in place
 * until it is finished or abandoned.
 */
typedef struct GpfRouteMethods
{
	void (*start)(GpfGpuBatch *batch);

	/* Waits. Returns NULL if the results are in place, and otherwise why not. */
	const GpfError *(*finish)(GpfGpuBatch *batch);

	/* Never fails, and does not look at the jobs, whose memory may be gone. */
	void (*abandon)(GpfGpuBatch *batch);
} GpfRouteMethods;

/* Only for a backend that has a context, or has called gpf_context_claim(). */
extern const GpfRouteMethods gpf_on_own_gpu;
extern const GpfRouteMethods gpf_on_worker;

static inline const GpfRouteMethods *
gpf_route_methods(GpfRoute route)
{
	Assert(route != GPF_ON_CPU);
	return route == GPF_ON_WORKER ? &gpf_on_worker : &gpf_on_own_gpu;
}

#endif
