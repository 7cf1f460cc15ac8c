/*
 * Seeded random tables, each with a model's inputs and the page decoder for the two, and tuples
 * that come with what the decoder should make of them.
 */
#ifndef GPF_RANDOM_TABLE_H
#define GPF_RANDOM_TABLE_H

#include "decode/page_decoder.h"
#include "tuple_writer.h"

#define GPF_MOST_TABLE_FEATURES 12
#define GPF_MOST_TABLE_COLUMNS (GPF_MOST_TABLE_FEATURES + 6)

typedef struct GpfRandomTable GpfRandomTable;

/* Whether a tuple is to be decoded, or else one reason to decline it. */
typedef enum GpfVerdict
{
	GPF_DECODED,
	GPF_IS_COMPRESSED,
	GPF_IS_TOASTED,
	GPF_LACKS_DEFAULT,
	GPF_UNKNOWN_CATEGORY,
	GPF_UNUSUAL_NUMERIC,
	GPF_BEYOND_LIMITS,
	GPF_MISSING_IS_REFUSED,
	GPF_NULL_ARRAY,
	GPF_WRONG_SHAPE,
	GPF_N_VERDICTS
} GpfVerdict;

typedef struct GpfRandomTuple
{
	GpfVerdict verdict;
	double features[GPF_MOST_TABLE_FEATURES]; /* for gpf_encode_row(), if it is to be decoded */
	uint32_t length;
	char bytes[GPF_MOST_TUPLE_BYTES];
} GpfRandomTuple;

/* Consecutive seeds go through the forms of features, and the types of an array's elements. */
GpfRandomTable *gpf_random_table(uint64_t seed);
void gpf_free_random_table(GpfRandomTable *table);

const GpfInputs *gpf_table_inputs(const GpfRandomTable *table);
const GpfPageDecoder *gpf_table_decoder(const GpfRandomTable *table);

/* The table's next tuple. */
void gpf_random_tuple(GpfRandomTable *table, GpfRandomTuple *tuple);

/*
 * A numeric that must be decoded: up to nine groups of four digits, of which up to seven follow the
 * point. Many lie on or beside the midpoint of two float8 values.
 */
#define GPF_NUMERIC_TEXT_BYTES 80
void gpf_random_numeric(uint64_t *state, char text[GPF_NUMERIC_TEXT_BYTES]);

/* In memory of just its size, from calloc(). */
GpfPageDecoder *gpf_new_page_decoder(const GpfPageSource *source);

#endif
