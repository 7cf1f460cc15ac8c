/*
 * Builds the packed layout.
 */
#include "packed_layout.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "placement.h"

static uint32_t
leaf_children(const GpfNode *nodes, uint32_t left)
{
	return gpf_is_leaf(&nodes[left]) + gpf_is_leaf(&nodes[left + 1]);
}

/* Whether every leaf is a number to add that float32 holds exactly, as XGBoost's are. */
static bool
leaves_are_floats(const GpfSchedule &schedule)
{
	const GpfNode *nodes = schedule.forest.nodes;

	return schedule.adds_leaves() && std::all_of(nodes, nodes + schedule.forest.head.trees.n_nodes,
												 [](const GpfNode &node)
												 {
													 return !gpf_is_leaf(&node) ||
															(std::fabs(node.value) <= FLT_MAX &&
															 float(node.value) == node.value);
												 });
}

GpfPackedLayout::GpfPackedLayout(const GpfSchedule &schedule, GpfSlots &slots)
	: has_float_leaves(leaves_are_floats(schedule)), schedule(schedule), slots(slots),
	  sizes(schedule.n_trees())
{
	for (uint32_t place = 0; place < sizes.size(); place++)
	{
		const GpfNode *nodes = schedule.nodes(place);
		TreeSize &size = sizes[place];

		gpf_cuda_check_cancel();
		size.first_leaf = !gpf_is_leaf(&nodes[0]);
		for (uint32_t i = 0; i < schedule.n_nodes(place); i++)
		{
			if (nodes[i].test & GPF_CATEGORICAL)
				size.set_words += set_words(nodes[i]);
			if (i % 2 == 1 && leaf_children(nodes, i) == 0)
				size.first_leaf += 2;
		}
	}
	for (uint32_t place = 0; place < sizes.size(); place += GPF_PACK_TREES)
		largest_pack = std::max(largest_pack, pack_bytes(place));
}

size_t
GpfPackedLayout::leaf_size() const
{
	return has_float_leaves ? sizeof(float) : sizeof(uint64_t);
}

/* The start of a tree's table of leaves, which is for splits and so is not stored. */
size_t
GpfPackedLayout::left_out_bytes(uint32_t place) const
{
	return sizes[place].first_leaf * leaf_size() / sizeof(uint64_t) * sizeof(uint64_t);
}

size_t
GpfPackedLayout::set_words(const GpfNode &split) const
{
	return slots.n_codes(split) / 32 + 1;
}

size_t
GpfPackedLayout::pack_bytes(uint32_t first) const
{
	size_t bytes = sizeof(GpfPack);

	for (uint32_t place = first; place < first + GPF_PACK_TREES; place++)
	{
		size_t n_nodes = schedule.n_nodes(place);

		bytes += gpf_round_up(n_nodes + sizes[place].set_words, 2) * sizeof(uint32_t) +
				 gpf_round_up(n_nodes * leaf_size(), sizeof(uint64_t)) - left_out_bytes(place);
	}
	return gpf_round_up(bytes, alignof(GpfPack));
}

bool
GpfPackedLayout::choose_format()
{
	size_t highest_node = 0;
	size_t highest_set_place = 0;

	for (uint32_t place = 0; place < sizes.size(); place++)
	{
		highest_node = std::max<size_t>(highest_node, schedule.n_nodes(place) - 1);
		if (sizes[place].set_words > 0)
			highest_set_place =
				std::max(highest_set_place, schedule.n_nodes(place) + sizes[place].set_words);
	}
	slots.rank();

	uint32_t child_bits = 1 + gpf_bits(highest_node / 2);

	if (int(child_bits) > GpfNodeFormat::child_bits_left(slots, highest_set_place))
		return false;
	format = GpfNodeFormat(slots, child_bits);
	return true;
}

void
GpfPackedLayout::build(size_t stage_limit)
{
	for (uint32_t group = 0; group < schedule.n_groups(); group++)
	{
		uint32_t first = schedule.groups[group].first_tree;
		uint32_t end = schedule.groups[group + 1].first_tree;

		gpf_cuda_check_cancel();
		first_stages.push_back(uint32_t(stages.size()));
		while (first < end)
		{
			uint32_t next = first;

			for (size_t bytes = 0; next < end && bytes + pack_bytes(next) <= stage_limit;
				 next += GPF_PACK_TREES)
				bytes += pack_bytes(next);
			add_stage(first, next);
			first = next;
		}
	}
	first_stages.push_back(uint32_t(stages.size()));
}

void
GpfPackedLayout::add_stage(uint32_t first, uint32_t end)
{
	std::vector<GpfPack> packs((end - first) / GPF_PACK_TREES);
	size_t stage = words.size();
	uint32_t place = first;

	words.resize(stage + packs.size() * sizeof(GpfPack) / sizeof(uint32_t));
	for (GpfPack &pack : packs)
	{
		choose_steps(place, pack);
		for (uint64_t &tree : pack.trees)
			tree = add_tree(place++, stage);
	}
	words.resize(gpf_round_up(words.size(), alignof(GpfPack) / sizeof(uint32_t)));
	memcpy(&words[stage], packs.data(), packs.size() * sizeof(GpfPack));

	size_t bytes = (words.size() - stage) * sizeof(uint32_t);

	stages.push_back({stage * sizeof(uint32_t), uint32_t(bytes), uint32_t(packs.size())});
	largest_stage = std::max(largest_stage, bytes);
}

uint64_t
GpfPackedLayout::add_tree(uint32_t place, size_t stage)
{
	const GpfNode *nodes = schedule.nodes(place);
	uint32_t n_nodes = schedule.n_nodes(place);
	uint32_t first_leaf = sizes[place].first_leaf;
	std::vector<uint32_t> places =
		gpf_place_nodes(nodes, schedule.traffic(place), first_leaf, leaf_size());
	size_t tree = words.size();

	words.resize(tree + n_nodes);
	for (uint32_t i = 0; i < n_nodes; i++)
	{
		uint32_t word =
			gpf_is_leaf(&nodes[i])
				? places[i] << format.child_shift
				: format.encode(slots, nodes[i], places[nodes[i].left], add_set(nodes[i], tree));

		words[tree + places[i]] = word;
	}

	size_t width = leaf_size() / sizeof(uint32_t);
	size_t leaf_words = gpf_round_up(words.size(), 2) - left_out_bytes(place) / sizeof(uint32_t);

	words.resize(leaf_words + gpf_round_up(n_nodes * width, 2));
	for (uint32_t i = 0; i < n_nodes; i++)
		if (gpf_is_leaf(&nodes[i]))
		{
			uint64_t word = schedule.leaf_word(place, i);
			float value = has_float_leaves ? float(nodes[i].value) : 0;

			memcpy(&words[leaf_words + places[i] * width],
				   has_float_leaves ? static_cast<void *>(&value) : &word, leaf_size());
		}
	return words[tree] | uint64_t(tree - stage) / 2 << 32 | uint64_t(leaf_words - stage) / 2 << 48;
}

/* Appends the split's set, if it has one, and returns its place in the tree. */
uint32_t
GpfPackedLayout::add_set(const GpfNode &split, size_t tree)
{
	auto place = uint32_t(words.size() - tree);

	if (split.test & GPF_CATEGORICAL)
	{
		const uint32_t *set = schedule.forest.category_words + split.set;
		size_t end = words.size() + set_words(split);

		words.insert(words.end(), set + 1, set + 1 + set[0]);
		words.resize(end);
	}
	return place;
}

/*
 * A step that does not check for leaves is cheaper, but is wasted on a walk that has ended. So a
 * pack takes such steps down to the depth that half its walks are expected to reach.
 */
void
GpfPackedLayout::choose_steps(uint32_t first, GpfPack &pack) const
{
	constexpr float fair_share = 0.5F;
	std::vector<float> under_way; /* the share of walks that are at a split, by depth */

	for (uint32_t place = first; place < first + GPF_PACK_TREES; place++)
	{
		const GpfNode *nodes = schedule.nodes(place);
		std::vector<float> traffic = schedule.traffic(place);
		std::vector<uint16_t> depths(traffic.size());

		for (uint32_t i = 0; i < traffic.size(); i++)
		{
			if (gpf_is_leaf(&nodes[i]))
				continue;
			depths[nodes[i].left] = depths[nodes[i].left + 1] = depths[i] + 1;
			under_way.resize(std::max<size_t>(under_way.size(), depths[i] + 1));
			under_way[depths[i]] += traffic[i] / GPF_PACK_TREES;
		}
	}

	pack.unchecked_steps = 1;
	while (pack.unchecked_steps < under_way.size() && under_way[pack.unchecked_steps] >= fair_share)
		pack.unchecked_steps++;
	pack.has_longer_paths = pack.unchecked_steps < under_way.size();
}
