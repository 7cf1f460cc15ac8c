/*
 * Seeded random forests, and rows chosen to catch an engine out.
 */
#include "random_forest.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "forest/builder.h"
#include "random_numbers.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MOST_MEMBERS 24
#define MOST_TERMS 4

/* clang-format off */
const GpfForestRecipe gpf_forest_recipes[] = {
	{"boosted", .n_features = 32, .n_trees = 50, .shape = GPF_COMPLETE, .depth = 8, .n_leaves = 210,
	 .n_thresholds = 200, .covers = true},
	{"leafwise", .n_features = 32, .n_trees = 33, .depth = 24, .n_leaves = 255, .n_thresholds = 250,
	 .covers = true},
	{"deep and full", .n_features = 12, .n_trees = 5, .depth = 15, .n_leaves = 6000, .covers = true},
	{"symmetric", .n_features = 10, .n_trees = 47, .shape = GPF_SYMMETRIC, .depth = 6,
	 .n_thresholds = 30, .covers = true},
	{"one tree", .n_features = 5, .n_trees = 1, .shape = GPF_COMPLETE, .depth = 10, .covers = true},
	{"stumps", .n_features = 3, .n_trees = 130, .depth = 1, .covers = true},
	{"single leaves", .n_features = 1, .n_trees = 17, .covers = true},
	{"varied sizes", .n_features = 7, .n_trees = 65, .depth = 12, .n_leaves = 100,
	 .varied_sizes = true, .covers = true, .zero_covers = 0.2},
	{"depth 60", .n_features = 80, .n_trees = 19, .shape = GPF_LOPSIDED, .depth = 60,
	 .n_leaves = 90, .covers = true},
	{"depth 700", .n_features = 900, .n_trees = 2, .shape = GPF_LOPSIDED, .depth = 700,
	 .n_leaves = 720},
	{"2,000 features", .n_features = 2000, .n_trees = 40, .depth = 9, .n_leaves = 200,
	 .covers = true},
	{"7 classes", .n_features = 20, .n_trees = 7 * 19, .n_sums = 7, .depth = 6, .n_leaves = 40,
	 .n_thresholds = 60, .covers = true},
	{"100 classes", .n_features = 9, .n_trees = 300, .n_sums = 100, .depth = 4, .covers = true},
	{"sums without trees", .n_features = 6, .n_trees = 90, .n_sums = 8, .random_sums = true,
	 .depth = 5, .varied_sizes = true, .covers = true},
	{"vector leaves", .n_features = 8, .n_trees = 35, .n_sums = 3, .leaf_kind = GPF_VECTOR_LEAVES,
	 .depth = 11, .n_leaves = 120, .varied_sizes = true, .covers = true, .zero_covers = 0.1},
	{"vector leaves, 100 classes", .n_features = 8, .n_trees = 18, .n_sums = 100,
	 .leaf_kind = GPF_VECTOR_LEAVES, .depth = 5, .covers = true},
	{"linear leaves", .n_features = 14, .n_trees = 41, .n_sums = 2, .leaf_kind = GPF_LINEAR_LEAVES,
	 .depth = 10, .n_leaves = 31, .varied_sizes = true, .categorical = 0.2},
	{"categorical", .n_features = 12, .n_trees = 37, .depth = 12, .n_leaves = 150,
	 .categorical = 0.5, .covers = true},
	{"few categories", .n_features = 6, .n_trees = 20, .shape = GPF_COMPLETE, .depth = 7,
	 .n_thresholds = 20, .categorical = 0.4, .n_categories = 8, .covers = true},
	{"many categories", .n_features = 4, .n_trees = 15, .depth = 7, .n_leaves = 30,
	 .categorical = 1, .n_categories = 70000, .covers = true},
	{"zero as missing", .n_features = 6, .n_trees = 31, .depth = 9, .n_leaves = 80,
	 .odd_thresholds = 0.2, .zero_is_missing = 0.6, .covers = true},
	{"odd thresholds", .n_features = 4, .n_trees = 48, .depth = 5, .odd_thresholds = 0.8,
	 .covers = true},
	{"65,536 thresholds and more", .n_features = 1, .n_trees = 18, .shape = GPF_COMPLETE,
	 .depth = 12, .covers = true},
	{"shared splits, deep", .n_features = 8, .n_trees = 6, .shape = GPF_COMPLETE, .depth = 11,
	 .n_thresholds = 25, .covers = true},
	{"one huge tree", .n_features = 16, .n_trees = 1, .depth = 26, .n_leaves = 70000},
	{"everything", .n_features = 40, .n_trees = 100, .n_sums = 3, .random_sums = true, .depth = 20,
	 .n_leaves = 300, .varied_sizes = true, .odd_thresholds = 0.1, .categorical = 0.25,
	 .n_categories = 300, .zero_is_missing = 0.3, .covers = true, .zero_covers = 0.1},
	{"symmetric, of every depth", .n_features = 9, .n_trees = 40, .n_sums = 2,
	 .shape = GPF_SYMMETRIC, .depth = 11, .varied_sizes = true, .odd_thresholds = 0.1,
	 .categorical = 0.3, .zero_is_missing = 0.2},
	{"symmetric, vector leaves", .n_features = 6, .n_trees = 18, .n_sums = 3,
	 .leaf_kind = GPF_VECTOR_LEAVES, .shape = GPF_SYMMETRIC, .depth = 9, .varied_sizes = true},
	{"symmetric but for the last level", .n_features = 6, .n_trees = 9, .shape = GPF_SYMMETRIC,
	 .depth = 5, .n_leaves = 31},
	{"complete, of few splits", .n_features = 1, .n_trees = 200, .shape = GPF_COMPLETE, .depth = 2,
	 .n_thresholds = 2, .categorical = 0.5, .n_categories = 2},
	{"boosted on categories", .n_features = 8, .n_trees = 20, .shape = GPF_COMPLETE, .depth = 8,
	 .n_thresholds = 300, .odd_thresholds = 0.1, .categorical = 0.5, .n_categories = 300},
};
/* clang-format on */
const size_t gpf_n_forest_recipes = COUNT(gpf_forest_recipes);

/* Where float32, float64 and the rule for zero have their edges. Used with either sign. */
static const double odd_numbers[] = {0,		  INFINITY, DBL_MAX,	  FLT_MAX,		 1e39,
									 FLT_MIN, DBL_MIN,	FLT_TRUE_MIN, DBL_TRUE_MIN,	 1e-40,
									 1e-35,	  1,		16777217,	  GPF_ZERO_LIMIT};
static const double odd_codes[] = {-1,	  -0.5,	 -0.0,	-0.99999994,  0.5,		   31.5,
								   32,	  255,	 256,	65535,		  65536,	   2147483647.0,
								   -1e10, 1e300, -1.01, 2147483648.0, 4294967296.0};

static double
ordinary_number(uint64_t *state)
{
	return uniform(state) * 8 - 4;
}

static double
odd_number(uint64_t *state)
{
	double magnitude = odd_numbers[below(state, COUNT(odd_numbers))];

	return chance(state, 0.5) ? magnitude : -magnitude;
}

/* Magnitudes vary, so that adding leaves in the wrong order changes the sum. */
static double
leaf_number(uint64_t *state)
{
	double value = ordinary_number(state);

	return chance(state, 0.02) ? -0.0 : ldexp(value, -(int) below(state, 12));
}

typedef struct SketchNode
{
	uint32_t left; /* 0 at a leaf */
	uint32_t depth;
} SketchNode;

/* A forest being made. A tree's shape is sketched first; the rest is drawn as it is asked for. */
typedef struct Maker
{
	const GpfForestRecipe *recipe;
	uint64_t state;
	uint32_t n_sums;

	uint64_t tree_seed;
	SketchNode *nodes;
	uint32_t n_nodes;
	uint32_t *open; /* leaves that may still be split */

	uint32_t members[MOST_MEMBERS];
	GpfLinearTerm terms[MOST_TERMS];
	double *values;
} Maker;

static uint32_t
most_leaves(const GpfForestRecipe *recipe)
{
	return recipe->n_leaves ? recipe->n_leaves : 1U << recipe->depth;
}

static void
sketch_tree(Maker *maker)
{
	const GpfForestRecipe *recipe = maker->recipe;
	uint32_t depth = recipe->varied_sizes ? below(&maker->state, recipe->depth + 1) : recipe->depth;
	uint32_t first = 0;
	uint32_t end = depth > 0;

	maker->nodes[0] = (SketchNode){0};
	maker->n_nodes = 1;
	maker->open[0] = 0;
	for (uint32_t splits = 0; splits + 1 < most_leaves(recipe) && first < end; splits++)
	{
		uint32_t pick = first;

		if (recipe->shape == GPF_LOPSIDED && splits > 0 && splits < depth)
			pick = end - 1 - below(&maker->state, 2);
		else if (recipe->shape == GPF_LOPSIDED || recipe->shape == GPF_BUSHY)
			pick += below(&maker->state, end - first);

		SketchNode *parent = &maker->nodes[maker->open[pick]];

		maker->open[pick] = maker->open[first++];
		parent->left = maker->n_nodes;
		for (int side = 0; side < 2; side++)
		{
			if (parent->depth + 1 < depth)
				maker->open[end++] = maker->n_nodes;
			maker->nodes[maker->n_nodes++] = (SketchNode){.depth = parent->depth + 1};
		}
	}
}

static void
draw_leaf(Maker *maker, uint64_t *state, GpfSourceNode *node)
{
	const GpfForestRecipe *recipe = maker->recipe;

	node->is_leaf = true;
	node->value = leaf_number(state);
	if (recipe->covers)
		node->cover = chance(state, recipe->zero_covers) ? 0 : 1 + below(state, 100);
	if (recipe->leaf_kind == GPF_VECTOR_LEAVES)
	{
		for (uint32_t k = 0; k < maker->n_sums; k++)
			maker->values[k] = leaf_number(state);
		node->values = maker->values;
	}
	if (recipe->leaf_kind == GPF_LINEAR_LEAVES)
	{
		node->constant = leaf_number(state);
		node->n_terms = below(state, MOST_TERMS + 1);
		node->terms = maker->terms;
		for (size_t i = 0; i < node->n_terms; i++)
		{
			maker->terms[i].coefficient = leaf_number(state);
			maker->terms[i].column = below(state, recipe->n_features);
		}
	}
}

static void
draw_set(Maker *maker, uint64_t *state, GpfSourceNode *node)
{
	uint32_t n_categories = maker->recipe->n_categories ? maker->recipe->n_categories : 40;

	node->comparison = GPF_MEMBER;
	node->flags = chance(state, 0.5) ? GPF_ABOVE_MINUS_ONE : 0;
	node->members = maker->members;
	node->n_members = below(state, 1 + (n_categories < MOST_MEMBERS ? n_categories : MOST_MEMBERS));
	for (size_t i = 0; i < node->n_members; i++)
		maker->members[i] = below(state, n_categories);
}

static void
draw_threshold(const GpfForestRecipe *recipe, uint64_t *state, GpfSourceNode *node)
{
	node->comparison = (GpfComparison) below(state, GPF_MEMBER);
	node->flags = chance(state, recipe->zero_is_missing) ? GPF_ZERO_IS_MISSING : 0;

	uint64_t source = next_random(state);

	if (recipe->n_thresholds)
	{
		/* The others would move the threshold by one step, and so make new ones. */
		node->comparison = chance(state, 0.5) ? GPF_LESS_EQUAL : GPF_GREATER;
		source = (uint64_t) node->column << 32 | source % recipe->n_thresholds;
	}
	node->threshold =
		chance(&source, recipe->odd_thresholds) ? odd_number(&source) : ordinary_number(&source);
	if (chance(&source, 0.5))
		node->threshold = (float) node->threshold;
}

static void
draw_node(void *tree, int64_t index, GpfSourceNode *node)
{
	Maker *maker = tree;
	const GpfForestRecipe *recipe = maker->recipe;
	const SketchNode *sketch = &maker->nodes[index];
	bool by_level = recipe->shape == GPF_SYMMETRIC && sketch->left != 0;
	uint64_t state = maker->tree_seed + (by_level ? sketch->depth : (uint64_t) index);

	node->id = (int32_t) (3 * index + 1);
	if (sketch->left == 0)
	{
		draw_leaf(maker, &state, node);
		return;
	}
	node->column = below(&state, recipe->n_features);
	node->if_true = sketch->left;
	node->if_false = sketch->left + 1;
	node->missing_is_true = chance(&state, 0.5);
	node->gain = uniform(&state);
	if ((double) node->column < recipe->categorical * recipe->n_features && chance(&state, 0.9))
		draw_set(maker, &state, node);
	else
		draw_threshold(recipe, &state, node);
}

static uint32_t
choose_sum(Maker *maker, uint32_t tree)
{
	if (maker->recipe->leaf_kind == GPF_VECTOR_LEAVES)
		return 0;
	if (!maker->recipe->random_sums || maker->n_sums == 1)
		return tree % maker->n_sums;

	/* Sums 0, 3, 6, ... get no trees. */
	uint32_t sum = 0;

	while (sum % 3 == 0)
		sum = below(&maker->state, maker->n_sums);
	return sum;
}

static void
fill_forest(GpfBuilder *builder, void *argument)
{
	Maker *maker = argument;
	const GpfForestRecipe *recipe = maker->recipe;

	gpf_builder_begin(builder, recipe->n_features, maker->n_sums, recipe->leaf_kind);

	GpfArena *scratch = gpf_builder_scratch(builder);

	maker->nodes = GPF_NEW(scratch, SketchNode, 2 * (size_t) most_leaves(recipe));
	maker->open = GPF_NEW(scratch, uint32_t, 2 * (size_t) most_leaves(recipe));
	maker->values = GPF_NEW(scratch, double, maker->n_sums);
	for (uint32_t t = 0; t < recipe->n_trees; t++)
	{
		sketch_tree(maker);
		maker->tree_seed = next_random(&maker->state);
		gpf_builder_add_tree(builder, choose_sum(maker, t), maker->n_nodes, 0, draw_node, maker);
	}
}

GpfForest *
gpf_random_forest(const GpfForestRecipe *recipe, uint64_t seed)
{
	Maker maker = {.recipe = recipe, .state = seed, .n_sums = recipe->n_sums ? recipe->n_sums : 1};
	GpfError error;
	GpfForest *forest = gpf_build(fill_forest, &maker, &error);

	if (forest == NULL)
	{
		(void) fprintf(stderr, "the builder refused a random forest: %s\n", error.message);
		abort();
	}
	return forest;
}

/* Rows being made. */
typedef struct RowMaker
{
	const GpfForest *forest;
	GpfRowType type;
	uint64_t state;
	uint32_t *heights; /* for each node, the splits on the longest path below it */
	double *row;
} RowMaker;

/* The nearest number of the row's type, or one of its two neighbours. */
static double
on_or_beside(RowMaker *maker, double x)
{
	uint32_t side = below(&maker->state, 3);
	float towards = side == 1 ? -INFINITY : INFINITY;

	if (maker->type == GPF_FLOAT32)
		return side == 0 ? (float) x : nextafterf((float) x, towards);
	return side == 0 ? x : nextafter(x, towards);
}

/* A value that puts a split to the test. */
static double
value_for_split(RowMaker *maker, const GpfNode *node)
{
	if (!(node->test & GPF_CATEGORICAL))
		return on_or_beside(maker, node->threshold);
	if (chance(&maker->state, 0.2))
		return odd_codes[below(&maker->state, COUNT(odd_codes))];

	const uint32_t *set = maker->forest->category_words + node->set;
	uint32_t code = below(&maker->state, 32 * set[0] + 2);

	/* Members of a large set are too rare to hit by luck. */
	if (chance(&maker->state, 0.5))
		while (code < 32 * set[0] && !gpf_goes_left(maker->forest, node, code))
			code += set[1 + code / 32] >> (code % 32) ? 1 : 32 - code % 32;
	return chance(&maker->state, 0.1) ? on_or_beside(maker, code) : code;
}

/* Gives the row a value at each split on one path, which is the longest if the values allow. */
static void
follow_tree(RowMaker *maker, const GpfTree *tree, bool longest)
{
	const GpfNode *nodes = maker->forest->nodes + tree->root;
	const uint32_t *heights = maker->heights + tree->root;

	for (const GpfNode *node = nodes; !gpf_is_leaf(node);)
	{
		bool left_is_longer = heights[node->left] > heights[node->left + 1];
		double *x = &maker->row[gpf_node_column(node)];
		bool left = gpf_goes_left(maker->forest, node, *x);

		for (int tries = 0; tries < 8 && (longest ? left != left_is_longer : tries == 0); tries++)
		{
			*x = value_for_split(maker, node);
			left = gpf_goes_left(maker->forest, node, *x);
		}
		node = &nodes[node->left + !left];
	}
}

static void
make_row(RowMaker *maker, bool may_miss)
{
	const GpfForest *forest = maker->forest;
	uint64_t *state = &maker->state;
	double missing = may_miss && chance(state, 0.4) ? (chance(state, 0.05) ? 1 : 0.15) : 0;
	double odd = chance(state, 0.3) ? 0.25 : 0;

	for (uint32_t c = 0; c < forest->head.inputs.n_columns; c++)
		maker->row[c] = ordinary_number(state);
	for (int i = 0; i < 4; i++)
		follow_tree(maker, &forest->trees[below(state, forest->head.trees.n_trees)],
					chance(state, 0.3));
	for (uint32_t c = 0; c < forest->head.inputs.n_columns && missing + odd > 0; c++)
	{
		if (chance(state, missing))
			maker->row[c] = chance(state, 0.5) ? NAN : -NAN;
		else if (chance(state, odd))
			maker->row[c] = on_or_beside(maker, odd_number(state));
	}
}

static void *
allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (memory == NULL)
		abort();
	return memory;
}

static uint32_t *
measure_heights(const GpfForest *forest)
{
	uint32_t *heights = allocate(forest->head.trees.n_nodes, sizeof(uint32_t));

	for (uint32_t t = 0; t < forest->head.trees.n_trees; t++)
	{
		const GpfTree *tree = &forest->trees[t];

		for (uint32_t i = tree->root + tree->n_nodes; i-- > tree->root;)
		{
			const uint32_t *children = &heights[tree->root + forest->nodes[i].left];

			if (!gpf_is_leaf(&forest->nodes[i]))
				heights[i] = 1 + (children[0] > children[1] ? children[0] : children[1]);
		}
	}
	return heights;
}

GpfRows
gpf_random_rows(const GpfForest *forest, GpfRowType type, uint32_t count, uint64_t seed)
{
	size_t n_columns = forest->head.inputs.n_columns;
	void *values = allocate(count * n_columns, type);
	RowMaker maker = {forest, type, seed, measure_heights(forest),
					  allocate(n_columns, sizeof(double))};

	for (size_t r = 0; r < count; r++)
	{
		make_row(&maker, r / 300 % 3 != 1);
		for (size_t c = 0; c < n_columns; c++)
		{
			if (type == GPF_FLOAT32)
				((float *) values)[r * n_columns + c] = (float) maker.row[c];
			else
				((double *) values)[r * n_columns + c] = maker.row[c];
		}
	}
	free(maker.heights);
	free(maker.row);
	return (GpfRows){values, type, count};
}

void
gpf_free_random_rows(GpfRows *rows)
{
	free((void *) rows->values);
	rows->values = NULL;
}
