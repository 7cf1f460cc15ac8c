/*
 * Reduces every way of preparing a member's feature to one of three: a constant, the raw column as
 * it is, or a value for each interval of the raw column.
 */
#include <math.h>
#include <string.h>

#include "import/compose/composer.h"

/* One feature of one member. */
typedef struct Input
{
	uint32_t member;
	uint32_t position;
	const GpfForest *forest;
	const GpfFeature *taken; /* as the member has it */
	const GpfMemberInput *given;
	GpfFeature *raw; /* NULL for a constant */
} Input;

__attribute__((noreturn)) static void
refuse(const Input *input, const char *hint, const char *fault)
{
	gpf_fail(GPF_BAD_FILE, hint, "input %u of member %u %s", input->position, input->member, fault);
}

static Input
input_at(const GpfComposer *composer, const GpfMember *members, uint32_t member, uint32_t position)
{
	const GpfForest *forest = members[member].forest;
	Input input = {member,
				   position,
				   forest,
				   &forest->head.inputs.features[position],
				   &members[member].inputs[position],
				   NULL};

	if (input.given->preparation == GPF_CONSTANT)
		return input;
	if (input.given->raw.feature >= composer->head->inputs.n_features)
		refuse(&input, GPF_HINT_MEMBERS, "comes from a feature that does not exist");
	input.raw = &composer->head->inputs.features[input.given->raw.feature];
	return input;
}

static bool
is_same_number(double a, double b)
{
	return a == b || (isnan(a) && isnan(b));
}

/* A member that hashes a raw feature's names must be given even those that nothing lists. */
static void
note_hashing(const Input *input)
{
	GpfFeature *raw = input->raw;

	if (raw->kind != GPF_NAMED)
	{
		raw->kind = GPF_HASHED;
		raw->rules |= GPF_FILLS_MISSING;
	}
	else if (raw->rules & GPF_OTHER_CODE)
		raw->rules |= GPF_OTHER_HASH;
	if (isnan(input->given->if_missing))
		raw->rules |= GPF_REFUSES_MISSING;
}

/*
 * The new forest rounds its features, or has a missing value, only where that is what every member
 * would do with them. Otherwise each member's own is worked into its splits.
 */
static void
settle_raw_features(GpfComposer *composer, const GpfMember *members)
{
	GpfInputs *inputs = &composer->head->inputs;
	const GpfInputs *first = &members[0].forest->head.inputs;
	bool all_alike = true;

	inputs->float32_input = true;
	for (uint32_t m = 0; m < composer->n_members; m++)
	{
		const GpfInputs *own = &members[m].forest->head.inputs;

		inputs->float32_input &= own->float32_input;
		all_alike &= own->float32_input == first->float32_input &&
					 is_same_number(own->missing_value, first->missing_value);
		for (uint32_t i = 0; i < own->n_features; i++)
		{
			Input input = input_at(composer, members, m, i);
			bool is_unchanged = input.given->preparation == GPF_UNCHANGED;

			if (input.raw == NULL)
				continue;
			if (is_unchanged && input.taken->kind == GPF_HASHED)
				note_hashing(&input);
			inputs->float32_input &= input.raw->kind == GPF_NAMED
										 ? !(input.raw->rules & GPF_OTHER_HASH) &&
											   input.raw->n_categories < GPF_MAX_LOOKUP_VALUES
										 : is_unchanged || input.given->rounds_first;
			all_alike &=
				is_unchanged && isnan(input.given->if_missing) && input.raw->kind != GPF_NAMED;
		}
	}
	if (all_alike)
		inputs->missing_value = first->missing_value;
}

/* What gpf_encode_row() makes of a value for the member. */
static double
as_seen(const Input *input, double x)
{
	const GpfInputs *inputs = &input->forest->head.inputs;

	if (input->taken->kind == GPF_HASHED)
		return x;
	if (inputs->float32_input)
		return (float) x == (float) inputs->missing_value ? NAN : (float) x;
	return x == inputs->missing_value ? NAN : x;
}

static double *
new_values(GpfComposer *composer, uint32_t count)
{
	gpf_builder_spend(composer->builder, count, 3 * sizeof(double), "prepared features");
	return GPF_NEW(composer->scratch, double, count);
}

/* `name` is NULL for one that the raw feature does not list. */
static double
member_category(const Input *input, const char *name)
{
	if (input->taken->kind == GPF_HASHED)
		return name != NULL ? (double) gpf_category_hash(name, strlen(name)) : NAN;

	int64_t code = name != NULL ? gpf_category_code(input->taken, name, strlen(name)) : -1;

	if (code < 0 && !input->forest->head.inputs.unknown_is_missing &&
		(name != NULL || (input->raw->rules & GPF_OTHER_CODE)))
		refuse(
			input,
			"List only the member's categories, or set its option unknown_category to \"missing\".",
			"can be given a category that the member refuses");
	return code >= 0 ? (double) code : NAN;
}

/* Sets of codes stand for the member's tests of single names, so those names must have codes. */
static void
check_tested_names_are_listed(GpfComposer *composer, const Input *input, const GpfMap *map)
{
	const GpfDerived *derived = input->forest->head.inputs.derived;

	for (uint32_t i = 0; derived != NULL && i < derived->n_lookups; i++)
	{
		const GpfLookup *lookup = &derived->lookups[i];

		if (lookup->feature != input->position)
			continue;

		bool *is_listed = GPF_NEW(composer->scratch, bool, lookup->n_values + 1);

		for (uint32_t code = 0; code < map->intervals.n_edges; code++)
			is_listed[gpf_lookup_code(lookup, map->values[code]) + 1] = true;
		if (memchr(is_listed + 1, false, lookup->n_values) != NULL)
			refuse(input, "Add all of the member's categories to the feature's.",
				   "tests for a category that its raw feature does not list");
	}
}

static void
map_by_name(GpfComposer *composer, const Input *input, GpfMap *map)
{
	uint32_t n_categories = input->raw->n_categories;

	if (input->taken->kind != GPF_NAMED && input->taken->kind != GPF_HASHED)
		refuse(input, "Give it a value for each code.",
			   "is a number, but its raw feature has categories");
	map->intervals.n_edges = n_categories;
	map->intervals.edges = GPF_NEW(composer->scratch, double, n_categories);
	map->values = new_values(composer, n_categories + 1);
	for (uint32_t code = 0; code < n_categories; code++)
	{
		map->intervals.edges[code] = code;
		map->values[code] = member_category(input, input->raw->categories[code]);
	}
	map->values[n_categories] = member_category(input, NULL);
	map->hashes_other = input->taken->kind == GPF_HASHED && (input->raw->rules & GPF_OTHER_HASH);
	if (map->hashes_other)
		check_tested_names_are_listed(composer, input, map);
}

static double
as_rounded(const void *inputs, double x)
{
	return ((const GpfInputs *) inputs)->float32_input ? (float) x : x;
}

/* An interval's upper edge is in it, and so can stand for it. */
static void
map_by_thresholds(GpfComposer *composer, const Input *input, GpfNumbers *edges, GpfMap *map)
{
	gpf_invert_edges(edges, as_rounded, &input->forest->head.inputs);
	map->intervals.n_edges = (uint32_t) edges->count;
	map->intervals.edges = edges->items;
	map->values = new_values(composer, map->intervals.n_edges + 1);
	for (size_t i = 0; i <= edges->count; i++)
		map->values[i] = i < edges->count ? edges->items[i] : INFINITY;
}

static void
copy_map(GpfComposer *composer, const Input *input, GpfMap *map)
{
	const GpfIntervals *raw = &input->given->raw;

	if (raw->n_edges >= GPF_MAX_LOOKUP_VALUES)
		refuse(input, "Merge the intervals that no split tells apart.", "has too many edges");
	for (uint32_t i = 0; i < raw->n_edges; i++)
		if (isnan(raw->edges[i]) || (i > 0 && raw->edges[i - 1] >= raw->edges[i]))
			refuse(input, GPF_HINT_MEMBERS, "has edges that do not ascend");
	map->intervals = *raw;
	map->values = memcpy(new_values(composer, raw->n_edges + 1), input->given->values,
						 (raw->n_edges + 1) * sizeof(double));
}

static bool
is_direct(const GpfComposer *composer, const Input *input)
{
	const GpfInputs *inputs = &composer->head->inputs;
	const GpfInputs *own = &input->forest->head.inputs;

	if (input->given->preparation != GPF_UNCHANGED || input->raw->kind == GPF_NAMED)
		return false;
	return input->taken->kind == GPF_HASHED ||
		   (isnan(input->given->if_missing) && own->float32_input == inputs->float32_input &&
			is_same_number(own->missing_value, inputs->missing_value));
}

static void
check_kinds(const Input *input)
{
	GpfPreparation preparation = input->given->preparation;

	if (input->raw->kind == GPF_HASHED &&
		(preparation != GPF_UNCHANGED || input->taken->kind != GPF_HASHED))
		refuse(input, "List the raw feature's categories.",
			   "reads as a number what another input reads as a category");
	if (preparation == GPF_UNCHANGED && input->taken->kind == GPF_NAMED &&
		input->raw->kind != GPF_NAMED)
		refuse(input, "List the raw feature's categories.",
			   "has categories, but its raw feature is a number");
}

/* `thresholds` are the member's, and are listed when first needed. */
static GpfMapping
make_mapping(GpfComposer *composer, const Input *input, GpfNumbers **thresholds)
{
	GpfMapping mapping = {.map = {.intervals.feature = input->given->raw.feature,
								  .if_missing = as_seen(input, input->given->if_missing)}};

	if (input->raw == NULL)
		return mapping;
	check_kinds(input);
	if (is_direct(composer, input))
	{
		if (input->taken->kind == GPF_CODED)
			input->raw->kind = GPF_CODED;
		mapping.kind = GPF_MAPPING_DIRECT;
		return mapping;
	}

	if (input->given->preparation == GPF_MAPPED)
		copy_map(composer, input, &mapping.map);
	else if (input->raw->kind == GPF_NAMED)
		map_by_name(composer, input, &mapping.map);
	else
	{
		if (*thresholds == NULL)
			*thresholds = gpf_list_thresholds(composer->builder, input->forest);
		map_by_thresholds(composer, input, &(*thresholds)[input->position], &mapping.map);
	}
	for (uint32_t i = 0; i <= mapping.map.intervals.n_edges; i++)
		mapping.map.values[i] = as_seen(input, mapping.map.values[i]);
	mapping.kind = GPF_MAPPING_MAPPED;
	gpf_find_runs(composer, &mapping);
	return mapping;
}

void
gpf_make_mappings(GpfComposer *composer, const GpfMember *members)
{
	settle_raw_features(composer, members);
	for (uint32_t m = 0; m < composer->n_members; m++)
	{
		GpfMappedMember *member = &composer->members[m];
		uint32_t n_features = members[m].forest->head.inputs.n_features;
		GpfNumbers *thresholds = NULL;

		gpf_builder_spend(composer->builder, n_features, sizeof(GpfMapping), "prepared features");
		member->forest = members[m].forest;
		member->mappings = GPF_NEW(composer->scratch, GpfMapping, n_features);
		for (uint32_t i = 0; i < n_features; i++)
		{
			Input input = input_at(composer, members, m, i);

			gpf_check_cancel();
			member->mappings[i] = make_mapping(composer, &input, &thresholds);
		}
	}
}
