/*
 * Counts the memory that batch nodes hold.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "pg/exec/budget.h"

static int budget_kb;
static size_t bytes_taken;

static void
close_account(void *account)
{
	gpf_set_account(account, 0);
}

void
gpf_open_account(GpfAccount *account, MemoryContext context)
{
	*account = (GpfAccount){.close = {.func = close_account, .arg = account}};
	MemoryContextRegisterResetCallback(context, &account->close);
}

void
gpf_set_account(GpfAccount *account, size_t bytes)
{
	Assert(bytes_taken >= account->bytes);
	bytes_taken = bytes_taken - account->bytes + bytes;
	account->bytes = bytes;
}

size_t
gpf_budget_share(int n_sharers)
{
	size_t budget = (size_t) budget_kb * 1024;

	Assert(n_sharers > 0);
	return Min(budget / n_sharers, (budget - Min(budget, bytes_taken)) / 2);
}

void
gpf_budget_init(void)
{
	DefineCustomIntVariable(
		"gpuforest.batch_memory",
		"Sets the most memory that a process uses for rows that are read ahead.",
		"All the batch nodes of a statement share it.", &budget_kb, 32 * 1024, 64, 1024 * 1024,
		PGC_USERSET, GUC_UNIT_KB | GUC_EXPLAIN, NULL, NULL, NULL);
}
