/*
 * Links: from sums to margins, outputs, probabilities and classes. Each works in the caller's
 * array, and allocates nothing.
 */
#include "model/outputs.h"

#include <math.h>

#define EXPECTILE_GAP 1e-6
#define SOFTMAX_ZERO_LIMIT 1e-7

static inline double
margin(const GpfHead *head, double sum, uint32_t k)
{
	return sum * head->scale / head->divisors[k] + head->base[k];
}

/* What the link is applied to. */
static inline double
link_input(const GpfHead *head, double sum, uint32_t k)
{
	return margin(head, sum, k) * head->link_scale;
}

static inline double
rescale(const GpfHead *head, double linked)
{
	return linked * head->output_scale + head->output_shift;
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
link_all(const GpfHead *head, GpfLink link, const double *sums, double *values)
{
	uint32_t count = head->n_sums;

	for (uint32_t k = 0; k < count; k++)
		values[k] = link_input(head, sums[k], k);

	switch (link)
	{
		case GPF_LINK_SOFTMAX:
			softmax(values, count, -1);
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
		values[k] = rescale(head, values[k]);
}

uint32_t
gpf_output_count(const GpfHead *head)
{
	return head->link == GPF_LINK_ARGMAX ? 1 : head->n_sums;
}

void
gpf_margins(const GpfHead *head, const double *sums, double *margins)
{
	for (uint32_t k = 0; k < head->n_sums; k++)
		margins[k] = head->undivided_margin ? sums[k] * head->scale + head->base[k]
											: margin(head, sums[k], k);
}

double
gpf_single_output(const GpfHead *head, double sum)
{
	return rescale(head, link_one(head->link, link_input(head, sum, 0)));
}

/* Two rows at once, which every 64-bit processor has instructions for. */
typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

/* A step at a time for all rows, so that no row waits for its own division before its exp(). */
void
gpf_single_outputs(const GpfHead *head, double *restrict sums, uint32_t n_rows)
{
	const double scale = head->scale, divisor = head->divisors[0], base = head->base[0];
	const double link_scale = head->link_scale;
	const double output_scale = head->output_scale, output_shift = head->output_shift;
	const GpfLink link = head->link;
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
		sums[n_rows - 1] = gpf_single_output(head, sums[n_rows - 1]);
}

void
gpf_outputs(const GpfHead *head, const double *sums, double *outputs)
{
	if (head->n_sums == 1)
		outputs[0] = gpf_single_output(head, sums[0]);
	else if (head->link == GPF_LINK_ARGMAX)
		outputs[0] = gpf_winning_class(head, sums);
	else
		link_all(head, head->link, sums, outputs);
}

static double
second_class_probability(const GpfHead *head, double sum)
{
	double output = gpf_single_output(head, sum);

	return head->link == GPF_LINK_LOG_ODDS ? sigmoid(output) : output;
}

void
gpf_probabilities(const GpfHead *head, const double *sums, double *probabilities)
{
	if (head->task != GPF_BINARY)
	{
		bool is_implied = head->link == GPF_LINK_ARGMAX || head->link == GPF_LINK_LOG_ODDS;

		link_all(head, is_implied ? GPF_LINK_SOFTMAX : head->link, sums, probabilities);
		return;
	}

	double second = second_class_probability(head, sums[0]);

	probabilities[0] = 1 - second;
	probabilities[1] = second;
}

static bool
second_class_wins(const GpfHead *head, double sum)
{
	bool is_logistic = head->link == GPF_LINK_SIGMOID || head->link == GPF_LINK_LOG_ODDS;

	if (is_logistic && head->class_threshold == 0.5)
		return margin(head, sum, 0) > 0;
	return second_class_probability(head, sum) > head->class_threshold;
}

/* A classifier's link keeps the margins' order, but can round unequal ones to one probability. */
uint32_t
gpf_winning_class(const GpfHead *head, const double *sums)
{
	if (head->task == GPF_BINARY)
		return second_class_wins(head, sums[0]);

	uint32_t winner = 0;
	double best = margin(head, sums[0], 0);

	for (uint32_t k = 1; k < head->n_sums; k++)
	{
		double m = margin(head, sums[k], k);

		if (m > best)
		{
			winner = k;
			best = m;
		}
	}
	return winner;
}
