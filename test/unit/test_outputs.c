/*
 * Links, probabilities and winning classes, against values that follow from their formulas.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "model/outputs.h"
#include "near.h"

#define SUMS(...) ((const double[]){__VA_ARGS__})

static double base[3];
static double divisors[3];
static double results[3];

static GpfOutputs
outputs_with(GpfTask task, GpfLink link, uint32_t n_sums)
{
	for (int k = 0; k < 3; k++)
	{
		base[k] = 0;
		divisors[k] = 1;
	}
	return (GpfOutputs){.task = task,
						.link = link,
						.n_sums = n_sums,
						.scale = 1,
						.divisors = divisors,
						.base = base,
						.link_scale = 1,
						.output_scale = 1,
						.class_threshold = 0.5};
}

static double
output(GpfLink link, double sum)
{
	GpfOutputs model = outputs_with(GPF_REGRESSION, link, 1);

	return gpf_single_output(&model, sum);
}

static const double *
outputs(GpfLink link, uint32_t count, const double *sums)
{
	GpfOutputs model = outputs_with(GPF_REGRESSION, link, count);

	gpf_outputs(&model, sums, results);
	return results;
}

static void
links_of_one_margin(void **state)
{
	assert_near(output(GPF_LINK_SIGMOID, log(3)), 0.75);
	assert_near(output(GPF_LINK_SIGMOID, -1000), 0);
	assert_near(output(GPF_LINK_EXP, log(3)), 3);
	assert_near(output(GPF_LINK_EXP2, -2), 0.25);
	assert_near(output(GPF_LINK_SOFTPLUS, -log(3)), log(4.0 / 3));
	assert_near(output(GPF_LINK_SOFTPLUS, 1000), 1000);
	assert_near(output(GPF_LINK_SIGNED_SQUARE, -3), -9);
	assert_near(output(GPF_LINK_HINGE, 0), 0);
	assert_near(output(GPF_LINK_HINGE, 1e-300), 1);
	assert_near(output(GPF_LINK_LOG_ODDS, -3), -3);
	assert_near(output(GPF_LINK_PROBIT, 0.5), 0);
	assert_float_equal(output(GPF_LINK_PROBIT, 0.025), -1.96, 2e-3);
}

static void
links_of_several_margins(void **state)
{
	assert_near(outputs(GPF_LINK_SOFTMAX, 2, SUMS(1000, 1000 + log(3)))[1], 0.75);
	assert_near(outputs(GPF_LINK_SOFTMAX, 2, SUMS(0, log(3)))[0], 0.25);
	assert_near(outputs(GPF_LINK_SOFTMAX_ZERO, 3, SUMS(log(3), 0, log(9)))[2], 0.75);
	assert_near(results[1], 0);
	assert_memory_equal(outputs(GPF_LINK_SORTED, 3, SUMS(3, 1, 2)), SUMS(1, 2, 3), sizeof(results));
	assert_near(outputs(GPF_LINK_EXPECTILES, 3, SUMS(5, 0, 0))[2], 5 + 2 * (log(2) + 1e-6));
	assert_near(outputs(GPF_LINK_MEAN_VARIANCE, 2, SUMS(7, log(3)))[1], 9);
	assert_near(results[0], 7);
}

static void
scales_apply_in_their_order(void **state)
{
	GpfOutputs model = outputs_with(GPF_REGRESSION, GPF_LINK_EXP2, 1);

	model.scale = 3;
	divisors[0] = 4;
	base[0] = -1;
	model.link_scale = 0.2;
	model.output_scale = -5;
	model.output_shift = 1;
	assert_near(gpf_single_output(&model, 8), -9);
	gpf_margins(&model, SUMS(8), results);
	assert_near(results[0], 5);

	model.undivided_margin = true;
	gpf_margins(&model, SUMS(8), results);
	assert_near(results[0], 23);
	assert_near(gpf_single_output(&model, 8), -9);
}

/* Every scale and shift has an effect. */
static GpfOutputs
scaled_regression(GpfLink link, double output_scale)
{
	GpfOutputs model = outputs_with(GPF_REGRESSION, link, 1);

	model.scale = 3;
	divisors[0] = 7;
	base[0] = 0.1;
	model.link_scale = 1.3;
	model.output_scale = output_scale;
	model.output_shift = 0.3;
	return model;
}

static void
many_rows_get_the_bits_of_one(void **state)
{
	const GpfLink links[] = {GPF_LINK_IDENTITY, GPF_LINK_SIGMOID,		GPF_LINK_EXP,
							 GPF_LINK_EXP2,		GPF_LINK_SOFTPLUS,		GPF_LINK_HINGE,
							 GPF_LINK_LOG_ODDS, GPF_LINK_SIGNED_SQUARE, GPF_LINK_PROBIT};
	const double sums[] = {0.1, 0.3, 0.5, 0.7, 0.9, 1.1, 1.3};
	const uint32_t n_rows = sizeof(sums) / sizeof(*sums);
	double together[sizeof(sums) / sizeof(*sums)];

	for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++)
	{
		GpfOutputs model = scaled_regression(links[i], -5);

		memcpy(together, sums, sizeof(sums));
		gpf_single_outputs(&model, together, n_rows);
		for (uint32_t row = 0; row < n_rows; row++)
			assert_true(together[row] == gpf_single_output(&model, sums[row]));
	}
}

/* Every sum beyond the one found misses the limit, and one just short of it does not. */
static void
assert_tight_sum_limit(const GpfOutputs *model, double sign, double sum)
{
	double limit = sign * gpf_single_output(model, sum);
	double found = gpf_sum_limit(model, sign, limit);

	assert_true(found < sign * sum && found > sign * sum - 1e-5);
	assert_true(sign * gpf_single_output(model, sign * found) < limit);
	for (int power = -60; power <= 1024; power++)
		assert_true(sign * gpf_single_output(model, sign * (found - ldexp(1, power))) < limit);
}

static void
sums_stand_in_for_predictions_that_rise_with_them(void **state)
{
	const GpfLink links[] = {GPF_LINK_IDENTITY, GPF_LINK_LOG_ODDS, GPF_LINK_SIGMOID, GPF_LINK_EXP};

	for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++)
	{
		GpfOutputs model = scaled_regression(links[i], 5);

		for (int sum = -9; sum <= 9; sum++)
		{
			assert_tight_sum_limit(&model, 1, sum);
			assert_tight_sum_limit(&model, -1, sum);
		}
		assert_true(isnan(gpf_sum_limit(&model, 1, NAN)));
		assert_true(isnan(gpf_sum_limit(&model, 1, -INFINITY)));
		model.output_scale = -5;
		assert_true(isnan(gpf_sum_limit(&model, 1, 0)));
	}

	GpfOutputs saturating = outputs_with(GPF_BINARY, GPF_LINK_SIGMOID, 1);

	assert_true(gpf_single_output(&saturating, gpf_sum_limit(&saturating, 1, 1)) < 1);
	assert_true(isnan(gpf_sum_limit(&saturating, 1, 0)));

	GpfOutputs classes = outputs_with(GPF_MULTICLASS, GPF_LINK_SIGMOID, 3);

	assert_true(isnan(gpf_sum_limit(&classes, 1, 0.5)));
}

static void
two_classes_tie_to_the_first(void **state)
{
	const struct
	{
		GpfLink link;
		double tie;
		double sum;
		double probability;
	} cases[] = {
		{GPF_LINK_IDENTITY, 0.5, 0.75, 0.75},
		{GPF_LINK_SIGMOID, 0, log(3), 0.75},
		{GPF_LINK_LOG_ODDS, 0, log(3), 0.75},
		{GPF_LINK_HINGE, 0, 0.1, 1},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
	{
		GpfOutputs model = outputs_with(GPF_BINARY, cases[i].link, 1);

		gpf_probabilities(&model, &cases[i].sum, results);
		assert_near(results[0], 1 - cases[i].probability);
		assert_near(results[1], cases[i].probability);
		assert_int_equal(gpf_winning_class(&model, &cases[i].tie), 0);
		assert_int_equal(gpf_winning_class(&model, SUMS(nextafter(cases[i].tie, 1))), 1);

		model.class_threshold = 0.8;
		assert_int_equal(gpf_winning_class(&model, &cases[i].sum), cases[i].probability > 0.8);
	}
}

static void
saturated_sigmoids_do_not_tie(void **state)
{
	GpfOutputs model = outputs_with(GPF_MULTICLASS, GPF_LINK_SIGMOID, 3);

	gpf_probabilities(&model, SUMS(50, 60, 0), results);
	assert_memory_equal(results, SUMS(1, 1, 0.5), sizeof(results));
	assert_int_equal(gpf_winning_class(&model, SUMS(50, 60, 0)), 1);
	assert_int_equal(gpf_winning_class(&model, SUMS(0, 60, 60)), 1);
}

static void
outputs_that_are_no_probabilities_imply_a_softmax(void **state)
{
	GpfOutputs model = outputs_with(GPF_MULTICLASS, GPF_LINK_ARGMAX, 3);
	const double sums[] = {9, 0, log(3)};

	base[0] = -INFINITY;
	assert_int_equal(gpf_output_count(&model), 1);
	gpf_outputs(&model, sums, results);
	assert_near(results[0], 2);
	gpf_probabilities(&model, sums, results);
	assert_near(results[0], 0);
	assert_near(results[2], 0.75);

	model.link = GPF_LINK_LOG_ODDS;
	gpf_outputs(&model, sums, results);
	assert_near(results[2], log(3));
	gpf_probabilities(&model, sums, results);
	assert_near(results[2], 0.75);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(links_of_one_margin),
		cmocka_unit_test(links_of_several_margins),
		cmocka_unit_test(scales_apply_in_their_order),
		cmocka_unit_test(many_rows_get_the_bits_of_one),
		cmocka_unit_test(sums_stand_in_for_predictions_that_rise_with_them),
		cmocka_unit_test(two_classes_tie_to_the_first),
		cmocka_unit_test(saturated_sigmoids_do_not_tie),
		cmocka_unit_test(outputs_that_are_no_probabilities_imply_a_softmax),
	};

	return cmocka_run_group_tests_name("link", tests, NULL, NULL);
}
