/*
 * A hash table from the bytes that a category is stored as to the number that it becomes.
 */
#ifndef GPF_CATEGORIES_H
#define GPF_CATEGORIES_H

#include "decode/numbers.h"

/* Up to this many bytes, a key's two words hold them all. */
#define GPF_SHORT_KEY_BYTES 16

typedef struct GpfCategoryKey
{
	uint64_t first; /* of a long key, a hash of its bytes */
	uint64_t last;	/* of a long key, the address of its bytes */
	uint32_t length;
	uint32_t type; /* its OID; 0 in an empty entry */
} GpfCategoryKey;

typedef struct GpfCategoryEntry
{
	GpfCategoryKey key;
	double number;
} GpfCategoryEntry;

/* It is probed linearly, and is never full. Zeroed, it is empty. */
typedef struct GpfCategoryCache
{
	GpfCategoryEntry *entries;
	uint32_t mask; /* the number of entries, less 1 */
	uint32_t count;
} GpfCategoryCache;

GPF_ALSO_FOR_GPU uint64_t
gpf_mix_words(uint64_t a, uint64_t b)
{
	__uint128_t product = (__uint128_t) (a ^ 0x9E3779B97F4A7C15) * (b ^ 0xC2B2AE3D27D4EB4F);

	return (uint64_t) product ^ (uint64_t) (product >> 64);
}

GPF_ALSO_FOR_GPU void
gpf_make_category_key(uint32_t type, const char *bytes, size_t length, GpfCategoryKey *key)
{
	key->first = key->last = 0;
	key->length = (uint32_t) length;
	key->type = type;

	/* The two words overlap unless the length is just twice theirs. */
	if (length > GPF_SHORT_KEY_BYTES)
	{
		key->first = gpf_load_bytes(bytes + length - 8, 8);
		for (size_t i = 0; i + 8 < length; i += 8)
			key->first = gpf_mix_words(key->first, gpf_load_bytes(bytes + i, 8));
		key->last = (uintptr_t) bytes;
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
}

/* For more than eight. A call to memcmp() would take longer than the rest of a lookup. */
GPF_ALSO_FOR_GPU bool
gpf_are_bytes_equal(const char *a, const char *b, size_t length)
{
	size_t last = length - 8;
	uint64_t difference = gpf_load_bytes(a + last, 8) ^ gpf_load_bytes(b + last, 8);

	for (size_t i = 0; i < last; i += 8)
		difference |= gpf_load_bytes(a + i, 8) ^ gpf_load_bytes(b + i, 8);
	return difference == 0;
}

/*
 * The key's entry, or the empty one where it belongs. The cache must have entries. The addresses of
 * its long keys count from `origin`, so that it can be moved.
 */
GPF_ALSO_FOR_GPU GpfCategoryEntry *
gpf_probe_category(const GpfCategoryCache *cache, uintptr_t origin, const GpfCategoryKey *key)
{
	bool is_long = key->length > GPF_SHORT_KEY_BYTES;

	for (uint64_t at = is_long ? key->first : gpf_mix_words(key->first, key->last);; at++)
	{
		GpfCategoryEntry *entry = &cache->entries[at & cache->mask];

		if (entry->key.first == key->first && entry->key.length == key->length &&
			entry->key.type == key->type &&
			(is_long ? gpf_are_bytes_equal((const char *) (origin + entry->key.last),
										   (const char *) key->last, key->length)
					 : entry->key.last == key->last))
			return entry;
		if (entry->key.type == 0)
			return entry;
	}
}

#endif
