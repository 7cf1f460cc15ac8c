/*
 * JSON and UBJSON documents, and the numbers in them.
 */
#include <float.h>
#include <string.h>

#include "import/document.h"
#include "import/number.h"
#include "importing.h"

static GpfArena arena;

static int
free_arena(void **state)
{
	gpf_arena_free(&arena);
	return 0;
}

static const GpfJson *
json(const char *text)
{
	return gpf_parse_json(&arena, text, strlen(text));
}

/* This is just above a tie of two floats, and float64 would round it onto the tie. */
static void
text_is_rounded_once(void **state)
{
	const GpfJson *list = json("[1.00000005960464477539062500000001]");

	assert_true(gpf_floats(&arena, list, 1)[0] == nextafterf(1, 2));
	assert_true((float) gpf_doubles(&arena, list, 1)[0] == 1);
}

static void
numbers_out_of_range_become_zero_or_infinity(void **state)
{
	const GpfJson *list =
		json("[1E-45, 1e-46, -1e39, 1e400, 0.0001e-400, 1e99999999999999999999, "
			 "-1e-99999999999999999999, 0.000000000000000000000000000000000000000000001]");
	const float *narrow = gpf_floats(&arena, list, 8);
	const double *wide = gpf_doubles(&arena, list, 8);

	assert_true(narrow[0] == FLT_TRUE_MIN && narrow[7] == FLT_TRUE_MIN);
	assert_true(narrow[1] == 0 && narrow[2] == -INFINITY);
	assert_true(wide[3] == INFINITY && wide[4] == 0 && wide[5] == INFINITY);
	assert_true(wide[6] == 0 && signbit(wide[6]));
	assert_true(gpf_double(json(gpf_test_format("%.0f", DBL_MAX))) == DBL_MAX);
}

static void
special_numbers_may_be_bare_or_quoted(void **state)
{
	const double *numbers =
		gpf_doubles(&arena, json("[NaN, -Infinity, null, true, \"Infinity\", \"5E-1\"]"), 6);

	assert_true(isnan(numbers[0]) && numbers[1] == -INFINITY && isnan(numbers[2]));
	assert_true(numbers[3] == 1 && numbers[4] == INFINITY && numbers[5] == 0.5);
}

static void
integers_keep_every_digit_in_any_spelling(void **state)
{
	const int64_t *numbers = gpf_ints(&arena, json("[9007199254740993, 3.0, 2E2, null, false]"), 5);
	int64_t number;

	assert_memory_equal(numbers, ((int64_t[]){9007199254740993, 3, 200, -1, 0}),
						5 * sizeof(int64_t));
	assert_false(gpf_parse_int("1.5", 3, &number));
	assert_false(gpf_parse_int("9223372036854775808", 19, &number));
	assert_false(gpf_parse_int("1,5", 3, &number));
	assert_false(gpf_parse_int("", 0, &number));
}

static void
a_number_has_one_name(void **state)
{
	static const char *const names[] = {"1", "100", "0", "1234567.5", "2.5e-07", "true", "1.0"};
	const GpfJson *items =
		gpf_items(&arena, json("[1.0, 1e2, -0.0, 1.2345675E6, 0.00000025, true, \"1.0\"]"));

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		assert_string_equal(gpf_name(&arena, &items[i]), names[i]);
}

static void
arrays_of_numbers_may_turn_out_to_hold_more(void **state)
{
	const GpfJson *root = json("[1, [ ], [2, [3 ,4], [5, \"6]\\\\\", {\"k\": [7]}], 8], 9]");
	const GpfJson *outer = gpf_items(&arena, root);
	const GpfJson *middle = gpf_items(&arena, &outer[2]);
	const GpfJson *inner = gpf_items(&arena, &middle[2]);

	assert_int_equal(gpf_count(root), 4);
	assert_int_equal(gpf_count(&outer[1]), 0);
	assert_int_equal(gpf_count(&outer[2]), 4);
	assert_int_equal(gpf_ints(&arena, &middle[1], 2)[1], 4);
	assert_int_equal(gpf_int(&inner[0]), 5);
	assert_string_equal(gpf_string(&inner[1]), "6]\\");
	assert_int_equal(gpf_ints(&arena, gpf_get(&inner[2], "k"), 1)[0], 7);
	assert_int_equal(gpf_int(&middle[3]), 8);
	assert_int_equal(gpf_int(&outer[3]), 9);
}

static void
arrays_of_numbers_take_no_memory(void **state)
{
	size_t n_pairs = 200000;
	char *text = gpf_test_buffer(6 * n_pairs + 2);
	size_t before = arena.bytes;

	for (size_t i = 0; i < 6 * n_pairs; i++)
		text[i] = ",[1,2]"[i % 6];
	text[0] = '[';
	text[6 * n_pairs] = ']';
	assert_int_equal(gpf_count(json(text)), n_pairs);
	assert_in_range(arena.bytes - before, 0, 32768);
}

static void
the_last_of_repeated_keys_counts_and_null_is_absent(void **state)
{
	const GpfJson *object = json("{\"a\": 1, \"b\": null, \"\\u0061\": 2}");

	assert_int_equal(gpf_int(gpf_get(object, "a")), 2);
	assert_null(gpf_find(object, "b"));
	assert_null(gpf_find(gpf_find(object, "c"), "d"));
}

#define KEY(letter) "L\0\0\0\0\0\0\0\1" letter

static const char ubjson[] = "{" KEY("f") "[$d#U\2\x3f\x00\x00\x00\xc0\x20\x00\x00" /* typed */
	KEY("n") "[#i\4"
			 "i\xff"
			 "U\xff"
			 "I\xff\xfe"
			 "L\0\0\0\1\0\0\0\0" /* counted */
	KEY("p") "["
			 "T"
			 "Z"
			 "D\x3f\xf8\0\0\0\0\0\0"
			 "Cx"
			 "SU\2hi"
			 "]" /* plain */
			 "}";

static void
ubjson_has_three_kinds_of_array(void **state)
{
	const GpfJson *root = gpf_parse_ubjson(&arena, (const uint8_t *) ubjson, sizeof(ubjson) - 1);
	const float *floats = gpf_floats(&arena, gpf_get(root, "f"), 2);
	const GpfJson *plain = gpf_items(&arena, gpf_get(root, "p"));

	assert_true(floats[0] == 0.5 && floats[1] == -2.5);
	assert_memory_equal(gpf_ints(&arena, gpf_get(root, "n"), 4),
						((int64_t[]){-1, 255, -2, INT64_C(1) << 32}), 4 * sizeof(int64_t));
	assert_true(gpf_bool(&plain[0]) && plain[1].type == GPF_NULL && gpf_double(&plain[2]) == 1.5);
	assert_string_equal(gpf_string(&plain[3]), "x");
	assert_string_equal(gpf_string(&plain[4]), "hi");
}

static void
ubjson_cut_anywhere_is_called_truncated(void **state)
{
	for (size_t size = 2; size < sizeof(ubjson) - 1; size++)
		gpf_test_refused_bytes(ubjson, size, NULL, GPF_BAD_FILE, "truncated");
}

static void
ubjson_counts_are_not_believed(void **state)
{
	static const char typed[] = "{" KEY("a") "[$D#L\x20\0\0\0\0\0\0\1........}";
	static const char negative[] = "{" KEY("a") "[#i\xff}";
	static const char weightless[] = "{" KEY("a") "[$Z#l\x7f\xff\xff\xff}";

	gpf_test_refused_bytes(typed, sizeof(typed) - 1, NULL, GPF_BAD_FILE, "truncated");
	gpf_test_refused_bytes(negative, sizeof(negative) - 1, NULL, GPF_BAD_FILE, "negative");
	gpf_test_refused_bytes(weightless, sizeof(weightless) - 1, NULL, GPF_BAD_FILE, "marker");
}

static void
deep_nesting_is_refused(void **state)
{
	static const char text[] = "{\"a\":";
	static const char binary[] = "{" KEY("a");
	size_t size = 1 << 20;
	char *file = memset(gpf_test_buffer(size), '[', size);

	gpf_test_refused_bytes(memcpy(file, text, sizeof(text) - 1), size, NULL, GPF_TOO_LARGE,
						   "nested");
	gpf_test_refused_bytes(memcpy(file, binary, sizeof(binary) - 1), size, NULL, GPF_TOO_LARGE,
						   "nested");
}

static void
bad_json_is_located(void **state)
{
	gpf_test_refused("{\"a\": 1,\n\"b\": [1 2]}", GPF_BAD_FILE, "line 2");
	gpf_test_refused("{} {}", GPF_BAD_FILE, "invalid JSON");
	gpf_test_refused_bytes("{}\0{}", 5, NULL, GPF_BAD_FILE, "invalid JSON");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(text_is_rounded_once),
		IMPORT_TEST(numbers_out_of_range_become_zero_or_infinity),
		IMPORT_TEST(special_numbers_may_be_bare_or_quoted),
		IMPORT_TEST(integers_keep_every_digit_in_any_spelling),
		IMPORT_TEST(a_number_has_one_name),
		IMPORT_TEST(arrays_of_numbers_may_turn_out_to_hold_more),
		IMPORT_TEST(arrays_of_numbers_take_no_memory),
		IMPORT_TEST(the_last_of_repeated_keys_counts_and_null_is_absent),
		IMPORT_TEST(ubjson_has_three_kinds_of_array),
		IMPORT_TEST(ubjson_cut_anywhere_is_called_truncated),
		IMPORT_TEST(ubjson_counts_are_not_believed),
		IMPORT_TEST(deep_nesting_is_refused),
		IMPORT_TEST(bad_json_is_located),
	};

	return cmocka_run_group_tests(tests, NULL, free_arena);
}
