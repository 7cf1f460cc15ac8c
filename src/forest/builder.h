/*
 * Builds a Forest from trees in whatever node order a file has them. It keeps what each root
 * reaches, and refuses cycles, shared children, stray indexes and anything past the limits, so
 * readers need not. Every function here may call gpf_fail().
 */
#ifndef GPF_BUILDER_H
#define GPF_BUILDER_H

#include "forest/forest.h"

typedef struct GpfBuilder GpfBuilder;

typedef enum GpfComparison
{
	GPF_LESS_EQUAL,
	GPF_LESS,
	GPF_GREATER_EQUAL,
	GPF_GREATER,
	GPF_MEMBER
} GpfComparison;

/* A node as a file describes it. Its arrays need last only until the next node is asked for. */
typedef struct GpfSourceNode
{
	int32_t id;	  /* the library's number for it; preset to its index */
	double cover; /* preset to NaN: unknown. An inner node's is then the sum of its children's. */
	double gain;  /* preset to NaN: unknown */
	bool is_leaf;

	/* A split. */
	int64_t column;
	GpfComparison comparison;
	double threshold; /* NaN compares false */
	const uint32_t *members;
	size_t n_members;
	int64_t if_true; /* indexes of the children */
	int64_t if_false;
	bool missing_is_true;
	uint32_t flags; /* GPF_ZERO_IS_MISSING, GPF_ABOVE_MINUS_ONE */

	/* A leaf. */
	double value;		  /* scalar, or a linear leaf's fallback */
	const double *values; /* vector: n_sums of them */
	double constant;	  /* linear */
	const GpfLinearTerm *terms;
	size_t n_terms;
} GpfSourceNode;

/* Describes the node at `index`, which is below the tree's n_nodes. Other fields start as zero. */
typedef void (*GpfNodeReader)(void *tree, int64_t index, GpfSourceNode *node);

/* Calls fill(builder, argument), then completes and validates the forest. Never jumps. */
GpfForest *gpf_build(void (*fill)(GpfBuilder *, void *), void *argument, GpfError *error);

/*
 * Starts the forest, and returns its head for the caller to fill in, from the head's own arena.
 * The head starts as an unnamed float64 regression with numeric features and no link or base.
 * The builder works out the part about the trees, n_classes, and any labels left NULL.
 */
GpfHead *gpf_builder_begin(GpfBuilder *builder, int64_t n_features, int64_t n_sums,
						   GpfLeafKind leaf_kind);

/* The forest so far, for changes that apply to all of it. */
GpfForest *gpf_builder_forest(GpfBuilder *builder);

/* Memory that lasts until gpf_build() returns. */
GpfArena *gpf_builder_scratch(GpfBuilder *builder);

/*
 * Bit sets, vectors and tables can take far more room than a file spends on describing them. This
 * gives them an allowance in proportion to the file, so that a small one cannot exhaust memory.
 */
void gpf_builder_set_file_size(GpfBuilder *builder, size_t bytes);

/* Takes count items from that allowance. `what` names them, in the plural. */
void gpf_builder_spend(GpfBuilder *builder, size_t count, size_t size, const char *what);

/* Adds the tree whose root is at index `root`. Derived columns that it tests must exist by now. */
void gpf_builder_add_tree(GpfBuilder *builder, int64_t sum, int64_t n_nodes, int64_t root,
						  GpfNodeReader read, void *tree);

#endif
