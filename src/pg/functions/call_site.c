/*
 * Keeps a call's models for as long as their names mean the same.
 *
 * A call's state can outlive its statement: that of a PL/pgSQL expression lasts the transaction. So
 * every call compares all that a lookup depends on with what it was when the state was made.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/catalog/catalog.h"
#include "pg/functions/call_site.h"

/* It is compared as bytes, and so must have no padding. */
typedef struct LookupState
{
	uint64 n_endings;
	uint64 privilege_epoch;
	Oid user;
	CommandId command;
	TransactionId xmin;
	TransactionId xmax;
	uint32 n_running;
	uint32 n_running_subtransactions;
} LookupState;

typedef struct CallSite
{
	GpfModelMap models;
	LookupState state;

	/* The snapshot's lists of transactions in progress. NULL until the state is whole. */
	TransactionId *running;
	TransactionId *running_subtransactions;
} CallSite;

/* Ended transactions and aborted subtransactions: a rollback changes no snapshot. */
static uint64 n_endings;

static void
count_transaction(XactEvent event, void *argument)
{
	n_endings++;
}

static void
count_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
					 void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		n_endings++;
}

void
gpf_call_site_init(void)
{
	RegisterXactCallback(count_transaction, NULL);
	RegisterSubXactCallback(count_subtransaction, NULL);
}

static bool
are_same_ids(const TransactionId *a, const TransactionId *b, uint32 count)
{
	return count == 0 || memcmp(a, b, sizeof(TransactionId) * count) == 0;
}

static TransactionId *
copy_ids(MemoryContext context, const TransactionId *ids, uint32 count)
{
	TransactionId *copy = MemoryContextAlloc(context, sizeof(TransactionId) * count);

	return count == 0 ? copy : memcpy(copy, ids, sizeof(TransactionId) * count);
}

GpfModelMap *
gpf_call_site_models(FmgrInfo *flinfo)
{
	CallSite *site = flinfo->fn_extra;
	Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot();

	/* Once the list of subtransactions has overflowed it goes unused, except on a standby. */
	bool has_list = !snapshot->suboverflowed || snapshot->takenDuringRecovery;
	LookupState state = {.n_endings = n_endings,
						 .privilege_epoch = gpf_privilege_epoch(),
						 .user = GetUserId(),
						 .command = snapshot->curcid,
						 .xmin = snapshot->xmin,
						 .xmax = snapshot->xmax,
						 .n_running = snapshot->xcnt,
						 .n_running_subtransactions = has_list ? snapshot->subxcnt : 0};

	if (!site)
	{
		site = MemoryContextAllocZero(flinfo->fn_mcxt, sizeof(CallSite));
		site->models.context =
			AllocSetContextCreate(flinfo->fn_mcxt, "gpuforest call", ALLOCSET_START_SMALL_SIZES);
		flinfo->fn_extra = site;
	}
	if (site->running && memcmp(&site->state, &state, sizeof(LookupState)) == 0 &&
		are_same_ids(site->running, snapshot->xip, state.n_running) &&
		are_same_ids(site->running_subtransactions, snapshot->subxip,
					 state.n_running_subtransactions))
		return &site->models;

	MemoryContext context = site->models.context;

	MemoryContextReset(context);
	*site = (CallSite){.models = {context}, .state = state};
	site->running_subtransactions =
		copy_ids(context, snapshot->subxip, state.n_running_subtransactions);
	site->running = copy_ids(context, snapshot->xip, state.n_running);
	return &site->models;
}
