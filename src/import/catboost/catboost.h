/*
 * What the parts of the CatBoost reader share.
 */
#ifndef GPF_CATBOOST_H
#define GPF_CATBOOST_H

#include "import/reader.h"

/* The features of one kind, numeric or categorical. CatBoost numbers each kind from 0. */
typedef struct GpfCatBoostKind
{
	size_t count;
	const GpfJson **entries;
	int64_t *indexes;	/* those numbers, in order; a dropped feature leaves a gap */
	uint32_t *features; /* each one's place among all the features */
} GpfCatBoostKind;

typedef struct GpfCatBoostFeatures
{
	GpfCatBoostKind numeric;
	GpfCatBoostKind categorical;
} GpfCatBoostFeatures;

/* How many features the model takes. */
size_t gpf_catboost_count_features(GpfImport *import, const GpfJson *info);

/* Describes them in the forest, which has been begun with that many. */
GpfCatBoostFeatures gpf_catboost_read_features(GpfImport *import, const GpfJson *info);

/* Whether NaN is above all of a numeric feature's borders; otherwise it is below them all. */
bool gpf_catboost_missing_is_greater(const GpfJson *feature);

/* A hash as a GPF_HASHED feature holds it. The file has it signed. */
double gpf_catboost_hash(int64_t hash);

/*
 * CatBoost keeps a table for each target and way of cutting it, but its JSON gives them all one
 * identifier and writes only one. This refuses a model that may have had several.
 */
void gpf_catboost_check_target_tables(GpfImport *import);

bool gpf_catboost_ctrs_use_target(GpfImport *import, const GpfJson *ctrs);

/* Adds a derived column for each entry of `ctrs`, and returns those columns. */
uint32_t *gpf_catboost_add_ctrs(GpfImport *import, const GpfCatBoostFeatures *features,
								const GpfJson *ctrs);

/*
 * Begins the forest, with its task, link, classes, scale and bias, for leaves that hold `width`
 * values. Returns the sum that each of those feeds.
 */
uint32_t *gpf_catboost_begin(GpfImport *import, size_t n_features, size_t width);

#endif
