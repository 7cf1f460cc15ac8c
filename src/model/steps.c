/*
 * Runs steps, each for a block of rows at a time, so that choosing the step costs a row little. A
 * row's arithmetic is the same in a block of any size.
 */
#include "model/steps.h"

#include <alloca.h>
#include <math.h>
#include <string.h>

/* A block has as many rows as fit in this many numbers, so that it stays in the nearest cache. */
#define BLOCK_NUMBERS 2048

typedef struct Block
{
	const GpfSteps *steps;
	uint32_t n_rows;
	const double *sums; /* row r's sum k is at r * row_stride + k * sum_stride */
	size_t row_stride;
	size_t sum_stride;
	bool adds_constants; /* false for contributions, which are differences between margins */
	double *numbers;	 /* n_rows for each position of the list */
	double *one_row;	 /* room for one row's results of any step */
} Block;

static double *
numbers_at(const Block *block, uint32_t position)
{
	return block->numbers + (size_t) position * block->n_rows;
}

static const double *
member_sums(const Block *block, const GpfStep *step, uint32_t row)
{
	return block->sums + row * block->row_stride +
		   block->steps->first_sums[step->member] * block->sum_stride;
}

static void
read_margins(const Block *block, const GpfStep *step)
{
	const GpfOutputs *member = &block->steps->members[step->member];

	for (uint32_t k = 0; k < member->n_sums; k++)
	{
		const double *sums = member_sums(block, step, 0) + k * block->sum_stride;
		double divisor = member->undivided_margin ? 1 : member->divisors[k];
		double base = block->adds_constants ? member->base[k] : 0;
		double *margins = numbers_at(block, step->first_result + k);

		for (uint32_t row = 0; row < block->n_rows; row++)
			margins[row] = sums[row * block->row_stride] * member->scale / divisor + base;
	}
}

/* The output of a member that has one sum, after its complement if the step has two results. */
static void
read_single_outputs(const Block *block, const GpfStep *step)
{
	const double *sums = member_sums(block, step, 0);
	double *first = numbers_at(block, step->first_result);
	double *last = numbers_at(block, step->first_result + step->n_results - 1);

	for (uint32_t row = 0; row < block->n_rows; row++)
		last[row] = sums[row * block->row_stride];
	gpf_single_outputs(&block->steps->members[step->member], last, block->n_rows);
	for (uint32_t row = 0; first != last && row < block->n_rows; row++)
		first[row] = 1 - last[row];
}

static uint32_t
first_largest(const double *values, uint32_t count)
{
	uint32_t winner = 0;

	for (uint32_t k = 1; k < count; k++)
		winner = values[k] > values[winner] ? k : winner;
	return winner;
}

static void
mark_winner(double *values, uint32_t count, uint32_t winner)
{
	for (uint32_t k = 0; k < count; k++)
		values[k] = k == winner;
}

static void
normalize(double *values, uint32_t count)
{
	double total = 0;

	for (uint32_t k = 0; k < count; k++)
		total += values[k];
	for (uint32_t k = 0; k < count; k++)
		values[k] = total != 0 ? values[k] / total : 1.0 / count;
}

/* For the steps whose results depend on one another. */
static void
run_by_row(const Block *block, const GpfStep *step)
{
	const GpfOutputs *member = &block->steps->members[step->member];
	double *values = block->one_row;
	uint32_t count = step->kind < GPF_STEP_LINEAR ? step->n_results : step->operands.count;

	for (uint32_t row = 0; row < block->n_rows; row++)
	{
		const double *sums = member_sums(block, step, row);

		for (uint32_t i = 0; i < step->operands.count; i++)
			values[i] = numbers_at(block, step->operands.items[i])[row];
		if (step->kind == GPF_STEP_OUTPUT)
			gpf_outputs(member, sums, values);
		else if (step->kind == GPF_STEP_PROBABILITY)
			gpf_probabilities(member, sums, values);
		else if (step->kind == GPF_STEP_CLASS)
			mark_winner(values, count, gpf_winning_class(member, sums));
		else if (step->kind == GPF_STEP_SOFTMAX)
			gpf_softmax(values, count);
		else if (step->kind == GPF_STEP_NORMALIZE)
			normalize(values, count);
		else
			mark_winner(values, count, first_largest(values, count));
		for (uint32_t k = 0; k < count; k++)
			numbers_at(block, step->first_result + k)[row] = values[k];
	}
}

static void
add_weighted(const Block *block, const GpfStep *step)
{
	uint32_t count = step->operands.count;
	double constant = block->adds_constants ? step->parameters[count] : 0;
	double divisor = step->parameters[count + 1];
	double *restrict totals = numbers_at(block, step->first_result);

	memset(totals, 0, block->n_rows * sizeof(double));
	for (uint32_t i = 0; i < count; i++)
	{
		const double *operand = numbers_at(block, step->operands.items[i]);
		double weight = step->parameters[i];

		for (uint32_t row = 0; row < block->n_rows; row++)
			totals[row] += weight * operand[row];
	}
	for (uint32_t row = 0; row < block->n_rows; row++)
		totals[row] = (totals[row] + constant) / divisor;
}

static inline double
follow_curve(const GpfStep *step, double x)
{
	uint32_t n_points = step->n_parameters / 2;
	const double *xs = step->parameters;
	const double *ys = xs + n_points;
	uint32_t at = 0;

	/* This halves without a branch, since which half holds a row's value is unpredictable. */
	for (uint32_t n = n_points; n > 1; n -= n / 2)
		at += xs[at + n / 2] <= x ? n / 2 : 0;
	if (x <= xs[at] || at == n_points - 1)
		return ys[at];
	return (ys[at + 1] - ys[at]) / (xs[at + 1] - xs[at]) * (x - xs[at]) + ys[at];
}

static inline double
function_of(const GpfStep *step, double x)
{
	const double *parameters = step->parameters;

	switch (step->kind)
	{
		case GPF_STEP_SIGMOID:
			return 1 / (1 + exp(-x));
		case GPF_STEP_EXP:
			return exp(x);
		case GPF_STEP_EXPM1:
			return expm1(x);
		case GPF_STEP_LOG:
			return log(x);
		case GPF_STEP_LOG1P:
			return log1p(x);
		case GPF_STEP_NORMAL_CDF:
			return erfc(-x * M_SQRT1_2) / 2;
		case GPF_STEP_POWER:
			return pow(x, parameters[0]);
		case GPF_STEP_ABOVE:
			return x > parameters[0];
		case GPF_STEP_AT_LEAST:
			return x >= parameters[0];
		case GPF_STEP_CLIP:
			x = x < parameters[0] ? parameters[0] : x;
			return x > parameters[1] ? parameters[1] : x;
		default:
			return follow_curve(step, x);
	}
}

static void
apply_function(const Block *block, const GpfStep *step)
{
	for (uint32_t i = 0; i < step->operands.count; i++)
	{
		const double *operand = numbers_at(block, step->operands.items[i]);
		double *restrict results = numbers_at(block, step->first_result + i);

		for (uint32_t row = 0; row < block->n_rows; row++)
			results[row] = function_of(step, operand[row]);
	}
}

static void
run_step(const Block *block, const GpfStep *step)
{
	const GpfOutputs *member = &block->steps->members[step->member];
	bool gives_output = step->kind == GPF_STEP_OUTPUT ||
						(step->kind == GPF_STEP_PROBABILITY && member->task == GPF_BINARY &&
						 member->link != GPF_LINK_LOG_ODDS);

	if (step->kind == GPF_STEP_MARGIN)
		read_margins(block, step);
	else if (gives_output && member->n_sums == 1)
		read_single_outputs(block, step);
	else if (step->kind == GPF_STEP_LINEAR)
		add_weighted(block, step);
	else if (step->kind < GPF_STEP_SIGMOID)
		run_by_row(block, step);
	else
		apply_function(block, step);
}

/* Runs all the rows of `block`, and writes row r's result k at r * row_stride + k * result_stride.
 */
static void
run_blocks(Block block, GpfResult result, double *values, size_t row_stride, size_t result_stride)
{
	const GpfSteps *steps = block.steps;
	const GpfPositions *wanted = &steps->results[result];
	uint32_t n_left = block.n_rows;
	uint32_t most_rows = BLOCK_NUMBERS / steps->n_numbers + 1;

	most_rows = n_left < most_rows ? n_left : most_rows;
	block.one_row =
		alloca(sizeof(double) * (steps->most_results + (size_t) most_rows * steps->n_numbers));
	block.numbers = block.one_row + steps->most_results;
	for (; n_left > 0; n_left -= block.n_rows)
	{
		block.n_rows = n_left < most_rows ? n_left : most_rows;
		for (uint32_t i = 0; i < steps->n_steps; i++)
			if (steps->steps[i].needed_for >> result & 1)
				run_step(&block, &steps->steps[i]);
		for (uint32_t k = 0; k < wanted->count; k++)
		{
			const double *numbers = numbers_at(&block, wanted->items[k]);

			for (uint32_t row = 0; row < block.n_rows; row++)
				values[row * row_stride + k * result_stride] = numbers[row];
		}
		block.sums += block.n_rows * block.row_stride;
		values += block.n_rows * row_stride;
	}
}

void
gpf_run_steps(const GpfSteps *steps, GpfResult result, const double *sums, uint32_t n_rows,
			  double *values)
{
	Block block = {.steps = steps,
				   .n_rows = n_rows,
				   .sums = sums,
				   .row_stride = steps->first_sums[steps->n_members],
				   .sum_stride = 1,
				   .adds_constants = true};

	run_blocks(block, result, values, steps->results[result].count, 1);
}

uint32_t
gpf_decide(const GpfSteps *steps, const double *sums)
{
	uint32_t n_classes = steps->results[GPF_RESULT_DECISION].count;
	double *scores = alloca(sizeof(double) * n_classes);

	memset(scores, 0, sizeof(double) * n_classes);
	gpf_run_steps(steps, GPF_RESULT_DECISION, sums, 1, scores);
	return first_largest(scores, n_classes);
}

/* Margins are linear in the sums, so each feature's contributions go through the steps as a row. */
void
gpf_combine_contributions(const GpfSteps *steps, uint32_t n_features, const double *to_sums,
						  double *to_margins)
{
	Block block = {.steps = steps,
				   .n_rows = n_features,
				   .sums = to_sums,
				   .row_stride = 1,
				   .sum_stride = n_features + 1};

	run_blocks(block, GPF_RESULT_MARGINS, to_margins, 1, n_features + 1);
	block.n_rows = 1;
	block.sums += n_features;
	block.adds_constants = true;
	run_blocks(block, GPF_RESULT_MARGINS, to_margins + n_features, 1, n_features + 1);
}

uint32_t
gpf_step_result_count(const GpfSteps *steps, const GpfStep *step)
{
	const GpfOutputs *member = &steps->members[step->member];

	switch (step->kind)
	{
		case GPF_STEP_MARGIN:
			return member->n_sums;
		case GPF_STEP_OUTPUT:
			return gpf_output_count(member);
		case GPF_STEP_PROBABILITY:
		case GPF_STEP_CLASS:
			return member->n_classes;
		case GPF_STEP_LINEAR:
			return 1;
		default:
			return step->operands.count;
	}
}

/* Goes back from the results, so that no step runs for a result that does not depend on it. */
static void
mark_needed_steps(GpfSteps *steps, GpfArena *arena)
{
	uint32_t *needed_for = GPF_NEW(arena, uint32_t, steps->n_numbers);

	for (uint32_t result = 0; result < GPF_N_RESULTS; result++)
		for (uint32_t k = 0; k < steps->results[result].count; k++)
			needed_for[steps->results[result].items[k]] |= 1u << result;
	for (uint32_t i = steps->n_steps; i-- > 0;)
	{
		GpfStep *step = &steps->steps[i];

		for (uint32_t k = 0; k < step->n_results; k++)
			step->needed_for |= needed_for[step->first_result + k];
		for (uint32_t k = 0; k < step->operands.count; k++)
			needed_for[step->operands.items[k]] |= step->needed_for;
	}
	gpf_release(arena, needed_for);
}

void
gpf_index_steps(GpfSteps *steps, GpfArena *arena)
{
	const GpfPositions *outputs = &steps->results[GPF_RESULT_OUTPUTS];

	steps->first_sums = GPF_NEW(arena, uint32_t, steps->n_members + 1);
	for (uint32_t i = 0; i < steps->n_members; i++)
		steps->first_sums[i + 1] = steps->first_sums[i] + steps->members[i].n_sums;
	for (uint32_t i = 0; i < steps->n_steps; i++)
	{
		GpfStep *step = &steps->steps[i];

		step->first_result = steps->n_numbers;
		step->n_results = gpf_step_result_count(steps, step);
		steps->n_numbers += step->n_results;
		if (step->n_results > steps->most_results)
			steps->most_results = step->n_results;
	}
	steps->results[GPF_RESULT_LAST_OUTPUT] = (GpfPositions){1, &outputs->items[outputs->count - 1]};
	mark_needed_steps(steps, arena);
}
