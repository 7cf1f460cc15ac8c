/*
 * The memory of batches. It is kept from one batch and query to the next, because touching a fresh
 * page costs more than filling it, and pinning one costs more still.
 */
#ifndef GPF_BUFFER_H
#define GPF_BUFFER_H

#include "lib/ilist.h"

#include "device/device.h"

typedef struct GpfBuffer
{
	char *memory; /* whole pages */
	size_t bytes;
	const GpfDevice *pinned_by;
	dlist_node idle;
} GpfBuffer;

GpfBuffer *gpf_buffer_get(size_t bytes);

/* Never fails. No device may still be using the buffer. */
void gpf_buffer_put(GpfBuffer *buffer);

void gpf_free_idle_buffers(void);

#endif
