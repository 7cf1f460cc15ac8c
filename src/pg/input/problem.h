/*
 * Why a call cannot be scored.
 *
 * Code that reads features raises no error about them. It returns false and leaves the reason in a
 * GpfProblem, because only its caller knows what should follow: a single call raises the error,
 * gpuforest_try_predict returns NULL, and the batch node, which reads rows whose score may never be
 * asked for, leaves the row to a single call.
 */
#ifndef GPF_PROBLEM_H
#define GPF_PROBLEM_H

#define GPF_NO_FEATURE (-1)

/* Its text is in the memory context that was current when it was found. */
typedef struct GpfProblem
{
	int sqlstate;
	const char *message;
	const char *detail; /* may be NULL */
	const char *hint;
	int feature;	/* the one at fault, or GPF_NO_FEATURE */
	bool is_in_row; /* It lies in one row's values, rather than in the query or the model. */
} GpfProblem;

/* Records a problem with the query or the model. Always returns false. */
bool gpf_refuse(GpfProblem *problem, int sqlstate, const char *hint, const char *format, ...)
	pg_attribute_printf(4, 5);

/* Records a problem with one row's values. Always returns false. */
bool gpf_refuse_row(GpfProblem *problem, int feature, int sqlstate, const char *hint,
					const char *format, ...) pg_attribute_printf(5, 6);

/*
 * Returns false if the work raises an error about a value, and then sets *error unless that is
 * NULL.
 *
 * An error may normally be dismissed only by aborting a subtransaction, which a parallel worker
 * cannot start. So the work must hold nothing but memory when it rejects a value.
 */
bool gpf_try_on_values(void (*work)(void *), void *argument, ErrorData **error);

void gpf_raise_problem(const GpfProblem *problem) __attribute__((noreturn));

#endif
