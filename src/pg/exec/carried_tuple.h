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
GpfCarriedTuple *gpf_start_carrying(CustomScanState *node, int eflags);

/* For rows that pass straight through: which of the node's columns, from 1, are to be set. */
void gpf_prepare_unpacking(GpfCarriedTuple *carried, const Bitmapset *columns);

/*
 * Sets those in the node's scan slot, for one of the child's rows. Unless the slot is empty, it is
 * taken to hold the last row that was unpacked, so that must be forgotten if it is overwritten.
 */
void gpf_unpack_row(GpfCarriedTuple *carried, TupleTableSlot *row, TupleTableSlot *slot);
void gpf_forget_unpacked(GpfCarriedTuple *carried);

/* The feed over such a child. These are as in feed.h, and set `values` for the wanted columns. */
typedef struct GpfTupleFeed GpfTupleFeed;

GpfTupleFeed *gpf_tuple_feed_create(const GpfCarriedTuple *carried, GpfColumns wanted,
									int most_at_once, const char *const **values);
int gpf_tuple_feed_fetch(GpfTupleFeed *feed, int most, uint64 *n_examined, bool *is_exhausted);

#endif
