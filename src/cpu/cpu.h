/*
 * Scoring on the CPU: the scalar reference, and the engines that must match it bit for bit.
 */
#ifndef GPF_CPU_H
#define GPF_CPU_H

#include "forest/work.h"

/* The plain walk that defines the answer. It needs no preparation. */
void gpf_reference_sums(const GpfForest *forest, const GpfRows *rows, double *sums);
void gpf_reference_leaves(const GpfForest *forest, const GpfRows *rows, int32_t *leaves);

typedef enum GpfCpuEngine
{
	GPF_CPU_PORTABLE,
	GPF_CPU_AVX2,
	GPF_CPU_AVX512
} GpfCpuEngine;

/* The best engine that this processor runs. It runs all those before it too. */
GpfCpuEngine gpf_cpu_best_engine(void);
const char *gpf_cpu_engine_name(GpfCpuEngine engine);

/* Engines take rows in blocks of this many, and a full block costs the least for each row. */
#define GPF_CPU_BLOCK_ROWS 512

/* A forest laid out for one kind of work on one type of row. The forest must outlive it. */
typedef struct GpfCpuProgram GpfCpuProgram;

GpfCpuProgram *gpf_cpu_compile(const GpfForest *forest, GpfWork work, GpfRowType type,
							   GpfCpuEngine engine, GpfError *error);

/*
 * Cannot fail or be cancelled, so pass few enough rows. Quick for one row too. It works in the
 * program's own memory, so only one thread may run a program at a time.
 */
void gpf_cpu_run(GpfCpuProgram *program, const GpfRows *rows, void *results);

/*
 * The same, but since one row's contributions can take seconds, those give up and return false if
 * gpf_cancelled().
 */
bool gpf_cpu_try(GpfCpuProgram *program, const GpfRows *rows, void *results);

size_t gpf_cpu_program_bytes(const GpfCpuProgram *program);
void gpf_cpu_program_free(GpfCpuProgram *program);

#endif
