/*
 * The Forest: the one representation of a tree ensemble. Readers translate each library's rules
 * into it, and nothing after them knows which library trained the model.
 *
 *     features --encode--> columns --trees--> sums --> margins --link--> outputs
 *
 * Features are what the user passes. Columns are what trees test: the features, followed by any
 * values derived from them. The head holds all that the two ends of this chain need, and is small.
 * Only an engine needs the trees.
 *
 * The values of the enums and flags here are stored. Add to them; never renumber them.
 */
#ifndef GPF_FOREST_H
#define GPF_FOREST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

#define GPF_MAX_COLUMNS 1000000
#define GPF_MAX_SUMS 10000
#define GPF_MAX_TREES 1000000
#define GPF_MAX_NODES 50000000
#define GPF_MAX_DEPTH 4096

/*
 * Every engine gives the same bits because every engine adds in this order. The trees that feed a
 * sum are taken in the forest's order and cut into groups of this many. A group's leaves are added
 * one by one to 0.0, and the groups' totals one by one to 0.0, all in float64.
 */
#define GPF_GROUP_TREES 16

/* Under GPF_ZERO_IS_MISSING, a value no larger than this in magnitude is zero. */
#define GPF_ZERO_LIMIT 1e-35f

typedef enum GpfTask
{
	GPF_REGRESSION,
	GPF_BINARY, /* two classes and one sum, which speaks for the second */
	GPF_MULTICLASS,
	GPF_MULTILABEL,
	GPF_RANKING,
	GPF_SURVIVAL,
	GPF_ANOMALY
} GpfTask;

/* Below, m is the margin times link_scale. */
typedef enum GpfLink
{
	GPF_LINK_IDENTITY,
	GPF_LINK_SIGMOID, /* of each margin separately */
	GPF_LINK_SOFTMAX,
	GPF_LINK_ARGMAX, /* one output, the winning class; the probabilities are the softmax */
	GPF_LINK_EXP,
	GPF_LINK_EXP2,
	GPF_LINK_SOFTPLUS,		/* ln(1 + e^m) */
	GPF_LINK_SIGNED_SQUARE, /* m * |m| */
	GPF_LINK_HINGE,			/* 1 if m > 0, else 0 */
	GPF_LINK_LOG_ODDS,		/* the output is m; the probability is its sigmoid, or softmax */
	GPF_LINK_SORTED,		/* the margins in ascending order */
	GPF_LINK_EXPECTILES,	/* each output exceeds the one before by softplus(m) + 1e-6 */
	GPF_LINK_MEAN_VARIANCE, /* m[0] and e^(2 m[1]) */
	GPF_LINK_SOFTMAX_ZERO,	/* a softmax that leaves out margins within 1e-7 of zero */
	GPF_LINK_PROBIT
} GpfLink;

typedef enum GpfFeatureKind
{
	GPF_NUMERIC,
	GPF_CODED, /* categories that the model knows only by their codes */
	GPF_NAMED, /* categories with names; a name's code is its position */
	GPF_HASHED /* categories that the model knows by gpf_category_hash() of their names */
} GpfFeatureKind;

typedef struct GpfFeature
{
	const char *name; /* NULL if the model does not name its features */
	GpfFeatureKind kind;
	bool numeric_names; /* the category names are numbers, in decimal */
	uint32_t n_categories;
	const char **categories;
	uint32_t *sorted_categories; /* codes in the byte order of their names; not stored */
} GpfFeature;

/* What a number in an array means for a feature that has numeric_names. */
typedef enum GpfArrayCategories
{
	GPF_ARRAYS_UNDECLARED, /* a code, with a warning */
	GPF_ARRAYS_HOLD_CODES,
	GPF_ARRAYS_HOLD_NAMES
} GpfArrayCategories;

typedef enum GpfLeafKind
{
	GPF_SCALAR_LEAVES, /* one number, for the tree's own sum */
	GPF_VECTOR_LEAVES, /* one number for each sum */
	GPF_LINEAR_LEAVES  /* a linear function of some columns, for the tree's own sum */
} GpfLeafKind;

/* All text is valid UTF-8. */
typedef struct GpfHead
{
	const char *library; /* for display only */

	/* From features to columns: see row.h. */
	uint32_t n_features;
	GpfFeature *features;
	bool float32_input;		 /* features are rounded to float32 before anything else */
	double missing_value;	 /* also means missing; NaN if there is none */
	bool unknown_is_missing; /* an unknown category name; otherwise it is an error */
	GpfArrayCategories array_categories;
	uint32_t n_columns;			/* n_features, plus the derived columns */
	struct GpfDerived *derived; /* see derived.h; NULL if there are none */

	/*
	 * From sums to outputs: see link.h.
	 *
	 *     margin[k] = sum[k] * scale / divisors[k] + base[k]
	 *     output = link(margin * link_scale) * output_scale + output_shift
	 */
	GpfTask task;
	uint32_t n_sums;
	double scale;
	double *divisors;
	double *base;		   /* -infinity for a class that can never win */
	bool undivided_margin; /* margins and contributions are reported without the divisors */
	GpfLink link;
	double link_scale;
	double output_scale;
	double output_shift;
	double class_threshold;	   /* binary: the second class wins above this probability */
	uint32_t n_classes;		   /* 0 unless the task is binary or multiclass */
	const char **class_labels; /* "0", "1", ... unless the model has its own */

	/* About the trees. */
	GpfLeafKind leaf_kind;
	bool has_covers;
	bool has_gains;
	uint32_t n_trees;
	uint32_t n_nodes;
	uint32_t depth;		  /* splits on the longest path */
	double steps_per_row; /* splits that a typical row passes, over all trees */

	GpfArena arena;
} GpfHead;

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
	float *covers; /* how much training data reached it; NULL unless head.has_covers */
	float *gains;  /* 0 at a leaf; NULL unless head.has_gains */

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

/* "regression", "binary", ... */
const char *gpf_task_name(GpfTask task);

/* The memory it holds. */
size_t gpf_forest_bytes(const GpfForest *forest);

/* Both accept NULL. */
void gpf_head_free(GpfHead *head);
void gpf_forest_free(GpfForest *forest);

#ifdef __cplusplus
}
#endif

#endif
