/*
 * Sends pages through a device, and requires of it what the CPU makes of the same bytes.
 */
#ifndef GPF_PAGE_BATCH_H
#define GPF_PAGE_BATCH_H

#include "device/device.h"

#define GPF_TEST_PAGE_BYTES 8192
#define GPF_MOST_TEST_PAGES 16
#define GPF_MOST_TEST_TUPLES 2048

/* Zeroed, it is empty. */
typedef struct GpfPageBatch
{
	char pages[GPF_MOST_TEST_PAGES][GPF_TEST_PAGE_BYTES];
	GpfTuplePlace places[GPF_MOST_TEST_TUPLES];
	uint32_t n_pages;
	uint32_t n_tuples;
} GpfPageBatch;

/* Fills each page from its end, as the heap does. Returns false if the batch is full. */
bool gpf_add_tuple(GpfPageBatch *batch, const char *tuple, uint32_t length);

/*
 * Scores the batch on an open device, as copies and then in place. Fails the test unless the device
 * declines the tuples that the CPU does, and its sums are the reference's for the CPU's rows.
 * Returns how many are declined.
 */
uint32_t gpf_check_page_batch(const GpfDevice *device, GpfLane *lane, const GpfPageDecoder *decoder,
							  const GpfPageBatch *batch);

#endif
