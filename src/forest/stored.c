/*
 * The stored encoding, which docs/storage.md lays out. One set of functions measures, writes and
 * reads it, so the three cannot drift apart. Stored forests outlive this code: a change to what is
 * transferred needs a new GPF_STORED_VERSION, and must go on reading the old ones.
 */
#include "forest/stored.h"

#include <stdlib.h>
#include <string.h>

#include "forest/validate.h"

/* Arrays are used where they lie, so memory must look exactly like the encoding. */
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "gpuforest needs a little-endian machine"
#endif
_Static_assert(sizeof(GpfTree) == 16 && sizeof(GpfNode) == 16 && sizeof(GpfLinearLeaf) == 24 &&
				   sizeof(GpfLinearTerm) == 16,
			   "stored structures have no padding");

#define MAGIC "GPFOREST"

typedef struct Preamble
{
	char magic[8];
	uint32_t version;
	uint32_t reserved;
	uint64_t head_size; /* this preamble included */
} Preamble;

static void
transfer_trees(GpfCodec *codec, GpfForest *forest)
{
	const GpfHead *head = &forest->head;

	GPF_FIELD(codec, forest->n_category_words);
	GPF_FIELD(codec, forest->n_leaf_values);
	GPF_FIELD(codec, forest->n_linear_leaves);
	GPF_FIELD(codec, forest->n_linear_terms);
	GPF_ARRAY_OF(codec, forest->trees, head->trees.n_trees);
	GPF_ARRAY_OF(codec, forest->nodes, head->trees.n_nodes);
	GPF_ARRAY_OF(codec, forest->ids, head->trees.n_nodes);
	GPF_ARRAY_OF(codec, forest->covers, head->trees.has_covers ? head->trees.n_nodes : 0);
	GPF_ARRAY_OF(codec, forest->gains, head->trees.has_gains ? head->trees.n_nodes : 0);
	GPF_ARRAY_OF(codec, forest->category_words, forest->n_category_words);
	GPF_ARRAY_OF(codec, forest->leaf_values, forest->n_leaf_values);
	GPF_ARRAY_OF(codec, forest->linear_leaves, forest->n_linear_leaves);
	GPF_ARRAY_OF(codec, forest->linear_terms, forest->n_linear_terms);
}

/* Measures or writes everything, and notes the sizes. Neither can fail. */
static void
encode(GpfCodecMode mode, const GpfForest *forest, GpfStored *stored)
{
	GpfCodec codec = {
		.mode = mode, .version = gpf_head_version(&forest->head), .bytes = stored->bytes};
	Preamble preamble = {.version = codec.version, .head_size = stored->head_size};
	GpfForest copy = *forest;

	memcpy(preamble.magic, MAGIC, sizeof(preamble.magic));
	GPF_FIELD(&codec, preamble);
	gpf_transfer_head(&codec, &copy.head);
	stored->head_size = codec.at;
	transfer_trees(&codec, &copy);
	stored->size = codec.at;
}

bool
gpf_encode_forest(const GpfForest *forest, GpfStored *stored, GpfError *error)
{
	*stored = (GpfStored){0};
	encode(GPF_MEASURE, forest, stored);
	stored->bytes = malloc(stored->size);
	if (stored->bytes == NULL)
	{
		gpf_set_no_memory(error);
		return false;
	}
	encode(GPF_WRITE, forest, stored);
	return true;
}

typedef struct Decoding
{
	const uint8_t *bytes;
	size_t size;
	GpfHead *head;
	GpfForest *forest; /* NULL if only the head is wanted */
} Decoding;

static Preamble
read_preamble(const Decoding *decoding)
{
	Preamble preamble;

	if (decoding->size < sizeof(preamble))
		gpf_fail_as_corrupt("it is cut short");
	memcpy(&preamble, decoding->bytes, sizeof(preamble));
	if (memcmp(preamble.magic, MAGIC, sizeof(preamble.magic)) != 0 || preamble.version == 0)
		gpf_fail_as_corrupt("it does not begin as a forest does");
	if (preamble.version > GPF_STORED_VERSION)
		gpf_fail(GPF_UNSUPPORTED,
				 "Upgrade gpuforest on this server, or load the model's file again here.",
				 "the model was stored by a newer gpuforest, in format %u; this one reads up to "
				 "format %d",
				 preamble.version, GPF_STORED_VERSION);
	if (preamble.reserved != 0 || preamble.head_size < sizeof(preamble))
		gpf_fail_as_corrupt("it does not begin as a forest does");
	if (preamble.head_size > decoding->size)
		gpf_fail_as_corrupt("it is cut short");
	return preamble;
}

static void
check_decoded(const GpfCodec *codec, const char *fault)
{
	if (fault != NULL)
		gpf_fail_as_corrupt(fault);
	if (codec->at != codec->size)
		gpf_fail_as_corrupt("it is longer than its contents");
}

static void
decode(void *argument)
{
	const Decoding *decoding = argument;
	GpfHead *head = decoding->head;
	GpfForest *forest = decoding->forest;
	Preamble preamble = read_preamble(decoding);
	GpfCodec codec = {
		.mode = GPF_READ,
		.version = preamble.version,
		.size = preamble.head_size,
		.at = sizeof(Preamble),
		.arena = &head->arena,
	};

	codec.bytes = forest != NULL
					  ? forest->stored
					  : memcpy(gpf_alloc(&head->arena, codec.size, 1), decoding->bytes, codec.size);
	gpf_transfer_head(&codec, head);
	check_decoded(&codec, gpf_head_fault(head));
	if (gpf_head_version(head) != codec.version)
		gpf_fail_as_corrupt("it is not in the version that its contents call for");
	gpf_index_head(head);
	if (forest == NULL)
		return;

	codec.size = decoding->size;
	transfer_trees(&codec, forest);
	check_decoded(&codec, gpf_trees_fault(forest));
}

GpfHead *
gpf_decode_head(const uint8_t *bytes, size_t size, GpfError *error)
{
	Decoding decoding = {.bytes = bytes, .size = size, .head = calloc(1, sizeof(GpfHead))};

	if (decoding.head == NULL)
		gpf_set_no_memory(error);
	else if (gpf_try(decode, &decoding, error))
		return decoding.head;
	gpf_head_free(decoding.head);
	return NULL;
}

GpfForest *
gpf_decode_forest(uint8_t *bytes, size_t size, GpfError *error)
{
	GpfForest *forest = calloc(1, sizeof(GpfForest));

	if (forest == NULL)
	{
		free(bytes);
		gpf_set_no_memory(error);
		return NULL;
	}

	Decoding decoding = {.bytes = bytes, .size = size, .head = &forest->head, .forest = forest};

	forest->stored = bytes;
	forest->stored_size = size;
	if (gpf_try(decode, &decoding, error))
		return forest;
	gpf_forest_free(forest);
	return NULL;
}
