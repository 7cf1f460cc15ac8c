/*
 * The kernels for processors with AVX-512. A walk is bound by its loads, and eight lanes measure no
 * quicker than four, so only the sweep is widened.
 */
#ifdef __x86_64__

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#define HAS_OWN_ADD_ANSWER

#include <immintrin.h>

#include "cpu/compare.h"
#include "cpu/members.h"
#include "cpu/sweep.h"

/* Comparisons give mask registers here, and turning those into vectors would double the work. */
INLINE Bits
add_answer(Bits answers, size_t bit, Bits x, double threshold, uint32_t width)
{
	__m512i old = (__m512i) answers;
	__m512i ones = _mm512_set1_epi8((char) (1 << bit));

	if (width == sizeof(float))
		return (Bits) _mm512_mask_or_epi32(
			old, _mm512_cmp_ps_mask(_mm512_set1_ps((float) threshold), (__m512) x, _CMP_GE_OQ), old,
			ones);
	return (Bits) _mm512_mask_or_epi64(
		old, _mm512_cmp_pd_mask(_mm512_set1_pd(threshold), (__m512d) x, _CMP_GE_OQ), old, ones);
}

const GpfKernels gpf_avx512_kernels = {
	VECTOR_BYTES, make_comparison_masks, make_set_masks, find_exits, find_turns, &gpf_avx2_walks,
};

#endif
