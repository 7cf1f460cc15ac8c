/*
 * Parses Universal Binary JSON, which XGBoost writes by default.
 *
 * Every item takes at least a byte, so a count is believed only if that many bytes remain.
 */
#include "import/assembler.h"

typedef struct Parser
{
	GpfAssembler assembler;
	const char *start;
	const char *next;
	const char *end;
} Parser;

/* What may follow a container's opening bracket. */
typedef struct Layout
{
	char marker; /* of every item, which then has none of its own; or 0 */
	bool counted;
	uint32_t count;
} Layout;

static void read_value(Parser *parser, char marker);

static void
require_bytes(const Parser *parser, uint64_t count)
{
	if (count > (uint64_t) (parser->end - parser->next))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_TRUNCATED,
				 "the UBJSON is truncated: unexpected end after %td bytes",
				 parser->end - parser->start);
}

static const char *
take(Parser *parser, uint64_t count)
{
	require_bytes(parser, count);
	parser->next += count;
	return parser->next - count;
}

static bool
take_if(Parser *parser, char marker)
{
	require_bytes(parser, 1);
	if (*parser->next != marker)
		return false;
	parser->next++;
	return true;
}

__attribute__((noreturn)) static void
refuse_marker(const Parser *parser, char marker)
{
	gpf_fail(GPF_BAD_FILE,
			 GPF_HINT_DAMAGED " UBJSON is binary, so it must be passed as bytea, never as text.",
			 "invalid UBJSON at byte %td: unexpected marker 0x%02x", parser->next - parser->start,
			 (unsigned char) marker);
}

static GpfJson
read_number(Parser *parser, char marker)
{
	size_t width = gpf_marker_width(marker);

	if (width == 0)
		refuse_marker(parser, marker);
	return (GpfJson){
		.key = "a length", .type = GPF_NUMBER, .form = marker, .data = take(parser, width)};
}

static uint32_t
read_count(Parser *parser)
{
	GpfJson number = read_number(parser, *take(parser, 1));
	int64_t count = gpf_int(&number);

	if (count < 0)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "invalid UBJSON at byte %td: a negative length",
				 parser->next - parser->start);
	require_bytes(parser, (uint64_t) count);
	return (uint32_t) count;
}

static Layout
read_layout(Parser *parser)
{
	Layout layout = {0};

	if (take_if(parser, '$'))
	{
		layout.marker = *take(parser, 1);
		if (gpf_marker_width(layout.marker) == 0 && layout.marker != 'S')
			refuse_marker(parser, layout.marker);
	}
	layout.counted = take_if(parser, '#');
	if (layout.counted)
		layout.count = read_count(parser);
	else if (layout.marker != 0)
		refuse_marker(parser, *take(parser, 1));
	return layout;
}

/* NOLINTBEGIN(misc-no-recursion): the assembler fails beyond GPF_MAX_NESTING. */
static void
read_container(Parser *parser, GpfJsonType type)
{
	Layout layout = read_layout(parser);
	size_t width = gpf_marker_width(layout.marker);
	GpfJson value = {.type = type};

	if (type == GPF_ARRAY && width > 0)
	{
		value.form = layout.marker;
		value.count = layout.count;
		value.data = take(parser, (uint64_t) layout.count * width);
		gpf_assemble_value(&parser->assembler, value);
		return;
	}

	char closing = type == GPF_ARRAY ? ']' : '}';

	gpf_assemble_value(&parser->assembler, value);
	for (uint32_t i = 0; layout.counted ? i < layout.count : !take_if(parser, closing); i++)
	{
		if (type == GPF_OBJECT)
		{
			uint32_t length = read_count(parser);

			gpf_assemble_key(&parser->assembler, take(parser, length), length);
		}
		read_value(parser, *(layout.marker != 0 ? &layout.marker : take(parser, 1)));
	}
	gpf_assemble_close(&parser->assembler);
}

static void
read_value(Parser *parser, char marker)
{
	GpfJson value = {.type = GPF_NULL};

	switch (marker)
	{
		case '[':
		case '{':
			read_container(parser, marker == '[' ? GPF_ARRAY : GPF_OBJECT);
			return;
		case 'Z':
			break;
		case 'T':
		case 'F':
			value.type = GPF_BOOLEAN;
			value.count = marker == 'T';
			break;
		case 'C':
		case 'S':
			value.type = GPF_STRING;
			value.count = marker == 'S' ? read_count(parser) : 1;
			value.data = take(parser, value.count);
			break;
		default:
			value = read_number(parser, marker);
	}
	gpf_assemble_value(&parser->assembler, value);
}
/* NOLINTEND(misc-no-recursion) */

const GpfJson *
gpf_parse_ubjson(GpfArena *arena, const uint8_t *bytes, size_t size)
{
	Parser *parser = GPF_NEW(arena, Parser, 1);

	parser->assembler.arena = arena;
	parser->start = parser->next = (const char *) bytes;
	parser->end = parser->start + size;
	read_value(parser, *take(parser, 1));

	/* A shell may have added a newline. */
	while (parser->next < parser->end)
	{
		char extra = *take(parser, 1);

		if ((unsigned char) extra > ' ')
			refuse_marker(parser, extra);
	}
	return parser->assembler.pending;
}
