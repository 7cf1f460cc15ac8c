/*
 * The sweep for any processor: SSE2 on x86-64, NEON on ARM, and plain words where there is neither.
 */
#define SWEEPER gpf_portable_sweeper
#define VECTOR_BYTES 16
#define TARGET
#include "cpu/sweep_body.h"
