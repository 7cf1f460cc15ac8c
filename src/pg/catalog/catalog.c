/*
 * Reads the model tables of sql/models.sql, and checks privileges.
 *
 * A lookup is part of every statement that scores, so it scans an index directly: planning a query
 * would cost more than scoring a row. That also leaves search_path no part in it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "common/cryptohash.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/catalog/catalog.h"

typedef enum Member
{
	MODELS_VIEW,
	VERSIONS,
	VERSIONS_BY_NUMBER,
	VERSIONS_ACTIVE,
	FORESTS,
	FORESTS_IN_ORDER,
	FILES,
	FILES_IN_ORDER,
	N_MEMBERS
} Member;

static const char *const member_names[N_MEMBERS] = {
	[MODELS_VIEW] = "gpuforest_models",
	[VERSIONS] = "gpuforest_stored_versions",
	[VERSIONS_BY_NUMBER] = "gpuforest_stored_versions_pkey",
	[VERSIONS_ACTIVE] = "gpuforest_stored_versions_active",
	[FORESTS] = "gpuforest_stored_forests",
	[FORESTS_IN_ORDER] = "gpuforest_stored_forests_pkey",
	[FILES] = "gpuforest_stored_files",
	[FILES_IN_ORDER] = "gpuforest_stored_files_pkey",
};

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

/* Where the extension's relations are, until one of them is altered, granted on or dropped. */
static struct
{
	bool known;
	Oid schema;
	Oid members[N_MEMBERS];
} place;

static uint64 privilege_epoch = 1;

typedef struct Scan
{
	Relation table;
	Relation index;
	Snapshot snapshot;
	SysScanDesc rows;
} Scan;

static void
relation_changed(Datum unused, Oid relation)
{
	bool ours = !place.known || !OidIsValid(relation);

	for (int i = 0; i < N_MEMBERS; i++)
		ours |= relation == place.members[i];
	if (ours)
	{
		place.known = false;
		privilege_epoch++;
	}
}

static void
roles_changed(Datum unused, int cache, uint32 hash)
{
	privilege_epoch++;
}

void
gpf_catalog_init(void)
{
	CacheRegisterRelcacheCallback(relation_changed, 0);
	CacheRegisterSyscacheCallback(AUTHOID, roles_changed, 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, roles_changed, 0);
	/* A database's owner is a member of pg_database_owner. */
	CacheRegisterSyscacheCallback(DATABASEOID, roles_changed, 0);
}

uint64
gpf_privilege_epoch(void)
{
	return privilege_epoch;
}

static Oid
find_schema(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("gpuforest"));

	SysScanDesc scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	HeapTuple row = systable_getnext(scan);
	Oid schema = row ? ((Form_pg_extension) GETSTRUCT(row))->extnamespace : InvalidOid;

	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return schema;
}

static void
find_place(void)
{
	while (!place.known)
	{
		uint64 epoch = privilege_epoch;

		place.schema = find_schema();
		for (int i = 0; i < N_MEMBERS; i++)
		{
			place.members[i] = get_relname_relid(member_names[i], place.schema);
			if (!OidIsValid(place.members[i]))
				ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation \"%s\" of extension \"gpuforest\" does not exist",
							   member_names[i]),
						errhint("Run CREATE EXTENSION gpuforest, or undo the renaming of it."));
		}
		/* An invalidation that arrived meanwhile may have overtaken what was read. */
		place.known = epoch == privilege_epoch;
	}
}

/* Waiting for the lock may outlast a DROP EXTENSION or a REINDEX CONCURRENTLY. */
static Oid
lock_member(Member member)
{
	Oid relation;

	do
	{
		find_place();
		relation = place.members[member];
		LockRelationOid(relation, AccessShareLock);
	} while (!place.known);
	return relation;
}

const char *
gpf_schema_name(void)
{
	find_place();
	return quote_identifier(get_namespace_name(place.schema));
}

static bool
has_privilege(AclMode privilege)
{
	/* Otherwise a long transaction that already holds its locks would not hear of a REVOKE. */
	AcceptInvalidationMessages();
	return pg_class_aclcheck(lock_member(MODELS_VIEW), GetUserId(), privilege) == ACLCHECK_OK;
}

static void
deny(const char *action, const char *privileges)
{
	const char *schema = gpf_schema_name();
	const char *role = quote_identifier(GetUserNameFromId(GetUserId(), false));

	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to %s gpuforest models", action),
			errhint("The extension's owner can allow it: GRANT %s ON %s.gpuforest_models TO %s;",
					privileges, schema, role));
}

Oid
gpf_check_manager(void)
{
	if (!has_privilege(ACL_INSERT))
		deny("manage", "SELECT, INSERT");

	Relation versions = table_open(lock_member(VERSIONS), NoLock);
	Oid owner = versions->rd_rel->relowner;

	table_close(versions, NoLock);
	return owner;
}

/* Scans the rows of a name in index order; with a number above zero, only that version's. */
static Scan
begin_scan(Member table, Member index, const char *name, int32 number)
{
	ScanKeyData keys[2];
	Scan scan;

	ScanKeyInit(&keys[0], COLUMN_NAME, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
	ScanKeyInit(&keys[1], COLUMN_VERSION, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(number));

	scan.table = table_open(lock_member(table), NoLock);
	scan.index = index_open(lock_member(index), NoLock);
	scan.snapshot =
		RegisterSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
	scan.rows =
		systable_beginscan_ordered(scan.table, scan.index, scan.snapshot, number > 0 ? 2 : 1, keys);
	return scan;
}

static HeapTuple
next_row(Scan *scan)
{
	CHECK_FOR_INTERRUPTS();
	return systable_getnext_ordered(scan->rows, ForwardScanDirection);
}

static Datum
column(Scan *scan, HeapTuple row, int number)
{
	bool is_null;
	Datum value = heap_getattr(row, number, RelationGetDescr(scan->table), &is_null);

	if (is_null)
		elog(ERROR, "column %d of %s is null", number, RelationGetRelationName(scan->table));
	return value;
}

static void
end_scan(Scan *scan)
{
	systable_endscan_ordered(scan->rows);
	UnregisterSnapshot(scan->snapshot);
	index_close(scan->index, NoLock);
	table_close(scan->table, NoLock);
}

static GpfVersion *
version_from_row(Scan *scan, HeapTuple row, const char *name)
{
	GpfVersion *version = palloc0(sizeof(GpfVersion));
	bytea *digest = DatumGetByteaPP(column(scan, row, VERSIONS_DIGEST));

	/* One of another length is left as zeros, which match no forest: it can still be dropped. */
	if (VARSIZE_ANY_EXHDR(digest) == GPF_DIGEST_BYTES)
		memcpy(version->digest.bytes, VARDATA_ANY(digest), GPF_DIGEST_BYTES);
	version->name = pstrdup(name);
	version->number = DatumGetInt32(column(scan, row, COLUMN_VERSION));
	version->stored_size = DatumGetInt64(column(scan, row, VERSIONS_STORED_SIZE));
	version->head_size = DatumGetInt64(column(scan, row, VERSIONS_HEAD_SIZE));
	version->file_size = DatumGetInt64(column(scan, row, VERSIONS_FILE_SIZE));
	return version;
}

static GpfVersion *
first_version(Member index, const char *name, int32 number)
{
	Scan scan = begin_scan(VERSIONS, index, name, number);
	HeapTuple row = next_row(&scan);
	GpfVersion *version = row ? version_from_row(&scan, row, name) : NULL;

	end_scan(&scan);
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
	GpfVersion *other = first_version(VERSIONS_BY_NUMBER, name, 0);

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
	Member index = number == GPF_ACTIVE_VERSION ? VERSIONS_ACTIVE : VERSIONS_BY_NUMBER;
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

/* Readers allocate by these, and a role that may write every table can have changed them. */
static bool
has_possible_sizes(const GpfVersion *version)
{
	return AllocHugeSizeIsValid(version->stored_size) &&
		   version->head_size <= version->stored_size && AllocSizeIsValid(version->file_size);
}

GpfVersion *
gpf_find_version(const char *model, bool missing_ok)
{
	if (!has_privilege(ACL_SELECT))
	{
		if (!missing_ok)
			deny("use", "SELECT");
		return NULL;
	}

	GpfVersion *version = lookup_model(model, missing_ok);

	if (version == NULL || has_possible_sizes(version))
		return version;
	if (!missing_ok)
		gpf_corrupt_version(version, "Its recorded sizes are impossible.");
	return NULL;
}

static void
missing_chunks(const GpfVersion *version)
{
	/* Only a caller that has moved on to a later snapshot can find the version gone. */
	gpf_lookup_version(version->name, version->number, false);
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("part of model \"%s@%d\" is missing", version->name, version->number),
			errhint("If a restore is under way, wait for it. Otherwise load the model again."));
}

static void
read_chunks(Member table, Member index, const GpfVersion *version, uint8 *bytes, size_t size)
{
	Scan scan = begin_scan(table, index, version->name, version->number);
	size_t done = 0;

	for (int32 expected = 0; done < size; expected++)
	{
		HeapTuple row = next_row(&scan);

		if (row == NULL || DatumGetInt32(column(&scan, row, CHUNKS_NUMBER)) != expected)
			missing_chunks(version);

		Datum stored = column(&scan, row, CHUNKS_DATA);
		bytea *chunk = DatumGetByteaPP(stored);
		size_t length = Min(VARSIZE_ANY_EXHDR(chunk), size - done);

		memcpy(bytes + done, VARDATA_ANY(chunk), length);
		done += length;
		if (PointerGetDatum(chunk) != stored)
			pfree(chunk);
	}
	end_scan(&scan);
}

void
gpf_read_stored(const GpfVersion *version, uint8 *bytes, size_t size)
{
	read_chunks(FORESTS, FORESTS_IN_ORDER, version, bytes, size);
}

void
gpf_read_file(const GpfVersion *version, uint8 *bytes)
{
	read_chunks(FILES, FILES_IN_ORDER, version, bytes, version->file_size);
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
