/*
 * Times the scoring kernels, with the rows already on the GPU: the median of five launches.
 *
 *     kernels DIRECTORY
 *
 * The directory is one that workloads.py has filled.
 */
#include <err.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>

#include "../cuda/program.cuh"
#include "support.h"

extern "C" {
#include "cpu/cpu.h"
}

namespace
{

constexpr uint32_t LARGE_BATCH = 4194304;
constexpr uint32_t SMALL_BATCH = 16384;
constexpr size_t MOST_ROW_BYTES = size_t(2) << 30;
constexpr uint32_t CHECKED_ROWS = 2048;
constexpr int REPEATS = 5;

/* Millions of rows a second, as recorded for nvForest 26.10 on an H100. It is not run here. */
const struct
{
	const char *model;
	double large_batch;
	double small_batch;
} workloads[] = {
	{"boosted.ubj", 157, 113},
	{"leafwise.txt", 99, 74},
	{"forest100.json", 552, 314},
	{"forest500.json", 51, 41},
};

const struct
{
	const char *model;
	const char *rows;
	const char *nearest;
} variations[] = {
	{"missing.ubj", "missing.f32", "boosted.ubj"},
	{"categorical.ubj", "rows.f32", "boosted.ubj"},
	{"payments_xgboost.ubj", "payments_xgboost.f32", "boosted.ubj"},
	{"classes7.ubj", "rows.f32", "boosted.ubj"},
	{"symmetric.json", "rows.f32", "boosted.ubj"},
	{"float64.txt", "float64.f64", "leafwise.txt"},
	{"wide.ubj", "wide.f32", "boosted.ubj"},
	{"unbounded.json", "rows.f32", "forest500.json"},
};

void
check(cudaError_t status)
{
	if (status != cudaSuccess)
		errx(1, "%s", cudaGetErrorString(status));
}

/* One model and its rows. */
class Bench
{
public:
	Bench(GpfForest *forest, const char *rows_file)
		: forest(forest), rows(gpf_bench_rows(rows_file, forest)),
		  row_bytes(size_t(forest->head.inputs.n_columns) * rows.type),
		  most_rows(uint32_t(std::min<size_t>(LARGE_BATCH, MOST_ROW_BYTES / row_bytes))),
		  on_device(gpf_cuda_allocate(most_rows * row_bytes))
	{
		upload();
		compile();
	}

	~Bench()
	{
		gpf_forest_free(forest);
	}

	/* Repeats the file's rows as often as it takes. */
	void upload() const
	{
		for (uint32_t first = 0; first < most_rows; first += rows.count)
			check(cudaMemcpy(on_device.get() + first * row_bytes, rows.values,
							 std::min(rows.count, most_rows - first) * row_bytes,
							 cudaMemcpyHostToDevice));
	}

	void compile()
	{
		double start = gpf_bench_seconds();

		program.reset(gpf_cuda_device.compile(forest, GPF_SUMS, rows.type, &gpf_bench_error));
		gpf_bench_check(program != nullptr);
		compile_seconds = gpf_bench_seconds() - start;
	}

	/* In millions of rows a second. */
	double rate(uint32_t n_rows) const
	{
		GpfDeviceMemory results = gpf_cuda_allocate(n_rows * program->result_bytes);
		GpfDeviceMemory scratch = gpf_cuda_allocate(program->scratch_bytes(n_rows));
		GpfCudaBatch batch = {on_device.get(), n_rows, results.get(), scratch.get(), nullptr};
		double times[REPEATS];

		milliseconds(batch);
		for (double &time : times)
			time = milliseconds(batch);

		check_answers(batch, 0);
		check_answers(batch, n_rows - CHECKED_ROWS);

		return n_rows / gpf_bench_median(times, REPEATS) / 1e3;
	}

	/* Counted on the benchmark's own rows. */
	double steps_per_row() const
	{
		size_t steps = 0;

		for (size_t row = 0; row < CHECKED_ROWS; row++)
			for (uint32_t tree = 0; tree < forest->head.trees.n_trees; tree++)
			{
				const GpfNode *root = forest->nodes + forest->trees[tree].root;

				for (const GpfNode *node = root; !gpf_is_leaf(node); steps++)
					node = root + node->left +
						   !gpf_goes_left(forest, node, value(row, gpf_node_column(node)));
			}
		return double(steps) / CHECKED_ROWS;
	}

	GpfForest *const forest;
	const GpfRows rows;
	const size_t row_bytes;
	const uint32_t most_rows;
	std::unique_ptr<GpfProgram> program;
	double compile_seconds = 0;

private:
	double value(size_t row, uint32_t column) const
	{
		size_t i = row * forest->head.inputs.n_columns + column;

		return rows.type == GPF_FLOAT32 ? static_cast<const float *>(rows.values)[i]
										: static_cast<const double *>(rows.values)[i];
	}

	double milliseconds(const GpfCudaBatch &batch) const
	{
		cudaEvent_t start;
		cudaEvent_t stop;
		float elapsed = 0;

		check(cudaEventCreate(&start));
		check(cudaEventCreate(&stop));
		check(cudaMemset(batch.results, 0xff, batch.n_rows * program->result_bytes));
		check(cudaDeviceSynchronize());
		check(cudaEventRecord(start));
		program->launch(batch);
		check(cudaEventRecord(stop));
		check(cudaEventSynchronize(stop));
		check(cudaEventElapsedTime(&elapsed, start, stop));
		check(cudaEventDestroy(start));
		check(cudaEventDestroy(stop));
		return elapsed;
	}

	void check_answers(const GpfCudaBatch &batch, size_t first) const
	{
		std::vector<char> values(CHECKED_ROWS * row_bytes);
		std::vector<double> expected(size_t(CHECKED_ROWS) * forest->head.outputs.n_sums);
		std::vector<double> actual(expected.size());
		GpfRows checked = {values.data(), rows.type, CHECKED_ROWS};

		check(cudaMemcpy(values.data(), on_device.get() + first * row_bytes, values.size(),
						 cudaMemcpyDeviceToHost));
		check(cudaMemcpy(actual.data(),
						 static_cast<char *>(batch.results) + first * program->result_bytes,
						 CHECKED_ROWS * program->result_bytes, cudaMemcpyDeviceToHost));
		gpf_reference_sums(forest, &checked, expected.data());
		if (actual != expected)
			errx(1, "the GPU's sums are not the reference's at %u rows", batch.n_rows);
	}

	GpfDeviceMemory on_device;
};

/* Picoseconds for each node visited, by model. */
std::map<std::string, double> step_costs;

/* Prints the columns that both tables have, and returns the two rates. */
std::pair<double, double>
measure(const char *model, GpfForest *forest, const char *rows_file)
{
	Bench bench(forest, rows_file);
	double large = bench.rate(bench.most_rows);
	double small = bench.rate(SMALL_BATCH);

	step_costs[model] = 1e6 / large / bench.steps_per_row();
	printf("%-20s %-7s %10.0f %9.1f %8.2f %9.0f %9.0f", model, bench.program->kernel_name,
		   1e3 * bench.compile_seconds, 1e-6 * double(bench.program->device_bytes),
		   step_costs[model], large, small);
	return {large, small};
}

void
print_heading(const char *last_columns)
{
	printf("\n%-20s %-7s %10s %9s %8s %9s %9s   %s\n", "model", "kernel", "compile ms", "MB",
		   "ps/node", "M rows/s", "at 16384", last_columns);
}

void
compare_with_nvforest()
{
	double log_ratios = 0;
	int count = 0;

	print_heading("times nvForest's recorded H100 rates");
	for (const auto &workload : workloads)
		if (GpfForest *forest = gpf_bench_forest(workload.model))
		{
			auto [large, small] = measure(workload.model, forest, "rows.f32");

			printf("   %.2f (%.0f), %.2f (%.0f)\n", large / workload.large_batch,
				   workload.large_batch, small / workload.small_batch, workload.small_batch);
			log_ratios += log(large / workload.large_batch);
			count++;
		}
	if (count > 0)
		printf("geometric mean of %d: %.2f times nvForest\n", count, exp(log_ratios / count));
}

void
look_for_cliffs()
{
	print_heading("cost of a node");
	for (const auto &variation : variations)
		if (GpfForest *forest = gpf_bench_forest(variation.model))
		{
			measure(variation.model, forest, variation.rows);
			if (step_costs.count(variation.nearest))
				printf("   %.2f times %s",
					   step_costs[variation.model] / step_costs[variation.nearest],
					   variation.nearest);
			printf("\n");
		}
}

} // namespace

int
main(int argc, char **argv)
try
{
	if (argc != 2)
		errx(2, "usage: kernels DIRECTORY");
	if (chdir(argv[1]) != 0)
		err(1, "%s", argv[1]);
	if (gpf_bench_open_gpu())
	{
		compare_with_nvforest();
		look_for_cliffs();
	}
	return 0;
}
catch (const GpfError &error)
{
	errx(1, "%s", error.message);
}
