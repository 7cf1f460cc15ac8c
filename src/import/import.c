/*
 * Tells a file's format from its content, and runs its reader.
 */
#include <string.h>

#include "import/reader.h"

/* Each list ends in NULL. */
static const GpfFormat *const binary_formats[] = {&gpf_cbm_format, &gpf_legacy_xgboost_format,
												  &gpf_onnx_format, &gpf_treelite_format, NULL};
static const GpfFormat *const document_formats[] = {&gpf_plain_format, &gpf_xgboost_format,
													&gpf_catboost_format, NULL};
static const GpfFormat *const text_formats[] = {&gpf_lightgbm_format, NULL};

/* After the brace comes the length of a key, as a marker and then a small number. */
static bool
is_ubjson(GpfSpan file)
{
	return (gpf_span_starts(file, "{L") || gpf_span_starts(file, "{l") ||
			gpf_span_starts(file, "{I") || gpf_span_starts(file, "{i") ||
			gpf_span_starts(file, "{U")) &&
		   (file.length == 2 || (unsigned char) file.start[2] < ' ');
}

/* Decodes a file that is in none of the binary formats, and parses it if it is a document. */
static void
open_text(GpfImport *import)
{
	GpfSpan file = gpf_decode_text(import->scratch, gpf_import_span(import));

	import->bytes = (const uint8_t *) file.start;
	import->size = file.length;
	if (is_ubjson(file))
		import->document = gpf_parse_ubjson(import->scratch, import->bytes, import->size);
	else if (gpf_span_starts(file, "{"))
		import->document = gpf_parse_json(import->scratch, file.start, file.length);
}

static const GpfFormat *
find_format(const GpfImport *import, const GpfFormat *const *formats)
{
	while (*formats != NULL && !(*formats)->recognizes(import))
		formats++;
	return *formats;
}

static void
read_file(GpfBuilder *builder, void *argument)
{
	GpfImport *import = argument;

	if (import->size > GPF_MAX_FILE_BYTES)
		gpf_fail(GPF_TOO_LARGE, "Train a smaller model.",
				 "the file is larger than %zu MB, which is the limit", GPF_MAX_FILE_BYTES >> 20);
	import->builder = builder;
	import->scratch = gpf_builder_scratch(builder);

	/* Binary formats go before text: their opening bytes could pass for white space or UTF-32. */
	const GpfFormat *format =
		find_format(import, import->document != NULL ? document_formats : binary_formats);

	if (format == NULL && import->document == NULL)
	{
		open_text(import);
		format = find_format(import, import->document != NULL ? document_formats : text_formats);
	}
	if (format == NULL)
		gpf_refuse_file(import);
	gpf_builder_set_file_size(builder, import->size);
	format->read(import);
	gpf_apply_options(import);
}

static GpfForest *
run_import(GpfImport *import, GpfError *error)
{
	GpfForest *forest = gpf_build(read_file, import, error);

	gpf_arena_free(&import->tree_scratch);
	return forest;
}

GpfForest *
gpf_import_member(const GpfImport *outer, const GpfJson *file, const GpfImportOptions *options,
				  GpfError *error)
{
	GpfImport import = {
		.options = options, .bytes = outer->bytes, .size = outer->size, .is_member = true};

	if (file->type == GPF_OBJECT)
		import.document = file;
	else
	{
		import.bytes = (const uint8_t *) gpf_string(file);
		import.size = strlen((const char *) import.bytes);
	}
	return run_import(&import, error);
}

GpfForest *
gpf_import(const void *bytes, size_t size, const GpfImportOptions *options, GpfNotices *notices,
		   GpfError *error)
{
	static const GpfImportOptions defaults;
	GpfImport import = {
		.options = options != NULL ? options : &defaults,
		.notices = notices,
		.bytes = bytes,
		.size = size,
	};

	if (notices != NULL)
		notices->count = 0;
	return run_import(&import, error);
}
