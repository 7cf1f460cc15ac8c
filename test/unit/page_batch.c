/*
 * Sends pages through a device, and compares what comes back with the CPU's decoding.
 */
#include "page_batch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "cpu/cpu.h"
#include "decode/tuple.h"
#include "forest/builder.h"
#include "random_forest.h"
#include "same_results.h"

#define N_JOBS 2
#define PAGE_HEADER_BYTES 24
#define TUPLE_ALIGNMENT 8

/* Fills what a device is to write, so that what it leaves is noticed. */
#define UNWRITTEN 0x5a

typedef struct Check
{
	const GpfDevice *device;
	GpfLane *lane;
	const GpfPageDecoder *decoder;
	const GpfPageBatch *batch;
	GpfDeviceJob jobs[N_JOBS];
	size_t result_bytes[N_JOBS]; /* for the whole batch */
	double *sums[N_JOBS];
	uint8_t declined[GPF_MOST_TEST_TUPLES];
} Check;

static GpfError error;

bool
gpf_add_tuple(GpfPageBatch *batch, const char *tuple, uint32_t length)
{
	uint32_t end = batch->n_tuples > 0 ? batch->places[batch->n_tuples - 1].offset : 0;
	bool fits = end >= PAGE_HEADER_BYTES + length;

	if (batch->n_tuples == GPF_MOST_TEST_TUPLES || (!fits && batch->n_pages == GPF_MOST_TEST_PAGES))
		return false;
	if (!fits)
	{
		batch->n_pages++;
		end = GPF_TEST_PAGE_BYTES;
	}

	GpfTuplePlace place = {batch->n_pages - 1, (end - length) / TUPLE_ALIGNMENT * TUPLE_ALIGNMENT,
						   length};

	memcpy(batch->pages[place.page] + place.offset, tuple, length);
	batch->places[batch->n_tuples++] = place;
	return true;
}

static void
read_echoing_leaf(void *term, int64_t index, GpfSourceNode *node)
{
	node->is_leaf = true;
	node->value = -12345.678; /* for NaN */
	node->terms = term;
	node->n_terms = 1;
}

/* Each sum is one column, so that an error in the last bit of a row shows in the results. */
static void
fill_echoing_forest(GpfBuilder *builder, void *n_columns)
{
	uint32_t count = *(uint32_t *) n_columns;

	gpf_builder_begin(builder, count, count, GPF_LINEAR_LEAVES);
	for (uint32_t i = 0; i < count; i++)
		gpf_builder_add_tree(builder, i, 1, 0, read_echoing_leaf, &(GpfLinearTerm){1, i});
}

/* Frees the forest. */
static void
prepare_job(Check *check, int number, GpfForest *forest, const GpfRows *rows)
{
	GpfDeviceJob *job = &check->jobs[number];

	assert(forest != NULL);
	job->program = check->device->compile(forest, GPF_SUMS, rows->type, &error);
	if (!job->program)
		fail_msg("%s", error.message);
	check->result_bytes[number] = rows->count * gpf_result_bytes(&forest->head, GPF_SUMS);
	check->sums[number] = test_calloc(1, check->result_bytes[number]);
	job->results = test_malloc(check->result_bytes[number]);
	gpf_reference_sums(forest, rows, check->sums[number]);
	gpf_forest_free(forest);
}

static void
prepare(Check *check)
{
	const GpfPageDecoder *decoder = check->decoder;
	const GpfPageBatch *batch = check->batch;
	uint32_t n_columns = decoder->row_bytes / decoder->row_type;
	GpfForestRecipe recipe = {"small", n_columns, 8, .depth = 4};
	char *values = test_malloc((size_t) batch->n_tuples * decoder->row_bytes);
	GpfRows rows = {values, decoder->row_type, batch->n_tuples};

	for (uint32_t i = 0; i < batch->n_tuples; i++)
		check->declined[i] =
			!gpf_decode_in_page(decoder, batch->pages[batch->places[i].page], GPF_TEST_PAGE_BYTES,
								batch->places[i], values + (size_t) i * decoder->row_bytes);
	prepare_job(check, 0, gpf_build(fill_echoing_forest, &n_columns, &error), &rows);
	prepare_job(check, 1, gpf_random_forest(&recipe, 1), &rows);
	test_free(values);
}

/* `addresses` are those of the pages in exposed memory, or NULL to send copies. */
static void
score(const Check *check, const char *const *addresses)
{
	const GpfPageBatch *batch = check->batch;
	GpfPageLayout layout = gpf_lay_out_pages(check->decoder, batch->n_tuples, batch->n_pages,
											 GPF_TEST_PAGE_BYTES, addresses != NULL);
	size_t bytes = gpf_page_input_bytes(&layout);
	char *input = test_calloc(1, bytes);
	GpfPages pages = {input, layout, batch->n_tuples, test_malloc(batch->n_tuples)};
	GpfLaneState state = GPF_LANE_FAILED;

	memcpy(input, check->decoder, check->decoder->bytes);
	memcpy(input + layout.places_at, batch->places, batch->n_tuples * sizeof(GpfTuplePlace));
	memcpy(input + layout.pages_at, addresses ? (const void *) addresses : batch->pages,
		   bytes - layout.pages_at);
	memset(pages.declined, UNWRITTEN, batch->n_tuples);
	for (int i = 0; i < N_JOBS; i++)
		memset(check->jobs[i].results, UNWRITTEN, check->result_bytes[i]);

	if (check->device->submit_pages(check->lane, &pages, check->jobs, N_JOBS, &error))
		while ((state = check->device->poll(check->lane, &error)) == GPF_LANE_BUSY)
			continue;
	if (state != GPF_LANE_IDLE)
		fail_msg("%s", error.message);
	assert_memory_equal(pages.declined, check->declined, batch->n_tuples);
	for (int i = 0; i < N_JOBS; i++)
		assert_true(gpf_same_results(GPF_SUMS, check->jobs[i].results, check->sums[i],
									 check->result_bytes[i]));
	test_free(pages.declined);
	test_free(input);
}

/* As in shared buffers, the pages do not lie in the batch's order. */
static void
score_in_place(const Check *check)
{
	size_t bytes = sizeof(check->batch->pages);
	char *pool = aligned_alloc(sysconf(_SC_PAGESIZE), bytes);
	const char *addresses[GPF_MOST_TEST_PAGES];

	assert_non_null(pool);
	for (size_t i = 0; i < GPF_MOST_TEST_PAGES; i++)
		addresses[i] = memcpy(pool + bytes - (i + 1) * GPF_TEST_PAGE_BYTES, check->batch->pages[i],
							  GPF_TEST_PAGE_BYTES);
	if (!check->device->expose(pool, bytes, &error))
		fail_msg("%s", error.message);
	score(check, addresses);
	check->device->unpin(pool);
	free(pool);
}

uint32_t
gpf_check_page_batch(const GpfDevice *device, GpfLane *lane, const GpfPageDecoder *decoder,
					 const GpfPageBatch *batch)
{
	Check check = {device, lane, decoder, batch};
	uint32_t n_declined = 0;

	prepare(&check);
	score(&check, NULL);
	score_in_place(&check);
	for (int i = 0; i < N_JOBS; i++)
	{
		device->free_program(check.jobs[i].program);
		test_free(check.jobs[i].results);
		test_free(check.sums[i]);
	}
	for (uint32_t i = 0; i < batch->n_tuples; i++)
		n_declined += check.declined[i];
	return n_declined;
}
