/*
 * The CatBoost reader, on files small enough to score by reading them.
 */
#include <string.h>

#include "forest/forest.h"
#include "importing.h"
#include "model/derived.h"
#include "near.h"

#define CTR_COLUMN 4

static double
hash(const char *name)
{
	return gpf_category_hash(name, strlen(name));
}

static const char *
symmetric(void)
{
	return gpf_test_seed("catboost-ctr.json");
}

static const char *
nested(void)
{
	return gpf_test_seed("catboost-nested.json");
}

/* In the first tree, the units count amount > 10, and the twos channel = web. */
static void
the_first_split_is_the_lowest_bit_and_the_last_is_the_root(void **state)
{
	const GpfForest *forest = gpf_test_load(symmetric(), NULL);

	assert_near(MARGINS(forest, 10, hash("app"), hash("b"))[0], 110);
	assert_near(MARGINS(forest, 11, hash("app"), hash("b"))[0], 111);
	assert_near(MARGINS(forest, 10, hash("web"), hash("b"))[0], 112);
	assert_near(MARGINS(forest, 10, hash("web") + 1, hash("b"))[0], 110);
	assert_near(MARGINS(forest, 10, NAN, NAN)[0], 110);
	assert_true(forest->nodes[0].test & GPF_CATEGORICAL);
	assert_true(forest->covers[0] == 8);
	assert_string_equal(forest->head.inputs.features[2].name, "shop");
	assert_string_equal(forest->head.outputs.class_labels[1], "8");
	assert_int_equal(gpf_test_notices.count, 0);
}

static void
missing_is_greater_only_if_training_saw_it(void **state)
{
	const char *unseen = gpf_test_edit(symmetric(), "true", "false");
	const char *least = gpf_test_edit(symmetric(), "AsTrue", "AsFalse");

	assert_near(MARGINS(gpf_test_load(symmetric(), NULL), NAN, hash("web"), hash("a"))[0], 113);
	assert_near(MARGINS(gpf_test_load(unseen, NULL), NAN, hash("web"), hash("a"))[0], 102);
	assert_near(MARGINS(gpf_test_load(least, NULL), NAN, hash("web"), hash("a"))[0], 102);
}

static float
ctr(const char *text, const char *shop)
{
	const GpfForest *forest = gpf_test_load(text, NULL);
	float columns[CTR_COLUMN + 1];

	gpf_encode_row(&forest->head.inputs, (double[]){2, hash("web"), hash(shop)}, GPF_FLOAT32,
				   columns);
	return columns[CTR_COLUMN];
}

/* Shop "a" has the counts 1 and 6; the prior is 0.5 / 1, and the scale 15. */
static void
each_type_of_ctr_has_its_formula(void **state)
{
	const char *counter = gpf_test_edit(symmetric(), "Borders", "Counter");

	counter = gpf_test_edit(gpf_test_edit(counter, ", 1, 6,", ", 4,"), ", 5, 5,", ", 5,");
	counter =
		gpf_test_edit(gpf_test_edit(counter, ", 3, 0]}}", ", 3]}}"), "stride\": 3", "stride\": 2");

	assert_true(ctr(symmetric(), "a") == 6.5f / 8 * 15);
	assert_true(ctr(symmetric(), "b") == 0.5f * 15);
	assert_true(ctr(gpf_test_edit(symmetric(), "\"shift\": 0", "\"shift\": 1"), "b") == 1.5f * 15);
	assert_true(ctr(gpf_test_edit(symmetric(), "Borders", "Buckets"), "a") == 1.5f / 8 * 15);
	assert_true(ctr(gpf_test_edit(symmetric(), "Borders", "FloatTargetMeanValue"), "a") ==
				1.5f / 7 * 15);
	assert_true(ctr(counter, "a") == 4.5f / 10 * 15);
	assert_true(ctr(gpf_test_edit(counter, "Counter", "FeatureFreq"), "b") == 0.5f / 10 * 15);
}

static void
nested_trees_feed_the_classes_that_training_saw(void **state)
{
	const GpfForest *forest = gpf_test_load(nested(), NULL);

	assert_memory_equal(MARGINS(forest, 0.1), ((double[]){12, -INFINITY, 24}), 3 * sizeof(double));
	assert_near(MARGINS(forest, 0.2)[2], 28);
	assert_near(MARGINS(forest, NAN)[2], 24);
	assert_memory_equal(OUTPUTS(forest, 3), ((double[]){0.5, 0, 0.5}), 3 * sizeof(double));
	assert_null(forest->head.inputs.features[0].name);

	/* Leaves are numbered from the left, and laid out by level. */
	assert_memory_equal(forest->ids + 2, ((int32_t[]){2, 0, 1}), 3 * sizeof(int32_t));
}

static void
the_loss_chooses_the_link(void **state)
{
	const char *poisson = gpf_test_edit(symmetric(), "Logloss", "Poisson");
	const char *custom = gpf_test_edit(symmetric(), "Logloss", "PythonUserDefinedPerObject");
	const char *cut_off = gpf_test_edit(symmetric(), "\"params\"",
										"\"binclass_probability_threshold\": \"0.75\", \"params\"");

	assert_int_equal(gpf_test_load(poisson, NULL)->head.outputs.link, GPF_LINK_EXP);
	assert_near(gpf_test_load(cut_off, NULL)->head.outputs.class_threshold, 0.75);
	assert_int_equal(gpf_test_load(custom, NULL)->head.outputs.task, GPF_BINARY);
	custom = gpf_test_edit(custom, "class_params", "other");
	assert_int_equal(gpf_test_load(custom, NULL)->head.outputs.link, GPF_LINK_IDENTITY);
	gpf_test_noticed("raw margins");
}

static void
ctr_tables_that_the_file_may_have_merged_are_refused(void **state)
{
	const char *setting = "{\"ctr_type\": \"Borders\", \"target_binarization\": "
						  "{\"border_type\": \"Uniform\", \"border_count\": 1}}";
	const char *twice =
		gpf_test_format("\"cat_feature_params\": {\"simple_ctrs\": [%s, %s]}, \"loss_function\"",
						setting, gpf_test_edit(setting, "1", "3"));

	gpf_test_refused(gpf_test_edit(symmetric(), "Logloss", "MultiRMSE"), GPF_UNSUPPORTED,
					 "only one target");
	gpf_test_refused(gpf_test_edit(symmetric(), "\"loss_function\"", twice), GPF_UNSUPPORTED,
					 "different target borders");
}

static void
what_is_unknown_or_damaged_is_refused(void **state)
{
	static const struct
	{
		const char *old;
		const char *replacement;
		GpfErrorCode code;
		const char *words;
	} edits[] = {
		{"Logloss", "NewLoss", GPF_UNSUPPORTED, "NewLoss"},
		{"OnlineCtr", "EstimatedFeature", GPF_UNSUPPORTED, "EstimatedFeature"},
		{"Borders", "NewCtr", GPF_UNSUPPORTED, "NewCtr"},
		{"\"ctrs\"", "\"text_features\": [{}], \"ctrs\"", GPF_UNSUPPORTED, "text_features"},
		{"\"split_index\": 4", "\"split_index\": 5", GPF_BAD_FILE, "split_index 5"},
		{"\"split_index\": 4", "\"split_index\": 0", GPF_BAD_FILE, "split_index 0"},
		{"flat_feature_index\": 2", "flat_feature_index\": 1", GPF_BAD_FILE, "misnumbered"},
		{"cat_feature_index\": 1", "cat_feature_index\": 2", GPF_BAD_FILE, "out of range"},
		{"{\"shops\"", "{\"other\"", GPF_BAD_FILE, "lacks the table shops"},
		{"stride\": 3", "stride\": 4", GPF_BAD_FILE, "hash_stride"},
		{"border_idx\": 0", "border_idx\": 2", GPF_BAD_FILE, "do not fit"},
		{"[0, 10]", "[0, 10, 20]", GPF_BAD_FILE, "leaf_values"},
	};

	for (size_t i = 0; i < sizeof(edits) / sizeof(*edits); i++)
		gpf_test_refused(gpf_test_edit(symmetric(), edits[i].old, edits[i].replacement),
						 edits[i].code, edits[i].words);
	gpf_test_refused(gpf_test_edit(nested(), "[0, 2]", "[0, 3]"), GPF_BAD_FILE, "class 3");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(the_first_split_is_the_lowest_bit_and_the_last_is_the_root),
		IMPORT_TEST(missing_is_greater_only_if_training_saw_it),
		IMPORT_TEST(each_type_of_ctr_has_its_formula),
		IMPORT_TEST(nested_trees_feed_the_classes_that_training_saw),
		IMPORT_TEST(the_loss_chooses_the_link),
		IMPORT_TEST(ctr_tables_that_the_file_may_have_merged_are_refused),
		IMPORT_TEST(what_is_unknown_or_damaged_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
