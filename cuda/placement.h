/*
 * Where the nodes of a packed tree (packed_layout.h) go, so as to avoid bank conflicts.
 */
#ifndef GPF_PLACEMENT_H
#define GPF_PLACEMENT_H

#include <vector>

#include "forest/forest.h"

/*
 * Returns each node's index in the packed tree. The root is first, and siblings stay adjacent.
 * Pairs that are both splits fill the places before first_leaf, and the other pairs follow.
 *
 * `traffic` is as from GpfSchedule::traffic(). A leaf's value is leaf_size bytes, in a table of its
 * own with the same indexes.
 */
std::vector<uint32_t> gpf_place_nodes(const GpfNode *nodes, const std::vector<float> &traffic,
									  uint32_t first_leaf, size_t leaf_size);

#endif
