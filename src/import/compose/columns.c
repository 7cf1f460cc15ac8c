/*
 * The composed forest's derived columns: the members' own lookups and tables, made to read raw
 * features, and bins for each raw number that some split cuts in more than one place, unless a gap
 * will do.
 */
#include <math.h>

#include "import/compose/composer.h"

typedef struct Columns
{
	GpfComposer *composer;
	GpfDerived derived;
	size_t lookup_room;
	size_t table_room;
	size_t map_room;
	size_t bin_room;
} Columns;

/* The place for one more item in a list of the derived columns. */
#define APPEND(columns, list, count, room)                                                         \
	((columns)->derived.list =                                                                     \
		 gpf_grow(&(columns)->composer->head->arena, (columns)->derived.list, &(columns)->room,    \
				  (columns)->derived.count + 1, sizeof(*(columns)->derived.list)),                 \
	 &(columns)->derived.list[(columns)->derived.count++])

#define KEEP(columns, items, count)                                                                \
	gpf_copy_items(&(columns)->composer->head->arena, items, count, sizeof(*(items)))

static void
add_features_and_lookups(Columns *columns, GpfMappedMember *member)
{
	const GpfInputs *inputs = &member->forest->head.inputs;
	uint32_t n_lookups = inputs->derived != NULL ? inputs->derived->n_lookups : 0;

	member->columns = GPF_NEW(columns->composer->scratch, uint32_t, inputs->n_columns);
	for (uint32_t column = 0; column < inputs->n_features + n_lookups; column++)
	{
		const GpfMapping *mapping = gpf_mapping_of(member, column);

		if (mapping->kind != GPF_MAPPING_DIRECT)
			member->columns[column] = GPF_NO_COLUMN;
		else if (column < inputs->n_features)
			member->columns[column] = mapping->map.intervals.feature;
		else
		{
			const GpfLookup *lookup = &inputs->derived->lookups[column - inputs->n_features];

			*APPEND(columns, lookups, n_lookups, lookup_room) =
				(GpfLookup){.feature = mapping->map.intervals.feature,
							.n_values = lookup->n_values,
							.values = KEEP(columns, lookup->values, lookup->n_values)};
			member->columns[column] = columns->composer->head->inputs.n_columns++;
		}
	}
}

/* What a part of a key must read to get the mapping's value: see GpfKeyPart.feature. */
static uint32_t
key_source(Columns *columns, GpfMapping *mapping)
{
	GpfMap map = mapping->map;

	if (mapping->kind == GPF_MAPPING_DIRECT && isnan(map.if_missing))
		return map.intervals.feature;
	if (mapping->key_source != 0)
		return mapping->key_source;

	/* A constant, and a hashed feature whose missing values are filled, have one interval. */
	if (mapping->kind != GPF_MAPPING_MAPPED)
	{
		map.values = &map.if_missing;
		map.hashes_other = mapping->kind == GPF_MAPPING_DIRECT;
	}
	map.intervals.edges = KEEP(columns, map.intervals.edges, map.intervals.n_edges);
	map.values = KEEP(columns, map.values, map.intervals.n_edges + 1);
	mapping->key_source = columns->composer->head->inputs.n_features + columns->derived.n_maps;
	*APPEND(columns, maps, n_maps, map_room) = map;
	return mapping->key_source;
}

static void
add_tables(Columns *columns, GpfMappedMember *member)
{
	const GpfDerived *own = member->forest->head.inputs.derived;

	for (uint32_t i = 0; own != NULL && i < own->n_tables; i++)
	{
		const GpfTable *from = &own->tables[i];
		GpfTable table = {
			.n_parts = from->n_parts,
			.parts = KEEP(columns, from->parts, from->n_parts),
			.n_keys = from->n_keys,
			.keys = KEEP(columns, from->keys, from->n_keys),
			.n_columns = from->n_columns,
			.values = KEEP(columns, from->values, ((size_t) from->n_keys + 1) * from->n_columns),
		};

		for (uint32_t k = 0; k < table.n_parts; k++)
			table.parts[k].feature = key_source(columns, &member->mappings[table.parts[k].feature]);
		for (uint32_t k = 0; k < table.n_columns; k++)
			member->columns[from->first_column + k] = columns->composer->head->inputs.n_columns++;
		*APPEND(columns, tables, n_tables, table_room) = table;
	}
}

/* Adds to each raw feature's list the edges that a member's splits need its bins to have. */
static void
list_bin_edges(GpfComposer *composer, const GpfMappedMember *member, GpfNumbers *edges)
{
	const GpfForest *forest = member->forest;

	for (uint32_t i = 0; i < forest->head.trees.n_nodes; i++)
	{
		const GpfNode *node = &forest->nodes[i];
		GpfMapping *mapping = gpf_is_leaf(node) ? NULL : gpf_mapping_of_split(member, node);

		if (!gpf_maps_a_number(composer, mapping))
			continue;

		const GpfIntervals *raw = &mapping->map.intervals;

		if (composer->head->inputs.features[raw->feature].rules & GPF_HAS_GAP)
			continue;
		gpf_find_sides(composer, forest, node, mapping);
		if (composer->sides.n_cuts < 2)
			continue;
		if (mapping->bounds_bin == NULL)
			mapping->bounds_bin = GPF_NEW(composer->scratch, bool, raw->n_edges);
		for (size_t k = 0; k < composer->sides.n_cuts; k++)
		{
			uint32_t cut = composer->sides.cuts[k];

			if (!mapping->bounds_bin[cut])
				gpf_add_number(composer->builder, &edges[raw->feature], raw->edges[cut]);
			mapping->bounds_bin[cut] = true;
		}
	}
}

static void
add_bins(Columns *columns)
{
	GpfComposer *composer = columns->composer;
	GpfInputs *inputs = &composer->head->inputs;
	GpfNumbers *edges = GPF_NEW(composer->scratch, GpfNumbers, inputs->n_features);

	for (uint32_t m = 0; m < composer->n_members; m++)
		list_bin_edges(composer, &composer->members[m], edges);
	composer->bin_columns = GPF_NEW(composer->scratch, uint32_t, inputs->n_features);
	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		if (edges[i].count == 0)
			continue;
		gpf_sort_edges(&edges[i]);
		*APPEND(columns, bins, n_bins, bin_room) =
			(GpfIntervals){.feature = i,
						   .n_edges = (uint32_t) edges[i].count,
						   .edges = KEEP(columns, edges[i].items, edges[i].count)};
		composer->bin_columns[i] = inputs->n_columns++;
	}
}

void
gpf_compose_columns(GpfComposer *composer)
{
	GpfHead *head = composer->head;
	Columns columns = {.composer = composer};

	for (uint32_t m = 0; m < composer->n_members; m++)
		add_features_and_lookups(&columns, &composer->members[m]);
	for (uint32_t m = 0; m < composer->n_members; m++)
		add_tables(&columns, &composer->members[m]);
	gpf_find_gaps(composer);
	add_bins(&columns);
	if (head->inputs.n_columns > head->inputs.n_features)
		head->inputs.derived = KEEP(&columns, &columns.derived, 1);
}
