/*
 * Lists of edges, which cut the numbers into intervals. An edge c parts x <= c from the rest.
 */
#ifndef GPF_EDGES_H
#define GPF_EDGES_H

#include "forest/builder.h"

/* A list that grows in the builder's scratch memory. */
typedef struct GpfNumbers
{
	double *items;
	size_t count;
	size_t room;
} GpfNumbers;

void gpf_add_number(GpfBuilder *builder, GpfNumbers *numbers, double number);

/* Adds the two edges that set a range apart from all else. */
void gpf_add_range(GpfBuilder *builder, GpfNumbers *edges, double least, double most);

/* Leaves them ascending and distinct, and refuses more than can be edges. */
void gpf_sort_edges(GpfNumbers *numbers);

/* For each of a forest's features, every c for which one of its tests depends on whether x <= c. */
GpfNumbers *gpf_list_thresholds(GpfBuilder *builder, const GpfForest *forest);

/*
 * Turns edges of monotone(argument, x) into the edges of x at which it crosses them, ascending and
 * distinct. The function must never rise, or never fall.
 */
void gpf_invert_edges(GpfNumbers *edges, double (*monotone)(const void *, double),
					  const void *argument);

#endif
