/*
 * Contributions on the GPU: the walk of cpu/shap_walk.h, with a row in each thread of a warp.
 * Tasks, steps, frames, sides and slots are as defined there and in cpu/shap_plan.h; these slots
 * are accumulators, not those of slots.h.
 *
 * A block is one warp, and takes one work item after another: one task, for 32 rows. A batch is cut
 * into slices whose scratch is of a bounded size. Each slice takes three kernels: one transposes
 * the rows, one walks, and one adds up the slots.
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
constexpr size_t SPILL_BYTES = size_t{128} << 20;

/*
 * Shared memory limits how many warps run at once, so it holds only this many of a walk's deepest
 * frames, and the others are spilled. A walk spends most of its time among the last few levels.
 */
constexpr uint32_t RING_FRAMES = 4;

/*
 * A level's side takes a byte for each row, and any level's may be needed at any time. So sides
 * stay in shared memory, unless a tree is deeper than this.
 */
constexpr uint32_t MOST_SHARED_SIDES = 128;

/* The rows that a warp walks together, in the form that cpu/shap_walk.h is written for. */
struct WarpRows
{
	using Value = double;
	using Side = int32_t;
	using Frame = GpfShapFrame<WarpRows>;

	static constexpr int THREADS = WARP;
	static constexpr uint32_t LOADS_IN_FLIGHT = 16;

	uint32_t thread;
	bool has_row; /* threads past the last row walk it again, and write nothing */
	size_t stride;
	const double *columns;
	double *slots;
	const uint32_t *category_words;
	const GpfShapStep *steps_end;

	/*
	 * The next WARP steps, copied to shared memory. Bit i of `lefts` says whether this thread's row
	 * goes left at window[i].
	 */
	GpfShapStep *window;
	const GpfShapStep *window_start;
	uint32_t lefts;

	Frame *ring;
	Frame *spilled;
	uint32_t n_spilled; /* the levels below this are not in the ring */
	int8_t *level_sides;

	/*
	 * Fills the window from this step on. Frames leave room for few warps on a multiprocessor, too
	 * few to hide latency, so each thread issues many loads before it uses any.
	 */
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

	/*
	 * No other thread touches the slot, so the order of additions is fixed. It is atomic only
	 * because that does not wait for the old value to be loaded.
	 */
	__device__ void add(uint32_t slot, double value) const
	{
		if (has_row)
			atomicAdd(&slots[slot * stride], value);
	}

	__device__ void copy(const Frame &from, Frame &to) const
	{
		Value weight[GPF_SHAP_POINTS], chance[GPF_SHAP_POINTS], held[GPF_SHAP_POINTS];
		uint32_t slot = from.slot[thread];

		/*
		 * Load everything before storing anything. The compiler must assume that the frames
		 * overlap, and would otherwise wait for each load in turn.
		 */
		GPF_EACH_POINT (i)
		{
			weight[i] = from.weight[i][thread];
			chance[i] = from.chance[i][thread];
			held[i] = from.held[i][thread];
		}
		GPF_EACH_POINT (i)
		{
			to.weight[i][thread] = weight[i];
			to.chance[i][thread] = chance[i];
			to.held[i][thread] = held[i];
		}
		to.slot[thread] = slot;
	}

	__device__ Frame &push(uint32_t level)
	{
		Frame &frame = ring[level % RING_FRAMES];

		if (level == n_spilled + RING_FRAMES)
			copy(frame, spilled[n_spilled++]);
		return frame;
	}

	__device__ Frame &top(uint32_t level)
	{
		Frame &frame = ring[level % RING_FRAMES];

		if (level < n_spilled)
			copy(spilled[--n_spilled], frame);
		return frame;
	}

	__device__ int8_t &sides(uint32_t level) const
	{
		return level_sides[level * WARP];
	}
};

using Frame = WarpRows::Frame;

/* A block's shared memory. The sides follow it, unless they are spilled. */
struct Shared
{
	GpfShapStep window[WARP];
	Frame ring[RING_FRAMES];
	uint32_t item;
};

/* Some of a batch's rows. */
struct Slice
{
	GpfShapPlan plan; /* its arrays are on the device */
	const uint32_t *category_words;
	uint32_t n_columns;
	uint32_t spilled_frames; /* the most frames that a block spills */
	size_t spill_bytes;		 /* for each block: those frames, then any sides */

	uint32_t n_rows;
	const void *rows;
	uint32_t *next_item;
	char *spill;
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

	if (index == 0)
		*slice.next_item = 0;
	if (column < slice.n_columns)
		slice.columns[index] =
			static_cast<const Column *>(slice.rows)[row * slice.n_columns + column];
}

/* Work items differ in length, so blocks take the next from a counter as they become free. */
__device__ uint32_t
take_item(const Slice &slice, Shared &shared)
{
	__syncthreads();
	if (threadIdx.x == 0)
		shared.item = atomicAdd(slice.next_item, 1u);
	__syncthreads();
	return shared.item;
}

template <bool SHARED_SIDES>
__global__ void
__launch_bounds__(WARP) walk(Slice slice)
{
	const GpfShapPlan &plan = slice.plan;
	Shared &shared = *gpf_shared<Shared>(0);
	uint32_t n_warps = (slice.n_rows + WARP - 1) / WARP;
	WarpRows rows = {};

	rows.thread = threadIdx.x;
	rows.stride = slice.n_rows;
	rows.category_words = slice.category_words;
	rows.steps_end = plan.steps + plan.n_steps;
	rows.window = shared.window;
	rows.ring = shared.ring;
	rows.spilled = reinterpret_cast<Frame *>(slice.spill + blockIdx.x * slice.spill_bytes);
	rows.level_sides = SHARED_SIDES
						   ? gpf_shared<int8_t>(sizeof(Shared))
						   : reinterpret_cast<int8_t *>(rows.spilled + slice.spilled_frames);
	rows.level_sides += threadIdx.x;

	for (uint32_t item; (item = take_item(slice, shared)) < n_warps * plan.n_tasks;)
	{
		const GpfShapTask task = plan.tasks[item / n_warps];
		uint32_t row = item % n_warps * WARP + threadIdx.x;

		rows.has_row = row < slice.n_rows;
		rows.columns = slice.columns + min(row, slice.n_rows - 1);
		rows.slots = slice.slots + task.first_slot * rows.stride + row;
		rows.window_start = rows.steps_end;
		for (uint32_t slot = 0; rows.has_row && slot < task.n_slots; slot++)
			rows.slots[slot * rows.stride] = 0;
		gpf_shap_run_task(plan, task, rows);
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
		model.n_columns = forest.head.inputs.n_columns;

		kernel_name = "contributions";
		transpose_kernel = type == GPF_FLOAT32 ? transpose<float> : transpose<double>;
		gpf_cuda_prepare(reinterpret_cast<const void *>(transpose_kernel), gpu);
		gpf_cuda_prepare(reinterpret_cast<const void *>(sum_slots), gpu);
		prepare_walk(gpu);
	}

	size_t scratch_bytes(uint32_t n_rows) const override
	{
		uint32_t rows = std::min(n_rows, slice_rows());

		return columns_offset(rows) + rows * row_scratch_bytes();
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
	using Kernel = void (*)(Slice);

	Slice model = {}; /* the part that every slice shares */
	Kernel transpose_kernel = nullptr;
	Kernel walk_kernel = nullptr;
	size_t shared_bytes = sizeof(Shared);
	size_t most_blocks = 0;

	void prepare_walk(const GpfGpu &gpu)
	{
		uint32_t n_levels = model.plan.n_levels;
		bool shared_sides = n_levels <= MOST_SHARED_SIDES;
		int resident = 0;

		model.spilled_frames = n_levels - std::min(n_levels, RING_FRAMES);
		model.spill_bytes = model.spilled_frames * sizeof(Frame);
		(shared_sides ? shared_bytes : model.spill_bytes) += size_t{n_levels} * WARP;
		walk_kernel = shared_sides ? walk<true> : walk<false>;

		const auto *kernel = reinterpret_cast<const void *>(walk_kernel);

		gpf_cuda_prepare(kernel, gpu);
		gpf_cuda_check(
			cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, WARP, shared_bytes),
			"size a kernel");
		most_blocks =
			std::min(size_t{gpu.multiprocessors} * resident, SPILL_BYTES / (model.spill_bytes + 1));
		most_blocks = std::max<size_t>(most_blocks, 1);
	}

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
		size_t items = size_t{gpf_divide_up(n_rows, WARP)} * model.plan.n_tasks;

		return std::min(items, most_blocks);
	}

	/* Scratch holds the item counter, the blocks' spills, the columns and the slots. */
	size_t columns_offset(uint32_t n_rows) const
	{
		return GPF_CUDA_ALIGNMENT + walk_blocks(n_rows) * model.spill_bytes;
	}

	/* A launch with one thread for each of n_values values in each row. */
	static GpfLaunchShape flat_shape(const Slice &slice, size_t n_values)
	{
		return {uint32_t(gpf_divide_up(slice.n_rows * n_values, BLOCK_THREADS)), BLOCK_THREADS, 0};
	}

	void launch_slice(const GpfCudaBatch &batch, size_t first, uint32_t n_rows) const
	{
		Slice slice = model;
		auto *scratch = static_cast<char *>(batch.scratch);

		slice.n_rows = n_rows;
		slice.rows = static_cast<const char *>(batch.rows) + first * row_bytes;
		slice.next_item = reinterpret_cast<uint32_t *>(scratch);
		slice.spill = scratch + GPF_CUDA_ALIGNMENT;
		slice.columns = reinterpret_cast<double *>(scratch + columns_offset(n_rows));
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
