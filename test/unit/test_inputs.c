/*
 * From features to columns: rounding, missing values, category names and derived columns.
 */
#include <math.h>
#include <string.h>

#include "forest/forest.h"
#include "importing.h"
#include "model/derived.h"

static uint32_t
hash(const char *name)
{
	return gpf_category_hash(name, strlen(name));
}

/* CatBoost's own values, for a name in each range of lengths that is hashed differently. */
static void
names_hash_as_in_catboost(void **state)
{
	char name[300];

	for (size_t i = 0; i < sizeof(name); i++)
		name[i] = (char) ('a' + i % 10);
	assert_int_equal(hash(""), 797982799);
	assert_int_equal(hash("a"), 3489901818);
	assert_int_equal(hash("42"), 1145636304);
	assert_int_equal(hash("hello"), 4079208671);
	assert_int_equal(hash("é日本"), 1433550296);
	assert_int_equal(hash("category_name"), 2768777743);
	assert_int_equal(gpf_category_hash(name, 20), 3107835514);
	assert_int_equal(gpf_category_hash(name, 50), 3488677253);
	assert_int_equal(gpf_category_hash(name, 130), 2842144300);
	assert_int_equal(gpf_category_hash(name, 300), 878276627);
}

static void
a_name_finds_its_code(void **state)
{
	const char *names[] = {"web", "é", "", "we", "app", "web"};
	GpfFeature feature = {.kind = GPF_NAMED, .n_categories = 6, .categories = names};
	GpfHead head = {.inputs = {.n_features = 1, .features = &feature}};

	gpf_index_inputs(&head.inputs, &head.arena);
	for (int code = 0; code < 5; code++)
		assert_int_equal(gpf_category_code(&feature, names[code], strlen(names[code])), code);
	assert_int_equal(gpf_category_code(&feature, "website", 3), 0);
	assert_int_equal(gpf_category_code(&feature, "website", 4), -1);
	assert_int_equal(gpf_category_code(&feature, "w", 1), -1);
	gpf_arena_free(&head.arena);
}

static void
the_missing_value_is_rounded_like_the_features(void **state)
{
	GpfFeature features[2] = {0};
	GpfHead head = {.inputs = {.n_features = 2, .features = features, .missing_value = NAN}};
	double wide[2];
	float narrow[2];

	assert_true(gpf_columns_are_features(&head.inputs));
	head.inputs.missing_value = 0.1;
	assert_false(gpf_columns_are_features(&head.inputs));
	gpf_encode_row(&head.inputs, (double[]){0.1, 0.1f}, GPF_FLOAT64, wide);
	assert_true(isnan(wide[0]) && wide[1] == 0.1f);

	head.inputs.float32_input = true;
	gpf_encode_row(&head.inputs, (double[]){0.1f, 1e300}, GPF_FLOAT32, narrow);
	assert_true(isnan(narrow[0]) && narrow[1] == INFINITY);
}

static void
a_lookup_finds_only_exact_values(void **state)
{
	double values[] = {-INFINITY, -1.5, 0, 2, 7};

	for (uint32_t count = 0; count <= 5; count++)
	{
		GpfLookup lookup = {.n_values = count, .values = values};

		for (uint32_t i = 0; i < 5; i++)
		{
			assert_int_equal(gpf_lookup_code(&lookup, values[i]), i < count ? (int64_t) i : -1);
			assert_int_equal(gpf_lookup_code(&lookup, nextafter(values[i], 9)), -1);
		}
		assert_int_equal(gpf_lookup_code(&lookup, -0.0), count > 2 ? 2 : -1);
	}
}

static uint64_t
mix(uint64_t key, int64_t value)
{
	const uint64_t multiplier = UINT64_C(0x4906ba494954cb65);

	return multiplier * (key + multiplier * (uint64_t) value);
}

static void
derived_columns_follow_the_features(void **state)
{
	const double category = UINT32_MAX - 2; /* not a float32, and -3 when signed */
	GpfFeature features[] = {{.kind = GPF_NUMERIC}, {.kind = GPF_HASHED}};
	GpfLookup lookup = {.feature = 1, .n_values = 2, .values = (double[]){5, category}};
	GpfTable tables[] = {
		{.n_parts = 2,
		 .parts = (GpfKeyPart[]){{GPF_PART_HASH, 1, 0}, {GPF_PART_GREATER_OR_MISSING, 0, 4}},
		 .n_keys = 1,
		 .keys = (uint64_t[]){mix(mix(0, -3), 1)},
		 .n_columns = 2,
		 .values = (float[]){10, 11, 20, 21}},
		{.n_parts = 2,
		 .parts = (GpfKeyPart[]){{GPF_PART_EQUAL, 1, category}, {GPF_PART_GREATER, 0, 4}},
		 .n_keys = 1,
		 .keys = (uint64_t[]){mix(mix(0, 1), 0)},
		 .n_columns = 1,
		 .values = (float[]){30, 40}},
	};
	GpfDerived derived = {1, &lookup, 2, tables};
	GpfHead head = {.inputs = {.n_features = 2,
							   .features = features,
							   .float32_input = true,
							   .missing_value = 5,
							   .n_columns = 6,
							   .derived = &derived}};
	const uint32_t *sources;
	float row[6];

	gpf_index_inputs(&head.inputs, &head.arena);
	gpf_encode_row(&head.inputs, (double[]){6, category}, GPF_FLOAT32, row);
	assert_memory_equal(row, ((float[]){6, 0, 1, 10, 11, 40}), sizeof(row));
	gpf_encode_row(&head.inputs, (double[]){4 + 1e-9, category}, GPF_FLOAT32, row);
	assert_memory_equal(row, ((float[]){4, 0, 1, 20, 21, 30}), sizeof(row));
	gpf_encode_row(&head.inputs, (double[]){6, category + 1}, GPF_FLOAT32, row);
	assert_memory_equal(row, ((float[]){6, 0, -1, 20, 21, 40}), sizeof(row));
	gpf_encode_row(&head.inputs, (double[]){5, category}, GPF_FLOAT32, row);
	assert_true(isnan(row[0]) && row[3] == 10 && row[5] == 30);
	gpf_encode_row(&head.inputs, (double[]){6, 5}, GPF_FLOAT32, row);
	assert_true(row[2] == 0);
	gpf_encode_row(&head.inputs, (double[]){6, NAN}, GPF_FLOAT32, row);
	assert_true(isnan(row[2]) && row[3] == 20);

	for (uint32_t column = 2; column < 5; column++)
		assert_true(gpf_column_sources(&head.inputs, column, &sources) == 1 && sources[0] == 1);
	assert_true(gpf_column_sources(&head.inputs, 5, &sources) == 2 && sources[0] == 0 &&
				sources[1] == 1);
	gpf_arena_free(&head.arena);
}

static void
inputs_are_equal_if_all_that_is_stored_is(void **state)
{
	const char *names[] = {"web", "app", "web", "atm"};
	GpfFeature first = {.kind = GPF_NAMED, .n_categories = 2, .categories = names};
	GpfFeature second = first;
	GpfInputs a = {.n_features = 1, .features = &first, .missing_value = NAN, .n_columns = 1};
	GpfInputs b = {.n_features = 1, .features = &second, .missing_value = -NAN, .n_columns = 1};

	assert_true(gpf_inputs_equal(&a, &b));
	b.float32_input = true;
	assert_false(gpf_inputs_equal(&a, &b));
	b.float32_input = false;
	second.categories = names + 2;
	assert_false(gpf_inputs_equal(&a, &b));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(names_hash_as_in_catboost),
		IMPORT_TEST(a_name_finds_its_code),
		IMPORT_TEST(the_missing_value_is_rounded_like_the_features),
		IMPORT_TEST(a_lookup_finds_only_exact_values),
		IMPORT_TEST(derived_columns_follow_the_features),
		IMPORT_TEST(inputs_are_equal_if_all_that_is_stored_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
