/*
 * The kernel for the deep layout (deep_layout.h).
 *
 * A block walks one tree, with its top in shared memory, while the next one's top arrives.
 */
#include "deep_layout.h"
#include "tile.cuh"

namespace
{

struct Arguments
{
	GpfWalk walk;
	GpfNodeFormat format;
	const uint32_t *words;
	const GpfDeepTree *trees;
	const uint32_t *category_words;
	uint32_t top_size;	/* in words */
	uint32_t top_pages; /* a page that starts below this is wholly in the top */
};

template <uint32_t cases, typename Tile>
__device__ uint32_t
step(const Arguments &a, const Tile &tile, uint32_t split)
{
	auto set_word = [&](uint32_t place, uint32_t index, bool is_asked)
	{
		const uint32_t *set = a.category_words + place;

		return is_asked && index < set[0] ? set[1 + index] : 0;
	};

	return tile.template step<cases>(split, set_word);
}

/* Walks within the top, which is at this shared address. Returns the exit that leads out of it. */
template <uint32_t cases, typename Tile>
__device__ uint32_t
walk_top(const Arguments &a, const Tile &tile, uint32_t top)
{
	uint32_t node = GPF_DEEP_TO_PAGE;

	do
	{
		uint32_t page = gpf_opaque(top + node / 2 * sizeof(uint32_t));

		node = gpf_load<uint32_t>(page);
		while (node > a.format.split_mask)
			node = gpf_load<uint32_t>(page + step<cases>(a, tile, node) * sizeof(uint32_t));
	} while (node & GPF_DEEP_TO_PAGE && node / 2 < a.top_pages);
	return node;
}

/*
 * Walks on in global memory, and returns the exit to a leaf word. Loads are slow here, so splits
 * and exits share one loop: no thread of a warp idles while others finish their pages.
 */
template <uint32_t cases, typename Tile>
__device__ uint32_t
walk_rest(const Arguments &a, const Tile &tile, const uint32_t *tree, uint32_t node)
{
	uint32_t page = 0;

	while (node > a.format.split_mask || node & GPF_DEEP_TO_PAGE)
	{
		bool is_split = node > a.format.split_mask;

		page = is_split ? page : node / 2;
		node = __ldg(tree + (page + (is_split ? step<cases>(a, tile, node) : 0)));
	}
	return node;
}

/* Returns the leaf's word. */
template <uint32_t cases, typename Tile>
__device__ uint64_t
walk_tree(const Arguments &a, const Tile &tile, uint32_t top, uint32_t place)
{
	uint32_t exit = walk_top<cases>(a, tile, top);

	if (exit & GPF_DEEP_TO_PAGE || exit / 2 >= a.top_size)
	{
		const uint32_t *tree = a.words + a.trees[place].start;

		return __ldg(
			reinterpret_cast<const uint64_t *>(tree + walk_rest<cases>(a, tile, tree, exit) / 2));
	}
	return gpf_load<uint64_t>(top + exit * (sizeof(uint32_t) / 2));
}

__device__ GpfSpan
top_of(const Arguments &a, uint32_t place)
{
	GpfDeepTree tree = a.trees[place];

	return {a.words + tree.start, min(tree.size, a.top_size) * uint32_t(sizeof(uint32_t))};
}

/* The caller has started copying the top of tree `first`. */
template <uint32_t cases, typename Tile>
__device__ void
walk_trees(const Arguments &a, const Tile &tile, GpfStager &stager, uint32_t first)
{
	uint32_t end = a.walk.groups[a.walk.end_group()].first_tree;
	uint32_t current = tile.bytes();
	uint32_t other = current + a.top_size * sizeof(uint32_t);
	bool has_row = a.walk.row() < a.walk.n_rows;
	GpfLeafSink sink(a.walk);
	uint64_t leaf[1] = {};

	for (uint32_t place = first; place < end; place++)
	{
		uint32_t walked = current;

		if (place + 1 < end)
			stager.advance(other, [&] { return top_of(a, place + 1); });
		else
			stager.finish();

		/* A leaf is taken a turn late, so that its load from global memory overlaps that wait. */
		if (has_row && place > first)
			sink.take(a.walk, leaf);
		if (has_row)
			leaf[0] = walk_tree<cases>(a, tile, gpf_address(current), place);
		current = other;
		other = walked;
	}
	if (has_row)
		sink.take(a.walk, leaf);
}

template <typename Key>
__global__ void
__launch_bounds__(GPF_LARGEST_TILE, 1) deep_kernel(Arguments a)
{
	uint32_t first = a.walk.groups[a.walk.first_group()].first_tree;
	GpfTile<Key> tile(a.walk, a.format);

	tile.start_loading();

	GpfStager stager;

	stager.start(tile.bytes(), top_of(a, first));
	tile.finish_loading([&](auto cases)
						{ walk_trees<decltype(cases)::value>(a, tile, stager, first); });
}

/*
 * Shared memory holds the tile's keys and two tops. Whole trees are best, unless they would cost
 * the tile more than a third of its rows. Otherwise each top gets 48 bytes for each row, since a
 * node is worth copying only if about one row of the tile will come near it.
 */
template <typename Key>
uint32_t
choose_tile_rows(size_t shared_bytes, size_t key_bytes, size_t largest_tree)
{
	constexpr size_t top_bytes_per_row = 48;
	uint32_t rows = gpf_tile_rows<Key>(shared_bytes, key_bytes + 2 * top_bytes_per_row);

	if (2 * largest_tree > shared_bytes)
		return rows;

	uint32_t beside_whole_trees = gpf_tile_rows<Key>(shared_bytes - 2 * largest_tree, key_bytes);

	return 3 * beside_whole_trees >= 2 * rows ? beside_whole_trees : rows;
}

template <typename Key>
std::unique_ptr<GpfWalker>
deep_walker(const GpfWalkerSource &source)
{
	const GpfForest &forest = source.forest;
	GpfSchedule schedule(forest, source.work, 1);
	GpfDeepLayout layout(schedule, source.slots);
	size_t shared_bytes = source.gpu.shared_per_block - GPF_STAGER_BYTES;
	size_t key_bytes = source.slots.count() * sizeof(Key);

	if (choose_tile_rows<Key>(shared_bytes, key_bytes, SIZE_MAX / 2) < GPF_SMALLEST_TILE ||
		!layout.build(shared_bytes))
		return nullptr;

	uint32_t tile_rows = choose_tile_rows<Key>(shared_bytes, key_bytes, layout.largest_tree);
	size_t room = (shared_bytes - tile_rows * key_bytes) / 2 / GPF_STAGING_UNIT * GPF_STAGING_UNIT;
	size_t top_bytes = std::min(layout.largest_tree, room);
	Arguments a = {};

	a.format = layout.format;
	a.words = source.program.upload(layout.words);
	a.trees = source.program.upload(layout.trees);
	a.category_words = source.program.upload(forest.category_words, forest.n_category_words);
	a.top_size = uint32_t(top_bytes / sizeof(uint32_t));
	a.top_pages = a.top_size - (top_bytes < layout.largest_tree ? layout.page_limit : 0);
	return gpf_walker(source, {"deep", schedule, sizeof(Key), tile_rows, 2 * top_bytes},
					  deep_kernel<Key>, a);
}

} // namespace

std::unique_ptr<GpfWalker>
gpf_deep_walker(const GpfWalkerSource &source)
{
	source.slots.rank();
	return source.slots.highest_key() < GPF_MISSING_KEY<uint16_t> ? deep_walker<uint16_t>(source)
																  : deep_walker<uint32_t>(source);
}
