/*
 * Converts a numeric to the float8 that the server's cast would give, without going through text.
 *
 * A stored numeric is a header with a sign and a weight, followed by digits in base 10,000, most
 * significant first. The first digit counts 10,000^weight. The server keeps this layout private,
 * but cannot change it, because it is on disk.
 */
#ifndef GPF_NUMERIC_H
#define GPF_NUMERIC_H

#include <math.h>

#include "pg/input/varlena.h"

#define GPF_NUMERIC_BASE 10000

/* The bits of the two-byte header that every numeric of ordinary size and scale has. */
#define GPF_NUMERIC_FORM_MASK 0xC000
#define GPF_NUMERIC_SHORT 0x8000
#define GPF_NUMERIC_NEGATIVE 0x2000
#define GPF_NUMERIC_SCALE_SHIFT 7
#define GPF_NUMERIC_WEIGHT_MASK 0x7F
#define GPF_NUMERIC_WEIGHT_SIGN 0x40

/*
 * For one with that header, and up to nine digits. Returns NaN if there are more, or if the number
 * is very small or large.
 */
double gpf_long_numeric_to_double(const char *stored, int n_stored_digits);

/* Word 0 is the header, and the digits follow. They need not be aligned. */
static inline int64
gpf_numeric_word(const char *stored, size_t index)
{
	uint16 word;

	memcpy(&word, stored + index * sizeof(word), sizeof(word));
	return word;
}

/* Returns false for what only the server can convert, such as NaN or a compressed value. */
static pg_attribute_always_inline bool
gpf_numeric_to_double(const char *varlena, double *number)
{
	/*
	 * Up to three digits are read as the first and the last two, since a loop would branch on a
	 * length that varies unpredictably. These weights, by length, count each digit once.
	 */
	static const int64 last_but_one[] = {0, 0, GPF_NUMERIC_BASE};
	static const int64 last[] = {0, GPF_NUMERIC_BASE, 1};
	static const double divisors[2][8] = {{1, 1e4, 1e8, 1e12, 1e16, 1e20},
										  {-1, -1e4, -1e8, -1e12, -1e16, -1e20}};
	const char *stored;
	size_t length;

	if (!gpf_varlena_in_place(varlena, &stored, &length))
		return false;

	size_t header = gpf_numeric_word(stored, 0);
	size_t more_digits = length / sizeof(uint16) - 2;				 /* than one */
	size_t fraction_digits = (2 - header) & GPF_NUMERIC_WEIGHT_MASK; /* among the first three */

	if (unlikely((header & GPF_NUMERIC_FORM_MASK) != GPF_NUMERIC_SHORT))
		return false;
	if (unlikely(more_digits > 2 || fraction_digits > 5))
	{
		*number = gpf_long_numeric_to_double(stored, (int) more_digits + 1);
		return !isnan(*number);
	}

	/* Both operands are exact in float8, so the quotient is correctly rounded. */
	int64 integer = gpf_numeric_word(stored, 1) * (GPF_NUMERIC_BASE * GPF_NUMERIC_BASE) +
					gpf_numeric_word(stored, more_digits) * last_but_one[more_digits] +
					gpf_numeric_word(stored, more_digits + 1) * last[more_digits];

	*number = (double) integer / divisors[(header & GPF_NUMERIC_NEGATIVE) != 0][fraction_digits];
	return true;
}

#endif
