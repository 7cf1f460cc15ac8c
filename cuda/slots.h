/*
 * The slots of a forest: each column that its trees test, once for each way they read it.
 *
 * Before any tree is walked, a row is turned into one key for each slot (keys.cuh). That leaves
 * out unused columns, and settles once a row what would otherwise be settled at every split: the
 * zero rule, what counts as a category code, and the width of the input.
 */
#ifndef GPF_SLOTS_H
#define GPF_SLOTS_H

#include <array>
#include <vector>

#include "forest/row.h"

enum GpfSlotKind : uint32_t
{
	GPF_SLOT_NUMBER,
	GPF_SLOT_NONZERO_NUMBER, /* GPF_ZERO_IS_MISSING */
	GPF_SLOT_CODE,
	GPF_SLOT_CODE_ABOVE_MINUS_ONE, /* GPF_ABOVE_MINUS_ONE */
	GPF_SLOT_KINDS
};

struct GpfSlot
{
	uint32_t column;
	GpfSlotKind kind;
	std::vector<double> thresholds; /* distinct and ascending, after GpfSlots::rank() */
};

class GpfSlots
{
public:
	GpfSlots(const GpfForest &forest, GpfRowType type);

	uint32_t count() const
	{
		return uint32_t(slots.size());
	}

	uint32_t slot_of(const GpfNode &split) const;

	/*
	 * Collects the thresholds. A number's rank is how many of its slot's lie below it, so that
	 * x <= threshold exactly when rank(x) <= rank(threshold).
	 */
	void rank();

	uint32_t rank_of(const GpfNode &split) const
	{
		return ranks[&split - forest.nodes];
	}

	const GpfRowType type;
	std::vector<GpfSlot> slots; /* numbers, of which there is at least one, then codes */
	uint32_t n_numbers = 0;
	uint32_t widest_set = 0; /* in words */
	uint32_t highest_rank = 0;

private:
	double threshold_of(const GpfNode &split) const;
	void number_slots(GpfSlotKind first, GpfSlotKind second);

	const GpfForest &forest;
	std::vector<std::array<uint32_t, GPF_SLOT_KINDS>> by_column;
	std::vector<uint32_t> ranks; /* of each node */
};

#endif
