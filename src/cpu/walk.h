/*
 * The walk, over the Forest's own nodes. One walk is slow: each step waits for a load, and then for
 * a branch that cannot be predicted. So hundreds go forward together, one step each in turn, with a
 * walk in each lane of a vector, and no branch depends on a comparison.
 *
 * Lanes are loaded one by one, since gather instructions are slow on many processors.
 */
#ifndef GPF_CPU_WALK_H
#define GPF_CPU_WALK_H

#include <math.h>
#include <string.h>

#include "cpu/kernels.h"
#include "cpu/vector.h"

_Static_assert(GPF_MISSING_LEFT == 1, "a step takes it for the lowest bit of a test");

#define MOST_WALKS GPF_CPU_BLOCK_ROWS

/* How many walks ahead a node is prefetched. */
#define LOOK_AHEAD 32

/* Dropping the walks that have ended costs more than a step, so it is done only this often. */
#define STEPS_BETWEEN_DROPS 3

_Static_assert(sizeof(GpfNode) == 16 && offsetof(GpfNode, left) == 8, "nodes are loaded whole");

typedef float HalfFloats __attribute__((vector_size(VECTOR_BYTES / 2)));

/* A node in each lane. */
typedef struct NodeLanes
{
	Doubles threshold;
	Bits links; /* `left` in the low half, and `test` in the high half */
} NodeLanes;

/* No operator does these well, so the file that includes this one defines them. */
INLINE NodeLanes load_nodes(const GpfNode *const nodes[LANES]);
INLINE Doubles widen(HalfFloats floats);
INLINE bool any_bit(Bits lanes, uint64_t bits); /* whether any lane has any of the bits */

/* Walks that go forward together: of many rows down one tree, or of one row down many. */
typedef struct Walks
{
	const char *rows[MOST_WALKS];
	GpfPlace roots[MOST_WALKS];
	const GpfForest *forest;
	GpfPlace *at;
	size_t count;
	uint32_t level; /* where they start */
	uint32_t depth; /* where the last may end */
} Walks;

/* For the splits that comparing x with the threshold does not settle. */
INLINE Bits
mend_unusual_lanes(const GpfForest *forest, Bits at, Doubles x, Bits right)
{
	UNROLL
	for (size_t i = 0; i < LANES; i++)
	{
		const GpfNode *node = gpf_node_at(at[i]);

		if ((node->test & GPF_CATEGORICAL) ||
			((node->test & GPF_ZERO_IS_MISSING) && fabs(x[i]) <= GPF_ZERO_LIMIT))
			right[i] = !gpf_goes_left(forest, node, x[i]);
	}
	return right;
}

/*
 * Where some walks are after one more step. One at a leaf makes a harmless test of column 0, and
 * stays where it is.
 */
INLINE Bits
step(const Walks *walks, const GpfPlace *places, const size_t which[LANES], Bits at, Bits roots,
	 GpfRowType type)
{
#define NODE(i) gpf_node_at(places[which[i]])
#define FLOAT(i) ((const float *) walks->rows[which[i]])[gpf_node_column(nodes[i])]
#define DOUBLE(i) ((const double *) walks->rows[which[i]])[gpf_node_column(nodes[i])]
	const GpfNode *nodes[LANES] = {EACH_LANE(NODE)};
	Doubles x =
		type == GPF_FLOAT32 ? widen((HalfFloats){EACH_LANE(FLOAT)}) : (Doubles){EACH_LANE(DOUBLE)};
	NodeLanes node = load_nodes(nodes);
	Bits left = node.links & UINT32_MAX;
	Bits test = node.links >> 32;

	/* Only the lowest bit matters here. */
	Bits is_nan = ~(Bits) (x <= (double) INFINITY);
	Bits missing_left = is_nan & test;
	Bits right = ~((Bits) (x <= node.threshold) | missing_left) & 1;

	if (__builtin_expect(any_bit(test, GPF_CATEGORICAL | GPF_ZERO_IS_MISSING), 0))
		right = mend_unusual_lanes(walks->forest, at, x, right);

	Bits is_leaf = -((left - 1) >> 63);

	return (at & is_leaf) | ((roots + (left + right) * sizeof(GpfNode)) & ~is_leaf);
}

/* Steps the first `count` walks, which fill whole vectors. */
INLINE void
step_first(const Walks *walks, size_t count, GpfRowType type)
{
	GpfPlace *places = walks->at;

	for (size_t first = 0; first < count; first += LANES)
	{
#define NEXT_WALK(i) (first + (i))
		size_t which[LANES] = {EACH_LANE(NEXT_WALK)};
		const GpfPlace *ahead =
			places + (first + LOOK_AHEAD < count ? first + LOOK_AHEAD : first % LOOK_AHEAD);
		Bits roots;
		Bits at;

		UNROLL
		for (size_t i = 0; i < LANES; i++)
			__builtin_prefetch(gpf_node_at(ahead[i]));
		memcpy(&roots, &walks->roots[first], sizeof(roots));
		memcpy(&at, &places[first], sizeof(at));
		at = step(walks, places, which, at, roots, type);
		memcpy(&places[first], &at, sizeof(at));
	}
}

/* Steps the walks on a list, whose last is repeated to fill a vector. */
INLINE void
step_listed(const Walks *walks, const uint16_t *list, size_t count, GpfRowType type)
{
	GpfPlace *places = walks->at;

	for (size_t first = 0; first < count; first += LANES)
	{
#define LISTED_WALK(i) list[first + (i)]
#define PLACE(i) places[which[i]]
#define ROOT(i) walks->roots[which[i]]
		size_t which[LANES] = {EACH_LANE(LISTED_WALK)};
		Bits at =
			step(walks, places, which, (Bits){EACH_LANE(PLACE)}, (Bits){EACH_LANE(ROOT)}, type);

		UNROLL
		for (size_t i = 0; i < LANES; i++)
		{
			places[which[i]] = at[i];
			__builtin_prefetch(gpf_node_at(at[i]));
		}
	}
}

/* Keeps on the list the walks that have not reached a leaf, and returns how many there are. */
static size_t
drop_ended(const GpfPlace *at, uint16_t *list, size_t count)
{
	bool walking[MOST_WALKS];
	size_t kept = 0;

	/* In one loop, each store's address would wait for the node before, and hold up the loads. */
	for (size_t i = 0; i < count; i++)
		walking[i] = !gpf_is_leaf(gpf_node_at(at[list[i]]));
	for (size_t i = 0; i < count; i++)
	{
		list[kept] = list[i];
		kept += walking[i];
	}
	for (size_t i = kept; i % LANES != 0; i++)
		list[i] = list[i - 1];
	return kept;
}

/* Takes the walks from `first` on to their leaves. */
INLINE void
finish(const Walks *walks, size_t first, GpfRowType type)
{
	uint16_t list[MOST_WALKS];
	size_t count = walks->count - first;

	for (size_t i = 0; i < count; i++)
		list[i] = first + i;
	while ((count = drop_ended(walks->at, list, count)) > 0)
		for (int s = 0; s < STEPS_BETWEEN_DROPS; s++)
			step_listed(walks, list, count, type);
}

/*
 * All the walks go as far as the usual leaf. In a lopsided tree, those that have further to go are
 * then picked out, so that the rest do not pay for its depth.
 */
INLINE void
walk_type(const Walks *walks, GpfRowType type)
{
	const GpfHead *head = &walks->forest->head;
	double usual = head->trees.steps_per_row / head->trees.n_trees + 1;
	uint32_t together = usual + STEPS_BETWEEN_DROPS < walks->depth ? usual : walks->depth;
	size_t in_vectors = walks->count - walks->count % LANES;

	for (uint32_t level = walks->level; level < together; level++)
		step_first(walks, in_vectors, type);
	finish(walks, together == walks->depth ? in_vectors : 0, type);
}

static TARGET void
walk(const Walks *walks, GpfRowType type)
{
	if (type == GPF_FLOAT32)
		walk_type(walks, GPF_FLOAT32);
	else
		walk_type(walks, GPF_FLOAT64);
}

static TARGET void
walk_block(const GpfForest *forest, const GpfTree *tree, const GpfRows *block, uint32_t level,
		   GpfPlace *at)
{
	const char *rows = block->values;
	size_t row_bytes = gpf_row_bytes(&forest->head.inputs, block->type);
	GpfPlace root = gpf_place_of(&forest->nodes[tree->root]);
	Walks walks;

	walks.forest = forest;
	walks.at = at;
	walks.count = block->count;
	walks.level = level;
	walks.depth = tree->depth;
	UNROLL
	for (size_t i = 0; i < walks.count; i++)
	{
		walks.rows[i] = rows + i * row_bytes;
		walks.roots[i] = root;
	}
	walk(&walks, block->type);
}

static TARGET void
walk_row(const GpfForest *forest, const GpfRows *row, GpfPlace *leaves)
{
	uint32_t n_trees = forest->head.trees.n_trees;
	Walks walks;

	walks.forest = forest;
	walks.level = 0;
	for (uint32_t first = 0; first < n_trees; first += MOST_WALKS)
	{
		const GpfTree *trees = &forest->trees[first];

		walks.at = leaves + first;
		walks.count = n_trees - first < MOST_WALKS ? n_trees - first : MOST_WALKS;
		walks.depth = 0;
		for (size_t i = 0; i < walks.count; i++)
		{
			walks.rows[i] = row->values;
			walks.at[i] = walks.roots[i] = gpf_place_of(&forest->nodes[trees[i].root]);
			walks.depth = trees[i].depth > walks.depth ? trees[i].depth : walks.depth;
		}
		walk(&walks, row->type);
	}
}

#endif
