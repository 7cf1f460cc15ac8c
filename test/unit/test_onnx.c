/*
 * The ONNX reader, on graphs small enough to score by reading them.
 */
#include <string.h>

#include "importing.h"
#include "near.h"
#include "onnx_writer.h"

/* Feature 0 <= 2 leads to the leaf with id 7, and otherwise to 4. The root has id 9. */
#define STUMP                                                                                      \
	" nodes_treeids=i:0,0,0 nodes_nodeids=i:9,7,4 nodes_featureids=i:0,0,0"                        \
	" nodes_modes=s:BRANCH_LEQ,LEAF,LEAF nodes_values=f:2,0,0"                                     \
	" nodes_truenodeids=i:7,0,0 nodes_falsenodeids=i:4,0,0"

/* Gives 3 or 5. */
#define REGRESSOR(input, output)                                                                   \
	"TreeEnsembleRegressor " input " " output " n_targets=i:1" STUMP                               \
	" target_treeids=i:0,0 target_nodeids=i:7,4 target_ids=i:0,0 target_weights=f:3,5\n"

#define INPUT "input X float 2\n"
#define PLAIN INPUT REGRESSOR("X", "Y") "output Y"
#define AFTER(lines) INPUT REGRESSOR("X", "Y") lines "\noutput Z"

static const GpfForest *
load_with(const char *text, const GpfImportOptions *options)
{
	GpfSpan file = gpf_test_onnx(text);

	return gpf_test_load_bytes(file.start, file.length, options);
}

static const GpfForest *
load(const char *text)
{
	return load_with(text, NULL);
}

static void
assert_refused(const char *text, GpfErrorCode code, const char *words)
{
	GpfSpan file = gpf_test_onnx(text);

	gpf_test_refused_bytes(file.start, file.length, NULL, code, words);
}

static const char *
plain_with(const char *attributes)
{
	return gpf_test_edit(PLAIN, "n_targets=i:1", gpf_test_format("n_targets=i:1 %s", attributes));
}

/* A stump whose first leaf has two weights, and whose second has the other two. */
static const char *
classifier(const char *ids, const char *weights, const char *attributes)
{
	return gpf_test_format(
		INPUT
		"TreeEnsembleClassifier X L,P classlabels_int64s=i:-5,6" STUMP
		" class_treeids=i:0,0,0,0 class_nodeids=i:7,7,4,4 class_ids=i:%s class_weights=f:%s %s\n"
		"Cast L label to=i:7\nZipMap P map\noutput label\noutput map",
		ids, weights, attributes);
}

static void
each_mode_compares_exactly(void **state)
{
	/* For 1, 2, 2.5 and NaN; then for NaN with the flag that tracks it. */
	static const char *const modes[][2] = {
		{"BRANCH_LEQ", "33553"}, {"BRANCH_LT", "35553"}, {"BRANCH_GTE", "53353"},
		{"BRANCH_GT", "55353"},	 {"BRANCH_EQ", "53553"}, {"BRANCH_NEQ", "35333"},
	};
	const double values[] = {1, 2, 2.5, NAN};
	const char *tracking = plain_with("nodes_missing_value_tracks_true=i:1,0,0");

	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
	{
		const GpfForest *forest = load(gpf_test_edit(PLAIN, "BRANCH_LEQ", modes[i][0]));

		for (int j = 0; j < 4; j++)
			assert_int_equal(OUTPUTS(forest, values[j])[0], modes[i][1][j] - '0');
		forest = load(gpf_test_edit(tracking, "BRANCH_LEQ", modes[i][0]));
		assert_int_equal(OUTPUTS(forest, NAN)[0], modes[i][1][4] - '0');
	}
}

static void
a_chain_of_equalities_is_one_split(void **state)
{
	const char *chain =
		INPUT "TreeEnsembleRegressor X Y n_targets=i:1 nodes_treeids=i:0,0,0,0"
			  " nodes_nodeids=i:0,1,2,3 nodes_featureids=i:1,1,0,0 nodes_values=f:4,-1,0,0"
			  " nodes_modes=s:BRANCH_EQ,BRANCH_EQ,LEAF,LEAF nodes_truenodeids=i:2,2,0,0"
			  " nodes_falsenodeids=i:1,3,0,0 target_treeids=i:0 target_nodeids=i:2 target_ids=i:0"
			  " target_weights=f:1\noutput Y";
	const GpfForest *forest = load(chain);

	assert_int_equal(forest->head.trees.n_nodes, 3);
	for (int x = -2; x < 6; x++)
		assert_int_equal(OUTPUTS(forest, 0, x)[0], x == 4 || x == -1);
	assert_refused(gpf_test_edit(chain, "i:1,3,0,0", "i:1,0,0,0"), GPF_BAD_FILE, "cycle");
}

static void
tree_ensemble_has_sets_and_shared_leaves(void **state)
{
	const char *text =
		"input X double 1\nTreeEnsemble X Y n_targets=i:2 aggregate_function=i:0"
		" tree_roots=i:0,1 nodes_featureids=i:0,0 nodes_modes=i:6,0 nodes_splits=d:0,0"
		" membership_values=d:0.1,7,nan nodes_truenodeids=i:0,2 nodes_trueleafs=i:1,1"
		" nodes_falsenodeids=i:1,2 nodes_falseleafs=i:1,1 leaf_targetids=i:0,1,1"
		" leaf_weights=d:2,4,10\noutput Y";
	const GpfForest *forest = load(text);

	assert_memory_equal(OUTPUTS(forest, 0.1), ((double[]){1, 5}), 16);
	assert_memory_equal(OUTPUTS(forest, 7), ((double[]){1, 5}), 16);
	assert_memory_equal(OUTPUTS(forest, 0.1f), ((double[]){0, 7}), 16);
	assert_refused(gpf_test_edit(text, "roots=i:0,1", "roots=i:0,0"), GPF_BAD_FILE, "share a node");
	assert_refused(gpf_test_edit(text, "i:6,0", "i:6,6"), GPF_BAD_FILE, "too few sets");
	assert_refused(gpf_test_edit(text, "function=i:0", "function=i:3"), GPF_UNSUPPORTED, "MAX");
}

static void
the_input_is_followed_to_the_trees(void **state)
{
	const char *names[] = {"a", "b", "c"};
	const char *open = gpf_test_edit(PLAIN, "float 2", "float 0");
	const GpfForest *frame = load(
		"input a float 1\ninput b float 1\nConcat b,a X axis=i:1\n" REGRESSOR("X", "Y") "output Y");
	const GpfForest *picked =
		load(INPUT "constant at=i:1\nGather X,at G axis=i:1\n" REGRESSOR("G", "Y") "output Y");
	const GpfForest *cast =
		load("input X double 1\nCast X F to=i:1\n" REGRESSOR("F", "Y") "output Y");

	assert_near(OUTPUTS(frame, 0, 9)[0], 5);
	assert_string_equal(frame->head.inputs.features[1].name, "b");
	assert_near(OUTPUTS(picked, 0, 9)[0], 5);
	assert_near(OUTPUTS(cast, 2 + 1e-9)[0], 3);
	assert_near(OUTPUTS(load(gpf_test_edit(PLAIN, "float", "double")), 2 + 1e-9)[0], 5);
	assert_int_equal(load(open)->head.inputs.n_features, 1);
	assert_int_equal(load_with(open, OPTIONS(.feature_names = names, .n_feature_names = 3))
						 ->head.inputs.n_features,
					 3);
}

static void
arithmetic_after_the_trees_is_kept(void **state)
{
	const struct
	{
		const char *text;
		double output;
	} cases[] = {
		{plain_with("base_values=f:0.5"), 3.5},
		{plain_with("base_values_as_tensor=d:0.1"), 3.1},
		{AFTER("constant c=f:4\nDiv Y,c Z"), 0.75},
		{AFTER("constant c=f:4\nSub c,Y Z"), 1},
		{AFTER("constant c=f:4\nDiv c,Y Z"), 4.0 / 3},
		{AFTER("constant c=f:2\nExp Y E\nMul E,c M\nSub M,c Z"), 2 * exp(3) - 2},
		{AFTER("Neg Y N\nSigmoid N Z"), 1 / (1 + exp(3))},
		{AFTER(REGRESSOR("X", "W") "Cast W D to=i:11\nSum Y,D Z"), 6},
		{AFTER(REGRESSOR("X", "W") "constant c=f:3\nMul c,W M\nSub Y,M Z"), -6},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_near(OUTPUTS(load(cases[i].text), 0)[0], cases[i].output);
}

/* As skl2onnx writes an isolation forest: the tree gives a leaf's number, which is looked up. */
static void
a_function_of_one_tree_moves_into_its_leaves(void **state)
{
	const GpfForest *forest = load(AFTER(
		"constant two=f:2\nconstant half=f:0.5\nCast Y id to=i:7\n"
		"LabelEncoder id size keys_int64s=i:5,3 values_floats=f:1,4\n"
		"Greater size,two many\nCast many one to=i:1\nMax size,two most\nSub most,one depth\n"
		"Neg depth N\nPow two,N P\nSub half,P Z\nLess Z,half odd\nMul odd,two label\noutput label"));

	assert_int_equal(forest->head.outputs.task, GPF_ANOMALY);
	assert_near(OUTPUTS(forest, 0)[0], 0.5 - 0.125);
	assert_near(OUTPUTS(forest, 9)[0], 0.5 - 0.25);
}

static void
two_classes_become_the_probability_of_the_second(void **state)
{
	const struct
	{
		const char *text;
		GpfLink link;
		double margin;
	} cases[] = {
		{classifier("0,0,0,0", "0.5,0.25,0,0", ""), GPF_LINK_IDENTITY, 0.75},
		{classifier("0,1,0,1", "0.25,0.75,1,0", ""), GPF_LINK_IDENTITY, 0.75},
		{classifier("0,0,0,0", "2,0,-1,0", ""), GPF_LINK_LOG_ODDS, 2},
		{classifier("0,1,0,1", "-1,3,0,0", "base_values=f:1,4"), GPF_LINK_LOG_ODDS, 7},
		{classifier("0,0,0,0", "2,0,1,0", "post_transform=s:LOGISTIC base_values=f:1"),
		 GPF_LINK_SIGMOID, 3},
		{classifier("0,1,0,1", "-2,2,1,-1", "post_transform=s:LOGISTIC base_values=f:-1,1"),
		 GPF_LINK_SIGMOID, 3},
		{classifier("0,1,0,1", "1,3,0,0", "post_transform=s:SOFTMAX base_values=f:1,4"),
		 GPF_LINK_SIGMOID, 5},
		{AFTER(
			 "constant one=f:1\nconstant names=i:-5,6\nSigmoid Y P\nSub one,P Q\nConcat Q,P Z axis=i:1\n"
			 "ArgMax Z A axis=i:1\nArrayFeatureExtractor names,A L\noutput L"),
		 GPF_LINK_SIGMOID, 3},
		{gpf_test_edit(classifier("0,0,0,0", "2,0,-1,0", ""), "ZipMap P map",
					   "constant no=f:0\nconstant yes=f:1\nGreater P,no G\nWhere G,yes,no map"),
		 GPF_LINK_HINGE, 2},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
	{
		const GpfForest *forest = load(cases[i].text);

		assert_int_equal(forest->head.outputs.task, GPF_BINARY);
		assert_int_equal(forest->head.outputs.link, cases[i].link);
		assert_string_equal(forest->head.outputs.class_labels[0], "-5");
		assert_near(MARGINS(forest, 0)[0], cases[i].margin);
	}
}

static void
two_classes_that_make_no_sense_are_refused(void **state)
{
	assert_refused(classifier("1,1,1,1", "1,0,0,0", ""), GPF_UNSUPPORTED, "only the second");
	assert_refused(classifier("0,0,0,0", "1,0,0,0", "base_values=f:1,1"), GPF_UNSUPPORTED,
				   "two base_values");
	assert_refused(classifier("0,0,0,0", "1,0,0,0", "post_transform=s:SOFTMAX"), GPF_UNSUPPORTED,
				   "SOFTMAX");
	assert_refused(classifier("0,1,0,1", "1,2,0,0", "post_transform=s:LOGISTIC"), GPF_UNSUPPORTED,
				   "add up to 1");
}

/* Three one-leaf trees, with their shares divided by three and rounded to float32. */
static void
a_forest_gets_its_shares_back_and_can_vote(void **state)
{
	const char *text = INPUT
		"TreeEnsembleClassifier X L,P classlabels_strings=s:a,b,é"
		" nodes_treeids=i:0,1,2 nodes_nodeids=i:0,0,0 nodes_featureids=i:0,0,0 nodes_values=f:0,0,0"
		" nodes_modes=s:LEAF,LEAF,LEAF nodes_truenodeids=i:0,0,0 nodes_falsenodeids=i:0,0,0"
		" class_treeids=i:0,1,1,2 class_nodeids=i:0,0,0,0 class_ids=i:2,0,1,2"
		" class_weights=f:0.333333333,0.166666667,0.166666667,0.333333333\noutput L\noutput P";
	const GpfForest *majority = load_with(text, OPTIONS(.majority_vote = GPF_YES));

	assert_memory_equal(OUTPUTS(load(text), 0), ((double[]){0.5 / 3, 0.5 / 3, 2.0 / 3}), 24);
	assert_memory_equal(OUTPUTS(majority, 0), ((double[]){1.0 / 3, 0, 2.0 / 3}), 24);
	assert_string_equal(majority->head.outputs.class_labels[2], "é");
}

static void
known_losses_are_reported_with_the_exact_route(void **state)
{
	load("from skl2onnx\n" PLAIN);
	gpf_test_noticed("missing-value directions");
	assert_non_null(strstr(gpf_test_notices.items[0].hint, "gpuforest.deploy"));
	load("from OnnxMLTools\n" PLAIN);
	gpf_test_noticed("reg:logistic");
	load(INPUT REGRESSOR("X", "Lgbm") "constant c=f:100\nDiv Lgbm,c Y\noutput Y");
	assert_non_null(strstr(gpf_test_notices.items[0].message, "by 100, but this one has 1"));
	assert_near(OUTPUTS(load(plain_with("post_transform=s:LOGISTIC")), 0)[0], 3);
	gpf_test_noticed("ignored");
	assert_refused(gpf_test_edit("from OnnxMLTools\n" PLAIN, "n_targets=i:1", "n_targets=i:2"),
				   GPF_UNSUPPORTED, "every tree to the first");
}

static void
no_operator_is_skipped(void **state)
{
	const char *const cases[][2] = {
		{INPUT "Normalizer X S\n" REGRESSOR("S", "Y") "output Y",
		 "Normalizer is not supported before"},
		{INPUT "Neg X S\n" REGRESSOR("S", "Y") "output Y",
		 "Neg is not supported as it is used before"},
		{INPUT "Cast X S to=i:10\n" REGRESSOR("S", "Y") "output Y", "Cast"},
		{INPUT "LinearRegressor X Y\nIdentity Y Z\noutput Z", "LinearRegressor"},
		{AFTER("Tanh Y Z"), "Tanh is not supported after"},
		{AFTER("Exp Y E\nExp E Z"), "Exp"},
		{AFTER("Add Y,X Z"), "Add"},
		{AFTER(REGRESSOR("Y", "Z")), "TreeEnsembleRegressor"},
		{AFTER(REGRESSOR("X", "W") "Mul Y,W Z"), "Mul"},
		{AFTER("Sum Y,Y Z"), "to themselves"},
		{AFTER("Exp Y Z\noutput Y"), "more than one"},
		{plain_with("nodes_scales=f:1"), "nodes_scales"},
		{plain_with("post_transform=s:TANH"), "TANH"},
		{gpf_test_edit(classifier("0,0,0,0", "1,0,0,0", ""), "ZipMap P", "constant c=f:2\nDiv P,c"),
		 "Div"},
		{gpf_test_edit(classifier("0,0,0,0", "1,0,0,0", ""), "Cast L",
					   "constant c=f:0.3\nGreater P,c"),
		 "threshold of their own"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_refused(cases[i][0], GPF_UNSUPPORTED, cases[i][1]);
}

static void
damage_is_refused(void **state)
{
	static const char *const edits[][3] = {
		{"truenodeids=i:7", "truenodeids=i:8", "node 8"},
		{"truenodeids=i:7", "truenodeids=i:9", "twice"},
		{"nodeids=i:9,7,4", "nodeids=i:9,7,7", "twice"},
		{"featureids=i:0", "featureids=i:2", "feature 2"},
		{"values=f:2,0,0", "values=f:2,0", "nodes_values"},
		{"values=f:2,0,0", "values=s:a,b,c", "wrong type"},
		{"target_ids=i:0,0", "target_ids=i:0,1", "target_ids"},
		{"output Y", "output W", "\"W\""},
	};
	GpfSpan file = gpf_test_onnx(PLAIN);

	for (size_t i = 0; i < sizeof(edits) / sizeof(*edits); i++)
		assert_refused(gpf_test_edit(PLAIN, edits[i][0], edits[i][1]), GPF_BAD_FILE, edits[i][2]);
	for (size_t cut = 2; cut < file.length; cut++)
		gpf_test_refused_bytes(file.start, cut, NULL, GPF_BAD_FILE, "truncated");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(each_mode_compares_exactly),
		IMPORT_TEST(a_chain_of_equalities_is_one_split),
		IMPORT_TEST(tree_ensemble_has_sets_and_shared_leaves),
		IMPORT_TEST(the_input_is_followed_to_the_trees),
		IMPORT_TEST(arithmetic_after_the_trees_is_kept),
		IMPORT_TEST(a_function_of_one_tree_moves_into_its_leaves),
		IMPORT_TEST(two_classes_become_the_probability_of_the_second),
		IMPORT_TEST(two_classes_that_make_no_sense_are_refused),
		IMPORT_TEST(a_forest_gets_its_shares_back_and_can_vote),
		IMPORT_TEST(known_losses_are_reported_with_the_exact_route),
		IMPORT_TEST(no_operator_is_skipped),
		IMPORT_TEST(damage_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
