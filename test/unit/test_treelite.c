/*
 * The Treelite reader, on checkpoints of stumps that are written here.
 */
#include <string.h>

#include "importing.h"
#include "near.h"

enum
{
	BINARY,
	REGRESSION,
	MULTICLASS,
	RANKING,
	ISOLATION
};

enum
{
	EQUAL = 1,
	LESS,
	LESS_EQUAL,
	GREATER,
	GREATER_EQUAL,
	CATEGORY_TWO /* not Treelite's: a categorical split that sends category 2 right */
};

/* A model whose trees are all the same stump on feature 0. Counts of 0 mean 1. */
typedef struct Checkpoint
{
	int minor_version;
	int task;
	bool is_averaged;
	int n_targets;
	int n_classes;
	int n_trees;
	int32_t targets[3];
	int32_t classes[3];
	const char *postprocessor;
	double base;
	int comparison; /* with 0.1 */
	bool default_left;
	int width;		  /* of a leaf vector; 0 for scalars */
	double leaves[6]; /* the left leaf's, then the right's */
	bool has_counts;
	bool has_hessians;
} Checkpoint;

static char file[4096];
static size_t size;

static void
put(const void *bytes, size_t count)
{
	memcpy(file + size, bytes, count);
	size += count;
}

static void
put_int(int64_t value, size_t bytes)
{
	put(&value, bytes);
}

static void
put_array(const void *items, int count, size_t item_size)
{
	put_int(count, 8);
	put(items, count * item_size);
}

#define PUT_NODES(type, ...) put_array((type[3]){__VA_ARGS__}, 3, sizeof(type))

static void
put_statistic(bool is_present, const void *values)
{
	put_array(values, is_present ? 3 : 0, 8);
	put_array("\1\1\1", is_present ? 3 : 0, 1);
}

static void
put_stump(const Checkpoint *model)
{
	bool is_categorical = model->comparison == CATEGORY_TWO;

	put_int(3, 4);
	put_int(is_categorical, 1);
	PUT_NODES(int8_t, 1 + is_categorical);
	PUT_NODES(int32_t, 1, -1, -1);
	PUT_NODES(int32_t, 2, -1, -1);
	PUT_NODES(int32_t, 0, -1, -1);
	PUT_NODES(bool, model->default_left);
	PUT_NODES(double, 0, model->leaves[0], model->leaves[1]);
	PUT_NODES(double, 0.1);
	PUT_NODES(int8_t, model->comparison > 0 ? model->comparison : LESS_EQUAL);
	PUT_NODES(bool, true);
	put_array(model->leaves, 2 * model->width, sizeof(double));
	PUT_NODES(uint64_t, 0, 0, model->width);
	PUT_NODES(uint64_t, 0, model->width, 2 * model->width);
	put_array((uint32_t[]){2}, 1, 4);
	PUT_NODES(uint64_t, 0, 1, 1);
	PUT_NODES(uint64_t, 1, 1, 1);
	put_statistic(model->has_counts, (uint64_t[]){9, 4, 5});
	put_statistic(model->has_hessians, (double[]){2.5, 1, 1.5});
	put_statistic(false, "");

	/* An extension, as a later release might add. */
	put_int(1, 4);
	put_array("new", 3, 1);
	put_int(2, 8);
	put_array("abcd", 2, 2);
	put_int(0, 4);
}

static void
write_checkpoint(const Checkpoint *model)
{
	int n_trees = model->n_trees > 0 ? model->n_trees : 1;
	int n_targets = model->n_targets > 0 ? model->n_targets : 1;
	int n_classes = model->n_classes > 0 ? model->n_classes : 1;
	const char *postprocessor = model->postprocessor != NULL ? model->postprocessor : "identity";

	size = 0;
	put((int32_t[]){4, model->minor_version, 0}, 12);
	put("\3\3", 2);
	put_int(n_trees, 8);
	put_int(2, 4);
	put_int(model->task, 1);
	put_int(model->is_averaged, 1);
	put_int(n_targets, 4);
	put_array((int32_t[]){n_classes, n_classes, n_classes}, n_targets, 4);
	put_array((int32_t[]){1, model->width}, 2, 4);
	put_array(model->targets, n_trees, 4);
	put_array(model->classes, n_trees, 4);
	put_array(postprocessor, (int) strlen(postprocessor), 1);
	put((float[]){2, 4}, 8); /* sigmoid_alpha and ratio_c */
	put_array((double[4]){model->base}, n_targets * n_classes, 8);
	put_array("{}", 2, 1);
	put_int(0, 4);
	for (int i = 0; i < n_trees; i++)
		put_stump(model);
}

static const GpfForest *
load(const Checkpoint *model, const GpfImportOptions *options)
{
	write_checkpoint(model);
	return gpf_test_load_bytes(file, size, options);
}

static void
assert_refused(const Checkpoint *model, GpfErrorCode code, const char *words)
{
	write_checkpoint(model);
	gpf_test_refused_bytes(file, size, NULL, code, words);
}

#define MODEL(...) (&(Checkpoint){__VA_ARGS__})

static void
each_operator_sends_true_left(void **state)
{
	/* For x below, at and above the threshold. */
	static const char *const sides[] = {[EQUAL] = "RLR",
										[LESS] = "LRR",
										[LESS_EQUAL] = "LLR",
										[GREATER] = "RRL",
										[GREATER_EQUAL] = "RLL"};

	for (int code = EQUAL; code <= GREATER_EQUAL; code++)
	{
		bool default_left = code % 2;
		const GpfForest *forest = load(MODEL(.task = REGRESSION, .comparison = code,
											 .default_left = default_left, .leaves = {'L', 'R'}),
									   NULL);

		for (int i = 0; i < 3; i++)
			assert_int_equal(OUTPUTS(forest, 0.1 * i)[0], sides[code][i]);
		assert_int_equal(OUTPUTS(forest, NAN)[0], default_left ? 'L' : 'R');
	}
}

static void
listed_categories_can_go_right(void **state)
{
	const GpfForest *forest = load(MODEL(.task = REGRESSION, .comparison = CATEGORY_TWO,
										 .default_left = true, .leaves = {'L', 'R'}),
								   NULL);

	assert_int_equal(OUTPUTS(forest, 2.9)[0], 'R');
	assert_int_equal(OUTPUTS(forest, 3)[0], 'L');
	assert_int_equal(OUTPUTS(forest, NAN)[0], 'L');
	assert_int_equal(forest->head.inputs.features[0].kind, GPF_CODED);
}

static void
scikit_learn_trees_round_their_input_unless_told_otherwise(void **state)
{
	Checkpoint model = {.task = REGRESSION, .leaves = {'L', 'R'}, .has_counts = true};

	assert_int_equal(OUTPUTS(load(&model, NULL), 0.1)[0], 'L');
	assert_int_equal(OUTPUTS(load(&model, OPTIONS(.float32_input = GPF_YES)), 0.1)[0], 'R');
	assert_true(load(&model, NULL)->covers[0] == 9);
	model.has_hessians = true;
	assert_int_equal(OUTPUTS(load(&model, NULL), 0.1)[0], 'R');
	assert_int_equal(OUTPUTS(load(&model, OPTIONS(.float32_input = GPF_NO)), 0.1)[0], 'L');
	assert_true(load(&model, NULL)->covers[0] == 2.5);
}

static void
each_output_is_averaged_over_its_own_trees(void **state)
{
	Checkpoint model = {.task = REGRESSION,
						.n_targets = 3,
						.n_trees = 3,
						.targets = {0, 2, 0},
						.base = 10,
						.leaves = {4, 0}};

	assert_memory_equal(OUTPUTS(load(&model, NULL), 0), ((double[]){18, 0, 4}), 24);
	model.is_averaged = true;
	assert_memory_equal(OUTPUTS(load(&model, NULL), 0), ((double[]){14, 0, 4}), 24);
}

static void
a_vector_covers_the_dimension_marked_all(void **state)
{
	const GpfForest *forest =
		load(MODEL(.task = MULTICLASS, .n_targets = 2, .n_classes = 2, .n_trees = 2,
				   .targets = {-1, 0}, .classes = {1, -1}, .width = 2, .leaves = {1, 10}),
			 NULL);

	assert_int_equal(forest->head.outputs.task, GPF_MULTILABEL);
	assert_memory_equal(OUTPUTS(forest, 0), ((double[]){1, 11, 0, 10}), 32);
}

static void
a_forest_of_two_classes_is_binary_and_can_vote(void **state)
{
	Checkpoint model = {.task = MULTICLASS,
						.is_averaged = true,
						.n_classes = 2,
						.n_trees = 2,
						.classes = {-1, -1},
						.postprocessor = "identity_multiclass",
						.width = 2,
						.leaves = {0.25, 0.75, 0.5, 0.5}};
	const GpfForest *soft = load(&model, NULL);
	const GpfForest *majority = load(&model, OPTIONS(.majority_vote = GPF_YES));

	assert_int_equal(soft->head.outputs.task, GPF_BINARY);
	assert_near(OUTPUTS(soft, 0)[0], 0.75);
	assert_near(OUTPUTS(majority, 0)[0], 1);
	assert_near(OUTPUTS(majority, 1)[0], 0);
}

static void
postprocessors_use_their_parameters(void **state)
{
	const GpfForest *isolation =
		load(MODEL(.task = ISOLATION, .postprocessor = "exponential_standard_ratio", .leaves = {8}),
			 NULL);

	assert_int_equal(isolation->head.outputs.task, GPF_ANOMALY);
	assert_near(OUTPUTS(isolation, 0)[0], 0.25);
	assert_near(OUTPUTS(load(MODEL(.postprocessor = "sigmoid", .leaves = {log(3)}), NULL), 0)[0],
				0.9);
	assert_int_equal(load(MODEL(.task = BINARY), NULL)->head.outputs.link, GPF_LINK_LOG_ODDS);
}

static void
known_losses_are_reported_with_the_exact_route(void **state)
{
	Checkpoint forest = {.minor_version = 7,
						 .task = REGRESSION,
						 .is_averaged = true,
						 .default_left = true,
						 .has_counts = true,
						 .has_hessians = true};

	load(&forest, NULL);
	gpf_test_noticed("missing-value directions");
	assert_non_null(strstr(gpf_test_notices.items[0].hint, "gpuforest.deploy"));
	forest.minor_version = 8;
	load(&forest, NULL);
	assert_int_equal(gpf_test_notices.count, 0);

	load(MODEL(.has_counts = true, .has_hessians = true), NULL);
	gpf_test_noticed("exponential loss");
	load(MODEL(.has_counts = true, .base = 1, .comparison = CATEGORY_TWO), NULL);
	gpf_test_noticed("unseen categories");
	load(MODEL(.has_counts = true, .base = 1, .task = REGRESSION), NULL);
	gpf_test_noticed("Poisson");
	load(MODEL(.has_counts = true), NULL);
	gpf_test_noticed("zero_as_missing");
}

static void
what_is_unknown_or_damaged_is_refused(void **state)
{
	assert_refused(MODEL(.postprocessor = "max_index"), GPF_UNSUPPORTED, "max_index");
	assert_refused(MODEL(.task = 5), GPF_UNSUPPORTED, "task type 5");
	assert_refused(MODEL(.n_targets = 2, .postprocessor = "softmax"), GPF_UNSUPPORTED, "softmax");
	assert_refused(MODEL(.comparison = 9), GPF_BAD_FILE, "operator 9");
	assert_refused(MODEL(.targets = {1}), GPF_BAD_FILE, "target or class");
	assert_refused(MODEL(.width = 2), GPF_BAD_FILE, "one value for each");

	write_checkpoint(MODEL(.n_trees = 2));
	for (size_t cut = 4; cut < size; cut++)
		gpf_test_refused_bytes(file, cut, NULL, GPF_BAD_FILE, "truncated");
	gpf_test_refused_bytes(file, size + 1, NULL, GPF_BAD_FILE, "after its last tree");
	file[0] = 3;
	gpf_test_refused_bytes(file, size, NULL, GPF_UNSUPPORTED, "version 3");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(each_operator_sends_true_left),
		IMPORT_TEST(listed_categories_can_go_right),
		IMPORT_TEST(scikit_learn_trees_round_their_input_unless_told_otherwise),
		IMPORT_TEST(each_output_is_averaged_over_its_own_trees),
		IMPORT_TEST(a_vector_covers_the_dimension_marked_all),
		IMPORT_TEST(a_forest_of_two_classes_is_binary_and_can_vote),
		IMPORT_TEST(postprocessors_use_their_parameters),
		IMPORT_TEST(known_losses_are_reported_with_the_exact_route),
		IMPORT_TEST(what_is_unknown_or_damaged_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
