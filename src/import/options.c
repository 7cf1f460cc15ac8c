/*
 * Applies the load options to a forest that has been read. An option that the model cannot follow
 * is an error; one that only states what is already so is not.
 */
#include <stdlib.h>
#include <string.h>

#include "forest/decimals.h"
#include "import/number.h"
#include "import/reader.h"
#include "model/spelling.h"

static bool
contradicts(GpfChoice choice, bool fact)
{
	return choice != GPF_UNSET && (choice == GPF_YES) != fact;
}

static const char *
copy_name(GpfHead *head, const char *name, const char *option)
{
	if (name == NULL || !gpf_is_text(name, strlen(name)))
		gpf_fail(GPF_BAD_OPTION, "Give every element as text.",
				 "%s has an element that is null or not UTF-8", option);
	return gpf_copy_text(&head->arena, name, strlen(name));
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

/* A name that is in the list twice, or NULL. */
static const char *
repeated_name(GpfArena *scratch, const char **names, size_t count)
{
	const char *repeated = NULL;

	if (count < 2)
		return NULL;

	const char **sorted =
		memcpy(GPF_NEW(scratch, const char *, count), names, count * sizeof(*names));

	gpf_check_cancel();
	qsort(sorted, count, sizeof(*sorted), compare_names);
	for (size_t i = 1; i < count && repeated == NULL; i++)
	{
		if (strcmp(sorted[i - 1], sorted[i]) == 0)
			repeated = sorted[i];
	}
	gpf_release(scratch, sorted);
	return repeated;
}

static void
apply_feature_names(GpfImport *import, GpfHead *head)
{
	const GpfImportOptions *options = import->options;
	bool given = options->feature_names != NULL;

	if (given && options->n_feature_names != head->inputs.n_features)
		gpf_fail(GPF_BAD_OPTION, "Give one name for each feature, in the order of training.",
				 "feature_names has %u names, but the model has %u features",
				 options->n_feature_names, head->inputs.n_features);
	if (!given && head->inputs.features[0].name == NULL)
		return;

	const char **names = GPF_NEW(import->scratch, const char *, head->inputs.n_features);

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		if (given)
			head->inputs.features[i].name =
				copy_name(head, options->feature_names[i], "feature_names");
		names[i] = head->inputs.features[i].name != NULL ? head->inputs.features[i].name : "";
	}

	const char *repeated = repeated_name(import->scratch, names, head->inputs.n_features);

	if (repeated != NULL)
		gpf_fail(given ? GPF_BAD_OPTION : GPF_BAD_FILE,
				 "Give each feature a name of its own with feature_names.",
				 "duplicate feature name \"%s\"", repeated);
}

static void
replace_labels(const GpfImportOptions *options, GpfHead *head)
{
	uint32_t n_classes = gpf_class_count(&head->outputs);

	if (n_classes == 0)
		gpf_fail(GPF_BAD_OPTION, "Leave class_labels out.",
				 "class_labels is for binary and multiclass models, but this one's task is %s",
				 gpf_task_name(head->outputs.task));
	if (options->n_class_labels != n_classes)
		gpf_fail(GPF_BAD_OPTION, "Give one label for each class, in the order of training.",
				 "class_labels has %u labels, but the model has %u classes",
				 options->n_class_labels, n_classes);
	head->outputs.class_labels = GPF_NEW(&head->arena, const char *, n_classes);
	for (uint32_t k = 0; k < n_classes; k++)
		head->outputs.class_labels[k] = copy_name(head, options->class_labels[k], "class_labels");
}

/* Labels that are 0 and 1, or false and true, leave no doubt about which is scored. */
static bool
is_text_label(const char *label)
{
	double number;

	return !gpf_parse_double(label, strlen(label), &number) && strcmp(label, "true") != 0 &&
		   strcmp(label, "false") != 0;
}

static void
apply_class_labels(GpfImport *import, GpfHead *head)
{
	bool given = import->options->class_labels != NULL;

	if (given)
		replace_labels(import->options, head);

	const char **labels = head->outputs.class_labels;
	uint32_t n_labels = 0;

	while (labels != NULL && n_labels < gpf_class_count(&head->outputs) && labels[n_labels] != NULL)
		n_labels++;

	const char *repeated = repeated_name(import->scratch, labels, n_labels);

	if (repeated != NULL)
		gpf_fail(given ? GPF_BAD_OPTION : GPF_BAD_FILE,
				 "Give each class a label of its own with class_labels.",
				 "duplicate class label \"%s\"", repeated);
	if (head->outputs.task == GPF_BINARY && n_labels == 2 &&
		(is_text_label(labels[0]) || is_text_label(labels[1])))
		gpf_notice(import, "gpuforest_probability() gives the probability of a class by its label.",
				   "gpuforest_predict() gives the probability of the second class, \"%s\", not of "
				   "\"%s\"",
				   labels[1], labels[0]);
}

static void
check_category_names(GpfImport *import, const GpfHead *head)
{
	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		const GpfFeature *feature = &head->inputs.features[i];
		const char *repeated =
			repeated_name(import->scratch, feature->categories, feature->n_categories);

		if (repeated != NULL)
			gpf_fail(GPF_BAD_FILE, "Give each category a name of its own, and train again.",
					 "duplicate category name \"%s\" in feature %u", repeated, i);
	}
}

static void
apply_category_rules(const GpfImportOptions *options, GpfHead *head)
{
	bool has_names = false;
	bool has_numeric_names = false;

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		has_names |= head->inputs.features[i].kind == GPF_NAMED;
		has_numeric_names |= head->inputs.features[i].numeric_names;
	}

	if (options->unknown_is_missing != GPF_UNSET)
	{
		if (!has_names)
			gpf_fail(GPF_BAD_OPTION, "Leave unknown_category out.",
					 "unknown_category does not apply: the model has no list of category names");
		head->inputs.unknown_is_missing = options->unknown_is_missing == GPF_YES;
	}
	if (options->array_categories == GPF_ARRAYS_HOLD_NAMES && !has_numeric_names)
		gpf_fail(GPF_BAD_OPTION, "Leave array_categories out. Pass other names in a row or jsonb.",
				 "array_categories cannot be 'names': no feature has numbers as category names");
	if (options->array_categories != GPF_ARRAYS_UNDECLARED)
		head->inputs.array_categories = options->array_categories;
}

/* Turns each leaf's class shares into one vote, and the average of shares into that of votes. */
static void
make_trees_vote(GpfForest *forest, double leaf_total)
{
	GpfHead *head = &forest->head;

	for (uint32_t i = 0; i < head->trees.n_nodes; i++)
	{
		GpfNode *node = &forest->nodes[i];

		if (!gpf_is_leaf(node))
			continue;
		if (head->trees.leaf_kind == GPF_VECTOR_LEAVES)
			gpf_cast_vote(forest->leaf_values + node->leaf, head->outputs.n_sums, leaf_total);
		else
			gpf_cast_vote(&node->value, 1, leaf_total);
	}
	head->outputs.scale = 1;
	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		head->outputs.divisors[k] = head->trees.n_trees;
}

void
gpf_cast_vote(double *shares, uint32_t count, double total)
{
	uint32_t winner = 0;

	if (count == 1)
	{
		shares[0] = shares[0] > total / 2;
		return;
	}
	for (uint32_t k = 1; k < count; k++)
	{
		if (shares[k] > shares[winner])
			winner = k;
	}
	for (uint32_t k = 0; k < count; k++)
		shares[k] = k == winner;
}

static void
apply_voting(GpfImport *import, GpfForest *forest)
{
	const GpfHead *head = &forest->head;
	bool leaf_has_every_class =
		head->outputs.n_sums == 1 || head->trees.leaf_kind == GPF_VECTOR_LEAVES;

	if (!contradicts(import->options->majority_vote, import->trees_vote))
		return;
	if (import->trees_vote)
		gpf_fail(GPF_BAD_OPTION, "Leave voting out, or set \"combine\" to \"average\" in the file.",
				 "voting cannot be 'soft': the file asks for a majority vote");
	if (import->leaf_total <= 0 || gpf_class_count(&head->outputs) == 0 || !leaf_has_every_class)
		gpf_fail(GPF_BAD_OPTION, "Leave voting out.",
				 "voting is for forest classifiers, whose leaves hold class probabilities");
	make_trees_vote(forest, import->leaf_total);
}

/* The reader has followed these two if its format lets it. */
static void
check_reading_options(const GpfImport *import, const GpfHead *head)
{
	if (import->options->best_trees_only == GPF_YES && !import->has_best_iteration)
		gpf_fail(GPF_BAD_OPTION,
				 "Leave trees out. It is for XGBoost models trained with early stopping.",
				 "trees cannot be 'best': the file records no best iteration");
	if (contradicts(import->options->float32_input, head->inputs.float32_input))
		gpf_fail(GPF_BAD_OPTION,
				 "Leave input_precision out. It is for files that do not say, such as Treelite's.",
				 "input_precision cannot be changed: this model's input is %s",
				 head->inputs.float32_input ? "float32" : "float64");
}

void
gpf_apply_options(GpfImport *import)
{
	GpfForest *forest = gpf_builder_forest(import->builder);
	GpfHead *head = &forest->head;

	/* The builder is about to refuse it. */
	if (head->trees.n_trees == 0)
		return;

	check_reading_options(import, head);
	apply_feature_names(import, head);
	apply_class_labels(import, head);
	check_category_names(import, head);
	apply_category_rules(import->options, head);
	gpf_allow_spellings(&head->inputs);
	gpf_note_decimal_splits(forest);
	apply_voting(import, forest);
	if (import->options->has_missing_value)
		head->inputs.missing_value = import->options->missing_value;
}
