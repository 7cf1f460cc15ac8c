/*
 * Finds the cutoffs in a batch node's quals and in the sort above it, and applies them.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "lib/binaryheap.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pg/exec/arguments.h"
#include "pg/exec/binding.h"
#include "pg/exec/cutoff.h"

#define NO_CALL (-1)

typedef struct Cutoff
{
	int call;
	double sign; /* 1 if high scores are of use, and -1 if low ones are */
	bool drops_equal;
	double limit; /* times the sign. NaN drops nothing. */
} Cutoff;

struct GpfCutoffs
{
	PlanState *node;
	int n_columns;

	/* One for each of the node's first quals, and what those compare their scores with. */
	Cutoff *filters;
	int n_filters;
	GpfArguments limits;

	const SortState *sort; /* NULL if there can be no top N */
	int sort_column;	   /* from 0 */
	int64 n_returned;
	Cutoff top;
	binaryheap *best; /* the N best scores returned, times the sign, with the worst first */
};

/* The call that the expression stands for, if it is COALESCE(a call's result, the call). */
static int
call_of(const GpfCutoffs *cutoffs, const Node *expression)
{
	const Var *result =
		IsA(expression, CoalesceExpr) ? linitial(((const CoalesceExpr *) expression)->args) : NULL;

	if (!result || !IsA(result, Var) || result->varattno <= cutoffs->n_columns)
		return NO_CALL;
	return result->varattno - cutoffs->n_columns - 1;
}

/* False unless the function orders two float8s. The score is taken to be the first. */
static bool
set_comparison(Cutoff *cutoff, Oid function)
{
	cutoff->sign = function == F_FLOAT8GT || function == F_FLOAT8GE ? 1 : -1;
	cutoff->drops_equal = function == F_FLOAT8GT || function == F_FLOAT8LT;
	cutoff->limit = NAN;
	return FLOAT8PASSBYVAL &&
		   (cutoff->drops_equal || function == F_FLOAT8GE || function == F_FLOAT8LE);
}

/* Returns the constant or the parameter with which the qual compares a score, or NULL. */
static Node *
find_filter(const GpfCutoffs *cutoffs, const Node *qual, Cutoff *filter)
{
	const OpExpr *comparison = (const OpExpr *) qual;

	if (!IsA(qual, OpExpr) || !set_comparison(filter, comparison->opfuncid))
		return NULL;

	bool score_is_first = call_of(cutoffs, linitial(comparison->args)) != NO_CALL;
	Node *limit = list_nth(comparison->args, score_is_first ? 1 : 0);

	filter->call = call_of(cutoffs, list_nth(comparison->args, score_is_first ? 0 : 1));
	filter->sign *= score_is_first ? 1 : -1;
	return filter->call != NO_CALL && (IsA(limit, Const) || IsA(limit, Param)) ? limit : NULL;
}

/* A row is dropped only if nothing that the node would have evaluated for it could be noticed. */
static bool
find_top(GpfCutoffs *cutoffs, const Sort *sort)
{
	const Plan *plan = cutoffs->node->plan;
	ListCell *cell;

	foreach (cell, plan->targetlist)
	{
		const Node *column = (const Node *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) && !IsA(column, Const) && call_of(cutoffs, column) == NO_CALL)
			return false;
	}
	if (cutoffs->n_filters < list_length(plan->qual) ||
		!set_comparison(&cutoffs->top, get_opcode(sort->sortOperators[0])))
		return false;

	/* A sort keeps the first of rows that are tied on all its keys. */
	cutoffs->top.drops_equal = sort->numCols == 1;
	cutoffs->sort_column = sort->sortColIdx[0] - 1;
	cutoffs->top.call = call_of(
		cutoffs, (Node *) list_nth_node(TargetEntry, plan->targetlist, cutoffs->sort_column)->expr);
	return cutoffs->top.call != NO_CALL;
}

GpfCutoffs *
gpf_cutoffs_create(PlanState *node, int n_columns, const SortState *sort)
{
	GpfCutoffs *cutoffs = palloc(sizeof(GpfCutoffs));
	List *limits = NIL;
	ListCell *cell;

	*cutoffs = (GpfCutoffs){.node = node,
							.n_columns = n_columns,
							.filters = palloc(sizeof(Cutoff) * list_length(node->plan->qual))};
	foreach (cell, node->plan->qual)
	{
		Node *limit = find_filter(cutoffs, lfirst(cell), &cutoffs->filters[cutoffs->n_filters]);

		if (!limit)
			break;
		limits = lappend(limits, limit);
		cutoffs->n_filters++;
	}
	gpf_arguments_init(&cutoffs->limits, limits, node, node->ps_ExprContext);
	if (sort && find_top(cutoffs, (const Sort *) sort->ss.ps.plan))
		cutoffs->sort = sort;
	return cutoffs->n_filters > 0 || cutoffs->sort ? cutoffs : NULL;
}

/* Puts the lowest first. */
static int
compare_scores(Datum a, Datum b, void *argument)
{
	return (DatumGetFloat8(a) < DatumGetFloat8(b)) - (DatumGetFloat8(a) > DatumGetFloat8(b));
}

/*
 * A sort starts to discard rows once it has twice its bound. Until then every row can have an
 * effect on the order of ties.
 */
static bool
is_discarding(const GpfCutoffs *cutoffs)
{
	const SortState *sort = cutoffs->sort;

	return sort && sort->bounded && sort->bound > 0 && cutoffs->n_returned / 2 > sort->bound;
}

void
gpf_update_cutoffs(GpfCutoffs *cutoffs, MemoryContext context, size_t room)
{
	bool are_known = cutoffs->n_filters > 0 && gpf_project_arguments(&cutoffs->limits);

	for (int i = 0; i < cutoffs->n_filters; i++)
	{
		NullableDatum limit = gpf_argument(&cutoffs->limits, i);
		Cutoff *filter = &cutoffs->filters[i];

		filter->limit =
			are_known && !limit.isnull ? filter->sign * DatumGetFloat8(limit.value) : NAN;
	}
	if (cutoffs->best || !is_discarding(cutoffs) || cutoffs->sort->bound > room / sizeof(Datum))
		return;

	MemoryContext outer = MemoryContextSwitchTo(context);

	cutoffs->best = binaryheap_allocate((int) cutoffs->sort->bound, compare_scores, NULL);
	MemoryContextSwitchTo(outer);
}

void
gpf_forget_top(GpfCutoffs *cutoffs)
{
	if (cutoffs->best)
		binaryheap_free(cutoffs->best);
	cutoffs->best = NULL;
	cutoffs->n_returned = 0;
	cutoffs->top.limit = NAN;
}

/* Returns how many it dropped. The first tuple always stays, so that no buffer is empty. */
static uint32
drop_by_sums(const Cutoff *cutoff, const GpfNodeCall *call, GpfBatch *batch)
{
	if (call->function->result != gpf_predict_function.result)
		return 0;

	const double *sums = (const double *) batch->results[call->fixed->job];
	double sign = cutoff->sign;
	double limit = gpf_sum_limit(&call->fixed->call.decoder->head->outputs, sign, cutoff->limit);
	uint32 n_rows = batch->n_rows;
	uint32 n_kept = 1;

	if (isnan(limit))
		return 0;
	for (uint32 row = 1; row < n_rows; row++)
	{
		if (!batch->declined[row] && sign * sums[row] <= limit)
			continue;
		if (n_kept < row)
			gpf_batch_move_tuple(batch, row, n_kept);
		n_kept++;
	}
	batch->n_rows = n_kept;
	return n_rows - n_kept;
}

/* A row counts as removed by the top N only if it passes the filters, which sums cannot show. */
void
gpf_drop_tuples(GpfCutoffs *cutoffs, const GpfNodeCall *calls, GpfRowBuffer *buffer)
{
	uint32 n_failed = 0;
	uint32 n_missed = 0;

	Assert(buffer->next_row == 0 && buffer->n_rows > 0 && buffer->n_rows == buffer->pages->n_rows);
	for (const Cutoff *filter = cutoffs->filters; filter < cutoffs->filters + cutoffs->n_filters;
		 filter++)
		n_failed += drop_by_sums(filter, &calls[filter->call], buffer->pages);
	if (cutoffs->best && cutoffs->n_filters == 0)
		n_missed = drop_by_sums(&cutoffs->top, &calls[cutoffs->top.call], buffer->pages);
	InstrCountFiltered1(cutoffs->node, n_failed);
	InstrCountFiltered2(cutoffs->node, n_missed);
	buffer->n_rows = buffer->pages->n_rows;
}

static inline bool
is_cut_off(const Cutoff *cutoff, const GpfCallResult *result)
{
	double score = cutoff->sign * DatumGetFloat8(result->value);

	return cutoff->drops_equal ? score <= cutoff->limit : score < cutoff->limit;
}

typedef enum Verdict
{
	MAY_BE_OF_USE,
	FAILS_FILTER,
	MISSES_TOP
} Verdict;

/* A call with no result has yet to be made, and its error would come before what follows. */
static inline Verdict
judge_row(const GpfCutoffs *cutoffs, const GpfCallResult *results, bool is_left_to_single_call)
{
	for (const Cutoff *filter = cutoffs->filters; filter < cutoffs->filters + cutoffs->n_filters;
		 filter++)
	{
		if (!results[filter->call].call)
			return MAY_BE_OF_USE;
		if (is_cut_off(filter, &results[filter->call]))
			return FAILS_FILTER;
	}
	if (cutoffs->best && !is_left_to_single_call && results[cutoffs->top.call].call &&
		is_cut_off(&cutoffs->top, &results[cutoffs->top.call]))
		return MISSES_TOP;
	return MAY_BE_OF_USE;
}

void
gpf_drop_rows(GpfCutoffs *cutoffs, GpfRowBuffer *buffer)
{
	size_t row = buffer->next_row;
	uint32 n_missed = 0;

	for (; row < buffer->n_rows; row++)
	{
		Verdict verdict = judge_row(cutoffs, buffer->results + row * buffer->layout->n_calls,
									buffer->features[row] != NULL);

		if (verdict == MAY_BE_OF_USE)
			break;
		n_missed += verdict == MISSES_TOP;
	}
	InstrCountFiltered1(cutoffs->node, row - buffer->next_row - n_missed);
	InstrCountFiltered2(cutoffs->node, n_missed);
	buffer->next_row = row;
}

/* Leaving out NULL and NaN only makes the limit lower than the sort's own. */
void
gpf_note_returned_row(GpfCutoffs *cutoffs, const TupleTableSlot *row)
{
	binaryheap *best = cutoffs->best;

	cutoffs->n_returned++;
	if (!best || row->tts_isnull[cutoffs->sort_column])
		return;

	double score = cutoffs->top.sign * DatumGetFloat8(row->tts_values[cutoffs->sort_column]);

	if (best->bh_size < best->bh_space && !isnan(score))
		binaryheap_add(best, Float8GetDatum(score));
	else if (score > cutoffs->top.limit)
		binaryheap_replace_first(best, Float8GetDatum(score));
	if (best->bh_size == best->bh_space)
		cutoffs->top.limit = DatumGetFloat8(binaryheap_first(best));
}
