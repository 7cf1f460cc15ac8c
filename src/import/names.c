/*
 * What several readers need: notices, names and category codes.
 */
#include "import/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void
gpf_notice(GpfImport *import, const char *hint, const char *format, ...)
{
	GpfNotices *notices = import->notices;
	char message[2 * sizeof(notices->items[0].message)];
	va_list arguments;

	if (notices == NULL || notices->count == GPF_MAX_NOTICES)
		return;
	va_start(arguments, format);
	(void) vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	import->n_notices_alike = format == import->notice_format ? import->n_notices_alike + 1 : 1;
	import->notice_format = format;
	if (import->n_notices_alike <= GPF_MAX_NOTICES_ALIKE)
		gpf_set_error(&notices->items[notices->count++], 0, hint, "%s", message);
	else
		gpf_set_error(&notices->items[notices->count - 1], 0, hint, "%s (and %d more like it)",
					  message, import->n_notices_alike - GPF_MAX_NOTICES_ALIKE);
}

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
gpf_name_categories(GpfImport *import, GpfFeature *feature, const GpfJson *names)
{
	size_t count = gpf_count(names);

	if (count == 0)
		return;
	feature->kind = GPF_NAMED;
	feature->n_categories = (uint32_t) count;
	feature->categories = read_names(import, names, count);
	feature->numeric_names = true;

	const GpfJson *items = gpf_items(import->scratch, names);

	for (size_t i = 0; i < count; i++)
		feature->numeric_names &= items[i].type == GPF_NUMBER;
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
		head->outputs.class_labels =
			read_names(import, labels, head->outputs.task == GPF_BINARY ? 2 : head->outputs.n_sums);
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
