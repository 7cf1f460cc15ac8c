/*
 * Grants on one model.
 */
#ifndef GPF_GRANTS_H
#define GPF_GRANTS_H

#include "pg/catalog/change.h"

/* Ends every grant on the model. The caller has begun the change and locked the name. */
void gpf_drop_grants(const GpfChange *change);

#endif
