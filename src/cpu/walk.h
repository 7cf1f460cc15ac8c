/*
 * The scalar half of an engine: many walks at once, over the Forest's own nodes.
 */
#ifndef GPF_CPU_WALK_H
#define GPF_CPU_WALK_H

#include "cpu/cpu.h"

/*
 * Takes at most GPF_CPU_BLOCK_ROWS rows down one tree. nodes[r] starts as the index of the forest's
 * nodes that row r is at, and ends as that of its leaf.
 */
void gpf_walk_block(const GpfForest *forest, const GpfTree *tree, const GpfRows *block,
					uint32_t level, const GpfNode **nodes);

/* Takes one row down every tree, and writes the index of the leaf that it reaches in each. */
void gpf_walk_row(const GpfForest *forest, const void *row, GpfRowType type,
				  const GpfNode **leaves);

#endif
