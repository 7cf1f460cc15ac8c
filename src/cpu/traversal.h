/*
 * What a GpfCpuProgram runs for GPF_SUMS and GPF_LEAVES.
 */
#ifndef GPF_TRAVERSAL_H
#define GPF_TRAVERSAL_H

#include "cpu/kernels.h"

typedef struct GpfTraversal GpfTraversal;

/* Each has the contract of its counterpart in cpu.h. One traversal does both kinds of work. */
GpfTraversal *gpf_traversal_compile(const GpfForest *forest, GpfRowType type,
									const GpfKernels *kernels, GpfError *error);
void gpf_traversal_run(GpfTraversal *traversal, GpfWork work, const GpfRows *rows, void *results);
size_t gpf_traversal_bytes(const GpfTraversal *traversal);
void gpf_traversal_free(GpfTraversal *traversal);

#endif
