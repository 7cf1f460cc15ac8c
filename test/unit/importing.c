/*
 * For the readers' tests: small model files, edits to them, and checks on what they load as.
 */
#include "importing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "forest/stored.h"
#include "model/outputs.h"

#define LONGEST_TEXT 16384
#define MOST_FORESTS 256

GpfNotices gpf_test_notices;

static GpfArena arena;
static GpfForest *forests[MOST_FORESTS];
static int n_forests;

int
gpf_test_release(void **state)
{
	while (n_forests > 0)
		gpf_forest_free(forests[--n_forests]);
	gpf_arena_free(&arena);
	gpf_cancel_hook = NULL;
	return 0;
}

char *
gpf_test_buffer(size_t size)
{
	return gpf_alloc(&arena, size, 1);
}

char *
gpf_test_format(const char *format, ...)
{
	char *text = gpf_test_buffer(LONGEST_TEXT);
	va_list arguments;

	va_start(arguments, format);

	int length = vsnprintf(text, LONGEST_TEXT, format, arguments);

	va_end(arguments);
	assert_in_range(length, 0, LONGEST_TEXT - 1);
	return text;
}

const char *
gpf_test_seed(const char *name)
{
	FILE *file = fopen(gpf_test_format("test/fuzz/seeds/%s", name), "rb");
	char *text = gpf_test_buffer(LONGEST_TEXT);

	assert_non_null(file);
	assert_in_range(fread(text, 1, LONGEST_TEXT, file), 1, LONGEST_TEXT - 1);
	assert_int_equal(fclose(file), 0);
	return text;
}

const char *
gpf_test_edit(const char *text, const char *old, const char *replacement)
{
	const char *done = "";

	if (strstr(text, old) == NULL)
		fail_msg("the file has no \"%s\" to replace", old);
	for (const char *at; (at = strstr(text, old)) != NULL; text = at + strlen(old))
		done = gpf_test_format("%s%.*s%s", done, (int) (at - text), text, replacement);
	return gpf_test_format("%s%s", done, text);
}

const GpfForest *
gpf_test_load_bytes(const void *bytes, size_t size, const GpfImportOptions *options)
{
	GpfError error;
	GpfForest *forest = gpf_import(bytes, size, options, &gpf_test_notices, &error);

	if (forest == NULL)
		fail_msg("refused: %s", error.message);
	assert_true(n_forests < MOST_FORESTS);
	return forests[n_forests++] = forest;
}

const GpfForest *
gpf_test_load(const char *text, const GpfImportOptions *options)
{
	return gpf_test_load_bytes(text, strlen(text), options);
}

static void
require_words(const char *message, const char *words)
{
	if (strstr(message, words) == NULL)
		fail_msg("\"%s\" does not say \"%s\"", message, words);
}

void
gpf_test_refused_bytes(const void *bytes, size_t size, const GpfImportOptions *options,
					   GpfErrorCode code, const char *words)
{
	GpfError error;

	if (gpf_import(bytes, size, options, &gpf_test_notices, &error) != NULL)
		fail_msg("loaded, in place of saying \"%s\"", words);
	require_words(error.message, words);
	assert_int_equal(error.code, code);
	assert_string_not_equal(error.hint, "");
}

void
gpf_test_refused(const char *text, GpfErrorCode code, const char *words)
{
	gpf_test_refused_bytes(text, strlen(text), NULL, code, words);
}

void
gpf_test_noticed(const char *words)
{
	assert_int_equal(gpf_test_notices.count, 1);
	require_words(gpf_test_notices.items[0].message, words);
}

void
gpf_test_same_forest(const GpfForest *a, const GpfForest *b)
{
	GpfStored first;
	GpfStored second;
	GpfError error;

	assert_true(gpf_encode_forest(a, &first, &error));
	assert_true(gpf_encode_forest(b, &second, &error));
	assert_int_equal(first.size, second.size);
	assert_memory_equal(first.bytes, second.bytes, first.size);
	free(first.bytes);
	free(second.bytes);
}

static const double *
score(const GpfForest *forest, const double *features,
	  void (*finish)(const GpfOutputs *, const double *, double *))
{
	const GpfHead *head = &forest->head;
	double *copy = memcpy(GPF_NEW(&arena, double, 4), features, 4 * sizeof(double));
	void *columns = GPF_NEW(&arena, double, head->inputs.n_columns);
	GpfRows rows = {columns, head->inputs.float32_input ? GPF_FLOAT32 : GPF_FLOAT64, 1};
	double *sums = GPF_NEW(&arena, double, head->outputs.n_sums);
	double *results =
		GPF_NEW(&arena, double, head->outputs.n_sums + gpf_output_count(&head->outputs));

	assert_true(head->inputs.n_features <= 4);
	gpf_encode_row(&head->inputs, copy, rows.type, columns);
	gpf_reference_sums(forest, &rows, sums);
	finish(&head->outputs, sums, results);
	return results;
}

const double *
gpf_test_margins(const GpfForest *forest, const double *features)
{
	return score(forest, features, gpf_margins);
}

const double *
gpf_test_outputs(const GpfForest *forest, const double *features)
{
	return score(forest, features, gpf_outputs);
}
