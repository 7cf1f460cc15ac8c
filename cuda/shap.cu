/*
 * Contributions on the GPU: the walk of cpu/shap_walk.h, with a row in each thread of a warp.
 *
 * A block is one warp, and runs one task for 32 rows. A batch is cut into slices whose scratch is
 * of a bounded size, and each slice takes three kernels: transpose, walk, and sum the slots.
 */
#include <algorithm>

#include "cpu/shap_walk.h"
#include "walk.cuh"

namespace
{

constexpr uint32_t WARP = 32;
constexpr uint32_t BLOCK_THREADS = 256; /* for the two small kernels */

/* Scratch stays within these, unless a single row or warp needs more. */
constexpr size_t SLICE_BYTES = size_t{64} << 20;
constexpr size_t FRAME_BYTES = size_t{128} << 20;

/* Frames leave shared memory when fewer warps than this would fit a multiprocessor. */
constexpr size_t FEWEST_RESIDENT_WARPS = 3;

struct WarpRows
{
	using Value = double;
	using Side = int32_t;

	static constexpr int THREADS = WARP;
	static constexpr uint32_t LOADS_IN_FLIGHT = 16;

	uint32_t thread;
	bool has_row; /* threads past the last row walk it again, and write nothing */
	size_t stride;
	const double *columns;
	double *slots;
	const uint32_t *category_words;
	const GpfShapStep *steps_end;

	/* A window of WARP steps, copied to shared memory, with a bit for each that the row goes left.
	 */
	GpfShapStep *window;
	const GpfShapStep *window_start;
	uint32_t lefts;

	/* Few warps fit beside their frames, so each has to overlap its own loads. */
	__device__ __forceinline__ void move_window(const GpfShapStep *start)
	{
		window_start = start;
		__syncthreads();
		window[thread] = start + thread < steps_end ? start[thread] : *start;
		__syncthreads();
		lefts = 0;
#pragma unroll 1
		for (uint32_t first = 0; first < WARP; first += LOADS_IN_FLIGHT)
		{
			double x[LOADS_IN_FLIGHT];

			GPF_UNROLLED (i, LOADS_IN_FLIGHT)
				x[i] = __ldg(&columns[(window[first + i].node.test >> GPF_FLAG_BITS) * stride]);
			GPF_UNROLLED (i, LOADS_IN_FLIGHT)
				lefts |= uint32_t{goes_left(window[first + i].node, x[i])} << (first + i);
		}
	}

	/* As gpf_goes_left(). */
	__device__ bool goes_left(const GpfNode &node, double x) const
	{
		bool missing = x != x;
		bool left = x <= node.threshold;

		if (node.test & GPF_ZERO_IS_MISSING)
			missing |= !(node.test & GPF_CATEGORICAL) && fabs(x) <= GPF_ZERO_LIMIT;
		if (node.test & GPF_CATEGORICAL)
		{
			bool is_code = (node.test & GPF_ABOVE_MINUS_ONE) ? x > -1 : x >= 0;

			left = is_code && x < 0x1p32 && gpf_set_has(category_words + node.set, uint32_t(x));
		}
		return missing ? node.test & GPF_MISSING_LEFT : left;
	}

	__device__ GpfShapStep fetch(const GpfShapStep *step, Side &side)
	{
		if (size_t(step - window_start) >= WARP)
			move_window(step);

		uint32_t index = step - window_start;

		side = (lefts >> index & 1) ? GPF_SHAP_LEFT : GPF_SHAP_RIGHT;
		return window[index];
	}

	/* No other thread touches the slot, so the order is fixed. An atomic just does not wait. */
	__device__ void add(uint32_t slot, double value) const
	{
		if (has_row)
			atomicAdd(&slots[slot * stride], value);
	}
};

using Frame = GpfShapFrame<WarpRows>;

constexpr size_t WINDOW_BYTES = WARP * sizeof(GpfShapStep);

/* Some of a batch's rows. */
struct Slice
{
	GpfShapPlan plan; /* its arrays are on the device */
	const uint32_t *category_words;
	uint32_t n_columns;

	uint32_t n_rows;
	const void *rows;
	Frame *spilled;	 /* plan.n_levels for each block, if frames are not in shared memory */
	double *columns; /* n_rows values for each column */
	double *slots;	 /* and for each slot */
	double *results;
};

template <typename Column>
__global__ void
transpose(Slice slice)
{
	size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
	size_t row = index % slice.n_rows;
	size_t column = index / slice.n_rows;

	if (column < slice.n_columns)
		slice.columns[index] =
			static_cast<const Column *>(slice.rows)[row * slice.n_columns + column];
}

template <bool SPILLS>
__global__ void
__launch_bounds__(WARP) walk(Slice slice)
{
	const GpfShapPlan &plan = slice.plan;
	Frame *frames = SPILLS ? slice.spilled + size_t{blockIdx.x} * plan.n_levels
						   : gpf_shared<Frame>(WINDOW_BYTES);
	uint32_t n_warps = (slice.n_rows + WARP - 1) / WARP;

	for (uint32_t job = blockIdx.x; job < n_warps * plan.n_tasks; job += gridDim.x)
	{
		const GpfShapTask task = plan.tasks[job / n_warps];
		uint32_t row = job % n_warps * WARP + threadIdx.x;
		WarpRows rows = {};

		rows.thread = threadIdx.x;
		rows.has_row = row < slice.n_rows;
		rows.stride = slice.n_rows;
		rows.columns = slice.columns + min(row, slice.n_rows - 1);
		rows.slots = slice.slots + task.first_slot * rows.stride + row;
		rows.category_words = slice.category_words;
		rows.steps_end = plan.steps + plan.n_steps;
		rows.window = gpf_shared<GpfShapStep>(0);
		rows.window_start = rows.steps_end;
		for (uint32_t slot = 0; rows.has_row && slot < task.n_slots; slot++)
			rows.slots[slot * rows.stride] = 0;
		gpf_shap_run_task(plan, task, rows, frames);
	}
}

__global__ void
sum_slots(Slice slice)
{
	const GpfShapPlan &plan = slice.plan;
	size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
	size_t row = index % slice.n_rows;
	size_t cell = index / slice.n_rows;

	if (cell < plan.n_cells)
		slice.results[row * plan.n_cells + cell] =
			gpf_shap_result(plan, cell, slice.slots + row, slice.n_rows);
}

class Contributions final : public GpfProgram
{
public:
	Contributions(const GpfForest &forest, const GpfShapPlan &host, GpfRowType type,
				  const GpfGpu &gpu)
		: frame_bytes(host.n_levels * sizeof(Frame))
	{
		GpfShapPlan &plan = model.plan;

		plan = host;
		plan.arena = {};
		plan.steps = upload(host.steps, host.n_steps);
		plan.passes = upload(host.passes, host.n_passes);
		plan.trees = upload(host.trees, host.n_trees);
		plan.tasks = upload(host.tasks, host.n_tasks);
		plan.terms = upload(host.terms, host.n_terms);
		plan.cells = upload(host.cells, host.n_cells);
		if (host.leaf_values)
			plan.leaf_values = upload(host.leaf_values, forest.n_leaf_values);
		model.category_words = upload(forest.category_words, forest.n_category_words);
		model.n_columns = forest.head.n_columns;

		size_t room =
			std::min(gpu.shared_per_block, gpu.shared_per_multiprocessor / FEWEST_RESIDENT_WARPS);

		if (WINDOW_BYTES + frame_bytes > room)
			spilling_blocks = std::clamp<size_t>(FRAME_BYTES / frame_bytes, 1,
												 gpu.multiprocessors * SPILLING_WARPS);
		kernel_name = "contributions";
		transpose_kernel = type == GPF_FLOAT32 ? transpose<float> : transpose<double>;
		walk_kernel = spilling_blocks ? walk<true> : walk<false>;
		for (Kernel kernel : {transpose_kernel, walk_kernel, Kernel{sum_slots}})
			gpf_cuda_prepare(reinterpret_cast<const void *>(kernel), gpu);
	}

	size_t scratch_bytes(uint32_t n_rows) const override
	{
		uint32_t rows = std::min(n_rows, slice_rows());

		return spilled_bytes(rows) + rows * row_scratch_bytes();
	}

	void launch(const GpfCudaBatch &batch) const override
	{
		uint32_t n_slices = gpf_divide_up(batch.n_rows, slice_rows());
		uint32_t even_rows = gpf_round_up(gpf_divide_up(batch.n_rows, n_slices), WARP);
		uint32_t rows = std::min(even_rows, slice_rows());

		for (uint32_t first = 0; first < batch.n_rows; first += rows)
			launch_slice(batch, first, std::min(rows, batch.n_rows - first));
	}

private:
	/* For each multiprocessor. More would push each other's frames out of its cache. */
	static constexpr size_t SPILLING_WARPS = 12;

	using Kernel = void (*)(Slice);

	Slice model = {}; /* the part that every slice shares */
	Kernel transpose_kernel = nullptr;
	Kernel walk_kernel = nullptr;
	size_t frame_bytes;			/* of one warp */
	size_t spilling_blocks = 0; /* the most in a launch; 0 if frames are in shared memory */

	size_t row_scratch_bytes() const
	{
		return (size_t{model.n_columns} + model.plan.n_slots) * sizeof(double);
	}

	/* The most in a slice. */
	uint32_t slice_rows() const
	{
		size_t rows = std::max<size_t>(SLICE_BYTES / std::max<size_t>(row_scratch_bytes(), 1), 1);

		return rows < WARP ? rows : rows / WARP * WARP;
	}

	size_t walk_blocks(uint32_t n_rows) const
	{
		size_t jobs = size_t{gpf_divide_up(n_rows, WARP)} * model.plan.n_tasks;

		return spilling_blocks ? std::min(jobs, spilling_blocks) : jobs;
	}

	size_t spilled_bytes(uint32_t n_rows) const
	{
		return spilling_blocks ? walk_blocks(n_rows) * frame_bytes : 0;
	}

	/* A thread for each of so many values of each row. */
	static GpfLaunchShape flat_shape(const Slice &slice, size_t n_values)
	{
		return {uint32_t(gpf_divide_up(slice.n_rows * n_values, BLOCK_THREADS)), BLOCK_THREADS, 0};
	}

	void launch_slice(const GpfCudaBatch &batch, size_t first, uint32_t n_rows) const
	{
		Slice slice = model;
		size_t shared_bytes = WINDOW_BYTES + (spilling_blocks ? 0 : frame_bytes);

		slice.n_rows = n_rows;
		slice.rows = static_cast<const char *>(batch.rows) + first * row_bytes;
		slice.spilled = static_cast<Frame *>(batch.scratch);
		slice.columns =
			static_cast<double *>(batch.scratch) + spilled_bytes(n_rows) / sizeof(double);
		slice.slots = slice.columns + size_t{n_rows} * slice.n_columns;
		slice.results = static_cast<double *>(batch.results) + first * slice.plan.n_cells;
		if (slice.plan.n_tasks > 0)
		{
			gpf_cuda_launch(transpose_kernel, flat_shape(slice, slice.n_columns), batch.stream,
							slice);
			gpf_cuda_launch(walk_kernel, {uint32_t(walk_blocks(n_rows)), WARP, shared_bytes},
							batch.stream, slice);
		}
		gpf_cuda_launch(sum_slots, flat_shape(slice, slice.plan.n_cells), batch.stream, slice);
	}
};

} // namespace

std::unique_ptr<GpfProgram>
gpf_cuda_compile_contributions(const GpfForest &forest, GpfRowType type, const GpfGpu &gpu)
{
	GpfShapPlan plan;
	GpfError error;

	if (!gpf_shap_plan(&forest, &plan, &error))
		throw error;

	std::unique_ptr<GpfShapPlan, void (*)(GpfShapPlan *)> owner(&plan, gpf_shap_plan_free);

	return std::make_unique<Contributions>(forest, plan, type, gpu);
}
