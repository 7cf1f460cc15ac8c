/*
 * Compares doubles. cmocka's own assertion rounds them to float first.
 */
#ifndef GPF_TEST_NEAR_H
#define GPF_TEST_NEAR_H

#include <math.h>

#define assert_near(got, expected) assert_true(fabs((got) - (expected)) <= 1e-12)

#endif
