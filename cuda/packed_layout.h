/*
 * The layout for forests whose trees fit in shared memory: nodes of four bytes that compare ranks.
 *
 * From its highest bits to its lowest, a node is
 *
 *     left child | test | missing goes right | slot
 *
 * with widths chosen for the forest. A numeric test is the complement of the threshold's rank. So
 * adding a row's key to that field carries into the child exactly when the row goes right, and a
 * step needs no comparison. A categorical test is the place of its set. A leaf is its own left
 * child, with zeros below: it never carries, and a walk that has arrived can keep stepping.
 *
 * A tree is its nodes, its sets, and the leaf words of the nodes from its first leaf on. A stage
 * is what a block copies to shared memory at once: a GpfPackedTree for each of some trees of one
 * group, then those trees.
 */
#ifndef GPF_PACKED_LAYOUT_H
#define GPF_PACKED_LAYOUT_H

#include "schedule.h"
#include "slots.h"

struct GpfPackedFormat
{
	uint32_t slot_mask;
	uint32_t missing_right;
	uint32_t test_shift;
	uint32_t test_unit;		/* 1 << test_shift */
	uint32_t missing_carry; /* times missing_right is 1 << child_shift */
	uint32_t child_shift;
	uint32_t split_mask; /* all but the child */
};

struct alignas(16) GpfPackedTree
{
	uint32_t root;
	uint32_t nodes;		 /* bytes from the start of the stage */
	uint32_t leaf_words; /* likewise, to where the root's would be, which may wrap around */

	/*
	 * Twice the blind steps, which are taken without looking for leaves, plus one if some rows
	 * need more. It is the same for all trees of a pack, and there is at least one blind step.
	 */
	uint32_t steps;
};

struct alignas(16) GpfStage
{
	uint64_t start; /* in bytes */
	uint32_t bytes;
	uint32_t n_trees;
};

class GpfPackedLayout
{
public:
	/* A thread walks `pack` trees at once, so they always share a stage. */
	GpfPackedLayout(const GpfSchedule &schedule, GpfSlots &slots, uint32_t pack);

	/* Ranks the slots. Returns false if a node's fields do not fit in four bytes. */
	bool choose_format();

	/* The limit is at least largest_pack. */
	void build(size_t stage_limit);

	size_t largest_pack = 0; /* in bytes, like the next two */
	size_t largest_group = 0;
	size_t largest_stage = 0;

	GpfPackedFormat format = {};
	std::vector<uint32_t> words;
	std::vector<GpfStage> stages;
	std::vector<uint32_t> first_stages; /* of each group, and the end */

private:
	struct TreeSize
	{
		size_t set_words;
		uint32_t first_leaf; /* no leaf is placed before this */
	};

	size_t pack_bytes(uint32_t first) const;
	void add_stage(uint32_t first, uint32_t end);
	GpfPackedTree add_tree(uint32_t place, size_t stage);
	uint32_t add_test(const GpfNode &split, size_t tree);
	void choose_steps(uint32_t first, GpfPackedTree *trees) const;

	const GpfSchedule &schedule;
	GpfSlots &slots;
	const uint32_t pack;
	std::vector<TreeSize> sizes;
};

#endif
