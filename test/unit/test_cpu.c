/*
 * What comparing engines with the reference cannot show: that the reference adds in the promised
 * order, and that the engines choose their fast paths where they should.
 */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "cpu/crown.h"
#include "forest/builder.h"
#include "random_forest.h"

/* Adding 1 to this changes nothing, but adding 2 does. */
#define LARGE 0x1p53

#define AVX2_BYTES 32

static void
read_leaf(void *value, int64_t index, GpfSourceNode *node)
{
	node->is_leaf = true;
	node->value = *(double *) value;
}

/* Trees feed two sums in turn. Each sum gets LARGE, and then 19 ones. */
static void
fill_large_then_ones(GpfBuilder *builder, void *argument)
{
	gpf_builder_begin(builder, 1, 2, GPF_SCALAR_LEAVES);
	for (int t = 0; t < 40; t++)
		gpf_builder_add_tree(builder, t % 2, 1, 0, read_leaf, &(double){t < 2 ? LARGE : 1});
}

static void
reference_adds_each_sums_trees_in_groups(void **state)
{
	GpfError error;
	GpfForest *forest = gpf_build(fill_large_then_ones, NULL, &error);
	double sums[2];

	assert_non_null(forest);
	gpf_reference_sums(forest, &(GpfRows){&(float){0}, GPF_FLOAT32, 1}, sums);

	/* The first group loses its 15 ones. The second group's 4 arrive together, and survive. */
	assert_true(sums[0] == LARGE + 4);
	assert_true(sums[1] == LARGE + 4);
	gpf_forest_free(forest);
}

static GpfForest *
forest_named(const char *name)
{
	for (size_t i = 0; i < gpf_n_forest_recipes; i++)
		if (strcmp(gpf_forest_recipes[i].name, name) == 0)
			return gpf_random_forest(&gpf_forest_recipes[i], 1);
	fail_msg("there is no recipe \"%s\"", name);
	return NULL;
}

static void
assert_first_crown(const char *recipe, uint32_t n_splits, bool is_whole)
{
	GpfForest *forest = forest_named(recipe);
	GpfCrowns crowns = {0};

	gpf_choose_crowns(&crowns, forest, GPF_FLOAT32, AVX2_BYTES);
	assert_int_equal(crowns.of_tree[0].n_splits, n_splits);
	assert_int_equal(crowns.of_tree[0].is_whole, is_whole);
	gpf_arena_free(&crowns.plan.arena);
	gpf_forest_free(forest);
}

/* This also shows that the recipes reach every size of crown. */
static void
crowns_are_as_large_as_pays(void **state)
{
	assert_first_crown("boosted", 209, true);
	assert_first_crown("leafwise", 254, true);
	assert_first_crown("categorical", 149, true);
	assert_first_crown("shared splits, deep", 255, false);
	assert_first_crown("deep and full", 31, false);
	assert_first_crown("2,000 features", 0, false);
}

static bool
always_cancelled(void)
{
	return true;
}

static void
compiling_can_be_cancelled(void **state)
{
	GpfForest *forest = forest_named("stumps");
	GpfError error;

	gpf_cancel_hook = always_cancelled;

	GpfCpuProgram *program =
		gpf_cpu_compile(forest, GPF_SUMS, GPF_FLOAT32, GPF_CPU_PORTABLE, &error);

	gpf_cancel_hook = NULL;
	assert_null(program);
	assert_int_equal(error.code, GPF_CANCELLED);
	gpf_forest_free(forest);
}

static void
no_rows_give_no_results(void **state)
{
	GpfForest *forest = forest_named("stumps");
	GpfError error;
	GpfCpuProgram *program =
		gpf_cpu_compile(forest, GPF_SUMS, GPF_FLOAT32, gpf_cpu_best_engine(), &error);
	double untouched = NAN;

	assert_non_null(program);
	assert_true(gpf_cpu_try(program, &(GpfRows){NULL, GPF_FLOAT32, 0}, &untouched));
	assert_true(isnan(untouched));
	gpf_cpu_program_free(program);
	gpf_forest_free(forest);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reference_adds_each_sums_trees_in_groups),
		cmocka_unit_test(crowns_are_as_large_as_pays),
		cmocka_unit_test(compiling_can_be_cancelled),
		cmocka_unit_test(no_rows_give_no_results),
	};

	return cmocka_run_group_tests_name("cpu", tests, NULL, NULL);
}
