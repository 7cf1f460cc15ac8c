/*
 * The kernel that takes any forest: it walks the Forest's own nodes, and reads the rows where they
 * lie. It is for rows too wide for shared memory, and for what overflows the other layouts.
 */
#include "walk.cuh"

namespace
{

constexpr uint32_t TILE_ROWS = 128;

struct alignas(16) Node
{
	uint64_t word; /* a threshold, the place of a set, or a leaf's word */
	uint32_t left; /* as in GpfNode, but from the start of all nodes */
	uint32_t test;
};

struct Arguments
{
	GpfWalk walk;
	const Node *nodes;
	const uint32_t *roots;
	const uint32_t *category_words;
	uint32_t n_columns;
};

/* As gpf_goes_left(). */
__device__ bool
goes_left(const Arguments &a, const Node &split, double x)
{
	if (x != x)
		return split.test & GPF_MISSING_LEFT;
	if (split.test & GPF_CATEGORICAL)
	{
		bool is_code = split.test & GPF_ABOVE_MINUS_ONE ? x > -1 : x >= 0;

		return is_code && x < 0x1p32 && gpf_set_has(a.category_words + split.word, uint32_t(x));
	}
	if ((split.test & GPF_ZERO_IS_MISSING) && fabs(x) <= GPF_ZERO_LIMIT)
		return split.test & GPF_MISSING_LEFT;
	return x <= __longlong_as_double(split.word);
}

template <typename Value>
__global__ void
plain_kernel(Arguments a)
{
	if (a.walk.row() >= a.walk.n_rows)
		return;

	const Value *row =
		static_cast<const Value *>(a.walk.input) + size_t(a.walk.row()) * a.n_columns;
	uint32_t end = a.walk.groups[a.walk.end_group()].first_tree;
	GpfLeafSink sink(a.walk);

	for (uint32_t place = a.walk.groups[a.walk.first_group()].first_tree; place < end; place++)
	{
		Node node = a.nodes[a.roots[place]];

		while (node.left != 0)
			node = a.nodes[node.left + !goes_left(a, node, row[node.test >> GPF_FLAG_BITS])];

		uint64_t leaf[] = {node.word};

		sink.take(a.walk, leaf);
	}
}

void
add_tree(const GpfSchedule &schedule, uint32_t place, std::vector<Node> &nodes)
{
	auto root = uint32_t(nodes.size());

	for (uint32_t i = 0; i < schedule.n_nodes(place); i++)
	{
		const GpfNode &node = schedule.nodes(place)[i];

		if (gpf_is_leaf(&node))
			nodes.push_back({schedule.leaf_word(place, i), 0, 0});
		else
			nodes.push_back({node.set, root + node.left, node.test});
	}
}

} // namespace

std::unique_ptr<GpfWalker>
gpf_plain_walker(const GpfWalkerSource &source)
{
	const GpfForest &forest = source.forest;
	GpfSchedule schedule(forest, source.work, 1);
	std::vector<Node> nodes;
	std::vector<uint32_t> roots;

	nodes.reserve(forest.head.trees.n_nodes + schedule.n_groups());
	for (uint32_t place = 0; place < schedule.n_trees(); place++)
	{
		gpf_cuda_check_cancel();
		roots.push_back(uint32_t(nodes.size()));
		add_tree(schedule, place, nodes);
	}

	Arguments a = {};

	a.nodes = source.program.upload(nodes);
	a.roots = source.program.upload(roots);
	a.category_words = source.program.upload(forest.category_words, forest.n_category_words);
	a.n_columns = forest.head.inputs.n_columns;
	return gpf_walker(source, {"plain", schedule, 0, TILE_ROWS, 0},
					  source.slots.type == GPF_FLOAT32 ? plain_kernel<float> : plain_kernel<double>,
					  a);
}
