/*
 * Turns the model file on standard input into a stored forest, to seed that fuzzer.
 */
#include <stdio.h>
#include <stdlib.h>

#include "forest/stored.h"
#include "import/import.h"

int
main(void)
{
	static char file[1 << 20];
	size_t size = fread(file, 1, sizeof(file), stdin);
	GpfError error;
	GpfStored stored;
	GpfForest *forest = gpf_import(file, size, NULL, NULL, &error);

	if (forest == NULL || !gpf_encode_forest(forest, &stored, &error))
	{
		(void) fprintf(stderr, "%s\n", error.message);
		return EXIT_FAILURE;
	}

	bool written = fwrite(stored.bytes, 1, stored.size, stdout) == stored.size;

	free(stored.bytes);
	gpf_forest_free(forest);
	return written ? EXIT_SUCCESS : EXIT_FAILURE;
}
