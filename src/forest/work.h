/*
 * What an engine can be asked to do with a row.
 */
#ifndef GPF_WORK_H
#define GPF_WORK_H

#include "forest/forest.h"

typedef enum GpfWork
{
	GPF_SUMS,		  /* double[n_sums], added as GPF_GROUP_TREES describes */
	GPF_LEAVES,		  /* int32_t[n_trees]: the id of the leaf reached in each tree */
	GPF_CONTRIBUTIONS /* double[n_sums][n_features + 1], adding up to bare margins; bias last */
} GpfWork;

#define GPF_WORK_KINDS 3

/* The size of one row's results. Rows' results follow one another. */
static inline size_t
gpf_result_bytes(const GpfHead *head, GpfWork work)
{
	if (work == GPF_LEAVES)
		return sizeof(int32_t) * head->trees.n_trees;
	return sizeof(double) * head->outputs.n_sums *
		   (work == GPF_SUMS ? 1 : head->inputs.n_features + 1);
}

#endif
