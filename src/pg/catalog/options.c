/*
 * Turns the named arguments of gpuforest_load() into the reader's options, and into the JSON that
 * records them.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/catalog/options.h"
#include "pg/report.h"

typedef enum OptionKind
{
	NAMES,	/* text[] */
	NUMBER, /* float8 */
	CHOICE	/* text */
} OptionKind;

typedef struct Option
{
	const char *name;
	OptionKind kind;
	size_t field;		 /* where the value goes in GpfImportOptions */
	size_t second_field; /* the count of NAMES, or whether a NUMBER is set */
	const char *no;		 /* the two values of a CHOICE */
	const char *yes;
} Option;

#define FIELD(name) offsetof(GpfImportOptions, name)
#define FIELD_OF(options, type, offset) (*(type *) ((char *) (options) + (offset)))

/* In the order of the function's arguments. */
static const Option all_options[] = {
	{"feature_names", NAMES, FIELD(feature_names), FIELD(n_feature_names)},
	{"class_labels", NAMES, FIELD(class_labels), FIELD(n_class_labels)},
	{"missing", NUMBER, FIELD(missing_value), FIELD(has_missing_value)},
	{"trees", CHOICE, FIELD(best_trees_only), .no = "all", .yes = "best"},
	{"input_precision", CHOICE, FIELD(float32_input), .no = "float64", .yes = "float32"},
	{"voting", CHOICE, FIELD(majority_vote), .no = "soft", .yes = "majority"},
	{"unknown_category", CHOICE, FIELD(unknown_is_missing), .no = "error", .yes = "missing"},
	{"array_categories", CHOICE, FIELD(array_categories), .no = "codes", .yes = "names"},
};

StaticAssertDecl((int) GPF_ARRAYS_HOLD_CODES == GPF_NO && (int) GPF_ARRAYS_HOLD_NAMES == GPF_YES,
				 "array_categories is set as a GpfChoice");

static void
set_number(GpfImportOptions *options, const Option *option, double value)
{
	FIELD_OF(options, double, option->field) = value;
	FIELD_OF(options, bool, option->second_field) = true;
}

static void
set_choice(GpfImportOptions *options, const Option *option, const char *value)
{
	bool is_yes = strcmp(value, option->yes) == 0;

	if (!is_yes && strcmp(value, option->no) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for %s: \"%s\"", option->name, value),
				errhint("Valid values are \"%s\" and \"%s\".", option->no, option->yes));
	FIELD_OF(options, GpfChoice, option->field) = is_yes ? GPF_YES : GPF_NO;
}

static void
take_names(GpfImportOptions *options, const Option *option, Datum argument, StringInfo json)
{
	ArrayType *array = DatumGetArrayTypeP(argument);
	Datum *elements;
	int n_elements;

	if (ARR_NDIM(array) != 1 || array_contains_nulls(array))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must be a one-dimensional array, not empty and without nulls", option->name),
			errhint("Give every name, in the model's order, or leave the argument out."));
	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &n_elements);

	const char **names = palloc(n_elements * sizeof(char *));

	for (int i = 0; i < n_elements; i++)
	{
		char *name = TextDatumGetCString(elements[i]);
		int length;

		names[i] = gpf_to_utf8(name, (int) strlen(name), &length);
		appendStringInfoChar(json, i == 0 ? '[' : ',');
		escape_json(json, name);
	}
	appendStringInfoChar(json, ']');
	FIELD_OF(options, const char **, option->field) = names;
	FIELD_OF(options, uint32, option->second_field) = n_elements;
}

/* With all its digits, whatever extra_float_digits is. JSON has no number for NaN or infinity. */
static void
take_number(GpfImportOptions *options, const Option *option, Datum argument, StringInfo json)
{
	double value = DatumGetFloat8(argument);

	set_number(options, option, value);
	appendStringInfo(json, isfinite(value) ? "%s" : "\"%s\"", double_to_shortest_decimal(value));
}

static void
take_choice(GpfImportOptions *options, const Option *option, Datum argument, StringInfo json)
{
	char *value = TextDatumGetCString(argument);

	set_choice(options, option, value);
	escape_json(json, value);
}

GpfLoadOptions
gpf_load_options(FunctionCallInfo fcinfo)
{
	GpfImportOptions options = {0};
	StringInfo json = makeStringInfo();

	for (size_t i = 0; i < lengthof(all_options); i++)
	{
		const Option *option = &all_options[i];
		NullableDatum argument = fcinfo->args[GPF_FIRST_OPTION_ARGUMENT + i];

		if (argument.isnull)
			continue;
		appendStringInfo(json, "%s\"%s\":", json->len > 0 ? "," : "", option->name);
		if (option->kind == NAMES)
			take_names(&options, option, argument.value, json);
		else if (option->kind == NUMBER)
			take_number(&options, option, argument.value, json);
		else
			take_choice(&options, option, argument.value, json);
	}
	return (GpfLoadOptions){options, psprintf("{%s}", json->data)};
}

bool
gpf_set_load_option(GpfImportOptions *options, const char *name, const char *value)
{
	for (const Option *option = all_options; option < all_options + lengthof(all_options); option++)
	{
		if (strcmp(name, option->name) != 0 || option->kind == NAMES)
			continue;
		if (option->kind == NUMBER)
			set_number(options, option,
					   DatumGetFloat8(DirectFunctionCall1(float8in, CStringGetDatum(value))));
		else
			set_choice(options, option, value);
		return true;
	}
	return false;
}
