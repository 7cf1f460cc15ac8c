/*
 * The kernel for the deep layout (deep_layout.h).
 *
 * A block walks one tree, with its top in shared memory, while the next one's top arrives.
 */
#include "deep_layout.h"
#include "tile.cuh"

namespace
{

using Key = uint32_t;
using Tile = GpfTile<Key>;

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

/* Returns the node that ends the page. */
template <GpfCases cases, typename Page>
__device__ uint32_t
walk_page(const Arguments &a, const Tile &tile, Page page)
{
	uint32_t node = page(0);

	while (node > a.format.split_mask)
		node = page(tile.step<cases>(node, [&](uint32_t set) { return a.category_words + set; }));
	return node;
}

/* Returns the leaf's word. `top` is an address. */
template <GpfCases cases>
__device__ uint64_t
walk_tree(const Arguments &a, const Tile &tile, uint32_t top, const uint32_t *tree)
{
	uint32_t place = 0;
	uint32_t end;

	do
	{
		uint32_t page = gpf_hidden(top + place * sizeof(uint32_t));

		if (place < a.top_pages)
			end = walk_page<cases>(a, tile,
								   [&](uint32_t i)
								   { return gpf_load<uint32_t>(page + i * sizeof(uint32_t)); });
		else
			end = walk_page<cases>(a, tile, [&](uint32_t i) { return __ldg(tree + place + i); });
		place = end / 2;
	} while (end & GPF_DEEP_TO_PAGE);
	if (place < a.top_size)
		return gpf_load<uint64_t>(top + place * sizeof(uint32_t));
	return __ldg(reinterpret_cast<const uint64_t *>(tree + place));
}

__device__ void
start_top(const Arguments &a, GpfStager &stager, uint32_t to, GpfDeepTree tree)
{
	stager.start(to, a.words + tree.start, min(tree.size, a.top_size) * sizeof(uint32_t));
}

/* The first top has been started. */
template <GpfCases cases>
__device__ void
walk_trees(const Arguments &a, const Tile &tile, GpfStager &stager, uint32_t first)
{
	uint32_t end = a.walk.groups[a.walk.end_group()].first_tree;
	uint32_t current = tile.bytes();
	uint32_t other = current + a.top_size * sizeof(uint32_t);
	bool has_row = a.walk.row() < a.walk.n_rows;
	GpfLeafSink sink(a.walk);

	stager.finish();
	for (uint32_t place = first; place < end; place++)
	{
		uint32_t walked = current;
		uint64_t leaf[1] = {};

		if (place + 1 < end)
			start_top(a, stager, other, a.trees[place + 1]);
		if (has_row)
			leaf[0] =
				walk_tree<cases>(a, tile, gpf_address(current), a.words + a.trees[place].start);

		/* The leaf may be on its way from global memory, so wait for that and the block at once. */
		stager.finish();
		if (has_row)
			sink.take(a.walk, leaf);
		current = other;
		other = walked;
	}
}

__global__ void
__launch_bounds__(GPF_LARGEST_TILE) deep_kernel(Arguments a)
{
	uint32_t first = a.walk.groups[a.walk.first_group()].first_tree;
	Tile tile(a.walk, a.format);

	tile.start_loading();

	GpfStager stager;

	start_top(a, stager, tile.bytes(), a.trees[first]);
	switch (tile.finish_loading())
	{
		case GPF_NUMBERS:
			return walk_trees<GPF_NUMBERS>(a, tile, stager, first);
		case GPF_MISSING_VALUES:
			return walk_trees<GPF_MISSING_VALUES>(a, tile, stager, first);
		case GPF_CATEGORIES:
			return walk_trees<GPF_CATEGORIES>(a, tile, stager, first);
	}
}

/*
 * Whole trees are best, if they leave a fair share for rows. Otherwise a word is worth staging if
 * about one row in the tile will come near it.
 */
uint32_t
choose_tile_rows(size_t shared_bytes, size_t key_bytes, size_t largest_tree)
{
	constexpr size_t top_bytes_per_row = 48;
	uint32_t rows = gpf_tile_rows(shared_bytes, key_bytes + 2 * top_bytes_per_row);

	if (2 * largest_tree > shared_bytes)
		return rows;

	uint32_t beside_whole_trees = gpf_tile_rows(shared_bytes - 2 * largest_tree, key_bytes);

	return 3 * beside_whole_trees >= 2 * rows ? beside_whole_trees : rows;
}

} // namespace

std::unique_ptr<GpfWalker>
gpf_deep_walker(const GpfWalkerSource &source)
{
	const GpfForest &forest = source.forest;
	GpfSchedule schedule(forest, source.work, 1);
	GpfDeepLayout layout(schedule, source.slots);
	size_t shared_bytes = source.gpu.shared_per_block - GPF_STAGER_BYTES;
	size_t key_bytes = source.slots.count() * sizeof(Key);

	if (choose_tile_rows(shared_bytes, key_bytes, SIZE_MAX / 2) < GPF_SMALLEST_TILE ||
		!layout.build(shared_bytes))
		return nullptr;

	uint32_t tile_rows = choose_tile_rows(shared_bytes, key_bytes, layout.largest_tree);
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
					  deep_kernel, a);
}
