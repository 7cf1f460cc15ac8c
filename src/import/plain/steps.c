/*
 * Reads a plain file's steps, which turn its members' results into the model's.
 */
#include "model/steps.h"

#include <inttypes.h>
#include <math.h>

#include "import/plain/plain.h"
#include "model/validate.h"

/* In the order of GpfStepKind. */
static const char *const step_names[] = {
	"margin", "output",	 "probability", "class", "linear", "softmax", "normalize",
	"vote",	  "sigmoid", "exp",			"expm1", "log",	   "log1p",	  "normal_cdf",
	"power",  "above",	 "at_least",	"clip",	 "curve",  NULL,
};

/* An index that is out of range stays so, for validation to refuse. */
static uint32_t
as_index(int64_t index)
{
	return index >= 0 && index < UINT32_MAX ? (uint32_t) index : UINT32_MAX;
}

static GpfPositions
read_positions(GpfImport *import, GpfArena *arena, const GpfJson *array)
{
	GpfPositions positions = {.count = (uint32_t) gpf_count(array)};

	if (positions.count == 0)
		return positions;

	const int64_t *items = gpf_ints(&import->tree_scratch, array, positions.count);

	positions.items = GPF_NEW(arena, uint32_t, positions.count);
	for (uint32_t i = 0; i < positions.count; i++)
		positions.items[i] = as_index(items[i]);
	return positions;
}

static double *
new_parameters(GpfArena *arena, GpfStep *step, size_t count)
{
	step->n_parameters = (uint32_t) count;
	return step->parameters = GPF_NEW(arena, double, count);
}

static void
read_parameters(GpfArena *arena, const GpfJson *entry, GpfStep *step)
{
	size_t count = step->operands.count;

	switch (step->kind)
	{
		case GPF_STEP_LINEAR:
			gpf_read_doubles(gpf_get(entry, "weights"), count,
							 new_parameters(arena, step, count + 2));
			step->parameters[count] = gpf_plain_number(entry, "constant", 0);
			step->parameters[count + 1] = gpf_plain_number(entry, "divisor", 1);
			break;
		case GPF_STEP_POWER:
			*new_parameters(arena, step, 1) = gpf_double(gpf_get(entry, "exponent"));
			break;
		case GPF_STEP_ABOVE:
		case GPF_STEP_AT_LEAST:
			*new_parameters(arena, step, 1) = gpf_double(gpf_get(entry, "threshold"));
			break;
		case GPF_STEP_CLIP:
			*new_parameters(arena, step, 2) = gpf_plain_number(entry, "minimum", -INFINITY);
			step->parameters[1] = gpf_plain_number(entry, "maximum", INFINITY);
			break;
		case GPF_STEP_CURVE:
			count = gpf_count(gpf_get(entry, "x"));
			gpf_read_doubles(gpf_get(entry, "x"), count, new_parameters(arena, step, 2 * count));
			gpf_read_doubles(gpf_get(entry, "y"), count, step->parameters + count);
			break;
		default:
			break;
	}
}

static GpfStep
read_step(GpfImport *import, GpfArena *arena, const GpfJson *entry)
{
	GpfStep step = {.kind = gpf_choice(gpf_get(entry, "step"), step_names)};

	if (step.kind < GPF_STEP_LINEAR)
		step.member = as_index(gpf_int(gpf_get(entry, "member")));
	else
		step.operands = read_positions(import, arena, gpf_get(entry, "of"));
	read_parameters(arena, entry, &step);
	return step;
}

/* Returns how many numbers the step appends. */
static uint32_t
check_step(const GpfSteps *steps, uint32_t index, uint32_t n_numbers, const GpfJson *stated)
{
	const char *fault = gpf_step_fault(steps, &steps->steps[index], n_numbers);

	if (fault != NULL)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN, "step %u is not valid: %s", index, fault);

	uint32_t count = gpf_step_result_count(steps, &steps->steps[index]);

	if (stated != NULL && gpf_int(stated) != count)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN,
				 "step %u appends %u numbers, but its \"count\" is %" PRId64, index, count,
				 gpf_int(stated));
	return count;
}

void
gpf_plain_read_steps(GpfImport *import, GpfHead *head)
{
	const GpfJson *document = import->document;
	const GpfJson *list = gpf_get(document, "steps");
	const GpfJson *decision = gpf_find(document, "decision");
	GpfSteps *steps = head->outputs.steps;
	GpfPositions *results = steps->results;
	uint32_t n_numbers = 0;

	if (gpf_count(list) > GPF_MAX_STEP_NUMBERS)
		gpf_fail(GPF_TOO_LARGE, "Combine fewer models.",
				 "the model has more than %d steps, which is the limit", GPF_MAX_STEP_NUMBERS);

	const GpfJson *entries = gpf_items(import->scratch, list);

	steps->n_steps = (uint32_t) gpf_count(list);
	steps->steps = GPF_NEW(&head->arena, GpfStep, steps->n_steps);
	for (uint32_t i = 0; i < steps->n_steps; i++)
	{
		steps->steps[i] = read_step(import, &head->arena, &entries[i]);
		n_numbers += check_step(steps, i, n_numbers, gpf_find(&entries[i], "count"));
	}

	head->outputs.task = gpf_plain_task(document);
	results[GPF_RESULT_OUTPUTS] =
		read_positions(import, &head->arena, gpf_get(document, "outputs"));
	results[GPF_RESULT_MARGINS] =
		read_positions(import, &head->arena, gpf_find(document, "margins"));
	results[GPF_RESULT_DECISION] = read_positions(import, &head->arena, decision);
	if (decision == NULL && gpf_class_count(&head->outputs) > 0)
		results[GPF_RESULT_DECISION] = results[GPF_RESULT_OUTPUTS];
}
