/*
 * The route through the shared worker. The worker reads no table, so a client whose model it lacks
 * streams it the stored forest, and asks again.
 */
#include "postgres.h"

#include "pg/dispatch/route.h"

#define PIECE_BYTES ((size_t) 2 * 1024 * 1024)

/* The worker answers every piece with GPF_MODEL_MISSING until it has the model. */
static void
send_pieces(GpfClientRequest *request, const uint8 *stored)
{
	GpfCommand *command = &request->header.command;

	do
	{
		command->offset += command->input_bytes;
		command->input_bytes = Min(PIECE_BYTES, command->stored_size - command->offset);
		request->input = stored + command->offset;
	} while (command->input_bytes > 0 && gpf_client_exchange(request) == GPF_MODEL_MISSING);
}

/* False only if the worker refuses. Otherwise sending the batch again shows whether it worked. */
static bool
upload_missing_model(GpfGpuBatch *batch)
{
	GpfRequestHeader *answer = &batch->request.header;
	GpfModel *model = batch->jobs[answer->missing_job].model;
	GpfClientRequest request = {.header.command = {.kind = GPF_COMMAND_UPLOAD,
												   .n_jobs = 1,
												   .jobs[0].digest = model->version->digest,
												   .stored_size = model->version->stored_size}};
	uint8 *volatile stored = NULL;

	if (!gpf_begin_upload(answer, &request.header.command.upload, &answer->error))
		return false;
	if (request.header.command.upload == GPF_NO_UPLOAD)
		return true;
	PG_TRY();
	{
		stored = gpf_model_stored(model);
		send_pieces(&request, stored);
	}
	PG_FINALLY();
	{
		free(stored);
		gpf_end_upload();
	}
	PG_END_TRY();
	answer->error = request.header.error;
	return request.header.outcome != GPF_REFUSED;
}

static void
write_command(const GpfGpuBatch *batch, GpfCommand *command)
{
	const GpfPageLayout *pages = &batch->pages.layout;
	size_t n_rows = batch->rows.count;

	*command = (GpfCommand){
		.kind = GPF_COMMAND_SCORE,
		.input_bytes =
			pages->n_pages > 0
				? gpf_page_input_bytes(pages)
				: n_rows * gpf_row_bytes(&batch->jobs[0].model->head->inputs, batch->rows.type),
		.n_jobs = batch->n_jobs,
		.type = batch->rows.type,
		.n_rows = batch->rows.count,
		.pages = *pages,
		.timed = batch->timed,
	};
	for (int i = 0; i < batch->n_jobs; i++)
	{
		const GpfJob *job = &batch->jobs[i];

		command->jobs[i] = (GpfCommandJob){
			.digest = job->model->version->digest,
			.work = job->work,
			.result_bytes = n_rows * gpf_result_bytes(job->model->head, job->work),
		};
	}
}

static void
start(GpfGpuBatch *batch)
{
	GpfClientRequest *request = &batch->request;

	write_command(batch, &request->header.command);
	request->input = batch->rows.values;
	request->results = batch->results;
	request->declined = batch->pages.declined;
	request->in_pool = NULL;
	if (gpf_command_fits_pool(&request->header.command))
	{
		gpf_client_send(request);
		return;
	}
	request->header.outcome = GPF_REFUSED;
	gpf_set_error(&request->header.error, GPF_TOO_LARGE,
				  "Score it without parallel workers, on a connection with its own context.",
				  "one row and its results take more than the GPU worker's %zu MB",
				  GPF_POOL_ROOM / 1024 / 1024);
}

static const GpfError *
finish(GpfGpuBatch *batch)
{
	GpfRequestHeader *header = &batch->request.header;

	while (gpf_client_await(&batch->request) != GPF_SERVED)
	{
		if (header->outcome == GPF_MODEL_MISSING && !upload_missing_model(batch))
			header->outcome = GPF_REFUSED;
		if (header->outcome == GPF_REFUSED)
			return &header->error;
		gpf_client_send(&batch->request);
	}
	memcpy(batch->elapsed, header->elapsed, sizeof(batch->elapsed));
	return NULL;
}

static void
abandon(GpfGpuBatch *batch)
{
	gpf_client_abandon(&batch->request);
}

const GpfRouteMethods gpf_on_worker = {.start = start, .finish = finish, .abandon = abandon};
