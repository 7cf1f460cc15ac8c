/*
 * Reads an array of floats without copying it first. This runs for every row of a scan.
 */
#ifndef GPF_IN_PLACE_H
#define GPF_IN_PLACE_H

#include "pg/input/decoder.h"

/* What follows the length word of a one-dimensional array. */
typedef struct GpfVectorHeader
{
	int32 ndim;
	int32 dataoffset; /* from a four-byte length word; 0 if no element is NULL */
	Oid elemtype;
	int32 length;
	int32 lower_bound;
} GpfVectorHeader;

/*
 * Opens a one-dimensional array of this length where it lies in its page, or returns false. A small
 * one has a one-byte length word and no alignment, and DatumGetArrayTypeP() would copy it just to
 * restore them.
 */
static inline bool
gpf_open_in_place(Datum datum, uint32 length, GpfElements *elements)
{
	const struct varlena *stored = (const struct varlena *) DatumGetPointer(datum);
	GpfVectorHeader header;

	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored) ||
		VARSIZE_ANY_EXHDR(stored) < sizeof(header))
		return false;

	const char *start = VARDATA_ANY(stored);

	memcpy(&header, start, sizeof(header));
	elements->index = 0;
	elements->nulls = header.dataoffset ? (const bits8 *) start + sizeof(header) : NULL;
	elements->data =
		start - VARHDRSZ + (header.dataoffset ? header.dataoffset : ARR_OVERHEAD_NONULLS(1));
	return header.ndim == 1 && header.length == length;
}

/*
 * Whether an array has the same shape as one without NULLs that was opened in place, so that its
 * elements lie at the same offset. Their sizes and dimensions are compared first, and equal ones
 * mean that both are long enough for the rest, which ends with the type of the elements.
 */
static inline bool
gpf_lies_alike(const char *array, const char *opened)
{
	return memcmp(array, opened, 8) == 0 && memcmp(array + 8, opened + 8, 8) == 0;
}

/* Whether an array without NULLs is already the row that this reader would write. */
static inline bool
gpf_reads_verbatim(const GpfReader *reader)
{
	return reader->form == GPF_FORM_ARRAY && reader->copies &&
		   reader->element.kind <= GPF_VALUE_FLOAT8 && reader->element_length == reader->row_type;
}

#endif
