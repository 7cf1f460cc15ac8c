/*
 * Steps: how the sums of several member models, or of one that is calibrated, become outputs. They
 * work on one list of numbers. Each step reads some that are already there, and appends its
 * results.
 *
 * The values of the enums here are stored. Add to them; never renumber them.
 */
#ifndef GPF_STEPS_H
#define GPF_STEPS_H

#include <stddef.h>

#include "base/arena.h"
#include "model/outputs.h"

/* The list is kept on the stack. */
#define GPF_MAX_STEP_NUMBERS 32768

typedef enum GpfStepKind
{
	/* These read a member's sums, and have no operands. */
	GPF_STEP_MARGIN,
	GPF_STEP_OUTPUT,
	GPF_STEP_PROBABILITY,
	GPF_STEP_CLASS, /* 1 for the member's winning class, and 0 for each other */

	/* One result. The parameters are a weight for each operand, a constant and a divisor. */
	GPF_STEP_LINEAR,

	/* A result for each operand, which depends on them all. */
	GPF_STEP_SOFTMAX,
	GPF_STEP_NORMALIZE,
	GPF_STEP_VOTE,

	/* A function of each operand. */
	GPF_STEP_SIGMOID,
	GPF_STEP_EXP,
	GPF_STEP_EXPM1,
	GPF_STEP_LOG,
	GPF_STEP_LOG1P,
	GPF_STEP_NORMAL_CDF,
	GPF_STEP_POWER,	   /* the parameter is the exponent */
	GPF_STEP_ABOVE,	   /* the parameter is the threshold */
	GPF_STEP_AT_LEAST, /* likewise */
	GPF_STEP_CLIP,	   /* the parameters are the minimum and the maximum */
	GPF_STEP_CURVE	   /* the parameters are every point's x, then every point's y */
} GpfStepKind;

/* Some of the list's numbers. */
typedef struct GpfPositions
{
	uint32_t count;
	uint32_t *items;
} GpfPositions;

typedef struct GpfStep
{
	GpfStepKind kind;
	uint32_t member;
	GpfPositions operands;
	uint32_t n_parameters;
	double *parameters;

	/* Not stored. */
	uint32_t first_result; /* its position in the list */
	uint32_t n_results;
	uint32_t needed_for; /* a bit for each GpfResult */
} GpfStep;

/* What can be asked of the steps. */
typedef enum GpfResult
{
	GPF_RESULT_OUTPUTS,		/* for a classifier, every class's probability */
	GPF_RESULT_DECISION,	/* for each class; the first of the largest wins */
	GPF_RESULT_MARGINS,		/* linear in the members' margins; none if those differ in units */
	GPF_RESULT_LAST_OUTPUT, /* the only one, or the second of two classes'; not stored */
	GPF_N_RESULTS
} GpfResult;

typedef struct GpfSteps
{
	uint32_t n_members;
	GpfOutputs *members; /* each takes the sums after those of the one before, and has no steps */
	uint32_t n_steps;
	GpfStep *steps;
	GpfPositions results[GPF_N_RESULTS];

	/* Not stored. */
	uint32_t *first_sums; /* for each member, and then the number of sums */
	uint32_t n_numbers;
	uint32_t most_results; /* of one step */
} GpfSteps;

/* How many numbers a step appends. Its member, if it has one, must exist. */
uint32_t gpf_step_result_count(const GpfSteps *steps, const GpfStep *step);

/* Fills in the fields of valid steps that are not stored. May jump. */
void gpf_index_steps(GpfSteps *steps, GpfArena *arena);

/* Reads each row's sums in turn, and writes its results. One result a row may overwrite the sums.
 */
void gpf_run_steps(const GpfSteps *steps, GpfResult result, const double *sums, uint32_t n_rows,
				   double *values);

/* The first of the largest of one row's GPF_RESULT_DECISION. */
uint32_t gpf_decide(const GpfSteps *steps, const double *sums);

/*
 * Turns an engine's contributions to each sum into those to each of GPF_RESULT_MARGINS. Both are
 * n_features numbers and then the bias, for one sum or margin after another.
 */
void gpf_combine_contributions(const GpfSteps *steps, uint32_t n_features, const double *to_sums,
							   double *to_margins);

#endif
