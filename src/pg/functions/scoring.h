/*
 * The scoring functions, described so that a single call and the batch node can share them.
 */
#ifndef GPF_SCORING_H
#define GPF_SCORING_H

#include "forest/work.h"
#include "pg/input/decoder.h"

/* Every scoring function starts with these. */
#define GPF_MODEL_ARG 0
#define GPF_FEATURES_ARG 1
#define GPF_FIRST_EXTRA_ARG 2
#define GPF_MAX_ARGS 4

typedef struct GpfCall
{
	GpfDecoder *decoder;
	const NullableDatum *args; /* The features among them may not be there. */
	int n_args;

	/* For a function that shows_features: the row's values, and whether they were an array. */
	const GpfValue *values;
	bool positional;
} GpfCall;

typedef struct GpfFunction
{
	PGFunction entry;
	GpfWork work;
	bool takes_digest;	 /* in place of a model's name */
	bool shows_features; /* in its result */
	bool gives_null_for_bad_row;
	int optional_arg; /* an extra argument whose being null does not make the result null, or 0 */

	/*
	 * Refuses a model or extra arguments that the function has no answer for, in the decoder's
	 * problem. May be NULL.
	 */
	bool (*check)(const GpfCall *call);

	/* Makes the SQL value from one row's results. */
	Datum (*result)(const GpfCall *call, const void *results);
} GpfFunction;

/* predict.c */

extern const GpfFunction gpf_predict_function;
extern const GpfFunction gpf_pinned_function;

/* The description of the SQL function with this OID, or NULL if it is not a scoring function. */
const GpfFunction *gpf_function_by_oid(Oid oid);

/* An array of float8 or integer, from C values. */
Datum gpf_make_array(Oid type, const void *values, int n_dimensions, const int *dimensions);

bool gpf_check_classifier(const GpfCall *call);
bool gpf_check_class(GpfDecoder *decoder, Datum label);

/* The class with this label, or -1. */
int gpf_find_class(const GpfHead *head, Datum label);

/* explain.c */

extern const GpfFunction gpf_contributions_function;
extern const GpfFunction gpf_explain_function;
extern const GpfFunction gpf_reasons_function;

/* A feature's name in a result: its own, or else f1, f2 and so on. */
const char *gpf_feature_name(const GpfHead *head, uint32 feature);

/* pinned.c */

/* As gpf_model_open(), for a bytea. */
GpfModel *gpf_open_digest(Datum digest, bool missing_ok);

/* As gpf_call(), for gpuforest_predict_pinned(). */
Datum gpf_call_pinned(FunctionCallInfo fcinfo);

/* single_call.c */

/* As gpf_model_open(), for a call's first argument. */
GpfModel *gpf_open_model_argument(const GpfFunction *function, Datum model, bool missing_ok);

/* Scores one row, now. */
Datum gpf_call(FunctionCallInfo fcinfo, const GpfFunction *function);

/* The decoder for a call's model and features of this type, kept for the rest of the statement. */
GpfDecoder *gpf_call_decoder(FunctionCallInfo fcinfo, const GpfFunction *function,
							 Oid features_type);

/* Roughly what one such call takes, and what all of this process's have taken so far. */
double gpf_single_call_ns(const GpfHead *head, GpfWork work);
extern double gpf_single_calls_ns;

/* planner_support.c */

/* Whether the planner has met this scoring function in this process. */
bool gpf_was_planned(Oid function);

/* Whether a plan with these dependencies may call a scoring function. */
bool gpf_depends_on_scoring(const List *inval_items);

/* About what the work behind one cpu_operator_cost takes. */
#define GPF_OPERATOR_NS 12.0

/* What the planner is told that one call costs. */
Cost gpf_call_cost(const FuncExpr *call);

#endif
