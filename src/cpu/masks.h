/*
 * Masks. A mask has a bit for each row of a block, set if the row goes left at some split. All of a
 * block's masks are made first, column by column, and then serve every tree (crown.h).
 *
 * Boosted trees draw their numeric splits from a few thousand distinct comparisons, so each is made
 * only once (compare.h). Splits on categories repeat less often, but 64 of them on one column cost
 * one look-up a row, however large their sets are (members.h).
 */
#ifndef GPF_CPU_MASKS_H
#define GPF_CPU_MASKS_H

#include "cpu/cpu.h"

/* A cache line. Row r of a block is bit r / 64 of byte r % 64. */
typedef struct GpfMask
{
	_Alignas(GPF_CPU_BLOCK_ROWS / 8) uint8_t bits[GPF_CPU_BLOCK_ROWS / 8];
} GpfMask;

typedef struct GpfMaskComparison
{
	double threshold; /* once the plan is finished, a number of the rows' type */
	uint32_t test;	  /* as in GpfNode, with only GPF_MISSING_LEFT and GPF_ZERO_IS_MISSING */
	uint32_t mask;
} GpfMaskComparison;

/*
 * Comparisons with one source, by ascending threshold. If they are few, every row makes each. If
 * they are many, every row searches for its place among them.
 */
#define GPF_MOST_SEARCH_LEVELS 9

typedef struct GpfMaskRun
{
	const GpfMaskComparison *comparisons;
	uint32_t count;
	uint32_t levels; /* of the search tree; 0 if there is none */

	/*
	 * The thresholds, and at least one infinity after them, as gpf_search_key() gives them. The
	 * root is at 1, and the children of i at 2 * i and 2 * i + 1.
	 */
	uint64_t *tree;
} GpfMaskRun;

/* The kinds of value that a split on categories tells apart. Code c is GPF_FIRST_CODE_SLOT + c. */
enum
{
	GPF_MISSING_SLOT,
	GPF_NO_CODE_SLOT,
	GPF_ABOVE_MINUS_ONE_SLOT,
	GPF_FIRST_CODE_SLOT
};

#define GPF_BUNDLE_SETS 64

/* Splits on the categories of one column. They have consecutive masks. */
typedef struct GpfSetBundle
{
	uint32_t column;
	uint32_t first_mask;
	uint32_t n_sets;
	uint32_t n_codes;	 /* no set on this column has a member as large */
	uint64_t *goes_left; /* for each slot, a bit for each split */
	const GpfNode *splits[GPF_BUNDLE_SETS];
} GpfSetBundle;

/* How to make the masks that some splits need. A zeroed plan is empty. */
typedef struct GpfMaskPlan
{
	uint32_t n_masks;

	GpfMaskComparison *comparisons;
	uint32_t n_comparisons;
	GpfMaskRun *runs; /* those with the same source are together */
	uint32_t n_runs;

	GpfSetBundle *bundles; /* once the plan is finished, those of one column are together */
	uint32_t n_bundles;
	double bundle_bytes; /* that their tables take, or will */

	/* Only until the plan is finished. */
	size_t comparisons_capacity;
	size_t bundles_capacity;
	struct GpfColumnUse *uses;
	uint32_t *table; /* each comparison's index + 1, open-addressed; 0 is vacant */
	uint32_t table_bits;
	struct GpfRecentSet *recent_sets;

	const GpfForest *forest;
	GpfRowType type;
	double comparison_cost; /* of one that every row makes */
	double cost;			/* of all the masks; both are rough, and in cycles for a block */

	GpfArena arena;
} GpfMaskPlan;

/* What a comparison reads: a column, either as it is or with its zeros made missing. */
static inline uint32_t
gpf_mask_source(uint32_t test)
{
	return (test >> GPF_FLAG_BITS) * 2 + ((test & GPF_ZERO_IS_MISSING) != 0);
}

/* From the bits of a number that is `width` bytes wide, an integer that sorts as numbers do. */
static inline uint64_t
gpf_search_key(uint64_t bits, uint32_t width)
{
	uint64_t sign = (uint64_t) 1 << (8 * width - 1);

	return bits & sign ? bits ^ (sign | (sign - 1)) : bits | sign;
}

/* Whether two splits make the same test, and so have the same mask. */
bool gpf_same_split(const GpfForest *forest, const GpfNode *a, const GpfNode *b);

/* All of these may call gpf_fail(). */
void gpf_masks_begin(GpfMaskPlan *plan, const GpfForest *forest, GpfRowType type,
					 uint32_t vector_bytes);

/* Returns the number of a split's mask. */
uint32_t gpf_masks_add(GpfMaskPlan *plan, const GpfNode *split);

void gpf_masks_finish(GpfMaskPlan *plan);

/* Room for one block's masks, in the plan's arena. */
GpfMask *gpf_masks_allocate(GpfMaskPlan *plan);

#endif
