/*
 * Builds a batch node, and rewrites expressions to run on top of it.
 */
#include "postgres.h"

#include "access/tupdesc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/plan/plan.h"

/* Makes a new node the parent of `child`, with the same estimates and parameters. */
static void
stack_node(GpfSurvey *survey, Plan *plan, Plan *child)
{
	plan->plan_node_id = ++survey->last_node_id;
	plan->lefttree = child;
	plan->startup_cost = child->startup_cost;
	plan->total_cost = child->total_cost;
	plan->plan_rows = child->plan_rows;
	plan->plan_width = child->plan_width;
	plan->parallel_safe = child->parallel_safe;
	plan->extParam = child->extParam;
	plan->allParam = child->allParam;
}

void
gpf_inherit_params(Plan *plan, const Plan *parent)
{
	plan->extParam = bms_union(plan->extParam, parent->allParam);
	plan->allParam = bms_union(plan->allParam, parent->allParam);
}

Plan *
gpf_add_projection(GpfSurvey *survey, const Plan *parent)
{
	Plan *result = &makeNode(Result)->plan;

	stack_node(survey, result, parent->lefttree);
	gpf_inherit_params(result, parent);
	result->targetlist = gpf_pass_columns(parent->lefttree->targetlist, OUTER_VAR);
	return result;
}

/* Has the child compute an expression of its inputs. Returns the column's number. */
static int
add_column(GpfSplice *splice, Node *expression)
{
	TargetEntry *entry = tlist_member((Expr *) expression, splice->child->targetlist);

	if (entry && gpf_expression_hazard(splice->survey, expression) != GPF_VOLATILE &&
		!contain_volatile_functions(expression))
		return entry->resno;
	splice->child->targetlist = gpf_append_entry(splice->child->targetlist, expression);
	return list_length(splice->child->targetlist);
}

/* Puts an expression in terms of the child's inputs. */
static Node *
lower(Node *node, GpfSplice *splice)
{
	return splice->has_columns ? gpf_lower(node, splice->child) : node;
}

static Var *
refer_to(GpfSplice *splice, int varno, Node *expression)
{
	if (splice->has_columns && IsA(expression, Var))
		return gpf_make_reference(varno, ((Var *) expression)->varattno, expression);
	return gpf_make_reference(varno, add_column(splice, lower(expression, splice)), expression);
}

static Node *
over_child(Node *node, GpfSplice *splice)
{
	if (node && gpf_is_leaf_expression(node))
		return (Node *) refer_to(splice, OUTER_VAR, node);
	return expression_tree_mutator(node, over_child, splice);
}

/* The table that the child scans, if the expression is its whole row; otherwise InvalidOid. */
static Oid
whole_row_table(const GpfSplice *splice, const Node *expression)
{
	if (IsA(expression, ConvertRowtypeExpr))
		expression = (const Node *) ((const ConvertRowtypeExpr *) expression)->arg;
	if (!gpf_is_table_scan(splice->child) || !IsA(expression, Var) ||
		((const Var *) expression)->varattno != 0 ||
		((const Var *) expression)->vartype == RECORDOID)
		return InvalidOid;
	return rt_fetch(((Scan *) splice->child)->scanrelid, splice->survey->statement->rtable)->relid;
}

/*
 * Spells a whole row out as ROW(a, b, ...), which the node reads without building it or fetching
 * its unused values. The row's type may be that of a parent table, whose columns go by name.
 */
static Node *
spell_out_row(GpfSplice *splice, Oid table, Oid type)
{
	TupleDesc descriptor = lookup_rowtype_tupdesc_copy(type, -1);
	RowExpr *row = makeNode(RowExpr);

	row->row_typeid = type;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);
		Node *field = (Node *) makeNullConst(INT4OID, -1, InvalidOid);

		if (!column->attisdropped)
		{
			field = (Node *) makeVar((int) ((Scan *) splice->child)->scanrelid,
									 get_attnum(table, NameStr(column->attname)), column->atttypid,
									 column->atttypmod, column->attcollation, 0);
			field = (Node *) gpf_make_reference(OUTER_VAR, add_column(splice, field), field);
		}
		row->args = lappend(row->args, field);
	}
	return (Node *) row;
}

static Node *
argument_over_child(GpfSplice *splice, Node *argument)
{
	Oid table = whole_row_table(splice, lower(argument, splice));

	if (OidIsValid(table))
		return spell_out_row(splice, table, exprType(argument));
	if (gpf_expression_hazard(splice->survey, argument) > GPF_CATCHABLE)
		return (Node *) refer_to(splice, OUTER_VAR, argument);
	return over_child(argument, splice);
}

static Node *
over_node(Node *node, GpfSplice *splice)
{
	if (node && IsA(node, Var))
		return (Node *) gpf_make_reference(splice->varno, ((Var *) node)->varattno, node);
	return expression_tree_mutator(node, over_node, splice);
}

static int
add_call(GpfSplice *splice, FuncExpr *call)
{
	ListCell *cell;

	foreach (cell, splice->calls)
	{
		if (equal(lfirst(cell), call))
			return foreach_current_index(cell) + 1;
	}
	splice->calls = lappend(splice->calls, call);
	return list_length(splice->calls);
}

/* The node skips a row that has no model. */
static Node *
guard_model(GpfSplice *splice, Expr *model, Expr *guard)
{
	return gpf_make_case((Expr *) argument_over_child(splice, (Node *) guard), model,
						 (Expr *) makeNullConst(TEXTOID, -1, exprCollation((Node *) model)));
}

static Node *
batch_call(GpfSplice *splice, const GpfFoundCall *found)
{
	FuncExpr *call = copyObject(found->call);
	CoalesceExpr *either = makeNode(CoalesceExpr);
	ListCell *cell;

	foreach (cell, call->args)
		lfirst(cell) = argument_over_child(splice, lfirst(cell));
	if (found->guard)
		linitial(call->args) = guard_model(splice, linitial(call->args), found->guard);

	Var *result = gpf_make_reference(splice->varno, add_call(splice, call), (Node *) call);

	splice->result_vars = lappend(splice->result_vars, result);
	either->coalescetype = call->funcresulttype;
	either->coalescecollid = call->funccollid;
	either->args = list_make2(result, over_node((Node *) call, splice));
	either->location = -1;
	return (Node *) either;
}

static Node *
splice_node(Node *node, GpfSplice *splice)
{
	if (!node)
		return NULL;

	const GpfFoundCall *chosen = gpf_find_among(node, splice->chosen);

	if (chosen)
		return batch_call(splice, chosen);

	bool is_column = splice->has_columns ? IsA(node, Var) && ((Var *) node)->varno == splice->varno
										 : gpf_is_leaf_expression(node) ||
											   gpf_find_among(node, splice->sunk) != NULL;

	if (!is_column)
		return expression_tree_mutator(node, splice_node, splice);

	Var *column = refer_to(splice, splice->varno, node);

	splice->held = bms_add_member(splice->held, column->varattno);
	return (Node *) column;
}

Node *
gpf_splice_expression(GpfSplice *splice, Node *expression)
{
	return splice_node(expression, splice);
}

/* Spares the child from building whole rows that are now read column by column. */
static void
drop_unused_rows(GpfSplice *splice)
{
	Bitmapset *used = bms_union(splice->held, gpf_columns_in((Node *) splice->calls));
	ListCell *cell;

	foreach (cell, splice->child->targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (!bms_is_member(entry->resno, used) &&
			OidIsValid(whole_row_table(splice, (Node *) entry->expr)))
			entry->expr = (Expr *) makeNullConst(exprType((Node *) entry->expr), -1, InvalidOid);
	}
}

CustomScan *
gpf_splice_finish(GpfSplice *splice, GpfNodeSettings settings)
{
	CustomScan *node = makeNode(CustomScan);
	Plan *plan = &node->scan.plan;
	ListCell *cell;

	drop_unused_rows(splice);
	settings.n_columns = list_length(splice->child->targetlist);
	settings.used_above = splice->held;
	foreach (cell, splice->result_vars)
		lfirst_node(Var, cell)->varattno += (AttrNumber) settings.n_columns;
	node->custom_scan_tlist = gpf_pass_columns(splice->child->targetlist, OUTER_VAR);
	foreach (cell, splice->calls)
		node->custom_scan_tlist = gpf_append_entry(node->custom_scan_tlist, lfirst(cell));
	node->custom_private = gpf_pack_settings(&settings);
	node->methods = &gpf_node_methods;

	stack_node(splice->survey, plan, splice->child);
	plan->targetlist = gpf_pass_columns(node->custom_scan_tlist, INDEX_VAR);

	/* An Append can wait only on a foreign scan that is its own child. */
	splice->child->async_capable = false;
	return node;
}
