/*
 * After early stopping the file keeps every tree, and XGBoost's interfaces differ in which they
 * use.
 */
#include <inttypes.h>
#include <math.h>

#include "import/xgboost/xgboost.h"

/* Before 1.6, num_parallel_tree shows only in the order of the trees, or in best_ntree_limit. */
static int64_t
count_parallel_trees(const GpfXgboostModel *model, int64_t best_iteration)
{
	int64_t count =
		gpf_int_or(gpf_find(model->ensemble, "gbtree_model_param"), "num_parallel_tree", 0);

	if (count > 0)
		return count;
	if (model->head->outputs.n_sums > 1)
	{
		while ((size_t) count < model->n_trees && model->outputs[count] == 0)
			count++;
		return count;
	}

	count = gpf_int_or(model->attributes, "best_ntree_limit",
					   gpf_int_or(model->estimator, "best_ntree_limit", 0));
	if (count == 0)
		count = gpf_int_or(model->attributes, "best_ntreelimit", 0);
	if (count > 0)
		return count / (best_iteration + 1);
	if (model->import->options->best_trees_only == GPF_YES)
		gpf_notice(model->import, "If num_parallel_tree was set, train with only the best rounds.",
				   "the file does not say how many trees a round has: taking it to be one");
	return 1;
}

/* The trees of rounds 0 to best_iteration. A sliced model may have fewer rounds than that. */
static size_t
count_best_trees(const GpfXgboostModel *model, int64_t best_iteration)
{
	const GpfJson *list = gpf_find(model->ensemble, "iteration_indptr");
	size_t n_starts = gpf_count(list);
	double count = (double) model->n_trees;

	if (best_iteration < 0 || best_iteration >= GPF_MAX_TREES)
		count = 0;
	else if (n_starts == 0)
		count =
			(double) (best_iteration + 1) * (double) count_parallel_trees(model, best_iteration) *
			(model->head->trees.leaf_kind == GPF_VECTOR_LEAVES ? 1 : model->head->outputs.n_sums);
	else if ((size_t) best_iteration + 1 < n_starts)
		count = (double) gpf_ints(model->import->scratch, list, n_starts)[best_iteration + 1];

	if (count < 1)
		gpf_fail(GPF_BAD_FILE, GPF_HINT_DAMAGED,
				 "best_iteration %" PRId64 " does not fit the trees", best_iteration);
	return (size_t) fmin(count, (double) model->n_trees);
}

/*
 * What saved the file, if that stops at the best round after early stopping, or else NULL. Python's
 * Booster does not stop. R does, but from 2.0 its files look just like Booster's.
 */
static const char *
stops_at_best(const GpfXgboostModel *model)
{
	if (gpf_find(model->attributes, "scikit_learn") != NULL)
		return "XGBoost's scikit-learn classes do";
	return gpf_find(model->attributes, "best_ntreelimit") != NULL ? "R's predict() does" : NULL;
}

size_t
gpf_xgboost_count_trees_to_use(const GpfXgboostModel *model)
{
	const GpfJson *best_iteration = gpf_find(model->attributes, "best_iteration");
	GpfChoice choice = model->import->options->best_trees_only;

	model->import->has_best_iteration = best_iteration != NULL;
	if (best_iteration == NULL || choice == GPF_NO)
		return model->n_trees;

	size_t n_best = count_best_trees(model, gpf_int(best_iteration));

	if (choice == GPF_YES || n_best == model->n_trees)
		return n_best;
	if (stops_at_best(model) != NULL)
	{
		gpf_notice(model->import, "Load it with trees => 'all' to score as Booster.predict() does.",
				   "training stopped early: using the best %zu of %zu trees, as %s", n_best,
				   model->n_trees, stops_at_best(model));
		return n_best;
	}
	gpf_notice(
		model->import,
		"Load it with trees => 'best' to score as R's predict() and the scikit-learn classes do.",
		"training stopped early: using all %zu trees, as Booster.predict() does, though the best "
		"iteration has %zu, which is where R's predict() stops",
		model->n_trees, n_best);
	return model->n_trees;
}
