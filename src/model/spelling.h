/*
 * Categories that training saw spelled otherwise than SQL prints them: a char(n) with its padding,
 * the integer 2 as "2.0", true as "True". For a feature with GPF_ANY_SPELLING, a value is given the
 * first of its spellings that the model knows. Models stored without that rule keep their scores.
 */
#ifndef GPF_SPELLING_H
#define GPF_SPELLING_H

#include "model/inputs.h"

/* Gives the rule to each feature that could have such a category. */
void gpf_allow_spellings(GpfInputs *inputs);

/*
 * Whether the model has seen a name for a feature that it hashes. It cannot tell if it has the
 * feature only in combination with other categories, and then says no.
 */
bool gpf_knows_hash(const GpfInputs *inputs, uint32_t feature, uint32_t hash);

#endif
