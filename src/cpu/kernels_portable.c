/*
 * The kernels for any processor: SSE2 on x86-64, NEON on ARM, plain words where there is neither.
 */
#define VECTOR_BYTES 16
#define TARGET

#include "cpu/compare.h"
#include "cpu/members.h"
#include "cpu/sweep.h"
#include "cpu/walk.h"

INLINE NodeLanes
load_nodes(const GpfNode *const nodes[LANES])
{
	Bits first;
	Bits second;

	memcpy(&first, nodes[0], sizeof(first));
	memcpy(&second, nodes[1], sizeof(second));
	return (NodeLanes){(Doubles) (Bits){first[0], second[0]}, {first[1], second[1]}};
}

INLINE Doubles
widen(HalfFloats floats)
{
	return (Doubles){floats[0], floats[1]};
}

INLINE bool
any_bit(Bits lanes, uint64_t bits)
{
	return (lanes[0] | lanes[1]) & bits;
}

static const GpfWalkKernels walks = {walk_block, walk_row};
const GpfKernels gpf_portable_kernels = {
	VECTOR_BYTES, make_comparison_masks, make_set_masks, find_exits, find_turns, &walks,
};
