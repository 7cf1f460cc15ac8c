/*
 * The names that a driver, or pandas' astype(str), may have made of an SQL value.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "pg/input/spellings.h"
#include "pg/report.h"

#define MOST_SPELLINGS 5

typedef struct Spellings
{
	int count;
	const char *names[MOST_SPELLINGS]; /* in UTF-8, the likeliest first */
} Spellings;

/* A model's names are UTF-8, so one that has no UTF-8 form is not among them. */
static void
add(Spellings *spellings, const char *name)
{
	const char *utf8 = gpf_try_to_utf8(name);

	Assert(spellings->count < MOST_SPELLINGS);
	if (utf8)
		spellings->names[spellings->count++] = utf8;
}

static Spellings
list_spellings(const GpfFeature *feature, const GpfValue *value)
{
	GpfTypeKind kind = value->type->kind;
	bool allows_any = feature->rules & GPF_ANY_SPELLING;
	const char *name = gpf_value_text(value);
	Spellings spellings = {0};

	add(&spellings, name);
	if (kind == GPF_TYPE_BOOL)
	{
		add(&spellings, *value->bytes ? "True" : "False");
		add(&spellings, *value->bytes ? "1" : "0");
		if (allows_any)
		{
			add(&spellings, *value->bytes ? "TRUE" : "FALSE");
			add(&spellings, *value->bytes ? "1.0" : "0.0");
		}
	}
	else if (feature->numeric_names || (allows_any && gpf_is_number(kind)))
		add(&spellings, psprintf("%s.0", name));

	/* These two print with the blanks or zeros that gpf_value_text() drops. */
	if (allows_any && kind == GPF_TYPE_BPCHAR)
		add(&spellings, TextDatumGetCString(gpf_value_datum(value)));
	if (allows_any && kind == GPF_TYPE_NUMERIC)
		add(&spellings, DatumGetCString(DirectFunctionCall1(numeric_out, gpf_value_datum(value))));
	return spellings;
}

int64
gpf_find_category(const GpfFeature *feature, const GpfValue *value)
{
	Spellings spellings = list_spellings(feature, value);
	int64 code = GPF_UNKNOWN_CODE;

	for (int i = 0; i < spellings.count && code == GPF_UNKNOWN_CODE; i++)
		code = gpf_category_code(feature, spellings.names[i], strlen(spellings.names[i]));
	return code;
}

bool
gpf_hash_category(const GpfInputs *inputs, uint32 feature, const GpfValue *value, uint32 *hash)
{
	const GpfFeature *described = &inputs->features[feature];
	Spellings spellings = list_spellings(described, value);

	if (spellings.count == 0)
		return false;

	/* CatBoost itself takes a boolean as an integer. */
	const char *usual = spellings.names[0];

	if (value->type->kind == GPF_TYPE_BOOL)
		usual = *value->bytes ? "1" : "0";
	*hash = gpf_category_hash(usual, strlen(usual));
	if (!(described->rules & GPF_ANY_SPELLING) || spellings.count == 1 ||
		gpf_hash_sighting(inputs, feature, *hash) == GPF_SEEN)
		return true;
	for (int i = 0; i < spellings.count; i++)
	{
		uint32 other = gpf_category_hash(spellings.names[i], strlen(spellings.names[i]));

		if (gpf_hash_sighting(inputs, feature, other) == GPF_SEEN)
		{
			*hash = other;
			break;
		}
	}
	return true;
}
