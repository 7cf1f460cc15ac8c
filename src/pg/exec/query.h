/*
 * What a batch node needs to know of the query around it, and the executor does not tell it.
 */
#ifndef GPF_QUERY_H
#define GPF_QUERY_H

#include "executor/execdesc.h"

/* Registers a started query, and makes its batched plan, in `context`, end with it. */
void gpf_query_adopt(QueryDesc *query, PlannedStmt *original, MemoryContext context);

/* Notes how many rows the client has asked for; 0 is all. */
void gpf_query_note_fetch(const QueryDesc *query, uint64 count);

/* How many of those have yet to be sent, or 0 if it asked for all. */
uint64 gpf_query_rows_owed(const EState *estate);

/* The node with this plan_node_id, or NULL if it runs in another process. */
PlanState *gpf_query_find_node(const EState *estate, int id);

#endif
