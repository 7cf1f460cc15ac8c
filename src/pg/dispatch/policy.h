/*
 * Chooses each batch's route: gpuforest.device, and what auto means.
 */
#ifndef GPF_POLICY_H
#define GPF_POLICY_H

#include "pg/dispatch/workload.h"

/* `full` says whether the batch has as many rows as it had room for. */
GpfRoute gpf_choose_route(GpfWorkload *workload, uint32 n_rows, bool full);

/* The route to the GPU, whatever it costs. Having none is an error if gpuforest.device is gpu. */
GpfRoute gpf_gpu_route(GpfWorkload *workload);

#endif
