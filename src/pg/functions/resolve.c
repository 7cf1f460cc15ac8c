/*
 * gpuforest_resolve() and gpuforest_export().
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "pg/catalog/catalog.h"

PG_FUNCTION_INFO_V1(gpuforest_resolve);
PG_FUNCTION_INFO_V1(gpuforest_export);

Datum
gpuforest_resolve(PG_FUNCTION_ARGS)
{
	GpfVersion *version = gpf_find_version(text_to_cstring(PG_GETARG_TEXT_PP(0)), false);

	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%s@%d", version->name, version->number)));
}

Datum
gpuforest_export(PG_FUNCTION_ARGS)
{
	gpf_check_inspector();

	GpfVersion *version = gpf_find_version(text_to_cstring(PG_GETARG_TEXT_PP(0)), false);
	bytea *file = palloc(VARHDRSZ + version->file_size);

	SET_VARSIZE(file, VARHDRSZ + version->file_size);
	gpf_read_file(version, (uint8 *) VARDATA(file));
	PG_RETURN_BYTEA_P(file);
}
