/*
 * Errors, cancels and GPU memory, for every kind of program.
 */
#include "program.cuh"

#include <algorithm>

/* A fault in a kernel is sticky: every later call fails. So make a harmless call, and see. */
static bool
context_is_lost()
{
	cudaError_t status = cudaStreamQuery(nullptr);

	return status != cudaSuccess && status != cudaErrorNotReady;
}

void
gpf_cuda_check(cudaError_t status, const char *action)
{
	if (status == cudaSuccess)
		return;

	GpfErrorCode code = GPF_DEVICE_FAILED;
	const char *hint =
		"The GPU still works. If this recurs, check the kernel's log for NVRM messages.";

	if (status == cudaErrorMemoryAllocation)
	{
		code = GPF_NO_DEVICE_MEMORY;
		hint = "Lower gpuforest.cache_size or gpuforest.batch_rows, or stop other programs that "
			   "use the GPU.";
	}
	else if (context_is_lost())
	{
		code = GPF_DEVICE_LOST;
		hint = "Reconnect to use the GPU again.";
	}

	/* Clear the error, or the check after the next launch would report it again. */
	cudaGetLastError();

	GpfError error;

	gpf_set_error(&error, code, hint, "could not %s: %s", action, cudaGetErrorString(status));
	throw error;
}

void
gpf_cuda_check_cancel()
{
	if (!gpf_cancelled())
		return;

	GpfError error;

	gpf_set_error(&error, GPF_CANCELLED, "", "preparing the model for the GPU was cancelled");
	throw error;
}

void
gpf_cuda_prepare(const void *kernel, const GpfGpu &gpu)
{
	GpfSignalsBlocked blocked; /* the driver may compile the kernel, on threads of its own */
	cudaFuncAttributes attributes;

	gpf_cuda_check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
	gpf_cuda_check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
										int(gpu.shared_per_block - attributes.sharedSizeBytes)),
				   "give a kernel its shared memory");
}

void
GpfCudaFree::operator()(void *memory) const
{
	cudaFree(memory);
}

GpfDeviceMemory
gpf_cuda_allocate(size_t bytes)
{
	void *memory = nullptr;

	gpf_cuda_check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), "allocate GPU memory");
	return GpfDeviceMemory(static_cast<char *>(memory));
}

const void *
GpfProgram::upload_bytes(const void *items, size_t bytes)
{
	static const char action[] = "copy the model to the GPU";
	constexpr size_t piece_bytes = size_t(32) << 20;

	if (bytes == 0)
		return nullptr;
	arrays.push_back(gpf_cuda_allocate(bytes));
	device_bytes += bytes;

	for (size_t done = 0; done < bytes; done += piece_bytes)
	{
		gpf_cuda_check_cancel();
		gpf_cuda_check(cudaMemcpy(arrays.back().get() + done,
								  static_cast<const char *>(items) + done,
								  std::min(piece_bytes, bytes - done), cudaMemcpyHostToDevice),
					   action);
	}

	/* A copy may return before it has arrived, and lanes do not wait for the default stream. */
	gpf_cuda_check(cudaStreamSynchronize(nullptr), action);
	return arrays.back().get();
}
