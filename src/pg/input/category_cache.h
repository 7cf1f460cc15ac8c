/*
 * Remembers the number that each category became, by the bytes that it is stored as.
 *
 * Finding a category by its name means printing the value, converting that to UTF-8 and searching
 * for it or hashing it (convert.c). A column has few distinct values, so each takes that path once.
 * Afterwards its bytes are looked up where they lie, whatever its type or the database's encoding.
 */
#ifndef GPF_CATEGORY_CACHE_H
#define GPF_CATEGORY_CACHE_H

#include "pg/input/value.h"

/* Up to this many bytes, a key's two words hold them all. */
#define GPF_SHORT_KEY_BYTES 16

typedef struct GpfCategoryKey
{
	uint64 first; /* of a long key, a hash of its bytes */
	union
	{
		uint64 last;
		const char *bytes; /* of a long key */
	};
	uint32 length;
	Oid type; /* InvalidOid in an empty entry */
} GpfCategoryKey;

typedef struct GpfCategoryEntry
{
	GpfCategoryKey key;
	double number;
} GpfCategoryEntry;

/* A hash table with linear probing, at most an eighth full. Zeroed, it is empty. */
typedef struct GpfCategoryCache
{
	GpfCategoryEntry *entries;
	uint32 mask; /* the number of entries, less 1 */
	uint32 count;
} GpfCategoryCache;

/*
 * Adds a key, unless it is there, in the current memory context, and takes the bytes that this
 * needs from *room. Does nothing if there are too few.
 */
void gpf_remember_category(GpfCategoryCache *cache, GpfCategoryKey key, double number,
						   size_t *room);

static inline uint64
gpf_load_bytes(const char *bytes, size_t count)
{
	uint64 word = 0;

	memcpy(&word, bytes, count);
	return word;
}

static inline uint64
gpf_mix_words(uint64 a, uint64 b)
{
	uint128 product = (uint128) (a ^ 0x9E3779B97F4A7C15) * (b ^ 0xC2B2AE3D27D4EB4F);

	return (uint64) product ^ (uint64) (product >> 64);
}

/* For a type that has_fixed_text. Returns false for a value that is compressed or out of line. */
static pg_attribute_always_inline bool
gpf_category_key(const GpfType *type, const char *bytes, GpfCategoryKey *key)
{
	size_t length = type->length;

	Assert(type->has_fixed_text);
	if (type->length < 0 && !gpf_varlena_in_place(bytes, &bytes, &length))
		return false;

	/* The two words overlap unless the length is just twice theirs. */
	*key = (GpfCategoryKey){.length = length, .type = type->oid};
	if (length > GPF_SHORT_KEY_BYTES)
	{
		key->first = gpf_load_bytes(bytes + length - 8, 8);
		for (size_t i = 0; i + 8 < length; i += 8)
			key->first = gpf_mix_words(key->first, gpf_load_bytes(bytes + i, 8));
		key->bytes = bytes;
	}
	else if (length >= 8)
	{
		key->first = gpf_load_bytes(bytes, 8);
		key->last = gpf_load_bytes(bytes + length - 8, 8);
	}
	else if (length >= 4)
	{
		key->first = gpf_load_bytes(bytes, 4);
		key->last = gpf_load_bytes(bytes + length - 4, 4);
	}
	else if (length > 0)
	{
		key->first = gpf_load_bytes(bytes, 1) | gpf_load_bytes(bytes + length / 2, 1) << 8;
		key->last = gpf_load_bytes(bytes + length - 1, 1);
	}
	return true;
}

/* For two of the same length. A call to memcmp() would take longer than the rest of a lookup. */
static inline bool
gpf_are_long_keys_equal(const GpfCategoryKey *a, const GpfCategoryKey *b)
{
	size_t last = a->length - 8;
	uint64 difference = gpf_load_bytes(a->bytes + last, 8) ^ gpf_load_bytes(b->bytes + last, 8);

	for (size_t i = 0; i < last; i += 8)
		difference |= gpf_load_bytes(a->bytes + i, 8) ^ gpf_load_bytes(b->bytes + i, 8);
	return difference == 0;
}

/* The key's entry, or the empty one where it belongs. The cache must have entries. */
static pg_attribute_always_inline GpfCategoryEntry *
gpf_probe_category(const GpfCategoryCache *cache, const GpfCategoryKey *key)
{
	bool is_long = key->length > GPF_SHORT_KEY_BYTES;

	for (uint64 at = is_long ? key->first : gpf_mix_words(key->first, key->last);; at++)
	{
		GpfCategoryEntry *entry = &cache->entries[at & cache->mask];

		if (entry->key.first == key->first && entry->key.length == key->length &&
			entry->key.type == key->type &&
			(is_long ? gpf_are_long_keys_equal(&entry->key, key) : entry->key.last == key->last))
			return entry;
		if (!OidIsValid(entry->key.type))
			return entry;
	}
}

/* The cache must have entries. */
static pg_attribute_always_inline bool
gpf_recall_category(const GpfCategoryCache *cache, const GpfType *type, const char *bytes,
					double *number)
{
	GpfCategoryKey key;

	if (unlikely(!gpf_category_key(type, bytes, &key)))
		return false;

	const GpfCategoryEntry *entry = gpf_probe_category(cache, &key);

	*number = entry->number;
	return OidIsValid(entry->key.type);
}

#endif
