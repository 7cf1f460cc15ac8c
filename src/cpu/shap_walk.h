/*
 * Exact path-dependent TreeSHAP: the walk that the CPU and the GPU share. This header is C++.
 *
 * The game. The players are the features. Given a set of known players, a row follows a split on a
 * known player, and goes both ways at any other, in proportion to the children's covers (half each
 * if neither has any). The set's value is the expected leaf, and a player's contribution is its
 * Shapley value. Columns derived from the same features are one player, whose value those features
 * share equally.
 *
 * The integral. Let each player be known independently with probability t, and let E be the
 * expected leaf. A player's Shapley value is the integral, over t from 0 to 1, of the derivative of
 * E by that player's own probability (Owen, 1972). That is a polynomial in t, of a lower degree
 * than there are players on a path, so a few Gauss-Legendre points integrate it exactly. This is
 * the idea of Quadrature-TreeSHAP (arXiv 2605.04497).
 *
 * The derivative. At a given t, the tree is one whose splits are all left to chance. Take a split
 * that sends `share` of its cover to one child. If the row itself would have turned away at an
 * earlier split on the same player, that player must be unknown, and the chance of the child is
 * just `share`. Otherwise, with `prior` the product of the shares taken at those earlier splits,
 * Bayes' rule gives the probability that the player is known:
 *
 *     known  = t / (t + prior (1 - t))
 *     chance = share + known * pull,    pull = (1 if the row goes to that child, else 0) - share
 *
 * A player's probability enters E only through the chances of its own splits. So by the chain rule
 * each split adds this to the derivative for its player:
 *
 *     reach * pull * d known / dt * (the child's expected leaf - its sibling's)
 *
 * `reach`, the product of the chances above, is carried down the tree, and expected leaves are
 * carried up. One depth-first pass does both, at ten operations a split and point. Nothing is
 * divided by a cover, so empty nodes need no care, and only differences between leaves matter, so
 * large leaves lose no precision. A pass takes GPF_SHAP_POINTS points, which is exact for eight
 * players on a path; trees with more get more passes.
 *
 * The order. Every row visits every split in the same order, so rows go side by side, in the lanes
 * of a vector or the threads of a warp, and never diverge or mix. Trees are grouped into tasks. A
 * task adds into slots of its own, and the results are summed from the slots in a fixed order. All
 * of it is float64 without fused operations, so a row gets the same bits in any batch, on any
 * device.
 *
 * A `Rows` type tells the walk about the rows that go side by side:
 *
 *     Value, Side        a double and an integer for each row that one thread holds
 *     THREADS, thread    how many threads share a frame, and which of them this is
 *     fetch(step, side)  returns the step or a copy, and sets the side that each row takes at it
 *     add(slot, value)   adds to one of the task's slots
 *     push(level)        gives room for the frame of a split at this level, the deepest so far
 *     top(level)         gives that frame again, once all those deeper are finished
 *     sides(level)       keeps the side taken at that split; 0 for a row that turned away
 */
#ifndef GPF_CPU_SHAP_WALK_H
#define GPF_CPU_SHAP_WALK_H

#include "cpu/shap_plan.h"

#ifdef __CUDACC__
#define GPF_SHAP_INLINE __device__ __forceinline__
#define GPF_UNROLL_POINTS _Pragma("unroll")
#else
#define GPF_SHAP_INLINE inline __attribute__((always_inline))
#define GPF_UNROLL_POINTS _Pragma("GCC unroll 4")
#endif

/* Unrolled, so that arrays over the points stay in registers. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define GPF_EACH_POINT(i) GPF_UNROLL_POINTS for (int i = 0; i < GPF_SHAP_POINTS; i++)

/* A split whose children are being walked. */
template <typename Rows>
struct GpfShapFrame
{
	using Value = typename Rows::Value;

	Value weight[GPF_SHAP_POINTS][Rows::THREADS]; /* of the difference between the children */
	Value chance[GPF_SHAP_POINTS][Rows::THREADS]; /* of the last child */

	/* During the first child, the last one's reach. After it, its own expected leaf. */
	Value held[GPF_SHAP_POINTS][Rows::THREADS];

	uint32_t slot[Rows::THREADS];
};

/* One pass over one tree. */
template <typename Rows>
class GpfShapWalk
{
	using Value = typename Rows::Value;
	using Side = typename Rows::Side;
	using Frame = GpfShapFrame<Rows>;

public:
	/* leaf_values is offset to the sum that is wanted, or NULL if leaves are scalars. */
	GPF_SHAP_INLINE
	GpfShapWalk(Rows &rows, const GpfShapPass &pass, const double *leaf_values)
		: rows(rows), pass(pass), leaf_values(leaf_values)
	{
		GPF_EACH_POINT (i)
			reach[i] = Value{} + 1.0;
	}

	GPF_SHAP_INLINE void visit(const GpfShapStep *next)
	{
		Side side;
		const GpfShapStep &step = rows.fetch(next, side);

		if (step.prior_side != 0)
			side = rows.sides(step.prior_level) == +step.prior_side ? side : Side{};
		weigh(step, side);
		if (step.n_leaves == 2)
			ascend(step);
		else
			descend(step, side);
	}

private:
	Rows &rows;
	const GpfShapPass pass;
	const double *leaf_values;

	/* Of the current split. */
	uint32_t level = 0;
	Value reach[GPF_SHAP_POINTS] = {};
	Value weight[GPF_SHAP_POINTS] = {};
	Value chance[GPF_SHAP_POINTS] = {};

	GPF_SHAP_INLINE double leaf(GpfShapLeaf leaf) const
	{
		return leaf_values ? leaf_values[leaf.vector] : leaf.value;
	}

	GPF_SHAP_INLINE void weigh(const GpfShapStep &step, const Side &side)
	{
		Value pull = (side == step.last_side ? Value{} + 1.0 : Value{}) - step.share;
		GpfShapPass known = pass; /* with each weight times the derivative */

		if (step.prior_side != 0)
		{
			pull = side == 0 ? Value{} : pull;
			GPF_EACH_POINT (i)
			{
				double inverse = 1 / (pass.points[i] + step.prior * (1 - pass.points[i]));

				known.points[i] *= inverse;
				known.weights[i] *= step.prior * inverse * inverse;
			}
		}
		GPF_EACH_POINT (i)
		{
			chance[i] = step.share + known.points[i] * pull;
			weight[i] = reach[i] * (known.weights[i] * pull);
		}
	}

	/* Goes on to the first child that is a split. */
	GPF_SHAP_INLINE void descend(const GpfShapStep &step, const Side &side)
	{
		Frame &frame = rows.push(level);

		rows.sides(level++) = side;
		frame.slot[rows.thread] = step.slot;
		GPF_EACH_POINT (i)
		{
			frame.weight[i][rows.thread] = weight[i];
			frame.chance[i][rows.thread] = chance[i];
		}
		if (step.n_leaves == 1)
		{
			Value first = leaf(step.first) - Value{};

			GPF_EACH_POINT (i)
			{
				frame.held[i][rows.thread] = first;
				reach[i] *= chance[i];
			}
			return;
		}
		GPF_EACH_POINT (i)
		{
			Value last = reach[i] * chance[i];

			frame.held[i][rows.thread] = last;
			reach[i] -= last;
		}
	}

	/* From a split between two leaves, goes up to the nearest last child not yet walked. */
	GPF_SHAP_INLINE void ascend(const GpfShapStep &step)
	{
		double first = leaf(step.first);
		double difference = leaf(step.last) - first;
		Value expected[GPF_SHAP_POINTS];

		GPF_EACH_POINT (i)
			expected[i] = first + chance[i] * difference;
		rows.add(step.slot, (weight[0] + weight[1] + (weight[2] + weight[3])) * difference);

		for (int finished = 0; finished < step.n_finished; finished++)
			finish(rows.top(--level), expected);
		if (level == 0)
			return;

		Frame &parent = rows.top(level - 1);

		GPF_EACH_POINT (i)
		{
			reach[i] = parent.held[i][rows.thread];
			parent.held[i][rows.thread] = expected[i];
		}
	}

	/* Turns the expected leaf of a split's last child into the split's own. */
	GPF_SHAP_INLINE void finish(const Frame &frame, Value *expected)
	{
		Value parts[GPF_SHAP_POINTS];

		GPF_EACH_POINT (i)
		{
			Value first = frame.held[i][rows.thread];
			Value difference = expected[i] - first;

			parts[i] = frame.weight[i][rows.thread] * difference;
			expected[i] = first + frame.chance[i][rows.thread] * difference;
		}
		rows.add(frame.slot[rows.thread], parts[0] + parts[1] + (parts[2] + parts[3]));
	}

	static_assert(GPF_SHAP_POINTS == 4, "sums over the points are written out");
};

/* Adds to the task's slots, which must start at zero. */
template <typename Rows>
GPF_SHAP_INLINE void
gpf_shap_run_task(const GpfShapPlan &plan, const GpfShapTask &task, Rows &rows)
{
	const double *leaf_values = plan.leaf_values ? plan.leaf_values + task.sum : nullptr;

	for (uint32_t i = 0; i < task.n_trees; i++)
	{
		const GpfShapTree tree = plan.trees[task.first_tree + i];
		const GpfShapStep *steps = plan.steps + tree.first_step;

		for (uint32_t pass = 0; pass < tree.n_passes; pass++)
		{
			GpfShapWalk<Rows> walk(rows, plan.passes[tree.first_pass + pass], leaf_values);

			for (const GpfShapStep *step = steps; step < steps + tree.n_steps; step++)
				walk.visit(step);
		}
	}
}

/* One of a row's results, from its slots, which are `stride` apart. */
GPF_SHAP_INLINE double
gpf_shap_result(const GpfShapPlan &plan, uint32_t index, const double *slots, size_t stride)
{
	const GpfShapCell cell = plan.cells[index];
	const GpfShapTerm *terms = plan.terms + cell.first_term;
	double result = cell.constant;

	for (uint32_t i = 0; i < cell.n_terms; i++)
		result += terms[i].factor * slots[terms[i].slot * stride];
	return result;
}

#endif
