/*
 * Errors outside the server: a stack of jump targets for each thread.
 */
#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Handler
{
	sigjmp_buf target;
	GpfError *error;
} Handler;

static _Thread_local Handler *innermost;

bool (*gpf_cancel_hook)(void);

/* Ends text that did not fit with an ellipsis, on the boundary of a character. */
static void
mark_if_cut(char *text, size_t room, int wanted)
{
	if (wanted < 0 || (size_t) wanted < room)
		return;

	size_t end = room - sizeof("...");

	while (end > 0 && ((unsigned char) text[end] & 0xc0) == 0x80)
		end--;
	memcpy(text + end, "...", sizeof("..."));
}

/* The arguments may point into *error, so it is overwritten last. */
GPF_PRINTF(4, 0)
static void
fill(GpfError *error, GpfErrorCode code, const char *hint, const char *format, va_list arguments)
{
	GpfError filled = {.code = code};

	mark_if_cut(filled.message, sizeof(filled.message),
				vsnprintf(filled.message, sizeof(filled.message), format, arguments));
	mark_if_cut(filled.hint, sizeof(filled.hint),
				snprintf(filled.hint, sizeof(filled.hint), "%s", hint ? hint : ""));
	*error = filled;
}

void
gpf_set_error(GpfError *error, GpfErrorCode code, const char *hint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fill(error, code, hint, format, arguments);
	va_end(arguments);
}

void
gpf_set_no_memory(GpfError *error)
{
	gpf_set_error(error, GPF_NO_MEMORY, "Free some memory on the server, or use a smaller model.",
				  "out of memory");
}

bool
gpf_try(void (*work)(void *), void *argument, GpfError *error)
{
	Handler *const outer = innermost;
	Handler handler;

	handler.error = error;
	if (sigsetjmp(handler.target, 0) != 0)
	{
		innermost = outer;
		return false;
	}
	innermost = &handler;
	work(argument);
	innermost = outer;
	return true;
}

void
gpf_fail(GpfErrorCode code, const char *hint, const char *format, ...)
{
	GpfError error;
	va_list arguments;

	va_start(arguments, format);
	fill(&error, code, hint, format, arguments);
	va_end(arguments);
	gpf_fail_with(&error);
}

void
gpf_fail_with(const GpfError *error)
{
	if (innermost == NULL)
	{
		(void) fprintf(stderr, "gpuforest: failure outside gpf_try(): %s\n", error->message);
		abort();
	}
	*innermost->error = *error;
	siglongjmp(innermost->target, 1);
}

bool
gpf_cancelled(void)
{
	return gpf_cancel_hook != NULL && gpf_cancel_hook();
}

void
gpf_check_cancel(void)
{
	if (gpf_cancelled())
		gpf_fail(GPF_CANCELLED, "Run the statement again.", "the work was cancelled");
}
