/*
 * A process takes at most a quarter of its even share of shared buffers, so that all that the
 * server could ever run leave three quarters unpinned.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufmgr.h"

#include "pg/exec/pins.h"

#define PARTS_OF_SHARE 4

static int n_pinned;

int
gpf_most_pins(int n_sharers)
{
	return NBuffers / MaxBackends / PARTS_OF_SHARE / n_sharers;
}

int
gpf_pins_allowed(int n_sharers)
{
	return Max(0, Min(gpf_most_pins(n_sharers), gpf_most_pins(1) - n_pinned));
}

/* After an error the pins are released by their resource owner. */
static void
forget_pins(void *argument)
{
	GpfPins *pins = argument;

	n_pinned -= pins->count;
	pins->count = 0;
}

GpfPins *
gpf_pins_create(int capacity)
{
	GpfPins *pins = palloc(sizeof(GpfPins));

	*pins = (GpfPins){.buffers = palloc(sizeof(Buffer) * capacity),
					  .capacity = capacity,
					  .forget = {.func = forget_pins, .arg = pins}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &pins->forget);
	return pins;
}

void
gpf_pin(GpfPins *pins, Buffer buffer)
{
	Assert(pins->count < pins->capacity && !BufferIsLocal(buffer));
	IncrBufferRefCount(buffer);
	pins->buffers[pins->count++] = buffer;
	n_pinned++;
}

void
gpf_unpin_all(GpfPins *pins)
{
	for (int i = pins->count - 1; i >= 0; i--)
		ReleaseBuffer(pins->buffers[i]);
	forget_pins(pins);
}
