/*
 * The Forest: the one representation of a tree ensemble. Readers translate each library's rules
 * into it, and nothing after them knows which library trained the model.
 *
 *     features --inputs--> columns --trees--> sums --outputs--> margins, predictions, classes
 *
 * Features are what the user passes. Columns are what trees test: the features, followed by any
 * values derived from them. The head (model/head.h) holds the two ends of this chain, and is small.
 * Only an engine needs the trees.
 *
 * The values of the enums and flags here are stored. Add to them; never renumber them.
 */
#ifndef GPF_FOREST_H
#define GPF_FOREST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "model/head.h"

/*
 * Every engine gives the same bits because every engine adds in this order. The trees that feed a
 * sum are taken in the forest's order and cut into groups of this many. A group's leaves are added
 * one by one to 0.0, and the groups' totals one by one to 0.0, all in float64.
 */
#define GPF_GROUP_TREES 16

/* Under GPF_ZERO_IS_MISSING, a value no larger than this in magnitude is zero. */
#define GPF_ZERO_LIMIT 1e-35f

/* The low bits of GpfNode.test. */
#define GPF_MISSING_LEFT 1u	   /* NaN goes left; otherwise right */
#define GPF_CATEGORICAL 2u	   /* members of a set go left; otherwise x <= threshold does */
#define GPF_ZERO_IS_MISSING 4u /* numeric: zero goes where NaN goes */
#define GPF_ABOVE_MINUS_ONE 8u /* categorical: -1 < x < 0 is code 0; otherwise it is no code */
#define GPF_FLAG_BITS 8

/*
 * A tree's nodes are in breadth-first order, so the root is first, siblings are adjacent, and a
 * child comes after its parent.
 */
typedef struct GpfNode
{
	union
	{
		double threshold; /* numeric split; may be infinite, never NaN */
		uint64_t set;	  /* categorical split: category_words[set] words of bits follow it */
		double value;	  /* scalar leaf */
		uint64_t leaf;	  /* where in leaf_values a vector starts, or an index of linear_leaves */
	};
	uint32_t left; /* from the tree's root; the right child follows it; 0 at a leaf */
	uint32_t test; /* column << GPF_FLAG_BITS | flags; 0 at a leaf */
} GpfNode;

typedef struct GpfTree
{
	uint32_t root; /* index of nodes */
	uint32_t n_nodes;
	uint32_t sum; /* which sum it feeds; 0 if leaves are vectors */
	uint32_t depth;
} GpfTree;

/*
 * Gives `constant` with each term's coefficient * x added in order, or `fallback` if any of those
 * x is NaN.
 */
typedef struct GpfLinearLeaf
{
	double constant;
	double fallback;
	uint32_t first_term;
	uint32_t n_terms;
} GpfLinearLeaf;

typedef struct GpfLinearTerm
{
	double coefficient;
	uint64_t column;
} GpfLinearTerm;

/*
 * There is at least one tree, though a sum may have none. Trees lie one after another in `nodes`.
 * Sets, vectors and linear leaves lie in the order of their nodes, and are never shared. Leaves,
 * covers and gains are finite, and covers are not negative.
 */
typedef struct GpfForest
{
	GpfHead head;
	GpfTree *trees;
	GpfNode *nodes;

	/* One for each node. */
	int32_t *ids;  /* the library's number for it */
	float *covers; /* how much training data reached it; NULL unless head.trees.has_covers */
	float *gains;  /* 0 at a leaf; NULL unless head.trees.has_gains */

	uint32_t n_category_words;
	uint32_t *category_words; /* code c is bit c % 32 of word c / 32 */
	uint32_t n_leaf_values;
	double *leaf_values;
	uint32_t n_linear_leaves;
	GpfLinearLeaf *linear_leaves;
	uint32_t n_linear_terms;
	GpfLinearTerm *linear_terms;

	/* The arrays are in the arena, or in the stored bytes that the forest was decoded from. */
	GpfArena arena;
	uint8_t *stored;
	size_t stored_size;
} GpfForest;

static inline bool
gpf_is_leaf(const GpfNode *node)
{
	return node->left == 0;
}

static inline uint32_t
gpf_node_column(const GpfNode *node)
{
	return node->test >> GPF_FLAG_BITS;
}

/* The meaning of a split. Every engine must agree with it. */
static inline bool
gpf_goes_left(const GpfForest *forest, const GpfNode *node, double x)
{
	if (x != x)
		return node->test & GPF_MISSING_LEFT;
	if (node->test & GPF_CATEGORICAL)
	{
		const uint32_t *set = forest->category_words + node->set;
		bool is_code = (node->test & GPF_ABOVE_MINUS_ONE) ? x > -1 : x >= 0;

		if (!is_code || set[0] == 0 || x >= 32.0 * set[0])
			return false;
		uint32_t code = (uint32_t) x;
		return set[1 + code / 32] >> (code % 32) & 1;
	}
	if ((node->test & GPF_ZERO_IS_MISSING) && x >= -GPF_ZERO_LIMIT && x <= GPF_ZERO_LIMIT)
		return node->test & GPF_MISSING_LEFT;
	return x <= node->threshold;
}

#ifdef __cplusplus
extern "C" {
#endif

/* The memory it holds. */
size_t gpf_forest_bytes(const GpfForest *forest);

/* Accepts NULL. */
void gpf_forest_free(GpfForest *forest);

#ifdef __cplusplus
}
#endif

#endif
