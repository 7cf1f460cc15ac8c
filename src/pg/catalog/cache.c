/*
 * The cache of models.
 *
 * Entries live outside every memory context and count their holds, so contexts may be reset in any
 * order. Releasing a hold runs during aborts, and so nothing on that path may raise an error.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "access/xact.h"
#include "storage/ipc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "forest/stored.h"
#include "pg/catalog/cache.h"
#include "pg/report.h"
#include "pg/settings.h"

#define LAYOUTS (GPF_WORK_KINDS * 2)
#define HUGE_PAGE_BYTES ((size_t) 2 * 1024 * 1024)

/* Whenever a model is added, this many of the most recently used are checked for being dropped. */
#define DROP_CHECKS 8

typedef struct Hold
{
	GpfModel model;
	MemoryContextCallback end;
} Hold;

void (*gpf_model_dropped_hook)(const GpfDigest *digest);

static HTAB *by_digest;
static dlist_head by_use = DLIST_STATIC_INIT(by_use);
static size_t total_bytes;
static int n_unheld; /* entries that could be evicted */

static GpfLayout *
nth_layout(GpfCacheEntry *entry, int n)
{
	return &entry->layouts[n / 2][n % 2];
}

static void
count_bytes(GpfCacheEntry *entry)
{
	Assert(total_bytes >= entry->host_bytes + entry->device_bytes);
	total_bytes -= entry->host_bytes + entry->device_bytes;
	entry->host_bytes = sizeof(GpfCacheEntry);
	entry->device_bytes = 0;
	if (entry->lone_head)
		entry->host_bytes += sizeof(GpfHead) + entry->lone_head->arena.bytes;
	if (entry->forest)
		entry->host_bytes += gpf_forest_bytes(entry->forest);
	for (int i = 0; i < LAYOUTS; i++)
	{
		const GpfLayout *layout = nth_layout(entry, i);

		Assert(!layout->on_cpu || entry->forest);
		Assert(layout->running >= 0 && layout->running <= entry->holds);
		if (layout->on_cpu)
			entry->host_bytes += gpf_cpu_program_bytes(layout->on_cpu);
		if (layout->on_device)
			entry->device_bytes += layout->device->program_bytes(layout->on_device);
	}
	total_bytes += entry->host_bytes + entry->device_bytes;
}

/* Frees those that no lane is running. Returns whether there were any. */
static bool
free_idle_device_programs(GpfCacheEntry *entry)
{
	bool freed = false;

	for (int i = 0; i < LAYOUTS; i++)
	{
		GpfLayout *layout = nth_layout(entry, i);

		if (!layout->on_device || layout->running > 0)
			continue;
		layout->device->free_program(layout->on_device);
		layout->on_device = NULL;
		layout->missed_ns = 0;
		freed = true;
	}
	return freed;
}

static void
evict(GpfCacheEntry *entry)
{
	Assert(entry->holds == 0 && n_unheld > 0);
	free_idle_device_programs(entry);
	for (int i = 0; i < LAYOUTS; i++)
	{
		Assert(!nth_layout(entry, i)->on_device && nth_layout(entry, i)->running == 0);
		gpf_cpu_program_free(nth_layout(entry, i)->on_cpu);
	}
	gpf_forest_free(entry->forest);
	gpf_head_free(entry->lone_head);
	if (entry->name)
		pfree(entry->name);
	total_bytes -= entry->host_bytes + entry->device_bytes;
	dlist_delete(&entry->by_use);
	hash_search(by_digest, &entry->digest, HASH_REMOVE, NULL);
	n_unheld--;
	Assert(!dlist_is_empty(&by_use) || (total_bytes == 0 && n_unheld == 0));
}

static size_t
size_limit(void)
{
	return (size_t) gpf_cache_size_kb * 1024;
}

static bool
can_ever_fit(const GpfCacheEntry *entry)
{
	return entry->host_bytes + entry->device_bytes <= size_limit();
}

void
gpf_cache_trim(void)
{
	dlist_node *node = by_use.head.prev;

	while (total_bytes > size_limit() && n_unheld > 0)
	{
		Assert(node != &by_use.head);

		GpfCacheEntry *entry = dlist_container(GpfCacheEntry, by_use, node);

		node = node->prev;
		if (entry->holds == 0)
			evict(entry);
	}
}

void
gpf_cache_recount(GpfCacheEntry *entry)
{
	Assert(entry->holds > 0);
	count_bytes(entry);

	/* A model larger than the cache goes when it is released, so others need not make way. */
	if (can_ever_fit(entry))
		gpf_cache_trim();
}

void
gpf_cache_forget(GpfCacheEntry *entry)
{
	entry->unwanted = true;
	if (entry->holds == 0)
		evict(entry);
}

void
gpf_cache_reset(void)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify (iter, &by_use)
		gpf_cache_forget(dlist_container(GpfCacheEntry, by_use, iter.cur));
}

bool
gpf_cache_evict_from_device(GpfCacheEntry *const *kept, int n_kept)
{
	dlist_iter iter;

	dlist_reverse_foreach (iter, &by_use)
	{
		GpfCacheEntry *entry = dlist_container(GpfCacheEntry, by_use, iter.cur);
		bool is_kept = false;

		for (int i = 0; i < n_kept; i++)
			is_kept |= kept[i] == entry;
		if (!is_kept && free_idle_device_programs(entry))
		{
			count_bytes(entry);
			return true;
		}
	}
	return false;
}

dlist_head *
gpf_cache_entries(void)
{
	return &by_use;
}

GpfCacheEntry *
gpf_cache_find(const GpfDigest *digest)
{
	return by_digest ? hash_search(by_digest, digest, HASH_FIND, NULL) : NULL;
}

void
gpf_cache_hold(GpfCacheEntry *entry)
{
	if (entry->holds++ == 0)
		n_unheld--;
	Assert(n_unheld >= 0);
}

void
gpf_cache_release(GpfCacheEntry *entry)
{
	Assert(entry->holds > 0);
	if (--entry->holds > 0)
		return;
	n_unheld++;

	/* A process that is exiting has no need to free anything, and should leave the device alone. */
	if (proc_exit_inprogress)
		return;

	/* If no other can go, skip the search for one: a query may hold thousands. */
	if (entry->unwanted || !can_ever_fit(entry) || (total_bytes > size_limit() && n_unheld == 1))
		evict(entry);
	gpf_cache_trim();
}

void
gpf_cache_note_use(GpfCacheEntry *entry, TimestampTz now)
{
	entry->uses++;
	entry->last_used = now;
	dlist_move_head(&by_use, &entry->by_use);
}

/* An empty entry with one hold. */
static GpfCacheEntry *
add_entry(const GpfDigest *digest)
{
	if (!by_digest)
	{
		HASHCTL control = {.keysize = sizeof(GpfDigest), .entrysize = sizeof(GpfCacheEntry)};

		by_digest = hash_create("gpuforest models", 16, &control, HASH_ELEM | HASH_BLOBS);
	}

	Assert(!gpf_cache_find(digest));

	GpfCacheEntry *entry = hash_search(by_digest, digest, HASH_ENTER, NULL);

	*entry = (GpfCacheEntry){.digest = *digest, .holds = 1};
	dlist_push_head(&by_use, &entry->by_use);
	return entry;
}

GpfCacheEntry *
gpf_cache_adopt(const GpfDigest *digest, GpfForest *forest)
{
	GpfCacheEntry *entry = add_entry(digest);

	entry->forest = forest;
	entry->head = &forest->head;
	gpf_cache_recount(entry);
	return entry;
}

static void
read_head(GpfCacheEntry *entry, const GpfVersion *version)
{
	uint8 *bytes = palloc_extended(version->head_size, MCXT_ALLOC_HUGE);
	GpfError error;

	gpf_read_stored(version, bytes, version->head_size);
	gpf_digest(bytes, version->head_size, &entry->head_digest);
	entry->head_size = version->head_size;
	entry->head = entry->lone_head = gpf_decode_head(bytes, version->head_size, &error);
	pfree(bytes);
	if (!entry->head)
		gpf_raise(&error);
	gpf_cache_recount(entry);
}

static void
end_hold(void *argument)
{
	GpfCacheEntry *entry = argument;

	/* An entry has no head if reading that raised an error. */
	entry->unwanted |= !entry->head;
	gpf_cache_release(entry);
}

static bool
was_dropped(const GpfCacheEntry *entry)
{
	const GpfVersion *version = gpf_lookup_version(entry->name, entry->version, true);

	return !version || memcmp(&version->digest, &entry->digest, sizeof(GpfDigest)) != 0;
}

/*
 * Entries are found by digest, so a stale one is never used, and the cache needs no invalidation.
 * This only keeps a connection that sees many models come and go from filling its cache with them.
 */
static void
forget_dropped_models(void)
{
	dlist_mutable_iter iter;
	int checks = Min(n_unheld, DROP_CHECKS);

	dlist_foreach_modify (iter, &by_use)
	{
		GpfCacheEntry *entry = dlist_container(GpfCacheEntry, by_use, iter.cur);

		if (checks == 0)
			break;
		if (entry->holds > 0)
			continue;
		checks--;
		if (!was_dropped(entry))
			continue;
		gpf_model_dropped_hook(&entry->digest);
		evict(entry);
	}
}

GpfModel *
gpf_model_open(const char *name, bool missing_ok)
{
	const GpfVersion *version = gpf_find_version(name, missing_ok);

	return version ? gpf_model_hold(version) : NULL;
}

GpfModel *
gpf_model_hold(const GpfVersion *version)
{
	Hold *hold = palloc(sizeof(Hold));
	GpfCacheEntry *entry = gpf_cache_find(&version->digest);

	if (entry)
		gpf_cache_hold(entry);
	else
		entry = add_entry(&version->digest);
	hold->end = (MemoryContextCallback){.func = end_hold, .arg = entry};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &hold->end);

	if (!entry->name)
	{
		entry->name = MemoryContextStrdup(TopMemoryContext, version->name);
		entry->version = version->number;
	}
	if (!entry->head)
	{
		forget_dropped_models();
		read_head(entry, version);
	}
	gpf_cache_note_use(entry, GetCurrentStatementStartTimestamp());
	hold->model = (GpfModel){.version = version, .head = entry->head, .entry = entry};
	return &hold->model;
}

static bool
has_digest(const uint8 *bytes, size_t size, const GpfDigest *expected)
{
	GpfDigest digest;

	gpf_digest(bytes, size, &digest);
	return memcmp(&digest, expected, sizeof(digest)) == 0;
}

/*
 * The digest covers the whole stored forest, so the head could not be verified when it was read
 * alone. Callers have sized rows and results by it since. So check that it is the start of these
 * very bytes, or scoring could overrun them.
 */
static void
check_stored(const GpfModel *model, const uint8 *bytes)
{
	const GpfVersion *version = model->version;
	GpfCacheEntry *entry = model->entry;

	if (entry->head_size <= version->stored_size &&
		has_digest(bytes, entry->head_size, &entry->head_digest) &&
		has_digest(bytes, version->stored_size, &entry->digest))
		return;
	entry->unwanted = true;
	gpf_corrupt_version(version, "Its stored forest does not match its digest.");
}

/* Faulting in small pages would be a third of the time of a connection's first score. */
uint8 *
gpf_allocate_stored(size_t size)
{
	void *bytes;

	if (size < HUGE_PAGE_BYTES)
		return malloc(Max(size, 1));
	if (posix_memalign(&bytes, HUGE_PAGE_BYTES, TYPEALIGN(HUGE_PAGE_BYTES, size)) != 0)
		return NULL;
	(void) madvise(bytes, TYPEALIGN(HUGE_PAGE_BYTES, size), MADV_HUGEPAGE);
	return bytes;
}

uint8 *
gpf_model_stored(GpfModel *model)
{
	size_t size = model->version->stored_size;
	uint8 *bytes = gpf_allocate_stored(size);

	if (!bytes)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
				errdetail("Model \"%s\" needs %zu bytes.", model->version->name, size));
	PG_TRY();
	{
		gpf_read_stored(model->version, bytes, size);
		check_stored(model, bytes);
	}
	PG_CATCH();
	{
		free(bytes);
		PG_RE_THROW();
	}
	PG_END_TRY();
	return bytes;
}

const GpfForest *
gpf_model_forest(GpfModel *model)
{
	GpfCacheEntry *entry = model->entry;
	GpfError error;

	if (entry->forest)
		return entry->forest;
	entry->forest = gpf_decode_forest(gpf_model_stored(model), model->version->stored_size, &error);
	if (!entry->forest)
		gpf_raise(&error);
	gpf_cache_recount(entry);
	return entry->forest;
}
