/*
 * ONNX graphs that prepare their features, small enough to score by reading them.
 * test/python/test_onnx.py compares larger ones with ONNX Runtime.
 */
#include <float.h>
#include <string.h>

#include "importing.h"
#include "onnx_writer.h"

/* Gives 3 if column 0 of P is at most 0.5, and otherwise 5. */
#define STUMP                                                                                      \
	"\nTreeEnsembleRegressor P Y n_targets=i:1 nodes_treeids=i:0,0,0 nodes_nodeids=i:0,1,2"        \
	" nodes_featureids=i:0,0,0 nodes_modes=s:BRANCH_LEQ,LEAF,LEAF nodes_values=f:0.5,0,0"          \
	" nodes_truenodeids=i:1,0,0 nodes_falsenodeids=i:2,0,0"                                        \
	" target_treeids=i:0,0 target_nodeids=i:1,2 target_ids=i:0,0 target_weights=f:3,5\noutput Y"

#define FLOAT "input X float 1\n"
#define DOUBLE "input X double 1\n"
#define INTEGER "input X int64 1\n"
#define STRING "input X string 1\n"

static const GpfForest *
load(const char *preparation)
{
	GpfSpan file = gpf_test_onnx(gpf_test_format("%s" STUMP, preparation));

	return gpf_test_load_bytes(file.start, file.length, NULL);
}

static void
assert_low(const GpfForest *forest, double x, bool is_low)
{
	if (OUTPUTS(forest, x)[0] != (is_low ? 3 : 5))
		fail_msg("%a goes the wrong way", x);
}

static double
code_of(const GpfForest *forest, const char *name)
{
	int64_t code = gpf_category_code(forest->head.inputs.features, name, strlen(name));

	assert_true(code >= 0);
	return (double) code;
}

static void
a_scaler_rounds_after_each_operation(void **state)
{
	const GpfForest *rising = load(FLOAT "Scaler X P offset=f:1000.1 scale=f:0.0003");
	const GpfForest *falling = load(FLOAT "Scaler X P offset=f:1000.1 scale=f:-0.0003");

	for (int i = -4000; i < 4000; i++)
	{
		double up = 1000.1 + 0.5 / 0.0003 + i * 1e-6;
		double down = 1000.1 - 0.5 / 0.0003 + i * 1e-6;

		assert_low(rising, up, ((float) up - 1000.1F) * 0.0003F <= 0.5F);
		assert_low(falling, down, ((float) down - 1000.1F) * -0.0003F <= 0.5F);
	}
	assert_low(falling, NAN, false);
	assert_true(rising->head.inputs.float32_input);
}

static void
a_scale_of_zero_leaves_only_infinities(void **state)
{
	const GpfForest *forest = load(DOUBLE "Scaler X P offset=f:0 scale=f:0");

	assert_false(forest->head.inputs.float32_input);
	assert_low(forest, -INFINITY, false);
	assert_low(forest, -DBL_MAX, true);
	assert_low(forest, DBL_MAX, true);
	assert_low(forest, INFINITY, false);
}

static void
an_imputer_fills_only_the_value_that_it_replaces(void **state)
{
	const GpfForest *nan =
		load(FLOAT "Imputer X P imputed_value_floats=f:0 replaced_value_float=f:nan");
	const GpfForest *sentinel =
		load(FLOAT "Imputer X P imputed_value_floats=f:0 replaced_value_float=f:9");
	const GpfForest *integer =
		load(INTEGER "Imputer X P imputed_value_int64s=i:0 replaced_value_int64=i:9");

	assert_low(nan, NAN, true);
	assert_low(nan, 9, false);
	assert_low(sentinel, NAN, false);
	assert_low(sentinel, 9 + 1e-9, true);
	assert_low(sentinel, 9.001, false);
	assert_low(integer, NAN, true);
	assert_low(integer, 9, true);
	assert_low(integer, 8, false);
}

static void
text_is_a_category_and_null_is_its_spelling_of_missing(void **state)
{
	const GpfForest *forest = load(STRING "OneHotEncoder X H cats_strings=s:nan,b,a\n"
										  "constant shape=i:-1,3\nReshape H,shape P");
	const GpfFeature *feature = forest->head.inputs.features;

	assert_int_equal(feature->rules, GPF_OTHER_CODE);
	assert_low(forest, code_of(forest, "nan"), false);
	assert_low(forest, code_of(forest, "a"), true);
	assert_low(forest, feature->n_categories, true);
	assert_low(forest, NAN, false);
}

static void
a_strict_encoder_takes_only_its_categories(void **state)
{
	const GpfForest *text =
		load(STRING "OneHotEncoder X H cats_strings=s:b,a zeros=i:0\nFlatten H P");
	const GpfForest *number =
		load(FLOAT "OneHotEncoder X H cats_int64s=i:10,0,-3 zeros=i:0\nFlatten H P");

	assert_int_equal(text->head.inputs.features->rules, GPF_REFUSES_MISSING);
	assert_int_equal(number->head.inputs.features->rules, GPF_REFUSES_MISSING);
	assert_int_equal(number->head.inputs.features->n_categories, 3);
	assert_true(gpf_arrays_hold_names(&number->head.inputs, number->head.inputs.features));
	assert_low(number, code_of(number, "10"), false);
	assert_low(number, code_of(number, "0"), true);
	assert_low(number, code_of(number, "-3"), true);
}

static void
what_cannot_be_exact_is_refused_by_name(void **state)
{
	const char *const cases[][2] = {
		{FLOAT "Scaler X P offset=f:1,2 scale=f:1,2", "Scaler"},
		{FLOAT "Scaler X P offset=f:0 scale=f:inf", "Scaler"},
		{"input X float 0\nScaler X P offset=f:0 scale=f:2", "Scaler"},
		{FLOAT "Mul X,X P", "Mul"},
		{FLOAT "constant c=f:1\nDiv c,X P", "Div"},
		{FLOAT "constant c=f:0\nDiv X,c P", "Div"},
		{INTEGER "constant c=i:2\nDiv X,c P", "Div"},
		{INTEGER "Cast X P to=i:6", "Cast"},
		{FLOAT "OneHotEncoder X P cats_strings=s:a", "OneHotEncoder"},
		{STRING "OneHotEncoder X P cats_strings=s:a,b,a", "OneHotEncoder lists a category twice"},
		{INTEGER "OneHotEncoder X P cats_int64s=i:9007199254740993", "too long to be exact"},
		{STRING "OneHotEncoder X H cats_strings=s:a,b\nconstant at=i:0\nGather H,at P axis=i:1",
		 "Gather"},
		{"input X string 2\nOneHotEncoder X H cats_strings=s:a,b\nConcat H,H P axis=i:-1",
		 "Concat"},
		{FLOAT "Scaler X S offset=f:0 scale=f:0.1\nOneHotEncoder S P cats_int64s=i:1 zeros=i:0",
		 "not a list of integers"},
		{STRING
		 "LabelEncoder X L keys_strings=s:a values_floats=f:1\nCast X C to=i:1\nConcat L,C P axis=i:1",
		 "Cast"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
	{
		GpfSpan file = gpf_test_onnx(gpf_test_format("%s" STUMP, cases[i][0]));

		gpf_test_refused_bytes(file.start, file.length, NULL, GPF_UNSUPPORTED, cases[i][1]);
	}
}

static void
a_chain_has_a_limit(void **state)
{
	const char *text = "input T0 double 1\nconstant c=d:1\n";

	for (int i = 0; i < 65; i++)
		text = gpf_test_format("%sAdd T%d,c T%d\n", text, i, i + 1);

	GpfSpan file = gpf_test_onnx(gpf_test_format("%sIdentity T65 P" STUMP, text));

	gpf_test_refused_bytes(file.start, file.length, NULL, GPF_TOO_LARGE, "more than 64 steps");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(a_scaler_rounds_after_each_operation),
		IMPORT_TEST(a_scale_of_zero_leaves_only_infinities),
		IMPORT_TEST(an_imputer_fills_only_the_value_that_it_replaces),
		IMPORT_TEST(text_is_a_category_and_null_is_its_spelling_of_missing),
		IMPORT_TEST(a_strict_encoder_takes_only_its_categories),
		IMPORT_TEST(what_cannot_be_exact_is_refused_by_name),
		IMPORT_TEST(a_chain_has_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
