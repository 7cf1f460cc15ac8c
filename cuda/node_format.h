/*
 * Nodes of four bytes, which test a row's keys (slots.h). From its highest bits to its lowest, a
 * split is
 *
 *     left child | test | missing goes right | slot
 *
 * with widths chosen for the forest. The right child follows the left one. In a numeric split,
 * `test` is all ones minus the threshold's rank. So adding the row's key to that field carries into
 * `left child` exactly when the key exceeds that rank, and a step needs no comparison. In a
 * categorical split, `test` says where the set of categories is. docs/kernels.md has an example.
 */
#ifndef GPF_NODE_FORMAT_H
#define GPF_NODE_FORMAT_H

#include "program.cuh"
#include "slots.h"

struct GpfNodeFormat
{
	/* The most bits that the other fields leave for a child. The slots must be ranked. */
	static int child_bits_left(const GpfSlots &slots, size_t highest_set_place)
	{
		size_t highest_test = std::max<size_t>({1, slots.highest_rank, highest_set_place});

		return 31 - int(gpf_bits(highest_test) + gpf_bits(slots.count() - 1));
	}

	GpfNodeFormat() = default;

	GpfNodeFormat(const GpfSlots &slots, uint32_t child_bits)
		: n_slots(slots.count()), n_numbers(slots.n_numbers), test_shift(gpf_bits(n_slots - 1) + 1),
		  child_shift(32 - child_bits), test_unit(1U << test_shift), child_unit(1U << child_shift),
		  missing_right(test_unit / 2), missing_carry(child_unit / missing_right),
		  slot_mask(missing_right - 1), split_mask(child_unit - 1), test_raise(1U << child_bits),
		  test_drop(child_bits + test_shift)
	{
	}

	uint32_t encode(const GpfSlots &slots, const GpfNode &split, uint32_t left,
					uint32_t set_place) const
	{
		uint32_t test = split.test & GPF_CATEGORICAL
							? set_place
							: (split_mask >> test_shift) - slots.rank_of(split);

		return left << child_shift | test << test_shift |
			   (split.test & GPF_MISSING_LEFT ? 0 : missing_right) | slots.slot_of(split);
	}

	uint32_t n_slots = 0;
	uint32_t n_numbers = 0;
	uint32_t test_shift = 0;
	uint32_t child_shift = 0;

	/*
	 * These follow from the shifts, and are stored to keep that work out of the kernels' loops. A
	 * unit is a 1 in the lowest bit of its field.
	 */
	uint32_t test_unit = 0;
	uint32_t child_unit = 0;
	uint32_t missing_right = 0; /* the bit */
	uint32_t missing_carry = 0; /* that bit times this is child_unit */
	uint32_t slot_mask = 0;
	uint32_t split_mask = 0; /* all but the child */

	/*
	 * A split times test_raise, shifted down by test_drop, is its `test`. A mask would do, but the
	 * GPU multiplies in another unit than the one that the rest of a step keeps busy.
	 */
	uint32_t test_raise = 0;
	uint32_t test_drop = 0;
};

#endif
