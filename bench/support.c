/*
 * Files, memory, the GPU and clocks for benchmarks.
 */
#include "support.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "import/import.h"

GpfError gpf_bench_error;

void
gpf_bench_check(bool succeeded)
{
	if (!succeeded)
		errx(1, "%s", gpf_bench_error.message);
}

void *
gpf_bench_allocate(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "could not allocate %zu bytes", bytes);
	return memory;
}

void *
gpf_bench_read(const char *path, size_t *size)
{
	FILE *file = fopen(path, "rb");
	struct stat status;

	if (!file || fstat(fileno(file), &status) != 0)
		err(1, "%s", path);
	*size = status.st_size;

	void *bytes = gpf_bench_allocate(*size);

	if (fread(bytes, *size, 1, file) != 1 || fclose(file) != 0)
		err(1, "%s", path);
	return bytes;
}

GpfForest *
gpf_bench_forest(const char *path)
{
	GpfNotices notices = {0};
	size_t size;

	if (access(path, F_OK) != 0)
	{
		warn("skipping %s", path);
		return NULL;
	}

	void *bytes = gpf_bench_read(path, &size);
	GpfForest *forest = gpf_import(bytes, size, &(GpfImportOptions){0}, &notices, &gpf_bench_error);

	gpf_bench_check(forest);
	munmap(bytes, size);
	return forest;
}

GpfRows
gpf_bench_rows(const char *path, const GpfForest *forest)
{
	const char *suffix = strrchr(path, '.');
	GpfRowType type = suffix && strcmp(suffix, ".f64") == 0 ? GPF_FLOAT64 : GPF_FLOAT32;
	size_t size;
	void *values = gpf_bench_read(path, &size);

	return (GpfRows){values, type, size / type / forest->head.inputs.n_columns};
}

bool
gpf_bench_open_gpu(void)
{
	GpfDeviceInfo info;
	double start = gpf_bench_seconds();

	if (gpf_cuda_device.list(&info, 1, &gpf_bench_error) == 0)
	{
		warnx("skipping the GPU: %s", gpf_bench_error.message);
		return false;
	}
	gpf_bench_check(gpf_cuda_device.open(0, &gpf_bench_error));
	printf("%s, opened in %.0f ms\n", info.name, 1e3 * (gpf_bench_seconds() - start));
	return true;
}

void
gpf_bench_run_on_gpu(GpfLane *lane, const GpfRows *rows, GpfDeviceJob job)
{
	GpfLaneState state = GPF_LANE_BUSY;

	gpf_bench_check(gpf_cuda_device.submit(lane, rows, &job, 1, &gpf_bench_error));
	while (state == GPF_LANE_BUSY)
		state = gpf_cuda_device.poll(lane, &gpf_bench_error);
	gpf_bench_check(state == GPF_LANE_IDLE);
}

static double
read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double) now.tv_sec + 1e-9 * (double) now.tv_nsec;
}

double
gpf_bench_seconds(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

double
gpf_bench_cpu_seconds(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static int
compare_doubles(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

double
gpf_bench_median(double *values, size_t count)
{
	qsort(values, count, sizeof(double), compare_doubles);
	return values[count / 2];
}
