/*
 * Features given as a record, by the names of its columns. Names are matched again only when a
 * record has another type than the one before it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "pg/input/decoder.h"

typedef struct GpfRecordLayout
{
	MemoryContext context; /* holds all that follows */
	uint64 type_id;		   /* the type cache's */
	TupleDesc descriptor;  /* NULL if the last type did not match */
	Datum *values;		   /* of the last record's columns */
	bool *nulls;
} GpfRecordLayout;

static bool
match_columns(GpfDecoder *decoder, GpfRecordLayout *layout, TupleDesc descriptor)
{
	uint32 n_features = decoder->head->inputs.n_features;
	char **names = palloc(sizeof(char *) * descriptor->natts);

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);

		names[i] = column->attisdropped ? NULL : NameStr(column->attname);
	}

	const int *fields = gpf_match_names(decoder, names, descriptor->natts, "column");

	if (!fields)
		return false;
	for (uint32 i = 0; i < n_features; i++)
	{
		decoder->steps[i].field = fields[i];
		decoder->steps[i].type = gpf_describe_type(TupleDescAttr(descriptor, fields[i])->atttypid);
	}
	layout->descriptor = descriptor;
	layout->values = palloc(sizeof(Datum) * descriptor->natts);
	layout->nulls = palloc(sizeof(bool) * descriptor->natts);
	return true;
}

/* The type's OID is not enough: another session may alter the type while a decoder is kept. */
static bool
match_type(GpfDecoder *decoder, Oid type, int32 typmod)
{
	uint64 id = assign_record_type_identifier(type, typmod);
	GpfRecordLayout *layout = decoder->record;

	if (!layout)
	{
		layout = MemoryContextAllocZero(decoder->context, sizeof(GpfRecordLayout));
		layout->context =
			AllocSetContextCreate(decoder->context, "gpuforest record", ALLOCSET_SMALL_SIZES);
		decoder->record = layout;
	}
	if (layout->descriptor && layout->type_id == id)
		return true;
	MemoryContextReset(layout->context);
	*layout = (GpfRecordLayout){.context = layout->context};

	MemoryContext outer = MemoryContextSwitchTo(layout->context);

	if (match_columns(decoder, layout, lookup_rowtype_tupdesc_copy(type, typmod)))
		layout->type_id = id;
	MemoryContextSwitchTo(outer);
	return layout->type_id == id;
}

bool
gpf_split_record(GpfDecoder *decoder, Datum record)
{
	HeapTupleHeader tuple = DatumGetHeapTupleHeader(record);

	if (!match_type(decoder, HeapTupleHeaderGetTypeId(tuple), HeapTupleHeaderGetTypMod(tuple)))
		return false;

	const GpfRecordLayout *layout = decoder->record;

	/* Only the server can tell a record that was made before its type was last altered. */
	heap_deform_tuple(
		&(HeapTupleData){.t_len = HeapTupleHeaderGetDatumLength(tuple), .t_data = tuple},
		layout->descriptor, layout->values, layout->nulls);
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
	{
		const GpfDecoderStep *step = &decoder->steps[i];
		const char *bytes = gpf_datum_bytes(&layout->values[step->field], step->type.by_value);

		decoder->values[i] = (GpfValue){layout->nulls[step->field] ? NULL : bytes, &step->type};
	}
	return true;
}
