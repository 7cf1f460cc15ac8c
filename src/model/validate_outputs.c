/*
 * Validates a model's outputs: its link and classes, and its steps with their members.
 */
#include <math.h>

#include "model/steps.h"
#include "model/validate.h"

static bool
link_fits_task(const GpfOutputs *outputs)
{
	bool is_classifier = outputs->task == GPF_BINARY || outputs->task == GPF_MULTICLASS;

	switch (outputs->link)
	{
		case GPF_LINK_IDENTITY:
		case GPF_LINK_SIGMOID:
		case GPF_LINK_EXP:
		case GPF_LINK_EXP2:
		case GPF_LINK_SOFTPLUS:
		case GPF_LINK_SIGNED_SQUARE:
		case GPF_LINK_LOG_ODDS:
		case GPF_LINK_PROBIT:
			return true;
		case GPF_LINK_HINGE:
			return outputs->task != GPF_MULTICLASS;
		case GPF_LINK_SOFTMAX:
		case GPF_LINK_SOFTMAX_ZERO:
			return outputs->task != GPF_BINARY;
		case GPF_LINK_ARGMAX:
			return outputs->task == GPF_MULTICLASS;
		case GPF_LINK_SORTED:
		case GPF_LINK_EXPECTILES:
			return !is_classifier;
		case GPF_LINK_MEAN_VARIANCE:
			return !is_classifier && outputs->n_sums == 2;
	}
	return false;
}

static const char *
link_fault(const GpfOutputs *outputs)
{
	bool has_finite_base = false;

	if (outputs->n_sums == 0 || outputs->n_sums > GPF_MAX_SUMS)
		return "the number of outputs is out of range";
	if (outputs->task > GPF_ANOMALY || !link_fits_task(outputs))
		return "the link does not fit the task";
	if (!isfinite(outputs->scale) || !isfinite(outputs->link_scale) ||
		!isfinite(outputs->output_scale) || !isfinite(outputs->output_shift))
		return "a scale is not finite";

	for (uint32_t k = 0; k < outputs->n_sums; k++)
	{
		bool never_wins = outputs->task == GPF_MULTICLASS && outputs->base[k] == -INFINITY;

		if (!isfinite(outputs->divisors[k]) || outputs->divisors[k] <= 0)
			return "a divisor is not a positive number";
		if (!isfinite(outputs->base[k]) && !never_wins)
			return "a base score is not finite";
		has_finite_base |= !never_wins;
	}
	return has_finite_base ? NULL : "no class can win";
}

static const char *
classes_fault(const GpfOutputs *outputs)
{
	if (outputs->task != GPF_BINARY && outputs->task != GPF_MULTICLASS)
		return outputs->n_classes == 0 ? NULL : "a model that is no classifier has classes";

	if (outputs->n_classes != gpf_class_count(outputs) ||
		(outputs->steps == NULL && outputs->task == GPF_BINARY && outputs->n_sums != 1))
		return "the number of classes does not fit the number of outputs";
	if (outputs->link_scale <= 0 || outputs->output_scale != 1 || outputs->output_shift != 0)
		return "a classifier's probabilities are reversed or rescaled";
	if (!(outputs->class_threshold >= 0 && outputs->class_threshold <= 1))
		return "the threshold between the classes is not a probability";
	if (!gpf_are_utf8(outputs->class_labels, outputs->n_classes))
		return "a class label is not UTF-8";
	return NULL;
}

static const char *
bare_fault(const GpfOutputs *outputs)
{
	const char *fault = link_fault(outputs);

	return fault != NULL ? fault : classes_fault(outputs);
}

static bool
changes_nothing(const GpfOutputs *outputs)
{
	for (uint32_t k = 0; k < outputs->n_sums; k++)
		if (outputs->divisors[k] != 1 || outputs->base[k] != 0)
			return false;
	return outputs->link == GPF_LINK_IDENTITY && outputs->scale == 1;
}

static const char *
members_fault(const GpfOutputs *outputs)
{
	uint64_t n_sums = 0;

	for (uint32_t i = 0; i < outputs->steps->n_members; i++)
	{
		const char *fault = bare_fault(&outputs->steps->members[i]);

		if (fault != NULL)
			return fault;
		n_sums += outputs->steps->members[i].n_sums;
	}
	if (n_sums != outputs->n_sums)
		return "the members' sums are not as many as declared";
	return changes_nothing(outputs) ? NULL : "a model with steps has a link too";
}

static bool
are_below(const GpfPositions *positions, uint32_t limit)
{
	for (uint32_t i = 0; i < positions->count; i++)
		if (positions->items[i] >= limit)
			return false;
	return true;
}

static bool
are_finite(const double *numbers, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (!isfinite(numbers[i]))
			return false;
	return true;
}

static bool
is_valid_curve(const double *points, uint32_t count)
{
	for (uint32_t i = 1; i < count / 2; i++)
		if (points[i - 1] > points[i])
			return false;
	return count > 0 && count % 2 == 0 && are_finite(points, count);
}

static bool
has_valid_parameters(const GpfStep *step)
{
	const double *parameters = step->parameters;
	uint32_t count = step->n_parameters;

	switch (step->kind)
	{
		case GPF_STEP_LINEAR:
			return count == (uint64_t) step->operands.count + 2 && are_finite(parameters, count) &&
				   parameters[count - 1] != 0;
		case GPF_STEP_POWER:
		case GPF_STEP_ABOVE:
		case GPF_STEP_AT_LEAST:
			return count == 1 && !isnan(parameters[0]);
		case GPF_STEP_CLIP:
			return count == 2 && parameters[0] <= parameters[1];
		case GPF_STEP_CURVE:
			return is_valid_curve(parameters, count);
		default:
			return count == 0;
	}
}

const char *
gpf_step_fault(const GpfSteps *steps, const GpfStep *step, uint32_t n_numbers)
{
	if (step->kind > GPF_STEP_CURVE || (step->kind < GPF_STEP_LINEAR && step->operands.count > 0))
		return "a step is of no known kind";
	if (step->member >= steps->n_members)
		return "a step reads a member that does not exist";
	if (!are_below(&step->operands, n_numbers))
		return "a step reads a number that no earlier step has made";
	if (!has_valid_parameters(step))
		return "a step's parameters are not finite, or are out of order or range";

	uint32_t n_results = gpf_step_result_count(steps, step);

	if (n_results == 0)
		return "a step has nothing to read, or asks for the classes of a member that has none";
	return n_results > GPF_MAX_STEP_NUMBERS - n_numbers ? "the steps make too many numbers" : NULL;
}

static bool
all_hold(const bool *facts, const GpfPositions *positions)
{
	for (uint32_t i = 0; i < positions->count; i++)
		if (!facts[positions->items[i]])
			return false;
	return true;
}

static const char *
results_fault(const GpfOutputs *outputs, uint32_t n_numbers)
{
	const GpfPositions *results = outputs->steps->results;
	uint32_t n_outputs = results[GPF_RESULT_OUTPUTS].count;
	uint32_t n_margins = results[GPF_RESULT_MARGINS].count;

	for (int result = 0; result < GPF_RESULT_LAST_OUTPUT; result++)
		if (!are_below(&results[result], n_numbers))
			return "an output, decision or margin is a number that no step has made";
	if (n_outputs == 0 || n_outputs > GPF_MAX_SUMS)
		return "the number of outputs is out of range";
	if (results[GPF_RESULT_DECISION].count != outputs->n_classes ||
		(outputs->n_classes > 0 && n_outputs != outputs->n_classes))
		return "the outputs or the decision are not one for each class";
	if (n_margins > 0 && n_margins != gpf_output_count(outputs))
		return "the number of margins does not fit the number of outputs";
	return NULL;
}

static const char *
steps_fault(const GpfOutputs *outputs)
{
	const GpfSteps *steps = outputs->steps;
	bool is_linear[GPF_MAX_STEP_NUMBERS] = {0}; /* in the members' margins */
	uint32_t n_numbers = 0;

	for (uint32_t i = 0; i < steps->n_steps; i++)
	{
		const GpfStep *step = &steps->steps[i];
		const char *fault = gpf_step_fault(steps, step, n_numbers);

		if (fault != NULL)
			return fault;

		bool linear = step->kind == GPF_STEP_MARGIN ||
					  (step->kind == GPF_STEP_LINEAR && all_hold(is_linear, &step->operands));

		for (uint32_t k = gpf_step_result_count(steps, step); k > 0; k--)
			is_linear[n_numbers++] = linear;
	}

	const char *fault = results_fault(outputs, n_numbers);

	if (fault == NULL && !all_hold(is_linear, &steps->results[GPF_RESULT_MARGINS]))
		return "a margin is not linear in the members' margins";
	return fault;
}

const char *
gpf_outputs_fault(const GpfOutputs *outputs)
{
	const char *fault = bare_fault(outputs);

	if (fault == NULL && outputs->steps != NULL)
		fault = members_fault(outputs);
	if (fault == NULL && outputs->steps != NULL)
		fault = steps_fault(outputs);
	return fault;
}
