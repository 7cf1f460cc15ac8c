/*
 * Receives models and decides how long the worker holds them.
 *
 * The worker cannot tell when a query ends. So it holds a model for a second after each use;
 * otherwise one larger than the cache would have to be uploaded again for every batch. It also
 * holds the models of a batch that waits for an upload, however long that takes; otherwise two that
 * do not fit the cache together would evict each other for ever.
 */
#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/timestamp.h"

#include "forest/stored.h"
#include "pg/worker/models.h"

#define HOLD_MS 1000

typedef struct Upload
{
	GpfDigest digest;
	uint8 *bytes;
	size_t size;
	size_t received;
} Upload;

static Upload uploads[GPF_POOL_UPLOADS];
static List *held;

/* Holds the model, if it is cached, until it has gone unused for HOLD_MS. */
static GpfCacheEntry *
hold_briefly(const GpfDigest *digest)
{
	GpfCacheEntry *entry = gpf_cache_find(digest);

	if (!entry)
		return NULL;
	if (!list_member_ptr(held, entry))
	{
		held = lappend(held, entry);
		gpf_cache_hold(entry);
	}
	entry->last_used = GetCurrentTimestamp();
	return entry;
}

GpfCacheEntry *
gpf_use_model(const GpfDigest *digest)
{
	GpfCacheEntry *entry = hold_briefly(digest);

	if (entry)
		gpf_cache_note_use(entry, entry->last_used);
	return entry;
}

void
gpf_hold_waiting_models(GpfPool *pool)
{
	LWLockAcquire(&pool->lock, LW_SHARED);
	for (int i = 0; i < GPF_POOL_UPLOADS; i++)
	{
		const GpfUploadClaim *claim = &pool->uploads[i];

		for (int job = 0; claim->client && job < claim->waiting.n_jobs; job++)
			hold_briefly(&claim->waiting.jobs[job].digest);
	}
	LWLockRelease(&pool->lock);
}

static void
discard(Upload *upload)
{
	free(upload->bytes);
	*upload = (Upload){0};
}

/* Clients in every database will use this model, so the digest is verified here too. */
static GpfOutcome
complete(Upload *upload, GpfError *error)
{
	GpfDigest digest;

	gpf_digest(upload->bytes, upload->size, &digest);
	if (memcmp(&digest, &upload->digest, sizeof(digest)) != 0)
	{
		discard(upload);
		gpf_set_error(error, GPF_CORRUPT, "",
					  "the model that the GPU worker received does not match its digest");
		return GPF_REFUSED;
	}

	GpfForest *forest = gpf_decode_forest(upload->bytes, upload->size, error);

	*upload = (Upload){0};
	if (!forest)
		return GPF_REFUSED;

	GpfCacheEntry *entry = gpf_cache_adopt(&digest, forest);

	gpf_use_model(&digest);
	gpf_cache_release(entry);
	return GPF_SERVED;
}

static bool
continues(const Upload *upload, const GpfCommand *command)
{
	return upload->bytes && upload->received == command->offset &&
		   upload->size - upload->received >= command->input_bytes &&
		   memcmp(&upload->digest, &command->jobs[0].digest, sizeof(GpfDigest)) == 0;
}

GpfOutcome
gpf_receive_piece(const GpfCommand *command, const char *piece, GpfError *error)
{
	Assert(command->upload >= 0 && command->upload < GPF_POOL_UPLOADS);

	Upload *upload = &uploads[command->upload];

	if (gpf_use_model(&command->jobs[0].digest))
		return GPF_SERVED;
	if (command->offset == 0)
	{
		discard(upload);
		*upload = (Upload){.digest = command->jobs[0].digest,
						   .bytes = gpf_allocate_stored(command->stored_size),
						   .size = command->stored_size};
		if (!upload->bytes)
		{
			gpf_set_error(error, GPF_NO_MEMORY,
						  "Lower gpuforest.cache_size in the server's configuration.",
						  "the GPU worker is out of memory");
			return GPF_REFUSED;
		}
	}
	if (!continues(upload, command))
		return GPF_UNANSWERED;
	memcpy(upload->bytes + upload->received, piece, command->input_bytes);
	upload->received += command->input_bytes;
	return upload->received == upload->size ? complete(upload, error) : GPF_MODEL_MISSING;
}

static void
release_unused_since(TimestampTz cutoff)
{
	ListCell *cell;

	foreach (cell, held)
	{
		GpfCacheEntry *entry = lfirst(cell);

		if (entry->last_used > cutoff)
			continue;
		held = foreach_delete_current(held, cell);
		gpf_cache_release(entry);
	}
}

/* Clients only set flags in pool->models, so the worker may read it without the lock. */
static void
forget_dropped_models(const GpfPool *pool)
{
	for (int i = 0; i < pool->n_models; i++)
	{
		const GpfCachedModel *model = &pool->models[i];
		GpfCacheEntry *entry = model->dropped ? gpf_cache_find(&model->digest) : NULL;

		if (!entry)
			continue;

		bool is_held = list_member_ptr(held, entry);

		held = list_delete_ptr(held, entry);
		gpf_cache_forget(entry);
		if (is_held)
			gpf_cache_release(entry);
	}
}

bool
gpf_tidy_models(GpfPool *pool)
{
	bool receiving = false;

	LWLockAcquire(&pool->lock, LW_SHARED);
	for (int i = 0; i < GPF_POOL_UPLOADS; i++)
	{
		if (!pool->uploads[i].client)
			discard(&uploads[i]);
		receiving |= uploads[i].bytes != NULL;
	}
	LWLockRelease(&pool->lock);

	forget_dropped_models(pool);
	gpf_hold_waiting_models(pool);
	release_unused_since(TimestampTzPlusMilliseconds(GetCurrentTimestamp(), -HOLD_MS));
	gpf_cache_trim();
	return receiving || held != NIL;
}

void
gpf_forget_models(void)
{
	release_unused_since(DT_NOEND);
	gpf_cache_reset();
}

int
gpf_list_models(GpfCachedModel *models, int most)
{
	dlist_iter iter;
	int count = 0;

	dlist_foreach (iter, gpf_cache_entries())
	{
		const GpfCacheEntry *entry = dlist_container(GpfCacheEntry, by_use, iter.cur);

		if (count == most)
			break;
		models[count++] = (GpfCachedModel){.digest = entry->digest,
										   .host_bytes = entry->host_bytes,
										   .device_bytes = entry->device_bytes,
										   .uses = entry->uses,
										   .last_used = entry->last_used};
	}
	return count;
}

void
gpf_publish_models(GpfPool *pool)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	pool->n_models = gpf_list_models(pool->models, GPF_POOL_MODELS);
	LWLockRelease(&pool->lock);
}
