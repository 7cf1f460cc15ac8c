/*
 * Remembers one pointer for each model name that a call has met. Most calls meet only one.
 */
#ifndef GPF_MODEL_MAP_H
#define GPF_MODEL_MAP_H

#include "utils/hsearch.h"

typedef struct GpfModelMapEntry
{
	text *name;
	void *value;
} GpfModelMapEntry;

/* Zeroed but for its context, it is empty. It goes when that context is reset. */
typedef struct GpfModelMap
{
	MemoryContext context;
	GpfModelMapEntry first;
	HTAB *others;
} GpfModelMap;

/* Where the name's pointer is kept. It is NULL until the caller sets it. */
void **gpf_model_map_slot(GpfModelMap *map, Datum name);

/* The name's pointer, or NULL. It adds nothing to the map. */
void *gpf_model_map_find(const GpfModelMap *map, Datum name);

#endif
