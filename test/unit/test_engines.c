/*
 * Every engine gives the reference's bits: on random forests of every kind, for sums and leaves,
 * for both types of row, and at batch sizes that reach each of its paths.
 *
 * GPUFOREST_SEED in the environment chooses other forests and rows.
 */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "cpu/cpu.h"
#include "device/device.h"
#include "random_forest.h"
#include "same_results.h"

/* The reference is slow, so larger batches repeat these rows. A prime lines up with no block. */
#define DISTINCT_ROWS 1009

/* Enough to fill a GPU with a thread for each row, where memory allows. */
#define LARGE_BATCH 300000
#define LARGE_BATCH_BYTES (64 << 20)

#define GUARD_BYTE 0xa5
#define GUARD_BYTES 64

static uint64_t seed = 1;

/* An engine under test: the device, or one of the CPU's if that is NULL. */
typedef struct Engine
{
	const GpfDevice *device;
	GpfCpuEngine cpu;
	GpfLane *lane;
} Engine;

/* One forest and one kind of work, compiled for an engine, with the right answers. */
typedef struct Trial
{
	const Engine *engine;
	const char *name;
	const GpfForest *forest;
	GpfWork work;
	const GpfRows *rows;
	char *expected;
	GpfCpuProgram *on_cpu;
	GpfProgram *on_device;
} Trial;

static void *
allocate(size_t bytes)
{
	void *memory = malloc(bytes + GUARD_BYTES);

	if (memory == NULL)
		abort();
	return memset(memory, GUARD_BYTE, bytes + GUARD_BYTES);
}

static void
run_batch(const Trial *trial, const GpfRows *batch, void *results)
{
	const GpfDevice *device = trial->engine->device;
	GpfDeviceJob job = {trial->on_device, results};
	GpfLaneState state = GPF_LANE_FAILED;
	GpfError error;

	if (device == NULL)
	{
		gpf_cpu_run(trial->on_cpu, batch, results);
		return;
	}
	if (device->submit(trial->engine->lane, batch, &job, 1, &error))
		while ((state = device->poll(trial->engine->lane, &error)) == GPF_LANE_BUSY)
			continue;
	if (state != GPF_LANE_IDLE)
		fail_msg("%s: %s", trial->name, error.message);
}

/* Scores `count` rows, from `first` on and round again. */
static void
check_batch(const Trial *trial, size_t first, size_t count)
{
	const GpfRows *rows = trial->rows;
	size_t row_bytes = gpf_row_bytes(&trial->forest->head.inputs, rows->type);
	size_t result_bytes = gpf_result_bytes(&trial->forest->head, trial->work);
	char *values = malloc(count * row_bytes); /* exact, so that sanitizers see a read past it */
	char *results = allocate(count * result_bytes);

	assert_non_null(values);
	for (size_t r = 0; r < count; r++)
		memcpy(values + r * row_bytes,
			   (const char *) rows->values + (first + r) % rows->count * row_bytes, row_bytes);
	run_batch(trial, &(GpfRows){values, rows->type, count}, results);

	for (size_t r = 0; r < count; r++)
		if (!gpf_same_results(trial->work, results + r * result_bytes,
							  trial->expected + (first + r) % rows->count * result_bytes,
							  result_bytes))
			fail_msg("\"%s\", seed %llu, float%d: wrong %s for row %zu of %zu", trial->name,
					 (unsigned long long) seed, 8 * rows->type,
					 trial->work == GPF_SUMS ? "sums" : "leaves", r, count);
	for (size_t i = 0; i < GUARD_BYTES; i++)
		assert_int_equal((uint8_t) results[count * result_bytes + i], GUARD_BYTE);
	free(values);
	free(results);
}

static size_t
large_batch(const Trial *trial)
{
	const GpfHead *head = &trial->forest->head;
	size_t bytes = head->inputs.n_columns * trial->rows->type + gpf_result_bytes(head, trial->work);

	/* More blocks than the CPU takes at once, and then a few rows over. */
	if (trial->engine->device == NULL)
		return 9 * GPF_CPU_BLOCK_ROWS + 3;
	return LARGE_BATCH * bytes < LARGE_BATCH_BYTES ? LARGE_BATCH : LARGE_BATCH_BYTES / bytes;
}

static void
check_batch_sizes(const Trial *trial)
{
	for (size_t r = 0; r < 40; r++)
		check_batch(trial, r, 1);
	check_batch(trial, 40, 31);
	check_batch(trial, 0, 1000);
	check_batch(trial, 7, large_batch(trial));

	/* What a large batch left behind must not show in a smaller one. */
	check_batch(trial, 500, 65);
	check_batch(trial, 600, 200);
}

static void
check_work(Trial trial)
{
	const GpfDevice *device = trial.engine->device;
	GpfRowType type = trial.rows->type;
	GpfError error;

	trial.expected =
		allocate(trial.rows->count * gpf_result_bytes(&trial.forest->head, trial.work));
	if (trial.work == GPF_SUMS)
		gpf_reference_sums(trial.forest, trial.rows, (double *) trial.expected);
	else
		gpf_reference_leaves(trial.forest, trial.rows, (int32_t *) trial.expected);

	if (device != NULL)
		trial.on_device = device->compile(trial.forest, trial.work, type, &error);
	else
		trial.on_cpu = gpf_cpu_compile(trial.forest, trial.work, type, trial.engine->cpu, &error);
	if (trial.on_device == NULL && trial.on_cpu == NULL)
		fail_msg("%s: %s", trial.name, error.message);

	check_batch_sizes(&trial);
	if (device != NULL)
		device->free_program(trial.on_device);
	gpf_cpu_program_free(trial.on_cpu);
	free(trial.expected);
}

static void
check_forest(const Engine *engine, const GpfForestRecipe *recipe, uint64_t forest_seed)
{
	GpfForest *forest = gpf_random_forest(recipe, forest_seed);

	for (int type = GPF_FLOAT32; type <= GPF_FLOAT64; type *= 2)
	{
		GpfRows rows = gpf_random_rows(forest, type, DISTINCT_ROWS, forest_seed);

		check_work((Trial){engine, recipe->name, forest, GPF_SUMS, &rows});
		check_work((Trial){engine, recipe->name, forest, GPF_LEAVES, &rows});
		gpf_free_random_rows(&rows);
	}
	gpf_forest_free(forest);
}

static void
check_engine(const Engine *engine)
{
	for (size_t i = 0; i < gpf_n_forest_recipes; i++)
		check_forest(engine, &gpf_forest_recipes[i], seed * 1000 + i);
}

static void
check_cpu_engine(GpfCpuEngine engine)
{
	if (engine > gpf_cpu_best_engine())
	{
		print_message("This processor lacks %s.\n", gpf_cpu_engine_name(engine));
		skip();
	}
	check_engine(&(Engine){.cpu = engine});
}

static void
portable_engine_matches_the_reference(void **state)
{
	check_cpu_engine(GPF_CPU_PORTABLE);
}

static void
avx2_engine_matches_the_reference(void **state)
{
	check_cpu_engine(GPF_CPU_AVX2);
}

static void
avx512_engine_matches_the_reference(void **state)
{
	check_cpu_engine(GPF_CPU_AVX512);
}

static void
gpu_matches_the_reference(void **state)
{
	Engine engine = {.device = &gpf_cuda_device};
	GpfDeviceInfo info;
	GpfError error;

	if (gpf_cuda_device.list(&info, 1, &error) == 0)
	{
		print_message("No GPU: %s.\n", error.message);
		skip();
	}
	if (!gpf_cuda_device.open(0, &error) || !(engine.lane = gpf_cuda_device.create_lane(&error)))
		fail_msg("%s", error.message);
	check_engine(&engine);
	gpf_cuda_device.free_lane(engine.lane);
}

int
main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(portable_engine_matches_the_reference),
		cmocka_unit_test(avx2_engine_matches_the_reference),
		cmocka_unit_test(avx512_engine_matches_the_reference),
		cmocka_unit_test(gpu_matches_the_reference),
	};
	const char *chosen_seed = getenv("GPUFOREST_SEED");

	if (chosen_seed != NULL)
		seed = strtoull(chosen_seed, NULL, 10);

#ifdef __GLIBC__
	/* Reuse the large batches' memory: on a virtual machine, fresh pages cost more than scoring. */
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif

	/* A pattern such as 'gpu*' runs only some of the tests. */
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests_name("engines", tests, NULL, NULL);
}
