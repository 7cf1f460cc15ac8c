/*
 * Builds the deep layout.
 */
#include "deep_layout.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "keys.cuh"

/* In breadth-first order, nodes 2p - 1 and 2p are siblings. They are pair p, and the root pair 0.
 */
static uint32_t
pair_of(uint32_t node)
{
	return (node + 1) / 2;
}

/* Where each pair goes: the busiest first, and otherwise in the order they have. */
static std::vector<uint32_t>
place_pairs(const GpfNode *tree, const std::vector<float> &traffic, uint32_t top_pairs)
{
	std::vector<float> visits(pair_of(uint32_t(traffic.size())), 1);

	for (uint32_t i = 0; i < traffic.size(); i++)
		if (!gpf_is_leaf(&tree[i]))
			visits[pair_of(tree[i].left)] = traffic[i];

	std::vector<float> busiest = visits;
	auto last = busiest.begin() + top_pairs - 1;

	std::nth_element(busiest.begin(), last, busiest.end(), std::greater<>());

	/* Ties go to the earlier pair, so that the top includes the parents of all that is in it. */
	auto ties = std::count(busiest.begin(), last + 1, *last);
	std::vector<uint32_t> places(visits.size());
	uint32_t next[] = {top_pairs, 0};

	for (uint32_t pair = 0; pair < places.size(); pair++)
		places[pair] = next[visits[pair] > *last || (visits[pair] == *last && ties-- > 0)]++;
	return places;
}

GpfDeepLayout::GpfDeepLayout(const GpfSchedule &schedule, GpfSlots &slots)
	: schedule(schedule), slots(slots)
{
	for (uint32_t place = 0; place < schedule.n_trees(); place++)
		most_pairs = std::max(most_pairs, pair_of(schedule.n_nodes(place)));
}

bool
GpfDeepLayout::has_leaf_like_a_split() const
{
	const GpfForest &forest = schedule.forest;
	auto is_like_a_split = [](const GpfNode &node)
	{ return gpf_is_leaf(&node) && node.leaf >> 32 >= GPF_DEEP_LOWEST_LINK; };

	return std::any_of(forest.nodes, forest.nodes + forest.head.n_nodes, is_like_a_split);
}

bool
GpfDeepLayout::choose_format()
{
	pair_shift = gpf_bits(slots.count() * GPF_DEEP_SLOT_UNIT - 1);
	if (uint64_t(most_pairs - 1) << pair_shift > ~GPF_DEEP_LOWEST_LINK ||
		slots.widest_set > GPF_FLOAT_NO_CODE / 32 || has_leaf_like_a_split())
		return false;
	if (slots.type == GPF_FLOAT32)
		return true;
	slots.rank();
	return slots.highest_rank < GPF_FLOAT_NO_CODE;
}

void
GpfDeepLayout::build(uint32_t top_pairs)
{
	nodes.reserve(schedule.forest.head.n_nodes + 2 * size_t(schedule.n_trees()));
	for (uint32_t place = 0; place < schedule.n_trees(); place++)
	{
		gpf_cuda_check_cancel();
		add_tree(place, std::min(top_pairs, pair_of(schedule.n_nodes(place))));
	}
}

void
GpfDeepLayout::add_tree(uint32_t place, uint32_t top_pairs)
{
	const GpfNode *tree = schedule.nodes(place);
	uint32_t n_nodes = schedule.n_nodes(place);
	std::vector<uint32_t> places = place_pairs(tree, schedule.traffic(place), top_pairs);
	size_t first = nodes.size();

	trees.push_back({uint32_t(first / 2), top_pairs});
	nodes.resize(first + 2 * places.size());
	for (uint32_t i = 0; i < n_nodes; i++)
		nodes[first + 2 * size_t(places[pair_of(i)]) + (i > 0 && i % 2 == 0)] =
			gpf_is_leaf(&tree[i]) ? schedule.leaf_word(place, i)
								  : encode_split(tree[i], places[pair_of(tree[i].left)]);
}

uint64_t
GpfDeepLayout::encode_split(const GpfNode &split, uint32_t pair) const
{
	uint64_t link = ~pair << pair_shift | slots.slot_of(split) * GPF_DEEP_SLOT_UNIT |
					(split.test & GPF_MISSING_LEFT ? 0 : GPF_DEEP_MISSING_RIGHT);

	if (split.test & GPF_CATEGORICAL)
		return link << 32 | split.set;

	float threshold =
		slots.type == GPF_FLOAT32 ? float(slots.threshold_of(split)) : float(slots.rank_of(split));
	uint32_t test;

	memcpy(&test, &threshold, sizeof(test));
	return link << 32 | test;
}
