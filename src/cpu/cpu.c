/*
 * Chooses a CPU engine, and runs programs on it.
 */
#include "cpu/cpu.h"

#include <stdlib.h>

#include "cpu/shap.h"
#include "cpu/traversal.h"

struct GpfCpuProgram
{
	GpfWork work;
	GpfCpuShap *shap;		 /* for contributions */
	GpfTraversal *traversal; /* for anything else */
};

GpfCpuEngine
gpf_cpu_best_engine(void)
{
#ifdef __x86_64__
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
		!__builtin_cpu_supports("fma"))
		return GPF_CPU_PORTABLE;
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
		return GPF_CPU_AVX512;
	return GPF_CPU_AVX2;
#else
	return GPF_CPU_PORTABLE;
#endif
}

const char *
gpf_cpu_engine_name(GpfCpuEngine engine)
{
	static const char *const names[] = {"portable", "AVX2", "AVX-512"};

	return names[engine];
}

static const GpfKernels *
kernels_of(GpfCpuEngine engine)
{
#ifdef __x86_64__
	if (engine == GPF_CPU_AVX512)
		return &gpf_avx512_kernels;
	if (engine == GPF_CPU_AVX2)
		return &gpf_avx2_kernels;
#endif
	return &gpf_portable_kernels;
}

GpfCpuProgram *
gpf_cpu_compile(const GpfForest *forest, GpfWork work, GpfRowType type, GpfCpuEngine engine,
				GpfError *error)
{
	GpfCpuProgram *program = calloc(1, sizeof(GpfCpuProgram));

	if (program == NULL)
	{
		gpf_set_no_memory(error);
		return NULL;
	}
	program->work = work;
	if (work == GPF_CONTRIBUTIONS)
		program->shap = gpf_cpu_shap_compile(forest, engine, error);
	else
		program->traversal = gpf_traversal_compile(forest, type, kernels_of(engine), error);
	if (program->shap == NULL && program->traversal == NULL)
	{
		free(program);
		return NULL;
	}
	return program;
}

void
gpf_cpu_run(GpfCpuProgram *program, const GpfRows *rows, void *results)
{
	if (program->shap != NULL)
		gpf_cpu_shap_run(program->shap, rows, results);
	else
		gpf_traversal_run(program->traversal, program->work, rows, results);
}

bool
gpf_cpu_try(GpfCpuProgram *program, const GpfRows *rows, void *results)
{
	if (program->shap != NULL)
		return gpf_cpu_shap_try(program->shap, rows, results);
	gpf_cpu_run(program, rows, results);
	return true;
}

size_t
gpf_cpu_program_bytes(const GpfCpuProgram *program)
{
	if (program->shap != NULL)
		return sizeof(GpfCpuProgram) + gpf_cpu_shap_bytes(program->shap);
	return sizeof(GpfCpuProgram) + gpf_traversal_bytes(program->traversal);
}

void
gpf_cpu_program_free(GpfCpuProgram *program)
{
	if (program == NULL)
		return;
	if (program->shap != NULL)
		gpf_cpu_shap_free(program->shap);
	gpf_traversal_free(program->traversal);
	free(program);
}
