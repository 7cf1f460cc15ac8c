/*
 * Times contributions on one CPU thread and on the GPU, for bench/contributions.py.
 *
 *     contributions MODEL ROWS ANSWERS
 *
 * ROWS holds float32 features. The CPU's float64 results for the first of them go to ANSWERS.
 * The GPU's times include copies.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cpu/cpu.h"
#include "device/device.h"
#include "support.h"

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
} Bench;

static void
run_on_cpu(Bench *bench, const GpfRows *rows)
{
	gpf_cpu_run(bench->on_cpu, rows, bench->results);
}

static void
run_on_gpu(Bench *bench, const GpfRows *rows)
{
	gpf_bench_run_on_gpu(bench->lane, rows, (GpfDeviceJob){bench->on_gpu, bench->results});
}

/* Prints the best of a few runs, each of which must give the answers' bits. */
static void
measure(Bench *bench, const char *engine, void (*run)(Bench *, const GpfRows *), uint32_t n_rows)
{
	double (*seconds)(void) = run == run_on_cpu ? gpf_bench_cpu_seconds : gpf_bench_seconds;
	GpfRows rows = {bench->rows.values, GPF_FLOAT32, n_rows};
	size_t known_bytes = (n_rows < CPU_ROWS ? n_rows : CPU_ROWS) * bench->result_bytes;
	double best = INFINITY;

	for (int i = 0; i < REPEATS; i++)
	{
		memset(bench->results, 0xff, known_bytes);

		double start = seconds();

		run(bench, &rows);
		best = fmin(best, seconds() - start);
		if (memcmp(bench->results, bench->answers, known_bytes) != 0)
			errx(1, "%s gives other bits at %u rows", engine, n_rows);
	}
	printf("%-28s%8u rows%12.0f rows/s\n", engine, n_rows, n_rows / best);
}

static void
measure_cpu(Bench *bench, GpfCpuEngine engine)
{
	GpfRows rows = {bench->rows.values, GPF_FLOAT32, CPU_ROWS};

	bench->on_cpu =
		gpf_cpu_compile(bench->forest, GPF_CONTRIBUTIONS, GPF_FLOAT32, engine, &gpf_bench_error);
	gpf_bench_check(bench->on_cpu);
	if (engine == GPF_CPU_PORTABLE)
		gpf_cpu_run(bench->on_cpu, &rows, bench->answers);
	measure(bench, gpf_cpu_engine_name(engine), run_on_cpu, 1);
	measure(bench, gpf_cpu_engine_name(engine), run_on_cpu, CPU_ROWS);
	gpf_cpu_program_free(bench->on_cpu);
}

static void
measure_gpu(Bench *bench)
{
	static const uint32_t batches[] = {1, 100, 2048, 16384};
	const GpfDevice *gpu = &gpf_cuda_device;
	size_t row_bytes = bench->forest->head.inputs.n_columns * sizeof(float) * bench->rows.count;

	if (!gpf_bench_open_gpu())
		return;
	gpf_bench_check(gpu->pin((void *) bench->rows.values, row_bytes, &gpf_bench_error));
	gpf_bench_check(
		gpu->pin(bench->results, bench->rows.count * bench->result_bytes, &gpf_bench_error));
	bench->on_gpu = gpu->compile(bench->forest, GPF_CONTRIBUTIONS, GPF_FLOAT32, &gpf_bench_error);
	gpf_bench_check(bench->on_gpu);
	bench->lane = gpu->create_lane(&gpf_bench_error);
	gpf_bench_check(bench->lane);
	for (size_t i = 0; i < sizeof(batches) / sizeof(batches[0]); i++)
		if (batches[i] <= bench->rows.count)
			measure(bench, "GPU", run_on_gpu, batches[i]);
	gpu->free_lane(bench->lane);
	gpu->free_program(bench->on_gpu);
}

int
main(int argc, char **argv)
{
	Bench bench = {0};

	if (argc != 4)
		errx(2, "usage: contributions MODEL ROWS ANSWERS");

	bench.forest = gpf_bench_forest(argv[1]);
	if (!bench.forest)
		return 1;
	bench.rows = gpf_bench_rows(argv[2], bench.forest);
	if (bench.rows.count < CPU_ROWS)
		errx(1, "%s has fewer than %d rows", argv[2], CPU_ROWS);
	bench.result_bytes = gpf_result_bytes(&bench.forest->head, GPF_CONTRIBUTIONS);
	bench.answers = gpf_bench_allocate(CPU_ROWS * bench.result_bytes);
	bench.results = gpf_bench_allocate(bench.rows.count * bench.result_bytes);

	measure_cpu(&bench, GPF_CPU_PORTABLE);
	if (gpf_cpu_best_engine() >= GPF_CPU_AVX2)
		measure_cpu(&bench, GPF_CPU_AVX2);
	measure_gpu(&bench);

	FILE *file = fopen(argv[3], "wb");

	if (!file || fwrite(bench.answers, bench.result_bytes, CPU_ROWS, file) != CPU_ROWS ||
		fclose(file) != 0)
		err(1, "%s", argv[3]);
	return 0;
}
