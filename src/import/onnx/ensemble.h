/*
 * One tree operator of an ONNX graph, in a form that all three of them share.
 */
#ifndef GPF_ENSEMBLE_H
#define GPF_ENSEMBLE_H

#include "import/onnx/file.h"
#include "import/reader.h"

/* As TreeEnsemble numbers them, with leaves last. */
typedef enum GpfOnnxMode
{
	GPF_ONNX_LEQ,
	GPF_ONNX_LT,
	GPF_ONNX_GTE,
	GPF_ONNX_GT,
	GPF_ONNX_EQ,
	GPF_ONNX_NEQ,
	GPF_ONNX_MEMBER,
	GPF_ONNX_LEAF
} GpfOnnxMode;

typedef struct GpfOnnxTreeNode
{
	double threshold;
	int32_t tree;
	int32_t id;
	int32_t feature;
	int32_t if_true; /* positions in `nodes` */
	int32_t if_false;
	int32_t first; /* a leaf's weights, or a set's members */
	int32_t count;
	uint8_t mode;
	bool missing_is_true;
} GpfOnnxTreeNode;

typedef struct GpfOnnxWeight
{
	double value;
	uint32_t target;
} GpfOnnxWeight;

/* Every position and target in it is in range. Features are not checked. */
typedef struct GpfOnnxEnsemble
{
	size_t n_nodes;
	GpfOnnxTreeNode *nodes;
	size_t n_trees;
	int32_t *roots;
	size_t n_weights;
	GpfOnnxWeight *weights;
	double *members;

	size_t n_targets;
	size_t n_base_values; /* as the file has them */
	double *base;		  /* for each target */
	bool is_averaged;
	GpfLink link;

	/* A classifier's. With two classes there is one target, which speaks for the second. */
	const char **labels;
	bool is_forest; /* leaves are the classes' shares, and are averaged */

	bool is_used; /* by the forest being built */
} GpfOnnxEnsemble;

GpfOnnxEnsemble *gpf_onnx_regressor(GpfImport *import, const GpfOnnxNode *node);
GpfOnnxEnsemble *gpf_onnx_classifier(GpfImport *import, const GpfOnnxNode *node);
GpfOnnxEnsemble *gpf_onnx_tree_ensemble(GpfImport *import, const GpfOnnxNode *node);

/* The sum of a leaf's weights, whatever their targets. */
double gpf_onnx_leaf_total(const GpfOnnxEnsemble *ensemble, const GpfOnnxTreeNode *leaf);

/* Works out what a classifier's scores mean, and reduces two classes to one target. */
void gpf_onnx_settle_classes(GpfOnnxEnsemble *ensemble);

#endif
