/*
 * What things cost, in nanoseconds, before they have been timed.
 */
#ifndef GPF_COST_H
#define GPF_COST_H

#include <time.h>

#include "forest/work.h"

#define GPF_MICROSECOND 1e3
#define GPF_MILLISECOND 1e6
#define GPF_SECOND 1e9

/* The same clock in every process. */
static inline double
gpf_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec * GPF_SECOND + (double) now.tv_nsec;
}

/* For one row. */
double gpf_walk_cost(const GpfHead *head);
double gpf_cpu_row_cost(const GpfHead *head, GpfWork work);
double gpf_gpu_row_cost(const GpfHead *head, GpfWork work);

/* For a model: reading, verifying and decoding its trees; laying them out. */
double gpf_read_cost(const GpfHead *head);
double gpf_cpu_compile_cost(const GpfHead *head);
double gpf_gpu_compile_cost(const GpfHead *head);

#endif
