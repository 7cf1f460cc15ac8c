/*
 * Masks. A mask has a bit for each row of a block, set if the row goes left at some split. Boosted
 * trees draw their splits from a few thousand distinct comparisons, so each comparison is made once
 * for the block, and serves every tree that has it.
 */
#ifndef GPF_CPU_MASKS_H
#define GPF_CPU_MASKS_H

#include "cpu/cpu.h"

/* A cache line. Which bit is which row is known only to sweep.h. */
typedef struct GpfMask
{
	_Alignas(GPF_CPU_BLOCK_ROWS / 8) uint8_t bits[GPF_CPU_BLOCK_ROWS / 8];
} GpfMask;

/*
 * Splits on categories rarely repeat, so their masks are not kept. The first so many masks are made
 * afresh for each tree, out of comparisons.
 */
#define GPF_SET_MASKS 255

typedef struct GpfMaskComparison
{
	double threshold; /* once the plan is finished, a number of the rows' type */
	uint32_t test;	  /* as in GpfNode, with only GPF_MISSING_LEFT and GPF_ZERO_IS_MISSING */
	uint32_t mask;
} GpfMaskComparison;

/* How to make the masks that some splits need. A zeroed plan is empty. */
typedef struct GpfMaskPlan
{
	/* Once the plan is finished, those with the same source are together. */
	GpfMaskComparison *comparisons;
	uint32_t n_comparisons;
	uint32_t n_sources;

	/* For each split on categories: a count, then that many masks, whose XOR is the split's. */
	uint32_t *terms;
	size_t n_terms;

	/* Only until the plan is finished. */
	size_t comparisons_capacity;
	size_t terms_capacity;
	uint32_t *source_uses;
	uint32_t *table; /* of masks, open-addressed; 0 is vacant */
	uint32_t table_bits;

	GpfArena arena;
} GpfMaskPlan;

/* What a comparison reads: a column, either as it is or with its zeros made missing. */
static inline uint32_t
gpf_mask_source(uint32_t test)
{
	return (test >> GPF_FLAG_BITS) * 2 + ((test & GPF_ZERO_IS_MISSING) != 0);
}

/* All of these may call gpf_fail(). */
void gpf_masks_begin(GpfMaskPlan *plan, uint32_t n_columns);

/* Returns the mask for a numeric split. */
uint32_t gpf_masks_add_comparison(GpfMaskPlan *plan, uint32_t test, double threshold);

/* Appends the terms for a split on categories. */
void gpf_masks_add_set(GpfMaskPlan *plan, const GpfForest *forest, const GpfNode *node);

void gpf_masks_finish(GpfMaskPlan *plan, uint32_t n_columns, GpfRowType type);

/* Room for one block's masks, in the plan's arena. */
GpfMask *gpf_masks_allocate(GpfMaskPlan *plan);

#endif
