/*
 * CatBoost's .cbm, XGBoost's legacy format, and LightGBM 2's files. test/fixtures has their scores.
 */
#include <stdio.h>
#include <string.h>

#include "importing.h"

#define LONGEST_FILE 100000

/* Where an XGBoost file with no prefix has its objective's name. */
#define OBJECTIVE_OFFSET 136

typedef struct File
{
	char *bytes; /* with room for LONGEST_FILE, and zeros after the content */
	size_t size;
} File;

static File
fixture(const char *path)
{
	FILE *stream = fopen(gpf_test_format("test/fixtures/%s", path), "rb");
	File file = {gpf_test_buffer(LONGEST_FILE)};

	assert_non_null(stream);
	file.size = fread(file.bytes, 1, LONGEST_FILE, stream);
	assert_in_range(file.size, 1, LONGEST_FILE - 1);
	assert_int_equal(fclose(stream), 0);
	return file;
}

static const GpfForest *
load(File file)
{
	return gpf_test_load_bytes(file.bytes, file.size, NULL);
}

static void
insert(File *file, size_t at, const void *bytes, size_t size)
{
	memmove(file->bytes + at + size, file->bytes + at, file->size - at);
	memcpy(file->bytes + at, bytes, size);
	file->size += size;
}

static size_t
offset_of(File file, const char *text)
{
	const char *found = memmem(file.bytes, file.size, text, strlen(text));

	assert_non_null(found);
	return (size_t) (found - file.bytes);
}

/* A file shorter than `known_from` may be too short to tell its format. */
static void
refuse_every_cut(File file, size_t known_from)
{
	for (size_t size = 0; size < file.size; size++)
		gpf_test_refused_bytes(file.bytes, size, NULL, GPF_BAD_FILE,
							   size >= known_from ? "truncated" : "");
}

static void
a_cbm_file_is_the_same_forest_as_its_json(void **state)
{
	static const char *const cases[] = {"catboost-cbm-symmetric", "catboost-cbm-lossguide"};

	for (size_t i = 0; i < 2; i++)
	{
		const GpfForest *forest = load(fixture(gpf_test_format("%s/model.cbm", cases[i])));

		assert_true(forest->head.inputs.n_columns > forest->head.inputs.n_features);
		gpf_test_same_forest(forest, load(fixture(gpf_test_format("%s/model.json", cases[i]))));
	}
}

static void
a_cbm_file_that_is_cut_damaged_or_newer_is_refused(void **state)
{
	File file = fixture("catboost-cbm-lossguide/model.cbm");
	size_t root_offset = strlen("CBM1") + sizeof(uint32_t);

	refuse_every_cut(file, strlen("CBM1"));
	file.bytes[offset_of(file, "Model_v1") + strlen("Model_v")] = '2';
	gpf_test_refused_bytes(file.bytes, file.size, NULL, GPF_UNSUPPORTED, "Model_v2");
	file.bytes[root_offset + 2] = 1;
	gpf_test_refused_bytes(file.bytes, file.size, NULL, GPF_BAD_FILE, "verification");
}

static void
dropped_catboost_features_keep_their_places(void **state)
{
	const GpfForest *forest = gpf_test_load(
		"{\"features_info\": {\"float_features\": [{\"feature_index\": 2, \"flat_feature_index\": 2,"
		" \"borders\": [0.5], \"has_nans\": false, \"nan_value_treatment\": \"AsIs\"}]},"
		" \"model_info\": {\"params\": \"{\\\"loss_function\\\": \\\"Quantile:alpha=0.9\\\"}\"},"
		" \"oblivious_trees\": [{\"splits\": [{\"split_index\": 0}], \"leaf_values\": [1, 2]}]}",
		NULL);

	gpf_test_noticed("2 of which were dropped");
	assert_true(OUTPUTS(forest, 1, 1, 0)[0] == 1 && OUTPUTS(forest, NAN, NAN, 1)[0] == 2);
}

static void
a_legacy_xgboost_file_is_refused_at_every_cut(void **state)
{
	static const char *const cases[] = {"dart", "poisson", "binary", "multiclass"};

	for (size_t i = 0; i < 4; i++)
		refuse_every_cut(fixture(gpf_test_format("xgboost-legacy-%s/model.bin", cases[i])), 20);
}

static void
prefixes_and_a_configuration_change_nothing(void **state)
{
	static const char config[] = "{\"learner\": {}}";
	File file = fixture("xgboost-legacy-binary/model.bin");
	const GpfForest *bare = load(file);

	insert(&file, 0, "binf", 4);
	gpf_test_same_forest(bare, load(file));

	uint64_t size = file.size;

	insert(&file, 0, &size, sizeof(size));
	insert(&file, 0, "CONFIG-offset:", strlen("CONFIG-offset:"));
	insert(&file, file.size, config, strlen(config));
	gpf_test_same_forest(bare, load(file));
	refuse_every_cut(file, strlen("CONFIG-offset:"));
}

/* The file opens with it, so its bytes can be those that open another format. */
static void
any_base_score_is_read(void **state)
{
	static const char openings[][4] = {"{\"\0?", "\n \0?", "\xff\xfe\0?", "\x08\x07\x12?",
									   "\0\0\0?"};
	File file = fixture("xgboost-legacy-dart/model.bin");

	for (size_t i = 0; i < sizeof(openings) / sizeof(*openings); i++)
	{
		float margin;

		memcpy(file.bytes, openings[i], sizeof(margin));
		memcpy(&margin, openings[i], sizeof(margin));
		assert_true(load(file)->head.outputs.base[0] == margin);
	}
}

static void
append_string(File *file, const char *text)
{
	insert(file, file->size, &(uint64_t){strlen(text)}, sizeof(uint64_t));
	insert(file, file->size, text, strlen(text));
}

static void
attributes_say_where_training_stopped(void **state)
{
	File file = fixture("xgboost-legacy-dart/model.bin");
	size_t attributes_flag = 12;

	file.bytes[attributes_flag] = 1;
	insert(&file, file.size, &(uint64_t){2}, sizeof(uint64_t));
	append_string(&file, "best_iteration");
	append_string(&file, "1");
	append_string(&file, "best_ntreelimit");
	append_string(&file, "2");
	assert_int_equal(load(file)->head.trees.n_trees, 2);
	gpf_test_noticed("as R's predict() does");

	file.bytes[offset_of(file, "best_ntreelimit")] = 'r';
	assert_int_equal(load(file)->head.trees.n_trees, 4);
	gpf_test_noticed("where R's predict() stops");
}

static void
old_objectives_are_read_and_linear_models_named(void **state)
{
	File file = fixture("xgboost-legacy-dart/model.bin");
	const GpfForest *forest = load(file);

	file.bytes[OBJECTIVE_OFFSET] += 4;
	insert(&file, OBJECTIVE_OFFSET + sizeof(uint64_t), "gpu:", 4);
	gpf_test_same_forest(forest, load(file));

	file.size = offset_of(file, "dart") - sizeof(uint64_t);
	append_string(&file, "gblinear");
	gpf_test_refused_bytes(file.bytes, file.size, NULL, GPF_UNSUPPORTED, "gblinear");
}

/* Cut just where a section ends, a file is one that some release writes whole. */
static void
a_lightgbm_2_file_cut_inside_a_section_is_refused(void **state)
{
	static const char *const paths[] = {"lightgbm-2.0-regression/model.txt",
										"lightgbm-2.1-forest/model.txt"};

	for (size_t i = 0; i < 2; i++)
	{
		File file = fixture(paths[i]);
		const GpfForest *whole = load(file);
		const char *parameters = strstr(file.bytes, "\nparameters:");

		while (file.bytes[file.size - 1] == '\n')
			file.size--;
		for (size_t size = strlen("tree"); size < file.size; size++)
		{
			const char *end = file.bytes + size;

			if (parameters != NULL && (end == parameters || end == parameters + 1))
				gpf_test_same_forest(whole, gpf_test_load_bytes(file.bytes, size, NULL));
			else
				gpf_test_refused_bytes(file.bytes, size, NULL, GPF_BAD_FILE, "truncated");
		}
	}
}

static void
lightgbm_s_early_releases_are_told_by_their_keys(void **state)
{
	const char *forest = fixture("lightgbm-2.1-forest/model.txt").bytes;
	const char *text = gpf_test_edit(fixture("lightgbm-2.0-regression/model.txt").bytes,
									 "=regression", "=poisson");

	assert_int_equal(gpf_test_load(text, NULL)->head.outputs.link, GPF_LINK_EXP);
	text = gpf_test_edit(text, "\nleaf_value", "\nleaf_parent=0\nleaf_value");
	assert_int_equal(gpf_test_load(text, NULL)->head.outputs.link, GPF_LINK_IDENTITY);
	gpf_test_refused(gpf_test_edit(text, "num_cat", "other"), GPF_UNSUPPORTED, "2.0.4");

	text = gpf_test_format("%send of parameters\n",
						   gpf_test_edit(forest, "feature imp", "end of trees\nfeature imp"));
	assert_int_equal(gpf_test_load(text, NULL)->head.outputs.link, GPF_LINK_IDENTITY);
	gpf_test_noticed("as 2.2.2 does");
	text = gpf_test_edit(text, "leaf_value=", "leaf_value=-");
	assert_int_equal(gpf_test_load(text, NULL)->head.outputs.link, GPF_LINK_SIGMOID);
	gpf_test_noticed("as 2.2.3 does");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(a_cbm_file_is_the_same_forest_as_its_json),
		IMPORT_TEST(a_cbm_file_that_is_cut_damaged_or_newer_is_refused),
		IMPORT_TEST(dropped_catboost_features_keep_their_places),
		IMPORT_TEST(a_legacy_xgboost_file_is_refused_at_every_cut),
		IMPORT_TEST(prefixes_and_a_configuration_change_nothing),
		IMPORT_TEST(any_base_score_is_read),
		IMPORT_TEST(attributes_say_where_training_stopped),
		IMPORT_TEST(old_objectives_are_read_and_linear_models_named),
		IMPORT_TEST(a_lightgbm_2_file_cut_inside_a_section_is_refused),
		IMPORT_TEST(lightgbm_s_early_releases_are_told_by_their_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
