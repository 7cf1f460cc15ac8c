/*
 * A batch that is sent as heap pages, from which the device decodes its rows.
 *
 * Its input is one block of memory: a page decoder, the place of each tuple, and then the pages,
 * either as copies or as the addresses at which the device is to read them.
 */
#ifndef GPF_PAGES_H
#define GPF_PAGES_H

#include "decode/page_decoder.h"

/* Of pages, whether copied or in place, and of their size. */
#define GPF_PAGE_ALIGNMENT 64

typedef struct GpfTuplePlace
{
	uint32_t page; /* its position in the batch */
	uint16_t offset;
	uint16_t length;
} GpfTuplePlace;

typedef struct GpfPageLayout
{
	uint32_t n_pages; /* 0 for a batch of rows */
	uint32_t page_bytes;
	uint32_t places_at;
	uint32_t pages_at;
	bool in_place;
} GpfPageLayout;

typedef struct GpfPages
{
	const char *input;
	GpfPageLayout layout;
	uint32_t n_tuples;
	uint8_t *declined; /* gets 1 for each tuple whose results mean nothing, and 0 for the others */
} GpfPages;

static inline GpfPageLayout
gpf_lay_out_pages(const GpfPageDecoder *decoder, uint32_t n_tuples, uint32_t n_pages,
				  uint32_t page_bytes, bool in_place)
{
	uint32_t places_end = decoder->bytes + n_tuples * (uint32_t) sizeof(GpfTuplePlace);
	GpfPageLayout layout = {n_pages, page_bytes, decoder->bytes,
							places_end + -places_end % GPF_PAGE_ALIGNMENT, in_place};

	return layout;
}

static inline size_t
gpf_page_input_bytes(const GpfPageLayout *layout)
{
	size_t each = layout->in_place ? sizeof(const char *) : layout->page_bytes;

	return layout->pages_at + layout->n_pages * each;
}

GPF_ALSO_FOR_GPU GpfTuplePlace
gpf_tuple_place(const char *input, const GpfPageLayout *layout, uint32_t tuple)
{
	return ((const GpfTuplePlace *) (input + layout->places_at))[tuple];
}

GPF_ALSO_FOR_GPU const char *
gpf_page_address(const char *input, const GpfPageLayout *layout, uint32_t page)
{
	const char *pages = input + layout->pages_at;

	assert(page < layout->n_pages);
	return layout->in_place ? ((const char *const *) pages)[page]
							: pages + (size_t) page * layout->page_bytes;
}

#endif
