/*
 * Keeps track of the running queries that have batch nodes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "pg/exec/node.h"
#include "pg/exec/query.h"
#include "pg/functions/model_map.h"
#include "pg/providers.h"

struct GpfQuery
{
	dlist_node link;
	QueryDesc *description;
	const EState *estate;
	PlannedStmt *original;
	uint64 fetch_count;
	GpfModelMap models;		   /* Its context is the query's own. */
	GpfModelMap pinned_models; /* By digest, whose bytes could also spell a name. */
	MemoryContextCallback end;

	/* Found by one walk of the tree, when a batch node first asks. */
	List *nodes; /* by plan_node_id */
	int n_concurrent;
};

/* The batch nodes counted so far among one node's children. */
typedef struct Census
{
	GpfQuery *query;
	bool run_in_turn;
	int count;
} Census;

static dlist_head running = DLIST_STATIC_INIT(running);

static void
forget_query(void *argument)
{
	GpfQuery *query = argument;

	dlist_delete(&query->link);

	/* Whoever started the query may look at its plan afterwards, unless it was aborted. */
	if (IsTransactionState())
		query->description->plannedstmt = query->original;
}

void
gpf_query_adopt(QueryDesc *description, PlannedStmt *original, MemoryContext context)
{
	GpfQuery *query = MemoryContextAlloc(context, sizeof(GpfQuery));

	*query = (GpfQuery){.description = description,
						.estate = description->estate,
						.original = original,
						.models = {context},
						.pinned_models = {context},
						.end = {.func = forget_query, .arg = query}};
	MemoryContextSetParent(context, description->estate->es_query_cxt);
	MemoryContextRegisterResetCallback(context, &query->end);
	dlist_push_head(&running, &query->link);
}

GpfQuery *
gpf_find_query(const EState *estate)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &running)
	{
		GpfQuery *query = dlist_container(GpfQuery, link, iterator.cur);

		if (query->estate == estate)
			return query;
	}
	return NULL;
}

void
gpf_query_note_fetch(const QueryDesc *description, uint64 count)
{
	GpfQuery *query = gpf_find_query(description->estate);

	if (query)
		query->fetch_count = count;
}

uint64
gpf_query_rows_owed(const GpfQuery *query)
{
	uint64 sent = query->estate->es_processed;

	if (query->fetch_count == 0)
		return 0;
	return query->fetch_count > sent ? query->fetch_count - sent : 1;
}

static bool
count_nodes(PlanState *state, Census *siblings)
{
	GpfQuery *query = siblings->query;
	int id = state->plan->plan_node_id;
	Census children = {.query = query,
					   .run_in_turn = IsA(state, AppendState) ||
									  gpf_provider_role(state->plan) == GPF_APPENDS};

	while (list_length(query->nodes) <= id)
		query->nodes = lappend(query->nodes, NULL);

	/* A subquery is reached once for each expression that refers to it. */
	if (list_nth(query->nodes, id) == state)
		return false;
	lfirst(list_nth_cell(query->nodes, id)) = state;
	planstate_tree_walker(state, count_nodes, &children);
	if (IsA(state->plan, CustomScan) && ((CustomScan *) state->plan)->methods == &gpf_node_methods)
		children.count++;
	siblings->count = siblings->run_in_turn ? Max(siblings->count, children.count)
											: siblings->count + children.count;
	return false;
}

static void
take_census(GpfQuery *query)
{
	MemoryContext outer = MemoryContextSwitchTo(query->models.context);
	Census census = {.query = query};

	query->nodes = NIL;
	count_nodes(query->description->planstate, &census);
	query->n_concurrent = Max(1, census.count);
	MemoryContextSwitchTo(outer);
}

PlanState *
gpf_query_node(const GpfQuery *query, int id)
{
	return id < list_length(query->nodes) ? list_nth(query->nodes, id) : NULL;
}

/* One census is not always enough: a provider may set up its children only when it first runs. */
void
gpf_query_note_node(GpfQuery *query, const PlanState *node)
{
	if (gpf_query_node(query, node->plan->plan_node_id) != node)
		take_census(query);
}

int
gpf_query_concurrent_nodes(const GpfQuery *query)
{
	Assert(query->n_concurrent > 0);
	return query->n_concurrent;
}

GpfModel *
gpf_query_model(GpfQuery *query, const GpfFunction *function, Datum model)
{
	void **slot =
		gpf_model_map_slot(function->takes_digest ? &query->pinned_models : &query->models, model);

	if (!*slot)
	{
		MemoryContext outer = MemoryContextSwitchTo(query->models.context);

		*slot = gpf_open_model_argument(function, model, true);
		MemoryContextSwitchTo(outer);
	}
	return *slot;
}
