/*
 * Looks up a model's versions, and reads their forests and files, in the tables of sql/models.sql.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "pg/catalog/catalog.h"
#include "pg/catalog/relations.h"
#include "pg/citus/citus.h"

/* Column numbers. Every table starts with the name and the version. */
enum
{
	COLUMN_NAME = 1,
	COLUMN_VERSION,

	VERSIONS_DIGEST = 4,
	VERSIONS_STORED_SIZE,
	VERSIONS_HEAD_SIZE,
	VERSIONS_FILE_SIZE,

	CHUNKS_NUMBER = 3,
	CHUNKS_DATA
};

void
gpf_catalog_init(void)
{
	gpf_citus_init();
	gpf_relations_init();
	gpf_privileges_init();
}

static GpfTableScan
begin_scan(GpfRelation table, GpfRelation index, const char *name, int32 number)
{
	/* The table is locked before its index, as everywhere in the server. */
	Oid table_oid = gpf_lock_relation(table);

	return gpf_table_scan_begin(table_oid, gpf_lock_relation(index), name, number);
}

static GpfVersion *
version_from_row(GpfTableScan *scan, HeapTuple row, const char *name)
{
	GpfVersion *version = palloc0(sizeof(GpfVersion));
	bytea *digest = DatumGetByteaPP(gpf_table_scan_column(scan, row, VERSIONS_DIGEST));

	/* A damaged digest is left as zeros. The version then cannot score, but can be dropped. */
	if (VARSIZE_ANY_EXHDR(digest) == GPF_DIGEST_BYTES)
		memcpy(version->digest.bytes, VARDATA_ANY(digest), GPF_DIGEST_BYTES);
	version->name = pstrdup(name);
	version->number = DatumGetInt32(gpf_table_scan_column(scan, row, COLUMN_VERSION));
	version->stored_size = DatumGetInt64(gpf_table_scan_column(scan, row, VERSIONS_STORED_SIZE));
	version->head_size = DatumGetInt64(gpf_table_scan_column(scan, row, VERSIONS_HEAD_SIZE));
	version->file_size = DatumGetInt64(gpf_table_scan_column(scan, row, VERSIONS_FILE_SIZE));
	return version;
}

static GpfVersion *
first_version(GpfRelation index, const char *name, int32 number)
{
	GpfTableScan scan = begin_scan(GPF_VERSIONS, index, name, number);
	HeapTuple row = gpf_table_scan_next(&scan);
	GpfVersion *version = row ? version_from_row(&scan, row, name) : NULL;

	gpf_table_scan_end(&scan);
	return version;
}

void
gpf_unknown_model(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("model \"%s\" does not exist", name),
			errhint("The view gpuforest_models lists the models, and gpuforest_load() adds one."));
	pg_unreachable();
}

void
gpf_corrupt_version(const GpfVersion *version, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("version %d of model \"%s\" is corrupt", version->number, version->name),
			errdetail("%s", detail), errhint("Load the model again, or restore it from a backup."));
	pg_unreachable();
}

static void
unknown_version(const char *name, int32 number)
{
	GpfVersion *other = first_version(GPF_VERSIONS_BY_NUMBER, name, 0);

	if (other == NULL)
		gpf_unknown_model(name);
	if (number == GPF_ACTIVE_VERSION)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("model \"%s\" has no active version", name),
				errhint("Name a version, as in \"%s@%d\", or choose one with gpuforest_activate().",
						name, other->number));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("version %d of model \"%s\" does not exist", number, name),
			errhint("The view gpuforest_models lists the versions."));
}

GpfVersion *
gpf_lookup_version(const char *name, int32 number, bool missing_ok)
{
	GpfRelation index = number == GPF_ACTIVE_VERSION ? GPF_VERSIONS_ACTIVE : GPF_VERSIONS_BY_NUMBER;
	GpfVersion *version = first_version(index, name, number);

	if (version == NULL && !missing_ok)
		unknown_version(name, number);
	return version;
}

/* Gives 0 for anything but a positive integer in plain digits. */
static int32
parse_number(const char *digits)
{
	if (digits[strspn(digits, "0123456789")] != '\0')
		return 0;

	long long number = strtoll(digits, NULL, 10);

	return number <= PG_INT32_MAX ? (int32) number : 0;
}

static GpfVersion *
lookup_model(const char *model, bool missing_ok)
{
	const char *at = strchr(model, '@');

	if (at == NULL)
		return gpf_lookup_version(model, GPF_ACTIVE_VERSION, missing_ok);

	int32 number = parse_number(at + 1);

	if (number > 0)
		return gpf_lookup_version(pnstrdup(model, at - model), number, missing_ok);
	if (!missing_ok)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid version in model \"%s\"", model),
				errhint("Write the name alone, or with a version from 1, as in \"fraud@2\"."));
	return NULL;
}

/* Memory is allocated by these sizes, and a member of pg_write_all_data can set them to anything.
 */
static bool
has_possible_sizes(const GpfVersion *version)
{
	return AllocHugeSizeIsValid(version->stored_size) &&
		   version->head_size <= version->stored_size && AllocSizeIsValid(version->file_size);
}

static GpfVersion *
check_sizes(GpfVersion *version, bool missing_ok)
{
	if (version == NULL || has_possible_sizes(version))
		return version;
	if (!missing_ok)
		gpf_corrupt_version(version, "Its recorded sizes are impossible.");
	return NULL;
}

GpfVersion *
gpf_find_version(const char *model, bool missing_ok)
{
	const char *name = pnstrdup(model, strcspn(model, "@"));

	gpf_citus_check_visible(name);
	if (!gpf_may_use(name))
	{
		if (!missing_ok)
			gpf_deny_use(name);
		return NULL;
	}
	return check_sizes(lookup_model(model, missing_ok), missing_ok);
}

GpfVersion *
gpf_find_digest(const GpfDigest *digest, bool missing_ok)
{
	GpfTableScan scan = begin_scan(GPF_VERSIONS, GPF_VERSIONS_BY_NUMBER, NULL, 0);
	GpfVersion *version = NULL;
	HeapTuple row;

	while (version == NULL && (row = gpf_table_scan_next(&scan)) != NULL)
	{
		bytea *stored = DatumGetByteaPP(gpf_table_scan_column(&scan, row, VERSIONS_DIGEST));

		if (VARSIZE_ANY_EXHDR(stored) != GPF_DIGEST_BYTES ||
			memcmp(VARDATA_ANY(stored), digest->bytes, GPF_DIGEST_BYTES) != 0)
			continue;

		char *name = TextDatumGetCString(gpf_table_scan_column(&scan, row, COLUMN_NAME));

		if (gpf_may_use(name))
			version = version_from_row(&scan, row, name);
	}
	gpf_table_scan_end(&scan);
	return check_sizes(version, missing_ok);
}

static void
missing_chunks(const GpfVersion *version)
{
	/* If the snapshot has advanced since the lookup, the version may simply have been dropped. */
	gpf_lookup_version(version->name, version->number, false);
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("part of model \"%s@%d\" is missing", version->name, version->number),
			errhint("If a restore is under way, wait for it. Otherwise load the model again."));
}

static void
read_chunks(GpfRelation table, GpfRelation index, const GpfVersion *version, uint8 *bytes,
			size_t size)
{
	GpfTableScan scan = begin_scan(table, index, version->name, version->number);
	size_t done = 0;

	for (int32 expected = 0; done < size; expected++)
	{
		HeapTuple row = gpf_table_scan_next(&scan);

		if (row == NULL ||
			DatumGetInt32(gpf_table_scan_column(&scan, row, CHUNKS_NUMBER)) != expected)
			missing_chunks(version);

		Datum stored = gpf_table_scan_column(&scan, row, CHUNKS_DATA);
		bytea *chunk = DatumGetByteaPP(stored);
		size_t length = Min(VARSIZE_ANY_EXHDR(chunk), size - done);

		memcpy(bytes + done, VARDATA_ANY(chunk), length);
		done += length;
		if (PointerGetDatum(chunk) != stored)
			pfree(chunk);
	}
	gpf_table_scan_end(&scan);
}

void
gpf_read_stored(const GpfVersion *version, uint8 *bytes, size_t size)
{
	read_chunks(GPF_FORESTS, GPF_FORESTS_IN_ORDER, version, bytes, size);
}

void
gpf_read_file(const GpfVersion *version, uint8 *bytes)
{
	read_chunks(GPF_FILES, GPF_FILES_IN_ORDER, version, bytes, version->file_size);
}

void
gpf_digest(const uint8 *bytes, size_t size, GpfDigest *digest)
{
	const size_t between_interrupts = (size_t) 16 << 20;
	pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);
	bool failed = pg_cryptohash_init(hash) < 0;

	for (size_t done = 0; done < size && !failed; done += between_interrupts)
	{
		if (done > 0)
			CHECK_FOR_INTERRUPTS();
		failed = pg_cryptohash_update(hash, bytes + done, Min(between_interrupts, size - done)) < 0;
	}
	if (failed || pg_cryptohash_final(hash, digest->bytes, GPF_DIGEST_BYTES) < 0)
		elog(ERROR, "could not compute SHA-256: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
}
