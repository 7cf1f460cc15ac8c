/*
 * Finds which features LightGBM's lists of category names are for.
 *
 * The file has one list for each pandas category column, in column order, but does not say which
 * columns those were. Usually they are just the categorical features. But an ordered category has a
 * list and is split as a number, and an integer column declared categorical has none. So the lists
 * are aligned with the features by the range of values that each feature had in training, at the
 * least total cost. A list that could equally well be for two features is given to neither.
 */
#include <math.h>

#include "import/lightgbm/lightgbm.h"
#include "import/number.h"

/* Beyond this many candidate pairs of a list and a feature, no alignment is tried. */
#define MOST_PAIRS (1 << 22)

/* What it costs to give a list to a feature that was split as a number, or lacks its last code. */
#define COST_NUMERIC 2
#define COST_LOOSE 1

/*
 * List i can be for the features from i to i + n_shifts - 1. Tables have a cell for each list and
 * shift, and hold infinity where there is no way.
 */
typedef struct Alignment
{
	size_t n_lists;
	size_t n_shifts;
	float *costs;  /* of that pair */
	float *before; /* the least for the lists before it */
	float *after;  /* the least for the lists after it */
} Alignment;

/* The largest code a feature had: NaN if unknown, and infinity if its values were not codes. */
static double
largest_code(GpfSpan info)
{
	bool is_range = gpf_span_starts(info, "[");
	double largest = 0;

	if (gpf_span_is(info, "none"))
		return NAN;
	if (is_range)
	{
		GpfSpan rest = gpf_span_tail(info, 1);

		info = gpf_take_until(&rest, ']');
	}
	while (info.length > 0)
	{
		GpfSpan item = gpf_take_until(&info, ':');
		int64_t code;

		if (!gpf_parse_int(item.start, item.length, &code) || (is_range && code < 0))
			return INFINITY;
		largest = fmax(largest, (double) code);
	}
	return largest;
}

static float
pair_cost(const GpfFeature *feature, double largest, size_t n_names)
{
	bool categorical = feature->kind == GPF_CODED;
	bool snug = isnan(largest) ? categorical : largest + 1 == (double) n_names;

	if (largest >= (double) n_names)
		return INFINITY;
	return (categorical ? 0 : COST_NUMERIC) + (snug ? 0 : COST_LOOSE);
}

static void
fill_costs(GpfImport *import, Alignment *alignment, const GpfJson *lists, const GpfSpan *infos)
{
	const GpfHead *head = &gpf_builder_forest(import->builder)->head;
	double *largest = GPF_NEW(import->scratch, double, head->inputs.n_features);

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
		largest[i] = largest_code(infos[i]);
	for (size_t i = 0; i < alignment->n_lists; i++)
	{
		for (size_t shift = 0; shift < alignment->n_shifts; shift++)
			alignment->costs[i * alignment->n_shifts + shift] = pair_cost(
				&head->inputs.features[i + shift], largest[i + shift], gpf_count(&lists[i]));
	}
}

/* Lists keep their order, so shifts never decrease. Walking the cells backwards mirrors that. */
static void
accumulate(const Alignment *alignment, float *table, bool backwards)
{
	size_t width = alignment->n_shifts;
	size_t n_cells = alignment->n_lists * width;
	float least = INFINITY;

	for (size_t step = width; step < n_cells; step++)
	{
		size_t cell = backwards ? n_cells - 1 - step : step;
		size_t previous = backwards ? cell + width : cell - width;

		if (step % width == 0)
			least = INFINITY;
		least = fminf(least, table[previous] + alignment->costs[previous]);
		table[cell] = least;
	}
}

/* The feature that a list has in every cheapest alignment, or -1. */
static int64_t
feature_of(const Alignment *alignment, size_t list)
{
	float least = INFINITY;
	int64_t feature = -1;

	for (size_t shift = 0; shift < alignment->n_shifts; shift++)
	{
		size_t cell = list * alignment->n_shifts + shift;
		float total = alignment->before[cell] + alignment->costs[cell] + alignment->after[cell];

		if (total <= least)
			feature = total < least ? (int64_t) (list + shift) : -1;
		least = fminf(least, total);
	}
	return feature;
}

/* Whether the list lacks a snug categorical feature, and would fit a numeric one snugly. */
static bool
is_doubtful(const Alignment *alignment, size_t list, size_t feature)
{
	size_t first = list * alignment->n_shifts;

	if (alignment->costs[first + feature - list] == 0)
		return false;
	for (size_t cell = first; cell < first + alignment->n_shifts; cell++)
	{
		if (alignment->costs[cell] == COST_NUMERIC &&
			isfinite(alignment->before[cell] + alignment->after[cell]))
			return true;
	}
	return false;
}

static Alignment
align(GpfImport *import, const GpfJson *lists, size_t n_lists, const GpfSpan *infos)
{
	size_t n_features = gpf_builder_forest(import->builder)->head.inputs.n_features;
	Alignment alignment = {.n_lists = n_lists};

	if (n_lists > n_features || n_lists * (n_features - n_lists + 1) > MOST_PAIRS)
		return alignment;
	alignment.n_shifts = n_features - n_lists + 1;

	size_t n_cells = n_lists * alignment.n_shifts;

	alignment.costs = GPF_NEW(import->scratch, float, n_cells);
	alignment.before = GPF_NEW(import->scratch, float, n_cells);
	alignment.after = GPF_NEW(import->scratch, float, n_cells);
	fill_costs(import, &alignment, lists, infos);
	accumulate(&alignment, alignment.before, false);
	accumulate(&alignment, alignment.after, true);
	return alignment;
}

void
gpf_lightgbm_name_categories(GpfImport *import, const GpfJson *lists, const GpfSpan *infos)
{
	GpfHead *head = &gpf_builder_forest(import->builder)->head;
	size_t n_lists = gpf_count(lists);
	const GpfJson *items = gpf_items(import->scratch, lists);
	Alignment alignment = align(import, items, n_lists, infos);
	size_t n_categorical = 0;
	size_t n_unplaced = 0;

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
		n_categorical += head->inputs.features[i].kind == GPF_CODED;

	for (size_t i = 0; i < n_lists; i++)
	{
		int64_t index = alignment.costs != NULL ? feature_of(&alignment, i) : -1;

		if (index < 0)
		{
			n_unplaced += gpf_count(&items[i]) > 0;
			continue;
		}

		GpfFeature *feature = &head->inputs.features[index];
		bool inferred = feature->kind != GPF_CODED || n_categorical > n_lists ||
						is_doubtful(&alignment, i, (size_t) index);

		gpf_name_categories(import, feature, &items[i]);
		if (inferred && feature->n_categories > 0)
			gpf_notice(
				import, "The file does not say; the feature's range of values suggests it.",
				"taking the category names that start with \"%s\" to be those of feature \"%s\"",
				feature->categories[0], feature->name);
	}
	if (n_unplaced > 0)
		gpf_notice(import,
				   "Pass those categories as pandas codes. To keep the names, train with unordered "
				   "category columns and categorical_feature='auto'.",
				   "%zu of the %zu lists of category names are left out, since the file does not "
				   "show which features they are for",
				   n_unplaced, n_lists);
}
