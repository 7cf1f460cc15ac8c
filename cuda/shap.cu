/*
 * Contributions on the GPU: the walk of cpu/shap_walk.h, with a row in each thread of a warp.
 * Tasks, steps, frames, sides and slots are as defined there and in cpu/shap_plan.h; these slots
 * are accumulators, not those of slots.h.
 *
 * A block is one warp, and takes one work item after another: one task, for 32 rows. A batch is cut
 * into slices whose scratch is of a bounded size. Each slice takes two kernels: one walks, and
 * one adds up the slots.
 */
#include <algorithm>
#include <cfloat>

#include "cpu/shap_walk.h"
#include "walk.cuh"

namespace
{

constexpr uint32_t BLOCK_THREADS = 256; /* of sum_slots */

/* Scratch stays within these, unless a single row or warp needs more. */
constexpr size_t SLICE_BYTES = size_t{128} << 20;
constexpr size_t STACK_BYTES = size_t{128} << 20;

/* Blocks on a multiprocessor. More would leave too few registers for a twig's frames. */
constexpr uint32_t RESIDENT_BLOCKS = 16;

/* A task's slots are in shared memory, unless there are so many that few blocks would fit. */
constexpr uint32_t MOST_SHARED_SLOTS = 48;

/*
 * A level's side takes a byte for each row, and any level's may be needed at any time. So sides
 * stay in shared memory, unless a tree is deeper than this.
 */
constexpr uint32_t MOST_SHARED_SIDES = 128;

using Frame = GpfShapFrame<double, GPF_WARP>;

/* Some of a batch's rows. */
struct Slice
{
	GpfShapPlan plan; /* its arrays are on the device */
	const uint32_t *category_words;
	GpfRowType type;
	uint32_t n_columns;
	uint32_t shared_slots;
	size_t stack_bytes; /* for each block: its frames, then any sides */

	uint32_t n_rows;
	const void *rows;
	uint32_t *next_item;
	char *stacks;
	double *slots; /* n_rows values for each */
	double *results;
};

/* What every row needs of a step. */
struct alignas(16) Step
{
	double share;
	uint32_t rows_to_last; /* a bit for each row of the warp */
	uint32_t slot;
	GpfShapShape shape;
};

/*
 * A step, with all that can be worked out before the walk gets there. An odd number of 16-byte
 * pieces lets neighbouring threads write theirs without bank conflicts.
 */
struct PreparedStep
{
	Step step;
	GpfShapLeaves leaves;
	GpfShapKnown known;
};

static_assert(sizeof(PreparedStep) % 32 == 16);

/* A block's shared memory. Any slots follow it, and then any sides. */
struct Shared
{
	PreparedStep window[GPF_WARP];
	uint32_t item;
};

/*
 * The largest Column that is not above x. For any Column c, c <= x is the same as
 * c <= round_down(x), and c < x is the same as c < -round_down(-x).
 */
template <typename Column>
__device__ Column
round_down(double x)
{
	return sizeof(Column) == sizeof(float) ? __double2float_rd(x) : x;
}

/*
 * Returns a bit for each of a warp's rows: whether it goes left, as by gpf_goes_left(). Few warps
 * fit on a multiprocessor, too few to hide latency, so this issues as many loads as 32 registers
 * hold before it uses any. Comparing values in their own type keeps them within those registers.
 */
template <typename Column>
__device__ uint32_t
rows_going_left(const Slice &slice, const GpfNode &node, uint32_t first_row)
{
	constexpr uint32_t run = 32 * sizeof(uint32_t) / sizeof(Column);
	const auto *rows = static_cast<const Column *>(slice.rows);
	uint32_t n_rows = min(slice.n_rows - first_row, GPF_WARP);
	uint32_t index = first_row * slice.n_columns + (node.test >> GPF_FLAG_BITS);
	uint32_t last_index = index + (n_rows - 1) * slice.n_columns;
	bool is_categorical = node.test & GPF_CATEGORICAL;
	auto threshold = round_down<Column>(node.threshold);
	Column zero_limit = !is_categorical && node.test & GPF_ZERO_IS_MISSING ? GPF_ZERO_LIMIT : -1;
	uint32_t lefts = 0;

#pragma unroll 1
	for (uint32_t first = 0; first < n_rows; first += run)
	{
		Column x[run];
		uint32_t left = 0;
		uint32_t missing = 0;

		GPF_UNROLLED (i, run)
		{
			x[i] = __ldg(rows + index);
			index = min(index + slice.n_columns, last_index);
		}
		GPF_UNROLLED (i, run)
		{
			if (x[i] <= threshold)
				left |= 1U << i;
			if (!(fabs(x[i]) > zero_limit))
				missing |= 1U << i;
		}
		if (is_categorical)
		{
			const uint32_t *set = slice.category_words + node.set;
			Column below = node.test & GPF_ABOVE_MINUS_ONE ? -1 : round_down<Column>(-DBL_TRUE_MIN);
			Column above = set[0] > 0 ? -round_down<Column>(-32.0 * set[0]) : below;
			uint32_t bits[run];

			GPF_UNROLLED (i, run)
			{
				bool is_code = x[i] > below && x[i] < above;
				uint32_t code = is_code ? uint32_t(x[i]) : 0;

				bits[i] = (is_code ? __ldg(set + 1 + code / 32) : 0) >> code % 32 & 1;
			}
			left = 0;
			GPF_UNROLLED (i, run)
				left |= bits[i] << i;
		}
		lefts |= (node.test & GPF_MISSING_LEFT ? left | missing : left & ~missing) << first;
	}
	return lefts;
}

/*
 * The rows that a warp walks together, in the form that cpu/shap_walk.h is written for.
 *
 * The window is the next GPF_WARP steps, in shared memory. Each thread prepares one of them, for
 * all the rows, so that work which does not depend on the row is done only once.
 */
template <bool SHARED_SLOTS>
struct WarpRows
{
	using Value = double;
	using Side = int32_t;

	static constexpr int TWIG_HEIGHT = 4;

	static_assert(1 << TWIG_HEIGHT <= GPF_WARP, "a twig fits in the window");

	const Slice &slice;
	Shared &shared;
	const uint32_t thread;
	Frame *const stack;
	int8_t *const level_sides;

	/* In bytes: where this thread's value lies within a slot in shared memory. */
	const uint32_t slot_offset = gpf_opaque(thread * sizeof(double));

	uint32_t first_row = 0;
	double *slots = nullptr; /* this thread's */

	const GpfShapPass *pass = nullptr;
	const double *leaf_values = nullptr;
	uint32_t window_start = 0; /* the index of a step */
	uint32_t at = 0;		   /* the next step's place in the window; GPF_WARP if it is outside */

	__device__ void start(const GpfShapStep *step, const GpfShapPass &new_pass,
						  const double *new_leaf_values)
	{
		auto index = uint32_t(step - slice.plan.steps);

		/* The window often holds the start of the next tree, but may be for other points. */
		if (pass != &new_pass || index != window_start + at)
		{
			window_start = index - GPF_WARP;
			at = GPF_WARP;
		}
		pass = &new_pass;
		leaf_values = new_leaf_values;
	}

	__device__ __forceinline__ void move_window()
	{
		window_start += at;
		at = 0;

		const GpfShapStep step =
			slice.plan.steps[min(window_start + thread, slice.plan.n_steps - 1)];
		const GpfShapPass early_pass = *pass; /* so that no division waits for its own load */
		uint32_t lefts = slice.type == GPF_FLOAT32
							 ? rows_going_left<float>(slice, step.node, first_row)
							 : rows_going_left<double>(slice, step.node, first_row);
		PreparedStep &prepared = shared.window[thread];

		__syncthreads();
		prepared.step = {step.share, step.last_is_left ? lefts : ~lefts, step.slot, step.shape};
		prepared.leaves = gpf_shap_leaves(step, leaf_values);
		if (step.shape.prior_side != 0)
			prepared.known = gpf_shap_known(step, early_pass);
		__syncthreads();
	}

	__device__ __forceinline__ GpfShapShape peek()
	{
		GpfShapShape shape = shared.window[min(at, GPF_WARP - 1)].step.shape;

		if (at == GPF_WARP || at + (shape.height > TWIG_HEIGHT ? 1 : shape.n_steps) > GPF_WARP)
		{
			move_window();
			shape = shared.window[0].step.shape;
		}
		return shape;
	}

	__device__ Step next()
	{
		return shared.window[at++].step;
	}

	__device__ void side(const Step &step, Side &side) const
	{
		side = step.rows_to_last & 1U << thread ? GPF_SHAP_LAST : GPF_SHAP_FIRST;
	}

	__device__ GpfShapKnown known(const Step &) const
	{
		return shared.window[at - 1].known;
	}

	__device__ GpfShapLeaves leaves(const Step &) const
	{
		return shared.window[at - 1].leaves;
	}

	/*
	 * No other thread touches the slot, so the order of additions is fixed. In global memory it is
	 * atomic only because that does not wait for the old value to be loaded.
	 */
	__device__ void add(uint32_t slot, double value) const
	{
		if (SHARED_SLOTS)
			gpf_shared<double>(sizeof(Shared) + slot_offset)[slot * GPF_WARP] += value;
		else if (first_row + thread < slice.n_rows)
			atomicAdd(&slots[size_t(slot) * slice.n_rows], value);
	}

	__device__ Frame &frame(uint32_t level) const
	{
		return stack[level];
	}

	__device__ int8_t &sides(uint32_t level) const
	{
		return level_sides[level * GPF_WARP];
	}
};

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

template <bool SHARED_SLOTS, bool SHARED_SIDES>
__global__ void
__launch_bounds__(GPF_WARP, RESIDENT_BLOCKS) walk(Slice slice)
{
	const GpfShapPlan &plan = slice.plan;
	Shared &shared = *gpf_shared<Shared>(0);
	uint32_t n_warps = (slice.n_rows + GPF_WARP - 1) / GPF_WARP;
	auto *stack = reinterpret_cast<Frame *>(slice.stacks + blockIdx.x * slice.stack_bytes);
	double *shared_slots = gpf_shared<double>(sizeof(Shared));
	auto *sides = SHARED_SIDES
					  ? reinterpret_cast<int8_t *>(shared_slots + slice.shared_slots * GPF_WARP)
					  : reinterpret_cast<int8_t *>(stack + plan.n_levels);

	for (uint32_t item; (item = take_item(slice, shared)) < n_warps * plan.n_tasks;)
	{
		const GpfShapTask task = plan.tasks[item / n_warps];
		WarpRows<SHARED_SLOTS> rows = {slice, shared, threadIdx.x, stack, sides + threadIdx.x};

		rows.first_row = item % n_warps * GPF_WARP;

		uint32_t row = rows.first_row + threadIdx.x;
		uint32_t n_slots = row < slice.n_rows ? task.n_slots : 0;

		rows.slots = slice.slots + size_t(task.first_slot) * slice.n_rows + row;
		for (uint32_t slot = 0; slot < n_slots; slot++)
			(SHARED_SLOTS ? shared_slots[slot * GPF_WARP + threadIdx.x]
						  : rows.slots[size_t(slot) * slice.n_rows]) = 0;
		gpf_shap_run_task(plan, task, rows);
		for (uint32_t slot = 0; SHARED_SLOTS && slot < n_slots; slot++)
			rows.slots[size_t(slot) * slice.n_rows] = shared_slots[slot * GPF_WARP + threadIdx.x];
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
		model.type = type;
		model.n_columns = forest.head.inputs.n_columns;

		kernel_name = "contributions";
		gpf_cuda_prepare(reinterpret_cast<const void *>(sum_slots), gpu);
		prepare_walk(host, gpu);
	}

	size_t scratch_bytes(uint32_t n_rows) const override
	{
		uint32_t rows = std::min(n_rows, slice_rows());

		return slots_offset(rows) + rows * row_scratch_bytes();
	}

	void launch(const GpfCudaBatch &batch) const override
	{
		uint32_t n_slices = gpf_divide_up(batch.n_rows, slice_rows());
		uint32_t even_rows = gpf_round_up(gpf_divide_up(batch.n_rows, n_slices), GPF_WARP);
		uint32_t rows = std::min(even_rows, slice_rows());

		for (uint32_t first = 0; first < batch.n_rows; first += rows)
			launch_slice(batch, first, std::min(rows, batch.n_rows - first));
	}

private:
	using Kernel = void (*)(Slice);

	Slice model = {}; /* the part that every slice shares */
	Kernel walk_kernel = nullptr;
	size_t shared_bytes = sizeof(Shared);
	size_t most_blocks = 0;

	void prepare_walk(const GpfShapPlan &host, const GpfGpu &gpu)
	{
		uint32_t n_levels = model.plan.n_levels;
		bool shared_sides = n_levels <= MOST_SHARED_SIDES;
		int resident = 0;

		for (uint32_t i = 0; i < host.n_tasks; i++)
			model.shared_slots = std::max(model.shared_slots, host.tasks[i].n_slots);
		if (!shared_sides || model.shared_slots > MOST_SHARED_SLOTS)
			model.shared_slots = 0;
		shared_bytes += model.shared_slots * sizeof(double) * GPF_WARP;
		model.stack_bytes = n_levels * sizeof(Frame);
		(shared_sides ? shared_bytes : model.stack_bytes) += size_t{n_levels} * GPF_WARP;
		walk_kernel = model.shared_slots > 0 ? walk<true, true>
					  : shared_sides		 ? walk<false, true>
											 : walk<false, false>;

		const auto *kernel = reinterpret_cast<const void *>(walk_kernel);

		gpf_cuda_prepare(kernel, gpu);
		gpf_cuda_check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, GPF_WARP,
																	 shared_bytes),
					   "size a kernel");
		most_blocks =
			std::min(size_t{gpu.multiprocessors} * resident, STACK_BYTES / model.stack_bytes);
		most_blocks = std::max<size_t>(most_blocks, 1);
	}

	size_t row_scratch_bytes() const
	{
		return model.plan.n_slots * sizeof(double);
	}

	/* The most in a slice, whose values the walk indexes with 32 bits. */
	uint32_t slice_rows() const
	{
		size_t rows = std::max<size_t>(SLICE_BYTES / std::max<size_t>(row_scratch_bytes(), 1), 1);

		rows = std::min<size_t>(rows, INT32_MAX / std::max(model.n_columns, 1U));
		return rows < GPF_WARP ? rows : rows / GPF_WARP * GPF_WARP;
	}

	size_t walk_blocks(uint32_t n_rows) const
	{
		size_t items = size_t{gpf_divide_up(n_rows, GPF_WARP)} * model.plan.n_tasks;

		return std::min(items, most_blocks);
	}

	/* Scratch holds the item counter, the blocks' stacks and the slots. */
	size_t slots_offset(uint32_t n_rows) const
	{
		return GPF_CUDA_ALIGNMENT + walk_blocks(n_rows) * model.stack_bytes;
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
		slice.stacks = scratch + GPF_CUDA_ALIGNMENT;
		slice.slots = reinterpret_cast<double *>(scratch + slots_offset(n_rows));
		slice.results = static_cast<double *>(batch.results) + first * slice.plan.n_cells;
		if (slice.plan.n_tasks > 0)
		{
			gpf_cuda_check(cudaMemsetAsync(slice.next_item, 0, sizeof(uint32_t), batch.stream),
						   "start a kernel");
			gpf_cuda_launch(walk_kernel, {uint32_t(walk_blocks(n_rows)), GPF_WARP, shared_bytes},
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
