/*
 * The program for sums and leaves: it chooses a walker, and strings the kernels together.
 *
 *     rows --keys--> keys --walk--+--------------------------------------> sums or leaves
 *                                 +--------------------> group totals ---> sums
 *                                 +--> leaves --add----> group totals ---> sums
 */
#include <algorithm>

#include "totals.cuh"

namespace
{

/* A batch whose scratch would be larger is taken in slices. */
constexpr size_t SCRATCH_LIMIT = size_t(256) << 20;

std::unique_ptr<GpfWalker>
choose_walker(const GpfWalkerSource &source)
{
	if (auto walker = gpf_packed_walker(source))
		return walker;
	if (auto walker = gpf_deep_walker(source))
		return walker;
	return gpf_plain_walker(source);
}

class ScoreProgram : public GpfProgram
{
public:
	ScoreProgram(const GpfForest &forest, GpfWork work, GpfRowType type, const GpfGpu &gpu)
		: n_sums(forest.head.outputs.n_sums), n_trees(forest.head.trees.n_trees)
	{
		GpfSlots slots(forest, type);
		GpfWalkerSource source = {*this, forest, work, slots, gpu};

		walker = choose_walker(source);
		groups = upload(walker->groups);
		n_groups = uint32_t(walker->groups.size()) - 1;
		if (work == GPF_SUMS)
		{
			totals = std::make_unique<GpfTotals>(source, walker->groups);
			total_bytes = sizeof(double) * n_groups * totals->tables.width;
			if (forest.head.trees.leaf_kind != GPF_SCALAR_LEAVES)
				leaf_bytes = sizeof(uint32_t) * walker->groups.back().first_tree;
		}
		choose_slice_rows();
	}

	size_t scratch_bytes(uint32_t n_rows) const override
	{
		return scratch_per_row() * gpf_round_up(std::min(n_rows, slice_rows), walker->strip_rows);
	}

	void launch(const GpfCudaBatch &batch) const override
	{
		for (size_t first = 0; first < batch.n_rows; first += slice_rows)
		{
			GpfCudaBatch slice = batch;

			slice.rows = static_cast<const char *>(batch.rows) + first * row_bytes;
			slice.results = static_cast<char *>(batch.results) + first * result_bytes;
			slice.n_rows = uint32_t(std::min<size_t>(batch.n_rows - first, slice_rows));
			launch_slice(slice);
		}
	}

private:
	size_t scratch_per_row() const
	{
		return walker->key_bytes + total_bytes + leaf_bytes;
	}

	/*
	 * A wave is as many blocks as the GPU runs at once. A slice is whole waves if the scratch has
	 * room for one, so that no slice ends with the GPU partly idle.
	 */
	void choose_slice_rows()
	{
		size_t rows = SCRATCH_LIMIT / std::max<size_t>(scratch_per_row(), 1);
		size_t wave = size_t(walker->tile_rows) * walker->resident_blocks;
		size_t unit = rows >= wave ? wave : walker->strip_rows;

		slice_rows = uint32_t(std::max(rows / unit, size_t(1)) * unit);
	}

	/*
	 * Chooses among how many blocks to divide each tile's groups, so as to finish soonest. The time
	 * is the number of waves, times a team's groups plus the cost of starting a block.
	 */
	uint32_t choose_blocks_per_tile(uint32_t n_tiles) const
	{
		constexpr float start_cost = 0.15F;
		uint32_t most = n_groups / walker->teams;
		auto cost = [&](uint32_t blocks)
		{
			return float(gpf_divide_up(size_t(n_tiles) * blocks, walker->resident_blocks)) *
				   (float(gpf_divide_up(n_groups, size_t(blocks) * walker->teams)) + start_cost);
		};
		uint32_t best = 1;

		for (uint32_t waves = 1; waves <= 8; waves++)
		{
			uint32_t blocks = std::clamp(waves * walker->resident_blocks / n_tiles, 1U, most);

			/* Drop blocks for as long as the busiest team gets no more groups. */
			blocks = gpf_divide_up(most, gpf_divide_up(most, blocks));
			if (cost(blocks) < cost(best))
				best = blocks;
		}
		return best;
	}

	/*
	 * Returns the rows for each tile: fewer than the most, if that gives work to multiprocessors
	 * that the last wave would leave idle.
	 */
	uint32_t spread_rows(uint32_t n_rows, uint32_t per_tile) const
	{
		constexpr uint32_t fewest_rows = 256; /* fewer threads would be slow to copy the trees */
		size_t blocks = size_t(gpf_divide_up(n_rows, walker->tile_rows)) * per_tile;
		size_t n_tiles = gpf_round_up(blocks, walker->resident_blocks) / per_tile;
		uint32_t rows = gpf_round_up(gpf_divide_up(n_rows, n_tiles), walker->strip_rows);

		return std::min(std::max(rows, fewest_rows), walker->tile_rows);
	}

	void launch_slice(const GpfCudaBatch &slice) const
	{
		uint32_t per_tile = choose_blocks_per_tile(gpf_divide_up(slice.n_rows, walker->tile_rows));
		uint32_t n_ranges = per_tile * walker->teams;
		GpfWalk walk = {};

		walk.input = slice.rows;
		walk.n_rows = slice.n_rows;
		walk.stride = gpf_round_up(slice.n_rows, walker->strip_rows);
		walk.groups = groups;
		walk.n_groups = n_groups;
		walk.range_groups = n_groups / n_ranges;
		walk.short_ranges = n_ranges - n_groups % n_ranges;
		walk.n_sums = n_sums;

		char *keys = static_cast<char *>(slice.scratch);
		auto *group_totals = reinterpret_cast<double *>(keys + walker->key_bytes * walk.stride);

		if (walker->key_maker)
		{
			walker->key_maker->launch(slice, keys, walk.stride);
			walk.input = keys;
		}
		choose_output(walk, slice.results, group_totals);

		uint32_t tile_rows = spread_rows(slice.n_rows, per_tile);

		walker->launch(walk, dim3(gpf_divide_up(slice.n_rows, tile_rows), per_tile), tile_rows,
					   slice.stream);
		if (leaf_bytes > 0)
			totals->add_leaves(slice, walk, group_totals);
		if (totals && !walk.sums)
			totals->add_groups(slice, walk.stride, group_totals);
	}

	void choose_output(GpfWalk &walk, void *results, double *group_totals) const
	{
		if (!totals)
		{
			walk.leaves = static_cast<uint32_t *>(results);
			walk.leaf_row_step = n_trees;
			walk.leaf_tree_step = 1;
		}
		else if (leaf_bytes > 0)
		{
			walk.leaves = reinterpret_cast<uint32_t *>(reinterpret_cast<char *>(group_totals) +
													   total_bytes * walk.stride);
			walk.leaf_row_step = 1;
			walk.leaf_tree_step = walk.stride;
		}
		else if (walk.range_groups < n_groups)
			walk.group_totals = group_totals;
		else
			walk.sums = static_cast<double *>(results);
	}

	const uint32_t n_sums;
	const uint32_t n_trees;
	std::unique_ptr<GpfWalker> walker;
	std::unique_ptr<GpfTotals> totals; /* NULL for GPF_LEAVES */
	const GpfGroup *groups = nullptr;
	uint32_t n_groups = 0;

	/*
	 * Scratch holds the keys, then the group totals, then the leaves. These sizes are for one row.
	 */
	size_t total_bytes = 0;
	size_t leaf_bytes = 0;
	uint32_t slice_rows = 0;
};

} // namespace

std::unique_ptr<GpfProgram>
gpf_cuda_compile_scores(const GpfForest &forest, GpfWork work, GpfRowType type, const GpfGpu &gpu)
{
	return std::make_unique<ScoreProgram>(forest, work, type, gpu);
}
