/*
 * Builds a batch node, and rewrites expressions to be evaluated on its rows.
 *
 * Expressions are at one of three levels. The child's target list refers to the child's own inputs.
 * The calls that the batch node makes refer to the child's columns, by OUTER_VAR. Everything else
 * refers to the batch node's scan tuple, which is those columns and then the calls' results.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "pg/plan/plan.h"

/* Building a whole row once costs about as much as passing its columns through a join this often.
 */
#define MOST_REPEATS 2

/*
 * One place where a call has been replaced. Its COALESCE is filled in once the columns are known.
 */
typedef struct Use
{
	CoalesceExpr *coalesce;
	int call;	 /* numbered from 1 */
	Node *model; /* that call's model argument, without its guard */
} Use;

typedef struct Lowering
{
	GpfNodeBuilder *builder;
	Node *guard_input;
} Lowering;

/* Makes a new node the parent of `child`, with the same estimates and parameters. */
static void
stack_node(GpfRewrite *rewrite, Plan *plan, Plan *child)
{
	plan->plan_node_id = ++rewrite->last_node_id;
	plan->lefttree = child;
	plan->startup_cost = child->startup_cost;
	plan->total_cost = child->total_cost;
	plan->plan_rows = child->plan_rows;
	plan->plan_width = child->plan_width;
	plan->parallel_safe = child->parallel_safe;
	plan->extParam = child->extParam;
	plan->allParam = child->allParam;
}

void
gpf_inherit_params(Plan *plan, const Plan *parent)
{
	plan->extParam = bms_union(plan->extParam, parent->allParam);
	plan->allParam = bms_union(plan->allParam, parent->allParam);
}

Plan *
gpf_add_projection(GpfRewrite *rewrite, const Plan *parent)
{
	Plan *result = &makeNode(Result)->plan;

	stack_node(rewrite, result, parent->lefttree);
	gpf_inherit_params(result, parent);
	result->targetlist = gpf_pass_columns(parent->lefttree->targetlist, OUTER_VAR);
#if PG_VERSION_NUM >= 180000
	result->disabled_nodes = parent->lefttree->disabled_nodes;
#endif
	return result;
}

/* Has the child compute the expression, and returns a Var for its column. */
static Node *
from_child(GpfNodeBuilder *builder, Node *expression, int varno)
{
	Plan *child = builder->child;

	if (builder->is_below && IsA(expression, Var))
		return (Node *) gpf_make_reference(varno, ((Var *) expression)->varattno, expression);
	Assert(!builder->is_below || IsA(child, Result));

	/* Calls are told apart by address, so no expression may be in two places. */
	expression = builder->is_below ? gpf_inline_columns(expression, child) : copyObject(expression);

	GpfEffects effects = gpf_expression_effects(builder->rewrite, expression);

	if (!(effects & GPF_WRITES))
	{
		builder->of_others |= effects;
		return (Node *) gpf_find_or_add_column(child, &builder->columns, expression, varno);
	}
	builder->n_volatile++;
	builder->of_volatile |= effects;
	return (Node *) gpf_add_column(child, expression, varno);
}

/* Puts an expression that the batch node will evaluate in terms of the child's columns. */
static Node *
over_child(Node *node, Lowering *lowering)
{
	if (node && (gpf_is_leaf_expression(node) || node == lowering->guard_input))
		return from_child(lowering->builder, node, OUTER_VAR);
	return expression_tree_mutator(node, over_child, lowering);
}

/* Puts an argument in terms of the child's columns, and has the child compute it if need be. */
static Node *
lower_argument(GpfNodeBuilder *builder, const GpfFoundCall *found, Node *argument)
{
	if (!found->child_has_arguments ||
		!(gpf_expression_effects(builder->rewrite, argument) & GPF_NOT_EARLY))
		return over_child(argument, &(Lowering){builder});
	if (found->guard)
		argument = gpf_make_case(found->guard, (Expr *) argument, NULL);
	return from_child(builder, argument, OUTER_VAR);
}

static bool
is_implicit_cast(const Node *node)
{
	const FuncExpr *cast = (const FuncExpr *) node;

	return IsA(node, FuncExpr) && cast->funcformat == COERCE_IMPLICIT_CAST &&
		   list_length(cast->args) == 1 && !(gpf_function_effects(cast->funcid) & GPF_NOT_EARLY);
}

/*
 * Keeps ROW(...) or ARRAY[...] in the batch node, which reads its members without building it. The
 * casts that the parser gave the members stay too, since a warning is about those.
 */
static Node *
lower_features(GpfNodeBuilder *builder, const GpfFoundCall *found, Node *features)
{
	GpfEffects effects = gpf_expression_effects(builder->rewrite, features);
	ListCell *cell;

	/* A partition's row is expanded later, which needs it and its conversion to be one column. */
	if (!builder->is_below && gpf_is_table_scan(builder->child) && gpf_is_whole_row(features))
		return from_child(builder, features, OUTER_VAR);
	if (!(IsA(features, RowExpr) || IsA(features, ArrayExpr)) || !(effects & GPF_NOT_EARLY) ||
		(effects & GPF_WRITES))
		return lower_argument(builder, found, features);

	Node *copy = copyObject(features);

	foreach (cell, IsA(copy, RowExpr) ? ((RowExpr *) copy)->args : ((ArrayExpr *) copy)->elements)
	{
		ListCell *member =
			is_implicit_cast(lfirst(cell)) ? list_head(lfirst_node(FuncExpr, cell)->args) : cell;

		lfirst(member) = lower_argument(builder, found, lfirst(member));
	}
	return copy;
}

static FuncExpr *
with_arguments(const FuncExpr *call, List *arguments)
{
	FuncExpr *copy = makeNode(FuncExpr);

	*copy = *call;
	copy->args = arguments;
	return copy;
}

static Node *
batch_call(GpfNodeBuilder *builder, const GpfFoundCall *found)
{
	FuncExpr *call = with_arguments(found->call, NIL);
	Use *use = palloc(sizeof(Use));
	ListCell *cell;

	use->model = lower_argument(builder, found, linitial(found->call->args));
	call->args = list_make2(use->model, lower_features(builder, found, lsecond(found->call->args)));
	for_each_from (cell, found->call->args, GPF_FIRST_EXTRA_ARG)
		call->args = lappend(call->args, lower_argument(builder, found, lfirst(cell)));

	/* The batch node skips a row whose model is NULL, before it looks at the features. */
	if (found->guard)
		linitial(call->args) = gpf_make_case(
			(Expr *) over_child((Node *) found->guard, &(Lowering){builder, found->guard_input}),
			(Expr *) use->model, NULL);

	int *number = gpf_position_of(&builder->call_numbers, (Node *) call);

	if (*number == 0)
	{
		builder->calls = lappend(builder->calls, call);
		*number = list_length(builder->calls);
	}
	use->call = *number;
	use->coalesce = makeNode(CoalesceExpr);
	use->coalesce->coalescetype = call->funcresulttype;
	use->coalesce->coalescecollid = call->funccollid;
	use->coalesce->location = -1;
	builder->uses = lappend(builder->uses, use);
	return (Node *) use->coalesce;
}

static bool
is_from_child(const GpfNodeBuilder *builder, const Node *node)
{
	if (IsA(node, Var))
		return !builder->is_below || ((const Var *) node)->varno == builder->varno;
	return (!builder->is_below && gpf_is_leaf_expression(node)) ||
		   list_member_ptr(builder->left_to_child, node);
}

static Node *
rewrite_node(Node *node, GpfNodeBuilder *builder)
{
	if (!node)
		return NULL;
	if (is_from_child(builder, node))
	{
		Node *column = from_child(builder, node, builder->varno);

		builder->used_above = bms_add_member(builder->used_above, ((Var *) column)->varattno);
		return column;
	}

	const GpfFoundCall *chosen = gpf_find_among(node, builder->chosen);

	return chosen ? batch_call(builder, chosen)
				  : expression_tree_mutator(node, rewrite_node, builder);
}

/* Some part of a guard may be costly, or send messages, and must not be evaluated again above. */
static void
leave_guard_inputs_to_child(GpfNodeBuilder *builder)
{
	ListCell *cell;

	foreach (cell, builder->chosen)
	{
		Node *input = ((const GpfFoundCall *) lfirst(cell))->guard_input;

		if (gpf_expression_effects(builder->rewrite, input) & (GPF_UNLISTED | GPF_SCORES))
			builder->left_to_child = list_append_unique_ptr(builder->left_to_child, input);
	}
}

Node *
gpf_rewrite_expressions(GpfNodeBuilder *builder, Node *expressions)
{
	Assert(builder->uses == NIL);
	leave_guard_inputs_to_child(builder);
	return rewrite_node(expressions, builder);
}

/* Whether joins return each value of this column several times, by the planner's estimates. */
static bool
is_repeated_by_joins(const Plan *plan, int column)
{
	double rows = plan->plan_rows;

	while (gpf_relays_columns(plan) && IsA(gpf_column(plan, column), Var))
	{
		const Var *source = (const Var *) gpf_column(plan, column);

		plan = gpf_input(plan, source->varno);
		column = source->varattno;
	}
	return rows > MOST_REPEATS * plan->plan_rows;
}

/* Has each call that is given a table's whole row read that table's columns instead. */
static void
expand_whole_rows(GpfNodeBuilder *builder)
{
	int n_columns = list_length(builder->child->targetlist);
	RowExpr **rows = palloc0(sizeof(RowExpr *) * (n_columns + 1));
	Bitmapset *expanded = NULL;
	ListCell *cell;

	foreach (cell, builder->calls)
	{
		ListCell *features = list_nth_cell(lfirst_node(FuncExpr, cell)->args, GPF_FEATURES_ARG);
		int column = IsA(lfirst(features), Var) ? lfirst_node(Var, features)->varattno : 0;

		/* If the row is wanted whole too, a join or a sort would have to carry it twice. */
		if (column == 0 ||
			(bms_is_member(column, builder->used_above) && !gpf_is_table_scan(builder->child)))
			continue;

		/* A join passes a row on as one value. Few rows may pass a guard, to repay doing more. */
		if (!rows[column] && IsA(linitial(lfirst_node(FuncExpr, cell)->args), CaseExpr) &&
			is_repeated_by_joins(builder->child, column))
			continue;
		if (!rows[column])
			rows[column] = gpf_expand_whole_row(builder->rewrite, builder->child, column,
												list_length(builder->calls));
		if (!rows[column])
			continue;
		lfirst(features) = rows[column];
		expanded = bms_add_member(expanded, column);
	}
	if (!expanded)
		return;
	expanded = bms_del_members(expanded, builder->used_above);
	expanded = bms_del_members(expanded, gpf_columns_in((Node *) builder->calls));
	for (int column = -1; (column = bms_next_member(expanded, column)) >= 0;)
		gpf_drop_whole_row(builder->child, column);
}

static void
complete_use(GpfNodeBuilder *builder, const Use *use)
{
	const FuncExpr *call = list_nth(builder->calls, use->call - 1);
	FuncExpr *scalar = with_arguments(call, lcons(use->model, list_copy_tail(call->args, 1)));
	int column = list_length(builder->child->targetlist) + use->call;

	Assert(gpf_uses_only((Node *) scalar, OUTER_VAR));
	use->coalesce->args =
		list_make2(gpf_make_reference(builder->varno, column, (const Node *) call),
				   gpf_with_varno((Node *) scalar, builder->varno));
}

CustomScan *
gpf_build_node(GpfNodeBuilder *builder, GpfNodeSettings settings)
{
	CustomScan *node = makeNode(CustomScan);
	Plan *plan = &node->scan.plan;
	ListCell *cell;

	expand_whole_rows(builder);
	Assert(builder->calls != NIL && gpf_has_room(builder->child, list_length(builder->calls)));
	foreach (cell, builder->uses)
		complete_use(builder, lfirst(cell));
	node->custom_scan_tlist = gpf_pass_columns(builder->child->targetlist, OUTER_VAR);
	foreach (cell, builder->calls)
	{
		/* The node dismisses the errors of these expressions. */
		Assert(
			!(gpf_expression_effects(builder->rewrite, (Node *) lfirst_node(FuncExpr, cell)->args) &
			  (GPF_UNLISTED | GPF_SCORES | GPF_WRITES)));
		node->custom_scan_tlist = gpf_append_entry(node->custom_scan_tlist, lfirst(cell));
	}
	settings.n_columns = list_length(builder->child->targetlist);
	settings.used_above = builder->used_above;
	node->custom_private = gpf_pack_settings(&settings);
	node->methods = &gpf_node_methods;

	stack_node(builder->rewrite, plan, builder->child);
	plan->targetlist = gpf_pass_columns(node->custom_scan_tlist, INDEX_VAR);

	/* An Append can run a foreign scan asynchronously only if that is its own child. */
	builder->child->async_capable = false;
	return node;
}
