/*
 * Validates a head: the text, the features, the derived columns and the link.
 */
#include <math.h>

#include "base/utf8.h"
#include "model/derived.h"
#include "model/validate.h"

static bool
are_utf8(const char *const *texts, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (texts[i] == NULL || !gpf_is_utf8(texts[i]))
			return false;
	return true;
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
		if ((feature->name == NULL) != (head->inputs.features[0].name == NULL))
			return "only some features have names";
		if (feature->name != NULL && !gpf_is_utf8(feature->name))
			return "a feature's name is not UTF-8";
		if (!are_utf8(feature->categories, feature->n_categories))
			return "a category's name is not UTF-8";
	}
	return NULL;
}

static bool
is_valid_lookup(const GpfHead *head, const GpfLookup *lookup)
{
	if (lookup->feature >= head->inputs.n_features || lookup->n_values > GPF_MAX_LOOKUP_VALUES)
		return false;
	for (uint32_t i = 0; i < lookup->n_values; i++)
		if (isnan(lookup->values[i]) || (i > 0 && lookup->values[i - 1] >= lookup->values[i]))
			return false;
	return true;
}

static bool
is_valid_table(const GpfHead *head, const GpfTable *table)
{
	if (table->n_parts == 0 || table->n_columns == 0)
		return false;
	for (uint32_t i = 0; i < table->n_parts; i++)
	{
		const GpfKeyPart *part = &table->parts[i];

		if (part->kind > GPF_PART_GREATER_OR_MISSING || part->feature >= head->inputs.n_features ||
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
		if (!is_valid_lookup(head, &derived->lookups[i]))
			return "a list of exact values is malformed";
		n_columns++;
	}
	for (uint32_t i = 0; derived != NULL && i < derived->n_tables; i++)
	{
		if (!is_valid_table(head, &derived->tables[i]))
			return "a table of category statistics is malformed";
		n_columns += derived->tables[i].n_columns;
	}
	return n_columns == head->inputs.n_columns ? NULL : "the number of derived columns is wrong";
}

static bool
link_fits_task(const GpfHead *head)
{
	bool is_classifier = head->outputs.task == GPF_BINARY || head->outputs.task == GPF_MULTICLASS;

	switch (head->outputs.link)
	{
		case GPF_LINK_IDENTITY:
		case GPF_LINK_SIGMOID:
		case GPF_LINK_EXP:
		case GPF_LINK_EXP2:
		case GPF_LINK_SOFTPLUS:
		case GPF_LINK_SIGNED_SQUARE:
		case GPF_LINK_LOG_ODDS:
		case GPF_LINK_PROBIT:
			return true;
		case GPF_LINK_HINGE:
			return head->outputs.task != GPF_MULTICLASS;
		case GPF_LINK_SOFTMAX:
		case GPF_LINK_SOFTMAX_ZERO:
			return head->outputs.task != GPF_BINARY;
		case GPF_LINK_ARGMAX:
			return head->outputs.task == GPF_MULTICLASS;
		case GPF_LINK_SORTED:
		case GPF_LINK_EXPECTILES:
			return !is_classifier;
		case GPF_LINK_MEAN_VARIANCE:
			return !is_classifier && head->outputs.n_sums == 2;
	}
	return false;
}

static const char *
link_fault(const GpfHead *head)
{
	bool has_finite_base = false;

	if (head->outputs.n_sums == 0 || head->outputs.n_sums > GPF_MAX_SUMS)
		return "the number of outputs is out of range";
	if (head->outputs.task > GPF_ANOMALY || !link_fits_task(head))
		return "the link does not fit the task";
	if (!isfinite(head->outputs.scale) || !isfinite(head->outputs.link_scale) ||
		!isfinite(head->outputs.output_scale) || !isfinite(head->outputs.output_shift))
		return "a scale is not finite";

	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
	{
		bool never_wins =
			head->outputs.task == GPF_MULTICLASS && head->outputs.base[k] == -INFINITY;

		if (!isfinite(head->outputs.divisors[k]) || head->outputs.divisors[k] <= 0)
			return "a divisor is not a positive number";
		if (!isfinite(head->outputs.base[k]) && !never_wins)
			return "a base score is not finite";
		has_finite_base |= !never_wins;
	}
	return has_finite_base ? NULL : "no class can win";
}

static const char *
classes_fault(const GpfHead *head)
{
	if (head->outputs.task != GPF_BINARY && head->outputs.task != GPF_MULTICLASS)
		return head->outputs.n_classes == 0 ? NULL : "a model that is no classifier has classes";

	if (head->outputs.task == GPF_BINARY ? head->outputs.n_sums != 1 || head->outputs.n_classes != 2
										 : head->outputs.n_classes != head->outputs.n_sums)
		return "the number of classes does not fit the number of outputs";
	if (head->outputs.link_scale <= 0 || head->outputs.output_scale != 1 ||
		head->outputs.output_shift != 0)
		return "a classifier's probabilities are reversed or rescaled";
	if (!(head->outputs.class_threshold >= 0 && head->outputs.class_threshold <= 1))
		return "the threshold between the classes is not a probability";
	if (!are_utf8(head->outputs.class_labels, head->outputs.n_classes))
		return "a class label is not UTF-8";
	return NULL;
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
		features_fault, derived_fault, link_fault, classes_fault, summary_fault,
	};
	const char *fault = NULL;

	for (size_t i = 0; fault == NULL && i < sizeof(checks) / sizeof(*checks); i++)
		fault = checks[i](head);
	return fault;
}
