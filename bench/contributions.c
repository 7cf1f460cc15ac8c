/*
 * Times contributions on one CPU thread and on the GPU, for bench/contributions.py.
 *
 *     contributions MODEL ROWS ANSWERS
 *
 * ROWS holds float32 features. The CPU's float64 results for the first of them go to ANSWERS.
 * Each line printed is an engine, a batch size and rows a second. The GPU's times include copies.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "cpu/cpu.h"
#include "device/device.h"
#include "import/import.h"

#define CPU_ROWS 64
#define REPEATS 3

typedef struct Bench
{
	const GpfForest *forest;
	GpfRows rows;
	size_t result_bytes; /* of one row */
	char *answers;		 /* for CPU_ROWS rows */
	char *results;		 /* for all rows */
	GpfCpuProgram *on_cpu;
	GpfProgram *on_gpu;
	GpfLane *lane;
	GpfError error;
} Bench;

static void
check(const Bench *bench, bool succeeded)
{
	if (!succeeded)
		errx(1, "%s", bench->error.message);
}

/* Whole pages, so that they can be pinned. */
static void *
allocate(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "could not allocate %zu bytes", bytes);
	return memory;
}

static void *
read_file(const char *path, size_t *size)
{
	FILE *file = fopen(path, "rb");
	struct stat status;

	if (!file || fstat(fileno(file), &status) != 0)
		err(1, "%s", path);
	*size = status.st_size;

	void *bytes = allocate(*size);

	if (fread(bytes, *size, 1, file) != 1 || fclose(file) != 0)
		err(1, "%s", path);
	return bytes;
}

static void
run_on_cpu(Bench *bench, const GpfRows *rows)
{
	gpf_cpu_run(bench->on_cpu, rows, bench->results);
}

static void
run_on_gpu(Bench *bench, const GpfRows *rows)
{
	GpfDeviceJob job = {bench->on_gpu, bench->results};
	GpfLaneState state = GPF_LANE_BUSY;

	check(bench, gpf_cuda_device.submit(bench->lane, rows, &job, 1, &bench->error));
	while (state == GPF_LANE_BUSY)
		state = gpf_cuda_device.poll(bench->lane, &bench->error);
	check(bench, state == GPF_LANE_IDLE);
}

static double
seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double) now.tv_sec + 1e-9 * (double) now.tv_nsec;
}

/* Prints the best of a few runs, each of which must give the answers' bits. */
static void
measure(Bench *bench, const char *engine, void (*run)(Bench *, const GpfRows *), uint32_t n_rows)
{
	clockid_t clock = run == run_on_cpu ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
	GpfRows rows = {bench->rows.values, GPF_FLOAT32, n_rows};
	size_t known_bytes = (n_rows < CPU_ROWS ? n_rows : CPU_ROWS) * bench->result_bytes;
	double best = INFINITY;

	for (int i = 0; i < REPEATS; i++)
	{
		memset(bench->results, 0xff, known_bytes);

		double start = seconds(clock);

		run(bench, &rows);
		best = fmin(best, seconds(clock) - start);
		if (memcmp(bench->results, bench->answers, known_bytes) != 0)
			errx(1, "%s gives other bits at %u rows", engine, n_rows);
	}
	printf("%s\t%u\t%g\n", engine, n_rows, n_rows / best);
}

static void
measure_cpu(Bench *bench, GpfCpuEngine engine)
{
	GpfRows rows = {bench->rows.values, GPF_FLOAT32, CPU_ROWS};

	bench->on_cpu =
		gpf_cpu_compile(bench->forest, GPF_CONTRIBUTIONS, GPF_FLOAT32, engine, &bench->error);
	check(bench, bench->on_cpu);
	if (engine == GPF_CPU_PORTABLE)
		gpf_cpu_run(bench->on_cpu, &rows, bench->answers);
	measure(bench, gpf_cpu_engine_name(engine), run_on_cpu, 1);
	measure(bench, gpf_cpu_engine_name(engine), run_on_cpu, CPU_ROWS);
	gpf_cpu_program_free(bench->on_cpu);
}

static void
measure_gpu(Bench *bench, size_t row_bytes)
{
	static const uint32_t batches[] = {1, 100, 2048, 16384};
	const GpfDevice *gpu = &gpf_cuda_device;
	GpfDeviceInfo info;

	if (gpu->list(&info, 1, &bench->error) == 0)
	{
		warnx("skipping the GPU: %s", bench->error.message);
		return;
	}
	check(bench, gpu->open(0, &bench->error));
	check(bench, gpu->pin((void *) bench->rows.values, row_bytes, &bench->error));
	check(bench, gpu->pin(bench->results, bench->rows.count * bench->result_bytes, &bench->error));
	bench->on_gpu = gpu->compile(bench->forest, GPF_CONTRIBUTIONS, GPF_FLOAT32, &bench->error);
	check(bench, bench->on_gpu);
	bench->lane = gpu->create_lane(&bench->error);
	check(bench, bench->lane);
	for (size_t i = 0; i < sizeof(batches) / sizeof(batches[0]); i++)
		if (batches[i] <= bench->rows.count)
			measure(bench, info.name, run_on_gpu, batches[i]);
	gpu->free_lane(bench->lane);
	gpu->free_program(bench->on_gpu);
}

int
main(int argc, char **argv)
{
	Bench bench = {0};
	GpfNotices notices = {0};
	size_t size = 0;

	if (argc != 4)
		errx(2, "usage: contributions MODEL ROWS ANSWERS");

	void *model = read_file(argv[1], &size);

	bench.forest = gpf_import(model, size, &(GpfImportOptions){0}, &notices, &bench.error);
	check(&bench, bench.forest);
	bench.rows.values = read_file(argv[2], &size);
	bench.rows.count = size / sizeof(float) / bench.forest->head.n_columns;
	if (bench.rows.count < CPU_ROWS)
		errx(1, "%s has fewer than %d rows", argv[2], CPU_ROWS);
	bench.result_bytes = gpf_result_bytes(&bench.forest->head, GPF_CONTRIBUTIONS);
	bench.answers = allocate(CPU_ROWS * bench.result_bytes);
	bench.results = allocate(bench.rows.count * bench.result_bytes);

	measure_cpu(&bench, GPF_CPU_PORTABLE);
	if (gpf_cpu_best_engine() >= GPF_CPU_AVX2)
		measure_cpu(&bench, GPF_CPU_AVX2);
	measure_gpu(&bench, size);

	FILE *file = fopen(argv[3], "wb");

	if (!file || fwrite(bench.answers, bench.result_bytes, CPU_ROWS, file) != CPU_ROWS ||
		fclose(file) != 0)
		err(1, "%s", argv[3]);
	return 0;
}
