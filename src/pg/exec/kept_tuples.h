/*
 * Keeps a wide row in a row buffer as a copy of its heap tuple, and takes that apart only if the
 * row is returned. Copying dozens of values one by one would take longer than decoding them.
 */
#ifndef GPF_KEPT_TUPLES_H
#define GPF_KEPT_TUPLES_H

#include "pg/exec/feed.h"

typedef struct GpfKeptTuples GpfKeptTuples;

/* For these columns of a child that is read by page. NULL if they are better copied one by one. */
GpfKeptTuples *gpf_kept_tuples_create(const PlanState *child, GpfColumns columns);

/* Copies the tuples of the last fetch into the current memory context, with a datum for each. */
void gpf_keep_tuples(const GpfFeed *feed, int count, NullableDatum *copies);

/* Sets those columns of the node's slot from one such copy. */
void gpf_restore_tuple(GpfKeptTuples *kept, Datum copy, TupleTableSlot *slot);

#endif
