/*
 * Keeps the shared buffers pinned that a GPU reads in place, so that their tuples cannot move.
 */
#ifndef GPF_PINS_H
#define GPF_PINS_H

#include "storage/buf.h"

/* The pins of one row buffer. */
typedef struct GpfPins
{
	Buffer *buffers;
	int count;
	int capacity;
	MemoryContextCallback forget;
} GpfPins;

/* The most that one of n_sharers may have, and how many of those it may take now. */
int gpf_most_pins(int n_sharers);
int gpf_pins_allowed(int n_sharers);

/* For so many at once, in the current memory context, which may go only after gpf_unpin_all(). */
GpfPins *gpf_pins_create(int capacity);

/* Pins a buffer that this process has pinned already. */
void gpf_pin(GpfPins *pins, Buffer buffer);

void gpf_unpin_all(GpfPins *pins);

#endif
