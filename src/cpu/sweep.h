/*
 * The vector half of an engine: it makes a block's masks, and sweeps crowns with them.
 */
#ifndef GPF_CPU_SWEEP_H
#define GPF_CPU_SWEEP_H

#include "cpu/crown.h"

typedef struct GpfSweeper
{
	uint32_t vector_bytes;

	/* Makes the mask of every comparison, for at most GPF_CPU_BLOCK_ROWS rows. */
	void (*make_masks)(GpfMaskPlan *plan, const GpfRows *block, uint32_t n_columns);

	/* Writes the exit that each row takes. Those past the block's last row mean nothing. */
	void (*find_exits)(GpfMaskPlan *plan, const GpfCrown *crown, uint8_t exits[GPF_CPU_BLOCK_ROWS]);
} GpfSweeper;

extern const GpfSweeper gpf_portable_sweeper;

#ifdef __x86_64__
extern const GpfSweeper gpf_avx2_sweeper;
extern const GpfSweeper gpf_avx512_sweeper;
#endif

#endif
