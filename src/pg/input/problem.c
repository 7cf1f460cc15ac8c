/*
 * Records why a call cannot be scored, and raises that as an error.
 */
#include "postgres.h"

#include "miscadmin.h"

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

/* As opposed to a lack of memory or a failure to read, which must not be dismissed. */
static bool
is_about_values(int sqlstate)
{
	int category = ERRCODE_TO_CATEGORY(sqlstate);

	return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_FEATURE_NOT_SUPPORTED ||
		   category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
		   category == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
}

/*
 * Interrupts are held off, because servicing one can raise a parallel worker's error here, perhaps
 * while a toasted value is being fetched. Raising any error resets the counts of such holds.
 */
bool
gpf_try_on_values(void (*work)(void *), void *argument, ErrorData **error)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 interrupt_holds = InterruptHoldoffCount;
	uint32 cancel_holds = QueryCancelHoldoffCount;
	volatile bool succeeded = true;

	HOLD_INTERRUPTS();
	PG_TRY();
	{
		work(argument);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (!is_about_values(geterrcode()))
			PG_RE_THROW();
		if (error)
			*error = CopyErrorData();
		FlushErrorState();
		succeeded = false;
	}
	PG_END_TRY();
	InterruptHoldoffCount = interrupt_holds;
	QueryCancelHoldoffCount = cancel_holds;
	return succeeded;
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
