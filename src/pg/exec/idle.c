/*
 * Weighs what buffering costs against what it saves. It can lose in many ways: few rows need a
 * score, most are bad, each has a model of its own, each ends a buffer, or a guard costs more than
 * its call. All come to the same sum.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "pg/exec/idle.h"
#include "pg/settings.h"

/*
 * Roughly what it costs to buffer a row rather than pass it through, and to set each of these up.
 */
#define ROW_NS 30
#define BATCH_NS 1000
#define BUFFER_NS 2000

/* And to apply an operator to plain numbers, a function to those, or either to anything else. */
#define OPERATOR_NS 5
#define FUNCTION_NS 25
#define BY_REFERENCE_NS 70

/* A node starts with this, and never saves up more. */
#define MOST_CREDIT_NS 500000.0

/* Each time that a node wakes in vain, it stays idle for twice as many rows. */
#define LEAST_IDLE_ROWS 1024
#define MOST_IDLE_ROWS 65536

static double
application_ns(Node *node, const List *arguments)
{
	bool by_value = get_typbyval(exprType(node));
	ListCell *cell;

	foreach (cell, arguments)
		by_value = by_value && get_typbyval(exprType(lfirst(cell)));
	return !by_value ? BY_REFERENCE_NS : IsA(node, FuncExpr) ? FUNCTION_NS : OPERATOR_NS;
}

static bool
add_evaluation_ns(Node *node, double *total)
{
	if (!node)
		return false;
	if (IsA(node, FuncExpr))
		*total += application_ns(node, ((FuncExpr *) node)->args);
	else if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		*total += application_ns(node, ((OpExpr *) node)->args);
	else if (IsA(node, ScalarArrayOpExpr) || IsA(node, SubscriptingRef) || IsA(node, MinMaxExpr))
		*total += BY_REFERENCE_NS;
	return expression_tree_walker(node, add_evaluation_ns, total);
}

/* A guard is part of its call's model argument. The query evaluates it again after the node has. */
void
gpf_idle_init(GpfIdleState *idle, const List *calls)
{
	ListCell *cell;

	*idle = (GpfIdleState){.row_ns = ROW_NS, .credit_ns = MOST_CREDIT_NS, .rows = LEAST_IDLE_ROWS};
	foreach (cell, calls)
		add_evaluation_ns(list_nth(lfirst_node(FuncExpr, cell)->args, GPF_MODEL_ARG),
						  &idle->row_ns);
}

static double
credit_after(const GpfIdleState *idle, const GpfRowBuffer *buffer, double saved_ns)
{
	double credit = idle->credit_ns + saved_ns - (double) buffer->n_rows * idle->row_ns;

	/* Whoever sets gpuforest.batch_rows very low has asked for small batches. */
	if (buffer->n_rows >= (uint32) gpf_batch_rows)
		return credit;
	return credit - BUFFER_NS - (double) list_length(buffer->batches) * BATCH_NS;
}

bool
gpf_exceeds_credit(const GpfIdleState *idle, const GpfRowBuffer *buffer, double saved_ns)
{
	return credit_after(idle, buffer, saved_ns) < 0;
}

void
gpf_settle_credit(GpfIdleState *idle, const GpfRowBuffer *buffer, double saved_ns)
{
	idle->credit_ns = credit_after(idle, buffer, saved_ns);
	if (idle->credit_ns < MOST_CREDIT_NS)
		return;
	idle->credit_ns = MOST_CREDIT_NS;
	idle->rows = LEAST_IDLE_ROWS;
}

void
gpf_begin_passing(GpfIdleState *idle)
{
	idle->single_calls_ns = gpf_single_calls_ns;
}

void
gpf_consider_waking(GpfIdleState *idle)
{
	if (!gpf_is_idle(idle) ||
		gpf_single_calls_ns - idle->single_calls_ns <= 2.0 * idle->row_ns * idle->rows)
		return;
	idle->credit_ns = MOST_CREDIT_NS / 2;
	idle->rows = Min(2 * idle->rows, MOST_IDLE_ROWS);
}
