/*
 * Features given as text or json, which the server parses into an array or jsonb.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "pg/input/decoder.h"

typedef struct Parse
{
	char *literal;
	bool is_json;
	Datum value;
} Parse;

/* An array of numbers has a bracket or a colon only in its bounds, which "=" follows. */
static bool
looks_like_json(const char *text)
{
	text += strspn(text, " \t\r\n");
	if (*text == '[')
		return text[strspn(text, "[]:+-0123456789 \t\r\n")] != '=';
	return *text == '{' && strchr(text, ':') != NULL;
}

/* Neither parser holds anything but memory when it rejects its text. */
static void
run_parser(void *argument)
{
	Parse *parse = argument;

	parse->value = parse->is_json ? DirectFunctionCall1(jsonb_in, CStringGetDatum(parse->literal))
								  : gpf_parse_array(parse->literal);
}

bool
gpf_split_text(GpfDecoder *decoder, Datum features)
{
	Parse parse = {.literal = TextDatumGetCString(features)};
	ErrorData *error;

	parse.is_json = decoder->form == GPF_FORM_JSON || looks_like_json(parse.literal);
	if (!gpf_try_on_values(run_parser, &parse, &error))
	{
		gpf_refuse_row(&decoder->problem, GPF_NO_FEATURE, error->sqlerrcode,
					   "Write the features as an array of numbers or as a JSON object.", "%s",
					   error->message);
		decoder->problem.detail = error->detail;
		return false;
	}
	if (parse.is_json)
		return gpf_split_jsonb(decoder, parse.value);
	if (!decoder->positional)
		gpf_prepare_steps(decoder, true);
	return gpf_split_array(decoder, parse.value);
}
