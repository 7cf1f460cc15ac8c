/*
 * Makes a block's masks for numeric splits (masks.h).
 */
#ifndef GPF_CPU_COMPARE_H
#define GPF_CPU_COMPARE_H

#include <math.h>
#include <string.h>

#include "cpu/vector.h"

/* Searches that go side by side, since each step waits for a load. */
#define SEARCHES 8

/* One column of a block, with room for doubles. */
typedef struct Column
{
	Bits vectors[GPF_CPU_BLOCK_ROWS * sizeof(double) / VECTOR_BYTES];
} Column;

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

INLINE uint64_t
sign_bits(uint32_t width)
{
	return width == sizeof(float) ? 0x8000000080000000 : 0x8000000000000000;
}

/* A lane of all ones is a NaN. */
INLINE void
make_zeros_missing(Column *column, uint32_t n_bits, uint32_t width)
{
	for (uint32_t v = 0; v < n_bits * PARTS * width; v++)
		column->vectors[v] |=
			at_most(column->vectors[v] & ~sign_bits(width), GPF_ZERO_LIMIT, width);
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

/* `missing` has the rows to add to a mask, by GPF_MISSING_LEFT. */
INLINE void
compare_run(const GpfMaskRun *run, const Column *column, Bits missing[2][PARTS], GpfMask *masks,
			uint32_t n_bits, uint32_t width)
{
	for (uint32_t i = 0; i < run->count; i++)
	{
		GpfMaskComparison comparison = run->comparisons[i];
		Bits *mask = parts_of(&masks[comparison.mask]);

		for (uint32_t p = 0; p < PARTS; p++)
			mask[p] = compare_part(column, p, comparison.threshold, n_bits, width) |
					  missing[comparison.test & GPF_MISSING_LEFT][p];
	}
}

/* As gpf_search_key(), in every lane. A NaN comes last. */
INLINE Bits
search_keys(Bits x, uint32_t width)
{
	Bits negative = width == sizeof(float) ? (Bits) ((Ints) x >> 31) : -(x >> 63);

	return (x ^ (negative | sign_bits(width))) | ~at_most(x, INFINITY, width);
}

/* Left to itself, the compiler spends two more instructions on this than an add with carry. */
INLINE size_t
child_towards(const uint64_t *tree, size_t at, uint64_t key)
{
	size_t left = 2 * at;

	__asm__("" : "+r"(left));
	return left + (tree[at] < key);
}

/* For each value, in the column's order, how many of the tree's thresholds are below it. */
INLINE void
find_ranks(const GpfMaskRun *run, const Column *column, size_t *ranks, uint32_t n_bits,
		   uint32_t width)
{
	const uint64_t *tree = run->tree;
	size_t first_leaf = (size_t) 1 << run->levels;
	Column keys;

	for (uint32_t v = 0; v < n_bits * PARTS * width; v++)
		keys.vectors[v] = search_keys(column->vectors[v], width);
	for (size_t first = 0; first < n_bits * MASK_BYTES; first += SEARCHES)
	{
		size_t at[SEARCHES];
		uint64_t key[SEARCHES];

		UNROLL
		for (size_t s = 0; s < SEARCHES; s++)
		{
			key[s] = width == sizeof(float) ? ((uint32_t *) &keys)[first + s]
											: ((uint64_t *) &keys)[first + s];
			at[s] = 1;
		}
		for (uint32_t level = run->levels; level > 0; level--)
		{
			UNROLL
			for (size_t s = 0; s < SEARCHES; s++)
				at[s] = child_towards(tree, at[s], key[s]);
		}
		UNROLL
		for (size_t s = 0; s < SEARCHES; s++)
			ranks[first + s] = at[s] - first_leaf;
	}
}

/* A row is at most threshold i if its rank is, so each mask is the last with one more rank. */
INLINE void
search_run(const GpfMaskRun *run, const Column *column, Bits missing[2][PARTS], GpfMask *masks,
		   uint32_t n_bits, uint32_t width)
{
	GpfMask of_rank[1 << GPF_MOST_SEARCH_LEVELS];
	size_t ranks[GPF_CPU_BLOCK_ROWS];
	const size_t *rank = ranks;
	Bits so_far[PARTS] = {{0}};

	find_ranks(run, column, ranks, n_bits, width);
	memset(of_rank, 0, run->count * sizeof(GpfMask));
	for (size_t bit = 0; bit < n_bits; bit++)
		for (size_t part = 0; part < PARTS; part++)
			for (size_t v = 0; v < width; v++, rank += VECTOR_BYTES / width)
			{
				UNROLL
				for (size_t lane = 0; lane < VECTOR_BYTES / width; lane++)
					of_rank[rank[lane]].bits[part * VECTOR_BYTES + lane * width + v] |= 1U << bit;
			}

	for (uint32_t i = 0; i < run->count; i++)
	{
		GpfMaskComparison comparison = run->comparisons[i];

		UNROLL
		for (uint32_t p = 0; p < PARTS; p++)
		{
			so_far[p] |= parts_of(&of_rank[i])[p];
			parts_of(&masks[comparison.mask])[p] =
				so_far[p] | missing[comparison.test & GPF_MISSING_LEFT][p];
		}
	}
}

/* `width` is the size of a value. Only the lowest n_bits of each byte of a mask get a row. */
INLINE void
fill_masks(const GpfMaskPlan *plan, const GpfRows *block, GpfMask *masks, uint32_t n_bits,
		   uint32_t width)
{
	uint32_t n_columns = plan->forest->head.inputs.n_columns;
	uint32_t source = UINT32_MAX;
	Column column;
	Bits missing[2][PARTS] = {{{0}}};

	for (uint32_t i = 0; i < plan->n_runs; i++)
	{
		const GpfMaskRun *run = &plan->runs[i];
		uint32_t test = run->comparisons[0].test;

		if (gpf_mask_source(test) != source)
		{
			source = gpf_mask_source(test);
			copy_column(&column, block, n_columns, test >> GPF_FLAG_BITS, n_bits, width);
			if (test & GPF_ZERO_IS_MISSING)
				make_zeros_missing(&column, n_bits, width);
			for (uint32_t p = 0; p < PARTS; p++)
				missing[GPF_MISSING_LEFT][p] = ~compare_part(&column, p, INFINITY, n_bits, width);
		}
		if (run->levels > 0)
			search_run(run, &column, missing, masks, n_bits, width);
		else
			compare_run(run, &column, missing, masks, n_bits, width);
	}
}

/* Constant arguments let the compiler unroll each case. */
INLINE void
compare_in_width(const GpfMaskPlan *plan, const GpfRows *block, GpfMask *masks, uint32_t width)
{
	if (block->count <= 2 * MASK_BYTES)
		fill_masks(plan, block, masks, 2, width);
	else if (block->count <= 4 * MASK_BYTES)
		fill_masks(plan, block, masks, 4, width);
	else
		fill_masks(plan, block, masks, 8, width);
}

static TARGET void
make_comparison_masks(const GpfMaskPlan *plan, const GpfRows *block, GpfMask *masks)
{
	if (block->type == GPF_FLOAT32)
		compare_in_width(plan, block, masks, sizeof(float));
	else
		compare_in_width(plan, block, masks, sizeof(double));
}

#endif
