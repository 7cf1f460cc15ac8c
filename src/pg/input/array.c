/*
 * Features given by position: an array, or pgvector's vector.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "pg/input/decoder.h"

/* What follows the length word of a one-dimensional array. */
typedef struct ArrayHeader
{
	int32 ndim;
	int32 dataoffset; /* from a four-byte length word; 0 if no element is NULL */
	Oid elemtype;
	int32 length;
	int32 lower_bound;
} ArrayHeader;

/* What follows the length word of a vector. Its float4 elements come next. */
typedef struct VectorHeader
{
	int16 length;
	int16 unused;
} VectorHeader;

bool
gpf_is_pgvector(Oid type)
{
	Oid extension = get_extension_oid("vector", true);

	if (!OidIsValid(extension) || getExtensionOfObject(TypeRelationId, type) != extension)
		return false;

	HeapTuple row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	bool is_vector = strcmp(NameStr(((Form_pg_type) GETSTRUCT(row))->typname), "vector") == 0;

	ReleaseSysCache(row);
	return is_vector;
}

Datum
gpf_parse_array(const char *literal)
{
	return OidInputFunctionCall(F_ARRAY_IN, (char *) literal, FLOAT8OID, -1);
}

/* The array may have a one-byte length word, and then neither it nor its elements are aligned. */
static pg_attribute_always_inline bool
open_array(GpfDecoder *decoder, const char *array, GpfElements *elements)
{
	const char *start = VARDATA_ANY(array);
	ArrayHeader header = {0};
	VectorHeader vector;

	if (decoder->form == GPF_FORM_VECTOR)
	{
		memcpy(&vector, start, sizeof(vector));
		*elements = (GpfElements){start + sizeof(vector)};
		return gpf_check_feature_count(decoder, vector.length);
	}

	/* An empty array ends before its dimensions. */
	if (VARSIZE_ANY_EXHDR(array) >= sizeof(header))
		memcpy(&header, start, sizeof(header));
	*elements = (GpfElements){start - VARHDRSZ +
								  (header.dataoffset ? header.dataoffset : ARR_OVERHEAD_NONULLS(1)),
							  header.dataoffset ? (const bits8 *) start + sizeof(header) : NULL};
	if (unlikely(header.ndim > 1))
		return gpf_refuse_row(&decoder->problem, GPF_NO_FEATURE, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
							  "Use gpuforest_predict_batch() to score an array of rows.",
							  "features must be a one-dimensional array, not one of %d dimensions",
							  header.ndim);
	return likely(header.length == decoder->head->inputs.n_features) ||
		   gpf_check_feature_count(decoder, header.length);
}

static inline bool
is_null(const GpfElements *elements, uint32 offset)
{
	size_t index = (size_t) elements->index + offset;

	return elements->nulls && att_isnull(index, elements->nulls);
}

void
gpf_split_elements(GpfDecoder *decoder, GpfElements *elements)
{
	const GpfType *type = &decoder->element;
	uint32 count = decoder->head->inputs.n_features;
	const char *data = elements->data;

	for (uint32 i = 0; i < count; i++)
	{
		decoder->values[i] = (GpfValue){is_null(elements, i) ? NULL : data, type};
		if (decoder->values[i].bytes)
			data = (const char *) att_align_nominal(att_addlength_pointer(data, type->length, data),
													type->align);
	}
	elements->data = data;
	elements->index += (int) count;
}

bool
gpf_split_array(GpfDecoder *decoder, Datum array)
{
	GpfElements elements;

	if (!open_array(decoder, (const char *) PG_DETOAST_DATUM(array), &elements))
		return false;
	gpf_split_elements(decoder, &elements);
	return true;
}

static pg_attribute_always_inline void
cast_elements(const GpfDecoder *decoder, GpfTypeKind kind, size_t width, GpfElements elements,
			  GpfTarget target)
{
	uint32 count = decoder->head->inputs.n_features;
	bool to_float32 = decoder->head->inputs.float32_input;
	const char *data = elements.data;

	for (uint32 i = 0; i < count; i++)
	{
		double number = NAN;

		if (!is_null(&elements, i))
		{
			number = gpf_load_number(kind, data, to_float32);
			data += width;
		}
		if (target.type == GPF_FLOAT32)
			((float *) target.first)[i] = (float) number;
		else
			((double *) target.first)[i] = number;
	}
}

/* Where every step is the same cast from a fixed-width number, the array is read as one step. */
static pg_attribute_always_inline void
cast_array(const GpfDecoder *decoder, GpfElements elements, GpfTarget target)
{
	GpfTypeKind kind = decoder->element.kind;
	size_t width = decoder->element.length;

	/* The commonest cases are compiled apart, with constants. */
	if (kind <= GPF_TYPE_FLOAT8 && width == target.type && !elements.nulls)
		memcpy(target.first, elements.data, target.stride);
	else if (kind == GPF_TYPE_FLOAT8 && !elements.nulls)
		cast_elements(decoder, GPF_TYPE_FLOAT8, sizeof(double), (GpfElements){elements.data},
					  (GpfTarget){target.first, 0, GPF_FLOAT32});
	else if (kind == GPF_TYPE_FLOAT8)
		cast_elements(decoder, GPF_TYPE_FLOAT8, sizeof(double), elements, target);
	else if (kind == GPF_TYPE_FLOAT4)
		cast_elements(decoder, GPF_TYPE_FLOAT4, sizeof(float), elements, target);
	else if (kind == GPF_TYPE_INT4)
		cast_elements(decoder, GPF_TYPE_INT4, sizeof(int32), elements, target);
	else
		cast_elements(decoder, kind, width, elements, target);
}

static bool
has_doubtful_number(const GpfDecoder *decoder, GpfTarget target)
{
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
	{
		if (gpf_is_doubtful(&decoder->steps[i], target.first + (size_t) i * target.type,
							target.type))
			return true;
	}
	return false;
}

GpfRowSet
gpf_convert_arrays(GpfDecoder *decoder, const char *const *arrays, int count, GpfTarget target)
{
	bool is_one_step = decoder->element.kind < GPF_TYPE_NUMERIC && !decoder->takes_names;
	GpfRowSet refused = 0;

	for (int i = 0; i < count; i++)
	{
		const char *array = arrays[i];
		GpfTarget row = gpf_target_row(target, i);
		GpfElements elements;

		if (unlikely(array && (VARATT_IS_EXTERNAL(array) || VARATT_IS_COMPRESSED(array))))
			array = (const char *) PG_DETOAST_DATUM(PointerGetDatum(array));
		if (likely(array && is_one_step && open_array(decoder, array, &elements)))
		{
			cast_array(decoder, elements, row);
			if (likely(!decoder->is_checked) || !has_doubtful_number(decoder, row))
				continue;
		}
		if (!array || !gpf_split_array(decoder, PointerGetDatum(array)) ||
			!gpf_convert_values(decoder, row))
			refused |= (GpfRowSet) 1 << i;
	}
	return refused;
}
