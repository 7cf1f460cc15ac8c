/*
 * A head's memory.
 */
#include "model/head.h"

#include <stdlib.h>

void
gpf_head_free(GpfHead *head)
{
	if (head == NULL)
		return;
	gpf_arena_free(&head->arena);
	free(head);
}
