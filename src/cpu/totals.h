/*
 * Adds leaves to a block's totals for one group of trees (GPF_GROUP_TREES). There are
 * gpf_leaf_width() totals for each of GPF_CPU_BLOCK_ROWS rows, and all are zero between groups.
 */
#ifndef GPF_CPU_TOTALS_H
#define GPF_CPU_TOTALS_H

#include "cpu/kernels.h"

/* Adds leaves[r] to the totals of row r. */
void gpf_add_leaves(const GpfForest *forest, const GpfPlace *leaves, const GpfRows *rows,
					double *totals);

/* The same for several trees in turn, given their crowns' values and each row's exits. */
void gpf_add_exit_values(const double *const *values, uint8_t (*exits)[GPF_CPU_BLOCK_ROWS],
						 size_t n_trees, size_t width, size_t n_rows, double *totals);

/* Moves the totals into the rows' sums: into number `sum`, unless leaves are vectors. */
void gpf_close_group(const GpfHead *head, uint32_t sum, size_t n_rows, double *totals,
					 double *sums);

#endif
