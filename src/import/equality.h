/*
 * Tests of exact equality, which the Forest makes through lookup columns (forest/derived.h). A
 * reader notes every value that its trees compare with, adds the columns, and only then the trees.
 */
#ifndef GPF_EQUALITY_H
#define GPF_EQUALITY_H

#include "forest/builder.h"

/* Starts as {.builder = builder}. */
typedef struct GpfExactTests
{
	GpfBuilder *builder;
	struct GpfExactValue *noted;
	size_t n_noted;
	size_t noted_room;
	uint32_t *column_of; /* for each feature; 0 if it has no lookup */
	uint32_t *members;
	size_t member_room;
} GpfExactTests;

/* The forest must have been begun. */
void gpf_exact_note(GpfExactTests *tests, int64_t feature, double value);

/* Must come before any other derived column. */
void gpf_exact_add_columns(GpfExactTests *tests);

/* Makes the split a test for any of no values yet. */
void gpf_exact_begin_split(GpfExactTests *tests, int64_t feature, GpfSourceNode *node);

/* Adds a value that was noted for the split's feature. NaN equals nothing, and adds nothing. */
void gpf_exact_add_member(GpfExactTests *tests, double value, GpfSourceNode *node);

/* The head's derived columns, which start empty. */
struct GpfDerived *gpf_derived_of(GpfHead *head);

#endif
