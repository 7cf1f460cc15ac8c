/*
 * Gives raw features their gaps (model/inputs.h). A preparation that makes one stretch of numbers
 * missing, as a sparse matrix does with zero, has most splits cut a feature in three places. With a
 * gap they stay thresholds, which are much quicker than sets of bins, and need no derived column.
 */
#include <math.h>

#include "import/compose/composer.h"

/* A gap that is on trial, against every split on its feature. */
typedef struct Candidate
{
	bool is_possible;
	bool is_needed;	   /* some split has several cuts */
	bool needs_fill;   /* some split parts a missing value from the gap */
	GpfGap gap;		   /* without its fill */
	double least_fill; /* the numbers that go where a missing value does, at every split so far */
	double most_fill;
} Candidate;

bool
gpf_split_around_gap(const GpfSides *sides, const GpfIntervals *intervals, const GpfGap *gap,
					 GpfGapSplit *split)
{
	uint32_t n_outside = 0;
	uint32_t n_bounding = 0;
	double bound = NAN;

	*split = (GpfGapSplit){INFINITY, sides->first_goes_left, sides->first_goes_left};
	for (size_t i = 0; i < sides->n_cuts; i++)
	{
		double edge = intervals->edges[sides->cuts[i]];

		if (edge >= gap->least && edge < gap->most)
			return false;
		split->gap_goes_left ^= edge < gap->least;
		if (edge == gap->most || nextafter(edge, INFINITY) == gap->least)
		{
			n_bounding++;
			bound = edge;
		}
		else
		{
			n_outside++;
			split->threshold = edge;
		}
	}

	/* With a cut at just one end of the gap, the numbers on either side of it part there. */
	if (n_bounding == 1 && gap->least == -INFINITY)
		split->low_goes_left = !split->low_goes_left;
	else if (n_bounding == 1 && gap->most < INFINITY)
	{
		n_outside++;
		split->threshold = bound;
	}
	return n_outside <= 1;
}

/* The first stretch of intervals that are mapped to missing, if there is one. */
static void
propose_gap(const GpfMap *map, Candidate *candidate)
{
	const GpfIntervals *intervals = &map->intervals;
	uint32_t first = 0;

	while (first <= intervals->n_edges && !isnan(map->values[first]))
		first++;
	if (first > intervals->n_edges)
		return;

	uint32_t last = first;

	while (last < intervals->n_edges && isnan(map->values[last + 1]))
		last++;
	*candidate = (Candidate){
		.is_possible = true,
		.gap.least = first > 0 ? nextafter(intervals->edges[first - 1], INFINITY) : -INFINITY,
		.gap.most = last < intervals->n_edges ? intervals->edges[last] : INFINITY,
		.least_fill = -INFINITY,
		.most_fill = INFINITY,
	};
}

static void
propose_gaps(const GpfComposer *composer, const GpfMappedMember *member, Candidate *candidates)
{
	for (uint32_t i = 0; i < member->forest->head.inputs.n_features; i++)
	{
		const GpfMapping *mapping = &member->mappings[i];

		if (gpf_maps_a_number(composer, mapping) &&
			!candidates[mapping->map.intervals.feature].is_possible)
			propose_gap(&mapping->map, &candidates[mapping->map.intervals.feature]);
	}
}

static void
try_split(const GpfSides *sides, const GpfIntervals *intervals, Candidate *candidate)
{
	GpfGapSplit split;

	candidate->is_possible = gpf_split_around_gap(sides, intervals, &candidate->gap, &split);
	candidate->is_needed |= sides->n_cuts > 1;
	candidate->needs_fill |= sides->missing_goes_left != split.gap_goes_left;
	if (sides->missing_goes_left == split.low_goes_left)
		candidate->most_fill = fmin(candidate->most_fill, split.threshold);
	else if (split.threshold < INFINITY)
		candidate->least_fill = fmax(candidate->least_fill, nextafter(split.threshold, INFINITY));
	else
		*candidate = (Candidate){0};
}

static void
try_member(GpfComposer *composer, const GpfMappedMember *member, Candidate *candidates)
{
	const GpfForest *forest = member->forest;

	/* A gap would change the column under a member that reads it as it is. */
	for (uint32_t i = 0; i < forest->head.inputs.n_features; i++)
		if (member->mappings[i].kind == GPF_MAPPING_DIRECT)
			candidates[member->mappings[i].map.intervals.feature].is_possible = false;

	for (const GpfNode *node = forest->nodes; node < forest->nodes + forest->head.trees.n_nodes;
		 node++)
	{
		const GpfMapping *mapping = gpf_is_leaf(node) ? NULL : gpf_mapping_of_split(member, node);

		if (!gpf_maps_a_number(composer, mapping) ||
			!candidates[mapping->map.intervals.feature].is_possible)
			continue;
		gpf_find_sides(composer, forest, node, mapping);
		try_split(&composer->sides, &mapping->map.intervals,
				  &candidates[mapping->map.intervals.feature]);
	}
}

/* Returns false if no number will do. It must be one that the model's rows can hold. */
static bool
choose_fill(const GpfInputs *inputs, Candidate *candidate)
{
	double fill =
		inputs->float32_input ? gpf_round_down(candidate->most_fill) : candidate->most_fill;

	candidate->gap.fill = candidate->needs_fill ? fill : NAN;
	return !candidate->needs_fill || fill >= candidate->least_fill;
}

void
gpf_find_gaps(GpfComposer *composer)
{
	GpfInputs *inputs = &composer->head->inputs;
	Candidate *candidates = GPF_NEW(composer->scratch, Candidate, inputs->n_features);

	for (uint32_t m = 0; m < composer->n_members; m++)
		propose_gaps(composer, &composer->members[m], candidates);
	for (uint32_t m = 0; m < composer->n_members; m++)
		try_member(composer, &composer->members[m], candidates);
	for (uint32_t i = 0; i < inputs->n_features; i++)
	{
		if (candidates[i].is_possible && candidates[i].is_needed &&
			choose_fill(inputs, &candidates[i]))
		{
			inputs->features[i].rules |= GPF_HAS_GAP;
			inputs->features[i].gap = candidates[i].gap;
		}
	}
}
