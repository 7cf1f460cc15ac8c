/*
 * Finds the load options that a new version lacks, by reading its file again with each of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"

#include "pg/catalog/lost_options.h"
#include "pg/report.h"

/* An option that the file cannot take makes no difference, nor does one that it follows anyway. */
static bool
makes_difference(const GpfNewVersion *next, const GpfImportOptions *options)
{
	GpfError error;
	GpfStored stored;
	GpfForest *forest = gpf_import(next->file, next->file_size, options, NULL, &error);
	bool encoded = forest != NULL && gpf_encode_forest(forest, &stored, &error);

	gpf_forest_free(forest);
	if (!encoded && (error.code == GPF_CANCELLED || error.code == GPF_NO_MEMORY))
		gpf_raise(&error);
	if (!encoded)
		return false;

	bool differs = stored.size != next->stored.size ||
				   memcmp(stored.bytes, next->stored.bytes, stored.size) != 0;

	free(stored.bytes);
	return differs;
}

void
gpf_warn_of_lost_options(const GpfChange *change, const GpfVersion *active,
						 const GpfNewVersion *next)
{
	GpfParameter parameters[] = {GPF_INTEGER(active->number), GPF_TEXT(next->options.json)};

	gpf_change_run(change,
				   "SELECT version, key, value"
				   " FROM @.gpuforest_stored_versions, jsonb_each_text(options)"
				   " WHERE name = $1 AND version = $2 AND value IS NOT NULL"
				   "  AND NOT $3::jsonb ? key",
				   parameters, lengthof(parameters));

	for (uint64 row = 0; row < SPI_processed; row++)
	{
		const char *name = SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 2);
		const char *value = SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 3);
		GpfImportOptions options = next->options.import;

		if (gpf_set_load_option(&options, name, value) && makes_difference(next, &options))
			ereport(
				WARNING,
				errmsg("new version of model \"%s\" lacks the option %s, which active version "
					   "%d was loaded with",
					   active->name, name, active->number),
				errdetail("Options are not inherited, and this one changes how rows are scored."),
				errhint("If it still applies, load the model again with %s => %s.", name,
						quote_literal_cstr(value)));
	}
}
