/*
 * Remembers the number that each category became, by the bytes that it is stored as.
 *
 * Finding a category by its name means printing the value, converting that to UTF-8 and searching
 * for it or hashing it (convert.c). A column has few distinct values, so each takes that path once.
 * Afterwards its bytes are looked up where they lie, whatever its type or the database's encoding.
 */
#ifndef GPF_CATEGORY_CACHE_H
#define GPF_CATEGORY_CACHE_H

#include "decode/categories.h"
#include "pg/input/value.h"

/*
 * Adds a key, unless it is there, in the current memory context, and takes the bytes that this
 * needs from *room. Does nothing if there are too few.
 */
void gpf_remember_category(GpfCategoryCache *cache, GpfCategoryKey key, double number,
						   size_t *room);

/* For a type that has_fixed_text. Returns false for a value that is compressed or out of line. */
static pg_attribute_always_inline bool
gpf_category_key(const GpfType *type, const char *bytes, GpfCategoryKey *key)
{
	size_t length = type->length;

	Assert(type->has_fixed_text);
	if (type->length < 0 && !gpf_varlena_in_place(bytes, &bytes, &length))
		return false;

	gpf_make_category_key(type->oid, bytes, length, key);
	return true;
}

/* The cache must have entries. */
static pg_attribute_always_inline bool
gpf_recall_category(const GpfCategoryCache *cache, const GpfType *type, const char *bytes,
					double *number)
{
	GpfCategoryKey key;

	if (unlikely(!gpf_category_key(type, bytes, &key)))
		return false;

	const GpfCategoryEntry *entry = gpf_probe_category(cache, 0, &key);

	*number = entry->number;
	return OidIsValid(entry->key.type);
}

#endif
