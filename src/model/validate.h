/*
 * The one proof that a head is what head.h says it is. Whatever builds or decodes one runs it, so
 * the code for inputs and outputs checks nothing.
 */
#ifndef GPF_MODEL_VALIDATE_H
#define GPF_MODEL_VALIDATE_H

#include "model/head.h"
#include "model/steps.h"

/*
 * Returns NULL if all is well, or else what is wrong, as a clause. It relies only on each array
 * being as long as its count.
 */
const char *gpf_head_fault(const GpfHead *head);

/* Parts of it. A step is checked against the numbers that the steps before it have made. */
const char *gpf_outputs_fault(const GpfOutputs *outputs);
const char *gpf_step_fault(const GpfSteps *steps, const GpfStep *step, uint32_t n_numbers);

/* Whether each text is there, and is UTF-8. */
bool gpf_are_utf8(const char *const *texts, uint32_t count);

#endif
