/*
 * A queue's costs. Timings are kept with each model in the cache, so later queries start from them.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"

#include "pg/dispatch/on_cpu.h"
#include "pg/dispatch/workload.h"

#define MOST_BATCH_BYTES (4.0 * 1024 * 1024)

/* A query may stop long before the planner's estimate, so that counts only after this much. */
#define PROVEN_ROWS 256
#define PROVEN_TIME (10 * GPF_MILLISECOND)

/*
 * A small model's time is mostly overhead, and says nothing of other models. So other backends hear
 * only of batches that are estimated to take this long, or that regularly take that long.
 */
#define SHAREABLE_ESTIMATE (200 * GPF_MICROSECOND)
#define SHAREABLE_TIME (5 * GPF_MILLISECOND)

static TimestampTz parallel_statement;
static int parallel_processes = 1;

void
gpf_note_parallel_scoring(int n_processes)
{
	Assert(n_processes >= 1);
	parallel_processes = n_processes;
	parallel_statement = GetCurrentStatementStartTimestamp();
}

bool
gpf_scores_in_parallel(void)
{
	return IsParallelWorker() ||
		   (IsInParallelMode() && parallel_statement == GetCurrentStatementStartTimestamp());
}

int
gpf_scoring_processes(void)
{
	return gpf_scores_in_parallel() ? parallel_processes : 1;
}

GpfLayout *
gpf_job_layout(const GpfWorkload *workload, int job)
{
	return gpf_layout(workload->jobs[job].model->entry, workload->jobs[job].work, workload->type);
}

static double
gpu_estimate(const GpfWorkload *workload, int job)
{
	return gpf_gpu_row_cost(workload->jobs[job].model->head, workload->jobs[job].work);
}

/* Of one row on the chosen GPU. What was timed on another GPU is forgotten. */
static GpfTiming *
gpu_timing(const GpfWorkload *workload, int job)
{
	GpfLayout *layout = gpf_job_layout(workload, job);

	if (layout->timed_gpu != gpf_chosen_gpu())
		layout->gpu_row_time = (GpfTiming){0};
	layout->timed_gpu = gpf_chosen_gpu();
	return &layout->gpu_row_time;
}

double
gpf_workload_row_bytes(const GpfWorkload *workload)
{
	size_t bytes = gpf_row_bytes(&workload->jobs[0].model->head->inputs, workload->type);

	for (int i = 0; i < workload->n_jobs; i++)
		bytes += gpf_result_bytes(workload->jobs[i].model->head, workload->jobs[i].work);
	return (double) Max(bytes, 1);
}

static void
choose_most_rows(GpfWorkload *workload)
{
	double now = gpf_now();
	double allowance = 0;

	for (int i = 0; i < workload->n_jobs; i++)
		allowance += gpf_gpu_row_allowance(gpu_timing(workload, i), gpu_estimate(workload, i), now);

	double by_bytes = MOST_BATCH_BYTES / gpf_workload_row_bytes(workload);
	double by_time = gpf_gpu_most_rows(allowance);

	workload->most_rows = (uint32) Max(1, Min(Min(by_bytes, by_time), gpf_batch_rows));
}

void
gpf_workload_init(GpfWorkload *workload, const GpfJob *jobs, int n_jobs, GpfRowType type,
				  double expected_rows)
{
	Assert(n_jobs >= 1 && n_jobs <= GPF_MAX_JOBS);
	*workload = (GpfWorkload){
		.n_jobs = n_jobs, .type = type, .expected_rows = expected_rows / gpf_scoring_processes()};
	memcpy(workload->jobs, jobs, n_jobs * sizeof(GpfJob));
	choose_most_rows(workload);
}

double
gpf_workload_cpu_time(const GpfWorkload *workload)
{
	double time = 0;

	for (int i = 0; i < workload->n_jobs; i++)
		time += gpf_cpu_row_time(&workload->jobs[i], workload->type);
	return time;
}

double
gpf_workload_kernel_time(const GpfWorkload *workload, const GpfGpuState *state)
{
	double now = gpf_now();
	double time = 0;

	for (int i = 0; i < workload->n_jobs; i++)
	{
		double slowdown = gpf_timing_or(&state->slowdowns[workload->jobs[i].work], 1, now);

		time += gpf_timing_or(gpu_timing(workload, i), slowdown * gpu_estimate(workload, i), now);
	}
	return time;
}

double
gpf_rows_to_come(const GpfWorkload *workload, bool full)
{
	bool proven = gpf_scores_in_parallel() || workload->rows_seen >= PROVEN_ROWS ||
				  workload->rows_seen * gpf_workload_cpu_time(workload) >= PROVEN_TIME;

	return full && proven ? Max(0, workload->expected_rows - workload->rows_seen) : 0;
}

bool
gpf_workload_wants_timing(const GpfWorkload *workload, uint32 n_rows)
{
	double now = gpf_now();

	for (int i = 0; i < workload->n_jobs; i++)
		if (gpf_should_time_gpu(gpu_timing(workload, i), n_rows, now))
			return true;
	return false;
}

void
gpf_workload_note_timing(GpfWorkload *workload, const GpfGpuBatch *batch)
{
	uint32 n_rows = batch->rows.count;
	double now = gpf_now();

	for (int i = 0; i < workload->n_jobs; i++)
	{
		double estimate = gpu_estimate(workload, i);
		GpfTiming *timing = gpu_timing(workload, i);

		if (!gpf_gpu_time_is_telling(timing, estimate, n_rows, batch->elapsed[i]))
			continue;
		gpf_timing_add(timing, batch->elapsed[i] / n_rows, now);

		double row_time = gpf_timing_or(timing, 0, now);

		if (row_time > 0 &&
			(n_rows * estimate >= SHAREABLE_ESTIMATE || n_rows * row_time >= SHAREABLE_TIME))
			gpf_note_slowdown(gpf_chosen_gpu(), workload->jobs[i].work, row_time / estimate);
	}
	choose_most_rows(workload);
}
