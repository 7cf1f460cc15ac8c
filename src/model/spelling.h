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

typedef enum GpfSighting
{
	GPF_SEEN,
	GPF_NEVER_SEEN,
	GPF_PERHAPS_SEEN /* the model keeps no whole list, or has one only of combinations */
} GpfSighting;

/* Whether training saw a name, for a feature that the model hashes. */
GpfSighting gpf_hash_sighting(const GpfInputs *inputs, uint32_t feature, uint32_t hash);

#endif
