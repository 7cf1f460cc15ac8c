/*
 * The CustomScans that are known by name. Read a provider's source before adding one: all that it
 * does with custom_plans and custom_ps, in each of its callbacks.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/extensible.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "pg/providers.h"

static const struct
{
	const char *name;
	GpfProviderRole role;
} known[] = {
	{"ColumnarScan", GPF_SCANS_TABLE}, /* Citus and TimescaleDB each have one */
	{"ChunkAppend", GPF_APPENDS},	   /* this and the rest are TimescaleDB's */
	{"ConstraintAwareAppend", GPF_APPENDS}, {"GapFill", GPF_READS_CHILD},
	{"ModifyHypertable", GPF_READS_CHILD},
};

GpfProviderRole
gpf_provider_role(const Plan *plan)
{
	for (size_t i = 0; IsA(plan, CustomScan) && i < lengthof(known); i++)
	{
		if (strcmp(((const CustomScan *) plan)->methods->CustomName, known[i].name) == 0)
			return known[i].role;
	}
	return GPF_NO_KNOWN_ROLE;
}

/* TimescaleDB's time_bucket_gapfill(), locf() and interpolate(), by their names in its library. */
bool
gpf_is_provider_marker(HeapTuple function)
{
	static const char prefix[] = "ts_gapfill_";
	bool is_null;

	if (((Form_pg_proc) GETSTRUCT(function))->prolang != ClanguageId)
		return false;

	Datum symbol = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &is_null);

	return !is_null && strncmp(TextDatumGetCString(symbol), prefix, strlen(prefix)) == 0;
}
