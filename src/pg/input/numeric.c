/*
 * Converts numerics of up to 36 decimal digits, such as a float8 that went through jsonb, or the
 * result of a division.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bitutils.h"

#include "pg/input/numeric.h"

/* 10,000^9 is below 2^120. */
#define MOST_DIGITS 9

/* 625^7 is below 2^66, so a dividend of 127 bits leaves a quotient of more than 60. */
#define MOST_FRACTION_DIGITS 7
#define TOP_BIT 126

/*
 * The number is integer / 10,000^n, which is integer / 625^n / 16^n. The first division is done in
 * integers, to more bits than a float8 has, and a remainder sets the lowest bit so that what only
 * looks like a tie rounds up. The second is exact.
 */
bool
gpf_long_numeric_to_double(GpfNumeric numeric, double *number)
{
	int n_digits = Max(numeric.n_digits, numeric.weight + 1);
	int fraction_digits = n_digits - (numeric.weight + 1);
	uint128 integer = 0;
	uint128 divisor = 1;

	if (n_digits > MOST_DIGITS || fraction_digits > MOST_FRACTION_DIGITS)
		return false;
	for (int i = 0; i < n_digits; i++)
		integer = integer * GPF_NUMERIC_BASE + (uint64) gpf_numeric_digit_or_zero(numeric, i);
	if (integer == 0)
		return false;
	for (int i = 0; i < fraction_digits; i++)
		divisor *= GPF_NUMERIC_BASE / 16;

	uint64 high = (uint64) (integer >> 64);
	int shift = TOP_BIT -
				(high ? 64 + pg_leftmost_one_pos64(high) : pg_leftmost_one_pos64((uint64) integer));
	uint128 dividend = integer << shift;
	uint128 quotient = dividend / divisor;
	double magnitude =
		ldexp((double) (quotient | (quotient * divisor != dividend)), -shift - 4 * fraction_digits);

	*number = copysign(magnitude, numeric.is_negative ? -1 : 1);
	return true;
}
