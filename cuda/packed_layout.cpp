/*
 * Builds the packed layout.
 */
#include "packed_layout.h"

#include <algorithm>
#include <cstring>

#include "keys.cuh"

static uint32_t
leaf_children(const GpfNode *nodes, uint32_t left)
{
	return gpf_is_leaf(&nodes[left]) + gpf_is_leaf(&nodes[left + 1]);
}

/*
 * Where each node goes. Pairs of siblings without a leaf come first, so that they need no room
 * among the leaf words. Breadth-first order is otherwise kept, since it spreads a level over the
 * banks.
 */
static std::vector<uint32_t>
place_nodes(const GpfNode *nodes, uint32_t n_nodes, uint32_t first_leaf)
{
	std::vector<uint32_t> places(n_nodes);
	uint32_t next[] = {1, first_leaf};

	for (uint32_t left = 1; left < n_nodes; left += 2)
	{
		uint32_t &place = next[leaf_children(nodes, left) > 0];

		places[left] = place++;
		places[left + 1] = place++;
	}
	return places;
}

GpfPackedLayout::GpfPackedLayout(const GpfSchedule &schedule, GpfSlots &slots, uint32_t pack)
	: schedule(schedule), slots(slots), pack(pack), sizes(schedule.n_trees())
{
	for (uint32_t place = 0; place < sizes.size(); place++)
	{
		const GpfNode *nodes = schedule.nodes(place);
		TreeSize &size = sizes[place];

		size.first_leaf = !gpf_is_leaf(&nodes[0]);
		for (uint32_t i = 0; i < schedule.n_nodes(place); i++)
		{
			if (nodes[i].test & GPF_CATEGORICAL)
				size.set_words += 1 + schedule.forest.category_words[nodes[i].set];
			if (i % 2 == 1 && leaf_children(nodes, i) == 0)
				size.first_leaf += 2;
		}
	}
	for (uint32_t group = 0; group < schedule.n_groups(); group++)
	{
		size_t bytes = 0;

		for (uint32_t place = schedule.groups[group].first_tree;
			 place < schedule.groups[group + 1].first_tree; place += pack)
		{
			largest_pack = std::max(largest_pack, pack_bytes(place));
			bytes += pack_bytes(place);
		}
		largest_group = std::max(largest_group, bytes);
	}
}

size_t
GpfPackedLayout::pack_bytes(uint32_t first) const
{
	size_t bytes = 0;

	for (uint32_t place = first; place < first + pack; place++)
	{
		size_t n_nodes = schedule.n_nodes(place);

		bytes += sizeof(GpfPackedTree) +
				 gpf_round_up(n_nodes + sizes[place].set_words, 2) * sizeof(uint32_t) +
				 (n_nodes - sizes[place].first_leaf) * sizeof(uint64_t);
	}
	return gpf_round_up(bytes, alignof(GpfPackedTree));
}

bool
GpfPackedLayout::choose_format()
{
	size_t highest_node = 0;
	size_t highest_test = 1;

	for (uint32_t place = 0; place < sizes.size(); place++)
	{
		highest_node = std::max<size_t>(highest_node, schedule.n_nodes(place) - 1);
		if (sizes[place].set_words > 0)
			highest_test = std::max(highest_test, schedule.n_nodes(place) + sizes[place].set_words);
	}
	slots.rank();
	highest_test = std::max<size_t>(highest_test, slots.highest_rank);

	uint32_t child_bits = 1 + gpf_bits(highest_node / 2);
	uint32_t slot_bits = gpf_bits(slots.count() - 1);

	if (child_bits + gpf_bits(highest_test) + 1 + slot_bits > 32 ||
		slots.highest_rank >= GPF_SHORT_NO_CODE || slots.widest_set > GPF_SHORT_NO_CODE / 32)
		return false;
	format.missing_right = 1U << slot_bits;
	format.slot_mask = format.missing_right - 1;
	format.test_shift = slot_bits + 1;
	format.test_unit = 1U << format.test_shift;
	format.child_shift = 32 - child_bits;
	format.missing_carry = 1U << (format.child_shift - slot_bits);
	format.split_mask = (1U << format.child_shift) - 1;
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
				 next += pack)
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
	constexpr size_t header_words = sizeof(GpfPackedTree) / sizeof(uint32_t);
	std::vector<GpfPackedTree> trees(end - first);
	size_t stage = words.size();

	words.resize(stage + trees.size() * header_words);
	for (uint32_t place = first; place < end; place++)
		trees[place - first] = add_tree(place, stage);
	for (uint32_t place = first; place < end; place += pack)
		choose_steps(place, &trees[place - first]);
	words.resize(gpf_round_up(words.size(), header_words));
	memcpy(&words[stage], trees.data(), trees.size() * sizeof(GpfPackedTree));

	size_t bytes = (words.size() - stage) * sizeof(uint32_t);

	stages.push_back({stage * sizeof(uint32_t), uint32_t(bytes), end - first});
	largest_stage = std::max(largest_stage, bytes);
}

GpfPackedTree
GpfPackedLayout::add_tree(uint32_t place, size_t stage)
{
	const GpfNode *nodes = schedule.nodes(place);
	uint32_t n_nodes = schedule.n_nodes(place);
	uint32_t first_leaf = sizes[place].first_leaf;
	std::vector<uint32_t> places = place_nodes(nodes, n_nodes, first_leaf);
	size_t tree = words.size();

	words.resize(tree + n_nodes);
	for (uint32_t i = 0; i < n_nodes; i++)
	{
		bool is_leaf = gpf_is_leaf(&nodes[i]);
		uint32_t split = is_leaf ? 0 : add_test(nodes[i], tree);

		words[tree + places[i]] = places[is_leaf ? i : nodes[i].left] << format.child_shift | split;
	}

	size_t leaf_words = gpf_round_up(words.size(), 2) - 2 * size_t(first_leaf);

	words.resize(leaf_words + 2 * size_t(n_nodes));
	for (uint32_t i = 0; i < n_nodes; i++)
		if (gpf_is_leaf(&nodes[i]))
		{
			uint64_t word = schedule.leaf_word(place, i);

			memcpy(&words[leaf_words + 2 * size_t(places[i])], &word, sizeof(word));
		}
	return {words[tree], uint32_t((tree - stage) * sizeof(uint32_t)),
			uint32_t((leaf_words - stage) * sizeof(uint32_t)), 0};
}

/* Returns all of a split but its child, which is never zero. Appends its set, if it has one. */
uint32_t
GpfPackedLayout::add_test(const GpfNode &split, size_t tree)
{
	uint32_t test;

	if (split.test & GPF_CATEGORICAL)
	{
		const uint32_t *set = schedule.forest.category_words + split.set;

		test = uint32_t(words.size() - tree);
		words.insert(words.end(), set, set + 1 + set[0]);
	}
	else
		test = (format.split_mask >> format.test_shift) - slots.rank_of(split);
	return test << format.test_shift | (split.test & GPF_MISSING_LEFT ? 0 : format.missing_right) |
		   slots.slot_of(split);
}

/*
 * A blind step is the cheaper kind, but a warp takes it even if all its rows have arrived. So a
 * pack goes blind for as long as a fair share of its walks are expected to be under way.
 */
void
GpfPackedLayout::choose_steps(uint32_t first, GpfPackedTree *trees) const
{
	constexpr float fair_share = 0.2F;
	std::vector<float> under_way; /* at each depth */

	for (uint32_t place = first; place < first + pack; place++)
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
			under_way[depths[i]] += traffic[i] / float(pack);
		}
	}

	uint32_t steps = 1;

	while (steps < under_way.size() && under_way[steps] >= fair_share)
		steps++;
	for (uint32_t i = 0; i < pack; i++)
		trees[i].steps = 2 * steps + (steps < under_way.size());
}
