/*
 * A head's indexes and its memory.
 */
#include "model/head.h"

#include <stdlib.h>

#include "model/steps.h"

void
gpf_index_head(GpfHead *head)
{
	gpf_index_inputs(&head->inputs, &head->arena);
	if (head->outputs.steps != NULL)
		gpf_index_steps(head->outputs.steps, &head->arena);
}

void
gpf_head_free(GpfHead *head)
{
	if (head == NULL)
		return;
	gpf_arena_free(&head->arena);
	free(head);
}
