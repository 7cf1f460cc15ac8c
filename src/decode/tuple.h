/*
 * Runs a page decoder on one heap tuple, on either processor.
 *
 * It gives the row that the backend's decoder and gpf_encode_row() would, or else declines the
 * tuple: for a value that is not in the page, a category that is not known yet, an unusual numeric,
 * or anything that would be an error. The backend then decodes that tuple itself.
 */
#ifndef GPF_TUPLE_H
#define GPF_TUPLE_H

#include "decode/cursor.h"
#include "decode/numeric.h"
#include "decode/pages.h"
#include "model/derived.h"

GPF_ALSO_FOR_GPU char *
gpf_decoder_part(const GpfPageDecoder *decoder, uint32_t at)
{
	return (char *) decoder + at;
}

GPF_ALSO_FOR_GPU bool
gpf_find_stored_category(const GpfPageDecoder *decoder, const GpfPageStep *step,
						 GpfStoredValue value, double *number)
{
	GpfCategoryCache table = {(GpfCategoryEntry *) gpf_decoder_part(decoder, step->categories_at),
							  step->category_mask, 0};
	GpfCategoryKey key;

	gpf_make_category_key(step->field.type, value.bytes, value.length, &key);

	const GpfCategoryEntry *entry = gpf_probe_category(&table, (uintptr_t) decoder, &key);

	*number = entry->number;
	return entry->key.type != 0;
}

GPF_ALSO_FOR_GPU bool
gpf_convert_stored_value(const GpfPageDecoder *decoder, const GpfPageStep *step,
						 GpfStoredValue value, double *number)
{
	GpfTypeKind kind = step->field.kind;

	*number = NAN;
	if (value.bytes == NULL || !value.is_here)
		return value.is_here;
	if (step->field.takes_names)
		return gpf_find_stored_category(decoder, step, value, number);
	if (kind == GPF_TYPE_NUMERIC)
		return value.length >= sizeof(uint16_t) &&
			   gpf_numeric_to_double(value.bytes, value.length, number);
	if (kind > GPF_TYPE_NUMERIC)
		return false;
	*number = gpf_load_number(kind, value.bytes, step->field.to_float32);
	return true;
}

GPF_ALSO_FOR_GPU double
gpf_derive_one(const GpfPageDecoder *decoder, const GpfPageDerived *derived, double x)
{
	double *numbers = (double *) gpf_decoder_part(decoder, derived->numbers_at);
	GpfLookup lookup = {0, derived->count, numbers};
	GpfIntervals bins = {0, derived->count, numbers};

	if (x != x)
		return x;
	return derived->is_lookup ? (double) gpf_lookup_code(&lookup, x) : gpf_interval_of(&bins, x);
}

/* What gpf_encode_row() does for one feature. Trees test only the columns derived from a hash. */
GPF_ALSO_FOR_GPU void
gpf_write_columns(const GpfPageDecoder *decoder, const GpfPageStep *step, double x, void *row)
{
	if (!step->is_hashed)
	{
		x = decoder->rounds ? (float) x : x;
		x = x == decoder->missing_value ? NAN : x;
	}

	double seen = x != x ? step->gap.fill : x >= step->gap.least && x <= step->gap.most ? NAN : x;

	gpf_set_column(row, decoder->row_type, step->feature, step->is_hashed ? 0 : seen);
	for (uint32_t at = step->derived_at; at != 0;)
	{
		const GpfPageDerived *derived = (const GpfPageDerived *) gpf_decoder_part(decoder, at);

		gpf_set_column(row, decoder->row_type, derived->column,
					   gpf_derive_one(decoder, derived, x));
		at = derived->next_at;
	}
}

/* Returns false if it declines the tuple. */
GPF_ALSO_FOR_GPU bool
gpf_decode_tuple(const GpfPageDecoder *decoder, const char *tuple, uint32_t length, void *row)
{
	const GpfPageStep *steps = (const GpfPageStep *) gpf_decoder_part(decoder, decoder->steps_at);
	const GpfWidth *widths = (const GpfWidth *) gpf_decoder_part(decoder, decoder->attributes_at);
	GpfStoredValue value = {NULL, 0, false};
	GpfCursor attributes;

	if (!gpf_open_tuple(tuple, length, &attributes))
		return false;

	GpfCursor elements = attributes; /* until the first step finds the array */

	for (const GpfPageStep *step = steps; step < steps + decoder->n_steps; step++)
	{
		double x;

		while (attributes.n_taken <= step->field.attribute)
			if (!gpf_take_value(&attributes, widths[attributes.n_taken], &value))
				return false;
		if (decoder->form != GPF_PAGE_ATTRIBUTES &&
			((step == steps &&
			  !gpf_open_elements(decoder->form, value, decoder->n_steps, &elements)) ||
			 !gpf_take_value(&elements, decoder->element, &value)))
			return false;
		if (!gpf_convert_stored_value(decoder, step, value, &x) ||
			(x != x ? step->refuses_missing : x < step->minimum || x > step->maximum))
			return false;
		gpf_write_columns(decoder, step, x, row);
	}
	return true;
}

/* For a tuple of a batch, in its page. A declined tuple's row is zeros, and is scored in vain. */
GPF_ALSO_FOR_GPU bool
gpf_decode_in_page(const GpfPageDecoder *decoder, const char *page, uint32_t page_bytes,
				   GpfTuplePlace place, void *row)
{
	if ((uint32_t) place.offset + place.length <= page_bytes &&
		gpf_decode_tuple(decoder, page + place.offset, place.length, row))
		return true;
	memset(row, 0, decoder->row_bytes);
	return false;
}

#endif
