/*
 * The stored encoding and the validation behind it.
 */
#include <stdlib.h>
#include <string.h>

#include "forest/stored.h"
#include "forest/validate.h"
#include "importing.h"
#include "model/derived.h"
#include "random_forest.h"

/* Between them these use every part of the encoding. */
static const char *const seeds[] = {"catboost-ctr.json",   "lightgbm-categories.txt",
									"lightgbm-linear.txt", "plain-forest.json",
									"plain-gap.json",	   "xgboost-vectors.json"};

#define N_SEEDS (sizeof(seeds) / sizeof(*seeds))

static GpfError error;

static GpfForest *
load(const char *seed)
{
	return (GpfForest *) gpf_test_load(gpf_test_seed(seed), NULL);
}

static GpfStored
encode(const GpfForest *forest)
{
	GpfStored stored;

	assert_true(gpf_encode_forest(forest, &stored, &error));
	return stored;
}

static GpfForest *
decode_copy(const uint8_t *bytes, size_t size)
{
	return gpf_decode_forest(memcpy(malloc(size + (size == 0)), bytes, size), size, &error);
}

static void
assert_round_trip(const GpfForest *forest)
{
	GpfStored stored = encode(forest);
	GpfHead *head = gpf_decode_head(stored.bytes, stored.head_size, &error);
	GpfForest *decoded = gpf_decode_forest(stored.bytes, stored.size, &error);

	assert_non_null(head);
	assert_non_null(decoded);
	gpf_test_same_forest(forest, decoded);
	assert_true(gpf_forest_bytes(decoded) > stored.size);

	/* The head alone must be as whole, and must not depend on the bytes. */
	GpfForest joined = *forest;

	gpf_forest_free(decoded);
	joined.head = *head;
	gpf_test_same_forest(forest, &joined);
	gpf_head_free(head);
}

static void
forests_come_back_as_they_were(void **state)
{
	for (size_t i = 0; i < N_SEEDS; i++)
		assert_round_trip(load(seeds[i]));
	for (size_t i = 0; i < gpf_n_forest_recipes; i++)
	{
		GpfForest *forest = gpf_random_forest(&gpf_forest_recipes[i], i);

		assert_round_trip(forest);
		gpf_forest_free(forest);
	}
}

/* Spelled out, not encoded. If this fails, forests that users have stored will too. */
static void
version_one_keeps_its_layout(void **state)
{
#define ONE "\0\0\0\0\0\0\xf0\x3f"
#define ZERO "\0\0\0\0\0\0\0\0"
	/* clang-format off */
	static const char bytes[] =
		"GPFOREST" "\1\0\0\0" "\0\0\0\0" "\xc0\0\0\0\0\0\0\0"
		"\1\0\0\0" "L\0"										/* library */
		"\1\0\0\0" "\1\0\0\0" "x\0" "\2\0\0\0" "\0"				/* a feature with named categories */
		"\1\0\0\0" "\1\0\0\0" "z\0"
		"\1" "\0\0\0\0\0\0\xf8\x7f" "\0" "\0\0\0\0" "\1\0\0\0"	/* float32, ..., one column */
		ZERO													/* no lookups or tables */
		"\0\0\0\0" "\1\0\0\0" ONE "\0\0\0\0\0\0\0" ONE ONE		/* task, sums, scale, divisor, base */
		"\0" "\5\0\0\0" ONE ONE ZERO ZERO "\0\0\0\0"			/* the link is 2^m; no labels */
		"\0\0\0\0" "\0" "\0" "\1\0\0\0" "\3\0\0\0" "\1\0\0\0" ONE "\0\0\0\0\0"
		ZERO ZERO												/* no sets or leaf arrays */
		"\0\0\0\0" "\3\0\0\0" "\0\0\0\0" "\1\0\0\0"				/* the tree */
		ZERO "\1\0\0\0" "\1\0\0\0" ZERO ZERO ONE ZERO			/* x <= 0 or missing ? 0 : 1 */
		"\7\0\0\0" "\6\0\0\0" "\5\0\0\0" "\0\0\0\0";			/* ids */
	/* clang-format on */

	GpfForest *forest = decode_copy((const uint8_t *) bytes, sizeof(bytes) - 1);

	if (forest == NULL)
	{
		fail_msg("%s", error.message);
		return;
	}

	GpfStored stored = encode(forest);

	assert_string_equal(forest->head.inputs.features[0].name, "x");
	assert_int_equal(gpf_category_code(forest->head.inputs.features, "z", 1), 0);
	assert_true(OUTPUTS(forest, NAN)[0] == 2 && OUTPUTS(forest, 1)[0] == 4);
	assert_int_equal(stored.size, sizeof(bytes) - 1);
	assert_memory_equal(stored.bytes, bytes, stored.size);
	free(stored.bytes);
	gpf_forest_free(forest);
}

static void
a_newer_version_is_not_called_corrupt(void **state)
{
	GpfStored stored = encode(load(seeds[0]));

	stored.bytes[8] = GPF_STORED_VERSION + 1;
	assert_null(gpf_decode_forest(stored.bytes, stored.size, &error));
	assert_int_equal(error.code, GPF_UNSUPPORTED);
	assert_non_null(strstr(error.message, "newer"));
}

static void
every_cut_is_noticed(void **state)
{
	for (size_t i = 0; i < N_SEEDS; i++)
	{
		GpfStored stored = encode(load(seeds[i]));

		for (size_t size = 0; size < stored.size; size++)
		{
			assert_null(decode_copy(stored.bytes, size));
			assert_int_equal(error.code, GPF_CORRUPT);
			if (size < stored.head_size)
				assert_null(gpf_decode_head(stored.bytes, size, &error));
		}
		free(stored.bytes);
	}
}

/* A changed number can be another valid forest. It must then be safe to score. */
static void
any_changed_bit_is_refused_or_harmless(void **state)
{
	for (size_t i = 0; i < N_SEEDS; i++)
	{
		GpfStored stored = encode(load(seeds[i]));
		size_t n_refused = 0;

		for (size_t bit = 0; bit < 8 * stored.size; bit++)
		{
			stored.bytes[bit / 8] ^= 1 << bit % 8;

			GpfForest *forest = decode_copy(stored.bytes, stored.size);

			if (forest != NULL)
				assert_non_null(OUTPUTS(forest, 1, 2, NAN, 40));
			n_refused += forest == NULL;
			gpf_forest_free(forest);
			stored.bytes[bit / 8] ^= 1 << bit % 8;
		}
		assert_true(n_refused > stored.size);
		free(stored.bytes);
	}
}

static void
assert_fault(const GpfForest *forest, const char *words)
{
	const char *fault = gpf_head_fault(&forest->head);

	fault = fault != NULL ? fault : gpf_trees_fault(forest);
	if (fault == NULL || strstr(fault, words) == NULL)
		fail_msg("expected a fault about \"%s\", not: %s", words, fault != NULL ? fault : "none");
}

/* Sets one field of `forest`, expects a fault, and puts the field back. */
#define SPOIL(field, value, words)                                                                 \
	do                                                                                             \
	{                                                                                              \
		__typeof__(forest->field) kept = forest->field;                                            \
                                                                                                   \
		forest->field = (value);                                                                   \
		assert_fault(forest, words);                                                               \
		forest->field = kept;                                                                      \
	} while (0)

static void
a_gap_must_be_a_range_of_numbers(void **state)
{
	GpfForest *forest = load("plain-gap.json");

	assert_true(forest->head.inputs.features[0].rules & GPF_HAS_GAP);
	SPOIL(head.inputs.features[0].gap.least, 31, "rule");
	SPOIL(head.inputs.features[0].gap.most, NAN, "rule");
	SPOIL(head.inputs.features[0].kind, GPF_HASHED, "rule");
}

static void
a_head_must_be_consistent(void **state)
{
	GpfForest *forest = load("catboost-ctr.json");

	SPOIL(head.inputs.features[1].name, "\xc0\xaf", "UTF-8");
	SPOIL(head.inputs.features[1].name, "\xed\xa0\x80", "UTF-8");
	SPOIL(head.inputs.features[1].name, "\xf4\x90\x80\x80", "UTF-8");
	SPOIL(head.outputs.class_labels[0], "caf\xe9", "UTF-8");
	SPOIL(head.inputs.features[1].name, NULL, "only some");
	SPOIL(head.inputs.n_columns, 99, "derived columns");
	SPOIL(head.inputs.derived->lookups[0].feature, 3, "exact values");
	SPOIL(head.inputs.derived->lookups[0].values[0], INFINITY, "exact values");
	SPOIL(head.inputs.derived->tables[0].parts[0].feature, 3, "statistics");
	SPOIL(head.outputs.link, GPF_LINK_MEAN_VARIANCE, "link");
	SPOIL(head.outputs.link, GPF_LINK_PROBIT + 1, "link");
	SPOIL(head.outputs.task, GPF_MULTICLASS, "number of classes");
	SPOIL(head.outputs.link_scale, -1, "reversed");
	SPOIL(head.outputs.divisors[0], 0, "divisor");
	SPOIL(head.outputs.base[0], -INFINITY, "base score");
	SPOIL(head.outputs.class_threshold, NAN, "threshold");
	SPOIL(head.trees.steps_per_row, NAN, "cost");
}

static void
trees_must_be_as_engines_assume(void **state)
{
	GpfForest *forest = load("catboost-ctr.json");

	SPOIL(nodes[0].left, 2, "breadth-first");
	SPOIL(nodes[2].left, 3, "breadth-first");
	SPOIL(nodes[0].test, forest->head.inputs.n_columns << GPF_FLAG_BITS, "column");
	SPOIL(nodes[1].test, GPF_ABOVE_MINUS_ONE, "flag");
	SPOIL(nodes[1].threshold, NAN, "threshold");
	SPOIL(nodes[0].set, 1, "set of categories");
	SPOIL(category_words[0], 2, "as many as declared");
	SPOIL(nodes[3].value, INFINITY, "leaf");
	SPOIL(nodes[3].test, 1, "leaf");
	SPOIL(trees[0].n_nodes, 5, "outside");
	SPOIL(trees[1].root, 0, "out of place");
	SPOIL(trees[0].depth, 1, "depth");
	SPOIL(trees[0].sum, 1, "output");
	SPOIL(head.trees.depth, 3, "depth");
	SPOIL(covers[4], -1, "cover");

	forest = load("xgboost-vectors.json");
	SPOIL(nodes[forest->head.trees.n_nodes - 1].leaf, forest->n_leaf_values - 1, "out of place");
	SPOIL(leaf_values[1], NAN, "leaf");

	forest = load("lightgbm-linear.txt");
	SPOIL(linear_leaves[0].first_term, 1, "linear leaf");
	SPOIL(linear_terms[0].column, forest->head.inputs.n_columns, "linear term");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(forests_come_back_as_they_were),
		IMPORT_TEST(version_one_keeps_its_layout),
		IMPORT_TEST(a_newer_version_is_not_called_corrupt),
		IMPORT_TEST(every_cut_is_noticed),
		IMPORT_TEST(any_changed_bit_is_refused_or_harmless),
		IMPORT_TEST(a_head_must_be_consistent),
		IMPORT_TEST(a_gap_must_be_a_range_of_numbers),
		IMPORT_TEST(trees_must_be_as_engines_assume),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
