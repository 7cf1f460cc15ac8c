/*
 * A GPU is warmed by a batch of no rows, which opens the context and puts the model on it.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "pg/dispatch/fallback.h"
#include "pg/dispatch/on_cpu.h"
#include "pg/dispatch/policy.h"
#include "pg/dispatch/prewarm.h"

static bool
warm_gpu(GpfWorkload *workload, GpfRoute route)
{
	const GpfRouteMethods *methods = gpf_route_methods(route);
	char *no_results = NULL;
	const GpfError *volatile error = NULL;

	/* On the stack, which a terminated backend still has when it detaches from the worker. */
	GpfGpuBatch batch = {
		.jobs = workload->jobs, .n_jobs = 1, .rows.type = workload->type, .results = &no_results};

	methods->start(&batch);
	PG_TRY();
	{
		error = methods->finish(&batch);
	}
	PG_FINALLY();
	{
		methods->abandon(&batch);
	}
	PG_END_TRY();
	if (error)
		gpf_gpu_failed(workload, error);
	return !error;
}

static GpfRoute
warm_for_type(const GpfJob *job, GpfRowType type)
{
	GpfWorkload workload;

	gpf_workload_init(&workload, job, 1, type, 0);

	GpfRoute route = gpf_device_setting == GPF_DEVICE_CPU ? GPF_ON_CPU : gpf_gpu_route(&workload);

	if (route != GPF_ON_CPU && !warm_gpu(&workload, route))
		route = GPF_ON_CPU;

	/* Parallel queries use the worker. */
	if (route == GPF_ON_OWN_GPU && max_parallel_workers_per_gather > 0)
		warm_gpu(&workload, GPF_ON_WORKER);
	if (gpf_device_setting != GPF_DEVICE_GPU)
		gpf_prepare_cpu(job, type);
	return route;
}

GpfRoute
gpf_prewarm(GpfModel *model)
{
	GpfJob job = {model, GPF_SUMS};

	gpf_forget_failures();

	GpfRoute route = warm_for_type(&job, GPF_FLOAT32);

	return model->head->inputs.float32_input ? route : warm_for_type(&job, GPF_FLOAT64);
}
