/*
 * What happens when a GPU fails: an error under gpuforest.device = gpu, and otherwise a line in the
 * log and a spell on the CPU.
 */
#ifndef GPF_FALLBACK_H
#define GPF_FALLBACK_H

#include "pg/dispatch/workload.h"

/* Raises the error, unless the CPU may take over. Then it is logged, once. */
void gpf_gpu_failed(GpfWorkload *workload, const GpfError *error);

/* Whether a GPU failed this process in the last few seconds. */
bool gpf_gpu_failed_lately(void);

/* Lets auto try the GPU again at once. */
void gpf_forget_failures(void);

/* Logs, once in a process, why pages that were sent in place were not scored. */
void gpf_direct_reading_failed(const GpfError *error);

#endif
