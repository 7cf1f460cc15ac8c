/*
 * Just enough of CUDA to compile the kernels as C++ and run them on the CPU, so that their
 * logic is tested where there is no GPU. It stands in for the toolkit's header of this name.
 */
#ifndef GPF_EMULATED_CUDA_RUNTIME_H
#define GPF_EMULATED_CUDA_RUNTIME_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <algorithm>
#include <functional>

#include "model/inputs.h"

#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__
#define __launch_bounds__(...)

struct alignas(16) uint4
{
	uint32_t x, y, z, w;
};

struct dim3
{
	dim3(uint32_t x = 1, uint32_t y = 1) noexcept : x(x), y(y)
	{
	}

	uint32_t x, y;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

using std::max;
using std::min;

int __syncthreads_or(int predicate);
void __syncthreads();
void __trap();
size_t __cvta_generic_to_shared(const void *pointer);
void *__cvta_shared_to_generic(size_t address);

template <typename T>
T
__ldg(const T *address)
{
	return *address;
}

template <typename T>
T
atomicAdd(T *address, T value)
{
	T before = *address;

	*address += value;
	return before;
}

template <typename To, typename From>
To
gpf_same_bits(From from)
{
	To to;

	memcpy(&to, &from, sizeof(to));
	return to;
}

#define __longlong_as_double gpf_same_bits<double, uint64_t>
#define __double_as_longlong gpf_same_bits<uint64_t, double>
#define __double2float_rd gpf_round_down
#define __barrier_sync_count(id, count) __syncthreads()
#define __ffs __builtin_ffs

enum cudaError_t
{
	cudaSuccess,
	cudaErrorMemoryAllocation,
	cudaErrorLaunchFailure,
	cudaErrorInvalidConfiguration,
	cudaErrorInvalidDevice,
	cudaErrorDevicesUnavailable,

	/* These never happen. */
	cudaErrorNotReady,
	cudaErrorStubLibrary,
	cudaErrorInsufficientDriver,
	cudaErrorUnsupportedPtxVersion,
	cudaErrorNoKernelImageForDevice,
	cudaErrorInvalidDeviceFunction,
	cudaErrorNoDevice
};

enum cudaDeviceAttr
{
	cudaDevAttrComputeMode,
	cudaDevAttrMultiProcessorCount,
	cudaDevAttrMaxThreadsPerMultiProcessor,
	cudaDevAttrMaxSharedMemoryPerMultiprocessor,
	cudaDevAttrMaxSharedMemoryPerBlock,
	cudaDevAttrMaxSharedMemoryPerBlockOptin
};

enum
{
	cudaMemcpyHostToDevice,
	cudaMemcpyDeviceToHost,
	cudaHostRegisterDefault,
	cudaStreamNonBlocking,
	cudaComputeModeExclusiveProcess,
	cudaFuncAttributeMaxDynamicSharedMemorySize
};

struct cudaDeviceProp
{
	const char *name;
	int major, minor, multiProcessorCount;
	size_t totalGlobalMem;
};

struct cudaFuncAttributes
{
	size_t sharedSizeBytes;
};

using cudaStream_t = void *;
using cudaEvent_t = double *; /* the time at which it was recorded */

cudaError_t cudaGetLastError();
const char *cudaGetErrorString(cudaError_t status);
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int ordinal);
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int ordinal);
cudaError_t cudaSetDevice(int ordinal);
cudaError_t cudaDeviceReset();
cudaError_t cudaEventCreate(cudaEvent_t *event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t stop);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *kernel);
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
														  int threads, size_t shared_bytes);
cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, int direction);

/* Everything is done at once, so these have nothing to do but report a lost context. */
#define cudaFuncSetAttribute(...) cudaGetLastError()
#define cudaHostRegister(memory, bytes, flags) cudaGetLastError()
#define cudaHostGetDevicePointer(on_gpu, memory, flags) (*(on_gpu) = (memory), cudaGetLastError())
#define cudaHostUnregister(memory) cudaGetLastError()
#define cudaStreamCreateWithFlags(stream, flags) cudaGetLastError()
#define cudaStreamDestroy(stream) cudaGetLastError()
#define cudaStreamQuery(stream) cudaGetLastError()
#define cudaStreamSynchronize(stream) cudaGetLastError()
#define cudaMemsetAsync(to, byte, bytes, stream) (memset(to, byte, bytes), cudaGetLastError())
#define cudaMemcpyAsync(to, from, bytes, direction, stream) cudaMemcpy(to, from, bytes, direction)

cudaError_t gpf_emulate(const std::function<void()> &kernel, dim3 blocks, dim3 block,
						size_t shared_bytes);

template <typename Arguments>
void
gpf_call_kernel(void (*kernel)(Arguments), void *arguments)
{
	kernel(*static_cast<Arguments *>(arguments));
}

template <typename Kernel>
cudaError_t
cudaLaunchKernel(Kernel *kernel, dim3 blocks, dim3 threads, void **arguments, size_t shared_bytes,
				 cudaStream_t)
{
	return gpf_emulate([&] { gpf_call_kernel(kernel, *arguments); }, blocks, threads, shared_bytes);
}

#endif
