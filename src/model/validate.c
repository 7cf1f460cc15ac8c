/*
 * Validates a head: the text, the features, the derived columns and the summary of the trees.
 */
#include <math.h>

#include "base/utf8.h"
#include "model/derived.h"
#include "model/validate.h"

bool
gpf_are_utf8(const char *const *texts, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (texts[i] == NULL || !gpf_is_utf8(texts[i]))
			return false;
	return true;
}

static bool
has_valid_rules(const GpfFeature *feature)
{
	uint32_t allowed = GPF_REFUSES_MISSING;

	if (feature->kind == GPF_NAMED)
		allowed |= GPF_ANY_SPELLING | GPF_OTHER_CODE |
				   (feature->rules & GPF_OTHER_CODE ? GPF_OTHER_HASH : 0);
	else if (feature->kind == GPF_HASHED)
		allowed |= GPF_ANY_SPELLING | GPF_FILLS_MISSING;
	else
		allowed |= GPF_HAS_LIMITS | GPF_SPLITS_DECIMALS | GPF_HAS_GAP;
	return (feature->rules & ~allowed) == 0 && feature->minimum <= feature->maximum &&
		   feature->gap.least <= feature->gap.most;
}

static const char *
features_fault(const GpfHead *head)
{
	if (head->inputs.n_features == 0 || head->inputs.n_columns < head->inputs.n_features ||
		head->inputs.n_columns > GPF_MAX_COLUMNS)
		return "the number of features is out of range";
	if (head->inputs.array_categories > GPF_ARRAYS_HOLD_NAMES)
		return "the meaning of categories in arrays is unknown";

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		const GpfFeature *feature = &head->inputs.features[i];

		if (feature->kind > GPF_HASHED || (feature->kind != GPF_NAMED && feature->n_categories > 0))
			return "a feature is of no known kind";
		if (!has_valid_rules(feature))
			return "a feature has a rule that does not fit it";
		if ((feature->name == NULL) != (head->inputs.features[0].name == NULL))
			return "only some features have names";
		if (feature->name != NULL && !gpf_is_utf8(feature->name))
			return "a feature's name is not UTF-8";
		if (!gpf_are_utf8(feature->categories, feature->n_categories))
			return "a category's name is not UTF-8";
	}
	return NULL;
}

/* A lookup's values, or the edges of intervals. */
static bool
is_valid_list(const GpfHead *head, uint32_t feature, const double *values, uint32_t count)
{
	if (feature >= head->inputs.n_features || count > GPF_MAX_LOOKUP_VALUES)
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (isnan(values[i]) || (i > 0 && values[i - 1] >= values[i]))
			return false;
	return true;
}

static bool
are_valid_intervals(const GpfHead *head, const GpfIntervals *intervals)
{
	return is_valid_list(head, intervals->feature, intervals->edges, intervals->n_edges);
}

static bool
is_valid_table(const GpfHead *head, const GpfTable *table)
{
	if (table->n_parts == 0 || table->n_columns == 0)
		return false;
	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		const GpfKeyPart *part = &table->parts[i];

		if (part->kind > GPF_PART_GREATER_OR_MISSING ||
			part->feature >= (uint64_t) head->inputs.n_features + head->inputs.derived->n_maps ||
			isnan(part->value))
			return false;
	}
	for (uint32_t i = 1; i < table->n_keys; i++)
		if (table->keys[i - 1] >= table->keys[i])
			return false;
	return true;
}

static const char *
derived_fault(const GpfHead *head)
{
	const GpfDerived *derived = head->inputs.derived;
	uint64_t n_columns = head->inputs.n_features;

	for (uint32_t i = 0; derived != NULL && i < derived->n_lookups; i++)
	{
		const GpfLookup *lookup = &derived->lookups[i];

		if (!is_valid_list(head, lookup->feature, lookup->values, lookup->n_values))
			return "a list of exact values is malformed";
		n_columns++;
	}
	for (uint32_t i = 0; derived != NULL && i < derived->n_tables; i++)
	{
		if (!is_valid_table(head, &derived->tables[i]))
			return "a table of category statistics is malformed";
		n_columns += derived->tables[i].n_columns;
	}
	for (uint32_t i = 0; derived != NULL && i < derived->n_maps; i++)
		if (!are_valid_intervals(head, &derived->maps[i].intervals))
			return "a map of a feature's values is malformed";
	for (uint32_t i = 0; derived != NULL && i < derived->n_bins; i++)
	{
		if (!are_valid_intervals(head, &derived->bins[i]))
			return "a list of bins is malformed";
		n_columns++;
	}
	return n_columns == head->inputs.n_columns ? NULL : "the number of derived columns is wrong";
}

static const char *
outputs_fault(const GpfHead *head)
{
	return gpf_outputs_fault(&head->outputs);
}

static const char *
summary_fault(const GpfHead *head)
{
	if (head->library == NULL || !gpf_is_utf8(head->library))
		return "the library's name is not UTF-8";
	if (head->trees.leaf_kind > GPF_LINEAR_LEAVES)
		return "the leaves are of no known kind";
	if (head->trees.n_trees == 0 || head->trees.n_trees > GPF_MAX_TREES ||
		head->trees.n_nodes < head->trees.n_trees || head->trees.n_nodes > GPF_MAX_NODES ||
		head->trees.depth > GPF_MAX_DEPTH)
		return "the number of trees or nodes, or the depth, is out of range";
	if (!(head->trees.steps_per_row >= 0 && head->trees.steps_per_row <= head->trees.n_nodes))
		return "the cost of a row is out of range";
	return NULL;
}

const char *
gpf_head_fault(const GpfHead *head)
{
	static const char *(*const checks[])(const GpfHead *) = {
		features_fault,
		derived_fault,
		outputs_fault,
		summary_fault,
	};
	const char *fault = NULL;

	for (size_t i = 0; fault == NULL && i < sizeof(checks) / sizeof(*checks); i++)
		fault = checks[i](head);
	return fault;
}
