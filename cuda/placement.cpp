/*
 * The threads of a warp load nodes of one depth together, and at the end their leaves' values. Such
 * a load takes as many turns as it asks any one bank for different words. So pairs of siblings are
 * placed from the busiest down, each in the banks where it is least likely to meet another.
 */
#include "placement.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>

namespace
{

constexpr uint32_t BANKS = 32;

/* Few rows go deeper, so nodes below this are not kept apart. */
constexpr uint32_t DEPTHS = 16;

/* For one load: how many different words each bank is expected to be asked for. */
using Load = std::array<float, BANKS>;

/* The chance that any thread of a warp is at a node with this share of the traffic. */
float
chance_of_visit(float traffic)
{
	float none = 1 - traffic;

	for (uint32_t threads = 1; threads < BANKS; threads *= 2)
		none *= none;
	return 1 - none;
}

class Banks
{
public:
	Banks(const GpfNode *nodes, const std::vector<float> &traffic, size_t leaf_size)
		: nodes(nodes), traffic(traffic), depths(traffic.size()),
		  leaf_width(uint32_t(leaf_size / sizeof(uint32_t)))
	{
		for (uint32_t i = 0; i < depths.size(); i++)
			if (!gpf_is_leaf(&nodes[i]))
				depths[nodes[i].left] = depths[nodes[i].left + 1] = depths[i] + 1;
	}

	/* For each bank: how many other words this node would be expected to meet there. */
	Load conflicts(uint32_t node)
	{
		Load total = {};

		for_each_load(node,
					  [&](const Load &load, uint32_t, float chance)
					  {
						  for (uint32_t bank = 0; bank < BANKS; bank++)
							  total[bank] += chance * load[bank];
					  });
		return total;
	}

	void add(uint32_t node, uint32_t place)
	{
		for_each_load(node,
					  [&](Load &load, uint32_t period, float chance)
					  {
						  for (uint32_t bank = place % period; bank < BANKS; bank += period)
							  load[bank] += chance;
					  });
	}

private:
	/*
	 * Calls visit(load, period, chance) for the loads that may ask for this node. Places that are
	 * `period` apart conflict. A walk that is at a leaf loads it again in every later step.
	 */
	template <typename Visit>
	void for_each_load(uint32_t node, Visit visit)
	{
		bool is_leaf = gpf_is_leaf(&nodes[node]);
		uint32_t end = std::min(is_leaf ? depths.back() : depths[node] + 1, DEPTHS);
		float chance = chance_of_visit(traffic[node]);

		for (uint32_t depth = depths[node]; depth < end; depth++)
			visit(steps[depth], BANKS, chance);
		if (is_leaf)
			visit(values, BANKS / leaf_width, chance);
	}

	const GpfNode *const nodes;
	const std::vector<float> &traffic;
	std::vector<uint32_t> depths;
	const uint32_t leaf_width; /* in banks */
	std::array<Load, DEPTHS> steps = {};
	Load values = {};
};

} // namespace

std::vector<uint32_t>
gpf_place_nodes(const GpfNode *nodes, const std::vector<float> &traffic, uint32_t first_leaf,
				size_t leaf_size)
{
	auto n_nodes = uint32_t(traffic.size());
	std::vector<std::pair<float, uint32_t>> pairs;
	std::vector<uint32_t> places(n_nodes);
	Banks banks(nodes, traffic, leaf_size);

	/* Before first_leaf and after: the next free place in each two neighbouring banks. */
	const uint32_t ends[] = {first_leaf, n_nodes};
	uint32_t free_places[2][BANKS / 2];

	for (uint32_t i = 0; i < BANKS / 2; i++)
	{
		free_places[0][i] = 1 + 2 * i;
		free_places[1][i] = first_leaf + 2 * i;
	}
	for (uint32_t left = 1; left < n_nodes; left += 2)
		pairs.emplace_back(-traffic[left] - traffic[left + 1], left);
	std::sort(pairs.begin(), pairs.end());
	for (auto [busyness, left] : pairs)
	{
		bool has_leaf = gpf_is_leaf(&nodes[left]) || gpf_is_leaf(&nodes[left + 1]);
		Load of_left = banks.conflicts(left);
		Load of_right = banks.conflicts(left + 1);
		uint32_t *best = nullptr;
		float fewest = INFINITY;

		for (uint32_t &place : free_places[has_leaf])
		{
			float conflicts = of_left[place % BANKS] + of_right[(place + 1) % BANKS];

			if (place < ends[has_leaf] && conflicts < fewest)
			{
				best = &place;
				fewest = conflicts;
			}
		}
		assert(best != nullptr);
		for (uint32_t i = 0; i < 2; i++)
		{
			places[left + i] = *best + i;
			banks.add(left + i, *best + i);
		}
		*best += BANKS;
	}
	return places;
}
