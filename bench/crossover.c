/*
 * Times one batch on the scalar walk, the vector engine and the GPU with its copies, and finds the
 * size from which the GPU wins. The CPU has one thread.
 *
 *     crossover ROWS MODEL...
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "cpu/cpu.h"
#include "device/device.h"
#include "support.h"

#define MOST_ROWS 1000000
#define SINGLE_RUN_ROWS 10000
#define MOST_REPEATS 101

/* Repeats stop after this long, so the slowest cases run once. */
#define PATIENCE_SECONDS 0.02

/* A batch that would take longer is timed in part, scaled up, and marked with an asterisk. */
#define LONGEST_MICROSECONDS 1.5e6

typedef enum Engine
{
	SCALAR,
	VECTOR,
	GPU,
	N_ENGINES
} Engine;

static const GpfDevice *const gpu = &gpf_cuda_device;

static GpfForest *forest;
static GpfRows rows;
static GpfCpuProgram *on_cpu;
static GpfProgram *on_gpu;
static GpfLane *lane;
static double *sums[N_ENGINES];

static void
run(Engine engine, const GpfRows *batch)
{
	if (engine == SCALAR)
		gpf_reference_sums(forest, batch, sums[SCALAR]);
	else if (engine == VECTOR)
		gpf_cpu_run(on_cpu, batch, sums[VECTOR]);
	else
		gpf_bench_run_on_gpu(lane, batch, (GpfDeviceJob){on_gpu, sums[GPU]});
}

/*
 * Each repeat takes other rows, or the CPU would learn their paths. The last one takes the first
 * rows, so that the engines' answers can be compared.
 */
static double
microseconds(Engine engine, uint32_t n_rows)
{
	size_t row_bytes = gpf_row_bytes(&forest->head.inputs, rows.type);
	double times[MOST_REPEATS];
	double spent = 0;
	size_t count = 0;

	for (bool last = n_rows >= SINGLE_RUN_ROWS && engine != GPU;; last = spent > PATIENCE_SECONDS)
	{
		last |= count + 1 == MOST_REPEATS;

		size_t first = last ? 0 : (count + 1) * n_rows % (rows.count - n_rows + 1);
		GpfRows batch = {(const char *) rows.values + first * row_bytes, rows.type, n_rows};
		double start = gpf_bench_seconds();

		run(engine, &batch);
		times[count] = gpf_bench_seconds() - start;
		spent += times[count++];
		if (last)
			return 1e6 * gpf_bench_median(times, count);
	}
}

/* To within a fifth. Returns 0 if it never does. */
static uint32_t
gpu_wins_from(Engine rival)
{
	for (uint32_t n_rows = 1; n_rows < MOST_ROWS; n_rows += 1 + n_rows / 5)
		if (microseconds(GPU, n_rows) < microseconds(rival, n_rows))
			return n_rows;
	return 0;
}

/* Each engine's time for a row comes from the line before, and is updated. */
static void
print_line(uint32_t n_rows, double *row_times)
{
	uint32_t known_rows = n_rows;

	printf("%9u", n_rows);
	for (Engine engine = SCALAR; engine < N_ENGINES; engine++)
	{
		bool in_part = n_rows * row_times[engine] > LONGEST_MICROSECONDS;
		uint32_t timed = in_part ? 1 + LONGEST_MICROSECONDS / row_times[engine] : n_rows;

		memset(sums[engine], 0xff, timed * sizeof(double));
		row_times[engine] = microseconds(engine, timed) / timed;
		known_rows = timed < known_rows ? timed : known_rows;
		if (memcmp(sums[engine], sums[SCALAR], known_rows * sizeof(double)) != 0)
			errx(1, "the engines disagree at %u rows", n_rows);
		printf(" %13.2f%c", n_rows * row_times[engine], in_part ? '*' : ' ');
	}
	printf(" %12.2f %12.2f\n", row_times[SCALAR] / row_times[GPU],
		   row_times[VECTOR] / row_times[GPU]);
}

static void
print_table(const char *model)
{
	static const uint32_t batches[] = {1, 100, 1000, 10000, MOST_ROWS};
	GpfCpuEngine engine = gpf_cpu_best_engine();
	double row_times[N_ENGINES] = {0};

	if (forest->head.outputs.n_sums != 1)
		errx(1, "%s has several outputs", model);
	on_cpu = gpf_cpu_compile(forest, GPF_SUMS, rows.type, engine, &gpf_bench_error);
	gpf_bench_check(on_cpu);
	on_gpu = gpu->compile(forest, GPF_SUMS, rows.type, &gpf_bench_error);
	gpf_bench_check(on_gpu);

	printf("\n%s, in microseconds\n%9s %13s  %13s  %13s  %12s %12s\n", model, "rows", "scalar",
		   gpf_cpu_engine_name(engine), "GPU", "scalar/GPU", "vector/GPU");
	for (size_t i = 0; i < sizeof(batches) / sizeof(batches[0]); i++)
		print_line(batches[i], row_times);
	printf("The GPU beats the scalar walk from %u rows,", gpu_wins_from(SCALAR));
	printf(" and the vector engine from %u.\n", gpu_wins_from(VECTOR));
	gpu->free_program(on_gpu);
	gpf_cpu_program_free(on_cpu);
}

static void
prepare_memory(const char *rows_file)
{
	rows = gpf_bench_rows(rows_file, forest);
	if (rows.count < MOST_ROWS)
		errx(1, "%s has fewer than %d rows", rows_file, MOST_ROWS);
	for (Engine engine = SCALAR; engine < N_ENGINES; engine++)
		sums[engine] = gpf_bench_allocate(MOST_ROWS * sizeof(double));
	gpf_bench_check(gpu->pin((void *) rows.values,
							 rows.count * gpf_row_bytes(&forest->head.inputs, rows.type),
							 &gpf_bench_error));
	gpf_bench_check(gpu->pin(sums[GPU], MOST_ROWS * sizeof(double), &gpf_bench_error));
	lane = gpu->create_lane(&gpf_bench_error);
	gpf_bench_check(lane);
}

int
main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: crossover ROWS MODEL...");
	if (!gpf_bench_open_gpu())
		return 0;
	for (int i = 2; i < argc; i++)
	{
		if (!(forest = gpf_bench_forest(argv[i])))
			continue;
		if (!lane)
			prepare_memory(argv[1]);
		print_table(argv[i]);
		gpf_forest_free(forest);
	}
	return 0;
}
