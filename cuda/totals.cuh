/*
 * Finishes the sums, when the walk could not: because the leaves are vectors or linear models, or
 * because a row's groups were divided among blocks or teams.
 */
#ifndef GPF_TOTALS_CUH
#define GPF_TOTALS_CUH

#include "walk.cuh"

class GpfTotals
{
public:
	GpfTotals(const GpfWalkerSource &source, const std::vector<GpfGroup> &groups);

	/* From the walk's vector or linear leaves, which are [tree][stride], to group totals. */
	void add_leaves(const GpfCudaBatch &batch, const GpfWalk &walk, double *group_totals) const;

	/* From group totals, which are [group][stride][width], to the batch's results. */
	void add_groups(const GpfCudaBatch &batch, uint32_t stride, const double *group_totals) const;

	/* The tables on the device. */
	struct Tables
	{
		uint32_t width;	  /* totals for each group and row: n_sums for vector leaves, or 1 */
		uint32_t n_lists; /* a list is the groups that feed the same `width` sums */
		const uint32_t *first_groups; /* of each list, and the end */

		const double *leaf_values;
		const GpfLinearLeaf *linear_leaves;
		const GpfLinearTerm *linear_terms;
		uint32_t n_columns;
	} tables = {};

	struct LeafArguments;

private:
	void (*leaf_kernel)(LeafArguments) = nullptr;
	uint32_t many_cells = 0; /* from this many, many_cells_kernel is the quicker */
};

#endif
