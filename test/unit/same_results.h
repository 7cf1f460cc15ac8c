/*
 * Whether an engine gave the reference's bits.
 */
#ifndef GPF_SAME_RESULTS_H
#define GPF_SAME_RESULTS_H

#include <math.h>
#include <string.h>

#include "forest/work.h"

/* Linear leaves can make NaN out of infinities, and processors differ in which NaN. */
static inline bool
gpf_same_results(GpfWork work, const void *actual, const void *expected, size_t bytes)
{
	if (work == GPF_LEAVES)
		return memcmp(actual, expected, bytes) == 0;
	for (size_t k = 0; k < bytes / sizeof(double); k++)
	{
		double a = ((const double *) actual)[k];
		double b = ((const double *) expected)[k];

		if (isnan(b) ? !isnan(a) : a != b || signbit(a) != signbit(b))
			return false;
	}
	return true;
}

#endif
