/*
 * The policy of gpuforest.device.
 *
 * auto compares two forecasts for the rows still to come: all on the CPU, or all on the GPU with
 * whatever must first be set up there (a context, the models).
 *
 * That alone would never set anything up for many short queries, or for a scan that is longer than
 * the planner thought. So each batch that stays on the CPU adds the time that a ready GPU would
 * have saved to a credit (the fields named missed_ns), and the credit is taken off the cost of
 * setting up. At worst, auto then loses that cost once before paying it.
 */
#include "postgres.h"

#include "access/parallel.h"

#include "pg/dispatch/fallback.h"
#include "pg/dispatch/on_cpu.h"
#include "pg/dispatch/policy.h"

/* A batch's round trip, and each byte of its rows and results. */
#define OWN_LATENCY (30 * GPF_MICROSECOND)
#define WORKER_LATENCY (100 * GPF_MICROSECOND)
#define OWN_BYTE 0.02
#define WORKER_BYTE 0.12

/* Fewer rows than this are a lookup, and no number of lookups is a reason to start anything. */
#define LOOKUP_ROWS 16

/* How far the CPU's cost may be off until it has been timed. */
#define UNTIMED_DOUBT 3

/* The route that a batch would take to the GPU, and what it costs as things stand. */
typedef struct Candidate
{
	GpfRoute route;
	double kernel_time; /* for one row */
	double start_cost;	/* of a context or a worker; 0 if there is one */
	double missed_ns;	/* the credit against start_cost */
	GpfPool *pool;		/* the worker's, if that is the route and it is running */
} Candidate;

static double context_missed_ns;

/* Once everything is set up. */
static double
gpu_cost(const GpfWorkload *workload, const Candidate *candidate, double n_rows)
{
	bool own = candidate->route == GPF_ON_OWN_GPU;
	double batches = Max(1, n_rows / workload->most_rows);

	return batches * (own ? OWN_LATENCY : WORKER_LATENCY) +
		   n_rows * (candidate->kernel_time +
					 gpf_workload_row_bytes(workload) * (own ? OWN_BYTE : WORKER_BYTE) -
					 workload->page_saving);
}

static double
saving(const GpfWorkload *workload, const Candidate *candidate, double n_rows)
{
	return n_rows * gpf_workload_cpu_time(workload) - gpu_cost(workload, candidate, n_rows);
}

static double
cpu_forecast(const GpfWorkload *workload, double n_rows)
{
	double cost = 0;

	for (int i = 0; i < workload->n_jobs; i++)
		cost += gpf_cpu_forecast(&workload->jobs[i], workload->type, n_rows);
	return cost;
}

static bool
worker_has(GpfPool *pool, const GpfDigest *digest)
{
	LWLockAcquire(&pool->lock, LW_SHARED);
	bool found = gpf_pool_find_model(pool, digest) != NULL;
	LWLockRelease(&pool->lock);
	return found;
}

static double
model_setup_cost(const GpfWorkload *workload, int job, const Candidate *candidate)
{
	const GpfCacheEntry *entry = workload->jobs[job].model->entry;
	double read = gpf_read_cost(entry->head);
	double compile = gpf_gpu_compile_cost(entry->head);

	if (candidate->route == GPF_ON_OWN_GPU)
		return gpf_job_layout(workload, job)->on_device ? 0 : compile + (entry->forest ? 0 : read);

	/* The client verifies what it reads, and the worker what it receives. */
	return candidate->pool && worker_has(candidate->pool, &entry->digest) ? 0 : compile + 2 * read;
}

/* What setting up costs beyond what the credits have already paid for. */
static double
unpaid_setup_cost(const GpfWorkload *workload, const Candidate *candidate)
{
	double cost = Max(0, candidate->start_cost - candidate->missed_ns);

	for (int i = 0; i < workload->n_jobs; i++)
		cost += Max(0, model_setup_cost(workload, i, candidate) -
						   gpf_job_layout(workload, i)->missed_ns);
	return cost;
}

static bool
has_context(void)
{
	return gpf_context_gpu() == gpf_chosen_gpu() && !gpf_context_is_lost();
}

static bool
worker_is_troubled(const GpfGpuState *state)
{
	return state->worker == GPF_WORKER_ABSENT && gpf_now() < state->avoid_until;
}

/* A leader uses the worker as its parallel workers do: a GPU serves two contexts at once badly. */
static GpfRoute
likely_route(const GpfGpuState *state)
{
	if (IsParallelWorker() || (gpf_scores_in_parallel() && !worker_is_troubled(state)))
		return GPF_ON_WORKER;
	if (has_context() ||
		(gpf_context_may_open(gpf_chosen_gpu()) && state->contexts < gpf_max_gpu_backends))
		return GPF_ON_OWN_GPU;
	return GPF_ON_WORKER;
}

bool
gpf_expects_worker(void)
{
	return gpf_scores_in_parallel() || (!has_context() && gpf_client_is_connected());
}

static bool
read_state(GpfWorkload *workload, GpfGpuState *state)
{
	GpfError error;

	if (!gpf_shared_attach(&error))
	{
		gpf_gpu_failed(workload, &error);
		return false;
	}
	gpf_read_gpu_state(gpf_chosen_gpu(), state);
	return true;
}

/* A backend that turns out to be refused a context of its own uses the worker. */
static GpfRoute
claim(GpfRoute route)
{
	if (route != GPF_ON_OWN_GPU || has_context())
		return route;
	return gpf_context_claim(gpf_chosen_gpu()) ? GPF_ON_OWN_GPU : GPF_ON_WORKER;
}

GpfRoute
gpf_gpu_route(GpfWorkload *workload)
{
	GpfGpuState state;

	return read_state(workload, &state) ? claim(likely_route(&state)) : GPF_ON_CPU;
}

/* False if recent trouble speaks against trying it. */
static bool
find_candidate(const GpfWorkload *workload, const GpfGpuState *state, Candidate *candidate)
{
	*candidate = (Candidate){.route = likely_route(state),
							 .kernel_time = gpf_workload_kernel_time(workload, state)};
	if (candidate->route == GPF_ON_OWN_GPU)
	{
		candidate->start_cost = has_context() ? 0 : state->open_cost;
		candidate->missed_ns = context_missed_ns;
		return has_context() || gpf_now() >= state->avoid_until ||
			   state->trouble == GPF_CANNOT_START_WORKER;
	}

	/* The worker's credit is not counted here. It pays for starting the worker in the background
	 * (worker_would_pay), and never makes a query wait for that. */
	if (state->worker == GPF_WORKER_RUNNING)
		candidate->pool = gpf_client_pool();
	else if (state->worker == GPF_WORKER_STARTING)
		candidate->start_cost =
			Max(state->open_cost / 4, state->registered_at + state->open_cost - gpf_now());
	else
		candidate->start_cost = state->open_cost;
	return !worker_is_troubled(state);
}

/* Logs why a query does without the GPU, unless the reason is that the host has none. */
static void
report_known_trouble(GpfWorkload *workload, const GpfGpuState *state)
{
	GpfError error;

	gpf_recall_trouble(state, &error);
	if (state->trouble != GPF_NO_SUCH_GPU)
		gpf_gpu_failed(workload, &error);
	workload->gave_up = true;
}

static bool
cpu_is_timed(const GpfWorkload *workload)
{
	for (int i = 0; i < workload->n_jobs; i++)
		if (gpf_job_layout(workload, i)->cpu_row_time.samples == 0)
			return false;
	return true;
}

static bool
gpu_would_win(const GpfWorkload *workload, const Candidate *candidate, uint32 n_rows,
			  double horizon)
{
	double on_gpu = unpaid_setup_cost(workload, candidate) + gpu_cost(workload, candidate, horizon);

	/* Before paying for a start on a narrow margin, time one batch on the CPU, if that is quick. */
	if (!cpu_is_timed(workload) && !gpf_scores_in_parallel() &&
		n_rows * gpf_workload_cpu_time(workload) < candidate->start_cost / 4)
		on_gpu *= UNTIMED_DOUBT;
	return on_gpu < cpu_forecast(workload, horizon);
}

static bool
worker_would_pay(const GpfWorkload *workload, const GpfGpuState *state, double n_rows)
{
	Candidate worker = {.route = GPF_ON_WORKER,
						.kernel_time = gpf_workload_kernel_time(workload, state)};

	return state->worker == GPF_WORKER_ABSENT &&
		   state->missed_ns + saving(workload, &worker, n_rows) >= state->open_cost;
}

static void
add_to_credits(const GpfWorkload *workload, const Candidate *candidate, uint32 n_rows)
{
	double missed = saving(workload, candidate, n_rows);

	if (missed <= 0)
		return;
	for (int i = 0; i < workload->n_jobs; i++)
		gpf_job_layout(workload, i)->missed_ns += missed * gpf_scoring_processes();
	if (candidate->route == GPF_ON_OWN_GPU)
		context_missed_ns += missed;
	else if (!candidate->pool)
		gpf_note_missed(gpf_chosen_gpu(), missed);
}

static GpfRoute
choose_by_cost(GpfWorkload *workload, uint32 n_rows, bool full)
{
	double horizon = n_rows + gpf_rows_to_come(workload, full);
	bool lookup = (full ? workload->rows_seen : n_rows) < LOOKUP_ROWS;
	Candidate best_case = {.route = GPF_ON_OWN_GPU};
	GpfGpuState state;
	GpfError error;
	Candidate candidate;

	/* Most small batches are settled here, without a look at shared memory. */
	if (cpu_forecast(workload, n_rows) <= gpu_cost(workload, &best_case, n_rows) ||
		(lookup && !has_context() && !gpf_scores_in_parallel()) || !read_state(workload, &state))
		return GPF_ON_CPU;
	if (!find_candidate(workload, &state, &candidate))
	{
		report_known_trouble(workload, &state);
		return GPF_ON_CPU;
	}
	if (gpu_would_win(workload, &candidate, n_rows, horizon))
		return claim(candidate.route);

	add_to_credits(workload, &candidate, n_rows);
	if (candidate.route == GPF_ON_WORKER && !lookup &&
		worker_would_pay(workload, &state, horizon * gpf_scoring_processes()) &&
		!gpf_start_worker(gpf_chosen_gpu(), &error))
		gpf_gpu_failed(workload, &error);
	return GPF_ON_CPU;
}

GpfRoute
gpf_choose_route(GpfWorkload *workload, uint32 n_rows, bool full)
{
	workload->rows_seen += n_rows;
	if (gpf_device_setting == GPF_DEVICE_GPU)
		return gpf_gpu_route(workload);
	if (gpf_device_setting == GPF_DEVICE_CPU || workload->gave_up || gpf_gpu_failed_lately())
		return GPF_ON_CPU;
	return choose_by_cost(workload, n_rows, full);
}

void
gpf_queue_prepare_parallel(const GpfJob *jobs, int n_jobs, double expected_rows)
{
	GpfGpuState state;
	GpfWorkload workload;
	GpfError error;

	if (gpf_device_setting == GPF_DEVICE_CPU || n_jobs == 0 || !gpf_shared_attach(&error))
		return;
	gpf_workload_init(&workload, jobs, n_jobs, GPF_FLOAT32, expected_rows);
	gpf_read_gpu_state(gpf_chosen_gpu(), &state);

	/* A failure is noted in the shared state, where the first batch finds and reports it. */
	if (gpf_device_setting == GPF_DEVICE_GPU ||
		(expected_rows >= LOOKUP_ROWS && !worker_is_troubled(&state) &&
		 worker_would_pay(&workload, &state, expected_rows)))
		gpf_start_worker(gpf_chosen_gpu(), &error);
}
