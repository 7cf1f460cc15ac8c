/*
 * Keeps track of the running queries that have batch nodes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "pg/exec/query.h"

typedef struct Running
{
	dlist_node link;
	QueryDesc *query;
	const EState *estate;
	PlannedStmt *original;
	uint64 fetch_count;
	MemoryContextCallback end;
} Running;

typedef struct NodeSearch
{
	int id;
	PlanState *found;
} NodeSearch;

static dlist_head running = DLIST_STATIC_INIT(running);

static void
forget_query(void *argument)
{
	Running *entry = argument;

	dlist_delete(&entry->link);

	/* Whoever started the query may look at its plan afterwards, unless it was aborted. */
	if (IsTransactionState())
		entry->query->plannedstmt = entry->original;
}

void
gpf_query_adopt(QueryDesc *query, PlannedStmt *original, MemoryContext context)
{
	Running *entry = MemoryContextAlloc(context, sizeof(Running));

	*entry = (Running){.query = query,
					   .estate = query->estate,
					   .original = original,
					   .end = {.func = forget_query, .arg = entry}};
	MemoryContextSetParent(context, query->estate->es_query_cxt);
	MemoryContextRegisterResetCallback(context, &entry->end);
	dlist_push_head(&running, &entry->link);
}

static Running *
find_query(const EState *estate)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &running)
	{
		Running *entry = dlist_container(Running, link, iterator.cur);

		if (entry->estate == estate)
			return entry;
	}
	return NULL;
}

void
gpf_query_note_fetch(const QueryDesc *query, uint64 count)
{
	Running *entry = find_query(query->estate);

	if (entry)
		entry->fetch_count = count;
}

uint64
gpf_query_rows_owed(const EState *estate)
{
	const Running *entry = find_query(estate);

	if (!entry || entry->fetch_count == 0)
		return 0;
	return entry->fetch_count > estate->es_processed ? entry->fetch_count - estate->es_processed
													 : 1;
}

static bool
search_for_node(PlanState *state, NodeSearch *search)
{
	if (state->plan->plan_node_id != search->id)
		return planstate_tree_walker(state, search_for_node, search);
	search->found = state;
	return true;
}

PlanState *
gpf_query_find_node(const EState *estate, int id)
{
	const Running *entry = find_query(estate);
	NodeSearch search = {id, NULL};

	if (entry)
		search_for_node(entry->query->planstate, &search);
	return search.found;
}
