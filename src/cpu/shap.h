/*
 * Exact path-dependent TreeSHAP on the CPU: what a GpfCpuProgram runs for GPF_CONTRIBUTIONS.
 */
#ifndef GPF_CPU_SHAP_H
#define GPF_CPU_SHAP_H

#include "cpu/cpu.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GpfCpuShap GpfCpuShap;

/* Refuses a forest without covers or with linear leaves. The forest must outlive the result. */
GpfCpuShap *gpf_cpu_shap_compile(const GpfForest *forest, GpfCpuEngine engine, GpfError *error);
void gpf_cpu_shap_run(GpfCpuShap *shap, const GpfRows *rows, double *contributions);

/*
 * The same, except that it gives up and returns false once gpf_cancelled(). A single row of a
 * large forest with many classes can take seconds.
 */
bool gpf_cpu_shap_try(GpfCpuShap *shap, const GpfRows *rows, double *contributions);

size_t gpf_cpu_shap_bytes(const GpfCpuShap *shap);
void gpf_cpu_shap_free(GpfCpuShap *shap);

#ifdef __cplusplus
}
#endif

#endif
