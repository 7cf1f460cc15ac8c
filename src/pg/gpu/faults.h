/*
 * Fault injection, for tests: all that gpuforest.debug_fault does.
 */
#ifndef GPF_FAULTS_H
#define GPF_FAULTS_H

#include "storage/latch.h"

#include "pg/catalog/cache.h"

void gpf_define_fault_setting(void);

/* Whether to behave as if the server had run out of these. */
bool gpf_fault_denies_shared_memory(void);
bool gpf_fault_denies_worker_slot(void);

/* Whether listing the GPUs is to fail. If so, fills in the error. */
bool gpf_fault_hides_gpus(GpfError *error);

/* Sets the device up to fail its next call, or not to. The call is about `model`, if any. */
void gpf_fault_arm_device(const GpfDevice *device, const GpfCacheEntry *model);

/* Nanoseconds to add to a batch: before it starts, and to the time of each job's kernels. */
double gpf_fault_wait_time(void);
double gpf_fault_kernel_time(uint32 n_rows);

/*
 * The worker serves each request under the setting of the client that sent it. A client publishes
 * its setting before it sends, and the worker adopts it; or none, for a NULL client.
 */
void gpf_fault_publish(void);
void gpf_fault_adopt(const Latch *client);

#endif
