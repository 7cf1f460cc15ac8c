/*
 * A slot is a column that the trees test, together with the way they read it: as a number or as a
 * category's code, and under which rule for zeros or negative codes. Most columns have one slot.
 *
 * Before any tree is walked, a row is turned into one small integer for each slot, its key
 * (keys.cuh). That leaves out unused columns. It also applies those rules, and the difference
 * between float32 and float64 rows, once a row instead of at every split.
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
	size_t n_codes;					/* one more than the highest code in any of its sets */
};

class GpfSlots
{
public:
	GpfSlots(const GpfForest &forest, GpfRowType type);

	uint32_t count() const
	{
		return uint32_t(slots.size());
	}

	/* The n_codes of a categorical split's slot. */
	size_t n_codes(const GpfNode &split) const
	{
		return slots[first_slot_of(split)].n_codes;
	}

	/*
	 * Sorts each slot's thresholds. A number's rank is how many of them lie below it, so that x <=
	 * threshold exactly when rank(x) <= rank(threshold).
	 */
	void rank();

	/*
	 * After rank(): cuts any slot with more than `most` thresholds into several slots on the same
	 * column, so that every rank fits a smaller key.
	 */
	void limit_thresholds(uint32_t most);

	/* After rank(): the slot that a split tests, and the rank of its threshold in that slot. */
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
	std::vector<uint32_t> ranks; /* by node, counted over its whole column */
	uint32_t most_thresholds = UINT32_MAX;
};

#endif
