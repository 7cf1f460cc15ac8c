/*
 * Collects what the user should know about a model that does load.
 */
#include <stdarg.h>
#include <stdio.h>

#include "import/reader.h"

void
gpf_notice(GpfImport *import, const char *hint, const char *format, ...)
{
	GpfNotices *notices = import->notices;
	char message[2 * sizeof(notices->items[0].message)];
	va_list arguments;

	if (notices == NULL || notices->count == GPF_MAX_NOTICES)
		return;
	va_start(arguments, format);
	(void) vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	import->n_notices_alike = format == import->notice_format ? import->n_notices_alike + 1 : 1;
	import->notice_format = format;
	if (import->n_notices_alike <= GPF_MAX_NOTICES_ALIKE)
		gpf_set_error(&notices->items[notices->count++], 0, hint, "%s", message);
	else
		gpf_set_error(&notices->items[notices->count - 1], 0, hint, "%s (and %d more like it)",
					  message, import->n_notices_alike - GPF_MAX_NOTICES_ALIKE);
}
