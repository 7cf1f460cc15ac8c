/*
 * The sweep: takes a block through crowns (crown.h), by way of its masks (masks.h).
 */
#ifndef GPF_CPU_SWEEP_H
#define GPF_CPU_SWEEP_H

#include <string.h>

#include "cpu/kernels.h"
#include "cpu/vector.h"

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

/* One part of a byte for each row, whose bit b is the row's in planes[b]. */
INLINE void
write_bytes(Bits planes[8], uint32_t part, uint8_t bytes[GPF_CPU_BLOCK_ROWS])
{
	transpose_eight(planes, 1);
	UNROLL
	for (uint32_t b = 0; b < 8; b++)
		memcpy(bytes + b * MASK_BYTES + part * VECTOR_BYTES, &planes[b], VECTOR_BYTES);
}

static TARGET void
find_exits(const GpfCrown *crown, GpfMask *masks, uint8_t exits[GPF_CPU_BLOCK_ROWS])
{
	GpfMask in_exit[GPF_MOST_EXITS + 7];
	GpfMask planes[9]; /* plane b has bit b of each row's exit */
	uint32_t count = crown->n_splits + 1;

	divide_rows(masks, crown, in_exit);
	for (uint32_t b = 0; b < 9; b += 3)
		count = encode_three_bits(in_exit, count, &planes[b]);

	for (uint32_t p = 0; p < PARTS; p++)
	{
		Bits vectors[8];

		UNROLL
		for (uint32_t b = 0; b < 8; b++)
			vectors[b] = parts_of(&planes[b])[p];
		write_bytes(vectors, p, exits);
	}
}

static TARGET void
find_turns(const uint32_t *levels, uint32_t n_levels, GpfMask *masks,
		   uint8_t turns[GPF_CPU_BLOCK_ROWS])
{
	for (uint32_t p = 0; p < PARTS; p++)
	{
		Bits vectors[8];

		UNROLL
		for (uint32_t b = 0; b < 8; b++)
			vectors[b] = b < n_levels ? ~parts_of(&masks[levels[b]])[p] : (Bits){0};
		write_bytes(vectors, p, turns);
	}
}

#endif
