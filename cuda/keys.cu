/*
 * The kernel that makes keys.
 *
 * A band is up to 32 neighbouring slots. A block takes one band, with a slot for each thread of a
 * warp, so that its reads of a row are coalesced. It ranks each value by a binary search among the
 * slot's thresholds. The first levels of each search tree, its top, are in shared memory, where the
 * band's trees are interleaved so that each has banks of its own. A slot with more thresholds than
 * fit there finishes its search in global memory.
 */
#include "keys.cuh"

#include <algorithm>
#include <cmath>

#include "staging.cuh"

namespace
{

constexpr uint32_t WIDEST_BAND = 32;
constexpr uint32_t NARROWEST_BAND = 4;

/* How many keys a piece of a line (keys.cuh) holds. */
template <typename Key>
constexpr uint32_t PIECE_ROWS = sizeof(uint4) / sizeof(Key);

/* How many rows a thread ranks at once, to overlap their loads: a whole number of pieces. */
template <typename Key>
constexpr uint32_t RUN = PIECE_ROWS<Key> > 8 ? PIECE_ROWS<Key> : 8;

/* One-byte keys take so many registers that only one block of 512 would fit. */
template <typename Key>
constexpr uint32_t THREADS = sizeof(Key) == 1 ? 384 : 512;

/*
 * Shared memory and the L1 cache are carved from the same storage. Every pending load of a value
 * needs a cache line, so with too small a cache the loads stall.
 */
constexpr uint32_t MOST_SHARED_PERCENT = 66;

/* How to make the key of one slot. */
struct Search
{
	uint32_t column;
	GpfSlotKind kind;
	uint32_t first;		 /* index in `thresholds`, where each slot is padded with infinities */
	uint32_t low_levels; /* of the search that are left for `thresholds` */
	uint32_t n_codes;
};

struct Band
{
	uint32_t first;	 /* index in `tops` */
	uint32_t levels; /* of its search trees in `tops`; at least one */
};

template <typename Value, typename Key>
struct Arguments
{
	const Search *searches;
	const Band *bands;
	const Value *tops; /* search trees, in which the children of i are 2i and 2i + 1 */
	const Value *thresholds;
	uint32_t n_slots;
	uint32_t band_width;
	uint32_t row_bytes;

	const Value *rows;
	uint32_t n_rows;
	uint4 *pieces;
	uint32_t stride;
	uint32_t block_rows;
};

template <typename Value, typename Key>
__device__ uint32_t
make_key(Value x, uint32_t rank, GpfSlotKind kind, uint32_t n_codes)
{
	if (x != x || (kind == GPF_SLOT_NONZERO_NUMBER && x >= -GPF_ZERO_LIMIT && x <= GPF_ZERO_LIMIT))
		return GPF_MISSING_KEY<Key>;
	if (kind < GPF_SLOT_CODE)
		return rank;

	bool is_code = kind == GPF_SLOT_CODE ? x >= 0 : x > -1;

	return is_code && x < Value(0x1p32) ? min(uint32_t(x), n_codes) : n_codes;
}

template <typename Key>
__device__ uint4
make_piece(const uint32_t *keys)
{
	constexpr uint32_t in_word = sizeof(uint32_t) / sizeof(Key);
	uint32_t words[4] = {};

	GPF_UNROLLED (i, PIECE_ROWS<Key>)
		words[i / in_word] += keys[i] << (i % in_word * 8 * sizeof(Key));
	return {words[0], words[1], words[2], words[3]};
}

/*
 * Ranks each x. `top` is the shared address of the slot's search tree, whose entries are `unit`
 * bytes apart. at[i] is an entry's address, not its index: 2 * at - top is then the left child's,
 * and one unit more the right child's. The address at which the search leaves the tree gives the
 * rank's high bits, and `thresholds` gives the remaining low_levels.
 */
template <typename Value, uint32_t count>
__device__ void
find_ranks(uint32_t top, uint32_t unit, uint32_t levels, const Value *thresholds,
		   uint32_t low_levels, const Value (&x)[count], uint32_t *ranks)
{
	uint32_t to_left = gpf_opaque(-top);
	uint32_t to_right = gpf_opaque(unit - top);
	uint32_t left = gpf_opaque(top + 2 * unit);
	uint32_t right = gpf_opaque(top + 3 * unit);
	Value root = gpf_load<Value>(top + unit);
	uint32_t at[count];

	GPF_UNROLLED (i, count)
		at[i] = root < x[i] ? right : left;
#pragma unroll 1
	for (uint32_t level = 1; level < levels; level++)
		GPF_UNROLLED (i, count)
			at[i] = 2 * at[i] + (gpf_load<Value>(at[i]) < x[i] ? to_right : to_left);

	uint32_t shift = __ffs(unit) - 1;
	uint32_t scale = gpf_opaque(1U << low_levels);
	uint32_t origin = gpf_opaque(-((top >> shift) + (1U << levels)) * scale);

	GPF_UNROLLED (i, count)
		ranks[i] = (at[i] >> shift) * scale + origin;
	for (uint32_t step = scale / 2; step > 0; step /= 2)
		GPF_UNROLLED (i, count)
			ranks[i] += __ldg(&thresholds[ranks[i] + step - 1]) < x[i] ? step : 0;
}

/*
 * Loads one column of the RUN rows whose keys go at this position and after it. Positions count
 * keys along the lines of all strips, in which the rows of a strip's warps alternate (keys.cuh).
 */
template <typename Value, typename Key>
__device__ void
load_values(const Arguments<Value, Key> &a, uint32_t position, uint32_t column, Value *x)
{
	constexpr uint32_t warps = GPF_STRIP_ROWS<Key> / GPF_WARP;
	uint32_t in_strip = position % GPF_STRIP_ROWS<Key>;
	uint32_t first = position - in_strip + in_strip / warps;
	const char *values = reinterpret_cast<const char *>(a.rows + column);
	uint32_t row_bytes = gpf_opaque(a.row_bytes);

	GPF_UNROLLED (i, RUN<Key>)
	{
		uint32_t row = min(first + i % warps * GPF_WARP + i / warps, a.n_rows - 1);

		x[i] = __ldg(reinterpret_cast<const Value *>(values + size_t(row) * row_bytes));
	}
}

template <typename Value, typename Key>
__global__ void
__launch_bounds__(THREADS<Key>) keys_kernel(Arguments<Value, Key> a)
{
	constexpr uint32_t run = RUN<Key>;
	constexpr uint32_t piece_rows = PIECE_ROWS<Key>;
	uint32_t lane = threadIdx.x % a.band_width;
	uint32_t slot = blockIdx.x * a.band_width + lane;
	uint32_t rows_per_pass = THREADS<Key> / a.band_width * run;
	uint32_t position = blockIdx.y * a.block_rows + threadIdx.x / a.band_width * run;
	uint32_t end = min((blockIdx.y + 1) * a.block_rows, a.stride);
	uint32_t unit = a.band_width * sizeof(Value);
	Band band = a.bands[blockIdx.x];
	Search search = a.searches[min(slot, a.n_slots - 1)];
	GpfStager stager;
	Value next[run];

	/* Values are loaded a pass ahead of their use. */
	load_values(a, position, search.column, next);
	stager.start(0, {a.tops + band.first, unit << band.levels});
	stager.finish();
	for (; position < end && slot < a.n_slots; position += rows_per_pass)
	{
		Value x[run];
		uint32_t keys[run]; /* ranks, at first */
		auto make_keys = [&](GpfSlotKind kind)
		{
			GPF_UNROLLED (i, run)
				keys[i] = make_key<Value, Key>(x[i], keys[i], kind, search.n_codes);
		};

		GPF_UNROLLED (i, run)
			x[i] = next[i];
		load_values(a, position + rows_per_pass < end ? position + rows_per_pass : position,
					search.column, next);
		find_ranks(gpf_address(lane * sizeof(Value)), unit, band.levels,
				   a.thresholds + search.first, search.low_levels, x, keys);
		if (search.kind == GPF_SLOT_NUMBER)
			make_keys(GPF_SLOT_NUMBER);
		else
			make_keys(search.kind);
		GPF_UNROLLED (i, run / piece_rows)
			a.pieces[size_t(position / piece_rows + i) * a.n_slots + slot] =
				make_piece<Key>(keys + i * piece_rows);
	}
}

template <typename Value, typename Key>
class KeyMaker : public GpfKeyMaker
{
public:
	KeyMaker(GpfProgram &program, const GpfSlots &slots, size_t row_bytes, const GpfGpu &gpu)
	{
		Tables tables;

		arguments.n_slots = slots.count();
		arguments.row_bytes = uint32_t(row_bytes);
		choose_bands(gpf_bits(slots.highest_rank), gpu);
		for (uint32_t first = 0; first < slots.count(); first += arguments.band_width)
			add_band(tables, &slots.slots[first],
					 std::min(arguments.band_width, slots.count() - first));
		arguments.searches = program.upload(tables.searches);
		arguments.bands = program.upload(tables.bands);
		arguments.tops = program.upload(tables.tops);
		arguments.thresholds = program.upload(tables.thresholds);

		/* Setting an attribute would load the kernel too, but with signals unblocked. */
		gpf_cuda_prepare((const void *) keys_kernel<Value, Key>, gpu);
		gpf_cuda_check(cudaFuncSetAttribute((const void *) keys_kernel<Value, Key>,
											cudaFuncAttributePreferredSharedMemoryCarveout,
											MOST_SHARED_PERCENT),
					   "give a kernel its cache");
		resident_blocks = gpf_resident_blocks((const void *) keys_kernel<Value, Key>, THREADS<Key>,
											  shared_bytes(), gpu);
	}

	void launch(const GpfCudaBatch &batch, void *keys, uint32_t stride) const override
	{
		Arguments<Value, Key> a = arguments;
		uint32_t n_bands = gpf_divide_up(a.n_slots, a.band_width);

		a.block_rows = choose_block_rows(stride, n_bands);

		dim3 blocks(n_bands, gpf_divide_up(stride, a.block_rows));

		a.rows = static_cast<const Value *>(batch.rows);
		a.n_rows = batch.n_rows;
		a.pieces = static_cast<uint4 *>(keys);
		a.stride = stride;
		gpf_cuda_launch(keys_kernel<Value, Key>, {blocks, THREADS<Key>, shared_bytes()},
						batch.stream, a);
	}

private:
	struct Tables
	{
		std::vector<Search> searches;
		std::vector<Band> bands;
		std::vector<Value> tops;
		std::vector<Value> thresholds;
	};

	size_t shared_bytes() const
	{
		return (arguments.band_width * sizeof(Value)) << top_levels;
	}

	/*
	 * How many rows each block takes. Bands take unequal times, so several waves of short blocks
	 * balance better than one. But a block must load its band's search trees, so it gets a few
	 * times as many rows as a tree has entries.
	 */
	uint32_t choose_block_rows(uint32_t n_rows, uint32_t n_bands) const
	{
		uint32_t in_one_wave = gpf_divide_up(n_rows, std::max(resident_blocks / n_bands, 1U));
		uint32_t waves = std::clamp(in_one_wave / (4U << top_levels), 1U, n_bands);

		return gpf_round_up(gpf_divide_up(in_one_wave, waves),
							THREADS<Key> / arguments.band_width * RUN<Key>);
	}

	/*
	 * Narrows the bands, and if need be shortens the tops, until they fit within
	 * MOST_SHARED_PERCENT.
	 */
	void choose_bands(uint32_t levels, const GpfGpu &gpu)
	{
		top_levels = std::max(levels, 1U);
		arguments.band_width = WIDEST_BAND;
		while (arguments.band_width > NARROWEST_BAND &&
			   arguments.band_width / 2 >= arguments.n_slots)
			arguments.band_width /= 2;
		while (shared_bytes() > gpu.shared_per_block * MOST_SHARED_PERCENT / 100)
		{
			if (arguments.band_width > NARROWEST_BAND)
				arguments.band_width /= 2;
			else
				top_levels--;
		}
	}

	static uint32_t levels_of(const GpfSlot &slot)
	{
		return gpf_bits(slot.thresholds.size());
	}

	void add_band(Tables &tables, const GpfSlot *slots, uint32_t count) const
	{
		Band band = {uint32_t(tables.tops.size()), 1};

		for (uint32_t lane = 0; lane < count; lane++)
			band.levels = std::max(band.levels, std::min(levels_of(slots[lane]), top_levels));
		tables.bands.push_back(band);
		tables.tops.resize(band.first + (arguments.band_width << band.levels));
		for (uint32_t lane = 0; lane < count; lane++)
			add_search(tables, slots[lane], band, lane);
	}

	void add_search(Tables &tables, const GpfSlot &slot, const Band &band, uint32_t lane) const
	{
		uint32_t levels = std::max(levels_of(slot), band.levels);
		auto sorted = [&](size_t i)
		{ return i < slot.thresholds.size() ? Value(slot.thresholds[i]) : Value(INFINITY); };

		for (uint32_t level = 0; level < band.levels; level++)
			for (uint32_t i = 0; i < 1U << level; i++)
				tables.tops[band.first + ((1U << level) + i) * arguments.band_width + lane] =
					sorted(((2 * i + 1) << (levels - level - 1)) - 1);
		tables.searches.push_back({slot.column, slot.kind, uint32_t(tables.thresholds.size()),
								   levels - band.levels, uint32_t(slot.n_codes)});
		if (levels > band.levels)
			for (size_t i = 0; i < size_t(1) << levels; i++)
				tables.thresholds.push_back(sorted(i));
	}

	Arguments<Value, Key> arguments = {};
	uint32_t top_levels = 0;
	uint32_t resident_blocks = 0;
};

template <typename Value>
std::unique_ptr<GpfKeyMaker>
key_maker_for(GpfProgram &program, const GpfSlots &slots, size_t row_bytes, size_t key_size,
			  const GpfGpu &gpu)
{
	if (key_size == sizeof(uint8_t))
		return std::make_unique<KeyMaker<Value, uint8_t>>(program, slots, row_bytes, gpu);
	if (key_size == sizeof(uint16_t))
		return std::make_unique<KeyMaker<Value, uint16_t>>(program, slots, row_bytes, gpu);
	return std::make_unique<KeyMaker<Value, uint32_t>>(program, slots, row_bytes, gpu);
}

} // namespace

std::unique_ptr<GpfKeyMaker>
gpf_key_maker(GpfProgram &program, const GpfSlots &slots, size_t row_bytes, size_t key_size,
			  const GpfGpu &gpu)
{
	return slots.type == GPF_FLOAT32
			   ? key_maker_for<float>(program, slots, row_bytes, key_size, gpu)
			   : key_maker_for<double>(program, slots, row_bytes, key_size, gpu);
}
