/*
 * Finds rows' keys in a model's tables. CatBoost makes hundreds of tables from a few features, so a
 * block of rows goes through one table after another: each loop is then short and has no branch
 * that depends on a row, and the table stays in the cache meanwhile.
 */
#include "model/tables.h"

#include <string.h>

/* Each part makes a key into KEY_MULTIPLIER * (key + KEY_MULTIPLIER * value), starting from 0. */
#define KEY_MULTIPLIER UINT64_C(0x4906ba494954cb65)

#define BLOCK_ROWS 256
#define CACHED_OPERANDS 64
#define TABLES_AT_ONCE 8

/* A directory has at least this many entries for each key, until it has 2^MOST_DIRECTORY_BITS. */
#define ENTRIES_FOR_A_KEY 3
#define MOST_DIRECTORY_BITS 24

/* Stands for a value that is no category's hash. */
#define NO_HASH ((uint64_t) 1 << 32)

typedef double Doubles __attribute__((vector_size(16)));
typedef uint64_t Words __attribute__((vector_size(16)));

/* A value for each row of a block, and for one more if that makes a pair. */
typedef union Column
{
	double numbers[BLOCK_ROWS];
	uint64_t words[BLOCK_ROWS];
	Doubles number_pairs[BLOCK_ROWS / 2];
	Words word_pairs[BLOCK_ROWS / 2];
} Column;

/* What parts of keys read from a feature or a map: its numbers, or its hashes as words. */
typedef struct Operand
{
	Column values;
	bool lacks_a_hash;
} Operand;

typedef struct Block
{
	const GpfInputs *inputs;
	const double *features;
	size_t count;
	uint32_t tags[CACHED_OPERANDS]; /* which operand each place holds; 0 if none */
	Operand operands[CACHED_OPERANDS];
} Block;

static size_t
smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Keys are well mixed, so few share their highest bits. */
void
gpf_index_table(GpfTable *table, GpfArena *arena)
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
		table->directory[entry] = smaller(before, last_pair);
	}
}

static void
convert_to_hashes(Operand *operand, size_t count)
{
	for (size_t r = 0; r < count; r++)
	{
		double x = operand->values.numbers[r];
		bool is_hash = x >= 0 && x <= UINT32_MAX;

		operand->values.words[r] = is_hash ? (uint64_t) (int64_t) (int32_t) (uint32_t) x : NO_HASH;
		operand->lacks_a_hash |= !is_hash;
	}
}

/* Valid until the next call. */
static const Operand *
operand_of(Block *block, const GpfKeyPart *part)
{
	const GpfInputs *inputs = block->inputs;
	uint32_t tag = 1 + 2 * part->feature + (part->kind == GPF_PART_HASH);
	uint32_t place = part->feature % CACHED_OPERANDS;
	Operand *operand = &block->operands[place];

	if (block->tags[place] == tag)
		return operand;
	block->tags[place] = tag;

	const GpfMap *map = gpf_part_map(inputs, part);

	for (size_t r = 0; r < block->count; r++)
	{
		const double *row = block->features + r * inputs->n_features;

		operand->values.numbers[r] = map ? gpf_apply_map(inputs, map, row) : row[part->feature];
	}
	if (block->count % 2 != 0)
		operand->values.numbers[block->count] = 0;
	operand->lacks_a_hash = false;
	if (part->kind == GPF_PART_HASH)
		convert_to_hashes(operand, block->count);
	return operand;
}

static void
add_part(const GpfKeyPart *part, const Column *operand, uint64_t weight, size_t count, Column *keys)
{
	const Doubles *x = operand->number_pairs;
	double value = part->value;
	size_t n_pairs = (count + 1) / 2;

	switch (part->kind)
	{
		case GPF_PART_HASH:
#pragma GCC unroll 4
			for (size_t r = 0; r < count; r++)
				keys->words[r] += operand->words[r] * weight;
			break;
		case GPF_PART_EQUAL:
			for (size_t i = 0; i < n_pairs; i++)
				keys->word_pairs[i] += (Words) (x[i] == value) & weight;
			break;
		case GPF_PART_GREATER:
#pragma GCC unroll 4
			for (size_t i = 0; i < n_pairs; i++)
				keys->word_pairs[i] += (Words) (x[i] > value) & weight;
			break;
		case GPF_PART_GREATER_OR_MISSING:
			for (size_t i = 0; i < n_pairs; i++)
				keys->word_pairs[i] += ~(Words) (x[i] <= value) & weight;
			break;
	}
}

/*
 * Mixing only multiplies and adds, so a key is the sum of its parts' values, each times a power of
 * the multiplier. Returns false if some row lacks a hash.
 */
static bool
mix_keys(Block *block, const GpfTable *table, Column *keys)
{
	uint64_t weight = KEY_MULTIPLIER;
	bool all_hashed = true;

	memset(keys, 0, (block->count + 1) / 2 * sizeof(Words));
	for (uint32_t i = table->n_parts; i-- > 0;)
	{
		const Operand *operand = operand_of(block, &table->parts[i]);

		weight *= KEY_MULTIPLIER;
		add_part(&table->parts[i], &operand->values, weight, block->count, keys);
		all_hashed &= !operand->lacks_a_hash;
	}
	return all_hashed;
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

			key = KEY_MULTIPLIER * (key + KEY_MULTIPLIER * value);
		}
		if (search(table, key) < table->n_keys)
			return true;
	}
	return false;
}

/* Replaces each key by what search() gives. */
static void
find_keys(const GpfTable *table, uint64_t *keys, size_t count)
{
	const uint64_t *known = table->keys;
	const uint32_t *directory = table->directory;
	uint32_t shift = table->directory_shift;
	size_t n_keys = table->n_keys;
	uint32_t starts[BLOCK_ROWS];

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

/* A missing category is one that the table has never seen. */
static void
forget_unhashed(Block *block, const GpfTable *table, uint64_t *positions)
{
	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		const Operand *operand = operand_of(block, &table->parts[i]);

		for (size_t r = 0; operand->lacks_a_hash && r < block->count; r++)
			if (operand->values.words[r] == NO_HASH)
				positions[r] = table->n_keys;
	}
}

static void
copy_values(const Block *block, const GpfTable *table, const uint64_t *positions, GpfRowType type,
			void *rows)
{
	size_t stride = block->inputs->n_columns;
	size_t n_columns = table->n_columns;
	size_t count = block->count;

	for (size_t j = 0; j < n_columns; j++)
	{
		const float *values = table->values + j;
		size_t column = table->first_column + j;

		if (type == GPF_FLOAT32)
#pragma GCC unroll 4
			for (size_t r = 0; r < count; r++)
				((float *) rows)[r * stride + column] = values[positions[r] * n_columns];
		else
			for (size_t r = 0; r < count; r++)
				((double *) rows)[r * stride + column] = values[positions[r] * n_columns];
	}
}

/* Each stage is done for all the tables, so that even a single row's cache misses overlap. */
static void
look_up(Block *block, const GpfTable *tables, size_t n_tables, GpfRowType type, void *rows)
{
	Column keys[TABLES_AT_ONCE];
	bool all_hashed[TABLES_AT_ONCE];

	for (size_t t = 0; t < n_tables; t++)
	{
		all_hashed[t] = mix_keys(block, &tables[t], &keys[t]);
		__builtin_prefetch(&tables[t].directory[keys[t].words[0] >> tables[t].directory_shift]);
	}
	for (size_t t = 0; t < n_tables; t++)
		find_keys(&tables[t], keys[t].words, block->count);
	for (size_t t = 0; t < n_tables; t++)
	{
		if (!all_hashed[t])
			forget_unhashed(block, &tables[t], keys[t].words);
		copy_values(block, &tables[t], keys[t].words, type, rows);
	}
}

void
gpf_look_up_tables(const GpfInputs *inputs, const double *features, uint32_t count, GpfRowType type,
				   void *rows)
{
	const GpfDerived *derived = inputs->derived;
	Block block;

	block.inputs = inputs;
	for (size_t first = 0; first < count; first += BLOCK_ROWS)
	{
		block.features = features + first * inputs->n_features;
		block.count = smaller(count - first, BLOCK_ROWS);
		memset(block.tags, 0, sizeof(block.tags));
		for (size_t t = 0; t < derived->n_tables; t += TABLES_AT_ONCE)
			look_up(&block, &derived->tables[t], smaller(derived->n_tables - t, TABLES_AT_ONCE),
					type, (char *) rows + first * gpf_row_bytes(inputs, type));
	}
}
