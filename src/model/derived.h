/*
 * Derived columns: tests that no split can express, worked out once a row so that the
 * engines need not know of them. After the features come the lookups' columns, then the tables',
 * then the bins'.
 */
#ifndef GPF_DERIVED_H
#define GPF_DERIVED_H

#include "base/clones.h"
#include "model/inputs.h"

/* So that every code, and every bin's number, is exact in float32. */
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

/*
 * A feature's values, cut into intervals. A value is in the interval of the first edge that it does
 * not exceed, or else in the last, which is number n_edges.
 */
typedef struct GpfIntervals
{
	uint32_t feature;
	uint32_t n_edges;
	double *edges; /* ascending */
} GpfIntervals;

/* What a pipeline makes of a feature before a table's key is mixed from it. */
typedef struct GpfMap
{
	GpfIntervals intervals;
	double *values; /* one for each interval */
	double if_missing;
	bool hashes_other; /* the last interval gives the name's own hash, x - n_categories */
} GpfMap;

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
	uint32_t feature; /* or n_features + m, for what map m makes of its feature */
	double value;
} GpfKeyPart;

/* What a part adds to a row's key, or to the number of its cell in a grid: its value, weighted. */
typedef struct GpfTerm
{
	uint64_t weight;
	const struct GpfTable *numbering; /* in a grid, a category's value is its position in this */
} GpfTerm;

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
	GpfTerm *terms;	   /* one for each part */

	/* n_columns values for each combination of the parts (keys.c), or NULL to use the directory. */
	float *grid;

	/* Entry key >> directory_shift is a position no later than the key's, and before the last. */
	uint32_t *directory;
	uint32_t directory_shift;
} GpfTable;

typedef struct GpfDerived
{
	uint32_t n_lookups;
	GpfLookup *lookups;
	uint32_t n_tables;
	GpfTable *tables;
	uint32_t n_maps;
	GpfMap *maps;
	uint32_t n_bins;
	GpfIntervals *bins; /* one column each: the number of the value's interval. NaN stays NaN. */
} GpfDerived;

/*
 * The next two searches halve without a branch, since which half holds a row's value is
 * unpredictable. The compiler would make one of a conditional expression.
 */
GPF_ALSO_FOR_GPU size_t
gpf_if_true(bool condition, size_t number)
{
	return -(size_t) condition & number;
}

/* The position of a value in a lookup's list, or -1. */
GPF_ALSO_FOR_GPU int64_t
gpf_lookup_code(const GpfLookup *lookup, double value)
{
	size_t at = 0;

	if (lookup->n_values == 0)
		return -1;
	for (size_t n = lookup->n_values; n > 1; n -= n / 2)
		at += gpf_if_true(lookup->values[at + n / 2] <= value, n / 2);
	return (int64_t) gpf_if_true(lookup->values[at] == value, at + 1) - 1;
}

/* The interval of a value that is not NaN. */
GPF_ALSO_FOR_GPU uint32_t
gpf_interval_of(const GpfIntervals *intervals, double value)
{
	size_t at = 0;

	for (size_t n = intervals->n_edges + 1; n > 1; n -= n / 2)
		at += gpf_if_true(intervals->edges[at + n / 2 - 1] < value, n / 2);
	return (uint32_t) at;
}

/* The map that a part of a key reads, or NULL if it reads a feature directly. */
const GpfMap *gpf_part_map(const GpfInputs *inputs, const GpfKeyPart *part);

/* What a map makes of one row's features. */
double gpf_apply_map(const GpfInputs *inputs, const GpfMap *map, const double *features);

/* The bins that a column numbers, or NULL if it is of another kind. */
const GpfIntervals *gpf_column_bins(const GpfInputs *inputs, uint32_t column);

/* Fills in the tables' fields that are not stored. May jump. */
void gpf_index_derived(GpfInputs *inputs, GpfArena *arena);

/* Writes the derived columns of `count` rows, given their features after rounding. */
void gpf_derive_columns(const GpfInputs *inputs, const double *features, uint32_t count,
						GpfRowType type, void *rows);

GPF_ALSO_FOR_GPU void
gpf_set_column(void *columns, GpfRowType type, uint32_t column, double value)
{
	if (type == GPF_FLOAT32)
		((float *) columns)[column] = (float) value;
	else
		((double *) columns)[column] = value;
}

#endif
