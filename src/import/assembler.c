/*
 * Puts a document together, and reads the arrays that were left in the input.
 */
#include "import/assembler.h"

#include <string.h>

size_t
gpf_marker_width(char marker)
{
	switch (marker)
	{
		case 'i':
		case 'U':
			return 1;
		case 'I':
			return 2;
		case 'l':
		case 'd':
			return 4;
		case 'L':
		case 'D':
			return 8;
		default:
			return 0;
	}
}

/* Counts the items of an array of checked text, and returns what follows its closing bracket. */
static const char *
measure_text_array(const char *text, uint32_t *count)
{
	bool empty = true;
	uint32_t commas = 0;

	for (int depth = 1;; text++)
	{
		if (*text == ']' && --depth == 0)
			break;
		depth += *text == '[';
		commas += *text == ',' && depth == 1;
		empty &= *text <= ' ';
	}
	*count = empty ? 0 : commas + 1;
	return text + 1;
}

/* The parser has been over this text, so a delimiter is sure to follow the item. */
static const char *
read_text_item(const char *text, GpfJson *item)
{
	while (*text <= ' ' || *text == ',')
		text++;
	if (*text == '[')
	{
		item->type = GPF_ARRAY;
		item->data = text + 1;
		return measure_text_array(text + 1, &item->count);
	}

	const char *end = text;

	while (gpf_is_number_character(*end))
		end++;
	if (*text == 'n')
		item->type = GPF_NULL;
	else if (*text == 't' || *text == 'f')
	{
		item->type = GPF_BOOLEAN;
		item->count = *text == 't';
	}
	else
	{
		item->data = text;
		item->count = (uint32_t) (end - text);
	}
	return end;
}

GpfJson
gpf_next_item(const GpfJson *array, const char **cursor)
{
	GpfJson item = {.key = array->key, .type = GPF_NUMBER, .form = array->form, .data = *cursor};

	if (array->form == GPF_HELD_AS_ITEMS)
	{
		memcpy(&item, *cursor, sizeof(item));
		*cursor += sizeof(item);
	}
	else if (array->form == GPF_HELD_AS_TEXT)
		*cursor = read_text_item(*cursor, &item);
	else
		*cursor += gpf_marker_width(array->form);
	return item;
}

static void
push(GpfAssembler *assembler, GpfJson value)
{
	if (++assembler->n_values > GPF_MAX_VALUES)
		gpf_fail(GPF_TOO_LARGE, "Use a smaller model.", "the file has more than %d values",
				 GPF_MAX_VALUES);
	if (assembler->n_values % 4096 == 0)
		gpf_check_cancel();
	assembler->pending = gpf_grow(assembler->arena, assembler->pending, &assembler->capacity,
								  assembler->n_pending + 1, sizeof(GpfJson));
	assembler->pending[assembler->n_pending++] = value;
}

/* A string or an object has turned up, so the arrays around it cannot stay as text. */
static void
unpack_open_arrays(GpfAssembler *assembler)
{
	int level = assembler->depth;

	while (level > 0 && assembler->open[level - 1].value.form == GPF_HELD_AS_TEXT)
		level--;
	for (; level < assembler->depth; level++)
	{
		GpfOpenContainer *open = &assembler->open[level];
		const char *cursor = open->value.data;

		open->first = assembler->n_pending;
		for (uint32_t i = 0; i < open->value.count; i++)
			push(assembler, gpf_next_item(&open->value, &cursor));
		open->value.form = GPF_HELD_AS_ITEMS;
	}
}

static const char *
current_key(const GpfAssembler *assembler)
{
	if (assembler->depth == 0)
		return "the top level";

	const GpfJson *parent = &assembler->open[assembler->depth - 1].value;

	return parent->type == GPF_OBJECT ? assembler->key : parent->key;
}

static void
open_container(GpfAssembler *assembler, GpfJson value)
{
	if (assembler->depth == GPF_MAX_NESTING)
		gpf_fail(GPF_TOO_LARGE, GPF_HINT_DAMAGED, "the file is nested more than %d levels deep",
				 GPF_MAX_NESTING);
	assembler->open[assembler->depth++] = (GpfOpenContainer){value, assembler->n_pending};
}

void
gpf_assemble_key(GpfAssembler *assembler, const char *text, size_t length)
{
	assembler->key = gpf_copy_text(assembler->arena, text, length);
}

void
gpf_assemble_value(GpfAssembler *assembler, GpfJson value)
{
	value.key = current_key(assembler);
	if (value.type == GPF_STRING || value.type == GPF_OBJECT)
		unpack_open_arrays(assembler);
	if (value.type == GPF_STRING)
		value.data = gpf_copy_text(assembler->arena, value.data, value.count);

	if (value.type == GPF_OBJECT || (value.type == GPF_ARRAY && gpf_marker_width(value.form) == 0))
		open_container(assembler, value);
	else
		push(assembler, value);
}

void
gpf_assemble_close(GpfAssembler *assembler)
{
	const GpfOpenContainer *open = &assembler->open[--assembler->depth];
	GpfJson value = open->value;

	if (value.form == GPF_HELD_AS_ITEMS)
	{
		value.count = (uint32_t) (assembler->n_pending - open->first);
		value.data = NULL;
		if (value.count > 0)
			value.data = memcpy(GPF_NEW(assembler->arena, GpfJson, value.count),
								assembler->pending + open->first, value.count * sizeof(GpfJson));
		assembler->n_pending = open->first;
	}
	if (!gpf_assemble_in_place(assembler))
		push(assembler, value);
}
