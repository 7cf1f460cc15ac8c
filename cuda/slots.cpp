/*
 * Finds a forest's slots, and ranks their thresholds.
 */
#include "slots.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "program.cuh"

static GpfSlotKind
kind_of(const GpfNode &split)
{
	if (split.test & GPF_CATEGORICAL)
		return split.test & GPF_ABOVE_MINUS_ONE ? GPF_SLOT_CODE_ABOVE_MINUS_ONE : GPF_SLOT_CODE;
	return split.test & GPF_ZERO_IS_MISSING ? GPF_SLOT_NONZERO_NUMBER : GPF_SLOT_NUMBER;
}

GpfSlots::GpfSlots(const GpfForest &forest, GpfRowType type)
	: type(type), forest(forest), by_column(forest.head.inputs.n_columns)
{
	for (uint32_t i = 0; i < forest.head.trees.n_nodes; i++)
	{
		const GpfNode &node = forest.nodes[i];

		gpf_cuda_check_cancel(i);
		if (!gpf_is_leaf(&node))
			by_column[gpf_node_column(&node)][kind_of(node)] = 1;
	}

	/*
	 * A packed leaf is stepped through as if it were a numeric split on slot 0 (packed_layout.h),
	 * so that slot must exist and be a number.
	 */
	number_slots(GPF_SLOT_NUMBER, GPF_SLOT_NONZERO_NUMBER);
	if (slots.empty())
		slots.push_back({0, GPF_SLOT_NUMBER, {}, 0});
	n_numbers = count();
	number_slots(GPF_SLOT_CODE, GPF_SLOT_CODE_ABOVE_MINUS_ONE);
	if (count() > n_numbers)
		count_codes();
}

void
GpfSlots::count_codes()
{
	for (uint32_t i = 0; i < forest.head.trees.n_nodes; i++)
	{
		const GpfNode &node = forest.nodes[i];

		gpf_cuda_check_cancel(i);
		if (!(node.test & GPF_CATEGORICAL))
			continue;

		const uint32_t *set = forest.category_words + node.set;
		size_t &n_codes = slots[first_slot_of(node)].n_codes;

		if (set[0] > 0)
			n_codes = std::max(n_codes, size_t(set[0] - 1) * 32 + gpf_bits(set[set[0]]));
		most_codes = std::max(most_codes, n_codes);
	}
}

/* The constructor sets by_column to 1 where a slot is needed. This numbers those of two kinds. */
void
GpfSlots::number_slots(GpfSlotKind first, GpfSlotKind second)
{
	for (uint32_t column = 0; column < by_column.size(); column++)
		for (GpfSlotKind kind : {first, second})
			if (by_column[column][kind])
			{
				by_column[column][kind] = count();
				slots.push_back({column, kind, {}, 0});
			}
}

uint32_t
GpfSlots::first_slot_of(const GpfNode &split) const
{
	return by_column[gpf_node_column(&split)][kind_of(split)];
}

uint32_t
GpfSlots::slot_of(const GpfNode &split) const
{
	return first_slot_of(split) + ranks[&split - forest.nodes] / most_thresholds;
}

uint32_t
GpfSlots::rank_of(const GpfNode &split) const
{
	return ranks[&split - forest.nodes] % most_thresholds;
}

/*
 * The split's threshold, rounded down to float32 for float32 rows. No such row can tell the two
 * apart.
 */
double
GpfSlots::threshold_of(const GpfNode &split) const
{
	if (type == GPF_FLOAT64 || std::isinf(split.threshold))
		return split.threshold;

	auto nearest = float(std::clamp<double>(split.threshold, -FLT_MAX, FLT_MAX));

	return nearest > split.threshold ? std::nextafter(nearest, -INFINITY) : nearest;
}

void
GpfSlots::rank()
{
	using Split = std::pair<double, uint32_t>;

	if (!ranks.empty())
		return;
	ranks.resize(forest.head.trees.n_nodes);

	std::vector<std::vector<Split>> splits(n_numbers);

	for (uint32_t i = 0; i < forest.head.trees.n_nodes; i++)
	{
		const GpfNode &node = forest.nodes[i];

		gpf_cuda_check_cancel(i);
		if (!gpf_is_leaf(&node) && !(node.test & GPF_CATEGORICAL))
			splits[first_slot_of(node)].emplace_back(threshold_of(node), i);
	}

	size_t comparisons = 0;
	auto is_below = [&](const Split &a, const Split &b)
	{
		gpf_cuda_check_cancel(comparisons++);
		return a.first < b.first;
	};

	for (uint32_t slot = 0; slot < n_numbers; slot++)
	{
		std::vector<double> &thresholds = slots[slot].thresholds;

		std::sort(splits[slot].begin(), splits[slot].end(), is_below);
		for (auto [threshold, node] : splits[slot])
		{
			if (thresholds.empty() || thresholds.back() < threshold)
				thresholds.push_back(threshold);
			ranks[node] = uint32_t(thresholds.size()) - 1;
		}
		highest_rank = std::max(highest_rank, uint32_t(thresholds.size()));
	}
}

void
GpfSlots::limit_thresholds(uint32_t most)
{
	std::vector<GpfSlot> whole;
	uint32_t n_code_slots = count() - n_numbers;

	whole.swap(slots);
	for (const GpfSlot &slot : whole)
	{
		auto next = slot.thresholds.begin();

		by_column[slot.column][slot.kind] = count();
		do
		{
			auto end = next + std::min<ptrdiff_t>(slot.thresholds.end() - next, most);

			slots.push_back({slot.column, slot.kind, {next, end}, slot.n_codes});
			next = end;
		} while (next != slot.thresholds.end());
	}
	n_numbers = count() - n_code_slots;
	highest_rank = std::min(highest_rank, most);
	most_thresholds = most;
}
