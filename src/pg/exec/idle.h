/*
 * Decides when a batch node is idle: it passes rows through, because buffering them has been taking
 * longer than the single calls that it saved.
 */
#ifndef GPF_IDLE_H
#define GPF_IDLE_H

#include "pg/exec/row_buffer.h"

typedef struct GpfIdleState
{
	double row_ns;			/* what it costs to buffer a row rather than pass it through */
	double credit_ns;		/* how much more time the node may lose; it is idle below zero */
	uint32 rows;			/* that an idle node passes before it considers waking */
	double single_calls_ns; /* gpf_single_calls_ns when it began to pass those */
} GpfIdleState;

void gpf_idle_init(GpfIdleState *idle, const List *calls);

static inline bool
gpf_is_idle(const GpfIdleState *idle)
{
	return idle->credit_ns < 0;
}

/*
 * For a buffer whose scores would have taken single calls saved_ns. The first asks whether it has
 * used up the credit, while it is being filled. The second enters it in the credit, once it is.
 */
bool gpf_exceeds_credit(const GpfIdleState *idle, const GpfRowBuffer *buffer, double saved_ns);
void gpf_settle_credit(GpfIdleState *idle, const GpfRowBuffer *buffer, double saved_ns);

/* These go before and after each series of rows that the node passes through. */
void gpf_begin_passing(GpfIdleState *idle);
void gpf_consider_waking(GpfIdleState *idle);

#endif
