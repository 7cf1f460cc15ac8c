/*
 * gpuforest_contributions and gpuforest_explain: an engine's TreeSHAP values as SQL values.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/numeric.h"

#include "model/steps.h"
#include "pg/dispatch/queue.h"
#include "pg/functions/scoring.h"
#include "pg/report.h"

#define TOP_ARG GPF_FIRST_EXTRA_ARG
#define CLASS_ARG (GPF_FIRST_EXTRA_ARG + 1)

PG_FUNCTION_INFO_V1(gpuforest_contributions);
PG_FUNCTION_INFO_V1(gpuforest_explain);

typedef struct Reason
{
	uint32 feature;
	double contribution;
} Reason;

static bool
check_explainable(const GpfCall *call)
{
	const GpfReader *reader = call->reader;

	if (reader->head->trees.leaf_kind == GPF_LINEAR_LEAVES)
		GPF_REFUSE(reader, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				   errmsg("model \"%s\" cannot be explained, because it has linear leaves",
						  reader->model->version->name),
				   errdetail("TreeSHAP is defined for leaves that are constants."),
				   errhint("Train the model without linear_tree."));
	if (!gpf_has_common_margin(&reader->head->outputs))
		GPF_REFUSE(
			reader, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"model \"%s\" cannot be explained, because its members' margins are in different units",
				reader->model->version->name),
			errdetail("Contributions to log-odds and to a probability, say, cannot be added."),
			errhint("Deploy each member under a name of its own to explain it."));
	if (!reader->head->trees.has_covers)
		GPF_REFUSE(reader, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				   errmsg("model \"%s\" cannot be explained, because its file has no node covers",
						  reader->model->version->name),
				   errdetail("TreeSHAP needs to know how much training data reached each node."),
				   errhint("Load the training library's own file, or use gpuforest.deploy() in "
						   "Python. ONNX files never have covers."));
	return true;
}

static bool
check_explain(const GpfCall *call)
{
	const GpfReader *reader = call->reader;

	if (!check_explainable(call))
		return false;
	if (DatumGetInt32(call->args[TOP_ARG].value) < 0)
		GPF_REFUSE(reader, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				   errmsg("top must not be negative"),
				   errhint("Give the number of features to list."));
	if (call->n_args > CLASS_ARG)
		return gpf_check_classifier(call) && gpf_check_class(reader, call->args[CLASS_ARG].value);
	if (gpf_margin_count(&reader->head->outputs) > 1 &&
		reader->head->outputs.task != GPF_MULTICLASS)
		GPF_REFUSE(reader, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				   errmsg("model \"%s\" has %u outputs, and no winning class to explain",
						  reader->model->version->name, gpf_margin_count(&reader->head->outputs)),
				   errhint("Use gpuforest_contributions() to explain every output."));
	return true;
}

/* An engine gives the contributions to each sum, and a model may have several sums to a margin. */
static const double *
margin_contributions(const GpfHead *head, const double *to_sums)
{
	if (head->outputs.steps == NULL)
		return to_sums;

	double *to_margins =
		palloc(sizeof(double) * gpf_margin_count(&head->outputs) * (head->inputs.n_features + 1));

	gpf_combine_contributions(head->outputs.steps, head->inputs.n_features, to_sums, to_margins);
	return to_margins;
}

static Datum
contributions(const GpfCall *call, const void *values)
{
	const GpfHead *head = call->reader->head;
	int dimensions[] = {(int) gpf_margin_count(&head->outputs), (int) head->inputs.n_features + 1};

	values = margin_contributions(head, values);
	if (dimensions[0] == 1)
		return gpf_make_array(FLOAT8OID, values, 1, &dimensions[1]);
	return gpf_make_array(FLOAT8OID, values, 2, dimensions);
}

/* Scores the row in hand. Adding up its contributions could break a tie the other way. */
static uint32
winning_class(GpfReader *reader)
{
	GpfJob job = {reader->model, GPF_SUMS};
	void *row = palloc(gpf_row_bytes(&reader->head->inputs, reader->row_type));
	double *sums = palloc(sizeof(double) * reader->head->outputs.n_sums);

	gpf_convert_values(reader, row);
	gpf_score_row(&job, row, reader->row_type, sums);
	return gpf_winning_class(&reader->head->outputs, sums);
}

static int
larger_first(const void *a, const void *b)
{
	const Reason *x = a;
	const Reason *y = b;

	if (fabs(x->contribution) != fabs(y->contribution))
		return fabs(x->contribution) > fabs(y->contribution) ? -1 : 1;
	return x->feature < y->feature ? -1 : 1;
}

/* Every feature's contribution to the class in question, largest first. */
static Reason *
rank_reasons(const GpfCall *call, const double *values)
{
	const GpfHead *head = call->reader->head;
	int class = call->n_args > CLASS_ARG ? gpf_find_class(head, call->args[CLASS_ARG].value) : -1;
	Reason *reasons = palloc(sizeof(Reason) * head->inputs.n_features);

	/* A binary model's one margin speaks for its second class, and so against its first. */
	double sign = head->outputs.task == GPF_BINARY && class == 0 ? -1 : 1;

	if (head->outputs.task == GPF_MULTICLASS)
		values += (size_t) (class >= 0 ? class : winning_class(call->reader)) *
				  (head->inputs.n_features + 1);
	for (uint32 i = 0; i < head->inputs.n_features; i++)
		reasons[i] = (Reason){i, sign * values[i]};
	qsort(reasons, head->inputs.n_features, sizeof(Reason), larger_first);
	return reasons;
}

static JsonbValue
json_string(const char *text)
{
	return (JsonbValue){.type = jbvString,
						.val.string = {.len = (int) strlen(text), .val = (char *) text}};
}

/* As to_jsonb() would write it. */
static JsonbValue
json_scalar(const GpfValue *value)
{
	if (value->is_null)
		return (JsonbValue){.type = jbvNull};
	if (value->type.kind == GPF_VALUE_BOOL)
		return (JsonbValue){.type = jbvBool, .val.boolean = DatumGetBool(value->datum)};

	char *text = gpf_value_text(value);

	if (!gpf_is_number(value->type.kind) || !isfinite(gpf_value_number(value)))
		return json_string(text);
	return (JsonbValue){.type = jbvNumeric,
						.val.numeric = DatumGetNumeric(DirectFunctionCall3(
							numeric_in, CStringGetDatum(text), InvalidOid, Int32GetDatum(-1)))};
}

static JsonbValue
json_number(double number)
{
	return json_scalar(&(GpfValue){Float8GetDatum(number), false, {FLOAT8OID, GPF_VALUE_FLOAT8}});
}

/* The row's own value, with a category's name in place of its code. */
static JsonbValue
json_feature_value(const GpfReader *reader, uint32 feature)
{
	const GpfFeature *described = &reader->head->inputs.features[feature];
	const GpfValue *value = &reader->values[feature];

	if (described->kind != GPF_NAMED || gpf_takes_names(reader, feature) || value->is_null ||
		!gpf_is_number(value->type.kind))
		return json_scalar(value);

	double code = gpf_value_number(value);

	if (!(code >= 0 && code < described->n_categories))
		return json_scalar(value);

	const char *name = described->categories[(uint32) code];

	return described->numeric_names ? json_number(strtod(name, NULL))
									: json_string(gpf_from_utf8(name));
}

static void
push_member(JsonbParseState **state, const char *key, JsonbValue value)
{
	JsonbValue name = json_string(key);

	pushJsonbValue(state, WJB_KEY, &name);
	pushJsonbValue(state, WJB_VALUE, &value);
}

static Datum
explanation(const GpfCall *call, const void *values)
{
	GpfReader *reader = call->reader;
	uint32 top = Min(DatumGetInt32(call->args[TOP_ARG].value), reader->head->inputs.n_features);
	JsonbParseState *state = NULL;

	/* These features have been read once already, so they will not be refused. */
	gpf_split_datum(reader, call->args[GPF_FEATURES_ARG].value);

	const Reason *reasons = rank_reasons(call, margin_contributions(reader->head, values));

	pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
	for (uint32 i = 0; i < top; i++)
	{
		uint32 feature = reasons[i].feature;
		const char *name = reader->head->inputs.features[feature].name;

		pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
		push_member(&state, "feature",
					json_string(name ? gpf_from_utf8(name) : psprintf("f%u", feature + 1)));
		push_member(&state, "value", json_feature_value(reader, feature));
		push_member(&state, "contribution", json_number(reasons[i].contribution));
		pushJsonbValue(&state, WJB_END_OBJECT, NULL);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_ARRAY, NULL)));
}

const GpfFunction gpf_contributions_function = {.entry = gpuforest_contributions,
												.work = GPF_CONTRIBUTIONS,
												.check = check_explainable,
												.result = contributions};
const GpfFunction gpf_explain_function = {.entry = gpuforest_explain,
										  .work = GPF_CONTRIBUTIONS,
										  .shows_features = true,
										  .check = check_explain,
										  .result = explanation};

Datum
gpuforest_contributions(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &gpf_contributions_function);
}

Datum
gpuforest_explain(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &gpf_explain_function);
}
