/*
 * Exposing memory to a GPU locks it, and takes about a tenth of a second for each gigabyte. So
 * shared buffers are exposed a piece at a time, as pages in each are first sent, and a cancel is
 * served between pieces. They stay exposed until the setting is turned off or the process ends.
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"

#include "pg/gpu/direct_buffers.h"

#define PIECE_BYTES ((size_t) 32 * 1024 * 1024)

bool gpf_direct_buffers;

/* The pieces cover shared buffers, rounded out to the system's pages. */
static uintptr_t start;
static uintptr_t end;
static bool *is_exposed; /* for each piece; NULL if none is */
static const GpfDevice *exposed_to;
static int n_reading; /* batches */

static size_t
count_pieces(void)
{
	return (end - start + PIECE_BYTES - 1) / PIECE_BYTES;
}

static void
withdraw_unless(bool is_wanted)
{
	if (is_wanted || n_reading > 0 || !is_exposed)
		return;
	for (size_t piece = 0; piece < count_pieces(); piece++)
		if (is_exposed[piece])
			exposed_to->unpin((void *) (start + piece * PIECE_BYTES));
	free(is_exposed);
	is_exposed = NULL;
}

static void
assign_setting(bool value, void *extra)
{
	withdraw_unless(value);
}

void
gpf_define_direct_buffers(void)
{
	DefineCustomBoolVariable("gpuforest.direct_buffers",
							 "Lets the GPU read tables in shared buffers, without a copy.",
							 "The buffers that it reads are then locked in memory.",
							 &gpf_direct_buffers, false, PGC_SIGHUP, 0, NULL, assign_setting, NULL);
}

static bool
list_pieces(const GpfDevice *device, GpfError *error)
{
	uintptr_t system_page = sysconf(_SC_PAGESIZE);

	start = TYPEALIGN_DOWN(system_page, BufferBlocks);
	end = TYPEALIGN(system_page, BufferBlocks + (size_t) NBuffers * BLCKSZ);
	exposed_to = device;
	is_exposed = calloc(count_pieces(), sizeof(bool));
	if (!is_exposed)
		gpf_set_no_memory(error);
	return is_exposed != NULL;
}

static bool
expose_piece_at(const char *address, GpfError *error)
{
	size_t piece = ((uintptr_t) address - start) / PIECE_BYTES;
	uintptr_t first = start + piece * PIECE_BYTES;

	Assert(piece < count_pieces());
	if (is_exposed[piece])
		return true;
	if (gpf_cancelled())
		gpf_set_error(error, GPF_CANCELLED, "Run the statement again.", "the work was cancelled");
	else
		is_exposed[piece] =
			exposed_to->expose((void *) first, Min(PIECE_BYTES, end - first), error);
	return is_exposed[piece];
}

bool
gpf_begin_direct_reading(const GpfDevice *device, const GpfPages *pages, GpfError *error)
{
	if (!pages->layout.in_place)
		return true;

	/* The worker may have reloaded the configuration before its client has, or after. */
	if (!gpf_direct_buffers)
	{
		gpf_set_error(error, GPF_DEVICE_FAILED, "", "gpuforest.direct_buffers is off");
		return false;
	}
	if (!is_exposed && !list_pieces(device, error))
		return false;
	for (uint32 i = 0; i < pages->layout.n_pages; i++)
	{
		const char *page = gpf_page_address(pages->input, &pages->layout, i);

		if (!expose_piece_at(page, error) || !expose_piece_at(page + BLCKSZ - 1, error))
			return false;
	}
	n_reading++;
	return true;
}

void
gpf_end_direct_reading(const GpfPages *pages)
{
	if (!pages->layout.in_place)
		return;
	Assert(n_reading > 0);
	n_reading--;
	withdraw_unless(gpf_direct_buffers);
}
