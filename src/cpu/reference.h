/*
 * The parts of the scalar reference that the CPU engines use too.
 */
#ifndef GPF_CPU_REFERENCE_H
#define GPF_CPU_REFERENCE_H

#include "cpu/cpu.h"

static inline const void *
gpf_row_at(const GpfHead *head, const GpfRows *rows, size_t index)
{
	return (const char *) rows->values + index * gpf_row_bytes(&head->inputs, rows->type);
}

static inline double
gpf_column_value(const void *row, GpfRowType type, size_t column)
{
	return type == GPF_FLOAT32 ? ((const float *) row)[column] : ((const double *) row)[column];
}

/* What forest->linear_leaves[index] gives for a row. */
double gpf_linear_leaf_value(const GpfForest *forest, uint64_t index, const void *row,
							 GpfRowType type);

#endif
