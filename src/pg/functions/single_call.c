/*
 * A single call of a scoring function. It is always correct alone: the batch node only ever
 * computes the same answer sooner, and leaves every doubtful row to this.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "device/cost.h"
#include "pg/dispatch/queue.h"
#include "pg/functions/call_site.h"
#include "pg/functions/scoring.h"
#include "pg/settings.h"

/* For remembering categories. A call that is made for many rows is usually batched instead. */
#define CATEGORY_ROOM ((size_t) 256 * 1024)

/* Roughly what a call takes apart from the trees, on each device. */
#define CALL_NS 100
#define GPU_CALL_NS 20000

double gpf_single_calls_ns;

double
gpf_single_call_ns(const GpfHead *head, GpfWork work)
{
	double walk = gpf_walk_cost(head, work);

	return (gpf_device_setting == GPF_DEVICE_GPU ? GPU_CALL_NS : CALL_NS) +
		   (isinf(walk) ? gpf_cpu_row_cost(head, work) : walk);
}

static const Expr *
features_expression(const FmgrInfo *flinfo)
{
	if (!flinfo->fn_expr || !IsA(flinfo->fn_expr, FuncExpr))
		return NULL;
	return list_nth(((const FuncExpr *) flinfo->fn_expr)->args, GPF_FEATURES_ARG);
}

/* Whether the features are ROW(...) itself, which the planner makes a constant if it can. */
static bool
is_row_constructor(const Expr *features)
{
	return features &&
		   (IsA(features, RowExpr) ||
			(IsA(features, Const) && ((const Const *) features)->consttype == RECORDOID));
}

GpfModel *
gpf_open_model_argument(const GpfFunction *function, Datum model, bool missing_ok)
{
	if (function->takes_digest)
		return gpf_open_digest(model, missing_ok);

	char *name = TextDatumGetCString(model);
	GpfModel *opened = gpf_model_open(name, missing_ok);

	pfree(name);
	return opened;
}

GpfDecoder *
gpf_call_decoder(FunctionCallInfo fcinfo, const GpfFunction *function, Oid features_type)
{
	GpfModelMap *decoders = gpf_call_site_models(fcinfo->flinfo);
	void **slot = gpf_model_map_slot(decoders, PG_GETARG_DATUM(GPF_MODEL_ARG));

	if (!*slot)
	{
		MemoryContext outer = MemoryContextSwitchTo(decoders->context);
		GpfModel *model = gpf_open_model_argument(function, PG_GETARG_DATUM(GPF_MODEL_ARG), false);
		GpfDecoder *decoder = gpf_decoder_create(model, CATEGORY_ROOM);

		if (!gpf_decoder_expect_type(decoder, features_type))
			gpf_raise_problem(&decoder->problem);
		if (is_row_constructor(features_expression(fcinfo->flinfo)))
			decoder->may_lack_names = false;
		MemoryContextSwitchTo(outer);
		*slot = decoder;
	}
	return *slot;
}

Datum
gpf_call(FunctionCallInfo fcinfo, const GpfFunction *function)
{
	GpfDecoder *decoder =
		gpf_call_decoder(fcinfo, function, get_fn_expr_argtype(fcinfo->flinfo, GPF_FEATURES_ARG));
	GpfCall call = {.decoder = decoder, .args = fcinfo->args, .n_args = PG_NARGS()};
	GpfJob job = {decoder->model, function->work};
	Datum features = PG_GETARG_DATUM(GPF_FEATURES_ARG);

	if (function->check && !function->check(&call))
		gpf_raise_problem(&decoder->problem);

	void *row = palloc(decoder->row_bytes);
	void *results = palloc(gpf_result_bytes(decoder->head, function->work));
	bool is_decoded = function->shows_features
						  ? gpf_split_datum(decoder, features) && gpf_decode_values(decoder, row)
						  : gpf_decode_datum(decoder, features, row);

	if (!is_decoded && function->gives_null_for_bad_row && decoder->problem.is_in_row)
		PG_RETURN_NULL();
	if (!is_decoded)
		gpf_raise_problem(&decoder->problem);
	call.values = decoder->values;
	call.positional = decoder->positional;
	gpf_warn_about_features(decoder, features_expression(fcinfo->flinfo));
	gpf_score_row(&job, row, decoder->row_type, results);
	gpf_single_calls_ns += gpf_single_call_ns(decoder->head, function->work);
	return function->result(&call, results);
}
