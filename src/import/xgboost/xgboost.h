/*
 * What the parts of the XGBoost reader share. xgboost.c reads the learner, and calls the others.
 */
#ifndef GPF_XGBOOST_H
#define GPF_XGBOOST_H

#include "import/reader.h"

/* A release of XGBoost as one number, for comparing. */
#define GPF_XGBOOST(major, minor, patch) (((major) *1000 + (minor)) * 1000 + (patch))

typedef struct GpfXgboostModel
{
	GpfImport *import;
	GpfHead *head;
	int version;
	const GpfJson *learner;
	const GpfJson *parameters;
	const GpfJson *attributes; /* may be NULL */
	const GpfJson *estimator;  /* what a scikit-learn class saved; may be NULL */
	const GpfJson *booster;
	const GpfJson *ensemble;  /* the booster's "model" */
	const GpfJson *encodings; /* each feature's category names; may be NULL or empty */
	size_t n_trees;
	const GpfJson *trees;
	const int64_t *outputs; /* of each tree */
} GpfXgboostModel;

/* The model must have `encodings`. */
void gpf_xgboost_read_category_names(const GpfXgboostModel *model);

/* Follows the option `trees`, or else what saved the file, with a notice. */
size_t gpf_xgboost_count_trees_to_use(const GpfXgboostModel *model);

/* How many outputs a leaf of this tree has; 1 for a scalar. */
int64_t gpf_xgboost_leaf_width(const GpfJson *tree);

/* What a split asks of its feature. A feature's are or-ed together. */
typedef enum GpfXgboostTest
{
	GPF_XGBOOST_TESTS_VALUE = 1,
	GPF_XGBOOST_TESTS_PRESENCE = 2 /* as for a one-hot column of a sparse matrix */
} GpfXgboostTest;

/*
 * `version` is that of the release that saved the file. Leaves are multiplied by `weight`. The
 * tree's splits are noted in `tests`, which has an entry for each feature.
 */
void gpf_xgboost_add_tree(GpfImport *import, const GpfJson *source, int version, int64_t output,
						  double weight, uint8_t *tests);

GpfXgboostTest gpf_xgboost_classify_split(float threshold, bool missing_goes_left);

/* Gives a notice if the model looks as if it was trained on a sparse matrix. */
void gpf_xgboost_review_sparsity(GpfImport *import, const GpfInputs *inputs, const uint8_t *tests);

/* For a file with no category names: gives a notice if it has categorical features. */
void gpf_xgboost_review_codes(GpfImport *import, const GpfInputs *inputs);

#endif
