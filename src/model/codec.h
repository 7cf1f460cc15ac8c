/*
 * The pieces of the stored encoding. Each function measures, writes or reads its piece, as the
 * codec's mode says, so the three cannot drift apart. Only reading can fail, with gpf_fail().
 */
#ifndef GPF_CODEC_H
#define GPF_CODEC_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef enum GpfCodecMode
{
	GPF_MEASURE,
	GPF_WRITE,
	GPF_READ
} GpfCodecMode;

typedef struct GpfCodec
{
	GpfCodecMode mode;
	uint32_t version;
	uint8_t *bytes;
	size_t size;
	size_t at;
	GpfArena *arena; /* for what is read */
} GpfCodec;

#define GPF_FIELD(codec, field) gpf_transfer_field(codec, &(field), sizeof(field))
#define GPF_ARRAY_OF(codec, array, count)                                                          \
	((array) = gpf_transfer_array(codec, array, count, sizeof(*(array))))
#define GPF_LIST(codec, list, count, least_bytes)                                                  \
	((list) = gpf_transfer_count(codec, list, &(count), sizeof(*(list)), least_bytes))

void gpf_transfer_field(GpfCodec *codec, void *field, size_t size);
void gpf_transfer_flag(GpfCodec *codec, bool *flag);

/* Zeros, up to the next multiple of eight bytes. */
void gpf_transfer_padding(GpfCodec *codec);

/* Returns the array. One that is read stays where it lies in the bytes. */
void *gpf_transfer_array(GpfCodec *codec, void *items, uint64_t count, size_t size);

/*
 * The length of a list whose items the caller transfers one by one. Reading makes room for them,
 * once it has seen that the bytes left could hold that many of at least `least_bytes` each.
 */
void *gpf_transfer_count(GpfCodec *codec, void *items, uint32_t *count, size_t size,
						 size_t least_bytes);

/* The text may be NULL. */
void gpf_transfer_text(GpfCodec *codec, const char **text);
void gpf_transfer_texts(GpfCodec *codec, const char ***texts, uint32_t *count);

void gpf_fail_as_corrupt(const char *fault) __attribute__((noreturn));

#endif
