/*
 * The rules of LightGBM's files, on ones small enough to score by reading them.
 */
#include <string.h>

#include "importing.h"

static const char *
model(void)
{
	return gpf_test_seed("lightgbm-categories.txt");
}

static const GpfForest *
load_edited(const char *old, const char *replacement)
{
	return gpf_test_load(gpf_test_edit(model(), old, replacement), NULL);
}

static void
tiny_inputs_and_nan_count_as_zero(void **state)
{
	const GpfForest *below = gpf_test_load(model(), NULL);
	const GpfForest *at_zero = load_edited("-1.0000000180025095e-35", "0");
	double limit = 1.0000000180025095e-35;

	assert_true(OUTPUTS(below, nextafter(-limit, -1))[0] == 21);
	assert_true(OUTPUTS(below, -limit)[0] == 22);
	assert_true(OUTPUTS(below, NAN)[0] == 22); /* though the default is left */
	assert_true(OUTPUTS(at_zero, limit)[0] == 21);
	assert_true(OUTPUTS(at_zero, nextafter(limit, 1))[0] == 22);
	assert_true(OUTPUTS(at_zero, NAN)[0] == 21);
}

static void
the_missing_type_says_what_takes_the_default(void **state)
{
	const GpfForest *zero = load_edited("decision_type=2", "decision_type=6");
	const GpfForest *nan = load_edited("decision_type=2", "decision_type=10");

	assert_true(OUTPUTS(zero, 1e-36)[0] == 21 && OUTPUTS(zero, NAN)[0] == 21);
	assert_true(OUTPUTS(nan, 0)[0] == 22 && OUTPUTS(nan, NAN)[0] == 21);
}

/* The set is 0, 2 and 33, and its leaf is number 1. */
static void
categories_are_truncated_toward_zero(void **state)
{
	static const double members[] = {0, -0.5, 2.9, 33};
	static const double others[] = {1, -1, NAN, INFINITY};
	const GpfForest *forest = gpf_test_load(model(), NULL);

	for (size_t i = 0; i < 4; i++)
	{
		assert_true(OUTPUTS(forest, 0, members[i])[0] == 22);
		assert_true(OUTPUTS(forest, 0, others[i])[0] == 12);
	}
	assert_true(forest->ids[4] == 1 && forest->covers[4] == 4 && forest->gains[3] == 3);
}

static void
a_forest_of_linear_trees_is_averaged_before_the_link(void **state)
{
	const GpfForest *forest = gpf_test_load(gpf_test_seed("lightgbm-linear.txt"), NULL);

	assert_true(MARGINS(forest, 2, 3)[0] == 3220.5);
	assert_true(MARGINS(forest, 2, NAN)[0] == 2.5);
	assert_true(MARGINS(forest, 1, NAN)[0] == 10.5);
	assert_float_equal(OUTPUTS(forest, 1)[0], 1 / (1 + exp(-0.5 * 10.5 / 2)), 1e-7);
	assert_string_equal(forest->head.inputs.features[1].name, "Column_1");
}

static void
sqrt_counts_only_for_some_objectives(void **state)
{
	assert_true(OUTPUTS(load_edited("=regression", "=mape sqrt"), 0)[0] == 22 * 22);
	assert_true(OUTPUTS(load_edited("=regression", "=huber sqrt"), 0)[0] == 22);
	assert_true(OUTPUTS(load_edited("objective=regression", "owner=risk"), 0)[0] == 22);
}

static void
category_names_go_to_the_categorical_features(void **state)
{
	const GpfHead *head = &gpf_test_load(model(), NULL)->head;

	assert_string_equal(head->inputs.features[1].categories[1], "café");
	assert_true(head->inputs.unknown_is_missing);
	assert_int_equal(gpf_test_notices.count, 0);
}

static void
an_ordered_category_is_found_by_its_range(void **state)
{
	const GpfHead *head = &load_edited("\"pos\"]", "\"pos\"], [8, 9]")->head;

	gpf_test_noticed("feature \"size\"");
	assert_string_equal(head->inputs.features[2].categories[0], "8");
	assert_true(head->inputs.features[2].numeric_names);
}

static void
a_guess_between_features_is_not_made_quietly(void **state)
{
	const char *twins = gpf_test_edit(model(), "[0:1]", "-1:0:1:2");
	const char *rival =
		gpf_test_edit(gpf_test_edit(model(), "[0:1]", "[0:2]"), "-1:0:2:1", "-1:0:1");
	const GpfHead *head = &gpf_test_load(twins, NULL)->head;

	gpf_test_noticed("left out");
	assert_true(head->inputs.features[1].kind == GPF_CODED &&
				head->inputs.features[2].kind == GPF_CODED);

	assert_int_equal(gpf_test_load(rival, NULL)->head.inputs.features[1].kind, GPF_NAMED);
	gpf_test_noticed("feature \"canal_é\"");
}

/* Twenty ordered categories, each of which is reported, and a list that fits no feature. */
static void
many_guesses_do_not_crowd_out_other_notices(void **state)
{
	const char *names = "";
	const char *infos = "";
	const char *lists = "";

	for (int i = 0; i < 20; i++)
	{
		names = gpf_test_format("%s f%d", names, i);
		infos = gpf_test_format("%s [0:1]", infos);
		lists = gpf_test_format("%s, [8, 9]", lists);
	}

	const char *text = gpf_test_edit(model(), "max_feature_idx=2", "max_feature_idx=23");

	text = gpf_test_edit(text, " size", gpf_test_format("%s one other", names));
	text = gpf_test_edit(text, " [0:1]", gpf_test_format("%s [0:2] [0:2]", infos));
	text = gpf_test_edit(text, "\"pos\"]", gpf_test_format("\"pos\"]%s, [7, 8, 9]", lists));
	gpf_test_load(text, NULL);

	assert_int_equal(gpf_test_notices.count, 9);
	assert_non_null(strstr(gpf_test_notices.items[6].message, "\"f6\""));
	assert_non_null(strstr(gpf_test_notices.items[7].message, "\"f19\" (and 12 more like it)"));
	assert_non_null(strstr(gpf_test_notices.items[8].message, "1 of the 22 lists"));
}

/* Outside Python, LightGBM ends a file with its parameters. */
static void
a_file_cut_anywhere_else_is_called_truncated(void **state)
{
	const char *text = model();
	size_t pandas_line = (size_t) (strstr(text, "pandas_categorical") - text);

	for (size_t size = strlen("tree"); size < strlen(text) - 1; size++)
	{
		if (size >= pandas_line - strlen("\n\n") && size <= pandas_line)
			assert_int_equal(gpf_test_load_bytes(text, size, NULL)->head.trees.n_trees, 2);
		else
			gpf_test_refused_bytes(text, size, NULL, GPF_BAD_FILE, "truncated");
	}
}

static void
a_file_from_another_program_may_end_with_its_trees(void **state)
{
	const char *text = gpf_test_edit(model(), "tree_sizes=1 1\n", "");
	size_t size = (size_t) (strstr(text, "parameters:") - text);

	assert_true(OUTPUTS(gpf_test_load_bytes(text, size, NULL), 0, 2)[0] == 22);
}

static void
the_unknown_and_the_impossible_are_refused(void **state)
{
	static const struct
	{
		const char *old;
		const char *replacement;
		GpfErrorCode code;
		const char *words;
	} cases[] = {
		{"=regression", "=new", GPF_UNSUPPORTED, "objective \"new\""},
		{"=regression", "=regression cube", GPF_UNSUPPORTED, "\"cube\""},
		{"=v4", "=v5", GPF_UNSUPPORTED, "\"v5\""},
		{"decision_type=2", "decision_type=18", GPF_UNSUPPORTED, "decision_type 18"},
		{"tree_sizes=1 1", "tree_sizes=1 1 1", GPF_BAD_FILE, "incomplete"},
		{"leaf_value=1 2", "leaf_value=1,5 2", GPF_BAD_FILE, "\"1,5\""},
		{"left_child=-1", "left_child=0", GPF_BAD_FILE, "cycle"},
		{"left_child=-1", "left_child=-2", GPF_BAD_FILE, "shared child"},
		{"left_child=-1", "left_child=1", GPF_BAD_FILE, "left_child"},
		{"num_leaves=2", "num_leaves=2000000000", GPF_BAD_FILE, "\"leaf_value\" has 2"},
		{"max_feature_idx=2", "max_feature_idx=9223372036854775807", GPF_TOO_LARGE, "features"},
		{"cat_boundaries=0 2", "cat_boundaries=0 3", GPF_BAD_FILE, "cat_boundaries"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		gpf_test_refused(gpf_test_edit(model(), cases[i].old, cases[i].replacement), cases[i].code,
						 cases[i].words);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(tiny_inputs_and_nan_count_as_zero),
		IMPORT_TEST(the_missing_type_says_what_takes_the_default),
		IMPORT_TEST(categories_are_truncated_toward_zero),
		IMPORT_TEST(a_forest_of_linear_trees_is_averaged_before_the_link),
		IMPORT_TEST(sqrt_counts_only_for_some_objectives),
		IMPORT_TEST(category_names_go_to_the_categorical_features),
		IMPORT_TEST(an_ordered_category_is_found_by_its_range),
		IMPORT_TEST(a_guess_between_features_is_not_made_quietly),
		IMPORT_TEST(many_guesses_do_not_crowd_out_other_notices),
		IMPORT_TEST(a_file_cut_anywhere_else_is_called_truncated),
		IMPORT_TEST(a_file_from_another_program_may_end_with_its_trees),
		IMPORT_TEST(the_unknown_and_the_impossible_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
