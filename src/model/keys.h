/*
 * The keys of a model's tables (derived.h): how they are mixed, indexed and found.
 */
#ifndef GPF_KEYS_H
#define GPF_KEYS_H

#include "model/derived.h"

/*
 * Each part makes a key into GPF_KEY_MULTIPLIER * (key + GPF_KEY_MULTIPLIER * value), starting from
 * 0. So a key is the sum of its parts' values, each times a power of the multiplier.
 */
#define GPF_KEY_MULTIPLIER UINT64_C(0x4906ba494954cb65)

#define GPF_KEYS_AT_ONCE 256

/* Fills in every table's weights, and its directory or its grid. May jump. */
void gpf_index_keys(const GpfInputs *inputs, GpfArena *arena);

/* Replaces each key by its position, or by n_keys. The table must have no grid. */
void gpf_find_keys(const GpfTable *table, uint64_t *keys, size_t count);

/*
 * Whether a key has this hash in each of its hashed parts, with any answers to the tests in the
 * others. It tries them all, so the table must have few parts.
 */
bool gpf_table_has_hash(const GpfTable *table, uint32_t hash);

#endif
