/*
 * Cuts a forest into groups of trees.
 */
#include "schedule.h"

#include <algorithm>
#include <cstring>

static const GpfNode padding_leaf = {};

GpfSchedule::GpfSchedule(const GpfForest &forest, GpfWork work, uint32_t multiple)
	: forest(forest), work(work)
{
	/* Leaves are reported in the forest's order, and a vector leaf feeds every sum. */
	bool by_sum = work == GPF_SUMS && forest.head.trees.leaf_kind != GPF_VECTOR_LEAVES;
	std::vector<std::vector<const GpfTree *>> members(by_sum ? forest.head.outputs.n_sums : 1);

	for (uint32_t i = 0; i < forest.head.trees.n_trees; i++)
		members[by_sum ? forest.trees[i].sum : 0].push_back(&forest.trees[i]);
	for (uint32_t sum = 0; sum < members.size(); sum++)
		add_groups(members[sum], sum, multiple);
	groups.push_back({n_trees(), 0, uint32_t(members.size())});
}

void
GpfSchedule::add_groups(const std::vector<const GpfTree *> &members, uint32_t sum,
						uint32_t multiple)
{
	auto next = members.begin();

	do
	{
		auto count = uint32_t(std::min<ptrdiff_t>(members.end() - next, GPF_GROUP_TREES));

		groups.push_back({n_trees(), count, sum});
		trees.insert(trees.end(), next, next + count);
		next += count;
		while (trees.size() % multiple != 0 || trees.size() == groups.back().first_tree)
			trees.push_back(nullptr);
	} while (next != members.end());
}

const GpfNode *
GpfSchedule::nodes(uint32_t place) const
{
	return trees[place] ? forest.nodes + trees[place]->root : &padding_leaf;
}

uint32_t
GpfSchedule::n_nodes(uint32_t place) const
{
	return trees[place] ? trees[place]->n_nodes : 1;
}

uint64_t
GpfSchedule::leaf_word(uint32_t place, uint32_t node) const
{
	if (work == GPF_LEAVES && trees[place])
		return uint32_t(forest.ids[trees[place]->root + node]);

	uint64_t word;

	memcpy(&word, &nodes(place)[node].value, sizeof(word));
	return word;
}

std::vector<float>
GpfSchedule::traffic(uint32_t place) const
{
	const GpfNode *tree = nodes(place);
	const float *covers =
		forest.covers && trees[place] ? forest.covers + trees[place]->root : nullptr;
	std::vector<float> shares(n_nodes(place), 1);

	for (uint32_t i = 0; i < shares.size(); i++)
	{
		if (gpf_is_leaf(&tree[i]))
			continue;

		uint32_t left = tree[i].left;
		float to_left = covers ? covers[left] / (covers[left] + covers[left + 1]) : 0.5F;

		if (!(to_left >= 0 && to_left <= 1))
			to_left = 0.5F;
		shares[left] = shares[i] * to_left;
		shares[left + 1] = shares[i] * (1 - to_left);
	}
	return shares;
}
