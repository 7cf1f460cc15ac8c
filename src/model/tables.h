/*
 * Finds rows' keys in a model's tables (derived.h).
 */
#ifndef GPF_TABLES_H
#define GPF_TABLES_H

#include "model/derived.h"

/* Fills in a table's directory. May jump. */
void gpf_index_table(GpfTable *table, GpfArena *arena);

/* Writes the columns of every table. The arguments are as for gpf_derive_columns(). */
void gpf_look_up_tables(const GpfInputs *inputs, const double *features, uint32_t count,
						GpfRowType type, void *rows);

/*
 * Whether a key has this hash in each of its hashed parts, with any answers to the tests in the
 * others. It tries them all, so the table must have few parts.
 */
bool gpf_table_has_hash(const GpfTable *table, uint32_t hash);

#endif
