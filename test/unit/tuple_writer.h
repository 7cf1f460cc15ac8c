/*
 * Writes heap tuples, arrays, vectors and numerics as PostgreSQL stores them. It shares no constant
 * with the decoder, so that a mistake in one does not hide the same mistake in the other.
 */
#ifndef GPF_TUPLE_WRITER_H
#define GPF_TUPLE_WRITER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GPF_MOST_TUPLE_BYTES 4096

/* A row of pg_type. */
typedef struct GpfSqlType
{
	uint32_t oid;
	int16_t length; /* -1 for a varlena */
	uint8_t alignment;
} GpfSqlType;

typedef enum GpfStorage
{
	GPF_STORED_NULL,
	GPF_STORED_PACKED, /* In a tuple, a small varlena gets a length word of one byte. */
	GPF_STORED_PLAIN,  /* A length word has four bytes. */
	GPF_STORED_COMPRESSED,
	GPF_STORED_TOASTED
} GpfStorage;

typedef struct GpfDatum
{
	GpfSqlType type;
	GpfStorage storage;
	uint32_t length;
	char bytes[GPF_MOST_TUPLE_BYTES / 2]; /* what follows any length word or tag */
} GpfDatum;

/* These four set a datum's bytes and length, and leave its type and storage. */
void gpf_write_bytes(GpfDatum *datum, const void *bytes, size_t length);
void gpf_write_vector(GpfDatum *datum, const GpfDatum *elements, uint32_t count);

/* With no dimensions it is empty. Any after the first have a length of 1. */
void gpf_write_array(GpfDatum *datum, const GpfDatum *elements, uint32_t count,
					 uint32_t n_dimensions);

/* For "NaN", "Infinity", or digits with an optional minus sign and point. */
void gpf_write_numeric(GpfDatum *datum, const char *text);

/* Returns its length. The fields that say who can see it are zeros. */
uint32_t gpf_write_tuple(char tuple[GPF_MOST_TUPLE_BYTES], const GpfDatum *values, uint32_t count);

#endif
