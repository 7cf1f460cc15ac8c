/*
 * The kernel that makes keys.
 *
 * A block takes a band of neighbouring slots, one to a lane, so that it reads rows as they lie in
 * memory. It ranks with a binary search whose first levels are in shared memory, the band's slots
 * interleaved so that each has banks of its own. A slot with more thresholds than fit there
 * finishes in global memory.
 */
#include "keys.cuh"

#include <algorithm>
#include <cmath>

#include "staging.cuh"

namespace
{

constexpr uint32_t THREADS = 512;
constexpr uint32_t ROWS_PER_THREAD = 8;

/* With a wider band, a warp would write only half of each sector of keys that it touches. */
constexpr uint32_t WIDEST_BAND = 16;
constexpr uint32_t NARROWEST_BAND = 4;

struct Search
{
	uint32_t column;
	GpfSlotKind kind;
	uint32_t first;		 /* of its thresholds, which are padded with infinities */
	uint32_t low_levels; /* searched there */
};

struct Band
{
	uint32_t first;	 /* of its part of `tops` */
	uint32_t levels; /* searched there */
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
	uint32_t n_columns;

	const Value *rows;
	uint32_t n_rows;
	Key *keys;
	uint32_t stride;
};

template <typename Value, typename Key>
__device__ Key
make_key(Value x, uint32_t rank, GpfSlotKind kind)
{
	if (x != x || (kind == GPF_SLOT_NONZERO_NUMBER && x >= -GPF_ZERO_LIMIT && x <= GPF_ZERO_LIMIT))
		return GPF_MISSING_KEY<Key>;
	if (kind < GPF_SLOT_CODE)
		return Key(rank);

	bool is_code = kind == GPF_SLOT_CODE ? x >= 0 : x > -1;

	return is_code && x < Value(GPF_NO_CODE_KEY<Key>) ? Key(uint32_t(x)) : GPF_NO_CODE_KEY<Key>;
}

/* A slot's part of `top` is at that address, with `unit` bytes from each entry to the next. */
template <typename Value>
__device__ void
find_ranks(uint32_t top, uint32_t unit, uint32_t levels, const Value *thresholds,
		   uint32_t low_levels, const Value *x, uint32_t *ranks)
{
	uint32_t to_left = gpf_hidden(-top);
	uint32_t to_right = gpf_hidden(unit - top);
	uint32_t at[ROWS_PER_THREAD];

	GPF_UNROLLED (i, ROWS_PER_THREAD)
		at[i] = top + unit;
#pragma unroll 1
	for (uint32_t level = 0; level < levels; level++)
		GPF_UNROLLED (i, ROWS_PER_THREAD)
			at[i] = 2 * at[i] + (gpf_load<Value>(at[i]) < x[i] ? to_right : to_left);
	GPF_UNROLLED (i, ROWS_PER_THREAD)
		ranks[i] = (((at[i] - top) >> (__ffs(unit) - 1)) - (1U << levels)) << low_levels;
	for (uint32_t step = (1U << low_levels) / 2; step > 0; step /= 2)
		GPF_UNROLLED (i, ROWS_PER_THREAD)
			ranks[i] += __ldg(&thresholds[ranks[i] + step - 1]) < x[i] ? step : 0;
}

template <typename Value, typename Key>
__device__ void
load_values(const Arguments<Value, Key> &a, uint32_t row, uint32_t column, Value *x)
{
	GPF_UNROLLED (i, ROWS_PER_THREAD)
		x[i] = __ldg(&a.rows[size_t(min(row + i, a.n_rows - 1)) * a.n_columns + column]);
}

template <typename Value, typename Key>
__global__ void
__launch_bounds__(THREADS) keys_kernel(Arguments<Value, Key> a)
{
	uint32_t lane = threadIdx.x % a.band_width;
	uint32_t slot = blockIdx.x * a.band_width + lane;
	uint32_t rows_per_pass = THREADS / a.band_width * ROWS_PER_THREAD;
	uint32_t row = blockIdx.y * rows_per_pass + threadIdx.x / a.band_width * ROWS_PER_THREAD;
	uint32_t unit = a.band_width * sizeof(Value);
	Band band = a.bands[blockIdx.x];
	Search search = a.searches[min(slot, a.n_slots - 1)];
	GpfStager stager;
	Value next[ROWS_PER_THREAD];

	/* Values are loaded a pass ahead of their use. */
	load_values(a, row, search.column, next);
	stager.start(0, a.tops + band.first, unit << band.levels);
	stager.finish();
	for (; row < a.stride && slot < a.n_slots; row += gridDim.y * rows_per_pass)
	{
		struct alignas(16) Keys
		{
			Key of_row[ROWS_PER_THREAD];
		} keys;
		Value x[ROWS_PER_THREAD];
		uint32_t ranks[ROWS_PER_THREAD];

		GPF_UNROLLED (i, ROWS_PER_THREAD)
			x[i] = next[i];
		load_values(a, row + gridDim.y * rows_per_pass, search.column, next);
		find_ranks(gpf_address(lane * sizeof(Value)), unit, band.levels,
				   a.thresholds + search.first, search.low_levels, x, ranks);
		if (search.kind == GPF_SLOT_NUMBER)
			GPF_UNROLLED (i, ROWS_PER_THREAD)
				keys.of_row[i] = make_key<Value, Key>(x[i], ranks[i], GPF_SLOT_NUMBER);
		else
			GPF_UNROLLED (i, ROWS_PER_THREAD)
				keys.of_row[i] = make_key<Value, Key>(x[i], ranks[i], search.kind);
		*reinterpret_cast<Keys *>(a.keys + size_t(slot) * a.stride + row) = keys;
	}
}

template <typename Value, typename Key>
class KeyMaker : public GpfKeyMaker
{
public:
	KeyMaker(GpfProgram &program, const GpfSlots &slots, uint32_t n_columns, const GpfGpu &gpu)
	{
		Tables tables;

		arguments.n_slots = slots.count();
		arguments.n_columns = n_columns;
		choose_bands(gpf_bits(slots.highest_rank), gpu);
		for (uint32_t first = 0; first < slots.count(); first += arguments.band_width)
			add_band(tables, &slots.slots[first],
					 std::min(arguments.band_width, slots.count() - first));
		arguments.searches = program.upload(tables.searches);
		arguments.bands = program.upload(tables.bands);
		arguments.tops = program.upload(tables.tops);
		arguments.thresholds = program.upload(tables.thresholds);
		resident_blocks = gpf_resident_blocks((const void *) keys_kernel<Value, Key>, THREADS,
											  shared_bytes(), gpu);
	}

	void launch(const GpfCudaBatch &batch, void *keys, uint32_t stride) const override
	{
		Arguments<Value, Key> a = arguments;
		uint32_t n_bands = gpf_divide_up(a.n_slots, a.band_width);
		uint32_t n_passes = gpf_divide_up(stride, THREADS / a.band_width * ROWS_PER_THREAD);
		dim3 blocks(n_bands, std::clamp(resident_blocks / n_bands, 1U, n_passes));

		a.rows = static_cast<const Value *>(batch.rows);
		a.n_rows = batch.n_rows;
		a.keys = static_cast<Key *>(keys);
		a.stride = stride;
		gpf_cuda_launch(keys_kernel<Value, Key>, {blocks, THREADS, shared_bytes()}, batch.stream,
						a);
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

	/* Gives up width first and then levels, until a third of shared memory is left to the cache. */
	void choose_bands(uint32_t levels, const GpfGpu &gpu)
	{
		top_levels = levels;
		arguments.band_width = WIDEST_BAND;
		while (shared_bytes() > gpu.shared_per_block * 2 / 3)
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
		Band band = {uint32_t(tables.tops.size()), 0};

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
		tables.searches.push_back(
			{slot.column, slot.kind, uint32_t(tables.thresholds.size()), levels - band.levels});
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
key_maker_for(GpfProgram &program, const GpfSlots &slots, uint32_t n_columns, size_t key_size,
			  const GpfGpu &gpu)
{
	if (key_size == sizeof(uint16_t))
		return std::make_unique<KeyMaker<Value, uint16_t>>(program, slots, n_columns, gpu);
	return std::make_unique<KeyMaker<Value, uint32_t>>(program, slots, n_columns, gpu);
}

} // namespace

std::unique_ptr<GpfKeyMaker>
gpf_key_maker(GpfProgram &program, const GpfSlots &slots, uint32_t n_columns, size_t key_size,
			  const GpfGpu &gpu)
{
	return slots.type == GPF_FLOAT32
			   ? key_maker_for<float>(program, slots, n_columns, key_size, gpu)
			   : key_maker_for<double>(program, slots, n_columns, key_size, gpu);
}
