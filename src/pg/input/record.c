/*
 * Features given by name: a row, or a jsonb object. Names are matched again only when a value has
 * other fields than the one before it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "pg/input/decoder.h"

/* Forgets the last match, and switches to the context for a new one. */
static MemoryContext
begin_match(GpfReader *reader)
{
	reader->descriptor = NULL;
	reader->keys = NULL;
	if (reader->match_context)
		MemoryContextReset(reader->match_context);
	else
		reader->match_context =
			AllocSetContextCreate(reader->context, "gpuforest names", ALLOCSET_DEFAULT_SIZES);
	return MemoryContextSwitchTo(reader->match_context);
}

/* Also sets the type of each of reader->values. */
bool
gpf_match_descriptor(GpfReader *reader, TupleDesc descriptor)
{
	MemoryContext outer = begin_match(reader);
	char **names = palloc(sizeof(char *) * descriptor->natts);

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);

		names[i] = column->attisdropped ? NULL : NameStr(column->attname);
	}
	if (gpf_match_names(reader, names, descriptor->natts, "column"))
	{
		for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
			reader->values[i].type =
				gpf_value_type(TupleDescAttr(descriptor, reader->sources[i])->atttypid);
		reader->descriptor = CreateTupleDescCopyConstr(descriptor);
	}
	MemoryContextSwitchTo(outer);
	reader->positional = false;
	return reader->descriptor != NULL;
}

/* The type's OID is not enough: another session may alter the type while a reader is kept. */
static bool
match_record_type(GpfReader *reader, Oid type, int32 typmod)
{
	uint64 id = assign_record_type_identifier(type, typmod);

	if (reader->descriptor && reader->descriptor_id == id)
		return true;
	reader->descriptor_id = id;
	return gpf_match_descriptor(reader, lookup_rowtype_tupdesc_copy(type, typmod));
}

bool
gpf_split_record(GpfReader *reader, Datum record)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(record);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};

	if (!match_record_type(reader, HeapTupleHeaderGetTypeId(header),
						   HeapTupleHeaderGetTypMod(header)))
		return false;

	Datum *fields = palloc(sizeof(Datum) * reader->descriptor->natts);
	bool *nulls = palloc(sizeof(bool) * reader->descriptor->natts);

	heap_deform_tuple(&tuple, reader->descriptor, fields, nulls);
	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
	{
		reader->values[i].datum = fields[reader->sources[i]];
		reader->values[i].is_null = nulls[reader->sources[i]];
	}
	return true;
}

static GpfValue
json_value(const JsonbValue *json)
{
	switch (json->type)
	{
		case jbvNumeric:
			return (GpfValue){
				PointerGetDatum(json->val.numeric), false, {NUMERICOID, GPF_VALUE_NUMERIC}};
		case jbvBool:
			return (GpfValue){BoolGetDatum(json->val.boolean), false, {BOOLOID, GPF_VALUE_BOOL}};
		case jbvString:
			return (GpfValue){PointerGetDatum(cstring_to_text_with_len(json->val.string.val,
																	   json->val.string.len)),
							  false,
							  {TEXTOID, GPF_VALUE_JSON_STRING}};
		default:
			return (GpfValue){.is_null = true};
	}
}

static bool
set_json_value(GpfReader *reader, uint32 feature, const JsonbValue *json)
{
	if (!IsAJsonbScalar(json))
		GPF_REFUSE(reader, errcode(ERRCODE_DATATYPE_MISMATCH),
				   errmsg("feature %s of model \"%s\" must not be a JSON object or array",
						  gpf_feature_label(reader->head, feature), reader->model->version->name),
				   errhint("Give each feature a number, a boolean, a category name or null."));
	reader->values[feature] = json_value(json);
	return true;
}

static bool
has_matched_keys(const GpfReader *reader, const JsonbValue *keys, int count)
{
	if (!reader->keys || reader->n_fields != count)
		return false;
	for (int i = 0; i < count; i++)
	{
		int length = keys[i].val.string.len;

		if (strncmp(reader->keys[i], keys[i].val.string.val, length) != 0 ||
			reader->keys[i][length] != '\0')
			return false;
	}
	return true;
}

static bool
match_keys(GpfReader *reader, const JsonbValue *keys, int count)
{
	if (has_matched_keys(reader, keys, count))
		return true;

	MemoryContext outer = begin_match(reader);
	char **names = palloc(sizeof(char *) * count);

	for (int i = 0; i < count; i++)
		names[i] = pnstrdup(keys[i].val.string.val, keys[i].val.string.len);
	if (gpf_match_names(reader, names, count, "key"))
	{
		reader->keys = names;
		reader->n_fields = count;
	}
	MemoryContextSwitchTo(outer);
	return reader->keys != NULL;
}

/* A JSON array goes by position, like any other. */
bool
gpf_split_jsonb(GpfReader *reader, Datum datum)
{
	Jsonb *jsonb = DatumGetJsonbP(datum);
	int count = (int) JB_ROOT_COUNT(jsonb);

	if (JB_ROOT_IS_SCALAR(jsonb))
		GPF_REFUSE(reader, errcode(ERRCODE_DATATYPE_MISMATCH),
				   errmsg("features must be a JSON object, not a scalar"),
				   errhint("Pass an object with a key for each feature."));

	JsonbValue *keys = palloc(sizeof(JsonbValue) * count);
	JsonbValue *members = palloc(sizeof(JsonbValue) * count);
	JsonbIterator *iterator = JsonbIteratorInit(&jsonb->root);
	JsonbValue opening;

	reader->positional = JsonbIteratorNext(&iterator, &opening, true) == WJB_BEGIN_ARRAY;
	for (int i = 0; i < count; i++)
	{
		if (!reader->positional)
			JsonbIteratorNext(&iterator, &keys[i], true);
		JsonbIteratorNext(&iterator, &members[i], true);
	}
	if (reader->positional ? !gpf_check_feature_count(reader, count)
						   : !match_keys(reader, keys, count))
		return false;
	for (uint32 i = 0; i < reader->head->inputs.n_features; i++)
	{
		if (!set_json_value(reader, i, &members[reader->positional ? i : reader->sources[i]]))
			return false;
	}
	return true;
}
