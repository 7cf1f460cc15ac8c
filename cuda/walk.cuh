/*
 * What the three kernels that walk trees have in common.
 *
 * A team of threads takes a tile of rows, one to a thread, through a range of groups of trees
 * (schedule.h). Usually a block is one team, and its range is the whole forest. If the batch is too
 * small to fill the GPU, several blocks take the same tile, each with a part of the forest. If a
 * tile is too small to keep a multiprocessor busy, so do several teams of one block. The groups'
 * totals are then added afterwards (totals.cuh), in the order that a single team would use.
 */
#ifndef GPF_WALK_CUH
#define GPF_WALK_CUH

#include "keys.cuh"
#include "schedule.h"
#include "staging.cuh"

/*
 * The arguments that all three take. blockIdx.x chooses the tile, and blockIdx.y and threadIdx.y
 * the range of groups.
 */
struct GpfWalk
{
	const void *input; /* keys, or the rows themselves for the plain kernel */
	uint32_t n_rows;
	uint32_t stride; /* n_rows, rounded up to whole strips */

	const GpfGroup *groups;
	uint32_t n_groups;
	uint32_t range_groups; /* in each of the first `short_ranges`; the others have one more */
	uint32_t short_ranges;

	/* Exactly one of the three outputs is set. */
	double *sums;		  /* [row][sum] */
	double *group_totals; /* [group][stride] */
	uint32_t *leaves;	  /* each leaf's word, at row * leaf_row_step + tree * leaf_tree_step */
	uint32_t n_sums;
	uint32_t leaf_row_step;
	uint32_t leaf_tree_step;

	__device__ uint32_t row() const
	{
		return blockIdx.x * blockDim.x + threadIdx.x;
	}

	__device__ uint32_t first_group() const
	{
		return start_of_range(blockIdx.y * blockDim.y + threadIdx.y);
	}

	__device__ uint32_t end_group() const
	{
		return start_of_range(blockIdx.y * blockDim.y + threadIdx.y + 1);
	}

	/*
	 * No range is empty. The longer ones come last, since the forest's last group tends to be
	 * short.
	 */
	__device__ uint32_t start_of_range(uint32_t range) const
	{
		return range * range_groups + max(range, short_ranges) - short_ranges;
	}
};

/* A forest laid out for one of the kernels, with what is needed to launch that. */
struct GpfWalker
{
	virtual ~GpfWalker() = default;

	virtual void launch(const GpfWalk &walk, dim3 blocks, uint32_t rows_per_block,
						cudaStream_t stream) const = 0;

	std::vector<GpfGroup> groups;
	std::unique_ptr<GpfKeyMaker> key_maker;
	size_t key_bytes = 0;			/* of one row */
	uint32_t tile_rows = 0;			/* the most rows that a block can take */
	uint32_t strip_rows = GPF_WARP; /* a block's rows are a multiple of this */
	uint32_t teams = 1;
	uint32_t resident_blocks = 0; /* how many the GPU runs at once */
};

/* What a walker is made from. */
struct GpfWalkerSource
{
	GpfProgram &program; /* owns what is uploaded */
	const GpfForest &forest;
	GpfWork work;
	GpfSlots &slots;
	const GpfGpu &gpu;
};

/* Fastest first. The first two return NULL, having uploaded nothing, if the forest does not fit. */
std::unique_ptr<GpfWalker> gpf_packed_walker(const GpfWalkerSource &source);
std::unique_ptr<GpfWalker> gpf_deep_walker(const GpfWalkerSource &source);
std::unique_ptr<GpfWalker> gpf_plain_walker(const GpfWalkerSource &source);

/* How a kernel's blocks are shaped for one forest. */
struct GpfWalkerPlan
{
	const char *name;
	const GpfSchedule &schedule;
	size_t key_size; /* 0 if the kernel reads rows */
	uint32_t tile_rows;
	size_t tree_bytes; /* of shared memory, for each team */
	uint32_t teams = 1;
};

/* Makes a walker for this kernel. Each launch passes it `arguments`, with their `walk` replaced. */
template <typename Arguments>
std::unique_ptr<GpfWalker>
gpf_walker(const GpfWalkerSource &source, const GpfWalkerPlan &plan, void (*kernel)(Arguments),
		   const Arguments &arguments)
{
	struct Walker : GpfWalker
	{
		void launch(const GpfWalk &walk, dim3 blocks, uint32_t rows_per_block,
					cudaStream_t stream) const override
		{
			Arguments a = arguments;

			a.walk = walk;
			gpf_cuda_launch(kernel, {blocks, {rows_per_block, teams}, shared_bytes(rows_per_block)},
							stream, a);
		}

		size_t shared_bytes(uint32_t n_rows) const
		{
			return key_bytes * n_rows + tree_bytes * teams;
		}

		void (*kernel)(Arguments);
		Arguments arguments;
		size_t tree_bytes;
	};
	auto walker = std::make_unique<Walker>();

	walker->kernel = kernel;
	walker->arguments = arguments;
	walker->tree_bytes = plan.tree_bytes;
	walker->groups = plan.schedule.groups;
	walker->key_bytes = plan.key_size * source.slots.count();
	walker->tile_rows = plan.tile_rows;
	walker->teams = plan.teams;
	walker->resident_blocks =
		gpf_resident_blocks((const void *) kernel, plan.tile_rows * plan.teams,
							walker->shared_bytes(plan.tile_rows), source.gpu);
	if (plan.key_size > 0)
	{
		walker->strip_rows = uint32_t(GPF_LINE_BYTES / plan.key_size);
		walker->key_maker =
			gpf_key_maker(source.program, source.slots,
						  gpf_row_bytes(&source.forest.head.inputs, source.slots.type),
						  plan.key_size, source.gpu);
	}
	source.program.kernel_name = plan.name;
	return walker;
}

/* The set is laid out as in GpfForest.category_words. */
__device__ inline bool
gpf_set_has(const uint32_t *set, uint32_t code)
{
	return code / 32 < set[0] && (set[1 + code / 32] >> (code % 32) & 1);
}

/* Takes one row's leaves, in the schedule's order, and writes the walk's output. */
class GpfLeafSink
{
public:
	__device__ GpfLeafSink(const GpfWalk &walk)
		: group(walk.first_group()), tree(walk.groups[group].first_tree),
		  end_tree(walk.groups[group + 1].first_tree)
	{
	}

	/* The trees must be of one group. */
	template <uint32_t count>
	__device__ void take(const GpfWalk &walk, const uint64_t (&words)[count])
	{
		if (walk.leaves)
			write_leaves(walk, words);
		else
			GPF_UNROLLED (i, count)
				group_total += __longlong_as_double(words[i]);
		tree += count;
		if (tree == end_tree)
			end_group(walk);
	}

private:
	template <uint32_t count>
	__device__ void write_leaves(const GpfWalk &walk, const uint64_t (&words)[count]) const
	{
		uint32_t padding = walk.groups[group].first_tree + walk.groups[group].n_trees;
		uint32_t *leaves = walk.leaves + size_t(walk.row()) * walk.leaf_row_step;

		GPF_UNROLLED (i, count)
			if (tree + i < padding)
				leaves[size_t(tree + i) * walk.leaf_tree_step] = uint32_t(words[i]);
	}

	__device__ void end_group(const GpfWalk &walk)
	{
		uint32_t sum = walk.groups[group].sum;

		if (walk.group_totals)
			walk.group_totals[size_t(group) * walk.stride + walk.row()] = group_total;
		total += group_total;
		group_total = 0;
		group++;
		if (walk.sums && walk.groups[group].sum != sum)
		{
			walk.sums[size_t(walk.row()) * walk.n_sums + sum] = total;
			total = 0;
		}
		if (group < walk.n_groups)
			end_tree = walk.groups[group + 1].first_tree;
	}

	uint32_t group;
	uint32_t tree;
	uint32_t end_tree;
	double group_total = 0;
	double total = 0;
};

#endif
