/*
 * CatBoost's CTRs: statistics of the target for each category, or combination of categories. The
 * file has counts, and a formula for each CTR over them. The formula is applied here, once for
 * each key, so that scoring a row only has to find it.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "import/catboost/catboost.h"
#include "import/catboost/ctr.h"
#include "import/equality.h"
#include "model/derived.h"

const char *const gpf_ctr_types[] = {
	"Borders",	   "Buckets", "BinarizedTargetMeanValue", "FloatTargetMeanValue", "Counter",
	"FeatureFreq", NULL,
};

/* An object with the name that it is sorted by: an entry of `ctrs`, or a member of `ctr_data`. */
typedef struct Named
{
	const char *identifier;
	const GpfJson *value;
} Named;

/* One key's counts. */
typedef struct Record
{
	uint64_t key;
	const double *counts;
} Record;

typedef struct Counts
{
	Record *records; /* by key, followed by one of zeros for any other key */
	size_t n_records;
	size_t width;
	double denominator;
} Counts;

typedef struct Formula
{
	GpfCtrType type;
	size_t target_class;
	float prior_numerator;
	float prior_denominator;
	float shift;
	float scale;
} Formula;

static int
compare_identifiers(const void *a, const void *b)
{
	return strcmp(((const Named *) a)->identifier, ((const Named *) b)->identifier);
}

/* Keeps the file's order among equals, so that a file always gives the same columns. */
static int
compare_stably(const void *a, const void *b)
{
	const GpfJson *first = ((const Named *) a)->value;
	const GpfJson *second = ((const Named *) b)->value;
	int order = compare_identifiers(a, b);

	return order != 0 ? order : (first > second) - (first < second);
}

static int
compare_keys(const void *a, const void *b)
{
	uint64_t first = ((const Record *) a)->key;
	uint64_t second = ((const Record *) b)->key;

	return (first > second) - (first < second);
}

/* By the member `key` of each value, or with no key, by its own name. */
static Named *
sort_by_identifier(GpfArena *arena, const GpfJson *values, size_t count, const char *key)
{
	Named *sorted = GPF_NEW(arena, Named, count);

	for (size_t i = 0; i < count; i++)
		sorted[i] = (Named){key ? gpf_string(gpf_get(&values[i], key)) : values[i].key, &values[i]};
	qsort(sorted, count, sizeof(*sorted), compare_stably);
	return sorted;
}

static int
compare_indexes(const void *a, const void *b)
{
	int64_t first = *(const int64_t *) a;
	int64_t second = *(const int64_t *) b;

	return (first > second) - (first < second);
}

static size_t
index_in_kind(const GpfCatBoostKind *kind, const GpfJson *value)
{
	int64_t index = gpf_int(value);
	const int64_t *found =
		bsearch(&index, kind->indexes, kind->count, sizeof(index), compare_indexes);

	if (found == NULL)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a CTR's %s, %" PRId64 ", is out of range",
				 value->key, index);
	return (size_t) (found - kind->indexes);
}

static GpfKeyPart
read_part(const GpfCatBoostFeatures *features, const GpfJson *element)
{
	enum
	{
		CATEGORY,
		ONE_CATEGORY,
		BORDER
	};
	static const char *const kinds[] = {"cat_feature_value", "cat_feature_exact_value",
										"float_feature", NULL};
	int kind = gpf_choice(gpf_get(element, "combination_element"), kinds);

	if (kind == BORDER)
	{
		size_t index = index_in_kind(&features->numeric, gpf_get(element, "float_feature_index"));
		bool or_missing = gpf_catboost_missing_is_greater(features->numeric.entries[index]);

		return (GpfKeyPart){or_missing ? GPF_PART_GREATER_OR_MISSING : GPF_PART_GREATER,
							features->numeric.features[index],
							gpf_float(gpf_get(element, "border"))};
	}

	size_t index = index_in_kind(&features->categorical, gpf_get(element, "cat_feature_index"));
	uint32_t feature = features->categorical.features[index];

	if (kind == CATEGORY)
		return (GpfKeyPart){GPF_PART_HASH, feature, 0};
	return (GpfKeyPart){GPF_PART_EQUAL, feature,
						gpf_catboost_hash(gpf_int(gpf_get(element, "value")))};
}

static uint64_t
read_key(const GpfJson *value)
{
	const char *text = gpf_string(value);

	if (*text == '\0' || text[strspn(text, "0123456789")] != '\0')
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the CTR key \"%.40s\" is not a number", text);
	return strtoull(text, NULL, 10);
}

static Counts
read_counts(GpfArena *arena, const GpfJson *source)
{
	const GpfJson *map = gpf_get(source, "hash_map");
	size_t n_items = gpf_count(map);
	int64_t stride = gpf_int(gpf_get(source, "hash_stride"));

	if (stride < 2 || stride > GPF_MAX_SUMS + 1 || n_items % (size_t) stride != 0)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a CTR's hash_stride does not fit its hash_map");

	const GpfJson *items = gpf_items(arena, map);
	double *numbers = GPF_NEW(arena, double, n_items);
	Counts counts = {
		.records = GPF_NEW(arena, Record, n_items / (size_t) stride + 1),
		.width = (size_t) stride - 1,
		.denominator = gpf_double(gpf_get(source, "counter_denominator")),
	};

	for (size_t at = 0; at < n_items; at += (size_t) stride)
	{
		Record record = {read_key(&items[at]), &numbers[at]};

		for (size_t i = 0; i < counts.width; i++)
			numbers[at + i] = gpf_double(&items[at + 1 + i]);
		if (record.key != GPF_CTR_EMPTY_SLOT)
			counts.records[counts.n_records++] = record;
	}
	qsort(counts.records, counts.n_records, sizeof(Record), compare_keys);
	counts.records[counts.n_records].counts = GPF_NEW(arena, double, counts.width);
	return counts;
}

static Formula
read_formula(const GpfJson *ctr, const Counts *counts)
{
	Formula formula = {
		.type = gpf_choice(gpf_get(ctr, "ctr_type"), gpf_ctr_types),
		.target_class = (size_t) gpf_int(gpf_get(ctr, "target_border_idx")),
		.prior_numerator = gpf_float(gpf_get(ctr, "prior_numerator")),
		.prior_denominator = gpf_float(gpf_get(ctr, "prior_denomerator")),
		.shift = gpf_float(gpf_get(ctr, "shift")),
		.scale = gpf_float(gpf_get(ctr, "scale")),
	};
	bool is_mean = formula.type == GPF_CTR_BINARIZED_MEAN || formula.type == GPF_CTR_FLOAT_MEAN;

	if (formula.type <= GPF_CTR_BUCKETS ? formula.target_class >= counts->width
										: counts->width != (is_mean ? 2 : 1))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the counts of a %s CTR do not fit it",
				 gpf_ctr_types[formula.type]);
	return formula;
}

/* Each step is in float32, as CatBoost's is: borders lie within a rounding of real values. */
static float
apply_formula(const Formula *formula, const Counts *table, const double *counts)
{
	double good = 0;
	double total = 0;

	if (formula->type > GPF_CTR_BUCKETS)
	{
		good = counts[0];
		total = table->width == 2 ? counts[1] : table->denominator;
	}
	for (size_t i = 0; formula->type <= GPF_CTR_BUCKETS && i < table->width; i++)
	{
		if (formula->type == GPF_CTR_BORDERS ? i > formula->target_class
											 : i == formula->target_class)
			good += counts[i];
		total += counts[i];
	}

	float ratio =
		((float) good + formula->prior_numerator) / ((float) total + formula->prior_denominator);

	return (ratio + formula->shift) * formula->scale;
}

/* One table, with a column for each of the CTRs that share it. */
static GpfTable
make_table(GpfImport *import, const GpfCatBoostFeatures *features, const GpfJson *source,
		   const Named *ctrs, size_t n_ctrs)
{
	GpfArena *arena = &gpf_builder_forest(import->builder)->head.arena;
	const GpfJson *list = gpf_get(ctrs[0].value, "elements");
	const GpfJson *elements = gpf_items(&import->tree_scratch, list);
	Counts counts = read_counts(&import->tree_scratch, source);
	size_t n_rows = counts.n_records + 1;
	size_t n_values = n_rows * n_ctrs;
	GpfTable table = {
		.n_parts = (uint32_t) gpf_count(list),
		.n_keys = (uint32_t) counts.n_records,
		.n_columns = (uint32_t) n_ctrs,
	};

	gpf_builder_spend(import->builder, n_values, sizeof(float), "category statistics");
	table.parts = GPF_NEW(arena, GpfKeyPart, table.n_parts);
	table.keys = GPF_NEW(arena, uint64_t, table.n_keys);
	table.values = GPF_NEW(arena, float, n_values);

	for (uint32_t i = 0; i < table.n_parts; i++)
		table.parts[i] = read_part(features, &elements[i]);
	for (uint32_t i = 0; i < table.n_keys; i++)
		table.keys[i] = counts.records[i].key;
	for (size_t column = 0; column < n_ctrs; column++)
	{
		Formula formula = read_formula(ctrs[column].value, &counts);

		gpf_check_cancel();
		for (size_t row = 0; row < n_rows; row++)
			table.values[row * n_ctrs + column] =
				apply_formula(&formula, &counts, counts.records[row].counts);
	}
	return table;
}

bool
gpf_catboost_ctrs_use_target(GpfImport *import, const GpfJson *ctrs)
{
	const GpfJson *entries = gpf_items(import->scratch, ctrs);

	for (size_t i = 0; i < gpf_count(ctrs); i++)
		if (gpf_choice(gpf_get(&entries[i], "ctr_type"), gpf_ctr_types) < GPF_CTR_COUNTER)
			return true;
	return false;
}

uint32_t *
gpf_catboost_add_ctrs(GpfImport *import, const GpfCatBoostFeatures *features, const GpfJson *ctrs)
{
	GpfArena *scratch = import->scratch;
	GpfHead *head = &gpf_builder_forest(import->builder)->head;
	GpfDerived *derived = gpf_derived_of(head);
	const GpfJson *data = gpf_get(import->document, "ctr_data");
	const GpfJson *entries = gpf_items(scratch, ctrs);
	size_t count = gpf_count(ctrs);
	const Named *sorted = sort_by_identifier(scratch, entries, count, "identifier");
	const Named *sources = sort_by_identifier(scratch, gpf_members(data), gpf_count(data), NULL);
	uint32_t *columns = GPF_NEW(scratch, uint32_t, count);
	size_t room = 0;

	for (size_t start = 0, end = 0; start < count; start = end)
	{
		const Named *first = &sorted[start];
		const Named *source =
			bsearch(first, sources, gpf_count(data), sizeof(Named), compare_identifiers);

		if (source == NULL)
			gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "\"ctr_data\" lacks the table %.300s",
					 first->identifier);
		for (; end < count && compare_identifiers(first, &sorted[end]) == 0; end++)
			columns[sorted[end].value - entries] = head->inputs.n_columns++;

		GpfTable table = make_table(import, features, source->value, first, end - start);

		derived->tables =
			gpf_grow(&head->arena, derived->tables, &room, derived->n_tables + 1, sizeof(table));
		derived->tables[derived->n_tables++] = table;
		gpf_arena_free(&import->tree_scratch);
	}
	return columns;
}
