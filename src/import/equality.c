/*
 * Gathers the values that a model tests for equality into one lookup column a feature.
 */
#include "import/equality.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "import/reader.h"
#include "model/derived.h"

typedef struct GpfExactValue
{
	uint32_t feature;
	double value;
} Noted;

static GpfHead *
head_of(const GpfExactTests *tests)
{
	return &gpf_builder_forest(tests->builder)->head;
}

static uint32_t
checked_feature(const GpfHead *head, int64_t feature)
{
	if (feature < 0 || feature >= head->inputs.n_features)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "a split uses feature %" PRId64 ", but the model has %u features", feature,
				 head->inputs.n_features);
	return (uint32_t) feature;
}

GpfDerived *
gpf_derived_of(GpfHead *head)
{
	if (head->inputs.derived == NULL)
		head->inputs.derived = GPF_NEW(&head->arena, GpfDerived, 1);
	return head->inputs.derived;
}

void
gpf_exact_note(GpfExactTests *tests, int64_t feature, double value)
{
	/* Adding zero turns -0.0 into the 0.0 that it equals. */
	Noted noted = {checked_feature(head_of(tests), feature), value + 0.0};

	if (isnan(value))
		return;
	tests->noted = gpf_grow(gpf_builder_scratch(tests->builder), tests->noted, &tests->noted_room,
							tests->n_noted + 1, sizeof(Noted));
	tests->noted[tests->n_noted++] = noted;
}

static int
compare_noted(const void *a, const void *b)
{
	const Noted *first = a;
	const Noted *second = b;

	if (first->feature != second->feature)
		return first->feature < second->feature ? -1 : 1;
	return (first->value > second->value) - (first->value < second->value);
}

/* From one feature's values, which are sorted. */
static GpfLookup
make_lookup(GpfArena *arena, const Noted *noted, size_t count)
{
	double *values = GPF_NEW(arena, double, count);
	size_t n_values = 0;

	for (size_t i = 0; i < count; i++)
		if (i == 0 || noted[i].value != noted[i - 1].value)
			values[n_values++] = noted[i].value;
	if (n_values > GPF_MAX_LOOKUP_VALUES)
		gpf_fail(GPF_TOO_LARGE, "Train with fewer categories.",
				 "the model compares a feature with more than %u values, which is the limit",
				 GPF_MAX_LOOKUP_VALUES);
	return (GpfLookup){
		.feature = noted->feature,
		.n_values = (uint32_t) n_values,
		.values = gpf_resize(arena, values, n_values, sizeof(*values)),
	};
}

void
gpf_exact_add_columns(GpfExactTests *tests)
{
	GpfHead *head = head_of(tests);
	size_t room = 0;

	tests->column_of =
		GPF_NEW(gpf_builder_scratch(tests->builder), uint32_t, head->inputs.n_features);
	if (tests->n_noted == 0)
		return;
	qsort(tests->noted, tests->n_noted, sizeof(Noted), compare_noted);

	GpfDerived *derived = gpf_derived_of(head);

	for (size_t start = 0, end = 0; start < tests->n_noted; start = end)
	{
		const Noted *first = &tests->noted[start];

		while (end < tests->n_noted && tests->noted[end].feature == first->feature)
			end++;
		derived->lookups = gpf_grow(&head->arena, derived->lookups, &room, derived->n_lookups + 1,
									sizeof(GpfLookup));
		derived->lookups[derived->n_lookups++] = make_lookup(&head->arena, first, end - start);
		tests->column_of[first->feature] = head->inputs.n_columns++;
	}
}

void
gpf_exact_begin_split(GpfExactTests *tests, int64_t feature, GpfSourceNode *node)
{
	uint32_t column = tests->column_of[checked_feature(head_of(tests), feature)];

	/* With no values to equal, the set stays empty, and the feature's own column will do. */
	node->column = column != 0 ? column : feature;
	node->comparison = GPF_MEMBER;
	node->n_members = 0;
}

void
gpf_exact_add_member(GpfExactTests *tests, double value, GpfSourceNode *node)
{
	const GpfHead *head = head_of(tests);

	if (isnan(value))
		return;

	const GpfLookup *lookup =
		&head->inputs.derived->lookups[node->column - head->inputs.n_features];

	tests->members = gpf_grow(gpf_builder_scratch(tests->builder), tests->members,
							  &tests->member_room, node->n_members + 1, sizeof(uint32_t));
	tests->members[node->n_members++] = (uint32_t) gpf_lookup_code(lookup, value);
	node->members = tests->members;
}
