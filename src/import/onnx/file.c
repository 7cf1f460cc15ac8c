/*
 * Decodes the few messages of onnx.proto that a tree ensemble uses.
 */
#include "import/onnx/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/reader.h"

#define ITEMS_BETWEEN_POLLS 65536
#define AS_TENSOR "_as_tensor"

/* Field numbers. */
#define MODEL_PRODUCER 2
#define MODEL_GRAPH 7
#define MODEL_OPSET 8
#define MODEL_METADATA 14
#define OPSET_DOMAIN 1
#define OPSET_VERSION 2
#define ENTRY_KEY 1
#define ENTRY_VALUE 2
#define GRAPH_NODE 1
#define GRAPH_NAME 2
#define GRAPH_INITIALIZER 5
#define GRAPH_INPUT 11
#define GRAPH_OUTPUT 12
#define NODE_INPUT 1
#define NODE_OUTPUT 2
#define NODE_NAME 3
#define NODE_OP_TYPE 4
#define NODE_ATTRIBUTE 5
#define NODE_DOMAIN 7
#define ATTRIBUTE_NAME 1
#define ATTRIBUTE_FLOAT 2
#define ATTRIBUTE_INT 3
#define ATTRIBUTE_STRING 4
#define ATTRIBUTE_TENSOR 5
#define ATTRIBUTE_FLOATS 7
#define ATTRIBUTE_INTS 8
#define ATTRIBUTE_STRINGS 9
#define TENSOR_TYPE 2
#define TENSOR_FLOATS 4
#define TENSOR_INT32S 5
#define TENSOR_STRINGS 6
#define TENSOR_INT64S 7
#define TENSOR_NAME 8
#define TENSOR_RAW 9
#define TENSOR_DOUBLES 10
#define TENSOR_LOCATION 14
#define VALUE_NAME 1
#define VALUE_TYPE 2
#define TYPE_TENSOR 1
#define TENSOR_TYPE_ELEMENT 1
#define TENSOR_TYPE_SHAPE 2
#define SHAPE_DIMENSION 1
#define DIMENSION_VALUE 1

static void
check_status(GpfWireStatus status)
{
	if (status == GPF_WIRE_CUT)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_TRUNCATED, "the ONNX file is truncated");
	if (status != GPF_WIRE_OK)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the ONNX file is not valid Protocol Buffers");
}

static bool
next_field(GpfSpan *message, GpfWireField *field)
{
	if (message->length == 0)
		return false;
	check_status(gpf_wire_field(message, field));
	return true;
}

/* A field that does not repeat. It has no start if it is absent. */
static GpfSpan
find_field(GpfSpan message, uint32_t number)
{
	GpfWireField field;

	while (next_field(&message, &field))
		if (field.number == number)
			return field.bytes;
	return (GpfSpan){0};
}

static int64_t
find_integer(GpfSpan message, uint32_t number)
{
	GpfSpan bytes = find_field(message, number);
	int64_t value = 0;

	if (bytes.length > 0)
		check_status(gpf_wire_varint(&bytes, &value));
	return value;
}

static const char *
find_text(GpfArena *arena, GpfSpan message, uint32_t number)
{
	GpfSpan bytes = find_field(message, number);

	return gpf_copy_text(arena, bytes.start, bytes.length);
}

static size_t
item_size(GpfOnnxType type)
{
	switch (type)
	{
		case GPF_ONNX_UINT8:
		case GPF_ONNX_BOOL:
			return 1;
		case GPF_ONNX_FLOAT:
		case GPF_ONNX_INT32:
			return 4;
		case GPF_ONNX_INT64:
		case GPF_ONNX_DOUBLE:
			return 8;
		default:
			gpf_fail(GPF_UNSUPPORTED, "Convert the model with float or double tensors.",
					 "ONNX tensors of data type %d are not supported", (int) type);
	}
}

/* Takes a number of fixed size off the front of `bytes`, into the list's next place. */
static void
take_fixed(GpfSpan *bytes, GpfOnnxList *list)
{
	size_t size = item_size(list->type);
	union
	{
		uint8_t byte;
		int32_t narrow;
		int64_t wide;
		float single;
		double real;
	} item = {.wide = 0};

	if (bytes->length < size)
		check_status(GPF_WIRE_MALFORMED);
	memcpy(&item, bytes->start, size);
	*bytes = (GpfSpan){bytes->start + size, bytes->length - size};
	if (gpf_onnx_is_real(list->type))
		list->reals[list->count] = size == sizeof(float) ? item.single : item.real;
	else
		list->integers[list->count] = size == sizeof(int32_t) ? item.narrow : item.wide;
}

static void
append_numbers(GpfArena *arena, GpfOnnxList *list, size_t *room, GpfSpan bytes, bool is_raw)
{
	for (; bytes.length > 0; list->count++)
	{
		if (list->count % ITEMS_BETWEEN_POLLS == 0)
			gpf_check_cancel();
		if (gpf_onnx_is_real(list->type))
			list->reals = gpf_grow(arena, list->reals, room, list->count + 1, sizeof(double));
		else
			list->integers =
				gpf_grow(arena, list->integers, room, list->count + 1, sizeof(int64_t));

		if (is_raw || gpf_onnx_is_real(list->type))
			take_fixed(&bytes, list);
		else
			check_status(gpf_wire_varint(&bytes, &list->integers[list->count]));
	}
}

/* Every occurrence of a field. Numbers may be packed or not. */
static GpfOnnxList
collect(GpfArena *arena, GpfSpan message, uint32_t number, GpfOnnxType type)
{
	GpfOnnxList list = {.type = type};
	GpfWireField field;
	size_t room = 0;

	while (next_field(&message, &field))
	{
		if (field.number != number)
			continue;
		if (type != GPF_ONNX_STRING)
		{
			append_numbers(arena, &list, &room, field.bytes, false);
			continue;
		}
		list.strings = gpf_grow(arena, list.strings, &room, list.count + 1, sizeof(GpfSpan));
		list.strings[list.count++] = field.bytes;
	}
	return list;
}

GpfSpan
gpf_onnx_tensor_name(GpfSpan tensor)
{
	return find_field(tensor, TENSOR_NAME);
}

GpfOnnxList
gpf_onnx_tensor(GpfArena *arena, GpfSpan tensor)
{
	GpfOnnxList list = {.type = (GpfOnnxType) find_integer(tensor, TENSOR_TYPE)};
	GpfSpan raw = find_field(tensor, TENSOR_RAW);
	size_t room = 0;

	if (find_integer(tensor, TENSOR_LOCATION) != 0)
		gpf_fail(GPF_UNSUPPORTED, "Save the model as one file, with save_as_external_data=False.",
				 "the ONNX model keeps external data in another file");
	if (list.type == GPF_ONNX_STRING)
		return collect(arena, tensor, TENSOR_STRINGS, list.type);

	bool is_wide = item_size(list.type) == 8;

	if (raw.length > 0)
	{
		append_numbers(arena, &list, &room, raw, true);
		return list;
	}
	if (gpf_onnx_is_real(list.type))
		return collect(arena, tensor, is_wide ? TENSOR_DOUBLES : TENSOR_FLOATS, list.type);
	return collect(arena, tensor, is_wide ? TENSOR_INT64S : TENSOR_INT32S, list.type);
}

static GpfOnnxList
decode_attribute(GpfArena *arena, GpfSpan attribute)
{
	GpfSpan rest = attribute;
	GpfWireField field;

	while (next_field(&rest, &field))
	{
		if (field.number == ATTRIBUTE_TENSOR)
			return gpf_onnx_tensor(arena, field.bytes);
		if (field.number == ATTRIBUTE_FLOAT || field.number == ATTRIBUTE_FLOATS)
			return collect(arena, attribute, field.number, GPF_ONNX_FLOAT);
		if (field.number == ATTRIBUTE_INT || field.number == ATTRIBUTE_INTS)
			return collect(arena, attribute, field.number, GPF_ONNX_INT64);
		if (field.number == ATTRIBUTE_STRING || field.number == ATTRIBUTE_STRINGS)
			return collect(arena, attribute, field.number, GPF_ONNX_STRING);
	}
	return (GpfOnnxList){0};
}

static GpfSpan
attribute_name(GpfSpan attribute)
{
	GpfSpan name = find_field(attribute, ATTRIBUTE_NAME);
	size_t suffix = strlen(AS_TENSOR);

	if (name.length > suffix && memcmp(name.start + name.length - suffix, AS_TENSOR, suffix) == 0)
		name.length -= suffix;
	return name;
}

GpfOnnxList
gpf_onnx_attribute(GpfArena *arena, const GpfOnnxNode *node, const char *name)
{
	GpfOnnxList list = {0};

	for (size_t i = 0; i < node->attributes.count && list.count == 0; i++)
		if (gpf_span_is(attribute_name(node->attributes.strings[i]), name))
			list = decode_attribute(arena, node->attributes.strings[i]);
	return list;
}

int64_t
gpf_onnx_setting(GpfArena *arena, const GpfOnnxNode *node, const char *name, int64_t otherwise)
{
	GpfOnnxList list = gpf_onnx_attribute(arena, node, name);
	int64_t value = list.count > 0 ? gpf_onnx_integer(&list, 0) : otherwise;

	gpf_release(arena, list.integers);
	return value;
}

void
gpf_onnx_check_attributes(const GpfOnnxNode *node, const char *const *known)
{
	for (size_t i = 0; i < node->attributes.count; i++)
	{
		GpfSpan name = attribute_name(node->attributes.strings[i]);
		const char *const *candidate = known;

		while (*candidate != NULL && !gpf_span_is(name, *candidate))
			candidate++;
		if (*candidate == NULL)
			gpf_fail(GPF_UNSUPPORTED, "Convert the model for an older opset, or upgrade gpuforest.",
					 "the attribute \"%.*s\" of the ONNX operator %s is not supported",
					 GPF_QUOTE(name), node->op_type);
	}
}

int64_t
gpf_onnx_integer(const GpfOnnxList *list, size_t index)
{
	if (list->integers == NULL)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "an ONNX attribute or tensor holds the wrong type of item");
	return list->integers[index];
}

double
gpf_onnx_number(const GpfOnnxList *list, size_t index)
{
	return list->reals != NULL ? list->reals[index] : (double) gpf_onnx_integer(list, index);
}

const char **
gpf_onnx_names(GpfArena *arena, const GpfOnnxList *list)
{
	const char **names = GPF_NEW(arena, const char *, list->count);

	for (size_t i = 0; i < list->count; i++)
	{
		char number[24];
		GpfSpan name = {number, 0};

		if (list->strings != NULL)
			name = list->strings[i];
		else
			name.length = snprintf(number, sizeof(number), "%" PRId64, gpf_onnx_integer(list, i));
		names[i] = gpf_copy_text(arena, name.start, name.length);
	}
	return names;
}

/* Most of these lists are short, and there can be many of them. */
static GpfOnnxList
collect_messages(GpfArena *arena, GpfSpan message, uint32_t number)
{
	GpfOnnxList list = collect(arena, message, number, GPF_ONNX_STRING);

	if (list.count > 0)
		list.strings = gpf_resize(arena, list.strings, list.count, sizeof(GpfSpan));
	return list;
}

static GpfOnnxNode
decode_node(GpfArena *arena, GpfSpan message)
{
	GpfOnnxNode node = {
		.op_type = find_text(arena, message, NODE_OP_TYPE),
		.domain = find_text(arena, message, NODE_DOMAIN),
		.name = find_text(arena, message, NODE_NAME),
		.inputs = collect_messages(arena, message, NODE_INPUT),
		.outputs = collect_messages(arena, message, NODE_OUTPUT),
		.attributes = collect_messages(arena, message, NODE_ATTRIBUTE),
	};

	gpf_check_cancel();
	if (node.op_type[0] == '\0' || node.outputs.count == 0)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "an ONNX node has no operator or no output");
	if (strcmp(node.domain, "ai.onnx") == 0)
		node.domain = "";
	return node;
}

static GpfOnnxInput
decode_input(GpfArena *arena, GpfSpan message)
{
	GpfSpan tensor = find_field(find_field(message, VALUE_TYPE), TYPE_TENSOR);
	GpfOnnxList shape =
		collect_messages(arena, find_field(tensor, TENSOR_TYPE_SHAPE), SHAPE_DIMENSION);

	return (GpfOnnxInput){
		.name = find_field(message, VALUE_NAME),
		.type = (GpfOnnxType) find_integer(tensor, TENSOR_TYPE_ELEMENT),
		.width = shape.count == 2 ? find_integer(shape.strings[1], DIMENSION_VALUE) : 0,
	};
}

static int64_t
find_ml_version(GpfArena *arena, GpfSpan file)
{
	GpfOnnxList opsets = collect_messages(arena, file, MODEL_OPSET);

	for (size_t i = 0; i < opsets.count; i++)
		if (gpf_span_is(find_field(opsets.strings[i], OPSET_DOMAIN), GPF_ONNX_ML))
			return find_integer(opsets.strings[i], OPSET_VERSION);
	return 0;
}

GpfOnnxGraph
gpf_onnx_graph(GpfArena *arena, GpfSpan file)
{
	/* This goes through the whole file, so it notices a cut anywhere. */
	GpfOnnxGraph graph = {.metadata = collect_messages(arena, file, MODEL_METADATA)};
	GpfSpan message = find_field(file, MODEL_GRAPH);

	if (message.start == NULL)
		check_status(GPF_WIRE_CUT);

	GpfOnnxList nodes = collect_messages(arena, message, GRAPH_NODE);
	GpfOnnxList inputs = collect_messages(arena, message, GRAPH_INPUT);

	graph.producer = find_text(arena, file, MODEL_PRODUCER);
	graph.ml_version = find_ml_version(arena, file);
	graph.name = find_text(arena, message, GRAPH_NAME);
	graph.initializers = collect_messages(arena, message, GRAPH_INITIALIZER);
	graph.outputs = collect_messages(arena, message, GRAPH_OUTPUT);
	for (size_t i = 0; i < graph.outputs.count; i++)
		graph.outputs.strings[i] = find_field(graph.outputs.strings[i], VALUE_NAME);

	graph.nodes = GPF_NEW(arena, GpfOnnxNode, nodes.count);
	for (; graph.n_nodes < nodes.count; graph.n_nodes++)
		graph.nodes[graph.n_nodes] = decode_node(arena, nodes.strings[graph.n_nodes]);
	graph.inputs = GPF_NEW(arena, GpfOnnxInput, inputs.count);
	for (; graph.n_inputs < inputs.count; graph.n_inputs++)
		graph.inputs[graph.n_inputs] = decode_input(arena, inputs.strings[graph.n_inputs]);
	return graph;
}

const char *
gpf_onnx_metadata(GpfArena *arena, const GpfOnnxGraph *graph, const char *key)
{
	for (size_t i = 0; i < graph->metadata.count; i++)
		if (gpf_span_is(find_field(graph->metadata.strings[i], ENTRY_KEY), key))
			return find_text(arena, graph->metadata.strings[i], ENTRY_VALUE);
	return "";
}
