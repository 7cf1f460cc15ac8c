/*
 * From a user's features to the row that engines read.
 */
#ifndef GPF_INPUTS_H
#define GPF_INPUTS_H

#include "forest/forest.h"

/* The value is the size of one column. A model with float32_input only ever gets GPF_FLOAT32. */
typedef enum GpfRowType
{
	GPF_FLOAT32 = 4,
	GPF_FLOAT64 = 8
} GpfRowType;

/* Rows of head.n_columns values each, one after another. NaN is missing. */
typedef struct GpfRows
{
	const void *values;
	GpfRowType type;
	uint32_t count;
} GpfRows;

/* Whether columns are just the features, so that they can be copied without gpf_encode_row(). */
bool gpf_columns_are_features(const GpfHead *head);

/*
 * Writes the columns for one row, applying the head's rounding and missing value. A GPF_NAMED
 * feature is given as its code, and a GPF_HASHED one as its hash. May change `features`.
 */
void gpf_encode_row(const GpfHead *head, double *features, GpfRowType type, void *columns);

/* Fills in what gpf_category_code() and gpf_encode_row() search, for a valid head. May jump. */
void gpf_index_head(GpfHead *head);

/* The code of a GPF_NAMED feature's category, or -1 if it has none of that name. */
int64_t gpf_category_code(const GpfFeature *feature, const char *name, size_t length);

/* What a GPF_HASHED feature holds for a category name. */
uint32_t gpf_category_hash(const char *name, size_t length);

/*
 * Sets *features to those that a derived column is credited to, ascending and distinct, and returns
 * how many there are: at least one. As in CatBoost, a statistic of categories is credited to those
 * categories alone, not to the yes-or-no tests of other features that may refine it.
 */
uint32_t gpf_column_sources(const GpfHead *head, uint32_t column, const uint32_t **features);

#endif
