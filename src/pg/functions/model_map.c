/*
 * A map from model names, which needs no hash table until the second name.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "pg/functions/model_map.h"

static uint32
hash_name(const void *key, Size size)
{
	const text *name = *(text *const *) key;

	return hash_bytes((const unsigned char *) VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name));
}

/* Zero if they are equal. */
static int
compare_names(const void *a, const void *b, Size size)
{
	const text *x = *(text *const *) a;
	const text *y = *(text *const *) b;

	return VARSIZE_ANY_EXHDR(x) != VARSIZE_ANY_EXHDR(y) ||
		   memcmp(VARDATA_ANY(x), VARDATA_ANY(y), VARSIZE_ANY_EXHDR(x)) != 0;
}

static GpfModelMapEntry
new_entry(const GpfModelMap *map, const text *name)
{
	text *copy = MemoryContextAlloc(map->context, VARSIZE_ANY(name));

	memcpy(copy, name, VARSIZE_ANY(name));
	return (GpfModelMapEntry){copy, NULL};
}

static HTAB *
create_table(MemoryContext context)
{
	HASHCTL control = {.keysize = sizeof(text *),
					   .entrysize = sizeof(GpfModelMapEntry),
					   .hash = hash_name,
					   .match = compare_names,
					   .hcxt = context};

	return hash_create("gpuforest model names", 16, &control,
					   HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
}

void **
gpf_model_map_slot(GpfModelMap *map, Datum name)
{
	text *wanted = DatumGetTextPP(name);

	if (!map->first.name)
		map->first = new_entry(map, wanted);
	if (compare_names(&map->first.name, &wanted, 0) == 0)
		return &map->first.value;
	if (!map->others)
		map->others = create_table(map->context);

	GpfModelMapEntry *entry = hash_search(map->others, &wanted, HASH_FIND, NULL);

	if (!entry)
	{
		GpfModelMapEntry added = new_entry(map, wanted);

		entry = hash_search(map->others, &added.name, HASH_ENTER, NULL);
		*entry = added;
	}
	return &entry->value;
}

void *
gpf_model_map_find(const GpfModelMap *map, Datum name)
{
	text *wanted = DatumGetTextPP(name);

	if (map->first.name && compare_names(&map->first.name, &wanted, 0) == 0)
		return map->first.value;

	const GpfModelMapEntry *entry =
		map->others ? hash_search(map->others, &wanted, HASH_FIND, NULL) : NULL;

	return entry ? entry->value : NULL;
}
