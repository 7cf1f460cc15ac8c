/*
 * Builds a forest from the ensembles that the result of an ONNX graph is made of.
 */
#include <string.h>

#include "import/equality.h"
#include "import/exact_hints.h"
#include "import/onnx/flow.h"

#define NO_TARGET (-1)

typedef GpfOnnxTreeNode TreeNode;

typedef struct Model
{
	GpfImport *import;
	GpfBuilder *builder;
	GpfFlow result;
	const size_t *first_columns;
	GpfHead *head;
	GpfExactTests exact;
	bool has_missing_directions;

	/* For each term, the one sum that each of its trees feeds, unless leaves are vectors. */
	int32_t **sums;
	bool has_vectors;

	const GpfFlowTerm *term; /* the one being added */
	double *leaf;
} Model;

static int64_t
feature_of(const Model *model, const GpfFlowTerm *term, const TreeNode *node)
{
	const GpfFlow *input = term->input;

	if (node->feature < 0 || (input->width > 0 && (size_t) node->feature >= input->width))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a split uses feature %d, which the input lacks",
				 node->feature);
	if (model->first_columns != NULL)
		return (int64_t) model->first_columns[term - model->result.terms] + node->feature;
	return input->columns != NULL ? input->columns[node->feature].feature : node->feature;
}

/* A walk over an ensemble's trees. */
typedef struct Survey
{
	const GpfOnnxEnsemble *ensemble;
	int32_t *reached_by; /* for each node, a tree, counting from 1 */
	int32_t *stack;
	size_t n_stacked;
} Survey;

/* Sharing within a tree is left to the builder, since a chain of BRANCH_EQ may share a child. */
static void
reach(Survey *survey, int32_t tree, int32_t position)
{
	int32_t *reached_by = &survey->reached_by[position];

	if (*reached_by != 0 && *reached_by != tree + 1)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "trees %d and %d share a node", *reached_by - 1,
				 tree);
	if (*reached_by == 0)
		survey->stack[survey->n_stacked++] = position;
	*reached_by = tree + 1;
}

/* Returns a target that the tree feeds, and notes if it is not the only one. */
static int32_t
survey_tree(Model *model, Survey *survey, int32_t tree)
{
	const GpfOnnxEnsemble *ensemble = survey->ensemble;
	int32_t target = NO_TARGET;

	gpf_check_cancel();
	reach(survey, tree, ensemble->roots[tree]);
	while (survey->n_stacked > 0)
	{
		const TreeNode *node = &ensemble->nodes[survey->stack[--survey->n_stacked]];

		if (node->mode != GPF_ONNX_LEAF)
		{
			model->has_missing_directions |= node->missing_is_true;
			reach(survey, tree, node->if_true);
			reach(survey, tree, node->if_false);
			continue;
		}
		for (int32_t i = 0; i < node->count; i++)
		{
			int32_t fed = (int32_t) ensemble->weights[node->first + i].target;

			model->has_vectors |= target != NO_TARGET && target != fed;
			target = fed;
		}
	}
	return target == NO_TARGET ? 0 : target;
}

static int32_t *
survey_ensemble(Model *model, GpfOnnxEnsemble *ensemble)
{
	GpfImport *import = model->import;
	int32_t *sums = GPF_NEW(import->scratch, int32_t, ensemble->n_trees);
	Survey survey = {
		.ensemble = ensemble,
		.reached_by = GPF_NEW(&import->tree_scratch, int32_t, ensemble->n_nodes),
		.stack = GPF_NEW(&import->tree_scratch, int32_t, ensemble->n_nodes),
	};

	if (ensemble->is_used)
		gpf_fail(GPF_UNSUPPORTED, GPF_HINT_EXACT_ANY,
				 "the ONNX graph adds the scores of one tree operator to themselves");
	ensemble->is_used = true;

	/* Voting needs every class in each leaf, even of a tree that only ever gives one. */
	model->has_vectors |= ensemble->is_forest && ensemble->n_targets > 1;
	for (size_t i = 0; i < ensemble->n_trees; i++)
		sums[i] = survey_tree(model, &survey, (int32_t) i);
	gpf_arena_free(&import->tree_scratch);
	return sums;
}

/* For a graph that does not say: as many as were named at load, or else as the trees need. */
static int64_t
count_features(const Model *model)
{
	int64_t count = model->import->options->n_feature_names;

	for (size_t i = 0; i < model->result.n_terms; i++)
	{
		const GpfFlowTerm *term = &model->result.terms[i];

		for (size_t j = 0; j < term->ensemble->n_nodes; j++)
		{
			const TreeNode *node = &term->ensemble->nodes[j];
			int64_t feature = node->mode != GPF_ONNX_LEAF ? feature_of(model, term, node) : 0;

			if (feature >= count)
				count = feature < INT64_MAX ? feature + 1 : feature;
		}
	}
	return count;
}

bool
gpf_onnx_rounds_input(const GpfFlow *input)
{
	if (input->type != GPF_ONNX_FLOAT && input->type != GPF_ONNX_DOUBLE &&
		input->type != GPF_ONNX_INT32 && input->type != GPF_ONNX_INT64)
		gpf_fail(GPF_UNSUPPORTED, "Convert the model with a float or double input.",
				 "an ONNX input of data type %d is not supported", (int) input->type);
	return input->is_rounded || input->type != GPF_ONNX_DOUBLE;
}

static const char *
keep_name(GpfHead *head, const char *name)
{
	return gpf_copy_text(&head->arena, name, strlen(name));
}

static void
settle_precision(Model *model)
{
	GpfHead *head = model->head;

	head->inputs.float32_input = gpf_onnx_rounds_input(model->result.terms[0].input);
	for (size_t i = 1; i < model->result.n_terms; i++)
		if (gpf_onnx_rounds_input(model->result.terms[i].input) != head->inputs.float32_input)
			gpf_fail(GPF_UNSUPPORTED, GPF_HINT_EXACT_ANY,
					 "the ONNX graph gives float32 to some trees and float64 to others");
}

static void
describe_outputs(Model *model)
{
	const GpfFlow *result = &model->result;
	const GpfOnnxEnsemble *first = result->terms[0].ensemble;
	GpfHead *head = model->head;

	head->outputs.link = result->link;
	head->outputs.output_scale = result->output_scale;
	head->outputs.output_shift = result->output_shift;
	memcpy(head->outputs.base, result->base, head->outputs.n_sums * sizeof(*head->outputs.base));
	if (result->link == GPF_LINK_EXP2 && result->output_scale < 0)
		head->outputs.task = GPF_ANOMALY;
	if (!result->has_classes)
		return;

	size_t n_classes = head->outputs.n_sums == 1 ? 2 : head->outputs.n_sums;

	head->outputs.task = head->outputs.n_sums == 1 ? GPF_BINARY : GPF_MULTICLASS;
	head->outputs.class_labels = GPF_NEW(&head->arena, const char *, n_classes);
	for (size_t k = 0; k < n_classes && result->labels != NULL; k++)
		head->outputs.class_labels[k] = keep_name(head, result->labels[k]);
	for (uint32_t k = 0; k < head->outputs.n_sums && first->is_forest; k++)
		head->outputs.divisors[k] = (double) first->n_trees;
	if (first->is_forest)
		model->import->leaf_total = 1;
}

static void
note_exact_values(Model *model, const GpfFlowTerm *term)
{
	const GpfOnnxEnsemble *ensemble = term->ensemble;

	for (size_t i = 0; i < ensemble->n_nodes; i++)
	{
		const TreeNode *node = &ensemble->nodes[i];

		if (node->mode == GPF_ONNX_EQ || node->mode == GPF_ONNX_NEQ)
			gpf_exact_note(&model->exact, feature_of(model, term, node), node->threshold);
		for (int32_t j = 0; node->mode == GPF_ONNX_MEMBER && j < node->count; j++)
			gpf_exact_note(&model->exact, feature_of(model, term, node),
						   ensemble->members[node->first + j]);
	}
}

static void
read_leaf(const Model *model, int64_t index, GpfSourceNode *node)
{
	const GpfFlowTerm *term = model->term;
	const GpfOnnxEnsemble *ensemble = term->ensemble;
	const TreeNode *leaf = &ensemble->nodes[index];

	node->is_leaf = true;
	if (!model->has_vectors)
	{
		node->value = term->weight * (term->leaves != NULL ? term->leaves[index]
														   : gpf_onnx_leaf_total(ensemble, leaf));
		return;
	}

	node->values = memset(model->leaf, 0, ensemble->n_targets * sizeof(*model->leaf));
	for (int32_t i = 0; i < leaf->count; i++)
	{
		const GpfOnnxWeight *weight = &ensemble->weights[leaf->first + i];

		model->leaf[weight->target] += term->weight * weight->value;
	}
}

/*
 * Converters write a set as a chain of BRANCH_EQ nodes that all lead to one child when true. That
 * is no tree, so the chain becomes the one split that it stands for.
 */
static void
read_equality_chain(Model *model, const TreeNode *first, GpfSourceNode *node)
{
	const GpfOnnxEnsemble *ensemble = model->term->ensemble;
	const TreeNode *link = first;

	for (size_t length = 0; length < ensemble->n_nodes; length++)
	{
		gpf_exact_add_member(&model->exact, link->threshold, node);
		node->missing_is_true |= link->missing_is_true;
		node->if_false = link->if_false;
		link = &ensemble->nodes[link->if_false];
		if (link->mode != GPF_ONNX_EQ || link->feature != first->feature ||
			link->if_true != first->if_true)
			return;
	}
	gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "tree %u has a cycle", model->head->trees.n_trees);
}

static void
read_exact_split(Model *model, const TreeNode *source, GpfSourceNode *node)
{
	const double *members = model->term->ensemble->members;

	gpf_exact_begin_split(&model->exact, node->column, node);
	if (source->mode == GPF_ONNX_EQ)
		read_equality_chain(model, source, node);
	for (int32_t i = 0; source->mode == GPF_ONNX_MEMBER && i < source->count; i++)
		gpf_exact_add_member(&model->exact, members[source->first + i], node);
	if (source->mode != GPF_ONNX_NEQ)
		return;

	/* The opposite test. NaN differs from everything, whatever the flag says. */
	gpf_exact_add_member(&model->exact, source->threshold, node);
	node->if_true = source->if_false;
	node->if_false = source->if_true;
	node->missing_is_true = false;
}

static void
read_node(void *argument, int64_t index, GpfSourceNode *node)
{
	static const GpfComparison comparisons[] = {
		[GPF_ONNX_LEQ] = GPF_LESS_EQUAL,
		[GPF_ONNX_LT] = GPF_LESS,
		[GPF_ONNX_GTE] = GPF_GREATER_EQUAL,
		[GPF_ONNX_GT] = GPF_GREATER,
	};
	Model *model = argument;
	const TreeNode *source = &model->term->ensemble->nodes[index];

	node->id = source->id;
	if (source->mode == GPF_ONNX_LEAF)
	{
		read_leaf(model, index, node);
		return;
	}

	node->column = feature_of(model, model->term, source);
	node->threshold = source->threshold;
	node->if_true = source->if_true;
	node->if_false = source->if_false;
	node->missing_is_true = source->missing_is_true;
	if (node->column >= model->head->inputs.n_features)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a split uses a feature that the input lacks");
	if (source->mode <= GPF_ONNX_GT)
		node->comparison = comparisons[source->mode];
	else
		read_exact_split(model, source, node);
}

static void
add_trees(Model *model)
{
	const GpfFlow *result = &model->result;

	for (size_t i = 0; i < result->n_terms; i++)
		note_exact_values(model, &result->terms[i]);
	gpf_exact_add_columns(&model->exact);

	model->leaf = GPF_NEW(model->import->scratch, double, result->width);
	for (size_t i = 0; i < result->n_terms; i++)
	{
		const GpfOnnxEnsemble *ensemble = result->terms[i].ensemble;

		model->term = &result->terms[i];
		for (size_t tree = 0; tree < ensemble->n_trees; tree++)
			gpf_builder_add_tree(model->builder, model->sums[i][tree], (int64_t) ensemble->n_nodes,
								 ensemble->roots[tree], read_node, model);
	}
}

bool
gpf_onnx_build_trees(GpfImport *import, GpfBuilder *builder, const GpfFlow *result,
					 size_t n_features, const size_t *first_columns)
{
	Model model = {
		.import = import,
		.builder = builder,
		.result = *result,
		.first_columns = first_columns,
		.exact = {.builder = builder},
		.sums = GPF_NEW(import->scratch, int32_t *, result->n_terms),
	};

	for (size_t i = 0; i < result->n_terms; i++)
		model.sums[i] = survey_ensemble(&model, result->terms[i].ensemble);
	model.head = gpf_builder_begin(
		builder, n_features > 0 ? (int64_t) n_features : count_features(&model),
		(int64_t) result->width, model.has_vectors ? GPF_VECTOR_LEAVES : GPF_SCALAR_LEAVES);
	model.head->library = "onnx";
	settle_precision(&model);
	describe_outputs(&model);
	add_trees(&model);
	return model.has_missing_directions;
}
