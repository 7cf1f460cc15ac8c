/*
 * Adds to a cache of categories, within a limit on its memory.
 */
#include "postgres.h"

#include "pg/input/category_cache.h"

#define FIRST_ENTRIES 16
#define ENTRIES_PER_KEY 8

static bool
take_room(size_t *room, size_t bytes)
{
	if (bytes > *room)
		return false;
	*room -= bytes;
	return true;
}

static bool
grow(GpfCategoryCache *cache, size_t *room)
{
	GpfCategoryEntry *old = cache->entries;
	size_t n_old = old ? (size_t) cache->mask + 1 : 0;
	size_t n_new = Max(FIRST_ENTRIES, 2 * n_old);

	if (!take_room(room, (n_new - n_old) * sizeof(GpfCategoryEntry)))
		return false;
	cache->entries = palloc0(n_new * sizeof(GpfCategoryEntry));
	cache->mask = n_new - 1;
	for (size_t i = 0; i < n_old; i++)
	{
		if (OidIsValid(old[i].key.type))
			*gpf_probe_category(cache, 0, &old[i].key) = old[i];
	}
	if (old)
		pfree(old);
	return true;
}

void
gpf_remember_category(GpfCategoryCache *cache, GpfCategoryKey key, double number, size_t *room)
{
	if ((cache->count + 1) * ENTRIES_PER_KEY > cache->mask + 1 && !grow(cache, room))
		return;

	GpfCategoryEntry *entry = gpf_probe_category(cache, 0, &key);

	if (OidIsValid(entry->key.type))
		return;
	if (key.length > GPF_SHORT_KEY_BYTES)
	{
		/* palloc() rounds a size up to as much as its double. */
		if (!take_room(room, 2 * (size_t) key.length))
			return;
		key.last = (uintptr_t) memcpy(palloc(key.length), (const char *) key.last, key.length);
	}
	*entry = (GpfCategoryEntry){key, number};
	cache->count++;
}
