/*
 * Reads the model tables, under the active snapshot.
 *
 * A name is looked up afresh by every statement, and caches are keyed by the digest found. So
 * commits, rollbacks, savepoints, standbys and restores need no invalidation: MVCC does it.
 */
#ifndef GPF_CATALOG_H
#define GPF_CATALOG_H

#include "pg/catalog/privileges.h"

#define GPF_DIGEST_BYTES 32

/* SHA-256 of a stored forest. */
typedef struct GpfDigest
{
	uint8 bytes[GPF_DIGEST_BYTES];
} GpfDigest;

typedef struct GpfVersion
{
	char *name;
	int32 number;
	GpfDigest digest;
	size_t stored_size;
	size_t head_size;
	size_t file_size;
} GpfVersion;

/*
 * Finds 'fraud' or 'fraud@2', and checks that the current user may score. With missing_ok, an
 * unknown or malformed name, a damaged row or a user without the right gives NULL instead of an
 * error. Safe in parallel workers and on standbys, and cheap enough to do once a statement.
 */
GpfVersion *gpf_find_version(const char *model, bool missing_ok);

/*
 * The first version with this digest that the current user may score with, or NULL. It reads a row
 * for each version before that one. missing_ok is only for a damaged row.
 */
GpfVersion *gpf_find_digest(const GpfDigest *digest, bool missing_ok);

/* Stands for whichever version is active. */
#define GPF_ACTIVE_VERSION 0

/* As gpf_find_version(), for a name that is already split. Checks neither privileges nor sizes. */
GpfVersion *gpf_lookup_version(const char *name, int32 number, bool missing_ok);

void gpf_unknown_model(const char *name) __attribute__((noreturn));
void gpf_corrupt_version(const GpfVersion *version, const char *detail) __attribute__((noreturn));

/* Reads the first `size` bytes of its stored forest. */
void gpf_read_stored(const GpfVersion *version, uint8 *bytes, size_t size);

/* Reads the file_size bytes of the file that it was loaded from. */
void gpf_read_file(const GpfVersion *version, uint8 *bytes);

void gpf_digest(const uint8 *bytes, size_t size, GpfDigest *digest);

void gpf_catalog_init(void);

#endif
