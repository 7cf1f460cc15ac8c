/*
 * Defines the settings of the queue, the cache and the worker.
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"

#include "pg/settings.h"

#define DEFAULT_BATCH_ROWS 8192
#define DEFAULT_CACHE_SIZE_KB (1024 * 1024)
#define DEFAULT_MAX_GPU_BACKENDS 4
#define DEFAULT_WORKER_IDLE_TIMEOUT_MS (10 * 60 * 1000)

int gpf_device_setting = GPF_DEVICE_AUTO;
int gpf_batch_rows = DEFAULT_BATCH_ROWS;
int gpf_cache_size_kb = DEFAULT_CACHE_SIZE_KB;
int gpf_max_gpu_backends = DEFAULT_MAX_GPU_BACKENDS;
int gpf_worker_idle_timeout_ms = DEFAULT_WORKER_IDLE_TIMEOUT_MS;

static int gpu_number;
static bool stand_in;

static const struct config_enum_entry devices[] = {
	{"auto", GPF_DEVICE_AUTO, false},
	{"cpu", GPF_DEVICE_CPU, false},
	{"gpu", GPF_DEVICE_GPU, false},
	{NULL, 0, false},
};

int
gpf_chosen_gpu(void)
{
	return stand_in ? GPF_FIRST_STAND_IN + gpu_number : gpu_number;
}

void
gpf_define_settings(void)
{
	DefineCustomEnumVariable(
		"gpuforest.device", "Chooses where rows are scored.",
		"auto takes whichever finishes first; gpu never falls back to the CPU.",
		&gpf_device_setting, GPF_DEVICE_AUTO, devices, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("gpuforest.batch_rows", "Sets the most rows in a batch.",
							"A batch is also capped in bytes and in time.", &gpf_batch_rows,
							DEFAULT_BATCH_ROWS, 1, INT_MAX, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"gpuforest.cache_size", "Sets the most memory that one process keeps models in.",
		"Host and GPU memory count together.", &gpf_cache_size_kb, DEFAULT_CACHE_SIZE_KB, 0,
		INT_MAX, PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("gpuforest.max_gpu_backends",
							"Sets how many backends may hold a context of their own on a GPU.",
							"The others share one through the GPU worker.", &gpf_max_gpu_backends,
							DEFAULT_MAX_GPU_BACKENDS, 0, INT_MAX, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("gpuforest.gpu_number", "Chooses among several GPUs.",
							"The view gpuforest_devices lists their numbers.", &gpu_number, 0, 0,
							GPF_MAX_GPUS - 1, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"gpuforest.worker_idle_timeout", "Sets how long the GPU worker stays without work.",
		"0 keeps it for ever.", &gpf_worker_idle_timeout_ms, DEFAULT_WORKER_IDLE_TIMEOUT_MS, 0,
		INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomBoolVariable("gpuforest.debug_stand_in", "Makes the CPU play the GPU, for tests.",
							 NULL, &stand_in, false, PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL,
							 NULL);
}
