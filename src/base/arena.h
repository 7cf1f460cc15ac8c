/*
 * Memory that is freed all at once. Allocation never returns NULL: it calls gpf_fail().
 */
#ifndef GPF_ARENA_H
#define GPF_ARENA_H

#include <stddef.h>

/* A zeroed arena is empty and ready. An arena may be moved by assignment. */
typedef struct GpfArena
{
	struct GpfArenaBlock *blocks;
	size_t bytes; /* held now */
} GpfArena;

/* Zeroed room for count items, aligned for any scalar type. */
void *gpf_alloc(GpfArena *arena, size_t count, size_t size);

/*
 * Makes an array hold at least `needed` items, doubling it as it goes, and returns its address.
 * The array starts as NULL with a capacity of 0. New items are not zeroed.
 */
void *gpf_grow(GpfArena *arena, void *items, size_t *capacity, size_t needed, size_t size);

/* Moves an array, which may be NULL, to room for exactly count items. New items are not zeroed. */
void *gpf_resize(GpfArena *arena, void *items, size_t count, size_t size);

/* Frees one allocation ahead of the rest. Accepts NULL. */
void gpf_release(GpfArena *arena, void *items);

/* `items` may be NULL if there are none. */
void *gpf_copy_items(GpfArena *arena, const void *items, size_t count, size_t size);

/* A terminated copy of `length` bytes. */
char *gpf_copy_text(GpfArena *arena, const char *text, size_t length);

/* Frees everything, and leaves the arena ready for use. */
void gpf_arena_free(GpfArena *arena);

#define GPF_NEW(arena, type, count) ((type *) gpf_alloc(arena, count, sizeof(type)))

#endif
