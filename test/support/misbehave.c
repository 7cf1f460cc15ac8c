/*
 * A server function that commits a fault on request, to show that the tests would notice it.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(misbehave);

Datum
misbehave(PG_FUNCTION_ARGS)
{
	const char *fault = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Relation relation = table_open(RelationRelationId, AccessShareLock);

	if (strcmp(fault, "relation") != 0)
		table_close(relation, AccessShareLock);
	if (strcmp(fault, "buffer") == 0)
		ReadBuffer(relation, 0);
	if (strcmp(fault, "TupleDesc") == 0)
		lookup_rowtype_tupdesc(RelationRelation_Rowtype_Id, -1);
	if (strcmp(fault, "snapshot") == 0)
		RegisterSnapshot(GetActiveSnapshot());
	if (strcmp(fault, "file") == 0)
		OpenTemporaryFile(false);
	if (strcmp(fault, "SPI") == 0)
		SPI_connect();
	Assert(strcmp(fault, "assertion") != 0);
	PG_RETURN_VOID();
}
