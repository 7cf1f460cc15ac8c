/*
 * Puts batch nodes into a finished plan.
 *
 * PostgreSQL calls a function once a row, so a plan node has to collect the rows. At executor
 * start a copy of the plan gets a node beside each scoring call, and the call becomes
 *
 *     COALESCE(the node's result, the call itself)
 *
 * The node scores rows ahead of time and raises no error about them. Where it has any doubt (a bad
 * row, an unknown model, a NULL) it leaves its result NULL, and the ordinary call then runs, or
 * does not, exactly when it would have anyway. What is left to get right is that reading rows
 * early has no effect that anyone can see; that is what hazards and demands are for.
 */
#ifndef GPF_PLAN_H
#define GPF_PLAN_H

#include "nodes/plannodes.h"

#include "pg/exec/node.h"
#include "pg/functions/scoring.h"

/* What evaluating something early, or needlessly, could do. In rising order. */
typedef enum GpfHazard
{
	GPF_HARMLESS,
	GPF_CATCHABLE, /* raise an error, while holding nothing that needs an abort to release */
	GPF_FALLIBLE,  /* raise any error */
	GPF_VOLATILE   /* change something */
} GpfHazard;

/* Facts about a whole statement. */
typedef struct GpfSurvey
{
	PlannedStmt *statement;
	Bitmapset *lazy_params;	   /* reading one of these may run a subquery */
	GpfHazard subquery_hazard; /* the worst of any subquery */
	Bitmapset *cte_ids;		   /* the subplans that are WITH queries */
	List *cte_scans;
	Bitmapset *thorough_scans; /* the ids of those that are known so far to read to the end */
	int n_volatile_nodes;
	int last_node_id;
	Cost batched_cost; /* what the planner charged for the calls batched so far */
} GpfSurvey;

/* How a node's rows will be read. */
typedef struct GpfDemand
{
	GpfReadExtent extent; /* within the limit, if there is one */
	int limit_id;		  /* a Limit that bounds the rows read, or GPF_NO_LIMIT */
	bool limit_is_far;	  /* one does, but from another process */
	List *hash_join_ids;  /* joins that will stop reading if their hash tables prove empty */
	bool restores;		  /* to a mark, as a merge join does */
	bool scrolls;		  /* a cursor may turn around */
	bool tracks_row;	  /* WHERE CURRENT OF may ask which row a scan is on */
	int n_processes;	  /* that share the work */
	bool below_gather;
	double n_siblings; /* how many such nodes an Append runs, weighted by size */
	double fraction;   /* of its rows that will probably be read */
} GpfDemand;

typedef struct GpfFoundCall
{
	FuncExpr *call;
	const GpfFunction *function;
	bool certain;	   /* evaluated for every row */
	bool in_aggregate; /* among the inputs of an aggregate or a window function */
	Expr *guard;	   /* of a costly call: a condition that is certain, and must hold for it */
} GpfFoundCall;

/* A node's conditions, cut before the first with a call to batch, or with a far costlier one. */
typedef struct GpfFilter
{
	List *kept;
	List *lifted;
	List *calls; /* all that are found in the lifted part */
} GpfFilter;

/* tree.c */

/* The addresses of a node's pointers to its children, outer first. */
List *gpf_child_links(Plan *plan);

/* Copies a node, sparing its outer and inner children, which the two then share. */
Plan *gpf_copy_node(Plan *plan);

List *gpf_plan_expressions(const Plan *plan);

/* Whether only its own plan node can evaluate it: a column, an aggregate or the like. */
bool gpf_is_leaf_expression(const Node *node);

/* Whether it scans a table and can produce any of its columns. */
bool gpf_is_table_scan(const Plan *plan);

/* Whether it is another extension's, which may depend on what its children are. */
bool gpf_is_foreign(const Plan *plan);

bool gpf_is_join(const Plan *plan);
bool gpf_is_inner_join(const Plan *plan);

/* Those that every row of the node has passed, in the order of evaluation. */
List *gpf_conditions(const Plan *plan);

bool gpf_is_equality(const Node *condition);

/* Whether the plan is expected to touch one row at most, by key. */
bool gpf_is_lookup(Plan *plan);

/* columns.c */

/* A reference to a column that holds the expression. */
Var *gpf_make_reference(int varno, int column, const Node *expression);

Node *gpf_make_case(Expr *condition, Expr *result, Expr *otherwise);
List *gpf_append_entry(List *targetlist, void *expression);

/* Gives the plan a last column, and returns a reference to it. */
Var *gpf_add_output(Plan *plan, Node *expression, int varno);

/* A target list that passes on another's columns. */
List *gpf_pass_columns(const List *targetlist, int varno);

/* Puts an expression of the plan's columns in terms of the plan's inputs. */
Node *gpf_lower(Node *node, Plan *plan);

bool gpf_uses_only(Node *expression, int varno);
bool gpf_has_room(const Plan *plan, int n_columns);

/* Whether it can pass on a column that is added to one of its inputs. */
bool gpf_relays_columns(const Plan *plan);

/* The child that OUTER_VAR or INNER_VAR refers to. */
Plan *gpf_input(const Plan *plan, int varno);

/* hazard.c */

void gpf_survey(PlannedStmt *statement, GpfSurvey *survey);
GpfHazard gpf_expression_hazard(const GpfSurvey *survey, Node *expression);

/* Of fetching rows from a plan after its first. */
GpfHazard gpf_read_ahead_hazard(const GpfSurvey *survey, Plan *plan);

/* demand.c */

GpfDemand gpf_child_demand(const Plan *parent, const Plan *child, GpfDemand demand);

/* The demand on the input of a filter, or of anything else that may not pass each row on. */
GpfDemand gpf_filtered_demand(GpfDemand demand);

/* Whether every row will be read once any is, if the client fetches the whole result. */
bool gpf_reads_to_end(GpfDemand demand);

/* The demand on a subplan, once nodes have been placed in every plan that reads it. */
GpfDemand gpf_subplan_demand(const GpfSurvey *survey, int plan_id);

/* Whether WHERE CURRENT OF would look into this plan for a scan. */
bool gpf_reaches_scan(Plan *plan);

/* calls.c */

/* The scoring calls in an expression, as GpfFoundCalls, outer ones first. */
List *gpf_find_calls(Node *expression, bool certain);

/* The one of them that is this very node, or NULL. */
const GpfFoundCall *gpf_find_among(const Node *node, const List *found);

/* Those of them whose arguments can be had early. */
List *gpf_batchable_calls(const GpfSurvey *survey, List *found);

/* splice.c */

/* A batch node in the making. */
typedef struct GpfSplice
{
	GpfSurvey *survey;
	Plan *child;	  /* a copy of the node to read from, whose target list grows */
	int varno;		  /* how expressions refer to the batch node's columns */
	bool has_columns; /* and they do already, rather than to the child's own inputs */
	List *chosen;	  /* GpfFoundCalls to batch */
	List *sunk;		  /* GpfFoundCalls to leave to the child */

	List *calls;	   /* distinct, over the child's columns */
	List *result_vars; /* numbered from the first call until the columns are all known */
	Bitmapset *held;   /* the child's columns that are used outside the calls */
} GpfSplice;

/* Returns the expression as it must be evaluated over the batch node's columns. */
Node *gpf_splice_expression(GpfSplice *splice, Node *expression);

/* Makes the node. Its output is the child's columns and then the results. */
CustomScan *gpf_splice_finish(GpfSplice *splice, GpfNodeSettings settings);

/* A new outer child for the plan, which passes on the old one's columns and can add to them. */
Plan *gpf_add_projection(GpfSurvey *survey, const Plan *parent);

/* For a new node that evaluates some of its parent's expressions. */
void gpf_inherit_params(Plan *plan, const Plan *parent);

/* place.c */

/* Batches what it can in this tree, which it changes. Returns the tree's new top. */
Plan *gpf_place_nodes(GpfSurvey *survey, Plan *plan, GpfDemand demand);

/*
 * Finishes the splice, if its child can be read ahead unnoticed; otherwise returns NULL. `kept` is
 * what will be evaluated over the node, and `rows` how many it should get.
 */
CustomScan *gpf_try_node(GpfSplice *splice, GpfDemand demand, Node *kept, double rows);

/* above.c */

bool gpf_can_give_up_expressions(const Plan *plan);
GpfFilter gpf_cut_filter(const GpfSurvey *survey, const Plan *plan);

/* A node to replace the plan, or NULL. Changes *demand to that on the node's child. */
CustomScan *gpf_batch_above(GpfSurvey *survey, Plan *plan, GpfDemand *demand);

/* below.c */

/* The input columns that the node uses other than through the expressions that are batched. */
Bitmapset *gpf_key_columns(const Plan *plan);

/* A node to replace the plan's outer child, which has this demand on it, or NULL. */
CustomScan *gpf_batch_below(GpfSurvey *survey, Plan *plan, GpfDemand demand);

/* hoist.c: moves calls out of the inner sides of the nested loops in this tree. */
void gpf_hoist_calls(GpfSurvey *survey, Plan *plan);

/* share.c: has the node read the values of calls that filters below it have made. */
void gpf_share_calls(Plan *plan);

/* prune.c: spares a filter on a score below the node from passing up what the node ignores. */
void gpf_prune_input(Plan *plan);

/* merge.c: has the actions' calls read the target's columns from the input, where they can. */
void gpf_import_target(const GpfSurvey *survey, ModifyTable *plan);

/* hooks.c */

void gpf_hooks_init(void);

#endif
