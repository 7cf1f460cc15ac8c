/*
 * Walks down a plan and decides where batch nodes go.
 *
 * A call in a node's target list or quals is evaluated on the rows that the node produces, so the
 * batch node goes above it and takes those expressions over (output_calls.c). A call among an
 * aggregate's arguments is evaluated on the node's input, so the batch node goes below it
 * (input_calls.c).
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/plan/plan.h"

/*
 * Estimates can be far too low, so a statement may have some batch nodes that expect fewer than
 * GPF_ROWS_TO_REPAY_SETUP rows, up to a total that takes under a millisecond to set up. The unit is
 * what one column adds to a node's setup. A thousand small partitions do not each get a node.
 */
#define NODE_SETUP 40
#define CALL_SETUP 10
#define MOST_UNREPAID_SETUP 500

/* A call among another's arguments, or in a later qual, needs a batch node of its own. */
#define MOST_STACKED_NODES 4

static bool
repays_setup(const GpfRewrite *rewrite, GpfConsumer consumer, double rows)
{
	/*
	 * The planner can only guess how soon a qual on a score will satisfy a Limit. So a statement's
	 * first node is judged by all its rows, and not by the fraction that is expected to be read.
	 */
	if (rewrite->batch_nodes == NIL && consumer.limit_id == GPF_NO_LIMIT &&
		consumer.extent == GPF_MAY_STOP)
		return rows >= GPF_ROWS_TO_REPAY_SETUP;
	return rows * consumer.fraction >= GPF_ROWS_TO_REPAY_SETUP;
}

bool
gpf_is_worth_trying(const GpfRewrite *rewrite, GpfConsumer consumer, double rows)
{
	return !consumer.restores_marks &&
		   (repays_setup(rewrite, consumer, rows) || rewrite->setup_spent < MOST_UNREPAID_SETUP);
}

static int
setup_cost(const GpfNodeBuilder *builder)
{
	Oid type = exprType(list_nth(linitial_node(FuncExpr, builder->calls)->args, GPF_FEATURES_ARG));
	int cost = NODE_SETUP + list_length(builder->child->targetlist) +
			   CALL_SETUP * list_length(builder->calls);

	/* A whole row has yet to be expanded into columns. */
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
		cost += lookup_type_cache(type, TYPECACHE_TUPDESC)->tupDesc->natts;
	return cost;
}

/* Of the arguments that the batch node evaluates itself. */
static GpfEffects
argument_effects(const GpfNodeBuilder *builder)
{
	GpfEffects effects = 0;
	ListCell *cell;

	foreach (cell, builder->calls)
		effects |=
			gpf_expression_effects(builder->rewrite, (Node *) lfirst_node(FuncExpr, cell)->args);
	return effects;
}

static bool
can_read_ahead(GpfRewrite *rewrite, GpfConsumer consumer, GpfEffects early)
{
	if (early & GPF_LOCKS_ROWS)
		return false;
	if ((early & GPF_CAN_FAIL) && consumer.extent == GPF_MAY_STOP)
		return false;

	/* A cursor that turns around fetches the rows that were read ahead a second time. */
	if ((early & GPF_WRITES) && consumer.scans_backward)
		return false;
	return !gpf_order_matters(rewrite, early, consumer.interleaved);
}

/* Within one row, arguments may now be evaluated in another order, and equal ones only once. */
static bool
reorders_arguments(const GpfNodeBuilder *builder, GpfEffects in_node)
{
	return builder->n_volatile > 1 ||
		   gpf_order_matters(builder->rewrite, builder->of_volatile, builder->of_others | in_node);
}

CustomScan *
gpf_try_node(GpfNodeBuilder *builder, GpfConsumer consumer, double rows)
{
	GpfRewrite *rewrite = builder->rewrite;
	ListCell *cell;

	/* There are no calls if each that was chosen lies within something left to the child. */
	if (builder->calls == NIL || !gpf_has_room(builder->child, list_length(builder->calls)))
		return NULL;

	/*
	 * The node dismisses its arguments' errors. Waiting for an InitPlan counts as able to fail,
	 * which has the node return the row that it could not score before it reads another.
	 */
	GpfEffects arguments = argument_effects(builder);
	GpfEffects early = gpf_read_ahead_effects(rewrite, builder->child) | (arguments & ~GPF_RAISES);

	/* A SET between two fetches must apply to the rows after it, so read only those fetched. */
	if (consumer.pauses && (early & GPF_READS))
		early |= GPF_UNLISTED;
	if (!can_read_ahead(rewrite, consumer, early) || reorders_arguments(builder, arguments))
		return NULL;
	if (!repays_setup(rewrite, consumer, rows))
	{
		rewrite->setup_spent += setup_cost(builder);
		if (rewrite->setup_spent > MOST_UNREPAID_SETUP)
			return NULL;
	}

	const GpfConsumer *output = builder->output ? builder->output : &consumer;
	CustomScan *node = gpf_build_node(
		builder,
		(GpfNodeSettings){.extent = consumer.extent,
						  .limit_id = consumer.limit_id,
						  .output_extent = output->extent,
						  .output_limit_id = output->limit_id,
						  .sort_id = consumer.sort ? consumer.sort->plan.plan_node_id : GPF_NO_SORT,
						  .hash_join_ids = consumer.hash_join_ids,
						  .child_can_fail = (early & GPF_CAN_FAIL) != 0,
						  .tracks_row = consumer.tracks_row,
						  .rows = rows,
						  .query_rows = rows * consumer.n_processes * consumer.n_siblings *
										consumer.fraction});

	if (consumer.looks_for_table)
		node->scan.scanrelid = gpf_scanned_table(rewrite, builder->child);
	rewrite->batch_nodes = lappend(rewrite->batch_nodes, node);

	/* Only a parallel-aware node gets the callbacks by which its processes add up statistics. */
	node->scan.plan.parallel_aware = consumer.below_gather;
	if (rewrite->statement->jitFlags != PGJIT_NONE)
	{
		foreach (cell, builder->chosen)
			rewrite->batched_cost += rows * gpf_call_cost(((GpfFoundCall *) lfirst(cell))->call);
	}
	return node;
}

/*
 * EXPLAIN shows a node as disabled if it counts more disabled nodes than its children do, but does
 * not look at a CustomScan's outer child. So a batch node counts none, and its ancestors fewer.
 */
static void
replace_child(Plan *parent, Plan **link, int n_disabled_before, Plan *child)
{
#if PG_VERSION_NUM >= 180000
	parent->disabled_nodes -=
		Min(parent->disabled_nodes, n_disabled_before - child->disabled_nodes);
#endif
	*link = child;
}

static int
count_disabled(const Plan *plan)
{
#if PG_VERSION_NUM >= 180000
	return plan->disabled_nodes;
#else
	return 0;
#endif
}

/* What a batch node, once built, does between two rows of its child. */
static GpfEffects
batch_node_effects(GpfRewrite *rewrite, const CustomScan *node)
{
	return gpf_expression_effects(rewrite, (Node *) gpf_plan_expressions(&node->scan.plan));
}

static Plan *
place_in_child(GpfRewrite *rewrite, Plan *parent, Plan *child, GpfConsumer consumer)
{
	CustomScan *node =
		child == parent->lefttree ? gpf_batch_input_calls(rewrite, parent, consumer) : NULL;

	consumer.interleaved |= gpf_node_effects(rewrite, parent);
	if (!node)
		return gpf_place_nodes(rewrite, child, consumer);
	consumer.interleaved |= batch_node_effects(rewrite, node);
	outerPlan(node) = gpf_place_nodes(rewrite, outerPlan(node), consumer);
	return &node->scan.plan;
}

static void
place_in_children(GpfRewrite *rewrite, Plan *plan, GpfConsumer consumer)
{
	List *links = gpf_child_links(plan, rewrite->pruned);
	GpfEffects of_any = 0;
	GpfEffects of_several = 0;
	ListCell *cell;

	foreach (cell, links)
	{
		GpfEffects effects = gpf_tree_effects(rewrite, *(Plan **) lfirst(cell));

		of_several |= of_any & effects;
		of_any |= effects;
	}
	foreach (cell, links)
	{
		Plan **link = lfirst(cell);
		int n_disabled = count_disabled(*link);
		GpfConsumer of_child = gpf_child_consumer(rewrite, plan, *link, consumer);

		/* The effects of the child's siblings. */
		of_child.interleaved |= of_several | (of_any & ~gpf_tree_effects(rewrite, *link));
		replace_child(plan, link, n_disabled, place_in_child(rewrite, plan, *link, of_child));
	}
}

Plan *
gpf_place_nodes(GpfRewrite *rewrite, Plan *plan, GpfConsumer consumer)
{
	Plan *top = plan;
	Plan **link = &top;
	CustomScan *node;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (gpf_is_lookup(rewrite, plan))
		return plan;
	for (int i = 0; i < MOST_STACKED_NODES; i++)
	{
		gpf_reuse_scores(rewrite, *link);
		if (!(node = gpf_batch_output_calls(rewrite, *link, &consumer)))
			break;

		/* A node below cannot go by the client's FETCH count: this one may hold those rows already.
		 */
		if (consumer.extent == GPF_READS_AS_FETCHED)
			consumer.extent = GPF_READS_ALL_IF_FETCHED;
		consumer.interleaved |= batch_node_effects(rewrite, node);
		consumer.sort = NULL;
		*link = &node->scan.plan;
		link = &outerPlan(node);
	}
	plan = *link;
	if (gpf_is_opaque(plan))
		return top;
	if (IsA(plan, CteScan) && gpf_reads_to_end(consumer))
		rewrite->complete_cte_scans =
			bms_add_member(rewrite->complete_cte_scans, plan->plan_node_id);
	gpf_blank_unused_columns(rewrite, plan);
	place_in_children(rewrite, plan, consumer);
	return top;
}
