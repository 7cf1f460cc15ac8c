/*
 * The CPU engines give the right answer whichever way they take, so this checks that the usual
 * models get the quick one.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cpu/crown.h"
#include "random_forest.h"

typedef struct Tally
{
	uint32_t whole;
	uint32_t symmetric;
	uint32_t splits;
} Tally;

static Tally
tally_crowns(GpfForestRecipe recipe, GpfRowType type, uint32_t vector_bytes)
{
	GpfForest *forest = gpf_random_forest(&recipe, 1);
	GpfCrowns crowns = {0};
	Tally tally = {0};

	gpf_choose_crowns(&crowns, forest, type, vector_bytes);
	for (uint32_t t = 0; t < recipe.n_trees; t++)
	{
		tally.whole += crowns.of_tree[t].is_whole;
		tally.symmetric += crowns.of_tree[t].is_symmetric;
		tally.splits += crowns.of_tree[t].n_splits;
	}
	gpf_arena_free(&crowns.plan.arena);
	gpf_forest_free(forest);
	return tally;
}

static void
trees_on_categories_are_swept_whole(void **state)
{
	GpfForestRecipe recipe = {.n_features = 8,
							  .n_trees = 30,
							  .shape = GPF_COMPLETE,
							  .depth = 8,
							  .n_thresholds = 50,
							  .categorical = 1};

	for (uint32_t vector_bytes = 16; vector_bytes <= 64; vector_bytes *= 2)
		for (recipe.n_categories = 5; recipe.n_categories <= 50000; recipe.n_categories *= 100)
		{
			Tally tally = tally_crowns(recipe, GPF_FLOAT64, vector_bytes);

			assert_int_equal(tally.whole, recipe.n_trees);
			assert_int_equal(tally.symmetric, 0);
		}
}

static void
a_symmetric_tree_has_a_split_for_each_level(void **state)
{
	GpfForestRecipe recipe = {
		.n_features = 8, .n_trees = 12, .shape = GPF_SYMMETRIC, .categorical = 0.25};

	for (recipe.depth = 1; recipe.depth <= 12; recipe.depth++)
	{
		Tally tally = tally_crowns(recipe, GPF_FLOAT32, 32);

		assert_int_equal(tally.symmetric, recipe.n_trees);
		assert_int_equal(tally.splits, recipe.n_trees * recipe.depth);
	}
}

static void
splits_share_a_mask_only_if_they_are_the_same(void **state)
{
	GpfForestRecipe recipe = {.n_features = 2,
							  .n_trees = 20,
							  .shape = GPF_COMPLETE,
							  .depth = 5,
							  .categorical = 1,
							  .n_categories = 6};
	GpfForest *forest = gpf_random_forest(&recipe, 1);
	GpfMaskPlan plan = {0};
	uint32_t n_shared = 0;

	gpf_masks_begin(&plan, forest, GPF_FLOAT32, 32);

	const GpfNode **owners = GPF_NEW(&plan.arena, const GpfNode *,
									 (size_t) GPF_BUNDLE_SETS * forest->head.trees.n_nodes);

	for (uint32_t i = 0; i < forest->head.trees.n_nodes; i++)
	{
		const GpfNode *node = &forest->nodes[i];

		if (!(node->test & GPF_CATEGORICAL))
			continue;

		const GpfNode **owner = &owners[gpf_masks_add(&plan, node)];

		n_shared += *owner != NULL;
		*owner = *owner != NULL ? *owner : node;
		assert_int_equal((*owner)->test, node->test);
		for (uint32_t code = 0; code < recipe.n_categories; code++)
			assert_int_equal(gpf_goes_left(forest, *owner, code),
							 gpf_goes_left(forest, node, code));
	}
	assert_true(n_shared > 0);
	gpf_arena_free(&plan.arena);
	gpf_forest_free(forest);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(trees_on_categories_are_swept_whole),
		cmocka_unit_test(a_symmetric_tree_has_a_split_for_each_level),
		cmocka_unit_test(splits_share_a_mask_only_if_they_are_the_same),
	};

	return cmocka_run_group_tests_name("crowns", tests, NULL, NULL);
}
