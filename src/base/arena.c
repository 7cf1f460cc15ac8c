/*
 * Arenas. Each allocation is a block of its own from malloc(), so that sanitizers see its bounds
 * and a large array can grow without leaving a copy behind.
 */
#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define FIRST_CAPACITY 16

/* No block points at its arena, which may therefore move. */
typedef struct GpfArenaBlock
{
	struct GpfArenaBlock *previous;
	struct GpfArenaBlock *next;
	size_t bytes; /* this header included */
	max_align_t items[];
} Block;

__attribute__((noreturn)) static void
fail_to_allocate(void)
{
	GpfError error;

	gpf_set_no_memory(&error);
	gpf_fail_with(&error);
}

static size_t
block_bytes(size_t count, size_t size)
{
	if (size != 0 && count > (PTRDIFF_MAX - sizeof(Block)) / size)
		fail_to_allocate();
	return sizeof(Block) + count * size;
}

static Block *
block_of(void *items)
{
	return (Block *) ((char *) items - offsetof(Block, items));
}

static void *
attach(GpfArena *arena, Block *block, size_t bytes)
{
	block->previous = NULL;
	block->next = arena->blocks;
	block->bytes = bytes;
	if (block->next != NULL)
		block->next->previous = block;
	arena->blocks = block;
	arena->bytes += bytes;
	return block->items;
}

static void
detach(GpfArena *arena, Block *block)
{
	if (block->previous != NULL)
		block->previous->next = block->next;
	else
		arena->blocks = block->next;
	if (block->next != NULL)
		block->next->previous = block->previous;
	arena->bytes -= block->bytes;
}

void *
gpf_alloc(GpfArena *arena, size_t count, size_t size)
{
	size_t bytes = block_bytes(count, size);
	Block *block = calloc(1, bytes);

	if (block == NULL)
		fail_to_allocate();
	return attach(arena, block, bytes);
}

void *
gpf_resize(GpfArena *arena, void *items, size_t count, size_t size)
{
	size_t bytes = block_bytes(count, size);
	Block *old = items != NULL ? block_of(items) : NULL;

	if (old != NULL)
		detach(arena, old);

	Block *block = realloc(old, bytes);

	if (block != NULL)
		return attach(arena, block, bytes);
	free(old);
	fail_to_allocate();
}

void *
gpf_grow(GpfArena *arena, void *items, size_t *capacity, size_t needed, size_t size)
{
	if (items != NULL && needed <= *capacity)
		return items;

	size_t doubled = *capacity < FIRST_CAPACITY ? FIRST_CAPACITY : 2 * *capacity;

	*capacity = needed > doubled ? needed : doubled;
	return gpf_resize(arena, items, *capacity, size);
}

void *
gpf_copy_items(GpfArena *arena, const void *items, size_t count, size_t size)
{
	void *copy = gpf_alloc(arena, count, size);

	return count > 0 ? memcpy(copy, items, count * size) : copy;
}

char *
gpf_copy_text(GpfArena *arena, const char *text, size_t length)
{
	char *copy = gpf_alloc(arena, length + 1, 1);

	if (length > 0)
		memcpy(copy, text, length);
	return copy;
}

void
gpf_release(GpfArena *arena, void *items)
{
	if (items == NULL)
		return;
	detach(arena, block_of(items));
	free(block_of(items));
}

void
gpf_arena_free(GpfArena *arena)
{
	Block *block = arena->blocks;

	/* The arena may itself live in one of its blocks. */
	*arena = (GpfArena){0};
	while (block != NULL)
	{
		Block *next = block->next;

		free(block);
		block = next;
	}
}
