/*
 * What every change to the model tables shares: its arguments, and running SQL as their owner.
 */
#ifndef GPF_CHANGE_H
#define GPF_CHANGE_H

#include "fmgr.h"

typedef struct GpfChange
{
	const char *name; /* of the model, or NULL for a change to the jobs' tables */

	/* What gpf_change_end() restores. */
	Oid caller;
	int security_context;
	int settings_level;
} GpfChange;

typedef struct GpfParameter
{
	Oid type;
	Datum value;
	bool is_null;
} GpfParameter;

#define GPF_INTEGER(x) ((GpfParameter){INT4OID, Int32GetDatum(x)})
#define GPF_BIGINT(x) ((GpfParameter){INT8OID, Int64GetDatum(x)})
#define GPF_BOOLEAN(x) ((GpfParameter){BOOLOID, BoolGetDatum(x)})
#define GPF_TEXT(x) ((GpfParameter){TEXTOID, CStringGetTextDatum(x)})

/* Raises an error if the argument is NULL. A STRICT function would quietly do nothing instead. */
Datum gpf_required_argument(FunctionCallInfo fcinfo, int position, const char *argument);

/* Changes a setting until the level of the last NewGUCNestLevel() ends. */
void gpf_pin_setting(const char *name, const char *value);

/* Checks that the caller may change models now, and that the first argument is a valid name. */
GpfChange gpf_change_prepare(FunctionCallInfo fcinfo, const char *function);

/*
 * Between these two, the current user is the tables' owner and search_path is pg_catalog. Memory
 * allocated between them is freed by the second. After an error, the abort restores the session.
 */
void gpf_change_begin(GpfChange *change);
void gpf_change_end(const GpfChange *change);

/*
 * Runs a statement, in which "@" stands for the extension's schema, $1 is the model's name, and
 * the parameters start at $2. Returns the integer that its result starts with, or 0 if none.
 * Afterwards the active snapshot sees its changes, and those of anyone it had to wait for.
 */
int32 gpf_change_run(const GpfChange *change, const char *sql, const GpfParameter *parameters,
					 int n_parameters);

/* Makes other changes to the model wait for this transaction. An error if it does not exist. */
void gpf_change_lock_model(const GpfChange *change);

/* The name of the role that asked for the change. */
GpfParameter gpf_change_author(const GpfChange *change);

#endif
