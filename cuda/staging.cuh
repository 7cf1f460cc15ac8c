/*
 * Shared memory, and staging: copying into it asynchronously, while a block works on something
 * else.
 */
#ifndef GPF_STAGING_CUH
#define GPF_STAGING_CUH

#include <cuda_pipeline_primitives.h>

#include "program.cuh"

/* A fully unrolled loop. An array stays in registers only if all its indexes are constants. */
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
 * Returns the value, but hides from the compiler how it was computed. Otherwise the compiler may
 * save a register by computing it again in every turn of an inner loop.
 */
__device__ inline uint32_t
gpf_opaque(uint32_t value)
{
	asm("" : "+r"(value));
	return value;
}

/*
 * The 32-bit address of a byte of dynamic shared memory, for gpf_load(). Inner loops use these,
 * since they take half the registers of pointers and need no base added.
 */
__device__ inline uint32_t
gpf_address(uint32_t byte)
{
	return gpf_opaque(uint32_t(__cvta_generic_to_shared(gpf_shared_memory)) + byte);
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

/* Waits for the whole block's __pipeline_memcpy_async(). */
__device__ inline void
gpf_finish_copies_of_block()
{
	__pipeline_commit();
	__pipeline_wait_prior(0);
	__syncthreads();
}

/* A team is the threads of a block that have the same threadIdx.y (walk.cuh). */
constexpr uint32_t GPF_MOST_TEAMS = 4;

/* A barrier for one team. Teams use barriers 1 and up, since __syncthreads() uses 0. */
__device__ inline void
gpf_sync_team()
{
	__barrier_sync_count(1 + threadIdx.y, blockDim.x);
}

/* Shared memory that a kernel with a GpfStager cannot use for anything else. */
constexpr size_t GPF_STAGER_BYTES = 128;

/*
 * Copies from global to shared memory, one copy at a time. start() begins it, and finish() waits
 * for it. Every thread of the block must make every call. finish() is also a barrier, whether or
 * not anything was started. In a block of several teams, each has its own copies, and calls
 * finish_in_team() instead.
 */
#if __CUDA_ARCH__ >= 900

/*
 * The copy's destination. For compute capability 12.0, shared::cluster compiles to a call into the
 * driver. shared::cta needs PTX 8.6, which every compiler for those GPUs has.
 */
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define GPF_OWN_SHARED_MEMORY "shared::cta"
#else
#define GPF_OWN_SHARED_MEMORY "shared::cluster"
#endif

/*
 * From compute capability 9.0, one thread hands the copy to the bulk copy engine, which signals an
 * mbarrier. That leaves the load units free for walking trees.
 */
class GpfStager
{
public:
	__device__ GpfStager()
	{
		__shared__ uint64_t storage[GPF_MOST_TEAMS];

		barrier = uint32_t(__cvta_generic_to_shared(&storage[threadIdx.y]));
		if (threadIdx.x == 0)
			asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier)
						 : "memory");
		__syncthreads();
	}

	__device__ void start(uint32_t to, const void *from, uint32_t bytes)
	{
		if (threadIdx.x == 0)
			asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
						 "cp.async.bulk." GPF_OWN_SHARED_MEMORY
						 ".global.mbarrier::complete_tx::bytes"
						 " [%2], [%3], %1, [%0];" ::"r"(barrier),
						 "r"(bytes), "r"(gpf_address(to)), "l"(__cvta_generic_to_global(from))
						 : "memory");
		phase ^= 1;
	}

	__device__ void finish() const
	{
		wait();
		__syncthreads();
	}

	__device__ void finish_in_team() const
	{
		wait();
		gpf_sync_team();
	}

private:
	__device__ void wait() const
	{
		for (uint32_t done = 0; !done;)
			asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
						 "selp.u32 %0, 1, 0, p; }"
						 : "=r"(done)
						 : "r"(barrier), "r"(phase)
						 : "memory");
	}

	uint32_t barrier;
	uint32_t phase = 1; /* the mbarrier's parity for the last copy */
};

#else

class GpfStager
{
public:
	__device__ void start(uint32_t to, const void *from, uint32_t bytes)
	{
#pragma unroll 1
		for (uint32_t i = threadIdx.x * GPF_STAGING_UNIT; i < bytes;
			 i += blockDim.x * GPF_STAGING_UNIT)
			__pipeline_memcpy_async(gpf_shared<char>(to + i), static_cast<const char *>(from) + i,
									GPF_STAGING_UNIT);
	}

	__device__ void finish() const
	{
		gpf_finish_copies_of_block();
	}

	__device__ void finish_in_team() const
	{
		__pipeline_commit();
		__pipeline_wait_prior(0);
		gpf_sync_team();
	}
};

#endif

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
