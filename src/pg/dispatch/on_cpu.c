/*
 * Runs the CPU engine on slices of a batch, short enough for a cancel. Laying a model out for the
 * engine takes as long as the reference walk does for dozens of rows or more. So rows are walked
 * until that has cost as much as the layout would, unless enough are expected to repay it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "pg/dispatch/on_cpu.h"
#include "pg/report.h"

/* Large forests gain from long slices, in which more rows share each tree. */
#define SLICE_TIME (80 * GPF_MILLISECOND)

/* Less than a block of rows says little about the engine's speed, unless it takes this long. */
#define TELLING_TIME (20 * GPF_MILLISECOND)

/* The engine computes contributions for this many rows at once, so no slice has fewer. */
#define VECTOR_ROWS 4

static GpfLayout *
job_layout(const GpfJob *job, GpfRowType type)
{
	return gpf_layout(job->model->entry, job->work, type);
}

double
gpf_cpu_row_time(const GpfJob *job, GpfRowType type)
{
	const GpfTiming *timing = &job_layout(job, type)->cpu_row_time;

	return timing->samples > 0 ? timing->value : gpf_cpu_row_cost(job->model->head, job->work);
}

void
gpf_prepare_cpu(const GpfJob *job, GpfRowType type)
{
	GpfLayout *layout = job_layout(job, type);
	GpfError error;

	if (layout->on_cpu)
		return;
	layout->on_cpu = gpf_cpu_compile(gpf_model_forest(job->model), job->work, type,
									 gpf_cpu_best_engine(), &error);
	if (!layout->on_cpu)
		gpf_raise(&error);
	gpf_cache_recount(job->model->entry);
}

static bool
layout_would_pay(const GpfJob *job, const GpfLayout *layout, double n_rows)
{
	const GpfHead *head = job->model->head;

	return layout->walked_ns + n_rows * gpf_walk_cost(head, job->work) >=
		   gpf_cpu_compile_cost(head);
}

double
gpf_cpu_forecast(const GpfJob *job, GpfRowType type, double n_rows)
{
	const GpfHead *head = job->model->head;
	const GpfLayout *layout = job_layout(job, type);
	double running = n_rows * gpf_cpu_row_time(job, type);

	if (layout->on_cpu)
		return running;

	double reading = job->model->entry->forest ? 0 : gpf_read_cost(head);

	if (layout_would_pay(job, layout, n_rows))
		return reading + gpf_cpu_compile_cost(head) + running;
	return reading + n_rows * gpf_walk_cost(head, job->work);
}

static void
walk(const GpfJob *job, GpfLayout *layout, const GpfRows *rows, void *results)
{
	const GpfForest *forest = gpf_model_forest(job->model);

	Assert(job->work == GPF_SUMS || job->work == GPF_LEAVES);
	if (job->work == GPF_SUMS)
		gpf_reference_sums(forest, rows, results);
	else
		gpf_reference_leaves(forest, rows, results);
	layout->walked_ns += rows->count * gpf_walk_cost(&forest->head, job->work);
}

static void
run(GpfLayout *layout, const GpfRows *rows, void *results)
{
	while (!gpf_cpu_try(layout->on_cpu, rows, results))
		CHECK_FOR_INTERRUPTS();
}

static void
run_and_time(GpfLayout *layout, const GpfRows *rows, void *results)
{
	double start = gpf_now();

	run(layout, rows, results);

	double now = gpf_now();

	if (rows->count >= GPF_CPU_BLOCK_ROWS || now - start >= TELLING_TIME)
		gpf_timing_add(&layout->cpu_row_time, (now - start) / rows->count, now);
}

static uint32
slice_rows(double row_ns, uint32 left)
{
	double fitting = SLICE_TIME / row_ns;

	if (fitting >= left)
		return left;
	if (fitting >= GPF_CPU_BLOCK_ROWS)
		return (uint32) TYPEALIGN_DOWN(GPF_CPU_BLOCK_ROWS, (uint32) fitting);

	/* A part of a block wastes vector lanes, so stretch the slice rather than shrink it. */
	return (uint32) Min(Min(left, GPF_CPU_BLOCK_ROWS), Max(VECTOR_ROWS, 2 * fitting));
}

void
gpf_score_on_cpu(const GpfJob *job, const GpfRows *rows, double rows_to_come, void *results)
{
	const GpfHead *head = job->model->head;
	GpfLayout *layout = job_layout(job, rows->type);
	size_t row_bytes = gpf_row_bytes(&head->inputs, rows->type);
	size_t result_bytes = gpf_result_bytes(head, job->work);
	GpfRows slice = *rows;

	Assert(rows->count > 0);
	if (!layout->on_cpu && layout_would_pay(job, layout, rows->count + rows_to_come))
		gpf_prepare_cpu(job, rows->type);
	if (layout->on_cpu && rows->count == 1)
	{
		run(layout, rows, results);
		return;
	}

	for (uint32 done = 0; done < rows->count; done += slice.count)
	{
		double row_ns =
			layout->on_cpu ? gpf_cpu_row_time(job, rows->type) : gpf_walk_cost(head, job->work);
		char *slice_results = (char *) results + done * result_bytes;

		CHECK_FOR_INTERRUPTS();
		slice.values = (const char *) rows->values + done * row_bytes;
		slice.count = slice_rows(row_ns, rows->count - done);
		if (layout->on_cpu)
			run_and_time(layout, &slice, slice_results);
		else
			walk(job, layout, &slice, slice_results);
	}
}
