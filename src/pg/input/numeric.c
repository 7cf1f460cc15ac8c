/*
 * Converts numerics of up to 36 decimal digits, such as a float8 that went through jsonb, or the
 * result of a division.
 */
#include "postgres.h"

#include <float.h>

#include "port/pg_bitutils.h"

#include "pg/input/numeric.h"

/* 10,000^9 is below 2^120. */
#define MOST_DIGITS 9

#define MOST_FRACTION_DIGITS 7
#define SQUARE ((uint128) 625 * 625)

/*
 * 625^n is about 2 to this power. The quotient gets about so many bits, of which float8 keeps 53.
 */
#define FIVES_BITS(n) ((n) *65 / 7)
#define QUOTIENT_BITS 59

static double
signed_power_of_two(bool is_negative, int exponent)
{
	uint64 bits = (uint64) is_negative << 63 | (uint64) (DBL_MAX_EXP - 1 + exponent)
												   << (DBL_MANT_DIG - 1);
	double power;

	memcpy(&power, &bits, sizeof(power));
	return power;
}

/*
 * The number is integer / 10,000^n, which is integer / 625^n / 16^n. The first division is done in
 * integers, to more bits than a float8 has, and a remainder sets the lowest bit so that what only
 * looks like a tie rounds up. The second is exact.
 */
double
gpf_long_numeric_to_double(const char *stored, int n_stored_digits)
{
	static const uint128 divisors[MOST_FRACTION_DIGITS + 1] = {1,
															   625,
															   SQUARE,
															   SQUARE * 625,
															   SQUARE * SQUARE,
															   SQUARE * SQUARE * 625,
															   SQUARE * SQUARE * SQUARE,
															   SQUARE * SQUARE * SQUARE * 625};
	int header = (int) gpf_numeric_word(stored, 0);
	int weight =
		((header & GPF_NUMERIC_WEIGHT_MASK) ^ GPF_NUMERIC_WEIGHT_SIGN) - GPF_NUMERIC_WEIGHT_SIGN;
	int n_digits = Max(n_stored_digits, weight + 1);
	int fraction_digits = n_digits - (weight + 1);
	uint128 integer = 0;

	if (n_digits > MOST_DIGITS || fraction_digits > MOST_FRACTION_DIGITS)
		return NAN;
	for (int i = 1; i <= n_digits; i++)
		integer = integer * GPF_NUMERIC_BASE +
				  (i <= n_stored_digits ? (uint64) gpf_numeric_word(stored, i) : 0);
	if (integer == 0)
		return 0;

	uint64 high = (uint64) (integer >> 64);
	int top = high ? 64 + pg_leftmost_one_pos64(high) : pg_leftmost_one_pos64((uint64) integer);
	int shift = QUOTIENT_BITS + FIVES_BITS(fraction_digits) - top;

	/* Bits that are shifted out count as a remainder. */
	uint128 dividend = shift >= 0 ? integer << shift : integer >> -shift;
	uint64 quotient = (uint64) (dividend / divisors[fraction_digits]);
	bool is_inexact = quotient * divisors[fraction_digits] != dividend ||
					  (shift < 0 && dividend << -shift != integer);

	Assert(quotient >> (QUOTIENT_BITS - 2) != 0 && quotient <= PG_INT64_MAX);
	return (double) (int64) (quotient | is_inexact) *
		   signed_power_of_two(header & GPF_NUMERIC_NEGATIVE, -shift - 4 * fraction_digits);
}
