/*
 * What scoring is expected to cost, in nanoseconds, before it has been timed (timing.h).
 */
#ifndef GPF_COST_H
#define GPF_COST_H

#include "forest/work.h"

#define GPF_MICROSECOND 1e3
#define GPF_MILLISECOND 1e6
#define GPF_SECOND 1e9

/* One row in the reference walk. Infinite for a kind of work that the walk cannot do. */
double gpf_walk_cost(const GpfHead *head, GpfWork work);

/* One row of a large batch: in the CPU engine, and in the kernels of an H100. */
double gpf_cpu_row_cost(const GpfHead *head, GpfWork work);
double gpf_gpu_row_cost(const GpfHead *head, GpfWork work);

/* Reading, verifying and decoding a model's trees. */
double gpf_read_cost(const GpfHead *head);

/* Laying the trees out as a program. */
double gpf_cpu_compile_cost(const GpfHead *head);
double gpf_gpu_compile_cost(const GpfHead *head);

#endif
