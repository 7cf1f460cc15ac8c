/*
 * This process's models, by digest. The least recently used go first once gpuforest.cache_size is
 * exceeded, but never one that is in use.
 */
#ifndef GPF_CACHE_H
#define GPF_CACHE_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"

#include "cpu/cpu.h"
#include "device/device.h"
#include "device/timing.h"
#include "pg/catalog/catalog.h"

/* A hold on a cached model, which keeps it from being evicted. */
typedef struct GpfModel
{
	const GpfVersion *version;
	const GpfHead *head;
	struct GpfCacheEntry *entry;
} GpfModel;

/*
 * Looks the name up as gpf_find_version() does, and holds the model until the current memory
 * context is reset or deleted. Reads only the head: all of the model but its trees.
 */
GpfModel *gpf_model_open(const char *name, bool missing_ok);

/* The same for a version that has been found, and that lasts as long. */
GpfModel *gpf_model_hold(const GpfVersion *version);

/* Reads and validates the trees, if this process does not have them yet. */
const GpfForest *gpf_model_forest(GpfModel *model);

/* The rest is for the code that runs models: dispatch/, gpu/ and worker/. */

/* A model laid out for one kind of work on one type of row. */
typedef struct GpfLayout
{
	GpfCpuProgram *on_cpu;
	GpfTiming cpu_row_time;
	double walked_ns; /* spent in the reference walk, while on_cpu was NULL */

	const GpfDevice *device;
	GpfProgram *on_device;
	int running;	  /* how many jobs the GPU is running with on_device */
	double missed_ns; /* CPU time that having on_device would have saved */

	/* On the GPU of this number, whether through this process's context or the worker's. */
	GpfTiming gpu_row_time;
	int timed_gpu;
} GpfLayout;

typedef struct GpfCacheEntry
{
	GpfDigest digest; /* the key */
	dlist_node by_use;
	int holds;
	bool unwanted; /* to be evicted when its last hold ends */

	/* By which it was first opened, to check later whether it was dropped. NULL in the worker. */
	char *name;
	int32 version;

	uint64 uses;
	TimestampTz last_used;

	const GpfHead *head;   /* lone_head, or else the forest's */
	GpfHead *lone_head;	   /* read without the trees, as backends do first */
	GpfDigest head_digest; /* of the head_size bytes that lone_head was decoded from */
	size_t head_size;
	GpfForest *forest;					  /* NULL until needed */
	GpfLayout layouts[GPF_WORK_KINDS][2]; /* see gpf_layout() */

	size_t host_bytes;
	size_t device_bytes;
} GpfCacheEntry;

static inline GpfLayout *
gpf_layout(GpfCacheEntry *entry, GpfWork work, GpfRowType type)
{
	return &entry->layouts[work][type == GPF_FLOAT64];
}

/* Like malloc(), for a stored forest. */
uint8 *gpf_allocate_stored(size_t size);

/* The whole stored forest, checked against the digest and the head. The caller must free() it. */
uint8 *gpf_model_stored(GpfModel *model);

/* Neither holds the entry nor counts as a use. NULL if there is none. */
GpfCacheEntry *gpf_cache_find(const GpfDigest *digest);

/* Takes over a forest that is not cached yet. The entry starts with one hold. */
GpfCacheEntry *gpf_cache_adopt(const GpfDigest *digest, GpfForest *forest);

void gpf_cache_hold(GpfCacheEntry *entry);
void gpf_cache_release(GpfCacheEntry *entry); /* never fails */
void gpf_cache_note_use(GpfCacheEntry *entry, TimestampTz now);

/* Call after adding a program to a held entry. */
void gpf_cache_recount(GpfCacheEntry *entry);

/*
 * Frees the device programs that no lane is running, of the least recently used model that has
 * any, other than the given ones. Returns whether it found one.
 */
bool gpf_cache_evict_from_device(GpfCacheEntry *const *kept, int n_kept);

/* Evicts down to gpuforest.cache_size. */
void gpf_cache_trim(void);

/* Evict one, or all. What is held goes when it is released. */
void gpf_cache_forget(GpfCacheEntry *entry);
void gpf_cache_reset(void);

/* Called with the digest of each cached model that is found to have been dropped. */
extern void (*gpf_model_dropped_hook)(const GpfDigest *digest);

/* The entries, linked through by_use, most recently used first. */
dlist_head *gpf_cache_entries(void);

#endif
