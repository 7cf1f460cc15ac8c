/*
 * Reads the attributes of ONNX's tree operators. TreeEnsembleRegressor and TreeEnsembleClassifier
 * refer to nodes by tree and id; TreeEnsemble refers to them by position, and lists leaves apart.
 * One attribute is decoded at a time, since together they are several times the size of the file.
 */
#include "import/onnx/ensemble.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef GpfOnnxTreeNode TreeNode;

typedef struct Reading
{
	GpfImport *import;
	const GpfOnnxNode *node;
	GpfOnnxEnsemble *ensemble;
} Reading;

/* The attributes that list the leaves' weights. */
typedef struct WeightNames
{
	const char *trees;
	const char *nodes;
	const char *targets;
	const char *values;
} WeightNames;

#define NODE_ATTRIBUTES                                                                            \
	"nodes_featureids", "nodes_modes", "nodes_truenodeids", "nodes_falsenodeids",                  \
		"nodes_missing_value_tracks_true", "nodes_hitrates", "post_transform"
#define NUMBERED_NODE_ATTRIBUTES                                                                   \
	NODE_ATTRIBUTES, "nodes_treeids", "nodes_nodeids", "nodes_values", "base_values"

__attribute__((noreturn)) static void
fail_on(const Reading *reading, const char *name, const char *problem)
{
	gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the attribute %s of the ONNX operator %s %s", name,
			 reading->node->op_type, problem);
}

/* It lasts until the next call of forget(). */
static GpfOnnxList
find(const Reading *reading, const char *name)
{
	GpfOnnxList list = gpf_onnx_attribute(&reading->import->tree_scratch, reading->node, name);

	if (list.count > INT32_MAX / 4)
		fail_on(reading, name, "is too long");
	return list;
}

static GpfOnnxList
get(const Reading *reading, const char *name, size_t count)
{
	GpfOnnxList list = find(reading, name);

	if (list.count != count)
		fail_on(reading, name, "is missing or has the wrong length");
	return list;
}

static void
forget(const Reading *reading)
{
	gpf_arena_free(&reading->import->tree_scratch);
}

static int32_t
index_below(const Reading *reading, const char *name, int64_t index, size_t limit)
{
	if (index < 0 || (uint64_t) index >= limit)
		fail_on(reading, name, "has a value that is out of range");
	return (int32_t) index;
}

/* Which of `choices` an item is: by name in the older operators, by number in TreeEnsemble. */
static int
choose(const Reading *reading, const char *name, const GpfOnnxList *list, size_t index,
	   const char *const *choices)
{
	for (int i = 0; choices[i] != NULL; i++)
		if (list->strings != NULL ? gpf_span_is(list->strings[index], choices[i])
								  : gpf_onnx_integer(list, index) == i)
			return i;
	gpf_fail(GPF_UNSUPPORTED, "Convert the model for an older opset, or upgrade gpuforest.",
			 "\"%.80s\" is not supported as the %s of an ONNX tree operator",
			 gpf_onnx_names(&reading->import->tree_scratch, list)[index], name);
}

/* Fills one int32_t field of the first `count` nodes. Leaves may hold any filler. */
static void
read_field(const Reading *reading, const char *name, size_t count, size_t offset)
{
	GpfOnnxList list = get(reading, name, count);

	for (size_t i = 0; i < count; i++)
	{
		int64_t value = gpf_onnx_integer(&list, i);
		int32_t narrow = (int32_t) value;

		if (narrow != value)
			fail_on(reading, name, "has a value that is out of range");
		memcpy((char *) &reading->ensemble->nodes[i] + offset, &narrow, sizeof(narrow));
	}
	forget(reading);
}

static void
read_nodes(const Reading *reading, const char *thresholds_name)
{
	static const char *const modes[] = {"BRANCH_LEQ",	 "BRANCH_LT", "BRANCH_GTE",
										"BRANCH_GT",	 "BRANCH_EQ", "BRANCH_NEQ",
										"BRANCH_MEMBER", "LEAF",	  NULL};
	GpfOnnxList list = find(reading, "nodes_modes");
	size_t count = reading->ensemble->n_nodes = list.count;
	TreeNode *nodes = reading->ensemble->nodes = GPF_NEW(reading->import->scratch, TreeNode, count);

	if (count == 0)
		fail_on(reading, "nodes_modes", "is missing");
	for (size_t i = 0; i < count; i++)
		nodes[i].mode = (uint8_t) choose(reading, "nodes_modes", &list, i, modes);
	forget(reading);

	list = get(reading, thresholds_name, count);
	for (size_t i = 0; i < count; i++)
		nodes[i].threshold = gpf_onnx_number(&list, i);
	forget(reading);

	list = find(reading, "nodes_missing_value_tracks_true");
	for (size_t i = 0; i < count && i < list.count; i++)
		nodes[i].missing_is_true = gpf_onnx_integer(&list, i) != 0;
	forget(reading);

	read_field(reading, "nodes_featureids", count, offsetof(TreeNode, feature));
	read_field(reading, "nodes_truenodeids", count, offsetof(TreeNode, if_true));
	read_field(reading, "nodes_falsenodeids", count, offsetof(TreeNode, if_false));
}

static int
compare_nodes(const void *a, const void *b)
{
	const TreeNode *first = a;
	const TreeNode *second = b;

	if (first->tree != second->tree)
		return first->tree < second->tree ? -1 : 1;
	return (first->id > second->id) - (first->id < second->id);
}

/* Sorts the nodes by tree and id. A tree's root is the first of its nodes that the file lists. */
static void
sort_nodes(const Reading *reading)
{
	GpfOnnxEnsemble *ensemble = reading->ensemble;
	TreeNode *nodes = ensemble->nodes;
	bool is_sorted = true;
	size_t room = 0;

	for (size_t i = 0; i < ensemble->n_nodes; i++)
	{
		nodes[i].first = (int32_t) i;
		is_sorted &= i == 0 || compare_nodes(&nodes[i - 1], &nodes[i]) < 0;
	}
	if (!is_sorted)
		qsort(nodes, ensemble->n_nodes, sizeof(*nodes), compare_nodes);

	for (size_t i = 0; i < ensemble->n_nodes; i++)
	{
		if (i == 0 || nodes[i].tree != nodes[i - 1].tree)
		{
			ensemble->roots = gpf_grow(reading->import->scratch, ensemble->roots, &room,
									   ensemble->n_trees + 1, sizeof(int32_t));
			ensemble->roots[ensemble->n_trees++] = (int32_t) i;
		}
		else if (nodes[i].id == nodes[i - 1].id)
			fail_on(reading, "nodes_nodeids", "lists a node twice");
		else if (nodes[i].first < nodes[ensemble->roots[ensemble->n_trees - 1]].first)
			ensemble->roots[ensemble->n_trees - 1] = (int32_t) i;
	}
}

/* Ids mostly run without gaps, so a node is first looked for by its distance from another. */
static int32_t
position_of(const GpfOnnxEnsemble *ensemble, int64_t tree, int64_t id, size_t near)
{
	const TreeNode *nodes = ensemble->nodes;
	TreeNode key = {.tree = (int32_t) tree, .id = (int32_t) id};
	size_t guess = near + (size_t) ((int64_t) key.id - nodes[near].id);
	const TreeNode *found =
		guess < ensemble->n_nodes && compare_nodes(&key, &nodes[guess]) == 0
			? &nodes[guess]
			: bsearch(&key, nodes, ensemble->n_nodes, sizeof(key), compare_nodes);

	if (found == NULL || key.tree != tree || key.id != id)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "tree %" PRId64 " refers to node %" PRId64 ", which it lacks", tree, id);
	return (int32_t) (found - nodes);
}

static void
link_children(const Reading *reading)
{
	const GpfOnnxEnsemble *ensemble = reading->ensemble;

	for (size_t i = 0; i < ensemble->n_nodes; i++)
	{
		TreeNode *node = &ensemble->nodes[i];

		if (node->mode == GPF_ONNX_MEMBER)
			fail_on(reading, "nodes_modes", "has BRANCH_MEMBER, which belongs to TreeEnsemble");
		if (node->mode == GPF_ONNX_LEAF)
			continue;
		node->if_true = position_of(ensemble, node->tree, node->if_true, i);
		node->if_false = position_of(ensemble, node->tree, node->if_false, i);
	}
}

/* Gives each node its range of `weights`, and returns the place there of each of the file's. */
static int32_t *
place_weights(const Reading *reading, const WeightNames *names)
{
	GpfOnnxEnsemble *ensemble = reading->ensemble;
	GpfOnnxList trees = find(reading, names->trees);
	GpfOnnxList ids = get(reading, names->nodes, trees.count);
	int32_t *places = GPF_NEW(reading->import->scratch, int32_t, trees.count);
	int32_t end = 0;

	ensemble->n_weights = trees.count;
	for (size_t i = 0; i < trees.count; i++)
	{
		places[i] = position_of(ensemble, gpf_onnx_integer(&trees, i), gpf_onnx_integer(&ids, i),
								i > 0 ? places[i - 1] : 0);
		ensemble->nodes[places[i]].count++;
	}
	forget(reading);

	for (size_t i = 0; i < ensemble->n_nodes; i++)
		ensemble->nodes[i].first = end += ensemble->nodes[i].count;
	for (size_t i = ensemble->n_weights; i-- > 0;)
		places[i] = --ensemble->nodes[places[i]].first;
	return places;
}

/* With no `places`, the weights stay in the file's order. */
static void
read_weights(const Reading *reading, const WeightNames *names, const int32_t *places)
{
	GpfOnnxEnsemble *ensemble = reading->ensemble;
	GpfOnnxList targets = get(reading, names->targets, ensemble->n_weights);
	GpfOnnxList values = get(reading, names->values, ensemble->n_weights);

	ensemble->weights = GPF_NEW(reading->import->scratch, GpfOnnxWeight, ensemble->n_weights);
	for (size_t i = 0; i < ensemble->n_weights; i++)
		ensemble->weights[places != NULL ? (size_t) places[i] : i] = (GpfOnnxWeight){
			gpf_onnx_number(&values, i),
			index_below(reading, names->targets, gpf_onnx_integer(&targets, i),
						ensemble->n_targets),
		};
	forget(reading);
}

static void
read_numbered_trees(const Reading *reading, const WeightNames *names)
{
	read_nodes(reading, "nodes_values");
	read_field(reading, "nodes_treeids", reading->ensemble->n_nodes, offsetof(TreeNode, tree));
	read_field(reading, "nodes_nodeids", reading->ensemble->n_nodes, offsetof(TreeNode, id));
	sort_nodes(reading);
	link_children(reading);

	int32_t *places = place_weights(reading, names);

	read_weights(reading, names, places);
	gpf_release(reading->import->scratch, places);
}

/* Reads what all three operators have besides their trees. */
static Reading
begin(GpfImport *import, const GpfOnnxNode *node, int64_t n_targets)
{
	static const char *const aggregates[] = {"AVERAGE", "SUM", "MIN", "MAX", NULL};
	static const char *const transforms[] = {"NONE",		 "SOFTMAX", "LOGISTIC",
											 "SOFTMAX_ZERO", "PROBIT",	NULL};
	static const GpfLink links[] = {GPF_LINK_IDENTITY, GPF_LINK_SOFTMAX, GPF_LINK_SIGMOID,
									GPF_LINK_SOFTMAX_ZERO, GPF_LINK_PROBIT};
	GpfOnnxEnsemble *ensemble = GPF_NEW(import->scratch, GpfOnnxEnsemble, 1);
	Reading reading = {import, node, ensemble};
	GpfOnnxList aggregate = find(&reading, "aggregate_function");
	GpfOnnxList transform = find(&reading, "post_transform");
	GpfOnnxList base = find(&reading, "base_values");
	int function =
		aggregate.count > 0 ? choose(&reading, "aggregate_function", &aggregate, 0, aggregates) : 1;

	if (function > 1)
		gpf_fail(GPF_UNSUPPORTED, "Only trees that are summed or averaged can be scored.",
				 "the ONNX aggregate_function %s is not supported", aggregates[function]);
	if (n_targets < 1 || n_targets > GPF_MAX_SUMS)
		gpf_fail(n_targets < 1 ? GPF_BAD_FILE : GPF_TOO_LARGE, GPF_HINT_DAMAGED,
				 "the ONNX operator %s has %" PRId64 " targets or classes; the limit is 1 to %d",
				 node->op_type, n_targets, GPF_MAX_SUMS);
	if (base.count > (size_t) n_targets)
		fail_on(&reading, "base_values", "is too long");

	ensemble->is_averaged = function == 0;
	if (transform.count > 0)
		ensemble->link = links[choose(&reading, "post_transform", &transform, 0, transforms)];
	ensemble->n_targets = (size_t) n_targets;
	ensemble->n_base_values = base.count;
	gpf_builder_spend(import->builder, ensemble->n_targets, sizeof(double), "base values");
	ensemble->base = GPF_NEW(import->scratch, double, ensemble->n_targets);
	for (size_t k = 0; k < base.count; k++)
		ensemble->base[k] = gpf_onnx_number(&base, k);
	return reading;
}

static Reading
begin_regressor(GpfImport *import, const GpfOnnxNode *node, const char *const *attributes)
{
	gpf_onnx_check_attributes(node, attributes);

	Reading reading = begin(import, node, gpf_onnx_setting(import->scratch, node, "n_targets", 0));
	GpfOnnxEnsemble *ensemble = reading.ensemble;

	if (ensemble->n_targets == 1 && ensemble->link != GPF_LINK_IDENTITY &&
		ensemble->link != GPF_LINK_PROBIT)
	{
		ensemble->link = GPF_LINK_IDENTITY;
		gpf_notice(import, "To apply a sigmoid, follow the trees with a Sigmoid operator.",
				   "the post_transform of a regressor with one target is ignored, as it is by "
				   "ONNX Runtime");
	}
	return reading;
}

static void
check_base_values(const Reading *reading)
{
	const GpfOnnxEnsemble *ensemble = reading->ensemble;

	if (ensemble->n_base_values > 0 && ensemble->n_base_values != ensemble->n_targets)
		fail_on(reading, "base_values", "has the wrong length");
}

GpfOnnxEnsemble *
gpf_onnx_regressor(GpfImport *import, const GpfOnnxNode *node)
{
	static const char *const attributes[] = {
		NUMBERED_NODE_ATTRIBUTES, "n_targets",	"aggregate_function", "target_treeids",
		"target_nodeids",		  "target_ids", "target_weights",	  NULL,
	};
	static const WeightNames names = {"target_treeids", "target_nodeids", "target_ids",
									  "target_weights"};
	Reading reading = begin_regressor(import, node, attributes);

	check_base_values(&reading);
	read_numbered_trees(&reading, &names);
	return reading.ensemble;
}

GpfOnnxEnsemble *
gpf_onnx_classifier(GpfImport *import, const GpfOnnxNode *node)
{
	static const char *const attributes[] = {
		NUMBERED_NODE_ATTRIBUTES, "classlabels_int64s", "classlabels_strings", "class_treeids",
		"class_nodeids",		  "class_ids",			"class_weights",	   NULL,
	};
	static const WeightNames names = {"class_treeids", "class_nodeids", "class_ids",
									  "class_weights"};
	GpfOnnxList labels = gpf_onnx_attribute(import->scratch, node, "classlabels_strings");

	gpf_onnx_check_attributes(node, attributes);
	if (labels.count == 0)
		labels = gpf_onnx_attribute(import->scratch, node, "classlabels_int64s");

	Reading reading = begin(import, node, (int64_t) labels.count);

	if (labels.count != 2)
		check_base_values(&reading);
	reading.ensemble->labels = gpf_onnx_names(import->scratch, &labels);
	read_numbered_trees(&reading, &names);
	gpf_onnx_settle_classes(reading.ensemble);
	return reading.ensemble;
}

/* Adds a node for each branch of one side that ends in a leaf, since leaves may be shared. */
static void
add_leaves(const Reading *reading, size_t n_splits, bool side)
{
	GpfOnnxEnsemble *ensemble = reading->ensemble;
	const char *name = side ? "nodes_truenodeids" : "nodes_falsenodeids";
	GpfOnnxList to_leaf = get(reading, side ? "nodes_trueleafs" : "nodes_falseleafs", n_splits);
	size_t count = ensemble->n_nodes;

	for (size_t i = 0; i < n_splits; i++)
		count += gpf_onnx_integer(&to_leaf, i) != 0;
	ensemble->nodes =
		gpf_resize(reading->import->scratch, ensemble->nodes, count, sizeof(TreeNode));

	for (size_t i = 0; i < n_splits; i++)
	{
		int32_t *child = side ? &ensemble->nodes[i].if_true : &ensemble->nodes[i].if_false;
		bool is_leaf = gpf_onnx_integer(&to_leaf, i) != 0;

		index_below(reading, name, *child, is_leaf ? ensemble->n_weights : n_splits);
		if (!is_leaf)
			continue;
		ensemble->nodes[ensemble->n_nodes] =
			(TreeNode){.mode = GPF_ONNX_LEAF, .id = *child, .first = *child, .count = 1};
		*child = (int32_t) ensemble->n_nodes++;
	}
	forget(reading);
}

/* The sets follow one another in the order of their nodes, each ended by NaN. */
static void
read_sets(const Reading *reading)
{
	GpfOnnxEnsemble *ensemble = reading->ensemble;
	GpfOnnxList list = find(reading, "membership_values");
	size_t at = 0;

	ensemble->members = GPF_NEW(reading->import->scratch, double, list.count);
	for (size_t i = 0; i < list.count; i++)
		ensemble->members[i] = gpf_onnx_number(&list, i);

	for (size_t i = 0; i < ensemble->n_nodes; i++)
	{
		TreeNode *node = &ensemble->nodes[i];

		node->id = (int32_t) i;
		if (node->mode == GPF_ONNX_LEAF)
			fail_on(reading, "nodes_modes", "has a value that is out of range");
		if (node->mode != GPF_ONNX_MEMBER)
			continue;
		if (at >= list.count)
			fail_on(reading, "membership_values", "has too few sets");
		for (node->first = (int32_t) at; at < list.count && !isnan(ensemble->members[at]); at++)
			node->count++;
		at++;
	}
	forget(reading);
}

GpfOnnxEnsemble *
gpf_onnx_tree_ensemble(GpfImport *import, const GpfOnnxNode *node)
{
	static const char *const attributes[] = {
		NODE_ATTRIBUTES,
		"nodes_splits",
		"nodes_trueleafs",
		"nodes_falseleafs",
		"membership_values",
		"tree_roots",
		"leaf_targetids",
		"leaf_weights",
		"n_targets",
		"aggregate_function",
		NULL,
	};
	static const WeightNames names = {.targets = "leaf_targetids", .values = "leaf_weights"};
	Reading reading = begin_regressor(import, node, attributes);
	GpfOnnxEnsemble *ensemble = reading.ensemble;

	read_nodes(&reading, "nodes_splits");
	read_sets(&reading);
	ensemble->n_weights = find(&reading, names.targets).count;
	read_weights(&reading, &names, NULL);

	size_t n_splits = ensemble->n_nodes;
	GpfOnnxList roots = find(&reading, "tree_roots");

	ensemble->n_trees = roots.count;
	ensemble->roots = GPF_NEW(import->scratch, int32_t, roots.count);
	for (size_t i = 0; i < roots.count; i++)
		ensemble->roots[i] =
			index_below(&reading, "tree_roots", gpf_onnx_integer(&roots, i), n_splits);
	add_leaves(&reading, n_splits, true);
	add_leaves(&reading, n_splits, false);
	return ensemble;
}

double
gpf_onnx_leaf_total(const GpfOnnxEnsemble *ensemble, const TreeNode *leaf)
{
	double total = 0;

	for (int32_t i = 0; i < leaf->count; i++)
		total += ensemble->weights[leaf->first + i].value;
	return total;
}
