/*
 * gpuforest_contributions, gpuforest_explain and gpuforest_reasons: an engine's TreeSHAP values as
 * SQL values.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "model/steps.h"
#include "pg/dispatch/queue.h"
#include "pg/functions/json_list.h"
#include "pg/functions/scoring.h"
#include "pg/report.h"

#define TOP_ARG GPF_FIRST_EXTRA_ARG
#define CLASS_ARG (GPF_FIRST_EXTRA_ARG + 1)

#define MOST_PICKED 10

/* A batch's contributions are not in the cache, so those of later rows are asked for. */
#define PREFETCH_BYTES 1024

PG_FUNCTION_INFO_V1(gpuforest_contributions);
PG_FUNCTION_INFO_V1(gpuforest_explain);
PG_FUNCTION_INFO_V1(gpuforest_reasons);

typedef struct Reason
{
	uint32 feature;
	double contribution;
} Reason;

static bool
check_explainable(const GpfCall *call)
{
	GpfDecoder *decoder = call->decoder;

	if (decoder->head->trees.leaf_kind == GPF_LINEAR_LEAVES)
	{
		gpf_refuse(&decoder->problem, ERRCODE_FEATURE_NOT_SUPPORTED,
				   "Train the model without linear_tree.",
				   "model \"%s\" cannot be explained, because it has linear leaves",
				   decoder->model->version->name);
		decoder->problem.detail = "TreeSHAP is defined for leaves that are constants.";
		return false;
	}
	if (!gpf_has_common_margin(&decoder->head->outputs))
	{
		gpf_refuse(
			&decoder->problem, ERRCODE_FEATURE_NOT_SUPPORTED,
			"Deploy each member under a name of its own to explain it.",
			"model \"%s\" cannot be explained, because its members' margins are in different units",
			decoder->model->version->name);
		decoder->problem.detail =
			"Contributions to log-odds and to a probability, say, cannot be added.";
		return false;
	}
	if (!decoder->head->trees.has_covers)
	{
		gpf_refuse(&decoder->problem, ERRCODE_FEATURE_NOT_SUPPORTED,
				   "Load the training library's own file, or use gpuforest.deploy() in "
				   "Python. ONNX files never have covers.",
				   "model \"%s\" cannot be explained, because its file has no node covers",
				   decoder->model->version->name);
		decoder->problem.detail =
			"TreeSHAP needs to know how much training data reached each node.";
		return false;
	}
	return true;
}

static bool
has_class(const GpfCall *call)
{
	return call->n_args > CLASS_ARG && !call->args[CLASS_ARG].isnull;
}

static bool
check_explain(const GpfCall *call)
{
	GpfDecoder *decoder = call->decoder;

	if (!check_explainable(call))
		return false;
	if (DatumGetInt32(call->args[TOP_ARG].value) < 0)
		return gpf_refuse(&decoder->problem, ERRCODE_INVALID_PARAMETER_VALUE,
						  "Give the number of features to list.", "top must not be negative");
	if (has_class(call))
		return gpf_check_classifier(call) && gpf_check_class(decoder, call->args[CLASS_ARG].value);
	if (gpf_margin_count(&decoder->head->outputs) > 1 &&
		decoder->head->outputs.task != GPF_MULTICLASS)
		return gpf_refuse(&decoder->problem, ERRCODE_WRONG_OBJECT_TYPE,
						  "Use gpuforest_contributions() to explain every output.",
						  "model \"%s\" has %u outputs, and no winning class to explain",
						  decoder->model->version->name, gpf_margin_count(&decoder->head->outputs));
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
	const GpfHead *head = call->decoder->head;
	int dimensions[] = {(int) gpf_margin_count(&head->outputs), (int) head->inputs.n_features + 1};

	values = margin_contributions(head, values);
	if (dimensions[0] == 1)
		return gpf_make_array(FLOAT8OID, values, 1, &dimensions[1]);
	return gpf_make_array(FLOAT8OID, values, 2, dimensions);
}

/* Scores the row again. Adding up its contributions could break a tie the other way. */
static uint32
winning_class(const GpfCall *call)
{
	GpfDecoder *decoder = call->decoder;
	GpfJob job = {decoder->model, GPF_SUMS};
	void *row = palloc(decoder->row_bytes);
	double *sums = palloc(sizeof(double) * decoder->head->outputs.n_sums);

	memmove(decoder->values, call->values, sizeof(GpfValue) * decoder->head->inputs.n_features);
	if (!gpf_decode_values(decoder, row))
		elog(ERROR, "a row that was scored cannot be scored again");
	gpf_score_row(&job, row, decoder->row_type, sums);
	return gpf_winning_class(&decoder->head->outputs, sums);
}

/* The larger first, and of two that are equal the earlier feature. */
static inline bool
ranks_before(const Reason *a, const Reason *b)
{
	double x = fabs(a->contribution);
	double y = fabs(b->contribution);

	return x > y || (x == y && a->feature < b->feature);
}

#define ST_SORT sort_reasons
#define ST_ELEMENT_TYPE Reason
#define ST_COMPARE(a, b) (ranks_before(a, b) ? -1 : ranks_before(b, a))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Returns the first `top` in order. For a few, picking each in turn is quicker than sorting all. */
static const Reason *
rank_reasons(Reason *reasons, int count, int top)
{
	if (top > MOST_PICKED)
	{
		sort_reasons(reasons, count);
		return reasons;
	}

	Reason *picked = palloc(sizeof(Reason) * top);
	int64 *sizes = palloc(sizeof(int64) * count);

	/* Without its sign, a float's bits are in the order of its size, and compare with no branch. */
	for (int i = 0; i < count; i++)
		sizes[i] = (int64) gpf_load_bytes((const char *) &reasons[i].contribution, sizeof(double)) &
				   PG_INT64_MAX;
	for (int rank = 0; rank < top; rank++)
	{
		int64 largest = -1;
		int best = 0;

		for (int i = 0; i < count; i++)
			largest = Max(largest, sizes[i]);
		while (sizes[best] != largest)
			best++;
		picked[rank] = reasons[best];
		sizes[best] = -1;
	}
	return picked;
}

/* Lists the features' contributions to the class in question, and returns how many. */
static int
list_reasons(const GpfCall *call, const double *values, bool only_positive, Reason *reasons)
{
	const GpfHead *head = call->decoder->head;
	int class = has_class(call) ? gpf_find_class(head, call->args[CLASS_ARG].value) : -1;
	int count = 0;

	/* A binary model's one margin speaks for its second class, and so against its first. */
	double sign = head->outputs.task == GPF_BINARY && class == 0 ? -1 : 1;

	if (head->outputs.task == GPF_MULTICLASS)
		values +=
			(size_t) (class >= 0 ? class : winning_class(call)) * (head->inputs.n_features + 1);
	for (uint32 i = 0; i < head->inputs.n_features; i++)
	{
		__builtin_prefetch((const char *) &values[i] + PREFETCH_BYTES);
		reasons[count] = (Reason){i, sign * values[i]};
		count += !only_positive || reasons[count].contribution > 0;
	}
	return count;
}

/* The row's own value, with a category's name in place of its code. */
static void
add_feature_value(GpfJsonList *list, const GpfCall *call, uint32 feature)
{
	const GpfFeature *described = &call->decoder->head->inputs.features[feature];
	const GpfValue *value = &call->values[feature];
	bool is_code = described->kind == GPF_NAMED && !gpf_takes_names(call->decoder, feature) &&
				   value->bytes && gpf_is_number(value->type->kind);
	double code = is_code ? gpf_value_number(value) : -1;

	if (!(code >= 0 && code < described->n_categories))
		gpf_json_list_add_value(list, value);
	else if (described->numeric_names)
		gpf_json_list_add_number(list, strtod(described->categories[(uint32) code], NULL));
	else
		gpf_json_list_add_text(list, gpf_from_utf8(described->categories[(uint32) code]));
}

const char *
gpf_feature_name(const GpfHead *head, uint32 feature)
{
	const char *name = head->inputs.features[feature].name;

	return name ? gpf_from_utf8(name) : psprintf("f%u", feature + 1);
}

static Datum
top_reasons(const GpfCall *call, const double *values, bool only_positive)
{
	static const char *const keys[] = {"value", "feature", "contribution"};
	const GpfHead *head = call->decoder->head;
	Reason *reasons = palloc(sizeof(Reason) * head->inputs.n_features);
	GpfJsonList list;

	gpf_prefetch_values(call->values, head->inputs.n_features);

	/* A later row may have been a jsonb array where this was an object, or the reverse. */
	if (call->decoder->positional != call->positional)
		gpf_prepare_steps(call->decoder, call->positional);

	int count = list_reasons(call, margin_contributions(head, values), only_positive, reasons);
	int top = Min(DatumGetInt32(call->args[TOP_ARG].value), count);
	const Reason *ranked = rank_reasons(reasons, count, top);

	gpf_json_list_begin(&list, top, keys, lengthof(keys));
	for (int i = 0; i < top; i++)
	{
		add_feature_value(&list, call, ranked[i].feature);
		gpf_json_list_add_text(&list, gpf_feature_name(head, ranked[i].feature));
		gpf_json_list_add_number(&list, ranked[i].contribution);
	}
	return gpf_json_list_end(&list);
}

static Datum
explanation(const GpfCall *call, const void *values)
{
	return top_reasons(call, values, false);
}

static Datum
adverse_reasons(const GpfCall *call, const void *values)
{
	return top_reasons(call, values, true);
}

const GpfFunction gpf_reasons_function = {.entry = gpuforest_reasons,
										  .work = GPF_CONTRIBUTIONS,
										  .shows_features = true,
										  .optional_arg = CLASS_ARG,
										  .check = check_explain,
										  .result = adverse_reasons};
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

/* It is not strict, since a null class is its default. */
Datum
gpuforest_reasons(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(GPF_MODEL_ARG) || PG_ARGISNULL(GPF_FEATURES_ARG) || PG_ARGISNULL(TOP_ARG))
		PG_RETURN_NULL();
	return gpf_call(fcinfo, &gpf_reasons_function);
}
