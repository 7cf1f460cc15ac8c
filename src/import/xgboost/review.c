/*
 * What an XGBoost file leaves out about how its features were given in training. Such a model
 * loads, but can score otherwise than its author saw, so the user is told.
 */
#include <math.h>
#include <stdio.h>

#include "import/xgboost/xgboost.h"

/* Where XGBoost cuts a column whose only value is 1: just outside 0 to 2, or at minus infinity. */
static bool
is_outside_lone_one(float threshold)
{
	return (threshold < 0 && threshold > -2e-5f) || (threshold > 2 && threshold < 2 + 2e-5f) ||
		   threshold == -INFINITY;
}

GpfXgboostTest
gpf_xgboost_classify_split(float threshold, bool missing_goes_left)
{
	bool parts_zero_from_missing = (0 < threshold) != missing_goes_left;

	return parts_zero_from_missing && is_outside_lone_one(threshold) ? GPF_XGBOOST_TESTS_PRESENCE
																	 : GPF_XGBOOST_TESTS_VALUE;
}

/* How a notice names the first of some features. */
static const char *
describe(GpfImport *import, const GpfInputs *inputs, uint32_t first, uint32_t count)
{
	enum
	{
		ROOM = 160
	};
	char *text = GPF_NEW(import->scratch, char, ROOM);
	const char *name = inputs->features[first].name;
	int length = name != NULL ? snprintf(text, ROOM, "feature \"%.100s\"", name)
							  : snprintf(text, ROOM, "feature %u", first + 1);

	if (count > 1)
		(void) snprintf(text + length, ROOM - length, " (and %u more)", count - 1);
	return text;
}

void
gpf_xgboost_review_sparsity(GpfImport *import, const GpfInputs *inputs, const uint8_t *tests)
{
	uint32_t first = 0;
	uint32_t count = 0;

	if (import->options->has_missing_value || !isnan(inputs->missing_value))
		return;
	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		if (tests[i] == GPF_XGBOOST_TESTS_PRESENCE && count++ == 0)
			first = i;
	}
	if (count > 0)
		gpf_notice(import,
				   "If it was, load it with missing => 0. If not, missing => 'NaN' says so.",
				   "the model may have been trained on a sparse matrix, whose zeros are missing to "
				   "XGBoost: its trees ask only whether %s is present, and a zero would count as "
				   "present",
				   describe(import, inputs, first, count));
}

void
gpf_xgboost_review_codes(GpfImport *import, const GpfInputs *inputs)
{
	uint32_t first = 0;
	uint32_t count = 0;

	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		if (inputs->features[i].kind == GPF_CODED && count++ == 0)
			first = i;
	}
	if (count > 0)
		gpf_notice(
			import,
			"Pass each category's position from 0: cat.codes in pandas, or as.integer(f) - 1 "
			"for a factor in R. XGBoost keeps names from 3.1, for a data frame in Python, "
			"but loses them when a model is sliced or trained with save_best.",
			"the file has no category names, so categorical %s takes codes, even if its "
			"categories are numbers",
			describe(import, inputs, first, count));
}
