/*
 * Finds rows' values in a model's tables (derived.h).
 */
#ifndef GPF_TABLES_H
#define GPF_TABLES_H

#include "model/derived.h"

/* Writes the columns of every table. The arguments are as for gpf_derive_columns(). */
void gpf_look_up_tables(const GpfInputs *inputs, const double *features, uint32_t count,
						GpfRowType type, void *rows);

#endif
