/*
 * Limits what a query that may stop can lose by a search for rows that it never asks for.
 *
 * A child that rejects rows may run to its end before it returns another, and only the heap feed
 * can break off such a search. Over any other child, the node therefore reads only rows that are
 * sure to be wanted, until their single calls would have taken so long that a search to the end
 * adds little.
 */
#ifndef GPF_SEARCH_H
#define GPF_SEARCH_H

#include "nodes/execnodes.h"

/* Roughly how long the batch node's child could take over one row. 0 if it rejects none. */
double gpf_longest_search_ns(PlanState *node);

/* A rescanned node gets no allowance of its own, since it may search again each time. */
bool gpf_can_risk_search(double search_ns, double single_calls_ns, bool was_rescanned);

#endif
