/*
 * What the reader of one format is given, and what it says back.
 *
 * A reader calls gpf_builder_begin(), fills in the head as the file has it, and adds the trees. It
 * gives up with gpf_fail(). The load options are applied afterwards, in options.c, which also
 * refuses those that do not fit. Only two must be obeyed while reading, by the formats that leave
 * them open: best_trees_only and float32_input.
 */
#ifndef GPF_READER_H
#define GPF_READER_H

#include "forest/builder.h"
#include "import/document.h"
#include "import/import.h"

#define GPF_HINT_DAMAGED "The file is damaged. Copy it again, or save the model again."
#define GPF_HINT_TRUNCATED "Only part of the file arrived. Copy it again, or save the model again."

typedef struct GpfImport
{
	GpfBuilder *builder;
	const GpfImportOptions *options;
	GpfNotices *notices;

	const uint8_t *bytes; /* text is UTF-8 by now, with no byte-order mark or leading space */
	size_t size;
	const GpfValue *document; /* NULL unless the file is JSON or UBJSON */

	GpfArena *scratch;	   /* lasts until the import ends */
	GpfArena tree_scratch; /* the reader frees it after each tree; a failure frees it too */

	/* Set by the reader if the file records where training stopped early. */
	bool has_best_iteration;

	/*
	 * Set by the reader of a forest classifier whose trees could vote instead: what the class
	 * shares in one leaf add up to. With two classes, a leaf above half of it votes for the second.
	 */
	double leaf_total;
} GpfImport;

/* Tells the user something about a model that does load. The hint may be "". */
void gpf_notice(GpfImport *import, const char *hint, const char *format, ...) GPF_PRINTF(3, 4);

/*
 * A row of the table in import.c. `recognizes` looks only at the document, if there is one, or else
 * at the first bytes, so that a cut file still reaches its reader and is reported as cut. The
 * document is an object.
 */
typedef struct GpfFormat
{
	bool (*recognizes)(const GpfImport *import);
	void (*read)(GpfImport *import);
} GpfFormat;

extern const GpfFormat gpf_plain_format;
extern const GpfFormat gpf_xgboost_format;
extern const GpfFormat gpf_lightgbm_format;
extern const GpfFormat gpf_catboost_format;
extern const GpfFormat gpf_onnx_format;
extern const GpfFormat gpf_treelite_format;

#endif
