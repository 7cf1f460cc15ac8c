/*
 * The vectors that kernels are written in. They are the compiler's own, with its operators.
 *
 * A kernels_*.c defines VECTOR_BYTES, and TARGET as the attributes that its functions need, before
 * it includes this. Then it defines the functions at the end, which no operator does well.
 */
#ifndef GPF_CPU_VECTOR_H
#define GPF_CPU_VECTOR_H

#include "forest/forest.h"

#define INLINE static inline TARGET __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES), may_alias))
typedef VECTOR_OF(uint64_t) Bits;
typedef VECTOR_OF(uint8_t) Bytes;
typedef VECTOR_OF(float) Floats;
typedef VECTOR_OF(double) Doubles;
typedef float HalfFloats __attribute__((vector_size(VECTOR_BYTES / 2)));

/* Of Bits and Doubles. EACH_LANE(f) initialises one with f(0), f(1), ... */
#define LANES (VECTOR_BYTES / 8)
#if LANES == 2
#define EACH_LANE(f)                                                                               \
	{                                                                                              \
		f(0), f(1)                                                                                 \
	}
#elif LANES == 4
#define EACH_LANE(f)                                                                               \
	{                                                                                              \
		f(0), f(1), f(2), f(3)                                                                     \
	}
#else
#define EACH_LANE(f)                                                                               \
	{                                                                                              \
		f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)                                             \
	}
#endif

_Static_assert(sizeof(GpfNode) == 16 && offsetof(GpfNode, left) == 8, "nodes are loaded whole");

/* A node in each lane. */
typedef struct NodeLanes
{
	Doubles threshold;
	Bits links; /* `left` in the low half, and `test` in the high half */
} NodeLanes;

INLINE NodeLanes load_nodes(const GpfNode *const nodes[LANES]);
INLINE Doubles widen(HalfFloats floats);

/* Whether any lane has any of these bits. */
INLINE bool any_bit(Bits lanes, uint64_t bits);

#endif
