/*
 * The layout for forests whose trees fit in shared memory, several at a time.
 *
 * Splits are as in node_format.h. A leaf is its own left child, with zeros below: it never
 * carries, so a walk that has arrived can keep stepping.
 *
 * A set has a bit for every key of its slot, so that a step need not check its length.
 *
 * A tree is its nodes, its sets, and the leaf words of the nodes from its first leaf on. A stage
 * is what a block copies to shared memory at once: a GpfPack for each of some packs of one group,
 * then their trees.
 */
#ifndef GPF_PACKED_LAYOUT_H
#define GPF_PACKED_LAYOUT_H

#include "node_format.h"
#include "schedule.h"

/* Walks that a thread has under way, so that one waits for shared memory while others run. */
constexpr uint32_t GPF_PACK_TREES = 4;

/* As far as a GpfPack can point. */
constexpr size_t GPF_LARGEST_STAGE = INT16_MAX * sizeof(uint64_t);

struct alignas(16) GpfPack
{
	/*
	 * From the lowest bits: the root, then the places of the nodes and of where the root's leaf
	 * word would be. Places are int16_t, in units of eight bytes from the start of the stage.
	 */
	uint64_t trees[GPF_PACK_TREES];

	uint16_t blind_steps; /* to take without looking for leaves; at least one */
	uint16_t has_tails;	  /* whether some rows need more */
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

	/* The limit is at least largest_pack. */
	void build(size_t stage_limit);

	size_t largest_pack = 0; /* in bytes, like the next */
	size_t largest_stage = 0;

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
