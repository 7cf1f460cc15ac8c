/*
 * The inner loops of an engine. They are written once, in compare.h, members.h, sweep.h and walk.h,
 * and compiled for each width of vector by a kernels_*.c.
 */
#ifndef GPF_CPU_KERNELS_H
#define GPF_CPU_KERNELS_H

#include "cpu/crown.h"

/* A node's address, as wide as a lane of a vector on any processor. */
typedef uint64_t GpfPlace;

static inline GpfPlace
gpf_place_of(const GpfNode *node)
{
	return (uintptr_t) node;
}

static inline const GpfNode *
gpf_node_at(GpfPlace place)
{
	return (const GpfNode *) (uintptr_t) place;
}

/* Here and below, a block is at most GPF_CPU_BLOCK_ROWS rows. */
typedef struct GpfWalkKernels
{
	/*
	 * Takes a block down one tree. at[r] starts as the node that row r has reached, which is a leaf
	 * or at least `level` splits down, and ends as its leaf.
	 */
	void (*walk_block)(const GpfForest *forest, const GpfTree *tree, const GpfRows *block,
					   uint32_t level, GpfPlace *at);

	/* Takes one row down every tree, and writes the leaf that it reaches in each. */
	void (*walk_row)(const GpfForest *forest, const GpfRows *row, GpfPlace *leaves);
} GpfWalkKernels;

typedef struct GpfKernels
{
	uint32_t vector_bytes;

	/* Between them, these make all of a plan's masks. */
	void (*make_comparison_masks)(const GpfMaskPlan *plan, const GpfRows *block, GpfMask *masks);
	void (*make_set_masks)(const GpfMaskPlan *plan, const GpfRows *block, GpfMask *masks);

	/* Writes the exit that each row takes. Those past the block's last row mean nothing. */
	void (*find_exits)(const GpfCrown *crown, GpfMask *masks, uint8_t exits[GPF_CPU_BLOCK_ROWS]);

	/* The same for up to 8 levels of a symmetric tree. Bit b says: right at masks[levels[b]]. */
	void (*find_turns)(const uint32_t *levels, uint32_t n_levels, GpfMask *masks,
					   uint8_t turns[GPF_CPU_BLOCK_ROWS]);

	const GpfWalkKernels *walks;
} GpfKernels;

extern const GpfKernels gpf_portable_kernels;

#ifdef __x86_64__
extern const GpfWalkKernels gpf_avx2_walks;
extern const GpfKernels gpf_avx2_kernels;
extern const GpfKernels gpf_avx512_kernels;
#endif

#endif
