/*
 * What each prediction function makes of an engine's results.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "model/outputs.h"
#include "pg/functions/scoring.h"
#include "pg/report.h"

/* The most labels that a hint lists. */
#define LISTED_CLASSES 10

PG_FUNCTION_INFO_V1(gpuforest_predict);
PG_FUNCTION_INFO_V1(gpuforest_predict_pinned);
PG_FUNCTION_INFO_V1(gpuforest_try_predict);
PG_FUNCTION_INFO_V1(gpuforest_predict_all);
PG_FUNCTION_INFO_V1(gpuforest_predict_proba);
PG_FUNCTION_INFO_V1(gpuforest_probability);
PG_FUNCTION_INFO_V1(gpuforest_predict_class);
PG_FUNCTION_INFO_V1(gpuforest_predict_margin);
PG_FUNCTION_INFO_V1(gpuforest_predict_leaves);

Datum
gpf_make_array(Oid type, const void *values, int n_dimensions, const int *dimensions)
{
	size_t bytes = (size_t) ArrayGetNItems(n_dimensions, dimensions) *
				   (type == FLOAT8OID ? sizeof(double) : sizeof(int32));

	if (bytes == 0)
		return PointerGetDatum(construct_empty_array(type));

	size_t size = ARR_OVERHEAD_NONULLS(n_dimensions) + bytes;
	ArrayType *array = palloc0(size);

	SET_VARSIZE(array, size);
	array->ndim = n_dimensions;
	array->elemtype = type;
	for (int i = 0; i < n_dimensions; i++)
	{
		ARR_DIMS(array)[i] = dimensions[i];
		ARR_LBOUND(array)[i] = 1;
	}
	memcpy(ARR_DATA_PTR(array), values, bytes);
	return PointerGetDatum(array);
}

static Datum
make_vector(Oid type, const void *values, uint32 count)
{
	int length = (int) count;

	return gpf_make_array(type, values, 1, &length);
}

static bool
check_one_prediction(const GpfCall *call)
{
	const GpfHead *head = call->decoder->head;

	if (gpf_output_count(&head->outputs) > 1 && head->outputs.task != GPF_MULTICLASS)
		return gpf_refuse(&call->decoder->problem, ERRCODE_WRONG_OBJECT_TYPE,
						  "Use gpuforest_predict_all() to get them all.",
						  "model \"%s\" has %u outputs, not one",
						  call->decoder->model->version->name, gpf_output_count(&head->outputs));
	return true;
}

bool
gpf_check_classifier(const GpfCall *call)
{
	const GpfHead *head = call->decoder->head;

	if (head->outputs.n_classes == 0)
	{
		gpf_refuse(&call->decoder->problem, ERRCODE_WRONG_OBJECT_TYPE,
				   "Use gpuforest_predict() or gpuforest_predict_all().",
				   "model \"%s\" is not a classifier", call->decoder->model->version->name);
		call->decoder->problem.detail =
			psprintf("Its task is %s.", gpf_task_name(head->outputs.task));
		return false;
	}
	return true;
}

int
gpf_find_class(const GpfHead *head, Datum label)
{
	const text *wanted = DatumGetTextPP(label);
	int length;
	const char *utf8 = gpf_to_utf8(VARDATA_ANY(wanted), VARSIZE_ANY_EXHDR(wanted), &length);

	for (uint32 i = 0; i < head->outputs.n_classes; i++)
	{
		if (strncmp(head->outputs.class_labels[i], utf8, length) == 0 &&
			head->outputs.class_labels[i][length] == '\0')
			return (int) i;
	}
	return -1;
}

static char *
list_classes(const GpfHead *head)
{
	StringInfoData list;

	initStringInfo(&list);
	for (uint32 i = 0; i < Min(head->outputs.n_classes, LISTED_CLASSES); i++)
		appendStringInfo(&list, "%s\"%s\"", i ? ", " : "",
						 gpf_message_text(head->outputs.class_labels[i]));
	if (head->outputs.n_classes > LISTED_CLASSES)
		appendStringInfo(&list, " and %u more", head->outputs.n_classes - LISTED_CLASSES);
	return list.data;
}

bool
gpf_check_class(GpfDecoder *decoder, Datum label)
{
	if (gpf_find_class(decoder->head, label) < 0)
		return gpf_refuse(&decoder->problem, ERRCODE_INVALID_PARAMETER_VALUE,
						  psprintf("Its classes are %s.", list_classes(decoder->head)),
						  "model \"%s\" has no class \"%s\"", decoder->model->version->name,
						  TextDatumGetCString(label));
	return true;
}

static bool
check_probability(const GpfCall *call)
{
	return gpf_check_classifier(call) &&
		   gpf_check_class(call->decoder, call->args[GPF_FIRST_EXTRA_ARG].value);
}

static Datum
prediction(const GpfCall *call, const void *sums)
{
	double value;

	gpf_predictions(&call->decoder->head->outputs, sums, 1, &value);
	return Float8GetDatum(value);
}

static Datum
outputs(const GpfCall *call, const void *sums)
{
	const GpfHead *head = call->decoder->head;
	double *values = palloc(sizeof(double) * gpf_output_count(&head->outputs));

	gpf_outputs(&head->outputs, sums, values);
	return make_vector(FLOAT8OID, values, gpf_output_count(&head->outputs));
}

static double *
class_probabilities(const GpfHead *head, const double *sums)
{
	double *values = palloc(sizeof(double) * head->outputs.n_classes);

	gpf_probabilities(&head->outputs, sums, values);
	return values;
}

static Datum
probabilities(const GpfCall *call, const void *sums)
{
	const GpfHead *head = call->decoder->head;

	return make_vector(FLOAT8OID, class_probabilities(head, sums), head->outputs.n_classes);
}

static Datum
probability(const GpfCall *call, const void *sums)
{
	const GpfHead *head = call->decoder->head;
	int class = gpf_find_class(head, call->args[GPF_FIRST_EXTRA_ARG].value);

	return Float8GetDatum(class_probabilities(head, sums)[class]);
}

static Datum
winning_label(const GpfCall *call, const void *sums)
{
	const GpfHead *head = call->decoder->head;

	return CStringGetTextDatum(
		gpf_from_utf8(head->outputs.class_labels[gpf_winning_class(&head->outputs, sums)]));
}

static Datum
margins(const GpfCall *call, const void *sums)
{
	const GpfHead *head = call->decoder->head;
	double *values = palloc(sizeof(double) * gpf_margin_count(&head->outputs));

	gpf_margins(&head->outputs, sums, values);
	return make_vector(FLOAT8OID, values, gpf_margin_count(&head->outputs));
}

static Datum
leaves(const GpfCall *call, const void *ids)
{
	return make_vector(INT4OID, ids, call->decoder->head->trees.n_trees);
}

const GpfFunction gpf_predict_function = {
	.entry = gpuforest_predict, .check = check_one_prediction, .result = prediction};
const GpfFunction gpf_pinned_function = {.entry = gpuforest_predict_pinned,
										 .takes_digest = true,
										 .check = check_one_prediction,
										 .result = prediction};
static const GpfFunction try_function = {.entry = gpuforest_try_predict,
										 .gives_null_for_bad_row = true,
										 .check = check_one_prediction,
										 .result = prediction};
static const GpfFunction all_function = {.entry = gpuforest_predict_all, .result = outputs};
static const GpfFunction proba_function = {
	.entry = gpuforest_predict_proba, .check = gpf_check_classifier, .result = probabilities};
static const GpfFunction probability_function = {
	.entry = gpuforest_probability, .check = check_probability, .result = probability};
static const GpfFunction class_function = {
	.entry = gpuforest_predict_class, .check = gpf_check_classifier, .result = winning_label};
static const GpfFunction margin_function = {.entry = gpuforest_predict_margin, .result = margins};
static const GpfFunction leaves_function = {
	.entry = gpuforest_predict_leaves, .work = GPF_LEAVES, .result = leaves};

/* Goes by the C function, so a rename, an overload or another schema makes no difference. */
const GpfFunction *
gpf_function_by_oid(Oid oid)
{
	static const GpfFunction *const functions[] = {
		&gpf_predict_function, &all_function,		  &proba_function,
		&probability_function, &class_function,		  &margin_function,
		&leaves_function,	   &gpf_explain_function, &gpf_contributions_function,
		&gpf_reasons_function, &try_function,		  &gpf_pinned_function};
	FmgrInfo info;

	fmgr_info(oid, &info);
	for (int i = 0; i < lengthof(functions); i++)
	{
		if (functions[i]->entry == info.fn_addr)
			return functions[i];
	}
	return NULL;
}

Datum
gpuforest_predict(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &gpf_predict_function);
}

Datum
gpuforest_predict_pinned(PG_FUNCTION_ARGS)
{
	return gpf_call_pinned(fcinfo);
}

Datum
gpuforest_try_predict(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &try_function);
}

Datum
gpuforest_predict_all(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &all_function);
}

Datum
gpuforest_predict_proba(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &proba_function);
}

Datum
gpuforest_probability(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &probability_function);
}

Datum
gpuforest_predict_class(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &class_function);
}

Datum
gpuforest_predict_margin(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &margin_function);
}

Datum
gpuforest_predict_leaves(PG_FUNCTION_ARGS)
{
	return gpf_call(fcinfo, &leaves_function);
}
