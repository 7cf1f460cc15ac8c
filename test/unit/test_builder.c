/*
 * The builder: how it restates splits, what it works out, and what it refuses.
 */
#include <float.h>
#include <string.h>

#include "forest/builder.h"
#include "importing.h"
#include "near.h"

/* A forest of copies of one tree, over two features. */
typedef struct Plan
{
	const GpfSourceNode *nodes; /* if NULL, each split has a leaf and the next split */
	int64_t n_nodes;
	int64_t root;
	int64_t sum;
	int n_trees;
	size_t file_size;
} Plan;

#define LEAF(number, ...)                                                                          \
	{                                                                                              \
		.is_leaf = true, .value = (number), __VA_ARGS__                                            \
	}
#define SPLIT(yes, no, ...)                                                                        \
	{                                                                                              \
		.if_true = (yes), .if_false = (no), __VA_ARGS__                                            \
	}
#define PLAN(list, ...)                                                                            \
	((Plan){.nodes = (list), .n_nodes = sizeof(list) / sizeof(*(list)), .n_trees = 1, __VA_ARGS__})

static void
read_node(void *argument, int64_t index, GpfSourceNode *node)
{
	const Plan *plan = argument;

	if (plan->nodes != NULL)
	{
		*node = plan->nodes[index];
		node->id = (int32_t) index;
		return;
	}
	node->is_leaf = index % 2 == 1 || index == plan->n_nodes - 1;
	node->if_true = index + 1;
	node->if_false = index + 2;
}

static void
fill(GpfBuilder *builder, void *argument)
{
	Plan *plan = argument;

	if (plan->file_size > 0)
		gpf_builder_set_file_size(builder, plan->file_size);
	gpf_builder_begin(builder, 2, 1, GPF_SCALAR_LEAVES);
	for (int i = 0; i < plan->n_trees; i++)
		gpf_builder_add_tree(builder, plan->sum, plan->n_nodes, plan->root, read_node, plan);
}

static GpfForest *
build(Plan plan)
{
	GpfError error;
	GpfForest *forest = gpf_build(fill, &plan, &error);

	if (forest == NULL)
		fail_msg("%s", error.message);
	return forest;
}

static void
assert_refused(Plan plan, GpfErrorCode code, const char *words)
{
	GpfError error;

	assert_null(gpf_build(fill, &plan, &error));
	assert_int_equal(error.code, code);
	assert_non_null(strstr(error.message, words));
}

static bool
holds(GpfComparison comparison, double x, double threshold)
{
	const bool results[] = {
		[GPF_LESS_EQUAL] = x <= threshold,
		[GPF_LESS] = (x < threshold),
		[GPF_GREATER_EQUAL] = x >= threshold,
		[GPF_GREATER] = (x > threshold),
	};

	return results[comparison];
}

static void
every_comparison_keeps_its_meaning(void **state)
{
	const double values[] = {-INFINITY,
							 -DBL_MAX,
							 -1,
							 -DBL_TRUE_MIN,
							 -0.0,
							 0,
							 DBL_TRUE_MIN,
							 1 - DBL_EPSILON / 2,
							 1,
							 1 + DBL_EPSILON,
							 DBL_MAX,
							 INFINITY,
							 NAN};
	const size_t count = sizeof(values) / sizeof(*values);

	for (size_t i = 0; i < count * 8; i++)
	{
		GpfSourceNode nodes[] = {
			SPLIT(1, 2, .comparison = i % 4, .missing_is_true = i & 4, .threshold = values[i / 8]),
			LEAF(1),
			LEAF(0),
		};
		GpfForest *forest = build(PLAN(nodes));

		for (size_t j = 0; j < count; j++)
		{
			double x = values[j];

			assert_int_equal(OUTPUTS(forest, x)[0],
							 isnan(x) ? nodes->missing_is_true
									  : holds(nodes->comparison, x, nodes->threshold));
		}
		gpf_forest_free(forest);
	}
}

static void
sets_hold_just_their_members(void **state)
{
	const uint32_t members[] = {64, 0, 31};
	const GpfSourceNode nodes[] = {
		SPLIT(1, 2, .comparison = GPF_MEMBER, .flags = GPF_ABOVE_MINUS_ONE),
		LEAF(9),
		SPLIT(4, 3, .comparison = GPF_MEMBER, .members = members, .n_members = 3),
		LEAF(0),
		LEAF(1),
	};
	GpfForest *forest = build(PLAN(nodes));

	for (int code = -2; code < 100; code++)
		assert_int_equal(OUTPUTS(forest, code + 0.5)[0], code == 0 || code == 31 || code == 64);
	gpf_forest_free(forest);
}

static void
only_what_the_root_reaches_is_kept_breadth_first(void **state)
{
	GpfSourceNode nodes[] = {
		LEAF(0, .cover = 1),
		SPLIT(99, 99),
		SPLIT(5, 0, .cover = NAN, .gain = 2),
		LEAF(0, .cover = 6),
		SPLIT(2, 3, .cover = NAN, .gain = 1e300),
		LEAF(0, .cover = 1),
	};
	GpfForest *forest = build(PLAN(nodes, .root = 4));

	assert_int_equal(forest->head.trees.n_nodes, 5);
	assert_int_equal(forest->head.trees.depth, 2);
	assert_memory_equal(forest->ids, ((int32_t[]){4, 2, 3, 5, 0}), 5 * sizeof(int32_t));
	assert_true(forest->covers[0] == 8 && forest->covers[1] == 2);
	assert_true(forest->gains[0] == FLT_MAX && forest->gains[1] == 2);
	assert_near(forest->head.trees.steps_per_row, 1.25);
	gpf_forest_free(forest);

	nodes[0].cover = -1;
	nodes[2].gain = NAN;
	forest = build(PLAN(nodes, .root = 4));
	assert_false(forest->head.trees.has_covers || forest->head.trees.has_gains);
	assert_true(forest->covers == NULL && forest->gains == NULL);
	assert_near(forest->head.trees.steps_per_row, 5.0 / 3);
	gpf_forest_free(forest);
}

static void
what_is_no_tree_is_refused(void **state)
{
	const GpfSourceNode cycle[] = {SPLIT(1, 0), LEAF(0)};
	const GpfSourceNode shared[] = {SPLIT(1, 1), LEAF(0)};
	const GpfSourceNode stray[] = {SPLIT(1, 2), LEAF(0)};
	const GpfSourceNode wide[] = {SPLIT(1, 2, .column = 2), LEAF(0), LEAF(0)};
	const GpfSourceNode leaves[] = {LEAF(NAN), LEAF(-INFINITY), LEAF(0)};

	assert_refused(PLAN(cycle), GPF_BAD_FILE, "node 0 twice");
	assert_refused(PLAN(shared), GPF_BAD_FILE, "node 1 twice");
	assert_refused(PLAN(stray), GPF_BAD_FILE, "node 2, which it lacks");
	assert_refused(PLAN(stray, .root = -1), GPF_BAD_FILE, "node -1");
	assert_refused(PLAN(wide), GPF_BAD_FILE, "feature 2");
	assert_refused(PLAN(leaves), GPF_UNSUPPORTED, "NaN");
	assert_refused(PLAN(leaves, .root = 1), GPF_UNSUPPORTED, "infinite");
	assert_refused(PLAN(leaves, .root = 2, .sum = 1), GPF_BAD_FILE, "output 1");
	assert_refused((Plan){.n_trees = 0}, GPF_UNSUPPORTED, "no trees");
}

static void
the_limits_are_exact(void **state)
{
	GpfForest *deep = build((Plan){.n_nodes = 2 * GPF_MAX_DEPTH + 1, .n_trees = 1});
	GpfForest *many = build((Plan){.n_nodes = 1, .n_trees = GPF_MAX_TREES});

	assert_int_equal(deep->head.trees.depth, GPF_MAX_DEPTH);
	assert_int_equal(many->head.trees.n_trees, GPF_MAX_TREES);
	gpf_forest_free(deep);
	gpf_forest_free(many);
	assert_refused((Plan){.n_nodes = 2 * GPF_MAX_DEPTH + 3, .n_trees = 1}, GPF_TOO_LARGE, "depth");
	assert_refused((Plan){.n_nodes = 1, .n_trees = GPF_MAX_TREES + 1}, GPF_TOO_LARGE, "trees");
	assert_refused((Plan){.n_nodes = GPF_MAX_NODES + 1, .n_trees = 1}, GPF_TOO_LARGE, "nodes");
}

static void
a_small_file_cannot_ask_for_huge_sets(void **state)
{
	uint32_t member = 1 << 24;
	const GpfSourceNode nodes[] = {
		SPLIT(1, 2, .comparison = GPF_MEMBER, .members = &member, .n_members = 1),
		LEAF(1),
		LEAF(0),
	};
	Plan plan = PLAN(nodes, .file_size = 1000);

	gpf_forest_free(build(plan));
	plan.n_trees = 20;
	assert_refused(plan, GPF_TOO_LARGE, "sets of categories");
	plan.n_trees = 1;
	member = UINT32_MAX;
	assert_refused(plan, GPF_TOO_LARGE, "sets of categories");
}

static bool
is_third_poll(void)
{
	static int polls;

	return ++polls == 3;
}

static void
building_can_be_cancelled(void **state)
{
	gpf_cancel_hook = is_third_poll;
	assert_refused((Plan){.n_nodes = 101, .n_trees = 1000}, GPF_CANCELLED, "cancelled");
	gpf_cancel_hook = NULL;
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IMPORT_TEST(every_comparison_keeps_its_meaning),
		IMPORT_TEST(sets_hold_just_their_members),
		IMPORT_TEST(only_what_the_root_reaches_is_kept_breadth_first),
		IMPORT_TEST(what_is_no_tree_is_refused),
		IMPORT_TEST(the_limits_are_exact),
		IMPORT_TEST(a_small_file_cannot_ask_for_huge_sets),
		IMPORT_TEST(building_can_be_cancelled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
