/*
 * Moves a batch through the GPU, and times its kernels.
 */
#include "lane.cuh"

#include <utility>

#include "device/cost.h"
#include "pages.cuh"

GpfLane::GpfLane()
{
	gpf_cuda_check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
				   "create a stream on the GPU");
}

GpfLane::~GpfLane()
{
	drain();
	for (const Stopwatch &stopwatch : stopwatches)
		for (cudaEvent_t event : {stopwatch.start, stopwatch.stop})
			if (event != nullptr)
				cudaEventDestroy(event);
	cudaStreamDestroy(stream);
}

void
GpfLane::drain()
{
	cudaStreamSynchronize(stream);
	for (Stopwatch &stopwatch : stopwatches)
		stopwatch.elapsed = nullptr;
}

/* cudaFree() waits for every stream, so grow in steps large enough that growing soon stops. */
void
GpfLane::reserve(size_t bytes)
{
	if (bytes <= capacity)
		return;
	memory.reset();
	capacity = 0;
	bytes = gpf_round_up(bytes + bytes / 2, size_t(2) << 20);
	memory = gpf_cuda_allocate(bytes);
	capacity = bytes;
}

void
GpfLane::record(cudaEvent_t &event) const
{
	if (event == nullptr)
		gpf_cuda_check(cudaEventCreate(&event), "create an event on the GPU");
	gpf_cuda_check(cudaEventRecord(event, stream), "time a batch");
}

void
GpfLane::run(const GpfDeviceJob &job, const GpfCudaBatch &batch, Stopwatch &stopwatch) const
{
	if (job.elapsed != nullptr)
		record(stopwatch.start);
	job.program->launch(batch);
	gpf_cuda_check(cudaGetLastError(), "start a kernel");
	if (job.elapsed != nullptr)
		record(stopwatch.stop);
	stopwatch.elapsed = job.elapsed;
	gpf_cuda_check(cudaMemcpyAsync(job.results, batch.results,
								   job.program->result_bytes * batch.n_rows, cudaMemcpyDeviceToHost,
								   stream),
				   "copy results from the GPU");
}

GpfCudaBatch
GpfLane::lay_out(size_t page_room, uint32_t n_rows, const GpfDeviceJob *jobs, int n_jobs)
{
	size_t result_bytes = 0;
	size_t scratch_bytes = 0;

	for (int i = 0; i < n_jobs; i++)
	{
		result_bytes = std::max(result_bytes, jobs[i].program->result_bytes * n_rows);
		scratch_bytes = std::max(scratch_bytes, jobs[i].program->scratch_bytes(n_rows));
	}

	size_t rows_at = gpf_round_up(page_room, GPF_CUDA_ALIGNMENT);
	size_t results_at =
		rows_at + gpf_round_up(jobs[0].program->row_bytes * n_rows, GPF_CUDA_ALIGNMENT);
	size_t scratch_at = results_at + gpf_round_up(result_bytes, GPF_CUDA_ALIGNMENT);

	reserve(scratch_at + scratch_bytes);
	stopwatches.resize(std::max(stopwatches.size(), size_t(n_jobs)));

	/* Clear any earlier call's error, which the check after a launch would otherwise report. */
	cudaGetLastError();

	char *base = memory.get();

	return {base + rows_at, n_rows, base + results_at, base + scratch_at, stream};
}

void
GpfLane::start(const GpfRows &rows, const GpfDeviceJob *jobs, int n_jobs)
{
	GpfCudaBatch batch = lay_out(0, rows.count, jobs, n_jobs);

	gpf_cuda_check(cudaMemcpyAsync(memory.get(), rows.values,
								   jobs[0].program->row_bytes * rows.count, cudaMemcpyHostToDevice,
								   stream),
				   "copy rows to the GPU");
	for (int i = 0; i < n_jobs; i++)
		run(jobs[i], batch, stopwatches[i]);
}

void
GpfLane::start(const GpfPages &pages, const GpfDeviceJob *jobs, int n_jobs)
{
	GpfCudaBatch batch = lay_out(gpf_cuda_page_room(pages), pages.n_tuples, jobs, n_jobs);

	gpf_cuda_decode_pages(pages, memory.get(), const_cast<void *>(batch.rows), stream);
	for (int i = 0; i < n_jobs; i++)
		run(jobs[i], batch, stopwatches[i]);
}

bool
GpfLane::poll()
{
	cudaError_t status = cudaStreamQuery(stream);

	if (status == cudaErrorNotReady)
		return false;
	gpf_cuda_check(status, "score a batch on the GPU");
	for (Stopwatch &stopwatch : stopwatches)
	{
		double *elapsed = std::exchange(stopwatch.elapsed, nullptr);
		float milliseconds = 0;

		if (elapsed == nullptr)
			continue;
		gpf_cuda_check(cudaEventElapsedTime(&milliseconds, stopwatch.start, stopwatch.stop),
					   "time a batch");
		*elapsed = milliseconds * GPF_MILLISECOND;
	}
	return true;
}
