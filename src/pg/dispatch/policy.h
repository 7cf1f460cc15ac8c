/*
 * Chooses each batch's route: gpuforest.device, and what auto means.
 */
#ifndef GPF_POLICY_H
#define GPF_POLICY_H

#include "pg/dispatch/queue.h"

/* What is known about the rows of one queue. */
typedef struct GpfWorkload
{
	GpfJob jobs[GPF_MAX_JOBS];
	int n_jobs;
	GpfRowType type;
	uint32 most_rows;	  /* in a batch */
	double expected_rows; /* by this process, in all */
	double rows_seen;	  /* including the batch at hand */
	bool gave_up;		  /* a GPU failed this queue */
} GpfWorkload;

/* expected_rows is over all the processes of the query. */
void gpf_workload_init(GpfWorkload *workload, const GpfJob *jobs, int n_jobs, GpfRowType type,
					   double expected_rows);

/* How many more rows it is wise to count on. A batch that is not full is taken to be the last. */
double gpf_rows_to_come(const GpfWorkload *workload, bool full);

GpfRoute gpf_choose_route(GpfWorkload *workload, uint32 n_rows, bool full);

/* The way to the GPU, whatever it costs. Having none is an error if gpuforest.device is gpu. */
GpfRoute gpf_gpu_route(GpfWorkload *workload);

/* Raises the error, unless the CPU may take over. Then it is logged, once. */
void gpf_gpu_failed(GpfWorkload *workload, const GpfError *error);

/* Lets auto try the GPU again at once. */
void gpf_forget_failures(void);

/* See gpf_queue_prepare_parallel(). */
void gpf_plan_parallel(const GpfJob *jobs, int n_jobs, double expected_rows);

#endif
