/*
 * Numbers to and from text: correctly rounded, and the same in every locale.
 */
#ifndef GPF_NUMBER_H
#define GPF_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Each takes all of the text or returns false. They accept inf, infinity and nan in any case,
 * and round what is out of range to zero or infinity.
 */
bool gpf_parse_double(const char *text, size_t length, double *value);
bool gpf_parse_float(const char *text, size_t length, float *value);

/* Accepts any spelling of a whole number, such as 3.0 or 3E0. */
bool gpf_parse_int(const char *text, size_t length, int64_t *value);

/* Whether a double is a whole number that an int64_t holds. */
bool gpf_whole_number(double number, int64_t *value);

#define GPF_NUMBER_BYTES 32

/* A whole number in full; any other as PostgreSQL prints a float8. */
void gpf_format_number(double value, char text[GPF_NUMBER_BYTES]);

#ifdef __cplusplus
}
#endif

#endif
