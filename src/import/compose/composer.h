/*
 * What the files that compose a forest share.
 */
#ifndef GPF_COMPOSER_H
#define GPF_COMPOSER_H

#include "import/compose/compose.h"
#include "import/compose/edges.h"

#define GPF_HINT_MEMBERS "See the manual's page on the plain forest format."

typedef enum GpfMappingKind
{
	GPF_MAPPING_CONSTANT, /* map.if_missing */
	GPF_MAPPING_DIRECT,	  /* the member sees the raw column itself, so its splits can be copied */
	GPF_MAPPING_MAPPED
} GpfMappingKind;

/* How a raw feature becomes one of a member's, after the member's rounding and missing value. */
typedef struct GpfMapping
{
	GpfMappingKind kind;
	GpfMap map; /* if direct, only the feature, and a hashed one's if_missing */

	/* A run is consecutive intervals over which a threshold split changes sides at most once. */
	uint32_t n_runs;
	uint32_t *run_ends; /* the last interval of each */

	bool *bounds_bin;	 /* for each edge: some split needs it to be an edge of the bins */
	uint32_t key_source; /* what the tables' keys read it as; 0 until it has a stored map */
} GpfMapping;

typedef struct GpfMappedMember
{
	const GpfForest *forest;
	GpfMapping *mappings; /* for each of its features */
	uint32_t
		*columns; /* for each of its columns, the same one in the new forest, or GPF_NO_COLUMN */
} GpfMappedMember;

#define GPF_NO_COLUMN UINT32_MAX

/* Where a split sends the intervals of its mapping. */
typedef struct GpfSides
{
	bool first_goes_left;
	bool missing_goes_left;
	uint32_t *cuts; /* ascending: the edges at which it changes sides */
	size_t n_cuts;
	size_t room;
} GpfSides;

typedef struct GpfComposer
{
	GpfBuilder *builder;
	GpfArena *scratch;
	GpfHead *head;
	uint32_t n_members;
	GpfMappedMember *members;
	uint32_t *bin_columns; /* for each raw feature; 0 if it has no bins */
	GpfSides sides;		   /* of the split in hand */
} GpfComposer;

/* mappings.c: settles what the head says of the raw features, and makes every member's mappings. */
void gpf_make_mappings(GpfComposer *composer, const GpfMember *members);

/* sides.c */

void gpf_find_runs(GpfComposer *composer, GpfMapping *mapping);

/* The mapping of a column that is one of the member's features, or a lookup of one. */
GpfMapping *gpf_mapping_of(const GpfMappedMember *member, uint32_t column);

/* The mapping that a split reads, or NULL if its column is in the new forest. */
GpfMapping *gpf_mapping_of_split(const GpfMappedMember *member, const GpfNode *split);

/* Whether it is by intervals of a raw feature that has no names. Accepts NULL. */
static inline bool
gpf_maps_a_number(const GpfComposer *composer, const GpfMapping *mapping)
{
	return mapping != NULL && mapping->kind == GPF_MAPPING_MAPPED &&
		   composer->head->inputs.features[mapping->map.intervals.feature].kind != GPF_NAMED;
}

/* Where a split on a feature or a lookup sends a value of the member's feature. */
bool gpf_sends_left(const GpfForest *forest, const GpfNode *node, double value);

/* Sets composer->sides, for a split on a feature that is mapped by intervals. */
void gpf_find_sides(GpfComposer *composer, const GpfForest *forest, const GpfNode *node,
					const GpfMapping *mapping);

/* gaps.c */

/* A split on a feature that has a gap, as a threshold. */
typedef struct GpfGapSplit
{
	double threshold;
	bool low_goes_left; /* the numbers outside the gap that do not exceed the threshold */
	bool gap_goes_left;
} GpfGapSplit;

/* Returns false if no threshold does what the sides say. */
bool gpf_split_around_gap(const GpfSides *sides, const GpfIntervals *intervals, const GpfGap *gap,
						  GpfGapSplit *split);

/* Gives a gap to each raw feature that then needs no bins. Needs the members' `columns`. */
void gpf_find_gaps(GpfComposer *composer);

/* columns.c: adds the derived columns, and fills in each member's `columns`. */
void gpf_compose_columns(GpfComposer *composer);

#endif
