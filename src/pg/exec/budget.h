/*
 * gpuforest.batch_memory: one budget for all the batch nodes that are running in this process.
 */
#ifndef GPF_BUDGET_H
#define GPF_BUDGET_H

/* What one node has taken from the budget. */
typedef struct GpfAccount
{
	size_t bytes;
	MemoryContextCallback close;
} GpfAccount;

/* The account is emptied when the context is reset or deleted, by an error too. */
void gpf_open_account(GpfAccount *account, MemoryContext context);

void gpf_set_account(GpfAccount *account, size_t bytes);

/*
 * The most that one of n_sharers may take now: an even share, and never more than half of what is
 * left, so that a cursor or an outer statement always leaves room for the next.
 */
size_t gpf_budget_share(int n_sharers);

void gpf_budget_init(void);

#endif
