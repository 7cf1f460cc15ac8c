/*
 * Measures, writes and reads the pieces of the stored encoding.
 */
#include "model/codec.h"

#include <string.h>

#include "base/error.h"

#define ALIGNMENT 8
#define NO_TEXT UINT32_MAX
#define LEAST_TEXT_BYTES 4

void
gpf_fail_as_corrupt(const char *fault)
{
	gpf_fail(GPF_CORRUPT, "Load the model's file again, or restore it from a backup.",
			 "the stored forest is corrupt: %s", fault);
}

static void
need(const GpfCodec *codec, uint64_t count, size_t size)
{
	if (codec->mode == GPF_READ && count > (codec->size - codec->at) / size)
		gpf_fail_as_corrupt("it is cut short");
}

/* Moves past count items, copying them out if writing. Returns where they are if reading. */
static void *
transfer(GpfCodec *codec, const void *items, uint64_t count, size_t size)
{
	size_t start = codec->at;

	need(codec, count, size);
	codec->at += count * size;
	if (codec->mode == GPF_WRITE && items != NULL)
		memcpy(codec->bytes + start, items, count * size);
	return codec->mode == GPF_READ && count > 0 ? codec->bytes + start : NULL;
}

void
gpf_transfer_field(GpfCodec *codec, void *field, size_t size)
{
	const void *stored = transfer(codec, field, 1, size);

	if (stored != NULL)
		memcpy(field, stored, size);
}

void
gpf_transfer_flag(GpfCodec *codec, bool *flag)
{
	const uint8_t *stored = transfer(codec, flag, 1, 1);

	if (stored == NULL)
		return;
	if (*stored > 1)
		gpf_fail_as_corrupt("a flag is neither true nor false");
	*flag = *stored;
}

void
gpf_transfer_padding(GpfCodec *codec)
{
	static const uint8_t zeros[ALIGNMENT];
	size_t count = (ALIGNMENT - codec->at % ALIGNMENT) % ALIGNMENT;
	const void *stored = transfer(codec, zeros, count, 1);

	if (stored != NULL && memcmp(stored, zeros, count) != 0)
		gpf_fail_as_corrupt("its padding is not zero");
}

void *
gpf_transfer_array(GpfCodec *codec, void *items, uint64_t count, size_t size)
{
	gpf_transfer_padding(codec);

	void *stored = transfer(codec, items, count, size);

	return codec->mode == GPF_READ ? stored : items;
}

void *
gpf_transfer_count(GpfCodec *codec, void *items, uint32_t *count, size_t size, size_t least_bytes)
{
	GPF_FIELD(codec, *count);
	need(codec, *count, least_bytes);
	return codec->mode == GPF_READ && *count > 0 ? gpf_alloc(codec->arena, *count, size) : items;
}

void
gpf_transfer_text(GpfCodec *codec, const char **text)
{
	uint32_t length = *text != NULL ? (uint32_t) strlen(*text) : NO_TEXT;

	GPF_FIELD(codec, length);
	if (length == NO_TEXT)
		return;

	const char *stored = transfer(codec, *text, (uint64_t) length + 1, 1);

	if (stored == NULL)
		return;
	if (strnlen(stored, (size_t) length + 1) != length)
		gpf_fail_as_corrupt("a name is not as long as declared");
	*text = stored;
}

void
gpf_transfer_texts(GpfCodec *codec, const char ***texts, uint32_t *count)
{
	GPF_LIST(codec, *texts, *count, LEAST_TEXT_BYTES);
	for (uint32_t i = 0; i < *count; i++)
		gpf_transfer_text(codec, &(*texts)[i]);
}
