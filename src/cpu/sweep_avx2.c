/*
 * The sweep for processors with AVX2.
 */
#ifdef __x86_64__
#define SWEEPER gpf_avx2_sweeper
#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2")))
#include "cpu/sweep_body.h"
#endif
