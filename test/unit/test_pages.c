/*
 * The page decoder: the rows that it makes of heap tuples, the tuples that it declines, and that
 * each device does the same.
 *
 * This also runs on the emulated GPU of test/emulated, so its batches are small.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "../emulated/emulator.h"
#include "decode/tuple.h"
#include "page_batch.h"
#include "random_numbers.h"
#include "random_table.h"
#include "same_results.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* So many seeds give a table of each form, and an array of each type. */
#define N_DEVICE_TABLES 28

static const GpfSqlType numeric_type = {1700, -1, 4};
static const GpfSqlType text_type = {25, -1, 4};
static const GpfWidth varlena_width = {-1, 3};

/*
 * As PostgreSQL 15 stored it. The first array has a short length word, and the second a long one.
 *
 *     true, 0.1::float8, 'web', -7::int2, a toasted text, a compressed text, -12345.678,
 *     NULL::int4, '{1.5,NULL,-2}'::float4[], 9007199254740993, and server_numerics as a numeric[]
 */
static const char server_tuple[] =
	"\xd7\x02\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x0b\x00\x07\x08"
	"\x20\x7f\x07\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x9a\x99\x99\x99"
	"\x99\x99\xb9\x3f\x09\x77\x65\x62\xf9\xff\x01\x12\x8c\x13\x00\x00\x88\x13\x00\x00\x35\x35"
	"\x00\x00\x33\x35\x00\x00\xb2\x00\x00\x00\xb8\x0b\x00\x00\xfe\x79\x0f\x01\xff\x0f\x01\xff"
	"\x0f\x01\xff\x0f\x01\xff\x0f\x01\xff\x0f\x01\xff\x0f\x01\xff\x0f\x0f\x01\xff\x0f\x01\xff"
	"\x0f\x01\xff\x0f\x01\xfb\x13\x81\xa1\x01\x00\x29\x09\x7c\x1a\x4b\x01\x00\x00\x00\x20\x00"
	"\x00\x00\xbc\x02\x00\x00\x03\x00\x00\x00\x01\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\xc0\x3f\x00\x00\x00\xc0\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x20\x00"
	"\x20\x02\x00\x00\x01\x00\x00\x00\x20\x00\x00\x00\xa4\x06\x00\x00\x0c\x00\x00\x00\x01\x00"
	"\x00\x00\xfd\x0f\x00\x00\x00\x00\x00\x00\x20\x00\x00\x00\xff\x80\xe8\x03\x60\x00\x00\x00"
	"\x04\x88\xd2\x04\x2e\x16\x34\x23\x80\x0d\xd2\x1e\x00\x00\x00\x00\x00\x00\x01\x00\x18\x00"
	"\x00\x00\x00\x80\x00\x00\x20\x00\x00\x00\x05\xa0\x01\x00\x20\x00\x00\x00\x00\x80\x05\x00"
	"\x20\x00\x00\x00\x00\x80\x06\x00\x20\x00\x00\x00\x00\x80\x07\x00\x20\x00\x00\x00\x00\x80"
	"\x08\x00\x20\x00\x00\x00\x00\x80\x09\x00\x20\x00\x00\x00\x00\x80\x0a\x00\x20\x00\x00\x00"
	"\x00\x80\x0b\x00";
static const char *const server_numerics[] = {"0.1",
											  NULL,
											  "12345678901234567890.0000000000000001",
											  "0",
											  "-100000000000000000000",
											  "5",
											  "6",
											  "7",
											  "8",
											  "9",
											  "10",
											  "11"};
static const GpfWidth server_widths[] = {{1, 0},  {8, 7}, {-1, 3}, {2, 1}, {-1, 3}, {-1, 3},
										 {-1, 3}, {4, 3}, {-1, 3}, {8, 7}, {-1, 3}};
#define SERVER_TUPLE_BYTES (sizeof(server_tuple) - 1)

/* The tuple is given memory of just its size, so that ASan sees a read beyond it. */
static bool
decode(const GpfPageDecoder *decoder, const char *tuple, uint32_t length, void *row)
{
	char *copy = malloc(length > 0 ? length : 1);

	assert_non_null(copy);

	bool is_decoded = gpf_decode_tuple(decoder, memcpy(copy, tuple, length), length, row);

	free(copy);
	return is_decoded;
}

static bool
same_row(const GpfPageDecoder *decoder, const void *actual, const void *expected)
{
	if (decoder->row_type == GPF_FLOAT64)
		return gpf_same_results(GPF_SUMS, actual, expected, decoder->row_bytes);
	for (uint32_t i = 0; i < decoder->row_bytes / sizeof(float); i++)
		if (!gpf_same_results(GPF_SUMS, &(double){((const float *) actual)[i]},
							  &(double){((const float *) expected)[i]}, sizeof(double)))
			return false;
	return true;
}

/* For a float64 model whose columns are just its features. */
static GpfPageDecoder *
plain_decoder(GpfPageSource source, uint32_t n_features)
{
	GpfFeature features[GPF_MOST_TABLE_FEATURES] = {0};
	GpfInputs inputs = {n_features, features, .missing_value = NAN, .n_columns = n_features};

	source.inputs = &inputs;
	source.row_type = GPF_FLOAT64;
	return gpf_new_page_decoder(&source);
}

static GpfPageDecoder *
numeric_decoder(void)
{
	GpfPageField field = {0, GPF_TYPE_NUMERIC};

	return plain_decoder((GpfPageSource){.attributes = &varlena_width, .fields = &field}, 1);
}

static uint32_t
write_numeric_tuple(char *tuple, const char *text)
{
	GpfDatum value = {numeric_type, GPF_STORED_PACKED};

	gpf_write_numeric(&value, text);
	return gpf_write_tuple(tuple, &value, 1);
}

/* Every other test relies on this. */
static void
tuples_are_written_as_the_server_writes_them(void **state)
{
	const GpfSqlType float4_type = {700, 4, 4};
	GpfDatum floats[] = {
		{float4_type, GPF_STORED_PLAIN}, {float4_type}, {float4_type, GPF_STORED_PLAIN}};
	GpfDatum numerics[COUNT(server_numerics)];
	GpfDatum values[COUNT(server_widths)];
	char tuple[GPF_MOST_TUPLE_BYTES];

	gpf_write_bytes(&floats[0], &(float){1.5f}, sizeof(float));
	gpf_write_bytes(&floats[2], &(float){-2}, sizeof(float));
	for (size_t i = 0; i < COUNT(numerics); i++)
	{
		numerics[i] =
			(GpfDatum){numeric_type, server_numerics[i] ? GPF_STORED_PACKED : GPF_STORED_NULL};
		if (server_numerics[i])
			gpf_write_numeric(&numerics[i], server_numerics[i]);
	}
	for (size_t i = 0; i < COUNT(values); i++)
		values[i] = (GpfDatum){{0, server_widths[i].length, server_widths[i].alignment_mask + 1},
							   GPF_STORED_PACKED};
	gpf_write_bytes(&values[0], &(bool){true}, sizeof(bool));
	gpf_write_bytes(&values[1], &(double){0.1}, sizeof(double));
	gpf_write_bytes(&values[2], "web", 3);
	gpf_write_bytes(&values[3], &(int16_t){-7}, sizeof(int16_t));
	values[4].storage = GPF_STORED_TOASTED;
	gpf_write_bytes(&values[4], server_tuple + 56, 16);
	values[5].storage = GPF_STORED_COMPRESSED;
	gpf_write_bytes(&values[5], server_tuple + 76, 40);
	gpf_write_numeric(&values[6], "-12345.678");
	values[7].storage = GPF_STORED_NULL;
	gpf_write_array(&values[8], floats, COUNT(floats), 1);
	gpf_write_bytes(&values[9], &(int64_t){9007199254740993}, sizeof(int64_t));
	gpf_write_array(&values[10], numerics, COUNT(numerics), 1);

	assert_int_equal(gpf_write_tuple(tuple, values, COUNT(values)), SERVER_TUPLE_BYTES);

	/* The high byte of the flags says who can see the tuple. */
	assert_memory_equal(tuple + 18, server_tuple + 18, 3);
	assert_memory_equal(tuple + 22, server_tuple + 22, SERVER_TUPLE_BYTES - 22);
}

static void
assert_server_row(GpfPageSource source, uint32_t n_features, const double *expected)
{
	double row[GPF_MOST_TABLE_FEATURES];

	source.attributes = server_widths;

	GpfPageDecoder *decoder = plain_decoder(source, n_features);

	assert_true(decode(decoder, server_tuple, SERVER_TUPLE_BYTES, row));
	assert_true(same_row(decoder, row, expected));
	free(decoder);
}

static void
a_tuple_from_the_server_is_decoded(void **state)
{
	GpfPageField fields[COUNT(server_numerics)] = {{9, GPF_TYPE_INT8},	  {0, GPF_TYPE_BOOL},
												   {1, GPF_TYPE_FLOAT8},  {3, GPF_TYPE_INT2},
												   {6, GPF_TYPE_NUMERIC}, {7, GPF_TYPE_INT4}};

	assert_server_row((GpfPageSource){.fields = fields}, 6,
					  (double[]){0x1p53, 1, 0.1, -7, -12345.678, NAN});
	for (size_t i = 0; i < COUNT(fields); i++)
		fields[i] = (GpfPageField){8, GPF_TYPE_FLOAT4};
	assert_server_row((GpfPageSource){.form = GPF_PAGE_ARRAY, {4, 3}, .fields = fields}, 3,
					  (double[]){1.5, NAN, -2});
	for (size_t i = 0; i < COUNT(fields); i++)
		fields[i] = (GpfPageField){10, GPF_TYPE_NUMERIC};
	assert_server_row(
		(GpfPageSource){.form = GPF_PAGE_ARRAY, varlena_width, .fields = fields}, COUNT(fields),
		(double[]){0.1, NAN, 12345678901234567890.0, 0, -1e20, 5, 6, 7, 8, 9, 10, 11});
}

/* Returns the verdict. */
static GpfVerdict
check_next_tuple(GpfRandomTable *table, uint64_t seed)
{
	const GpfPageDecoder *decoder = gpf_table_decoder(table);
	double row[GPF_MOST_TABLE_COLUMNS];
	double expected[GPF_MOST_TABLE_COLUMNS];
	GpfRandomTuple tuple;

	gpf_random_tuple(table, &tuple);
	memset(row, 0x5a, sizeof(row));
	if (decode(decoder, tuple.bytes, tuple.length, row) != (tuple.verdict == GPF_DECODED))
		fail_msg("table %d: the decoder disagrees with verdict %d", (int) seed, tuple.verdict);
	if (tuple.verdict != GPF_DECODED)
		return tuple.verdict;
	gpf_encode_row(gpf_table_inputs(table), tuple.features, decoder->row_type, expected);
	if (!same_row(decoder, row, expected))
		fail_msg("table %d: a row is wrong", (int) seed);
	return GPF_DECODED;
}

static void
a_tuple_gives_the_encoded_row_or_is_rightly_declined(void **state)
{
	uint32_t counts[GPF_N_VERDICTS] = {0};

	for (uint64_t seed = 0; seed < 500; seed++)
	{
		GpfRandomTable *table = gpf_random_table(seed);

		for (int i = 0; i < 100; i++)
			counts[check_next_tuple(table, seed)]++;
		gpf_free_random_table(table);
	}
	assert_true(counts[GPF_DECODED] > 25000);
	for (int verdict = 0; verdict < GPF_N_VERDICTS; verdict++)
		assert_true(counts[verdict] > 50);
}

/* What lies beyond the cut is still there, so a decoder that ignored it would get its row. */
static void
a_tuple_that_is_cut_within_its_features_is_declined(void **state)
{
	GpfPageField field = {9, GPF_TYPE_INT8};
	GpfPageDecoder *decoder =
		plain_decoder((GpfPageSource){.attributes = server_widths, .fields = &field}, 1);
	const uint32_t field_end = 176;
	double row;

	for (uint32_t length = 0; length <= SERVER_TUPLE_BYTES; length++)
	{
		assert_int_equal(gpf_decode_tuple(decoder, server_tuple, length, &row),
						 length >= field_end);
		assert_int_equal(decode(decoder, server_tuple, length, &row), length >= field_end);
	}
	free(decoder);
}

static void
a_null_bitmap_must_end_before_the_values(void **state)
{
	GpfPageField field = {0, GPF_TYPE_BOOL};
	GpfPageDecoder *decoder =
		plain_decoder((GpfPageSource){.attributes = server_widths, .fields = &field}, 1);
	char tuple[SERVER_TUPLE_BYTES];
	double row;

	/* Nine bytes lie between the header and the values. Byte 18 counts the attributes. */
	memcpy(tuple, server_tuple, sizeof(tuple));
	tuple[18] = 9 * 8;
	assert_true(decode(decoder, tuple, sizeof(tuple), &row));
	tuple[18]++;
	assert_false(decode(decoder, tuple, sizeof(tuple), &row));
	free(decoder);
}

static void
a_tuple_that_leaves_its_page_is_declined_as_zeros(void **state)
{
	GpfPageDecoder *decoder = numeric_decoder();
	char page[64 + GPF_MOST_TUPLE_BYTES];
	GpfTuplePlace place = {0, 64, write_numeric_tuple(page + 64, "2.5")};
	double row;

	assert_true(gpf_decode_in_page(decoder, page, 64 + place.length, place, &row) && row == 2.5);
	assert_false(gpf_decode_in_page(decoder, page, 63 + place.length, place, &row));
	assert_true(row == 0);
	place.length = UINT16_MAX - 1;
	assert_false(gpf_decode_in_page(decoder, page, sizeof(page), place, &row));
	free(decoder);
}

/* The server's cast is strtod() of the numeric's text. */
static void
numerics_of_up_to_36_digits_round_as_their_text_does(void **state)
{
	GpfPageDecoder *decoder = numeric_decoder();
	uint64_t random = 1;

	for (int i = 0; i < 100000; i++)
	{
		char text[GPF_NUMERIC_TEXT_BYTES];
		char tuple[GPF_MOST_TUPLE_BYTES];
		double row;

		gpf_random_numeric(&random, text);
		if (!decode(decoder, tuple, write_numeric_tuple(tuple, text), &row))
			fail_msg("%s is declined", text);
		if (!same_row(decoder, &row, &(double){strtod(text, NULL) + 0.0}))
			fail_msg("%s gives %.17g", text, row);
	}
	free(decoder);
}

/* The number that a text gets from a decoder that knows only `known`, or -1 if it is declined. */
static double
look_up(const GpfCategoryEntry *known, const char *text, size_t length)
{
	GpfCategoryEntry entries[2] = {0};
	GpfCategoryCache cache = {entries, COUNT(entries) - 1, 1};
	GpfPageField field = {0, GPF_TYPE_TEXT, text_type.oid, .takes_names = true};
	GpfDatum value = {text_type, GPF_STORED_PACKED};
	char tuple[GPF_MOST_TUPLE_BYTES];
	double row = NAN;

	*gpf_probe_category(&cache, 0, &known->key) = *known;
	gpf_write_bytes(&value, text, length);

	GpfPageDecoder *decoder = plain_decoder(
		(GpfPageSource){.attributes = &varlena_width, .fields = &field, .categories = &cache}, 1);
	bool is_decoded = decode(decoder, tuple, gpf_write_tuple(tuple, &value, 1), &row);

	free(decoder);
	return is_decoded ? row : -1;
}

static void
a_category_must_match_in_every_byte_and_in_length_and_type(void **state)
{
	char name[42];
	char other[sizeof(name)];

	memset(name, 'a', sizeof(name));
	for (size_t length = 0; length < sizeof(name); length++)
	{
		GpfCategoryEntry known = {.number = 3};

		gpf_make_category_key(text_type.oid, name, length, &known.key);
		for (size_t i = 0; i <= sizeof(name); i++)
			assert_true(look_up(&known, name, i) == (i == length ? 3 : -1));
		for (size_t i = 0; i < length; i++)
		{
			memcpy(other, name, length);
			other[i] = 'b';
			assert_true(look_up(&known, other, length) == -1);
		}
		known.key.type = numeric_type.oid;
		assert_true(look_up(&known, name, length) == -1);
	}
}

static void
long_categories_with_one_hash_are_told_apart(void **state)
{
	const char name[] = "a name that is too long to be its own key";
	char other[sizeof(name)];
	GpfCategoryEntry entries[2] = {0};
	GpfCategoryCache cache = {entries, COUNT(entries) - 1, 1};
	GpfCategoryKey key;

	gpf_make_category_key(text_type.oid, name, sizeof(name), &key);
	gpf_probe_category(&cache, 0, &key)->key = key;
	key.last = (uintptr_t) memcpy(other, name, sizeof(name));
	assert_int_equal(gpf_probe_category(&cache, 0, &key)->key.type, text_type.oid);
	for (size_t i = 0; i < sizeof(name); i++)
	{
		other[i] ^= 1;
		assert_int_equal(gpf_probe_category(&cache, 0, &key)->key.type, 0);
		other[i] ^= 1;
	}
}

static void
category_statistics_are_left_to_the_backend(void **state)
{
	GpfDerived derived = {.n_lookups = 1, .n_bins = 1};
	GpfInputs inputs = {.derived = &derived};

	assert_true(gpf_can_decode_pages(&inputs));
	derived.n_tables = 1;
	assert_false(gpf_can_decode_pages(&inputs));
}

/* The state of the tests that follow. */
typedef struct Device
{
	const GpfDevice *calls;
	GpfLane *lane;
} Device;

static Device stand_in = {&gpf_stand_in_device};
static Device gpu = {&gpf_cuda_device};
static GpfPageBatch batch;

static const Device *
need_device(void **state)
{
	Device *device = *state;
	GpfDeviceInfo info;
	GpfError error;

	if (device->lane)
		return device;
	if (device->calls->list(&info, 1, &error) == 0)
	{
		print_message("No GPU: %s.\n", error.message);
		skip();
	}
	if (!device->calls->open(0, &error) || !(device->lane = device->calls->create_lane(&error)))
		fail_msg("%s", error.message);
	return device;
}

static void
free_lanes(void)
{
	if (stand_in.lane)
		stand_in.calls->free_lane(stand_in.lane);
	if (gpu.lane)
		gpu.calls->free_lane(gpu.lane);
}

/* Starts the batch afresh. Returns how many of its tuples are to be declined. */
static uint32_t
fill_batch(GpfRandomTable *table, uint32_t most_tuples)
{
	GpfRandomTuple tuple;
	uint32_t n_declined = 0;

	batch.n_pages = batch.n_tuples = 0;
	while (batch.n_tuples < most_tuples)
	{
		gpf_random_tuple(table, &tuple);
		if (!gpf_add_tuple(&batch, tuple.bytes, tuple.length))
			break;
		n_declined += tuple.verdict != GPF_DECODED;
	}
	return n_declined;
}

static void
tables_score_as_on_the_cpu(void **state)
{
	static const uint32_t sizes[] = {200, 1, 64, 65, 300};
	const Device *device = need_device(state);

	for (uint64_t seed = 0; seed < N_DEVICE_TABLES; seed++)
	{
		GpfRandomTable *table = gpf_random_table(seed);
		uint32_t n_declined = fill_batch(table, sizes[seed % COUNT(sizes)]);

		assert_int_equal(
			gpf_check_page_batch(device->calls, device->lane, gpf_table_decoder(table), &batch),
			n_declined);
		gpf_free_random_table(table);
	}
}

static void
numerics_score_as_on_the_cpu(void **state)
{
	const Device *device = need_device(state);
	GpfPageDecoder *decoder = numeric_decoder();
	uint64_t random = 1;

	for (int i = 0; i < 4; i++)
	{
		char text[GPF_NUMERIC_TEXT_BYTES];
		char tuple[GPF_MOST_TUPLE_BYTES];

		batch.n_pages = batch.n_tuples = 0;
		do
			gpf_random_numeric(&random, text);
		while (gpf_add_tuple(&batch, tuple, write_numeric_tuple(tuple, text)));
		assert_int_equal(gpf_check_page_batch(device->calls, device->lane, decoder, &batch), 0);
	}
	free(decoder);
}

/* Changes a few bytes of each tuple, moves or resizes some, and makes the first page noise. */
static void
damage_batch(uint64_t *random)
{
	for (uint32_t i = 0; i < batch.n_tuples; i++)
	{
		GpfTuplePlace *place = &batch.places[i];
		char *tuple = batch.pages[place->page] + place->offset;

		for (uint32_t n = below(random, 4); n > 0; n--)
		{
			char *byte = tuple + below(random, place->length);

			*byte =
				(char) (chance(random, 0.5) ? below(random, 256) : *byte ^ 1u << below(random, 8));
		}
		if (chance(random, 0.2))
			place->length = below(random, chance(random, 0.8) ? 2 * place->length : UINT16_MAX + 1);
		if (chance(random, 0.2))
		{
			place->page = below(random, batch.n_pages);
			place->offset =
				below(random, chance(random, 0.8) ? GPF_TEST_PAGE_BYTES : UINT16_MAX + 1);
		}
		if (chance(random, 0.05))
			place->offset = GPF_TEST_PAGE_BYTES - place->length + below(random, 2);
	}
	for (size_t i = 0; batch.n_pages > 1 && i < GPF_TEST_PAGE_BYTES; i++)
		batch.pages[0][i] = (char) below(random, 256);
}

static void
random_bytes_score_as_on_the_cpu(void **state)
{
	const Device *device = need_device(state);
	uint64_t random = 1;
	uint32_t n_tuples = 0;
	uint32_t n_declined = 0;

	for (uint64_t seed = 0; seed < N_DEVICE_TABLES; seed++)
	{
		GpfRandomTable *table = gpf_random_table(seed);

		fill_batch(table, 400);
		damage_batch(&random);
		n_tuples += batch.n_tuples;
		n_declined +=
			gpf_check_page_batch(device->calls, device->lane, gpf_table_decoder(table), &batch);
		gpf_free_random_table(table);
	}
	assert_in_range(n_declined, n_tuples / 5, n_tuples - n_tuples / 5);
}

#define DEVICE_TEST(device, test)                                                                  \
	{                                                                                              \
#device "_" #test, test, NULL, NULL, &(device)                                             \
	}

int
main(int argc, char **argv)
{
	const struct CMUnitTest cpu_tests[] = {
		cmocka_unit_test(tuples_are_written_as_the_server_writes_them),
		cmocka_unit_test(a_tuple_from_the_server_is_decoded),
		cmocka_unit_test(a_tuple_gives_the_encoded_row_or_is_rightly_declined),
		cmocka_unit_test(a_tuple_that_is_cut_within_its_features_is_declined),
		cmocka_unit_test(a_null_bitmap_must_end_before_the_values),
		cmocka_unit_test(a_tuple_that_leaves_its_page_is_declined_as_zeros),
		cmocka_unit_test(numerics_of_up_to_36_digits_round_as_their_text_does),
		cmocka_unit_test(a_category_must_match_in_every_byte_and_in_length_and_type),
		cmocka_unit_test(long_categories_with_one_hash_are_told_apart),
		cmocka_unit_test(category_statistics_are_left_to_the_backend),
		DEVICE_TEST(stand_in, tables_score_as_on_the_cpu),
		DEVICE_TEST(stand_in, numerics_score_as_on_the_cpu),
		DEVICE_TEST(stand_in, random_bytes_score_as_on_the_cpu),
	};
	const struct CMUnitTest gpu_tests[] = {
		DEVICE_TEST(gpu, tables_score_as_on_the_cpu),
		DEVICE_TEST(gpu, numerics_score_as_on_the_cpu),
		DEVICE_TEST(gpu, random_bytes_score_as_on_the_cpu),
	};

	/* A pattern such as 'gpu_random_bytes*' picks tests for compute-sanitizer. */
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);

	int failed = &gpf_emulated_gpu ? 0 : cmocka_run_group_tests(cpu_tests, NULL, NULL);

	failed += cmocka_run_group_tests(gpu_tests, NULL, NULL);
	free_lanes();
	return failed;
}
