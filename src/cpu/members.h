/*
 * Makes a block's masks for splits on categories (masks.h).
 *
 * A bundle's table gives a row one word, with a bit for each of 64 splits. A mask is the other way
 * round: it is for one split, with a bit for each row. So the words of 64 rows are a square of
 * bits, and transposing it gives those rows' share of all 64 masks. Each lane transposes a square.
 */
#ifndef GPF_CPU_MEMBERS_H
#define GPF_CPU_MEMBERS_H

#include <math.h>

#include "cpu/reference.h"
#include "cpu/vector.h"

INLINE uint32_t
slot_of(double x, uint32_t n_codes)
{
	if (x >= 0 && x < n_codes)
		return GPF_FIRST_CODE_SLOT + (uint32_t) x;
	if (isnan(x))
		return GPF_MISSING_SLOT;
	return x > -1 && x < 0 ? GPF_ABOVE_MINUS_ONE_SLOT : GPF_NO_CODE_SLOT;
}

/* Row 64 * bit + 8 * lane + byte goes to slots[byte][bit][lane], for its place in a mask's lane. */
INLINE void
find_slots(const GpfHead *head, const GpfSetBundle *bundle, const GpfRows *block,
		   uint32_t slots[8][8][8])
{
	for (size_t r = 0; r < GPF_CPU_BLOCK_ROWS; r++)
	{
		const void *row = gpf_row_at(head, block, r < block->count ? r : 0);

		slots[r % 8][r / 64][r / 8 % 8] =
			slot_of(gpf_column_value(row, block->type, bundle->column), bundle->n_codes);
	}
}

INLINE void
fill_bundle_masks(const GpfSetBundle *bundle, uint32_t slots[8][8][8], GpfMask *masks)
{
	const uint64_t *goes_left = bundle->goes_left;
	GpfMask halfway[8][8];
	Bits vectors[8];

	for (size_t byte = 0; byte < 8; byte++)
		for (size_t p = 0; p < PARTS; p++)
		{
#define WORD(lane) goes_left[slots[byte][bit][p * LANES + (lane)]]
			UNROLL
			for (size_t bit = 0; bit < 8; bit++)
				vectors[bit] = (Bits){EACH_LANE(WORD)};
			transpose_eight(vectors, 1);
			UNROLL
			for (size_t bit = 0; bit < 8; bit++)
				parts_of(&halfway[bit][byte])[p] = vectors[bit];
		}

	for (size_t bit = 0; bit < 8; bit++)
		for (size_t p = 0; p < PARTS; p++)
		{
			UNROLL
			for (size_t byte = 0; byte < 8; byte++)
				vectors[byte] = parts_of(&halfway[bit][byte])[p];
			transpose_eight(vectors, 8);
			UNROLL
			for (size_t byte = 0; byte < 8; byte++)
				parts_of(&masks[bundle->first_mask + 8 * byte + bit])[p] = vectors[byte];
		}
}

static TARGET void
make_set_masks(const GpfMaskPlan *plan, const GpfRows *block, GpfMask *masks)
{
	uint32_t slots[8][8][8];

	for (uint32_t i = 0; i < plan->n_bundles; i++)
	{
		const GpfSetBundle *bundle = &plan->bundles[i];

		if (i == 0 || bundle->column != bundle[-1].column)
			find_slots(&plan->forest->head, bundle, block, slots);
		fill_bundle_masks(bundle, slots, masks);
	}
}

#endif
