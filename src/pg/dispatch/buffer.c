/*
 * Keeps a few idle buffers, in sizes that are rounded so that they are asked for again.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "port/pg_bitutils.h"
#include "storage/ipc.h"

#include "pg/dispatch/buffer.h"

/* A whole number of pages on every platform. */
#define GRAIN ((size_t) 64 * 1024)
#define MOST_IDLE_BYTES ((size_t) 24 * 1024 * 1024)

static dlist_head idle = DLIST_STATIC_INIT(idle); /* the warmest first */
static size_t idle_bytes;

/* Four sizes to each doubling. */
static size_t
round_size(size_t bytes)
{
	size_t step = Max(GRAIN, pg_prevpower2_size_t(Max(bytes, 1)) / 4);

	return TYPEALIGN(step, Max(bytes, 1));
}

static GpfBuffer *
take_idle(dlist_node *node)
{
	GpfBuffer *buffer = dlist_container(GpfBuffer, idle, node);

	dlist_delete(node);
	idle_bytes -= buffer->bytes;
	return buffer;
}

static void
keep_at_most(size_t bytes)
{
	for (dlist_node *node = idle.head.prev; idle_bytes > bytes;)
	{
		GpfBuffer *buffer = take_idle(node);

		node = node->prev;
		if (buffer->pinned_by)
			buffer->pinned_by->unpin(buffer->memory);
		munmap(buffer->memory, buffer->bytes);
		free(buffer);
	}
}

GpfBuffer *
gpf_buffer_get(size_t bytes)
{
	dlist_iter iter;

	bytes = round_size(bytes);
	dlist_foreach (iter, &idle)
		if (dlist_container(GpfBuffer, idle, iter.cur)->bytes == bytes)
			return take_idle(iter.cur);

	GpfBuffer *buffer = malloc(sizeof(GpfBuffer));
	void *memory =
		buffer ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
			   : MAP_FAILED;

	if (memory == MAP_FAILED)
	{
		free(buffer);
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
				errdetail("A batch needs %zu bytes.", bytes));
	}
	*buffer = (GpfBuffer){.memory = memory, .bytes = bytes};
	return buffer;
}

void
gpf_buffer_put(GpfBuffer *buffer)
{
	dlist_push_head(&idle, &buffer->idle);
	idle_bytes += buffer->bytes;
	if (!proc_exit_inprogress)
		keep_at_most(MOST_IDLE_BYTES);
}

void
gpf_free_idle_buffers(void)
{
	keep_at_most(0);
}
