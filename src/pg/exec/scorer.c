/*
 * The batch node's work on each row: evaluate the calls' arguments, and decode the features into a
 * batch. Where every argument is a column or a constant, it does so for several rows at once.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "port/pg_bitutils.h"

#include "pg/exec/binding.h"
#include "pg/exec/node.h"
#include "pg/exec/scorer.h"

/* Each decoder may remember categories in this part of the scorer's memory. */
#define CATEGORY_SHARE 4

struct GpfScorer
{
	GpfQuery *query;
	ExprContext *row_context;
	GpfNodeCall *calls;
	int n_calls;
	List *features; /* GpfFeaturesArguments */
	double expected_rows;
	GpfQueueStats *stats;
	uint64 n_fetches;

	/* While it is bound. */
	MemoryContext context;
	size_t most_bytes;
	GpfFeed *feed;
	bool takes_one_row;
	List *filling; /* the streams that have a batch open */
};

GpfScorer *
gpf_scorer_create(List *calls, PlanState *node, GpfQuery *query, double expected_rows,
				  GpfQueueStats *stats)
{
	GpfScorer *scorer = palloc(sizeof(GpfScorer));

	*scorer = (GpfScorer){.query = query,
						  .row_context = CreateExprContext(node->state),
						  .calls = palloc(sizeof(GpfNodeCall) * list_length(calls)),
						  .n_calls = list_length(calls),
						  .expected_rows = expected_rows,
						  .stats = stats};
	for (int i = 0; i < scorer->n_calls; i++)
		gpf_node_call_init(&scorer->calls[i], list_nth(calls, i), &scorer->features, node,
						   scorer->row_context);
	return scorer;
}

static GpfBinding *
bind_call(GpfScorer *scorer, GpfNodeCall *call, const NullableDatum *args)
{
	size_t room = scorer->most_bytes - Min(scorer->most_bytes, scorer->context->mem_allocated);
	GpfModel *model = gpf_query_model(scorer->query, call->function, args[GPF_MODEL_ARG].value);
	MemoryContext outer = MemoryContextSwitchTo(scorer->context);

	/* Where the model varies there may be any number of decoders. */
	GpfBinding *binding = gpf_bind(
		call, model, args, room / scorer->n_calls / (call->model_varies ? CATEGORY_SHARE : 1));

	MemoryContextSwitchTo(outer);
	return binding;
}

void
gpf_scorer_bind(GpfScorer *scorer, size_t most_bytes)
{
	ListCell *cell;

	scorer->context = CurrentMemoryContext;
	scorer->most_bytes = most_bytes;
	scorer->takes_one_row = false;
	scorer->filling = NIL;
	foreach (cell, scorer->features)
	{
		GpfFeaturesArgument *features = lfirst(cell);

		features->streams = NIL;
		features->partial_streams = (GpfModelMap){scorer->context};
	}
	for (int i = 0; i < scorer->n_calls; i++)
	{
		GpfNodeCall *call = &scorer->calls[i];
		NullableDatum args[GPF_MAX_ARGS] = {{0}};

		call->fixed = NULL;
		call->bindings = (GpfModelMap){scorer->context};
		if (!call->model_varies && !call->extras_vary && gpf_project_arguments(&call->others) &&
			gpf_collect_arguments(call, args))
			call->fixed = bind_call(scorer, call, args);
		scorer->takes_one_row |= !call->fixed || call->features->fields.projection != NULL;
	}
}

/* A row may have many more columns than a model has features. */
static Bitmapset *
feature_columns(const GpfNodeCall *call)
{
	const GpfArguments *fields = &call->features->fields;
	Bitmapset *columns = NULL;

	if (!call->fixed || !call->fixed->stream || !call->features->is_split)
		return gpf_columns_in((Node *) fields->expressions);
	for (uint32 i = 0; i < call->fixed->call.decoder->head->inputs.n_features; i++)
		columns =
			bms_add_member(columns, fields->places[call->fixed->call.decoder->steps[i].field] + 1);
	return columns;
}

Bitmapset *
gpf_scorer_columns(const GpfScorer *scorer, Bitmapset **evaluated)
{
	Bitmapset *columns = NULL;

	*evaluated = NULL;
	for (int i = 0; i < scorer->n_calls; i++)
	{
		const GpfNodeCall *call = &scorer->calls[i];
		const GpfArguments *fields = &call->features->fields;

		*evaluated = bms_add_members(*evaluated, gpf_columns_in((Node *) call->others.expressions));
		if (fields->projection)
			*evaluated = bms_add_members(*evaluated, gpf_columns_in((Node *) fields->expressions));
		else
			columns = bms_add_members(columns, feature_columns(call));
	}
	return bms_add_members(columns, *evaluated);
}

void
gpf_scorer_connect(GpfScorer *scorer, GpfFeed *feed)
{
	ListCell *cell;

	scorer->feed = feed;
	foreach (cell, scorer->features)
	{
		GpfFeaturesArgument *features = lfirst(cell);

		for (int i = 0; i < list_length(features->fields.expressions); i++)
			features->values[i] = features->computed ? &features->computed[i]
													 : feed->values[features->fields.places[i]];
	}
}

/* The streams that get every row. */
static List *
whole_streams(const GpfScorer *scorer)
{
	List *streams = NIL;
	ListCell *cell;

	foreach (cell, scorer->features)
		streams = list_concat(streams, ((GpfFeaturesArgument *) lfirst(cell))->streams);
	return streams;
}

void
gpf_scorer_prepare_parallel(const GpfScorer *scorer)
{
	ListCell *cell;

	foreach (cell, whole_streams(scorer))
	{
		const GpfStream *stream = lfirst(cell);

		gpf_queue_prepare_parallel(stream->jobs, stream->n_jobs, scorer->expected_rows);
	}
}

static size_t
stream_row_bytes(const GpfStream *stream)
{
	size_t bytes = stream->decoder->row_bytes;

	for (int i = 0; i < stream->n_jobs; i++)
		bytes += gpf_result_bytes(stream->jobs[i].model->head, stream->jobs[i].work);
	return bytes;
}

size_t
gpf_scorer_row_bytes(const GpfScorer *scorer)
{
	List *streams = whole_streams(scorer);
	size_t bytes = 0;
	ListCell *cell;

	foreach (cell, streams)
		bytes += stream_row_bytes(lfirst(cell));
	list_free(streams);
	return bytes;
}

static pg_noinline void
open_batch(GpfScorer *scorer, GpfStream *stream, GpfRowBuffer *buffer, uint32 most_rows)
{
	MemoryContext outer = MemoryContextSwitchTo(scorer->context);

	if (!stream->queue)
		stream->queue = gpf_queue_create(stream->jobs, stream->n_jobs, stream->decoder->row_type,
										 scorer->expected_rows, scorer->stats);
	stream->batch = gpf_batch_open(stream->queue, Min(stream->batch_rows, most_rows));
	scorer->filling = lappend(scorer->filling, stream);
	buffer->batches = lappend(buffer->batches, stream->batch);
	buffer->batch_bytes += gpf_open_batch_bytes(stream->batch);
	MemoryContextSwitchTo(outer);
}

uint32
gpf_scorer_begin(GpfScorer *scorer, GpfRowBuffer *buffer, uint32 most_rows)
{
	List *streams = whole_streams(scorer);
	ListCell *cell;

	Assert(scorer->filling == NIL);
	foreach (cell, streams)
	{
		GpfStream *stream = lfirst(cell);

		open_batch(scorer, stream, buffer, most_rows);
		most_rows = stream->batch->capacity;
	}
	list_free(streams);
	return most_rows;
}

GpfStream *
gpf_scorer_only_stream(const GpfScorer *scorer)
{
	if (scorer->takes_one_row)
		return NULL;
	for (const GpfNodeCall *call = scorer->calls; call < scorer->calls + scorer->n_calls; call++)
	{
		if (call->fixed->stream != scorer->calls[0].fixed->stream || call->function->shows_features)
			return NULL;
	}
	return scorer->calls[0].fixed->stream;
}

int
gpf_scorer_most_at_once(const GpfScorer *scorer)
{
	return scorer->takes_one_row ? 1 : GPF_MOST_AT_ONCE;
}

/* For a stream whose first row comes part of the way through a buffer. */
static pg_noinline void
open_late_batch(GpfScorer *scorer, GpfStream *stream, GpfRowBuffer *buffer)
{
	size_t room = buffer->most_bytes - Min(buffer->most_bytes, gpf_buffer_bytes(buffer));
	size_t rows = Min(buffer->most_rows - buffer->n_rows, room / 2 / stream_row_bytes(stream));

	open_batch(scorer, stream, buffer, Max(1, rows));
}

/* Evaluates features that are more than columns, for the one row in hand. */
static pg_noinline bool
compute_features(const GpfScorer *scorer, GpfFeaturesArgument *features)
{
	const GpfArguments *fields = &features->fields;

	if (features->computed_for == scorer->n_fetches)
		return features->is_computed;
	features->computed_for = scorer->n_fetches;
	features->is_computed = gpf_project_arguments(&features->fields);
	for (int i = 0; features->is_computed && i < list_length(fields->expressions); i++)
		features->computed[i] =
			fields->nulls[i] ? NULL
							 : gpf_datum_bytes(&fields->values[i], features->types[i].by_value);
	return features->is_computed;
}

static void
decode_rows(GpfScorer *scorer, GpfStream *stream, GpfRowBuffer *buffer, int count)
{
	if (!stream->batch)
		open_late_batch(scorer, stream, buffer);

	GpfBatch *batch = stream->batch;
	char *rows = batch->rows + batch->n_rows * stream->decoder->row_bytes;

	Assert(batch->n_rows + count <= batch->capacity);
	stream->decoded_for = scorer->n_fetches;
	stream->first_in_batch = batch->n_rows;
	stream->refused =
		gpf_decode_rows(stream->decoder, &(GpfFields){stream->features->values, 0, count}, rows);
	batch->n_rows += count - (stream->refused ? pg_popcount32(stream->refused) : 0);
	buffer->is_closed |= batch->n_rows == batch->capacity;
}

/* Whether a refused row is at fault itself, rather than a cast or the type of its record. */
static bool
has_bad_values(const GpfNodeCall *call, GpfDecoder *decoder, int row)
{
	return gpf_split_row(decoder, &(GpfFields){call->features->values, row, 1}) ||
		   decoder->problem.is_in_row;
}

/* Accounts for a row that the decoder refused. */
static pg_noinline void
note_refusal(const GpfNodeCall *call, GpfDecoder *decoder, int row, GpfAddedRows *added)
{
	const GpfFeaturesArgument *features = call->features;
	bool is_null = !features->is_split && !features->values[0][row];

	if (!is_null || features->can_raise)
		added->left |= (GpfRowSet) 1 << row;
	if (!is_null && !(call->function->gives_null_for_bad_row && has_bad_values(call, decoder, row)))
		added->may_raise |= (GpfRowSet) 1 << row;
}

/* A copy of a call for one row, with the row's own values if its result shows them. */
static pg_noinline const GpfCall *
keep_call(const GpfNodeCall *call, const GpfCall *bound, int row, GpfRowBuffer *buffer)
{
	bool shows_features = call->function->shows_features;

	if (shows_features &&
		!gpf_split_row(bound->decoder, &(GpfFields){call->features->values, row, 1}))
		elog(ERROR, "a row that was decoded cannot be split");

	MemoryContext outer = MemoryContextSwitchTo(buffer->context);
	GpfCall *kept = palloc(sizeof(GpfCall));

	*kept = *bound;
	if (call->extras_vary)
		kept->args = gpf_copy_arguments(call, bound->args);

	/* The next record may have other types. */
	if (shows_features)
		kept->values =
			gpf_copy_values(bound->decoder->values, bound->decoder->head->inputs.n_features,
							bound->decoder->form == GPF_FORM_RECORD);
	kept->positional = bound->decoder->positional;
	MemoryContextSwitchTo(outer);
	return kept;
}

/* Writes the call's result for each row, n_calls apart. `bound` has the rows' extra arguments. */
static void
add_to_stream(GpfScorer *scorer, const GpfNodeCall *call, const GpfBinding *binding,
			  const GpfCall *bound, GpfRowBuffer *buffer, int count, GpfCallResult *results,
			  GpfAddedRows *added)
{
	GpfStream *stream = binding->stream;
	ptrdiff_t step = scorer->n_calls;

	if (!stream || (call->features->computed && !compute_features(scorer, call->features)))
	{
		for (int row = 0; row < count; row++)
			results[row * step].call = NULL;
		added->left = added->may_raise = gpf_all_rows(count);
		return;
	}
	if (stream->decoded_for != scorer->n_fetches)
		decode_rows(scorer, stream, buffer, count);

	GpfRowSet refused = stream->refused;
	size_t result_bytes = binding->result_bytes;
	const char *next = stream->batch->results[binding->job] + stream->first_in_batch * result_bytes;
	bool is_own_call = call->extras_vary || call->function->shows_features;

	/* The batch has only the rows that were not refused. */
	for (GpfRowSet rows = gpf_all_rows(count) & ~refused; rows != 0;
		 rows &= rows - 1, next += result_bytes)
		results[pg_rightmost_one_pos32(rows) * step] = (GpfCallResult){bound, {next}};
	for (int row = 0; (refused != 0 || is_own_call) && row < count; row++)
	{
		if (refused >> row & 1)
		{
			results[row * step].call = NULL;
			note_refusal(call, stream->decoder, row, added);
		}
		else if (is_own_call)
			results[row * step].call = keep_call(call, bound, row, buffer);

		/* Either may detoast the row. Only a row that comes alone has computed arguments here. */
		if (count > 1)
			ResetExprContext(scorer->row_context);
	}
	added->saved_ns += (stream->batch->n_rows - stream->first_in_batch) * binding->single_call_ns;
	if (unlikely(!bound->decoder->is_reviewed) && refused != gpf_all_rows(count))
	{
		/* The warnings depend on the row's form, which only the stream's decoder has seen. */
		if (bound->decoder->positional != stream->decoder->positional)
			gpf_prepare_steps(bound->decoder, stream->decoder->positional);
		gpf_warn_about_features(bound->decoder, call->features->expression);
	}
}

/* Once the scorer's memory is used up, further models are left to single calls. */
static const GpfBinding *
find_binding(GpfScorer *scorer, GpfNodeCall *call, const NullableDatum *args)
{
	static const GpfBinding unbound;
	Datum name = args[GPF_MODEL_ARG].value;
	GpfBinding *binding = gpf_model_map_find(&call->bindings, name);

	if (binding || scorer->context->mem_allocated > scorer->most_bytes)
		return binding ? binding : &unbound;
	binding = bind_call(scorer, call, args);
	*gpf_model_map_slot(&call->bindings, name) = binding;
	return binding;
}

/* For a call whose arguments other than the features must be looked at for the row in hand. */
static void
add_varying_call(GpfScorer *scorer, GpfNodeCall *call, GpfRowBuffer *buffer, GpfCallResult *result,
				 GpfAddedRows *added)
{
	NullableDatum args[GPF_MAX_ARGS] = {{0}};

	result->call = NULL;
	if (!gpf_evaluate(&call->others, scorer->row_context->ecxt_outertuple))
	{
		added->left = added->may_raise = gpf_all_rows(1);
		return;
	}
	if (!gpf_collect_arguments(call, args))
	{
		/* A single call would evaluate the features even so. */
		added->left |= call->features->can_raise;
		return;
	}

	const GpfBinding *binding = find_binding(scorer, call, args);
	GpfCall current = {.decoder = binding->call.decoder, .args = args, .n_args = call->n_args};

	if (call->extras_vary && binding->stream && !call->function->check(&current))
		added->left = added->may_raise = gpf_all_rows(1);
	else
		add_to_stream(scorer, call, binding, call->extras_vary ? &current : &binding->call, buffer,
					  1, result, added);
}

GpfAddedRows
gpf_scorer_add_rows(GpfScorer *scorer, GpfRowBuffer *buffer, int count, GpfCallResult *results)
{
	MemoryContext scratch = scorer->row_context->ecxt_per_tuple_memory;
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	GpfAddedRows added = {0};

	Assert(count > 0 && count <= gpf_scorer_most_at_once(scorer));
	scorer->n_fetches++;
	if (scorer->takes_one_row)
		scorer->row_context->ecxt_outertuple = gpf_feed_row(scorer->feed);
	for (int i = 0; i < scorer->n_calls; i++)
	{
		GpfNodeCall *call = &scorer->calls[i];

		if (call->fixed)
			add_to_stream(scorer, call, call->fixed, &call->fixed->call, buffer, count, &results[i],
						  &added);
		else
			add_varying_call(scorer, call, buffer, &results[i], &added);
	}
	MemoryContextSwitchTo(outer);
	if (!scratch->isReset)
		MemoryContextReset(scratch);
	return added;
}

void
gpf_scorer_submit(GpfScorer *scorer)
{
	ListCell *cell;

	foreach (cell, scorer->filling)
	{
		GpfStream *stream = lfirst(cell);
		GpfBatch *batch = stream->batch;

		if (batch->n_rows == stream->batch_rows)
			stream->batch_rows *= 2;
		stream->batch = NULL;
		gpf_flush_rows(stream->decoder);
		gpf_batch_submit(batch);
	}
	list_free(scorer->filling);
	scorer->filling = NIL;
}

const GpfNodeCall *
gpf_scorer_calls(const GpfScorer *scorer)
{
	return scorer->calls;
}
