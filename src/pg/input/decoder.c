/*
 * Chooses how to read a features argument, from its type and the model.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/input/decoder.h"

GpfReader *
gpf_reader_create(GpfModel *model, bool quiet)
{
	GpfReader *reader = palloc0(sizeof(GpfReader));

	reader->model = model;
	reader->head = model->head;
	reader->quiet = quiet;
	reader->context = CurrentMemoryContext;
	reader->row_type = model->head->inputs.float32_input ? GPF_FLOAT32 : GPF_FLOAT64;
	reader->values = palloc0(sizeof(GpfValue) * model->head->inputs.n_features);
	reader->numbers = palloc(sizeof(double) * model->head->inputs.n_features);
	return reader;
}

bool
gpf_check_feature_count(const GpfReader *reader, int count)
{
	uint32 expected = reader->head->inputs.n_features;

	if (count != expected)
		GPF_REFUSE(reader, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				   errmsg_plural("model \"%s\" expects %u feature, not %d",
								 "model \"%s\" expects %u features, not %d", expected,
								 reader->model->version->name, expected, count),
				   errhint("Pass every feature in the order of training, with NULL for one whose "
						   "value is missing."));
	return true;
}

/*
 * Once each feature's type is known: rows are float32 where that loses nothing, and are copied
 * where no value needs thought.
 */
static void
choose_conversion(GpfReader *reader)
{
	bool fits_float32 = gpf_columns_are_features(&reader->head->inputs);

	reader->copies = gpf_columns_are_features(&reader->head->inputs);
	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
	{
		GpfValueKind kind = reader->values[i].type.kind;
		bool is_name = gpf_takes_names(reader, i);

		if (is_name || kind > GPF_VALUE_INT8)
			reader->copies = false;
		if (is_name || (kind != GPF_VALUE_FLOAT4 && kind != GPF_VALUE_INT2))
			fits_float32 = false;
	}
	if (fits_float32)
		reader->row_type = GPF_FLOAT32;
}

static void
expect_positions(GpfReader *reader, GpfForm form, Oid element_type)
{
	reader->form = form;
	reader->positional = true;
	gpf_expect_array_of(reader, element_type);
	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
		reader->values[i].type = reader->element;
	choose_conversion(reader);
}

bool
gpf_is_text_form(Oid type)
{
	type = getBaseType(type);
	return type == TEXTOID || type == VARCHAROID || type == JSONOID;
}

bool
gpf_reader_expect_type(GpfReader *reader, Oid type)
{
	Oid base = getBaseType(type);
	Oid element_type = get_element_type(base);

	if (OidIsValid(element_type))
		expect_positions(reader, GPF_FORM_ARRAY, element_type);
	else if (base == JSONBOID)
		reader->form = GPF_FORM_JSONB;
	else if (gpf_is_text_form(base))
	{
		reader->form = GPF_FORM_TEXT;
		gpf_expect_array_of(reader, FLOAT8OID);
	}
	else if (type_is_rowtype(base))
		reader->form = GPF_FORM_RECORD;
	else
		GPF_REFUSE(reader, errcode(ERRCODE_DATATYPE_MISMATCH),
				   errmsg("features cannot be of type %s", format_type_be(type)),
				   errhint("Pass an array of numbers, a row, or a jsonb object."));
	return true;
}

bool
gpf_reader_expect_elements(GpfReader *reader, Oid element_type, int count)
{
	if (!gpf_check_feature_count(reader, count))
		return false;
	reader->sources = palloc(sizeof(int) * count);
	for (int i = 0; i < count; i++)
		reader->sources[i] = i;
	expect_positions(reader, GPF_FORM_FIELDS, element_type);
	return true;
}

bool
gpf_reader_expect_fields(GpfReader *reader, TupleDesc descriptor)
{
	reader->form = GPF_FORM_FIELDS;
	if (!gpf_match_descriptor(reader, descriptor))
		return false;
	choose_conversion(reader);
	return true;
}

/* An array of numbers has a bracket or a colon only in its bounds, which "=" follows. */
static bool
looks_like_json(const char *text)
{
	text += strspn(text, " \t\r\n");
	if (*text == '[')
		return text[strspn(text, "[]:+-0123456789 \t\r\n")] != '=';
	return *text == '{' && strchr(text, ':') != NULL;
}

static bool
split_text(GpfReader *reader, Datum features)
{
	char *literal = TextDatumGetCString(features);

	if (looks_like_json(literal))
		return gpf_split_jsonb(reader, DirectFunctionCall1(jsonb_in, CStringGetDatum(literal)));
	return gpf_split_array(reader, gpf_parse_array(literal));
}

bool
gpf_split_datum(GpfReader *reader, Datum features)
{
	switch (reader->form)
	{
		case GPF_FORM_ARRAY:
			return gpf_split_array(reader, features);
		case GPF_FORM_RECORD:
			return gpf_split_record(reader, features);
		case GPF_FORM_JSONB:
			return gpf_split_jsonb(reader, features);
		case GPF_FORM_TEXT:
			return split_text(reader, features);
		default:
			elog(ERROR, "features are not one value");
	}
}

bool
gpf_read_datum(GpfReader *reader, Datum features, void *row)
{
	if (reader->form == GPF_FORM_ARRAY)
		return gpf_read_array(reader, features, row);
	return gpf_split_datum(reader, features) && gpf_convert_values(reader, row);
}

/* One rounding, from the field's own type to the row's. */
#define CAST_FIELD(target, kind, datum)                                                            \
	((kind) == GPF_VALUE_FLOAT4	  ? (target) DatumGetFloat4(datum)                                 \
	 : (kind) == GPF_VALUE_FLOAT8 ? (target) DatumGetFloat8(datum)                                 \
	 : (kind) == GPF_VALUE_INT8	  ? (target) DatumGetInt64(datum)                                  \
	 : (kind) == GPF_VALUE_INT4	  ? (target) DatumGetInt32(datum)                                  \
								  : (target) DatumGetInt16(datum))

static void
copy_fields(const GpfReader *reader, const Datum *fields, const bool *nulls, void *row)
{
	uint32 count = reader->head->inputs.n_features;
	bool narrow = reader->row_type == GPF_FLOAT32;
	const int *sources = reader->sources;
	const GpfValue *values = reader->values;

	for (uint32 i = 0; i < count; i++)
	{
		int field = sources[i];
		GpfValueKind kind = values[i].type.kind;

		if (narrow)
			((float *) row)[i] = nulls[field] ? NAN : CAST_FIELD(float, kind, fields[field]);
		else
			((double *) row)[i] = nulls[field] ? NAN : CAST_FIELD(double, kind, fields[field]);
	}
}

bool
gpf_read_fields(GpfReader *reader, const Datum *fields, const bool *nulls, void *row)
{
	if (reader->copies)
	{
		copy_fields(reader, fields, nulls, row);
		return true;
	}
	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
	{
		reader->values[i].datum = fields[reader->sources[i]];
		reader->values[i].is_null = nulls[reader->sources[i]];
	}
	return gpf_convert_values(reader, row);
}

static bool
same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool
features_agree(const GpfFeature *a, const GpfFeature *b)
{
	if (!same_text(a->name, b->name) || a->kind != b->kind ||
		a->numeric_names != b->numeric_names || a->n_categories != b->n_categories)
		return false;
	for (uint32 i = 0; i < a->n_categories; i++)
	{
		if (!same_text(a->categories[i], b->categories[i]))
			return false;
	}
	return true;
}

bool
gpf_readers_agree(const GpfReader *a, const GpfReader *b)
{
	const GpfHead *x = a->head;
	const GpfHead *y = b->head;

	if (a->form != b->form || a->row_type != b->row_type ||
		x->inputs.n_features != y->inputs.n_features)
		return false;
	if (x == y)
		return true;
	if (a->copies && b->copies)
		return a->form == GPF_FORM_ARRAY ||
			   memcmp(a->sources, b->sources, sizeof(int) * x->inputs.n_features) == 0;
	if (!gpf_columns_are_features(&x->inputs) || !gpf_columns_are_features(&y->inputs) ||
		x->inputs.unknown_is_missing != y->inputs.unknown_is_missing ||
		x->inputs.array_categories != y->inputs.array_categories)
		return false;
	for (uint32 i = 0; i < x->inputs.n_features; i++)
	{
		if (!features_agree(&x->inputs.features[i], &y->inputs.features[i]))
			return false;
	}
	return true;
}
