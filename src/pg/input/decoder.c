/*
 * Sets a decoder up for a model and a features argument, and sends each form to its source.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/citus/citus.h"
#include "pg/input/decoder.h"

static void
set_row_type(GpfDecoder *decoder, GpfRowType type)
{
	decoder->row_type = type;
	decoder->row_bytes = gpf_row_bytes(&decoder->head->inputs, type);
}

GpfDecoder *
gpf_decoder_create(GpfModel *model, size_t category_room)
{
	GpfDecoder *decoder = palloc0(sizeof(GpfDecoder));
	const GpfInputs *inputs = &model->head->inputs;

	decoder->model = model;
	decoder->head = model->head;
	decoder->context = CurrentMemoryContext;
	decoder->category_room = category_room;
	decoder->writes_columns = gpf_columns_are_features(inputs);
	decoder->steps = palloc0(sizeof(GpfDecoderStep) * inputs->n_features);
	decoder->values = palloc(sizeof(GpfValue) * inputs->n_features);
	set_row_type(decoder, inputs->float32_input ? GPF_FLOAT32 : GPF_FLOAT64);
	return decoder;
}

bool
gpf_check_feature_count(GpfDecoder *decoder, int count)
{
	uint32 expected = decoder->head->inputs.n_features;

	return count == expected ||
		   gpf_refuse_row(&decoder->problem, GPF_NO_FEATURE, ERRCODE_INVALID_PARAMETER_VALUE,
						  "Pass every feature in the order of training, with NULL for one whose "
						  "value is missing.",
						  "model \"%s\" expects %u feature%s, not %d",
						  decoder->model->version->name, expected, expected == 1 ? "" : "s", count);
}

/*
 * Once each step has its type. Rows are float32 where that loses nothing, as they are half the
 * size.
 */
static void
finish_steps(GpfDecoder *decoder, bool positional)
{
	gpf_prepare_steps(decoder, positional);
	if (!decoder->writes_columns || decoder->takes_names)
		return;
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
	{
		GpfTypeKind kind = decoder->steps[i].type.kind;

		if (kind != GPF_TYPE_FLOAT4 && kind != GPF_TYPE_INT2)
			return;
	}
	set_row_type(decoder, GPF_FLOAT32);
}

static void
expect_array(GpfDecoder *decoder, GpfForm form, Oid element_type)
{
	decoder->form = form;
	decoder->element = gpf_describe_type(element_type);
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
		decoder->steps[i].type = decoder->element;
	finish_steps(decoder, true);
}

/* For a form whose values' types are not known until each row comes. */
static void
expect_any_types(GpfDecoder *decoder, GpfForm form)
{
	decoder->form = form;
	gpf_prepare_steps(decoder, false);
}

bool
gpf_is_text_form(Oid type)
{
	type = getBaseType(type);
	return type == TEXTOID || type == VARCHAROID || type == JSONOID;
}

bool
gpf_decoder_expect_type(GpfDecoder *decoder, Oid type)
{
	Oid base = getBaseType(type);
	Oid element_type = get_element_type(base);

	decoder->may_lack_names = gpf_has_citus() && get_typtype(base) != TYPTYPE_COMPOSITE;
	if (OidIsValid(element_type))
		expect_array(decoder, GPF_FORM_ARRAY, element_type);
	else if (base == JSONBOID)
		expect_any_types(decoder, GPF_FORM_JSONB);
	else if (base == JSONOID)
		expect_any_types(decoder, GPF_FORM_JSON);
	else if (gpf_is_text_form(base))
		expect_array(decoder, GPF_FORM_TEXT, FLOAT8OID);
	else if (type_is_rowtype(base))
		expect_any_types(decoder, GPF_FORM_RECORD);
	else if (gpf_is_pgvector(base))
		expect_array(decoder, GPF_FORM_VECTOR, FLOAT4OID);
	else
		return gpf_refuse(&decoder->problem, ERRCODE_DATATYPE_MISMATCH,
						  "Pass an array of numbers, a row, or a jsonb object.",
						  "features cannot be of type %s", format_type_be(type));
	return true;
}

bool
gpf_decoder_expect_elements(GpfDecoder *decoder, const GpfType *types, int count)
{
	if (!gpf_check_feature_count(decoder, count))
		return false;
	decoder->form = GPF_FORM_FIELDS;
	for (int i = 0; i < count; i++)
		decoder->steps[i] = (GpfDecoderStep){.field = i, .type = types[i]};
	finish_steps(decoder, true);
	return true;
}

bool
gpf_decoder_expect_fields(GpfDecoder *decoder, const GpfType *types, char **names, int count)
{
	const int *fields = gpf_match_names(decoder, names, count, "column");

	if (!fields)
		return false;
	decoder->form = GPF_FORM_FIELDS;
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
		decoder->steps[i] = (GpfDecoderStep){.field = fields[i], .type = types[fields[i]]};
	finish_steps(decoder, false);
	return true;
}

bool
gpf_split_datum(GpfDecoder *decoder, Datum features)
{
	Assert(decoder->form != GPF_FORM_FIELDS);
	switch (decoder->form)
	{
		case GPF_FORM_RECORD:
			return gpf_split_record(decoder, features);
		case GPF_FORM_JSONB:
			return gpf_split_jsonb(decoder, features);
		case GPF_FORM_JSON:
		case GPF_FORM_TEXT:
			return gpf_split_text(decoder, features);
		default:
			return gpf_split_array(decoder, features);
	}
}

bool
gpf_split_row(GpfDecoder *decoder, const GpfFields *input)
{
	if (decoder->form != GPF_FORM_FIELDS)
		return gpf_split_datum(decoder, PointerGetDatum(input->fields[0][input->first_row]));
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
	{
		const GpfDecoderStep *step = &decoder->steps[i];

		decoder->values[i] = (GpfValue){input->fields[step->field][input->first_row], &step->type};
		if (OidIsValid(step->type.cast_to) && !gpf_apply_cast(&decoder->values[i]))
			return gpf_refuse(&decoder->problem, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
							  "Leave out the cast.", "a feature is out of range for its cast");
	}
	return true;
}

/* A row may be far larger than its features, so only one is kept detoasted at a time. */
bool
gpf_convert_datum(GpfDecoder *decoder, Datum features, GpfTarget target)
{
	Datum whole = PointerGetDatum(PG_DETOAST_DATUM(features));
	bool is_converted = gpf_split_datum(decoder, whole) && gpf_convert_values(decoder, target);

	if (whole != features)
		pfree(DatumGetPointer(whole));
	return is_converted;
}

static GpfRowSet
convert_rows(GpfDecoder *decoder, const GpfFields *input, GpfTarget target)
{
	if (decoder->form == GPF_FORM_FIELDS)
		return gpf_convert_fields(decoder, input, target);

	const char *const *datums = input->fields[0] + input->first_row;
	GpfRowSet refused = 0;

	if (decoder->form == GPF_FORM_ARRAY || decoder->form == GPF_FORM_VECTOR)
		return gpf_convert_arrays(decoder, datums, input->n_rows, target);
	for (int i = 0; i < input->n_rows; i++)
	{
		if (!datums[i] ||
			!gpf_convert_datum(decoder, PointerGetDatum(datums[i]), gpf_target_row(target, i)))
			refused |= (GpfRowSet) 1 << i;
	}
	return refused;
}

GpfRowSet
gpf_decode_rows(GpfDecoder *decoder, const GpfFields *input, char *rows)
{
	GpfTarget target = gpf_begin_rows(decoder, rows, input->n_rows);
	GpfRowSet refused = convert_rows(decoder, input, target);

	gpf_end_rows(decoder, target, input->n_rows, refused);
	return refused;
}

bool
gpf_decode_datum(GpfDecoder *decoder, Datum features, void *row)
{
	const char *datum = DatumGetPointer(features);
	const char *const *field = &datum;
	GpfRowSet refused = gpf_decode_rows(decoder, &(GpfFields){.fields = &field, .n_rows = 1}, row);

	gpf_flush_rows(decoder);
	return refused == 0;
}

bool
gpf_decode_values(GpfDecoder *decoder, void *row)
{
	GpfTarget target = gpf_begin_rows(decoder, row, 1);
	bool is_converted = gpf_convert_values(decoder, target);

	gpf_end_rows(decoder, target, 1, !is_converted);
	gpf_flush_rows(decoder);
	return is_converted;
}

/* Whether each column of a row is just the number in one fixed field, whatever the model. */
static bool
only_casts(const GpfDecoder *decoder)
{
	return (decoder->form == GPF_FORM_FIELDS || decoder->form == GPF_FORM_ARRAY ||
			decoder->form == GPF_FORM_VECTOR) &&
		   decoder->writes_columns && !decoder->is_checked && !decoder->takes_names;
}

bool
gpf_decoders_agree(const GpfDecoder *a, const GpfDecoder *b)
{
	uint32 n_features = a->head->inputs.n_features;

	Assert(a->form == b->form);
	if (a->row_type != b->row_type || n_features != b->head->inputs.n_features)
		return false;
	if (!only_casts(a) || !only_casts(b))
		return a->head == b->head || gpf_inputs_equal(&a->head->inputs, &b->head->inputs);
	for (uint32 i = 0; i < n_features; i++)
	{
		if (a->steps[i].field != b->steps[i].field)
			return false;
	}
	return true;
}
