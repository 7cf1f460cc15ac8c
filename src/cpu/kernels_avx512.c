/*
 * The kernels for processors with AVX-512.
 */
#ifdef __x86_64__

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))

#include <immintrin.h>

#include "cpu/sweep.h"
#include "cpu/walk.h"

INLINE __m512d
load_every_other(const GpfNode *const *nodes)
{
	__m512d four = _mm512_castpd128_pd512(_mm_loadu_pd(&nodes[0]->threshold));

	four = _mm512_insertf64x2(four, _mm_loadu_pd(&nodes[2]->threshold), 1);
	four = _mm512_insertf64x2(four, _mm_loadu_pd(&nodes[4]->threshold), 2);
	return _mm512_insertf64x2(four, _mm_loadu_pd(&nodes[6]->threshold), 3);
}

INLINE NodeLanes
load_nodes(const GpfNode *const nodes[LANES])
{
	__m512d even = load_every_other(nodes);
	__m512d odd = load_every_other(nodes + 1);

	return (NodeLanes){_mm512_unpacklo_pd(even, odd), (Bits) _mm512_unpackhi_pd(even, odd)};
}

INLINE Doubles
widen(HalfFloats floats)
{
	return _mm512_cvtps_pd(floats);
}

INLINE bool
any_bit(Bits lanes, uint64_t bits)
{
	return _mm512_test_epi64_mask((__m512i) lanes, _mm512_set1_epi64(bits)) != 0;
}

const GpfKernels gpf_avx512_kernels = {VECTOR_BYTES, make_masks, find_exits, walk_block, walk_row};

#endif
