/*
 * gpuforest_importance(): the totals of the splits on each feature.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "model/inputs.h"
#include "pg/catalog/cache.h"
#include "pg/report.h"

PG_FUNCTION_INFO_V1(gpuforest_importance);

typedef struct Totals
{
	int64 splits;
	double cover;
	double gain;
} Totals;

/* One for each column. */
static Totals *
sum_splits(const GpfForest *forest)
{
	Totals *totals = palloc0(forest->head.inputs.n_columns * sizeof(Totals));

	for (uint32 i = 0; i < forest->head.trees.n_nodes; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (gpf_is_leaf(&forest->nodes[i]))
			continue;

		Totals *column = &totals[gpf_node_column(&forest->nodes[i])];

		column->splits++;
		column->cover += forest->covers ? forest->covers[i] : 0;
		column->gain += forest->gains ? forest->gains[i] : 0;
	}
	return totals;
}

/* A split on several features counts for each, and they share its cover and gain equally. */
static void
credit_sources(const GpfHead *head, Totals *totals)
{
	for (uint32 column = head->inputs.n_features; column < head->inputs.n_columns; column++)
	{
		const uint32 *sources;
		uint32 n_sources = gpf_column_sources(&head->inputs, column, &sources);

		for (uint32 i = 0; i < n_sources; i++)
		{
			totals[sources[i]].splits += totals[column].splits;
			totals[sources[i]].cover += totals[column].cover / n_sources;
			totals[sources[i]].gain += totals[column].gain / n_sources;
		}
	}
}

Datum
gpuforest_importance(PG_FUNCTION_ARGS)
{
	gpf_check_inspector();

	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	GpfModel *model = gpf_model_open(text_to_cstring(PG_GETARG_TEXT_PP(0)), false);
	const GpfHead *head = model->head;
	Totals *totals = sum_splits(gpf_model_forest(model));

	credit_sources(head, totals);
	InitMaterializedSRF(fcinfo, 0);
	for (uint32 i = 0; i < head->inputs.n_features; i++)
	{
		const char *name = head->inputs.features[i].name;
		Datum values[] = {name ? CStringGetTextDatum(gpf_message_text(name)) : 0,
						  Int32GetDatum(i + 1), Int64GetDatum(totals[i].splits),
						  Float8GetDatum(totals[i].cover), Float8GetDatum(totals[i].gain)};
		bool nulls[] = {name == NULL, false, false, !head->trees.has_covers,
						!head->trees.has_gains};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return 0;
}
