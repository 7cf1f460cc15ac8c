/*
 * Shared memory, and copying into it while a block does something else.
 */
#ifndef GPF_STAGING_CUH
#define GPF_STAGING_CUH

#include <cuda_pipeline_primitives.h>

#include "program.cuh"

/* A loop over an array that must stay in registers. */
#define GPF_UNROLLED(i, count) _Pragma("unroll") for (uint32_t i = 0; i < (count); i++)

/* Addresses and sizes of what is staged are multiples of this. */
constexpr uint32_t GPF_STAGING_UNIT = 16;

extern __shared__ uint4 gpf_shared_memory[];

template <typename T>
__device__ inline T *
gpf_shared(uint32_t byte)
{
	return reinterpret_cast<T *>(reinterpret_cast<char *>(gpf_shared_memory) + byte);
}

/*
 * For the innermost loops: the hardware's own address of a byte of shared memory. It is hidden
 * from the compiler, which would otherwise add the base again at every load.
 */
__device__ inline uint32_t
gpf_address(uint32_t byte)
{
	auto address = uint32_t(__cvta_generic_to_shared(gpf_shared_memory)) + byte;

	asm("" : "+r"(address));
	return address;
}

template <typename T>
__device__ inline const T *
gpf_pointer(uint32_t address)
{
	return static_cast<const T *>(__cvta_shared_to_generic(address));
}

template <typename T>
__device__ inline T
gpf_load(uint32_t address)
{
	return *gpf_pointer<T>(address);
}

/* The whole block calls these. GPUs without asynchronous copies do the work in the first. */
__device__ inline void
gpf_start_staging(uint32_t to, const void *from, uint32_t bytes)
{
#pragma unroll 1
	for (uint32_t i = threadIdx.x * GPF_STAGING_UNIT; i < bytes; i += blockDim.x * GPF_STAGING_UNIT)
		__pipeline_memcpy_async(gpf_shared<char>(to + i), static_cast<const char *>(from) + i,
								GPF_STAGING_UNIT);
}

__device__ inline void
gpf_finish_staging()
{
	__pipeline_commit();
	__pipeline_wait_prior(0);
	__syncthreads();
}

/* Prepares a kernel, and returns how many of its blocks the whole GPU runs at once. */
inline uint32_t
gpf_resident_blocks(const void *kernel, uint32_t threads, size_t shared_bytes, const GpfGpu &gpu)
{
	int blocks = 0;

	gpf_cuda_prepare(kernel, gpu);
	gpf_cuda_check(
		cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, int(threads), shared_bytes),
		"size a kernel");
	return uint32_t(blocks > 1 ? blocks : 1) * gpu.multiprocessors;
}

#endif
