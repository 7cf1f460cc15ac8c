/*
 * The one proof that a head is what head.h says it is. Whatever builds or decodes one runs it, so
 * the code for inputs and outputs checks nothing.
 */
#ifndef GPF_MODEL_VALIDATE_H
#define GPF_MODEL_VALIDATE_H

#include "model/head.h"

/*
 * Returns NULL if all is well, or else what is wrong, as a clause. It relies only on each array
 * being as long as its count.
 */
const char *gpf_head_fault(const GpfHead *head);

#endif
