/*
 * Features given as jsonb: an object by its keys, or an array by position.
 *
 * A container is a count, an entry with the type and length of each key and then of each value, and
 * then their bytes (utils/jsonb.h). Keys are sorted, so objects with the same keys start alike, and
 * names are matched only when a new set of keys is met.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "pg/input/decoder.h"

/* Objects with optional keys come in several layouts. */
#define KEPT_LAYOUTS 16

/* One set of keys, and the field that each feature is. It is one allocation. */
typedef struct Layout
{
	uint32 n_keys;
	uint32 key_bytes;
	JEntry *entries;
	char *keys;
	int fields[FLEXIBLE_ARRAY_MEMBER];
} Layout;

typedef struct GpfObjectLayouts
{
	Layout *kept[KEPT_LAYOUTS];
	int next_to_replace;
} GpfObjectLayouts;

/* An object or an array. An object's first `count` members are its keys. */
typedef struct Container
{
	uint32 count;
	const JEntry *entries;
	const char *data;
	uint32 *offsets; /* where each member starts in the data, and then where the last ends */
} Container;

static const GpfType string_type = {TEXTOID, GPF_TYPE_JSON_STRING, -1, false, TYPALIGN_INT, true};
static const GpfType container_type = {JSONBOID, GPF_TYPE_JSON_CONTAINER, -1, false, TYPALIGN_INT};

static Container
open_container(const JsonbContainer *root)
{
	uint32 count = JsonContainerSize(root);
	uint32 n_members = JsonContainerIsObject(root) ? 2 * count : count;
	Container container = {count, root->children, (const char *) (root->children + n_members),
						   palloc(sizeof(uint32) * (n_members + 1))};
	uint32 offset = 0;

	for (uint32 i = 0; i < n_members; i++)
	{
		container.offsets[i] = offset;
		JBE_ADVANCE_OFFSET(offset, container.entries[i]);
	}
	container.offsets[n_members] = offset;
	return container;
}

static inline GpfValue
member_value(const Container *container, uint32 member)
{
	static const bool truths[] = {false, true};
	JEntry entry = container->entries[member];
	uint32 start = container->offsets[member];
	int length = (int) (container->offsets[member + 1] - start);
	const char *aligned = container->data + INTALIGN(start);

	if (JBE_ISNUMERIC(entry))
		return (GpfValue){aligned, &gpf_numeric_type};
	if (JBE_ISSTRING(entry))
		return (GpfValue){(char *) cstring_to_text_with_len(container->data + start, length),
						  &string_type};
	if (JBE_ISCONTAINER(entry))
		return (GpfValue){
			(char *) cstring_to_text(JsonbToCString(NULL, (JsonbContainer *) aligned, length)),
			&container_type};
	return (GpfValue){JBE_ISNULL(entry) ? NULL : (const char *) &truths[JBE_ISBOOL_TRUE(entry)],
					  &gpf_bool_type};
}

static bool
has_layout(const Container *object, const Layout *layout)
{
	return layout->n_keys == object->count && layout->key_bytes == object->offsets[object->count] &&
		   memcmp(layout->entries, object->entries, sizeof(JEntry) * object->count) == 0 &&
		   memcmp(layout->keys, object->data, layout->key_bytes) == 0;
}

/* NULL if the keys do not match the model's features. */
static Layout *
make_layout(GpfDecoder *decoder, const Container *object)
{
	char **names = palloc(sizeof(char *) * object->count);

	for (uint32 i = 0; i < object->count; i++)
		names[i] = pnstrdup(object->data + object->offsets[i],
							object->offsets[i + 1] - object->offsets[i]);

	const int *fields = gpf_match_names(decoder, names, (int) object->count, "key");

	if (!fields)
	{
		/* Another row may have other keys, but no names could match a model that has none. */
		decoder->problem.is_in_row =
			decoder->problem.sqlstate != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
		return NULL;
	}

	size_t field_bytes = sizeof(int) * decoder->head->inputs.n_features;
	size_t entry_bytes = sizeof(JEntry) * object->count;
	uint32 key_bytes = object->offsets[object->count];
	Layout *layout = MemoryContextAlloc(decoder->context,
										sizeof(Layout) + field_bytes + entry_bytes + key_bytes);

	layout->n_keys = object->count;
	layout->key_bytes = key_bytes;
	memcpy(layout->fields, fields, field_bytes);
	layout->entries = memcpy((char *) layout->fields + field_bytes, object->entries, entry_bytes);
	layout->keys = memcpy((char *) layout->entries + entry_bytes, object->data, key_bytes);
	return layout;
}

static const Layout *
find_layout(GpfDecoder *decoder, const Container *object)
{
	if (!decoder->objects)
		decoder->objects = MemoryContextAllocZero(decoder->context, sizeof(GpfObjectLayouts));

	GpfObjectLayouts *layouts = decoder->objects;

	for (int i = 0; i < KEPT_LAYOUTS && layouts->kept[i]; i++)
	{
		if (has_layout(object, layouts->kept[i]))
			return layouts->kept[i];
	}

	Layout *layout = make_layout(decoder, object);
	Layout **place = &layouts->kept[layouts->next_to_replace];

	if (!layout)
		return NULL;
	if (*place)
		pfree(*place);
	*place = layout;
	layouts->next_to_replace = (layouts->next_to_replace + 1) % KEPT_LAYOUTS;
	return layout;
}

bool
gpf_split_jsonb(GpfDecoder *decoder, Datum jsonb)
{
	const JsonbContainer *root = &DatumGetJsonbP(jsonb)->root;
	bool is_array = JsonContainerIsArray(root);

	if (JsonContainerIsScalar(root))
		return gpf_refuse_row(&decoder->problem, GPF_NO_FEATURE, ERRCODE_DATATYPE_MISMATCH,
							  "Pass an object with a key for each feature.",
							  "features must be a JSON object, not a scalar");
	if (decoder->positional != is_array)
		gpf_prepare_steps(decoder, is_array);

	Container container = open_container(root);
	const Layout *layout = is_array ? NULL : find_layout(decoder, &container);

	if (is_array ? !gpf_check_feature_count(decoder, (int) container.count) : !layout)
		return false;
	for (uint32 i = 0; i < decoder->head->inputs.n_features; i++)
		decoder->values[i] =
			member_value(&container, layout ? container.count + layout->fields[i] : i);
	return true;
}
