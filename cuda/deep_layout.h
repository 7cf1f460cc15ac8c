/*
 * The layout for trees too large for shared memory: pairs of siblings, eight bytes each.
 *
 * A leaf is its word. A split has a test in its low half: a float to compare the key with, or the
 * place of a set in GpfForest.category_words. Its high half is a link, from the highest bits
 *
 *     complement of the pair of children | slot | missing goes right
 *
 * A link starts with three ones, which as a float64 would be below -1e154. No leaf is, so one
 * comparison tells a split from a leaf, or from a leaf and any split whose children lie far on.
 *
 * A tree starts with a pair that holds only its root. Then comes the rest of its top, which is the
 * pairs that most rows pass through, however deep they are. Only the top goes to shared memory.
 */
#ifndef GPF_DEEP_LAYOUT_H
#define GPF_DEEP_LAYOUT_H

#include "schedule.h"
#include "slots.h"

constexpr uint32_t GPF_DEEP_LOWEST_LINK = 0xe0000000;
constexpr uint32_t GPF_DEEP_MISSING_RIGHT = 1;
constexpr uint32_t GPF_DEEP_SLOT_UNIT = 2;
constexpr size_t GPF_DEEP_PAIR_BYTES = 2 * sizeof(uint64_t);

struct alignas(8) GpfDeepTree
{
	uint32_t first_pair;
	uint32_t top_pairs;
};

class GpfDeepLayout
{
public:
	GpfDeepLayout(const GpfSchedule &schedule, GpfSlots &slots);

	/* Ranks the slots of float64 rows. Returns false if the forest cannot be encoded. */
	bool choose_format();

	void build(uint32_t top_pairs);

	uint32_t most_pairs = 1; /* in one tree */
	uint32_t pair_shift = 0;
	std::vector<uint64_t> nodes;
	std::vector<GpfDeepTree> trees;

private:
	bool has_leaf_like_a_split() const;
	void add_tree(uint32_t place, uint32_t top_pairs);
	uint64_t encode_split(const GpfNode &split, uint32_t pair) const;

	const GpfSchedule &schedule;
	GpfSlots &slots;
};

#endif
