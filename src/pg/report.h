/*
 * The border between the server and the code that knows nothing of it: errors and text.
 */
#ifndef GPF_REPORT_H
#define GPF_REPORT_H

#include "base/error.h"

/* Makes gpf_cancelled() see the server's interrupts. */
void gpf_report_init(void);

int gpf_sqlstate(GpfErrorCode code);

/* Raises it as an ERROR, with its SQLSTATE and hint. GPF_CANCELLED serves the interrupt. */
void gpf_raise(const GpfError *error) __attribute__((noreturn));

/* Sends its message and hint as a NOTICE. */
void gpf_notify(const GpfError *notice);

/* UTF-8 for a message, in the server's encoding. Never fails: it replaces what does not convert. */
char *gpf_message_text(const char *utf8);

/*
 * Converts a value between valid UTF-8 and the server's encoding, or raises an error. Either may
 * return its argument, so the result is terminated only if that was.
 */
const char *gpf_from_utf8(const char *utf8);
const char *gpf_to_utf8(const char *text, int length, int *utf8_length);

/* As gpf_to_utf8(), for terminated text, but gives NULL in place of the error. */
const char *gpf_try_to_utf8(const char *text);

#endif
