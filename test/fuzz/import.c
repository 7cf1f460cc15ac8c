/*
 * Fuzzes the readers. A file's content chooses its reader, so the seeds aim this at one of them.
 * Whatever loads must also survive being stored, and must score.
 */
#include "import/import.h"

#include "exercise.h"
#include "forest/stored.h"

/* Taken from the size, so that an input is just a model file. Most sizes give the defaults. */
static GpfImportOptions
choose_options(size_t size)
{
	static const char *names[] = {"a", "b", "c"};
	static const GpfImportOptions choices[32] = {
		{.best_trees_only = GPF_YES},
		{.best_trees_only = GPF_NO, .has_missing_value = true, .missing_value = 1},
		{.majority_vote = GPF_YES},
		{.float32_input = GPF_YES},
		{.unknown_is_missing = GPF_YES, .array_categories = GPF_ARRAYS_HOLD_NAMES},
		{.feature_names = names, .n_feature_names = 3},
		{.class_labels = names, .n_class_labels = 2},
	};

	return choices[size % 32];
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	GpfImportOptions options = choose_options(size);
	GpfNotices notices;
	GpfError error;
	GpfStored stored;
	GpfForest *forest = gpf_import(data, size, &options, &notices, &error);

	if (forest == NULL)
	{
		gpf_fuzz_check_error(&error);
		return 0;
	}
	REQUIRE(gpf_encode_forest(forest, &stored, &error));
	gpf_forest_free(forest);

	forest = gpf_decode_forest(stored.bytes, stored.size, &error);
	REQUIRE(forest != NULL);
	gpf_fuzz_score(forest);
	gpf_forest_free(forest);
	return 0;
}
