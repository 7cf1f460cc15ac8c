/*
 * Gets the numbers that the decoder's steps write into their rows.
 *
 * For most models those numbers are the row. Others need gpf_encode_rows() to derive further
 * columns, which is much quicker for many rows at once, so their numbers are staged here first.
 */
#include "postgres.h"

#include "pg/input/decoder.h"

#define MOST_STAGED_BYTES ((size_t) 64 * 1024)

void
gpf_flush_rows(GpfDecoder *decoder)
{
	if (decoder->n_staged > 0)
		gpf_encode_rows(&decoder->head->inputs, decoder->staged, decoder->n_staged,
						decoder->row_type, decoder->staged_rows);
	decoder->n_staged = 0;
}

/* The room grows with use, since most decoders see one row. */
static void
make_room(GpfDecoder *decoder, int count, size_t stride)
{
	int wanted = Max(count, (int) Min(2 * (size_t) decoder->n_staged, MOST_STAGED_BYTES / stride));

	gpf_flush_rows(decoder);
	if (wanted <= decoder->most_staged)
		return;

	double *smaller = decoder->staged;

	decoder->staged = MemoryContextAlloc(decoder->context, wanted * stride);
	decoder->most_staged = wanted;
	if (smaller)
		pfree(smaller);
}

GpfTarget
gpf_begin_rows(GpfDecoder *decoder, char *rows, int count)
{
	size_t stride = sizeof(double) * decoder->head->inputs.n_features;

	if (decoder->writes_columns)
		return (GpfTarget){rows, decoder->row_bytes, decoder->row_type};
	if (decoder->n_staged + count > decoder->most_staged)
		make_room(decoder, count, stride);
	if (decoder->n_staged == 0)
		decoder->staged_rows = rows;
	Assert(rows == decoder->staged_rows + decoder->n_staged * decoder->row_bytes);
	return (GpfTarget){(char *) decoder->staged + decoder->n_staged * stride, stride, GPF_FLOAT64};
}

void
gpf_end_rows(GpfDecoder *decoder, GpfTarget target, int count, GpfRowSet refused)
{
	int kept = refused ? 0 : count;

	for (int i = 0; refused && i < count; i++)
	{
		if (!(refused >> i & 1))
			memmove(gpf_target_row(target, kept++).first, gpf_target_row(target, i).first,
					target.stride);
	}
	if (!decoder->writes_columns)
		decoder->n_staged += kept;
}
