/*
 * Makes the calls' SQL values from what the engines send back.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"

#include "pg/exec/results.h"

#define FINISHED_AT_ONCE 128

/* Buffers and batches outgrow a core's cache, so their memory is asked for this far ahead. */
#define PREFETCH_BYTES 4096

/* Only a value that takes no memory can be made ahead of time. */
static bool
is_made_ahead(const GpfNodeCall *call)
{
	return FLOAT8PASSBYVAL && call->result_type == FLOAT8OID;
}

/*
 * Turns one call's sums into predictions, from `first` for as long as they lie next to each other
 * in a batch. Returns the first result that it has not done.
 */
static GpfCallResult *
finish_predictions(GpfCallResult *first, const GpfCallResult *end, ptrdiff_t step)
{
	const GpfCall *call = first->call;
	double values[FINISHED_AT_ONCE];
	int count = 0;

	if (!call)
		return first + step;

	const char *sums = first->from_engine;
	size_t bytes = gpf_result_bytes(call->decoder->head, GPF_SUMS);

	for (const GpfCallResult *result = first;
		 count < FINISHED_AT_ONCE && result < end && result->call == call &&
		 result->from_engine == sums + count * bytes;
		 result += step, count++)
	{
		__builtin_prefetch((const char *) result + PREFETCH_BYTES);
		__builtin_prefetch(result->from_engine + PREFETCH_BYTES);
	}
	gpf_predictions(&call->decoder->head->outputs, (const double *) sums, count, values);
	for (int i = 0; i < count; i++)
		first[i * step].value = Float8GetDatum(values[i]);
	return first + count * step;
}

static void
finish_call(const GpfFunction *function, GpfCallResult *result, const GpfCallResult *end,
			ptrdiff_t step, ExprContext *scratch)
{
	while (function->result == gpf_predict_function.result && result < end)
		result = finish_predictions(result, end, step);

	MemoryContext outer = MemoryContextSwitchTo(scratch->ecxt_per_tuple_memory);

	for (; result < end; result += step)
	{
		if (result->call)
			result->value = function->result(result->call, result->from_engine);
		ResetExprContext(scratch);
	}
	MemoryContextSwitchTo(outer);
}

void
gpf_finish_results(const GpfNodeCall *calls, int n_calls, GpfRowBuffer *buffer,
				   ExprContext *scratch)
{
	const GpfCallResult *end = buffer->results + (size_t) buffer->n_rows * n_calls;
	ListCell *cell;

	foreach (cell, buffer->batches)
		gpf_batch_wait(lfirst(cell));
	for (int i = 0; i < n_calls; i++)
	{
		if (is_made_ahead(&calls[i]))
			finish_call(calls[i].function, buffer->results + i, end, n_calls, scratch);
	}
}

bool
gpf_finishes_all(const GpfNodeCall *calls, int n_calls)
{
	for (int i = 0; i < n_calls; i++)
	{
		if (!is_made_ahead(&calls[i]))
			return false;
	}
	return true;
}

void
gpf_result_values(const GpfNodeCall *calls, int n_calls, const GpfCallResult *results,
				  Datum *values, bool *nulls)
{
	for (int i = 0; i < n_calls; i++)
	{
		nulls[i] = results[i].call == NULL;
		if (nulls[i] || is_made_ahead(&calls[i]))
			values[i] = results[i].value;
		else
			values[i] = calls[i].function->result(results[i].call, results[i].from_engine);
	}
}
