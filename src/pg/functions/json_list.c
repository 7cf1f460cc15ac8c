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

/* Text that is longer than this is left to the server's parser. */
#define MOST_NUMBER_BYTES 40

static int
reserve(GpfJsonList *list, int count)
{
	int start = list->bytes.len;

	if (start + count >= list->bytes.maxlen)
		enlargeStringInfo(&list->bytes, count);
	list->bytes.len += count;
	return start;
}

static void
append(GpfJsonList *list, const void *bytes, int count)
{
	int start = reserve(list, count);

	memcpy(list->bytes.data + start, bytes, count);
}

static void
align(GpfJsonList *list)
{
	while (list->bytes.len % ALIGNOF_INT != 0)
		append(list, "", 1);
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
static void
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

	if (list->n_added % list->n_keys != 0)
		return list->bytes.len;
	list->object_start = list->bytes.len;
	align(list);
	append(list, &header, sizeof(header));
	reserve(list, (int) sizeof(JEntry) * 2 * list->n_keys);
	for (int i = 0; i < list->n_keys; i++)
	{
		int start = list->bytes.len;

		append(list, list->keys[i], (int) strlen(list->keys[i]));
		set_entry(list, object_entries(list), 2 * list->n_keys, i, JENTRY_ISSTRING, start);
	}
	return list->bytes.len;
}

static void
end_value(GpfJsonList *list, JEntry type, int start)
{
	int object = list->n_added / list->n_keys;
	int key = list->n_added++ % list->n_keys;

	Assert(object < object_count(list));
	set_entry(list, object_entries(list), 2 * list->n_keys, list->n_keys + key, type, start);
	if (key == list->n_keys - 1)
		set_entry(list, ROOT_ENTRIES, object_count(list), object, JENTRY_ISCONTAINER,
				  list->object_start);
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
	struct
	{
		int32 length_word;
		uint16 header;
		int16 digits[MOST_NUMBER_BYTES];
	} numeric = {.header = GPF_NUMERIC_SHORT | (*text == '-' ? GPF_NUMERIC_NEGATIVE : 0)};
	static const int16 place_values[DECIMALS_PER_DIGIT] = {1000, 100, 10, 1};
	const char *next = text + (*text == '-');
	int n_whole = 0;

	while (next[n_whole] >= '0' && next[n_whole] <= '9')
		n_whole++;

	/* Places are counted from the start of the first digit, which leading zeros fill up. */
	unsigned place = (unsigned) -n_whole % DECIMALS_PER_DIGIT;
	unsigned point = place + n_whole;

	for (; *next != '\0'; next++)
	{
		if (*next == 'e' || next - text == MOST_NUMBER_BYTES)
			return false;
		if (*next == '.')
			continue;
		numeric.digits[place / DECIMALS_PER_DIGIT] +=
			(*next - '0') * place_values[place % DECIMALS_PER_DIGIT];
		place++;
	}

	int first = 0;
	int end = (int) (place + DECIMALS_PER_DIGIT - 1) / DECIMALS_PER_DIGIT;

	while (end > 0 && numeric.digits[end - 1] == 0)
		end--;
	while (first < end && numeric.digits[first] == 0)
		first++;

	int weight = end == 0 ? 0 : (int) point / DECIMALS_PER_DIGIT - 1 - first;
	int digit_bytes = (end - first) * (int) sizeof(int16);

	numeric.header |=
		(place - point) << GPF_NUMERIC_SCALE_SHIFT | (weight & GPF_NUMERIC_WEIGHT_MASK);
	SET_VARSIZE(&numeric, VARHDRSZ + sizeof(numeric.header) + digit_bytes);
	append(list, &numeric, VARHDRSZ + sizeof(numeric.header));
	append(list, numeric.digits + first, digit_bytes);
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
	Assert(list->n_added == object_count(list) * list->n_keys);
	SET_VARSIZE(list->bytes.data, list->bytes.len);
	return PointerGetDatum(list->bytes.data);
}
