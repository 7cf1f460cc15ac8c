/*
 * The kernel for the packed layout (packed_layout.h).
 *
 * Keys and trees are both in shared memory, whose bandwidth is the limit: a step loads a node and a
 * key. Each team has two buffers, and walks the stage in one while the next is copied to the other.
 */
#include "packed_layout.h"
#include "tile.cuh"

namespace
{

/* With four walks each, this many threads keep shared memory busy. */
constexpr uint32_t ENOUGH_THREADS = 512;

struct Arguments
{
	GpfWalk walk;
	GpfNodeFormat format;
	const char *trees;
	const GpfStage *stages;
	const uint32_t *first_stages;
	uint32_t stage_bytes;
	bool has_float_leaves;
};

/* Takes one row through the trees of one pack. */
template <uint32_t cases, typename Tile>
class Walks
{
public:
	__device__ Walks(const Arguments &a, const Tile &tile) : a(a), tile(tile)
	{
	}

	/* `stage` is the shared address of the pack's stage. */
	__device__ void run(uint32_t stage, GpfPack pack, GpfLeafSink &sink)
	{
		uint64_t words[GPF_PACK_TREES];

		GPF_UNROLLED (i, GPF_PACK_TREES)
		{
			trees[i] = gpf_opaque(stage + int16_t(pack.trees[i] >> 32) * sizeof(uint64_t));
			step(i, uint32_t(pack.trees[i]));
		}
#pragma unroll 1
		for (uint32_t left = pack.unchecked_steps; left > 1; left--)
			GPF_UNROLLED (i, GPF_PACK_TREES)
				step(i, node(i));
		if (pack.has_longer_paths)
			GPF_UNROLLED (i, GPF_PACK_TREES / 2)
				finish(2 * i, 2 * i + 1);
		if (a.has_float_leaves)
			GPF_UNROLLED (i, GPF_PACK_TREES)
				words[i] = __double_as_longlong(leaf<float>(stage, pack, i));
		else
			GPF_UNROLLED (i, GPF_PACK_TREES)
				words[i] = leaf<uint64_t>(stage, pack, i);
		sink.take(a.walk, words);
	}

private:
	__device__ uint32_t node(uint32_t i) const
	{
		return gpf_load<uint32_t>(trees[i] + at[i] * sizeof(uint32_t));
	}

	template <typename Leaf>
	__device__ Leaf leaf(uint32_t stage, const GpfPack &pack, uint32_t i) const
	{
		int32_t origin = int32_t(pack.trees[i] >> 32) >> 16;

		return gpf_load<Leaf>(stage + origin * sizeof(uint64_t) + at[i] * sizeof(Leaf));
	}

	__device__ void step(uint32_t i, uint32_t node)
	{
		auto set_word = [&](uint32_t place, uint32_t index, bool is_asked)
		{
			uint32_t address = trees[i] + (place + index) * sizeof(uint32_t);
			uint32_t word = address; /* any value will do, and this takes no instruction */

			gpf_load_if(is_asked, address, word);
			return word;
		};

		at[i] = tile.template step<cases>(node, set_word);
	}

	/*
	 * Steps two walks until both are at leaves. With four, all would wait for the longest; with
	 * one, there would be no other load to overlap.
	 */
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
	uint32_t trees[GPF_PACK_TREES]; /* the address of each tree's nodes */
	uint32_t at[GPF_PACK_TREES];	/* the index of the node that each walk is at */
};

__device__ GpfSpan
span_of(const Arguments &a, uint32_t stage)
{
	return {a.trees + a.stages[stage].start, a.stages[stage].bytes};
}

/* The caller has started copying the first stage, to the buffer at offset `current`. */
template <uint32_t cases, typename Tile>
__device__ void
walk_stages(const Arguments &a, const Tile &tile, GpfStager &stager, uint32_t current,
			uint32_t stage)
{
	uint32_t end_stage = a.first_stages[a.walk.end_group()];
	uint32_t other = current + a.stage_bytes;
	GpfLeafSink sink(a.walk);

	for (; stage < end_stage; stage++)
	{
		uint32_t n_packs = a.walk.row() < a.walk.n_rows ? a.stages[stage].n_packs : 0;
		uint32_t address = gpf_address(current);
		uint32_t walked = current;

		if (stage + 1 < end_stage)
			stager.advance(other, [&] { return span_of(a, stage + 1); });
		else
			stager.finish();
#pragma unroll 1
		for (uint32_t pack = 0; pack < n_packs; pack++)
			Walks<cases, Tile>(a, tile).run(
				address, gpf_load<GpfPack>(address + pack * sizeof(GpfPack)), sink);
		current = other;
		other = walked;
	}
}

template <typename Key>
__global__ void
__launch_bounds__(GPF_LARGEST_TILE) packed_kernel(Arguments a)
{
	GpfTile<Key> tile(a.walk, a.format);
	uint32_t stage = a.first_stages[a.walk.first_group()];
	uint32_t buffers = tile.bytes() + threadIdx.y * 2 * a.stage_bytes;

	tile.start_loading();

	GpfStager stager;

	stager.start(buffers, span_of(a, stage));
	tile.finish_loading([&](auto cases)
						{ walk_stages<decltype(cases)::value>(a, tile, stager, buffers, stage); });
}

/* The layout for one size of key, and how many rows and teams then fit in a block. */
template <typename Key>
class Candidate
{
public:
	Candidate(const GpfWalkerSource &source, const GpfSchedule &schedule)
		: source(source), schedule(schedule), layout(schedule, source.slots),
		  shared_bytes(std::min(source.gpu.shared_per_block - GPF_STAGER_BYTES, GPF_LARGEST_STAGE)),
		  key_bytes(source.slots.count() * sizeof(Key))
	{
		if (rows_beside(1) >= GPF_SMALLEST_TILE && layout.choose_format() &&
			source.slots.highest_key() < GPF_MISSING_KEY<Key>)
			most_rows = rows_beside(1);
	}

	std::unique_ptr<GpfWalker> build()
	{
		uint32_t teams = choose_teams();
		uint32_t rows = rows_beside(teams);
		Arguments a = {};

		layout.build((shared_bytes - rows * key_bytes) / (2 * teams));
		a.format = layout.format;
		a.trees = reinterpret_cast<const char *>(source.program.upload(layout.words));
		a.stages = source.program.upload(layout.stages);
		a.first_stages = source.program.upload(layout.first_stages);
		a.has_float_leaves = layout.has_float_leaves;
		a.stage_bytes = uint32_t(layout.largest_stage);
		return gpf_walker(source,
						  {"packed", schedule, sizeof(Key), rows, 2 * layout.largest_stage, teams},
						  packed_kernel<Key>, a);
	}

	bool has_room_for_trees() const
	{
		return 2 * layout.largest_pack < shared_bytes;
	}

	uint32_t most_rows = 0; /* in a tile; 0 if the forest does not fit */

private:
	/* How many rows fit beside the two buffers of each team. */
	uint32_t rows_beside(uint32_t teams) const
	{
		size_t room = shared_bytes - std::min(shared_bytes, 2 * teams * layout.largest_pack);

		return gpf_tile_rows<Key>(std::min(room, GPF_LARGEST_TILE / teams * key_bytes), key_bytes);
	}

	/*
	 * A small tile gets more teams, to make up the threads. But their buffers take room from the
	 * rows, and every tile copies the whole forest, so at least two thirds of the rows must stay.
	 */
	uint32_t choose_teams() const
	{
		uint32_t best = 1;

		for (uint32_t teams = 2; teams <= std::min(GPF_MOST_TEAMS, schedule.n_groups()); teams++)
			if (most_rows <= ENOUGH_THREADS && 3 * rows_beside(teams) >= 2 * most_rows)
				best = teams;
		return best;
	}

	const GpfWalkerSource &source;
	const GpfSchedule &schedule;
	GpfPackedLayout layout;
	const size_t shared_bytes;
	const size_t key_bytes;
};

} // namespace

std::unique_ptr<GpfWalker>
gpf_packed_walker(const GpfWalkerSource &source)
{
	GpfSchedule schedule(source.forest, source.work, GPF_PACK_TREES);
	Candidate<uint16_t> two_bytes(source, schedule);

	/*
	 * If rows are so wide that few fit, try one-byte keys. Most columns of such a model have few
	 * enough thresholds, and the others are cut into several slots.
	 */
	if (two_bytes.most_rows <= ENOUGH_THREADS && two_bytes.has_room_for_trees())
	{
		GpfSlots slots = source.slots;
		GpfWalkerSource narrowed = {source.program, source.forest, source.work, slots, source.gpu};

		slots.rank();
		slots.limit_thresholds(GPF_MISSING_KEY<uint8_t> - 1);

		Candidate<uint8_t> one_byte(narrowed, schedule);

		if (one_byte.most_rows > two_bytes.most_rows)
			return one_byte.build();
	}
	return two_bytes.most_rows > 0 ? two_bytes.build() : nullptr;
}
