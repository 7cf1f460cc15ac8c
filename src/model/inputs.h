/*
 * A model's inputs: how a user's features become the row of columns that engines read.
 *
 * The values of the enums here are stored. Add to them; never renumber them.
 */
#ifndef GPF_INPUTS_H
#define GPF_INPUTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GPF_MAX_COLUMNS 1000000

typedef enum GpfFeatureKind
{
	GPF_NUMERIC,
	GPF_CODED, /* categories that the model knows only by their codes */
	GPF_NAMED, /* categories with names; a name's code is its position */
	GPF_HASHED /* categories that the model knows by gpf_category_hash() of their names */
} GpfFeatureKind;

/* The bits of GpfFeature.rules. */
#define GPF_REFUSES_MISSING 1u /* a missing value is an error */
#define GPF_FILLS_MISSING 2u   /* hashed: a missing value is not the error that it otherwise is */
#define GPF_HAS_LIMITS 4u	   /* numeric or coded: a value beyond minimum or maximum is an error */
#define GPF_OTHER_CODE 8u	   /* named: an unknown name has the code n_categories */
#define GPF_OTHER_HASH 16u	   /* with GPF_OTHER_CODE: and the name's hash is added to that */
#define GPF_ANY_SPELLING 32u   /* training may have spelled a value otherwise: 2 as "2.0" */
#define GPF_SPLITS_DECIMALS 64u /* numeric or coded: see forest/decimals.h */
#define GPF_HAS_GAP 128u		/* numeric or coded: see GpfGap */

/*
 * Numbers that the trees see as missing, because a pipeline makes them so. A value that is itself
 * missing may have to go elsewhere, so they see it as `fill`. Derived columns know nothing of this.
 */
typedef struct GpfGap
{
	double least;
	double most;
	double fill; /* NaN if it stays missing */
} GpfGap;

typedef struct GpfFeature
{
	const char *name; /* NULL if the model does not name its features */
	GpfFeatureKind kind;
	bool numeric_names; /* the category names are numbers, in decimal */
	uint32_t n_categories;
	const char **categories;
	uint32_t *sorted_categories; /* codes in the byte order of their names; not stored */
	uint32_t rules;
	double minimum; /* both 0 unless GPF_HAS_LIMITS */
	double maximum;
	GpfGap gap; /* only under GPF_HAS_GAP */
} GpfFeature;

/* What a number in an array means for a feature that has numeric_names. */
typedef enum GpfArrayCategories
{
	GPF_ARRAYS_UNDECLARED, /* a code, with a warning */
	GPF_ARRAYS_HOLD_CODES,
	GPF_ARRAYS_HOLD_NAMES
} GpfArrayCategories;

typedef struct GpfInputs
{
	uint32_t n_features;
	GpfFeature *features;
	bool float32_input;		 /* features are rounded to float32 before anything else */
	double missing_value;	 /* also means missing; NaN if there is none */
	bool unknown_is_missing; /* an unknown category name; otherwise it is an error */
	GpfArrayCategories array_categories;
	uint32_t n_columns;			/* n_features, plus the derived columns */
	struct GpfDerived *derived; /* see derived.h; NULL if there are none */
} GpfInputs;

/* Whether a number in an array is a category's name, rather than its code or a plain value. */
static inline bool
gpf_arrays_hold_names(const GpfInputs *inputs, const GpfFeature *feature)
{
	return feature->kind == GPF_HASHED ||
		   (feature->numeric_names && inputs->array_categories == GPF_ARRAYS_HOLD_NAMES);
}

/* The value is the size of one column. A model with float32_input only ever gets GPF_FLOAT32. */
typedef enum GpfRowType
{
	GPF_FLOAT32 = 4,
	GPF_FLOAT64 = 8
} GpfRowType;

/* No float lies above the result and at or below x, so floats compare the same with both. */
float gpf_round_down(double x);

/* Rows of n_columns values each, one after another. NaN is missing. */
typedef struct GpfRows
{
	const void *values;
	GpfRowType type;
	uint32_t count;
} GpfRows;

static inline size_t
gpf_row_bytes(const GpfInputs *inputs, GpfRowType type)
{
	return (size_t) inputs->n_columns * type;
}

/*
 * Whether two models make the same columns of the same features. It compares all that is stored, so
 * no field can be overlooked. Never jumps: it says false if memory runs out.
 */
bool gpf_inputs_equal(const GpfInputs *a, const GpfInputs *b);

static inline bool
gpf_refuses_missing(const GpfFeature *feature)
{
	return (feature->rules & GPF_REFUSES_MISSING) ||
		   (feature->kind == GPF_HASHED && !(feature->rules & GPF_FILLS_MISSING));
}

/* Whether a number, code or hash may be given to gpf_encode_row(). NaN is missing. */
static inline bool
gpf_feature_accepts(const GpfFeature *feature, double x)
{
	if (x != x)
		return !gpf_refuses_missing(feature);
	return !(feature->rules & GPF_HAS_LIMITS) || (x >= feature->minimum && x <= feature->maximum);
}

/* Whether columns are just the features, so that they can be copied without gpf_encode_row(). */
bool gpf_columns_are_features(const GpfInputs *inputs);

/*
 * Writes the columns for one row, applying the model's rounding, missing value and gaps. A
 * GPF_NAMED feature is given as its code, and a GPF_HASHED one as its hash. May change `features`.
 */
void gpf_encode_row(const GpfInputs *inputs, double *features, GpfRowType type, void *columns);

/*
 * The same for `count` rows, whose features follow one another. Category statistics cost several
 * times less in calls of 256 rows or more.
 */
void gpf_encode_rows(const GpfInputs *inputs, double *features, uint32_t count, GpfRowType type,
					 void *rows);

/* Fills in what gpf_category_code() and gpf_encode_row() search, for valid inputs. May jump. */
void gpf_index_inputs(GpfInputs *inputs, GpfArena *arena);

/* The code of a GPF_NAMED feature's category, or -1 if it has none of that name. */
int64_t gpf_category_code(const GpfFeature *feature, const char *name, size_t length);

/* What a GPF_HASHED feature holds for a category name. */
uint32_t gpf_category_hash(const char *name, size_t length);

/*
 * Sets *features to those that a derived column is credited to, ascending and distinct, and returns
 * how many there are: at least one. As in CatBoost, a statistic of categories is credited to those
 * categories alone, not to the yes-or-no tests of other features that may refine it.
 */
uint32_t gpf_column_sources(const GpfInputs *inputs, uint32_t column, const uint32_t **features);

#ifdef __cplusplus
}
#endif

#endif
