/*
 * A program is a forest in GPU memory, with the kernels that score it. This is the interface
 * between programs and the device (device.cu), and the helpers that they share. docs/kernels.md
 * follows a row through the kernels, and defines the terms that these files use.
 *
 * Code behind this interface fails by throwing a GpfError or std::bad_alloc. device.cu catches both
 * before they can reach C. None of it may call gpf_fail(), whose longjmp would skip destructors.
 */
#ifndef GPF_PROGRAM_CUH
#define GPF_PROGRAM_CUH

#include <cuda_runtime.h>
#include <signal.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "device/device.h"

constexpr size_t GPF_CUDA_ALIGNMENT = 256;
constexpr uint32_t GPF_WARP = 32;

template <typename T>
constexpr T
gpf_divide_up(T count, size_t unit)
{
	return T((count + unit - 1) / unit);
}

template <typename T>
constexpr T
gpf_round_up(T count, size_t unit)
{
	return T(gpf_divide_up(count, unit) * unit);
}

/* How many bits it takes to write a number. */
constexpr uint32_t
gpf_bits(size_t value)
{
	return value == 0 ? 0 : 1 + gpf_bits(value / 2);
}

/* The properties of the open GPU that kernels are chosen by. */
struct GpfGpu
{
	uint32_t multiprocessors;
	uint32_t threads_per_multiprocessor;
	size_t shared_per_multiprocessor;
	size_t shared_per_block; /* the most, once gpf_cuda_prepare() has opted in */
};

/*
 * Blocks all signals for as long as it exists. It goes around the calls that can start a thread in
 * the driver: threads inherit the mask, and the server's handlers must never run on one of those.
 */
class GpfSignalsBlocked
{
public:
	GpfSignalsBlocked()
	{
		sigset_t all;

		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &previous);
	}

	~GpfSignalsBlocked()
	{
		pthread_sigmask(SIG_SETMASK, &previous, nullptr);
	}

private:
	sigset_t previous;
};

/* Throws the GpfError for a failed call. `action` completes "could not ...". */
void gpf_cuda_check(cudaError_t status, const char *action);

/* Throws a GpfError if gpf_cancelled(). */
void gpf_cuda_check_cancel();

/* The same, once in so many turns of a loop that may have millions. */
inline void
gpf_cuda_check_cancel(size_t turn)
{
	if (turn % (1 << 16) == 0)
		gpf_cuda_check_cancel();
}

/* Loads a kernel now, not in mid-query, and lets it have all of a block's shared memory. */
void gpf_cuda_prepare(const void *kernel, const GpfGpu &gpu);

struct GpfLaunchShape
{
	dim3 blocks;
	dim3 threads;
	size_t shared_bytes;
};

/* In place of <<< >>>, so that the tests can compile a kernel as plain C++. */
template <typename Arguments>
void
gpf_cuda_launch(void (*kernel)(Arguments), const GpfLaunchShape &shape, cudaStream_t stream,
				Arguments arguments)
{
	void *pointer = &arguments;

	/* CUDA 12.0 cannot deduce the kernel's type. */
	gpf_cuda_check(cudaLaunchKernel<void(Arguments)>(kernel, shape.blocks, shape.threads, &pointer,
													 shape.shared_bytes, stream),
				   "start a kernel");
}

struct GpfCudaFree
{
	void operator()(void *memory) const;
};
using GpfDeviceMemory = std::unique_ptr<char, GpfCudaFree>;

GpfDeviceMemory gpf_cuda_allocate(size_t bytes);

/* A batch in GPU memory. The three areas are aligned to GPF_CUDA_ALIGNMENT. */
struct GpfCudaBatch
{
	const void *rows; /* as in GpfRows */
	uint32_t n_rows;  /* at least one */
	void *results;	  /* not zeroed */
	void *scratch;	  /* scratch_bytes(n_rows), not zeroed */
	cudaStream_t stream;
};

/* Several lanes may run one program at once, so launch() must not change it. */
struct GpfProgram
{
	virtual ~GpfProgram() = default;

	virtual size_t scratch_bytes(uint32_t n_rows) const = 0;

	/* Queues work on the stream. It neither waits nor allocates; the caller checks for errors. */
	virtual void launch(const GpfCudaBatch &batch) const = 0;

	/* Copies an array to device memory that lasts as long as the program. */
	template <typename T>
	const T *upload(const T *items, size_t count)
	{
		return static_cast<const T *>(upload_bytes(items, count * sizeof(T)));
	}

	template <typename T>
	const T *upload(const std::vector<T> &items)
	{
		return upload(items.data(), items.size());
	}

	const char *kernel_name = "";
	size_t device_bytes = 0; /* uploaded so far */

	/* The sizes of one row and of its results. device.cu sets them once the program is built. */
	size_t row_bytes = 0;
	size_t result_bytes = 0;

private:
	const void *upload_bytes(const void *items, size_t bytes);

	std::vector<GpfDeviceMemory> arrays;
};

/* For GPF_SUMS and GPF_LEAVES. */
std::unique_ptr<GpfProgram> gpf_cuda_compile_scores(const GpfForest &forest, GpfWork work,
													GpfRowType type, const GpfGpu &gpu);

/* For GPF_CONTRIBUTIONS. Refuses a forest without covers, or with linear leaves. */
std::unique_ptr<GpfProgram> gpf_cuda_compile_contributions(const GpfForest &forest, GpfRowType type,
														   const GpfGpu &gpu);

#endif
