/*
 * Which version of a model is active. The caller has begun the change and locked the name.
 */
#ifndef GPF_VERSIONS_H
#define GPF_VERSIONS_H

#include "pg/catalog/catalog.h"
#include "pg/catalog/change.h"

/* Makes a version the active one, and records that a rollback should undo this. */
void gpf_make_active(const GpfChange *change, int32 number, const char *action, bool forced);

#endif
