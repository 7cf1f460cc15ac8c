/*
 * The CUDA device: that each kernel is reached and gives the reference's bits, and how the device
 * behaves inside a server. test_engines.c tries it on many more forests.
 *
 * This also runs on the emulated GPU of test/emulated, so its batches are small.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "../../cuda/kernels.h"
#include "../emulated/emulator.h"
#include "cpu/cpu.h"
#include "device/timing.h"
#include "random_forest.h"
#include "same_results.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define N_ROWS 4000

static const GpfDevice *const gpu = &gpf_cuda_device;
static GpfError error;
static GpfLane *lane;

/* A forest, compiled, with rows and their answers. */
typedef struct Job
{
	GpfForest *forest;
	GpfRows rows;
	GpfWork work;
	size_t result_bytes;
	void *expected;
	GpfDeviceJob on_gpu;
} Job;

static const GpfForestRecipe small_forest = {"small", 8, 40, .depth = 5};

static void
skip_without_gpu(void)
{
	GpfDeviceInfo info;

	if (gpu->list(&info, 1, &error) == 0)
	{
		print_message("No GPU: %s.\n", error.message);
		skip();
	}
}

static void
need_gpu(void)
{
	if (lane)
		return;
	skip_without_gpu();
	if (!gpu->open(0, &error) || !(lane = gpu->create_lane(&error)))
		fail_msg("%s", error.message);
}

static Job
job_for(GpfForest *forest, GpfWork work, GpfRowType type, uint32_t n_rows)
{
	Job job = {.forest = forest, .work = work};

	job.rows = gpf_random_rows(job.forest, type, n_rows, 2);
	job.result_bytes = gpf_result_bytes(&job.forest->head, work);
	job.expected = test_calloc(n_rows, job.result_bytes);
	if (work == GPF_SUMS)
		gpf_reference_sums(job.forest, &job.rows, job.expected);
	else
		gpf_reference_leaves(job.forest, &job.rows, job.expected);
	job.on_gpu.results = test_malloc(n_rows * job.result_bytes);
	job.on_gpu.program = gpu->compile(job.forest, work, type, &error);
	if (!job.on_gpu.program)
		fail_msg("%s", error.message);
	return job;
}

static Job
make_job(const GpfForestRecipe *recipe, GpfWork work, GpfRowType type, uint32_t n_rows)
{
	return job_for(gpf_random_forest(recipe, 1), work, type, n_rows);
}

static void
free_job(Job *job)
{
	gpu->free_program(job->on_gpu.program);
	test_free(job->on_gpu.results);
	test_free(job->expected);
	gpf_free_random_rows(&job->rows);
	gpf_forest_free(job->forest);
}

static bool
finishes(GpfLane *busy)
{
	GpfLaneState state;

	while ((state = gpu->poll(busy, &error)) == GPF_LANE_BUSY)
		continue;
	return state == GPF_LANE_IDLE;
}

static bool
runs(const Job *job, uint32_t n_rows)
{
	GpfRows rows = {job->rows.values, job->rows.type, n_rows};

	memset(job->on_gpu.results, 0x5a, n_rows * job->result_bytes);
	return gpu->submit(lane, &rows, &job->on_gpu, 1, &error) && finishes(lane);
}

static bool
is_right(const Job *job, const void *results, uint32_t n_rows)
{
	return gpf_same_results(job->work, results, job->expected, n_rows * job->result_bytes);
}

static void
assert_scores(const Job *job, uint32_t n_rows)
{
	if (!runs(job, n_rows))
		fail_msg("%s", error.message);
	assert_true(is_right(job, job->on_gpu.results, n_rows));
}

static void
check_kernel(const char *kernel, const GpfForestRecipe *recipe, GpfWork work, GpfRowType type)
{
	uint32_t batches[] = {1, 33, recipe->n_features > 200 ? 600 : N_ROWS};
	Job job = make_job(recipe, work, type, batches[2]);
	const char *chosen = gpf_cuda_kernel_name(job.on_gpu.program);

	if (kernel && strcmp(chosen, kernel) != 0)
		fail_msg("\"%s\" got the %s kernel", recipe->name, chosen);
	assert_true(gpu->program_bytes(job.on_gpu.program) >= job.forest->head.trees.n_nodes);
	for (size_t i = 0; i < COUNT(batches); i++)
		if (!runs(&job, batches[i]))
			fail_msg("\"%s\": %s", recipe->name, error.message);
		else if (!is_right(&job, job.on_gpu.results, batches[i]))
			fail_msg("\"%s\", work %d, float%d: wrong at %u rows", recipe->name, work, 8 * type,
					 batches[i]);
	free_job(&job);
}

/* The recipes get their kernel, if one is named, with any shared memory from 48 to 256 kB. */
static void
check_recipes(const char *kernel, const GpfForestRecipe *recipes, size_t count)
{
	need_gpu();
	for (size_t i = 0; i < count; i++)
	{
		check_kernel(kernel, &recipes[i], GPF_SUMS, GPF_FLOAT32);
		check_kernel(kernel, &recipes[i], GPF_SUMS, GPF_FLOAT64);
		check_kernel(kernel, &recipes[i], GPF_LEAVES, GPF_FLOAT32);
	}
}

static void
packed_kernel_matches_the_reference(void **state)
{
	static const GpfForestRecipe recipes[] = {
		{"single leaves", 1, 3},
		{"several stages a group", 20, 37, .shape = GPF_COMPLETE, .depth = 8, .covers = true},
		{"many thresholds", 2, 70, .shape = GPF_COMPLETE, .depth = 8, .odd_thresholds = 0.01},
		{"tails", 9, 21, .shape = GPF_LOPSIDED, .depth = 70, .n_leaves = 200, .varied_sizes = true},
		{"sets and zeros", 12, 35, .depth = 6, .categorical = 0.4, .zero_is_missing = 0.3},
		{"only sets", 3, 9, .depth = 4, .varied_sizes = true, .categorical = 1},
		{"sums without trees", 5, 90, 60, .random_sums = true, .depth = 3},
		{"more groups than one reduction", 5, 1100, .depth = 1},
		{"vector leaves", 6, 19, 7, GPF_VECTOR_LEAVES, .depth = 4},
		{"linear leaves", 6, 55, 3, GPF_LINEAR_LEAVES, .depth = 4},
		{"a small tile", 250, 33, .depth = 6},
		{"sets among one-byte keys", 240, 40, .depth = 5, .categorical = 0.2, .n_categories = 254},
		{"sets too wide for a byte", 240, 40, .depth = 5, .categorical = 0.2, .n_categories = 256},
	};

	check_recipes("packed", recipes, COUNT(recipes));
}

/* With about 200 kB of shared memory, these get the packed kernel with one-byte keys. */
static void
wide_rows_match_the_reference_in_any_kernel(void **state)
{
	static const GpfForestRecipe recipes[] = {
		{"teams with unequal shares", 500, 100, .depth = 6, .n_thresholds = 9},
		{"more thresholds than a byte ranks", 240, 480, 2, .shape = GPF_COMPLETE, .depth = 7},
	};

	check_recipes(NULL, recipes, COUNT(recipes));
}

static void
deep_kernel_matches_the_reference(void **state)
{
	static const GpfForestRecipe recipes[] = {
		{"large trees", 20, 18, .shape = GPF_COMPLETE, .depth = 13},
		{"tops by cover", 70, 3, .depth = 30, .n_leaves = 12000, .covers = true,
		 .zero_covers = 0.2},
		{"long paths", 9, 2, .shape = GPF_LOPSIDED, .depth = 3000, .n_leaves = 12000},
		{"large sets", 6, 50, 3, .random_sums = true, .depth = 4, .varied_sizes = true,
		 .categorical = 0.5, .n_categories = 100000, .zero_is_missing = 0.3},
		{"vector leaves", 6, 2, 3, GPF_VECTOR_LEAVES, .shape = GPF_COMPLETE, .depth = 14},
	};

	check_recipes("deep", recipes, COUNT(recipes));
}

static void
plain_kernel_matches_the_reference(void **state)
{
	static const GpfForestRecipe recipes[] = {
		{"wide rows", 2500, 60, 2, .shape = GPF_COMPLETE, .depth = 7, .odd_thresholds = 0.05,
		 .categorical = 0.1, .zero_is_missing = 0.2},
		{"linear leaves", 2500, 40, 1, GPF_LINEAR_LEAVES, .shape = GPF_COMPLETE, .depth = 8},
	};

	check_recipes("plain", recipes, COUNT(recipes));
}

/* Checks a forest whose leaves are changed, and returns the size of its program. */
static size_t
check_with_leaves(const char *kernel, const GpfForestRecipe *recipe,
				  double (*change)(double value, bool is_last))
{
	GpfForest *forest = gpf_random_forest(recipe, 1);
	uint32_t n_nodes = forest->head.trees.n_nodes;

	for (uint32_t i = 0; i < n_nodes; i++)
		if (gpf_is_leaf(&forest->nodes[i]))
			forest->nodes[i].value = change(forest->nodes[i].value, i + 1 == n_nodes);

	Job job = job_for(forest, GPF_SUMS, GPF_FLOAT32, N_ROWS);
	size_t bytes = gpu->program_bytes(job.on_gpu.program);

	assert_string_equal(gpf_cuda_kernel_name(job.on_gpu.program), kernel);
	assert_scores(&job, N_ROWS);
	free_job(&job);
	return bytes;
}

static double
as_float(double value, bool is_last)
{
	return (float) value;
}

static double
as_denormal_float(double value, bool is_last)
{
	return (float) (sin(value) * 1e-40);
}

static double
as_float_unless_last(double value, bool is_last)
{
	return is_last ? 0.1 : (float) value;
}

static void
packed_kernel_keeps_float32_leaves_in_less_room(void **state)
{
	static const GpfForestRecipe recipe = {
		"", 12, 35, .depth = 7, .varied_sizes = true, .categorical = 0.2};

	need_gpu();

	size_t as_doubles = check_with_leaves("packed", &recipe, as_float_unless_last);

	assert_true(check_with_leaves("packed", &recipe, as_float) < as_doubles);
	assert_true(check_with_leaves("packed", &recipe, as_denormal_float) < as_doubles);
}

static double
as_vote(double value, bool is_last)
{
	return value > 0;
}

static void
deep_kernel_shares_equal_pairs_of_leaves(void **state)
{
	static const GpfForestRecipe recipe = {
		"", 20, 3, .shape = GPF_COMPLETE, .depth = 12, .n_thresholds = 9};
	size_t n_nodes = (size_t) recipe.n_trees << (recipe.depth + 1);

	need_gpu();
	assert_true(check_with_leaves("deep", &recipe, as_vote) < n_nodes * sizeof(uint32_t));
}

/* Rows without missing values take a shorter step, a tile at a time. */
static void
one_missing_value_in_a_batch_is_noticed(void **state)
{
	need_gpu();

	Job job = make_job(&small_forest, GPF_SUMS, GPF_FLOAT32, N_ROWS);
	float *values = (float *) job.rows.values;
	size_t count = (size_t) N_ROWS * small_forest.n_features;

	for (size_t i = 0; i < count; i++)
		values[i] = isnan(values[i]) ? 0 : values[i];
	values[count - 1] = NAN;
	gpf_reference_sums(job.forest, &job.rows, job.expected);
	assert_scores(&job, N_ROWS);
	free_job(&job);
}

static void
a_batch_too_large_for_the_scratch_is_sliced(void **state)
{
	static const GpfForestRecipe recipe = {"many groups", 4, 30, 10000, .depth = 2};

	need_gpu();

	Job job = make_job(&recipe, GPF_SUMS, GPF_FLOAT32, 3400);

	assert_scores(&job, 3400);
	free_job(&job);
}

static void
lanes_share_programs_and_jobs_share_rows(void **state)
{
	enum
	{
		N_LANES = 30,
		ROWS = 700
	};

	need_gpu();

	Job jobs[] = {make_job(&small_forest, GPF_LEAVES, GPF_FLOAT32, ROWS),
				  make_job(&small_forest, GPF_SUMS, GPF_FLOAT32, ROWS)};
	size_t lane_bytes = ROWS * (jobs[0].result_bytes + jobs[1].result_bytes);
	size_t bytes = N_LANES * lane_bytes;
	GpfDeviceJob sent[N_LANES][2];
	GpfLane *lanes[N_LANES];
	char name[64];

	/* The results go where the shared worker puts them: to pinned POSIX shared memory. */
	assert_true(snprintf(name, sizeof(name), "/gpuforest-test-%d", getpid()) > 0);

	int file = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);

	assert_true(file >= 0 && shm_unlink(name) == 0 && ftruncate(file, (off_t) bytes) == 0);

	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	assert_true(memory != MAP_FAILED && gpu->pin(memory, bytes, &error));
	for (int i = 0; i < N_LANES; i++)
	{
		char *results = memory + i * lane_bytes;
		GpfRows rows = {jobs[0].rows.values, GPF_FLOAT32, ROWS - i};

		sent[i][0] = (GpfDeviceJob){jobs[0].on_gpu.program, results};
		sent[i][1] = (GpfDeviceJob){jobs[1].on_gpu.program, results + ROWS * jobs[0].result_bytes};
		assert_non_null(lanes[i] = gpu->create_lane(&error));
		assert_true(gpu->submit(lanes[i], &rows, sent[i], 2, &error));
	}
	for (int i = 0; i < N_LANES; i++)
	{
		gpu->free_lane(lanes[i]);
		assert_true(is_right(&jobs[0], sent[i][0].results, ROWS - i));
		assert_true(is_right(&jobs[1], sent[i][1].results, ROWS - i));
	}
	gpu->unpin(memory);
	assert_true(munmap(memory, bytes) == 0 && close(file) == 0);
	free_job(&jobs[0]);
	free_job(&jobs[1]);
}

static uint64_t
blocked_signals(const char *thread)
{
	char line[512];
	uint64_t mask = 0;

	assert_true(snprintf(line, sizeof(line), "/proc/self/task/%s/status", thread) > 0);

	FILE *file = fopen(line, "r");

	assert_non_null(file);
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, "SigBlk:", strlen("SigBlk:")) == 0)
			mask = strtoull(line + strlen("SigBlk:"), NULL, 16);
	assert_int_equal(fclose(file), 0);
	return mask;
}

static void
only_the_first_thread_takes_signals(void **state)
{
	const uint64_t signals = 1 << (SIGINT - 1) | 1 << (SIGUSR1 - 1) | 1 << (SIGTERM - 1);

	need_gpu();

	DIR *threads = opendir("/proc/self/task");

	for (struct dirent *thread; threads && (thread = readdir(threads));)
		if (thread->d_name[0] != '.')
			assert_int_equal(blocked_signals(thread->d_name) & signals,
							 strtol(thread->d_name, NULL, 10) == getpid() ? 0 : signals);
	assert_true(threads && closedir(threads) == 0);
}

static void
a_gpu_that_is_not_there_is_explained(void **state)
{
	assert_false(gpu->open(1000, &error));
	assert_int_equal(error.code, GPF_NO_DEVICE);
	assert_true(strlen(error.message) > 0 && strlen(error.hint) > 0);
}

static bool
has_context(void)
{
	if (&gpf_emulated_gpu)
		return gpf_emulated_gpu.has_context;

	int (*get_state)(int device, unsigned *flags, int *active) =
		dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuDevicePrimaryCtxGetState");
	unsigned flags;
	int active = 0;

	assert_true(get_state && get_state(0, &flags, &active) == 0);
	return active;
}

/* This comes before any test that opens the GPU. */
static void
a_failed_open_leaves_no_context(void **state)
{
	skip_without_gpu();
	gpu->inject(GPF_FAULT_BAD_CALL);

	bool opened = gpu->open(0, &error);

	gpu->inject(GPF_FAULT_NONE);
	assert_false(opened);
	assert_false(has_context());
	need_gpu();
	assert_true(has_context());
}

static void
exclusive_process_mode_is_named(void **state)
{
	gpf_emulated_gpu.is_taken = true;
	assert_false(gpu->open(0, &error));
	gpf_emulated_gpu.is_taken = false;
	assert_int_equal(error.code, GPF_NO_DEVICE);
	assert_non_null(strstr(error.message, "exclusive-process mode"));
	assert_non_null(strstr(error.hint, "nvidia-smi -c DEFAULT"));
	assert_non_null(strstr(error.hint, "gpuforest.max_gpu_backends"));
}

static void
each_job_that_asks_is_timed(void **state)
{
	static const GpfForestRecipe large_forest = {"large", 8, 800, .depth = 5};

	need_gpu();

	Job small = make_job(&small_forest, GPF_SUMS, GPF_FLOAT32, 500);
	Job large = make_job(&large_forest, GPF_SUMS, GPF_FLOAT32, 500);
	double elapsed[2] = {0};
	GpfDeviceJob jobs[] = {small.on_gpu, large.on_gpu, small.on_gpu};

	jobs[1].elapsed = &elapsed[0];
	jobs[2].elapsed = &elapsed[1];

	double start = gpf_now();

	assert_true(gpu->submit(lane, &small.rows, jobs, COUNT(jobs), &error) && finishes(lane));
	assert_true(elapsed[0] > GPF_MICROSECOND && elapsed[1] > GPF_MICROSECOND);
	assert_true(elapsed[0] + elapsed[1] < gpf_now() - start);

	/* The lane's next batch does not ask. */
	elapsed[0] = elapsed[1] = 0;
	assert_scores(&small, 500);
	assert_true(elapsed[0] == 0 && elapsed[1] == 0);
	free_job(&small);
	free_job(&large);
}

static volatile sig_atomic_t signalled;
static int polls_before_signal;

static void
note_signal(int number)
{
	signalled = true;
}

/* As in the server, the hook sees only what a signal's handler has done. */
static bool
signal_and_poll(void)
{
	if (polls_before_signal-- == 0)
		assert_int_equal(raise(SIGINT), 0);
	return signalled;
}

static void
a_signal_stops_compiling_at_any_point(void **state)
{
	need_gpu();

	GpfForestRecipe recipe = small_forest;

	recipe.covers = true;

	GpfForest *forest = gpf_random_forest(&recipe, 1);

	assert_true(signal(SIGINT, note_signal) != SIG_ERR);
	for (GpfWork work = 0; work < GPF_WORK_KINDS; work++)
	{
		GpfProgram *program = NULL;
		int polls = 0;

		for (; !program; polls++)
		{
			polls_before_signal = polls;
			gpf_cancel_hook = signal_and_poll;
			program = gpu->compile(forest, work, GPF_FLOAT32, &error);
			gpf_cancel_hook = NULL;
			assert_true(program ? !signalled : error.code == GPF_CANCELLED);
			signalled = false;
		}
		assert_true(polls > 5);
		gpu->free_program(program);
	}
	assert_true(signal(SIGINT, SIG_DFL) != SIG_ERR);
	gpf_forest_free(forest);
}

static bool
always(void)
{
	return true;
}

static void
compiling_can_be_cancelled(void **state)
{
	need_gpu();

	GpfForest *forest = gpf_random_forest(&small_forest, 1);

	gpf_cancel_hook = always;

	GpfProgram *program = gpu->compile(forest, GPF_SUMS, GPF_FLOAT32, &error);

	gpf_cancel_hook = NULL;
	assert_null(program);
	assert_int_equal(error.code, GPF_CANCELLED);
	gpf_forest_free(forest);
}

static void
the_gpu_works_after_running_out_of_memory(void **state)
{
	need_gpu();

	Job job = make_job(&small_forest, GPF_SUMS, GPF_FLOAT32, 100);

	gpu->inject(GPF_FAULT_NO_MEMORY);
	assert_null(gpu->compile(job.forest, GPF_SUMS, GPF_FLOAT32, &error));
	assert_int_equal(error.code, GPF_NO_DEVICE_MEMORY);
	assert_false(runs(&job, 100));
	assert_int_equal(error.code, GPF_NO_DEVICE_MEMORY);
	assert_int_equal(gpu->poll(lane, &error), GPF_LANE_IDLE);
	gpu->inject(GPF_FAULT_NONE);
	assert_scores(&job, 100);
	free_job(&job);
}

static void
a_refused_call_is_not_taken_for_lack_of_memory(void **state)
{
	need_gpu();

	Job job = make_job(&small_forest, GPF_SUMS, GPF_FLOAT32, 100);

	gpu->inject(GPF_FAULT_BAD_CALL);
	assert_false(runs(&job, 100));
	gpu->inject(GPF_FAULT_NONE);
	assert_int_equal(error.code, GPF_DEVICE_FAILED);
	assert_scores(&job, 100);
	free_job(&job);
}

/* Nothing can follow this test. */
static void
a_lost_context_stays_lost(void **state)
{
	need_gpu();

	Job job = make_job(&small_forest, GPF_SUMS, GPF_FLOAT32, 100);

	gpu->inject(GPF_FAULT_LOST);
	for (int i = 0; i < 2; i++)
	{
		assert_false(runs(&job, 100));
		assert_int_equal(error.code, GPF_DEVICE_LOST);
	}
	assert_null(gpu->compile(job.forest, GPF_SUMS, GPF_FLOAT32, &error));
	assert_int_equal(error.code, GPF_DEVICE_LOST);
	free_job(&job);
	gpu->free_lane(lane);
}

int
main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gpu_that_is_not_there_is_explained),
		cmocka_unit_test(a_failed_open_leaves_no_context),
		cmocka_unit_test(packed_kernel_matches_the_reference),
		cmocka_unit_test(wide_rows_match_the_reference_in_any_kernel),
		cmocka_unit_test(deep_kernel_matches_the_reference),
		cmocka_unit_test(plain_kernel_matches_the_reference),
		cmocka_unit_test(packed_kernel_keeps_float32_leaves_in_less_room),
		cmocka_unit_test(deep_kernel_shares_equal_pairs_of_leaves),
		cmocka_unit_test(one_missing_value_in_a_batch_is_noticed),
		cmocka_unit_test(a_batch_too_large_for_the_scratch_is_sliced),
		cmocka_unit_test(lanes_share_programs_and_jobs_share_rows),
		cmocka_unit_test(each_job_that_asks_is_timed),
		cmocka_unit_test(a_signal_stops_compiling_at_any_point),
		cmocka_unit_test(only_the_first_thread_takes_signals),
		cmocka_unit_test(compiling_can_be_cancelled),
		cmocka_unit_test(the_gpu_works_after_running_out_of_memory),
		cmocka_unit_test(a_refused_call_is_not_taken_for_lack_of_memory),
		cmocka_unit_test(a_lost_context_stays_lost),
	};
	const struct CMUnitTest emulated_tests[] = {
		cmocka_unit_test(exclusive_process_mode_is_named),
	};

	/* A pattern such as '*kernel*' spares compute-sanitizer the deliberate failures. */
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);

	int failed = &gpf_emulated_gpu ? cmocka_run_group_tests(emulated_tests, NULL, NULL) : 0;

	return failed + cmocka_run_group_tests_name("gpu", tests, NULL, NULL);
}
