/*
 * A model's outputs: how an engine's sums become what the user sees. This always runs on the CPU,
 * so that every device shares one exp().
 *
 * The values of the enums here are stored. Add to them; never renumber them.
 */
#ifndef GPF_OUTPUTS_H
#define GPF_OUTPUTS_H

#include <stdbool.h>
#include <stdint.h>

#define GPF_MAX_SUMS 10000

typedef enum GpfTask
{
	GPF_REGRESSION,
	GPF_BINARY, /* two classes and one margin, which speaks for the second */
	GPF_MULTICLASS,
	GPF_MULTILABEL,
	GPF_RANKING,
	GPF_SURVIVAL,
	GPF_ANOMALY
} GpfTask;

/* Below, m is the margin times link_scale. */
typedef enum GpfLink
{
	GPF_LINK_IDENTITY,
	GPF_LINK_SIGMOID, /* of each margin separately */
	GPF_LINK_SOFTMAX,
	GPF_LINK_ARGMAX, /* one output, the winning class; the probabilities are the softmax */
	GPF_LINK_EXP,
	GPF_LINK_EXP2,
	GPF_LINK_SOFTPLUS,		/* ln(1 + e^m) */
	GPF_LINK_SIGNED_SQUARE, /* m * |m| */
	GPF_LINK_HINGE,			/* 1 if m > 0, else 0 */
	GPF_LINK_LOG_ODDS,		/* the output is m; the probability is its sigmoid, or softmax */
	GPF_LINK_SORTED,		/* the margins in ascending order */
	GPF_LINK_EXPECTILES,	/* each output exceeds the one before by softplus(m) + 1e-6 */
	GPF_LINK_MEAN_VARIANCE, /* m[0] and e^(2 m[1]) */
	GPF_LINK_SOFTMAX_ZERO,	/* a softmax that leaves out margins within 1e-7 of zero */
	GPF_LINK_PROBIT
} GpfLink;

/*
 *     margin[k] = sum[k] * scale / divisors[k] + base[k]
 *     output = link(margin * link_scale) * output_scale + output_shift
 *
 * A model that has steps uses those instead. Its scales, divisors and link then change nothing, so
 * an engine's contributions are those to the bare sums.
 */
typedef struct GpfOutputs
{
	GpfTask task;
	uint32_t n_sums;
	double scale;
	double *divisors;
	double *base;		   /* -infinity for a class that can never win */
	bool undivided_margin; /* margins and contributions are reported without the divisors */
	GpfLink link;
	double link_scale;
	double output_scale;
	double output_shift;
	double class_threshold;	   /* binary: the second class wins above this probability */
	uint32_t n_classes;		   /* 0 unless the task is binary or multiclass */
	const char **class_labels; /* "0", "1", ... unless the model has its own */
	struct GpfSteps *steps;	   /* see steps.h; NULL for a bare model */
} GpfOutputs;

/* "regression", "binary", ... */
const char *gpf_task_name(GpfTask task);

/* What n_classes must be, for outputs that are still being built. */
uint32_t gpf_class_count(const GpfOutputs *outputs);

uint32_t gpf_output_count(const GpfOutputs *outputs);
uint32_t gpf_margin_count(const GpfOutputs *outputs);

/* False if the members' margins are in different units, and so are reported side by side. */
bool gpf_has_common_margin(const GpfOutputs *outputs);

/* Writes gpf_margin_count() margins, as the library reports them. */
void gpf_margins(const GpfOutputs *outputs, const double *sums, double *margins);

/* Writes a margin for each sum, without any steps: what an engine's contributions add up to. */
void gpf_bare_margins(const GpfOutputs *outputs, const double *sums, double *margins);

/* Writes gpf_output_count() outputs. */
void gpf_outputs(const GpfOutputs *outputs, const double *sums, double *values);

/* The only output of a model that has one sum. Called once a row, so it is kept lean. */
double gpf_single_output(const GpfOutputs *outputs, double sum);

/* Replaces each of many rows' sums by its gpf_single_output(), to the bit. */
void gpf_single_outputs(const GpfOutputs *outputs, double *sums, uint32_t n_rows);

/*
 * Writes one number for each of many rows of sums, which it may overwrite: a multiclass model's
 * winning class, or any other's only output.
 */
void gpf_predictions(const GpfOutputs *outputs, const double *sums, uint32_t n_rows,
					 double *values);

/*
 * Lets sums be compared in place of predictions. `sign` is 1 or -1. Wherever sign * sum is at most
 * the result, sign * prediction is below `limit`. NaN if no such number is known.
 */
double gpf_sum_limit(const GpfOutputs *outputs, double sign, double limit);

/* For classifiers: writes n_classes probabilities. */
void gpf_probabilities(const GpfOutputs *outputs, const double *sums, double *probabilities);

/* For classifiers. A tie goes to the first class. */
uint32_t gpf_winning_class(const GpfOutputs *outputs, const double *sums);

void gpf_softmax(double *values, uint32_t count);

#endif
