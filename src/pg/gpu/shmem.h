/*
 * Small structures in the server's main shared memory. A library that is not preloaded can reserve
 * none, so they come out of the 100 kB or so that the server always adds to what it needs.
 */
#ifndef GPF_SHMEM_H
#define GPF_SHMEM_H

/*
 * Finds the structure of this name, or creates it: zeroed, then passed to `initialize` unless that
 * is NULL. Returns NULL if there is no room.
 */
void *gpf_shmem_struct(const char *name, size_t size, void (*initialize)(void *memory));

#endif
