/*
 * Fuzzes the stored encoding. Whatever it accepts, the engines must be able to score.
 */
#include "forest/stored.h"

#include <stdlib.h>
#include <string.h>

#include "exercise.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	GpfError error;
	GpfHead *head = gpf_decode_head(data, size, &error);
	uint8_t *bytes = malloc(size > 0 ? size : 1);

	REQUIRE(bytes != NULL);

	GpfForest *forest = gpf_decode_forest(memcpy(bytes, data, size), size, &error);

	if (forest != NULL)
	{
		REQUIRE(head != NULL);
		gpf_fuzz_score(forest);
	}
	else
		gpf_fuzz_check_error(&error);
	gpf_forest_free(forest);
	gpf_head_free(head);
	return 0;
}
