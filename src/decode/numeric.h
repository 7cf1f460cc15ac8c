/*
 * Converts a numeric to the float8 that the server's cast would give, without going through text.
 *
 * A stored numeric is a header with a sign and a weight, followed by digits in base 10,000, most
 * significant first. The first digit counts 10,000^weight. The server keeps this layout private,
 * but cannot change it, because it is on disk.
 */
#ifndef GPF_NUMERIC_H
#define GPF_NUMERIC_H

#include <float.h>
#include <math.h>

#include "decode/numbers.h"

#define GPF_NUMERIC_BASE 10000

/* The bits of the two-byte header that every numeric of ordinary size and scale has. */
#define GPF_NUMERIC_FORM_MASK 0xC000
#define GPF_NUMERIC_SHORT 0x8000
#define GPF_NUMERIC_NEGATIVE 0x2000
#define GPF_NUMERIC_SCALE_SHIFT 7
#define GPF_NUMERIC_WEIGHT_MASK 0x7F
#define GPF_NUMERIC_WEIGHT_SIGN 0x40

/* 10,000^9 is below 2^120. */
#define GPF_NUMERIC_MOST_DIGITS 9

#define GPF_NUMERIC_MOST_FRACTION_DIGITS 7

/* A quotient gets about so many bits, of which float8 keeps 53. */
#define GPF_NUMERIC_QUOTIENT_BITS 59

/* Word 0 is the header, and the digits follow. They need not be aligned. */
GPF_ALSO_FOR_GPU int64_t
gpf_numeric_word(const char *stored, size_t index)
{
	return (int64_t) gpf_load_bytes(stored + index * sizeof(uint16_t), sizeof(uint16_t));
}

/* Of a word that is not 0. */
GPF_ALSO_FOR_GPU int
gpf_top_bit(uint64_t word)
{
#ifdef __CUDA_ARCH__
	return 63 - __clzll(word);
#else
	return 63 - __builtin_clzll(word);
#endif
}

GPF_ALSO_FOR_GPU double
gpf_signed_power_of_two(bool is_negative, int exponent)
{
	uint64_t bits = (uint64_t) is_negative << 63 | (uint64_t) (DBL_MAX_EXP - 1 + exponent)
													   << (DBL_MANT_DIG - 1);
	double power;

	memcpy(&power, &bits, sizeof(power));
	return power;
}

/*
 * For up to nine digits in base 10,000, which hold any 30 decimal digits and at most 36: a float8
 * that went through jsonb, say, or the result of a division. Returns NaN if there are more, or if
 * the number is very small or large.
 *
 * The number is integer / 10,000^n, which is integer / 625^n / 16^n. The first division is done in
 * integers, to more bits than a float8 has, and a remainder sets the lowest bit so that what only
 * looks like a tie rounds up. The second is exact.
 */
static __attribute__((noinline, unused)) GPF_PROCESSORS double
gpf_long_numeric_to_double(const char *stored, int n_stored_digits)
{
	static const uint64_t fives[] = {1, 625, 390625, 244140625, 152587890625};
	int header = (int) gpf_numeric_word(stored, 0);
	int weight =
		((header & GPF_NUMERIC_WEIGHT_MASK) ^ GPF_NUMERIC_WEIGHT_SIGN) - GPF_NUMERIC_WEIGHT_SIGN;
	int n_digits = n_stored_digits > weight ? n_stored_digits : weight + 1;
	int fraction_digits = n_digits - (weight + 1);
	__uint128_t integer = 0;

	if (n_digits > GPF_NUMERIC_MOST_DIGITS || fraction_digits > GPF_NUMERIC_MOST_FRACTION_DIGITS)
		return NAN;
	for (int i = 1; i <= n_digits; i++)
		integer = integer * GPF_NUMERIC_BASE +
				  (i <= n_stored_digits ? (uint64_t) gpf_numeric_word(stored, i) : 0);
	if (integer == 0)
		return 0;

	uint64_t high = (uint64_t) (integer >> 64);
	int top = high ? 64 + gpf_top_bit(high) : gpf_top_bit((uint64_t) integer);
	int shift = GPF_NUMERIC_QUOTIENT_BITS + fraction_digits * 65 / 7 - top; /* 625 is 2^(65/7) */

	/* Bits that are shifted out count as a remainder. */
	__uint128_t dividend = shift >= 0 ? integer << shift : integer >> -shift;
	__uint128_t divisor =
		(__uint128_t) fives[fraction_digits / 2] * fives[(fraction_digits + 1) / 2];
	uint64_t quotient = (uint64_t) (dividend / divisor);
	bool is_inexact =
		quotient * divisor != dividend || (shift < 0 && dividend << -shift != integer);

	assert(quotient >> (GPF_NUMERIC_QUOTIENT_BITS - 2) != 0 && quotient <= INT64_MAX);
	return (double) (int64_t) (quotient | is_inexact) *
		   gpf_signed_power_of_two(header & GPF_NUMERIC_NEGATIVE, -shift - 4 * fraction_digits);
}

/* For what follows the length word. Returns false for what only the server can convert, as NaN. */
GPF_ALSO_FOR_GPU bool
gpf_numeric_to_double(const char *stored, size_t length, double *number)
{
	/*
	 * Up to three digits are read as the first and the last two, since a loop would branch on a
	 * length that varies unpredictably. These weights, by length, count each digit once.
	 */
	static const int64_t last_but_one[] = {0, 0, GPF_NUMERIC_BASE};
	static const int64_t last[] = {0, GPF_NUMERIC_BASE, 1};
	static const double divisors[2][8] = {{1, 1e4, 1e8, 1e12, 1e16, 1e20},
										  {-1, -1e4, -1e8, -1e12, -1e16, -1e20}};

	assert(length >= sizeof(uint16_t));

	size_t header = gpf_numeric_word(stored, 0);
	size_t more_digits = length / sizeof(uint16_t) - 2;				 /* than one */
	size_t fraction_digits = (2 - header) & GPF_NUMERIC_WEIGHT_MASK; /* among the first three */

	if (GPF_UNLIKELY((header & GPF_NUMERIC_FORM_MASK) != GPF_NUMERIC_SHORT))
		return false;
	if (GPF_UNLIKELY(more_digits > 2 || fraction_digits > 5))
	{
		*number = gpf_long_numeric_to_double(stored, (int) more_digits + 1);
		return *number == *number;
	}

	/* Both operands are exact in float8, so the quotient is correctly rounded. */
	int64_t integer = gpf_numeric_word(stored, 1) * (GPF_NUMERIC_BASE * GPF_NUMERIC_BASE) +
					  gpf_numeric_word(stored, more_digits) * last_but_one[more_digits] +
					  gpf_numeric_word(stored, more_digits + 1) * last[more_digits];

	*number = (double) integer / divisors[(header & GPF_NUMERIC_NEGATIVE) != 0][fraction_digits];
	return true;
}

#endif
