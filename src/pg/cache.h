/*
 * This process's models, by digest. The least recently used go first once gpuforest.cache_size is
 * exceeded, but never one that is in use.
 */
#ifndef GPF_CACHE_H
#define GPF_CACHE_H

#include "forest/forest.h"
#include "pg/catalog.h"

/* One user's hold on a cached model. */
typedef struct GpfModel
{
	const GpfVersion *version;
	const GpfHead *head;
	struct GpfCacheEntry *entry;
} GpfModel;

/*
 * Looks the name up as gpf_find_version() does, and holds the model until the current memory
 * context is reset or deleted. Reads only the head.
 */
GpfModel *gpf_model_open(const char *name, bool missing_ok);

/* Reads and validates the trees, if this process does not have them yet. */
const GpfForest *gpf_model_forest(GpfModel *model);

#endif
