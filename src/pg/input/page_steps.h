/*
 * Makes a page decoder (decode/page_decoder.h) of a decoder's own steps, for a GPU to run.
 */
#ifndef GPF_PAGE_STEPS_H
#define GPF_PAGE_STEPS_H

#include "decode/page_decoder.h"
#include "pg/input/decoder.h"

typedef struct GpfPageSteps GpfPageSteps;

/*
 * For a decoder whose field f is attribute attributes[f] of a table, from 1, or 0 for none. Returns
 * NULL if its features cannot be decoded from pages. Allocates in the current memory context.
 */
GpfPageSteps *gpf_page_steps_create(const GpfDecoder *decoder, TupleDesc table,
									const int *attributes);

/*
 * A page decoder with the categories that the decoder has met so far, which is good until the next
 * call. NULL once it would be larger than most_bytes.
 */
const GpfPageDecoder *gpf_page_decoder(GpfPageSteps *steps, size_t most_bytes);

#endif
