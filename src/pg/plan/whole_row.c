/*
 * Replaces a table's whole row, as in gpuforest_predict('m', t), with ROW(t.a, t.b, ...).
 *
 * Building a whole row copies the tuple and fetches all of its toasted values. The batch node reads
 * the members of a RowExpr where they lie, and only those that the model needs. The scan may be
 * below joins and sorts, which then pass up its columns in place of its rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/plan/plan.h"

typedef struct References
{
	const Var *column;
	int count;
} References;

bool
gpf_is_whole_row(const Node *expression)
{
	if (IsA(expression, ConvertRowtypeExpr))
		expression = (const Node *) ((const ConvertRowtypeExpr *) expression)->arg;
	return IsA(expression, Var) && ((const Var *) expression)->varattno == 0 &&
		   ((const Var *) expression)->vartype != RECORDOID;
}

/* Whether it returns its input's tuples as they are, so that its target list must match. */
static bool
cannot_project(const Plan *plan)
{
	return IsA(plan, Sort) || IsA(plan, IncrementalSort) || IsA(plan, Hash) ||
		   IsA(plan, Material) || IsA(plan, Memoize);
}

/* Not through an outer join, for which a NULL row differs from a row of NULLs. */
static const Var *
input_column(const Plan *plan, int column)
{
	const Var *source = (const Var *) gpf_column(plan, column);

	if (!gpf_relays_columns(plan) || IsA(plan, WindowAgg) || IsA(plan, GatherMerge) ||
		!IsA(source, Var) || gpf_is_nullable(plan, source->varno))
		return NULL;
	return source;
}

/* The scan whose whole row this column is, if every node down to it has room for more columns. */
static const Scan *
find_scan(const Plan *plan, int column, int room)
{
	while (gpf_has_room(plan, room))
	{
		if (gpf_reads_table_rows(plan))
			return gpf_is_whole_row(gpf_column(plan, column)) ? (const Scan *) plan : NULL;

		const Var *source = input_column(plan, column);

		if (!source)
			break;
		plan = gpf_input(plan, source->varno);
		column = source->varattno;
	}
	return NULL;
}

/* Passes the scan's `fields` up the way that `column` came, and replaces them with Vars. */
static void
pass_up_fields(Plan *plan, int column, List *fields, int as_varno)
{
	const Var *source = gpf_reads_table_rows(plan) ? NULL : input_column(plan, column);
	GpfExpressionIndex index = gpf_index_targetlist(plan->targetlist);
	ListCell *cell;

	check_stack_depth();
	if (source)
		pass_up_fields(gpf_input(plan, source->varno), source->varattno, fields, source->varno);
	foreach (cell, fields)
	{
		Var *field = lfirst(cell);

		if (!IsA(field, Var))
			continue;
		if (cannot_project(plan) && field->varattno <= list_length(plan->targetlist))
			lfirst(cell) = gpf_make_reference(as_varno, field->varattno, (Node *) field);
		else
			lfirst(cell) = gpf_find_or_add_column(plan, &index, (Node *) field, as_varno);
	}
	Assert(!cannot_project(plan) ||
		   list_length(plan->targetlist) == list_length(plan->lefttree->targetlist));
}

/* The row's type may be that of a parent table, whose columns are matched by name. */
static Node *
make_field(const Scan *scan, const RangeTblEntry *table, Form_pg_attribute field)
{
	if (field->attisdropped)
		return (Node *) makeNullConst(INT4OID, -1, InvalidOid);

	AttrNumber number = field->attnum;

	if (field->attrelid != table->relid)
		number = get_attnum(table->relid, NameStr(field->attname));
	if (number == InvalidAttrNumber)
		elog(ERROR, "relation %u has no column \"%s\"", table->relid, NameStr(field->attname));
	return (Node *) makeVar((int) scan->scanrelid, number, field->atttypid, field->atttypmod,
							field->attcollation, 0);
}

RowExpr *
gpf_expand_whole_row(const GpfRewrite *rewrite, Plan *plan, int column, int room)
{
	if (!find_scan(plan, column, 0))
		return NULL;

	Oid type = exprType(gpf_column(plan, column));
	TupleDesc descriptor = lookup_rowtype_tupdesc_copy(type, -1);
	const Scan *scan = find_scan(plan, column, descriptor->natts + room);

	if (!scan)
		return NULL;

	const RangeTblEntry *table = rt_fetch(scan->scanrelid, rewrite->statement->rtable);
	RowExpr *row = makeNode(RowExpr);

	row->row_typeid = type;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	for (int i = 0; i < descriptor->natts; i++)
		row->args = lappend(row->args, make_field(scan, table, TupleDescAttr(descriptor, i)));
	pass_up_fields(plan, column, row->args, OUTER_VAR);
	return row;
}

static bool
count_references(Node *node, References *references)
{
	if (node && IsA(node, Var))
		references->count += ((Var *) node)->varno == references->column->varno &&
							 ((Var *) node)->varattno == references->column->varattno;
	return expression_tree_walker(node, count_references, references);
}

static bool
is_sort_key(const Plan *plan, int column)
{
	const Sort *sort = (const Sort *) plan;

	for (int i = 0; (IsA(plan, Sort) || IsA(plan, IncrementalSort)) && i < sort->numCols; i++)
	{
		if (sort->sortColIdx[i] == column)
			return true;
	}
	return false;
}

void
gpf_drop_whole_row(Plan *plan, int column)
{
	while (!gpf_reads_table_rows(plan))
	{
		References references = {input_column(plan, column)};

		if (!references.column)
			return;
		count_references((Node *) gpf_plan_expressions(plan), &references);
		if (references.count > 1 || is_sort_key(plan, column))
			return;
		plan = gpf_input(plan, references.column->varno);
		column = references.column->varattno;
	}
	gpf_blank_column(plan, column);
}
