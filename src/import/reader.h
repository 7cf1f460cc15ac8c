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
#include "import/span.h"

typedef struct GpfImport
{
	GpfBuilder *builder;
	const GpfImportOptions *options;
	GpfNotices *notices;
	const char *notice_format; /* the last notice's, and how many in a row have had it */
	int n_notices_alike;

	const uint8_t *bytes; /* text is UTF-8 by now, with no byte-order mark or leading space */
	size_t size;
	const GpfJson *document; /* NULL unless the file is JSON or UBJSON, or see binary.h */
	bool is_member;			 /* the file is inside another */

	GpfArena *scratch;	   /* lasts until the import ends */
	GpfArena tree_scratch; /* the reader frees it after each tree; a failure frees it too */

	/* Set by the reader if the file records where training stopped early. */
	bool has_best_iteration;

	/*
	 * Set by the reader of a forest classifier whose trees could vote instead: what the class
	 * shares in one leaf add up to. With two classes, a leaf above half of it votes for the second.
	 */
	double leaf_total;
	bool trees_vote; /* the file itself asks for a majority vote */
} GpfImport;

static inline GpfSpan
gpf_import_span(const GpfImport *import)
{
	return (GpfSpan){(const char *) import->bytes, import->size};
}

/* Marks a feature as categorical. A stray index is left for the builder to refuse. */
void gpf_note_categorical(GpfHead *head, int64_t feature);

/* The names are in the head's arena. `are_numbers` says that the library had them as numbers. */
void gpf_set_categories(GpfFeature *feature, const char **names, size_t count, bool are_numbers);

/* Gives a feature the category names in an array, unless that is empty. */
void gpf_name_categories(GpfImport *import, GpfFeature *feature, const GpfJson *names);

/* Gives the features the names in an array, unless that is empty. */
void gpf_name_features(GpfImport *import, const GpfJson *names);

/* Gives a classifier the labels in an array, unless that is empty. */
void gpf_name_classes(GpfImport *import, const GpfJson *labels);

/* Checks the codes that a file lists for a split. Puts them in the tree's scratch memory. */
uint32_t *gpf_category_members(GpfImport *import, const int64_t *codes, size_t count);

/*
 * Tells the user something about a model that does load. The hint may be "". In a long run with one
 * format, the last that is kept counts the rest, so that they crowd out no other notice.
 */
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
extern const GpfFormat gpf_legacy_xgboost_format;
extern const GpfFormat gpf_lightgbm_format;
extern const GpfFormat gpf_catboost_format;
extern const GpfFormat gpf_cbm_format;
extern const GpfFormat gpf_onnx_format;
extern const GpfFormat gpf_treelite_format;

/*
 * Makes a leaf's scores one vote: 1 for the first of the largest, and 0 for the rest. A lone score
 * is the second of two classes' share of the total.
 */
void gpf_cast_vote(double *shares, uint32_t count, double total);

/*
 * Reads a file that lies inside the one in hand, as a string or as a part of its document. Its
 * notices are dropped, since they speak of features and classes that the user never sees. Jumps
 * only if `file` is neither.
 */
GpfForest *gpf_import_member(const GpfImport *outer, const GpfJson *file,
							 const GpfImportOptions *options, GpfError *error);

/* Applies the load options to the forest that a reader has built, and checks its names. */
void gpf_apply_options(GpfImport *import);

/* Refuses a file that no reader recognizes, saying what it seems to be and what to do instead. */
void gpf_refuse_file(const GpfImport *import) __attribute__((noreturn));

#endif
