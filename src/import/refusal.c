/*
 * Says what a file that no reader recognizes seems to be, and how to get one that loads.
 */
#include <string.h>

#include "import/reader.h"

#define HINT_FORMATS                                                                               \
	"Pass the content of a model saved by XGBoost, LightGBM or CatBoost, or of an ONNX file, a "   \
	"Treelite checkpoint or a plain forest."
#define HINT_SAVE_XGBOOST "Save the model with save_model('model.json')."
#define HINT_DECOMPRESS "Decompress it first, and load the model file that is inside."
#define HINT_EXPORT                                                                                \
	"Load it in Python. Save an XGBoost model with save_model('model.json'), and a LightGBM "      \
	"booster with save_model('model.txt'). Export a scikit-learn model with gpuforest.export(), "  \
	"which is exact, or with skl2onnx or Treelite."
#define HINT_PASS_BYTES "Pass the file's own bytes, as a bytea parameter."

/* How far into a file the telling words are looked for. */
#define OPENING_BYTES 512

/* Text shorter than this is more likely a file's name than an encoding of its content. */
#define SHORTEST_ENCODING 64

#define LONGEST_PATH 4096
#define TAR_MAGIC_OFFSET 257

typedef struct Signature
{
	const char *prefix;
	const char *word; /* must be there too, unless NULL */
	const char *what;
	const char *hint;
} Signature;

#define PICKLE "a Python pickle or joblib file, which cannot be read safely"
#define ZLIB "compressed with zlib, as by joblib.dump"
#define XGBOOST_DUMP "XGBoost's dump_model output, which lacks what only save_model writes"
#define YDF "from YDF (Yggdrasil Decision Forests), which is not supported"
#define HINT_CONVERT                                                                               \
	"Load the file of the library that trained the model, if there is one, or write its trees in " \
	"the plain format."
#define PYTHON_BYTES "Python's printed form of bytes, not the bytes"

#define ZIP "PK\x03\x04"

/* Other tools' models. Their word may be anywhere: after a long comment, or in a zip's index. */
static const Signature other_models[] = {
	{"<", "<PMML", "PMML, which is not supported", HINT_CONVERT},
	{"<", ":PMML", "PMML, which is not supported", HINT_CONVERT},
	{ZIP, "model.ini", "an H2O MOJO, which is not supported", HINT_CONVERT},
	{"[info]", "h2o_version", "part of an H2O MOJO, which is not supported", HINT_CONVERT},
	{ZIP, "data_spec.pb", YDF, HINT_CONVERT},
	{"BS", "YDF", YDF, HINT_CONVERT},	 /* what serialize() returns */
	{"BS\x01", NULL, YDF, HINT_CONVERT}, /* a folder's file of nodes, and then its header.pb */
	{"RANDOM_FOREST", NULL, YDF, HINT_CONVERT},
	{"\x16GRADIENT_BOOSTED_TREES", NULL, YDF, HINT_CONVERT},
	{"\x10ISOLATION_FOREST", NULL, YDF, HINT_CONVERT},
};

static const Signature signatures[] = {
	{"\x1f\x8b", NULL, "compressed with gzip", HINT_DECOMPRESS},
	{"BZh", NULL, "compressed with bzip2", HINT_DECOMPRESS},
	{"\xfd"
	 "7zXZ",
	 NULL, "compressed with xz", HINT_DECOMPRESS},
	{"\x28\xb5\x2f\xfd", NULL, "compressed with zstd", HINT_DECOMPRESS},
	{"\x04\x22\x4d\x18", NULL, "compressed with lz4", HINT_DECOMPRESS},
	{ZIP, NULL, "a zip archive", HINT_DECOMPRESS},
	{"7z\xbc\xaf", NULL, "a 7z archive", HINT_DECOMPRESS},
	{"\x78\x01", NULL, ZLIB, HINT_EXPORT},
	{"\x78\x5e", NULL, ZLIB, HINT_EXPORT},
	{"\x78\x9c", NULL, ZLIB, HINT_EXPORT},
	{"\x78\xda", NULL, ZLIB, HINT_EXPORT},
	{"\x80\x02", NULL, PICKLE, HINT_EXPORT},
	{"\x80\x03", NULL, PICKLE, HINT_EXPORT},
	{"\x80\x04", NULL, PICKLE, HINT_EXPORT},
	{"\x80\x05", NULL, PICKLE, HINT_EXPORT},
	{"ccopy_reg\n", NULL, PICKLE, HINT_EXPORT},
	{"booster[", NULL, XGBOOST_DUMP, HINT_SAVE_XGBOOST},
	{"0:", "leaf=", XGBOOST_DUMP, HINT_SAVE_XGBOOST},
	{"0:[", "yes=", XGBOOST_DUMP, HINT_SAVE_XGBOOST},
	{"[", "nodeid", XGBOOST_DUMP, HINT_SAVE_XGBOOST},
	{"[", NULL, "a JSON array, not a model", HINT_FORMATS},
	{"\"{", NULL, "a JSON string, not the document inside it",
	 "Pass the document itself. From a jsonb column, that is column #>> '{}'."},
	{"b'", NULL, PYTHON_BYTES, HINT_PASS_BYTES},
	{"b\"", NULL, PYTHON_BYTES, HINT_PASS_BYTES},
	{"bytearray(b", NULL, PYTHON_BYTES, HINT_PASS_BYTES},
	{"version https://git-lfs", NULL, "a Git LFS pointer, not the file that it points to",
	 "Run git lfs pull, and load the file again."},
	{"<", NULL, "HTML or XML, not a model", "If a download saved a web page, fetch the raw file."},
};

__attribute__((noreturn)) static void
refuse_as(const char *what, const char *hint)
{
	gpf_fail(GPF_BAD_FILE, hint, "the file is %s", what);
}

__attribute__((noreturn)) static void
refuse_document(const GpfJson *document)
{
	if (gpf_find(document, "tree_info") != NULL)
		refuse_as("LightGBM's dump_model output; only what save_model writes can be read",
				  "Save the booster with save_model('model.txt').");
	if (gpf_find(document, "nodeid") != NULL)
		refuse_as(XGBOOST_DUMP, HINT_SAVE_XGBOOST);
	if (gpf_find(document, "Model") != NULL && gpf_find(document, "Config") != NULL)
		refuse_as("a snapshot of XGBoost's memory, not a saved model", HINT_SAVE_XGBOOST);
	refuse_as("JSON, but not a model of any known format",
			  HINT_FORMATS " A plain forest needs the key \"format\": \"gpuforest\".");
}

/* Whether the text has only digits, letters of either case up to `last_letter`, and `others`. */
static bool
is_spelled_with(GpfSpan text, char last_letter, const char *others)
{
	for (size_t i = 0; i < text.length; i++)
	{
		char c = text.start[i];
		char lower = (char) (c | 0x20);

		if (!(c >= '0' && c <= '9') && !(lower >= 'a' && lower <= last_letter) &&
			(c == '\0' || strchr(others, c) == NULL))
			return false;
	}
	return true;
}

static bool
is_one_line(GpfSpan text)
{
	for (size_t i = 0; i < text.length; i++)
	{
		if ((unsigned char) text.start[i] < ' ')
			return false;
	}
	return true;
}

/* Returns if the text is neither a file's name nor an encoding of a file. */
static void
refuse_stand_in(GpfSpan text)
{
	GpfSpan opening = gpf_span_head(text, OPENING_BYTES);
	bool is_long = text.length >= SHORTEST_ENCODING;

	if (gpf_span_starts(text, "\\x") || (is_long && is_spelled_with(opening, 'f', " \r\n")))
		refuse_as("hexadecimal text, not the bytes that it spells",
				  "Pass decode(text, 'hex'), or text::bytea if it starts with \\x.");
	if (is_long && text.start[0] != '/' && is_spelled_with(opening, 'z', "+/=\r\n"))
		refuse_as("base64 text, not the bytes that it spells", "Pass decode(text, 'base64').");
	if (text.length > LONGEST_PATH || !is_one_line(text))
		return;
	if (gpf_span_contains(text, "://"))
		gpf_fail(GPF_BAD_FILE,
				 "Download the file and pass its content, for instance with pg_read_binary_file().",
				 "the model is a URL, not a file's content");
	if (gpf_span_contains(text, "/") || gpf_span_contains(text, "\\") ||
		gpf_span_contains(text, "."))
		gpf_fail(GPF_BAD_FILE,
				 "Pass the file's content: pg_read_binary_file('path') reads a file on the server. "
				 "The manual's page on loading shows how psql sends one from the client.",
				 "\"%.*s\" looks like a path, not a file's content", GPF_QUOTE(text));
}

/* Returns if the bytes have none of them. */
static void
refuse_by_signature(GpfSpan bytes, const Signature *list, size_t count)
{
	for (const Signature *signature = list; signature < list + count; signature++)
	{
		if (gpf_span_starts(bytes, signature->prefix) &&
			(signature->word == NULL || gpf_span_contains(bytes, signature->word)))
			refuse_as(signature->what, signature->hint);
	}
}

void
gpf_refuse_file(const GpfImport *import)
{
	GpfSpan file = gpf_import_span(import);
	GpfSpan opening = gpf_span_head(file, OPENING_BYTES);

	if (file.length == 0)
		refuse_as("empty", "Check the path, and that the export finished.");
	if (import->document != NULL)
		refuse_document(import->document);

	refuse_by_signature(file, other_models, sizeof(other_models) / sizeof(*other_models));
	refuse_by_signature(opening, signatures, sizeof(signatures) / sizeof(*signatures));
	if (gpf_span_starts(gpf_span_tail(file, TAR_MAGIC_OFFSET), "ustar"))
		refuse_as("a tar archive", HINT_DECOMPRESS);
	refuse_stand_in(gpf_span_trim(file));
	refuse_as("not a model of any known format",
			  HINT_FORMATS " For a file on the server, use pg_read_binary_file('path').");
}
