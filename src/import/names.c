/*
 * Gives a model the names of its features, categories and classes, and checks category codes.
 */
#include "import/reader.h"

#include <inttypes.h>

static GpfHead *
head_of(GpfImport *import)
{
	return &gpf_builder_forest(import->builder)->head;
}

static const char **
read_names(GpfImport *import, const GpfJson *array, size_t count)
{
	GpfArena *arena = &head_of(import)->arena;

	gpf_expect_items(array, count);

	const GpfJson *items = gpf_items(import->scratch, array);
	const char **names = GPF_NEW(arena, const char *, count);

	for (size_t i = 0; i < count; i++)
	{
		gpf_check_cancel();
		names[i] = gpf_name(arena, &items[i]);
	}
	return names;
}

void
gpf_note_categorical(GpfHead *head, int64_t feature)
{
	if (feature >= 0 && feature < head->inputs.n_features &&
		head->inputs.features[feature].kind == GPF_NUMERIC)
		head->inputs.features[feature].kind = GPF_CODED;
}

void
gpf_set_categories(GpfFeature *feature, const char **names, size_t count, bool are_numbers)
{
	feature->kind = GPF_NAMED;
	feature->categories = names;
	feature->n_categories = (uint32_t) count;
	feature->numeric_names = are_numbers;
}

void
gpf_name_categories(GpfImport *import, GpfFeature *feature, const GpfJson *names)
{
	size_t count = gpf_count(names);
	const GpfJson *items = gpf_items(import->scratch, names);
	bool are_numbers = true;

	for (size_t i = 0; i < count; i++)
		are_numbers &= items[i].type == GPF_NUMBER;
	if (count > 0)
		gpf_set_categories(feature, read_names(import, names, count), count, are_numbers);
}

void
gpf_name_features(GpfImport *import, const GpfJson *names)
{
	GpfHead *head = head_of(import);

	if (gpf_count(names) == 0)
		return;

	const char **texts = read_names(import, names, head->inputs.n_features);

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
		head->inputs.features[i].name = texts[i];
}

void
gpf_name_classes(GpfImport *import, const GpfJson *labels)
{
	GpfHead *head = head_of(import);

	if (gpf_count(labels) > 0)
		head->outputs.class_labels = read_names(import, labels, gpf_class_count(&head->outputs));
}

uint32_t *
gpf_category_members(GpfImport *import, const int64_t *codes, size_t count)
{
	uint32_t *members = GPF_NEW(&import->tree_scratch, uint32_t, count);

	for (size_t i = 0; i < count; i++)
	{
		if (codes[i] < 0 || codes[i] > INT32_MAX)
			gpf_fail(GPF_BAD_FILE, "A split lists categories by their codes, which count from 0.",
					 "tree %u lists category %" PRId64 ", which is out of range",
					 head_of(import)->trees.n_trees, codes[i]);
		members[i] = (uint32_t) codes[i];
	}
	return members;
}
