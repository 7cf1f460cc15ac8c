/*
 * Tables of category statistics, at random, against the plain meaning of their keys.
 */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "model/derived.h"

/* More features than a block keeps at hand, and more rows than it holds. */
#define N_FEATURES 150
#define N_ROWS 701
#define N_TABLES 180
#define N_DENSE_TABLES 60
#define N_NUMBERED 6 /* features with a table of their own */
#define HASH_STEP 107374182.0
#define MOST_PARTS 6

static uint64_t random_state = 1;
static double features[N_ROWS][N_FEATURES];

static uint32_t
below(uint32_t limit)
{
	random_state = random_state * UINT64_C(6364136223846793005) + 1;
	return (random_state >> 33) % limit;
}

static bool
is_hashed(uint32_t feature)
{
	return feature % 3 == 0;
}

/* A few features have values that are no hash. */
static double
random_value(uint32_t feature)
{
	static const double odd[] = {NAN, -1, 4294967296.0};

	if (!is_hashed(feature))
		return below(10) == 0 ? NAN : (double) below(7) - 3;
	return feature % 15 == 0 && below(10) == 0 ? odd[below(3)] : below(40) * HASH_STEP;
}

/* Returns false if the row has no key. */
static bool
key_of(const GpfTable *table, const double *row, uint64_t *key)
{
	const uint64_t multiplier = UINT64_C(0x4906ba494954cb65);

	*key = 0;
	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		GpfKeyPart part = table->parts[i];
		double x = row[part.feature];
		int64_t value = part.kind == GPF_PART_EQUAL ? x == part.value : x > part.value;

		if (part.kind == GPF_PART_GREATER_OR_MISSING && isnan(x))
			value = 1;
		if (part.kind == GPF_PART_HASH && !(x >= 0 && x <= UINT32_MAX))
			return false;
		if (part.kind == GPF_PART_HASH)
			value = (int32_t) (uint32_t) x;
		*key = multiplier * (*key + multiplier * value);
	}
	return true;
}

static uint32_t
position_of(const GpfTable *table, uint64_t key)
{
	uint32_t at = 0;

	while (at < table->n_keys && table->keys[at] != key)
		at++;
	return at;
}

static int
compare_keys(const void *a, const void *b)
{
	return (*(const uint64_t *) a > *(const uint64_t *) b) -
		   (*(const uint64_t *) a < *(const uint64_t *) b);
}

static void
finish_table(GpfArena *arena, GpfTable *table)
{
	qsort(table->keys, table->n_keys, sizeof(uint64_t), compare_keys);
	table->values = GPF_NEW(arena, float, (size_t) (table->n_keys + 1) * table->n_columns);
	for (uint32_t i = 0; i < (table->n_keys + 1) * table->n_columns; i++)
		table->values[i] = (float) i;
}

/* It has the keys of some rows, and near misses of others, which crowd its directory. */
static GpfTable
random_table(GpfArena *arena, uint32_t most_keys)
{
	GpfTable table = {.n_parts = 1 + below(MOST_PARTS), .n_columns = 1 + below(3)};

	table.parts = GPF_NEW(arena, GpfKeyPart, table.n_parts);
	for (uint32_t i = 0; i < table.n_parts; i++)
	{
		GpfKeyPartKind kind = below(4);
		uint32_t feature = kind == GPF_PART_HASH ? 3 * below(N_FEATURES / 3) : below(N_FEATURES);

		table.parts[i] = (GpfKeyPart){kind, feature, fmax(random_value(feature), -3)};
	}
	table.keys = GPF_NEW(arena, uint64_t, most_keys);
	for (uint32_t i = 0; i < most_keys; i++)
	{
		uint64_t key;

		key_of(&table, features[below(N_ROWS)], &key);
		key += below(2) ? 0 : (uint64_t) below(9) - 4;
		if (position_of(&table, key) == table.n_keys)
			table.keys[table.n_keys++] = key;
	}
	finish_table(arena, &table);
	return table;
}

/*
 * A table of nearly all the combinations that rows have, of categories of the first few
 * features and of tests. Most such tables get a grid.
 */
static GpfTable
dense_table(GpfArena *arena, uint32_t number)
{
	uint32_t n_parts = number < N_NUMBERED ? 1 : 1 + below(3);
	GpfTable table = {.n_parts = n_parts, .n_columns = 1 + below(3)};

	table.parts = GPF_NEW(arena, GpfKeyPart, n_parts);
	for (uint32_t i = 0; i < n_parts; i++)
	{
		GpfKeyPartKind kind = number < N_NUMBERED || below(2) ? GPF_PART_HASH : below(4);
		uint32_t category = number < N_NUMBERED ? number : below(N_NUMBERED + 1);

		table.parts[i] = (GpfKeyPart){kind, 3 * category + (kind != GPF_PART_HASH), 0};
	}
	table.keys = GPF_NEW(arena, uint64_t, N_ROWS);
	for (uint32_t r = 0; r < N_ROWS; r++)
	{
		uint64_t key;
		bool is_unseen = false;

		/* One category is in no table, and another is in all but the second feature's own. */
		for (uint32_t i = 0; i < n_parts; i++)
			is_unseen |= table.parts[i].kind == GPF_PART_HASH &&
						 features[r][table.parts[i].feature] <= (number == 1 ? HASH_STEP : 0);
		if (!is_unseen && key_of(&table, features[r], &key) &&
			position_of(&table, key) == table.n_keys)
			table.keys[table.n_keys++] = key;
	}
	finish_table(arena, &table);
	return table;
}

static void
check_row(const GpfDerived *derived, const double *row, GpfRowType type, const void *columns)
{
	for (uint32_t t = 0; t < derived->n_tables; t++)
	{
		const GpfTable *table = &derived->tables[t];
		uint64_t key;
		uint32_t position = key_of(table, row, &key) ? position_of(table, key) : table->n_keys;

		for (uint32_t j = 0, c = table->first_column; j < table->n_columns; j++, c++)
			assert_true((type == GPF_FLOAT32
							 ? ((const float *) columns)[c]
							 : ((const double *) columns)[c]) == position * table->n_columns + j);
	}
}

static void
any_number_of_rows_find_their_keys(void **state)
{
	static const uint32_t counts[] = {N_ROWS, 256, 3, 1};
	GpfFeature kinds[N_FEATURES] = {0};
	GpfTable tables[N_TABLES];
	GpfDerived derived = {.n_tables = N_TABLES, .tables = tables};
	GpfInputs inputs = {.n_features = N_FEATURES,
						.features = kinds,
						.missing_value = NAN,
						.n_columns = N_FEATURES,
						.derived = &derived};
	GpfArena arena = {0};

	for (uint32_t f = 0; f < N_FEATURES; f++)
	{
		kinds[f].kind = is_hashed(f) ? GPF_HASHED : GPF_NUMERIC;
		for (uint32_t r = 0; r < N_ROWS; r++)
			features[r][f] = random_value(f);
	}
	for (uint32_t t = 0; t < N_TABLES; t++)
	{
		tables[t] = t < N_DENSE_TABLES
						? dense_table(&arena, t)
						: random_table(&arena, t < N_DENSE_TABLES + 30 ? t % 5 : below(400));
		inputs.n_columns += tables[t].n_columns;
	}
	gpf_index_inputs(&inputs, &arena);

	uint32_t n_grids = 0;

	for (uint32_t t = 0; t < N_DENSE_TABLES; t++)
		n_grids += tables[t].grid != NULL;
	assert_in_range(n_grids, N_DENSE_TABLES / 3, N_DENSE_TABLES - N_NUMBERED - 5);

	for (int type = GPF_FLOAT32; type <= GPF_FLOAT64; type *= 2)
		for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++)
		{
			size_t row_bytes = gpf_row_bytes(&inputs, type);
			char *rows = gpf_alloc(&arena, counts[i], row_bytes);

			gpf_encode_rows(&inputs, (double *) features, counts[i], type, rows);
			for (uint32_t r = 0; r < counts[i]; r++)
				check_row(&derived, features[r], type, rows + r * row_bytes);
		}
	gpf_arena_free(&arena);
}

/* Such a category adds no cells, so nothing would limit the parts that each cell must go through.
 */
static void
a_table_without_keys_numbers_no_grid(void **state)
{
	GpfFeature feature = {.kind = GPF_HASHED};
	GpfKeyPart parts[MOST_PARTS] = {0};
	float value = 0;
	GpfTable tables[] = {{.n_parts = 1, .parts = parts, .n_columns = 1, .values = &value},
						 {.n_parts = MOST_PARTS, .parts = parts, .n_columns = 1, .values = &value}};
	GpfDerived derived = {.n_tables = 2, .tables = tables};
	GpfInputs inputs = {.n_features = 1, .features = &feature, .n_columns = 3, .derived = &derived};
	GpfArena arena = {0};

	gpf_index_inputs(&inputs, &arena);
	assert_null(tables[1].grid);
	gpf_arena_free(&arena);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_number_of_rows_find_their_keys),
		cmocka_unit_test(a_table_without_keys_numbers_no_grid),
	};

	return cmocka_run_group_tests_name("tables", tests, NULL, NULL);
}
