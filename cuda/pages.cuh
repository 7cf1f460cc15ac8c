/*
 * Decodes a batch of heap pages into rows, on the GPU.
 */
#ifndef GPF_PAGES_CUH
#define GPF_PAGES_CUH

#include "program.cuh"

/* The GPU memory that gpf_cuda_decode_pages() needs beside the rows. */
size_t gpf_cuda_page_room(const GpfPages &pages);

/* Queues the upload, the kernels and the download of `declined`. Both areas are aligned. */
void gpf_cuda_decode_pages(const GpfPages &pages, char *room, void *rows, cudaStream_t stream);

#endif
