/*
 * Hints that name the exact route for a model, for when a converter has lost something of it.
 */
#ifndef GPF_EXACT_HINTS_H
#define GPF_EXACT_HINTS_H

#define GPF_HINT_EXACT_SKLEARN                                                                     \
	"For scikit-learn's own answers, load the model with gpuforest.deploy() or gpuforest.export() in Python."
#define GPF_HINT_EXACT_LIGHTGBM                                                                    \
	"For LightGBM's own answers, load the file from save_model('model.txt')."
#define GPF_HINT_EXACT_XGBOOST                                                                     \
	"For XGBoost's own answers, load the file from save_model('model.json')."
#define GPF_HINT_EXACT_CATBOOST                                                                    \
	"For CatBoost's own answers, load the file from save_model('model.cbm')."
#define GPF_HINT_EXACT_ANY                                                                         \
	"Load the training library's own file instead, or use gpuforest.deploy() or gpuforest.export() in Python."

#endif
