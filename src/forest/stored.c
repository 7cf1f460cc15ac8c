/*
 * The stored encoding, which docs/storage.md lays out. One set of functions measures, writes and
 * reads it, so the three cannot drift apart. Stored forests outlive this code: a change to what is
 * transferred needs a new GPF_STORED_VERSION, and must go on reading the old ones.
 */
#include "forest/stored.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "forest/validate.h"
#include "model/derived.h"

/* Arrays are used where they lie, so memory must look exactly like the encoding. */
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "gpuforest needs a little-endian machine"
#endif
_Static_assert(sizeof(GpfTree) == 16 && sizeof(GpfNode) == 16 && sizeof(GpfLinearLeaf) == 24 &&
				   sizeof(GpfLinearTerm) == 16 && sizeof(GpfKeyPart) == 16,
			   "stored structures have no padding");
_Static_assert(sizeof(GpfTask) == 4 && sizeof(bool) == 1, "enums take four bytes, and flags one");

#define MAGIC "GPFOREST"
#define ALIGNMENT 8
#define NO_TEXT UINT32_MAX

/* The fewest bytes that encode one of each. They bound the counts before anything is allocated. */
#define LEAST_TEXT_BYTES 4
#define LEAST_FEATURE_BYTES 13
#define LEAST_DERIVED_BYTES 8

typedef enum Mode
{
	MEASURE,
	WRITE,
	READ
} Mode;

typedef struct Codec
{
	Mode mode;
	uint8_t *bytes;
	size_t size;
	size_t at;
	GpfArena *arena; /* for what is read */
} Codec;

typedef struct Preamble
{
	char magic[8];
	uint32_t version;
	uint32_t reserved;
	uint64_t head_size; /* this preamble included */
} Preamble;

#define FIELD(codec, field) transfer_field(codec, &(field), sizeof(field))
#define ARRAY(codec, array, count) ((array) = transfer_array(codec, array, count, sizeof(*(array))))
#define LIST(codec, list, count, least_bytes)                                                      \
	((list) = transfer_count(codec, list, &(count), sizeof(*(list)), least_bytes))

__attribute__((noreturn)) static void
fail_as_corrupt(const char *fault)
{
	gpf_fail(GPF_CORRUPT, "Load the model's file again, or restore it from a backup.",
			 "the stored forest is corrupt: %s", fault);
}

static void
need(const Codec *codec, uint64_t count, size_t size)
{
	if (codec->mode == READ && count > (codec->size - codec->at) / size)
		fail_as_corrupt("it is cut short");
}

/* Moves past count items, copying them out if writing. Returns where they are if reading. */
static void *
transfer(Codec *codec, const void *items, uint64_t count, size_t size)
{
	size_t start = codec->at;

	need(codec, count, size);
	codec->at += count * size;
	if (codec->mode == WRITE && items != NULL)
		memcpy(codec->bytes + start, items, count * size);
	return codec->mode == READ && count > 0 ? codec->bytes + start : NULL;
}

static void
transfer_field(Codec *codec, void *field, size_t size)
{
	const void *stored = transfer(codec, field, 1, size);

	if (stored != NULL)
		memcpy(field, stored, size);
}

static void
transfer_flag(Codec *codec, bool *flag)
{
	const uint8_t *stored = transfer(codec, flag, 1, 1);

	if (stored == NULL)
		return;
	if (*stored > 1)
		fail_as_corrupt("a flag is neither true nor false");
	*flag = *stored;
}

static void
align(Codec *codec)
{
	static const uint8_t zeros[ALIGNMENT];
	size_t count = (ALIGNMENT - codec->at % ALIGNMENT) % ALIGNMENT;
	const void *stored = transfer(codec, zeros, count, 1);

	if (stored != NULL && memcmp(stored, zeros, count) != 0)
		fail_as_corrupt("its padding is not zero");
}

static void *
transfer_array(Codec *codec, void *items, uint64_t count, size_t size)
{
	align(codec);

	void *stored = transfer(codec, items, count, size);

	return codec->mode == READ ? stored : items;
}

/* The length of a list whose items the caller transfers one by one. Reading makes room for them. */
static void *
transfer_count(Codec *codec, void *items, uint32_t *count, size_t size, size_t least_bytes)
{
	FIELD(codec, *count);
	need(codec, *count, least_bytes);
	return codec->mode == READ && *count > 0 ? gpf_alloc(codec->arena, *count, size) : items;
}

static void
transfer_text(Codec *codec, const char **text)
{
	uint32_t length = *text != NULL ? (uint32_t) strlen(*text) : NO_TEXT;

	FIELD(codec, length);
	if (length == NO_TEXT)
		return;

	const char *stored = transfer(codec, *text, (uint64_t) length + 1, 1);

	if (stored == NULL)
		return;
	if (strnlen(stored, (size_t) length + 1) != length)
		fail_as_corrupt("a name is not as long as declared");
	*text = stored;
}

static void
transfer_texts(Codec *codec, const char ***texts, uint32_t *count)
{
	LIST(codec, *texts, *count, LEAST_TEXT_BYTES);
	for (uint32_t i = 0; i < *count; i++)
		transfer_text(codec, &(*texts)[i]);
}

static void
transfer_features(Codec *codec, GpfHead *head)
{
	LIST(codec, head->inputs.features, head->inputs.n_features, LEAST_FEATURE_BYTES);
	for (uint32_t i = 0; i < head->inputs.n_features; i++)
	{
		GpfFeature *feature = &head->inputs.features[i];

		transfer_text(codec, &feature->name);
		FIELD(codec, feature->kind);
		transfer_flag(codec, &feature->numeric_names);
		transfer_texts(codec, &feature->categories, &feature->n_categories);
	}
	transfer_flag(codec, &head->inputs.float32_input);
	FIELD(codec, head->inputs.missing_value);
	transfer_flag(codec, &head->inputs.unknown_is_missing);
	FIELD(codec, head->inputs.array_categories);
	FIELD(codec, head->inputs.n_columns);
}

static void
transfer_table(Codec *codec, GpfTable *table)
{
	FIELD(codec, table->n_parts);
	FIELD(codec, table->n_keys);
	FIELD(codec, table->n_columns);
	ARRAY(codec, table->parts, table->n_parts);
	ARRAY(codec, table->keys, table->n_keys);
	ARRAY(codec, table->values, ((uint64_t) table->n_keys + 1) * table->n_columns);
}

static void
transfer_derived(Codec *codec, GpfHead *head)
{
	GpfDerived derived = head->inputs.derived != NULL ? *head->inputs.derived : (GpfDerived){0};

	LIST(codec, derived.lookups, derived.n_lookups, LEAST_DERIVED_BYTES);
	for (uint32_t i = 0; i < derived.n_lookups; i++)
	{
		GpfLookup *lookup = &derived.lookups[i];

		FIELD(codec, lookup->feature);
		FIELD(codec, lookup->n_values);
		ARRAY(codec, lookup->values, lookup->n_values);
	}
	LIST(codec, derived.tables, derived.n_tables, LEAST_DERIVED_BYTES);
	for (uint32_t i = 0; i < derived.n_tables; i++)
		transfer_table(codec, &derived.tables[i]);

	if (codec->mode == READ && (derived.n_lookups > 0 || derived.n_tables > 0))
	{
		head->inputs.derived = GPF_NEW(codec->arena, GpfDerived, 1);
		*head->inputs.derived = derived;
	}
}

static void
transfer_link(Codec *codec, GpfHead *head)
{
	FIELD(codec, head->outputs.task);
	FIELD(codec, head->outputs.n_sums);
	FIELD(codec, head->outputs.scale);
	ARRAY(codec, head->outputs.divisors, head->outputs.n_sums);
	ARRAY(codec, head->outputs.base, head->outputs.n_sums);
	transfer_flag(codec, &head->outputs.undivided_margin);
	FIELD(codec, head->outputs.link);
	FIELD(codec, head->outputs.link_scale);
	FIELD(codec, head->outputs.output_scale);
	FIELD(codec, head->outputs.output_shift);
	FIELD(codec, head->outputs.class_threshold);
	transfer_texts(codec, &head->outputs.class_labels, &head->outputs.n_classes);
}

static void
transfer_head(Codec *codec, GpfHead *head)
{
	transfer_text(codec, &head->library);
	transfer_features(codec, head);
	transfer_derived(codec, head);
	transfer_link(codec, head);
	FIELD(codec, head->trees.leaf_kind);
	transfer_flag(codec, &head->trees.has_covers);
	transfer_flag(codec, &head->trees.has_gains);
	FIELD(codec, head->trees.n_trees);
	FIELD(codec, head->trees.n_nodes);
	FIELD(codec, head->trees.depth);
	FIELD(codec, head->trees.steps_per_row);
	align(codec);
}

static void
transfer_trees(Codec *codec, GpfForest *forest)
{
	const GpfHead *head = &forest->head;

	FIELD(codec, forest->n_category_words);
	FIELD(codec, forest->n_leaf_values);
	FIELD(codec, forest->n_linear_leaves);
	FIELD(codec, forest->n_linear_terms);
	ARRAY(codec, forest->trees, head->trees.n_trees);
	ARRAY(codec, forest->nodes, head->trees.n_nodes);
	ARRAY(codec, forest->ids, head->trees.n_nodes);
	ARRAY(codec, forest->covers, head->trees.has_covers ? head->trees.n_nodes : 0);
	ARRAY(codec, forest->gains, head->trees.has_gains ? head->trees.n_nodes : 0);
	ARRAY(codec, forest->category_words, forest->n_category_words);
	ARRAY(codec, forest->leaf_values, forest->n_leaf_values);
	ARRAY(codec, forest->linear_leaves, forest->n_linear_leaves);
	ARRAY(codec, forest->linear_terms, forest->n_linear_terms);
}

/* Measures or writes everything, and notes the sizes. Neither can fail. */
static void
encode(Mode mode, const GpfForest *forest, GpfStored *stored)
{
	Codec codec = {.mode = mode, .bytes = stored->bytes};
	Preamble preamble = {.version = GPF_STORED_VERSION, .head_size = stored->head_size};
	GpfForest copy = *forest;

	/* NaN has many spellings. */
	if (isnan(copy.head.inputs.missing_value))
		copy.head.inputs.missing_value = NAN;

	memcpy(preamble.magic, MAGIC, sizeof(preamble.magic));
	FIELD(&codec, preamble);
	transfer_head(&codec, &copy.head);
	stored->head_size = codec.at;
	transfer_trees(&codec, &copy);
	stored->size = codec.at;
}

bool
gpf_encode_forest(const GpfForest *forest, GpfStored *stored, GpfError *error)
{
	*stored = (GpfStored){0};
	encode(MEASURE, forest, stored);
	stored->bytes = malloc(stored->size);
	if (stored->bytes == NULL)
	{
		gpf_set_no_memory(error);
		return false;
	}
	encode(WRITE, forest, stored);
	return true;
}

typedef struct Decoding
{
	const uint8_t *bytes;
	size_t size;
	GpfHead *head;
	GpfForest *forest; /* NULL if only the head is wanted */
} Decoding;

static size_t
read_head_size(const Decoding *decoding)
{
	Preamble preamble;

	if (decoding->size < sizeof(preamble))
		fail_as_corrupt("it is cut short");
	memcpy(&preamble, decoding->bytes, sizeof(preamble));
	if (memcmp(preamble.magic, MAGIC, sizeof(preamble.magic)) != 0 || preamble.version == 0)
		fail_as_corrupt("it does not begin as a forest does");
	if (preamble.version > GPF_STORED_VERSION)
		gpf_fail(GPF_UNSUPPORTED,
				 "Upgrade gpuforest on this server, or load the model's file again here.",
				 "the model was stored by a newer gpuforest, in format %u; this one reads up to "
				 "format %d",
				 preamble.version, GPF_STORED_VERSION);
	if (preamble.reserved != 0 || preamble.head_size < sizeof(preamble))
		fail_as_corrupt("it does not begin as a forest does");
	if (preamble.head_size > decoding->size)
		fail_as_corrupt("it is cut short");
	return preamble.head_size;
}

static void
check_decoded(const Codec *codec, const char *fault)
{
	if (fault != NULL)
		fail_as_corrupt(fault);
	if (codec->at != codec->size)
		fail_as_corrupt("it is longer than its contents");
}

static void
decode(void *argument)
{
	const Decoding *decoding = argument;
	GpfHead *head = decoding->head;
	GpfForest *forest = decoding->forest;
	Codec codec = {
		.mode = READ,
		.size = read_head_size(decoding),
		.at = sizeof(Preamble),
		.arena = &head->arena,
	};

	codec.bytes = forest != NULL
					  ? forest->stored
					  : memcpy(gpf_alloc(&head->arena, codec.size, 1), decoding->bytes, codec.size);
	transfer_head(&codec, head);
	check_decoded(&codec, gpf_head_fault(head));
	gpf_index_inputs(&head->inputs, &head->arena);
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
