/*
 * Indexes a model's inputs, and finds the codes of category names.
 */
#include "model/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "model/derived.h"

/* Orders pointers into one list of names. Of equal names, the earliest comes first. */
static int
compare_entries(const void *a, const void *b)
{
	const char *const *first = *(const char *const *const *) a;
	const char *const *second = *(const char *const *const *) b;
	int order = strcmp(*first, *second);

	return order != 0 ? order : (first > second) - (first < second);
}

static void
sort_categories(GpfArena *arena, GpfFeature *feature)
{
	uint32_t count = feature->n_categories;
	const char ***entries = GPF_NEW(arena, const char **, count);

	for (uint32_t i = 0; i < count; i++)
		entries[i] = &feature->categories[i];
	qsort(entries, count, sizeof(*entries), compare_entries);

	feature->sorted_categories = GPF_NEW(arena, uint32_t, count);
	for (uint32_t i = 0; i < count; i++)
		feature->sorted_categories[i] = (uint32_t) (entries[i] - feature->categories);
	gpf_release(arena, entries);
}

void
gpf_index_inputs(GpfInputs *inputs, GpfArena *arena)
{
	for (uint32_t i = 0; i < inputs->n_features; i++)
		if (inputs->features[i].n_categories > 0)
			sort_categories(arena, &inputs->features[i]);
	if (inputs->derived != NULL)
		gpf_index_derived(inputs, arena);
}

/* As strcmp() would, though `name` has no terminator. */
static int
compare_names(const char *category, const char *name, size_t length)
{
	size_t category_length = strlen(category);
	int order = memcmp(category, name, category_length < length ? category_length : length);

	return order != 0 ? order : (category_length > length) - (category_length < length);
}

int64_t
gpf_category_code(const GpfFeature *feature, const char *name, size_t length)
{
	int64_t found = -1;
	uint32_t low = 0;
	uint32_t high = feature->n_categories;

	while (low < high)
	{
		uint32_t middle = low + (high - low) / 2;
		uint32_t code = feature->sorted_categories[middle];
		int order = compare_names(feature->categories[code], name, length);

		if (order == 0)
			found = code;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return found;
}
