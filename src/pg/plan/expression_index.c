/*
 * A hash table of expressions. Searching a target list with tlist_member() instead would take
 * quadratic time, which shows on a table of a thousand columns.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"

#include "pg/plan/plan.h"

#define N_BUCKETS 128

typedef struct Entry
{
	Node *expression;
	uint32 hash;
	int position;
} Entry;

/* Takes in only fields that equal() compares, and enough of them to tell most expressions apart. */
static bool
add_to_hash(Node *node, uint32 *hash)
{
	if (!node)
		return false;

	uint32 value = nodeTag(node);

	if (IsA(node, Var))
		value = (uint32) ((Var *) node)->varattno;
	else if (IsA(node, Const) && !((Const *) node)->constisnull && ((Const *) node)->constbyval)
		value = (uint32) (((Const *) node)->constvalue % PG_INT32_MAX);
	*hash = hash_combine(*hash, murmurhash32(value));
	return expression_tree_walker(node, add_to_hash, hash);
}

int *
gpf_position_of(GpfExpressionIndex *index, Node *expression)
{
	uint32 hash = 0;
	Entry *entry;
	ListCell *cell;

	add_to_hash(expression, &hash);
	if (!index->buckets)
		index->buckets = palloc0(sizeof(List *) * N_BUCKETS);

	List **bucket = &index->buckets[hash % N_BUCKETS];

	foreach (cell, *bucket)
	{
		entry = lfirst(cell);
		if (entry->hash == hash && equal(entry->expression, expression))
			return &entry->position;
	}
	entry = palloc(sizeof(Entry));
	*entry = (Entry){expression, hash, 0};
	*bucket = lappend(*bucket, entry);
	return &entry->position;
}

GpfExpressionIndex
gpf_index_targetlist(const List *targetlist)
{
	GpfExpressionIndex index = {NULL};
	ListCell *cell;

	foreach (cell, targetlist)
		*gpf_position_of(&index, (Node *) lfirst_node(TargetEntry, cell)->expr) =
			foreach_current_index(cell) + 1;
	return index;
}
