/*
 * Puts pages into batches (decode/pages.h), and sees to the tuples that the GPU declines.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/streaming.h"
#include "pg/exec/binding.h"
#include "pg/exec/heap_feed.h"
#include "pg/exec/page_sender.h"
#include "pg/exec/sending.h"
#include "pg/gpu/direct_buffers.h"
#include "pg/input/page_steps.h"
#include "pg/settings.h"

#define MOST_DECODER_BYTES ((size_t) 1024 * 1024)

/* In a batch. With room for fewer pins than the least, copying repays its larger batches. */
#define MOST_PAGES ((uint32) (4 * 1024 * 1024 / BLCKSZ))
#define LEAST_PINNED_PAGES 32

_Static_assert(BLCKSZ % GPF_PAGE_ALIGNMENT == 0 && BLCKSZ <= PG_UINT16_MAX, "pages suit a batch");

struct GpfPageSender
{
	GpfScorer *scorer;
	GpfFeed *feed;
	GpfStream *stream;
	GpfPageSteps *steps;
	GpfCutoffs *cutoffs;
	double single_calls_ns; /* for a row */
	bool is_shared;			/* The table is not temporary. */

	GpfSending sending;
	GpfSent next;
	uint32 most_pages; /* in the buffer being filled */
};

/* The attribute that each of the features argument's fields is. */
static int *
find_attributes(const GpfFeaturesArgument *features, const Plan *scan)
{
	int count = list_length(features->fields.expressions);
	int *attributes = palloc(sizeof(int) * count);

	for (int i = 0; i < count; i++)
		attributes[i] = gpf_attribute_of(list_nth(scan->targetlist, features->fields.places[i]));
	return attributes;
}

static int
last_attribute(const GpfDecoder *decoder, const int *attributes)
{
	int last = 0;

	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
		last = Max(last, attributes[decoder->steps[i].field]);
	return last;
}

GpfPageSender *
gpf_page_sender_create(GpfScorer *scorer, GpfFeed *feed, const GpfBufferLayout *layout,
					   GpfCutoffs *cutoffs)
{
	GpfStream *stream = gpf_scorer_only_stream(scorer);
	Relation table = ((ScanState *) feed->child)->ss_currentRelation;

	if (!stream || gpf_device_setting == GPF_DEVICE_CPU || gpf_sends_only_rows())
		return NULL;

	const int *attributes = find_attributes(stream->features, feed->child->plan);
	GpfPageSteps *steps =
		gpf_page_steps_create(stream->decoder, RelationGetDescr(table), attributes);

	if (!steps)
		return NULL;

	GpfPageSender *sender = palloc(sizeof(GpfPageSender));

	*sender = (GpfPageSender){
		.scorer = scorer,
		.feed = feed,
		.stream = stream,
		.steps = steps,
		.cutoffs = cutoffs,
		.is_shared = !RelationUsesLocalBuffers(table),
		.sending = {.decoding_ns = gpf_decoding_ns(stream->decoder,
												   last_attribute(stream->decoder, attributes)),
					.has_filter = feed->child->plan->qual != NIL,
					.rereads_rows = layout->kept.count > 0 && !cutoffs}};
	for (int i = 0; i < layout->n_calls; i++)
		sender->single_calls_ns += gpf_scorer_calls(scorer)[i].fixed->single_call_ns;
	return sender;
}

/*
 * A large scan reads the pages that are not in shared buffers into a small ring. Were those pinned,
 * the ring would take other buffers in their place, and in time push all else out of the pool.
 */
static bool
can_send_in_place(const GpfPageSender *sender)
{
	return gpf_direct_buffers && sender->is_shared && !gpf_heap_feed_has_read(sender->feed->heap) &&
		   gpf_most_pins(GPF_BUFFERS) >= LEAST_PINNED_PAGES &&
		   gpf_queue_reads_in_place(sender->stream->queue);
}

/* Warnings about the features come from a row that the backend has decoded. */
static bool
is_reviewed(const GpfPageSender *sender, const GpfRowBuffer *buffer)
{
	for (int i = 0; i < buffer->layout->n_calls; i++)
		if (!gpf_scorer_calls(sender->scorer)[i].fixed->call.decoder->is_reviewed)
			return false;
	return true;
}

void
gpf_submit_and_choose(GpfPageSender *sender, GpfRowBuffer *buffer, bool may_send_pages)
{
	GpfQueue *queue = sender->stream->queue;
	GpfBatch *batch = linitial(buffer->batches);

	if (buffer->n_rows > 0)
		gpf_observe_pages(&sender->sending, gpf_heap_feed_used_pages(sender->feed->heap),
						  buffer->n_rows);

	GpfSendingChoice choice = {GPF_SENT_AS_ROWS};

	if (may_send_pages && is_reviewed(sender, buffer))
		choice = gpf_choose_sending(
			&sender->sending, can_send_in_place(sender) ? GPF_SENT_IN_PLACE : GPF_SENT_AS_COPIES,
			gpf_expects_worker(), gpf_queue_kernel_ns(queue));

	/* A batch that is not full would be taken for the last. */
	if (buffer->pages && buffer->n_rows > 0 && !sender->feed->is_exhausted)
		batch->capacity = batch->n_rows;
	gpf_queue_expect_saving(queue, choice.saving_ns);
	if (buffer->pages)
	{
		gpf_finish_streaming();
		gpf_batch_submit(batch);
	}
	else
		gpf_scorer_submit(sender->scorer);
	sender->next = gpf_batch_is_on_gpu(batch) ? choice.sent : GPF_SENT_AS_ROWS;
}

/* Half of a buffer's memory is for pages, an eighth for the decoder, and the rest for its rows. */
bool
gpf_open_pages(GpfPageSender *sender, GpfRowBuffer *buffer)
{
	uint32 most_pins = Min(MOST_PAGES, (uint32) gpf_pins_allowed(GPF_BUFFERS));

	/* Another scan in this process may hold the pins. */
	bool in_place = sender->next == GPF_SENT_IN_PLACE && most_pins >= LEAST_PINNED_PAGES;
	size_t eighth = buffer->most_bytes / 8;

	if (sender->next == GPF_SENT_AS_ROWS)
		return false;

	const GpfPageDecoder *decoder =
		gpf_page_decoder(sender->steps, Min(eighth, MOST_DECODER_BYTES));
	size_t row_bytes = gpf_buffer_row_bytes(buffer->layout) + gpf_scorer_row_bytes(sender->scorer) +
					   sizeof(GpfTuplePlace) + 1;
	uint32 rows = Min(Min(buffer->most_rows, gpf_queue_most_rows(sender->stream->queue)),
					  3 * eighth / row_bytes);
	double wanted_pages = rows * sender->sending.pages_per_row * 9 / 8 + 2;

	sender->most_pages =
		in_place ? most_pins : (uint32) Min(wanted_pages, Min(MOST_PAGES, 4 * eighth / BLCKSZ));
	if (!decoder || rows == 0 || sender->most_pages == 0)
		return false;

	MemoryContext outer = MemoryContextSwitchTo(MemoryContextGetParent(buffer->context));

	if (in_place && !buffer->pins)
		buffer->pins = gpf_pins_create(MOST_PAGES);
	buffer->pages =
		gpf_batch_open_pages(sender->stream->queue, decoder, rows, sender->most_pages, in_place);
	buffer->batches = list_make1(buffer->pages);
	buffer->batch_bytes = gpf_open_batch_bytes(buffer->pages);
	buffer->most_rows = buffer->pages->capacity;
	MemoryContextSwitchTo(outer);
	return true;
}

/*
 * No lock is needed. While a page is pinned its visible tuples and their line pointers stay as they
 * are, but for flags in the header that the decoder does not read.
 */
double
gpf_add_page(GpfPageSender *sender, GpfRowBuffer *buffer)
{
	GpfFeed *feed = sender->feed;
	GpfBatch *batch = buffer->pages;
	GpfPageLayout *layout = &batch->pages;
	GpfPageTuples taken = gpf_heap_feed_take(feed->heap, (int) (buffer->most_rows - buffer->n_rows),
											 &feed->n_examined, &feed->is_exhausted);

	if (taken.count == 0)
		return 0;

	GpfTuplePlace *places = (GpfTuplePlace *) (batch->rows + layout->places_at) + batch->n_rows;
	Page page = BufferGetPage(taken.buffer);
	uint32 number = layout->n_pages++;

	Assert(number < sender->most_pages);
	for (int i = 0; i < taken.count; i++)
	{
		ItemId line = PageGetItemId(page, taken.lines[i]);

		places[i] = (GpfTuplePlace){number, ItemIdGetOffset(line), ItemIdGetLength(line)};
	}
	if (layout->in_place)
	{
		gpf_pin(buffer->pins, taken.buffer);
		((const char **) (batch->rows + layout->pages_at))[number] = page;
	}
	else
		gpf_heap_feed_copy_page(feed->heap,
								batch->rows + layout->pages_at + (size_t) number * BLCKSZ);
	buffer->n_rows = batch->n_rows += taken.count;
	buffer->is_closed = layout->n_pages == sender->most_pages ||
						(layout->in_place && gpf_heap_feed_has_read(sender->feed->heap));
	return taken.count * sender->single_calls_ns;
}

static void
point_at_results(const GpfPageSender *sender, GpfRowBuffer *buffer)
{
	int n_calls = buffer->layout->n_calls;

	for (int i = 0; i < n_calls; i++)
	{
		const GpfBinding *binding = gpf_scorer_calls(sender->scorer)[i].fixed;
		const GpfCallResult *end = buffer->results + (size_t) buffer->n_rows * n_calls;
		const char *next = buffer->pages->results[binding->job];
		size_t bytes = binding->result_bytes;

		for (GpfCallResult *result = buffer->results + i; result < end;
			 result += n_calls, next += bytes)
			*result = (GpfCallResult){&binding->call, {next}};
	}
	memset(buffer->features, 0, sizeof(*buffer->features) * buffer->n_rows);
}

/* Takes the next few declined tuples, from *row on, through the scorer. */
static void
add_declined(GpfPageSender *sender, GpfRowBuffer *buffer, uint32 *row, int count,
			 GpfCallResult *results)
{
	int n_calls = buffer->layout->n_calls;
	HeapTupleHeader tuples[GPF_MOST_AT_ONCE];
	size_t rows[GPF_MOST_AT_ONCE];

	for (int i = 0; i < count; i++)
	{
		const uint8 *declined = buffer->pages->declined;

		rows[i] = (const uint8 *) memchr(declined + *row, 1, buffer->n_rows - *row) - declined;
		tuples[i] = gpf_buffer_tuple(buffer, rows[i]);
		*row = rows[i] + 1;
	}
	gpf_heap_feed_deform(sender->feed->heap, tuples, count);

	GpfRowSet left = gpf_scorer_add_rows(sender->scorer, buffer, count, results).left;

	for (int i = 0; i < count; i++)
	{
		memcpy(buffer->results + rows[i] * n_calls, results + (size_t) i * n_calls,
			   sizeof(GpfCallResult) * n_calls);
		if (left >> i & 1)
			buffer->features[rows[i]] = GPF_FEATURES_IN_TUPLE;
	}
}

static void
score_declined(GpfPageSender *sender, GpfRowBuffer *buffer)
{
	GpfCallResult *results = MemoryContextAlloc(
		buffer->context, sizeof(GpfCallResult) * GPF_MOST_AT_ONCE * buffer->layout->n_calls);
	uint32 row = 0;

	for (uint32 to_do = buffer->pages->n_declined; to_do > 0;)
	{
		uint32 in_batch = gpf_scorer_begin(sender->scorer, buffer, to_do);

		for (uint32 done = 0; done < in_batch; done += GPF_MOST_AT_ONCE)
		{
			CHECK_FOR_INTERRUPTS();
			add_declined(sender, buffer, &row, (int) Min(in_batch - done, GPF_MOST_AT_ONCE),
						 results);
		}
		gpf_scorer_submit(sender->scorer);
		to_do -= in_batch;
	}
}

void
gpf_collect_pages(GpfPageSender *sender, GpfRowBuffer *buffer)
{
	gpf_batch_wait(buffer->pages);
	gpf_observe_declined(&sender->sending, buffer->pages->n_declined, buffer->n_rows);
	if (sender->cutoffs)
		gpf_drop_tuples(sender->cutoffs, gpf_scorer_calls(sender->scorer), buffer);
	point_at_results(sender, buffer);
	if (buffer->pages->n_declined > 0)
		score_declined(sender, buffer);
}
