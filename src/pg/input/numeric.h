/*
 * Converts a numeric to the float8 that the server's cast would give, without going through text.
 *
 * A stored numeric is a header with a sign and a weight, followed by digits in base 10,000, most
 * significant first. The first digit counts 10,000^weight. The server keeps this layout private,
 * but cannot change it, because it is on disk.
 */
#ifndef GPF_NUMERIC_H
#define GPF_NUMERIC_H

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#define GPF_NUMERIC_BASE 10000

/* The bits of the two-byte header that every numeric of ordinary size and scale has. */
#define GPF_NUMERIC_FORM_MASK 0xC000
#define GPF_NUMERIC_SHORT 0x8000
#define GPF_NUMERIC_NEGATIVE 0x2000
#define GPF_NUMERIC_SCALE_SHIFT 7
#define GPF_NUMERIC_WEIGHT_MASK 0x7F
#define GPF_NUMERIC_WEIGHT_SIGN 0x40

/* A numeric with that header. Its digits need not be aligned. */
typedef struct GpfNumeric
{
	const char *digits;
	int n_digits;
	int weight;
	bool is_negative;
} GpfNumeric;

/* For up to nine digits. Returns false if there are more, or if the number is very small or large.
 */
bool gpf_long_numeric_to_double(GpfNumeric numeric, double *number);

static inline int64
gpf_numeric_digit(const char *digits, ptrdiff_t index)
{
	int16 digit;

	memcpy(&digit, digits + index * (ptrdiff_t) sizeof(digit), sizeof(digit));
	return digit;
}

/* The digit at an index, or 0 past the last. It has no branch, since lengths vary unpredictably. */
static inline int64
gpf_numeric_digit_or_zero(GpfNumeric numeric, int index)
{
	/* With no digits at all this reads the header. */
	return gpf_numeric_digit(numeric.digits, Min(index, numeric.n_digits - 1)) &
		   -(int64) (index < numeric.n_digits);
}

/* Returns false for what only the server can convert, such as NaN or a compressed value. */
static pg_attribute_always_inline bool
gpf_numeric_to_double(const char *varlena, double *number)
{
	static const double divisors[2][6] = {{1, 1e4, 1e8, 1e12, 1e16, 1e20},
										  {-1, -1e4, -1e8, -1e12, -1e16, -1e20}};
	uint16 header;

	if (unlikely(VARATT_IS_EXTERNAL(varlena) || VARATT_IS_COMPRESSED(varlena)))
		return false;
	memcpy(&header, VARDATA_ANY(varlena), sizeof(header));
	if (unlikely((header & GPF_NUMERIC_FORM_MASK) != GPF_NUMERIC_SHORT))
		return false;

	GpfNumeric numeric = {.digits = VARDATA_ANY(varlena) + sizeof(header),
						  .n_digits = (int) (VARSIZE_ANY_EXHDR(varlena) / sizeof(int16)) - 1,
						  .weight = ((header & GPF_NUMERIC_WEIGHT_MASK) ^ GPF_NUMERIC_WEIGHT_SIGN) -
									GPF_NUMERIC_WEIGHT_SIGN,
						  .is_negative = header & GPF_NUMERIC_NEGATIVE};
	unsigned fraction_digits = 2 - numeric.weight; /* among the first three */

	if (numeric.n_digits > 3 || fraction_digits >= lengthof(divisors[0]))
		return gpf_long_numeric_to_double(numeric, number);

	/* Both operands are exact in float8, so the quotient is correctly rounded. */
	int64 integer = gpf_numeric_digit_or_zero(numeric, 0) * GPF_NUMERIC_BASE * GPF_NUMERIC_BASE +
					gpf_numeric_digit_or_zero(numeric, 1) * GPF_NUMERIC_BASE +
					gpf_numeric_digit_or_zero(numeric, 2);

	*number = (double) integer / divisors[numeric.is_negative][fraction_digits];
	return true;
}

#endif
