/*
 * What tests may ask of the CUDA device, beyond device.h.
 */
#ifndef GPF_KERNELS_H
#define GPF_KERNELS_H

#include "device/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The kernel that was chosen to walk a program's trees: "packed", "deep" or "plain". */
const char *gpf_cuda_kernel_name(const GpfProgram *program);

#ifdef __cplusplus
}
#endif

#endif
