/*
 * The cost model. Only ratios matter, and a factor of two moves a decision only where both choices
 * are nearly as good.
 */
#include "device/cost.h"

#include <math.h>

#include "cpu/shap_plan.h"

/* A forest that outgrows a core's cache is slower by about this much, on the GPU too. */
#define CACHED_NODES 500000
#define UNCACHED_FACTOR 4

/* For each node of the model. */
#define READ_NODE 50.0
#define CPU_COMPILE_NODE 15.0
#define CPU_COMPILE_UNCACHED_NODE 4.0 /* only the top levels of large trees are laid out */
#define GPU_COMPILE_NODE 200.0

/* For any model. A CPU program has working memory for a block of rows: tens of kilobytes. */
#define CPU_COMPILE_MODEL (20 * GPF_MICROSECOND)
#define GPU_COMPILE_MODEL (200 * GPF_MICROSECOND)

/* A step is a split that the row passes, or about as much work in adding up leaves. */
static double
traversal_steps(const GpfHead *head)
{
	double leaf_steps = head->trees.leaf_kind == GPF_VECTOR_LEAVES ? head->outputs.n_sums / 2.0 : 1;
	double steps = head->trees.steps_per_row + head->trees.n_trees * leaf_steps + 1;

	return steps * (head->trees.n_nodes > CACHED_NODES ? UNCACHED_FACTOR : 1);
}

static double
contribution_steps(const GpfHead *head)
{
	return gpf_shap_steps_per_row(head) + 1;
}

/* How many steps a row takes in each kind of work, and what one step costs. */
static const struct
{
	double (*steps)(const GpfHead *head);
	double walk;
	double cpu;
	double gpu;
} costs[GPF_WORK_KINDS] = {
	[GPF_SUMS] = {traversal_steps, .walk = 15, .cpu = 0.5, .gpu = 0.0007},
	[GPF_LEAVES] = {traversal_steps, .walk = 15, .cpu = 0.5, .gpu = 0.0007},
	[GPF_CONTRIBUTIONS] = {contribution_steps, .walk = INFINITY, .cpu = 3.3, .gpu = 0.0075},
};

double
gpf_walk_cost(const GpfHead *head, GpfWork work)
{
	return costs[work].walk * costs[work].steps(head);
}

double
gpf_cpu_row_cost(const GpfHead *head, GpfWork work)
{
	return costs[work].cpu * costs[work].steps(head);
}

double
gpf_gpu_row_cost(const GpfHead *head, GpfWork work)
{
	return costs[work].gpu * costs[work].steps(head);
}

double
gpf_read_cost(const GpfHead *head)
{
	return READ_NODE * head->trees.n_nodes;
}

double
gpf_cpu_compile_cost(const GpfHead *head)
{
	double cached = fmin(head->trees.n_nodes, CACHED_NODES);

	return CPU_COMPILE_MODEL + CPU_COMPILE_NODE * cached +
		   CPU_COMPILE_UNCACHED_NODE * (head->trees.n_nodes - cached);
}

double
gpf_gpu_compile_cost(const GpfHead *head)
{
	return GPU_COMPILE_MODEL + GPU_COMPILE_NODE * head->trees.n_nodes;
}
