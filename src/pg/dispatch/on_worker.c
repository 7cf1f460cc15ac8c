/*
 * The route through the shared worker. The worker reads no table, so a client whose model it lacks
 * streams it the stored forest, and asks again.
 */
#include "postgres.h"

#include "pg/dispatch/route.h"

#define PIECE_BYTES ((size_t) 2 * 1024 * 1024)

/* The worker answers every piece with GPF_MODEL_MISSING until it has the model. */
static void
send_pieces(GpfParcel *parcel, const uint8 *stored)
{
	GpfOrder *order = &parcel->envelope.order;

	do
	{
		order->offset += order->input_bytes;
		order->input_bytes = Min(PIECE_BYTES, order->stored_size - order->offset);
		parcel->input = stored + order->offset;
	} while (order->input_bytes > 0 && gpf_parcel_exchange(parcel) == GPF_MODEL_MISSING);
}

/* False only if the worker refuses. Otherwise the next order tells whether the model is there. */
static bool
upload_missing_model(GpfFlight *flight)
{
	GpfEnvelope *answer = &flight->parcel.envelope;
	GpfModel *model = flight->jobs[answer->missing_job].model;
	GpfParcel parcel = {.envelope.order = {.kind = GPF_ORDER_UPLOAD,
										   .n_jobs = 1,
										   .jobs[0].digest = model->version->digest,
										   .stored_size = model->version->stored_size}};
	uint8 *volatile stored = NULL;

	if (!gpf_begin_upload(answer, &parcel.envelope.order.upload, &answer->error))
		return false;
	if (parcel.envelope.order.upload == GPF_NO_UPLOAD)
		return true;
	PG_TRY();
	{
		stored = gpf_model_stored(model);
		send_pieces(&parcel, stored);
	}
	PG_FINALLY();
	{
		free(stored);
		gpf_end_upload();
	}
	PG_END_TRY();
	answer->error = parcel.envelope.error;
	return parcel.envelope.outcome != GPF_REFUSED;
}

static void
write_order(const GpfFlight *flight, GpfOrder *order)
{
	size_t n_rows = flight->rows.count;

	*order = (GpfOrder){
		.kind = GPF_ORDER_SCORE,
		.fault = gpf_fault_setting,
		.input_bytes =
			n_rows * gpf_row_bytes(&flight->jobs[0].model->head->inputs, flight->rows.type),
		.n_jobs = flight->n_jobs,
		.type = flight->rows.type,
		.n_rows = flight->rows.count,
	};
	for (int i = 0; i < flight->n_jobs; i++)
	{
		const GpfJob *job = &flight->jobs[i];

		order->jobs[i] = (GpfOrderJob){
			.digest = job->model->version->digest,
			.work = job->work,
			.result_bytes = n_rows * gpf_result_bytes(job->model->head, job->work),
		};
	}
}

static void
start(GpfFlight *flight)
{
	GpfParcel *parcel = &flight->parcel;

	write_order(flight, &parcel->envelope.order);
	parcel->input = flight->rows.values;
	parcel->results = flight->results;
	parcel->request = NULL;
	if (gpf_order_fits_pool(&parcel->envelope.order))
	{
		gpf_parcel_send(parcel);
		return;
	}
	parcel->envelope.outcome = GPF_REFUSED;
	gpf_set_error(&parcel->envelope.error, GPF_TOO_LARGE,
				  "Score it without parallel workers, on a connection with its own context.",
				  "one row and its results take more than the GPU worker's %zu MB",
				  GPF_POOL_ROOM / 1024 / 1024);
}

static const GpfError *
finish(GpfFlight *flight)
{
	GpfEnvelope *envelope = &flight->parcel.envelope;

	while (gpf_parcel_await(&flight->parcel) != GPF_SERVED)
	{
		if (envelope->outcome == GPF_MODEL_MISSING && !upload_missing_model(flight))
			envelope->outcome = GPF_REFUSED;
		if (envelope->outcome == GPF_REFUSED)
			return &envelope->error;
		gpf_parcel_send(&flight->parcel);
	}
	return NULL;
}

static void
abandon(GpfFlight *flight)
{
	gpf_parcel_abandon(&flight->parcel);
}

const GpfRouteMethods gpf_on_worker = {.start = start, .finish = finish, .abandon = abandon};
