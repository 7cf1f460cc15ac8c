/*
 * The emulated GPU. Blocks run one after another, and a block's threads take turns from one
 * barrier to the next. GPUFOREST_EMULATED_KB sets how much shared memory it has.
 */
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#include "../../cuda/program.cuh"
#include "cuda_pipeline_primitives.h"
#include "cuda_runtime.h"
#include "device/timing.h"
#include "emulator.h"

constexpr size_t MOST_SHARED_BYTES = 256 << 10;
constexpr size_t MEMORY_BYTES = size_t(4) << 30;
constexpr uint32_t MOST_THREADS = 1024;
constexpr int MULTIPROCESSORS = 4;
constexpr int RUBBISH = 0x7b;

GpfEmulatedGpu gpf_emulated_gpu;
dim3 threadIdx, blockIdx, blockDim, gridDim;
uint4 gpf_shared_memory[MOST_SHARED_BYTES / sizeof(uint4)];

namespace
{

struct Copy
{
	void *to;
	const void *from;
	size_t bytes;
};

struct Thread
{
	jmp_buf resume; /* swapcontext() would make two system calls a barrier */
	bool started;
	bool finished;
	std::vector<Copy> copies;
	alignas(16) char stack[32 << 10];
};

Thread threads[MOST_THREADS];
jmp_buf scheduler;
const std::function<void()> *running_kernel;
size_t shared_in_use;
bool any_true, any_was_true;
cudaError_t context_status = cudaSuccess;

int
shared_limit()
{
	const char *kilobytes = getenv("GPUFOREST_EMULATED_KB");

	return int(std::min<size_t>(kilobytes ? strtoul(kilobytes, nullptr, 10) << 10 : 227 << 10,
								MOST_SHARED_BYTES));
}

Thread &
running_thread()
{
	return threads[threadIdx.y * blockDim.x + threadIdx.x];
}

void
yield()
{
	if (_setjmp(running_thread().resume) == 0)
		_longjmp(scheduler, 1);
}

void
thread_main()
{
	for (;;)
	{
		(*running_kernel)();
		running_thread().finished = true;
		yield();
	}
}

void
give_turn(Thread &thread)
{
	static ucontext_t context;

	if (_setjmp(scheduler) != 0)
		return;
	if (thread.started)
		_longjmp(thread.resume, 1);
	thread.started = true;
	getcontext(&context);
	context.uc_stack = {thread.stack, 0, sizeof(thread.stack)};
	makecontext(&context, thread_main, 0);
	setcontext(&context);
}

void
run_block()
{
	memset(gpf_shared_memory, RUBBISH, shared_in_use);
	for (Thread &thread : threads)
		thread.finished = false;
	for (bool waiting = true; waiting;)
	{
		waiting = false;
		any_was_true = any_true;
		any_true = false;
		for (threadIdx.y = 0; threadIdx.y < blockDim.y; threadIdx.y++)
			for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
				if (!running_thread().finished)
				{
					give_turn(running_thread());
					waiting = true;
				}
	}
}

} // namespace

cudaError_t
gpf_emulate(const std::function<void()> &kernel, dim3 blocks, dim3 block, size_t shared_bytes)
{
	if (blocks.x * blocks.y * block.x == 0 || blocks.y > 65535 ||
		block.x * block.y > MOST_THREADS || shared_bytes > size_t(shared_limit()))
		return cudaErrorInvalidConfiguration;
	running_kernel = &kernel;
	shared_in_use = shared_bytes;
	gridDim = blocks;
	blockDim = block;
	for (blockIdx.y = 0; blockIdx.y < blocks.y; blockIdx.y++)
		for (blockIdx.x = 0; blockIdx.x < blocks.x; blockIdx.x++)
			run_block();
	return cudaSuccess;
}

int
__syncthreads_or(int predicate)
{
	any_true |= predicate != 0;
	yield();
	return any_was_true;
}

void
__syncthreads()
{
	yield();
}

void
__trap()
{
	context_status = cudaErrorLaunchFailure;
}

size_t
__cvta_generic_to_shared(const void *pointer)
{
	return uintptr_t(pointer) - uintptr_t(gpf_shared_memory);
}

void *
__cvta_shared_to_generic(size_t address)
{
	if (address >= shared_in_use)
		abort();
	return reinterpret_cast<char *>(gpf_shared_memory) + address;
}

void
gpf_start_copy(void *to, const void *from, size_t bytes)
{
	size_t offset = __cvta_generic_to_shared(to);

	if (offset + bytes > shared_in_use || (offset | uintptr_t(from)) % bytes != 0)
		abort();
	memset(to, RUBBISH, bytes);
	running_thread().copies.push_back({to, from, bytes});
}

void
gpf_finish_copies()
{
	for (const Copy &copy : running_thread().copies)
		memcpy(copy.to, copy.from, copy.bytes);
	running_thread().copies.clear();
}

cudaError_t
cudaGetLastError()
{
	return context_status;
}

const char *
cudaGetErrorString(cudaError_t status)
{
	return status == cudaErrorMemoryAllocation ? "out of memory" : "emulated failure";
}

cudaError_t
cudaDriverGetVersion(int *version)
{
	*version = CUDART_VERSION;
	return cudaSuccess;
}

cudaError_t
cudaGetDeviceCount(int *count)
{
	*count = 1;
	return cudaSuccess;
}

cudaError_t
cudaGetDeviceProperties(cudaDeviceProp *properties, int)
{
	*properties = {"Emulated GPU", 9, 0, MULTIPROCESSORS, MEMORY_BYTES};
	return cudaSuccess;
}

cudaError_t
cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int)
{
	if (attribute == cudaDevAttrComputeMode)
		*value = gpf_emulated_gpu.is_taken ? cudaComputeModeExclusiveProcess : 0;
	else if (attribute == cudaDevAttrMultiProcessorCount)
		*value = MULTIPROCESSORS;
	else if (attribute == cudaDevAttrMaxThreadsPerMultiProcessor)
		*value = MOST_THREADS;
	else
		*value = shared_limit();
	return cudaSuccess;
}

cudaError_t
cudaSetDevice(int ordinal)
{
	if (ordinal != 0)
		return cudaErrorInvalidDevice;
	if (gpf_emulated_gpu.is_taken)
		return cudaErrorDevicesUnavailable;
	gpf_emulated_gpu.has_context = true;
	return context_status;
}

cudaError_t
cudaDeviceReset()
{
	gpf_emulated_gpu.has_context = false;
	return cudaSuccess;
}

cudaError_t
cudaEventCreate(cudaEvent_t *event)
{
	*event = new double(NAN);
	return context_status;
}

cudaError_t
cudaEventRecord(cudaEvent_t event, cudaStream_t)
{
	*event = gpf_now();
	return context_status;
}

cudaError_t
cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t stop)
{
	*milliseconds = float((*stop - *start) / GPF_MILLISECOND);
	return context_status;
}

cudaError_t
cudaEventDestroy(cudaEvent_t event)
{
	delete event;
	return context_status;
}

cudaError_t
cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *)
{
	*attributes = {};
	return context_status;
}

cudaError_t
cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *, int, size_t)
{
	*blocks = 1;
	return context_status;
}

cudaError_t
cudaMalloc(void **memory, size_t bytes)
{
	if (context_status != cudaSuccess)
		return context_status;
	if (bytes > MEMORY_BYTES || posix_memalign(memory, GPF_CUDA_ALIGNMENT, bytes) != 0)
		return cudaErrorMemoryAllocation;
	memset(*memory, RUBBISH, bytes);
	return cudaSuccess;
}

cudaError_t
cudaFree(void *memory)
{
	free(memory);
	return context_status;
}

cudaError_t
cudaMemcpy(void *to, const void *from, size_t bytes, int)
{
	memcpy(to, from, bytes);
	return context_status;
}
