/*
 * Contributions: against Shapley's definition, and the same bits from every engine and batch.
 */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "cpu/shap.h"
#include "cpu/shap_plan.h"
#include "device/device.h"
#include "model/derived.h"
#include "model/outputs.h"
#include "random_forest.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Of the largest leaf. */
#define TOLERANCE 1e-11

/* Few enough features to try every subset. */
static const GpfForestRecipe small_recipes[] = {
	{"stumps", 3, 9, .depth = 1},
	{"complete", 6, 4, .shape = GPF_COMPLETE, .depth = 5},
	{"symmetric", 5, 4, .shape = GPF_SYMMETRIC, .depth = 5},
	{"one feature", 1, 3, .depth = 6, .n_leaves = 20},
	{"single leaves", 2, 3, .depth = 0},
	{"varied", 5, 12, .depth = 5, .varied_sizes = true, .odd_thresholds = 0.3},
	{"two passes", 11, 1, .shape = GPF_LOPSIDED, .depth = 40, .n_leaves = 45},
	{"deepest", 3, 1, .shape = GPF_LOPSIDED, .depth = GPF_MAX_DEPTH, .n_leaves = GPF_MAX_DEPTH + 9},
	{"several tasks", 4, 30, .depth = 7, .n_leaves = 30},
	{"categories", 5, 5, .depth = 6, .n_leaves = 20, .categorical = 0.6, .zero_is_missing = 0.5},
	{"classes", 4, 9, .n_sums = 5, .random_sums = true, .depth = 4},
	{"vectors", 4, 20, .n_sums = 3, .leaf_kind = GPF_VECTOR_LEAVES, .depth = 5},
	{"some zero covers", 5, 5, .depth = 6, .n_leaves = 25, .zero_covers = 0.5},
	{"only zero covers", 4, 3, .depth = 4, .zero_covers = 1},
};

static const GpfForestRecipe large_recipes[] = {
	{"boosted", 32, 40, .depth = 8, .n_leaves = 100},
	{"deep", 40, 6, .depth = 30, .n_leaves = 150, .categorical = 0.2, .zero_covers = 0.1},
	{"odd thresholds", 6, 30, .depth = 5, .odd_thresholds = 0.6, .categorical = 0.3,
	 .zero_is_missing = 0.3},
	{"long paths", 300, 2, .shape = GPF_LOPSIDED, .depth = 200, .n_leaves = 220},
	{"wide", 2000, 10, .depth = 7},
	{"many classes", 12, 200, .n_sums = 100, .depth = 3},
	{"long vectors", 12, 4, .n_sums = 40, .leaf_kind = GPF_VECTOR_LEAVES, .depth = 4},
};

static GpfForest *
covered_forest(GpfForestRecipe recipe, uint64_t seed)
{
	recipe.covers = true;
	return gpf_random_forest(&recipe, seed);
}

static size_t
cell_count(const GpfForest *forest)
{
	return gpf_result_bytes(&forest->head, GPF_CONTRIBUTIONS) / sizeof(double);
}

static GpfRows
some_rows(const GpfForest *forest, const GpfRows *rows, uint32_t first, uint32_t count)
{
	size_t offset = (size_t) first * forest->head.inputs.n_columns * rows->type;

	return (GpfRows){(const char *) rows->values + offset, rows->type, count};
}

static double *
explain_on_cpu(const GpfForest *forest, const GpfRows *rows, GpfCpuEngine engine)
{
	GpfError error;
	GpfCpuShap *shap = gpf_cpu_shap_compile(forest, engine, &error);
	double *results = test_malloc(rows->count * cell_count(forest) * sizeof(double));

	assert_non_null(shap);
	gpf_cpu_shap_run(shap, rows, results);
	gpf_cpu_shap_free(shap);
	return results;
}

static double
leaf_value(const GpfForest *forest, const GpfNode *node, uint32_t sum)
{
	return forest->head.trees.leaf_kind == GPF_VECTOR_LEAVES ? forest->leaf_values[node->leaf + sum]
															 : node->value;
}

/* How large a margin's rounding errors can be, in units of TOLERANCE. */
static double
magnitude(const GpfForest *forest)
{
	double largest = 1;

	for (const GpfNode *node = forest->nodes; node < forest->nodes + forest->head.trees.n_nodes;
		 node++)
		for (uint32_t sum = 0; gpf_is_leaf(node) && sum < forest->head.outputs.n_sums; sum++)
			largest = fmax(largest, fabs(leaf_value(forest, node, sum)));
	return largest;
}

static void
assert_close(double got, double expected, double tolerance, const char *name)
{
	if (!(fabs(got - expected) <= tolerance))
		fail_msg("%s: got %.17g, expected %.17g", name, got, expected);
}

/* The margins to expect of a row when only the features in a set are known. */
static void
expected_margins(const GpfForest *forest, const double *row, uint32_t known, double *margins)
{
	const GpfHead *head = &forest->head;
	double *reach = test_malloc(head->trees.n_nodes * sizeof(double));
	double *sums = test_calloc(head->outputs.n_sums, sizeof(double));

	for (const GpfTree *tree = forest->trees; tree < forest->trees + head->trees.n_trees; tree++)
	{
		const float *covers = forest->covers + tree->root;

		reach[0] = 1;
		for (uint32_t i = 0; i < tree->n_nodes; i++)
		{
			const GpfNode *node = &forest->nodes[tree->root + i];
			uint32_t column = gpf_node_column(node);

			if (gpf_is_leaf(node))
			{
				for (uint32_t sum = 0; sum < head->outputs.n_sums; sum++)
					if (head->trees.leaf_kind == GPF_VECTOR_LEAVES || sum == tree->sum)
						sums[sum] += reach[i] * leaf_value(forest, node, sum);
				continue;
			}

			double cover = (double) covers[node->left] + covers[node->left + 1];
			double left = cover > 0 ? covers[node->left] / cover : 0.5;

			if (known >> column & 1)
				left = gpf_goes_left(forest, node, row[column]);
			reach[node->left] = reach[i] * left;
			reach[node->left + 1] = reach[i] * (1 - left);
		}
	}
	gpf_margins(&head->outputs, sums, margins);
	test_free(sums);
	test_free(reach);
}

/* The share of all orders of n features in which one comes right after a given set of this size. */
static double
order_share(uint32_t n, uint32_t size)
{
	return tgamma(size + 1) * tgamma(n - size) / tgamma(n + 1);
}

static double *
shapley_values(const GpfForest *forest, const double *row)
{
	uint32_t n = forest->head.inputs.n_features;
	double *values = test_calloc(cell_count(forest), sizeof(double));
	double *margins = test_malloc(forest->head.outputs.n_sums * sizeof(double));

	for (uint32_t known = 0; known < 1u << n; known++)
	{
		uint32_t size = __builtin_popcount(known);

		expected_margins(forest, row, known, margins);
		for (size_t sum = 0; sum < forest->head.outputs.n_sums; sum++)
		{
			for (uint32_t i = 0; i < n; i++)
				values[sum * (n + 1) + i] +=
					margins[sum] *
					((known >> i & 1) ? order_share(n, size - 1) : -order_share(n, size));
			if (known == 0)
				values[sum * (n + 1) + n] = margins[sum];
		}
	}
	test_free(margins);
	return values;
}

static void
check_against_definition(const GpfForest *forest, uint64_t seed, const char *name)
{
	GpfRows rows = gpf_random_rows(forest, GPF_FLOAT64, 7, seed);
	double *results = explain_on_cpu(forest, &rows, gpf_cpu_best_engine());
	double tolerance = TOLERANCE * magnitude(forest);
	size_t n_cells = cell_count(forest);

	for (uint32_t row = 0; row < rows.count; row++)
	{
		double *expected = shapley_values(forest, some_rows(forest, &rows, row, 1).values);

		for (size_t cell = 0; cell < n_cells; cell++)
			assert_close(results[row * n_cells + cell], expected[cell], tolerance, name);
		test_free(expected);
	}
	test_free(results);
	gpf_free_random_rows(&rows);
}

static void
matches_the_definition(void **state)
{
	for (uint64_t seed = 0; seed < 4 * COUNT(small_recipes); seed++)
	{
		const GpfForestRecipe *recipe = &small_recipes[seed % COUNT(small_recipes)];
		GpfForest *forest = covered_forest(*recipe, seed);

		check_against_definition(forest, seed, recipe->name);
		gpf_forest_free(forest);
	}
}

static void
follows_scale_divisors_and_base(void **state)
{
	GpfForest *forest = covered_forest((GpfForestRecipe){"", 4, 6, .n_sums = 2, .depth = 4}, 1);

	forest->head.outputs.scale = -0.75;
	for (uint32_t sum = 0; sum < 2; sum++)
	{
		forest->head.outputs.divisors[sum] = 3 + sum;
		forest->head.outputs.base[sum] = 0.5 - sum;
	}
	check_against_definition(forest, 1, "divided");
	forest->head.outputs.undivided_margin = true;
	check_against_definition(forest, 1, "undivided");
	gpf_forest_free(forest);
}

/*
 * Turns a forest's last feature, of four, into two tables that are both made from features 0 and 2,
 * and gives some splits on feature 1 to a lookup. The players are the same four as before.
 */
static void
derive_columns(GpfForest *forest)
{
	static GpfKeyPart parts[] = {{GPF_PART_HASH, 0}, {GPF_PART_HASH, 2}, {GPF_PART_HASH, 0}};
	static GpfTable tables[] = {{2, parts, .n_columns = 1}, {2, parts + 1, .n_columns = 1}};
	static GpfLookup lookup = {.feature = 1};
	static GpfDerived derived = {1, &lookup, 2, tables};
	static const uint32_t columns[][2] = {{0, 0}, {1, 3}, {2, 2}, {4, 5}};

	forest->head.inputs.n_features = 3;
	forest->head.inputs.n_columns = 6;
	forest->head.inputs.derived = &derived;
	gpf_index_derived(&forest->head.inputs, &forest->head.arena);
	for (uint32_t i = 0; i < forest->head.trees.n_nodes; i++)
	{
		GpfNode *node = &forest->nodes[i];
		uint32_t flags = node->test % (1u << GPF_FLAG_BITS);

		node->test = columns[gpf_node_column(node)][i % 2] << GPF_FLAG_BITS | flags;
	}
}

static void
features_share_their_derived_columns(void **state)
{
	GpfForest *forest = covered_forest((GpfForestRecipe){"", 4, 8, .depth = 6}, 1);
	GpfRows rows = gpf_random_rows(forest, GPF_FLOAT64, 1, 1);
	const double *x = rows.values;
	const double columns[] = {x[0], x[1], x[2], x[1], x[3], x[3]};
	double *players = shapley_values(forest, x);
	double half = players[3] / 2;
	const double expected[] = {players[0] + half, players[1], players[2] + half, players[4]};

	derive_columns(forest);

	double *results = explain_on_cpu(forest, &(GpfRows){columns, GPF_FLOAT64, 1}, GPF_CPU_PORTABLE);

	assert_true(half != 0);
	for (size_t i = 0; i < COUNT(expected); i++)
		assert_close(results[i], expected[i], TOLERANCE * magnitude(forest), "derived");
	test_free(results);
	test_free(players);
	gpf_free_random_rows(&rows);
	gpf_forest_free(forest);
}

static void
adds_up_to_the_margin(void **state)
{
	for (size_t i = 0; i < COUNT(large_recipes); i++)
	{
		GpfForest *forest = covered_forest(large_recipes[i], i);
		const GpfHead *head = &forest->head;
		GpfRows rows = gpf_random_rows(forest, GPF_FLOAT32, 20, i);
		size_t n_margins = (size_t) rows.count * head->outputs.n_sums;
		double *results = explain_on_cpu(forest, &rows, gpf_cpu_best_engine());
		double *sums = test_malloc(n_margins * sizeof(double));
		double *margins = test_malloc(n_margins * sizeof(double));
		double tolerance = TOLERANCE * magnitude(forest);

		gpf_reference_sums(forest, &rows, sums);
		for (size_t first = 0; first < n_margins; first += head->outputs.n_sums)
			gpf_margins(&head->outputs, sums + first, margins + first);
		for (size_t margin = 0; margin < n_margins; margin++)
		{
			double total = 0;

			for (uint32_t feature = 0; feature <= head->inputs.n_features; feature++)
				total += results[margin * (head->inputs.n_features + 1) + feature];
			assert_close(total, margins[margin], tolerance, large_recipes[i].name);
		}
		test_free(margins);
		test_free(sums);
		test_free(results);
		gpf_free_random_rows(&rows);
		gpf_forest_free(forest);
	}
}

/* Powers of t, times (1 - t) to make up the degree, are what every integrand is an average of. */
static void
rules_integrate_the_longest_paths(void **state)
{
	static const uint32_t player_counts[] = {1, 8, 9, 16, 17, 100, 113, 1000, GPF_MAX_DEPTH};

	for (size_t i = 0; i < COUNT(player_counts); i++)
	{
		uint32_t degree = player_counts[i] - 1;
		uint32_t n_passes = gpf_shap_pass_count(player_counts[i]);
		GpfShapPass *passes = test_malloc(n_passes * sizeof(GpfShapPass));

		gpf_shap_rule(n_passes, passes);
		for (uint32_t k = 0; k <= degree; k++)
		{
			double log_binomial = lgamma(degree + 1) - lgamma(k + 1) - lgamma(degree - k + 1);
			double integral = 0;

			for (const GpfShapPass *pass = passes; pass < passes + n_passes; pass++)
				for (int j = 0; j < GPF_SHAP_POINTS; j++)
					integral += pass->weights[j] * exp(log_binomial + k * log(pass->points[j]) +
													   (degree - k) * log1p(-pass->points[j]));
			assert_close(integral, 1.0 / (degree + 1), 1e-13, "integral");
		}
		test_free(passes);
	}
}

typedef double *(*Explainer)(const GpfForest *forest, const GpfRows *rows);

static double *
explain_with_best_engine(const GpfForest *forest, const GpfRows *rows)
{
	return explain_on_cpu(forest, rows, gpf_cpu_best_engine());
}

static double *
explain_on_gpu(const GpfForest *forest, const GpfRows *rows)
{
	const GpfDevice *gpu = &gpf_cuda_device;
	GpfError error;
	GpfDeviceJob job = {gpu->compile(forest, GPF_CONTRIBUTIONS, rows->type, &error),
						test_malloc(rows->count * cell_count(forest) * sizeof(double))};
	GpfLane *lane = gpu->create_lane(&error);
	GpfLaneState state = GPF_LANE_BUSY;

	if (!job.program || !lane || !gpu->submit(lane, rows, &job, 1, &error))
		fail_msg("%s", error.message);
	while (state == GPF_LANE_BUSY)
		state = gpu->poll(lane, &error);
	assert_int_equal(state, GPF_LANE_IDLE);
	gpu->free_lane(lane);
	gpu->free_program(job.program);
	return job.results;
}

/* Batches of several sizes and offsets must give the bits of the portable engine. */
static void
check_bits(Explainer explain, const GpfForestRecipe *recipe, GpfRowType type, uint32_t n_rows)
{
	const uint32_t batches[][2] = {{0, n_rows}, {6, 1}, {3, 31}, {n_rows - 33, 33}};
	GpfForest *forest = covered_forest(*recipe, type);
	GpfRows rows = gpf_random_rows(forest, type, n_rows, type);
	double *expected = explain_on_cpu(forest, &rows, GPF_CPU_PORTABLE);
	size_t n_cells = cell_count(forest);

	for (size_t i = 0; i < COUNT(batches); i++)
	{
		GpfRows batch = some_rows(forest, &rows, batches[i][0], batches[i][1]);
		double *got = explain(forest, &batch);

		if (memcmp(got, expected + batches[i][0] * n_cells,
				   batch.count * n_cells * sizeof(double)) != 0)
			fail_msg("%s: a batch of %u rows differs", recipe->name, batch.count);
		test_free(got);
	}
	test_free(expected);
	gpf_free_random_rows(&rows);
	gpf_forest_free(forest);
}

static void
check_bits_of_all_recipes(Explainer explain)
{
	for (int type = GPF_FLOAT32; type <= GPF_FLOAT64; type *= 2)
	{
		for (size_t i = 0; i < COUNT(small_recipes); i++)
			check_bits(explain, &small_recipes[i], type, 70);
		for (size_t i = 0; i < COUNT(large_recipes); i++)
			check_bits(explain, &large_recipes[i], type, 70);
	}
}

static void
cpu_repeats_to_the_bit(void **state)
{
	check_bits_of_all_recipes(explain_with_best_engine);
}

static void
gpu_gives_the_bits_of_the_cpu(void **state)
{
	static const GpfForestRecipe sliced = {"several slices", 20000, 20, .depth = 6};
	static const GpfForestRecipe spilled = {"blocks that spill for several jobs",
											8,
											2000,
											.n_sums = 2000,
											.shape = GPF_LOPSIDED,
											.depth = 30,
											.n_leaves = 32};
	GpfDeviceInfo info;
	GpfError error;

	if (gpf_cuda_device.list(&info, 1, &error) == 0)
		skip();
	assert_true(gpf_cuda_device.open(0, &error));
	check_bits_of_all_recipes(explain_on_gpu);
	check_bits(explain_on_gpu, &sliced, GPF_FLOAT32, 500);
	check_bits(explain_on_gpu, &spilled, GPF_FLOAT32, 70);
}

static bool
always(void)
{
	return true;
}

static void
stops_for_a_cancel_only_if_asked_to(void **state)
{
	GpfForest *forest = covered_forest((GpfForestRecipe){"", 3, 2, .depth = 3}, 1);
	GpfRows rows = gpf_random_rows(forest, GPF_FLOAT32, 1, 1);
	GpfError error;
	GpfCpuShap *shap = gpf_cpu_shap_compile(forest, GPF_CPU_PORTABLE, &error);
	double expected[4];
	double got[4] = {0};

	assert_true(gpf_cpu_shap_try(shap, &rows, expected));
	gpf_cancel_hook = always;
	assert_false(gpf_cpu_shap_try(shap, &rows, got));
	gpf_cpu_shap_run(shap, &rows, got);
	gpf_cancel_hook = NULL;
	assert_memory_equal(got, expected, sizeof(got));
	gpf_cpu_shap_free(shap);
	gpf_free_random_rows(&rows);
	gpf_forest_free(forest);
}

static void
assert_refused(GpfForestRecipe recipe, const char *cause)
{
	GpfForest *forest = gpf_random_forest(&recipe, 1);
	GpfError error;

	assert_null(gpf_cpu_shap_compile(forest, GPF_CPU_PORTABLE, &error));
	assert_int_equal(error.code, GPF_UNSUPPORTED);
	assert_non_null(strstr(error.message, cause));
	gpf_forest_free(forest);
}

static void
refuses_what_it_cannot_explain(void **state)
{
	assert_refused((GpfForestRecipe){"", 3, 2, .depth = 2}, "covers");
	assert_refused(
		(GpfForestRecipe){"", 3, 2, .leaf_kind = GPF_LINEAR_LEAVES, .depth = 2, .covers = true},
		"linear leaves");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(matches_the_definition),
		cmocka_unit_test(follows_scale_divisors_and_base),
		cmocka_unit_test(features_share_their_derived_columns),
		cmocka_unit_test(adds_up_to_the_margin),
		cmocka_unit_test(rules_integrate_the_longest_paths),
		cmocka_unit_test(cpu_repeats_to_the_bit),
		cmocka_unit_test(gpu_gives_the_bits_of_the_cpu),
		cmocka_unit_test(stops_for_a_cancel_only_if_asked_to),
		cmocka_unit_test(refuses_what_it_cannot_explain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
