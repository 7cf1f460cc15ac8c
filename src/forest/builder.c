/*
 * Builds a Forest. A tree is laid out as it is read: the forest's own arrays are the queue of a
 * breadth-first walk, so the time is linear and nothing recurses.
 */
#include "forest/builder.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "forest/validate.h"
#include "model/inputs.h"

#define NODES_BETWEEN_POLLS 4096

/* The allowance: see gpf_builder_set_file_size(). The most keeps every count within 32 bits. */
#define LEAST_ALLOWANCE (UINT64_C(32) << 20)
#define ALLOWANCE_PER_FILE_BYTE 64
#define MOST_ALLOWANCE (UINT64_C(4) << 30)

struct GpfBuilder
{
	void (*fill)(GpfBuilder *, void *);
	void *argument;
	GpfForest *forest;
	GpfArena scratch;
	uint64_t allowance;
	uint64_t spent;

	/* For each index of a file's node, the last tree that reached it, counting from 1. */
	uint32_t *reached_by;
	size_t n_reached_by;

	/* The capacities of the forest's arrays. */
	size_t tree_room;
	size_t node_room;
	size_t word_room;
	size_t value_room;
	size_t linear_leaf_room;
	size_t term_room;
};

/* Makes one of the forest's arrays hold `needed` items, or exactly `count`. */
#define GROW(builder, array, room, needed)                                                         \
	((builder)->forest->array =                                                                    \
		 gpf_grow(&(builder)->forest->arena, (builder)->forest->array, &(builder)->room, needed,   \
				  sizeof(*(builder)->forest->array)))
#define RESIZE(forest, array, count)                                                               \
	((forest)->array = resize(forest, (forest)->array, count, sizeof(*(forest)->array)))

static void *
resize(GpfForest *forest, void *items, size_t count, size_t size)
{
	if (count > 0)
		return gpf_resize(&forest->arena, items, count, size);
	gpf_release(&forest->arena, items);
	return NULL;
}

static void
check_limit(int64_t count, int64_t limit, const char *what)
{
	if (count > limit)
		gpf_fail(GPF_TOO_LARGE, "Train a smaller model. If this one is small, its file is damaged.",
				 "the model has more than %" PRId64 " %s, which is the limit", limit, what);
}

static void
check_count(int64_t count, int64_t limit, const char *what)
{
	if (count < 1)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the model has %" PRId64 " %s", count, what);
	check_limit(count, limit, what);
}

void
gpf_builder_set_file_size(GpfBuilder *builder, size_t bytes)
{
	uint64_t allowance = LEAST_ALLOWANCE + ALLOWANCE_PER_FILE_BYTE * (uint64_t) bytes;

	builder->allowance = allowance < MOST_ALLOWANCE ? allowance : MOST_ALLOWANCE;
}

void
gpf_builder_spend(GpfBuilder *builder, size_t count, size_t size, const char *what)
{
	if (builder->spent > builder->allowance ||
		(size > 0 && count > (builder->allowance - builder->spent) / size))
		gpf_fail(
			GPF_TOO_LARGE,
			"Train with fewer classes or categories, and number categories from 0 without gaps.",
			"the model's %s need more than %" PRIu64 " MB, the limit for a file of its size", what,
			builder->allowance >> 20);
	builder->spent += count * size;
}

GpfHead *
gpf_builder_begin(GpfBuilder *builder, int64_t n_features, int64_t n_sums, GpfLeafKind leaf_kind)
{
	GpfHead *head = &builder->forest->head;

	check_count(n_features, GPF_MAX_COLUMNS, "features");
	check_count(n_sums, GPF_MAX_SUMS, "outputs");

	*head = (GpfHead){
		.library = "",
		.inputs = {.n_features = (uint32_t) n_features,
				   .missing_value = NAN,
				   .n_columns = (uint32_t) n_features},
		.trees = {.leaf_kind = leaf_kind, .has_covers = true, .has_gains = true},
		.outputs = {.n_sums = (uint32_t) n_sums,
					.scale = 1,
					.link_scale = 1,
					.output_scale = 1,
					.class_threshold = 0.5},
		.arena = head->arena,
	};
	head->inputs.features = GPF_NEW(&head->arena, GpfFeature, head->inputs.n_features);
	head->outputs.base = GPF_NEW(&head->arena, double, head->outputs.n_sums);
	head->outputs.divisors = GPF_NEW(&head->arena, double, head->outputs.n_sums);
	for (uint32_t k = 0; k < head->outputs.n_sums; k++)
		head->outputs.divisors[k] = 1;
	return head;
}

GpfForest *
gpf_builder_forest(GpfBuilder *builder)
{
	return builder->forest;
}

GpfArena *
gpf_builder_scratch(GpfBuilder *builder)
{
	return &builder->scratch;
}

/* The arrays that have an item for each node, less those that the file has proved not to fill. */
static void
resize_nodes(GpfForest *forest, size_t count)
{
	RESIZE(forest, nodes, count);
	RESIZE(forest, ids, count);
	RESIZE(forest, covers, forest->head.trees.has_covers ? count : 0);
	RESIZE(forest, gains, forest->head.trees.has_gains ? count : 0);
}

/* Queues a file's node. Until its turn comes, its place in `ids` holds its index. */
static void
reach(GpfBuilder *builder, int64_t index, int64_t n_nodes)
{
	GpfForest *forest = builder->forest;
	GpfHead *head = &forest->head;

	if (index < 0 || index >= n_nodes)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "tree %u refers to node %" PRId64 ", which it lacks", head->trees.n_trees, index);
	if (builder->reached_by[index] == head->trees.n_trees + 1)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "tree %u reaches node %" PRId64 " twice, through a cycle or a shared child",
				 head->trees.n_trees, index);
	builder->reached_by[index] = head->trees.n_trees + 1;

	check_limit(head->trees.n_nodes + 1, GPF_MAX_NODES, "nodes");
	if (head->trees.n_nodes >= builder->node_room)
	{
		builder->node_room = 2 * (size_t) head->trees.n_nodes + 1024;
		resize_nodes(forest, builder->node_room);
	}
	forest->ids[head->trees.n_nodes++] = (int32_t) index;
}

static uint32_t
checked_column(const GpfHead *head, int64_t column)
{
	if (column < 0 || column >= head->inputs.n_columns)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "tree %u uses feature %" PRId64 ", but the model has %u features",
				 head->trees.n_trees, column, head->inputs.n_features);
	return (uint32_t) column;
}

static double
checked_leaf_value(const GpfHead *head, double value)
{
	if (!isfinite(value))
		gpf_fail(GPF_UNSUPPORTED,
				 "Training diverged, or the file is damaged. Check the targets and the learning "
				 "rate, and train again.",
				 "tree %u has a leaf value that is %s", head->trees.n_trees,
				 isnan(value) ? "NaN" : "infinite");
	return value;
}

static uint64_t
add_vector(GpfBuilder *builder, const double *values)
{
	GpfForest *forest = builder->forest;
	uint32_t start = forest->n_leaf_values;

	gpf_builder_spend(builder, forest->head.outputs.n_sums, sizeof(double), "leaves");
	GROW(builder, leaf_values, value_room, (size_t) start + forest->head.outputs.n_sums);
	for (uint32_t k = 0; k < forest->head.outputs.n_sums; k++)
		forest->leaf_values[forest->n_leaf_values++] = checked_leaf_value(&forest->head, values[k]);
	return start;
}

static uint64_t
add_linear_leaf(GpfBuilder *builder, const GpfSourceNode *source)
{
	GpfForest *forest = builder->forest;

	gpf_builder_spend(builder, source->n_terms, sizeof(GpfLinearTerm), "linear leaves");
	GROW(builder, linear_leaves, linear_leaf_room, (size_t) forest->n_linear_leaves + 1);
	GROW(builder, linear_terms, term_room, forest->n_linear_terms + source->n_terms);

	forest->linear_leaves[forest->n_linear_leaves] = (GpfLinearLeaf){
		.constant = checked_leaf_value(&forest->head, source->constant),
		.fallback = checked_leaf_value(&forest->head, source->value),
		.first_term = forest->n_linear_terms,
		.n_terms = (uint32_t) source->n_terms,
	};
	for (size_t i = 0; i < source->n_terms; i++)
		forest->linear_terms[forest->n_linear_terms++] = (GpfLinearTerm){
			.coefficient = checked_leaf_value(&forest->head, source->terms[i].coefficient),
			.column = checked_column(&forest->head, (int64_t) source->terms[i].column),
		};
	return forest->n_linear_leaves++;
}

static GpfNode
make_leaf(GpfBuilder *builder, const GpfSourceNode *source)
{
	const GpfHead *head = &builder->forest->head;

	if (head->trees.leaf_kind == GPF_VECTOR_LEAVES)
		return (GpfNode){.leaf = add_vector(builder, source->values)};
	if (head->trees.leaf_kind == GPF_LINEAR_LEAVES)
		return (GpfNode){.leaf = add_linear_leaf(builder, source)};
	return (GpfNode){.value = checked_leaf_value(head, source->value)};
}

static uint64_t
add_set(GpfBuilder *builder, const uint32_t *members, size_t n_members)
{
	GpfForest *forest = builder->forest;
	uint32_t start = forest->n_category_words;
	uint32_t n_words = 0;

	for (size_t i = 0; i < n_members; i++)
		if (members[i] / 32 >= n_words)
			n_words = members[i] / 32 + 1;
	gpf_builder_spend(builder, 1 + (size_t) n_words, sizeof(uint32_t), "sets of categories");
	forest->n_category_words += 1 + n_words;

	uint32_t *set = GROW(builder, category_words, word_room, forest->n_category_words) + start;

	set[0] = n_words;
	memset(set + 1, 0, n_words * sizeof(*set));
	for (size_t i = 0; i < n_members; i++)
		set[1 + members[i] / 32] |= UINT32_C(1) << members[i] % 32;
	return start;
}

/*
 * Restates a comparison as x <= *threshold, and returns whether the two agree; otherwise they are
 * opposites. No threshold makes x <= t always false, so that is the opposite of x <= infinity.
 */
static bool
restate(GpfComparison comparison, double *threshold)
{
	bool is_below = comparison == GPF_LESS_EQUAL || comparison == GPF_LESS;
	bool equal_goes_up = comparison == GPF_LESS || comparison == GPF_GREATER_EQUAL;

	if (isnan(*threshold))
	{
		*threshold = INFINITY;
		return false;
	}
	if (equal_goes_up && *threshold == -INFINITY)
	{
		*threshold = INFINITY;
		return !is_below;
	}
	if (equal_goes_up)
		*threshold = nextafter(*threshold, -INFINITY);
	return is_below;
}

static GpfNode
make_split(GpfBuilder *builder, const GpfSourceNode *source, uint32_t root, int64_t n_nodes)
{
	const GpfHead *head = &builder->forest->head;
	GpfNode node = {
		.threshold = source->threshold,
		.left = head->trees.n_nodes - root,
		.test = checked_column(head, source->column) << GPF_FLAG_BITS,
	};
	bool true_is_left = true;

	if (source->comparison == GPF_MEMBER)
	{
		node.set = add_set(builder, source->members, source->n_members);
		node.test |= GPF_CATEGORICAL | (source->flags & GPF_ABOVE_MINUS_ONE);
	}
	else
	{
		true_is_left = restate(source->comparison, &node.threshold);
		node.test |= source->flags & GPF_ZERO_IS_MISSING;
	}
	if (source->missing_is_true == true_is_left)
		node.test |= GPF_MISSING_LEFT;

	reach(builder, true_is_left ? source->if_true : source->if_false, n_nodes);
	reach(builder, true_is_left ? source->if_false : source->if_true, n_nodes);
	return node;
}

static void
note_statistics(GpfForest *forest, uint32_t at, const GpfSourceNode *source)
{
	forest->ids[at] = source->id;
	if (forest->head.trees.has_covers)
		forest->covers[at] = (float) source->cover;
	if (!source->is_leaf && isnan(source->gain))
		forest->head.trees.has_gains = false;
	if (forest->head.trees.has_gains)
		forest->gains[at] =
			source->is_leaf ? 0 : (float) fmax(fmin(source->gain, FLT_MAX), -FLT_MAX);
}

/* Covers never change a score, so a forest with an unusable one merely has none. */
static void
complete_covers(GpfForest *forest, const GpfTree *tree)
{
	const GpfNode *nodes = forest->nodes + tree->root;
	float *covers = forest->covers + tree->root;

	for (uint32_t i = tree->n_nodes; i-- > 0 && forest->head.trees.has_covers;)
	{
		if (isnan(covers[i]) && !gpf_is_leaf(&nodes[i]))
			covers[i] = covers[nodes[i].left] + covers[nodes[i].left + 1];
		forest->head.trees.has_covers = covers[i] >= 0 && isfinite(covers[i]);
	}
}

static void
prepare_for_tree(GpfBuilder *builder, int64_t sum, int64_t n_nodes)
{
	const GpfHead *head = &builder->forest->head;

	check_limit(head->trees.n_trees + 1, GPF_MAX_TREES, "trees");
	check_limit(head->inputs.n_columns, GPF_MAX_COLUMNS, "features and derived columns");
	check_count(n_nodes, GPF_MAX_NODES, "nodes in a tree");
	if (sum < 0 || sum >= head->outputs.n_sums)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "tree %u feeds output %" PRId64 ", but the model has %u outputs",
				 head->trees.n_trees, sum, head->outputs.n_sums);

	GROW(builder, trees, tree_room, (size_t) head->trees.n_trees + 1);
	if ((size_t) n_nodes > builder->n_reached_by)
	{
		gpf_release(&builder->scratch, builder->reached_by);
		builder->n_reached_by += (size_t) n_nodes;
		builder->reached_by = GPF_NEW(&builder->scratch, uint32_t, builder->n_reached_by);
	}
}

void
gpf_builder_add_tree(GpfBuilder *builder, int64_t sum, int64_t n_nodes, int64_t root,
					 GpfNodeReader read, void *tree)
{
	GpfForest *forest = builder->forest;
	GpfHead *head = &forest->head;
	GpfTree added = {.root = head->trees.n_nodes};
	uint32_t level_end = added.root + 1;

	prepare_for_tree(builder, sum, n_nodes);
	reach(builder, root, n_nodes);
	for (uint32_t at = added.root; at < head->trees.n_nodes; at++)
	{
		GpfSourceNode source = {.id = forest->ids[at], .cover = NAN, .gain = NAN};

		if (at % NODES_BETWEEN_POLLS == 0)
			gpf_check_cancel();
		if (at == level_end)
		{
			check_limit(++added.depth, GPF_MAX_DEPTH, "levels of depth in a tree");
			level_end = head->trees.n_nodes;
		}
		read(tree, source.id, &source);

		/* Making a split can move the arrays. */
		GpfNode node = source.is_leaf ? make_leaf(builder, &source)
									  : make_split(builder, &source, added.root, n_nodes);

		forest->nodes[at] = node;
		note_statistics(forest, at, &source);
	}

	added.n_nodes = head->trees.n_nodes - added.root;
	added.sum = head->trees.leaf_kind == GPF_VECTOR_LEAVES ? 0 : (uint32_t) sum;
	if (head->trees.has_covers)
		complete_covers(forest, &added);
	forest->trees[head->trees.n_trees++] = added;
	head->trees.depth = added.depth > head->trees.depth ? added.depth : head->trees.depth;
}

/* The mean depth of a tree's leaves, weighted by their covers if there are any. */
static double
typical_steps(const GpfForest *forest, const GpfTree *tree)
{
	const GpfNode *nodes = forest->nodes + tree->root;
	uint32_t level_end = 1;
	uint32_t reached = 1;
	double depth = 0;
	double total = 0;
	double total_weight = 0;

	for (uint32_t i = 0; i < tree->n_nodes; i++)
	{
		if (i == level_end)
		{
			depth++;
			level_end = reached;
		}
		if (!gpf_is_leaf(&nodes[i]))
		{
			reached += 2;
			continue;
		}

		double weight = forest->covers != NULL ? forest->covers[tree->root + i] : 1;

		total += weight * depth;
		total_weight += weight;
	}
	return total_weight > 0 ? total / total_weight : depth;
}

static void
label_classes(GpfHead *head)
{
	if (head->outputs.task != GPF_BINARY && head->outputs.task != GPF_MULTICLASS)
	{
		head->outputs.n_classes = 0;
		head->outputs.class_labels = NULL;
		return;
	}

	head->outputs.n_classes = gpf_class_count(&head->outputs);
	if (head->outputs.class_labels == NULL)
		head->outputs.class_labels = GPF_NEW(&head->arena, const char *, head->outputs.n_classes);
	for (uint32_t k = 0; k < head->outputs.n_classes; k++)
	{
		char label[16];

		if (head->outputs.class_labels[k] == NULL)
			head->outputs.class_labels[k] = gpf_copy_text(
				&head->arena, label, (size_t) snprintf(label, sizeof(label), "%u", k));
	}
}

static void
trim_arrays(GpfForest *forest)
{
	resize_nodes(forest, forest->head.trees.n_nodes);
	RESIZE(forest, trees, forest->head.trees.n_trees);
	RESIZE(forest, category_words, forest->n_category_words);
	RESIZE(forest, leaf_values, forest->n_leaf_values);
	RESIZE(forest, linear_leaves, forest->n_linear_leaves);
	RESIZE(forest, linear_terms, forest->n_linear_terms);
}

static void
build(void *argument)
{
	GpfBuilder *builder = argument;
	GpfForest *forest = builder->forest;
	GpfHead *head = &forest->head;

	builder->fill(builder, builder->argument);
	if (head->trees.n_trees == 0)
		gpf_fail(GPF_UNSUPPORTED, "Train the model for at least one round before saving it.",
				 "the model has no trees");

	trim_arrays(forest);
	label_classes(head);
	for (uint32_t i = 0; i < head->trees.n_trees; i++)
		head->trees.steps_per_row += typical_steps(forest, &forest->trees[i]);

	const char *fault = gpf_head_fault(head);

	if (fault == NULL)
		fault = gpf_trees_fault(forest);
	if (fault != NULL)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the model is not valid: %s", fault);
	gpf_index_head(head);
}

GpfForest *
gpf_build(void (*fill)(GpfBuilder *, void *), void *argument, GpfError *error)
{
	GpfBuilder builder = {
		.fill = fill,
		.argument = argument,
		.forest = calloc(1, sizeof(GpfForest)),
		.allowance = MOST_ALLOWANCE,
	};

	if (builder.forest == NULL)
	{
		gpf_set_no_memory(error);
		return NULL;
	}

	bool built = gpf_try(build, &builder, error);

	gpf_arena_free(&builder.scratch);
	if (built)
		return builder.forest;
	gpf_forest_free(builder.forest);
	return NULL;
}
