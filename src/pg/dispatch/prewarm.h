/*
 * Does in advance what a model's first batch would have to wait for.
 */
#ifndef GPF_PREWARM_H
#define GPF_PREWARM_H

#include "pg/dispatch/queue.h"

/* Readies the model on each route that the settings allow. Returns the one a scan would take. */
GpfRoute gpf_prewarm(GpfModel *model);

#endif
