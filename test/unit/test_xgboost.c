/*
 * The rules of XGBoost's files, release by release, on ones small enough to score by reading them.
 */
#include "importing.h"

static const char *
model(void)
{
	return gpf_test_seed("xgboost-categories.json");
}

static const char *
from_release(const char *text, const char *version)
{
	return gpf_test_edit(text, "[3, 4, 0]", version);
}

static void
float32_is_compared_with_less_than(void **state)
{
	const GpfForest *forest = gpf_test_load(model(), NULL);

	assert_true(OUTPUTS(forest, nextafterf(0.1f, 0))[0] == 11.5);
	assert_true(OUTPUTS(forest, 0.1)[0] == 12.5); /* below the threshold until it is rounded */
	assert_true(OUTPUTS(forest, NAN)[0] == 11.5);
	assert_true(forest->covers[0] == 5 && forest->gains[0] == 7);
}

/* The model lists code 1, and sends a missing value right. */
static void
what_is_no_code_goes_left_except_in_some_releases(void **state)
{
	static const double inputs[] = {1, 1.9, NAN, 0, 31, 32, -0.5, 1e9};
	static const double usual[] = {20, 20, 20, 10, 10, 10, 10, 10};
	static const double early[] = {20, 20, 20, 10, 10, 20, 20, 20};
	const GpfForest *now = gpf_test_load(from_release(model(), "[1, 7, 3]"), NULL);
	const GpfForest *then = gpf_test_load(from_release(model(), "[1, 7, 2]"), NULL);

	for (size_t i = 0; i < sizeof(inputs) / sizeof(*inputs); i++)
	{
		assert_true(OUTPUTS(now, 0, inputs[i])[0] == 1.5 + usual[i]);
		assert_true(OUTPUTS(then, 0, inputs[i])[0] == 1.5 + early[i]);
	}
}

static void
category_names_are_kept_unless_they_may_be_damaged(void **state)
{
	const GpfImportOptions *all = OPTIONS(.best_trees_only = GPF_NO);
	const GpfHead *head = &gpf_test_load(model(), all)->head;

	assert_string_equal(head->inputs.features[1].categories[1], "é");
	assert_string_equal(head->inputs.features[2].categories[1], "65535");
	assert_false(head->inputs.unknown_is_missing);

	head = &gpf_test_load(from_release(model(), "[3, 3, 0]"), all)->head;
	gpf_test_noticed("feature \"channel\" are left out");
	assert_int_equal(head->inputs.features[1].kind, GPF_CODED);
	assert_int_equal(head->inputs.features[2].kind, GPF_NAMED);
}

static double
base_margin(const char *objective, const char *score, const char *version)
{
	const char *text = gpf_test_edit(from_release(model(), version), "reg:squarederror", objective);

	return gpf_test_load(gpf_test_edit(text, "[5E-1]", score), NULL)->head.outputs.base[0];
}

static void
the_base_score_goes_back_through_the_link(void **state)
{
	assert_float_equal(base_margin("binary:logistic", "2E-1", "[2, 1, 4]"), log(0.25), 1e-6);
	assert_float_equal(base_margin("binary:logistic", "[0E0]", "[3, 2, 0]"), log(1e-6), 1e-5);
	assert_float_equal(base_margin("binary:logitraw", "2E-1", "[1, 3, 0]"), log(0.25), 1e-6);
	assert_float_equal(base_margin("binary:logitraw", "2E-1", "[1, 3, 1]"), 0.2, 1e-6);
	assert_float_equal(base_margin("count:poisson", "[3E0]", "[3, 4, 0]"), log(3), 1e-6);
}

static void
early_stopping_follows_the_class_that_saved_the_file(void **state)
{
	const char *estimator = gpf_test_edit(model(), "\"best_iteration\"",
										  "\"scikit_learn\": \"{}\", \"best_iteration\"");
	const char *old = gpf_test_edit(estimator, "iteration_indptr", "unknown");

	assert_int_equal(gpf_test_load(model(), NULL)->head.trees.n_trees, 2);
	gpf_test_noticed("using all 2 trees");
	assert_int_equal(gpf_test_load(estimator, NULL)->head.trees.n_trees, 1);
	gpf_test_noticed("using the best 1 of 2");
	assert_int_equal(
		gpf_test_load(model(), OPTIONS(.best_trees_only = GPF_YES))->head.trees.n_trees, 1);
	assert_int_equal(
		gpf_test_load(estimator, OPTIONS(.best_trees_only = GPF_NO))->head.trees.n_trees, 2);
	assert_int_equal(gpf_test_notices.count, 0);

	assert_int_equal(gpf_test_load(old, NULL)->head.trees.n_trees, 1);
	old = gpf_test_edit(old, "\"num_parallel_tree\": \"1\"", "\"num_parallel_tree\": \"2\"");
	assert_int_equal(gpf_test_load(old, NULL)->head.trees.n_trees, 2);
}

static void
old_files_tell_the_size_of_a_round_indirectly(void **state)
{
	const char *text =
		gpf_test_edit(gpf_test_edit(model(), "iteration_indptr", "a"), "num_parallel_tree", "b");
	const char *limit = "\"scikit_learn\": \"{\\\"best_ntree_limit\\\": 2}\", \"best_iteration\"";

	assert_int_equal(gpf_test_load(text, OPTIONS(.best_trees_only = GPF_YES))->head.trees.n_trees,
					 1);
	gpf_test_noticed("taking it to be one");
	assert_int_equal(
		gpf_test_load(gpf_test_edit(text, "\"best_iteration\"", limit), NULL)->head.trees.n_trees,
		2);
}

static void
dart_weights_are_found_in_either_place(void **state)
{
	static const char *const neighbours[] = {"\"name\": \"gbtree\"", "\"tree_info\""};

	for (size_t i = 0; i < 2; i++)
	{
		const char *weighted = gpf_test_format("\"weight_drop\": [2, 0.5], %s", neighbours[i]);

		assert_true(OUTPUTS(gpf_test_load(gpf_test_edit(model(), neighbours[i], weighted), NULL),
							0)[0] == 7.5);
	}
}

static void
vector_leaves_have_two_layouts(void **state)
{
	const char *text = gpf_test_seed("xgboost-vectors.json");
	const GpfForest *newer = gpf_test_load(text, NULL);
	const GpfForest *older = gpf_test_load(gpf_test_edit(text, "leaf_weights", "unknown"), NULL);

	assert_memory_equal(MARGINS(newer, 0), ((double[]){16, 21}), 2 * sizeof(double));
	assert_memory_equal(MARGINS(older, 0), ((double[]){2, 3}), 2 * sizeof(double));
	gpf_test_refused(gpf_test_edit(text, "[2, 1, 0]", "[2, 2, 0]"), GPF_BAD_FILE, "no values");
}

static void
old_estimators_keep_their_labels_and_missing_value(void **state)
{
	const GpfHead *head = &gpf_test_load(gpf_test_seed("xgboost-vectors.json"), NULL)->head;

	assert_string_equal(head->outputs.class_labels[1], "b");
	assert_true(head->inputs.missing_value == -999);
}

static void
the_unknown_is_refused_by_name(void **state)
{
	gpf_test_refused(gpf_test_edit(model(), "reg:squarederror", "reg:new"), GPF_UNSUPPORTED,
					 "\"reg:new\"");
	gpf_test_refused(gpf_test_edit(model(), "\"gbtree\"", "\"gblinear\""), GPF_UNSUPPORTED,
					 "gblinear");
	gpf_test_refused(gpf_test_edit(model(), "\"split_type\": [1", "\"split_type\": [2"),
					 GPF_UNSUPPORTED, "split_type 2");
	gpf_test_refused(gpf_test_edit(model(), "\"type\": 12", "\"type\": 7"), GPF_UNSUPPORTED,
					 "type 7");
	gpf_test_refused(from_release(model(), "[4, 0, 0]"), GPF_UNSUPPORTED, "version 4.0");
}

static void
impossible_trees_and_counts_are_refused(void **state)
{
	gpf_test_refused(gpf_test_edit(model(), "[1, -1, -1]", "[0, -1, -1]"), GPF_BAD_FILE, "cycle");
	gpf_test_refused(gpf_test_edit(model(), "[1, -1, -1]", "[2, -1, -1]"), GPF_BAD_FILE,
					 "shared child");
	gpf_test_refused(gpf_test_edit(model(), "\"3\"", "\"4000000000\""), GPF_TOO_LARGE, "features");
	gpf_test_refused(gpf_test_edit(model(), "\"2\"", "\"4000000000\""), GPF_BAD_FILE,
					 "\"trees\" has 2");
	gpf_test_refused(gpf_test_edit(model(), "_sizes\": [1]", "_sizes\": [1e18]"), GPF_BAD_FILE,
					 "category lists");
	gpf_test_refused(gpf_test_edit(model(), "[0, 1, 3]", "[0, 1, 4]"), GPF_BAD_FILE, "offsets");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(float32_is_compared_with_less_than),
		IMPORT_TEST(what_is_no_code_goes_left_except_in_some_releases),
		IMPORT_TEST(category_names_are_kept_unless_they_may_be_damaged),
		IMPORT_TEST(the_base_score_goes_back_through_the_link),
		IMPORT_TEST(early_stopping_follows_the_class_that_saved_the_file),
		IMPORT_TEST(old_files_tell_the_size_of_a_round_indirectly),
		IMPORT_TEST(dart_weights_are_found_in_either_place),
		IMPORT_TEST(vector_leaves_have_two_layouts),
		IMPORT_TEST(old_estimators_keep_their_labels_and_missing_value),
		IMPORT_TEST(the_unknown_is_refused_by_name),
		IMPORT_TEST(impossible_trees_and_counts_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
