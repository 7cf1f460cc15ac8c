/*
 * Whether one version of a model can take another's place without changing what queries mean.
 */
#ifndef GPF_COMPATIBLE_H
#define GPF_COMPATIBLE_H

#include "forest/forest.h"
#include "pg/catalog/catalog.h"

/* Decodes a head that lasts as long as the current memory context. */
const GpfHead *gpf_temporary_head(const uint8 *bytes, size_t size);

const GpfHead *gpf_version_head(const GpfVersion *version);

/* Raises an error if features, task or classes differ. Warns if category codes do. */
void gpf_check_compatible(const GpfVersion *active, const GpfHead *next);

#endif
