/*
 * Indexes a model's tables, and finds keys in them.
 *
 * Most of CatBoost's tables combine a category or two with a few yes-or-no tests, and have a key
 * for most of the combinations. Such a table gets a grid, with a cell for every combination, so
 * that a row needs no search. Its categories are numbered by a table that is keyed by one of them
 * alone, which is searched once for all the grids.
 */
#include "model/keys.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"

/* A directory has at least this many entries for each key, until it has 2^MOST_DIRECTORY_BITS. */
#define ENTRIES_FOR_A_KEY 3
#define MOST_DIRECTORY_BITS 24

#define MOST_CELLS_FOR_A_KEY 4

/* Keys are well mixed, so few share their highest bits. */
static void
make_directory(GpfTable *table, GpfArena *arena)
{
	uint32_t last_pair = table->n_keys < 2 ? 0 : table->n_keys - 2;
	uint32_t bits = 1;

	while (bits < MOST_DIRECTORY_BITS && (1U << bits) / ENTRIES_FOR_A_KEY < table->n_keys)
		bits++;
	table->directory_shift = 64 - bits;
	table->directory = GPF_NEW(arena, uint32_t, ((size_t) 1 << bits) + 1);
	for (uint32_t i = 0; i < table->n_keys; i++)
		table->directory[(table->keys[i] >> table->directory_shift) + 1]++;
	for (uint32_t entry = 1, before = 0; entry <= 1U << bits; entry++)
	{
		before += table->directory[entry];
		table->directory[entry] = before < last_pair ? before : last_pair;
	}
}

/* The key's position, or n_keys. */
static size_t
search(const GpfTable *table, uint64_t key)
{
	size_t at = 0;

	for (uint32_t n = table->n_keys; n > 1; n -= n / 2)
		at += table->keys[at + n / 2] <= key ? n / 2 : 0;
	return table->n_keys > 0 && table->keys[at] == key ? at : table->n_keys;
}

bool
gpf_table_has_hash(const GpfTable *table, uint32_t hash)
{
	for (uint32_t answers = 0; answers < 1U << table->n_parts; answers++)
	{
		uint64_t key = 0;

		for (uint32_t i = 0; i < table->n_parts; i++)
		{
			uint64_t value = table->parts[i].kind == GPF_PART_HASH
								 ? (uint64_t) (int64_t) (int32_t) hash
								 : answers >> i & 1;

			key = GPF_KEY_MULTIPLIER * (key + GPF_KEY_MULTIPLIER * value);
		}
		if (search(table, key) < table->n_keys)
			return true;
	}
	return false;
}

void
gpf_find_keys(const GpfTable *table, uint64_t *keys, size_t count)
{
	const uint64_t *known = table->keys;
	const uint32_t *directory = table->directory;
	uint32_t shift = table->directory_shift;
	size_t n_keys = table->n_keys;
	uint32_t starts[GPF_KEYS_AT_ONCE];

	assert(count <= GPF_KEYS_AT_ONCE && directory != NULL);
	if (n_keys < 2)
	{
		for (size_t r = 0; r < count; r++)
			keys[r] = search(table, keys[r]);
		return;
	}

	/* A loop of its own lets many more cache misses overlap. */
#pragma GCC unroll 4
	for (size_t r = 0; r < count; r++)
	{
		starts[r] = directory[keys[r] >> shift];
		__builtin_prefetch(&known[starts[r]]);
	}
#pragma GCC unroll 2
	for (size_t r = 0; r < count; r++)
	{
		uint64_t key = keys[r];
		size_t at = starts[r];

		at += known[at] < key;
		if (__builtin_expect(known[at] < key, 0))
			keys[r] = search(table, key);
		else
			keys[r] = known[at] == key ? at : n_keys;
	}
}

static void
weigh_parts_of_keys(GpfTable *table)
{
	uint64_t weight = GPF_KEY_MULTIPLIER;

	for (uint32_t i = table->n_parts; i-- > 0;)
		table->terms[i] = (GpfTerm){.weight = weight *= GPF_KEY_MULTIPLIER};
}

/* How many values a part takes in a grid, where the last of a category's stands for all others. */
static uint64_t
radix_of(const GpfTable *numbering)
{
	return numbering != NULL ? (uint64_t) numbering->n_keys + 1 : 2;
}

/* Returns the number of cells, or 0 if the table is not to have a grid. */
static uint64_t
weigh_parts_of_cells(const GpfTable *table, const GpfTable *const *numberings, GpfTerm *terms)
{
	uint64_t most_cells = MOST_CELLS_FOR_A_KEY * ((uint64_t) table->n_keys + 1);
	uint64_t n_cells = 1;

	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		bool is_hash = table->parts[i].kind == GPF_PART_HASH;
		const GpfTable *numbering = is_hash ? numberings[table->parts[i].feature] : NULL;

		if ((is_hash && (numbering == NULL || numbering == table)) ||
			radix_of(numbering) > most_cells / n_cells)
			return 0;
		terms[i] = (GpfTerm){n_cells, numbering};
		n_cells *= radix_of(numbering);
	}
	return n_cells;
}

/* Returns false if one of the cell's categories is that which stands for all others. */
static bool
key_of_cell(const GpfTable *table, const GpfTerm *terms, const uint32_t *digits, uint64_t *key)
{
	*key = 0;
	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		const GpfTable *numbering = terms[i].numbering;

		if (numbering != NULL && digits[i] == numbering->n_keys)
			return false;

		/* A category's own key is what it adds to any key, as the last part. */
		*key = GPF_KEY_MULTIPLIER * *key +
			   (numbering != NULL ? numbering->keys[digits[i]]
								  : GPF_KEY_MULTIPLIER * GPF_KEY_MULTIPLIER * digits[i]);
	}
	return true;
}

/* Returns how many of the table's keys have a cell. */
static uint64_t
fill_grid(const GpfTable *table, const GpfTerm *terms, uint64_t n_cells, float *grid,
		  GpfArena *arena)
{
	uint32_t *digits = GPF_NEW(arena, uint32_t, table->n_parts);
	size_t n_columns = table->n_columns;
	uint64_t n_found = 0;

	for (uint64_t cell = 0; cell < n_cells; cell++)
	{
		uint64_t position = 0;

		if (key_of_cell(table, terms, digits, &position))
			gpf_find_keys(table, &position, 1);
		else
			position = table->n_keys;
		n_found += position < table->n_keys;
		memcpy(grid + cell * n_columns, table->values + position * n_columns,
			   n_columns * sizeof(float));
		for (uint32_t i = 0; i < table->n_parts && ++digits[i] == radix_of(terms[i].numbering); i++)
			digits[i] = 0;
	}
	gpf_release(arena, digits);
	return n_found;
}

/* A table keeps its directory if it has a category that the numbering lacks. */
static void
try_grid(GpfTable *table, const GpfTable *const *numberings, GpfArena *arena)
{
	GpfTerm *terms = GPF_NEW(arena, GpfTerm, table->n_parts);
	uint64_t n_cells = weigh_parts_of_cells(table, numberings, terms);
	float *grid = gpf_alloc(arena, n_cells, table->n_columns * sizeof(float));

	if (n_cells > 0 && fill_grid(table, terms, n_cells, grid, arena) == table->n_keys)
	{
		memcpy(table->terms, terms, table->n_parts * sizeof(GpfTerm));
		table->grid = grid;
		gpf_release(arena, table->directory);
		table->directory = NULL;
	}
	else
		gpf_release(arena, grid);
	gpf_release(arena, terms);
}

void
gpf_index_keys(const GpfInputs *inputs, GpfArena *arena)
{
	const GpfDerived *derived = inputs->derived;

	if (derived->n_tables == 0)
		return;

	GpfTable *end = derived->tables + derived->n_tables;

	/*
	 * For each feature and map, the largest table that is keyed by it alone. It must have a key, so
	 * that every part at least doubles a grid's cells, and a grid has few parts.
	 */
	const GpfTable **numberings =
		GPF_NEW(arena, const GpfTable *, (size_t) inputs->n_features + derived->n_maps);

	for (const GpfTable *table = derived->tables; table < end; table++)
	{
		const GpfTable **numbering = &numberings[table->parts[0].feature];

		if (table->n_parts == 1 && table->parts[0].kind == GPF_PART_HASH &&
			table->n_keys > (*numbering != NULL ? (*numbering)->n_keys : 0))
			*numbering = table;
	}
	for (GpfTable *table = derived->tables; table < end; table++)
	{
		gpf_check_cancel();
		table->terms = GPF_NEW(arena, GpfTerm, table->n_parts);
		table->grid = NULL;
		weigh_parts_of_keys(table);
		make_directory(table, arena);
		try_grid(table, numberings, arena);
	}
	gpf_release(arena, numberings);
}
