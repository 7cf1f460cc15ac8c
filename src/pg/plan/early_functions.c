/*
 * The functions that the batch node may call on rows that the query might never give them.
 *
 * The node dismisses their errors without a subtransaction (input/problem.h), which is sound only
 * for a function that holds nothing but memory, keeps no state between calls, sends no message and
 * calls nothing that a user can define. Read its source before adding one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "pg/plan/plan.h"

#define ARITHMETIC(types) F_##types##PL, F_##types##MI, F_##types##MUL, F_##types##DIV
#define COMPARISONS(left, right)                                                                   \
	F_##left##_EQ##right, F_##left##_NE##right, F_##left##_LT##right, F_##left##_LE##right,        \
		F_##left##_GT##right, F_##left##_GE##right
#define FLOAT8_AND_NUMERIC(name) F_##name##_FLOAT8, F_##name##_NUMERIC
#define DATE_PARTS(type) F_DATE_PART_TEXT_##type, F_EXTRACT_TEXT_##type

/* clang-format off */

/* These raise no error, though the catalog does not mark them leakproof. */
static const Oid never_raising[] = {
	COMPARISONS(NUMERIC,), F_ENUM_EQ, F_ENUM_NE, F_NOW,
	F_NUMERIC_INT2, F_NUMERIC_INT4, F_NUMERIC_INT8};

static const Oid listed[] = {
	/* Arithmetic */
	ARITHMETIC(INT2), ARITHMETIC(INT24), ARITHMETIC(INT28), F_INT2UM, F_INT2MOD, F_ABS_INT2,
	ARITHMETIC(INT4), ARITHMETIC(INT42), ARITHMETIC(INT48), F_INT4UM, F_INT4MOD, F_ABS_INT4,
	ARITHMETIC(INT8), ARITHMETIC(INT82), ARITHMETIC(INT84), F_INT8UM, F_INT8MOD, F_ABS_INT8,
	ARITHMETIC(FLOAT4), ARITHMETIC(FLOAT48), F_FLOAT4UM, F_ABS_FLOAT4,
	ARITHMETIC(FLOAT8), ARITHMETIC(FLOAT84), F_FLOAT8UM, F_MOD_INT4_INT4, F_MOD_INT8_INT8,
	F_NUMERIC_ADD, F_NUMERIC_SUB, F_NUMERIC_MUL, F_NUMERIC_DIV, F_NUMERIC_UMINUS, F_NUMERIC_MOD,

	/* Casts, each named for its result and then its argument */
	F_INT2_INT4, F_INT2_INT8, F_INT2_FLOAT4, FLOAT8_AND_NUMERIC(INT2),
	F_INT4_INT2, F_INT4_INT8, F_INT4_FLOAT4, FLOAT8_AND_NUMERIC(INT4), F_INT4_BOOL,
	F_INT8_INT2, F_INT8_INT4, F_INT8_FLOAT4, FLOAT8_AND_NUMERIC(INT8),
	F_FLOAT4_INT2, F_FLOAT4_INT4, F_FLOAT4_INT8, FLOAT8_AND_NUMERIC(FLOAT4),
	F_FLOAT8_INT2, F_FLOAT8_INT4, F_FLOAT8_INT8, F_FLOAT8_FLOAT4, F_FLOAT8_NUMERIC,
	F_NUMERIC_FLOAT4, F_NUMERIC_FLOAT8, F_NUMERIC_NUMERIC_INT4, F_BOOL_INT4, F_TEXT_BPCHAR,

	/* Mathematics. Roots, powers and logarithms of numeric are left out as too slow. */
	FLOAT8_AND_NUMERIC(ABS), FLOAT8_AND_NUMERIC(SIGN), FLOAT8_AND_NUMERIC(ROUND),
	FLOAT8_AND_NUMERIC(TRUNC), FLOAT8_AND_NUMERIC(FLOOR), FLOAT8_AND_NUMERIC(CEIL),
	FLOAT8_AND_NUMERIC(CEILING), F_SQRT_FLOAT8, F_LN_FLOAT8,
	F_ROUND_NUMERIC_INT4, F_LOG_FLOAT8, F_LOG10_FLOAT8, F_EXP_FLOAT8, F_CBRT,
	F_DPOW, F_POW_FLOAT8_FLOAT8, F_POWER_FLOAT8_FLOAT8,
	F_SIN, F_COS, F_TAN, F_ASIN, F_ACOS, F_ATAN, F_ATAN2, F_TANH, F_RADIANS, F_DEGREES,

	/* Dates and times */
	DATE_PARTS(TIMESTAMP), DATE_PARTS(TIMESTAMPTZ), DATE_PARTS(INTERVAL), DATE_PARTS(TIME),
	F_EXTRACT_TEXT_DATE, F_DATE_MI, F_DATE_PLI, F_DATE_MII, F_DATE_PL_INTERVAL, F_DATE_MI_INTERVAL,
	F_TIMESTAMP_MI, F_TIMESTAMP_PL_INTERVAL, F_TIMESTAMP_MI_INTERVAL,
	F_TIMESTAMPTZ_MI, F_TIMESTAMPTZ_PL_INTERVAL, F_TIMESTAMPTZ_MI_INTERVAL,
	F_DATE_TIMESTAMP, F_DATE_TIMESTAMPTZ, F_TIMESTAMP_DATE, F_TIMESTAMPTZ_DATE,
	COMPARISONS(DATE, _TIMESTAMP), COMPARISONS(TIMESTAMP, _DATE),
	COMPARISONS(TIMESTAMPTZ, _DATE), COMPARISONS(TIMESTAMP, _TIMESTAMPTZ)};

/* clang-format on */

/* PostgreSQL 17 added other functions named random. */
#if PG_VERSION_NUM < 170000
#define F_RANDOM_ F_RANDOM
#endif

/* These are volatile and never called early, but no stable function of the server's sees them. */
static const Oid generators[] = {F_NEXTVAL, F_RANDOM_, F_GEN_RANDOM_UUID, F_CLOCK_TIMESTAMP};

static bool
is_among(Oid function, const Oid *functions, size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		if (functions[i] == function)
			return true;
	}
	return false;
}

static GpfEffects
effects_of(Oid function, HeapTuple tuple)
{
	const FormData_pg_proc *proc = (Form_pg_proc) GETSTRUCT(tuple);
	bool is_built_in = function < FirstGenbkiObjectId;
	GpfEffects reads = proc->provolatile == PROVOLATILE_STABLE ? GPF_READS_SETTINGS : 0;

	if (is_among(function, generators, lengthof(generators)))
		return GPF_UNLISTED | GPF_READS_SEQUENCES | GPF_WRITES_SEQUENCES;
	if (proc->provolatile == PROVOLATILE_VOLATILE)
		return GPF_UNLISTED |
			   (gpf_is_provider_marker(tuple) ? GPF_READS_SETTINGS : GPF_READS | GPF_WRITES);

	/* A stable function in SQL or PL/pgSQL can call currval(), or read a sequence as a table. */
	if (!is_built_in)
		return GPF_UNLISTED | reads |
			   (reads && proc->prolang != ClanguageId ? GPF_READS_SEQUENCES : 0);

	/* The server's leakproof comparisons count as listed: row security rests on the same claim. */
	if (proc->proleakproof && proc->prorettype == BOOLOID)
		return reads;
	if (is_among(function, never_raising, lengthof(never_raising)))
		return 0;
	if (is_among(function, listed, lengthof(listed)))
		return reads | (proc->proleakproof ? 0 : GPF_RAISES);
	return GPF_UNLISTED | reads;
}

GpfEffects
gpf_function_effects(Oid function)
{
	/*
	 * The statement's snapshot fixes which model a name means, so these read nothing that changes.
	 */
	if (gpf_was_planned(function))
		return GPF_SCORES;

	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!tuple)
		elog(ERROR, "cache lookup failed for function %u", function);

	GpfEffects effects = effects_of(function, tuple);

	ReleaseSysCache(tuple);
	return effects;
}
