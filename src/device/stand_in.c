/*
 * A device that runs the CPU engine. It keeps every promise of a GPU and no more: a batch is busy
 * after submit, its rows are read late and its results written late, a little at each poll. It
 * claims the speed of an H100, so that auto has a reason to choose it.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "decode/tuple.h"
#include "device/cost.h"
#include "device/device.h"
#include "forest/stored.h"

#define POLL_TIME (0.5 * GPF_MILLISECOND)

/* As many as a CUDA context holds. */
#define N_DESCRIPTORS 33

/* So that choosing among GPUs can be tested. */
#define N_DEVICES 2

/* What this device's GpfProgram and GpfLane pointers point to. */
typedef struct Program
{
	GpfForest *forest;
	GpfCpuProgram *on_cpu;
	GpfWork work;
} Program;

typedef struct Lane
{
	GpfRows rows;
	GpfPages pages;
	char *decoded; /* the rows of those, if the batch has any, and then room for one page */
	GpfDeviceJob *jobs;
	int n_jobs; /* 0 when idle */
	int job;	/* the one being run, or -1 before the first poll */
	uint32_t rows_done;
} Lane;

static int opened;
static GpfFault fault;
static bool lost;

static bool
works(GpfError *error)
{
	if (lost)
		gpf_set_error(error, GPF_DEVICE_LOST, "", "stand-in %d lost its context", opened);
	return !lost;
}

static bool
has_memory(bool allocated, GpfError *error)
{
	if (allocated && fault != GPF_FAULT_NO_MEMORY)
		return true;
	gpf_set_error(error, GPF_NO_DEVICE_MEMORY, "", "the stand-in is out of GPU memory");
	return false;
}

static bool
accepts_call(GpfError *error)
{
	if (fault == GPF_FAULT_BAD_CALL)
		gpf_set_error(error, GPF_DEVICE_FAILED, "", "the stand-in refused a call");
	return fault != GPF_FAULT_BAD_CALL;
}

static int
list(GpfDeviceInfo *devices, int most, GpfError *error)
{
	int count = most < N_DEVICES ? most : N_DEVICES;

	for (int i = 0; i < count; i++)
		devices[i] = (GpfDeviceInfo){.name = "stand-in", .multiprocessors = 1};
	return count;
}

static bool
open_device(int ordinal, GpfError *error)
{
	if (!works(error) || !accepts_call(error))
		return false;
	opened = ordinal;
	for (int i = 0; i < N_DESCRIPTORS; i++)
		(void) open("/dev/null", O_RDONLY | O_CLOEXEC);
	return true;
}

static GpfForest *
copy_forest(const GpfForest *forest, GpfError *error)
{
	GpfStored stored;

	if (!gpf_encode_forest(forest, &stored, error))
		return NULL;
	return gpf_decode_forest(stored.bytes, stored.size, error);
}

static void
free_program(GpfProgram *handle)
{
	Program *program = (Program *) handle;

	if (!program)
		return;
	if (program->on_cpu)
		gpf_cpu_program_free(program->on_cpu);
	gpf_forest_free(program->forest);
	free(program);
}

static bool
fill_program(Program *program, const GpfForest *forest, GpfRowType type, GpfError *error)
{
	program->forest = copy_forest(forest, error);
	if (program->forest)
		program->on_cpu =
			gpf_cpu_compile(program->forest, program->work, type, gpf_cpu_best_engine(), error);
	return program->on_cpu != NULL;
}

static GpfProgram *
compile(const GpfForest *forest, GpfWork work, GpfRowType type, GpfError *error)
{
	Program *program = calloc(1, sizeof(Program));

	if (program)
		program->work = work;
	if (works(error) && has_memory(program != NULL, error) &&
		fill_program(program, forest, type, error))
		return (GpfProgram *) program;
	free_program((GpfProgram *) program);
	return NULL;
}

static size_t
program_bytes(const GpfProgram *handle)
{
	const Program *program = (const Program *) handle;

	return gpf_forest_bytes(program->forest) + gpf_cpu_program_bytes(program->on_cpu);
}

static bool
pin(void *memory, size_t bytes, GpfError *error)
{
	return works(error);
}

static void
unpin(void *memory)
{
}

static bool
expose(void *memory, size_t bytes, GpfError *error)
{
	return works(error) && has_memory(true, error);
}

static GpfLane *
create_lane(GpfError *error)
{
	if (!works(error))
		return NULL;

	Lane *lane = calloc(1, sizeof(Lane));

	if (!lane)
		has_memory(false, error);
	return (GpfLane *) lane;
}

/* A batch runs only while it is polled, so there is nothing to wait for. */
static void
free_lane(GpfLane *handle)
{
	Lane *lane = (Lane *) handle;

	free(lane->jobs);
	free(lane->decoded);
	free(lane);
}

static bool
submit(GpfLane *handle, const GpfRows *rows, const GpfDeviceJob *jobs, int n_jobs, GpfError *error)
{
	Lane *lane = (Lane *) handle;

	free(lane->jobs);
	free(lane->decoded);
	lane->decoded = NULL;
	lane->jobs = calloc(n_jobs, sizeof(GpfDeviceJob));
	if (!works(error) || !accepts_call(error) || !has_memory(lane->jobs != NULL, error))
		return false;
	memcpy(lane->jobs, jobs, n_jobs * sizeof(GpfDeviceJob));
	lane->n_jobs = n_jobs;
	lane->rows = *rows;
	lane->job = -1;
	lost = fault == GPF_FAULT_LOST;
	return true;
}

static bool
submit_pages(GpfLane *handle, const GpfPages *pages, const GpfDeviceJob *jobs, int n_jobs,
			 GpfError *error)
{
	const GpfPageDecoder *decoder = (const GpfPageDecoder *) pages->input;
	char *decoded =
		malloc((size_t) pages->n_tuples * decoder->row_bytes + pages->layout.page_bytes);
	GpfRows rows = {decoded, decoder->row_type, pages->n_tuples};
	Lane *lane = (Lane *) handle;

	if (!has_memory(decoded != NULL, error) || !submit(handle, &rows, jobs, n_jobs, error))
	{
		free(decoded);
		return false;
	}
	lane->pages = *pages;
	lane->decoded = decoded;
	return true;
}

/* Like a GPU it decodes a copy of each page, which cannot change meanwhile. */
static void
decode_pages(const GpfPages *pages, char *rows)
{
	const GpfPageDecoder *decoder = (const GpfPageDecoder *) pages->input;
	const GpfPageLayout *layout = &pages->layout;
	char *copy = rows + (size_t) pages->n_tuples * decoder->row_bytes;
	uint32_t copied = layout->n_pages;

	for (uint32_t i = 0; i < pages->n_tuples; i++, rows += decoder->row_bytes)
	{
		GpfTuplePlace place = gpf_tuple_place(pages->input, layout, i);

		if (place.page != copied)
			memcpy(copy, gpf_page_address(pages->input, layout, place.page), layout->page_bytes);
		copied = place.page;
		pages->declined[i] = !gpf_decode_in_page(decoder, copy, layout->page_bytes, place, rows);
	}
}

static void
run_some_rows(Lane *lane)
{
	const GpfDeviceJob *job = &lane->jobs[lane->job];
	const Program *program = (const Program *) job->program;
	const GpfHead *head = &program->forest->head;
	double fitting = 1 + POLL_TIME / gpf_cpu_row_cost(head, program->work);
	size_t first = lane->rows_done;
	GpfRows rows = lane->rows;

	rows.values = (const char *) rows.values + first * gpf_row_bytes(&head->inputs, rows.type);
	rows.count -= lane->rows_done;
	if (rows.count > fitting)
		rows.count = (uint32_t) fitting;
	gpf_cpu_run(program->on_cpu, &rows,
				(char *) job->results + first * gpf_result_bytes(head, program->work));
	lane->rows_done += rows.count;
	if (job->elapsed)
		*job->elapsed = lane->rows_done * gpf_gpu_row_cost(head, program->work);
}

static GpfLaneState
poll_lane(GpfLane *handle, GpfError *error)
{
	Lane *lane = (Lane *) handle;

	if (!works(error))
		return GPF_LANE_FAILED;
	if (lane->n_jobs == 0)
		return GPF_LANE_IDLE;
	if (lane->job >= 0)
		run_some_rows(lane);
	else if (lane->decoded)
		decode_pages(&lane->pages, lane->decoded);
	if (lane->job < 0 || lane->rows_done == lane->rows.count)
	{
		lane->rows_done = 0;
		if (++lane->job == lane->n_jobs)
			lane->n_jobs = 0;
	}
	return lane->n_jobs > 0 ? GPF_LANE_BUSY : GPF_LANE_IDLE;
}

static void
inject(GpfFault injected)
{
	fault = injected;
}

const GpfDevice gpf_stand_in_device = {
	.list = list,
	.open = open_device,
	.compile = compile,
	.program_bytes = program_bytes,
	.free_program = free_program,
	.pin = pin,
	.unpin = unpin,
	.expose = expose,
	.create_lane = create_lane,
	.free_lane = free_lane,
	.submit = submit,
	.submit_pages = submit_pages,
	.poll = poll_lane,
	.inject = inject,
};
