/*
 * Reads a plain file's members, each with its own format's reader, and where their inputs come
 * from.
 */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "import/compose/compose.h"
#include "import/plain/plain.h"

typedef struct Members
{
	GpfImport *import;
	uint32_t count;
	const GpfJson *entries;
	GpfMember *items;
} Members;

static GpfChoice
read_choice(const GpfJson *options, const char *key, const char *no, const char *yes)
{
	return GPF_NO + gpf_plain_choice(options, key, (const char *const[]){no, yes, NULL}, -1);
}

static GpfForest *
read_forest(GpfImport *import, const GpfJson *entry, uint32_t number)
{
	const GpfJson *given = gpf_find(entry, "options");
	GpfImportOptions options = {
		.has_missing_value = gpf_find(given, "missing") != NULL,
		.missing_value = gpf_plain_number(given, "missing", NAN),
		.best_trees_only = read_choice(given, "trees", "all", "best"),
		.float32_input = read_choice(given, "input_precision", "float64", "float32"),
		.majority_vote = read_choice(given, "voting", "soft", "majority"),
		.unknown_is_missing = read_choice(given, "unknown_category", "error", "missing"),
	};
	GpfError error;
	GpfForest *forest = gpf_import_member(import, gpf_get(entry, "file"), &options, &error);

	if (forest == NULL)
		gpf_fail(error.code, error.hint, "member %u: %s", number, error.message);
	return forest;
}

/* A number, or the code or the hash of a name, for one of a member's features. */
static double
read_value(GpfImport *import, const GpfInputs *inputs, const GpfFeature *feature,
		   const GpfJson *value)
{
	if (value == NULL || value->type == GPF_NULL)
		return NAN;
	if (feature->kind != GPF_HASHED && (feature->kind != GPF_NAMED || value->type != GPF_STRING))
		return gpf_double(value);

	const char *name = gpf_name(&import->tree_scratch, value);

	if (feature->kind == GPF_HASHED)
		return gpf_category_hash(name, strlen(name));

	int64_t code = gpf_category_code(feature, name, strlen(name));

	if (code < 0 && !inputs->unknown_is_missing)
		gpf_fail(GPF_BAD_FILE, "Give one of its categories, or null for a missing value.",
				 "a member is given the category \"%s\", which it does not have", name);
	return code >= 0 ? (double) code : NAN;
}

static double *
read_values(GpfImport *import, const GpfInputs *inputs, const GpfFeature *feature,
			const GpfJson *array, size_t count)
{
	gpf_expect_items(array, count);

	const GpfJson *items = gpf_items(&import->tree_scratch, array);
	double *values = GPF_NEW(import->scratch, double, count);

	for (size_t i = 0; i < count; i++)
		values[i] = read_value(import, inputs, feature, &items[i]);
	return values;
}

/* Each listed code is an interval, as is each stretch of codes between them, and "any other". */
static void
read_codes(GpfImport *import, const GpfInputs *inputs, const GpfFeature *feature,
		   const GpfJson *entry, const GpfFeature *raw, GpfMemberInput *input)
{
	size_t n_listed = gpf_count(gpf_get(entry, "codes"));
	const int64_t *codes = gpf_ints(&import->tree_scratch, gpf_get(entry, "codes"), n_listed);
	const double *listed = read_values(import, inputs, feature, gpf_get(entry, "values"), n_listed);
	double unlisted = read_value(import, inputs, feature, gpf_find(entry, "default"));
	double *edges = GPF_NEW(import->scratch, double, 2 * n_listed + 1);
	double *values = GPF_NEW(import->scratch, double, 2 * n_listed + 2);
	uint32_t n_edges = 0;
	int64_t next = 0;

	for (size_t i = 0; i <= n_listed; i++)
	{
		int64_t code = i < n_listed ? codes[i] : raw->n_categories;

		if (i < n_listed && (code < next || code >= raw->n_categories))
			gpf_fail(GPF_BAD_FILE, "List codes in ascending order, counting from 0.",
					 "a member's input lists code %" PRId64 ", which is out of order or range",
					 code);
		if (code > next)
		{
			edges[n_edges] = (double) code - 1;
			values[n_edges++] = unlisted;
		}
		if (i < n_listed)
		{
			edges[n_edges] = (double) code;
			values[n_edges++] = listed[i];
		}
		next = code + 1;
	}
	values[n_edges] = raw->rules & GPF_OTHER_CODE
						  ? read_value(import, inputs, feature, gpf_find(entry, "other"))
						  : unlisted;
	input->raw.n_edges = n_edges;
	input->raw.edges = edges;
	input->values = values;
}

static uint32_t
checked_feature(const GpfHead *head, int64_t feature)
{
	if (feature < 0 || feature >= head->inputs.n_features)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_PLAIN,
				 "a member's input is feature %" PRId64 ", but the model has %u features", feature,
				 head->inputs.n_features);
	return (uint32_t) feature;
}

static GpfMemberInput
unchanged(const GpfHead *head, int64_t feature)
{
	return (GpfMemberInput){.preparation = GPF_UNCHANGED,
							.raw.feature = checked_feature(head, feature),
							.if_missing = NAN};
}

static GpfMemberInput
read_input(GpfImport *import, const GpfHead *head, const GpfInputs *inputs,
		   const GpfFeature *feature, const GpfJson *entry)
{
	if (entry->type == GPF_NULL)
		return (GpfMemberInput){.if_missing = NAN};
	if (entry->type != GPF_OBJECT)
		return unchanged(head, gpf_int(entry));
	if (gpf_find(entry, "feature") == NULL)
		return (GpfMemberInput){.if_missing =
									read_value(import, inputs, feature, gpf_find(entry, "value"))};

	GpfMemberInput input = unchanged(head, gpf_int(gpf_get(entry, "feature")));
	const GpfFeature *raw = &head->inputs.features[input.raw.feature];

	input.if_missing = read_value(import, inputs, feature, gpf_find(entry, "missing"));
	if (gpf_find(entry, "values") == NULL && gpf_find(entry, "codes") == NULL &&
		gpf_find(entry, "edges") == NULL)
		return input;

	input.preparation = GPF_MAPPED;
	if (raw->kind == GPF_NAMED)
	{
		read_codes(import, inputs, feature, entry, raw, &input);
		return input;
	}

	size_t n_edges = gpf_count(gpf_get(entry, "edges"));

	input.raw.n_edges = (uint32_t) n_edges;
	input.raw.edges = gpf_doubles(import->scratch, gpf_get(entry, "edges"), n_edges);
	input.values = read_values(import, inputs, feature, gpf_get(entry, "values"), n_edges + 1);
	return input;
}

static const GpfMemberInput *
read_inputs(GpfImport *import, const GpfHead *head, const GpfInputs *own, const GpfJson *list)
{
	size_t count = list != NULL ? gpf_count(list) : head->inputs.n_features;

	if (count != own->n_features)
		gpf_fail(GPF_BAD_FILE, "Give it \"inputs\", with an entry for each of its features.",
				 "a member has %u features, but %zu inputs", own->n_features, count);

	const GpfJson *entries = list != NULL ? gpf_items(import->scratch, list) : NULL;
	GpfMemberInput *inputs = GPF_NEW(import->scratch, GpfMemberInput, count);

	for (uint32_t i = 0; i < count; i++)
	{
		gpf_check_cancel();
		inputs[i] = entries != NULL ? read_input(import, head, own, &own->features[i], &entries[i])
									: unchanged(head, i);
		gpf_arena_free(&import->tree_scratch);
	}
	return inputs;
}

static void
compose(void *argument)
{
	const Members *members = argument;
	GpfImport *import = members->import;
	const GpfJson *features = gpf_get(import->document, "features");
	const GpfJson *library = gpf_find(import->document, "library");
	bool has_steps = gpf_count(gpf_find(import->document, "steps")) > 0;

	for (uint32_t m = 0; m < members->count; m++)
	{
		members->items[m].forest = read_forest(import, &members->entries[m], m);
		gpf_builder_spend(import->builder, gpf_forest_bytes(members->items[m].forest), 1,
						  "members");
	}

	GpfHead *head = gpf_compose_begin(import->builder, (int64_t) gpf_count(features),
									  members->items, members->count, has_steps);

	if (library != NULL)
		head->library = gpf_name(&head->arena, library);
	gpf_plain_read_features(import, head, features);
	if (has_steps)
		gpf_plain_read_steps(import, head);
	if (gpf_class_count(&head->outputs) > 0)
		gpf_name_classes(import, gpf_find(import->document, "class_labels"));
	for (uint32_t m = 0; m < members->count; m++)
		members->items[m].inputs = read_inputs(import, head, &members->items[m].forest->head.inputs,
											   gpf_find(&members->entries[m], "inputs"));
	gpf_compose_trees(import->builder, members->items, members->count);
}

void
gpf_plain_read_members(GpfImport *import)
{
	const GpfJson *list = gpf_get(import->document, "members");
	size_t count = gpf_count(list);

	if (count == 0)
		return;
	if (count > GPF_MAX_SUMS)
		gpf_fail(GPF_TOO_LARGE, "Combine fewer models.",
				 "the model has more than %d members, which is the limit", GPF_MAX_SUMS);

	Members members = {import, (uint32_t) count, gpf_items(import->scratch, list),
					   GPF_NEW(import->scratch, GpfMember, count)};
	GpfError error;
	bool composed = gpf_try(compose, &members, &error);

	for (size_t m = 0; m < count; m++)
		gpf_forest_free((GpfForest *) members.items[m].forest);
	if (!composed)
		gpf_fail_with(&error);
}
