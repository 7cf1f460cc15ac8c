/*
 * Ties calls to models, and finds the work that they can share. Nothing here raises an error about
 * a model or its features: a call that cannot be bound is left to the ordinary function.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "pg/exec/binding.h"
#include "pg/exec/node.h"

/* A stream that gets only some rows starts this small, in case there are many such streams. */
#define FIRST_PARTIAL_BATCH_ROWS 64

/* The fields of ROW(...) that are not dropped columns, and their descriptor. */
static List *
split_row(const RowExpr *row, TupleDesc *fields)
{
	TupleDesc whole =
		row->row_typeid == RECORDOID ? NULL : lookup_rowtype_tupdesc_copy(row->row_typeid, -1);
	List *members = NIL;
	List *names = whole ? NIL : row->colnames;

	if (!whole)
		members = row->args;
	for (int i = 0; whole && i < list_length(row->args); i++)
	{
		if (TupleDescAttr(whole, i)->attisdropped)
			continue;
		members = lappend(members, list_nth(row->args, i));
		names = lappend(names, makeString(NameStr(TupleDescAttr(whole, i)->attname)));
	}
	*fields = ExecTypeFromExprList(members);
	ExecTypeSetColNames(*fields, names);
	return members;
}

static bool
can_split(const Expr *features)
{
	return IsA(features, RowExpr) ||
		   (IsA(features, ArrayExpr) && !((const ArrayExpr *) features)->multidims &&
			list_length(((const ArrayExpr *) features)->elements) <= MaxTupleAttributeNumber);
}

static GpfInput *
find_input(const List *inputs, const Expr *features, bool is_split)
{
	ListCell *cell;

	foreach (cell, inputs)
	{
		GpfInput *input = lfirst(cell);

		if (input->is_split == is_split && equal(input->expression, features))
			return input;
	}
	return NULL;
}

static List *
input_members(GpfInput *input)
{
	if (!input->is_split)
		return list_make1(input->expression);
	if (IsA(input->expression, RowExpr))
		return split_row((RowExpr *) input->expression, &input->fields);
	return ((ArrayExpr *) input->expression)->elements;
}

void
gpf_node_call_init(GpfNodeCall *call, const FuncExpr *expression, List **inputs, PlanState *node,
				   ExprContext *context)
{
	const GpfFunction *function = gpf_function_by_oid(expression->funcid);
	Expr *features = list_nth(expression->args, GPF_FEATURES_ARG);
	List *extras = list_copy_tail(expression->args, GPF_FIRST_EXTRA_ARG);
	bool is_split = can_split(features) && !function->shows_features;

	*call = (GpfNodeCall){.function = function,
						  .n_args = list_length(expression->args),
						  .input = find_input(*inputs, features, is_split),
						  .model_varies = gpf_varies(linitial(expression->args)),
						  .bindings = {CurrentMemoryContext}};
	call->extras_vary = function->shows_features || gpf_varies((Node *) extras);
	gpf_arguments_init(&call->others, lcons(linitial(expression->args), extras), node, context);
	if (call->input)
		return;
	call->input = palloc0(sizeof(GpfInput));
	call->input->expression = features;
	call->input->is_split = is_split;
	gpf_arguments_init(&call->input->arguments, input_members(call->input), node, context);
	*inputs = lappend(*inputs, call->input);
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
		args[argument_number(i)] = gpf_argument(&call->others, i);
		if (args[argument_number(i)].isnull)
			return false;
	}
	return true;
}

void
gpf_keep_arguments(const GpfNodeCall *call, NullableDatum *args)
{
	for (int i = 0; i < call->n_args - 1; i++)
	{
		Datum *value = &args[argument_number(i)].value;

		if (exprType(list_nth(call->others.expressions, i)) == TEXTOID)
			*value = datumCopy(*value, false, -1);
	}
}

/* A reader of a split input is pointed straight at the evaluated arguments. */
static bool
expect_input(GpfReader *reader, const GpfInput *input)
{
	if (!input->is_split)
		return gpf_reader_expect_type(reader, exprType((Node *) input->expression));
	if (input->fields
			? !gpf_reader_expect_fields(reader, input->fields)
			: !gpf_reader_expect_elements(reader, ((ArrayExpr *) input->expression)->element_typeid,
										  list_length(input->arguments.expressions)))
		return false;
	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
		reader->sources[i] = input->arguments.places[reader->sources[i]];
	return true;
}

/* Finds the job in the stream, or adds it if that wastes nothing. Returns its number, or -1. */
static int
join_stream(GpfStream *stream, GpfJob job, bool gets_every_row)
{
	for (int i = 0; i < stream->n_jobs; i++)
	{
		if (stream->jobs[i].model->head == job.model->head && stream->jobs[i].work == job.work)
			return i;
	}
	if (stream->n_jobs > 0 && (stream->queue || stream->n_jobs == GPF_MAX_JOBS || !gets_every_row ||
							   !stream->gets_every_row))
		return -1;
	stream->jobs[stream->n_jobs] = job;
	return stream->n_jobs++;
}

static GpfStream *
add_stream(GpfInput *input, GpfReader *reader, bool gets_every_row)
{
	GpfStream *stream = palloc0(sizeof(GpfStream));

	stream->input = input;
	stream->reader = reader;
	stream->row_bytes = gpf_row_bytes(&reader->head->inputs, reader->row_type);
	stream->gets_every_row = gets_every_row;
	stream->batch_rows = gets_every_row ? PG_INT32_MAX : FIRST_PARTIAL_BATCH_ROWS;
	input->streams = lappend(input->streams, stream);
	return stream;
}

static void
choose_stream(GpfBinding *binding, const GpfNodeCall *call)
{
	GpfReader *reader = binding->call.reader;
	GpfJob job = {reader->model, call->function->work};
	ListCell *cell;

	binding->result_bytes = gpf_result_bytes(reader->head, job.work);
	foreach (cell, call->input->streams)
	{
		binding->stream = lfirst(cell);
		if (gpf_readers_agree(binding->stream->reader, reader) &&
			(binding->job = join_stream(binding->stream, job, !call->model_varies)) >= 0)
			return;
	}
	binding->stream = add_stream(call->input, reader, !call->model_varies);
	binding->job = join_stream(binding->stream, job, !call->model_varies);
}

GpfBinding *
gpf_bind(GpfNodeCall *call, const NullableDatum *args)
{
	GpfBinding *binding = palloc0(sizeof(GpfBinding));
	GpfModel *model = gpf_model_open(TextDatumGetCString(args[GPF_MODEL_ARG].value), true);

	if (!model)
		return binding;

	NullableDatum *kept = palloc(sizeof(NullableDatum) * GPF_MAX_ARGS);

	memcpy(kept, args, sizeof(NullableDatum) * GPF_MAX_ARGS);
	binding->call = (GpfCall){gpf_reader_create(model, true), kept, call->n_args};
	if (!call->extras_vary)
	{
		gpf_keep_arguments(call, kept);
		if (call->function->check && !call->function->check(&binding->call))
			return binding;
	}
	if (expect_input(binding->call.reader, call->input))
		choose_stream(binding, call);
	return binding;
}

Bitmapset *
gpf_call_columns(const GpfNodeCall *call)
{
	const GpfInput *input = call->input;
	Bitmapset *columns = gpf_columns_in((Node *) call->others.expressions);

	if (!call->fixed || !call->fixed->stream || !input->is_split || input->arguments.projection)
		return bms_union(columns, gpf_columns_in((Node *) input->expression));

	const GpfReader *reader = call->fixed->call.reader;

	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
		columns = bms_add_member(columns, reader->sources[i] + 1);
	return columns;
}
