/*
 * Finds rows' values in a model's tables. CatBoost makes hundreds of tables from a few features, so
 * a block of rows goes through one table after another: each loop is then short and has no branch
 * that depends on a row, and the table stays in the cache meanwhile.
 */
#include "model/tables.h"

#include <assert.h>
#include <string.h>

#include "model/keys.h"
#include "model/lanes.h"

#define BLOCK_ROWS GPF_KEYS_AT_ONCE
#define CACHED_OPERANDS 64
#define TABLES_AT_ONCE 8

/* Stands for a value that is no category's hash. */
#define NO_HASH ((uint64_t) 1 << 32)

/* A value for each row of a block, and for as many more as fill a vector. */
typedef union Column
{
	double numbers[BLOCK_ROWS];
	uint64_t words[BLOCK_ROWS];
	GpfDoubles number_vectors[BLOCK_ROWS / GPF_LANES];
	GpfBits word_vectors[BLOCK_ROWS / GPF_LANES];
} Column;

/* What a part reads from a feature or a map. */
typedef enum Form
{
	NUMBERS,
	HASHES,
	POSITIONS, /* of the hashes, in the table that numbers them */
	N_FORMS
} Form;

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
	size_t n_vectors;
	uint32_t tags[CACHED_OPERANDS]; /* which operand each place holds; 0 if none */
	Operand operands[CACHED_OPERANDS];
} Block;

static size_t
smaller(size_t a, size_t b)
{
	return a < b ? a : b;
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

static void
convert_to_positions(Operand *operand, const GpfTable *numbering, size_t count)
{
	const uint64_t *hashes = operand->values.words;
	uint64_t keys[BLOCK_ROWS];

	for (size_t r = 0; r < count; r++)
		keys[r] = hashes[r] * numbering->terms[0].weight;
	gpf_find_keys(numbering, keys, count);
	for (size_t r = 0; r < count; r++)
		operand->values.words[r] = hashes[r] == NO_HASH ? numbering->n_keys : keys[r];
	operand->lacks_a_hash = false;
}

static void
read_operand(const Block *block, const GpfKeyPart *part, const GpfTerm *term, Operand *operand)
{
	const GpfInputs *inputs = block->inputs;
	const GpfMap *map = gpf_part_map(inputs, part);
	const double *row = block->features;
	size_t n_features = inputs->n_features;
	size_t feature = part->feature;
	size_t count = block->count;

	operand->values.word_vectors[block->n_vectors - 1] = (GpfBits){0};
	for (size_t r = 0; r < count; r++, row += n_features)
		operand->values.numbers[r] = map ? gpf_apply_map(inputs, map, row) : row[feature];
	operand->lacks_a_hash = false;
	if (part->kind == GPF_PART_HASH)
		convert_to_hashes(operand, count);
	if (term->numbering != NULL)
		convert_to_positions(operand, term->numbering, count);
}

/* Valid until the next call. A category's two forms are kept in places far apart. */
static inline const Operand *
operand_of(Block *block, const GpfTable *table, uint32_t i)
{
	const GpfKeyPart *part = &table->parts[i];
	Form form = part->kind != GPF_PART_HASH ? NUMBERS : table->grid == NULL ? HASHES : POSITIONS;
	uint32_t tag = 1 + N_FORMS * part->feature + form;
	uint32_t place = (part->feature + (form == HASHES ? CACHED_OPERANDS / 2 : 0)) % CACHED_OPERANDS;

	if (block->tags[place] != tag)
		read_operand(block, part, &table->terms[i], &block->operands[place]);
	block->tags[place] = tag;
	return &block->operands[place];
}

/* `sums` becomes `before`, plus the part's value times its weight. */
GPF_INLINE void
add_part(const GpfKeyPart *part, const Column *operand, uint64_t weight, size_t n_vectors,
		 const Column *before, Column *sums)
{
	const GpfDoubles *x = operand->number_vectors;
	const GpfBits *from = before->word_vectors;
	GpfBits *to = sums->word_vectors;
	double value = part->value;

	switch (part->kind)
	{
		case GPF_PART_HASH:
#pragma GCC unroll 4
			for (size_t r = 0; r < n_vectors * GPF_LANES; r++)
				sums->words[r] = before->words[r] + operand->words[r] * weight;
			break;
		case GPF_PART_EQUAL:
			for (size_t i = 0; i < n_vectors; i++)
				to[i] = from[i] + ((GpfBits) (x[i] == value) & weight);
			break;
		case GPF_PART_GREATER:
#pragma GCC unroll 4
			for (size_t i = 0; i < n_vectors; i++)
				to[i] = from[i] + ((GpfBits) (x[i] > value) & weight);
			break;
		case GPF_PART_GREATER_OR_MISSING:
			for (size_t i = 0; i < n_vectors; i++)
				to[i] = from[i] + (~(GpfBits) (x[i] <= value) & weight);
			break;
	}
}

/* Gives each row its key, or its cell in a grid. Returns false if some row lacks a hash. */
static GPF_ALSO_FOR_AVX2 bool
add_parts(Block *block, const GpfTable *table, Column *sums)
{
	static const Column zeros;
	bool all_hashed = true;

	assert(table->n_parts > 0);
	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		const Operand *operand = operand_of(block, table, i);

		if (i == 0 && table->terms[0].numbering != NULL) /* whose weight is 1 */
			memcpy(sums, &operand->values, block->n_vectors * sizeof(GpfBits));
		else
			add_part(&table->parts[i], &operand->values, table->terms[i].weight, block->n_vectors,
					 i == 0 ? &zeros : sums, sums);
		all_hashed &= !operand->lacks_a_hash;
	}
	return all_hashed;
}

/* A missing category is one that the table has never seen. */
static void
forget_unhashed(Block *block, const GpfTable *table, uint64_t *positions)
{
	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		const Operand *operand = operand_of(block, table, i);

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
		const float *values = (table->grid != NULL ? table->grid : table->values) + j;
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
		all_hashed[t] = add_parts(block, &tables[t], &keys[t]);
		if (tables[t].grid == NULL)
			__builtin_prefetch(&tables[t].directory[keys[t].words[0] >> tables[t].directory_shift]);
	}
	for (size_t t = 0; t < n_tables; t++)
		if (tables[t].grid == NULL)
			gpf_find_keys(&tables[t], keys[t].words, block->count);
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
		block.n_vectors = (block.count + GPF_LANES - 1) / GPF_LANES;
		memset(block.tags, 0, sizeof(block.tags));
		for (size_t t = 0; t < derived->n_tables; t += TABLES_AT_ONCE)
			look_up(&block, &derived->tables[t], smaller(derived->n_tables - t, TABLES_AT_ONCE),
					type, (char *) rows + first * gpf_row_bytes(inputs, type));
	}
}
