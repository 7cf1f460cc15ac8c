/*
 * A new version inherits no load option from the active one, which is easy to forget.
 */
#ifndef GPF_LOST_OPTIONS_H
#define GPF_LOST_OPTIONS_H

#include "forest/stored.h"
#include "pg/catalog/catalog.h"
#include "pg/catalog/change.h"
#include "pg/catalog/options.h"

/* A file, the options that it is being loaded with, and the forest that came of them. */
typedef struct GpfNewVersion
{
	const char *file;
	int file_size;
	GpfLoadOptions options;
	GpfStored stored;
} GpfNewVersion;

/*
 * Warns of each option that the active version was loaded with and the new one is not, if it would
 * have changed the new one. The caller has begun the change.
 */
void gpf_warn_of_lost_options(const GpfChange *change, const GpfVersion *active,
							  const GpfNewVersion *next);

#endif
