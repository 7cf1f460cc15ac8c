/*
 * Reads an array of floats without copying it first. This runs for every row of a scan.
 */
#ifndef GPF_IN_PLACE_H
#define GPF_IN_PLACE_H

#include "pg/score/features.h"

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

/* Whether an array without NULLs is already the row that this reader would write. */
static inline bool
gpf_reads_verbatim(const GpfReader *reader)
{
	return reader->form == GPF_FORM_ARRAY && reader->copies &&
		   reader->element.kind <= GPF_VALUE_FLOAT8 && reader->element_length == reader->row_type;
}

#endif
