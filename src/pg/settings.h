/*
 * The settings that decide where rows are scored.
 */
#ifndef GPF_SETTINGS_H
#define GPF_SETTINGS_H

/* GPUs are numbered from 0. The stand-ins follow, in the order of gpuforest.gpu_number. */
#define GPF_MAX_GPUS 16
#define GPF_FIRST_STAND_IN GPF_MAX_GPUS

static inline bool
gpf_is_stand_in(int gpu)
{
	return gpu >= GPF_FIRST_STAND_IN;
}

typedef enum GpfDeviceSetting
{
	GPF_DEVICE_AUTO,
	GPF_DEVICE_CPU,
	GPF_DEVICE_GPU
} GpfDeviceSetting;

extern int gpf_device_setting;
extern int gpf_batch_rows;
extern int gpf_cache_size_kb;
extern int gpf_max_gpu_backends;
extern int gpf_worker_idle_timeout_ms;

/* The number of the GPU that the settings ask for. */
int gpf_chosen_gpu(void);

void gpf_define_settings(void);

#endif
