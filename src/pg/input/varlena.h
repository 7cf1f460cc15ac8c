/*
 * Reads a value of varying length where it lies.
 */
#ifndef GPF_VARLENA_H
#define GPF_VARLENA_H

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* Whether it has a one-byte length word and lies in line, as most values in a table do. */
static inline bool
gpf_is_short_varlena(const char *varlena)
{
	return VARATT_IS_SHORT(varlena) && !VARATT_IS_EXTERNAL(varlena);
}

/*
 * Whether it only refers to a value elsewhere in memory, which a copy of its bytes would outlive.
 */
static inline bool
gpf_points_into_memory(const char *varlena)
{
	return VARATT_IS_EXTERNAL(varlena) && !VARATT_IS_EXTERNAL_ONDISK(varlena);
}

/* Finds its bytes, which need not be aligned. Returns false if it is compressed or out of line. */
static pg_attribute_always_inline bool
gpf_varlena_in_place(const char *varlena, const char **bytes, size_t *length)
{
	if (likely(gpf_is_short_varlena(varlena)))
	{
		*bytes = VARDATA_SHORT(varlena);
		*length = VARSIZE_SHORT(varlena) - VARHDRSZ_SHORT;
		return true;
	}
	if (unlikely(VARATT_IS_EXTENDED(varlena)))
		return false;
	*bytes = VARDATA(varlena);
	*length = VARSIZE(varlena) - VARHDRSZ;
	return true;
}

#endif
