/*
 * The forests that earlier releases stored still open. Their answers are checked through SQL, in
 * test/server/test_released.py.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "forest/stored.h"

static uint8_t *
read_file(const char *path, size_t *size)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	*size = status.st_size;

	uint8_t *bytes = malloc(*size);
	FILE *file = fopen(path, "rb");

	assert_int_equal(fread(bytes, 1, *size, file), *size);
	assert_int_equal(fclose(file), 0);
	return bytes;
}

static void
open_forest(const char *path)
{
	GpfError error;
	size_t size;
	uint8_t *bytes = read_file(path, &size);
	GpfHead *head = gpf_decode_head(bytes, size, &error);
	GpfForest *forest = gpf_decode_forest(bytes, size, &error);

	if (head == NULL || forest == NULL)
		fail_msg("%s: %s", path, error.message);
	else
		assert_int_equal(head->trees.n_nodes, forest->head.trees.n_nodes);
	gpf_head_free(head);
	gpf_forest_free(forest);
}

static void
every_released_forest_opens(void **state)
{
	glob_t found;

	assert_int_equal(glob("test/released/*/*.forest", 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		open_forest(found.gl_pathv[i]);
	globfree(&found);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(every_released_forest_opens)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
