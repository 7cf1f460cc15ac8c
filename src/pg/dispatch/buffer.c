/*
 * A small buffer comes from the heap, at the size asked for. A large one is mapped, so that a GPU
 * can pin it, and is kept for reuse; its size is rounded so that it is asked for again.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "port/pg_bitutils.h"
#include "storage/ipc.h"

#include "pg/dispatch/buffer.h"

/* The smallest mapping: a whole number of pages on every platform. */
#define GRAIN ((size_t) 64 * 1024)
#define MOST_IDLE_BYTES ((size_t) 24 * 1024 * 1024)

static dlist_head idle = DLIST_STATIC_INIT(idle); /* the most recently used first */
static size_t idle_bytes;

static size_t
round_up(size_t bytes)
{
	if (bytes <= GRAIN / 2)
		return CACHELINEALIGN(Max(bytes, 1));

	/* Four sizes to each doubling. */
	size_t step = Max(GRAIN, pg_prevpower2_size_t(bytes) / 4);

	return TYPEALIGN(step, bytes);
}

bool
gpf_buffer_is_mapped(const GpfBuffer *buffer)
{
	return buffer->bytes >= GRAIN;
}

static void *
allocate(size_t bytes)
{
	if (bytes < GRAIN)
		return aligned_alloc(PG_CACHE_LINE_SIZE, bytes);

	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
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

	bytes = round_up(bytes);
	dlist_foreach (iter, &idle)
		if (dlist_container(GpfBuffer, idle, iter.cur)->bytes == bytes)
			return take_idle(iter.cur);

	GpfBuffer *buffer = malloc(sizeof(GpfBuffer));
	void *memory = buffer ? allocate(bytes) : NULL;

	if (!memory)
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
	if (!gpf_buffer_is_mapped(buffer))
	{
		free(buffer->memory);
		free(buffer);
		return;
	}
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
