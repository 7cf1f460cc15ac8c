/*
 * This process's GPU context, whether the process is a backend or the worker. Failures come back in
 * a GpfError; nothing here raises one.
 */
#ifndef GPF_CONTEXT_H
#define GPF_CONTEXT_H

#include "pg/catalog/cache.h"
#include "pg/settings.h"

/* The most batches that a context runs at once. */
#define GPF_LANES 8

/* A batch as a context runs it. The caller fills in the first part. */
typedef struct GpfLaneBatch
{
	GpfRows rows;	/* with none, the batch can only be prepared */
	GpfPages pages; /* unless there are none, the rows are decoded from these */
	int n_jobs;
	GpfCacheEntry *entries[GPF_MAX_JOBS]; /* each job's model, whose trees have been read */
	GpfWork works[GPF_MAX_JOBS];
	void *results[GPF_MAX_JOBS];
	double *elapsed; /* if not NULL, gets the nanoseconds that each job's kernels took */

	GpfLane *lane;
	double not_before;	  /* an injected fault keeps it busy until then */
	double injected_time; /* and adds this to each job's */
} GpfLaneBatch;

const GpfDevice *gpf_device_of(int gpu);

/*
 * Describes the real GPUs, or the stand-ins if `gpu` is one, in an array of GPF_MAX_GPUS. Returns
 * how many, or 0 and the reason.
 */
int gpf_list_gpus(int gpu, GpfDeviceInfo *devices, GpfError *error);

/* False if this process has a context already, or has found that it cannot have one. */
bool gpf_context_may_open(int gpu);

/*
 * For a backend that is about to open a context: takes its place under gpuforest.max_gpu_backends,
 * if there is one and the backend can spare the file descriptors.
 */
bool gpf_context_claim(int gpu);

/* Records in the shared state how long it took, or why it failed. A failure gives up the claim. */
bool gpf_context_open(int gpu, GpfError *error);

/* The GPU whose context this process has, lost or not; -1 if none. */
int gpf_context_gpu(void);
bool gpf_context_is_lost(void);

/* Puts the batch's models on the device, evicting others if it is full. */
bool gpf_context_prepare(const GpfLaneBatch *batch, GpfError *error);

/* Prepares, then starts. At most GPF_LANES may be busy. A busy batch holds its models. */
bool gpf_context_start(GpfLaneBatch *batch, GpfError *error);

/* Any answer but GPF_LANE_BUSY ends the batch. */
GpfLaneState gpf_context_poll(GpfLaneBatch *batch, GpfError *error);

/* Ends a busy batch. Afterwards the device does not touch its memory. */
void gpf_context_abandon(GpfLaneBatch *batch);

/* Returns whether there were any. */
bool gpf_free_idle_lanes(void);

/* Waits between two polls: spins if polling began just now, at `since`, and later sleeps. */
void gpf_pause(double since);

#endif
