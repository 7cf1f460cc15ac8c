/*
 * A tile is the rows of one block, one for each thread of a team. This loads their keys to the
 * start of shared memory, as [strip][slot] lines (keys.cuh), and steps a row through a split
 * (node_format.h).
 */
#ifndef GPF_TILE_CUH
#define GPF_TILE_CUH

#include <type_traits>

#include "node_format.h"
#include "walk.cuh"

constexpr uint32_t GPF_LARGEST_TILE = 1024;

/* With fewer rows than this, a multiprocessor has too few warps to hide its latencies. */
constexpr uint32_t GPF_SMALLEST_TILE = 64;

/* The most rows, in whole strips, whose keys fit in so much shared memory. */
template <typename Key>
uint32_t
gpf_tile_rows(size_t shared_bytes, size_t row_bytes)
{
	size_t rows = std::min<size_t>(shared_bytes / row_bytes, GPF_LARGEST_TILE);

	return uint32_t(rows - rows % GPF_STRIP_ROWS<Key>);
}

/*
 * What a step must handle besides numeric splits, as bits. Each costs instructions, so the walk is
 * compiled for every combination, and each tile runs the cheapest that covers it.
 */
constexpr uint32_t GPF_MISSING_VALUES = 1;
constexpr uint32_t GPF_CATEGORIES = 2;

template <uint32_t cases>
using GpfCases = std::integral_constant<uint32_t, cases>;

template <typename Key>
class GpfTile
{
public:
	__device__ GpfTile(const GpfWalk &walk, const GpfNodeFormat &format)
		: walk(walk), format(format), strip(threadIdx.x / ROWS * format.n_slots * GPF_LINE_BYTES),
		  keys(gpf_address(strip + threadIdx.x % GPF_WARP * sizeof(uint32_t) +
						   threadIdx.x % ROWS / GPF_WARP * sizeof(Key)))
	{
	}

	__device__ uint32_t bytes() const
	{
		return format.n_slots * blockDim.x * sizeof(Key);
	}

	__device__ void start_loading() const
	{
		const uint4 *from =
			static_cast<const uint4 *>(walk.input) +
			size_t(walk.row() / ROWS * PIECES + threadIdx.x % PIECES) * format.n_slots;

		for_each_piece([&](uint32_t slot, uint4 *piece)
					   { __pipeline_memcpy_async(piece, from + slot, sizeof(uint4)); });
	}

	/* Waits for the keys, and calls walk_trees() with the fewest GpfCases that cover them. */
	template <typename WalkTrees>
	__device__ void finish_loading(WalkTrees walk_trees) const
	{
		gpf_finish_copies_of_block();

		bool any_missing = __syncthreads_or(has_missing());

		if (format.n_numbers < format.n_slots)
			return any_missing ? walk_trees(GpfCases<GPF_CATEGORIES | GPF_MISSING_VALUES>())
							   : walk_trees(GpfCases<GPF_CATEGORIES>());
		return any_missing ? walk_trees(GpfCases<GPF_MISSING_VALUES>()) : walk_trees(GpfCases<0>());
	}

	/*
	 * Returns the index of the child that this thread's row goes to.
	 *
	 * set_word(place, index, is_asked) gives a word of the set at that place. To avoid a divergent
	 * branch it is called for numeric splits too, with is_asked false. Then place and index are
	 * garbage, and its answer is ignored.
	 */
	template <uint32_t cases, typename SetWord>
	__device__ uint32_t step(uint32_t split, SetWord set_word) const
	{
		uint32_t slot = split & format.slot_mask;
		uint32_t key = gpf_load<Key>(keys + slot * GPF_LINE_BYTES);
		bool is_missing = (cases & GPF_MISSING_VALUES) && gpf_opaque(key) == GPF_MISSING_KEY<Key>;
		uint32_t sum = gpf_opaque(split + key * format.test_unit);

		if (cases & GPF_CATEGORIES)
		{
			bool is_code = slot >= format.n_numbers;
			uint32_t place = split * format.test_raise >> format.test_drop;
			uint32_t word = set_word(place, key / 32, is_code && !is_missing);
			uint32_t is_out = gpf_opaque(~(word >> key % 32) & 1);

			if (is_code)
				sum = split + is_out * format.child_unit;
		}
		if (is_missing)
			sum = split + (split & format.missing_right) * format.missing_carry;
		return sum >> format.child_shift;
	}

private:
	static constexpr uint32_t ROWS = GPF_STRIP_ROWS<Key>;
	static constexpr uint32_t PIECES = GPF_LINE_BYTES / sizeof(uint4); /* of a line */

	/*
	 * Calls visit(slot, piece) for the pieces of its strip that this thread loads. The strip's
	 * threads in all the teams share them out.
	 */
	template <typename Visit>
	__device__ void for_each_piece(Visit visit) const
	{
		uint4 *first = gpf_shared<uint4>(strip) + threadIdx.x % PIECES;
		uint32_t slot = (threadIdx.y * ROWS + threadIdx.x % ROWS) / PIECES;

		if (walk.row() >= walk.stride)
			return;
#pragma unroll 4
		for (; slot < format.n_slots; slot += blockDim.y * ROWS / PIECES)
			visit(slot, first + slot * PIECES);
	}

	/*
	 * Whether any key that this thread loaded is missing, which is all ones. It tests a word of
	 * keys at once: adding one to each turns a key's highest bit from 1 to 0 only if some key is
	 * all ones.
	 */
	__device__ bool has_missing() const
	{
		constexpr uint32_t ones = UINT32_MAX / GPF_MISSING_KEY<Key>;
		auto cleared = [](uint32_t word) { return word & ~(word + ones); };
		uint32_t found = 0;

		for_each_piece(
			[&](uint32_t, const uint4 *piece)
			{
				uint4 words = *piece;

				found |= cleared(words.x) | cleared(words.y) | cleared(words.z) | cleared(words.w);
			});
		return found & ones << (8 * sizeof(Key) - 1);
	}

	const GpfWalk &walk;
	const GpfNodeFormat &format;
	const uint32_t strip; /* the offset of this thread's strip */
	const uint32_t keys;  /* the address of its row's key for slot 0 */
};

#endif
