/*
 * gpuforest_load(): reads a model file, and stores it with its forest as a new version.
 *
 * The file is read before anything is locked and with the caller's own privileges. It is never
 * copied whole, and the forest is freed as soon as it is encoded.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "pg/catalog/compatible.h"
#include "pg/catalog/lost_options.h"
#include "pg/catalog/versions.h"
#include "pg/report.h"

/* Leaves gpuforest_export() room under the 1 GiB that a value or a message can have. */
#define MAX_FILE_BYTES 1000000000

/* Keeps a version's row, however it is escaped, within what pg_dump can copy. */
#define MAX_TEXT_BYTES 50000000

/* What fits in a page beside its key. */
#define FOREST_CHUNK_BYTES 8000

/* How much one INSERT stores. It is also one chunk of a file. */
#define SLICE_BYTES (128 * FOREST_CHUNK_BYTES)

PG_FUNCTION_INFO_V1(gpuforest_load_bytea);
PG_FUNCTION_INFO_V1(gpuforest_load_text);
PG_FUNCTION_INFO_V1(gpuforest_load_json);
PG_FUNCTION_INFO_V1(gpuforest_load_jsonb);

/* The positions of the arguments that come before the options. The comment comes last. */
enum
{
	MODEL_ARGUMENT = 1,
	ACTIVATE_ARGUMENT,
	FORCE_ARGUMENT
};

typedef struct File
{
	const char *bytes;
	int size;
} File;

typedef struct Load
{
	GpfChange change;
	bool activate;
	bool force;
	NullableDatum comment;
	GpfNewVersion version;
	GpfNotices notices;
} Load;

static File
bytea_file(Datum model)
{
	bytea *value = DatumGetByteaPP(model);

	return (File){VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
}

static File
in_utf8(File file)
{
	file.bytes = gpf_to_utf8(file.bytes, file.size, &file.size);
	return file;
}

static File
text_file(Datum model)
{
	File file = bytea_file(model);

	/* A bytea in an untyped literal or parameter arrives as text. No format starts this way. */
	if (file.size >= 2 && memcmp(file.bytes, "\\x", 2) == 0)
	{
		char *bytes = palloc(file.size / 2);

		return (File){bytes, (int) hex_decode(file.bytes + 2, file.size - 2, bytes)};
	}
	return in_utf8(file);
}

static File
jsonb_file(Datum model)
{
	Jsonb *value = DatumGetJsonbP(model);
	char *json = JsonbToCString(NULL, &value->root, (int) VARSIZE(value));

	return in_utf8((File){json, (int) strlen(json)});
}

static void
check_size(const char *what, size_t size, int limit, const char *hint)
{
	if (size > (size_t) limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("%s is too large", what),
				errdetail("It has %zu bytes, and the limit is %d.", size, limit),
				errhint("%s", hint));
}

/* On success the caller must free version->stored.bytes. */
static void
read_and_encode(GpfNewVersion *version, GpfNotices *notices)
{
	GpfError error;
	GpfForest *forest =
		gpf_import(version->file, version->file_size, &version->options.import, notices, &error);
	bool encoded = forest != NULL && gpf_encode_forest(forest, &version->stored, &error);

	gpf_forest_free(forest);
	if (!encoded)
		gpf_raise(&error);
}

static GpfParameter
bytes_parameter(const void *bytes, size_t size)
{
	return (GpfParameter){BYTEAOID, PointerGetDatum(cstring_to_text_with_len(bytes, (int) size))};
}

/*
 * NULL if there are none. They are for display: a name that the database's encoding lacks should
 * not keep a model from being loaded and scored by position.
 */
static GpfParameter
names_parameter(const char **names, uint32 count)
{
	if (count == 0 || names[0] == NULL)
		return (GpfParameter){TEXTARRAYOID, .is_null = true};

	Datum *elements = palloc(count * sizeof(Datum));

	for (uint32 i = 0; i < count; i++)
		elements[i] = CStringGetTextDatum(gpf_message_text(names[i]));
	return (GpfParameter){
		TEXTARRAYOID,
		PointerGetDatum(construct_array(elements, (int) count, TEXTOID, -1, false, TYPALIGN_INT))};
}

static GpfParameter
feature_names_parameter(const GpfHead *head)
{
	const char **names = palloc(head->inputs.n_features * sizeof(char *));

	for (uint32 i = 0; i < head->inputs.n_features; i++)
		names[i] = head->inputs.features[i].name;
	return names_parameter(names, head->inputs.n_features);
}

static size_t
text_size(GpfParameter parameter)
{
	return parameter.is_null ? 0 : toast_raw_datum_size(parameter.value);
}

static void
store_version(const Load *load, int32 number, const GpfHead *head, const GpfDigest *digest)
{
	GpfParameter feature_names = feature_names_parameter(head);
	GpfParameter class_labels =
		names_parameter(head->outputs.class_labels, head->outputs.n_classes);
	GpfParameter comment = {TEXTOID, load->comment.value, load->comment.isnull};
	GpfParameter parameters[] = {
		GPF_INTEGER(number),
		bytes_parameter(digest->bytes, GPF_DIGEST_BYTES),
		GPF_BIGINT(load->version.stored.size),
		GPF_BIGINT(load->version.stored.head_size),
		GPF_BIGINT(load->version.file_size),
		GPF_TEXT(gpf_message_text(head->library)),
		GPF_TEXT(gpf_task_name(head->outputs.task)),
		GPF_INTEGER(head->trees.n_trees),
		GPF_INTEGER(head->trees.n_nodes),
		GPF_INTEGER(head->trees.depth),
		GPF_INTEGER(head->inputs.n_features),
		feature_names,
		class_labels,
		GPF_TEXT(load->version.options.json),
		comment,
		gpf_change_author(&load->change),
	};

	check_size("the text of the feature names, class labels and comment",
			   text_size(feature_names) + text_size(class_labels) + text_size(comment),
			   MAX_TEXT_BYTES, "Shorten them, with feature_names or class_labels if need be.");
	gpf_change_run(&load->change,
				   "INSERT INTO @.gpuforest_stored_versions"
				   " VALUES ($1, $2, false, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,"
				   "  $15::jsonb, $16, $17, clock_timestamp())",
				   parameters, lengthof(parameters));
}

static void
store_chunks(const Load *load, int32 number, const char *table, const void *bytes, size_t size,
			 int chunk_size)
{
	char *sql = psprintf("INSERT INTO @.%s SELECT $1, $2, $3 + i, substr($4, i * $5 + 1, $5)"
						 " FROM generate_series(0, (length($4) - 1) / $5) AS i",
						 table);

	for (size_t done = 0; done < size; done += SLICE_BYTES)
	{
		GpfParameter slice =
			bytes_parameter((const char *) bytes + done, Min(SLICE_BYTES, size - done));
		GpfParameter parameters[] = {GPF_INTEGER(number), GPF_INTEGER(done / chunk_size), slice,
									 GPF_INTEGER(chunk_size)};

		gpf_change_run(&load->change, sql, parameters, lengthof(parameters));
		pfree(DatumGetPointer(slice.value));
	}
}

/* Also locks the name, until the transaction ends. */
static int32
take_next_number(const GpfChange *change)
{
	return gpf_change_run(change,
						  "INSERT INTO @.gpuforest_stored_names AS n VALUES ($1, 1)"
						  " ON CONFLICT (name) DO UPDATE SET last_version = n.last_version + 1"
						  " RETURNING last_version",
						  NULL, 0);
}

static int32
store(Load *load)
{
	GpfChange *change = &load->change;
	GpfDigest digest;

	gpf_digest(load->version.stored.bytes, load->version.stored.size, &digest);
	gpf_change_begin(change);

	const GpfHead *head =
		gpf_temporary_head(load->version.stored.bytes, load->version.stored.head_size);
	int32 number = take_next_number(change);
	GpfVersion *active = gpf_lookup_version(change->name, GPF_ACTIVE_VERSION, true);

	if (active != NULL && load->activate && !load->force)
		gpf_check_compatible(active, head);
	if (active != NULL)
		gpf_warn_of_lost_options(change, active, &load->version);
	store_version(load, number, head, &digest);
	store_chunks(load, number, "gpuforest_stored_forests", load->version.stored.bytes,
				 load->version.stored.size, FOREST_CHUNK_BYTES);
	store_chunks(load, number, "gpuforest_stored_files", load->version.file,
				 load->version.file_size, SLICE_BYTES);
	if (load->activate)
		gpf_make_active(change, number, "load", load->force);
	gpf_change_end(change);
	return number;
}

static Datum
load_model(FunctionCallInfo fcinfo, File (*to_file)(Datum))
{
	Load load = {.change = gpf_change_prepare(fcinfo, "gpuforest_load()")};
	int32 number;

	load.version.options = gpf_load_options(fcinfo);
	load.activate = DatumGetBool(gpf_required_argument(fcinfo, ACTIVATE_ARGUMENT, "activate"));
	load.force = DatumGetBool(gpf_required_argument(fcinfo, FORCE_ARGUMENT, "force"));
	load.comment = fcinfo->args[PG_NARGS() - 1];

	File file = to_file(gpf_required_argument(fcinfo, MODEL_ARGUMENT, "model"));

	check_size("the model file", file.size, MAX_FILE_BYTES,
			   "Save it in a binary format, or without indentation.");
	load.version.file = file.bytes;
	load.version.file_size = file.size;
	read_and_encode(&load.version, &load.notices);
	PG_TRY();
	{
		number = store(&load);
	}
	PG_FINALLY();
	{
		free(load.version.stored.bytes);
	}
	PG_END_TRY();

	for (int i = 0; i < load.notices.count; i++)
		gpf_notify(&load.notices.items[i]);
	PG_RETURN_INT32(number);
}

Datum
gpuforest_load_bytea(PG_FUNCTION_ARGS)
{
	return load_model(fcinfo, bytea_file);
}

Datum
gpuforest_load_text(PG_FUNCTION_ARGS)
{
	return load_model(fcinfo, text_file);
}

Datum
gpuforest_load_json(PG_FUNCTION_ARGS)
{
	return load_model(fcinfo, text_file);
}

Datum
gpuforest_load_jsonb(PG_FUNCTION_ARGS)
{
	return load_model(fcinfo, jsonb_file);
}
