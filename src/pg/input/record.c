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
	MemoryContext context;	   /* holds all that follows */
	uint64 type_id;			   /* the type cache's */
	GpfDeformer *deformer;	   /* NULL if the last type did not match */
	const char *const **found; /* for each feature, where the deformer puts it */
} GpfRecordLayout;

static bool
match_columns(GpfDecoder *decoder, GpfRecordLayout *layout, TupleDesc descriptor)
{
	uint32 n_features = decoder->head->inputs.n_features;
	char **names = palloc(sizeof(char *) * descriptor->natts);
	Bitmapset *attributes = NULL;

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
		decoder->steps[i].type = gpf_describe_type(TupleDescAttr(descriptor, fields[i])->atttypid);
		attributes = bms_add_member(attributes, fields[i] + 1);
	}
	layout->found = palloc(sizeof(*layout->found) * n_features);
	layout->deformer = gpf_deformer_create(descriptor, attributes);
	for (uint32 i = 0; i < n_features; i++)
		layout->found[i] = gpf_deformed(layout->deformer, fields[i] + 1);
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
	if (layout->deformer && layout->type_id == id)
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
	gpf_deform(decoder->record->deformer, &tuple, 1);
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
		decoder->values[i] = (GpfValue){decoder->record->found[i][0], &decoder->steps[i].type};
	return true;
}
