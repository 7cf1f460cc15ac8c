/*
 * gpuforest_resolve(), gpuforest_digest() and gpuforest_export().
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "pg/catalog/catalog.h"
#include "pg/citus/citus.h"
#include "pg/functions/call_site.h"

PG_FUNCTION_INFO_V1(gpuforest_resolve);
PG_FUNCTION_INFO_V1(gpuforest_digest);
PG_FUNCTION_INFO_V1(gpuforest_export);

/* What `describe` says of the version that the argument means. That is looked up once a statement.
 */
static Datum
describe_version(FunctionCallInfo fcinfo, text *(*describe)(const GpfVersion *version))
{
	GpfModelMap *answers = gpf_call_site_models(fcinfo->flinfo);
	void **answer = gpf_model_map_slot(answers, PG_GETARG_DATUM(0));

	if (!*answer)
	{
		text *described = describe(gpf_find_version(text_to_cstring(PG_GETARG_TEXT_PP(0)), false));

		*answer = memcpy(MemoryContextAlloc(answers->context, VARSIZE(described)), described,
						 VARSIZE(described));
		gpf_citus_await_commits();
	}

	/* The caller may still have it after the next call has emptied the map. */
	PG_RETURN_DATUM(datumCopy(PointerGetDatum(*answer), false, -1));
}

static text *
name_and_number(const GpfVersion *version)
{
	return cstring_to_text(psprintf("%s@%d", version->name, version->number));
}

static bytea *
digest_bytes(const GpfVersion *version)
{
	return cstring_to_text_with_len((const char *) version->digest.bytes, GPF_DIGEST_BYTES);
}

Datum
gpuforest_resolve(PG_FUNCTION_ARGS)
{
	return describe_version(fcinfo, name_and_number);
}

Datum
gpuforest_digest(PG_FUNCTION_ARGS)
{
	return describe_version(fcinfo, digest_bytes);
}

Datum
gpuforest_export(PG_FUNCTION_ARGS)
{
	gpf_citus_require_coordinator("gpuforest_export()");
	gpf_check_inspector();

	GpfVersion *version = gpf_find_version(text_to_cstring(PG_GETARG_TEXT_PP(0)), false);
	bytea *file = palloc(VARHDRSZ + version->file_size);

	SET_VARSIZE(file, VARHDRSZ + version->file_size);
	gpf_read_file(version, (uint8 *) VARDATA(file));
	PG_RETURN_BYTEA_P(file);
}
