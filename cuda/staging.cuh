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

/*
 * Loads only in the threads that want to, and leaves `value` alone in the others, whose addresses
 * may be garbage. Given an `if`, the compiler would branch, and loads could no longer overlap.
 */
__device__ inline void
gpf_load_if(bool is_wanted, uint32_t address, uint32_t &value)
{
#ifdef __CUDA_ARCH__
	asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.shared.u32 %0, [%1]; }"
		: "+r"(value)
		: "r"(address), "r"(uint32_t(is_wanted)));
#else
	if (is_wanted)
		value = gpf_load<uint32_t>(address);
#endif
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

/* Shared memory that a kernel with a GpfStager cannot use for anything else. */
constexpr size_t GPF_STAGER_BYTES = 128;

/* What to copy. */
struct GpfSpan
{
	const void *start;
	uint32_t bytes;
};

/*
 * Copies from global to shared memory, for one team, into two buffers in turn. Every thread of the
 * block must construct it, and every thread of the team must make every call.
 *
 *     start(to, span)      begins the first copy
 *     advance(to, source)  waits for the last copy that was asked for, and asks for the next, of
 *                          the span that source() returns. Not every thread calls source().
 *     finish()             only waits
 *
 * The copy that advance() asks for begins only when the whole team has made that call, so it may
 * overwrite what any thread read before.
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
 * mbarrier. That leaves the load units free for walking trees. Only that thread's warp waits for
 * the rest of the team. The others go on to the next buffer as soon as its copy has arrived.
 */
class GpfStager
{
public:
	__device__ GpfStager()
	{
		__shared__ uint64_t storage[GPF_MOST_TEAMS][2];

		static_assert(sizeof(storage) <= GPF_STAGER_BYTES);
		mbarriers = gpf_opaque(uint32_t(__cvta_generic_to_shared(storage[threadIdx.y])));
		if (threadIdx.x < 2)
			asm volatile(
				"mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(mbarrier(threadIdx.x))
				: "memory");
		__syncthreads();
	}

	__device__ void start(uint32_t to, GpfSpan span) const
	{
		copy(0, to, span);
	}

	template <typename Source>
	__device__ void advance(uint32_t to, Source source)
	{
		/* A warp can be a turn ahead, so each team has two barriers. __syncthreads() uses 0. */
		uint32_t barrier = 1 + 2 * threadIdx.y + turn % 2;

		if (threadIdx.x >= GPF_WARP)
			asm volatile("barrier.arrive %0, %1;" ::"r"(barrier), "r"(blockDim.x) : "memory");
		else
		{
			GpfSpan span = source();

			__barrier_sync_count(barrier, blockDim.x);
			copy(turn + 1, to, span);
		}
		finish();
	}

	__device__ void finish()
	{
		for (uint32_t done = 0; !done;)
			asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
						 "selp.u32 %0, 1, 0, p; }"
						 : "=r"(done)
						 : "r"(mbarrier(turn)), "r"(turn / 2 % 2)
						 : "memory");
		__syncwarp();
		turn++;
	}

private:
	/* Copies are numbered from 0. */
	__device__ uint32_t mbarrier(uint32_t number) const
	{
		return mbarriers + number % 2 * sizeof(uint64_t);
	}

	__device__ void copy(uint32_t number, uint32_t to, GpfSpan span) const
	{
		if (threadIdx.x == 0)
			asm volatile(
				"mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
				"cp.async.bulk." GPF_OWN_SHARED_MEMORY ".global.mbarrier::complete_tx::bytes"
				" [%2], [%3], %1, [%0];" ::"r"(mbarrier(number)),
				"r"(span.bytes), "r"(gpf_address(to)), "l"(__cvta_generic_to_global(span.start))
				: "memory");
	}

	uint32_t mbarriers;
	uint32_t turn = 0; /* the number of the next copy to wait for */
};

#else

class GpfStager
{
public:
	__device__ void start(uint32_t to, GpfSpan span) const
	{
#pragma unroll 1
		for (uint32_t i = threadIdx.x * GPF_STAGING_UNIT; i < span.bytes;
			 i += blockDim.x * GPF_STAGING_UNIT)
			__pipeline_memcpy_async(gpf_shared<char>(to + i),
									static_cast<const char *>(span.start) + i, GPF_STAGING_UNIT);
	}

	template <typename Source>
	__device__ void advance(uint32_t to, Source source) const
	{
		finish();
		start(to, source());
	}

	/* Teams use barriers 1 and up, since __syncthreads() uses 0. */
	__device__ void finish() const
	{
		__pipeline_commit();
		__pipeline_wait_prior(0);
		__barrier_sync_count(1 + threadIdx.y, blockDim.x);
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
