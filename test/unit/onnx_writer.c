/*
 * Encodes the text that onnx_writer.h describes.
 */
#include "onnx_writer.h"

#include <stdlib.h>
#include <string.h>

#include "importing.h"

#define ROOM 8192

typedef struct Message
{
	char bytes[ROOM];
	size_t length;
} Message;

static void
put(Message *message, const void *bytes, size_t length)
{
	assert_true(message->length + length <= ROOM);
	memcpy(message->bytes + message->length, bytes, length);
	message->length += length;
}

static void
put_varint(Message *message, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		put(message, &(uint8_t){value | 0x80}, 1);
	put(message, &(uint8_t){value}, 1);
}

static void
put_integer(Message *message, int field, int64_t value)
{
	put_varint(message, field << 3);
	put_varint(message, value);
}

static void
put_span(Message *message, int field, GpfSpan span)
{
	put_varint(message, field << 3 | 2);
	put_varint(message, span.length);
	put(message, span.start, span.length);
}

static void
put_message(Message *message, int field, const Message *inner)
{
	put_span(message, field, (GpfSpan){inner->bytes, inner->length});
}

static void
put_each(Message *message, int field, GpfSpan items)
{
	while (items.length > 0)
		put_span(message, field, gpf_take_item(&items, ','));
}

static Message
pack(char letter, GpfSpan items)
{
	Message packed = {0};

	while (items.length > 0)
	{
		double value = strtod(gpf_take_item(&items, ',').start, NULL);

		if (letter == 'i')
			put_varint(&packed, (int64_t) value);
		else if (letter == 'f')
			put(&packed, &(float){value}, sizeof(float));
		else
			put(&packed, &value, sizeof(value));
	}
	return packed;
}

static void
put_tensor(Message *message, int field, GpfSpan name, char letter, GpfSpan items)
{
	Message tensor = {0};
	Message packed = pack(letter, items);

	put_span(&tensor, 8, name);
	put_integer(&tensor, 2, letter == 'i' ? 7 : letter == 'f' ? 1 : 11);
	put_message(&tensor, letter == 'i' ? 7 : 9, &packed);
	put_message(message, field, &tensor);
}

/* Integers go one by one and floats packed, since files have both. */
static void
put_attribute(Message *node, GpfSpan text)
{
	Message attribute = {0};
	GpfSpan name = gpf_take_until(&text, '=');
	char letter = *gpf_take_until(&text, ':').start;

	put_span(&attribute, 1, name);
	if (letter == 's')
		put_each(&attribute, 9, text);
	if (letter == 'd')
		put_tensor(&attribute, 5, name, letter, text);
	if (letter == 'f')
	{
		Message packed = pack(letter, text);

		put_message(&attribute, 7, &packed);
	}
	while (letter == 'i' && text.length > 0)
		put_integer(&attribute, 8, strtoll(gpf_take_item(&text, ',').start, NULL, 10));
	put_message(node, 5, &attribute);
}

static void
put_node(Message *graph, GpfSpan op_type, GpfSpan rest)
{
	Message node = {0};
	GpfSpan outputs;

	put_span(&node, 4, op_type);
	if (gpf_span_starts(op_type, "Tree") || gpf_span_is(op_type, "ZipMap") ||
		gpf_span_contains(op_type, "Encoder") || gpf_span_is(op_type, "Scaler") ||
		gpf_span_is(op_type, "Imputer") || gpf_span_is(op_type, "ArrayFeatureExtractor"))
		put_span(&node, 7, (GpfSpan){"ai.onnx.ml", strlen("ai.onnx.ml")});
	put_each(&node, 1, gpf_take_item(&rest, ' '));
	outputs = gpf_take_item(&rest, ' ');
	put_each(&node, 2, outputs);
	put_span(&node, 3, outputs);
	while (rest.length > 0)
		put_attribute(&node, gpf_take_item(&rest, ' '));
	put_message(graph, 1, &node);
}

static int
type_number(GpfSpan name)
{
	if (gpf_span_is(name, "string"))
		return 8;
	if (gpf_span_is(name, "int64"))
		return 7;
	return gpf_span_is(name, "double") ? 11 : 1;
}

static void
put_value(Message *graph, int field, GpfSpan rest)
{
	Message value = {0};
	Message type = {0};
	Message tensor = {0};
	Message shape = {0};
	Message dimension = {0};

	put_span(&value, 1, gpf_take_item(&rest, ' '));
	put_integer(&tensor, 1, type_number(gpf_take_item(&rest, ' ')));
	put_message(&shape, 1, &dimension);
	put_integer(&dimension, 1, rest.length > 0 ? strtoll(rest.start, NULL, 10) : 0);
	put_message(&shape, 1, &dimension);
	put_message(&tensor, 2, &shape);
	put_message(&type, 1, &tensor);
	put_message(&value, 2, &type);
	put_message(graph, field, &value);
}

GpfSpan
gpf_test_onnx(const char *text)
{
	GpfSpan rest = {text, strlen(text)};
	Message model = {0};
	Message graph = {0};

	put_integer(&model, 1, 8);
	for (GpfSpan line; (line = gpf_take_line(&rest)).length > 0;)
	{
		GpfSpan word = gpf_take_item(&line, ' ');

		if (gpf_span_is(word, "from"))
			put_span(&model, 2, line);
		else if (gpf_span_is(word, "input") || gpf_span_is(word, "output"))
			put_value(&graph, gpf_span_is(word, "input") ? 11 : 12, line);
		else if (gpf_span_is(word, "constant"))
		{
			GpfSpan name = gpf_take_until(&line, '=');

			put_tensor(&graph, 5, name, *line.start, gpf_span_tail(line, 2));
		}
		else
			put_node(&graph, word, line);
	}
	put_message(&model, 7, &graph);
	return (GpfSpan){memcpy(gpf_test_buffer(model.length), model.bytes, model.length),
					 model.length};
}
