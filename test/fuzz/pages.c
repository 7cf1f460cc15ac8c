/*
 * Fuzzes the page decoder. The first byte picks one of the unit tests' random tables, and the rest
 * is a tuple. All that the decoder is given lies in memory of just its size, so ASan sees an
 * overrun.
 */
#include <stdlib.h>

#include "../unit/random_table.h"
#include "decode/tuple.h"
#include "exercise.h"

#ifdef NDEBUG
#error "The decoder's assertions, and those here, are what is being tested."
#endif

static const GpfPageDecoder *
decoder_of(uint8_t seed)
{
	static GpfRandomTable *tables[UINT8_MAX + 1];

	if (tables[seed] == NULL)
		tables[seed] = gpf_random_table(seed);
	return gpf_table_decoder(tables[seed]);
}

static char *
filled(size_t size, int byte)
{
	assert(size > 0);

	char *memory = malloc(size);

	assert(memory != NULL);
	return memset(memory, byte, size);
}

static bool
is_zeros(const char *bytes, size_t size)
{
	return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* The tuple's first bytes, which the decoder ignores, name any place in it as if it were a page. */
static void
decode_any_place(const GpfPageDecoder *decoder, const char *page, uint32_t page_bytes)
{
	GpfTuplePlace place;

	if (page_bytes < sizeof(place))
		return;
	memcpy(&place, page, sizeof(place));

	char *row = filled(decoder->row_bytes, 1);

	if (gpf_decode_in_page(decoder, page, page_bytes, place, row))
		assert((uint32_t) place.offset + place.length <= page_bytes);
	else
		assert(is_zeros(row, decoder->row_bytes));
	free(row);
}

static void
decode(const GpfPageDecoder *decoder, const uint8_t *bytes, uint16_t length)
{
	GpfTuplePlace place = {0, 0, length};
	char *tuple = memcpy(filled(length, 0), bytes, length);
	char *row = filled(decoder->row_bytes, 1);
	char *again = filled(decoder->row_bytes, 2);
	bool is_decoded = gpf_decode_in_page(decoder, tuple, length, place, row);
	bool is_decoded_again = gpf_decode_in_page(decoder, tuple, length, place, again);

	/* The rows began differently, so they agree only if every byte was written. */
	assert(is_decoded == is_decoded_again && memcmp(row, again, decoder->row_bytes) == 0);
	assert(is_decoded || is_zeros(row, decoder->row_bytes));
	decode_any_place(decoder, tuple, length);
	free(again);
	free(row);
	free(tuple);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2 || size > UINT16_MAX)
		return 0;

	size_t sum = 0;

	decode(decoder_of(data[0]), data + 1, size - 1);

	/* Overruns are likeliest where a tuple ends within a value, so each input is also cut short. */
	for (size_t i = 0; i < size; i++)
		sum += data[i];
	decode(decoder_of(data[0]), data + 1, 1 + sum % (size - 1));
	return 0;
}
