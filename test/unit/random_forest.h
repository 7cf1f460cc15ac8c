/*
 * Seeded random forests, and rows chosen to catch an engine out.
 */
#ifndef GPF_RANDOM_FOREST_H
#define GPF_RANDOM_FOREST_H

#include "forest/forest.h"
#include "model/inputs.h"

typedef enum GpfTreeShape
{
	GPF_BUSHY,	  /* splits random leaves */
	GPF_COMPLETE, /* fills each level before the next */
	GPF_LOPSIDED, /* one path goes to the full depth; short branches come off it */
	GPF_SYMMETRIC /* complete, with one split for each level */
} GpfTreeShape;

/* A field left zero asks for nothing special. Shares are from 0 to 1. */
typedef struct GpfForestRecipe
{
	const char *name;
	uint32_t n_features;
	uint32_t n_trees;
	uint32_t n_sums; /* 0 means 1 */
	GpfLeafKind leaf_kind;
	bool random_sums; /* trees feed sums at random and leave some with none; otherwise in turn */

	GpfTreeShape shape;
	uint32_t depth;	   /* no tree is deeper */
	uint32_t n_leaves; /* no tree has more; 0 means as many as the depth allows */
	bool varied_sizes; /* each tree has a random smaller depth, down to a single leaf */

	uint32_t n_thresholds;	/* how many a feature chooses among; 0 means a new one for each split */
	double odd_thresholds;	/* share that are infinite, zero, denormal or past float32's range */
	double categorical;		/* share of features that are split by sets, mostly */
	uint32_t n_categories;	/* codes in sets are below this; 0 means 40 */
	double zero_is_missing; /* share of numeric splits */

	bool covers;		/* an inner node's is the sum of its children's */
	double zero_covers; /* share of leaves */
} GpfForestRecipe;

/* Forests of every kind that the engines treat differently. */
extern const GpfForestRecipe gpf_forest_recipes[];
extern const size_t gpf_n_forest_recipes;

/* Aborts if the builder refuses it. Free it with gpf_forest_free(). */
GpfForest *gpf_random_forest(const GpfForestRecipe *recipe, uint64_t seed);

/*
 * Rows that sit on and beside the forest's thresholds, with category codes in and out of range,
 * NaN, infinities, signed zeros and denormals. Some follow one tree's longest path, and some long
 * runs have no NaN. The values are from malloc(): free them with gpf_free_random_rows().
 */
GpfRows gpf_random_rows(const GpfForest *forest, GpfRowType type, uint32_t count, uint64_t seed);
void gpf_free_random_rows(GpfRows *rows);

#endif
