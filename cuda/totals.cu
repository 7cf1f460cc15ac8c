/*
 * The kernels that add up vector and linear leaves, and the totals of groups.
 */
#include "totals.cuh"

#include <algorithm>

struct GpfTotals::LeafArguments
{
	Tables tables;
	GpfWalk walk;
	const void *rows;
	double *group_totals;
};

namespace
{

constexpr uint32_t THREADS = 256;
constexpr uint32_t MOST_BLOCKS_IN_Y = 65535;

/*
 * A cell is one of the `width` totals of one row. A block of groups_kernel takes CELLS cells, and
 * loads their totals for GROUPS groups at a time.
 */
constexpr uint32_t CELLS = 32;
constexpr uint32_t GROUPS = 64;

struct GroupArguments
{
	GpfTotals::Tables tables;
	const double *group_totals;
	uint32_t n_cells;
	uint32_t stride; /* in cells */
	double *sums;
};

struct VectorLeaf
{
	static __device__ double value(const GpfTotals::LeafArguments &a, uint32_t leaf, uint32_t,
								   uint32_t sum)
	{
		return a.tables.leaf_values[leaf + sum];
	}
};

template <typename Value>
struct LinearLeaf
{
	static __device__ double value(const GpfTotals::LeafArguments &a, uint32_t leaf, uint32_t row,
								   uint32_t)
	{
		const Value *columns =
			static_cast<const Value *>(a.rows) + size_t(row) * a.tables.n_columns;
		GpfLinearLeaf linear = a.tables.linear_leaves[leaf];
		double result = linear.constant;

		for (uint32_t i = 0; i < linear.n_terms; i++)
		{
			GpfLinearTerm term = a.tables.linear_terms[linear.first_term + i];
			double x = columns[term.column];

			if (x != x)
				return linear.fallback;
			result += term.coefficient * x;
		}
		return result;
	}
};

/* A thread for each cell and group. Neighbours read neighbouring values of one vector. */
template <typename Leaf>
__global__ void
leaves_kernel(GpfTotals::LeafArguments a)
{
	uint32_t cell = blockIdx.x * THREADS + threadIdx.x;
	uint32_t row = cell / a.tables.width;

	if (row >= a.walk.n_rows)
		return;
	for (uint32_t i = blockIdx.y; i < a.walk.n_groups; i += gridDim.y)
	{
		GpfGroup group = a.walk.groups[i];
		const uint32_t *leaves = a.walk.leaves + size_t(group.first_tree) * a.walk.stride + row;
		double total = 0;

#pragma unroll 4
		for (uint32_t tree = 0; tree < group.n_trees; tree++)
			total +=
				Leaf::value(a, leaves[size_t(tree) * a.walk.stride], row, cell % a.tables.width);
		a.group_totals[size_t(i) * a.walk.stride * a.tables.width + cell] = total;
	}
}

/*
 * The additions have a fixed order, so they cannot be shared out, but the loads can: the block
 * gathers totals in shared memory, and its first warp adds them.
 */
__global__ void
groups_kernel(GroupArguments a)
{
	double *gathered = gpf_shared<double>(0) + threadIdx.x % CELLS;
	uint32_t cell = blockIdx.x * CELLS + threadIdx.x % CELLS;
	uint32_t end = a.tables.first_groups[blockIdx.y + 1];
	bool adds = threadIdx.x < CELLS && cell < a.n_cells;
	double total = 0;

	for (uint32_t first = a.tables.first_groups[blockIdx.y]; first < end; first += GROUPS)
	{
		uint32_t count = min(end - first, GROUPS);

		for (uint32_t i = threadIdx.x / CELLS; i < count && cell < a.n_cells; i += THREADS / CELLS)
			__pipeline_memcpy_async(&gathered[i * CELLS],
									&a.group_totals[size_t(first + i) * a.stride + cell],
									sizeof(double));
		gpf_finish_copies_of_block();
		for (uint32_t i = 0; adds && i < count; i++)
			total += gathered[i * CELLS];
		__syncthreads();
	}
	if (adds)
		a.sums[size_t(cell) * a.tables.n_lists + blockIdx.y] = total;
}

/*
 * The same sums, a thread for each cell. With enough cells, other warps hide the latency of loads.
 */
__global__ void
many_cells_kernel(GroupArguments a)
{
	uint32_t cell = blockIdx.x * THREADS + threadIdx.x;
	uint32_t end = a.tables.first_groups[blockIdx.y + 1];
	double total = 0;

	if (cell >= a.n_cells)
		return;
#pragma unroll 4
	for (uint32_t group = a.tables.first_groups[blockIdx.y]; group < end; group++)
		total += a.group_totals[size_t(group) * a.stride + cell];
	a.sums[size_t(cell) * a.tables.n_lists + blockIdx.y] = total;
}

} // namespace

GpfTotals::GpfTotals(const GpfWalkerSource &source, const std::vector<GpfGroup> &groups)
{
	const GpfForest &forest = source.forest;
	GpfProgram &program = source.program;
	std::vector<uint32_t> first_groups;

	for (uint32_t i = 0; i < groups.size(); i++)
		if (groups[i].sum == first_groups.size())
			first_groups.push_back(i);
	tables.n_lists = groups.back().sum;
	tables.width = forest.head.outputs.n_sums / tables.n_lists;
	tables.first_groups = program.upload(first_groups);
	tables.leaf_values = program.upload(forest.leaf_values, forest.n_leaf_values);
	tables.linear_leaves = program.upload(forest.linear_leaves, forest.n_linear_leaves);
	tables.linear_terms = program.upload(forest.linear_terms, forest.n_linear_terms);
	tables.n_columns = forest.head.inputs.n_columns;

	if (forest.head.trees.leaf_kind == GPF_VECTOR_LEAVES)
		leaf_kernel = leaves_kernel<VectorLeaf>;
	else if (forest.head.trees.leaf_kind == GPF_LINEAR_LEAVES)
		leaf_kernel = source.slots.type == GPF_FLOAT32 ? leaves_kernel<LinearLeaf<float>>
													   : leaves_kernel<LinearLeaf<double>>;
	if (leaf_kernel)
		gpf_cuda_prepare((const void *) leaf_kernel, source.gpu);
	gpf_cuda_prepare((const void *) groups_kernel, source.gpu);
	many_cells =
		THREADS * gpf_resident_blocks((const void *) many_cells_kernel, THREADS, 0, source.gpu) / 2;
}

void
GpfTotals::add_leaves(const GpfCudaBatch &batch, const GpfWalk &walk, double *group_totals) const
{
	dim3 blocks(gpf_divide_up(batch.n_rows * tables.width, THREADS),
				std::min(walk.n_groups, MOST_BLOCKS_IN_Y));

	gpf_cuda_launch(leaf_kernel, {blocks, THREADS, 0}, batch.stream,
					{tables, walk, batch.rows, group_totals});
}

void
GpfTotals::add_groups(const GpfCudaBatch &batch, uint32_t stride, const double *group_totals) const
{
	uint32_t n_cells = batch.n_rows * tables.width;
	GroupArguments a = {tables, group_totals, n_cells, stride * tables.width,
						static_cast<double *>(batch.results)};

	if (n_cells >= many_cells)
		gpf_cuda_launch(many_cells_kernel,
						{{gpf_divide_up(n_cells, THREADS), tables.n_lists}, THREADS, 0},
						batch.stream, a);
	else
		gpf_cuda_launch(groups_kernel,
						{{gpf_divide_up(n_cells, CELLS), tables.n_lists},
						 THREADS,
						 sizeof(double) * CELLS * GROUPS},
						batch.stream, a);
}
