/*
 * The batch node's work on each row: evaluate the arguments, and write the features to a batch.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"

#include "model/outputs.h"
#include "pg/exec/binding.h"
#include "pg/input/in_place.h"

#define SETTLED_AT_ONCE 128

/* Chunks in flight outgrow a core's cache, so their memory is asked for this far ahead. */
#define PREFETCH_BYTES 4096
#define COPY_UNIT 64

/*
 * The commonest case: every call reads one column of arrays, verbatim, through one stream. All that
 * a row then needs is gathered here, because following pointers to it took longer than the copy.
 */
typedef struct Express
{
	const GpfStream *stream; /* NULL in any other case */
	GpfBatch *batch;		 /* set while the last row went into it */
	int column;
	uint32 n_features;
	size_t row_bytes;
	size_t *result_bytes; /* for each call */
} Express;

struct GpfScorer
{
	MemoryContext context;
	ExprContext *row_context;
	GpfNodeCall *calls;
	int n_calls;
	List *inputs;
	List *filling; /* the streams that have a batch open */
	uint64 row;	   /* counts from 1 */
	const GpfNodeSettings *settings;
	GpfQueueStats *stats;
	Express express;
};

GpfScorer *
gpf_scorer_create(List *calls, PlanState *node, const GpfNodeSettings *settings,
				  MemoryContext context, GpfQueueStats *stats)
{
	GpfScorer *scorer = palloc0(sizeof(GpfScorer));

	scorer->context = context;
	scorer->row_context = CreateExprContext(node->state);
	scorer->n_calls = list_length(calls);
	scorer->calls = palloc(sizeof(GpfNodeCall) * scorer->n_calls);
	scorer->settings = settings;
	scorer->stats = stats;
	for (int i = 0; i < scorer->n_calls; i++)
		gpf_node_call_init(&scorer->calls[i], list_nth(calls, i), &scorer->inputs, node,
						   scorer->row_context);
	return scorer;
}

/* Only with constant arguments. A call with others is bound when its rows come. */
static void
bind_fixed(GpfNodeCall *call)
{
	NullableDatum args[GPF_MAX_ARGS] = {{0}};

	if (call->fixed || gpf_varies((Node *) call->others.expressions))
		return;
	if (gpf_project_arguments(&call->others) && gpf_collect_arguments(call, args))
		call->fixed = gpf_bind(call, args);
}

static Express
plan_express(const GpfScorer *scorer)
{
	const GpfStream *stream = scorer->calls[0].fixed ? scorer->calls[0].fixed->stream : NULL;

	if (!stream || stream->input->arguments.projection || !gpf_reads_verbatim(stream->reader))
		return (Express){NULL};

	Express express = {.stream = stream,
					   .column = stream->input->arguments.places[0],
					   .n_features = stream->reader->head->inputs.n_features,
					   .row_bytes = stream->row_bytes,
					   .result_bytes = palloc(sizeof(size_t) * scorer->n_calls)};

	for (int i = 0; i < scorer->n_calls; i++)
	{
		const GpfNodeCall *call = &scorer->calls[i];

		if (!call->fixed || call->extras_vary || call->fixed->stream != stream)
			return (Express){NULL};
		express.result_bytes[i] = call->fixed->result_bytes;
	}
	return express;
}

Bitmapset *
gpf_scorer_bind(GpfScorer *scorer)
{
	MemoryContext outer = MemoryContextSwitchTo(scorer->context);
	Bitmapset *columns = NULL;

	for (int i = 0; i < scorer->n_calls; i++)
	{
		bind_fixed(&scorer->calls[i]);
		columns = bms_add_members(columns, gpf_call_columns(&scorer->calls[i]));
	}
	scorer->express = plan_express(scorer);
	MemoryContextSwitchTo(outer);
	return columns;
}

void
gpf_scorer_prepare_parallel(GpfScorer *scorer)
{
	ListCell *input;
	ListCell *cell;

	gpf_scorer_bind(scorer);
	foreach (input, scorer->inputs)
	{
		foreach (cell, ((GpfInput *) lfirst(input))->streams)
		{
			const GpfStream *stream = lfirst(cell);

			gpf_queue_prepare_parallel(stream->jobs, stream->n_jobs, scorer->settings->query_rows);
		}
	}
}

static pg_noinline void
open_batch(GpfScorer *scorer, GpfStream *stream, GpfShipment *shipment)
{
	MemoryContext outer = MemoryContextSwitchTo(scorer->context);

	if (!stream->queue)
		stream->queue = gpf_queue_create(stream->jobs, stream->n_jobs, stream->reader->row_type,
										 scorer->settings->query_rows, scorer->stats);
	stream->batch = gpf_batch_open(stream->queue, Min(stream->batch_rows, shipment->room));
	scorer->filling = lappend(scorer->filling, stream);
	MemoryContextSwitchTo(shipment->context);
	shipment->batches = lappend(shipment->batches, stream->batch);
	shipment->bytes += stream->batch->capacity * stream->row_bytes;
	MemoryContextSwitchTo(outer);
}

/* Counts rows that have just been written to the batch. */
static inline void
count_rows(GpfBatch *batch, int count, GpfShipment *shipment)
{
	batch->n_rows += count;
	if (batch->n_rows == batch->capacity)
		shipment->is_full = true;
}

static inline GpfVerdict
read_input(GpfScorer *scorer, GpfStream *stream, TupleTableSlot *row, GpfShipment *shipment)
{
	GpfInput *input = stream->input;
	GpfArguments *arguments = &input->arguments;

	if (input->evaluated_row != scorer->row)
		input->is_valid = gpf_evaluate(arguments, row);
	input->evaluated_row = scorer->row;
	if (!input->is_valid)
		return GPF_MAY_RAISE;
	if (!input->is_split && gpf_argument(arguments, 0).isnull)
		return GPF_GIVES_NULL;
	if (!stream->batch)
		open_batch(scorer, stream, shipment);

	GpfBatch *batch = stream->batch;
	void *target = batch->rows + batch->n_rows * stream->row_bytes;

	if (input->is_split
			? !gpf_read_fields(stream->reader, arguments->values, arguments->nulls, target)
			: !gpf_read_datum(stream->reader, gpf_argument(arguments, 0).value, target))
		return GPF_MAY_RAISE;
	count_rows(batch, 1, shipment);
	return GPF_SCORED;
}

static inline GpfVerdict
issue_ticket(GpfScorer *scorer, const GpfBinding *binding, TupleTableSlot *row,
			 GpfShipment *shipment, GpfTicket *ticket)
{
	GpfStream *stream = binding->stream;

	if (!stream)
		return GPF_MAY_RAISE;
	if (stream->read_row != scorer->row)
		stream->verdict = read_input(scorer, stream, row, shipment);
	stream->read_row = scorer->row;
	if (stream->verdict != GPF_SCORED)
		return stream->verdict;
	if (unlikely(!binding->call.reader->reviewed))
		gpf_warn_about_features(binding->call.reader, stream->input->expression);
	ticket->call = &binding->call;
	ticket->results =
		stream->batch->results[binding->job] + (stream->batch->n_rows - 1) * binding->result_bytes;
	return GPF_SCORED;
}

static const GpfBinding *
find_binding(GpfScorer *scorer, GpfNodeCall *call, const NullableDatum *args)
{
	void **slot = gpf_name_map_slot(&call->bindings, args[GPF_MODEL_ARG].value);

	if (!*slot)
	{
		MemoryContext outer = MemoryContextSwitchTo(scorer->context);

		*slot = gpf_bind(call, args);
		MemoryContextSwitchTo(outer);
	}
	return *slot;
}

/* A copy of the call with this row's arguments, to last as long as the shipment. */
static const GpfCall *
keep_call(const GpfNodeCall *call, const GpfCall *current, GpfShipment *shipment)
{
	MemoryContext outer = MemoryContextSwitchTo(shipment->context);
	NullableDatum *args = palloc(sizeof(NullableDatum) * GPF_MAX_ARGS);
	GpfCall *kept = palloc(sizeof(GpfCall));

	memcpy(args, current->args, sizeof(NullableDatum) * GPF_MAX_ARGS);
	gpf_keep_arguments(call, args);
	if (call->function->shows_features)
		args[GPF_FEATURES_ARG].value =
			datumCopy(gpf_argument(&call->input->arguments, 0).value, false, -1);
	*kept = (GpfCall){current->reader, args, current->n_args};
	MemoryContextSwitchTo(outer);
	return kept;
}

/* For a call with arguments other than its features that must be looked at on every row. */
static pg_noinline GpfVerdict
issue_varying_ticket(GpfScorer *scorer, GpfNodeCall *call, TupleTableSlot *row,
					 GpfShipment *shipment, GpfTicket *ticket)
{
	NullableDatum args[GPF_MAX_ARGS] = {{0}};

	if (!gpf_evaluate(&call->others, row))
		return GPF_MAY_RAISE;
	if (!gpf_collect_arguments(call, args))
		return GPF_GIVES_NULL;

	const GpfBinding *binding = call->fixed ? call->fixed : find_binding(scorer, call, args);
	GpfCall current = {binding->call.reader, args, call->n_args};

	if (!call->extras_vary)
		return issue_ticket(scorer, binding, row, shipment, ticket);
	if (!binding->stream || !call->function->check(&current))
		return GPF_MAY_RAISE;

	GpfVerdict verdict = issue_ticket(scorer, binding, row, shipment, ticket);

	if (verdict == GPF_SCORED)
		ticket->call = keep_call(call, &current, shipment);
	return verdict;
}

static pg_noinline GpfVerdict
add_any_row(GpfScorer *scorer, TupleTableSlot *row, GpfShipment *shipment, GpfTicket *tickets)
{
	MemoryContext scratch = scorer->row_context->ecxt_per_tuple_memory;
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	GpfVerdict worst = GPF_SCORED;

	scorer->row++;
	scorer->row_context->ecxt_outertuple = row;
	for (int i = 0; i < scorer->n_calls; i++)
	{
		GpfNodeCall *call = &scorer->calls[i];
		GpfVerdict verdict;

		tickets[i] = (GpfTicket){NULL};
		if (call->fixed && !call->extras_vary)
			verdict = issue_ticket(scorer, call->fixed, row, shipment, &tickets[i]);
		else
			verdict = issue_varying_ticket(scorer, call, row, shipment, &tickets[i]);
		worst = Max(worst, verdict);
	}
	MemoryContextSwitchTo(outer);
	if (!scratch->isReset)
		MemoryContextReset(scratch);
	if (scorer->express.stream)
		scorer->express.batch = worst == GPF_SCORED ? scorer->express.stream->batch : NULL;
	return worst;
}

bool
gpf_scorer_takes_arrays(const GpfScorer *scorer)
{
	return scorer->express.batch != NULL;
}

/* Inline where it can be: a call to memcpy() takes longer than copying a short row. */
static inline void
copy_row(char *target, const char *source, size_t bytes)
{
	size_t done = 0;

	for (; done + COPY_UNIT <= bytes; done += COPY_UNIT)
	{
		__builtin_prefetch(target + done + PREFETCH_BYTES, 1);
		memcpy(target + done, source + done, COPY_UNIT);
	}
	if (done == bytes)
		return;
	__builtin_prefetch(target + done + PREFETCH_BYTES, 1);
	if (done > 0)
		memcpy(target + bytes - COPY_UNIT, source + bytes - COPY_UNIT, COPY_UNIT);
	else
		memcpy(target, source, bytes);
}

int
gpf_scorer_add_arrays(GpfScorer *scorer, const Datum *arrays, int count, GpfShipment *shipment,
					  GpfTicket *tickets)
{
	const Express express = scorer->express;
	GpfBatch *batch = express.batch;
	GpfElements elements;

	count = Min(count, (int) (batch->capacity - batch->n_rows));
	if (count == 0 || !gpf_open_in_place(arrays[0], express.n_features, &elements) ||
		elements.nulls)
		return 0;

	const char *first = DatumGetPointer(arrays[0]);
	ptrdiff_t offset = elements.data - first;
	char *target = batch->rows + batch->n_rows * express.row_bytes;
	int n_calls = scorer->n_calls;
	int added = 0;

	for (; added < count && gpf_lies_alike(DatumGetPointer(arrays[added]), first); added++)
		copy_row(target + added * express.row_bytes, DatumGetPointer(arrays[added]) + offset,
				 express.row_bytes);

	/* Each row's results follow the last row's. */
	for (int i = 0; i < n_calls; i++)
	{
		GpfTicket ticket = tickets[i - n_calls];

		for (int row = 0; row < added; row++)
		{
			ticket.results = (const char *) ticket.results + express.result_bytes[i];
			tickets[row * n_calls + i] = ticket;
		}
	}
	count_rows(batch, added, shipment);
	return added;
}

GpfVerdict
gpf_scorer_add_row(GpfScorer *scorer, TupleTableSlot *row, GpfShipment *shipment,
				   GpfTicket *tickets)
{
	int column = scorer->express.column;

	if (gpf_scorer_takes_arrays(scorer) && !row->tts_isnull[column] &&
		gpf_scorer_add_arrays(scorer, &row->tts_values[column], 1, shipment, tickets) == 1)
		return GPF_SCORED;
	return add_any_row(scorer, row, shipment, tickets);
}

void
gpf_scorer_send(GpfScorer *scorer)
{
	ListCell *cell;

	foreach (cell, scorer->filling)
	{
		GpfStream *stream = lfirst(cell);
		GpfBatch *batch = stream->batch;

		if (batch->n_rows == stream->batch_rows)
			stream->batch_rows *= 2;
		stream->batch = NULL;
		gpf_batch_submit(batch);
	}
	list_free(scorer->filling);
	scorer->filling = NIL;
	scorer->express.batch = NULL;
}

/* Settles a run of gpuforest_predict's tickets for one model, and returns the ticket after it. */
static GpfTicket *
settle_run(GpfTicket *first, const GpfTicket *end, ptrdiff_t step)
{
	const GpfCall *call = first->call;
	double values[SETTLED_AT_ONCE];
	int count = 0;

	if (!call || call->reader->head->outputs.n_sums > 1)
	{
		first->value = call ? gpf_predict_function.result(call, first->results) : 0;
		return first + step;
	}
	for (const GpfTicket *ticket = first;
		 count < SETTLED_AT_ONCE && ticket < end && ticket->call == call; ticket += step)
	{
		__builtin_prefetch((const char *) ticket + PREFETCH_BYTES);
		__builtin_prefetch((const char *) ticket->results + PREFETCH_BYTES);
		values[count++] = *(const double *) ticket->results;
	}
	gpf_single_outputs(&call->reader->head->outputs, values, count);
	for (int i = 0; i < count; i++)
		first[i * step].value = Float8GetDatum(values[i]);
	return first + count * step;
}

/* Only a result that takes no memory can be made ahead of time. */
static bool
is_settled(const GpfNodeCall *call)
{
	return FLOAT8PASSBYVAL && call->function == &gpf_predict_function;
}

void
gpf_scorer_settle(const GpfScorer *scorer, GpfTicket *tickets, uint32 n_rows)
{
	const GpfTicket *end = tickets + (size_t) n_rows * scorer->n_calls;

	for (int i = 0; i < scorer->n_calls; i++)
	{
		for (GpfTicket *ticket = tickets + i; is_settled(&scorer->calls[i]) && ticket < end;)
			ticket = settle_run(ticket, end, scorer->n_calls);
	}
}

bool
gpf_scorer_settles_all(const GpfScorer *scorer)
{
	for (int i = 0; i < scorer->n_calls; i++)
	{
		if (!is_settled(&scorer->calls[i]))
			return false;
	}
	return true;
}

void
gpf_scorer_redeem(const GpfScorer *scorer, const GpfTicket *tickets, Datum *values, bool *nulls)
{
	for (int i = 0; i < scorer->n_calls; i++)
	{
		const GpfFunction *function = scorer->calls[i].function;

		nulls[i] = tickets[i].call == NULL;
		if (is_settled(&scorer->calls[i]) || nulls[i])
			values[i] = tickets[i].value;
		else
			values[i] = function->result(tickets[i].call, tickets[i].results);
	}
}
