/*
 * The kernels for processors with AVX2.
 */
#ifdef __x86_64__

#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2")))

#include <immintrin.h>

#include "cpu/compare.h"
#include "cpu/members.h"
#include "cpu/sweep.h"
#include "cpu/walk.h"

INLINE NodeLanes
load_nodes(const GpfNode *const nodes[LANES])
{
	__m256d even = _mm256_loadu2_m128d(&nodes[2]->threshold, &nodes[0]->threshold);
	__m256d odd = _mm256_loadu2_m128d(&nodes[3]->threshold, &nodes[1]->threshold);

	return (NodeLanes){_mm256_unpacklo_pd(even, odd), (Bits) _mm256_unpackhi_pd(even, odd)};
}

INLINE Doubles
widen(HalfFloats floats)
{
	return _mm256_cvtps_pd(floats);
}

INLINE bool
any_bit(Bits lanes, uint64_t bits)
{
	return !_mm256_testz_si256((__m256i) lanes, _mm256_set1_epi64x(bits));
}

const GpfWalkKernels gpf_avx2_walks = {walk_block, walk_row};
const GpfKernels gpf_avx2_kernels = {
	VECTOR_BYTES, make_comparison_masks, make_set_masks, find_exits, find_turns, &gpf_avx2_walks,
};

#endif
