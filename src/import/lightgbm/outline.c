/*
 * Finds where a LightGBM file's trees end, reads what follows them, and refuses a file that is cut.
 * One cut between two trees would parse, and score wrongly. One cut after them may have lost the
 * names of its categories.
 *
 *     release   version   after the trees
 *     2.0       none      importances
 *     2.1       v2        importances; from 2.1.2, parameters with no line to end them
 *     2.2       v2        "end of trees", importances, and parameters unless it was saved again
 *     2.3 on    v3, v4    "end of trees", importances, parameters
 *
 * Python adds a last line with the category names.
 */
#include <string.h>

#include "import/lightgbm/lightgbm.h"
#include "import/number.h"

#define END_OF_TREES "end of trees"
#define IMPORTANCES "feature importances:"
#define PARAMETERS "parameters:"
#define END_OF_PARAMETERS "end of parameters"
#define LAST_PARAMETER_OF_2_1 "[gpu_use_dp:"
#define CATEGORICAL_PARAMETER "[categorical_feature:"
#define PANDAS_LINE "pandas_categorical:"

__attribute__((noreturn)) static void
refuse_as_cut(const char *line)
{
	gpf_fail(GPF_BAD_FILE, GPF_HINT_TRUNCATED,
			 "the LightGBM file is truncated: it lacks the line \"%s\"", line);
}

/* Takes the next line, as what comes before its first = and what comes after. */
static GpfSpan
take_entry(GpfSpan *rest, GpfSpan *value)
{
	GpfSpan line = gpf_take_line(rest);
	GpfSpan key = gpf_span_trim(gpf_take_until(&line, '='));

	*value = gpf_span_trim(line);
	return key;
}

static bool
ends_trees(GpfSpan key)
{
	return gpf_span_is(key, END_OF_TREES) || gpf_span_is(key, IMPORTANCES);
}

void
gpf_lightgbm_read_section(GpfSpan *rest, const char *const *keys, GpfSpan *values)
{
	while (rest->length > 0)
	{
		GpfSpan value;
		GpfSpan key = take_entry(rest, &value);

		if (gpf_span_is(key, "Tree") || ends_trees(key))
			return;
		for (size_t i = 0; keys[i] != NULL; i++)
		{
			if (gpf_span_is(key, keys[i]))
				values[i] = value;
		}
	}
}

GpfLightGbmOutline
gpf_lightgbm_outline(GpfSpan file)
{
	GpfLightGbmOutline outline = {.trailer = file};
	GpfSpan key = {0};

	while (!ends_trees(key))
	{
		GpfSpan value;

		if (outline.trailer.length == 0)
			refuse_as_cut(END_OF_TREES);
		key = take_entry(&outline.trailer, &value);
		outline.n_trees += gpf_span_is(key, "Tree");
		outline.has_linear_leaves |= gpf_span_is(key, "is_linear") && gpf_span_is(value, "1");
		outline.has_leaf_parents |= gpf_span_is(key, "leaf_parent");
		outline.has_category_counts |= gpf_span_is(key, "num_cat");
	}
	outline.has_end_of_trees = gpf_span_is(key, END_OF_TREES);
	return outline;
}

/* Only this tells that a constant feature was a category. The command line may give names here. */
static void
read_categorical_parameter(GpfHead *head, GpfSpan line)
{
	GpfSpan rest = gpf_span_tail(line, strlen(CATEGORICAL_PARAMETER));
	GpfSpan list = gpf_span_trim(gpf_take_until(&rest, ']'));
	int64_t column;

	while (list.length > 0)
	{
		GpfSpan item = gpf_take_until(&list, ',');

		if (!gpf_parse_int(item.start, item.length, &column))
			return;
		gpf_note_categorical(head, column);
	}
}

/* The count in a line such as "age=12", or 0. */
static double
importance(GpfSpan line)
{
	const char *sign = line.length > 0 ? memrchr(line.start, '=', line.length) : NULL;
	double count;

	if (sign == NULL)
		return 0;
	line = gpf_span_tail(line, (size_t) (sign + 1 - line.start));
	return gpf_parse_double(line.start, line.length, &count) ? count : 0;
}

/* What the importances of a 2.x file add up to. */
static double
count_gainful_splits(const GpfForest *forest)
{
	double count = 0;

	for (uint32_t i = 0; forest->head.trees.has_gains && i < forest->head.trees.n_nodes; i++)
		count += forest->gains[i] > 0;
	return count;
}

static bool
is_start_of(GpfSpan line, const char *whole)
{
	return line.length > 0 && line.length < strlen(whole) &&
		   memcmp(line.start, whole, line.length) == 0;
}

/* What a trailer has, short of the line of category names. */
typedef struct Trailer
{
	double importances;
	bool has_parameters;
	bool ends_parameters;
	GpfSpan last_line;
} Trailer;

static void
check_end(const GpfForest *forest, const GpfLightGbmOutline *outline, const Trailer *trailer)
{
	bool may_end_with_importances = outline->is_before_v3 && !trailer->has_parameters;

	/* A file without tree_sizes is some other program's, and may end with its trees. */
	if (outline->has_end_of_trees && !outline->has_tree_sizes && trailer->last_line.length == 0)
		return;
	if (!trailer->ends_parameters && !may_end_with_importances)
		refuse_as_cut(END_OF_PARAMETERS);
	if (is_start_of(trailer->last_line, PANDAS_LINE))
		refuse_as_cut(PANDAS_LINE);
	if (may_end_with_importances && is_start_of(trailer->last_line, PARAMETERS))
		refuse_as_cut(PARAMETERS);
	if (may_end_with_importances && (outline->has_tree_sizes || !outline->has_end_of_trees) &&
		trailer->importances < count_gainful_splits(forest))
		gpf_fail(GPF_BAD_FILE, GPF_HINT_TRUNCATED,
				 "the LightGBM file is truncated: it lacks some of its feature importances");
}

void
gpf_lightgbm_read_trailer(GpfImport *import, const GpfLightGbmOutline *outline,
						  const GpfSpan *infos)
{
	GpfForest *forest = gpf_builder_forest(import->builder);
	GpfSpan rest = gpf_span_trim(outline->trailer);
	Trailer trailer = {0};

	while (rest.length > 0)
	{
		GpfSpan line = gpf_take_line(&rest);

		if (gpf_span_starts(line, PANDAS_LINE))
		{
			GpfSpan json = gpf_span_tail(line, strlen(PANDAS_LINE));

			gpf_lightgbm_name_categories(
				import, gpf_parse_json(import->scratch, json.start, json.length), infos);
			return;
		}
		if (gpf_span_starts(line, CATEGORICAL_PARAMETER))
			read_categorical_parameter(&forest->head, line);
		trailer.importances += importance(line);
		trailer.has_parameters |= gpf_span_is(line, PARAMETERS);
		trailer.ends_parameters |=
			gpf_span_is(line, END_OF_PARAMETERS) ||
			(!outline->has_end_of_trees && gpf_span_starts(line, LAST_PARAMETER_OF_2_1) &&
			 gpf_span_contains(line, "]"));
		trailer.last_line = line;
	}
	check_end(forest, outline, &trailer);
}
