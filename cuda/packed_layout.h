/*
 * The layout for forests whose trees fit in shared memory, several at a time.
 *
 * A pack is four trees that a thread walks together. A stage is what a team copies to shared memory
 * at once: some packs of one group, as a GpfPack for each and then their trees. A tree is its
 * nodes (placement.h gives their order), then its sets of categories, then a leaf word (schedule.h)
 * for each node from its first leaf on. If float32 holds every leaf exactly, each takes four bytes
 * instead of eight, which halves the bank conflicts in loading them.
 *
 * Splits are as in node_format.h. A leaf names itself as its left child, and its other fields are
 * zero. Adding a key to it never carries, so a walk that has reached its leaf can keep stepping
 * while the other three catch up.
 *
 * A set has a bit for every key of its slot, so that a step need not check its length.
 */
#ifndef GPF_PACKED_LAYOUT_H
#define GPF_PACKED_LAYOUT_H

#include "node_format.h"
#include "schedule.h"

/* A thread walks this many trees at once, so that their loads from shared memory overlap. */
constexpr uint32_t GPF_PACK_TREES = 4;

/* In bytes: the farthest that the 16-bit offsets in a GpfPack can reach. */
constexpr size_t GPF_LARGEST_STAGE = INT16_MAX * sizeof(uint64_t);

struct alignas(16) GpfPack
{
	/*
	 * For each tree, from the lowest bits: its root node (32 bits), the offset of its nodes (16),
	 * and the offset at which node 0 would have its leaf word (16). Offsets are signed, in units of
	 * eight bytes from the start of the stage.
	 */
	uint64_t trees[GPF_PACK_TREES];

	uint16_t unchecked_steps;  /* to take without checking for leaves; at least one */
	uint16_t has_longer_paths; /* whether some rows need more steps than that */
};

struct alignas(16) GpfStage
{
	uint64_t start; /* in bytes */
	uint32_t bytes;
	uint32_t n_packs;
};

class GpfPackedLayout
{
public:
	/* The schedule must be padded to whole packs. */
	GpfPackedLayout(const GpfSchedule &schedule, GpfSlots &slots);

	/* Ranks the slots. Returns false if a node's fields do not fit in four bytes. */
	bool choose_format();

	/*
	 * Fills in `words` and `stages`. No stage exceeds stage_limit, which is at least largest_pack.
	 */
	void build(size_t stage_limit);

	size_t largest_pack = 0; /* in bytes, like the next */
	size_t largest_stage = 0;

	bool has_float_leaves = false;

	GpfNodeFormat format;
	std::vector<uint32_t> words;
	std::vector<GpfStage> stages;
	std::vector<uint32_t> first_stages; /* of each group, and the end */

private:
	struct TreeSize
	{
		size_t set_words;
		uint32_t first_leaf; /* no leaf is placed before this */
	};

	size_t leaf_size() const;
	size_t left_out_bytes(uint32_t place) const;
	size_t set_words(const GpfNode &split) const;
	size_t pack_bytes(uint32_t first) const;
	void add_stage(uint32_t first, uint32_t end);
	uint64_t add_tree(uint32_t place, size_t stage);
	uint32_t add_set(const GpfNode &split, size_t tree);
	void choose_steps(uint32_t first, GpfPack &pack) const;

	const GpfSchedule &schedule;
	GpfSlots &slots;
	std::vector<TreeSize> sizes;
};

#endif
