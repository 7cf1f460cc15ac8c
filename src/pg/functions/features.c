/*
 * gpuforest_features(): what a model expects of each feature.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "pg/catalog/cache.h"
#include "pg/report.h"

PG_FUNCTION_INFO_V1(gpuforest_features);

static Datum
text_datum(const char *utf8)
{
	return utf8 ? CStringGetTextDatum(gpf_message_text(utf8)) : 0;
}

static Datum
category_names(const GpfFeature *feature)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	for (uint32 code = 0; code < feature->n_categories; code++)
		accumArrayResult(names, text_datum(feature->categories[code]), false, TEXTOID,
						 CurrentMemoryContext);
	return makeArrayResult(names, CurrentMemoryContext);
}

/* What becomes of a name that training never saw. NULL if the feature takes no names. */
static const char *
fate_of_unknown(const GpfInputs *inputs, const GpfFeature *feature)
{
	if (feature->kind == GPF_HASHED || (feature->rules & GPF_OTHER_CODE))
		return "other";
	if (feature->kind != GPF_NAMED)
		return NULL;
	return inputs->unknown_is_missing && !gpf_refuses_missing(feature) ? "missing" : "error";
}

Datum
gpuforest_features(PG_FUNCTION_ARGS)
{
	static const char *const kinds[] = {[GPF_NUMERIC] = "number",
										[GPF_CODED] = "code",
										[GPF_NAMED] = "category",
										[GPF_HASHED] = "hashed category"};
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const GpfInputs *inputs =
		&gpf_model_open(text_to_cstring(PG_GETARG_TEXT_PP(0)), false)->head->inputs;

	InitMaterializedSRF(fcinfo, 0);
	for (uint32 i = 0; i < inputs->n_features; i++)
	{
		const GpfFeature *feature = &inputs->features[i];
		const char *if_unknown = fate_of_unknown(inputs, feature);
		bool has_limits = feature->rules & GPF_HAS_LIMITS;
		Datum values[] = {
			Int32GetDatum(i + 1),
			text_datum(feature->name),
			text_datum(kinds[feature->kind]),
			feature->kind == GPF_NAMED ? category_names(feature) : 0,
			text_datum(gpf_refuses_missing(feature) ? "error" : "scored"),
			text_datum(if_unknown),
			Float8GetDatum(feature->minimum),
			Float8GetDatum(feature->maximum),
		};
		bool nulls[] = {
			false,
			!feature->name,
			false,
			feature->kind != GPF_NAMED,
			false,
			!if_unknown,
			!has_limits || isinf(feature->minimum),
			!has_limits || isinf(feature->maximum),
		};

		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return 0;
}
