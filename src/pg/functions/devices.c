/*
 * The SQL functions behind gpuforest_devices and gpuforest_cache, and those that fill and empty the
 * cache.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/dispatch/buffer.h"
#include "pg/dispatch/prewarm.h"
#include "pg/gpu/context.h"
#include "pg/gpu/shared_state.h"
#include "pg/report.h"
#include "pg/worker/client.h"
#include "pg/worker/models.h"

PG_FUNCTION_INFO_V1(gpuforest_list_devices);
PG_FUNCTION_INFO_V1(gpuforest_list_cache);
PG_FUNCTION_INFO_V1(gpuforest_prewarm);
PG_FUNCTION_INFO_V1(gpuforest_cache_reset);

typedef enum DeviceColumn
{
	DEVICE_NUMBER,
	DEVICE_NAME,
	DEVICE_CAPABILITY,
	DEVICE_MULTIPROCESSORS,
	DEVICE_MEMORY,
	DEVICE_CHOSEN,
	DEVICE_BACKENDS,
	DEVICE_OWN_CONTEXT,
	DEVICE_WORKER_PID,
	DEVICE_PROBLEM,
	DEVICE_COLUMNS
} DeviceColumn;

typedef struct DeviceRow
{
	Datum values[DEVICE_COLUMNS];
	bool nulls[DEVICE_COLUMNS];
} DeviceRow;

static void
put(DeviceRow *row, DeviceColumn column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

static void
put_text(DeviceRow *row, DeviceColumn column, const char *utf8)
{
	put(row, column, CStringGetTextDatum(gpf_message_text(utf8)));
}

static void
describe_hardware(DeviceRow *row, int number, const GpfDeviceInfo *info)
{
	put(row, DEVICE_NUMBER, Int32GetDatum(number));
	put_text(row, DEVICE_NAME, info->name);
	put_text(row, DEVICE_CAPABILITY, psprintf("%d.%d", info->compute_major, info->compute_minor));
	put(row, DEVICE_MULTIPROCESSORS, Int32GetDatum(info->multiprocessors));
	put(row, DEVICE_MEMORY, Int64GetDatum((int64) info->memory_bytes));
}

static void
describe_use(DeviceRow *row, int gpu)
{
	bool own = gpf_context_gpu() == gpu;
	GpfGpuState state;
	GpfError error;

	put(row, DEVICE_CHOSEN, BoolGetDatum(gpu == gpf_chosen_gpu()));
	put(row, DEVICE_OWN_CONTEXT, BoolGetDatum(own && !gpf_context_is_lost()));
	if (!gpf_shared_attach(&error))
	{
		put_text(row, DEVICE_PROBLEM, error.message);
		return;
	}
	gpf_read_gpu_state(gpu, &state);
	put(row, DEVICE_BACKENDS, Int32GetDatum(state.contexts));
	if (state.worker_pid != 0)
		put(row, DEVICE_WORKER_PID, Int32GetDatum(state.worker_pid));
	if (gpf_now() < state.avoid_until)
		put_text(row, DEVICE_PROBLEM, state.message);
	else if (own && gpf_context_is_lost())
		put_text(row, DEVICE_PROBLEM, "this connection lost its context, and uses the GPU worker");
}

Datum
gpuforest_list_devices(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	int first = gpf_is_stand_in(gpf_chosen_gpu()) ? GPF_FIRST_STAND_IN : 0;
	GpfDeviceInfo devices[GPF_MAX_GPUS];
	GpfError error;
	int count = gpf_list_gpus(gpf_chosen_gpu(), devices, &error);

	InitMaterializedSRF(fcinfo, 0);
	for (int number = 0; number < Max(count, 1); number++)
	{
		DeviceRow row;

		memset(row.nulls, true, sizeof(row.nulls));
		if (count == 0)
			put_text(&row, DEVICE_PROBLEM, error.message);
		else
		{
			describe_hardware(&row, number, &devices[number]);
			describe_use(&row, first + number);
		}
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}

static bool
may_see(ArrayType *known, const GpfDigest *digest)
{
	ArrayIterator iterator = array_create_iterator(known, 0, NULL);
	bool found = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	Datum value;
	bool null;

	while (!found && array_iterate(iterator, &value, &null))
		found = !null && VARSIZE_ANY_EXHDR(DatumGetPointer(value)) == GPF_DIGEST_BYTES &&
				memcmp(VARDATA_ANY(DatumGetPointer(value)), digest, GPF_DIGEST_BYTES) == 0;
	array_free_iterator(iterator);
	return found;
}

static void
put_models(FunctionCallInfo fcinfo, const char *holder, const GpfCachedModel *models, int count)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ArrayType *known = PG_GETARG_ARRAYTYPE_P(0);

	for (const GpfCachedModel *model = models; model < models + count; model++)
	{
		if (!may_see(known, &model->digest))
			continue;

		text *digest =
			cstring_to_text_with_len((const char *) model->digest.bytes, GPF_DIGEST_BYTES);
		Datum values[] = {
			CStringGetTextDatum(holder),
			PointerGetDatum(digest),
			Int64GetDatum((int64) model->host_bytes),
			Int64GetDatum((int64) model->device_bytes),
			Int64GetDatum((int64) model->uses),
			TimestampTzGetDatum(model->last_used),
		};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
}

static void
put_own_models(FunctionCallInfo fcinfo)
{
	dlist_iter iter;
	int count = 0;

	gpf_cache_trim();
	dlist_foreach (iter, gpf_cache_entries())
		count++;

	GpfCachedModel *models = palloc(count * sizeof(GpfCachedModel));

	put_models(fcinfo, "backend", models, gpf_list_models(models, count));
}

static void
put_worker_models(FunctionCallInfo fcinfo, GpfPool *pool)
{
	GpfCachedModel *models = palloc(sizeof(pool->models));

	LWLockAcquire(&pool->lock, LW_SHARED);
	int count = pool->n_models;
	memcpy(models, pool->models, sizeof(pool->models));
	LWLockRelease(&pool->lock);
	put_models(fcinfo, "worker", models, count);
}

Datum
gpuforest_list_cache(PG_FUNCTION_ARGS)
{
	GpfPool *pool = gpf_client_pool();

	InitMaterializedSRF(fcinfo, 0);
	put_own_models(fcinfo);
	if (pool)
		put_worker_models(fcinfo, pool);
	return (Datum) 0;
}

Datum
gpuforest_prewarm(PG_FUNCTION_ARGS)
{
	static const char *const names[GPF_ROUTES] = {"cpu", "gpu", "gpu worker"};
	GpfRoute route = gpf_prewarm(gpf_model_open(text_to_cstring(PG_GETARG_TEXT_PP(0)), false));

	PG_RETURN_TEXT_P(cstring_to_text(names[route]));
}

Datum
gpuforest_cache_reset(PG_FUNCTION_ARGS)
{
	GpfClientRequest forget = {.header.command.kind = GPF_COMMAND_FORGET};

	gpf_cache_reset();
	gpf_free_idle_lanes();
	gpf_free_idle_buffers();

	/* The worker's cache serves every database. */
	if (superuser() && gpf_client_pool())
		gpf_client_exchange(&forget);
	PG_RETURN_VOID();
}
