/*
 * gpuforest_predict_batch: scores the rows of a two-dimensional array.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/dispatch/queue.h"
#include "pg/functions/scoring.h"

#define IDS_ARG GPF_FIRST_EXTRA_ARG

PG_FUNCTION_INFO_V1(gpuforest_predict_batch);

typedef struct Scoring
{
	GpfCall call;
	GpfQueue *queue;
	GpfElements elements;
	int n_rows;
	int n_read;
	int n_returned;
	ArrayIterator ids; /* NULL to count from 1 */
	ReturnSetInfo *output;
	MemoryContext row_context;
} Scoring;

/* Sets *type to the type of the array returned. */
static ArrayType *
features_argument(FunctionCallInfo fcinfo, Oid *type)
{
	Datum features = PG_GETARG_DATUM(GPF_FEATURES_ARG);

	*type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, GPF_FEATURES_ARG));
	if (*type == TEXTOID)
	{
		features = gpf_parse_array(TextDatumGetCString(features));
		*type = FLOAT8ARRAYOID;
	}

	ArrayType *array = type_is_array(*type) ? DatumGetArrayTypeP(features) : NULL;

	if (!array || (ARR_NDIM(array) != 0 && ARR_NDIM(array) != 2))
		ereport(ERROR, errcode(array ? ERRCODE_ARRAY_SUBSCRIPT_ERROR : ERRCODE_DATATYPE_MISMATCH),
				errmsg("features must be a two-dimensional array"),
				errhint("Collect the rows' arrays with array_agg(), or score one row with "
						"gpuforest_predict()."));
	return array;
}

static ArrayIterator
ids_argument(FunctionCallInfo fcinfo, int n_rows)
{
	if (PG_ARGISNULL(IDS_ARG))
		return NULL;

	ArrayType *ids = PG_GETARG_ARRAYTYPE_P(IDS_ARG);
	int count = ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));

	if (count != n_rows)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("ids has length %d, but features has length %d", count, n_rows),
				errhint("Aggregate both from the same rows, in the same order."));
	return array_create_iterator(ids, 0, NULL);
}

/* NULL once every row has been submitted. */
static GpfBatch *
submit_next(Scoring *scoring)
{
	if (scoring->n_read == scoring->n_rows)
		return NULL;

	GpfDecoder *decoder = scoring->call.decoder;
	GpfBatch *batch = gpf_batch_open(scoring->queue, scoring->n_rows - scoring->n_read);
	MemoryContext outer = MemoryContextSwitchTo(scoring->row_context);

	for (; batch->n_rows < batch->capacity; batch->n_rows++, scoring->n_read++)
	{
		CHECK_FOR_INTERRUPTS();
		gpf_split_elements(decoder, &scoring->elements);
		if (!gpf_decode_values(decoder, batch->rows + batch->n_rows * decoder->row_bytes))
			gpf_raise_problem(&decoder->problem);
		MemoryContextReset(scoring->row_context);
	}
	MemoryContextSwitchTo(outer);
	gpf_batch_submit(batch);
	return batch;
}

static void
return_scores(Scoring *scoring, GpfBatch *batch)
{
	size_t result_bytes = gpf_result_bytes(scoring->call.decoder->head, GPF_SUMS);

	gpf_batch_wait(batch);
	for (uint32 i = 0; i < batch->n_rows; i++)
	{
		Datum values[2] = {
			Int64GetDatum(++scoring->n_returned),
			gpf_predict_function.result(&scoring->call, batch->results[0] + i * result_bytes)};
		bool nulls[2] = {false, false};

		if (scoring->ids)
			array_iterate(scoring->ids, &values[0], &nulls[0]);
		tuplestore_putvalues(scoring->output->setResult, scoring->output->setDesc, values, nulls);
	}
	gpf_batch_close(batch);
}

/* Keeps one batch in flight while the one before it is returned. */
static void
score_rows(Scoring *scoring)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "gpuforest batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	GpfDecoder *decoder = scoring->call.decoder;
	GpfJob job = {decoder->model, GPF_SUMS};

	scoring->row_context = AllocSetContextCreate(context, "gpuforest row", ALLOCSET_DEFAULT_SIZES);
	scoring->queue = gpf_queue_create(&job, 1, decoder->row_type, scoring->n_rows,
									  palloc0(sizeof(GpfQueueStats)));
	for (GpfBatch *batch = submit_next(scoring), *next; batch; batch = next)
	{
		next = submit_next(scoring);
		return_scores(scoring, batch);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
}

Datum
gpuforest_predict_batch(PG_FUNCTION_ARGS)
{
	Scoring scoring = {.output = (ReturnSetInfo *) fcinfo->resultinfo};
	Oid type;

	InitMaterializedSRF(fcinfo, 0);
	if (PG_ARGISNULL(GPF_MODEL_ARG) || PG_ARGISNULL(GPF_FEATURES_ARG))
		PG_RETURN_VOID();

	ArrayType *features = features_argument(fcinfo, &type);

	scoring.call.decoder = gpf_call_decoder(fcinfo, &gpf_predict_function, type);
	if (!gpf_predict_function.check(&scoring.call))
		gpf_raise_problem(&scoring.call.decoder->problem);
	scoring.n_rows = ARR_NDIM(features) == 0 ? 0 : ARR_DIMS(features)[0];
	scoring.ids = ids_argument(fcinfo, scoring.n_rows);
	if (scoring.n_rows > 0)
	{
		if (!gpf_check_feature_count(scoring.call.decoder, ARR_DIMS(features)[1]))
			gpf_raise_problem(&scoring.call.decoder->problem);
		gpf_warn_about_features(scoring.call.decoder, NULL);
		scoring.elements = (GpfElements){ARR_DATA_PTR(features), ARR_NULLBITMAP(features)};
		score_rows(&scoring);
	}
	PG_RETURN_VOID();
}
