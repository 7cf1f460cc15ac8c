/*
 * Keeps a row in a row buffer as a heap tuple, and takes that apart only if the row is returned.
 * The tuple is in a page that was sent to the GPU, or else is a copy: for a wide row, copying
 * dozens of values one by one would take longer than decoding them.
 */
#ifndef GPF_KEPT_TUPLES_H
#define GPF_KEPT_TUPLES_H

#include "pg/exec/heap_feed.h"

/* Finds some of the node's columns in the child's tuples. */
typedef struct GpfKeptTuples
{
	GpfColumns columns;
	GpfDeformer *deformer;
	const char *const **values; /* as in GpfFeed */
} GpfKeptTuples;

/* Both are for some columns of a child that is read by page. */
bool gpf_is_worth_keeping_tuples(const PlanState *child, GpfColumns columns);
GpfKeptTuples *gpf_kept_tuples_create(const PlanState *child, GpfColumns columns);

/* Copies the tuples of the last fetch into the current memory context, with a datum for each. */
void gpf_keep_tuples(const GpfFeed *feed, int count, NullableDatum *copies);

#endif
