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

#define COPY_UNIT 64
#define PREFETCH_BYTES 4096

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

/* How to read an array whose elements are all fixed-width numbers. */
typedef struct Cast
{
	GpfTypeKind kind;
	size_t width;
	uint32 count;
	bool to_float32;
} Cast;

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

/*
 * Finds the elements in what follows a length word. They are aligned only if that has four bytes.
 * Returns how many there are, or -1 if the array has several dimensions.
 */
static pg_attribute_always_inline int
find_elements(GpfForm form, const char *start, size_t bytes, GpfElements *elements)
{
	ArrayHeader header;
	VectorHeader vector;

	if (form == GPF_FORM_VECTOR)
	{
		memcpy(&vector, start, sizeof(vector));
		*elements = (GpfElements){start + sizeof(vector)};
		return vector.length;
	}

	/* An empty array ends before its dimensions. */
	*elements = (GpfElements){start - VARHDRSZ + ARR_OVERHEAD_NONULLS(1)};
	if (unlikely(bytes < sizeof(header)))
		return 0;
	memcpy(&header, start, sizeof(header));
	if (header.dataoffset != 0)
		*elements = (GpfElements){start - VARHDRSZ + header.dataoffset,
								  (const bits8 *) start + sizeof(header)};
	return header.ndim == 1 ? header.length : -1;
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
gpf_split_array(GpfDecoder *decoder, Datum datum)
{
	const struct varlena *array = PG_DETOAST_DATUM(datum);
	GpfElements elements;
	int count = find_elements(decoder->form, VARDATA(array), VARSIZE(array) - VARHDRSZ, &elements);

	if (count < 0)
		return gpf_refuse_row(&decoder->problem, GPF_NO_FEATURE, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
							  "Use gpuforest_predict_batch() to score an array of rows.",
							  "features must be a one-dimensional array, not one of %d dimensions",
							  ARR_NDIM((const ArrayType *) array));
	if (!gpf_check_feature_count(decoder, count))
		return false;
	gpf_split_elements(decoder, &elements);
	return true;
}

static pg_attribute_always_inline void
cast_elements(Cast cast, GpfTypeKind kind, size_t width, GpfElements elements, GpfTarget target)
{
	const char *data = elements.data;

	for (uint32 i = 0; i < cast.count; i++)
	{
		double number = NAN;

		if (!is_null(&elements, i))
		{
			number = gpf_load_number(kind, data, cast.to_float32);
			data += width;
		}
		if (target.type == GPF_FLOAT32)
			((float *) target.first)[i] = (float) number;
		else
			((double *) target.first)[i] = number;
	}
}

/* A call to memcpy() would take longer than copying a short row. */
static pg_attribute_always_inline void
copy_row(char *row, const char *elements, size_t bytes)
{
	if (bytes < COPY_UNIT)
	{
		memcpy(row, elements, bytes);
		return;
	}
	for (size_t done = 0; done < bytes - COPY_UNIT; done += COPY_UNIT)
		memcpy(row + done, elements + done, COPY_UNIT);
	memcpy(row + bytes - COPY_UNIT, elements + bytes - COPY_UNIT, COPY_UNIT);
}

static pg_attribute_always_inline void
narrow_row(float *row, const char *elements, size_t count)
{
	typedef double Wide __attribute__((vector_size(4 * sizeof(double))));
	typedef float Narrow __attribute__((vector_size(4 * sizeof(float))));
	size_t done = 0;

	for (; done + 4 <= count; done += 4)
	{
		Wide wide;

		memcpy(&wide, elements + done * sizeof(double), sizeof(wide));

		Narrow narrow = __builtin_convertvector(wide, Narrow);

		memcpy(row + done, &narrow, sizeof(narrow));
	}
	for (; done < count; done++)
		row[done] =
			(float) gpf_load_number(GPF_TYPE_FLOAT8, elements + done * sizeof(double), false);
}

/* Where every step is the same cast from a fixed-width number, the array is read as one step. */
static pg_attribute_always_inline void
cast_array(Cast cast, GpfElements elements, GpfTarget target)
{
	GpfTypeKind kind = cast.kind;
	size_t width = cast.width;

	/* A batch outgrows a core's cache, and a row is copied faster than its place can be fetched. */
	for (size_t offset = 0; offset < target.stride; offset += GPF_CACHE_LINE)
		__builtin_prefetch(target.first + PREFETCH_BYTES + offset, 1);

	/* The commonest cases are compiled apart, with constants. */
	if (kind <= GPF_TYPE_FLOAT8 && width == target.type && !elements.nulls)
		copy_row(target.first, elements.data, target.stride);
	else if (kind == GPF_TYPE_FLOAT8 && !elements.nulls)
		narrow_row((float *) target.first, elements.data, cast.count);
	else if (kind == GPF_TYPE_FLOAT8)
		cast_elements(cast, GPF_TYPE_FLOAT8, sizeof(double), elements, target);
	else if (kind == GPF_TYPE_FLOAT4)
		cast_elements(cast, GPF_TYPE_FLOAT4, sizeof(float), elements, target);
	else if (kind == GPF_TYPE_INT4)
		cast_elements(cast, GPF_TYPE_INT4, sizeof(int32), elements, target);
	else
		cast_elements(cast, kind, width, elements, target);
}

/*
 * Casts arrays for as long as they have the size and the shape of one without nulls, whose elements
 * then lie at the same offset. Returns how many. Sizes are compared before anything else is read.
 */
static pg_attribute_always_inline int
cast_alike(Cast cast, const char *first, ptrdiff_t offset, const char *const *arrays, int count,
		   GpfTarget target)
{
	/* Whatever the length word's width, these twenty bytes reach past the number of elements. */
	uint64 header[] = {gpf_load_bytes(first, 8), gpf_load_bytes(first + 8, 8),
					   gpf_load_bytes(first + 16, 4)};
	int done = 0;

	for (; done < count && arrays[done] && gpf_load_bytes(arrays[done], 8) == header[0] &&
		   gpf_load_bytes(arrays[done] + 8, 8) == header[1] &&
		   gpf_load_bytes(arrays[done] + 16, 4) == header[2];
		 done++)
		cast_array(cast, (GpfElements){arrays[done] + offset}, gpf_target_row(target, done));
	return done;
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

GPF_ALSO_FOR_AVX2 GpfRowSet
gpf_convert_arrays(GpfDecoder *decoder, const char *const *arrays, int count, GpfTarget target)
{
	/* Copied, since the compiler must assume that writing a row could change the original. */
	const Cast cast = {.kind = decoder->element.kind,
					   .width = decoder->element.length,
					   .count = decoder->head->inputs.n_features,
					   .to_float32 = decoder->head->inputs.float32_input};
	bool is_one_step = cast.kind < GPF_TYPE_NUMERIC && !decoder->takes_names;
	bool is_checked = decoder->is_checked;
	GpfForm form = decoder->form;
	GpfRowSet refused = 0;

	for (int i = 0; i < count; i++)
	{
		const char *array = arrays[i];
		GpfTarget row = gpf_target_row(target, i);
		GpfElements elements = {NULL};
		const char *start = NULL;
		size_t bytes = 0;
		bool is_converted = false;

		while (array && unlikely(!gpf_varlena_in_place(array, &start, &bytes)))
			array = (const char *) PG_DETOAST_DATUM(PointerGetDatum(array));
		if (likely(array && is_one_step &&
				   find_elements(form, start, bytes, &elements) == cast.count))
		{
			cast_array(cast, elements, row);
			is_converted = likely(!is_checked) || !has_doubtful_number(decoder, row);
		}
		if (unlikely(!is_converted) &&
			(!array || !gpf_convert_datum(decoder, PointerGetDatum(array), row)))
			refused |= (GpfRowSet) 1 << i;
		if (unlikely(array != arrays[i]))
			pfree((void *) array);
		else if (is_converted && !is_checked && form == GPF_FORM_ARRAY && !elements.nulls)
			i += cast_alike(cast, array, elements.data - array, arrays + i + 1, count - i - 1,
							gpf_target_row(target, i + 1));
	}
	return refused;
}
