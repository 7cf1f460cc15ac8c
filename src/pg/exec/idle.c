/*
 * Weighs what buffering costs against what it saves. It can lose in many ways: few rows need a
 * score, most are bad, each has a model of its own, or each ends a buffer. All come to the same
 * sum.
 */
#include "postgres.h"

#include "pg/exec/idle.h"
#include "pg/settings.h"

/*
 * Roughly what it costs to buffer a row rather than pass it through, and to set each of these up.
 */
#define ROW_NS 30
#define BATCH_NS 1000
#define BUFFER_NS 2000

/* A node starts with this, and never saves up more. */
#define MOST_CREDIT_NS 500000.0

/* Each time that a node wakes in vain, it stays idle for twice as many rows. */
#define LEAST_IDLE_ROWS 1024
#define MOST_IDLE_ROWS 65536

void
gpf_idle_init(GpfIdleState *idle)
{
	*idle = (GpfIdleState){.credit_ns = MOST_CREDIT_NS, .rows = LEAST_IDLE_ROWS};
}

static double
credit_after(const GpfIdleState *idle, const GpfRowBuffer *buffer, double saved_ns)
{
	double credit = idle->credit_ns + saved_ns - (double) buffer->n_rows * ROW_NS;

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
		gpf_single_calls_ns - idle->single_calls_ns <= 2.0 * ROW_NS * idle->rows)
		return;
	idle->credit_ns = MOST_CREDIT_NS / 2;
	idle->rows = Min(2 * idle->rows, MOST_IDLE_ROWS);
}
