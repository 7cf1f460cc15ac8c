/*
 * The policy of gpuforest.device.
 *
 * auto compares two forecasts for the rows still to come: all on the CPU, or all on the GPU with
 * whatever must first be set up there (a context, the models). Forecasts fail for many short
 * queries, and for a scan longer than the planner thought. So each batch that stays on the CPU adds
 * what a warm GPU would have saved to an account, and the account is set against the cost of
 * setting up. That is the rule for renting skis: it never loses more than that cost once.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/cost.h"

#include "pg/gpu/context.h"
#include "device/cost.h"
#include "pg/dispatch/on_cpu.h"
#include "pg/dispatch/policy.h"
#include "pg/gpu/shared_state.h"
#include "pg/report.h"
#include "pg/worker/client.h"

#define MOST_BATCH_BYTES (4.0 * 1024 * 1024)

/* A running kernel cannot be cancelled. This leaves room for a GPU far slower than the estimate. */
#define LONGEST_BATCH (20 * GPF_MILLISECOND)

/* A batch's round trip, and each byte of its rows and results. */
#define OWN_LATENCY (30 * GPF_MICROSECOND)
#define WORKER_LATENCY (100 * GPF_MICROSECOND)
#define OWN_BYTE 0.02
#define WORKER_BYTE 0.12

/* Fewer rows than this are a lookup, and no number of lookups is a reason to start anything. */
#define LOOKUP_ROWS 16

/* A query may stop long before the planner's estimate, so that counts only after this much. */
#define PROVEN_ROWS 256
#define PROVEN_TIME (10 * GPF_MILLISECOND)

/* How far the CPU's cost may be off until it has been timed. */
#define UNTIMED_DOUBT 3

/* How long auto leaves the GPU alone after a failure. */
#define RETRY_DELAY (5 * GPF_SECOND)

/* How long the same failure is not worth logging again. */
#define RELOG_DELAY (600 * GPF_SECOND)

/* One way to a GPU, as things stand. */
typedef struct Offer
{
	GpfRoute route;
	double start_cost; /* of a context or a worker; 0 if there is one */
	double missed_ns;  /* its account */
	GpfPool *pool;
} Offer;

static double context_missed_ns;
static double retry_at;
static char logged[sizeof(((GpfError *) NULL)->message)];
static TimestampTz parallel_statement;

/* A leader joins its workers: a GPU that switches between two contexts serves both badly. */
static bool
shares_a_scan(void)
{
	return IsParallelWorker() ||
		   (IsInParallelMode() && parallel_statement == GetCurrentStatementStartTimestamp());
}

static int
processes(void)
{
	return shares_a_scan() ? max_parallel_workers_per_gather + 1 : 1;
}

static double
bytes_per_row(const GpfWorkload *workload)
{
	double bytes = (double) gpf_row_bytes(&workload->jobs[0].model->head->inputs, workload->type);

	for (int i = 0; i < workload->n_jobs; i++)
		bytes += (double) gpf_result_bytes(workload->jobs[i].model->head, workload->jobs[i].work);
	return Max(bytes, 1);
}

static double
kernel_row_cost(const GpfWorkload *workload)
{
	double cost = 0;

	for (int i = 0; i < workload->n_jobs; i++)
		cost += gpf_gpu_row_cost(workload->jobs[i].model->head, workload->jobs[i].work);
	return cost;
}

static double
cpu_row_cost(const GpfWorkload *workload)
{
	double cost = 0;

	for (int i = 0; i < workload->n_jobs; i++)
		cost += gpf_timed_cpu_row_cost(&workload->jobs[i], workload->type);
	return cost;
}

void
gpf_workload_init(GpfWorkload *workload, const GpfJob *jobs, int n_jobs, GpfRowType type,
				  double expected_rows)
{
	*workload =
		(GpfWorkload){.n_jobs = n_jobs, .type = type, .expected_rows = expected_rows / processes()};
	memcpy(workload->jobs, jobs, n_jobs * sizeof(GpfJob));

	double row_cost =
		gpf_is_stand_in(gpf_chosen_gpu()) ? cpu_row_cost(workload) : kernel_row_cost(workload);
	double rows = Min(MOST_BATCH_BYTES / bytes_per_row(workload), LONGEST_BATCH / row_cost);

	workload->most_rows = (uint32) Max(1, Min(rows, gpf_batch_rows));
}

double
gpf_rows_to_come(const GpfWorkload *workload, bool full)
{
	bool proven = shares_a_scan() || workload->rows_seen >= PROVEN_ROWS ||
				  workload->rows_seen * cpu_row_cost(workload) >= PROVEN_TIME;

	return full && proven ? Max(0, workload->expected_rows - workload->rows_seen) : 0;
}

/* Once everything is set up. */
static double
gpu_cost(const GpfWorkload *workload, GpfRoute route, double n_rows)
{
	bool own = route == GPF_ON_OWN_GPU;
	double batches = Max(1, n_rows / workload->most_rows);

	return batches * (own ? OWN_LATENCY : WORKER_LATENCY) +
		   n_rows * (kernel_row_cost(workload) +
					 bytes_per_row(workload) * (own ? OWN_BYTE : WORKER_BYTE));
}

static double
saving(const GpfWorkload *workload, GpfRoute route, double n_rows)
{
	return n_rows * cpu_row_cost(workload) - gpu_cost(workload, route, n_rows);
}

static GpfLayout *
job_layout(const GpfWorkload *workload, int job)
{
	return gpf_layout(workload->jobs[job].model->entry, workload->jobs[job].work, workload->type);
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
model_setup_cost(const GpfWorkload *workload, int job, const Offer *offer)
{
	const GpfCacheEntry *entry = workload->jobs[job].model->entry;
	double read = gpf_read_cost(entry->head);
	double compile = gpf_gpu_compile_cost(entry->head);

	if (offer->route == GPF_ON_OWN_GPU)
		return job_layout(workload, job)->on_device ? 0 : compile + (entry->forest ? 0 : read);

	/* The client verifies what it reads, and the worker what it receives. */
	return offer->pool && worker_has(offer->pool, &entry->digest) ? 0 : compile + 2 * read;
}

/* What setting up costs beyond what the accounts have already paid for. */
static double
unpaid_setup_cost(const GpfWorkload *workload, const Offer *offer)
{
	double cost = Max(0, offer->start_cost - offer->missed_ns);

	for (int i = 0; i < workload->n_jobs; i++)
		cost += Max(0, model_setup_cost(workload, i, offer) - job_layout(workload, i)->missed_ns);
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

static GpfRoute
likely_route(const GpfGpuState *state)
{
	if (IsParallelWorker() || (shares_a_scan() && !worker_is_troubled(state)))
		return GPF_ON_WORKER;
	if (has_context() || (gpf_context_gpu() < 0 && state->contexts < gpf_max_gpu_backends))
		return GPF_ON_OWN_GPU;
	return GPF_ON_WORKER;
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

static GpfRoute
claim(GpfRoute route)
{
	return route == GPF_ON_OWN_GPU && !gpf_claim_context(gpf_chosen_gpu()) ? GPF_ON_WORKER : route;
}

GpfRoute
gpf_gpu_route(GpfWorkload *workload)
{
	GpfGpuState state;

	return read_state(workload, &state) ? claim(likely_route(&state)) : GPF_ON_CPU;
}

/* False if the way is known to be shut. */
static bool
make_offer(const GpfGpuState *state, Offer *offer)
{
	*offer = (Offer){.route = likely_route(state)};
	if (offer->route == GPF_ON_OWN_GPU)
	{
		offer->start_cost = has_context() ? 0 : state->open_cost;
		offer->missed_ns = context_missed_ns;
		return has_context() || gpf_now() >= state->avoid_until ||
			   state->trouble == GPF_CANNOT_START_WORKER;
	}

	/* The worker's account buys its start in the background, never a wait for it. */
	if (state->worker == GPF_WORKER_RUNNING)
		offer->pool = gpf_client_peek();
	else if (state->worker == GPF_WORKER_STARTING)
		offer->start_cost =
			Max(state->open_cost / 4, state->summoned_at + state->open_cost - gpf_now());
	else
		offer->start_cost = state->open_cost;
	return !worker_is_troubled(state);
}

/* Says once why a query that wanted a GPU does without, unless there is none to want. */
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
		if (job_layout(workload, i)->cpu_row_ns == 0)
			return false;
	return true;
}

static bool
gpu_would_win(const GpfWorkload *workload, const Offer *offer, uint32 n_rows, double horizon)
{
	double on_gpu = unpaid_setup_cost(workload, offer) + gpu_cost(workload, offer->route, horizon);

	/* A close call on a start-up can wait for a batch to be timed on the CPU, if that is quick. */
	if (!cpu_is_timed(workload) && !shares_a_scan() &&
		n_rows * cpu_row_cost(workload) < offer->start_cost / 4)
		on_gpu *= UNTIMED_DOUBT;
	return on_gpu < cpu_forecast(workload, horizon);
}

static bool
worker_would_pay(const GpfWorkload *workload, const GpfGpuState *state, double n_rows)
{
	return state->worker == GPF_WORKER_ABSENT &&
		   state->missed_ns + saving(workload, GPF_ON_WORKER, n_rows) >= state->open_cost;
}

static void
keep_accounts(const GpfWorkload *workload, const Offer *offer, uint32 n_rows)
{
	double missed = saving(workload, offer->route, n_rows);

	if (missed <= 0)
		return;
	for (int i = 0; i < workload->n_jobs; i++)
		job_layout(workload, i)->missed_ns += missed * processes();
	if (offer->route == GPF_ON_OWN_GPU)
		context_missed_ns += missed;
	else if (!offer->pool)
		gpf_note_missed(gpf_chosen_gpu(), missed);
}

static GpfRoute
choose_by_cost(GpfWorkload *workload, uint32 n_rows, bool full)
{
	double horizon = n_rows + gpf_rows_to_come(workload, full);
	bool lookup = (full ? workload->rows_seen : n_rows) < LOOKUP_ROWS;
	GpfGpuState state;
	GpfError error;
	Offer offer;

	if (cpu_forecast(workload, n_rows) <= gpu_cost(workload, GPF_ON_OWN_GPU, n_rows) ||
		(lookup && !has_context() && !shares_a_scan()) || !read_state(workload, &state))
		return GPF_ON_CPU;
	if (!make_offer(&state, &offer))
	{
		report_known_trouble(workload, &state);
		return GPF_ON_CPU;
	}
	if (gpu_would_win(workload, &offer, n_rows, horizon))
		return claim(offer.route);

	keep_accounts(workload, &offer, n_rows);
	if (offer.route == GPF_ON_WORKER && !lookup &&
		worker_would_pay(workload, &state, horizon * processes()) &&
		!gpf_summon_worker(gpf_chosen_gpu(), &error))
		gpf_gpu_failed(workload, &error);
	return GPF_ON_CPU;
}

GpfRoute
gpf_choose_route(GpfWorkload *workload, uint32 n_rows, bool full)
{
	workload->rows_seen += n_rows;
	if (gpf_device_setting == GPF_DEVICE_GPU)
		return gpf_gpu_route(workload);
	if (gpf_device_setting == GPF_DEVICE_CPU || workload->gave_up ||
		(retry_at > 0 && gpf_now() < retry_at))
		return GPF_ON_CPU;
	return choose_by_cost(workload, n_rows, full);
}

void
gpf_gpu_failed(GpfWorkload *workload, const GpfError *error)
{
	if (error->code == GPF_CANCELLED || error->code == GPF_CORRUPT)
		gpf_raise(error);
	if (gpf_device_setting == GPF_DEVICE_GPU)
		ereport(ERROR, errcode(gpf_sqlstate(error->code)),
				errmsg("could not score on the GPU: %s", gpf_message_text(error->message)),
				errhint("%s%sWith gpuforest.device set to auto, the CPU would take over.",
						gpf_message_text(error->hint), error->hint[0] != '\0' ? " " : ""));

	bool repeated = workload->gave_up ||
					(strcmp(logged, error->message) == 0 && gpf_now() < retry_at + RELOG_DELAY);

	workload->gave_up = true;
	retry_at = gpf_now() + RETRY_DELAY;
	if (repeated)
		return;
	strlcpy(logged, error->message, sizeof(logged));
	if (gpf_first_to_report())
		ereport(LOG, errmsg("gpuforest is scoring on the CPU: %s", gpf_message_text(logged)),
				error->hint[0] != '\0' ? errhint("%s", gpf_message_text(error->hint)) : 0,
				errhidestmt(true));
}

void
gpf_forget_failures(void)
{
	GpfError error;

	retry_at = 0;
	logged[0] = '\0';
	if (gpf_shared_attach(&error))
		gpf_forget_trouble(gpf_chosen_gpu());
}

void
gpf_plan_parallel(const GpfJob *jobs, int n_jobs, double expected_rows)
{
	GpfGpuState state;
	GpfWorkload workload;
	GpfError error;

	parallel_statement = GetCurrentStatementStartTimestamp();
	if (gpf_device_setting == GPF_DEVICE_CPU || n_jobs == 0 || !gpf_shared_attach(&error))
		return;
	gpf_workload_init(&workload, jobs, n_jobs, GPF_FLOAT32, expected_rows);
	gpf_read_gpu_state(gpf_chosen_gpu(), &state);

	/* A failure is noted in the shared state, where the first batch finds and reports it. */
	if (gpf_device_setting == GPF_DEVICE_GPU ||
		(expected_rows >= LOOKUP_ROWS && !worker_is_troubled(&state) &&
		 worker_would_pay(&workload, &state, expected_rows)))
		gpf_summon_worker(gpf_chosen_gpu(), &error);
}
