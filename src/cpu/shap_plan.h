/*
 * A forest laid out for contributions, on either device. shap_walk.h explains the method.
 */
#ifndef GPF_CPU_SHAP_PLAN_H
#define GPF_CPU_SHAP_PLAN_H

#include "forest/work.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One pass over a tree evaluates this many quadrature points. */
#define GPF_SHAP_POINTS 4

typedef struct GpfShapPass
{
	double points[GPF_SHAP_POINTS];
	double weights[GPF_SHAP_POINTS];
} GpfShapPass;

typedef union GpfShapLeaf
{
	double value;
	uint64_t vector; /* where in leaf_values it starts */
} GpfShapLeaf;

/* A split's sides: its two children, in the order that they are walked (GpfShapStep). */
#define GPF_SHAP_FIRST (-1)
#define GPF_SHAP_LAST 1

/* Where a split is in its tree. */
typedef struct __attribute__((aligned(8))) GpfShapShape
{
	uint8_t n_leaves;	  /* among its children */
	int8_t prior_side;	  /* the side of the ancestor at prior_level that it is on; 0 if none */
	uint16_t prior_level; /* of the nearest ancestor with the same player */
	uint8_t height;		  /* the splits on the longest path down from it; UINT8_MAX if more */
	uint8_t n_steps;	  /* itself and the splits below it; UINT8_MAX if more */
	uint16_t n_finished;  /* how many ancestors are finished when it is */
} GpfShapShape;

/*
 * A split. A tree's steps are in the order of a depth-first walk, which takes a split's `first`
 * child and then its `last`. If only one child is a leaf, it is the first.
 */
typedef struct __attribute__((aligned(16))) GpfShapStep
{
	GpfNode node; /* for its test */
	double share; /* of the cover, that goes to the last child */
	double prior; /* the product of the shares taken at ancestors with the same player */
	GpfShapLeaf first;
	GpfShapLeaf last;
	GpfShapShape shape;
	uint32_t slot; /* the player's, among the slots of the task */
	bool last_is_left;
} GpfShapStep;

typedef struct GpfShapTree
{
	uint32_t first_step;
	uint32_t first_pass;
	uint32_t n_passes;
} GpfShapTree;

/* Trees that are walked in turn for one sum, with a slot for each player that they test. */
typedef struct GpfShapTask
{
	uint32_t first_tree;
	uint32_t n_trees;
	uint32_t first_slot;
	uint32_t n_slots;
	uint32_t sum;
} GpfShapTask;

typedef struct GpfShapTerm
{
	double factor;
	uint32_t slot;
} GpfShapTerm;

/* One number of a row's results: a constant, plus multiples of some slots. */
typedef struct GpfShapCell
{
	double constant;
	uint32_t first_term;
	uint32_t n_terms;
} GpfShapCell;

typedef struct GpfShapPlan
{
	const GpfShapStep *steps;
	const GpfShapPass *passes;
	const GpfShapTree *trees; /* without those that are a single leaf */
	const GpfShapTask *tasks;
	const GpfShapTerm *terms;
	const GpfShapCell *cells;
	const double *leaf_values; /* the forest's; NULL if leaves are scalars */
	uint32_t n_steps;
	uint32_t n_passes;
	uint32_t n_trees;
	uint32_t n_tasks;
	uint32_t n_terms;
	uint32_t n_cells;
	uint32_t n_slots;
	uint32_t n_levels; /* the most splits above any split; at least 1 */
	GpfArena arena;
} GpfShapPlan;

/* Refuses a forest that cannot be explained. The forest must outlive the plan. */
bool gpf_shap_plan(const GpfForest *forest, GpfShapPlan *plan, GpfError *error);
void gpf_shap_plan_free(GpfShapPlan *plan);

/* How many passes integrate a tree with at most this many players on a path. */
uint32_t gpf_shap_pass_count(uint32_t n_players);

/* An upper bound on the steps that explaining one row takes, for sizing batches. */
double gpf_shap_steps_per_row(const GpfHead *head);

/* Writes the Gauss-Legendre rule on [0, 1] that has n_passes * GPF_SHAP_POINTS points. */
void gpf_shap_rule(uint32_t n_passes, GpfShapPass *passes);

#ifdef __cplusplus
}
#endif

#endif
