/*
 * Takes the batch node's calls apart. ARRAY[...] and ROW(...) are split into their members, so that
 * the decoder can read those where they lie and neither is ever built.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "pg/exec/calls.h"

static bool
can_split(const Expr *features)
{
	return IsA(features, RowExpr) ||
		   (IsA(features, ArrayExpr) && !((const ArrayExpr *) features)->multidims &&
			list_length(((const ArrayExpr *) features)->elements) <= MaxTupleAttributeNumber);
}

/* The members of ROW(...) that are not dropped columns. Sets *names to theirs. */
static List *
split_row(const RowExpr *row, char ***names)
{
	TupleDesc type =
		row->row_typeid == RECORDOID ? NULL : lookup_rowtype_tupdesc(row->row_typeid, -1);
	List *members = NIL;
	ListCell *cell;

	*names = palloc(sizeof(char *) * list_length(row->args));
	foreach (cell, row->args)
	{
		int position = foreach_current_index(cell);

		if (type && TupleDescAttr(type, position)->attisdropped)
			continue;
		(*names)[list_length(members)] =
			type ? pstrdup(NameStr(TupleDescAttr(type, position)->attname))
			: position < list_length(row->colnames) ? strVal(list_nth(row->colnames, position))
													: "";
		members = lappend(members, lfirst(cell));
	}
	if (type)
		ReleaseTupleDesc(type);
	return members;
}

/* The casts that gpf_apply_cast() can stand in for. */
static bool
is_widening_cast(const Expr *member, bool is_always_read)
{
	switch (IsA(member, FuncExpr) ? ((const FuncExpr *) member)->funcid : InvalidOid)
	{
		case F_FLOAT8_INT2:
		case F_FLOAT8_INT4:
		case F_FLOAT8_INT8:
		case F_FLOAT8_FLOAT4:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
			return true;
		case F_FLOAT8_NUMERIC:
			/* It can fail, which would go unseen in a column that the model does not read. */
			return is_always_read;
		default:
			return false;
	}
}

/* What must be evaluated for a member, which is often just a column. Sets *type to its type. */
static Expr *
strip_member(Expr *member, bool is_always_read, GpfType *type)
{
	Oid cast_to = InvalidOid;

	if (is_widening_cast(member, is_always_read))
	{
		cast_to = exprType((Node *) member);
		member = linitial(((FuncExpr *) member)->args);
	}
	*type = gpf_describe_type(exprType((Node *) member));
	type->cast_to = cast_to;
	while (IsA(member, RelabelType))
		member = ((RelabelType *) member)->arg;
	return member;
}

static GpfFeaturesArgument *
create_features(Expr *expression, PlanState *node, ExprContext *context)
{
	GpfFeaturesArgument *features = palloc0(sizeof(GpfFeaturesArgument));
	List *members = list_make1(expression);
	ListCell *cell;

	features->expression = expression;
	features->is_split = can_split(expression);
	if (features->is_split)
		members = IsA(expression, RowExpr) ? split_row((RowExpr *) expression, &features->names)
										   : list_copy(((ArrayExpr *) expression)->elements);
	features->types = palloc(sizeof(GpfType) * list_length(members));
	features->values = palloc(sizeof(*features->values) * list_length(members));
	foreach (cell, members)
	{
		GpfType *type = &features->types[foreach_current_index(cell)];

		lfirst(cell) = strip_member(lfirst(cell), IsA(expression, ArrayExpr), type);
		features->can_raise |= !IsA(lfirst(cell), Var) || OidIsValid(type->cast_to);
	}
	gpf_arguments_init(&features->fields, members, node, context);
	if (features->fields.projection)
		features->computed = palloc(sizeof(char *) * list_length(members));
	return features;
}

void
gpf_node_call_init(GpfNodeCall *call, const FuncExpr *expression, List **features, PlanState *node,
				   ExprContext *context)
{
	Expr *argument = list_nth(expression->args, GPF_FEATURES_ARG);
	List *extras = list_copy_tail(expression->args, GPF_FIRST_EXTRA_ARG);
	ListCell *cell;

	*call = (GpfNodeCall){.function = gpf_function_by_oid(expression->funcid),
						  .result_type = expression->funcresulttype,
						  .n_args = list_length(expression->args),
						  .model_varies = gpf_varies(linitial(expression->args)),
						  .extras_vary = gpf_varies((Node *) extras)};
	Assert(call->function && call->n_args <= GPF_MAX_ARGS);
	gpf_arguments_init(&call->others, lcons(linitial(expression->args), extras), node, context);
	foreach (cell, *features)
	{
		call->features = lfirst(cell);
		if (equal(call->features->expression, argument))
			return;
	}
	call->features = create_features(argument, node, context);
	*features = lappend(*features, call->features);
}

static int
argument_number(int other)
{
	return other == 0 ? GPF_MODEL_ARG : GPF_FIRST_EXTRA_ARG + other - 1;
}

bool
gpf_collect_arguments(const GpfNodeCall *call, NullableDatum *args)
{
	for (int i = 0; i < call->n_args - 1; i++)
	{
		int number = argument_number(i);

		args[number] = gpf_argument(&call->others, i);
		if (args[number].isnull &&
			(number == GPF_MODEL_ARG || number != call->function->optional_arg))
			return false;
	}
	return true;
}

NullableDatum *
gpf_copy_arguments(const GpfNodeCall *call, const NullableDatum *args)
{
	NullableDatum *copy = palloc0(sizeof(NullableDatum) * GPF_MAX_ARGS);

	for (int i = 0; i < call->n_args - 1; i++)
	{
		int number = argument_number(i);

		copy[number] = args[number];
		if (!args[number].isnull && exprType(list_nth(call->others.expressions, i)) != INT4OID)
			copy[number].value = datumCopy(args[number].value, false, -1);
	}
	return copy;
}
