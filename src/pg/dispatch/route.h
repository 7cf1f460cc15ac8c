/*
 * A batch on its way through a GPU, and the two routes that it may take.
 */
#ifndef GPF_ROUTE_H
#define GPF_ROUTE_H

#include "pg/dispatch/buffer.h"
#include "pg/gpu/context.h"
#include "pg/worker/client.h"

typedef struct GpfFlight
{
	const GpfJob *jobs;
	int n_jobs;
	GpfRows rows; /* with none, the models are only put on the GPU */
	char *const *results;
	GpfBuffer *buffer; /* that holds the rows and the results */

	union
	{
		struct
		{
			GpfLaunch launch;
			GpfLaneState state;
			GpfError error;
			dlist_node busy;
		} own;
		GpfParcel parcel;
	};
} GpfFlight;

/*
 * Start and finish serve interrupts. A flight that starts without raising one must stay in place
 * until it is finished or abandoned.
 */
typedef struct GpfRouteMethods
{
	void (*start)(GpfFlight *flight);

	/* Waits. Returns NULL if the results are in place, and otherwise why not. */
	const GpfError *(*finish)(GpfFlight *flight);

	/* Never fails, and does not look at the jobs, whose memory may be gone. */
	void (*abandon)(GpfFlight *flight);
} GpfRouteMethods;

/* Only for a backend that has claimed a context. */
extern const GpfRouteMethods gpf_on_own_gpu;
extern const GpfRouteMethods gpf_on_worker;

#endif
