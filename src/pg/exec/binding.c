/*
 * Makes a decoder for a call and a model, and finds the stream and the job that it can share.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "pg/exec/binding.h"

/* A stream that gets only some rows starts this small, in case there are many such streams. */
#define FIRST_PARTIAL_BATCH_ROWS 32

#define NO_JOB (-1)

static bool
expect_features(GpfDecoder *decoder, const GpfFeaturesArgument *features)
{
	int count = list_length(features->fields.expressions);

	if (!features->is_split)
		return gpf_decoder_expect_type(decoder, exprType((Node *) features->expression));
	if (features->names)
		return gpf_decoder_expect_fields(decoder, features->types, features->names, count);
	return gpf_decoder_expect_elements(decoder, features->types, count);
}

static int
find_job(const GpfStream *stream, GpfJob job)
{
	for (int i = 0; i < stream->n_jobs; i++)
	{
		if (stream->jobs[i].model->head == job.model->head && stream->jobs[i].work == job.work)
			return i;
	}
	return NO_JOB;
}

/* Every job of a stream is run on all its rows, so only a call that wants them all may add one. */
static bool
join_stream(GpfBinding *binding, GpfStream *stream, GpfJob job, bool may_add_job)
{
	int number = find_job(stream, job);

	if (number == NO_JOB && may_add_job && !stream->queue && stream->n_jobs < GPF_MAX_JOBS &&
		gpf_decoders_agree(stream->decoder, binding->call.decoder))
	{
		number = stream->n_jobs++;
		stream->jobs[number] = job;
	}
	if (number == NO_JOB)
		return false;
	binding->stream = stream;
	binding->job = number;
	return true;
}

static void
choose_stream(GpfBinding *binding, const GpfNodeCall *call, Datum model_name)
{
	GpfFeaturesArgument *features = call->features;
	GpfJob job = {binding->call.decoder->model, call->function->work};
	List **own = call->model_varies
					 ? (List **) gpf_model_map_slot(&features->partial_streams, model_name)
					 : &features->streams;
	ListCell *cell;

	foreach (cell, own == &features->streams ? *own : list_concat_copy(features->streams, *own))
	{
		if (join_stream(binding, lfirst(cell), job, !call->model_varies))
			return;
	}
	binding->stream = palloc(sizeof(GpfStream));
	*binding->stream =
		(GpfStream){.features = features,
					.decoder = binding->call.decoder,
					.jobs = {job},
					.n_jobs = 1,
					.batch_rows = call->model_varies ? FIRST_PARTIAL_BATCH_ROWS : PG_INT32_MAX};
	*own = lappend(*own, binding->stream);
}

GpfBinding *
gpf_bind(GpfNodeCall *call, GpfModel *model, const NullableDatum *args, size_t category_room)
{
	GpfBinding *binding = palloc0(sizeof(GpfBinding));

	if (!model)
		return binding;
	binding->call =
		(GpfCall){.decoder = gpf_decoder_create(model, category_room), .n_args = call->n_args};
	if (!call->extras_vary)
	{
		binding->call.args = gpf_copy_arguments(call, args);
		if (call->function->check && !call->function->check(&binding->call))
			return binding;
	}
	if (!expect_features(binding->call.decoder, call->features))
		return binding;
	binding->result_bytes = gpf_result_bytes(model->head, call->function->work);
	binding->single_call_ns = gpf_single_call_ns(model->head, call->function->work);
	choose_stream(binding, call, args[GPF_MODEL_ARG].value);
	return binding;
}
