/*
 * What the two halves of the XGBoost reader share: xgboost.c reads the learner, and xgboost_tree.c
 * the trees.
 */
#ifndef GPF_XGBOOST_H
#define GPF_XGBOOST_H

#include "import/reader.h"

/* A release of XGBoost as one number, for comparing. */
#define GPF_XGBOOST(major, minor, patch) (((major) *1000 + (minor)) * 1000 + (patch))

/* How many outputs a leaf of this tree has; 1 for a scalar. */
int64_t gpf_xgboost_leaf_width(const GpfJson *tree);

/* `version` is that of the release that saved the file. Leaves are multiplied by `weight`. */
void gpf_xgboost_add_tree(GpfImport *import, const GpfJson *source, int version, int64_t output,
						  double weight);

#endif
