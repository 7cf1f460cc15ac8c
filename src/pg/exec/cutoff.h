/*
 * Cutoffs: limits on a score, beyond which a row is of no use to the query.
 *
 * Making a tuple of a row costs more than scoring it on a GPU. So buffered rows that a comparison
 * such as `score > 0.9` would reject, or that cannot be among a sort's top N, are dropped as they
 * lie. The rest go through the comparison and the sort as usual.
 */
#ifndef GPF_CUTOFF_H
#define GPF_CUTOFF_H

#include "pg/exec/calls.h"
#include "pg/exec/row_buffer.h"

typedef struct GpfCutoffs GpfCutoffs;

/*
 * For a batch node whose results follow n_columns other columns, and all of whose rows go to
 * `sort`, which may be NULL. Returns NULL if there are no cutoffs.
 */
GpfCutoffs *gpf_cutoffs_create(PlanState *node, int n_columns, const SortState *sort);

/* Before the rows of each buffer. The top N is kept in `context`, if it takes at most `room`. */
void gpf_update_cutoffs(GpfCutoffs *cutoffs, MemoryContext context, size_t room);

/* Forgets the top N, as it must before that context goes or the node is rescanned. */
void gpf_forget_top(GpfCutoffs *cutoffs);

/*
 * For a buffer of pages that the GPU has just scored: takes out tuples whose sums already show that
 * they are of no use, which spares them the link. At least one is left.
 */
void gpf_drop_tuples(GpfCutoffs *cutoffs, const GpfNodeCall *calls, GpfRowBuffer *buffer);

/* Moves a finished buffer on to its next row that may be of use. */
void gpf_drop_rows(GpfCutoffs *cutoffs, GpfRowBuffer *buffer);

/* To be told of each row that the node returns. */
void gpf_note_returned_row(GpfCutoffs *cutoffs, const TupleTableSlot *row);

#endif
