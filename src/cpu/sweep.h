/*
 * The sweep: makes a block's masks (masks.h), and takes it through crowns with them (crown.h).
 *
 * Row r of a block is bit r / 64 of byte r % 64 of a mask. With that order no step has to move data
 * between lanes, so the same code suits every width of vector.
 */
#ifndef GPF_CPU_SWEEP_H
#define GPF_CPU_SWEEP_H

#include <math.h>
#include <string.h>

#include "cpu/kernels.h"
#include "cpu/vector.h"

#define MASK_BYTES ((uint32_t) sizeof(GpfMask))
#define PARTS (MASK_BYTES / VECTOR_BYTES) /* vectors in a mask */

/* One column of a block, with room for doubles. */
typedef struct Column
{
	Bits vectors[GPF_CPU_BLOCK_ROWS * sizeof(double) / VECTOR_BYTES];
} Column;

INLINE Bits *
parts_of(GpfMask *mask)
{
	return (Bits *) mask->bits;
}

/*
 * Copies a column out of the rows. A lane is as wide as `width` bytes of a mask, so each run of
 * VECTOR_BYTES rows is dealt round `width` vectors. The last row fills any places left.
 */
INLINE void
copy_column(Column *column, const GpfRows *block, uint32_t n_columns, uint32_t index,
			uint32_t n_bits, uint32_t width)
{
	const char *values = (const char *) block->values + (size_t) index * width;
	size_t stride = (size_t) n_columns * width;
	size_t count = block->count;

	for (size_t first = 0; first < n_bits * MASK_BYTES; first += width)
	{
		char *lane = (char *) &column->vectors[first / VECTOR_BYTES * width] + first % VECTOR_BYTES;

		UNROLL
		for (size_t v = 0; v < width; v++)
		{
			size_t row = first + v < count ? first + v : count - 1;

			memcpy(lane + v * VECTOR_BYTES, values + row * stride, width);
		}
	}
}

/* All ones in the lanes where x <= threshold. */
INLINE Bits
at_most(Bits x, double threshold, uint32_t width)
{
	if (width == sizeof(float))
		return (Bits) ((Floats) x <= (float) threshold);
	return (Bits) ((Doubles) x <= threshold);
}

/* A lane of all ones is a NaN. */
INLINE void
make_zeros_missing(Column *column, uint32_t n_bits, uint32_t width)
{
	uint64_t signs = width == sizeof(float) ? 0x8000000080000000 : 0x8000000000000000;

	for (uint32_t v = 0; v < n_bits * PARTS * width; v++)
		column->vectors[v] |= at_most(column->vectors[v] & ~signs, GPF_ZERO_LIMIT, width);
}

/*
 * Takes in whether x <= threshold. After calls from the highest bit down to 0, each byte of a lane
 * has each answer in its bit.
 */
INLINE Bits add_answer(Bits answers, size_t bit, Bits x, double threshold, uint32_t width);

#ifndef HAS_OWN_ADD_ANSWER
INLINE Bits
add_answer(Bits answers, size_t bit, Bits x, double threshold, uint32_t width)
{
	/* True is -1, so this shifts the answer in. */
	return (Bits) ((Bytes) answers + (Bytes) answers - (Bytes) at_most(x, threshold, width));
}
#endif

/* One part of the mask of x <= threshold. */
INLINE Bits
compare_part(const Column *column, size_t part, double threshold, uint32_t n_bits, uint32_t width)
{
	uint64_t first_bytes = width == sizeof(float) ? 0x000000ff000000ff : 0xff;
	Bits result = {0};

	UNROLL
	for (size_t v = 0; v < width; v++)
	{
		Bits answers = {0};

		UNROLL
		for (size_t i = 0; i < n_bits; i++)
		{
			size_t bit = n_bits - 1 - i;
			Bits x = column->vectors[(bit * PARTS + part) * width + v];

			answers = add_answer(answers, bit, x, threshold, width);
		}
		result |= answers & first_bytes << 8 * v;
	}
	return result;
}

/* `width` is the size of a value. Only the lowest n_bits of each byte of a mask get a row. */
INLINE void
fill_masks(const GpfMaskPlan *plan, const GpfRows *block, uint32_t n_columns, GpfMask *masks,
		   uint32_t n_bits, uint32_t width)
{
	uint32_t source = UINT32_MAX;
	Column column;
	Bits missing[2][PARTS] = {{{0}}}; /* the rows to add, by GPF_MISSING_LEFT */

	for (uint32_t i = 0; i < plan->n_comparisons; i++)
	{
		GpfMaskComparison comparison = plan->comparisons[i];
		Bits *mask = parts_of(&masks[comparison.mask]);

		if (gpf_mask_source(comparison.test) != source)
		{
			source = gpf_mask_source(comparison.test);
			copy_column(&column, block, n_columns, comparison.test >> GPF_FLAG_BITS, n_bits, width);
			if (comparison.test & GPF_ZERO_IS_MISSING)
				make_zeros_missing(&column, n_bits, width);
			for (uint32_t p = 0; p < PARTS; p++)
				missing[GPF_MISSING_LEFT][p] = ~compare_part(&column, p, INFINITY, n_bits, width);
		}
		for (uint32_t p = 0; p < PARTS; p++)
			mask[p] = compare_part(&column, p, comparison.threshold, n_bits, width) |
					  missing[comparison.test & GPF_MISSING_LEFT][p];
	}
}

/* Constant arguments let the compiler unroll each case. */
INLINE void
make_masks_of_width(const GpfMaskPlan *plan, const GpfRows *block, uint32_t n_columns,
					GpfMask *masks, uint32_t width)
{
	if (block->count <= 2 * MASK_BYTES)
		fill_masks(plan, block, n_columns, masks, 2, width);
	else if (block->count <= 4 * MASK_BYTES)
		fill_masks(plan, block, n_columns, masks, 4, width);
	else
		fill_masks(plan, block, n_columns, masks, 8, width);
}

static TARGET void
make_masks(const GpfMaskPlan *plan, const GpfRows *block, uint32_t n_columns, GpfMask *masks)
{
	if (block->type == GPF_FLOAT32)
		make_masks_of_width(plan, block, n_columns, masks, sizeof(float));
	else
		make_masks_of_width(plan, block, n_columns, masks, sizeof(double));
}

INLINE void
make_set_masks(const GpfMaskPlan *plan, const GpfCrown *crown, GpfMask *masks)
{
	size_t term = crown->first_term;

	for (uint32_t s = 0; s < crown->n_sets; s++)
	{
		Bits members[PARTS] = {{0}};

		for (uint32_t left = plan->terms[term++]; left > 0; left--, term++)
		{
			UNROLL
			for (uint32_t p = 0; p < PARTS; p++)
				members[p] ^= parts_of(&masks[plan->terms[term]])[p];
		}
		memcpy(&masks[s], members, sizeof(GpfMask));
	}
}

INLINE void
apply_split(GpfMask *masks, uint32_t split, GpfMask *in_exit, size_t new_exit)
{
	const Bits *goes_left = parts_of(&masks[split >> 8]);
	Bits *stay = parts_of(&in_exit[split & 0xff]);
	Bits *move = parts_of(&in_exit[new_exit]);
	Bits left[PARTS];
	Bits right[PARTS];

	UNROLL
	for (uint32_t p = 0; p < PARTS; p++)
	{
		left[p] = stay[p] & goes_left[p];
		right[p] = stay[p] ^ left[p];
	}
	UNROLL
	for (uint32_t p = 0; p < PARTS; p++)
		stay[p] = left[p];
	UNROLL
	for (uint32_t p = 0; p < PARTS; p++)
		move[p] = right[p];
}

/*
 * Makes the mask of the rows in each exit. Many virtual machines forbid a load to overtake a store
 * whose address is unknown, so splits are read four at a time to make the addresses known early.
 */
INLINE void
divide_rows(GpfMask *masks, const GpfCrown *crown, GpfMask *in_exit)
{
	const uint32_t *splits = crown->splits;
	size_t n_splits = crown->n_splits;
	size_t i = 0;

	memset(&in_exit[0], 0xff, sizeof(GpfMask));
	for (; i + 4 <= n_splits; i += 4)
	{
		uint32_t four[4] = {splits[i], splits[i + 1], splits[i + 2], splits[i + 3]};

		UNROLL
		for (size_t j = 0; j < 4; j++)
			apply_split(masks, four[j], in_exit, i + j + 1);
	}
	for (; i < n_splits; i++)
		apply_split(masks, splits[i], in_exit, i + 1);
}

/*
 * Each row is in one of `count` masks. Finds the lowest three bits of which, and merges the masks
 * in eights, ready for the next three. Returns how many masks that leaves.
 */
INLINE uint32_t
encode_three_bits(GpfMask *masks, uint32_t count, GpfMask planes[3])
{
	uint32_t merged = (count + 7) / 8;

	for (uint32_t p = 0; p < PARTS; p++)
	{
		Bits ones = {0}, twos = {0}, fours = {0};

		UNROLL
		for (uint32_t i = 0; i < 7; i++)
			parts_of(&masks[count + i])[p] = (Bits){0};
		for (uint32_t i = 0; i < merged; i++)
		{
			Bits m[8];

			UNROLL
			for (uint32_t j = 0; j < 8; j++)
				m[j] = parts_of(&masks[8 * i + j])[p];

			Bits high = (m[4] | m[5]) | (m[6] | m[7]);

			ones |= m[1] | m[3] | m[5] | m[7];
			twos |= (m[2] | m[3]) | (m[6] | m[7]);
			fours |= high;
			parts_of(&masks[i])[p] = m[0] | m[1] | (m[2] | m[3]) | high;
		}
		parts_of(&planes[0])[p] = ones;
		parts_of(&planes[1])[p] = twos;
		parts_of(&planes[2])[p] = fours;
	}
	return merged;
}

/* In every byte position, bit j of vector i changes places with bit i of vector j. */
INLINE void
transpose_bits(Bits vectors[8])
{
	static const uint64_t low[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};

	UNROLL
	for (uint32_t round = 0; round < 3; round++)
	{
		uint32_t gap = 1U << round;

		UNROLL
		for (uint32_t i = 0; i < 8; i++)
		{
			if (i & gap)
				continue;

			Bits differences = (vectors[i] >> gap ^ vectors[i + gap]) & low[round];

			vectors[i + gap] ^= differences;
			vectors[i] ^= differences << gap;
		}
	}
}

static TARGET void
find_exits(const GpfMaskPlan *plan, const GpfCrown *crown, GpfMask *masks,
		   uint8_t exits[GPF_CPU_BLOCK_ROWS])
{
	GpfMask in_exit[GPF_MOST_EXITS + 7];
	GpfMask planes[9]; /* plane b has bit b of each row's exit */
	uint32_t count = crown->n_splits + 1;

	make_set_masks(plan, crown, masks);
	divide_rows(masks, crown, in_exit);
	for (uint32_t b = 0; b < 9; b += 3)
		count = encode_three_bits(in_exit, count, &planes[b]);

	for (uint32_t p = 0; p < PARTS; p++)
	{
		Bits vectors[8];

		UNROLL
		for (uint32_t b = 0; b < 8; b++)
			vectors[b] = parts_of(&planes[b])[p];
		transpose_bits(vectors);
		UNROLL
		for (uint32_t b = 0; b < 8; b++)
			memcpy(exits + b * MASK_BYTES + p * VECTOR_BYTES, &vectors[b], VECTOR_BYTES);
	}
}

#endif
