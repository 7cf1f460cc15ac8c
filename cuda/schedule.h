/*
 * The order in which kernels take a forest's trees: by the sum that they feed, in groups. A tree's
 * index in this order is called its place.
 */
#ifndef GPF_SCHEDULE_H
#define GPF_SCHEDULE_H

#include <vector>

#include "forest/work.h"

/*
 * Up to GPF_GROUP_TREES trees of one sum. Their leaves are added up before the total joins the sum,
 * so a group is the least work that can be given to a block without changing the result.
 */
struct GpfGroup
{
	uint32_t first_tree; /* its place in the schedule */
	uint32_t n_trees;	 /* not counting padding */
	uint32_t sum;
};

class GpfSchedule
{
public:
	/*
	 * Pads each group to a multiple of `multiple` trees, and gives every sum at least one group.
	 * Padding is a tree of one leaf worth 0.0. Adding that could change only a total of -0.0, and
	 * none is, since totals start at 0.0.
	 */
	GpfSchedule(const GpfForest &forest, GpfWork work, uint32_t multiple);

	uint32_t n_groups() const
	{
		return uint32_t(groups.size()) - 1;
	}

	uint32_t n_trees() const
	{
		return uint32_t(trees.size());
	}

	/*
	 * A leaf's word is the 8 bytes that a kernel finds at a leaf. If this is true it is a float64
	 * to add. Otherwise it is a 32-bit number to write out: the leaf's id, or where its values are.
	 */
	bool adds_leaves() const
	{
		return work == GPF_SUMS && forest.head.trees.leaf_kind == GPF_SCALAR_LEAVES;
	}

	/* The tree at a place in the schedule. */
	const GpfNode *nodes(uint32_t place) const;
	uint32_t n_nodes(uint32_t place) const;
	uint64_t leaf_word(uint32_t place, uint32_t node) const;

	/* The share of rows expected at each node. A child never has more than its parent. */
	std::vector<float> traffic(uint32_t place) const;

	const GpfForest &forest;
	const GpfWork work;
	std::vector<GpfGroup> groups; /* and one more, which marks the end */

private:
	void add_groups(const std::vector<const GpfTree *> &members, uint32_t sum, uint32_t multiple);

	std::vector<const GpfTree *> trees; /* NULL for padding */
};

#endif
