/*
 * gpuforest_check: what is amiss with a row's features. It scores nothing, and so needs no batch.
 */
#include "postgres.h"

#include "pg/functions/json_list.h"
#include "pg/functions/scoring.h"

PG_FUNCTION_INFO_V1(gpuforest_check);

typedef struct Finding
{
	int feature; /* or GPF_NO_FEATURE */
	GpfValue value;
	const char *problem;
	bool is_scored;
} Finding;

static List *
add_finding(List *findings, Finding finding)
{
	return lappend(findings, memcpy(palloc(sizeof(Finding)), &finding, sizeof(Finding)));
}

static List *
check_values(GpfDecoder *decoder)
{
	List *findings = NIL;

	for (int i = 0; i < decoder->head->inputs.n_features; i++)
	{
		GpfValue value = decoder->values[i];
		double number;

		if (!gpf_convert_value(decoder, i, &value, &number))
			findings = add_finding(findings, (Finding){i, value, decoder->problem.message, false});
		else if (gpf_is_unknown_category(decoder, i, &value))
			findings = add_finding(findings, (Finding){i, value, "unknown category", true});
	}
	return findings;
}

static Datum
list_findings(const GpfHead *head, const List *findings)
{
	static const char *const keys[] = {"value", "scored", "feature", "problem"};
	GpfJsonList list;
	ListCell *cell;

	gpf_json_list_begin(&list, list_length(findings), keys, lengthof(keys));
	foreach (cell, findings)
	{
		const Finding *finding = lfirst(cell);

		gpf_json_list_add_value(&list, &finding->value);
		gpf_json_list_add_bool(&list, finding->is_scored);
		gpf_json_list_add_text(&list, finding->feature == GPF_NO_FEATURE
										  ? NULL
										  : gpf_feature_name(head, finding->feature));
		gpf_json_list_add_text(&list, finding->problem);
	}
	return gpf_json_list_end(&list);
}

Datum
gpuforest_check(PG_FUNCTION_ARGS)
{
	GpfDecoder *decoder = gpf_call_decoder(fcinfo, &gpf_predict_function,
										   get_fn_expr_argtype(fcinfo->flinfo, GPF_FEATURES_ARG));
	const GpfProblem *problem = &decoder->problem;
	List *findings;

	if (gpf_split_datum(decoder, PG_GETARG_DATUM(GPF_FEATURES_ARG)))
		findings = check_values(decoder);
	else if (problem->is_in_row)
		findings =
			add_finding(NIL, (Finding){.feature = problem->feature, .problem = problem->message});
	else
		gpf_raise_problem(problem);
	if (findings == NIL)
		PG_RETURN_NULL();
	return list_findings(decoder->head, findings);
}
