/*
 * Times the scalar reference and every CPU engine that this processor runs, on one thread, and
 * checks that all give the same bits.
 *
 *     cpu_engines [-n rows] [-b batch] [-o outputs] MODEL ROWS
 *
 * MODEL is any file that gpuforest_load() takes, and ROWS is as gpf_bench_rows() describes. -n
 * limits the rows, -b is how many go in each call, and -o saves the model's outputs as raw float64.
 * Rates include the link function, so that they compare with other predictors'.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cpu/reference.h"
#include "model/outputs.h"
#include "support.h"

#define PASSES 5
#define SINGLE_ROWS 1000

typedef struct Bench
{
	GpfForest *forest;
	GpfRows rows;
	uint32_t batch;
	double *expected;
	double *sums;
	double *outputs;
} Bench;

/* Scores the first rows in batches, with the reference if there is no program. */
static void
score(const Bench *bench, GpfCpuProgram *program, size_t count, size_t batch)
{
	const GpfHead *head = &bench->forest->head;
	GpfRows part = bench->rows;

	for (size_t done = 0; done < count; done += part.count)
	{
		double *sums = bench->sums + done * head->outputs.n_sums;

		part.values = gpf_row_at(head, &bench->rows, done);
		part.count = count - done < batch ? count - done : batch;
		if (program != NULL)
			gpf_cpu_run(program, &part, sums);
		else
			gpf_reference_sums(bench->forest, &part, sums);
		for (size_t r = 0; r < part.count; r++)
			gpf_outputs(&head->outputs, sums + r * head->outputs.n_sums,
						bench->outputs + (done + r) * gpf_output_count(&head->outputs));
	}
}

/* The best of several passes, each of which must give the right answers. */
static double
seconds_a_row(const Bench *bench, GpfCpuProgram *program, size_t count, size_t batch)
{
	size_t bytes = count * gpf_result_bytes(&bench->forest->head, GPF_SUMS);
	double best = INFINITY;

	for (int pass = 0; pass < PASSES; pass++)
	{
		memset(bench->sums, 0xff, bytes);

		double start = gpf_bench_cpu_seconds();

		score(bench, program, count, batch);
		best = fmin(best, gpf_bench_cpu_seconds() - start);
		if (memcmp(bench->sums, bench->expected, bytes) != 0)
			errx(1, "an engine's sums differ from the reference's");
	}
	return best / (double) count;
}

static void
report(const Bench *bench, const char *name, GpfCpuProgram *program, double compile_seconds)
{
	size_t count = bench->rows.count;
	size_t few = count < SINGLE_ROWS ? count : SINGLE_ROWS;
	double single = seconds_a_row(bench, program, few, 1);
	double batched = program != NULL ? seconds_a_row(bench, program, count, bench->batch) : single;

	printf("%-10s%12.0f%10.3f%14.2f%13.2f%11.2f\n", name, 1 / batched,
		   1e9 * batched / bench->forest->head.trees.steps_per_row, 1e6 * single,
		   1e3 * compile_seconds,
		   program != NULL ? 1e-6 * (double) gpf_cpu_program_bytes(program) : 0);
}

static void
report_engine(const Bench *bench, GpfCpuEngine engine)
{
	double start = gpf_bench_cpu_seconds();
	GpfCpuProgram *program =
		gpf_cpu_compile(bench->forest, GPF_SUMS, bench->rows.type, engine, &gpf_bench_error);

	gpf_bench_check(program != NULL);
	report(bench, gpf_cpu_engine_name(engine), program, gpf_bench_cpu_seconds() - start);
	gpf_cpu_program_free(program);
}

static void
run(Bench *bench, const char *outputs_path)
{
	const GpfHead *head = &bench->forest->head;
	size_t count = bench->rows.count;
	size_t n_outputs = count * gpf_output_count(&head->outputs);

	bench->expected = gpf_bench_allocate(count * gpf_result_bytes(head, GPF_SUMS));
	bench->sums = gpf_bench_allocate(count * gpf_result_bytes(head, GPF_SUMS));
	bench->outputs = gpf_bench_allocate(count * gpf_result_bytes(head, GPF_SUMS));
	gpf_reference_sums(bench->forest, &bench->rows, bench->expected);

	printf("%u trees, %u nodes, %.0f steps a row; %zu float%d rows, %u a call\n",
		   head->trees.n_trees, head->trees.n_nodes, head->trees.steps_per_row, count,
		   8 * bench->rows.type, bench->batch);
	printf("%-10s%12s%10s%14s%13s%11s\n", "engine", "rows/s", "ns/step", "one row (us)",
		   "compile (ms)", "size (MB)");
	report(bench, "reference", NULL, 0);
	for (GpfCpuEngine engine = GPF_CPU_PORTABLE; engine <= gpf_cpu_best_engine(); engine++)
		report_engine(bench, engine);

	if (outputs_path != NULL)
	{
		FILE *file = fopen(outputs_path, "wb");

		if (file == NULL || fwrite(bench->outputs, sizeof(double), n_outputs, file) != n_outputs ||
			fclose(file) != 0)
			err(1, "%s", outputs_path);
	}
}

int
main(int argc, char **argv)
{
	const char *usage = "cpu_engines [-n rows] [-b batch] [-o outputs] MODEL ROWS";
	Bench bench = {.batch = 16384};
	uint32_t most_rows = 16384;
	const char *outputs_path = NULL;

	for (int option; (option = getopt(argc, argv, "n:b:o:")) != -1;)
	{
		if (option == 'n')
			most_rows = strtoul(optarg, NULL, 10);
		else if (option == 'b')
			bench.batch = strtoul(optarg, NULL, 10);
		else if (option == 'o')
			outputs_path = optarg;
		else
			errx(2, "usage: %s", usage);
	}
	if (argc - optind != 2 || bench.batch == 0 || most_rows == 0)
		errx(2, "usage: %s", usage);

	bench.forest = gpf_bench_forest(argv[optind]);
	if (bench.forest == NULL)
		return EXIT_FAILURE;
	bench.rows = gpf_bench_rows(argv[optind + 1], bench.forest);
	if (bench.rows.count > most_rows)
		bench.rows.count = most_rows;
	run(&bench, outputs_path);
	gpf_forest_free(bench.forest);
	return EXIT_SUCCESS;
}
