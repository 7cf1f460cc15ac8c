/*
 * What the benchmarks written in C share. A failure ends the program.
 */
#ifndef GPF_BENCH_SUPPORT_H
#define GPF_BENCH_SUPPORT_H

#include "device/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For the calls whose success is passed to gpf_bench_check(). */
extern GpfError gpf_bench_error;

void gpf_bench_check(bool succeeded);

/* Whole pages, so that they can be pinned. */
void *gpf_bench_allocate(size_t bytes);
void *gpf_bench_read(const char *path, size_t *size);

/* NULL, with a warning, if there is no such file. */
GpfForest *gpf_bench_forest(const char *path);

/* Raw rows. They are float64 if the name ends in .f64, and otherwise float32. */
GpfRows gpf_bench_rows(const char *path, const GpfForest *forest);

/* Opens the first GPU and prints its name, or says why there is none. */
bool gpf_bench_open_gpu(void);

/* Submits one job, and waits for it. */
void gpf_bench_run_on_gpu(GpfLane *lane, const GpfRows *rows, GpfDeviceJob job);

/* Of a monotonic clock. */
double gpf_bench_seconds(void);

/* This thread's CPU time, which other work on the machine disturbs less than the clock's. */
double gpf_bench_cpu_seconds(void);

/* Sorts the values. */
double gpf_bench_median(double *values, size_t count);

#ifdef __cplusplus
}
#endif

#endif
