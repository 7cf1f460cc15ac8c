/*
 * The cost model. Only ratios matter, and a factor of two moves a decision only where both choices
 * are nearly as good.
 */
#include "postgres.h"

#include "cpu/shap_plan.h"
#include "device/cost.h"

/* For each split that a row passes. */
#define WALK_STEP 15.0
#define CPU_STEP 0.5
#define GPU_STEP 0.0007

/* A forest that outgrows a core's cache is slower by about this much, on the GPU too. */
#define CACHED_NODES 500000
#define UNCACHED_FACTOR 4

/* For each of gpf_shap_steps_per_row(). */
#define CPU_CONTRIBUTION_STEP 3.3
#define GPU_CONTRIBUTION_STEP 0.015

/* For each node of the model. */
#define READ_NODE 50.0
#define CPU_COMPILE_NODE 15.0
#define CPU_COMPILE_UNCACHED_NODE 4.0 /* large trees are hardly laid out */
#define GPU_COMPILE_NODE 100.0

/* For any model: a program has working memory for a block of rows, some tens of kilobytes. */
#define CPU_COMPILE_MODEL (20 * GPF_MICROSECOND)

/* The additions that vector leaves make, in steps. */
static double
steps(const GpfHead *head)
{
	double leaf_steps = head->trees.leaf_kind == GPF_VECTOR_LEAVES ? head->outputs.n_sums / 2.0 : 1;

	return head->trees.steps_per_row + head->trees.n_trees * leaf_steps + 1;
}

static double
engine_steps(const GpfHead *head)
{
	return steps(head) * (head->trees.n_nodes > CACHED_NODES ? UNCACHED_FACTOR : 1);
}

double
gpf_walk_cost(const GpfHead *head)
{
	return WALK_STEP * engine_steps(head);
}

double
gpf_cpu_row_cost(const GpfHead *head, GpfWork work)
{
	if (work == GPF_CONTRIBUTIONS)
		return CPU_CONTRIBUTION_STEP * (gpf_shap_steps_per_row(head) + 1);
	return CPU_STEP * engine_steps(head);
}

double
gpf_gpu_row_cost(const GpfHead *head, GpfWork work)
{
	if (work == GPF_CONTRIBUTIONS)
		return GPU_CONTRIBUTION_STEP * (gpf_shap_steps_per_row(head) + 1);
	return GPU_STEP * engine_steps(head);
}

double
gpf_read_cost(const GpfHead *head)
{
	return READ_NODE * head->trees.n_nodes;
}

double
gpf_cpu_compile_cost(const GpfHead *head)
{
	double cached = Min(head->trees.n_nodes, CACHED_NODES);

	return CPU_COMPILE_MODEL + CPU_COMPILE_NODE * cached +
		   CPU_COMPILE_UNCACHED_NODE * (head->trees.n_nodes - cached);
}

double
gpf_gpu_compile_cost(const GpfHead *head)
{
	return GPU_COMPILE_NODE * head->trees.n_nodes + 200 * GPF_MICROSECOND;
}
