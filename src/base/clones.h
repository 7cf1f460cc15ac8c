/*
 * Compiling a function for more than one kind of processor.
 */
#ifndef GPF_CLONES_H
#define GPF_CLONES_H

/* Compiles a function twice, and has the loader choose the one that the processor can run. */
#ifdef __x86_64__
#define GPF_ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define GPF_ALSO_FOR_AVX2
#endif

/* Starts the definition of a function, in a header, that kernels call too. */
#ifdef __CUDACC__
#define GPF_PROCESSORS __host__ __device__
#else
#define GPF_PROCESSORS
#endif
#define GPF_ALSO_FOR_GPU static inline __attribute__((always_inline)) GPF_PROCESSORS

#define GPF_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define GPF_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#endif
