/*
 * The faults of gpuforest.debug_fault, which docs/devices.md lists.
 */
#include "postgres.h"

#include "storage/proc.h"
#include "utils/guc.h"

#include "device/cost.h"
#include "pg/gpu/faults.h"
#include "pg/gpu/shmem.h"

#define SLOW_BATCH (200 * GPF_MILLISECOND)
#define SLOW_ROW (50 * GPF_MICROSECOND)

typedef enum Fault
{
	NONE,
	NO_GPU,
	NO_MEMORY,
	ROOM_FOR_ONE,
	BAD_CALL,
	LOST_CONTEXT,
	SLOW,
	SLOW_KERNELS,
	NO_WORKER_SLOT,
	NO_SHARED_MEMORY
} Fault;

static const struct config_enum_entry names[] = {
	{"none", NONE, false},
	{"no_gpu", NO_GPU, false},
	{"no_memory", NO_MEMORY, false},
	{"room_for_one", ROOM_FOR_ONE, false},
	{"bad_call", BAD_CALL, false},
	{"lost_context", LOST_CONTEXT, false},
	{"slow", SLOW, false},
	{"slow_kernels", SLOW_KERNELS, false},
	{"no_worker_slot", NO_WORKER_SLOT, false},
	{"no_shared_memory", NO_SHARED_MEMORY, false},
	{NULL, 0, false},
};

static int setting = NONE;
static int adopted = -1; /* in the worker, takes the setting's place */

static Fault
current(void)
{
	return adopted >= 0 ? adopted : setting;
}

void
gpf_define_fault_setting(void)
{
	DefineCustomEnumVariable("gpuforest.debug_fault", "Injects a fault, for tests.", NULL, &setting,
							 NONE, names, PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

bool
gpf_fault_denies_shared_memory(void)
{
	return current() == NO_SHARED_MEMORY;
}

bool
gpf_fault_denies_worker_slot(void)
{
	return current() == NO_WORKER_SLOT;
}

bool
gpf_fault_hides_gpus(GpfError *error)
{
	if (current() == NO_GPU)
		gpf_set_error(error, GPF_NO_DEVICE, "", "no GPU can be used: injected fault");
	return current() == NO_GPU;
}

static bool
device_has_other_models(const GpfCacheEntry *model)
{
	dlist_iter iter;

	dlist_foreach (iter, gpf_cache_entries())
	{
		const GpfCacheEntry *entry = dlist_container(GpfCacheEntry, by_use, iter.cur);

		if (entry->device_bytes > 0 && entry != model)
			return true;
	}
	return false;
}

void
gpf_fault_arm_device(const GpfDevice *device, const GpfCacheEntry *model)
{
	Fault fault = current();

	if (fault == NO_MEMORY || (fault == ROOM_FOR_ONE && device_has_other_models(model)))
		device->inject(GPF_FAULT_NO_MEMORY);
	else if (fault == BAD_CALL)
		device->inject(GPF_FAULT_BAD_CALL);
	else
		device->inject(fault == LOST_CONTEXT ? GPF_FAULT_LOST : GPF_FAULT_NONE);
}

double
gpf_fault_wait_time(void)
{
	return current() == SLOW ? SLOW_BATCH : 0;
}

double
gpf_fault_kernel_time(uint32 n_rows)
{
	return current() == SLOW_KERNELS ? n_rows * SLOW_ROW : 0;
}

/* The published setting of the process with this latch; NULL if shared memory had no room. */
static volatile uint8 *
published(const Latch *latch)
{
	static uint8 *by_process;
	static bool looked;
	size_t process = ((const char *) latch - (const char *) ProcGlobal->allProcs) / sizeof(PGPROC);

	if (!looked)
		by_process = gpf_shmem_struct("gpuforest faults", ProcGlobal->allProcCount, NULL);
	looked = true;
	Assert(process < ProcGlobal->allProcCount);
	return by_process ? &by_process[process] : NULL;
}

void
gpf_fault_publish(void)
{
	volatile uint8 *fault = published(&MyProc->procLatch);

	if (fault && *fault != setting)
		*fault = (uint8) setting;
}

void
gpf_fault_adopt(const Latch *client)
{
	volatile uint8 *fault = client ? published(client) : NULL;

	adopted = fault ? *fault : NONE;
}
