/*
 * Tells a file's format from its content, and runs its reader.
 */
#include "import/reader.h"

/* Formats that are JSON or UBJSON documents, and the others. Both lists end in NULL. */
static const GpfFormat *const document_formats[] = {&gpf_plain_format, &gpf_xgboost_format,
													&gpf_catboost_format, NULL};
static const GpfFormat *const other_formats[] = {&gpf_lightgbm_format, &gpf_onnx_format,
												 &gpf_treelite_format, NULL};

/* After the brace comes the length of a key, as a marker and then a small number. */
static bool
is_ubjson(GpfSpan file)
{
	return (gpf_span_starts(file, "{L") || gpf_span_starts(file, "{l") ||
			gpf_span_starts(file, "{I") || gpf_span_starts(file, "{i") ||
			gpf_span_starts(file, "{U")) &&
		   (file.length == 2 || (unsigned char) file.start[2] < ' ');
}

static void
open_file(GpfImport *import)
{
	if (import->size > GPF_MAX_FILE_BYTES)
		gpf_fail(GPF_TOO_LARGE, "Train a smaller model.",
				 "the file is larger than %zu MB, which is the limit", GPF_MAX_FILE_BYTES >> 20);

	GpfSpan file = gpf_decode_file(import->scratch, gpf_import_span(import));

	import->bytes = (const uint8_t *) file.start;
	import->size = file.length;
	gpf_builder_set_file_size(import->builder, file.length);

	if (is_ubjson(file))
		import->document = gpf_parse_ubjson(import->scratch, import->bytes, import->size);
	else if (gpf_span_starts(file, "{"))
		import->document = gpf_parse_json(import->scratch, file.start, file.length);
}

static const GpfFormat *
detect_format(const GpfImport *import)
{
	const GpfFormat *const *format = import->document != NULL ? document_formats : other_formats;

	for (; import->size > 0 && *format != NULL; format++)
	{
		if ((*format)->recognizes(import))
			return *format;
	}
	gpf_refuse_file(import);
}

static void
read_file(GpfBuilder *builder, void *argument)
{
	GpfImport *import = argument;

	import->builder = builder;
	import->scratch = gpf_builder_scratch(builder);
	open_file(import);
	detect_format(import)->read(import);
	gpf_apply_options(import);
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

	GpfForest *forest = gpf_build(read_file, &import, error);

	gpf_arena_free(&import.tree_scratch);
	return forest;
}
