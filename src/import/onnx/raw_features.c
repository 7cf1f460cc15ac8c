/*
 * Describes the raw features of an ONNX graph that prepares them, and tabulates each prepared
 * column as a value for each interval or category of its raw feature. import/compose does the rest.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/compose/compose.h"
#include "import/onnx/flow.h"

#define LARGEST_EXACT_INTEGER 0x1p53

typedef struct Raw
{
	bool is_string; /* in the graph's input */
	bool is_encoded_text;
	bool is_read_as_number;
	GpfOnnxColumns checks;
	const GpfColumnOp *last_listed; /* whose keys are in `categories` already */

	/* Ascending, by code. A number has them only if all others are errors. */
	GpfOnnxValue *categories;
	size_t n_categories;
	size_t room;
	GpfOnnxValue missing; /* what the graph is given for NULL */
} Raw;

static void
add_category(GpfImport *import, Raw *raw, GpfOnnxValue category)
{
	gpf_builder_spend(import->builder, 1, sizeof(category), "categories");
	raw->categories = gpf_grow(import->scratch, raw->categories, &raw->room, raw->n_categories + 1,
							   sizeof(category));
	raw->categories[raw->n_categories++] = category;
}

/* How many categories come before a value, or are it. */
static size_t
count_up_to(const Raw *raw, GpfOnnxValue value)
{
	size_t low = 0;

	for (size_t high = raw->n_categories; low < high;)
	{
		size_t middle = low + (high - low) / 2;

		if (gpf_onnx_compare_values(&raw->categories[middle], &value) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
is_accepted(const Raw *raw, GpfOnnxValue value)
{
	gpf_check_cancel();
	for (size_t i = 0; i < raw->checks.count; i++)
		if (gpf_column_value(raw->checks.columns[i].last, value).number == 0)
			return false;
	return true;
}

/*
 * The last operation of a chain that can see the raw text, or NULL if the chain takes a number. Its
 * keys, and those before it, are all the names that the chain tells apart.
 */
static const GpfColumnOp *
text_encoding(const GpfColumnOp *last)
{
	const GpfColumnOp *found = NULL;

	for (const GpfColumnOp *op = last; op != NULL; op = op->previous)
		if (!op->has_text_keys)
			found = NULL;
		else if (op->kind == GPF_OP_ENCODE)
			found = op;
	return found;
}

static void
note_use(GpfImport *import, Raw *raw, const GpfColumnOp *last)
{
	const GpfColumnOp *encoding = text_encoding(last);

	raw->is_encoded_text |= encoding != NULL;
	raw->is_read_as_number |= encoding == NULL;
	if (raw->is_encoded_text && raw->is_read_as_number)
		gpf_fail(GPF_UNSUPPORTED, GPF_HINT_PREPARE_IN_SQL,
				 "the ONNX graph both encodes a string and makes a number of it with Cast");
	if (encoding == raw->last_listed)
		return;
	raw->last_listed = encoding;
	for (const GpfColumnOp *op = encoding; op != NULL; op = op->previous)
		for (size_t i = 0; i < op->n_pairs; i++)
			add_category(import, raw, op->pairs[i].key);
}

/* ONNX has no missing text. These are what NaN and None become in Python, and what is put for them.
 */
static GpfOnnxValue
missing_text(const Raw *raw)
{
	static const char *const spellings[] = {"nan", "None", ""};

	for (size_t i = 0; i < sizeof(spellings) / sizeof(*spellings); i++)
	{
		GpfOnnxValue value = {.text = {spellings[i], strlen(spellings[i])}};
		size_t count = count_up_to(raw, value);

		if (count > 0 && gpf_onnx_compare_values(&raw->categories[count - 1], &value) == 0)
			return value;
	}
	return GPF_UNKNOWN_TEXT;
}

static void
settle_text(Raw *raw)
{
	size_t n_named = raw->n_categories;

	if (n_named > 0)
		qsort(raw->categories, n_named, sizeof(GpfOnnxValue), gpf_onnx_compare_values);
	raw->missing = missing_text(raw);
	raw->n_categories = 0;
	for (size_t i = 0; i < n_named; i++)
	{
		GpfOnnxValue *name = &raw->categories[i];

		if ((i + 1 == n_named || gpf_onnx_compare_values(name, name + 1) != 0) &&
			is_accepted(raw, *name))
			raw->categories[raw->n_categories++] = *name;
	}
}

/* A number that can fail a check becomes a category, whose names are the integers that pass. */
static void
settle_number(GpfImport *import, Raw *raw)
{
	GpfNumbers edges = {0};
	bool refuses_some = false;
	bool are_few = true;

	raw->missing = (GpfOnnxValue){.number = NAN};
	if (raw->checks.count == 0)
		return;
	for (size_t i = 0; i < raw->checks.count; i++)
	{
		GpfNumbers own = {0};

		gpf_column_raw_edges(import->builder, raw->checks.columns[i].last, &own);
		for (size_t k = 0; k < own.count; k++)
			gpf_add_number(import->builder, &edges, own.items[k]);
	}
	gpf_add_number(import->builder, &edges, INFINITY);
	gpf_sort_edges(&edges);
	for (size_t i = 0; i < edges.count; i++)
	{
		double first =
			fmax(i > 0 ? floor(edges.items[i - 1]) + 1 : -INFINITY, 1 - LARGEST_EXACT_INTEGER);
		double last = fmin(floor(edges.items[i]), LARGEST_EXACT_INTEGER - 1);

		if (!is_accepted(raw, (GpfOnnxValue){.number = edges.items[i]}))
			refuses_some = true;
		else if (first == last)
			add_category(import, raw, (GpfOnnxValue){.number = first});
		else
			are_few &= first > last;
	}
	if (!refuses_some)
		raw->n_categories = 0;
	else if (!are_few || raw->n_categories == 0)
		gpf_fail(GPF_UNSUPPORTED, "Train with OneHotEncoder(handle_unknown='ignore').",
				 "the ONNX operator OneHotEncoder refuses unknown values of a feature whose known "
				 "values are not a list of integers");
}

static bool
is_text(const Raw *raw)
{
	return raw->is_encoded_text || (raw->is_string && !raw->is_read_as_number);
}

static const char *
category_name(GpfArena *arena, const Raw *raw, GpfOnnxValue category)
{
	char number[24];
	GpfSpan name = category.text;

	if (!is_text(raw))
		name = (GpfSpan){number,
						 snprintf(number, sizeof(number), "%" PRId64, (int64_t) category.number)};

	const char *copy = gpf_copy_text(arena, name.start, name.length);

	gpf_require_text(copy, name.length, "an ONNX encoder's categories");
	return copy;
}

static void
describe(GpfImport *import, GpfHead *head, Raw *raw, GpfFeature *feature)
{
	if (is_text(raw))
		settle_text(raw);
	else
		settle_number(import, raw);
	if (!is_accepted(raw, raw->missing))
		feature->rules |= GPF_REFUSES_MISSING;
	if (!is_text(raw) && raw->n_categories == 0)
		return;

	const char **names = GPF_NEW(&head->arena, const char *, raw->n_categories);

	for (size_t i = 0; i < raw->n_categories; i++)
		names[i] = category_name(&head->arena, raw, raw->categories[i]);
	gpf_set_categories(feature, names, raw->n_categories, !is_text(raw));
	if (!is_text(raw))
		head->inputs.array_categories = GPF_ARRAYS_HOLD_NAMES;
	else if (is_accepted(raw, GPF_UNKNOWN_TEXT))
		feature->rules |= GPF_OTHER_CODE;
}

/* Cuts the codes after the last category that does not exceed a value, and `back` codes before. */
static void
cut_codes(GpfBuilder *builder, const Raw *raw, GpfNumbers *edges, GpfOnnxValue value, size_t back)
{
	size_t count = count_up_to(raw, value);

	for (size_t i = 1; i <= back + 1 && i <= count; i++)
		gpf_add_number(builder, edges, (double) (count - i));
}

/* The edges, of raw numbers or of codes, between which no split on a column changes sides. */
static GpfNumbers
find_edges(GpfBuilder *builder, const Raw *raw, const GpfColumnOp *last, GpfNumbers *thresholds)
{
	GpfNumbers edges = {0};

	if (is_text(raw))
	{
		for (const GpfColumnOp *op = text_encoding(last); op != NULL; op = op->previous)
			for (size_t i = 0; i < op->n_pairs; i++)
				cut_codes(builder, raw, &edges, op->pairs[i].key, 1);
	}
	else
	{
		gpf_column_raw_edges(builder, last, thresholds);
		if (raw->n_categories == 0)
			return *thresholds;
		for (size_t i = 0; i < thresholds->count; i++)
			cut_codes(builder, raw, &edges, (GpfOnnxValue){.number = thresholds->items[i]}, 0);
	}
	gpf_sort_edges(&edges);
	return edges;
}

/* A raw value from an interval: its upper edge, or the last value of all. */
static GpfOnnxValue
representative(const Raw *raw, const GpfNumbers *edges, size_t interval)
{
	bool is_last = interval == edges->count;

	if (is_last && is_text(raw))
		return GPF_UNKNOWN_TEXT;
	if (raw->n_categories > 0)
		return raw->categories[is_last ? raw->n_categories - 1 : (size_t) edges->items[interval]];
	return (GpfOnnxValue){.number = is_last ? INFINITY : edges->items[interval]};
}

static bool
rounds_first(const GpfColumnOp *op)
{
	while (op != NULL && op->previous != NULL)
		op = op->previous;
	return op != NULL && op->kind == GPF_OP_ROUND;
}

static GpfMemberInput
tabulate(GpfImport *import, const Raw *raw, GpfOnnxColumn column, GpfNumbers *thresholds)
{
	GpfNumbers edges = find_edges(import->builder, raw, column.last, thresholds);
	double *values = gpf_flow_alloc(import, edges.count + 1, sizeof(*values));

	gpf_check_cancel();
	for (size_t i = 0; i <= edges.count; i++)
		values[i] = gpf_column_value(column.last, representative(raw, &edges, i)).number;
	return (GpfMemberInput){
		.preparation = GPF_MAPPED,
		.raw = {(uint32_t) column.feature, (uint32_t) edges.count, edges.items},
		.values = values,
		.if_missing = gpf_column_value(column.last, raw->missing).number,
		.rounds_first = rounds_first(column.last),
	};
}

/* For a graph that does not say: as many as were named at load, or else as the columns need. */
static int64_t
count_features(const GpfImport *import, const GpfOnnxColumns *columns, const GpfOnnxColumns *checks)
{
	int64_t last = (int64_t) import->options->n_feature_names - 1;

	for (size_t i = 0; i < columns->count + checks->count; i++)
	{
		int64_t feature = i < columns->count ? columns->columns[i].feature
											 : checks->columns[i - columns->count].feature;

		last = feature > last ? feature : last;
	}
	return last < INT64_MAX ? last + 1 : last;
}

static Raw *
survey(GpfImport *import, const GpfFlowInputs *inputs, const GpfOnnxColumns *columns,
	   size_t n_features)
{
	Raw *raws = gpf_flow_alloc(import, n_features, sizeof(*raws));
	size_t feature = 0;

	for (size_t i = 0; i < inputs->names.count; i++)
		for (size_t j = 0; j < inputs->flows[i]->width; j++)
			raws[feature++].is_string = inputs->flows[i]->type == GPF_ONNX_STRING;
	for (size_t i = 0; i < columns->count; i++)
		note_use(import, &raws[columns->columns[i].feature], columns->columns[i].last);
	for (size_t i = 0; i < inputs->checks.count; i++)
	{
		GpfOnnxColumn check = inputs->checks.columns[i];

		note_use(import, &raws[check.feature], check.last);
		gpf_onnx_add_column(import, &raws[check.feature].checks, check);
	}
	return raws;
}

bool
gpf_onnx_compose(GpfImport *import, const GpfFlowInputs *inputs, const GpfOnnxColumns *columns,
				 const GpfForest *trees)
{
	GpfMemberInput *prepared = gpf_flow_alloc(import, columns->count, sizeof(*prepared));
	GpfMember member = {trees, prepared};
	int64_t n_features = inputs->n_features > 0 ? (int64_t) inputs->n_features
												: count_features(import, columns, &inputs->checks);
	GpfHead *head = gpf_compose_begin(import->builder, n_features, &member, 1, false);
	Raw *raws = survey(import, inputs, columns, (size_t) n_features);
	GpfNumbers *thresholds = gpf_list_thresholds(import->builder, trees);
	bool meets_missing = false;

	for (int64_t i = 0; i < n_features; i++)
		describe(import, head, &raws[i], &head->inputs.features[i]);
	for (size_t i = 0; i < columns->count; i++)
	{
		GpfOnnxColumn column = columns->columns[i];

		prepared[i] = tabulate(import, &raws[column.feature], column, &thresholds[i]);
		meets_missing |= isnan(prepared[i].if_missing);
	}
	gpf_compose_trees(import->builder, &member, 1);
	return meets_missing;
}
