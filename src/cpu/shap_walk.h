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
 * carried up. One depth-first pass does both, at up to ten operations a split and point. Nothing is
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
 * The frames. A split keeps a frame while its children are walked. Most splits are in twigs:
 * subtrees so low that they are walked by unrolled recursion, with their frames in registers. The
 * splits above the twigs keep theirs on a stack. The arithmetic is the same for both.
 *
 * A `Rows` type tells the walk about the rows that go side by side:
 *
 *     Value, Side        a double and an integer for each row that one thread holds
 *     thread             which of the threads that share a frame on the stack this is
 *     TWIG_HEIGHT        the most levels of splits in a twig
 *     start(step, pass, leaf_values)
 *                        begins a pass, at a tree's first step
 *     peek()             gives the next step's shape; called before each twig and each split above
 *     next()             moves on, and gives something with that step's share, slot and shape
 *     side(step, side)   sets the side that each row takes at what next() gave: first or last
 *     known(step)        its gpf_shap_known()
 *     leaves(step)       its gpf_shap_leaves()
 *     add(slot, value)   adds to one of the task's slots
 *     frame(level)       keeps the frame of a split at this level, above the twigs
 *     sides(level)       keeps the side taken at that split; 0 for a row that turned away
 */
#ifndef GPF_CPU_SHAP_WALK_H
#define GPF_CPU_SHAP_WALK_H

#include "cpu/shap_plan.h"

#ifdef __CUDACC__
#define GPF_SHAP_INLINE __device__ __forceinline__
#define GPF_UNROLL_POINTS _Pragma("unroll")
#define GPF_KEEP_LOOP _Pragma("unroll 1")
#else
#define GPF_SHAP_INLINE inline __attribute__((always_inline))
#define GPF_UNROLL_POINTS _Pragma("GCC unroll 4")
#define GPF_KEEP_LOOP
#endif

#define GPF_SHAP_INLINE_LAMBDA __attribute__((always_inline))

/* Unrolled, so that arrays over the points stay in registers. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define GPF_EACH_POINT(i) GPF_UNROLL_POINTS for (int i = 0; i < GPF_SHAP_POINTS; i++)

/* At each point: the probability that a split's player is known, and its derivative by t. */
struct alignas(16) GpfShapKnown
{
	double probability[GPF_SHAP_POINTS];
	double derivative[GPF_SHAP_POINTS];
};

/* For a split below another on the same player. For any other, they are t and 1. */
GPF_SHAP_INLINE GpfShapKnown
gpf_shap_known(const GpfShapStep &step, const GpfShapPass &pass)
{
	GpfShapKnown known;

	GPF_EACH_POINT (i)
	{
		double inverse = 1 / (pass.points[i] + step.prior * (1 - pass.points[i]));

		known.probability[i] = pass.points[i] * inverse;
		known.derivative[i] = step.prior * inverse * inverse;
	}
	return known;
}

/* The leaves among a split's children. */
struct alignas(16) GpfShapLeaves
{
	double mean;	   /* over their covers */
	double difference; /* the last minus the first, if there are two */
};

/* leaf_values is offset to the sum that is wanted, or NULL if leaves are scalars. */
GPF_SHAP_INLINE GpfShapLeaves
gpf_shap_leaves(const GpfShapStep &step, const double *leaf_values)
{
	double first = leaf_values ? leaf_values[step.first.vector] : step.first.value;

	if (step.shape.n_leaves < 2)
		return {first, 0};

	double difference = (leaf_values ? leaf_values[step.last.vector] : step.last.value) - first;

	return {first + step.share * difference, difference};
}

/* A split whose children are being walked, for so many threads. */
template <typename Value, int THREADS>
struct GpfShapFrame
{
	Value weight[GPF_SHAP_POINTS][THREADS]; /* of the difference between the children */
	Value chance[GPF_SHAP_POINTS][THREADS]; /* of the last child */

	/* During the first child, the last one's reach. After it, its own expected leaf. */
	Value held[GPF_SHAP_POINTS][THREADS];

	uint32_t slot[THREADS];
};

/* One pass over one tree. */
template <typename Rows>
class GpfShapWalk
{
	using Value = typename Rows::Value;
	using Side = typename Rows::Side;

public:
	GPF_SHAP_INLINE
	GpfShapWalk(Rows &rows, const GpfShapPass &pass) : rows(rows)
	{
		GPF_EACH_POINT (i)
		{
			points[i] = pass.points[i];
			reach[i] = pass.weights[i] - Value{};
		}
	}

	GPF_SHAP_INLINE void run()
	{
		for (uint32_t level = 0;;)
		{
			const GpfShapShape shape = rows.peek();

			if (shape.height > Rows::TWIG_HEIGHT)
			{
				const auto &step = rows.next();
				auto &frame = rows.frame(level);

				open(step, level++, frame, rows.thread);
				if (step.shape.n_leaves == 1)
				{
					walk_leaf(step);
					turn(frame, rows.thread);
				}
				continue;
			}
			walk_twig<Rows::TWIG_HEIGHT>(level);
			for (int finished = 0; finished < shape.n_finished; finished++)
				finish(rows.frame(--level), rows.thread);
			if (level == 0)
				return;
			turn(rows.frame(level - 1), rows.thread);
		}
	}

private:
	Rows &rows;
	double points[GPF_SHAP_POINTS] = {};
	Value reach[GPF_SHAP_POINTS] = {};	  /* of the next split, times each point's weight */
	Value expected[GPF_SHAP_POINTS] = {}; /* of the split that was last finished */

	template <int height>
	GPF_SHAP_INLINE void walk_twig(uint32_t level)
	{
		const auto &step = rows.next();

		if constexpr (height > 1)
			if (step.shape.n_leaves < 2)
			{
				GpfShapFrame<Value, 1> frame;

				open(step, level, frame, 0);
				walk_children<height - 1>(step, level + 1, frame);
				return finish(frame, 0);
			}
		walk_leaves(step);
	}

	/* Only the lowest level is written out for each child, since more code runs slower on a GPU. */
	template <int height, typename Step>
	GPF_SHAP_INLINE void walk_children(const Step &step, uint32_t level,
									   GpfShapFrame<Value, 1> &frame)
	{
		bool is_last = step.shape.n_leaves == 1;

		if constexpr (height == 1)
		{
			if (is_last)
				walk_leaf(step);
			else
				walk_twig<height>(level);
			turn(frame, 0);
			return walk_twig<height>(level);
		}
		if (is_last)
		{
			walk_leaf(step);
			turn(frame, 0);
		}
		GPF_KEEP_LOOP for (;; is_last = true)
		{
			walk_twig<height>(level);
			if (is_last)
				return;
			turn(frame, 0);
		}
	}

	/*
	 * Calls use(side, pull, known, scaled), where `known` is the probability at each point, and
	 * `scaled` is the reach times its derivative.
	 */
	template <typename Step, typename Use>
	GPF_SHAP_INLINE void weigh(const Step &step, Use use)
	{
		Side side;

		rows.side(step, side);

		Value pull = (side == GPF_SHAP_LAST ? Value{} + 1.0 : Value{}) - step.share;

		if (step.shape.prior_side == 0)
			return use(side, pull, points, reach);

		auto follows = rows.sides(step.shape.prior_level) == +step.shape.prior_side;
		const GpfShapKnown known = rows.known(step);
		Value scaled[GPF_SHAP_POINTS];

		GPF_EACH_POINT (i)
			scaled[i] = reach[i] * known.derivative[i];
		use(follows ? side : Side{}, follows ? pull : Value{}, known.probability, scaled);
	}

	/* Finishes a split between two leaves. */
	template <typename Step>
	GPF_SHAP_INLINE void walk_leaves(const Step &step)
	{
		const GpfShapLeaves leaves = rows.leaves(step);
		Value part;

		weigh(step,
			  [&](const Side &, const Value &pull, const double *known, const Value *scaled)
				  GPF_SHAP_INLINE_LAMBDA
			  {
				  Value shift = pull * leaves.difference;

				  part = (scaled[0] + scaled[1] + (scaled[2] + scaled[3])) * shift;
				  GPF_EACH_POINT (i)
					  expected[i] = leaves.mean + known[i] * shift;
			  });
		rows.add(step.slot, part);
	}

	/* Finishes the first child of a split, which is its only leaf. */
	template <typename Step>
	GPF_SHAP_INLINE void walk_leaf(const Step &step)
	{
		Value leaf = rows.leaves(step).mean - Value{};

		GPF_EACH_POINT (i)
			expected[i] = leaf;
	}

	/* Fills in a split's frame, and goes on to its first child. */
	template <typename Step, typename Frame>
	GPF_SHAP_INLINE void open(const Step &step, uint32_t level, Frame &frame, uint32_t thread)
	{
		Value chance[GPF_SHAP_POINTS];

		frame.slot[thread] = step.slot;
		weigh(step,
			  [&](const Side &side, const Value &pull, const double *known, const Value *scaled)
				  GPF_SHAP_INLINE_LAMBDA
			  {
				  rows.sides(level) = side;
				  GPF_EACH_POINT (i)
				  {
					  chance[i] = step.share + known[i] * pull;
					  frame.weight[i][thread] = scaled[i] * pull;
				  }
			  });
		GPF_EACH_POINT (i)
		{
			Value last = reach[i] * chance[i];

			frame.chance[i][thread] = chance[i];
			frame.held[i][thread] = last;
			reach[i] -= last;
		}
	}

	/* Goes from a split's first child, which is finished, to its last. */
	template <typename Frame>
	GPF_SHAP_INLINE void turn(Frame &frame, uint32_t thread)
	{
		GPF_EACH_POINT (i)
			reach[i] = frame.held[i][thread];
		GPF_EACH_POINT (i)
			frame.held[i][thread] = expected[i];
	}

	/* Turns the expected leaf of a split's last child into the split's own. */
	template <typename Frame>
	GPF_SHAP_INLINE void finish(const Frame &frame, uint32_t thread)
	{
		Value parts[GPF_SHAP_POINTS];

		GPF_EACH_POINT (i)
		{
			Value first = frame.held[i][thread];
			Value difference = expected[i] - first;

			parts[i] = frame.weight[i][thread] * difference;
			expected[i] = first + frame.chance[i][thread] * difference;
		}
		rows.add(frame.slot[thread], parts[0] + parts[1] + (parts[2] + parts[3]));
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

		for (uint32_t j = 0; j < tree.n_passes; j++)
		{
			const GpfShapPass &pass = plan.passes[tree.first_pass + j];

			rows.start(plan.steps + tree.first_step, pass, leaf_values);
			GpfShapWalk<Rows>(rows, pass).run();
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
