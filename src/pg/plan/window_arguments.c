/*
 * Tells which arguments of a window function are evaluated about once for each row.
 *
 * A batch node scores every row, but a window function evaluates an argument only for the rows that
 * it looks at: lag(x, 190) in a partition of 200 rows, for ten of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "pg/plan/plan.h"

/* A function that looks this many rows away misses as many in each partition. */
#define MOST_OFFSET 3

static bool
is_small_offset(const Node *offset)
{
	const Const *constant = (const Const *) offset;

	if (!IsA(offset, Const) || constant->constisnull ||
		(constant->consttype != INT4OID && constant->consttype != INT8OID))
		return false;

	int64 rows = constant->consttype == INT4OID ? DatumGetInt32(constant->constvalue)
												: DatumGetInt64(constant->constvalue);

	return rows >= -MOST_OFFSET && rows <= MOST_OFFSET;
}

/* Whether each row's frame has that row, or one near it. */
static bool
frames_most_rows(const WindowAgg *window)
{
	int frame = window->frameOptions;

	if (frame & FRAMEOPTION_EXCLUDE_GROUP)
		return false;
	if (frame & FRAMEOPTION_START_OFFSET_FOLLOWING)
		return (frame & FRAMEOPTION_ROWS) && is_small_offset(window->startOffset);
	if (frame & FRAMEOPTION_END_OFFSET_PRECEDING)
		return (frame & FRAMEOPTION_ROWS) && is_small_offset(window->endOffset);
	return true;
}

static bool
is_in_first_argument(const GpfFoundCall *found)
{
	return gpf_find_among((const Node *) found->call,
						  gpf_find_calls(linitial(found->window_function->args), false)) != NULL;
}

bool
gpf_window_reads_most_rows(const WindowAgg *window, const GpfFoundCall *found)
{
	const WindowFunc *function = found->window_function;

	switch (function->winfnoid)
	{
		case F_LAG_ANYELEMENT:
		case F_LEAD_ANYELEMENT:
			return true;
		case F_LAG_ANYELEMENT_INT4:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return is_small_offset(lsecond(function->args)) && is_in_first_argument(found);
		case F_FIRST_VALUE:
		case F_LAST_VALUE:
			return frames_most_rows(window);
		default:
			return function->winagg && frames_most_rows(window);
	}
}
