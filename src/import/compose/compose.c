/*
 * Puts the members' outputs in the head, and rewrites their trees node by node.
 */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "forest/decimals.h"
#include "import/compose/composer.h"
#include "model/steps.h"

/* A member's tree, as the builder reads it. */
typedef struct Tree
{
	GpfComposer *composer;
	const GpfMappedMember *member;
	uint32_t root;
	uint32_t n_copies; /* more than 1 if leaves that are vectors become a tree for each sum */
	uint32_t copy;

	/* For the node in hand. */
	uint32_t *set;
	size_t set_room;
	GpfLinearTerm *terms;
	size_t term_room;
} Tree;

static GpfOutputs
copy_outputs(GpfArena *arena, const GpfOutputs *from)
{
	GpfOutputs outputs = *from;

	outputs.divisors = gpf_copy_items(arena, from->divisors, from->n_sums, sizeof(double));
	outputs.base = gpf_copy_items(arena, from->base, from->n_sums, sizeof(double));
	outputs.class_labels =
		gpf_copy_items(arena, from->class_labels, from->n_classes, sizeof(char *));
	for (uint32_t k = 0; k < from->n_classes; k++)
		outputs.class_labels[k] =
			gpf_copy_text(arena, from->class_labels[k], strlen(from->class_labels[k]));
	return outputs;
}

static bool
is_bare(const GpfHead *head)
{
	const GpfDerived *derived = head->inputs.derived;

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
		if (head->inputs.features[i].rules & ~(GPF_ANY_SPELLING | GPF_SPLITS_DECIMALS))
			return false;
	return head->outputs.steps == NULL &&
		   (derived == NULL || derived->n_maps + derived->n_bins == 0);
}

GpfHead *
gpf_compose_begin(GpfBuilder *builder, int64_t n_features, const GpfMember *members,
				  uint32_t n_members, bool has_steps)
{
	const GpfHead *first = &members[0].forest->head;
	GpfLeafKind leaf_kind = n_members == 1 ? first->trees.leaf_kind : GPF_SCALAR_LEAVES;
	int64_t n_sums = 0;

	if (n_members > 1 && !has_steps)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_MEMBERS,
				 "the model has several members, but no steps that combine them");
	for (uint32_t m = 0; m < n_members; m++)
	{
		const GpfHead *own = &members[m].forest->head;

		if (!is_bare(own))
			gpf_fail(GPF_UNSUPPORTED, "List its members, and their preparation, in the outer file.",
					 "member %u is a pipeline itself", m);
		n_sums += own->outputs.n_sums;
		if (own->trees.leaf_kind == GPF_LINEAR_LEAVES)
			leaf_kind = GPF_LINEAR_LEAVES;
	}

	GpfHead *head = gpf_builder_begin(builder, n_features, n_sums, leaf_kind);

	head->library = gpf_copy_text(&head->arena, first->library, strlen(first->library));
	if (!has_steps)
	{
		head->outputs = copy_outputs(&head->arena, &first->outputs);
		return head;
	}

	GpfSteps *steps = GPF_NEW(&head->arena, GpfSteps, 1);

	steps->n_members = n_members;
	steps->members = GPF_NEW(&head->arena, GpfOutputs, n_members);
	for (uint32_t m = 0; m < n_members; m++)
		steps->members[m] = copy_outputs(&head->arena, &members[m].forest->head.outputs);
	head->outputs.steps = steps;
	return head;
}

static void
read_linear_leaf(Tree *tree, const GpfLinearLeaf *leaf, GpfSourceNode *node)
{
	tree->terms = gpf_grow(tree->composer->scratch, tree->terms, &tree->term_room, leaf->n_terms,
						   sizeof(GpfLinearTerm));
	for (uint32_t i = 0; i < leaf->n_terms; i++)
	{
		const GpfLinearTerm *term = &tree->member->forest->linear_terms[leaf->first_term + i];
		uint32_t column = tree->member->columns[term->column];

		if (column == GPF_NO_COLUMN)
			gpf_fail(GPF_UNSUPPORTED,
					 "Prepare that feature in a view, or train without linear_tree.",
					 "a member has linear leaves, which cannot take its prepared feature %u",
					 (uint32_t) term->column);
		tree->terms[i] = (GpfLinearTerm){term->coefficient, column};
	}
	node->constant = leaf->constant;
	node->value = leaf->fallback;
	node->terms = tree->terms;
	node->n_terms = leaf->n_terms;
}

/* Describes the leaf as each kind that the new forest might have. */
static void
read_leaf(Tree *tree, const GpfNode *leaf, GpfSourceNode *node)
{
	const GpfForest *forest = tree->member->forest;

	node->is_leaf = true;
	if (forest->head.trees.leaf_kind == GPF_LINEAR_LEAVES)
	{
		read_linear_leaf(tree, &forest->linear_leaves[leaf->leaf], node);
		return;
	}
	node->values = forest->head.trees.leaf_kind == GPF_VECTOR_LEAVES
					   ? forest->leaf_values + leaf->leaf
					   : &leaf->value;
	node->value = node->constant = node->values[tree->copy];
}

static void
add_to_set(Tree *tree, uint32_t first, uint32_t last, GpfSourceNode *node)
{
	tree->set = gpf_grow(tree->composer->scratch, tree->set, &tree->set_room,
						 node->n_members + (last + 1 - first), sizeof(uint32_t));
	for (uint32_t code = first; code <= last; code++)
		tree->set[node->n_members++] = code;
	node->members = tree->set;
}

static void
copy_split(Tree *tree, const GpfNode *split, GpfSourceNode *node)
{
	const GpfMappedMember *member = tree->member;
	const GpfInputs *inputs = &member->forest->head.inputs;
	uint32_t column = gpf_node_column(split);

	node->column = member->columns[column];
	node->flags = split->test & (GPF_ZERO_IS_MISSING | GPF_ABOVE_MINUS_ONE);
	node->missing_is_true = split->test & GPF_MISSING_LEFT;

	/* A lookup of a hashed feature is missing just when the feature is, which may be filled. */
	if (column >= inputs->n_features && column - inputs->n_features < inputs->derived->n_lookups)
		node->missing_is_true =
			gpf_sends_left(member->forest, split, gpf_mapping_of(member, column)->map.if_missing);
	if (!(split->test & GPF_CATEGORICAL))
	{
		node->threshold = split->threshold;
		return;
	}

	const uint32_t *words = member->forest->category_words + split->set;

	node->comparison = GPF_MEMBER;
	for (uint64_t code = 0; code < UINT64_C(32) * words[0]; code++)
		if (words[1 + code / 32] >> code % 32 & 1)
			add_to_set(tree, (uint32_t) code, (uint32_t) code, node);
}

/* How many codes, or bins, lie at or below an edge. */
static uint32_t
count_up_to(const GpfFeature *raw, const GpfIntervals *bins, double edge)
{
	if (bins != NULL)
		return gpf_interval_of(bins, edge) + 1;
	return (uint32_t) fmin(fmax(floor(edge) + 1, 0), raw->n_categories);
}

/* The set leaves out the last interval, so it is finite, and never holds "any other category". */
static void
make_set(Tree *tree, const GpfIntervals *intervals, GpfSourceNode *node)
{
	const GpfComposer *composer = tree->composer;
	const GpfSides *sides = &composer->sides;
	const GpfFeature *raw = &composer->head->inputs.features[intervals->feature];
	const GpfIntervals *bins = NULL;
	uint32_t first = 0;

	if (raw->kind != GPF_NAMED)
	{
		node->column = composer->bin_columns[intervals->feature];
		bins = gpf_column_bins(&composer->head->inputs, (uint32_t) node->column);
	}
	node->comparison = GPF_MEMBER;
	for (size_t i = 0; i < sides->n_cuts; i++)
	{
		uint32_t end = count_up_to(raw, bins, intervals->edges[sides->cuts[i]]);

		if ((sides->n_cuts - i) % 2 == 1 && end > first)
			add_to_set(tree, first, end - 1, node);
		first = end;
	}
}

/*
 * A member that rounds its prepared feature has its edges near the decimals that it was trained on,
 * not on them, where gpf_note_decimal_splits() would find them.
 */
static void
note_decimal_edges(const Tree *tree, const GpfIntervals *intervals)
{
	const GpfSides *sides = &tree->composer->sides;
	GpfFeature *raw = &tree->composer->head->inputs.features[intervals->feature];

	if (raw->kind == GPF_NAMED || !tree->member->forest->head.inputs.float32_input)
		return;
	for (size_t i = 0; i < sides->n_cuts && !(raw->rules & GPF_SPLITS_DECIMALS); i++)
		if (gpf_splits_decimal(intervals->edges[sides->cuts[i]]))
			raw->rules |= GPF_SPLITS_DECIMALS;
}

static void
rewrite_split(Tree *tree, const GpfNode *split, const GpfMapping *mapping, GpfSourceNode *node)
{
	GpfComposer *composer = tree->composer;
	const GpfIntervals *intervals = &mapping->map.intervals;
	const GpfSides *sides = &composer->sides;

	gpf_find_sides(composer, tree->member->forest, split, mapping);
	note_decimal_edges(tree, intervals);

	const GpfFeature *raw = &composer->head->inputs.features[intervals->feature];
	bool true_is_left = sides->first_goes_left;
	bool missing_is_left = sides->missing_goes_left;
	GpfGapSplit around;

	node->column = intervals->feature;
	if ((raw->rules & GPF_HAS_GAP) && gpf_split_around_gap(sides, intervals, &raw->gap, &around))
	{
		node->threshold = around.threshold;
		true_is_left = around.low_goes_left;
		missing_is_left = around.gap_goes_left;
	}
	else if (sides->n_cuts > 1 || raw->kind == GPF_NAMED)
	{
		assert(!(raw->rules & GPF_HAS_GAP));
		make_set(tree, intervals, node);
		true_is_left = sides->first_goes_left == (sides->n_cuts % 2 == 1);
	}
	else
		node->threshold = sides->n_cuts == 1 ? intervals->edges[sides->cuts[0]] : INFINITY;
	node->if_true = split->left + !true_is_left;
	node->if_false = split->left + true_is_left;
	node->missing_is_true = missing_is_left == true_is_left;
}

/* A split on a constant gives way to the child that every row reaches. */
static const GpfNode *
skip_constant_splits(const Tree *tree, const GpfNode *node)
{
	const GpfForest *forest = tree->member->forest;

	while (!gpf_is_leaf(node))
	{
		const GpfMapping *mapping = gpf_mapping_of_split(tree->member, node);

		if (mapping == NULL || mapping->kind != GPF_MAPPING_CONSTANT)
			break;
		node = &forest->nodes[tree->root + node->left +
							  !gpf_sends_left(forest, node, mapping->map.if_missing)];
	}
	return node;
}

static void
read_node(void *argument, int64_t index, GpfSourceNode *node)
{
	Tree *tree = argument;
	const GpfForest *forest = tree->member->forest;
	const GpfNode *own = skip_constant_splits(tree, &forest->nodes[tree->root + index]);

	node->id = forest->ids[own - forest->nodes];
	if (forest->covers != NULL)
		node->cover = forest->covers[tree->root + index];
	if (gpf_is_leaf(own))
	{
		read_leaf(tree, own, node);
		return;
	}

	const GpfMapping *mapping = gpf_mapping_of_split(tree->member, own);

	if (forest->gains != NULL)
		node->gain = (double) forest->gains[own - forest->nodes] / tree->n_copies;
	node->if_true = own->left;
	node->if_false = own->left + 1;
	if (mapping == NULL)
		copy_split(tree, own, node);
	else
		rewrite_split(tree, own, mapping, node);
}

static void
add_trees(Tree *tree, uint32_t first_sum)
{
	const GpfForest *forest = tree->member->forest;
	bool splits_vectors =
		forest->head.trees.leaf_kind == GPF_VECTOR_LEAVES && tree->composer->n_members > 1;

	tree->n_copies = splits_vectors ? forest->head.outputs.n_sums : 1;
	for (uint32_t i = 0; i < forest->head.trees.n_trees; i++)
	{
		const GpfTree *own = &forest->trees[i];

		tree->root = own->root;
		for (tree->copy = 0; tree->copy < tree->n_copies; tree->copy++)
			gpf_builder_add_tree(tree->composer->builder, first_sum + own->sum + tree->copy,
								 own->n_nodes, 0, read_node, tree);
	}
}

void
gpf_compose_trees(GpfBuilder *builder, const GpfMember *members, uint32_t n_members)
{
	GpfComposer composer = {
		.builder = builder,
		.scratch = gpf_builder_scratch(builder),
		.head = &gpf_builder_forest(builder)->head,
		.n_members = n_members,
		.members = GPF_NEW(gpf_builder_scratch(builder), GpfMappedMember, n_members),
	};
	Tree tree = {.composer = &composer};
	uint32_t first_sum = 0;

	gpf_make_mappings(&composer, members);
	gpf_compose_columns(&composer);
	for (uint32_t m = 0; m < n_members; m++)
	{
		tree.member = &composer.members[m];
		add_trees(&tree, first_sum);
		first_sum += tree.member->forest->head.outputs.n_sums;
	}
}
