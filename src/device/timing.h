/*
 * Corrects the estimates of cost.h with the times that batches really took, and sizes a GPU's
 * batches by them. Times are in nanoseconds.
 */
#ifndef GPF_TIMING_H
#define GPF_TIMING_H

#include <time.h>

#include "device/cost.h"

/* The same clock in every process. */
static inline double
gpf_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec * GPF_SECOND + (double) now.tv_nsec;
}

/* A figure that is measured again and again. It starts as all zeros. */
typedef struct GpfTiming
{
	double value;
	double measured_at;
	int samples; /* counted up to a few */
} GpfTiming;

/*
 * Other processes can only ever add to a time. So a lower sample replaces the value, and a higher
 * one raises it by a quarter at most.
 */
void gpf_timing_add(GpfTiming *timing, double sample, double now);

/*
 * The value, if it rests on several samples and is recent; otherwise `fallback`. A GPU that was
 * timed as slow gets no more batches, so only the timing's expiry lets it be tried again.
 */
double gpf_timing_or(const GpfTiming *timing, double fallback, double now);

/* For the rest, `timing` is of one row on a GPU, and `estimate` is its gpf_gpu_row_cost(). */

/* Whether to ask the GPU how long this batch takes, which costs a few microseconds. */
bool gpf_should_time_gpu(const GpfTiming *timing, uint32_t n_rows, double now);

/* False for a batch whose time is mostly that of starting kernels, which says nothing of a row. */
bool gpf_gpu_time_is_telling(const GpfTiming *timing, double estimate, uint32_t n_rows,
							 double elapsed);

/* The time to allow for a row. Until it has been timed, the GPU is taken to be a slow one. */
double gpf_gpu_row_allowance(const GpfTiming *timing, double estimate, double now);

/* How many such rows a batch may have, given that a cancel must wait for running kernels. */
double gpf_gpu_most_rows(double row_allowance);

#endif
