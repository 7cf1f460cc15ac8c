/*
 * Stores the batch node's settings in its plan.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "pg/exec/node.h"

/* Positions in the first of the two packed lists. The members of used_above come last. */
enum
{
	N_COLUMNS,
	CARRIES_TUPLES,
	EXTENT,
	LIMIT_ID,
	OUTPUT_EXTENT,
	OUTPUT_LIMIT_ID,
	SORT_ID,
	CHILD_CAN_FAIL,
	TRACKS_ROW,
	ROWS,
	QUERY_ROWS,
	FIRST_USED_ABOVE
};

List *
gpf_pack_settings(const GpfNodeSettings *settings)
{
	int fields[FIRST_USED_ABOVE] = {[N_COLUMNS] = settings->n_columns,
									[CARRIES_TUPLES] = settings->carries_tuples,
									[EXTENT] = settings->extent,
									[LIMIT_ID] = settings->limit_id,
									[OUTPUT_EXTENT] = settings->output_extent,
									[OUTPUT_LIMIT_ID] = settings->output_limit_id,
									[SORT_ID] = settings->sort_id,
									[CHILD_CAN_FAIL] = settings->child_can_fail,
									[TRACKS_ROW] = settings->tracks_row,
									[ROWS] = (int) Min(settings->rows, PG_INT32_MAX),
									[QUERY_ROWS] = (int) Min(settings->query_rows, PG_INT32_MAX)};
	List *packed = NIL;

	for (int i = 0; i < FIRST_USED_ABOVE; i++)
		packed = lappend_int(packed, fields[i]);
	for (int column = -1; (column = bms_next_member(settings->used_above, column)) >= 0;)
		packed = lappend_int(packed, column);
	return list_make2(packed, settings->hash_join_ids);
}

GpfNodeSettings
gpf_unpack_settings(const List *lists)
{
	const List *packed = linitial(lists);
	GpfNodeSettings settings = {.n_columns = list_nth_int(packed, N_COLUMNS),
								.carries_tuples = list_nth_int(packed, CARRIES_TUPLES),
								.extent = list_nth_int(packed, EXTENT),
								.limit_id = list_nth_int(packed, LIMIT_ID),
								.output_extent = list_nth_int(packed, OUTPUT_EXTENT),
								.output_limit_id = list_nth_int(packed, OUTPUT_LIMIT_ID),
								.sort_id = list_nth_int(packed, SORT_ID),
								.hash_join_ids = lsecond(lists),
								.child_can_fail = list_nth_int(packed, CHILD_CAN_FAIL),
								.tracks_row = list_nth_int(packed, TRACKS_ROW),
								.rows = list_nth_int(packed, ROWS),
								.query_rows = list_nth_int(packed, QUERY_ROWS)};

	for (int i = FIRST_USED_ABOVE; i < list_length(packed); i++)
		settings.used_above = bms_add_member(settings.used_above, list_nth_int(packed, i));
	return settings;
}

static bool
collect_columns(Node *node, Bitmapset **columns)
{
	if (node && IsA(node, Var))
		*columns = bms_add_member(*columns, ((Var *) node)->varattno);
	return expression_tree_walker(node, collect_columns, columns);
}

Bitmapset *
gpf_columns_in(Node *expression)
{
	Bitmapset *columns = NULL;

	collect_columns(expression, &columns);
	return columns;
}

static Node *
set_varno(Node *node, int *varno)
{
	Node *copy = expression_tree_mutator(node, set_varno, varno);

	if (copy && IsA(copy, Var))
		((Var *) copy)->varno = *varno;
	return copy;
}

Node *
gpf_with_varno(Node *expression, int varno)
{
	return set_varno(expression, &varno);
}
