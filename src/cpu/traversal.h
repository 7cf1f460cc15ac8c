/*
 * What a GpfCpuProgram runs for GPF_SUMS and GPF_LEAVES.
 */
#ifndef GPF_TRAVERSAL_H
#define GPF_TRAVERSAL_H

#include "cpu/kernels.h"

typedef struct GpfScorer GpfScorer;

/* Each has the contract of its counterpart in cpu.h. One scorer does both kinds of work. */
GpfScorer *gpf_scorer_compile(const GpfForest *forest, GpfRowType type, const GpfKernels *kernels,
							  GpfError *error);
void gpf_scorer_run(GpfScorer *scorer, GpfWork work, const GpfRows *rows, void *results);
size_t gpf_scorer_bytes(const GpfScorer *scorer);
void gpf_scorer_free(GpfScorer *scorer);

#endif
