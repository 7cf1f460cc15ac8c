/*
 * What is known of one queue's work: how many rows to expect, what each takes on the CPU and on the
 * GPU, and so how many a batch may have. Times are in nanoseconds, for all the jobs together.
 */
#ifndef GPF_WORKLOAD_H
#define GPF_WORKLOAD_H

#include "pg/dispatch/route.h"
#include "pg/gpu/shared_state.h"

typedef struct GpfWorkload
{
	GpfJob jobs[GPF_MAX_JOBS];
	int n_jobs;
	GpfRowType type;
	uint32 most_rows;	  /* in a batch */
	double expected_rows; /* by this process, in all */
	double rows_seen;	  /* including the batch at hand */
	double page_saving;	  /* on each row, if a GPU decodes it */
	bool gave_up;		  /* a GPU has failed it, so its other batches stay on the CPU */
} GpfWorkload;

/* Called in each process of a parallel query that scores. It holds for the current statement. */
void gpf_note_parallel_scoring(int n_processes);

/* Whether this process scores for a parallel query, as its leader or as a worker. */
bool gpf_scores_in_parallel(void);

/* How many processes are taken to share the query's rows. */
int gpf_scoring_processes(void);

/* expected_rows is over all the processes of the query. */
void gpf_workload_init(GpfWorkload *workload, const GpfJob *jobs, int n_jobs, GpfRowType type,
					   double expected_rows);

GpfLayout *gpf_job_layout(const GpfWorkload *workload, int job);

/* How many more rows to count on. A batch that is not full is taken to be the last. */
double gpf_rows_to_come(const GpfWorkload *workload, bool full);

/* Of one row and its results. */
double gpf_workload_row_bytes(const GpfWorkload *workload);

/* For one row of a large batch: as timed if it has been, and otherwise as estimated. */
double gpf_workload_cpu_time(const GpfWorkload *workload);
double gpf_workload_kernel_time(const GpfWorkload *workload, const GpfGpuState *state);

/* Whether the GPU should time a batch of this many rows. */
bool gpf_workload_wants_timing(const GpfWorkload *workload, uint32 n_rows);

/* Learns from a batch that was timed, and sizes the next ones accordingly. */
void gpf_workload_note_timing(GpfWorkload *workload, const GpfGpuBatch *batch);

#endif
