/*
 * Puts batch nodes into a finished plan. README.md follows a query through it.
 *
 * PostgreSQL calls a function once a row, so a plan node has to collect the rows. At executor
 * start a copy of the plan gets a batch node beside each scoring call, and the call becomes
 *
 *     COALESCE(the node's result, the call itself)
 *
 * The node scores rows ahead of time and raises no error about them. Where it has any doubt (a bad
 * row, an unknown model, a NULL) it leaves its result NULL, and the ordinary call then runs, or
 * does not, exactly when it would have anyway. What is left to get right is that nobody can tell
 * that rows were read early.
 *
 * The copy has Plan nodes and target lists of its own, but shares expressions and TargetEntries
 * with the original, which may be cached. Those are replaced, and never changed in place.
 */
#ifndef GPF_PLAN_H
#define GPF_PLAN_H

#include "executor/execdesc.h"
#include "nodes/plannodes.h"

#include "pg/exec/node.h"
#include "pg/functions/scoring.h"
#include "pg/plan/effects.h"
#include "pg/providers.h"

/* With fewer rows than this, a batch node may take longer to set up than it saves. */
#define GPF_ROWS_TO_REPAY_SETUP 200

/* The state of one statement's rewrite. Sets of plan nodes hold their plan_node_ids. */
typedef struct GpfRewrite
{
	PlannedStmt *statement;
	bool pauses; /* other code may run between two rows of the result */
	int last_node_id;

	Bitmapset *pruned;	/* children of Appends that the executor will remove at its start */
	Bitmapset *lookups; /* plans that are expected to fetch one row at most, by key */
	List *modify_tables;

	/* Range table indexes of the tables that a provider's node updates, or otherwise modifies. */
	Bitmapset *provider_updates;
	Bitmapset *provider_modifies;

	/* By parameter number, the plan_id of the InitPlan that sets it, or 0. */
	int *initplan_of_param;
	int n_params;

	GpfEffects all_effects; /* of the whole statement */

	Bitmapset *cte_plan_ids;
	List *cte_scans;
	Bitmapset *complete_cte_scans; /* those known so far to be read to their end */

	/* Answers that are worked out when first needed, and kept. */
	struct GpfKnownEffects *known_effects; /* by plan_node_id */
	int n_known_effects;
	struct
	{
		bool is_known;
		GpfEffects effects;
	} triggers;
	struct
	{
		bool is_known;
		bool exists;
	} barrier;

	List *batch_nodes;
	int setup_spent;   /* on batch nodes that are expected to get few rows; see place_nodes.c */
	Cost batched_cost; /* what the planner charged for the calls that are now batched */
} GpfRewrite;

/* How the rest of the statement consumes one plan node's rows. */
typedef struct GpfConsumer
{
	/* As in GpfNodeSettings. The extent applies to the rows within the Limit, if there is one. */
	GpfReadExtent extent;
	int limit_id;
	List *hash_join_ids;
	bool tracks_row;
	const Sort *sort; /* one that gets each row as it is, or NULL */

	/* A Limit applies, but it runs in the leader, so a parallel worker cannot read its bound. */
	bool limit_above_gather;

	bool restores_marks; /* as a merge join does on its inner side */
	bool scans_backward; /* a cursor may do so */
	bool pauses;		 /* as in GpfRewrite, between two rows of this node */
	bool below_gather;
	bool looks_for_table; /* a provider above does; see GPF_APPENDS */

	/* Of everything else that may run between two of the node's rows. */
	GpfEffects interleaved;

	/* Estimates. */
	int n_processes;   /* that each run a copy of the node */
	double n_siblings; /* how many times the node's rows all children of the Appends above give */
	double fraction;   /* of the node's rows that will be read */
} GpfConsumer;

/* A test that a row must pass for the query to reach a call, such as the WHEN of a CASE. */
typedef struct GpfCondition
{
	Expr *test;

	/* A part of the test that the query evaluates for every row, or NULL; and all other parts. */
	Node *certain_part;
	Node *other_parts;
} GpfCondition;

/* One occurrence of a scoring call in an expression. */
typedef struct GpfFoundCall
{
	FuncExpr *call;
	const GpfFunction *function;
	bool in_aggregate; /* it is among the inputs of an aggregate or a window function */
	List *conditions;  /* GpfConditions, in the order of evaluation */
	bool is_exact;	   /* the query evaluates it for every row that meets the conditions */
	const WindowFunc *window_function; /* the one that it is an input of, or NULL */
	Cost cost;						   /* 0 until it is needed */
	List *
		companions; /* GpfFoundCalls of other models, scored for its rows in case they are needed */

	/* Set by gpf_choose_calls(). */
	Expr *guard;			  /* the batch node scores only rows that pass this; NULL for all */
	Node *guard_input;		  /* a part of the guard that the node's child must compute, or NULL */
	bool child_has_arguments; /* the child computes those that the node may not evaluate */
} GpfFoundCall;

/* A plan node's quals, divided between it and a batch node above it. */
typedef struct GpfSplitQuals
{
	List *kept;
	List *moved;
	List *first_calls; /* the GpfFoundCalls to batch in the first moved qual */
	List *calls;	   /* those, and the calls in later quals that accompany them */
} GpfSplitQuals;

/* survey.c */

void gpf_survey(GpfRewrite *rewrite, PlannedStmt *statement, ParamListInfo params, int eflags);
bool gpf_is_lookup(const GpfRewrite *rewrite, const Plan *plan);

/* Whether row security or a security barrier view may hide rows from the statement's author. */
bool gpf_has_barrier(GpfRewrite *rewrite);

/* partition_pruning.c */

/* The ids of an Append's or MergeAppend's children that the executor will remove at its start. */
Bitmapset *gpf_pruned_children(PlannedStmt *statement, Plan *plan, ParamListInfo params);

/* Whether it chooses among its children while the query runs. */
bool gpf_prunes_while_running(const PlannedStmt *statement, const Plan *plan);

/* plan_tree.c */

/* The addresses of a node's pointers to its children, outer first, other than those skipped. */
List *gpf_child_links(Plan *plan, const Bitmapset *skipped);

/* A copy of one node, which shares its children and its expressions. */
Plan *gpf_copy_node(const Plan *plan);

/* Copies each node of a tree, apart from pruned ones and those below an opaque one. */
Plan *gpf_copy_tree(const GpfRewrite *rewrite, const Plan *plan);

/* Every expression that the node evaluates. */
List *gpf_plan_expressions(const Plan *plan);

/* Those that each of the node's rows has passed, in the order of evaluation. */
List *gpf_plan_quals(const Plan *plan);

/* Whether only its own plan node can evaluate it: a column, an aggregate or the like. */
bool gpf_is_leaf_expression(const Node *node);

/* Whether it scans a table and can produce any of its columns. */
bool gpf_is_table_scan(const Plan *plan);

/* Whether it is a CustomScan that evaluates any target list over the columns that it reads. */
bool gpf_is_projecting_custom_scan(const Plan *plan);

/* Whether its Vars are a table's, so that if it can produce the whole row it has every column. */
bool gpf_reads_table_rows(const Plan *plan);

/* The range table index of the table from which a chain of single nodes gets its rows, or 0. */
Index gpf_scanned_table(const GpfRewrite *rewrite, const Plan *plan);

/* Whether it is another extension's, and may depend on what its children are. */
bool gpf_is_opaque(const Plan *plan);

bool gpf_is_append(const Plan *plan);
bool gpf_is_join(const Plan *plan);
bool gpf_is_inner_join(const Plan *plan);
bool gpf_is_equality(const Node *qual);

/* The child that OUTER_VAR or INNER_VAR refers to. */
Plan *gpf_input(const Plan *plan, int varno);

/* Whether it is an outer join that may put NULLs in place of a row of this input. */
bool gpf_is_nullable(const Plan *plan, int varno);

/* expression_index.c */

/* Finds the position of an expression among many, by equal(). Starts out zeroed. */
typedef struct GpfExpressionIndex
{
	List **buckets;
} GpfExpressionIndex;

/* The position that is recorded for the expression, which starts as 0 and may be assigned. */
int *gpf_position_of(GpfExpressionIndex *index, Node *expression);

GpfExpressionIndex gpf_index_targetlist(const List *targetlist);

/* targetlist.c */

/* A Var for a column that holds the expression. */
Var *gpf_make_reference(int varno, int column, const Node *expression);

/* CASE WHEN condition THEN result ELSE otherwise END, where `otherwise` may be NULL. */
Node *gpf_make_case(Expr *condition, Expr *result, Expr *otherwise);

List *gpf_append_entry(List *targetlist, void *expression);

/* The expression of a column, numbered from 1. */
Node *gpf_column(const Plan *plan, int column);

/* Gives the plan a last column, and returns a Var for it. */
Var *gpf_add_column(Plan *plan, Node *expression, int varno);

/* The same, unless the index of the plan's target list has such a column already. */
Var *gpf_find_or_add_column(Plan *plan, GpfExpressionIndex *index, Node *expression, int varno);

/* Has the plan return NULL for a column that nothing reads. */
void gpf_blank_column(Plan *plan, int column);

/* A target list that passes on another's columns. */
List *gpf_pass_columns(const List *targetlist, int varno);

/* Replaces each Var for one of the plan's columns with that column's expression. */
Node *gpf_inline_columns(Node *node, Plan *plan);

bool gpf_uses_only(Node *expression, int varno);
Bitmapset *gpf_outer_columns_in(Node *expression);
bool gpf_has_room(const Plan *plan, int n_columns);

/* Whether it can pass on a column that is added to one of its inputs. */
bool gpf_relays_columns(const Plan *plan);

/* early_functions.c */

GpfEffects gpf_function_effects(Oid function);

/* effects.c */

/* An aggregate or a window function counts as a column, since its plan node computes it. */
GpfEffects gpf_expression_effects(GpfRewrite *rewrite, Node *expression);

/* Also counts what aggregates and window functions do to their inputs. */
GpfEffects gpf_effects_with_aggregates(GpfRewrite *rewrite, Node *expression);

/* plan_effects.c */

/* Of one node without its children. */
GpfEffects gpf_node_effects(GpfRewrite *rewrite, const Plan *plan);

/* Of a node and all below it. */
GpfEffects gpf_tree_effects(GpfRewrite *rewrite, Plan *plan);
GpfEffects gpf_subplan_effects(GpfRewrite *rewrite, int plan_id);

/* Those answers are remembered. This is for a plan from which an expression has moved out. */
void gpf_forget_effects(GpfRewrite *rewrite, const Plan *plan);

/* Of fetching more rows from a plan that has returned its first. */
GpfEffects gpf_read_ahead_effects(GpfRewrite *rewrite, Plan *plan);

/* evaluation_order.c */

/* Whether it could matter that the first now runs before the second, and not in turns with it. */
bool gpf_order_matters(GpfRewrite *rewrite, GpfEffects early, GpfEffects late);

/* consumer.c */

/* Leaves the parent's own effects, and those of its other children, out of `interleaved`. */
GpfConsumer gpf_child_consumer(const GpfRewrite *rewrite, const Plan *parent, const Plan *child,
							   GpfConsumer consumer);

/* The consumer as seen from below a filter, or anything else that may not pass each row on. */
GpfConsumer gpf_through_filter(GpfConsumer consumer);

/* Whether every row will be read once any is, if the client fetches the whole result. */
bool gpf_reads_to_end(GpfConsumer consumer);

/* To be asked only after batch nodes have been placed in every plan that reads this one. */
GpfConsumer gpf_subplan_consumer(const GpfRewrite *rewrite, int plan_id);

/* Whether WHERE CURRENT OF would find a scan in this plan. */
bool gpf_reaches_scan(Plan *plan);

/* find_calls.c */

bool gpf_is_scoring_call(const Node *node);

/* GpfFoundCalls, outer ones first. `is_certain` says that the expression runs for every row. */
List *gpf_find_calls(Node *expression, bool is_certain);

/* The one of them that is this very node, or NULL. */
GpfFoundCall *gpf_find_among(const Node *node, const List *found);

/* Whether the query evaluates the call for every row. */
bool gpf_is_certain(const GpfFoundCall *found);

/* choose_calls.c */

/*
 * Whether one of `others` is certain, and scoring the call for the same rows costs little more and
 * can show nothing about them.
 */
bool gpf_can_accompany(GpfRewrite *rewrite, GpfFoundCall *found, const List *others);

/* Those of the calls that accompany one of `others`, to be batched for every row. */
List *gpf_choose_companions(GpfRewrite *rewrite, const List *found, const List *others);

/* Those of the calls that can be batched, each with its guard. */
List *gpf_choose_calls(GpfRewrite *rewrite, const List *found);

/* build_node.c */

/* A batch node under construction. The caller sets the first group of fields. */
typedef struct GpfNodeBuilder
{
	GpfRewrite *rewrite;
	Plan *child; /* the plan to read, whose target list may grow */
	int varno;	 /* by which the rewritten expressions refer to the batch node's columns */

	/* The given expressions refer to the child's columns, and not to the child's own inputs. */
	bool is_below;

	/* Of the rows that pass the node's quals. It may be NULL for a node that has none. */
	const GpfConsumer *output;

	List *chosen;		   /* the GpfFoundCalls to batch */
	List *left_to_child;   /* other subexpressions, by address, that the child is to compute */
	Bitmapset *used_above; /* as in GpfNodeSettings */

	GpfExpressionIndex columns; /* of the child */
	GpfExpressionIndex call_numbers;
	List *calls; /* distinct, in terms of the child's columns */
	List *uses;	 /* each COALESCE that has been put in a call's place */

	/* What has moved into the child's target list. */
	int n_volatile;
	GpfEffects of_volatile;
	GpfEffects of_others;
} GpfNodeBuilder;

/* Returns the expressions as they must be evaluated on the batch node's rows. Call it once. */
Node *gpf_rewrite_expressions(GpfNodeBuilder *builder, Node *expressions);

/* Makes the node. Its output is the child's columns and then the calls' results. */
CustomScan *gpf_build_node(GpfNodeBuilder *builder, GpfNodeSettings settings);

/* A Result to go above the plan's outer child, which passes on its columns and can add to them. */
Plan *gpf_add_projection(GpfRewrite *rewrite, const Plan *parent);

/* For a new node that evaluates some of its parent's expressions. */
void gpf_inherit_params(Plan *plan, const Plan *parent);

/* whole_row.c */

/* Of a table, as its own type or converted to that of a parent table. */
bool gpf_is_whole_row(const Node *expression);

/*
 * If a column of the plan is a table's whole row, has the plan return that table's columns too, and
 * returns ROW(...) of them. Otherwise returns NULL. `room` more columns must still fit afterwards.
 */
RowExpr *gpf_expand_whole_row(const GpfRewrite *rewrite, Plan *plan, int column, int room);

/*
 * For such a column once nothing above reads it: stops the row being built, if nothing below does.
 */
void gpf_drop_whole_row(Plan *plan, int column);

/* place_nodes.c */

/* Batches what it can in this tree, which it changes. Returns the tree's new top. */
Plan *gpf_place_nodes(GpfRewrite *rewrite, Plan *plan, GpfConsumer consumer);

/* Whether to start building a node that is expected to get this many rows. */
bool gpf_is_worth_trying(const GpfRewrite *rewrite, GpfConsumer consumer, double rows);

/* Builds the node if its child can be read ahead unnoticed, and otherwise returns NULL. */
CustomScan *gpf_try_node(GpfNodeBuilder *builder, GpfConsumer consumer, double rows);

/* output_calls.c */

/* Whether a node above it can take over its target list and its quals. */
bool gpf_can_move_expressions(const Plan *plan);

/* Splits before the first qual that has a call to batch. */
GpfSplitQuals gpf_split_at_first_call(GpfRewrite *rewrite, const Plan *plan);

/* A node to replace the plan, or NULL. Changes *consumer to that of the node's child. */
CustomScan *gpf_batch_output_calls(GpfRewrite *rewrite, Plan *plan, GpfConsumer *consumer);

/* input_calls.c */

/*
 * The columns of its outer child that the node reads other than through its target list and qual.
 */
Bitmapset *gpf_key_columns(const Plan *plan);

/* A node to replace the plan's outer child, given gpf_child_consumer() of that, or NULL. */
CustomScan *gpf_batch_input_calls(GpfRewrite *rewrite, Plan *plan, GpfConsumer consumer);

/*
 * merge_actions.c: finds the calls in MERGE's actions, and adds the columns they need to its input.
 */
List *gpf_find_merge_calls(GpfRewrite *rewrite, ModifyTable *plan);

/* window_arguments.c: whether a call in a window function is made about once for each row. */
bool gpf_window_reads_most_rows(const WindowAgg *window, const GpfFoundCall *found);

/* nestloop.c: moves calls out of the inner sides of the nested loops in this tree. */
void gpf_move_calls_out_of_loops(GpfRewrite *rewrite, Plan *plan);

/* reuse_scores.c: has the node read the results of calls that quals below it have made. */
void gpf_reuse_scores(GpfRewrite *rewrite, Plan *plan);

/*
 * unused_columns.c: blanks the columns that the node ignores, in scans below that filter by score.
 */
void gpf_blank_unused_columns(const GpfRewrite *rewrite, Plan *plan);

/* carry_tuples.c: may narrow the joins under a batch node, once all such nodes are placed. */
void gpf_carry_tuples(const GpfRewrite *rewrite, CustomScan *node);

/* hooks.c */

void gpf_hooks_init(void);

#endif
