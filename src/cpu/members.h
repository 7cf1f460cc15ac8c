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

typedef int32_t HalfInts __attribute__((vector_size(VECTOR_BYTES / 2)));

/* Row 64 * bit + 8 * lane + byte is at [byte][bit][lane], for its place in that lane of a mask. */
typedef union Slots
{
	double values[8][8][8];
	uint64_t slots[8][8][8];
	Bits vectors[8 * 8 * PARTS];
} Slots;

_Static_assert(GPF_MISSING_SLOT == 0 && GPF_NO_CODE_SLOT == 1 && GPF_ABOVE_MINUS_ONE_SLOT == 2 &&
				   GPF_FIRST_CODE_SLOT == 3,
			   "slots_of() counts the tests that a value passes");

/* A true comparison is -1. */
INLINE Bits
slots_of(Doubles x, double n_codes)
{
	Bits in_range = (Bits) (x > -1) & (Bits) (x < n_codes);
	Bits is_code = in_range & (Bits) (x >= 0);
	HalfInts code = __builtin_convertvector((Doubles) ((Bits) x & is_code), HalfInts);

	return __builtin_convertvector(code, Bits) - (Bits) (x <= (double) INFINITY) - in_range -
		   is_code;
}

/* The last row fills any places left. */
INLINE void
find_slots(const GpfHead *head, const GpfSetBundle *bundle, const GpfRows *block, Slots *slots)
{
	size_t row_bytes = gpf_row_bytes(&head->inputs, block->type);
	GpfRows rows = *block;
	uint32_t column = bundle->column;

	for (size_t first = 0; first < GPF_CPU_BLOCK_ROWS; first += 8)
	{
		UNROLL
		for (size_t byte = 0; byte < 8; byte++)
		{
			size_t r = first + byte < rows.count ? first + byte : rows.count - 1;

			slots->values[byte][first / 64][first / 8 % 8] =
				gpf_column_value((const char *) rows.values + r * row_bytes, rows.type, column);
		}
	}
	for (size_t v = 0; v < sizeof(Slots) / VECTOR_BYTES; v++)
		slots->vectors[v] = slots_of((Doubles) slots->vectors[v], bundle->n_codes);
}

INLINE void
fill_bundle_masks(const GpfSetBundle *bundle, const Slots *slots, GpfMask *masks)
{
	const uint64_t *goes_left = bundle->goes_left;
	GpfMask halfway[8][8];
	Bits vectors[8];

	for (size_t byte = 0; byte < 8; byte++)
		for (size_t p = 0; p < PARTS; p++)
		{
#define WORD(lane) goes_left[slots->slots[byte][bit][p * LANES + (lane)]]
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
	Slots slots;

	for (uint32_t i = 0; i < plan->n_bundles; i++)
	{
		const GpfSetBundle *bundle = &plan->bundles[i];

		if (i == 0 || bundle->column != bundle[-1].column)
			find_slots(&plan->forest->head, bundle, block, &slots);
		fill_bundle_masks(bundle, &slots, masks);
	}
}

#endif
