/*
 * Steps, which turn members' results into a model's outputs.
 */
#include <stdlib.h>
#include <string.h>

#include "forest/stored.h"
#include "importing.h"
#include "model/steps.h"

#define LEAF                                                                                       \
	"{\"left_child\": [-1], \"right_child\": [-1], \"feature\": [0], \"threshold\": [0], \"leaf_value\": [%s]}"
#define MEMBER(keys) "{\"file\": {\"format\": \"gpuforest\", " keys ", \"trees\": [" LEAF "]}}"

/* A boosted binary member, whose margin is 2 * sum + 1, and one of three classes. */
static const char *
model(const char *steps, const char *keys)
{
	return gpf_test_format(
		"{\"format\": \"gpuforest\", \"version\": 2, \"features\": [{}], \"members\": [" MEMBER(
			"\"task\": \"binary\", \"link\": \"sigmoid\", \"scale\": 2, \"base_score\": 1") ", " MEMBER("\"task\": \"multiclass\", \"link\": \"softmax\"") "], \"steps\": [%s], %s}",
		"0", "[0, 0, 0]", steps, keys);
}

/* These put the margins at positions 0 to 3. */
#define MARGIN_STEPS "{\"step\": \"margin\", \"member\": 0}, {\"step\": \"margin\", \"member\": 1}"

static const double sums[] = {0.5, 0, 3, 3};

/* Position 4 of the list, and the one after if there is `second`. */
static void
check_step(const char *step, double first, double second)
{
	const char *text = model(gpf_test_format(MARGIN_STEPS ", {\"step\": %s}", step),
							 isnan(second) ? "\"outputs\": [4]" : "\"outputs\": [4, 5]");
	double values[2];

	gpf_outputs(&gpf_test_load(text, NULL)->head.outputs, sums, values);
	if (!(fabs(values[0] - first) < 1e-12 && (isnan(second) || fabs(values[1] - second) < 1e-12)))
		fail_msg("%s gives %.17g first", step, values[0]);
}

static void
each_step_gives_its_function(void **state)
{
	double p = 1 / (1 + exp(-2));

	check_step("\"output\", \"member\": 0, \"count\": 1", p, NAN);
	check_step("\"probability\", \"member\": 0", 1 - p, p);
	check_step("\"probability\", \"member\": 1", 1 / (1 + 2 * exp(3)), 1 / (2 + exp(-3)));
	check_step("\"class\", \"member\": 1", 0, 1);
	check_step("\"linear\", \"of\": [0, 2], \"weights\": [2, 1], \"constant\": 1, \"divisor\": 4",
			   2, NAN);
	check_step("\"linear\", \"of\": [], \"weights\": [], \"constant\": 7", 7, NAN);
	check_step("\"softmax\", \"of\": [1, 0]", 1 - p, p);
	check_step("\"normalize\", \"of\": [0, 2]", 0.4, 0.6);
	check_step("\"normalize\", \"of\": [1, 1]", 0.5, 0.5);
	check_step("\"vote\", \"of\": [2, 3]", 1, 0);
	check_step("\"sigmoid\", \"of\": [0, 1]", p, 0.5);
	check_step("\"exp\", \"of\": [0]", exp(2), NAN);
	check_step("\"expm1\", \"of\": [0]", exp(2) - 1, NAN);
	check_step("\"log\", \"of\": [0]", log(2), NAN);
	check_step("\"log1p\", \"of\": [0]", log(3), NAN);
	check_step("\"normal_cdf\", \"of\": [0, 1]", 0.9772498680518208, 0.5);
	check_step("\"power\", \"of\": [0], \"exponent\": 3", 8, NAN);
	check_step("\"above\", \"of\": [0, 2], \"threshold\": 2", 0, 1);
	check_step("\"at_least\", \"of\": [0, 1], \"threshold\": 2", 1, 0);
	check_step("\"clip\", \"of\": [1, 2], \"minimum\": 1, \"maximum\": 2", 1, 2);
	check_step("\"curve\", \"of\": [0], \"x\": [0, 1, 5], \"y\": [0, 2, 4]", 2.5, NAN);
	check_step("\"curve\", \"of\": [1, 2], \"x\": [1, 2], \"y\": [7, 9]", 7, 9);
}

#define THRESHOLDING                                                                               \
	", {\"step\": \"probability\", \"member\": 0}"                                                 \
	", {\"step\": \"at_least\", \"of\": [5], \"threshold\": 0.9}"                                  \
	", {\"step\": \"linear\", \"of\": [6], \"weights\": [-1], \"constant\": 1}"                    \
	", {\"step\": \"linear\", \"of\": [0, 2], \"weights\": [3, 1], \"constant\": 2, \"divisor\": 4}"
#define THRESHOLDED MARGIN_STEPS THRESHOLDING
#define BINARY "\"task\": \"binary\", \"outputs\": [4, 5], \"decision\": [7, 6]"

static void
a_threshold_moves_the_class_and_not_the_probability(void **state)
{
	const GpfOutputs *outputs = &gpf_test_load(model(THRESHOLDED, BINARY), NULL)->head.outputs;
	double values[4];

	assert_int_equal(gpf_output_count(outputs), 1);
	gpf_probabilities(outputs, sums, values);
	assert_true(values[1] > 0.88 && values[0] == 1 - values[1]);
	assert_int_equal(gpf_winning_class(outputs, sums), 0);
	assert_int_equal(gpf_winning_class(outputs, (double[]){1, 0, 0, 0}), 1);

	assert_false(gpf_has_common_margin(outputs));
	assert_int_equal(gpf_margin_count(outputs), 4);
	gpf_margins(outputs, sums, values);
	assert_memory_equal(values, ((double[]){2, 0, 3, 3}), sizeof(values));
}

static void
many_rows_get_the_bits_of_one(void **state)
{
	enum
	{
		N_ROWS = 1001
	};
	const GpfOutputs *outputs = &gpf_test_load(model(THRESHOLDED, BINARY), NULL)->head.outputs;
	double rows[N_ROWS * 4];
	double expected[N_ROWS];

	for (int i = 0; i < N_ROWS * 4; i++)
		rows[i] = sin(i) * 5;
	for (size_t row = 0; row < N_ROWS; row++)
		gpf_outputs(outputs, rows + row * 4, &expected[row]);
	gpf_predictions(outputs, rows, N_ROWS, rows);
	assert_memory_equal(rows, expected, sizeof(expected));
}

static void
contributions_are_weighted_like_margins(void **state)
{
	const GpfOutputs *outputs =
		&gpf_test_load(model(THRESHOLDED, BINARY ", \"margins\": [8]"), NULL)->head.outputs;
	const double to_sums[] = {0.25, 0.25, 9, -9,
							  1,	2,	  0, 3}; /* a feature's and the bias, for each */
	double to_margin[2];
	double margin;

	gpf_margins(outputs, sums, &margin);
	gpf_combine_contributions(outputs->steps, 1, to_sums, to_margin);
	assert_true(margin == (3 * 2 + 3 + 2) / 4.0);
	assert_true(to_margin[0] == (3 * 0.5 + 1) / 4 && to_margin[0] + to_margin[1] == margin);
}

static void
faulty_steps_are_refused(void **state)
{
	static const char *const cases[][3] = {
		{"{\"step\": \"margin\", \"member\": 2}", "\"outputs\": [0]", "member that does not exist"},
		{"{\"step\": \"margin\", \"member\": 1, \"count\": 1}", "\"outputs\": [0]", "appends 3"},
		{"{\"step\": \"exp\", \"of\": [0]}", "\"outputs\": [0]", "no earlier step has made"},
		{MARGIN_STEPS ", {\"step\": \"curve\", \"of\": [0], \"x\": [2, 1], \"y\": [0, 1]}",
		 "\"outputs\": [0]", "step 2 is not valid"},
		{MARGIN_STEPS, "\"outputs\": [4]", "no step has made"},
		{MARGIN_STEPS, "\"task\": \"binary\", \"outputs\": [0]", "one for each class"},
		{THRESHOLDED, BINARY ", \"margins\": [7]", "not linear"},
		{"", "\"outputs\": [0]", "no steps that combine them"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		gpf_test_refused(model(cases[i][0], cases[i][1]), GPF_BAD_FILE, cases[i][2]);
}

static int
stored_version(const char *seed)
{
	GpfStored stored;
	GpfError error;

	assert_true(gpf_encode_forest(gpf_test_load(gpf_test_seed(seed), NULL), &stored, &error));

	int version = stored.bytes[8];

	free(stored.bytes);
	return version;
}

static void
only_a_model_that_needs_it_is_stored_in_version_two(void **state)
{
	assert_int_equal(stored_version("plain-forest.json"), 1);
	assert_int_equal(stored_version("lightgbm-categories.txt"), 1);
	assert_int_equal(stored_version("plain-whole.json"), 2);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(each_step_gives_its_function),
		IMPORT_TEST(a_threshold_moves_the_class_and_not_the_probability),
		IMPORT_TEST(many_rows_get_the_bits_of_one),
		IMPORT_TEST(contributions_are_weighted_like_margins),
		IMPORT_TEST(faulty_steps_are_refused),
		IMPORT_TEST(only_a_model_that_needs_it_is_stored_in_version_two),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
