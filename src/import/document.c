/*
 * The accessors of a parsed document.
 */
#include "import/document.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "import/assembler.h"
#include "import/number.h"
#include "import/span.h"

#define HINT_WRONG "Correct the file. If a library wrote it, copy it or save the model again."

/* Longer text is cut short in messages. */
#define QUOTED_BYTES 40

static bool
is_text(const GpfJson *value)
{
	return value->type == GPF_STRING ||
		   (value->type == GPF_NUMBER && value->form == GPF_HELD_AS_TEXT);
}

__attribute__((noreturn)) static void
refuse(const GpfJson *value, const char *wanted)
{
	static const char *const types[] = {"null",		"a boolean", "a number",
										"a string", "an array",	 "an object"};

	if (is_text(value))
		gpf_fail(GPF_BAD_FILE, HINT_WRONG, "\"%s\" holds \"%.*s\" in place of %s", value->key,
				 value->count < QUOTED_BYTES ? (int) value->count : QUOTED_BYTES,
				 (const char *) value->data, wanted);
	gpf_fail(GPF_BAD_FILE, HINT_WRONG, "\"%s\" holds %s in place of %s", value->key,
			 types[value->type], wanted);
}

const GpfJson *
gpf_parse_string(GpfArena *arena, const GpfJson *value)
{
	if (value == NULL || value->type != GPF_STRING)
		return value;
	return gpf_parse_json(arena, value->data, value->count);
}

const GpfJson *
gpf_members(const GpfJson *object)
{
	if (object->type != GPF_OBJECT)
		refuse(object, "an object");
	return object->data;
}

const GpfJson *
gpf_find(const GpfJson *object, const char *key)
{
	if (object == NULL)
		return NULL;

	const GpfJson *members = gpf_members(object);

	/* Of repeated keys the last counts, as in jsonb. */
	for (uint32_t i = object->count; i-- > 0;)
	{
		if (strcmp(members[i].key, key) == 0)
			return members[i].type == GPF_NULL ? NULL : &members[i];
	}
	return NULL;
}

const GpfJson *
gpf_get(const GpfJson *object, const char *key)
{
	const GpfJson *member = gpf_find(object, key);

	if (member == NULL)
		gpf_fail(GPF_BAD_FILE, HINT_WRONG, "the key \"%s\" is missing", key);
	return member;
}

size_t
gpf_count(const GpfJson *value)
{
	if (value == NULL || value->type == GPF_NULL)
		return 0;
	if (value->type != GPF_ARRAY && value->type != GPF_OBJECT)
		refuse(value, "an array");
	return value->count;
}

void
gpf_expect_items(const GpfJson *array, size_t count)
{
	if (array != NULL && array->type == GPF_OBJECT)
		refuse(array, "an array");
	if (gpf_count(array) != count)
		gpf_fail(GPF_BAD_FILE, HINT_WRONG, "\"%s\" has %zu items where %zu are needed",
				 array != NULL ? array->key : "an array", gpf_count(array), count);
}

/* Checks an array that is about to be converted, and returns a cursor for next_item(). */
static const char *
first_item(const GpfJson *array, size_t count)
{
	gpf_expect_items(array, count);
	return count > 0 ? array->data : NULL;
}

static GpfJson
next_item(const GpfJson *array, const char **cursor, size_t index)
{
	if (index % 65536 == 65535)
		gpf_check_cancel();
	return gpf_next_item(array, cursor);
}

const GpfJson *
gpf_items(GpfArena *arena, const GpfJson *array)
{
	size_t count = gpf_count(array);
	const char *cursor = first_item(array, count);

	if (count == 0)
		return NULL;
	if (array->form == GPF_HELD_AS_ITEMS)
		return array->data;

	GpfJson *items = GPF_NEW(arena, GpfJson, count);

	for (size_t i = 0; i < count; i++)
		items[i] = next_item(array, &cursor, i);
	return items;
}

const char *
gpf_string(const GpfJson *value)
{
	if (value->type != GPF_STRING)
		refuse(value, "a string");
	gpf_require_text(value->data, value->count, value->key);
	return value->data;
}

static bool
is_binary_float(const GpfJson *value)
{
	return value->type == GPF_NUMBER && (value->form == 'd' || value->form == 'D');
}

/* A UBJSON number's bytes, with the sign extended. */
static int64_t
big_endian(const GpfJson *value)
{
	const uint8_t *bytes = value->data;
	size_t width = gpf_marker_width(value->form);
	uint64_t bits = value->form != 'U' && bytes[0] >= 0x80 ? UINT64_MAX : 0;

	for (size_t i = 0; i < width; i++)
		bits = bits << 8 | bytes[i];
	return (int64_t) bits;
}

static double
binary_float(const GpfJson *value)
{
	union
	{
		uint64_t bits;
		double number;
	} wide = {(uint64_t) big_endian(value)};
	union
	{
		uint32_t bits;
		float number;
	} narrow = {(uint32_t) wide.bits};

	return value->form == 'D' ? wide.number : narrow.number;
}

static bool
to_int(const GpfJson *value, int64_t *number)
{
	if (is_text(value))
		return gpf_parse_int(value->data, value->count, number);
	if (is_binary_float(value))
		return gpf_whole_number(binary_float(value), number);
	*number = value->type == GPF_NUMBER ? big_endian(value) : value->count;
	return value->type == GPF_NUMBER || value->type == GPF_BOOLEAN;
}

int64_t
gpf_int(const GpfJson *value)
{
	int64_t number;

	if (!to_int(value, &number))
		refuse(value, "an integer");
	return number;
}

int64_t
gpf_int_or(const GpfJson *object, const char *key, int64_t otherwise)
{
	const GpfJson *value = gpf_find(object, key);

	return value != NULL ? gpf_int(value) : otherwise;
}

bool
gpf_bool(const GpfJson *value)
{
	int64_t number;

	if (!to_int(value, &number) || (number != 0 && number != 1))
		refuse(value, "true or false");
	return number == 1;
}

double
gpf_double(const GpfJson *value)
{
	double number;
	int64_t whole;

	if (value->type == GPF_NULL)
		return NAN;
	if (is_binary_float(value))
		return binary_float(value);
	if (is_text(value) && gpf_parse_double(value->data, value->count, &number))
		return number;
	if (!to_int(value, &whole))
		refuse(value, "a number");
	return (double) whole;
}

float
gpf_float(const GpfJson *value)
{
	float number;

	if (is_text(value) && gpf_parse_float(value->data, value->count, &number))
		return number;
	return (float) gpf_double(value);
}

const char *
gpf_name(GpfArena *arena, const GpfJson *value)
{
	char number[GPF_NUMBER_BYTES];
	const char *name = number;
	int64_t whole;

	if (value->type == GPF_STRING)
		name = gpf_string(value);
	else if (value->type == GPF_BOOLEAN)
		name = value->count ? "true" : "false";
	else if (value->type != GPF_NUMBER)
		refuse(value, "a name");
	else if (to_int(value, &whole))
		(void) snprintf(number, sizeof(number), "%" PRId64, whole);
	else
		gpf_format_number(gpf_double(value), number);
	return gpf_copy_text(arena, name, strlen(name));
}

int64_t *
gpf_ints(GpfArena *arena, const GpfJson *array, size_t count)
{
	const char *cursor = first_item(array, count);
	int64_t *numbers = GPF_NEW(arena, int64_t, count);

	for (size_t i = 0; i < count; i++)
	{
		GpfJson item = next_item(array, &cursor, i);

		numbers[i] = item.type == GPF_NULL ? -1 : gpf_int(&item);
	}
	return numbers;
}

void
gpf_read_doubles(const GpfJson *array, size_t count, double *numbers)
{
	const char *cursor = first_item(array, count);

	for (size_t i = 0; i < count; i++)
	{
		GpfJson item = next_item(array, &cursor, i);

		numbers[i] = gpf_double(&item);
	}
}

double *
gpf_doubles(GpfArena *arena, const GpfJson *array, size_t count)
{
	gpf_expect_items(array, count);

	double *numbers = GPF_NEW(arena, double, count);

	gpf_read_doubles(array, count, numbers);
	return numbers;
}

float *
gpf_floats(GpfArena *arena, const GpfJson *array, size_t count)
{
	const char *cursor = first_item(array, count);
	float *numbers = GPF_NEW(arena, float, count);

	for (size_t i = 0; i < count; i++)
	{
		GpfJson item = next_item(array, &cursor, i);

		numbers[i] = gpf_float(&item);
	}
	return numbers;
}

int
gpf_choice(const GpfJson *value, const char *const *choices)
{
	const char *given = gpf_string(value);
	char hint[sizeof(((GpfError *) NULL)->hint)] = "";
	size_t used = 0;

	for (int i = 0; choices[i] != NULL; i++)
	{
		if (strcmp(given, choices[i]) == 0)
			return i;
	}
	for (int i = 0; choices[i] != NULL && used < sizeof(hint); i++)
		used += (size_t) snprintf(hint + used, sizeof(hint) - used, "%s\"%s\"%s",
								  i == 0 ? "The supported values are " : "", choices[i],
								  choices[i + 1] != NULL ? ", " : ".");
	gpf_fail(GPF_UNSUPPORTED, hint, "%s \"%s\" is not supported", value->key, given);
}
