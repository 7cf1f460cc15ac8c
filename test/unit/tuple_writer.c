/*
 * Writes values as PostgreSQL stores them on a little-endian machine with 8-byte alignment.
 */
#include "tuple_writer.h"

#include <assert.h>
#include <string.h>

#define MOST_ALIGNMENT 8
#define LENGTH_WORD_BYTES 4
#define MOST_PACKED_BYTES 127
#define TOAST_POINTER_TAG 18

/* Bits of t_infomask. */
#define HAS_NULL 1
#define HAS_VARLENA 2
#define HAS_TOAST_POINTER 4

/* A numeric's digit in base 10,000 stands for so many decimal ones. */
#define DECIMALS_PER_DIGIT 4
#define MOST_SHORT_SCALE 63
#define MOST_SHORT_WEIGHT 63

typedef struct Output
{
	char *bytes;
	size_t room;
	size_t length;
} Output;

static void
put(Output *output, const void *bytes, size_t count)
{
	assert(output->length + count <= output->room);
	memcpy(output->bytes + output->length, bytes, count);
	output->length += count;
}

static void
put_integer(Output *output, uint64_t integer, size_t count)
{
	put(output, &integer, count);
}

static void
align(Output *output, size_t alignment)
{
	put_integer(output, 0, -output->length % alignment);
}

static void
put_value(Output *output, const GpfDatum *value, bool may_pack)
{
	if (value->storage == GPF_STORED_NULL)
		return;
	if (value->type.length > 0)
		align(output, value->type.alignment);
	else if (value->storage == GPF_STORED_TOASTED)
		put_integer(output, 1 | TOAST_POINTER_TAG << 8, 2);
	else if (may_pack && value->storage == GPF_STORED_PACKED && value->length < MOST_PACKED_BYTES)
		put_integer(output, (value->length + 1) << 1 | 1, 1);
	else
	{
		align(output, value->type.alignment);
		put_integer(output,
					(value->length + LENGTH_WORD_BYTES) << 2 |
						(value->storage == GPF_STORED_COMPRESSED ? 2 : 0),
					LENGTH_WORD_BYTES);
	}
	put(output, value->bytes, value->length);
}

static bool
has_null(const GpfDatum *values, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (values[i].storage == GPF_STORED_NULL)
			return true;
	return false;
}

/* Ends a header, with a bitmap if any value is null. Returns the offset of the first value. */
static size_t
put_null_bitmap(Output *output, const GpfDatum *values, uint32_t count)
{
	for (uint32_t first = 0; first < count && has_null(values, count); first += 8)
	{
		unsigned bits = 0;

		for (uint32_t i = first; i < count && i < first + 8; i++)
			bits |= (unsigned) (values[i].storage != GPF_STORED_NULL) << i % 8;
		put_integer(output, bits, 1);
	}
	align(output, MOST_ALIGNMENT);
	return output->length;
}

void
gpf_write_bytes(GpfDatum *datum, const void *bytes, size_t length)
{
	Output output = {datum->bytes, sizeof(datum->bytes)};

	put(&output, bytes, length);
	datum->length = length;
}

void
gpf_write_vector(GpfDatum *datum, const GpfDatum *elements, uint32_t count)
{
	Output output = {datum->bytes, sizeof(datum->bytes)};

	assert(!has_null(elements, count));
	put_integer(&output, count, 4);
	for (uint32_t i = 0; i < count; i++)
		put(&output, elements[i].bytes, sizeof(float));
	datum->length = output.length;
}

void
gpf_write_array(GpfDatum *datum, const GpfDatum *elements, uint32_t count, uint32_t n_dimensions)
{
	char bytes[sizeof(datum->bytes)];
	Output output = {bytes, sizeof(bytes), LENGTH_WORD_BYTES};

	put_integer(&output, n_dimensions, 4);

	Output data_offset = output;

	put_integer(&output, 0, 4);
	put_integer(&output, elements[0].type.oid, 4);
	for (uint32_t i = 0; i < n_dimensions; i++)
		put_integer(&output, i == 0 ? count : 1, 4);
	for (uint32_t i = 0; i < n_dimensions; i++)
		put_integer(&output, 1, 4); /* the lower bound */
	if (n_dimensions > 0 && has_null(elements, count))
		put_integer(&data_offset, put_null_bitmap(&output, elements, count), 4);
	for (uint32_t i = 0; n_dimensions > 0 && i < count; i++)
	{
		put_value(&output, &elements[i], false);
		align(&output, elements[i].type.alignment);
	}
	gpf_write_bytes(datum, bytes + LENGTH_WORD_BYTES, output.length - LENGTH_WORD_BYTES);
}

/* The digit in base 10,000 that counts 10,000^weight, in text that has no sign. */
static unsigned
digit_of_weight(const char *text, int weight)
{
	int point = (int) strcspn(text, ".");
	int length = (int) strlen(text);
	unsigned digit = 0;

	for (int i = DECIMALS_PER_DIGIT - 1; i >= 0; i--)
	{
		int power = weight * DECIMALS_PER_DIGIT + i;
		int at = point - power - (power >= 0);

		digit = digit * 10 + (at >= 0 && at < length ? text[at] - '0' : 0);
	}
	return digit;
}

static void
put_finite_numeric(Output *output, bool is_negative, const char *text)
{
	int point = (int) strcspn(text, ".");
	int scale = text[point] == '.' ? (int) strlen(text) - point - 1 : 0;
	int first = point / DECIMALS_PER_DIGIT;
	int last = -1 - scale / DECIMALS_PER_DIGIT;

	while (first >= last && digit_of_weight(text, first) == 0)
		first--;
	while (first >= last && digit_of_weight(text, last) == 0)
		last++;

	int weight = first >= last ? first : 0;

	is_negative = is_negative && first >= last;
	if (scale <= MOST_SHORT_SCALE && weight <= MOST_SHORT_WEIGHT)
		put_integer(output, 0x8000 | is_negative << 13 | scale << 7 | (weight & 0x7F), 2);
	else
	{
		put_integer(output, is_negative << 14 | scale, 2);
		put_integer(output, weight, 2);
	}
	for (int i = first; i >= last; i--)
		put_integer(output, digit_of_weight(text, i), 2);
}

void
gpf_write_numeric(GpfDatum *datum, const char *text)
{
	Output output = {datum->bytes, sizeof(datum->bytes)};

	if (strcmp(text, "NaN") == 0)
		put_integer(&output, 0xC000, 2);
	else if (strcmp(text, "Infinity") == 0)
		put_integer(&output, 0xD000, 2);
	else
		put_finite_numeric(&output, text[0] == '-', text + (text[0] == '-'));
	datum->length = output.length;
}

uint32_t
gpf_write_tuple(char tuple[GPF_MOST_TUPLE_BYTES], const GpfDatum *values, uint32_t count)
{
	static const char visibility[18];
	Output output = {tuple, GPF_MOST_TUPLE_BYTES};
	unsigned flags = 0;

	for (uint32_t i = 0; i < count; i++)
		if (values[i].storage == GPF_STORED_NULL)
			flags |= HAS_NULL;
		else if (values[i].type.length < 0)
			flags |=
				HAS_VARLENA | (values[i].storage == GPF_STORED_TOASTED ? HAS_TOAST_POINTER : 0);
	put(&output, visibility, sizeof(visibility));
	put_integer(&output, count, 2);
	put_integer(&output, flags, 2);

	Output data_offset = output;

	put_integer(&output, 0, 1);
	put_integer(&data_offset, put_null_bitmap(&output, values, count), 1);
	for (uint32_t i = 0; i < count; i++)
		put_value(&output, &values[i], true);
	return output.length;
}
