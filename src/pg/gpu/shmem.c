/*
 * Finds or creates structures in shared memory, without raising an error if it is full.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "pg/gpu/shmem.h"

/*
 * ShmemInitStruct(), but NULL if there is no room. It lets go of its own lock before it raises that
 * error, so no subtransaction is needed, and none could be started in a parallel query.
 */
static void *
try_init_struct(const char *name, size_t size, bool *found)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	void *volatile memory = NULL;

	PG_TRY();
	{
		memory = ShmemInitStruct(name, size, found);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_OUT_OF_MEMORY)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
	}
	PG_END_TRY();
	return memory;
}

void *
gpf_shmem_struct(const char *name, size_t size, void (*initialize)(void *memory))
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);

	void *memory = try_init_struct(name, size, &found);

	if (memory && !found)
	{
		memset(memory, 0, size);
		if (initialize)
			initialize(memory);
	}
	LWLockRelease(AddinShmemInitLock);
	return memory;
}
