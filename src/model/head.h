/*
 * A model's head: all that surrounds its trees. It is small, and is all that a process needs in
 * order to hand rows to an engine elsewhere and to make values of the sums that come back.
 *
 * The values of the enums here are stored. Add to them; never renumber them.
 */
#ifndef GPF_HEAD_H
#define GPF_HEAD_H

#include "model/inputs.h"
#include "model/outputs.h"

#define GPF_MAX_TREES 1000000
#define GPF_MAX_NODES 50000000
#define GPF_MAX_DEPTH 4096

typedef enum GpfLeafKind
{
	GPF_SCALAR_LEAVES, /* one number, for the tree's own sum */
	GPF_VECTOR_LEAVES, /* one number for each sum */
	GPF_LINEAR_LEAVES  /* a linear function of some columns, for the tree's own sum */
} GpfLeafKind;

/* What can be known of the trees without reading them. */
typedef struct GpfTreeSummary
{
	GpfLeafKind leaf_kind;
	bool has_covers;
	bool has_gains;
	uint32_t n_trees;
	uint32_t n_nodes;
	uint32_t depth;		  /* splits on the longest path */
	double steps_per_row; /* splits that a typical row passes, over all trees */
} GpfTreeSummary;

/* All text is valid UTF-8. */
typedef struct GpfHead
{
	const char *library; /* for display only */
	GpfInputs inputs;
	GpfTreeSummary trees;
	GpfOutputs outputs;
	GpfArena arena;
} GpfHead;

/* Fills in what is not stored, for a valid head. May jump. */
void gpf_index_head(GpfHead *head);

/* For a head that was decoded without its trees. Accepts NULL. */
void gpf_head_free(GpfHead *head);

#endif
