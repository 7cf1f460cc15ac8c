/*
 * Warns about features that score without error, but probably not as their author meant.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "pg/input/decoder.h"

/* However many calls, partitions and processes a statement has, it warns once. */
static bool
first_in_statement(TimestampTz *last_warned)
{
	if (IsParallelWorker() || *last_warned == GetCurrentStatementStartTimestamp())
		return false;
	*last_warned = GetCurrentStatementStartTimestamp();
	return true;
}

static void
warn_about_codes(const GpfDecoder *decoder)
{
	static TimestampTz last_warned;
	const GpfHead *head = decoder->head;

	if (!decoder->positional || head->inputs.array_categories != GPF_ARRAYS_UNDECLARED)
		return;
	for (uint32 i = 0; i < head->inputs.n_features; i++)
	{
		if (head->inputs.features[i].kind == GPF_NAMED && head->inputs.features[i].numeric_names &&
			first_in_statement(&last_warned))
			ereport(
				WARNING, errcode(ERRCODE_WARNING),
				errmsg("feature %s of model \"%s\" is read from the array as a category code, "
					   "not as a category name",
					   gpf_feature_label(head, i), decoder->model->version->name),
				errdetail("Its categories are named by numbers, and a code is a name's position "
						  "among them."),
				errhint("Pass a row, or load the model with array_categories => 'codes' or "
						"'names'."));
	}
}

/* The type that the parser cast to real to make an array's elements agree, if that loses digits. */
static Oid
narrowed_type(const Node *element)
{
	const FuncExpr *cast = (const FuncExpr *) element;

	if (!IsA(element, FuncExpr) || cast->funcformat != COERCE_IMPLICIT_CAST ||
		cast->funcresulttype != FLOAT4OID)
		return InvalidOid;

	Oid type = exprType(linitial(cast->args));

	return type == INT2OID ? InvalidOid : type;
}

static void
warn_about_narrowing(const GpfDecoder *decoder, const Expr *features)
{
	static TimestampTz last_warned;
	ListCell *cell;

	if (decoder->head->inputs.float32_input || !features || !IsA(features, ArrayExpr))
		return;
	foreach (cell, ((const ArrayExpr *) features)->elements)
	{
		Oid type = narrowed_type(lfirst(cell));

		if (OidIsValid(type) && first_in_statement(&last_warned))
			ereport(
				WARNING, errcode(ERRCODE_WARNING),
				errmsg("ARRAY[...] rounds element %d from %s to real, but model \"%s\" compares "
					   "in double precision",
					   foreach_current_index(cell) + 1, format_type_be(type),
					   decoder->model->version->name),
				errdetail("One real element makes the whole array real."),
				errhint("Write ARRAY[...]::float8[], or pass a row."));
	}
}

/* See forest/decimals.h. */
static void
warn_about_real_columns(const GpfDecoder *decoder)
{
	static TimestampTz last_warned;
	const GpfHead *head = decoder->head;

	for (uint32 i = 0; i < head->inputs.n_features && !decoder->positional; i++)
	{
		if ((head->inputs.features[i].rules & GPF_SPLITS_DECIMALS) &&
			decoder->steps[i].type.oid == FLOAT4OID && first_in_statement(&last_warned))
			ereport(
				WARNING, errcode(ERRCODE_WARNING),
				errmsg(
					"feature %s is a real column, but model \"%s\" was trained on decimals in double precision",
					gpf_feature_label(head, i), decoder->model->version->name),
				errdetail(
					"The real 0.3 is scored as 0.30000001, which can be on the other side of a split than the 0.3 that training saw."),
				errhint(
					"Score a view that casts the column with ::text::float8, or train on values that were cast with ::float8."));
	}
}

void
gpf_warn_about_features(GpfDecoder *decoder, const Expr *features)
{
	if (decoder->is_reviewed)
		return;
	decoder->is_reviewed = true;
	warn_about_codes(decoder);
	warn_about_real_columns(decoder);
	warn_about_narrowing(decoder, features);
}
