/*
 * Derived columns: tests that no split can express, worked out once a row on the CPU so that the
 * engines need not know of them. After the features come the lookups' columns, then the tables'.
 */
#ifndef GPF_DERIVED_H
#define GPF_DERIVED_H

#include "model/inputs.h"

/* So that every code is exact in float32. */
#define GPF_MAX_LOOKUP_VALUES (1u << 24)

/*
 * One column: the position of a feature's exact value in a list, or -1 if it is not there. NaN
 * stays NaN. A categorical split on it tests for equality, where one on the feature would truncate.
 */
typedef struct GpfLookup
{
	uint32_t feature;
	uint32_t n_values;
	double *values; /* ascending */
} GpfLookup;

/* What a feature x adds to a key. These numbers are stored. */
typedef enum GpfKeyPartKind
{
	GPF_PART_HASH,				/* x, a category's hash, sign-extended */
	GPF_PART_EQUAL,				/* x == value */
	GPF_PART_GREATER,			/* x > value */
	GPF_PART_GREATER_OR_MISSING /* x > value, or x is NaN */
} GpfKeyPartKind;

typedef struct GpfKeyPart
{
	GpfKeyPartKind kind;
	uint32_t feature;
	double value;
} GpfKeyPart;

/*
 * Several columns, found by a key that is mixed from some features: CatBoost's statistics of
 * categories and their combinations. A missing category is one that the table has never seen.
 */
typedef struct GpfTable
{
	uint32_t n_parts;
	GpfKeyPart *parts;
	uint32_t n_keys;
	uint64_t *keys; /* ascending */
	uint32_t n_columns;
	float *values; /* n_columns for each key, then n_columns for any other key */

	/* Not stored. */
	uint32_t first_column;
	uint32_t n_sources;
	uint32_t *sources; /* see gpf_column_sources() */
} GpfTable;

typedef struct GpfDerived
{
	uint32_t n_lookups;
	GpfLookup *lookups;
	uint32_t n_tables;
	GpfTable *tables;
} GpfDerived;

/* The position of a value in a lookup's list, or -1. */
int64_t gpf_lookup_code(const GpfLookup *lookup, double value);

/* Fills in the tables' fields that are not stored. May jump. */
void gpf_index_derived(GpfInputs *inputs, GpfArena *arena);

/* Writes a row's derived columns, given its features after rounding. */
void gpf_derive_columns(const GpfInputs *inputs, const double *features, GpfRowType type,
						void *columns);

static inline void
gpf_set_column(void *columns, GpfRowType type, uint32_t column, double value)
{
	if (type == GPF_FLOAT32)
		((float *) columns)[column] = (float) value;
	else
		((double *) columns)[column] = value;
}

#endif
