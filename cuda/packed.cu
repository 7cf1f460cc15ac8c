/*
 * The kernel for the packed layout (packed_layout.h).
 *
 * Keys and trees are both in shared memory, whose bandwidth is the limit: a step is two loads.
 * One stage is walked while the next arrives.
 */
#include "packed_layout.h"
#include "tile.cuh"

namespace
{

using Key = uint16_t;
using Tile = GpfTile<Key>;

struct Arguments
{
	GpfWalk walk;
	GpfNodeFormat format;
	const char *trees;
	const GpfStage *stages;
	const uint32_t *first_stages;
	uint32_t stage_bytes;
};

/* One row's way through one pack. */
template <GpfCases cases>
class Walks
{
public:
	__device__ Walks(const Arguments &a, const Tile &tile) : a(a), tile(tile)
	{
	}

	/* `stage` is an address. */
	__device__ void run(uint32_t stage, GpfPack pack, GpfLeafSink &sink)
	{
		uint64_t words[GPF_PACK_TREES];

		GPF_UNROLLED (i, GPF_PACK_TREES)
		{
			trees[i] = gpf_hidden(stage + int16_t(pack.trees[i] >> 32) * sizeof(uint64_t));
			step(i, uint32_t(pack.trees[i]));
		}
#pragma unroll 1
		for (uint32_t left = pack.blind_steps; left > 1; left--)
			GPF_UNROLLED (i, GPF_PACK_TREES)
				step(i, node(i));
		if (pack.has_tails)
			GPF_UNROLLED (i, GPF_PACK_TREES / 2)
				finish(2 * i, 2 * i + 1);
		GPF_UNROLLED (i, GPF_PACK_TREES)
			words[i] = gpf_load<uint64_t>(stage + (int32_t(int64_t(pack.trees[i]) >> 48) + at[i]) *
													  sizeof(uint64_t));
		sink.take(a.walk, words);
	}

private:
	__device__ uint32_t node(uint32_t i) const
	{
		return gpf_load<uint32_t>(trees[i] + at[i] * sizeof(uint32_t));
	}

	__device__ void step(uint32_t i, uint32_t node)
	{
		at[i] =
			tile.step<cases>(node, [&](uint32_t set)
							 { return gpf_pointer<uint32_t>(trees[i] + set * sizeof(uint32_t)); });
	}

	/* More at once would each wait for the longest; one alone would wait for shared memory. */
	__device__ void finish(uint32_t i, uint32_t j)
	{
		for (;;)
		{
			uint32_t first = node(i);
			uint32_t second = node(j);

			if (!((first | second) & a.format.split_mask))
				return;
			step(i, first);
			step(j, second);
		}
	}

	const Arguments &a;
	const Tile &tile;
	uint32_t trees[GPF_PACK_TREES]; /* addresses */
	uint32_t at[GPF_PACK_TREES];
};

__device__ void
start_stage(const Arguments &a, GpfStager &stager, uint32_t to, uint32_t stage)
{
	stager.start(to, a.trees + a.stages[stage].start, a.stages[stage].bytes);
}

/* The first stage has been started. */
template <GpfCases cases>
__device__ void
walk_stages(const Arguments &a, const Tile &tile, GpfStager &stager, uint32_t stage)
{
	uint32_t end_stage = a.first_stages[a.walk.end_group()];
	uint32_t current = tile.bytes();
	uint32_t other = current + a.stage_bytes;
	GpfLeafSink sink(a.walk);

	stager.finish();
	for (; stage < end_stage; stage++)
	{
		uint32_t n_packs = a.walk.row() < a.walk.n_rows ? a.stages[stage].n_packs : 0;
		uint32_t address = gpf_address(current);
		uint32_t walked = current;

		if (stage + 1 < end_stage)
			start_stage(a, stager, other, stage + 1);
#pragma unroll 1
		for (uint32_t pack = 0; pack < n_packs; pack++)
			Walks<cases>(a, tile).run(address, gpf_load<GpfPack>(address + pack * sizeof(GpfPack)),
									  sink);
		stager.finish();
		current = other;
		other = walked;
	}
}

__global__ void
__launch_bounds__(GPF_LARGEST_TILE) packed_kernel(Arguments a)
{
	uint32_t stage = a.first_stages[a.walk.first_group()];
	Tile tile(a.walk, a.format);

	tile.start_loading();

	GpfStager stager;

	start_stage(a, stager, tile.bytes(), stage);
	switch (tile.finish_loading())
	{
		case GPF_NUMBERS:
			return walk_stages<GPF_NUMBERS>(a, tile, stager, stage);
		case GPF_MISSING_VALUES:
			return walk_stages<GPF_MISSING_VALUES>(a, tile, stager, stage);
		case GPF_CATEGORIES:
			return walk_stages<GPF_CATEGORIES>(a, tile, stager, stage);
	}
}

} // namespace

std::unique_ptr<GpfWalker>
gpf_packed_walker(const GpfWalkerSource &source)
{
	GpfSchedule schedule(source.forest, source.work, GPF_PACK_TREES);
	GpfPackedLayout layout(schedule, source.slots);
	size_t shared_bytes =
		std::min(source.gpu.shared_per_block - GPF_STAGER_BYTES, GPF_LARGEST_STAGE);
	size_t key_bytes = source.slots.count() * sizeof(Key);

	if (2 * layout.largest_pack + GPF_SMALLEST_TILE * key_bytes > shared_bytes ||
		!layout.choose_format())
		return nullptr;

	uint32_t tile_rows = gpf_tile_rows(shared_bytes - 2 * layout.largest_pack, key_bytes);
	Arguments a = {};

	layout.build((shared_bytes - tile_rows * key_bytes) / 2);
	a.format = layout.format;
	a.trees = reinterpret_cast<const char *>(source.program.upload(layout.words));
	a.stages = source.program.upload(layout.stages);
	a.first_stages = source.program.upload(layout.first_stages);
	a.stage_bytes = uint32_t(layout.largest_stage);
	return gpf_walker(source,
					  {"packed", schedule, sizeof(Key), tile_rows, 2 * layout.largest_stage},
					  packed_kernel, a);
}
