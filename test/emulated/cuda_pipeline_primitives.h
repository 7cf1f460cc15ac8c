/*
 * Asynchronous copies to shared memory. Their destination holds rubbish from when they start until
 * they are waited for, so a missing barrier gives a wrong answer.
 */
#ifndef GPF_EMULATED_CUDA_PIPELINE_PRIMITIVES_H
#define GPF_EMULATED_CUDA_PIPELINE_PRIMITIVES_H

#include <stddef.h>

void gpf_start_copy(void *to, const void *from, size_t bytes);
void gpf_finish_copies();

#define __pipeline_memcpy_async gpf_start_copy
#define __pipeline_commit()
#define __pipeline_wait_prior(n) gpf_finish_copies()

#endif
