/*
 * What is common to every format: files as people keep them, what is no model, and the load
 * options.
 */
#include <string.h>

#include "importing.h"

static const char *const seeds[] = {"plain-forest.json", "xgboost-categories.json",
									"lightgbm-categories.txt"};

#define N_SEEDS (sizeof(seeds) / sizeof(*seeds))

static void
white_space_and_marks_change_nothing(void **state)
{
	static const char *const line_ends[] = {"\r\n", "\r", "\r\r\n", " \t\n\n\t  "};

	for (size_t i = 0; i < N_SEEDS; i++)
	{
		const char *text = gpf_test_seed(seeds[i]);
		const GpfForest *clean = gpf_test_load(text, NULL);

		for (size_t j = 0; j < sizeof(line_ends) / sizeof(*line_ends); j++)
			gpf_test_same_forest(clean,
								 gpf_test_load(gpf_test_edit(text, "\n", line_ends[j]), NULL));
		gpf_test_same_forest(clean,
							 gpf_test_load(gpf_test_format("\xef\xbb\xbf\n %s", text), NULL));
		gpf_test_same_forest(clean, gpf_test_load_bytes(text, strlen(text) - 1, NULL));
	}
}

/* In the text, 1 stands for the byte-order mark and 2 to 5 for the units of "é日😀". */
static const GpfForest *
load_as_utf16(const char *text, bool big_endian)
{
	static const uint16_t units[] = {0, 0xfeff, 0xe9, 0x65e5, 0xd83d, 0xde00};
	size_t length = strlen(text);
	char *file = gpf_test_buffer(2 * length);

	for (size_t i = 0; i < length; i++)
	{
		uint16_t unit = text[i] <= 5 ? units[(int) text[i]] : (uint16_t) text[i];

		file[2 * i + big_endian] = (char) unit;
		file[2 * i + !big_endian] = (char) (unit >> 8);
	}
	return gpf_test_load_bytes(file, 2 * length, NULL);
}

static void
utf16_is_read_with_or_without_its_mark(void **state)
{
	const char *text = gpf_test_seed("xgboost-categories.json");
	const GpfForest *clean = gpf_test_load(gpf_test_edit(text, "amount", "é日😀"), NULL);
	const char *marked = gpf_test_format("\1%s", gpf_test_edit(text, "amount", "\2\3\4\5"));

	for (int big_endian = 0; big_endian < 2; big_endian++)
	{
		gpf_test_same_forest(clean, load_as_utf16(marked, big_endian));
		gpf_test_same_forest(clean, load_as_utf16(marked + 1, big_endian));
	}
}

static void
names_in_another_encoding_are_refused(void **state)
{
	for (size_t i = 0; i < N_SEEDS; i++)
		gpf_test_refused(gpf_test_edit(gpf_test_seed(seeds[i]), "amount", "co\xfbt"), GPF_BAD_FILE,
						 "not UTF-8");
}

static void
json_cut_anywhere_is_called_truncated(void **state)
{
	const char *text = gpf_test_seed("plain-forest.json");

	for (size_t size = 1; size < strlen(text) - 1; size++)
		gpf_test_refused_bytes(text, size, NULL, GPF_BAD_FILE, "truncated");
}

static void
what_is_no_model_is_named(void **state)
{
	static const char *const cases[][2] = {
		{"", "empty"},
		{"\xef\xbb\xbf \n", "empty"},
		{"/models/fraud.json\n", "path"},
		{"tree.txt", "path"},
		{"C:\\models\\fraud", "path"},
		{"s3://bucket/fraud.ubj", "URL"},
		{"\\x7b226c6561726e6572", "hexadecimal"},
		{"7b226c6561726e6572223a7b2261747472696275746573223a7b7d2c22666561", "hexadecimal"},
		{"eyJsZWFybmVyIjp7ImF0dHJpYnV0ZXMiOnt9LCJmZWF0dXJlX25hbWVzIjpbXSwi\nZmVh", "base64"},
		{"\"{\\\"learner\\\": {}}\"", "JSON string"},
		{"bytearray(b'{\"learner\"')", "printed form"},
		{"PK\3\4....", "zip"},
		{"\3757zXZ", "xz"},
		{"\x28\xb5\x2f\xfd", "zstd"},
		{"\x1f\x8b\x08", "gzip"},
		{"\x80\x05\x95", "pickle"},
		{"CBM1", "CatBoost file is truncated"},
		{"binf", "XGBoost file is truncated"},
		{"<?xml version=\"1.0\"?>\n<PMML version=\"4.4\">", "PMML"},
		{"PK\3\4....trees/t00_000.bin....model.ini", "H2O MOJO"},
		{"PK\3\4....model/data_spec.pb", "YDF"},
		{"\n\rRANDOM_FOREST\x10\1", "YDF"},
		{"BS\1....YDF", "YDF"},
		{"version https://git-lfs.github.com/spec/v1\noid", "LFS"},
		{"<!DOCTYPE html>", "HTML"},
		{"booster[0]:\n0:leaf=1\n", "dump_model"},
		{"[\n  { \"nodeid\": 0 }]", "dump_model"},
		{"{\"name\": \"tree\", \"tree_info\": []}", "dump_model"},
		{"{\"format\": 1}", "not a model"},
		{"id,amount\n1,2.5\n", "not a model"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		gpf_test_refused(cases[i][0], GPF_BAD_FILE, cases[i][1]);
}

static bool
always(void)
{
	return true;
}

static void
loading_can_be_cancelled(void **state)
{
	gpf_cancel_hook = always;
	for (size_t i = 0; i < N_SEEDS; i++)
		gpf_test_refused(gpf_test_seed(seeds[i]), GPF_CANCELLED, "cancelled");
}

static void
names_and_labels_replace_the_files(void **state)
{
	const char *names[] = {"x", "y", "z"};
	const char *labels[] = {"fraud", "legit"};
	const char *text = gpf_test_seed("plain-forest.json");
	const GpfHead *head = &gpf_test_load(text, OPTIONS(names, 3, labels, 2))->head;

	assert_string_equal(head->inputs.features[2].name, "z");
	assert_string_equal(head->outputs.class_labels[0], "fraud");
	gpf_test_noticed("second class, \"legit\"");

	gpf_test_load(text, OPTIONS(.class_labels = (const char *[]){"-1", "1"}, 2));
	assert_int_equal(gpf_test_notices.count, 0);
}

static void
duplicate_names_are_refused_unless_replaced(void **state)
{
	const char *text = gpf_test_seed("plain-forest.json");
	const char *twice = gpf_test_edit(text, "channel", "mcc");

	gpf_test_refused(twice, GPF_BAD_FILE, "duplicate feature name \"mcc\"");
	gpf_test_refused(gpf_test_edit(text, "allow", "block"), GPF_BAD_FILE, "duplicate class label");
	gpf_test_refused(gpf_test_edit(text, "5411", "7995"), GPF_BAD_FILE, "duplicate category name");
	gpf_test_load(twice, OPTIONS((const char *[]){"x", "y", "z"}, 3));
}

static void
a_chosen_value_is_missing_too(void **state)
{
	const char *text = gpf_test_seed("xgboost-categories.json");
	const GpfForest *forest =
		gpf_test_load(text, OPTIONS(.has_missing_value = true, .missing_value = 999));

	assert_true(OUTPUTS(forest, 998)[0] == 12.5);
	assert_true(OUTPUTS(forest, 999)[0] == 11.5);
}

static void
category_rules_can_be_overridden(void **state)
{
	const GpfImportOptions *options =
		OPTIONS(.unknown_is_missing = GPF_NO, .array_categories = GPF_ARRAYS_HOLD_NAMES);
	const GpfHead *head = &gpf_test_load(gpf_test_seed("plain-forest.json"), options)->head;

	assert_false(head->inputs.unknown_is_missing);
	assert_int_equal(head->inputs.array_categories, GPF_ARRAYS_HOLD_NAMES);
}

static void
a_forest_can_be_made_to_vote(void **state)
{
	const char *binary = gpf_test_seed("plain-forest.json");
	const char *three =
		gpf_test_edit(gpf_test_seed("plain-votes.json"), "majority_vote", "average");
	const GpfForest *forest = gpf_test_load(binary, OPTIONS(.majority_vote = GPF_YES));

	assert_true(OUTPUTS(forest, 101, 1)[0] == 1);
	assert_true(OUTPUTS(forest, 101, 0)[0] == 0.5); /* the second tree's tie goes to the first */

	three = gpf_test_edit(three, "[0, 1, 2]", "[null, [0.25, 0.5, 0.25], [0, 0, 1]]");
	forest = gpf_test_load(gpf_test_edit(three, "[2]", "[[0.375, 0.25, 0.375]]"),
						   OPTIONS(.majority_vote = GPF_YES));
	assert_memory_equal(OUTPUTS(forest, 0), ((double[]){0.5, 0.5, 0}), 3 * sizeof(double));
}

static void
options_that_do_not_fit_are_refused(void **state)
{
	const char *names[] = {"a", "b", "a", NULL};
	const struct
	{
		const char *seed;
		GpfImportOptions options;
		const char *words;
	} cases[] = {
		{"plain-forest.json", {.feature_names = names, 2}, "2 names, but the model has 3"},
		{"plain-forest.json", {.feature_names = names, 3}, "duplicate feature name"},
		{"plain-forest.json", {.feature_names = names + 1, 3}, "null"},
		{"plain-forest.json", {.class_labels = names, 3}, "3 labels, but the model has 2"},
		{"plain-forest.json", {.float32_input = GPF_NO}, "input_precision"},
		{"plain-votes.json", {.majority_vote = GPF_NO}, "voting"},
		{"plain-boosted.json", {.majority_vote = GPF_YES}, "voting"},
		{"xgboost-categories.json", {.class_labels = names, 2}, "regression"},
		{"xgboost-categories.json", {.float32_input = GPF_NO}, "input_precision"},
		{"xgboost-vectors.json", {.best_trees_only = GPF_YES}, "best iteration"},
		{"lightgbm-linear.txt", {.majority_vote = GPF_YES}, "voting"},
		{"lightgbm-linear.txt", {.float32_input = GPF_YES}, "input_precision"},
		{"lightgbm-linear.txt", {.unknown_is_missing = GPF_YES}, "unknown_category"},
		{"lightgbm-categories.txt",
		 {.array_categories = GPF_ARRAYS_HOLD_NAMES},
		 "array_categories"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
	{
		const char *text = gpf_test_seed(cases[i].seed);

		gpf_test_refused_bytes(text, strlen(text), &cases[i].options, GPF_BAD_OPTION,
							   cases[i].words);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(white_space_and_marks_change_nothing),
		IMPORT_TEST(utf16_is_read_with_or_without_its_mark),
		IMPORT_TEST(names_in_another_encoding_are_refused),
		IMPORT_TEST(json_cut_anywhere_is_called_truncated),
		IMPORT_TEST(what_is_no_model_is_named),
		IMPORT_TEST(loading_can_be_cancelled),
		IMPORT_TEST(names_and_labels_replace_the_files),
		IMPORT_TEST(duplicate_names_are_refused_unless_replaced),
		IMPORT_TEST(a_chosen_value_is_missing_too),
		IMPORT_TEST(category_rules_can_be_overridden),
		IMPORT_TEST(a_forest_can_be_made_to_vote),
		IMPORT_TEST(options_that_do_not_fit_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
