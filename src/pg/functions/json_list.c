/*
 * Writes jsonb's stored form (utils/jsonb.h) directly. Building a tree of JsonbValues, and parsing
 * each number from text, would take longer than a GPU does to explain the row.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"

#include "pg/functions/json_list.h"

#define ROOT_ENTRIES (VARHDRSZ + offsetof(JsonbContainer, children))
#define DECIMALS_PER_DIGIT 4

/* A number with more is left to the server's parser. */
#define MOST_DECIMALS 40

static inline int
reserve(GpfJsonList *list, int count)
{
	int start = list->bytes.len;

	if (start + count >= list->bytes.maxlen)
		enlargeStringInfo(&list->bytes, count);
	list->bytes.len += count;
	return start;
}

static inline void
append(GpfJsonList *list, const void *bytes, int count)
{
	int start = reserve(list, count);

	memcpy(list->bytes.data + start, bytes, count);
}

static void
align(GpfJsonList *list)
{
	int start = reserve(list, ALIGNOF_INT);

	memset(list->bytes.data + start, 0, ALIGNOF_INT);
	list->bytes.len = INTALIGN(start);
}

static JEntry *
entry_at(const GpfJsonList *list, size_t entries, int index)
{
	return (JEntry *) (list->bytes.data + entries) + index;
}

/*
 * Describes a member that started at `start` and has just ended. Most entries hold its length, but
 * every so often one holds where it ends.
 */
static inline void
set_entry(GpfJsonList *list, size_t entries, int n_entries, int index, JEntry type, int start)
{
	size_t data = entries + sizeof(JEntry) * n_entries;

	if (list->bytes.len - data > JENTRY_OFFLENMASK)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the features' values are too large for a jsonb value"),
				errhint("Ask for fewer features, or shorten their values."));
	*entry_at(list, entries, index) =
		type | (index % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | (list->bytes.len - data)
											  : (JEntry) (list->bytes.len - start));
}

void
gpf_json_list_begin(GpfJsonList *list, int n_objects, const char *const *keys, int n_keys)
{
	uint32 header = JB_FARRAY | n_objects;

	*list = (GpfJsonList){.keys = keys, .n_keys = n_keys};
	initStringInfo(&list->bytes);
	reserve(list, VARHDRSZ);
	append(list, &header, sizeof(header));
	reserve(list, (int) sizeof(JEntry) * n_objects);
}

static int
object_count(const GpfJsonList *list)
{
	return (int) JsonContainerSize(&((const Jsonb *) list->bytes.data)->root);
}

static size_t
object_entries(const GpfJsonList *list)
{
	return INTALIGN(list->object_start) + offsetof(JsonbContainer, children);
}

/* Returns where the value starts. An object's keys all come before its values. */
static int
begin_value(GpfJsonList *list)
{
	uint32 header = JB_FOBJECT | list->n_keys;

	if (list->next_key > 0)
		return list->bytes.len;
	list->object_start = list->bytes.len;
	align(list);

	/* Every object starts as the first does, but for its values' entries. */
	if (list->n_objects > 0)
	{
		size_t first = ROOT_ENTRIES + sizeof(JEntry) * object_count(list);
		int start = reserve(list, list->opening_bytes);

		memcpy(list->bytes.data + start, list->bytes.data + first, list->opening_bytes);
		return list->bytes.len;
	}
	append(list, &header, sizeof(header));
	reserve(list, (int) sizeof(JEntry) * 2 * list->n_keys);
	for (int i = 0; i < list->n_keys; i++)
	{
		int start = list->bytes.len;

		append(list, list->keys[i], (int) strlen(list->keys[i]));
		set_entry(list, object_entries(list), 2 * list->n_keys, i, JENTRY_ISSTRING, start);
	}
	list->opening_bytes = list->bytes.len - list->object_start;
	return list->bytes.len;
}

static void
end_value(GpfJsonList *list, JEntry type, int start)
{
	Assert(list->n_objects < object_count(list));
	set_entry(list, object_entries(list), 2 * list->n_keys, list->n_keys + list->next_key, type,
			  start);
	if (++list->next_key < list->n_keys)
		return;
	set_entry(list, ROOT_ENTRIES, object_count(list), list->n_objects++, JENTRY_ISCONTAINER,
			  list->object_start);
	list->next_key = 0;
}

void
gpf_json_list_add_text(GpfJsonList *list, const char *text)
{
	int start = begin_value(list);

	if (text)
		append(list, text, (int) strlen(text));
	end_value(list, text ? JENTRY_ISSTRING : JENTRY_ISNULL, start);
}

void
gpf_json_list_add_bool(GpfJsonList *list, bool truth)
{
	end_value(list, truth ? JENTRY_ISBOOL_TRUE : JENTRY_ISBOOL_FALSE, begin_value(list));
}

/* Appends what numeric_in() would make of a short number with no exponent, or returns false. */
static bool
append_plain_decimal(GpfJsonList *list, const char *text)
{
	const char *whole = text + (*text == '-');
	const char *point = strchrnul(whole, '.');
	const char *fraction = point + (*point == '.');
	size_t n_whole = point - whole;
	size_t scale = strchr(fraction, '\0') - fraction;

	if (n_whole + scale > MOST_DECIMALS || strchr(whole, 'e'))
		return false;

	/* Zeros on both sides make the decimals fall into whole digits around the point. */
	char decimals[MOST_DECIMALS + 2 * DECIMALS_PER_DIGIT];
	size_t point_at = TYPEALIGN(DECIMALS_PER_DIGIT, n_whole);
	int16 digits[sizeof(decimals) / DECIMALS_PER_DIGIT];
	int end = (int) (TYPEALIGN(DECIMALS_PER_DIGIT, point_at + scale) / DECIMALS_PER_DIGIT);
	int first = 0;

	memset(decimals, '0', sizeof(decimals));
	memcpy(decimals + point_at - n_whole, whole, n_whole);
	memcpy(decimals + point_at, fraction, scale);
	for (int i = 0; i < end; i++)
	{
		const char *four = decimals + (ptrdiff_t) i * DECIMALS_PER_DIGIT;

		digits[i] = (int16) (four[0] * 1000 + four[1] * 100 + four[2] * 10 + four[3] - '0' * 1111);
	}
	while (end > 0 && digits[end - 1] == 0)
		end--;
	while (first < end && digits[first] == 0)
		first++;

	int weight = end == 0 ? 0 : (int) (point_at / DECIMALS_PER_DIGIT) - 1 - first;
	int digit_bytes = (end - first) * (int) sizeof(int16);
	uint16 header = GPF_NUMERIC_SHORT | (*text == '-' ? GPF_NUMERIC_NEGATIVE : 0) |
					scale << GPF_NUMERIC_SCALE_SHIFT | (weight & GPF_NUMERIC_WEIGHT_MASK);
	int start = reserve(list, VARHDRSZ);

	SET_VARSIZE(list->bytes.data + start, VARHDRSZ + sizeof(header) + digit_bytes);
	append(list, &header, sizeof(header));
	append(list, digits + first, digit_bytes);
	return true;
}

static void
add_decimal(GpfJsonList *list, const char *text)
{
	int start = begin_value(list);

	align(list);
	if (!append_plain_decimal(list, text))
	{
		const char *parsed = DatumGetPointer(
			DirectFunctionCall3(numeric_in, CStringGetDatum(text), InvalidOid, Int32GetDatum(-1)));

		append(list, parsed, VARSIZE(parsed));
	}
	end_value(list, JENTRY_ISNUMERIC, start);
}

void
gpf_json_list_add_value(GpfJsonList *list, const GpfValue *value)
{
	if (!value->bytes)
		gpf_json_list_add_text(list, NULL);
	else if (value->type->kind == GPF_TYPE_BOOL)
		gpf_json_list_add_bool(list, *value->bytes);
	else if (gpf_is_number(value->type->kind) && isfinite(gpf_value_number(value)))
		add_decimal(list, gpf_value_text(value));
	else
		gpf_json_list_add_text(list, gpf_value_text(value));
}

void
gpf_json_list_add_number(GpfJsonList *list, double number)
{
	gpf_json_list_add_value(list, &(GpfValue){(const char *) &number, &gpf_float8_type});
}

Datum
gpf_json_list_end(GpfJsonList *list)
{
	Assert(list->n_objects == object_count(list) && list->next_key == 0);
	SET_VARSIZE(list->bytes.data, list->bytes.len);
	return PointerGetDatum(list->bytes.data);
}
