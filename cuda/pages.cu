/*
 * A thread decodes one tuple, with the code that the CPU runs too (decode/tuple.h).
 *
 * Pages that are in place are first gathered into GPU memory. Threads that each read a tuple byte
 * by byte would use the bus badly, and a page could change under them.
 */
#include "pages.cuh"

#include "decode/tuple.h"

namespace
{

constexpr uint32_t GATHERING_THREADS = 256;

/* Few, so that a batch of a few thousand tuples reaches every multiprocessor. */
constexpr uint32_t DECODING_THREADS = 64;

/* All in GPU memory. */
struct Decoding
{
	const char *input;
	GpfPageLayout layout;
	uint32_t n_tuples;
	char *pages;
	char *rows;
	uint8_t *declined;
};

/* A block for each page. */
__global__ void
gather_kernel(Decoding batch)
{
	const char *from = gpf_page_address(batch.input, &batch.layout, blockIdx.x);
	char *to = batch.pages + size_t(blockIdx.x) * batch.layout.page_bytes;

	for (uint32_t i = threadIdx.x; i < batch.layout.page_bytes / sizeof(uint4); i += blockDim.x)
		reinterpret_cast<uint4 *>(to)[i] = reinterpret_cast<const uint4 *>(from)[i];
}

__global__ void
decode_kernel(Decoding batch)
{
	uint32_t tuple = blockIdx.x * blockDim.x + threadIdx.x;

	if (tuple >= batch.n_tuples)
		return;

	const auto *decoder = reinterpret_cast<const GpfPageDecoder *>(batch.input);
	GpfTuplePlace place = gpf_tuple_place(batch.input, &batch.layout, tuple);
	uint32_t page_bytes = batch.layout.page_bytes;

	assert(place.page < batch.layout.n_pages);
	batch.declined[tuple] =
		!gpf_decode_in_page(decoder, batch.pages + size_t(place.page) * page_bytes, page_bytes,
							place, batch.rows + size_t(tuple) * decoder->row_bytes);
}

/* The room holds the flags of declined tuples, the input, and then any pages that are gathered. */
size_t
input_at(const GpfPages &pages)
{
	return gpf_round_up(size_t(pages.n_tuples), GPF_CUDA_ALIGNMENT);
}

size_t
pages_at(const GpfPages &pages)
{
	const GpfPageLayout &layout = pages.layout;

	return input_at(pages) + (layout.in_place
								  ? gpf_round_up(gpf_page_input_bytes(&layout), GPF_CUDA_ALIGNMENT)
								  : layout.pages_at);
}

} // namespace

size_t
gpf_cuda_page_room(const GpfPages &pages)
{
	return pages_at(pages) + size_t(pages.layout.n_pages) * pages.layout.page_bytes;
}

void
gpf_cuda_decode_pages(const GpfPages &pages, char *room, void *rows, cudaStream_t stream)
{
	char *input = room + input_at(pages);
	auto *declined = reinterpret_cast<uint8_t *>(room);
	Decoding batch = {
		input,	 pages.layout, pages.n_tuples, room + pages_at(pages), static_cast<char *>(rows),
		declined};

	gpf_cuda_check(cudaMemcpyAsync(input, pages.input, gpf_page_input_bytes(&pages.layout),
								   cudaMemcpyHostToDevice, stream),
				   "copy pages to the GPU");
	if (pages.layout.in_place)
		gpf_cuda_launch(gather_kernel, {pages.layout.n_pages, GATHERING_THREADS, 0}, stream, batch);
	gpf_cuda_launch(decode_kernel,
					{gpf_divide_up(pages.n_tuples, DECODING_THREADS), DECODING_THREADS, 0}, stream,
					batch);
	gpf_cuda_check(
		cudaMemcpyAsync(pages.declined, declined, pages.n_tuples, cudaMemcpyDeviceToHost, stream),
		"copy results from the GPU");
}
