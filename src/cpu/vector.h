/*
 * The vectors that kernels are written in. They are the compiler's own, with its operators.
 *
 * A kernels_*.c first defines VECTOR_BYTES, and TARGET as the attributes that its functions need.
 */
#ifndef GPF_CPU_VECTOR_H
#define GPF_CPU_VECTOR_H

#include <stdint.h>

#define INLINE static inline TARGET __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES), may_alias))
typedef VECTOR_OF(uint64_t) Bits;
typedef VECTOR_OF(uint8_t) Bytes;
typedef VECTOR_OF(float) Floats;
typedef VECTOR_OF(double) Doubles;

#endif
