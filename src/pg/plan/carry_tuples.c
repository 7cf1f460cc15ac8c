/*
 * Has the joins under a batch node carry a table's tuples, in place of its columns.
 *
 * Taking a row apart and passing each column up through a join costs more than the join itself. So
 * the scan returns its tuple as one more column, the scan and the joins lose the columns that they
 * no longer need, and the batch node deforms the tuples that come through (exec/carried_tuple.c).
 * Only the outer side of a join is followed, since that holds no rows in memory.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/syscache.h"

#include "pg/plan/plan.h"

/* Fewer columns are as quick to pass up. */
#define LEAST_COLUMNS 8

/* A hash join may write its outer rows to disk, so a tuple may be only this many times as wide. */
#define MOST_WIDENING 2

/* The table scan at the bottom of the outer sides of these joins, or NULL. */
static Scan *
find_outer_scan(Plan *plan)
{
	for (; gpf_is_join(plan); plan = plan->lefttree)
	{
		if (gpf_is_nullable(plan, OUTER_VAR) || !gpf_has_room(plan, 1))
			return NULL;
	}
	return gpf_is_table_scan(plan) && gpf_has_room(plan, 1) ? (Scan *) plan : NULL;
}

/* That scan's Var for one of its table's attributes, if this column is nothing else; or NULL. */
static Var *
find_attribute(const Plan *plan, int column)
{
	Var *source = (Var *) gpf_column(plan, column);

	for (; IsA(source, Var) && source->varno == OUTER_VAR; plan = plan->lefttree)
		source = (Var *) gpf_column(plan->lefttree, source->varattno);
	return IsA(source, Var) && !gpf_is_join(plan) && source->varattno > 0 ? source : NULL;
}

/* What the planner's estimate of a tuple's width may lack for an attribute that is not wanted. */
static int
hidden_width(Relation table, int number)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), number - 1);

	/* A dropped column's values stay in the tuples, and its statistics go. */
	if (attribute->attlen > 0)
		return attribute->attisdropped ? attribute->attlen : 0;
	return SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(table)),
								 Int16GetDatum(number), BoolGetDatum(false))
			   ? 0
			   : TOAST_TUPLE_THRESHOLD;
}

static bool
are_most_of_tuple(const GpfRewrite *rewrite, const Scan *scan, const Bitmapset *attributes)
{
	Relation table =
		table_open(rt_fetch(scan->scanrelid, rewrite->statement->rtable)->relid, NoLock);
	int32 *widths = palloc0(sizeof(int32) * (RelationGetNumberOfAttributes(table) + 1));
	int64 room = -get_rel_data_width(table, widths);
	bool is_heap = table->rd_tableam == GetHeapamTableAmRoutine();

	for (int number = 1; number <= RelationGetNumberOfAttributes(table); number++)
	{
		if (bms_is_member(number, attributes))
			room += (int64) MOST_WIDENING * widths[number];
		else
			room -= hidden_width(table, number);
	}
	table_close(table, NoLock);
	return is_heap && room >= 0;
}

/* The addresses of a join's expressions. */
static List *
expression_links(Plan *plan)
{
	List *links = list_make3(&plan->targetlist, &plan->qual, &((Join *) plan)->joinqual);
	ListCell *cell;

	if (IsA(plan, HashJoin))
		return lappend(lappend(links, &((HashJoin *) plan)->hashclauses),
					   &((HashJoin *) plan)->hashkeys);
	if (IsA(plan, MergeJoin))
		return lappend(links, &((MergeJoin *) plan)->mergeclauses);
	foreach (cell, castNode(NestLoop, plan)->nestParams)
	{
		lfirst(cell) = copyObject(lfirst(cell));
		links = lappend(links, &lfirst_node(NestLoopParam, cell)->paramval);
	}
	return links;
}

/* A column's number once only the `kept` ones are left. */
static int
renumbered(Bitmapset *kept, int column)
{
	Assert(bms_is_member(column, kept));
	return bms_member_index(kept, column) + 1;
}

static Node *
renumber_outer_columns(Node *node, Bitmapset *kept)
{
	if (!node || !IsA(node, Var) || ((Var *) node)->varno != OUTER_VAR)
		return expression_tree_mutator(node, renumber_outer_columns, kept);
	return (Node *) gpf_make_reference(OUTER_VAR, renumbered(kept, ((Var *) node)->varattno), node);
}

/*
 * Leaves the plan with the needed columns and those that it computes, which it returns, and then
 * the scan's tuple.
 */
static Bitmapset *
narrow_to(Plan *plan, Bitmapset *needed)
{
	Node *tuple = (Node *) makeNullConst(RECORDOID, -1, InvalidOid);
	List *columns = plan->targetlist;
	ListCell *cell;

	check_stack_depth();
	plan->targetlist = NIL;
	foreach (cell, columns)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!IsA(entry->expr, Var) && !IsA(entry->expr, Const))
			needed = bms_add_member(needed, entry->resno);
		if (bms_is_member(entry->resno, needed))
			gpf_add_column(plan, (Node *) entry->expr, OUTER_VAR);
	}
	if (gpf_is_join(plan))
	{
		Bitmapset *kept =
			narrow_to(plan->lefttree, gpf_outer_columns_in((Node *) gpf_plan_expressions(plan)));

		foreach (cell, expression_links(plan))
			*(Node **) lfirst(cell) = renumber_outer_columns(*(Node **) lfirst(cell), kept);
		tuple = (Node *) gpf_make_reference(OUTER_VAR, bms_num_members(kept) + 1, tuple);
	}
	gpf_add_column(plan, tuple, OUTER_VAR);
	return needed;
}

/* The node's calls can no longer name their columns by the child's, so they use the node's own. */
static void
describe_sources(CustomScan *node, const List *attributes, Bitmapset *kept)
{
	List *entries = node->custom_scan_tlist;
	ListCell *cell;

	node->custom_scan_tlist = NIL;
	foreach (cell, entries)
	{
		int position = foreach_current_index(cell);
		Node *source = (Node *) lfirst_node(TargetEntry, cell)->expr;

		if (position >= list_length(attributes))
			source = gpf_with_varno(source, INDEX_VAR);
		else if (list_nth(attributes, position))
			source = list_nth(attributes, position);
		else
			source = renumber_outer_columns(source, kept);
		node->custom_scan_tlist = gpf_append_entry(node->custom_scan_tlist, source);
	}
}

void
gpf_carry_tuples(const GpfRewrite *rewrite, CustomScan *node)
{
	GpfNodeSettings settings = gpf_unpack_settings(node->custom_private);
	Plan *join = outerPlan(node);
	const Scan *scan = gpf_is_join(join) ? find_outer_scan(join) : NULL;
	List *attributes = NIL;
	Bitmapset *numbers = NULL;
	Bitmapset *others = NULL;

	if (!scan || settings.rows < GPF_ROWS_TO_REPAY_SETUP)
		return;
	Assert(settings.n_columns == list_length(join->targetlist));
	for (int column = 1; column <= settings.n_columns; column++)
	{
		Var *attribute = find_attribute(join, column);

		attributes = lappend(attributes, attribute);
		if (attribute)
			numbers = bms_add_member(numbers, attribute->varattno);
		else
			others = bms_add_member(others, column);
	}
	if (bms_num_members(numbers) < LEAST_COLUMNS || !are_most_of_tuple(rewrite, scan, numbers))
		return;
	describe_sources(node, attributes, narrow_to(join, others));
	settings.carries_tuples = true;
	node->custom_private = gpf_pack_settings(&settings);
}
