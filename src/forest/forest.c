/*
 * A Forest's memory.
 */
#include "forest/forest.h"

#include <stdlib.h>

size_t
gpf_forest_bytes(const GpfForest *forest)
{
	return sizeof(GpfForest) + forest->head.arena.bytes + forest->arena.bytes + forest->stored_size;
}

void
gpf_forest_free(GpfForest *forest)
{
	if (forest == NULL)
		return;
	gpf_arena_free(&forest->head.arena);
	gpf_arena_free(&forest->arena);
	free(forest->stored);
	free(forest);
}
