/*
 * The slots of a forest: each column that its trees test, once for each way they read it.
 *
 * Before any tree is walked, a row is turned into one key for each slot (keys.cuh). That leaves
 * out unused columns, and settles once a row what would otherwise be settled at every split: the
 * zero rule, what counts as a category code, and the width of the input.
 */
#ifndef GPF_SLOTS_H
#define GPF_SLOTS_H

#include <algorithm>
#include <array>
#include <vector>

#include "forest/forest.h"
#include "model/inputs.h"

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
	size_t n_codes;					/* no set has a code as high as this */
};

class GpfSlots
{
public:
	GpfSlots(const GpfForest &forest, GpfRowType type);

	uint32_t count() const
	{
		return uint32_t(slots.size());
	}

	/* Of a categorical split's slot. */
	size_t n_codes(const GpfNode &split) const
	{
		return slots[first_slot_of(split)].n_codes;
	}

	/*
	 * Collects the thresholds. A number's rank is how many of its slot's lie below it, so that
	 * x <= threshold exactly when rank(x) <= rank(threshold).
	 */
	void rank();

	/* Once they are ranked: shares out among several the thresholds of any slot that has more. */
	void limit_thresholds(uint32_t most);

	/* These two need the ranks. */
	uint32_t slot_of(const GpfNode &split) const;
	uint32_t rank_of(const GpfNode &split) const;

	size_t highest_key() const
	{
		return std::max<size_t>(highest_rank, most_codes);
	}

	const GpfRowType type;
	std::vector<GpfSlot> slots; /* numbers, of which there is at least one, then codes */
	uint32_t n_numbers = 0;
	uint32_t highest_rank = 0;
	size_t most_codes = 0;

private:
	uint32_t first_slot_of(const GpfNode &split) const;
	double threshold_of(const GpfNode &split) const;
	void number_slots(GpfSlotKind first, GpfSlotKind second);
	void count_codes();

	const GpfForest &forest;
	std::vector<std::array<uint32_t, GPF_SLOT_KINDS>> by_column;
	std::vector<uint32_t> ranks; /* of each node, over all the slots that share its column */
	uint32_t most_thresholds = UINT32_MAX;
};

#endif
