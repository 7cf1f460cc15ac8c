/*
 * What a test may see and change of the emulated GPU.
 */
#ifndef GPF_EMULATOR_H
#define GPF_EMULATOR_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GpfEmulatedGpu
{
	bool has_context;
	bool is_taken; /* by another process, in exclusive-process mode */
} GpfEmulatedGpu;

/* Its address is NULL in a program that is linked without the emulator. */
extern GpfEmulatedGpu gpf_emulated_gpu __attribute__((weak));

#ifdef __cplusplus
}
#endif

#endif
