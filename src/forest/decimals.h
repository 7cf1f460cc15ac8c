/*
 * A driver hands a real column to training as the decimal that it prints, 0.3, while scoring widens
 * it to 0.30000001. Those two reach different leaves of a float64 model that has a split between
 * them, as one trained on such decimals usually does. Its features get GPF_SPLITS_DECIMALS.
 */
#ifndef GPF_DECIMALS_H
#define GPF_DECIMALS_H

#include "forest/forest.h"

/* Whether x <= threshold tells the nearest decimal that a real can hold from that real. */
bool gpf_splits_decimal(double threshold);

/* Gives the rule to each feature with a threshold that does, and lies on the decimal. */
void gpf_note_decimal_splits(GpfForest *forest);

#endif
