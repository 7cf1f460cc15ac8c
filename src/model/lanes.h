/*
 * The compiler's vectors, for the functions here that are GPF_ALSO_FOR_AVX2.
 */
#ifndef GPF_LANES_H
#define GPF_LANES_H

#include <stdint.h>

#include "base/clones.h"

#ifdef __x86_64__
#define GPF_LANES 4
#else
#define GPF_LANES 2
#endif

/* For a helper of such a function, which must be compiled twice with it. */
#define GPF_INLINE static inline __attribute__((always_inline))

typedef double GpfDoubles __attribute__((vector_size(GPF_LANES * sizeof(double))));
typedef uint64_t GpfBits __attribute__((vector_size(GPF_LANES * sizeof(uint64_t))));

/* A true comparison is all ones, which is also a NaN. */
#define GPF_WHERE(mask, a, b)                                                                      \
	((GpfDoubles) (((GpfBits) (mask) & (GpfBits) (a)) | (~(GpfBits) (mask) & (GpfBits) (b))))
#define GPF_MISSING_WHERE(mask, x) ((GpfDoubles) ((GpfBits) (mask) | (GpfBits) (x)))

#endif
