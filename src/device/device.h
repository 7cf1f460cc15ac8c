/*
 * A device scores batches of rows while its caller does something else. There are two: a CUDA GPU
 * (cuda/), and a stand-in that runs the CPU engine, so that everything above this interface can be
 * tested without a GPU.
 *
 * A process opens at most one GPU, never closes it, and uses it from one thread. Nothing here
 * jumps or throws.
 */
#ifndef GPF_DEVICE_H
#define GPF_DEVICE_H

#include "decode/pages.h"
#include "forest/work.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A forest on the device, laid out for one kind of work on one type of row. */
typedef struct GpfProgram GpfProgram;

/* Takes one batch at a time: copy in, run, copy out. Lanes run concurrently, as CUDA streams do. */
typedef struct GpfLane GpfLane;

/* The most jobs that share one upload of rows. */
#define GPF_MAX_JOBS 8

typedef struct GpfDeviceJob
{
	GpfProgram *program;
	void *results;
	double *elapsed; /* if not NULL, gets the nanoseconds that the job's kernels took */
} GpfDeviceJob;

typedef struct GpfDeviceInfo
{
	char name[256];
	int compute_major;
	int compute_minor;
	int multiprocessors;
	size_t memory_bytes;
} GpfDeviceInfo;

typedef enum GpfLaneState
{
	GPF_LANE_IDLE, /* the last batch's results are in place */
	GPF_LANE_BUSY,
	GPF_LANE_FAILED
} GpfLaneState;

/* Makes the device's own calls fail, so that tests see the driver's real errors. */
typedef enum GpfFault
{
	GPF_FAULT_NONE,
	GPF_FAULT_NO_MEMORY, /* every compile and submit fails to allocate, until GPF_FAULT_NONE */
	GPF_FAULT_BAD_CALL,	 /* likewise, every open and submit makes a call that is refused */
	GPF_FAULT_LOST		 /* the next batch kills the context */
} GpfFault;

typedef struct GpfDevice
{
	/* Describes up to `most` devices, opening none. Returns how many, or 0 and the reason. */
	int (*list)(GpfDeviceInfo *devices, int most, GpfError *error);

	/*
	 * Creates the context, or fails and leaves none. The driver's threads start with all signals
	 * blocked.
	 */
	bool (*open)(int ordinal, GpfError *error);

	/*
	 * Gives up if gpf_cancelled(). The program does not refer to the forest afterwards. Free it
	 * only when no lane runs it.
	 */
	GpfProgram *(*compile)(const GpfForest *forest, GpfWork work, GpfRowType type, GpfError *error);
	size_t (*program_bytes)(const GpfProgram *program);
	void (*free_program)(GpfProgram *program);

	/* Pins whole pages of the caller's memory, so that copies to and from them are asynchronous. */
	bool (*pin)(void *memory, size_t bytes, GpfError *error);
	void (*unpin)(void *memory);

	/* Pins memory so that heap pages can also be read in place there. unpin() undoes it. */
	bool (*expose)(void *memory, size_t bytes, GpfError *error);

	GpfLane *(*create_lane)(GpfError *error);
	void (*free_lane)(GpfLane *lane); /* waits for it first */

	/*
	 * Uploads the rows once and starts every job on them. Rows, results and `elapsed` must stay in
	 * place until poll() no longer says that the lane is busy. After a failure it is not busy.
	 */
	bool (*submit)(GpfLane *lane, const GpfRows *rows, const GpfDeviceJob *jobs, int n_jobs,
				   GpfError *error);

	/* The same, for rows that are first decoded from at least one page. */
	bool (*submit_pages)(GpfLane *lane, const GpfPages *pages, const GpfDeviceJob *jobs, int n_jobs,
						 GpfError *error);
	GpfLaneState (*poll)(GpfLane *lane, GpfError *error);

	void (*inject)(GpfFault fault);
} GpfDevice;

/* In a build without CUDA, list() and open() fail and say so. */
extern const GpfDevice gpf_cuda_device;
extern const GpfDevice gpf_stand_in_device;

#ifdef __cplusplus
}
#endif

#endif
