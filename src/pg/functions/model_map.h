/*
 * Remembers one pointer for each model name that a call has met. Most calls meet only one.
 */
#ifndef GPF_MODEL_MAP_H
#define GPF_MODEL_MAP_H

#include "utils/hsearch.h"

typedef struct GpfNameEntry
{
	text *name;
	void *value;
} GpfNameEntry;

/* Zeroed but for its context, it is empty. It goes when that context is reset. */
typedef struct GpfNameMap
{
	MemoryContext context;
	GpfNameEntry first;
	HTAB *others;
} GpfNameMap;

/* Where the name's pointer is kept. It is NULL until the caller sets it. */
void **gpf_name_map_slot(GpfNameMap *map, Datum name);

#endif
