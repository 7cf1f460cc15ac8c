/*
 * A lane (device.h) is a CUDA stream, with the GPU memory for one batch. Its methods throw a
 * GpfError.
 */
#ifndef GPF_LANE_CUH
#define GPF_LANE_CUH

#include "program.cuh"

struct GpfLane
{
	GpfLane();
	~GpfLane(); /* waits for the batch */

	/* Queues the upload of the rows, and then each job's kernels and the download of its results.
	 */
	void start(const GpfRows &rows, const GpfDeviceJob *jobs, int n_jobs);

	/* The same, with rows that are decoded on the GPU. */
	void start(const GpfPages &pages, const GpfDeviceJob *jobs, int n_jobs);

	/* Whether the batch has finished. If so, the jobs that asked for their times now have them. */
	bool poll();

	/* Waits for whatever is queued, and forgets it. Does not throw. */
	void drain();

	cudaStream_t stream = nullptr;

private:
	/* Times one job's kernels. Its events are made when first needed, and then kept. */
	struct Stopwatch
	{
		cudaEvent_t start = nullptr;
		cudaEvent_t stop = nullptr;
		double *elapsed = nullptr; /* NULL unless the batch on the lane wants it */
	};

	void reserve(size_t bytes);
	GpfCudaBatch lay_out(size_t page_room, uint32_t n_rows, const GpfDeviceJob *jobs, int n_jobs);
	void record(cudaEvent_t &event) const;
	void run(const GpfDeviceJob &job, const GpfCudaBatch &batch, Stopwatch &stopwatch) const;

	std::vector<Stopwatch> stopwatches; /* by job */

	/* A batch's pages, if any, its rows, and room for the results and scratch of one job at a time.
	 */
	GpfDeviceMemory memory;
	size_t capacity = 0;
};

#endif
