/*
 * Contributions on the CPU: the walk of shap_walk.h, with a row in each lane of a vector.
 */
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cpu/shap.h"
#include "cpu/shap_walk.h"

/* Every processor has vectors of two. Scratch is sized and aligned for the wider ones. */
using Narrow = double __attribute__((vector_size(2 * sizeof(double))));
using Wide = double __attribute__((vector_size(4 * sizeof(double))));

struct GpfCpuShap
{
	const GpfForest *forest;
	GpfShapPlan plan;
	GpfCpuEngine engine;
	size_t scratch_bytes;
	void *scratch; /* a vector for each column, slot and level, then the frames */
};

namespace
{

template <typename Vector>
struct VectorRows
{
	using Value = Vector;
	using Side = decltype(Vector{} < 0);
	using Frame = GpfShapFrame<Value, 1>;

	static constexpr size_t LANES = sizeof(Vector) / sizeof(double);
	static constexpr int thread = 0;
	static constexpr int TWIG_HEIGHT = 2;

	const GpfForest *forest;
	const Value *columns;
	Value *slots;
	Side *level_sides;
	Frame *frames;

	const GpfShapStep *next_step = nullptr;
	const GpfShapPass *pass = nullptr;
	const double *leaf_values = nullptr;

	GPF_SHAP_INLINE void start(const GpfShapStep *step, const GpfShapPass &new_pass,
							   const double *new_leaf_values)
	{
		next_step = step;
		pass = &new_pass;
		leaf_values = new_leaf_values;
	}

	GPF_SHAP_INLINE GpfShapShape peek() const
	{
		return next_step->shape;
	}

	GPF_SHAP_INLINE const GpfShapStep &next()
	{
		return *next_step++;
	}

	GPF_SHAP_INLINE void side(const GpfShapStep &step, Side &side) const
	{
		const GpfNode *node = &step.node;
		const Value &x = columns[gpf_node_column(node)];
		Side left = {};

		if (node->test & (GPF_CATEGORICAL | GPF_ZERO_IS_MISSING))
		{
			const double *each = reinterpret_cast<const double *>(&x);
			int64_t masks[LANES];

			for (size_t lane = 0; lane < LANES; lane++)
				masks[lane] = gpf_goes_left(forest, node, each[lane]) ? -1 : 0;
			memcpy(&left, masks, sizeof(left));
		}
		else
		{
			int64_t missing_left = (node->test & GPF_MISSING_LEFT) ? -1 : 0;

			left = (x <= node->threshold) | (~(x > node->threshold) & missing_left);
		}

		Side to_first = left ^ -int64_t{step.last_is_left};

		static_assert((-1 | GPF_SHAP_LAST) == GPF_SHAP_FIRST);
		side = to_first | GPF_SHAP_LAST;
	}

	GPF_SHAP_INLINE GpfShapKnown known(const GpfShapStep &step) const
	{
		return gpf_shap_known(step, *pass);
	}

	GPF_SHAP_INLINE GpfShapLeaves leaves(const GpfShapStep &step) const
	{
		return gpf_shap_leaves(step, leaf_values);
	}

	GPF_SHAP_INLINE void add(uint32_t slot, const Value &value) const
	{
		slots[slot] += value;
	}

	GPF_SHAP_INLINE Frame &frame(uint32_t level) const
	{
		return frames[level];
	}

	GPF_SHAP_INLINE Side &sides(uint32_t level) const
	{
		return level_sides[level];
	}
};

/* In whole vectors, as aligned_alloc() requires. */
constexpr size_t FRAME_BYTES = (sizeof(VectorRows<Wide>::Frame) / sizeof(Wide) + 1) * sizeof(Wide);

/* Lanes past the last row repeat it. */
template <typename Column>
void
transpose(const GpfRows *rows, size_t n_columns, size_t first, size_t lanes, double *columns)
{
	for (size_t lane = 0; lane < lanes; lane++)
	{
		size_t row = std::min<size_t>(first + lane, rows->count - 1);
		const Column *values = static_cast<const Column *>(rows->values) + row * n_columns;

		for (size_t column = 0; column < n_columns; column++)
			columns[column * lanes + lane] = values[column];
	}
}

template <typename Value>
GPF_SHAP_INLINE bool
explain(const GpfCpuShap *shap, const GpfRows *rows, double *contributions, bool may_stop)
{
	using Rows = VectorRows<Value>;
	constexpr size_t LANES = Rows::LANES;

	const GpfShapPlan &plan = shap->plan;
	size_t n_columns = shap->forest->head.inputs.n_columns;
	auto *columns = static_cast<double *>(shap->scratch);
	double *slots = columns + n_columns * LANES;
	auto *sides = reinterpret_cast<typename Rows::Side *>(slots + plan.n_slots * LANES);
	auto *frames = reinterpret_cast<typename Rows::Frame *>(sides + plan.n_levels);

	for (size_t first = 0; first < rows->count; first += LANES)
	{
		if (rows->type == GPF_FLOAT32)
			transpose<float>(rows, n_columns, first, LANES, columns);
		else
			transpose<double>(rows, n_columns, first, LANES, columns);
		std::fill_n(slots, plan.n_slots * LANES, 0.0);
		for (const GpfShapTask *task = plan.tasks; task < plan.tasks + plan.n_tasks; task++)
		{
			Rows lanes = {shap->forest, reinterpret_cast<Value *>(columns),
						  reinterpret_cast<Value *>(slots) + task->first_slot, sides, frames};

			if (may_stop && gpf_cancelled())
				return false;
			gpf_shap_run_task(plan, *task, lanes);
		}
		for (size_t lane = 0; lane < LANES && first + lane < rows->count; lane++)
			for (uint32_t cell = 0; cell < plan.n_cells; cell++)
				*contributions++ = gpf_shap_result(plan, cell, slots + lane, LANES);
	}
	return true;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) bool
explain_avx2(const GpfCpuShap *shap, const GpfRows *rows, double *contributions, bool may_stop)
{
	return explain<Wide>(shap, rows, contributions, may_stop);
}
#endif

bool
run_engine(const GpfCpuShap *shap, const GpfRows *rows, double *contributions, bool may_stop)
{
#ifdef __x86_64__
	if (shap->engine >= GPF_CPU_AVX2)
		return explain_avx2(shap, rows, contributions, may_stop);
#endif
	return explain<Narrow>(shap, rows, contributions, may_stop);
}

} // namespace

GpfCpuShap *
gpf_cpu_shap_compile(const GpfForest *forest, GpfCpuEngine engine, GpfError *error)
{
	GpfShapPlan plan;

	if (!gpf_shap_plan(forest, &plan, error))
		return nullptr;

	size_t n_vectors = size_t{forest->head.inputs.n_columns} + plan.n_slots + plan.n_levels;
	size_t bytes = n_vectors * sizeof(Wide) + FRAME_BYTES * plan.n_levels;
	auto *shap = static_cast<GpfCpuShap *>(malloc(sizeof(GpfCpuShap)));
	void *scratch = aligned_alloc(sizeof(Wide), bytes);

	if (!shap || !scratch)
	{
		free(shap);
		free(scratch);
		gpf_shap_plan_free(&plan);
		gpf_set_no_memory(error);
		return nullptr;
	}
	*shap = {forest, plan, engine, bytes, scratch};
	return shap;
}

void
gpf_cpu_shap_run(GpfCpuShap *shap, const GpfRows *rows, double *contributions)
{
	run_engine(shap, rows, contributions, false);
}

bool
gpf_cpu_shap_try(GpfCpuShap *shap, const GpfRows *rows, double *contributions)
{
	return run_engine(shap, rows, contributions, true);
}

size_t
gpf_cpu_shap_bytes(const GpfCpuShap *shap)
{
	return sizeof(GpfCpuShap) + shap->plan.arena.bytes + shap->scratch_bytes;
}

void
gpf_cpu_shap_free(GpfCpuShap *shap)
{
	if (!shap)
		return;
	gpf_shap_plan_free(&shap->plan);
	free(shap->scratch);
	free(shap);
}
