/*
 * The CUDA GPU as a GpfDevice.
 *
 * This runs inside server processes. So it touches CUDA only when asked to, lets no exception out,
 * and has no static object whose destructor would call the driver while the process exits.
 */
#include "program.cuh"

#include <algorithm>
#include <cstdio>

#include "kernels.h"
#include "lane.cuh"

namespace
{

GpfGpu gpu;
GpfFault injected_fault = GPF_FAULT_NONE;

/* Turns exceptions into a GpfError, so that none reaches C. */
template <typename Work>
bool
guarded(GpfError *error, Work work) noexcept
{
	try
	{
		work();
		return true;
	}
	catch (const GpfError &failure)
	{
		*error = failure;
	}
	catch (const std::exception &)
	{
		gpf_set_error(error, GPF_NO_MEMORY, "Lower gpuforest.cache_size, or use a smaller model.",
					  "out of memory while preparing work for the GPU");
	}
	return false;
}

/* Kills the context if it runs. It is also the kernel that open_device() loads as a check. */
__global__ void
trap_kernel(int)
{
	__trap();
}

void
run_out_of_memory_if_asked()
{
	if (injected_fault == GPF_FAULT_NO_MEMORY)
		gpf_cuda_allocate(size_t(1) << 46);
}

/* No GPU takes a block of so many threads. */
void
make_bad_call_if_asked(cudaStream_t stream)
{
	if (injected_fault == GPF_FAULT_BAD_CALL)
		gpf_cuda_launch(trap_kernel, {1, 1 << 20, 0}, stream, 0);
}

void
lose_context_if_asked(cudaStream_t stream)
{
	if (injected_fault != GPF_FAULT_LOST)
		return;
	injected_fault = GPF_FAULT_NONE;
	gpf_cuda_launch(trap_kernel, {1, 1, 0}, stream, 0);
}

/* In exclusive-process mode a GPU takes one context, and refuses a second process. */
bool
is_exclusive(int ordinal)
{
	int mode = 0;

	return cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, ordinal) == cudaSuccess &&
		   mode == cudaComputeModeExclusiveProcess;
}

GpfError
explain_absence(cudaError_t status, int ordinal)
{
	GpfError error;
	int driver = 0;

	cudaDriverGetVersion(&driver);
	if (driver == 0 || status == cudaErrorStubLibrary)
		gpf_set_error(&error, GPF_NO_DEVICE,
					  "Install the NVIDIA driver. In a container, pass the GPU in with --gpus.",
					  "no NVIDIA driver was found");
	else if (status == cudaErrorInsufficientDriver || status == cudaErrorUnsupportedPtxVersion)
		gpf_set_error(&error, GPF_NO_DEVICE,
					  "Upgrade the driver, or build gpuforest with an older CUDA toolkit.",
					  "the NVIDIA driver supports CUDA %d.%d, but gpuforest was built with %d.%d",
					  driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
					  CUDART_VERSION % 1000 / 10);
	else if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction)
		gpf_set_error(&error, GPF_NO_DEVICE,
					  "Build gpuforest with this GPU's compute capability in CUDA_ARCHS.",
					  "this build of gpuforest has no kernels for the GPU");
	else if (status == cudaErrorDevicesUnavailable && is_exclusive(ordinal))
		gpf_set_error(&error, GPF_NO_DEVICE,
					  "Run \"nvidia-smi -c DEFAULT\", or set gpuforest.max_gpu_backends to 0 so "
					  "that only the GPU worker opens the GPU.",
					  "the GPU is in exclusive-process mode, and another process is using it");
	else if (status == cudaErrorInvalidDevice)
		gpf_set_error(&error, GPF_NO_DEVICE, "The view gpuforest_devices lists the GPUs.",
					  "there is no GPU with that number");
	else
		gpf_set_error(&error, GPF_NO_DEVICE,
					  "Check that nvidia-smi lists a GPU when the server's user runs it, and that "
					  "CUDA_VISIBLE_DEVICES does not hide it.",
					  "no GPU can be used: %s", cudaGetErrorString(status));
	return error;
}

/* Like gpf_cuda_check(), for when there is no context yet. */
void
check_start(cudaError_t status, int ordinal = 0)
{
	if (status == cudaErrorMemoryAllocation)
		gpf_cuda_check(status, "open the GPU");
	if (status != cudaSuccess)
	{
		cudaGetLastError();
		throw explain_absence(status, ordinal);
	}
}

void
describe(int ordinal, GpfDeviceInfo *info)
{
	cudaDeviceProp properties;

	check_start(cudaGetDeviceProperties(&properties, ordinal));
	snprintf(info->name, sizeof(info->name), "%s", properties.name);
	info->compute_major = properties.major;
	info->compute_minor = properties.minor;
	info->multiprocessors = properties.multiProcessorCount;
	info->memory_bytes = properties.totalGlobalMem;
}

int
list_devices(GpfDeviceInfo *devices, int most, GpfError *error)
{
	GpfSignalsBlocked blocked;
	int count = 0;
	auto list = [&]
	{
		check_start(cudaGetDeviceCount(&count));
		if (count == 0)
			check_start(cudaErrorNoDevice);
		count = std::min(count, most);
		for (int i = 0; i < count; i++)
			describe(i, &devices[i]);
	};

	return guarded(error, list) ? count : 0;
}

bool
open_device(int ordinal, GpfError *error)
{
	GpfSignalsBlocked blocked;
	auto property = [&](cudaDeviceAttr attribute)
	{
		int value = 0;

		check_start(cudaDeviceGetAttribute(&value, attribute, ordinal));
		return uint32_t(value);
	};
	bool has_context = false;
	auto open = [&]
	{
		cudaFuncAttributes attributes;

		check_start(cudaSetDevice(ordinal), ordinal);
		has_context = true;
		make_bad_call_if_asked(nullptr);

		/* Loading a kernel shows that this build suits the GPU. */
		check_start(cudaFuncGetAttributes(&attributes, (const void *) trap_kernel), ordinal);
		gpu.multiprocessors = property(cudaDevAttrMultiProcessorCount);
		gpu.threads_per_multiprocessor = property(cudaDevAttrMaxThreadsPerMultiProcessor);
		gpu.shared_per_multiprocessor = property(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
		gpu.shared_per_block = std::max(property(cudaDevAttrMaxSharedMemoryPerBlock),
										property(cudaDevAttrMaxSharedMemoryPerBlockOptin));
	};

	if (guarded(error, open))
		return true;

	/* Nobody would count the context, and it holds hundreds of megabytes. */
	if (has_context)
		cudaDeviceReset();
	cudaGetLastError();
	return false;
}

GpfProgram *
compile(const GpfForest *forest, GpfWork work, GpfRowType type, GpfError *error)
{
	std::unique_ptr<GpfProgram> program;
	auto build = [&]
	{
		run_out_of_memory_if_asked();
		program = work == GPF_CONTRIBUTIONS ? gpf_cuda_compile_contributions(*forest, type, gpu)
											: gpf_cuda_compile_scores(*forest, work, type, gpu);
		program->row_bytes = gpf_row_bytes(&forest->head.inputs, type);
		program->result_bytes = gpf_result_bytes(&forest->head, work);
	};

	guarded(error, build);
	return program.release();
}

size_t
program_bytes(const GpfProgram *program)
{
	return program->device_bytes;
}

void
free_program(GpfProgram *program)
{
	delete program;
}

bool
pin(void *memory, size_t bytes, GpfError *error)
{
	auto lock = [&]
	{
		gpf_cuda_check(cudaHostRegister(memory, bytes, cudaHostRegisterDefault),
					   "pin memory for the GPU");
	};

	return guarded(error, lock);
}

void
unpin(void *memory)
{
	if (cudaHostUnregister(memory) != cudaSuccess)
		cudaGetLastError();
}

/* Pages are named by their addresses on the host, which the GPU must share. */
bool
expose(void *memory, size_t bytes, GpfError *error)
{
	auto lock = [&]
	{
		run_out_of_memory_if_asked();
		gpf_cuda_check(cudaHostRegister(memory, bytes, cudaHostRegisterMapped),
					   "pin memory for the GPU");
	};
	void *on_gpu = nullptr;

	if (!guarded(error, lock))
		return false;
	if (cudaHostGetDevicePointer(&on_gpu, memory, 0) == cudaSuccess && on_gpu == memory)
		return true;
	unpin(memory);
	gpf_set_error(error, GPF_DEVICE_FAILED, "", "the GPU cannot read the host's memory in place");
	return false;
}

GpfLane *
create_lane(GpfError *error)
{
	GpfSignalsBlocked blocked;
	GpfLane *lane = nullptr;

	guarded(error, [&] { lane = new GpfLane(); });
	return lane;
}

void
free_lane(GpfLane *lane)
{
	delete lane;
}

uint32_t
count_rows(const GpfRows &rows)
{
	return rows.count;
}

uint32_t
count_rows(const GpfPages &pages)
{
	return pages.n_tuples;
}

template <typename Input>
bool
submit(GpfLane *lane, const Input *input, const GpfDeviceJob *jobs, int n_jobs, GpfError *error)
{
	auto start = [&]
	{
		run_out_of_memory_if_asked();
		make_bad_call_if_asked(lane->stream);
		lose_context_if_asked(lane->stream);
		if (count_rows(*input) > 0 && n_jobs > 0)
			lane->start(*input, jobs, n_jobs);
	};

	if (guarded(error, start))
		return true;

	/* What was queued before the failure still uses the caller's memory. */
	lane->drain();
	return false;
}

GpfLaneState
poll_lane(GpfLane *lane, GpfError *error)
{
	bool finished = false;

	if (!guarded(error, [&] { finished = lane->poll(); }))
		return GPF_LANE_FAILED;
	return finished ? GPF_LANE_IDLE : GPF_LANE_BUSY;
}

void
inject(GpfFault fault)
{
	injected_fault = fault;
}

} // namespace

const GpfDevice gpf_cuda_device = {
	list_devices, open_device, compile,	  program_bytes,   free_program,	 pin,		unpin,
	expose,		  create_lane, free_lane, submit<GpfRows>, submit<GpfPages>, poll_lane, inject,
};

const char *
gpf_cuda_kernel_name(const GpfProgram *program)
{
	return program->kernel_name;
}
