/*
 * Describes a table and a decoder's steps in terms that need no server.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "utils/array.h"

#include "decode/cursor.h"
#include "pg/input/page_steps.h"

_Static_assert(GPF_TUPLE_COUNT_AT == offsetof(HeapTupleHeaderData, t_infomask2) &&
				   GPF_TUPLE_COUNT_MASK == HEAP_NATTS_MASK &&
				   GPF_TUPLE_FLAGS_AT == offsetof(HeapTupleHeaderData, t_infomask) &&
				   GPF_TUPLE_HAS_NULLS == HEAP_HASNULL &&
				   GPF_TUPLE_DATA_OFFSET_AT == offsetof(HeapTupleHeaderData, t_hoff) &&
				   GPF_TUPLE_NULLS_AT == SizeofHeapTupleHeader,
			   "tuples are laid out as decode/cursor.h says");
_Static_assert(GPF_TOAST_POINTER_BYTES == TOAST_POINTER_SIZE &&
				   GPF_TOAST_POINTER_BYTES == VARTAG_ONDISK &&
				   GPF_ARRAY_DIMENSIONS_AT == offsetof(ArrayType, ndim) &&
				   GPF_ARRAY_DATA_OFFSET_AT == offsetof(ArrayType, dataoffset) &&
				   GPF_ARRAY_COUNT_AT == sizeof(ArrayType) &&
				   GPF_ARRAY_HEADER_BYTES == ARR_OVERHEAD_NONULLS(1),
			   "values are laid out as decode/cursor.h says");

struct GpfPageSteps
{
	const GpfDecoder *decoder;
	MemoryContext context;
	GpfPageSource source;
	GpfCategoryCache *categories;
	GpfPageDecoder *written; /* NULL until it is first asked for */
	bool is_too_large;
};

static GpfWidth
width_of(int16 length, char alignment, bool has_default)
{
	return (GpfWidth){length, att_align_nominal(1, alignment) - 1, has_default};
}

static GpfWidth *
describe_attributes(TupleDesc table)
{
	GpfWidth *widths = palloc(sizeof(GpfWidth) * table->natts);

	for (int i = 0; i < table->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(table, i);

		widths[i] = width_of(attribute->attlen, attribute->attalign, attribute->atthasmissing);
	}
	return widths;
}

/* NULL if some feature is in no attribute, or no value of it could be converted without help. */
static GpfPageField *
describe_fields(const GpfDecoder *decoder, const int *attributes)
{
	const GpfInputs *inputs = &decoder->head->inputs;
	GpfPageField *fields = palloc(sizeof(GpfPageField) * inputs->n_features);

	for (uint32 i = 0; i < inputs->n_features; i++)
	{
		const GpfDecoderStep *step = &decoder->steps[i];
		int attribute = attributes[decoder->form == GPF_FORM_FIELDS ? step->field : 0];

		if (attribute == 0 ||
			!(step->takes_names ? step->type.has_fixed_text : gpf_is_number(step->type.kind)))
			return NULL;
		fields[i] = (GpfPageField){.attribute = attribute - 1,
								   .kind = step->type.kind,
								   .type = step->type.oid,
								   .to_float32 = gpf_rounds_bigint(decoder, &step->type),
								   .takes_names = step->takes_names};
	}
	return fields;
}

GpfPageSteps *
gpf_page_steps_create(const GpfDecoder *decoder, TupleDesc table, const int *attributes)
{
	const GpfInputs *inputs = &decoder->head->inputs;
	GpfPageSource source = {.inputs = inputs, .row_type = decoder->row_type};

	if (decoder->form == GPF_FORM_ARRAY || decoder->form == GPF_FORM_VECTOR)
	{
		source.form = decoder->form == GPF_FORM_ARRAY ? GPF_PAGE_ARRAY : GPF_PAGE_VECTOR;
		source.element = width_of(decoder->element.length, decoder->element.align, false);
	}
	else if (decoder->form != GPF_FORM_FIELDS)
		return NULL;
	if (inputs->n_features == 0 || !gpf_can_decode_pages(inputs) ||
		!(source.fields = describe_fields(decoder, attributes)))
		return NULL;

	GpfPageSteps *steps = palloc0(sizeof(GpfPageSteps));

	steps->decoder = decoder;
	steps->context = CurrentMemoryContext;
	steps->categories = palloc0(sizeof(GpfCategoryCache) * inputs->n_features);
	steps->source = source;
	steps->source.attributes = describe_attributes(table);
	steps->source.categories = steps->categories;
	return steps;
}

/* Returns whether there are new ones. */
static bool
update_categories(GpfPageSteps *steps)
{
	bool are_new = false;

	for (uint32 i = 0; i < steps->source.inputs->n_features; i++)
	{
		are_new |= steps->categories[i].count != steps->decoder->steps[i].categories.count;
		steps->categories[i] = steps->decoder->steps[i].categories;
	}
	return are_new;
}

const GpfPageDecoder *
gpf_page_decoder(GpfPageSteps *steps, size_t most_bytes)
{
	if (steps->is_too_large || (!update_categories(steps) && steps->written))
		return steps->written;

	size_t bytes = gpf_write_page_decoder(&steps->source, NULL);

	if (steps->written)
		pfree(steps->written);
	steps->written = NULL;
	steps->is_too_large = bytes > most_bytes;
	if (steps->is_too_large)
		return NULL;
	steps->written = MemoryContextAllocZero(steps->context, bytes);
	gpf_write_page_decoder(&steps->source, steps->written);
	return steps->written;
}
