/*
 * The names, size and end of a Forest.
 */
#include "forest/forest.h"

#include <stdlib.h>

const char *
gpf_task_name(GpfTask task)
{
	static const char *const names[] = {
		[GPF_REGRESSION] = "regression", [GPF_BINARY] = "binary",	[GPF_MULTICLASS] = "multiclass",
		[GPF_MULTILABEL] = "multilabel", [GPF_RANKING] = "ranking", [GPF_SURVIVAL] = "survival",
		[GPF_ANOMALY] = "anomaly",
	};

	return names[task];
}

size_t
gpf_forest_bytes(const GpfForest *forest)
{
	return sizeof(GpfForest) + forest->head.arena.bytes + forest->arena.bytes + forest->stored_size;
}

void
gpf_head_free(GpfHead *head)
{
	if (head == NULL)
		return;
	gpf_arena_free(&head->arena);
	free(head);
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
