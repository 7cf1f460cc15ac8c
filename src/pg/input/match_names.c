/*
 * Matches a model's features to the columns of a row or the keys of an object.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "utils/formatting.h"

#include "pg/catalog/relations.h"
#include "pg/input/decoder.h"
#include "pg/report.h"

#define UNMATCHED (-1)

/* The ways to compare names, in the order that they are tried. */
typedef enum Spelling
{
	EXACT,
	CLIPPED, /* as the server cuts a long identifier */
	FOLDED,	 /* in lower case, with "_" for spaces and punctuation */
	CLIPPED_AND_FOLDED
} Spelling;

typedef struct Field
{
	const char *spelled;
	int index;
} Field;

typedef struct Match
{
	GpfDecoder *decoder;
	char **names;
	int n_names;
	const char *noun;
	int *owners; /* for each field, the feature that took it */
	int *fields; /* for each feature, its field */
} Match;

char *
gpf_feature_label(const GpfHead *head, uint32 feature)
{
	const char *name = head->inputs.features[feature].name;

	return name ? psprintf("\"%s\"", gpf_message_text(name)) : psprintf("%u", feature + 1);
}

static const char *
fold(const char *name)
{
	char *folded = str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);

	for (char *c = folded; *c; c++)
	{
		if (!IS_HIGHBIT_SET(*c) && !(*c >= 'a' && *c <= 'z') && !(*c >= '0' && *c <= '9'))
			*c = '_';
	}
	return folded;
}

static const char *
spell_feature(const GpfFeature *feature, Spelling spelling)
{
	const char *name = gpf_message_text(feature->name);

	if (spelling == CLIPPED || spelling == CLIPPED_AND_FOLDED)
		name = pnstrdup(name, pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1));
	return spelling >= FOLDED ? fold(name) : name;
}

static int
compare_fields(const void *a, const void *b)
{
	return strcmp(((const Field *) a)->spelled, ((const Field *) b)->spelled);
}

/* The fields that no feature has taken, sorted. */
static int
list_free_fields(const Match *match, Spelling spelling, Field *fields)
{
	int count = 0;

	for (int i = 0; i < match->n_names; i++)
	{
		if (match->names[i] && match->owners[i] == UNMATCHED)
			fields[count++] =
				(Field){spelling >= FOLDED ? fold(match->names[i]) : match->names[i], i};
	}
	qsort(fields, count, sizeof(Field), compare_fields);
	return count;
}

static bool
take_field(Match *match, uint32 feature, const Field *field, const Field *twin)
{
	GpfProblem *problem = &match->decoder->problem;
	const GpfHead *head = match->decoder->head;
	const char *model = match->decoder->model->version->name;
	int owner = match->owners[field->index];

	if (twin)
	{
		gpf_refuse(
			problem, ERRCODE_AMBIGUOUS_COLUMN, "Give exactly one of them the feature's own name.",
			"feature %s of model \"%s\" is ambiguous", gpf_feature_label(head, feature), model);
		problem->detail = psprintf("It matches both %s \"%s\" and %s \"%s\".", match->noun,
								   match->names[Min(field->index, twin->index)], match->noun,
								   match->names[Max(field->index, twin->index)]);
		return false;
	}
	if (owner != UNMATCHED)
	{
		gpf_refuse(problem, ERRCODE_AMBIGUOUS_COLUMN,
				   "Load the model with feature_names that tell them apart.",
				   "%s \"%s\" is ambiguous for model \"%s\"", match->noun,
				   match->names[field->index], model);
		problem->detail =
			psprintf("It matches both feature %s and feature %s.", gpf_feature_label(head, owner),
					 gpf_feature_label(head, feature));
		return false;
	}
	match->owners[field->index] = (int) feature;
	match->fields[feature] = field->index;
	return true;
}

/* Gives each feature that lacks a field the one that it matches in this spelling, if any. */
static bool
match_spelling(Match *match, Spelling spelling, uint32 *n_unmatched)
{
	const GpfHead *head = match->decoder->head;
	Field *fields = palloc(sizeof(Field) * match->n_names);
	int count = list_free_fields(match, spelling, fields);

	for (uint32 feature = 0; feature < head->inputs.n_features; feature++)
	{
		if (match->fields[feature] != UNMATCHED)
			continue;

		Field key = {spell_feature(&head->inputs.features[feature], spelling), 0};
		const Field *found = bsearch(&key, fields, count, sizeof(Field), compare_fields);
		const Field *twin = NULL;

		if (!found)
			continue;
		while (found > fields && compare_fields(found - 1, &key) == 0)
			found--;
		if (found + 1 < fields + count && compare_fields(found + 1, &key) == 0)
			twin = found + 1;
		if (!take_field(match, feature, found, twin))
			return false;
		--*n_unmatched;
	}
	return true;
}

static bool
refuse_absent(const Match *match, uint32 n_unmatched)
{
	GpfDecoder *decoder = match->decoder;
	uint32 feature = 0;

	while (match->fields[feature] != UNMATCHED)
		feature++;
	gpf_refuse(
		&decoder->problem, ERRCODE_UNDEFINED_COLUMN,
		"Add it, as a null if its value is missing. The view gpuforest_models lists each model's "
		"feature_names.",
		"no %s matches feature %s of model \"%s\"", match->noun,
		gpf_feature_label(decoder->head, feature), decoder->model->version->name);
	decoder->problem.feature = (int) feature;
	if (n_unmatched > 1)
		decoder->problem.detail = psprintf("%u of the model's %u features have no %s.", n_unmatched,
										   decoder->head->inputs.n_features, match->noun);
	return false;
}

/* The n of a name "fn", as ROW() gives its fields, or 0. */
static long
anonymous_position(const char *name)
{
	char *end;

	if (!name || name[0] != 'f' || name[1] < '1' || name[1] > '9')
		return 0;

	long position = strtol(name + 1, &end, 10);

	return *end == '\0' ? position : 0;
}

/* How many fields there are, if they are called f1 to fn in that order; otherwise 0. */
static int
count_anonymous(char **names, int n_names)
{
	int count = 0;

	for (int i = 0; i < n_names; i++)
	{
		if (names[i] && anonymous_position(names[i]) != ++count)
			return 0;
	}
	return count;
}

/*
 * Whether fields called f1 to fn must not be trusted. Stored documents are, if those are the
 * model's own names: they would otherwise have no way to be scored.
 */
static bool
may_have_lost_names(const GpfDecoder *decoder)
{
	const GpfHead *head = decoder->head;
	bool has_those_names = true;

	if (!decoder->may_lack_names || !head->inputs.features[0].name)
		return false;
	for (uint32 feature = 0; feature < head->inputs.n_features; feature++)
		has_those_names &= anonymous_position(head->inputs.features[feature].name) == feature + 1;
	return !has_those_names || decoder->form == GPF_FORM_RECORD;
}

static bool
match_positions(const Match *match, int count)
{
	GpfDecoder *decoder = match->decoder;
	const GpfHead *head = decoder->head;

	if (may_have_lost_names(decoder))
	{
		gpf_refuse(
			&decoder->problem, ERRCODE_FEATURE_NOT_SUPPORTED,
			OidIsValid(gpf_internal_schema())
				? "Pass the subquery's row straight to gpuforest, cast it to a named type, or use an "
				  "array."
				: "Run ALTER EXTENSION gpuforest UPDATE, cast the row to a named type, or use an array.",
			"the features given to model \"%s\" may have lost their names",
			decoder->model->version->name);
		decoder->problem.detail =
			"They are called f1 to fn, as Citus calls a subquery's columns on a worker.";
		return false;
	}
	for (uint32 feature = 0; feature < head->inputs.n_features; feature++)
	{
		long position = anonymous_position(head->inputs.features[feature].name);

		if (position > 0 && position <= count && position != feature + 1)
		{
			gpf_refuse(&decoder->problem, ERRCODE_AMBIGUOUS_COLUMN,
					   "Pass the features as an array.",
					   "%s \"f%ld\" is ambiguous for model \"%s\"", match->noun, position,
					   decoder->model->version->name);
			decoder->problem.detail =
				psprintf("Fields called f1 to f%d go by position, but the model gives that "
						 "name to its feature at position %u.",
						 count, feature + 1);
			return false;
		}
	}
	if (!gpf_check_feature_count(decoder, count))
	{
		/* Every record of a type has as many fields. */
		decoder->problem.is_in_row = false;
		return false;
	}
	for (int i = 0, feature = 0; i < match->n_names; i++)
	{
		if (match->names[i])
			match->fields[feature++] = i;
	}
	return true;
}

static bool
match_by_name(Match *match)
{
	GpfDecoder *decoder = match->decoder;
	uint32 n_unmatched = decoder->head->inputs.n_features;

	if (!decoder->head->inputs.features[0].name)
		return gpf_refuse(&decoder->problem, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
						  "Pass the features as an array, or load the model with feature_names.",
						  "model \"%s\" has no feature names to match %ss with",
						  decoder->model->version->name, match->noun);
	for (uint32 feature = 0; feature < n_unmatched; feature++)
		match->fields[feature] = UNMATCHED;
	for (int i = 0; i < match->n_names; i++)
		match->owners[i] = UNMATCHED;
	for (Spelling spelling = EXACT; spelling <= CLIPPED_AND_FOLDED && n_unmatched > 0; spelling++)
	{
		if (!match_spelling(match, spelling, &n_unmatched))
			return false;
	}
	return n_unmatched == 0 || refuse_absent(match, n_unmatched);
}

int *
gpf_match_names(GpfDecoder *decoder, char **names, int n_names, const char *noun)
{
	Match match = {.decoder = decoder,
				   .names = names,
				   .n_names = n_names,
				   .noun = noun,
				   .owners = palloc(sizeof(int) * n_names),
				   .fields = palloc(sizeof(int) * decoder->head->inputs.n_features)};
	int n_anonymous = count_anonymous(names, n_names);
	bool is_matched =
		n_anonymous > 0 ? match_positions(&match, n_anonymous) : match_by_name(&match);

	return is_matched ? match.fields : NULL;
}
