/*
 * The decoder: turns the features argument of a call into the rows that engines score.
 *
 * When a call is bound to a model, the decoder makes a step for each feature: which field holds it,
 * of what type, and whether it is a number or a category's name. Every source of features then only
 * has to say where each value's bytes lie, and the same steps convert them (decoder_steps.c):
 *
 *     columns of a heap page or a slot    the batch node points at them, for several rows at once
 *     a record                            record.c, by deforming it
 *     an array, or pgvector's vector      array.c
 *     a jsonb object or array             jsonb.c
 *     text or json                        text.c, by parsing it as one of the last two
 *
 * A GPU can run the steps too, on whole pages (page_steps.c).
 *
 * A step handles the usual values itself, and sends any other, alone, to convert.c, which defines
 * what every value means. Nothing here raises an error about features: see problem.h.
 */
#ifndef GPF_DECODER_H
#define GPF_DECODER_H

#include "nodes/primnodes.h"

#include "pg/catalog/cache.h"
#include "pg/input/category_cache.h"
#include "pg/input/deform.h"
#include "pg/input/problem.h"

/* What the features argument is. */
typedef enum GpfForm
{
	GPF_FORM_FIELDS, /* the members of ARRAY[...] or ROW(...), which the batch node never builds */
	GPF_FORM_ARRAY,
	GPF_FORM_VECTOR,
	GPF_FORM_RECORD,
	GPF_FORM_JSONB,
	GPF_FORM_JSON,
	GPF_FORM_TEXT /* an untyped literal or parameter: parsed as an array or as jsonb */
} GpfForm;

/* How one feature is read. */
typedef struct GpfDecoderStep
{
	int field;		  /* its position among the source's fields */
	GpfType type;	  /* of that field, in a form whose fields have types of their own */
	bool takes_names; /* A value is a category's name, rather than a number or a code. */

	/* For a feature that refuses some numbers: NaN, or those not strictly between these bounds. */
	bool is_checked;
	bool refuses_missing;
	double lower;
	double upper;

	GpfCategoryCache categories;
} GpfDecoderStep;

/* The values of a few rows. fields[f][r] is the GpfValue.bytes of field f in row r. */
typedef struct GpfFields
{
	const char *const *const *fields;
	int first_row;
	int n_rows; /* at most GPF_MOST_AT_ONCE */
} GpfFields;

/* A bit for each of those rows, the lowest for the first. */
typedef uint32 GpfRowSet;

static inline GpfRowSet
gpf_all_rows(int count)
{
	return (GpfRowSet) (((uint64) 1 << count) - 1);
}

/* Where the steps write their numbers: one for each feature, for each of a few rows. */
typedef struct GpfTarget
{
	char *first;
	size_t stride; /* from one row to the next */
	GpfRowType type;
} GpfTarget;

static inline GpfTarget
gpf_target_row(GpfTarget target, int row)
{
	return (GpfTarget){target.first + row * target.stride, target.stride, target.type};
}

/* Reads one expression for one model. */
typedef struct GpfDecoder
{
	GpfModel *model;
	const GpfHead *head;
	MemoryContext context;
	GpfProblem problem; /* why the last function to return false did so */

	GpfForm form;
	GpfRowType row_type;
	size_t row_bytes;
	GpfDecoderStep *steps;
	bool positional;	  /* The features are an array, which holds categories as codes. */
	bool may_lack_names;  /* Fields called f1 to fn may have lost the names that the user gave. */
	bool takes_names;	  /* true of some step */
	bool is_checked;	  /* true of some step */
	bool writes_columns;  /* The steps' numbers are the row, with no encoding to follow. */
	bool is_reviewed;	  /* by gpf_warn_about_features() */
	size_t category_room; /* the bytes that the steps' caches may still take */

	GpfValue *values; /* one row's, a value for each feature */

	/* Unless writes_columns: rows' numbers that wait to be encoded together, and where they go. */
	double *staged;
	int n_staged;
	int most_staged;
	char *staged_rows;

	/* What each form keeps from row to row. */
	GpfType element;
	struct GpfRecordLayout *record;
	struct GpfObjectLayouts *objects;
} GpfDecoder;

/* decoder.c */

/* Allocates in the current memory context. Follow it with one of the next three. */
GpfDecoder *gpf_decoder_create(GpfModel *model, size_t category_room);

/* For features that are one value of this type. */
bool gpf_decoder_expect_type(GpfDecoder *decoder, Oid type);

/* For the members of ARRAY[...], and of ROW(...), whose names are given. */
bool gpf_decoder_expect_elements(GpfDecoder *decoder, const GpfType *types, int count);
bool gpf_decoder_expect_fields(GpfDecoder *decoder, const GpfType *types, char **names, int count);

/*
 * Writes one row, for features that are one value or for decoder->values. Here and below, garbage
 * is left in the current memory context.
 */
bool gpf_decode_datum(GpfDecoder *decoder, Datum features, void *row);
bool gpf_decode_values(GpfDecoder *decoder, void *row);

/*
 * Returns the input's rows that are refused, and writes the others one after another, in room for
 * them all. They are complete only after gpf_flush_rows(). Features that are one value are in field
 * 0, and are refused, with no problem recorded, if that is null.
 */
GpfRowSet gpf_decode_rows(GpfDecoder *decoder, const GpfFields *input, char *rows);

/* Writes the features' numbers for one value, by splitting it. */
bool gpf_convert_datum(GpfDecoder *decoder, Datum features, GpfTarget target);

/* Only fills decoder->values: from one value, or from the input's first row. */
bool gpf_split_datum(GpfDecoder *decoder, Datum features);
bool gpf_split_row(GpfDecoder *decoder, const GpfFields *input);

/* Whether two decoders of one expression write the same rows. */
bool gpf_decoders_agree(const GpfDecoder *a, const GpfDecoder *b);

bool gpf_is_text_form(Oid type);
bool gpf_check_feature_count(GpfDecoder *decoder, int count);

/* decoder_steps.c */

/* Settles what each step does with a value, which differs between arrays and named fields. */
void gpf_prepare_steps(GpfDecoder *decoder, bool positional);

/* Each writes the features' numbers: for decoder->values, and for GPF_FORM_FIELDS. */
bool gpf_convert_values(GpfDecoder *decoder, GpfTarget target);
GpfRowSet gpf_convert_fields(GpfDecoder *decoder, const GpfFields *input, GpfTarget target);

/* The to_float32 of gpf_load_number(). A cast in the query has rounded the value once already. */
static inline bool
gpf_rounds_bigint(const GpfDecoder *decoder, const GpfType *type)
{
	return decoder->head->inputs.float32_input && !OidIsValid(type->cast_to);
}

/* Whether a checked step must leave a number that it has written to gpf_convert_value(). */
static inline bool
gpf_is_doubtful(const GpfDecoderStep *step, const char *written, GpfRowType type)
{
	double number = type == GPF_FLOAT32 ? *(const float *) written : *(const double *) written;

	return number <= step->lower || number >= step->upper ||
		   (step->refuses_missing && number != number);
}

/* staging.c */

/* Where the steps are to write the next rows, and which of those then turned out to be refused. */
GpfTarget gpf_begin_rows(GpfDecoder *decoder, char *rows, int count);
void gpf_end_rows(GpfDecoder *decoder, GpfTarget target, int count, GpfRowSet refused);

void gpf_flush_rows(GpfDecoder *decoder);

/* array.c */

/* A position among the elements of an array. */
typedef struct GpfElements
{
	const char *data;
	const bits8 *nulls; /* NULL if there are none */
	int index;
} GpfElements;

bool gpf_is_pgvector(Oid type);
bool gpf_split_array(GpfDecoder *decoder, Datum array);
GpfRowSet gpf_convert_arrays(GpfDecoder *decoder, const char *const *arrays, int count,
							 GpfTarget target);

/* Fills decoder->values from the next elements of a detoasted array, and moves past them. */
void gpf_split_elements(GpfDecoder *decoder, GpfElements *elements);

/* Parses an array literal as float8[]. */
Datum gpf_parse_array(const char *literal);

/* record.c, jsonb.c and text.c */

bool gpf_split_record(GpfDecoder *decoder, Datum record);
bool gpf_split_jsonb(GpfDecoder *decoder, Datum jsonb);
bool gpf_split_text(GpfDecoder *decoder, Datum features);

/* match_names.c */

/*
 * For each feature, the position of its name, or else NULL. A NULL name is a dropped column. `noun`
 * is "column" or "key".
 */
int *gpf_match_names(GpfDecoder *decoder, char **names, int n_names, const char *noun);

/* A feature's name for messages, or its position from 1. */
char *gpf_feature_label(const GpfHead *head, uint32 feature);

/* convert.c */

/* Whether a value given for this feature is a category's name rather than a number or a code. */
bool gpf_takes_names(const GpfDecoder *decoder, uint32 feature);

/* The number that the model's inputs take for one value: itself, a code, a hash or NaN. */
bool gpf_convert_value(GpfDecoder *decoder, uint32 feature, const GpfValue *value, double *number);

/* For a value that was converted: whether it is a category that the model never saw. */
bool gpf_is_unknown_category(const GpfDecoder *decoder, uint32 feature, const GpfValue *value);

/* warnings.c */

/*
 * After a row has been read: warns, once a statement, if the expression probably does not mean what
 * its author thinks.
 */
void gpf_warn_about_features(GpfDecoder *decoder, const Expr *features);

#endif
