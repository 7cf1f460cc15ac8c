/*
 * Features given as an array, by position.
 */
#include "postgres.h"

#include <math.h>

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pg/input/in_place.h"

void
gpf_expect_array_of(GpfReader *reader, Oid element_type)
{
	reader->element = gpf_value_type(element_type);
	get_typlenbyvalalign(reader->element.oid, &reader->element_length, &reader->element_by_value,
						 &reader->element_align);
}

GpfElements
gpf_array_elements(ArrayType *array)
{
	return (GpfElements){ARR_DATA_PTR(array), ARR_NULLBITMAP(array), 0};
}

Datum
gpf_parse_array(const char *literal)
{
	return OidInputFunctionCall(F_ARRAY_IN, (char *) literal, FLOAT8OID, -1);
}

/* Steps the index; the caller steps the data. */
static inline bool
next_is_null(GpfElements *elements)
{
	int index = elements->index++;

	return elements->nulls && !(elements->nulls[index / 8] & (1 << (index % 8)));
}

static void
split_elements(GpfReader *reader, GpfElements *elements)
{
	reader->positional = true;
	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
	{
		GpfValue *value = &reader->values[i];
		const char *data = elements->data;

		value->type = reader->element;
		value->is_null = next_is_null(elements);
		if (value->is_null)
			continue;
		value->datum = fetch_att(data, reader->element_by_value, reader->element_length);
		data = att_addlength_pointer(data, reader->element_length, data);
		elements->data = (const char *) att_align_nominal(data, reader->element_align);
	}
}

/* The elements need not be aligned. */
static inline void
copy_floats(const GpfReader *reader, GpfElements *elements, void *row)
{
	uint32 count = reader->head->inputs.n_features;
	size_t width = reader->element_length;

	if (!elements->nulls && width == reader->row_type)
	{
		memcpy(row, elements->data, count * width);
		elements->data += count * width;
		elements->index += (int) count;
		return;
	}
	for (uint32 i = 0; i < count; i++)
	{
		double number = NAN;
		float narrow;

		if (!next_is_null(elements))
		{
			if (width == sizeof(float))
			{
				memcpy(&narrow, elements->data, sizeof(float));
				number = narrow;
			}
			else
				memcpy(&number, elements->data, sizeof(double));
			elements->data += width;
		}
		if (reader->row_type == GPF_FLOAT32)
			((float *) row)[i] = (float) number;
		else
			((double *) row)[i] = number;
	}
}

static bool
holds_plain_floats(const GpfReader *reader)
{
	return reader->copies && reader->element.kind <= GPF_VALUE_FLOAT8;
}

bool
gpf_read_elements(GpfReader *reader, GpfElements *elements, void *row)
{
	if (holds_plain_floats(reader))
	{
		copy_floats(reader, elements, row);
		return true;
	}
	split_elements(reader, elements);
	return gpf_convert_values(reader, row);
}

static bool
open_vector(const GpfReader *reader, Datum datum, GpfElements *elements)
{
	ArrayType *array = DatumGetArrayTypeP(datum);

	if (ARR_NDIM(array) > 1)
		GPF_REFUSE(reader, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				   errmsg("features must be a one-dimensional array, not one of %d dimensions",
						  ARR_NDIM(array)),
				   errhint("Use gpuforest_predict_batch() to score an array of rows."));
	*elements = gpf_array_elements(array);
	return gpf_check_feature_count(reader, ARR_NDIM(array) == 0 ? 0 : ARR_DIMS(array)[0]);
}

bool
gpf_read_array(GpfReader *reader, Datum array, void *row)
{
	GpfElements elements;

	if (holds_plain_floats(reader) &&
		gpf_open_in_place(array, reader->head->inputs.n_features, &elements))
	{
		copy_floats(reader, &elements, row);
		return true;
	}
	return open_vector(reader, array, &elements) && gpf_read_elements(reader, &elements, row);
}

bool
gpf_split_array(GpfReader *reader, Datum array)
{
	GpfElements elements;

	if (!open_vector(reader, array, &elements))
		return false;
	split_elements(reader, &elements);
	return true;
}
