/*
 * Reads SQL values into the rows that engines score.
 *
 * Reading has two steps: split the argument into one value for each feature, then convert those.
 * The common cases, floats for a model that takes them as they are, skip both and just copy.
 */
#ifndef GPF_DECODER_H
#define GPF_DECODER_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "nodes/primnodes.h"
#include "utils/array.h"

#include "model/inputs.h"
#include "pg/catalog/cache.h"

/*
 * Raises an error, unless the reader is quiet: then the calling function returns false. The batch
 * node reads quietly, because it reads rows whose score may never be asked for.
 */
#define GPF_REFUSE(reader, ...)                                                                    \
	do                                                                                             \
	{                                                                                              \
		if ((reader)->quiet)                                                                       \
			return false;                                                                          \
		ereport(ERROR, __VA_ARGS__);                                                               \
	} while (0)

/* In order: floats, integers, other numbers, and names. */
typedef enum GpfValueKind
{
	GPF_VALUE_FLOAT4,
	GPF_VALUE_FLOAT8,
	GPF_VALUE_INT2,
	GPF_VALUE_INT4,
	GPF_VALUE_INT8,
	GPF_VALUE_NUMERIC,
	GPF_VALUE_BOOL,
	GPF_VALUE_TEXT,
	GPF_VALUE_BPCHAR,
	GPF_VALUE_JSON_STRING, /* text, which may spell a number that JSON cannot */
	GPF_VALUE_OTHER		   /* a category name, through its output function */
} GpfValueKind;

typedef struct GpfValueType
{
	Oid oid;
	GpfValueKind kind;
} GpfValueType;

typedef struct GpfValue
{
	Datum datum;
	bool is_null;
	GpfValueType type;
} GpfValue;

typedef enum GpfForm
{
	GPF_FORM_ARRAY,
	GPF_FORM_RECORD,
	GPF_FORM_JSONB,
	GPF_FORM_TEXT,	/* an untyped literal or parameter, or json: parsed as an array or as jsonb */
	GPF_FORM_FIELDS /* the members of ARRAY[...] or ROW(...), which is never built */
} GpfForm;

/* Reads one SQL type for one model. */
typedef struct GpfReader
{
	GpfModel *model;
	const GpfHead *head;
	bool quiet;
	MemoryContext context;

	GpfForm form;
	GpfRowType row_type;
	bool positional; /* the row in hand is an array, which holds categories as codes */
	bool copies;	 /* every value is a float or an integer that needs no more than a cast */
	bool reviewed;	 /* by gpf_warn_about_features() */

	GpfValue *values; /* the row in hand, split: one for each feature */
	double *numbers;  /* and converted */

	/* Arrays. */
	GpfValueType element;
	int16 element_length;
	bool element_by_value;
	char element_align;

	/* Named forms: how the last fields seen were matched, kept in its own context. */
	MemoryContext match_context;
	int *sources; /* for each feature, its field */
	int n_fields;
	TupleDesc descriptor; /* of a record */
	uint64 descriptor_id; /* the type cache's */
	char **keys;		  /* of a jsonb object */
} GpfReader;

/* A position among the elements of an array. */
typedef struct GpfElements
{
	const char *data;
	const bits8 *nulls; /* NULL if there are none */
	int index;
} GpfElements;

/* features.c */

/* Allocates in the current memory context. Follow it with one of the next three. */
GpfReader *gpf_reader_create(GpfModel *model, bool quiet);
bool gpf_reader_expect_type(GpfReader *reader, Oid type);
bool gpf_reader_expect_elements(GpfReader *reader, Oid element_type, int count);
bool gpf_reader_expect_fields(GpfReader *reader, TupleDesc descriptor);

/* Each writes one row of reader->row_type. Leftovers go to the current memory context. */
bool gpf_read_datum(GpfReader *reader, Datum features, void *row);
bool gpf_read_fields(GpfReader *reader, const Datum *fields, const bool *nulls, void *row);

/* Only fills reader->values. */
bool gpf_split_datum(GpfReader *reader, Datum features);

bool gpf_is_text_form(Oid type);
bool gpf_check_feature_count(const GpfReader *reader, int count);

/* Whether two readers of one expression write the same rows. */
bool gpf_readers_agree(const GpfReader *a, const GpfReader *b);

/* arrays.c */

void gpf_expect_array_of(GpfReader *reader, Oid element_type);
GpfElements gpf_array_elements(ArrayType *array);
bool gpf_split_array(GpfReader *reader, Datum array);
bool gpf_read_array(GpfReader *reader, Datum array, void *row);

/* Reads the next n_features elements. */
bool gpf_read_elements(GpfReader *reader, GpfElements *elements, void *row);

/* Parses an array literal as float8[]. */
Datum gpf_parse_array(const char *literal);

/* named.c */

bool gpf_match_descriptor(GpfReader *reader, TupleDesc descriptor);
bool gpf_split_record(GpfReader *reader, Datum record);
bool gpf_split_jsonb(GpfReader *reader, Datum jsonb);

/* names.c */

/* Sets reader->sources. A NULL name is a dropped column. `noun` is "column" or "key". */
bool gpf_match_names(GpfReader *reader, char **names, int n_names, const char *noun);

/* A feature's name for messages, or its position from 1. */
char *gpf_feature_label(const GpfHead *head, uint32 feature);

/* values.c */

GpfValueType gpf_value_type(Oid type);

/* Converts reader->values, and writes the row. */
bool gpf_convert_values(GpfReader *reader, void *row);

/* Whether a number given for this feature is a category's name rather than a value or a code. */
bool gpf_takes_names(const GpfReader *reader, uint32 feature);

/* A value as text, in the server's encoding. A whole number has no fraction or exponent. */
char *gpf_value_text(const GpfValue *value);

/* The value of a number or a boolean. */
double gpf_value_number(const GpfValue *value);

static inline bool
gpf_is_number(GpfValueKind kind)
{
	return kind <= GPF_VALUE_BOOL;
}

/* warnings.c */

/*
 * After a row has been read: warns, once a statement, if the expression probably does not mean what
 * its author thinks.
 */
void gpf_warn_about_features(GpfReader *reader, const Expr *features);

#endif
