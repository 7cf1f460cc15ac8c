/*
 * Finds a category under any of the names that training may have had for an SQL value.
 */
#ifndef GPF_SPELLINGS_H
#define GPF_SPELLINGS_H

#include "model/spelling.h"
#include "pg/input/value.h"

#define GPF_UNKNOWN_CODE (-1)

/* For a feature with names, and a value that is not null. */
int64 gpf_find_category(const GpfFeature *feature, const GpfValue *value);

/*
 * Hashes the spelling that the model has seen, or else the usual one. Returns false if the value
 * has no UTF-8 form.
 */
bool gpf_hash_category(const GpfInputs *inputs, uint32 feature, const GpfValue *value,
					   uint32 *hash);

#endif
