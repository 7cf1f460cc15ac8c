/*
 * Computes derived columns, and says which features each is made from.
 */
#include "model/derived.h"

#include <math.h>
#include <stdlib.h>

#include "model/keys.h"
#include "model/lanes.h"
#include "model/tables.h"

#define MOST_COUNTED_EDGES 32

double
gpf_apply_map(const GpfInputs *inputs, const GpfMap *map, const double *features)
{
	double x = features[map->intervals.feature];

	if (isnan(x))
		return map->if_missing;

	uint32_t interval = gpf_interval_of(&map->intervals, x);

	if (map->hashes_other && interval == map->intervals.n_edges)
		return x - inputs->features[map->intervals.feature].n_categories;
	return map->values[interval];
}

const GpfMap *
gpf_part_map(const GpfInputs *inputs, const GpfKeyPart *part)
{
	return part->feature < inputs->n_features
			   ? NULL
			   : &inputs->derived->maps[part->feature - inputs->n_features];
}

static uint32_t
part_feature(const GpfInputs *inputs, const GpfKeyPart *part)
{
	const GpfMap *map = gpf_part_map(inputs, part);

	return map != NULL ? map->intervals.feature : part->feature;
}

/* Writes one column of bins. If the edges are few, counting those below beats a search. */
static GPF_ALSO_FOR_AVX2 void
number_bins(const GpfInputs *inputs, const GpfIntervals *bins, const double *features, size_t count,
			GpfRowType type, char *column)
{
	const GpfIntervals own = *bins;
	const GpfDoubles zeros = {0};
	size_t n_features = inputs->n_features;
	size_t row_bytes = gpf_row_bytes(inputs, type);
	size_t r = 0;

	features += own.feature;
	for (; own.n_edges <= MOST_COUNTED_EDGES && r + GPF_LANES <= count; r += GPF_LANES)
	{
		GpfDoubles x = zeros;
		GpfDoubles bin = zeros;

#pragma GCC unroll 4
		for (size_t lane = 0; lane < GPF_LANES; lane++)
			x[lane] = features[(r + lane) * n_features];
		for (size_t i = 0; i < own.n_edges; i++)
			bin += GPF_WHERE(x > own.edges[i], zeros + 1, zeros);
		bin = GPF_MISSING_WHERE(~(x <= (double) INFINITY), bin);
#pragma GCC unroll 4
		for (size_t lane = 0; lane < GPF_LANES; lane++)
			gpf_set_column(column + (r + lane) * row_bytes, type, 0, bin[lane]);
	}
	for (; r < count; r++)
	{
		double x = features[r * n_features];

		gpf_set_column(column + r * row_bytes, type, 0, isnan(x) ? x : gpf_interval_of(&own, x));
	}
}

void
gpf_derive_columns(const GpfInputs *inputs, const double *features, uint32_t count, GpfRowType type,
				   void *rows)
{
	const GpfDerived *derived = inputs->derived;
	char *first_bins = (char *) rows + (size_t) (inputs->n_columns - derived->n_bins) * type;

	if (derived->n_tables > 0)
		gpf_look_up_tables(inputs, features, count, type, rows);
	for (size_t i = 0; i < derived->n_bins; i++)
		number_bins(inputs, &derived->bins[i], features, count, type, first_bins + i * type);
	for (uint32_t i = 0; i < derived->n_lookups; i++)
		for (size_t r = 0; r < count; r++)
		{
			const GpfLookup *lookup = &derived->lookups[i];
			double x = features[r * inputs->n_features + lookup->feature];

			gpf_set_column((char *) rows + r * gpf_row_bytes(inputs, type), type,
						   inputs->n_features + i,
						   isnan(x) ? x : (double) gpf_lookup_code(lookup, x));
		}
}

static int
compare_features(const void *a, const void *b)
{
	uint32_t first = *(const uint32_t *) a;
	uint32_t second = *(const uint32_t *) b;

	return (first > second) - (first < second);
}

static void
list_sources(const GpfInputs *inputs, GpfArena *arena, GpfTable *table)
{
	uint32_t *sources = GPF_NEW(arena, uint32_t, table->n_parts);
	uint32_t count = 0;

	for (uint32_t i = 0; i < table->n_parts; i++)
		if (table->parts[i].kind == GPF_PART_HASH)
			sources[count++] = part_feature(inputs, &table->parts[i]);
	if (count == 0)
		for (; count < table->n_parts; count++)
			sources[count] = part_feature(inputs, &table->parts[count]);
	qsort(sources, count, sizeof(*sources), compare_features);

	table->sources = sources;
	table->n_sources = 0;
	for (uint32_t i = 0; i < count; i++)
		if (i == 0 || sources[i] != sources[table->n_sources - 1])
			sources[table->n_sources++] = sources[i];
}

void
gpf_index_derived(GpfInputs *inputs, GpfArena *arena)
{
	uint32_t column = inputs->n_features + inputs->derived->n_lookups;

	for (uint32_t i = 0; i < inputs->derived->n_tables; i++)
	{
		GpfTable *table = &inputs->derived->tables[i];

		table->first_column = column;
		column += table->n_columns;
		list_sources(inputs, arena, table);
	}
	gpf_index_keys(inputs, arena);
}

const GpfIntervals *
gpf_column_bins(const GpfInputs *inputs, uint32_t column)
{
	const GpfDerived *derived = inputs->derived;
	uint32_t from_end = inputs->n_columns - column;

	return derived != NULL && from_end <= derived->n_bins
			   ? &derived->bins[derived->n_bins - from_end]
			   : NULL;
}

uint32_t
gpf_column_sources(const GpfInputs *inputs, uint32_t column, const uint32_t **features)
{
	const GpfDerived *derived = inputs->derived;
	const GpfIntervals *bins = gpf_column_bins(inputs, column);

	if (bins != NULL)
	{
		*features = &bins->feature;
		return 1;
	}
	if (column - inputs->n_features < derived->n_lookups)
	{
		*features = &derived->lookups[column - inputs->n_features].feature;
		return 1;
	}

	const GpfTable *table = derived->tables;

	for (uint32_t n = derived->n_tables; n > 1; n -= n / 2)
		if (table[n / 2].first_column <= column)
			table += n / 2;
	*features = table->sources;
	return table->n_sources;
}
