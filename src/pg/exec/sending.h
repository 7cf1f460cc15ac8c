/*
 * gpuforest.send: whether a GPU is sent rows that the backend has decoded, or a table's pages.
 *
 * Either way the backend sets the pace, so what is compared is its own time for a row. That depends
 * on how many rows each page yields and on how many tuples the GPU declines, which are observed as
 * the scan goes, and the choice is made again for each row buffer.
 */
#ifndef GPF_SENDING_H
#define GPF_SENDING_H

#include "pg/input/decoder.h"

typedef enum GpfSent
{
	GPF_SENT_AS_ROWS,
	GPF_SENT_AS_COPIES, /* of pages */
	GPF_SENT_IN_PLACE
} GpfSent;

typedef struct GpfSending
{
	double decoding_ns; /* for a row in the backend, once its page is in the cache */
	bool has_filter;	/* which brings each page into the cache anyway */
	bool rereads_rows;	/* for columns that are returned with every score */

	double pages_per_row;
	double declined_share;
} GpfSending;

typedef struct GpfSendingChoice
{
	GpfSent sent;
	double saving_ns; /* for each row, beside sending rows */
} GpfSendingChoice;

void gpf_define_send_setting(void);

/* Whether the setting rules pages out, and whether it asks for them at any cost. */
bool gpf_sends_only_rows(void);
bool gpf_insists_on_pages(void);

/* For a decoder whose features lie in a table's first n_attributes. */
double gpf_decoding_ns(const GpfDecoder *decoder, int n_attributes);

/* After a row buffer has been filled either way, and after one of pages has been scored. */
void gpf_observe_pages(GpfSending *sending, uint32 n_pages, uint32 n_rows);
void gpf_observe_declined(GpfSending *sending, uint32 n_declined, uint32 n_rows);

/* `pages` is how pages would be sent, and kernel_ns what a row then takes on the GPU. */
GpfSendingChoice gpf_choose_sending(const GpfSending *sending, GpfSent pages, bool through_worker,
									double kernel_ns);

#endif
