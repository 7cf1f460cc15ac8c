/*
 * A table's tuple that joins carry up to the batch node, as their last column.
 *
 * The node's custom_scan_tlist says of each of its columns whether it is one of the child's, by
 * OUTER_VAR, or an attribute of that tuple. plan/carry_tuples.c arranges this.
 */
#ifndef GPF_CARRIED_TUPLE_H
#define GPF_CARRIED_TUPLE_H

#include "pg/exec/feed.h"

typedef struct GpfCarriedTuple GpfCarriedTuple;

/* Starts the node's child, in place of ExecInitNode(). */
GpfCarriedTuple *gpf_start_carrying(CustomScanState *node, int n_columns, int eflags);

/* The node's columns for one of the child's rows. They use the node's per-tuple memory. */
TupleTableSlot *gpf_unpack_row(GpfCarriedTuple *carried, TupleTableSlot *row);

/* The feed over such a child. These are as in feed.h, and set `values` for the wanted columns. */
typedef struct GpfTupleFeed GpfTupleFeed;

GpfTupleFeed *gpf_tuple_feed_create(const GpfCarriedTuple *carried, GpfColumns wanted,
									int most_at_once, const char *const **values);
int gpf_tuple_feed_fetch(GpfTupleFeed *feed, int most, uint64 *n_examined, bool *is_exhausted);

#endif
