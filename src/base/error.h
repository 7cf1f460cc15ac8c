/*
 * Errors outside the server.
 *
 * Code that reads or builds a forest gives up with gpf_fail(), which jumps to the nearest
 * gpf_try(). Its memory is in arenas, so nothing leaks on the way. A function that takes a
 * GpfError never jumps: it fills the error in and returns false or NULL. Those are the only ones
 * that the server and C++ may call if a failure is possible.
 */
#ifndef GPF_ERROR_H
#define GPF_ERROR_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPF_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* The server reports each with the SQLSTATE that gpf_sqlstate() gives. */
typedef enum GpfErrorCode
{
	GPF_BAD_FILE = 1, /* cut, corrupt, or not a model */
	GPF_UNSUPPORTED,  /* a model, but one that could not be scored as its library would */
	GPF_BAD_OPTION,	  /* an option that does not fit the model */
	GPF_TOO_LARGE,	  /* past one of the GPF_MAX_* limits */
	GPF_CORRUPT,	  /* a stored forest that fails validation */
	GPF_NO_MEMORY,
	GPF_CANCELLED,
	GPF_NO_DEVICE,		  /* no driver, no GPU, or a build without CUDA */
	GPF_NO_DEVICE_MEMORY, /* the device still works */
	GPF_DEVICE_FAILED,	  /* a call failed for any other reason, and the device still works */
	GPF_DEVICE_LOST		  /* only a new process can use the device again */
} GpfErrorCode;

/* Text is UTF-8, though what it quotes from a damaged file may not be. */
typedef struct GpfError
{
	GpfErrorCode code;
	char message[512]; /* the cause: lower case, no full stop */
	char hint[512];	   /* what to do about it, in sentences */
} GpfError;

#define GPF_HINT_DAMAGED "The file is damaged. Copy it again, or save the model again."

/* For an allocation outside any arena that has failed. */
void gpf_set_no_memory(GpfError *error);

void gpf_set_error(GpfError *error, GpfErrorCode code, const char *hint, const char *format, ...)
	GPF_PRINTF(4, 5);

/* Runs work(argument). Returns false, with the error filled in, if it called gpf_fail(). */
bool gpf_try(void (*work)(void *), void *argument, GpfError *error);

void gpf_fail(GpfErrorCode code, const char *hint, const char *format, ...) GPF_PRINTF(3, 4)
	__attribute__((noreturn));

/* Fails with an error that another function has filled in. */
void gpf_fail_with(const GpfError *error) __attribute__((noreturn));

/* If set, long loops poll this and give up with GPF_CANCELLED. It must not jump. */
extern bool (*gpf_cancel_hook)(void);

bool gpf_cancelled(void);

/* Calls gpf_fail() if gpf_cancelled(). */
void gpf_check_cancel(void);

#ifdef __cplusplus
}
#endif

#endif
