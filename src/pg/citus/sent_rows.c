/*
 * Keeps a row in a call's features whole, when Citus sends the query to its workers as text.
 *
 * Citus works from the query as the planner has simplified it, and so does four kinds of harm:
 *
 * - A subquery's row has become ROW(b, a). The node still has the names, but SQL cannot write
 *   them, so a worker would read the fields by position. It travels as named_row(ROW(b, a),
 *   '{b,a}'), which the worker's planner turns back into a node with names, to be batched as usual.
 * - A view's row has become the same with a type, which is written only if its cast is explicit.
 * - To move a table's rows for a join, Citus keeps the columns that the query mentions and makes
 *   the rest NULL. A whole row mentions none, so it is given a condition that does.
 * - It casts the row of a view, or of a table that it has moved, back to its type. That turns the
 *   NULL of an outer join into a row of NULLs. Nothing done here reaches that cast, so it is
 *   refused.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "pg/citus/citus.h"

PG_FUNCTION_INFO_V1(gpuforest_named_row);
PG_FUNCTION_INFO_V1(gpuforest_sent_rows_support);

static bool
may_be_sent(const PlannerInfo *root)
{
	const List *from = root && root->parse ? root->parse->rtable : NIL;
	ListCell *cell;

	foreach (cell, from)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && gpf_citus_has_shards(entry->relid))
			return true;
	}
	return false;
}

/* The names that ROW() gives its fields. */
static List *
anonymous_names(int count)
{
	List *names = NIL;

	for (int i = 1; i <= count; i++)
		names = lappend(names, makeString(psprintf("f%d", i)));
	return names;
}

static Oid
find_named_row(void)
{
	Oid types[] = {RECORDOID, TEXTARRAYOID};
	List *name = list_make2(makeString(GPF_INTERNAL_SCHEMA), makeString("named_row"));

	return LookupFuncName(name, lengthof(types), types, false);
}

/*
 * For a database that is not updated yet, and so lacks named_row(). If the names do get lost, the
 * worker refuses the row, since it reads by position only a ROW() that stands alone.
 */
static Node *
wrap_in_coalesce(RowExpr *row)
{
	CoalesceExpr *wrapper = makeNode(CoalesceExpr);

	wrapper->coalescetype = RECORDOID;
	wrapper->args = list_make1(row);
	return (Node *) wrapper;
}

static Node *
spell_out_names(RowExpr *row)
{
	List *anonymous = anonymous_names(list_length(row->args));
	ArrayBuildState *names = NULL;
	ListCell *cell;

	if (row->row_typeid != RECORDOID)
		row->row_format = COERCE_EXPLICIT_CAST;
	if (row->row_typeid != RECORDOID || row->colnames == NIL || equal(row->colnames, anonymous))
		return (Node *) row;
	if (!OidIsValid(gpf_internal_schema()))
		return wrap_in_coalesce(row);
	foreach (cell, row->colnames)
		names = accumArrayResult(names, CStringGetTextDatum(strVal(lfirst(cell))), false, TEXTOID,
								 CurrentMemoryContext);
	row->colnames = anonymous;

	Const *array = makeConst(TEXTARRAYOID, -1, DEFAULT_COLLATION_OID, -1,
							 makeArrayResult(names, CurrentMemoryContext), false, false);

	return (Node *) makeFuncExpr(find_named_row(), RECORDOID, list_make2(row, array), InvalidOid,
								 DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

/* CASE WHEN true OR ROW(t.a, t.b, ...) IS NULL THEN t ELSE t END, which a worker reduces to t. */
static Node *
mention_columns(Var *whole_row)
{
	TupleDesc descriptor = lookup_rowtype_tupdesc_copy(whole_row->vartype, -1);
	RowExpr *row = makeNode(RowExpr);
	NullTest *test = makeNode(NullTest);
	CaseWhen *always = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		Var *column = copyObject(whole_row);

		column->varattno = column->varattnosyn = attribute->attnum;
		column->varnosyn = column->varno;
		column->vartype = attribute->atttypid;
		column->vartypmod = attribute->atttypmod;
		column->varcollid = attribute->attcollation;
		if (!attribute->attisdropped)
			row->args = lappend(row->args, column);
	}
	row->row_typeid = RECORDOID;
	row->colnames = anonymous_names(list_length(row->args));
	test->arg = (Expr *) row;
	test->nulltesttype = IS_NULL;
	test->argisrow = true;
	always->expr = make_orclause(list_make2(makeBoolConst(true, false), test));
	always->result = (Expr *) whole_row;
	choice->casetype = whole_row->vartype;
	choice->args = list_make1(always);
	choice->defresult = (Expr *) copyObject(whole_row);
	return (Node *) choice;
}

/* Whether an outer join in this part of a FROM clause can make that item's row NULL. */
static bool
is_nullable(Node *from, int item, bool is_below_nullable)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		return is_below_nullable && ((RangeTblRef *) from)->rtindex == item;
	if (IsA(from, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) from;
		bool is_full = join->jointype == JOIN_FULL;

		return is_nullable(join->larg, item,
						   is_below_nullable || is_full || join->jointype == JOIN_RIGHT) ||
			   is_nullable(join->rarg, item,
						   is_below_nullable || is_full || join->jointype == JOIN_LEFT);
	}
	foreach (cell, castNode(FromExpr, from)->fromlist)
	{
		if (is_nullable(lfirst(cell), item, is_below_nullable))
			return true;
	}
	return false;
}

static void
refuse_nullable_row(Oid type)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot score a row of \"%s\" on the nullable side of this distributed join",
				   format_type_be(type)),
			errdetail("Citus would give a row of NULLs, which has a score, where there is no row."),
			errhint("Join to (SELECT * FROM %s) instead, and pass that subquery's row.",
					format_type_be(type)));
}

/* Whether all else in the FROM clause refers to that item, so that no join can make it NULL. */
static bool
leads_the_rest(const PlannerInfo *root, int item)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *other = root->simple_rel_array[i];

		if (i != item && other && other->reloptkind == RELOPT_BASEREL &&
			!bms_is_member(item, other->lateral_relids))
			return false;
	}
	return true;
}

/*
 * A lateral subquery is planned after the query around it has settled which columns to supply. It
 * is then too late to mention others, so the table must be one that Citus has no cause to move.
 */
static Node *
keep_lateral_row_whole(Var *var, const PlannerInfo *outer)
{
	if (gpf_citus_is_local(rt_fetch(var->varno, outer->parse->rtable)->relid) ||
		!leads_the_rest(outer, var->varno))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot score a row of \"%s\" in a lateral subquery of this distributed join",
				   format_type_be(var->vartype)),
			errdetail("Citus may make its columns NULL."),
			errhint("Join to (SELECT * FROM %s) instead, and pass that subquery's row.",
					format_type_be(var->vartype)));
	return (Node *) var;
}

static Node *
keep_var_whole(Var *var, const PlannerInfo *root)
{
	for (Index level = 0; root && level < var->varlevelsup; level++)
		root = root->parent_root;
	if (var->varattno != 0 || var->vartype == RECORDOID || !may_be_sent(root))
		return (Node *) var;

	RTEKind kind = rt_fetch(var->varno, root->parse->rtable)->rtekind;

	if (kind == RTE_SUBQUERY && is_nullable((Node *) root->parse->jointree, var->varno, false))
		refuse_nullable_row(var->vartype);

	/* Citus moves a table only to join it with something else. */
	if (kind != RTE_RELATION || list_length(root->parse->rtable) == 1)
		return (Node *) var;
	if (var->varlevelsup > 0 && root->simple_rel_array != NULL)
		return keep_lateral_row_whole(var, root);
	return mention_columns(var);
}

static Node *
keep_whole(Node *node, PlannerInfo *root)
{
	if (!node)
		return NULL;

	/* The planner puts a view's row in a placeholder when an outer join can make it NULL. */
	const RowExpr *held =
		IsA(node, PlaceHolderVar) ? (RowExpr *) ((PlaceHolderVar *) node)->phexpr : NULL;

	if (held && IsA(held, RowExpr) && held->row_typeid != RECORDOID &&
		held->row_format == COERCE_IMPLICIT_CAST && may_be_sent(root))
		refuse_nullable_row(held->row_typeid);

	node = expression_tree_mutator(node, keep_whole, root);
	if (IsA(node, RowExpr) && may_be_sent(root))
		return spell_out_names((RowExpr *) node);
	return IsA(node, Var) ? keep_var_whole((Var *) node, root) : node;
}

Node *
gpf_citus_keep_rows_whole(const SupportRequestSimplify *request)
{
	if (!gpf_has_citus())
		return NULL;

	FuncExpr *call = copyObject(request->fcall);

	call->args = (List *) keep_whole((Node *) call->args, request->root);
	return (Node *) call;
}

static List *
read_names(Datum array, int n_fields)
{
	Datum *elements;
	int count;
	List *names = NIL;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL,
					  &count);
	if (count != n_fields)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%d names were given for a row of %d fields", count, n_fields),
				errhint("Give one name for each field."));
	for (int i = 0; i < count; i++)
	{
		Datum name = DirectFunctionCall1(text_name, elements[i]);

		names = lappend(names, makeString(NameStr(*DatumGetName(name))));
	}
	return names;
}

static Node *
restore_names(const SupportRequestSimplify *request)
{
	const Node *argument = linitial(request->fcall->args);
	const Const *names = lsecond(request->fcall->args);

	if (may_be_sent(request->root) || !IsA(argument, RowExpr) || exprType(argument) != RECORDOID ||
		!IsA(names, Const) || names->constisnull)
		return NULL;

	RowExpr *row = copyObjectImpl(argument);

	row->colnames = read_names(names->constvalue, list_length(row->args));
	return (Node *) row;
}

/* For named_row(), and for the functions that take features but are not batched. */
Datum
gpuforest_sent_rows_support(PG_FUNCTION_ARGS)
{
	const SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	PG_RETURN_POINTER(request->fcall->funcresulttype == RECORDOID
						  ? restore_names(request)
						  : gpf_citus_keep_rows_whole(request));
}

/* It runs only where the planner has left it, as for a row of constants. */
Datum
gpuforest_named_row(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER_COPY(0);

	if (HeapTupleHeaderGetTypeId(row) != RECORDOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot name the fields of a row of type %s",
					   format_type_be(HeapTupleHeaderGetTypeId(row))),
				errhint("That type names them already. Pass ROW(...)."));

	TupleDesc descriptor = lookup_rowtype_tupdesc_copy(RECORDOID, HeapTupleHeaderGetTypMod(row));
	List *names = read_names(PG_GETARG_DATUM(1), descriptor->natts);

	for (int i = 0; i < descriptor->natts; i++)
		namestrcpy(&TupleDescAttr(descriptor, i)->attname, strVal(list_nth(names, i)));
	descriptor->tdtypmod = -1;
	BlessTupleDesc(descriptor);
	HeapTupleHeaderSetTypMod(row, descriptor->tdtypmod);
	PG_RETURN_POINTER(row);
}
