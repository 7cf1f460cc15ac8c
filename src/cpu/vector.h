/*
 * The vectors that kernels are written in. They are the compiler's own, with its operators.
 *
 * A kernels_*.c first defines VECTOR_BYTES, and TARGET as the attributes that its functions need.
 */
#ifndef GPF_CPU_VECTOR_H
#define GPF_CPU_VECTOR_H

#include "cpu/masks.h"

#define INLINE static inline TARGET __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES), may_alias))
typedef VECTOR_OF(uint64_t) Bits;
typedef VECTOR_OF(uint8_t) Bytes;
typedef VECTOR_OF(int32_t) Ints;
typedef VECTOR_OF(float) Floats;
typedef VECTOR_OF(double) Doubles;

/* Of Bits and Doubles. {EACH_LANE(f)} initialises one with f(0), f(1), ... */
#define LANES (VECTOR_BYTES / 8)
#if LANES == 2
#define EACH_LANE(f) f(0), f(1)
#elif LANES == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#else
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#endif

/*
 * A mask's rows are in such an order that no step has to move data between lanes, so the same code
 * suits every width of vector.
 */
#define MASK_BYTES ((uint32_t) sizeof(GpfMask))
#define PARTS (MASK_BYTES / VECTOR_BYTES) /* vectors in a mask */

INLINE Bits *
parts_of(GpfMask *mask)
{
	return (Bits *) mask->bits;
}

/*
 * Takes each lane as groups of eight items, of 1 or 8 bits each. In every group, item j of vector i
 * changes places with item i of vector j.
 */
INLINE void
transpose_eight(Bits vectors[8], uint32_t item_bits)
{
	UNROLL
	for (uint32_t round = 0; round < 3; round++)
	{
		uint32_t gap = 1U << round;
		uint32_t shift = gap * item_bits;
		uint64_t low = UINT64_MAX / (((uint64_t) 1 << shift) + 1); /* 0x5555..., 0x3333..., ... */

		UNROLL
		for (uint32_t i = 0; i < 8; i++)
		{
			if (i & gap)
				continue;

			Bits differences = (vectors[i] >> shift ^ vectors[i + gap]) & low;

			vectors[i + gap] ^= differences;
			vectors[i] ^= differences << shift;
		}
	}
}

#endif
