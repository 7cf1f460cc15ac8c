/*
 * Records why a call cannot be scored, and raises that as an error.
 */
#include "postgres.h"

#include "pg/input/problem.h"

static char *format_message(const char *format, va_list arguments) pg_attribute_printf(1, 0);

static char *
format_message(const char *format, va_list arguments)
{
	va_list copy;

	va_copy(copy, arguments);

	int length = vsnprintf(NULL, 0, format, copy);
	char *message = palloc(length + 1);

	va_end(copy);
	vsnprintf(message, length + 1, format, arguments);
	return message;
}

bool
gpf_refuse(GpfProblem *problem, int sqlstate, const char *hint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	*problem = (GpfProblem){.sqlstate = sqlstate,
							.message = format_message(format, arguments),
							.hint = hint,
							.feature = GPF_NO_FEATURE};
	va_end(arguments);
	return false;
}

bool
gpf_refuse_row(GpfProblem *problem, int feature, int sqlstate, const char *hint, const char *format,
			   ...)
{
	va_list arguments;

	va_start(arguments, format);
	*problem = (GpfProblem){.sqlstate = sqlstate,
							.message = format_message(format, arguments),
							.hint = hint,
							.feature = feature,
							.is_in_row = true};
	va_end(arguments);
	return false;
}

void
gpf_raise_problem(const GpfProblem *problem)
{
	ereport(ERROR, errcode(problem->sqlstate), errmsg("%s", problem->message),
			problem->detail ? errdetail("%s", problem->detail) : 0,
			errhint("%s%s", problem->hint,
					problem->is_in_row ? " gpuforest_check() finds such rows, and "
										 "gpuforest_try_predict() gives NULL for them."
									   : ""));
	pg_unreachable();
}
