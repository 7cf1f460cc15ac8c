/*
 * This process's GPU context, whether the process is a backend or the worker. Nothing here raises
 * an error.
 */
#ifndef GPF_CONTEXT_H
#define GPF_CONTEXT_H

#include "pg/dispatch/queue.h"
#include "pg/settings.h"

#define GPF_LANES 8

/* A batch on its way through a lane. The caller fills in the first part. */
typedef struct GpfLaunch
{
	GpfRows rows; /* with none, the launch can only be prepared */
	int n_jobs;
	GpfCacheEntry *entries[GPF_MAX_JOBS]; /* with their trees */
	GpfWork works[GPF_MAX_JOBS];
	void *results[GPF_MAX_JOBS];
	GpfFaultSetting fault;

	GpfLane *lane;
	double not_before;
} GpfLaunch;

const GpfDevice *gpf_device_of(int gpu);

/* Records in the shared state how long it took, or why it failed. */
bool gpf_context_open(int gpu, GpfError *error);

/* The GPU whose context this process has, lost or not; -1 if none. */
int gpf_context_gpu(void);
bool gpf_context_is_lost(void);

/* Puts the models on the device, evicting others if it is full. */
bool gpf_launch_prepare(const GpfLaunch *launch, GpfError *error);

/* Prepares, then starts. At most GPF_LANES may be busy. A busy launch holds its models. */
bool gpf_launch_start(GpfLaunch *launch, GpfError *error);

/* Any answer but GPF_LANE_BUSY ends the launch. */
GpfLaneState gpf_launch_poll(GpfLaunch *launch, GpfError *error);

/* Ends a busy launch. Afterwards the device does not touch its memory. */
void gpf_launch_abandon(GpfLaunch *launch);

/* Returns whether there were any. */
bool gpf_free_idle_lanes(void);

/* Passes the time between two polls of something awaited since `since`: spins at first. */
void gpf_pause(double since);

#endif
