/*
 * Recognizes the plain forest format, and tells its versions and its two kinds of file apart.
 */
#include "import/plain/plain.h"

#include <inttypes.h>
#include <string.h>

#define NEWEST_VERSION 2

static void
read_plain(GpfImport *import)
{
	const GpfJson *document = import->document;
	int64_t version =
		gpf_find(document, "version") != NULL ? gpf_int(gpf_get(document, "version")) : 1;

	if (version < 1 || version > NEWEST_VERSION)
		gpf_fail(GPF_UNSUPPORTED, "Upgrade gpuforest, or write the file in version 1 or 2.",
				 "version %" PRId64 " of the plain forest format is not supported", version);

	if (version == 1)
		gpf_plain_read_trees(import, NULL);
	else if (gpf_find(document, "members") == NULL && gpf_find(document, "steps") == NULL)
		gpf_plain_read_trees(import, gpf_find(document, "features"));
	else if (gpf_find(document, "trees") != NULL)
		gpf_fail(GPF_BAD_FILE, "Put the trees in a member's \"file\".",
				 "the file has \"trees\" beside \"members\" or \"steps\"");
	else if (import->is_member)
		gpf_fail(GPF_UNSUPPORTED, "List all the members in the outer file, and combine them there.",
				 "a member cannot have members of its own");
	else
		gpf_plain_read_members(import);
}

static bool
is_plain(const GpfImport *import)
{
	const GpfJson *format = gpf_find(import->document, "format");

	return format != NULL && format->type == GPF_STRING &&
		   strcmp(gpf_string(format), "gpuforest") == 0;
}

const GpfFormat gpf_plain_format = {is_plain, read_plain};
