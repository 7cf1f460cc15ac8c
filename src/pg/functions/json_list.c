/*
 * Writes jsonb's stored form (utils/jsonb.h) directly. Building a tree of JsonbValues, and parsing
 * each number from text, would take longer than a GPU does to explain the row.
 */
#include "postgres.h"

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

static inline bool
is_decimal(char character)
{
	return character >= '0' && character <= '9';
}

/* One of a numeric's digits, from four characters. */
static inline int16
digit_of(const char *decimals)
{
	uint32 four = (uint32) gpf_load_bytes(decimals, DECIMALS_PER_DIGIT) & 0x0f0f0f0f;
	uint32 pairs = (four * 10 + (four >> 8)) & 0x00ff00ff;

	return (int16) (pairs * 100 + (pairs >> 16));
}

/* Appends what numeric_in() would make of a short number with no exponent, or returns false. */
static bool
append_plain_decimal(GpfJsonList *list, const char *text)
{
	/* Zeros on both sides make the decimals fall into whole digits around the point. */
	char padded[MOST_DECIMALS + 2 * DECIMALS_PER_DIGIT];
	char *decimals = padded + DECIMALS_PER_DIGIT;
	const char *next = text + (*text == '-');
	int count = 0;

	memset(padded, '0', sizeof(padded));
	while (count < MOST_DECIMALS && is_decimal(*next))
		decimals[count++] = *next++;

	int n_whole = count;

	next += *next == '.';
	while (count < MOST_DECIMALS && is_decimal(*next))
		decimals[count++] = *next++;
	if (*next != '\0')
		return false;

	const char *point = decimals + n_whole;
	const char *four = point - TYPEALIGN(DECIMALS_PER_DIGIT, n_whole);
	const char *end = point + TYPEALIGN(DECIMALS_PER_DIGIT, count - n_whole);

	while (four < end && digit_of(end - DECIMALS_PER_DIGIT) == 0)
		end -= DECIMALS_PER_DIGIT;
	while (four < end && digit_of(four) == 0)
		four += DECIMALS_PER_DIGIT;

	int weight = four == end ? 0 : (int) (point - four) / DECIMALS_PER_DIGIT - 1;
	int bytes = VARHDRSZ + (int) sizeof(int16) * (1 + (int) (end - four) / DECIMALS_PER_DIGIT);
	int start = reserve(list, bytes);
	int16 *words = (int16 *) (list->bytes.data + start + VARHDRSZ);

	SET_VARSIZE(list->bytes.data + start, bytes);
	*words++ =
		(int16) (GPF_NUMERIC_SHORT | (*text == '-' ? GPF_NUMERIC_NEGATIVE : 0) |
				 (count - n_whole) << GPF_NUMERIC_SCALE_SHIFT | (weight & GPF_NUMERIC_WEIGHT_MASK));
	for (; four < end; four += DECIMALS_PER_DIGIT)
		*words++ = digit_of(four);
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
	else
	{
		const char *text = gpf_value_text(value);

		/* JSON has no number for NaN or an infinity. */
		if (gpf_is_number(value->type->kind) && is_decimal(text[*text == '-']))
			add_decimal(list, text);
		else
			gpf_json_list_add_text(list, text);
	}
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
