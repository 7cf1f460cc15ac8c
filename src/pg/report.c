/*
 * The border between the server and the code that knows nothing of it: errors and text.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "pg/report.h"

/* Only interrupts that end the statement count. The others can wait for the work to finish. */
static bool
statement_is_ending(void)
{
	if (!InterruptPending || !INTERRUPTS_CAN_BE_PROCESSED())
		return false;
#if PG_VERSION_NUM >= 170000
	if (TransactionTimeoutPending)
		return true;
#endif
	return QueryCancelPending || ProcDiePending || ClientConnectionLost;
}

void
gpf_report_init(void)
{
	gpf_cancel_hook = statement_is_ending;
}

int
gpf_sqlstate(GpfErrorCode code)
{
	switch (code)
	{
		case GPF_BAD_FILE:
			return ERRCODE_INVALID_BINARY_REPRESENTATION;
		case GPF_UNSUPPORTED:
			return ERRCODE_FEATURE_NOT_SUPPORTED;
		case GPF_BAD_OPTION:
			return ERRCODE_INVALID_PARAMETER_VALUE;
		case GPF_TOO_LARGE:
			return ERRCODE_PROGRAM_LIMIT_EXCEEDED;
		case GPF_CORRUPT:
			return ERRCODE_DATA_CORRUPTED;
		case GPF_NO_MEMORY:
			return ERRCODE_OUT_OF_MEMORY;
		case GPF_CANCELLED:
			return ERRCODE_QUERY_CANCELED;
		case GPF_NO_DEVICE:
			return ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
		case GPF_NO_DEVICE_MEMORY:
			return ERRCODE_INSUFFICIENT_RESOURCES;
		case GPF_DEVICE_FAILED:
		case GPF_DEVICE_LOST:
			return ERRCODE_SYSTEM_ERROR;
	}
	return ERRCODE_INTERNAL_ERROR;
}

void
gpf_raise(const GpfError *error)
{
	if (error->code == GPF_CANCELLED)
		CHECK_FOR_INTERRUPTS();

	char *message = gpf_message_text(error->message);
	char *hint = gpf_message_text(error->hint);

	ereport(ERROR, errcode(gpf_sqlstate(error->code)), errmsg("%s", message),
			hint[0] != '\0' ? errhint("%s", hint) : 0);
	pg_unreachable();
}

void
gpf_notify(const GpfError *notice)
{
	char *message = gpf_message_text(notice->message);
	char *hint = gpf_message_text(notice->hint);

	ereport(NOTICE, errmsg("%s", message), hint[0] != '\0' ? errhint("%s", hint) : 0);
}

/* Appends one valid UTF-8 character that is not ASCII, unless the server's encoding lacks it. */
static bool
append_converted(StringInfo out, const char *character, int length)
{
	int encoding = GetDatabaseEncoding();
	unsigned char converted[MAX_MULTIBYTE_CHAR_LEN * MAX_CONVERSION_GROWTH + 1];

	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII)
	{
		appendBinaryStringInfo(out, character, length);
		return true;
	}

	Oid conversion =
		IsTransactionState() ? FindDefaultConversionProc(PG_UTF8, encoding) : InvalidOid;

	if (!OidIsValid(conversion) ||
		pg_do_encoding_conversion_buf(conversion, PG_UTF8, encoding, (unsigned char *) character,
									  length, converted, sizeof(converted), true) != length)
		return false;
	appendStringInfoString(out, (char *) converted);
	return true;
}

char *
gpf_message_text(const char *utf8)
{
	const char *end = utf8 + strlen(utf8);
	StringInfoData out;

	/* Sized to fit, since a model may have a million names. */
	out.maxlen = (int) (end - utf8) + 1;
	out.data = palloc(out.maxlen);
	resetStringInfo(&out);

	while (utf8 < end)
	{
		int length = pg_encoding_verifymbchar(PG_UTF8, utf8, (int) (end - utf8));

		if (length == 1)
			appendStringInfoChar(&out, *utf8);
		else if (length < 0 || !append_converted(&out, utf8, length))
			appendStringInfoChar(&out, '?');
		utf8 += Max(length, 1);
	}
	return out.data;
}

const char *
gpf_from_utf8(const char *utf8)
{
	if (GetDatabaseEncoding() == PG_UTF8)
		return utf8;
	return pg_any_to_server(utf8, (int) strlen(utf8), PG_UTF8);
}

const char *
gpf_to_utf8(const char *text, int length, int *utf8_length)
{
	const char *utf8 =
		GetDatabaseEncoding() == PG_UTF8 ? text : pg_server_to_any(text, length, PG_UTF8);

	*utf8_length = utf8 == text ? length : (int) strlen(utf8);
	return utf8;
}

const char *
gpf_try_to_utf8(const char *text)
{
	int encoding = GetDatabaseEncoding();
	int length = (int) strlen(text);

	if (encoding == PG_UTF8 || pg_is_ascii(text))
		return text;
	if (encoding == PG_SQL_ASCII)
		return pg_verify_mbstr(PG_UTF8, text, length, true) ? text : NULL;

	Oid conversion = FindDefaultConversionProc(encoding, PG_UTF8);
	size_t room = (size_t) length * MAX_CONVERSION_GROWTH + 1;

	if (!OidIsValid(conversion) || !AllocSizeIsValid(room))
		return NULL;

	char *utf8 = palloc(room);
	int converted =
		pg_do_encoding_conversion_buf(conversion, encoding, PG_UTF8, (unsigned char *) text, length,
									  (unsigned char *) utf8, (int) room, true);

	return converted == length ? utf8 : NULL;
}
