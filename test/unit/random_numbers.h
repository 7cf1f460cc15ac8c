/*
 * Random numbers by SplitMix64, so that a seed gives the same test on every machine.
 */
#ifndef GPF_RANDOM_NUMBERS_H
#define GPF_RANDOM_NUMBERS_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

static inline uint64_t
next_random(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
	z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
	return z ^ (z >> 31);
}

static inline uint32_t
below(uint64_t *state, uint64_t limit)
{
	assert(limit > 0);
	return next_random(state) % limit;
}

static inline double
uniform(uint64_t *state)
{
	return (double) (next_random(state) >> 11) * 0x1p-53;
}

static inline bool
chance(uint64_t *state, double share)
{
	return uniform(state) < share;
}

#endif
