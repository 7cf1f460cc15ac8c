/*
 * For the readers' tests: small model files, edits to them, and checks on what they load as.
 */
#ifndef GPF_TEST_IMPORTING_H
#define GPF_TEST_IMPORTING_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "import/import.h"

/* What the last import said. */
extern GpfNotices gpf_test_notices;

/* Everything below returns memory that lasts until this, which is a cmocka teardown. */
int gpf_test_release(void **state);

#define IMPORT_TEST(test) cmocka_unit_test_teardown(test, gpf_test_release)

char *gpf_test_buffer(size_t size);
char *gpf_test_format(const char *format, ...) GPF_PRINTF(1, 2);

/* The text of a file in test/fuzz/seeds. */
const char *gpf_test_seed(const char *name);

/* The text with every `old` replaced. There must be one. */
const char *gpf_test_edit(const char *text, const char *old, const char *replacement);

/* Each imports a file that must load. The options may be NULL. */
const GpfForest *gpf_test_load_bytes(const void *bytes, size_t size,
									 const GpfImportOptions *options);
const GpfForest *gpf_test_load(const char *text, const GpfImportOptions *options);

/* Each imports a file that must be refused with this code, these words and a hint. */
void gpf_test_refused_bytes(const void *bytes, size_t size, const GpfImportOptions *options,
							GpfErrorCode code, const char *words);
void gpf_test_refused(const char *text, GpfErrorCode code, const char *words);

/* The last import gave exactly one notice, with these words. */
void gpf_test_noticed(const char *words);

void gpf_test_same_forest(const GpfForest *a, const GpfForest *b);

/* For a row of up to four features. */
const double *gpf_test_margins(const GpfForest *forest, const double *features);
const double *gpf_test_outputs(const GpfForest *forest, const double *features);

#define MARGINS(forest, ...) gpf_test_margins(forest, (double[4]){__VA_ARGS__})
#define OUTPUTS(forest, ...) gpf_test_outputs(forest, (double[4]){__VA_ARGS__})
#define OPTIONS(...) (&(GpfImportOptions){__VA_ARGS__})

#endif
