/*
 * The text of a column reference is schema.relation.column. It is schema.relation if the column is
 * gone, and "gone" if the relation is.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "pg/jobs/column_reference.h"

PG_FUNCTION_INFO_V1(gpuforest_column_reference_in);
PG_FUNCTION_INFO_V1(gpuforest_column_reference_out);
PG_FUNCTION_INFO_V1(gpuforest_referenced_relation);
PG_FUNCTION_INFO_V1(gpuforest_referenced_name);

typedef struct StoredReference
{
	int32 length_word;
	GpfColumnReference numbers;
	char names[FLEXIBLE_ARRAY_MEMBER]; /* the text, if its relation was not found; else empty */
} StoredReference;

static GpfColumnReference
look_up(const char *text)
{
	GpfColumnReference reference = {0};
	List *names;

	if (!SplitIdentifierString(pstrdup(text), '.', &names) || list_length(names) > 3)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid column reference: \"%s\"", text),
				errhint("Write it as schema.relation.column."));
	if (list_length(names) >= 2)
		reference.relation =
			get_relname_relid(lsecond(names), get_namespace_oid(linitial(names), true));
	if (list_length(names) == 3)
		reference.column = get_attnum(reference.relation, lthird(names));
	return reference;
}

GpfColumnReference
gpf_column_reference(Datum datum)
{
	const StoredReference *stored = (const StoredReference *) PG_DETOAST_DATUM(datum);

	if (OidIsValid(stored->numbers.relation))
		return stored->numbers;

	GpfColumnReference late = look_up(stored->names);

	return get_rel_relkind(late.relation) == RELKIND_MATVIEW ? late : stored->numbers;
}

char *
gpf_referenced_name(GpfColumnReference reference)
{
	HeapTuple row = SearchSysCacheAttNum(reference.relation, (int16) reference.column);

	if (row == NULL)
		return NULL;

	char *name = pstrdup(NameStr(((Form_pg_attribute) GETSTRUCT(row))->attname));

	ReleaseSysCache(row);
	return name;
}

Datum
gpuforest_column_reference_in(PG_FUNCTION_ARGS)
{
	GpfColumnReference numbers = look_up(PG_GETARG_CSTRING(0));
	const char *names = OidIsValid(numbers.relation) ? "" : PG_GETARG_CSTRING(0);
	size_t size = offsetof(StoredReference, names) + strlen(names) + 1;
	StoredReference *stored = palloc(size);

	SET_VARSIZE(stored, size);
	stored->numbers = numbers;
	memcpy(stored->names, names, strlen(names) + 1);
	PG_RETURN_POINTER(stored);
}

Datum
gpuforest_column_reference_out(PG_FUNCTION_ARGS)
{
	GpfColumnReference reference = gpf_column_reference(PG_GETARG_DATUM(0));
	const char *relation = get_rel_name(reference.relation);
	const char *schema = get_namespace_name(get_rel_namespace(reference.relation));
	const char *column = gpf_referenced_name(reference);

	if (relation == NULL || schema == NULL)
		PG_RETURN_CSTRING(pstrdup("gone"));

	char *qualified = quote_qualified_identifier(schema, relation);

	PG_RETURN_CSTRING(column ? psprintf("%s.%s", qualified, quote_identifier(column)) : qualified);
}

Datum
gpuforest_referenced_relation(PG_FUNCTION_ARGS)
{
	Oid relation = gpf_column_reference(PG_GETARG_DATUM(0)).relation;

	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation)))
		PG_RETURN_NULL();
	PG_RETURN_OID(relation);
}

Datum
gpuforest_referenced_name(PG_FUNCTION_ARGS)
{
	const char *name = gpf_referenced_name(gpf_column_reference(PG_GETARG_DATUM(0)));

	if (name == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(name));
}
