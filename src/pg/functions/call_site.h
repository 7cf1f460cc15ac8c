/*
 * What one call in a query remembers from row to row: a pointer for each model name that it meets.
 */
#ifndef GPF_CALL_SITE_H
#define GPF_CALL_SITE_H

#include "fmgr.h"

#include "pg/functions/model_map.h"

/*
 * The call's map, which is emptied, and its context reset, whenever a name might have come to mean
 * another model or the right to use one might have changed.
 */
GpfModelMap *gpf_call_site_models(FmgrInfo *flinfo);

void gpf_call_site_init(void);

#endif
