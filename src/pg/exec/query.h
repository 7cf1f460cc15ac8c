/*
 * What a batch node needs to know of the query around it, and the executor does not tell it.
 */
#ifndef GPF_QUERY_H
#define GPF_QUERY_H

#include "executor/execdesc.h"

#include "pg/functions/scoring.h"

typedef struct GpfQuery GpfQuery;

/* Registers a started query, and makes its batched plan, in `context`, end with it. */
void gpf_query_adopt(QueryDesc *description, PlannedStmt *original, MemoryContext context);

/* Notes how many rows the client has asked for; 0 is all. */
void gpf_query_note_fetch(const QueryDesc *description, uint64 count);

/* NULL for the copy of a plan that rechecks a concurrently updated row. */
GpfQuery *gpf_find_query(const EState *estate);

/* How many of the rows that the client asked for have yet to be sent, or 0 if it asked for all. */
uint64 gpf_query_rows_owed(const GpfQuery *query);

/* A batch node calls this before it asks either of the next two. */
void gpf_query_note_node(GpfQuery *query, const PlanState *node);

/* The node with this plan_node_id, or NULL if it runs in another process. */
PlanState *gpf_query_node(const GpfQuery *query, int id);

/* How many of its batch nodes can be holding rows at the same time. */
int gpf_query_concurrent_nodes(const GpfQuery *query);

/* The model of this name, held until the query ends, or NULL if it cannot be used. */
GpfModel *gpf_query_model(GpfQuery *query, const GpfFunction *function, Datum model);

#endif
