/*
 * The kernel for the deep layout (deep_layout.h).
 *
 * A block walks one tree's top in shared memory while the next one's arrives. A row that leaves
 * the top has loads from global memory ahead of it, each of which takes as long as several steps.
 * So a thread keeps a window of its last few walks, and moves them all one step before each top:
 * the loads complete meanwhile. Walks leave the window in the order they entered, as sums require.
 */
#include <algorithm>

#include "deep_layout.h"
#include "walk.cuh"

namespace
{

constexpr uint32_t WINDOW = 4;

struct Arguments
{
	GpfWalk walk;
	const void *nodes;
	const GpfDeepTree *trees;
	const uint32_t *category_words;
	uint32_t n_slots;
	uint32_t slot_mask;
	uint32_t first_code; /* times GPF_DEEP_SLOT_UNIT, like the mask */
	uint32_t slot_step;	 /* bytes of shared memory, over GPF_DEEP_SLOT_UNIT */
	uint32_t pair_shift;
	uint32_t top_bytes;
};

/* The low half and the high half of a node. */
struct alignas(8) Node
{
	uint32_t test;
	uint32_t link;
};

/* One row's last few walks, the oldest first. */
template <bool has_categories>
class Window
{
public:
	__device__ explicit Window(const Arguments &a)
		: a(a), keys(gpf_address(threadIdx.x * sizeof(float)))
	{
	}

	/* Returns a leaf, or the first split whose children are not in the top. */
	__device__ Node walk_top(uint32_t top, uint32_t top_pairs) const
	{
		uint32_t lowest_link = -top_pairs << a.pair_shift;
		Node node = gpf_load<Node>(top);

		while (node.link >= lowest_link)
			node = gpf_load<Node>(child<sizeof(Node)>(top, node, key_of(node)));
		return node;
	}

	/* No load from global memory is waited for, and none starts until the last have been used. */
	__device__ void step()
	{
		uint32_t children[WINDOW];

		GPF_UNROLLED (i, WINDOW)
			children[i] = child<1>(roots[i], nodes[i], is_split(i) ? key_of(nodes[i]) : NAN);
		GPF_UNROLLED (i, WINDOW)
			if (is_split(i))
				nodes[i] = static_cast<const Node *>(a.nodes)[children[i]];
	}

	/* Finishes the oldest walk and returns its leaf, to make room for a new one. */
	__device__ uint64_t replace(uint32_t root, Node node)
	{
		while (is_split(0))
			step();

		Node leaf = nodes[0];

		GPF_UNROLLED (i, WINDOW - 1)
		{
			nodes[i] = nodes[i + 1];
			roots[i] = roots[i + 1];
		}
		nodes[WINDOW - 1] = node;
		roots[WINDOW - 1] = root;
		return uint64_t(leaf.link) << 32 | leaf.test;
	}

private:
	__device__ bool is_split(uint32_t i) const
	{
		return nodes[i].link >= GPF_DEEP_LOWEST_LINK;
	}

	__device__ float key_of(Node split) const
	{
		return gpf_load<float>(keys + (split.link & a.slot_mask) * a.slot_step);
	}

	/* Where the child is, if the root is at `root` and nodes are `unit` apart. */
	template <uint32_t unit>
	__device__ uint32_t child(uint32_t root, Node split, float key) const
	{
		auto minus_next_pair = uint32_t(int32_t(split.link) >> a.pair_shift);
		bool right = key > __uint_as_float(split.test);

		if (has_categories && (split.link & a.slot_mask) >= a.first_code && key == key)
			right = !gpf_set_has(a.category_words + split.test, uint32_t(key));
		right |= (key != key) & bool(split.link & GPF_DEEP_MISSING_RIGHT);
		return root - (right ? unit : 2 * unit) - minus_next_pair * 2 * unit;
	}

	const Arguments &a;
	const uint32_t keys; /* an address */
	Node nodes[WINDOW] = {};
	uint32_t roots[WINDOW] = {};
};

__device__ void
start_top(const Arguments &a, uint32_t to, GpfDeepTree tree)
{
	gpf_start_staging(to, static_cast<const Node *>(a.nodes) + 2 * size_t(tree.first_pair),
					  tree.top_pairs * GPF_DEEP_PAIR_BYTES);
}

template <bool has_categories>
__global__ void
__launch_bounds__(GPF_LARGEST_TILE) deep_kernel(Arguments a)
{
	uint32_t first = a.walk.groups[a.walk.first_group()].first_tree;
	uint32_t end = a.walk.groups[a.walk.end_group()].first_tree;
	uint32_t current = a.n_slots * GPF_DEEP_SLOT_UNIT * a.slot_step;
	uint32_t other = current + a.top_bytes;
	GpfDeepTree next = a.trees[first];
	GpfLeafSink sink(a.walk);
	Window<has_categories> window(a);

	gpf_start_staging_keys<float>(a.walk, a.n_slots);
	start_top(a, current, next);
#pragma unroll 1
	for (uint32_t place = first; place < end + WINDOW; place++)
	{
		GpfDeepTree tree = next;
		uint32_t top = current;

		next = a.trees[min(place + 1, end - 1)];
		gpf_finish_staging();
		if (place + 1 < end)
			start_top(a, other, next);
		current = other;
		other = top;
		if (a.walk.row() >= a.walk.n_rows)
			continue;
		window.step();

		Node node = place < end ? window.walk_top(gpf_address(top), tree.top_pairs) : Node{};
		uint64_t leaf[] = {window.replace(2 * tree.first_pair, node)};

		if (place >= first + WINDOW)
			sink.take(a.walk, leaf);
	}
}

struct DeepWalker : GpfWalker
{
	using GpfWalker::GpfWalker;

	size_t shared_bytes() const
	{
		return key_bytes * tile_rows + 2 * size_t(arguments.top_bytes);
	}

	void launch(const GpfWalk &walk, dim3 blocks, cudaStream_t stream) const override
	{
		Arguments a = arguments;

		a.walk = walk;
		gpf_cuda_launch(kernel, {blocks, tile_rows, shared_bytes()}, stream, a);
	}

	Arguments arguments = {};
	void (*kernel)(Arguments) = nullptr;
};

} // namespace

std::unique_ptr<GpfWalker>
gpf_deep_walker(const GpfWalkerSource &source)
{
	const GpfForest &forest = source.forest;
	GpfSlots &slots = source.slots;
	GpfSchedule schedule(forest, source.work, 1);
	GpfDeepLayout layout(schedule, slots);
	size_t shared_bytes = source.gpu.shared_per_block;
	size_t key_bytes = size_t(slots.count()) * GPF_FLOAT_KEYS;

	/* A pair is worth staging if about one row in two tiles will come to it. */
	size_t top_bytes_per_row = 2 * GPF_DEEP_PAIR_BYTES;
	uint32_t tile_rows = gpf_tile_rows(shared_bytes, key_bytes + 2 * top_bytes_per_row);

	if (tile_rows < GPF_SMALLEST_TILE || !layout.choose_format())
		return nullptr;

	auto top_pairs = std::min(layout.most_pairs, 2 * tile_rows);
	auto walker = std::make_unique<DeepWalker>(schedule);
	Arguments &a = walker->arguments;

	layout.build(top_pairs);
	a.nodes = source.program.upload(layout.nodes);
	a.trees = source.program.upload(layout.trees);
	a.category_words = source.program.upload(forest.category_words, forest.n_category_words);
	a.n_slots = slots.count();
	a.slot_mask = (1U << layout.pair_shift) - GPF_DEEP_SLOT_UNIT;
	a.first_code = slots.n_numbers * GPF_DEEP_SLOT_UNIT;
	a.slot_step = tile_rows * GPF_FLOAT_KEYS / GPF_DEEP_SLOT_UNIT;
	a.pair_shift = layout.pair_shift;
	a.top_bytes = top_pairs * GPF_DEEP_PAIR_BYTES;
	walker->kernel = slots.n_numbers < slots.count() ? deep_kernel<true> : deep_kernel<false>;
	walker->key_bytes = key_bytes;
	walker->tile_rows = tile_rows;
	walker->key_maker =
		gpf_key_maker(source.program, slots, forest.head.n_columns, GPF_FLOAT_KEYS, source.gpu);
	walker->resident_blocks = gpf_resident_blocks((const void *) walker->kernel, tile_rows,
												  walker->shared_bytes(), source.gpu);
	source.program.kernel_name = "deep";
	return walker;
}
