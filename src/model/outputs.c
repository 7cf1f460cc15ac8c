/*
 * Links: from sums to margins, outputs, probabilities and classes. Each works in the caller's
 * array, and allocates nothing.
 */
#include "model/outputs.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "model/steps.h"

#define EXPECTILE_GAP 1e-6
#define SOFTMAX_ZERO_LIMIT 1e-7

#define LINK_SLACK 1e-12
#define LARGEST_SUM_LIMIT 1e12
#define BISECTIONS 64

const char *
gpf_task_name(GpfTask task)
{
	static const char *const names[] = {
		[GPF_REGRESSION] = "regression", [GPF_BINARY] = "binary",	[GPF_MULTICLASS] = "multiclass",
		[GPF_MULTILABEL] = "multilabel", [GPF_RANKING] = "ranking", [GPF_SURVIVAL] = "survival",
		[GPF_ANOMALY] = "anomaly",
	};

	return names[task];
}

static inline double
margin(const GpfOutputs *outputs, double sum, uint32_t k)
{
	return sum * outputs->scale / outputs->divisors[k] + outputs->base[k];
}

/* What the link is applied to. */
static inline double
link_input(const GpfOutputs *outputs, double sum, uint32_t k)
{
	return margin(outputs, sum, k) * outputs->link_scale;
}

static inline double
rescale(const GpfOutputs *outputs, double linked)
{
	return linked * outputs->output_scale + outputs->output_shift;
}

static inline double
sigmoid(double m)
{
	return 1 / (1 + exp(-m));
}

static double
softplus(double m)
{
	return m > 0 ? m + log1p(exp(-m)) : log1p(exp(m));
}

/*
 * ONNX's runtimes invert the error function with Winitzki's approximation, which is good to only
 * three digits. Theirs is the answer to give, so this is that approximation, with their pi.
 */
static double
probit(double p)
{
	const double a = 0.147;
	double x = 2 * p - 1;
	double logarithm = log((1 - x) * (1 + x));
	double b = 2 / (3.14159 * a) + logarithm / 2;

	return copysign(sqrt(2 * (sqrt(b * b - logarithm / a) - b)), x);
}

/* A link, for a model with one margin or for each of several separately. */
static inline double
link_one(GpfLink link, double m)
{
	switch (link)
	{
		case GPF_LINK_SIGMOID:
			return sigmoid(m);
		case GPF_LINK_SOFTMAX:
		case GPF_LINK_SOFTMAX_ZERO:
			return 1;
		case GPF_LINK_ARGMAX:
			return 0;
		case GPF_LINK_EXP:
			return exp(m);
		case GPF_LINK_EXP2:
			return exp2(m);
		case GPF_LINK_SOFTPLUS:
			return softplus(m);
		case GPF_LINK_SIGNED_SQUARE:
			return m * fabs(m);
		case GPF_LINK_HINGE:
			return m > 0;
		case GPF_LINK_PROBIT:
			return probit(m);
		default:
			return m;
	}
}

/* Values within `zero` of 0 stay out of the total, and are scaled instead of raised. */
static void
softmax(double *values, uint32_t count, double zero)
{
	double largest = values[0];
	double total = 0;

	for (uint32_t k = 1; k < count; k++)
		largest = values[k] > largest ? values[k] : largest;
	for (uint32_t k = 0; k < count; k++)
	{
		if (fabs(values[k]) <= zero)
			values[k] = values[k] == 0 ? 0 : values[k] * exp(-largest);
		else
		{
			values[k] = exp(values[k] - largest);
			total += values[k];
		}
	}
	for (uint32_t k = 0; k < count; k++)
		values[k] /= total;
}

void
gpf_softmax(double *values, uint32_t count)
{
	softmax(values, count, -1);
}

/* By insertion: quantiles are few, and seldom out of order. */
static void
sort_ascending(double *values, uint32_t count)
{
	for (uint32_t k = 1; k < count; k++)
	{
		double value = values[k];
		uint32_t at = k;

		for (; at > 0 && values[at - 1] > value; at--)
			values[at] = values[at - 1];
		values[at] = value;
	}
}

/* Writes n_sums values. */
static void
link_all(const GpfOutputs *outputs, GpfLink link, const double *sums, double *values)
{
	uint32_t count = outputs->n_sums;

	for (uint32_t k = 0; k < count; k++)
		values[k] = link_input(outputs, sums[k], k);

	switch (link)
	{
		case GPF_LINK_SOFTMAX:
			gpf_softmax(values, count);
			break;
		case GPF_LINK_SOFTMAX_ZERO:
			softmax(values, count, SOFTMAX_ZERO_LIMIT);
			break;
		case GPF_LINK_SORTED:
			sort_ascending(values, count);
			break;
		case GPF_LINK_EXPECTILES:
			for (uint32_t k = 1; k < count; k++)
				values[k] = values[k - 1] + EXPECTILE_GAP + softplus(values[k]);
			break;
		case GPF_LINK_MEAN_VARIANCE:
			values[1] = exp(2 * values[1]);
			break;
		default:
			for (uint32_t k = 0; k < count; k++)
				values[k] = link_one(link, values[k]);
	}

	for (uint32_t k = 0; k < count; k++)
		values[k] = rescale(outputs, values[k]);
}

uint32_t
gpf_class_count(const GpfOutputs *outputs)
{
	if (outputs->task != GPF_MULTICLASS)
		return outputs->task == GPF_BINARY ? 2 : 0;
	return outputs->steps != NULL ? gpf_output_count(outputs) : outputs->n_sums;
}

uint32_t
gpf_output_count(const GpfOutputs *outputs)
{
	if (outputs->task == GPF_BINARY || outputs->link == GPF_LINK_ARGMAX)
		return 1;
	return outputs->steps != NULL ? outputs->steps->results[GPF_RESULT_OUTPUTS].count
								  : outputs->n_sums;
}

bool
gpf_has_common_margin(const GpfOutputs *outputs)
{
	return outputs->steps == NULL || outputs->steps->results[GPF_RESULT_MARGINS].count > 0;
}

uint32_t
gpf_margin_count(const GpfOutputs *outputs)
{
	return outputs->steps != NULL && gpf_has_common_margin(outputs) ? gpf_output_count(outputs)
																	: outputs->n_sums;
}

void
gpf_bare_margins(const GpfOutputs *outputs, const double *sums, double *margins)
{
	for (uint32_t k = 0; k < outputs->n_sums; k++)
		margins[k] = outputs->undivided_margin ? sums[k] * outputs->scale + outputs->base[k]
											   : margin(outputs, sums[k], k);
}

void
gpf_margins(const GpfOutputs *outputs, const double *sums, double *margins)
{
	const GpfSteps *steps = outputs->steps;

	if (steps == NULL)
		gpf_bare_margins(outputs, sums, margins);
	else if (gpf_has_common_margin(outputs))
		gpf_run_steps(steps, GPF_RESULT_MARGINS, sums, 1, margins);
	else
		for (uint32_t i = 0; i < steps->n_members; i++)
			gpf_bare_margins(&steps->members[i], sums + steps->first_sums[i],
							 margins + steps->first_sums[i]);
}

static double
last_output_of_steps(const GpfOutputs *outputs, const double *sums)
{
	double output;

	gpf_run_steps(outputs->steps, GPF_RESULT_LAST_OUTPUT, sums, 1, &output);
	return output;
}

double
gpf_single_output(const GpfOutputs *outputs, double sum)
{
	if (outputs->steps != NULL)
		return last_output_of_steps(outputs, &sum);
	return rescale(outputs, link_one(outputs->link, link_input(outputs, sum, 0)));
}

/* Two rows at once, which every 64-bit processor has instructions for. */
typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

/* A step at a time for all rows, so that no row waits for its own division before its exp(). */
static void
bare_single_outputs(const GpfOutputs *outputs, double *restrict sums, uint32_t n_rows)
{
	const double scale = outputs->scale, divisor = outputs->divisors[0], base = outputs->base[0];
	const double link_scale = outputs->link_scale;
	const double output_scale = outputs->output_scale, output_shift = outputs->output_shift;
	const GpfLink link = outputs->link;
	Pair *pairs = (Pair *) sums;
	uint32_t n_pairs = n_rows / 2;

	for (uint32_t i = 0; i < n_pairs; i++)
		pairs[i] = (pairs[i] * scale / divisor + base) * link_scale;
	if (link == GPF_LINK_SIGMOID)
	{
		for (uint32_t i = 0; i < 2 * n_pairs; i++)
			sums[i] = exp(-sums[i]);
		for (uint32_t i = 0; i < n_pairs; i++)
			pairs[i] = 1 / (1 + pairs[i]);
	}
	else if (link != GPF_LINK_IDENTITY)
	{
		for (uint32_t i = 0; i < 2 * n_pairs; i++)
			sums[i] = link_one(link, sums[i]);
	}
	for (uint32_t i = 0; i < n_pairs; i++)
		pairs[i] = pairs[i] * output_scale + output_shift;
	if (n_rows % 2 == 1)
		sums[n_rows - 1] = gpf_single_output(outputs, sums[n_rows - 1]);
}

void
gpf_single_outputs(const GpfOutputs *outputs, double *sums, uint32_t n_rows)
{
	if (outputs->steps != NULL)
		gpf_predictions(outputs, sums, n_rows, sums);
	else
		bare_single_outputs(outputs, sums, n_rows);
}

void
gpf_predictions(const GpfOutputs *outputs, const double *sums, uint32_t n_rows, double *values)
{
	if (outputs->task == GPF_MULTICLASS)
		for (uint32_t row = 0; row < n_rows; row++)
			values[row] = gpf_winning_class(outputs, sums + (size_t) row * outputs->n_sums);
	else if (outputs->steps != NULL)
		gpf_run_steps(outputs->steps, GPF_RESULT_LAST_OUTPUT, sums, n_rows, values);
	else
		bare_single_outputs(outputs, memmove(values, sums, n_rows * sizeof(double)), n_rows);
}

static bool
rises_with_sum(const GpfOutputs *outputs)
{
	GpfLink link = outputs->link;

	return outputs->steps == NULL && outputs->n_sums == 1 && outputs->task != GPF_MULTICLASS &&
		   outputs->scale > 0 && outputs->divisors[0] > 0 && outputs->link_scale > 0 &&
		   outputs->output_scale > 0 &&
		   (link == GPF_LINK_IDENTITY || link == GPF_LINK_LOG_ODDS || link == GPF_LINK_SIGMOID ||
			link == GPF_LINK_EXP);
}

/* The C library's exp() may be out of order in its last bit, so the link gets far more slack. */
static bool
is_surely_below(const GpfOutputs *outputs, double sign, double signed_sum, double limit)
{
	double linked = link_one(outputs->link, link_input(outputs, sign * signed_sum, 0));
	double widened = linked * (1 + copysign(LINK_SLACK, sign * linked)) + sign * DBL_MIN;

	return sign * rescale(outputs, widened) < limit;
}

/* By bisection. Any sum that passes the test will do, and the highest only drops the most rows. */
double
gpf_sum_limit(const GpfOutputs *outputs, double sign, double limit)
{
	double low = -LARGEST_SUM_LIMIT;
	double high = LARGEST_SUM_LIMIT;
	double found = NAN;

	for (int i = 0; i < BISECTIONS && rises_with_sum(outputs); i++)
	{
		double middle = (low + high) / 2;

		if (is_surely_below(outputs, sign, middle, limit))
			found = low = middle;
		else
			high = middle;
	}
	return found;
}

void
gpf_outputs(const GpfOutputs *outputs, const double *sums, double *values)
{
	if (outputs->steps != NULL)
		gpf_run_steps(outputs->steps,
					  outputs->task == GPF_BINARY ? GPF_RESULT_LAST_OUTPUT : GPF_RESULT_OUTPUTS,
					  sums, 1, values);
	else if (outputs->n_sums == 1)
		values[0] = gpf_single_output(outputs, sums[0]);
	else if (outputs->link == GPF_LINK_ARGMAX)
		values[0] = gpf_winning_class(outputs, sums);
	else
		link_all(outputs, outputs->link, sums, values);
}

static double
second_class_probability(const GpfOutputs *outputs, double sum)
{
	double output = gpf_single_output(outputs, sum);

	return outputs->link == GPF_LINK_LOG_ODDS ? sigmoid(output) : output;
}

void
gpf_probabilities(const GpfOutputs *outputs, const double *sums, double *probabilities)
{
	if (outputs->steps != NULL)
	{
		gpf_run_steps(outputs->steps, GPF_RESULT_OUTPUTS, sums, 1, probabilities);
		return;
	}
	if (outputs->task != GPF_BINARY)
	{
		bool is_implied = outputs->link == GPF_LINK_ARGMAX || outputs->link == GPF_LINK_LOG_ODDS;

		link_all(outputs, is_implied ? GPF_LINK_SOFTMAX : outputs->link, sums, probabilities);
		return;
	}

	double second = second_class_probability(outputs, sums[0]);

	probabilities[0] = 1 - second;
	probabilities[1] = second;
}

static bool
second_class_wins(const GpfOutputs *outputs, double sum)
{
	bool is_logistic = outputs->link == GPF_LINK_SIGMOID || outputs->link == GPF_LINK_LOG_ODDS;

	if (is_logistic && outputs->class_threshold == 0.5)
		return margin(outputs, sum, 0) > 0;
	return second_class_probability(outputs, sum) > outputs->class_threshold;
}

/* A classifier's link keeps the margins' order, but can round unequal ones to one probability. */
uint32_t
gpf_winning_class(const GpfOutputs *outputs, const double *sums)
{
	if (outputs->steps != NULL)
		return gpf_decide(outputs->steps, sums);
	if (outputs->task == GPF_BINARY)
		return second_class_wins(outputs, sums[0]);

	uint32_t winner = 0;
	double best = margin(outputs, sums[0], 0);

	for (uint32_t k = 1; k < outputs->n_sums; k++)
	{
		double m = margin(outputs, sums[k], k);

		if (m > best)
		{
			winner = k;
			best = m;
		}
	}
	return winner;
}
