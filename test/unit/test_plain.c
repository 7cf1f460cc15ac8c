/*
 * The plain forest format, on files small enough to score by reading them.
 */
#include "importing.h"

/* One split: x <= 0 gives the first leaf. */
static const char *
stump(const char *keys, const char *first, const char *second)
{
	return gpf_test_format(
		"{\"format\": \"gpuforest\", %s \"trees\": [{\"left_child\": [1, -1, -1], "
		"\"right_child\": [2, -1, -1], \"feature\": [0, -2, -2], "
		"\"threshold\": [0, -2, -2], \"leaf_value\": [null, %s, %s]}]}",
		keys, first, second);
}

static void
the_least_model_is_a_float64_regression(void **state)
{
	const GpfForest *forest = gpf_test_load(stump("\"notes\": {\"link\": 1},", "3", "4"), NULL);

	assert_int_equal(forest->head.outputs.task, GPF_REGRESSION);
	assert_int_equal(forest->head.inputs.n_features, 1);
	assert_false(forest->head.trees.has_covers);
	assert_true(OUTPUTS(forest, 0)[0] == 3);
	assert_true(OUTPUTS(forest, 1e-60)[0] == 4);
	assert_true(OUTPUTS(forest, NAN)[0] == 4);

	forest = gpf_test_load(stump("", "3", "4"), OPTIONS(.float32_input = GPF_YES));
	assert_true(OUTPUTS(forest, 1e-60)[0] == 3);
}

static void
two_classes_are_averaged_in_one_sum(void **state)
{
	const GpfForest *forest = gpf_test_load(gpf_test_seed("plain-forest.json"), NULL);
	const GpfFeature *features = forest->head.inputs.features;

	assert_int_equal(forest->head.outputs.task, GPF_BINARY);
	assert_true(OUTPUTS(forest, 100.000001, 2)[0] == 0.25);
	assert_true(OUTPUTS(forest, NAN, NAN)[0] == 0.3125);
	assert_true(OUTPUTS(forest, 101, 1)[0] == 0.6875);
	assert_true(OUTPUTS(forest, 101, -0.5)[0] == 0.6875);

	assert_string_equal(features[1].categories[2], "日😀");
	assert_string_equal(features[2].categories[1], "7995");
	assert_true(!features[1].numeric_names && features[2].numeric_names);
	assert_true(forest->head.inputs.unknown_is_missing);
	assert_int_equal(forest->head.inputs.array_categories, GPF_ARRAYS_HOLD_CODES);
	assert_true(forest->covers[1] == 6 && forest->gains[0] == 2.5);
}

static void
a_softmax_of_two_is_a_sigmoid(void **state)
{
	const char *keys = "\"task\": \"binary\", \"link\": \"softmax\", \"base_score\": [1, 3],";
	const char *by_tree =
		gpf_test_edit(gpf_test_seed("plain-boosted.json"), "multiclass", "binary");
	const GpfForest *forest = gpf_test_load(stump(keys, "[5, 4]", "[0, 0]"), NULL);

	assert_float_equal(OUTPUTS(forest, 0)[0], exp(7) / (exp(6) + exp(7)), 1e-7);

	by_tree =
		gpf_test_edit(gpf_test_edit(by_tree, "\"output\": 2", "\"output\": 1"), "[1, 2, 3]", "9");
	assert_true(MARGINS(gpf_test_load(by_tree, NULL), 0, 1)[0] == -2);
}

static void
each_tree_feeds_its_output(void **state)
{
	const char *text = gpf_test_seed("plain-boosted.json");
	const GpfForest *forest = gpf_test_load(text, NULL);

	assert_int_equal(forest->head.inputs.n_features, 2);
	assert_memory_equal(MARGINS(forest, 0, 0.5), ((double[]){5, 2, 1}), 3 * sizeof(double));
	assert_float_equal(OUTPUTS(forest, 0, 1)[0], exp(10) / (2 * exp(10) + exp(4)), 1e-7);

	forest = gpf_test_load(gpf_test_edit(text, "\"scale\": 0.5", "\"combine\": \"average\""), NULL);
	assert_memory_equal(MARGINS(forest, 0, 1), ((double[]){9, 2, 7}), 3 * sizeof(double));
}

static void
votes_are_class_indexes_or_scores(void **state)
{
	const char *keys = "\"task\": \"binary\", \"combine\": \"majority_vote\",";
	const GpfForest *forest = gpf_test_load(gpf_test_seed("plain-votes.json"), NULL);

	assert_memory_equal(OUTPUTS(forest, 0), ((double[]){0, 0.5, 0.5}), 3 * sizeof(double));
	assert_string_equal(forest->head.outputs.class_labels[2], "30");

	forest = gpf_test_load(stump(keys, "[7, 7]", "[7, 8]"), NULL);
	assert_true(OUTPUTS(forest, 0)[0] == 0 && OUTPUTS(forest, 1)[0] == 1);

	forest = gpf_test_load(stump(keys, "1", "0"), NULL);
	assert_true(OUTPUTS(forest, 0)[0] == 1 && OUTPUTS(forest, 1)[0] == 0);
	gpf_test_refused(stump(keys, "1", "2"), GPF_BAD_FILE, "class 2, but the model has 2");
	gpf_test_refused(stump(keys, "-1", "1"), GPF_BAD_FILE, "class -1");
	gpf_test_refused(gpf_test_edit(gpf_test_seed("plain-votes.json"), "[2]", "[3]"), GPF_BAD_FILE,
					 "class 3, but the model has 3");
}

static void
the_link_has_a_scale_on_either_side(void **state)
{
	const char *keys = "\"task\": \"anomaly\", \"link\": \"exp2\", \"link_scale\": -0.5, "
					   "\"output_scale\": -1, \"output_shift\": 0.5,";

	assert_true(OUTPUTS(gpf_test_load(stump(keys, "6", "0"), NULL), 0)[0] == 0.375);
}

static void
unknown_values_are_refused_by_name(void **state)
{
	static const char *const keys[] = {
		"task", "link", "combine", "input_precision", "unknown_category", "array_categories"};

	for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++)
		gpf_test_refused(stump(gpf_test_format("\"%s\": \"odd\",", keys[i]), "1", "2"),
						 GPF_UNSUPPORTED, gpf_test_format("%s \"odd\"", keys[i]));
	gpf_test_refused(stump("\"version\": 3,", "1", "2"), GPF_UNSUPPORTED, "version 3");
}

static void
slips_of_the_hand_are_explained(void **state)
{
	const char *text = stump("", "1", "2");

	gpf_test_refused(gpf_test_edit(text, "threshold", "treshold"), GPF_BAD_FILE,
					 "\"threshold\" is missing");
	gpf_test_refused(gpf_test_edit(text, "\"threshold\": [0", "\"threshold\": [null"), GPF_BAD_FILE,
					 "no threshold");
	gpf_test_refused(stump("", "1", "2,5"), GPF_BAD_FILE, "\"leaf_value\" has 4 items");
	gpf_test_refused(stump("", "1", "2.5.1"), GPF_BAD_FILE, "\"2.5.1\"");
	gpf_test_refused(stump("", "[1, 2]", "[3]"), GPF_BAD_FILE, "\"leaf_value\" has 1 items");
	gpf_test_refused(stump("", "1", "null"), GPF_BAD_FILE, "null");
	gpf_test_refused(stump("\"task\": \"binary\",", "[30, 10]", "[0, 1]"), GPF_BAD_FILE,
					 "add up to 1");
	gpf_test_refused(stump("\"task\": \"multiclass\",", "1", "0"), GPF_BAD_FILE, "one output");
	gpf_test_refused(stump("\"combine\": \"majority_vote\",", "1", "0"), GPF_BAD_FILE,
					 "for classifiers");
	gpf_test_refused("{\"format\": \"gpuforest\", \"trees\": []}", GPF_UNSUPPORTED, "no trees");
}

static void
impossible_trees_and_counts_are_refused(void **state)
{
	const char *text = stump("", "1", "2");
	const char *sets = "\"left_categories\": [[2147483647], null, null], \"threshold\"";

	gpf_test_refused(gpf_test_edit(text, "[1, -1, -1]", "[0, -1, -1]"), GPF_BAD_FILE, "cycle");
	gpf_test_refused(gpf_test_edit(text, "[1, -1, -1]", "[2, -1, -1]"), GPF_BAD_FILE,
					 "shared child");
	gpf_test_refused(gpf_test_edit(text, "[2, -1, -1]", "[3, -1, -1]"), GPF_BAD_FILE, "node 3");
	gpf_test_refused(gpf_test_edit(text, "\"threshold\"", sets), GPF_TOO_LARGE,
					 "sets of categories");
	gpf_test_refused(stump("\"n_features\": 1e15,", "1", "2"), GPF_TOO_LARGE, "features");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(the_least_model_is_a_float64_regression),
		IMPORT_TEST(two_classes_are_averaged_in_one_sum),
		IMPORT_TEST(a_softmax_of_two_is_a_sigmoid),
		IMPORT_TEST(each_tree_feeds_its_output),
		IMPORT_TEST(votes_are_class_indexes_or_scores),
		IMPORT_TEST(the_link_has_a_scale_on_either_side),
		IMPORT_TEST(unknown_values_are_refused_by_name),
		IMPORT_TEST(slips_of_the_hand_are_explained),
		IMPORT_TEST(impossible_trees_and_counts_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
