/*
 * Writes seeds for pages.c into the folder that is its argument: a valid tuple of each table.
 */
#include <limits.h>
#include <stdio.h>

#include "../unit/random_table.h"

static bool
write_seed(const char *folder, int seed)
{
	GpfRandomTable *table = gpf_random_table(seed);
	GpfRandomTuple tuple;
	char path[PATH_MAX];

	gpf_random_tuple(table, &tuple);
	gpf_free_random_table(table);
	(void) snprintf(path, sizeof(path), "%s/%d", folder, seed);

	FILE *file = fopen(path, "wb");

	if (file == NULL)
		return false;

	bool is_written = fputc(seed, file) != EOF && fwrite(tuple.bytes, tuple.length, 1, file) == 1;

	return fclose(file) == 0 && is_written;
}

int
main(int argc, char **argv)
{
	if (argc != 2)
	{
		(void) fprintf(stderr, "usage: %s FOLDER\n", argv[0]);
		return 2;
	}
	for (int seed = 0; seed <= UINT8_MAX; seed++)
		if (!write_seed(argv[1], seed))
		{
			perror(argv[1]);
			return 1;
		}
	return 0;
}
