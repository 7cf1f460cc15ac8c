/*
 * The memory of batches. Up to 24 MB is kept from one batch and query to the next, because touching
 * a fresh page costs more than filling it, and pinning one costs more still.
 */
#ifndef GPF_BUFFER_H
#define GPF_BUFFER_H

#include "lib/ilist.h"

#include "device/device.h"

typedef struct GpfBuffer
{
	char *memory; /* aligned to a cache line */
	size_t bytes;
	const GpfDevice *pinned_by;
	dlist_node idle;
} GpfBuffer;

GpfBuffer *gpf_buffer_get(size_t bytes);

/* Whether it is whole pages of its own, and so may be pinned. */
bool gpf_buffer_is_mapped(const GpfBuffer *buffer);

/* Never fails. No device may still be using the buffer. */
void gpf_buffer_put(GpfBuffer *buffer);

void gpf_free_idle_buffers(void);

#endif
