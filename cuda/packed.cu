/*
 * The kernel for the packed layout (packed_layout.h).
 *
 * Keys and trees are both in shared memory, whose bandwidth is the limit: a step is two loads.
 * One stage is walked while the next arrives.
 */
#include <algorithm>

#include "packed_layout.h"
#include "walk.cuh"

namespace
{

/* Walks that a thread has under way, so that one waits for shared memory while others run. */
constexpr uint32_t PACK = 4;

struct Arguments
{
	GpfWalk walk;
	GpfPackedFormat format;
	const char *trees;
	const GpfStage *stages;
	const uint32_t *first_stages;
	uint32_t n_slots;
	uint32_t n_numbers;
	uint32_t slot_bytes; /* in shared memory */
	uint32_t stage_bytes;
};

/* What a step must allow for. Each includes those before it, and costs more. */
enum Cases
{
	NUMBERS,
	MISSING_VALUES,
	CATEGORIES
};

/* One row's way through the trees. */
template <Cases cases>
class Walks
{
public:
	__device__ explicit Walks(const Arguments &a)
		: a(a), keys(gpf_address(threadIdx.x * sizeof(uint16_t)))
	{
	}

	__device__ void walk_pack(uint32_t stage, uint32_t first_tree, GpfLeafSink &sink)
	{
		GpfPackedTree header;
		uint32_t leaf_words[PACK];
		uint64_t words[PACK];

		GPF_UNROLLED (i, PACK)
		{
			header = gpf_load<GpfPackedTree>(stage + (first_tree + i) * sizeof(GpfPackedTree));
			trees[i] = stage + header.nodes;
			leaf_words[i] = stage + header.leaf_words;
			step(i, header.root);
		}
#pragma unroll 1
		for (uint32_t left = header.steps / 2; left > 1; left--)
			GPF_UNROLLED (i, PACK)
				step(i, node(i));
		if (header.steps % 2 == 1)
			walk_tails();
		GPF_UNROLLED (i, PACK)
			words[i] = gpf_load<uint64_t>(leaf_words[i] + at[i] * sizeof(uint64_t));
		sink.take(a.walk, words);
	}

private:
	__device__ uint32_t node(uint32_t i) const
	{
		return gpf_load<uint32_t>(trees[i] + at[i] * sizeof(uint32_t));
	}

	__device__ void step(uint32_t i, uint32_t node)
	{
		const GpfPackedFormat &format = a.format;
		uint32_t slot = node & format.slot_mask;
		uint32_t key = gpf_load<uint16_t>(keys + slot * a.slot_bytes);
		uint32_t sum = node + key * format.test_unit;

		if (cases >= CATEGORIES && slot >= a.n_numbers)
			sum = is_member(i, node, key) ? node : node + format.split_mask;
		if (cases >= MISSING_VALUES && key == GPF_SHORT_MISSING)
			sum = node + (node & format.missing_right) * format.missing_carry;
		at[i] = sum >> format.child_shift;
	}

	__device__ bool is_member(uint32_t i, uint32_t node, uint32_t code) const
	{
		uint32_t place = (node & a.format.split_mask) >> a.format.test_shift;

		return gpf_set_has(gpf_pointer<uint32_t>(trees[i] + place * sizeof(uint32_t)), code);
	}

	__device__ void walk_tails()
	{
		GPF_UNROLLED (i, PACK)
			for (uint32_t next = node(i); next & a.format.split_mask; next = node(i))
				step(i, next);
	}

	const Arguments &a;
	const uint32_t keys; /* addresses, like the next */
	uint32_t trees[PACK];
	uint32_t at[PACK];
};

__device__ void
start_stage(const Arguments &a, uint32_t to, uint32_t stage)
{
	gpf_start_staging(to, a.trees + a.stages[stage].start, a.stages[stage].bytes);
}

/* The first stage is already in place. */
template <Cases cases>
__device__ void
walk_stages(const Arguments &a, uint32_t stage, uint32_t end_stage)
{
	Walks<cases> walks(a);
	GpfLeafSink sink(a.walk);
	uint32_t current = a.n_slots * a.slot_bytes;
	uint32_t other = current + a.stage_bytes;

	for (; stage < end_stage; stage++)
	{
		uint32_t n_trees = a.walk.row() < a.walk.n_rows ? a.stages[stage].n_trees : 0;
		uint32_t address = gpf_address(current);
		uint32_t walked = current;

		if (stage + 1 < end_stage)
			start_stage(a, other, stage + 1);
#pragma unroll 1
		for (uint32_t tree = 0; tree < n_trees; tree += PACK)
			walks.walk_pack(address, tree, sink);
		gpf_finish_staging();
		current = other;
		other = walked;
	}
}

__device__ bool
tile_has_missing(const Arguments &a)
{
	bool found = false;

	if (a.walk.row() < a.walk.n_rows)
		for (uint32_t slot = 0; slot < a.n_slots; slot++)
			found |= gpf_shared<uint16_t>(slot * a.slot_bytes)[threadIdx.x] == GPF_SHORT_MISSING;
	return __syncthreads_or(found);
}

__global__ void
__launch_bounds__(GPF_LARGEST_TILE) packed_kernel(Arguments a)
{
	uint32_t stage = a.first_stages[a.walk.first_group()];
	uint32_t end_stage = a.first_stages[a.walk.end_group()];

	gpf_start_staging_keys<uint16_t>(a.walk, a.n_slots);
	start_stage(a, a.n_slots * a.slot_bytes, stage);
	gpf_finish_staging();
	if (a.n_numbers < a.n_slots)
		walk_stages<CATEGORIES>(a, stage, end_stage);
	else if (tile_has_missing(a))
		walk_stages<MISSING_VALUES>(a, stage, end_stage);
	else
		walk_stages<NUMBERS>(a, stage, end_stage);
}

struct PackedWalker : GpfWalker
{
	using GpfWalker::GpfWalker;

	size_t shared_bytes() const
	{
		return key_bytes * tile_rows + 2 * size_t(arguments.stage_bytes);
	}

	void launch(const GpfWalk &walk, dim3 blocks, cudaStream_t stream) const override
	{
		Arguments a = arguments;

		a.walk = walk;
		gpf_cuda_launch(packed_kernel, {blocks, tile_rows, shared_bytes()}, stream, a);
	}

	Arguments arguments = {};
};

} // namespace

std::unique_ptr<GpfWalker>
gpf_packed_walker(const GpfWalkerSource &source)
{
	GpfSlots &slots = source.slots;
	GpfSchedule schedule(source.forest, source.work, PACK);
	GpfPackedLayout layout(schedule, slots, PACK);
	size_t shared_bytes = source.gpu.shared_per_block;
	size_t key_bytes = size_t(slots.count()) * GPF_SHORT_KEYS;

	if (2 * layout.largest_pack + GPF_SMALLEST_TILE * key_bytes > shared_bytes ||
		!layout.choose_format())
		return nullptr;

	auto walker = std::make_unique<PackedWalker>(schedule);
	Arguments &a = walker->arguments;

	walker->key_bytes = key_bytes;
	walker->tile_rows = gpf_tile_rows(shared_bytes - 2 * layout.largest_pack, key_bytes);
	layout.build((shared_bytes - walker->tile_rows * key_bytes) / 2);
	a.format = layout.format;
	a.trees = reinterpret_cast<const char *>(source.program.upload(layout.words));
	a.stages = source.program.upload(layout.stages);
	a.first_stages = source.program.upload(layout.first_stages);
	a.n_slots = slots.count();
	a.n_numbers = slots.n_numbers;
	a.slot_bytes = walker->tile_rows * GPF_SHORT_KEYS;
	a.stage_bytes = uint32_t(layout.largest_stage);
	walker->key_maker = gpf_key_maker(source.program, slots, source.forest.head.n_columns,
									  GPF_SHORT_KEYS, source.gpu);
	walker->resident_blocks = gpf_resident_blocks((const void *) packed_kernel, walker->tile_rows,
												  walker->shared_bytes(), source.gpu);
	source.program.kernel_name = "packed";
	return walker;
}
