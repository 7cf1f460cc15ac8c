/*
 * Adds leaves up. These loops are bound by their loads, so wider vectors would gain nothing, and
 * all the engines share them.
 */
#include "cpu/totals.h"

#include <assert.h>
#include <string.h>

#include "cpu/reference.h"

#define UNROLL _Pragma("GCC unroll 16")

/* So many rows keep their totals in registers from one tree to the next. */
#define ROWS_AT_ONCE 8

/* Two doubles, at any address that one may have. */
typedef double Pair
	__attribute__((vector_size(2 * sizeof(double)), aligned(sizeof(double)), may_alias));

static void
add_vector(double *totals, const double *values, size_t width)
{
	for (size_t k = 0; k + 1 < width; k += 2)
		*(Pair *) &totals[k] += *(const Pair *) &values[k];
	if (width % 2 != 0)
		totals[width - 1] += values[width - 1];
}

void
gpf_add_leaves(const GpfForest *forest, const GpfPlace *leaves, const GpfRows *rows, double *totals)
{
	size_t width = gpf_leaf_width(&forest->head);
	size_t count = rows->count;

	if (forest->head.trees.leaf_kind == GPF_SCALAR_LEAVES)
		for (size_t r = 0; r < count; r++)
			totals[r] += gpf_node_at(leaves[r])->value;
	else if (forest->head.trees.leaf_kind == GPF_LINEAR_LEAVES)
		for (size_t r = 0; r < count; r++)
			totals[r] += gpf_linear_leaf_value(forest, gpf_node_at(leaves[r])->leaf,
											   gpf_row_at(&forest->head, rows, r), rows->type);
	else
		for (size_t r = 0; r < count; r++)
			add_vector(totals + r * width, forest->leaf_values + gpf_node_at(leaves[r])->leaf,
					   width);
}

/* Reads four rows' exits with one load. */
static inline size_t
exit_of(const uint8_t *exits, size_t r)
{
	uint32_t four;

	memcpy(&four, exits + r / 4 * 4, sizeof(four));
	return (uint8_t) (four >> r % 4 * 8);
}

/* This goes on past the last row, to a multiple of ROWS_AT_ONCE. */
static void
add_scalars(const double *const *values, uint8_t (*exits)[GPF_CPU_BLOCK_ROWS], size_t n_trees,
			size_t n_rows, double *totals)
{
	for (size_t first = 0; first < n_rows; first += ROWS_AT_ONCE)
	{
		double held[ROWS_AT_ONCE];

		UNROLL
		for (size_t r = 0; r < ROWS_AT_ONCE; r++)
			held[r] = totals[first + r];
		for (size_t t = 0; t < n_trees; t++)
		{
			UNROLL
			for (size_t r = 0; r < ROWS_AT_ONCE; r++)
				held[r] += values[t][exit_of(&exits[t][first], r)];
		}
		UNROLL
		for (size_t r = 0; r < ROWS_AT_ONCE; r++)
			totals[first + r] = held[r];
	}
}

/* One row's totals stay in registers, if `width` is a constant. */
static inline __attribute__((always_inline)) void
add_vectors(const double *const *values, uint8_t (*exits)[GPF_CPU_BLOCK_ROWS], size_t n_trees,
			size_t width, size_t n_rows, double *totals)
{
	for (size_t r = 0; r < n_rows; r++, totals += width)
	{
		double held[GPF_WIDEST_KEPT_LEAF];

		UNROLL
		for (size_t k = 0; k < width; k++)
			held[k] = totals[k];
		for (size_t t = 0; t < n_trees; t++)
		{
			const double *leaf = values[t] + exits[t][r] * width;

			UNROLL
			for (size_t k = 0; k < width; k++)
				held[k] += leaf[k];
		}
		UNROLL
		for (size_t k = 0; k < width; k++)
			totals[k] = held[k];
	}
}

void
gpf_add_exit_values(const double *const *values, uint8_t (*exits)[GPF_CPU_BLOCK_ROWS],
					size_t n_trees, size_t width, size_t n_rows, double *totals)
{
	assert(width <= GPF_WIDEST_KEPT_LEAF);
	if (width == 1)
		add_scalars(values, exits, n_trees, n_rows, totals);

	/* Unrolling makes a copy of the loop for each width. */
	UNROLL
	for (size_t constant = 2; constant <= GPF_WIDEST_KEPT_LEAF; constant++)
		if (width == constant)
			add_vectors(values, exits, n_trees, constant, n_rows, totals);
}

void
gpf_close_group(const GpfHead *head, uint32_t sum, size_t n_rows, double *totals, double *sums)
{
	size_t count = n_rows * gpf_leaf_width(head);
	size_t stride = head->outputs.n_sums / gpf_leaf_width(head);

	if (stride == 1)
		add_vector(sums, totals, count);
	else
		for (size_t i = 0; i < count; i++)
			sums[i * stride + sum] += totals[i];
	memset(totals, 0, (count + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE * ROWS_AT_ONCE * sizeof(double));
}
