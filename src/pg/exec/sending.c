/*
 * The costs of rows and of pages, in nanoseconds of the backend's time. Only their ratios matter.
 * They are fitted to what `make bench-pages` measures on the GPU host of docs/performance.md.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "pg/dispatch/workload.h"
#include "pg/exec/sending.h"

/* What a row costs either way, in the link and on the way back, and a page in the heap. */
#define ROW_NS 25
#define HEAP_PAGE_NS 1100

/* Decoding in the backend. */
#define DECODED_ROW_NS 8
#define ATTRIBUTE_NS 1
#define NUMBER_NS 1.5
#define ELEMENT_NS 0.3
#define NUMERIC_OR_NAME_NS 7
#define FETCHED_PAGE_NS 400 /* from memory into the cache */

/* Sending pages. Those that go through the worker are copied a second time. */
#define PINNED_PAGE_NS 250
#define COPIED_PAGE_NS 1300
#define RECOPIED_PAGE_NS 1200
#define REREAD_ROW_NS 15

/*
 * On the bus to the GPU, which all the processes of a parallel scan share. Copies count for more,
 * since they share the bandwidth of the host's memory too.
 */
#define CARRIED_PAGE_NS 330
#define CARRIED_COPY_NS 500

/* Pages hold more memory, or pins, so they must be clearly better. */
#define LEAST_GAIN 1.5

/* Nothing is declined while rows are sent. So the share fades, until pages get another try. */
#define FADING 0.98

typedef enum Send
{
	SEND_AUTO,
	SEND_ROWS,
	SEND_PAGES
} Send;

static int setting = SEND_AUTO;

void
gpf_define_send_setting(void)
{
	static const struct config_enum_entry names[] = {
		{"auto", SEND_AUTO, false},
		{"rows", SEND_ROWS, false},
		{"pages", SEND_PAGES, false},
		{NULL, 0, false},
	};

	DefineCustomEnumVariable(
		"gpuforest.send", "Chooses whether a GPU is sent decoded rows or a table's pages.",
		"auto takes whichever is faster. What cannot be sent as pages is always sent as rows.",
		&setting, SEND_AUTO, names, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}

bool
gpf_sends_only_rows(void)
{
	return setting == SEND_ROWS;
}

bool
gpf_insists_on_pages(void)
{
	return setting == SEND_PAGES;
}

double
gpf_decoding_ns(const GpfDecoder *decoder, int n_attributes)
{
	double number_ns = decoder->form == GPF_FORM_FIELDS ? NUMBER_NS : ELEMENT_NS;
	double ns = DECODED_ROW_NS + n_attributes * ATTRIBUTE_NS;

	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
	{
		const GpfDecoderStep *step = &decoder->steps[i];

		ns += step->takes_names || step->type.kind == GPF_TYPE_NUMERIC ? NUMERIC_OR_NAME_NS
																	   : number_ns;
	}
	return decoder->writes_columns ? ns : ns + decoder->head->inputs.n_columns * NUMBER_NS;
}

void
gpf_observe_pages(GpfSending *sending, uint32 n_pages, uint32 n_rows)
{
	Assert(n_rows > 0);
	sending->pages_per_row = (double) Max(n_pages, 1) / n_rows;
	sending->declined_share *= FADING;
}

void
gpf_observe_declined(GpfSending *sending, uint32 n_declined, uint32 n_rows)
{
	sending->declined_share = (double) n_declined / n_rows;
}

GpfSendingChoice
gpf_choose_sending(const GpfSending *sending, GpfSent pages, bool through_worker, double kernel_ns)
{
	double page_ns = pages == GPF_SENT_IN_PLACE
						 ? PINNED_PAGE_NS
						 : COPIED_PAGE_NS + (through_worker ? RECOPIED_PAGE_NS : 0);
	double by_rows = ROW_NS + sending->decoding_ns +
					 (sending->has_filter ? 0 : sending->pages_per_row * FETCHED_PAGE_NS);
	double by_pages = ROW_NS + sending->pages_per_row * page_ns +
					  (sending->rereads_rows ? REREAD_ROW_NS : 0) +
					  sending->declined_share * by_rows;

	by_rows = Max(by_rows, kernel_ns);
	by_pages = Max(by_pages, kernel_ns);

	/* Pages are no gain if the bus would take longer over them than the processes do over rows. */
	double carried_ns = pages == GPF_SENT_IN_PLACE ? CARRIED_PAGE_NS : CARRIED_COPY_NS;
	double on_bus = gpf_scoring_processes() * sending->pages_per_row * carried_ns;
	bool fills_bus = on_bus > by_rows + sending->pages_per_row * HEAP_PAGE_NS;

	if (!gpf_insists_on_pages() && (fills_bus || by_pages * LEAST_GAIN > by_rows))
		return (GpfSendingChoice){GPF_SENT_AS_ROWS};
	return (GpfSendingChoice){pages, Max(0, by_rows - by_pages)};
}
