/*
 * What the parts of the LightGBM reader share: outline.c finds the file's sections, lightgbm.c
 * reads the header, tree.c the trees, and pandas.c the category names.
 */
#ifndef GPF_LIGHTGBM_H
#define GPF_LIGHTGBM_H

#include "import/reader.h"

/* What a first pass over the file finds. */
typedef struct GpfLightGbmOutline
{
	size_t n_trees;
	bool has_linear_leaves;
	bool has_leaf_parents;	  /* up to 2.0.6 */
	bool has_category_counts; /* from 2.0.5 */
	bool has_end_of_trees;	  /* from 2.2 */
	GpfSpan trailer;		  /* what follows the trees */

	/* Filled in from the header. */
	bool is_before_v3;
	bool has_tree_sizes;
} GpfLightGbmOutline;

/* Fails if the trees have no end. */
GpfLightGbmOutline gpf_lightgbm_outline(GpfSpan file);

/* Comes after the trees are added. Fails if it is cut. `infos` is as below. */
void gpf_lightgbm_read_trailer(GpfImport *import, const GpfLightGbmOutline *outline,
							   const GpfSpan *infos);

/*
 * A section is a run of key=value lines, and `keys` ends in NULL. Sets each value to that of its
 * key, or to a zeroed span if it is absent. Takes lines from *rest up to the next tree or the end
 * of them.
 */
void gpf_lightgbm_read_section(GpfSpan *rest, const char *const *keys, GpfSpan *values);

/* Converts one item of the line that has this key. */
int64_t gpf_lightgbm_int(GpfSpan text, const char *key);
double gpf_lightgbm_double(GpfSpan text, const char *key);

/* The items of a list. */
size_t gpf_lightgbm_count(GpfSpan list);

/* Fails unless the list has `count` items. */
void gpf_lightgbm_expect(GpfSpan list, size_t count, const char *key);

/* Takes the lines of one tree, after its Tree= line, from *rest. */
void gpf_lightgbm_add_tree(GpfImport *import, GpfSpan *rest, int64_t output);

/*
 * Gives the lists of the pandas_categorical line to the features that they are for. `infos` has
 * each feature's entry in feature_infos. Features known to be categorical must be GPF_CODED by now.
 */
void gpf_lightgbm_name_categories(GpfImport *import, const GpfJson *lists, const GpfSpan *infos);

#endif
