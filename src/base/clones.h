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

#endif
