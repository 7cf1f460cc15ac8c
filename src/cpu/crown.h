/*
 * Crowns. A tree's crown is its top, up to 255 splits of it, which for most boosted trees is the
 * whole tree. A crown is not walked. It is swept: every one of its splits is applied to all the
 * rows of a block at once, as a mask. That costs a few instructions a split for 512 rows, whatever
 * the tree's shape and wherever the rows go.
 *
 * Rows start in exit 0. Split i divides the rows of one exit: those that go left stay, and the rest
 * move to exit i + 1. In the end each exit stands for a leaf, or for a node where a walk takes
 * over.
 *
 * A symmetric tree, as CatBoost grows them, makes the same split all along each level. It needs
 * only a mask for each level, since a row's turns, read as a binary number, are its leaf.
 */
#ifndef GPF_CPU_CROWN_H
#define GPF_CPU_CROWN_H

#include "cpu/masks.h"

#define GPF_MOST_EXITS 256
#define GPF_MOST_SYMMETRIC_LEVELS 16

/* Adding a leaf of more numbers than this costs so much that finding it hardly matters. */
#define GPF_WIDEST_KEPT_LEAF 16

typedef struct GpfCrown
{
	/* Each is mask << 8 | the exit that it divides. If symmetric, each level's mask, lowest first.
	 */
	uint32_t *splits;
	uint32_t *nodes; /* for each exit, an index of the forest's nodes; NULL if symmetric */
	double *values;	 /* each exit's leaf, if all are short leaves and exits fit a byte; else NULL */
	uint8_t n_splits;
	uint8_t level; /* no exit but a leaf is higher in the tree than this */
	bool is_whole; /* every exit is a leaf */
	bool is_symmetric;
} GpfCrown;

typedef struct GpfCrowns
{
	GpfCrown *of_tree;
	GpfMaskPlan plan;	  /* its arena holds the crowns too */
	uint32_t fewest_rows; /* fewer than this are quicker to walk one by one */
} GpfCrowns;

/* The numbers in a leaf. */
static inline uint32_t
gpf_leaf_width(const GpfHead *head)
{
	return head->trees.leaf_kind == GPF_VECTOR_LEAVES ? head->outputs.n_sums : 1;
}

/* Chooses the crowns that are quickest with vectors of that size. May call gpf_fail(). */
void gpf_choose_crowns(GpfCrowns *crowns, const GpfForest *forest, GpfRowType type,
					   uint32_t vector_bytes);

#endif
