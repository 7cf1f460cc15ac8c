/*
 * A block's rows, as keys at the start of shared memory, and the step that takes one through a
 * split (node_format.h). Keys lie slot by slot, so that the rows of a warp never meet in a bank.
 */
#ifndef GPF_TILE_CUH
#define GPF_TILE_CUH

#include "node_format.h"
#include "walk.cuh"

constexpr uint32_t GPF_LARGEST_TILE = 1024;

/* With fewer rows in shared memory, a multiprocessor would mostly wait. */
constexpr uint32_t GPF_SMALLEST_TILE = 64;

/* The most rows, in whole warps, that fit in so much shared memory. */
inline uint32_t
gpf_tile_rows(size_t shared_bytes, size_t row_bytes)
{
	return uint32_t(std::min<size_t>(shared_bytes / row_bytes / 32 * 32, GPF_LARGEST_TILE));
}

/* What a step must allow for. Each includes those before it, and costs more. */
enum GpfCases
{
	GPF_NUMBERS,
	GPF_MISSING_VALUES,
	GPF_CATEGORIES
};

template <typename Key>
class GpfTile
{
public:
	__device__ GpfTile(const GpfWalk &walk, const GpfNodeFormat &format)
		: walk(walk), format(format), keys(gpf_address(threadIdx.x * sizeof(Key))),
		  slot_bytes(gpf_hidden(blockDim.x * sizeof(Key)))
	{
	}

	__device__ uint32_t bytes() const
	{
		return format.n_slots * slot_bytes;
	}

	__device__ void start_loading() const
	{
		constexpr uint32_t unit = GPF_STAGING_UNIT / sizeof(Key);
		uint32_t row = threadIdx.x % (blockDim.x / unit) * unit;
		uint32_t in_batch = blockIdx.x * blockDim.x + row;

#pragma unroll 1
		for (uint32_t slot = threadIdx.x / (blockDim.x / unit);
			 slot < format.n_slots && in_batch < walk.stride; slot += unit)
			__pipeline_memcpy_async(gpf_shared<Key>(slot * slot_bytes) + row,
									static_cast<const Key *>(walk.input) +
										size_t(slot) * walk.stride + in_batch,
									GPF_STAGING_UNIT);
	}

	__device__ GpfCases finish_loading() const
	{
		gpf_finish_copies_of_block();
		if (format.n_numbers < format.n_slots)
			return GPF_CATEGORIES;
		return __syncthreads_or(has_missing()) ? GPF_MISSING_VALUES : GPF_NUMBERS;
	}

	/* The child that this thread's row goes to. sets(place) finds a categorical split's set. */
	template <GpfCases cases, typename Sets>
	__device__ uint32_t step(uint32_t split, Sets sets) const
	{
		uint32_t slot = split & format.slot_mask;
		uint32_t key = key_of(slot);
		uint32_t sum = split + key * format.test_unit;

		if (cases >= GPF_CATEGORIES && slot >= format.n_numbers)
			sum = gpf_set_has(sets((split & format.split_mask) >> format.test_shift), key)
					  ? split
					  : split + format.child_unit;
		if (cases >= GPF_MISSING_VALUES && key == GPF_MISSING_KEY<Key>)
			sum = split + (split & format.missing_right) * format.missing_carry;
		return sum >> format.child_shift;
	}

private:
	__device__ uint32_t key_of(uint32_t slot) const
	{
		return gpf_load<Key>(keys + slot * slot_bytes);
	}

	__device__ bool has_missing() const
	{
		bool found = false;

		if (walk.row() >= walk.n_rows)
			return false;
#pragma unroll 16
		for (uint32_t slot = 0; slot < format.n_slots; slot++)
			found |= key_of(slot) == GPF_MISSING_KEY<Key>;
		return found;
	}

	const GpfWalk &walk;
	const GpfNodeFormat &format;
	const uint32_t keys; /* the address of this thread's first */
	const uint32_t slot_bytes;
};

#endif
