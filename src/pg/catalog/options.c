/*
 * Turns the named arguments of gpuforest_load() into the reader's options.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "pg/catalog/options.h"
#include "pg/report.h"

static const char **
names_argument(FunctionCallInfo fcinfo, int position, const char *argument, uint32 *count)
{
	if (PG_ARGISNULL(position))
		return NULL;

	ArrayType *array = PG_GETARG_ARRAYTYPE_P(position);
	Datum *elements;
	int n_elements;

	if (ARR_NDIM(array) != 1 || array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be a one-dimensional array, not empty and without nulls", argument),
				errhint("Give every name, in the model's order, or leave the argument out."));
	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &n_elements);

	const char **names = palloc(n_elements * sizeof(char *));

	for (int i = 0; i < n_elements; i++)
	{
		char *name = TextDatumGetCString(elements[i]);
		int length;

		names[i] = gpf_to_utf8(name, (int) strlen(name), &length);
	}
	*count = n_elements;
	return names;
}

static GpfChoice
choice_argument(FunctionCallInfo fcinfo, int position, const char *argument, const char *no,
				const char *yes)
{
	if (PG_ARGISNULL(position))
		return GPF_UNSET;

	char *value = text_to_cstring(PG_GETARG_TEXT_PP(position));

	if (strcmp(value, no) != 0 && strcmp(value, yes) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for %s: \"%s\"", argument, value),
				errhint("Valid values are \"%s\" and \"%s\".", no, yes));
	return strcmp(value, yes) == 0 ? GPF_YES : GPF_NO;
}

GpfImportOptions
gpf_load_options(FunctionCallInfo fcinfo)
{
	static const GpfArrayCategories array_categories[] = {
		[GPF_UNSET] = GPF_ARRAYS_UNDECLARED,
		[GPF_NO] = GPF_ARRAYS_HOLD_CODES,
		[GPF_YES] = GPF_ARRAYS_HOLD_NAMES,
	};
	GpfImportOptions options = {0};

	options.feature_names =
		names_argument(fcinfo, GPF_LOAD_FEATURE_NAMES, "feature_names", &options.n_feature_names);
	options.class_labels =
		names_argument(fcinfo, GPF_LOAD_CLASS_LABELS, "class_labels", &options.n_class_labels);
	options.has_missing_value = !PG_ARGISNULL(GPF_LOAD_MISSING);
	if (options.has_missing_value)
		options.missing_value = PG_GETARG_FLOAT8(GPF_LOAD_MISSING);
	options.best_trees_only = choice_argument(fcinfo, GPF_LOAD_TREES, "trees", "all", "best");
	options.float32_input =
		choice_argument(fcinfo, GPF_LOAD_INPUT_PRECISION, "input_precision", "float64", "float32");
	options.majority_vote = choice_argument(fcinfo, GPF_LOAD_VOTING, "voting", "soft", "majority");
	options.unknown_is_missing =
		choice_argument(fcinfo, GPF_LOAD_UNKNOWN_CATEGORY, "unknown_category", "error", "missing");
	options.array_categories = array_categories[choice_argument(
		fcinfo, GPF_LOAD_ARRAY_CATEGORIES, "array_categories", "codes", "names")];
	return options;
}
