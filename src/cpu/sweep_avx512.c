/*
 * The sweep for processors with AVX-512.
 */
#ifdef __x86_64__
#define SWEEPER gpf_avx512_sweeper
#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#include "cpu/sweep_body.h"
#endif
