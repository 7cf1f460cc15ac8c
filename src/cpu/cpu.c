/*
 * Chooses a CPU engine, and runs programs on it.
 */
#include "cpu/cpu.h"

#include <stdlib.h>

#include "cpu/shap.h"

struct GpfCpuProgram
{
	const GpfForest *forest;
	GpfWork work;
	GpfCpuShap *shap;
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

GpfCpuProgram *
gpf_cpu_compile(const GpfForest *forest, GpfWork work, GpfRowType type, GpfCpuEngine engine,
				GpfError *error)
{
	GpfCpuProgram *program = calloc(1, sizeof(GpfCpuProgram));

	if (program == NULL)
	{
		gpf_set_error(error, GPF_NO_MEMORY, "Free some memory and try again.", "out of memory");
		return NULL;
	}
	program->forest = forest;
	program->work = work;
	if (work == GPF_CONTRIBUTIONS &&
		(program->shap = gpf_cpu_shap_compile(forest, engine, error)) == NULL)
	{
		free(program);
		return NULL;
	}
	return program;
}

void
gpf_cpu_run(GpfCpuProgram *program, const GpfRows *rows, void *results)
{
	if (program->work == GPF_CONTRIBUTIONS)
		gpf_cpu_shap_run(program->shap, rows, results);
	else if (program->work == GPF_LEAVES)
		gpf_reference_leaves(program->forest, rows, results);
	else
		gpf_reference_sums(program->forest, rows, results);
}

size_t
gpf_cpu_program_bytes(const GpfCpuProgram *program)
{
	return sizeof(GpfCpuProgram) + (program->shap ? gpf_cpu_shap_bytes(program->shap) : 0);
}

void
gpf_cpu_program_free(GpfCpuProgram *program)
{
	if (program != NULL && program->shap != NULL)
		gpf_cpu_shap_free(program->shap);
	free(program);
}
