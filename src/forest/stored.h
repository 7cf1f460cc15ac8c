/*
 * The stored encoding of a Forest: versioned, little-endian, and the same bytes for the same
 * forest. The head comes first and can be decoded alone. Decoding trusts nothing, since one bad
 * index on a GPU would cost the process its context.
 */
#ifndef GPF_STORED_H
#define GPF_STORED_H

#include "forest/forest.h"
#include "model/encoding.h"

typedef struct GpfStored
{
	uint8_t *bytes; /* from malloc() */
	size_t size;
	size_t head_size; /* how many of the bytes gpf_decode_head() needs */
} GpfStored;

bool gpf_encode_forest(const GpfForest *forest, GpfStored *stored, GpfError *error);

/* Copies what it keeps. */
GpfHead *gpf_decode_head(const uint8_t *bytes, size_t size, GpfError *error);

/*
 * Takes over `bytes`, which are from malloc(), even if it fails. The forest's large arrays point
 * into them.
 */
GpfForest *gpf_decode_forest(uint8_t *bytes, size_t size, GpfError *error);

#endif
