/*
 * Looks over a statement's plan before it is copied, for the facts that the rewrite needs.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "pg/plan/plan.h"

typedef struct Survey
{
	GpfRewrite *rewrite;
	ParamListInfo params;
	bool can_prune;
} Survey;

static bool
are_equalities(const List *quals)
{
	ListCell *cell;

	foreach (cell, quals)
	{
		if (!gpf_is_equality(lfirst(cell)))
			return false;
	}
	return quals != NIL;
}

static bool
fetches_by_key(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return are_equalities(((const IndexScan *) plan)->indexqual);
		case T_IndexOnlyScan:
			return are_equalities(((const IndexOnlyScan *) plan)->indexqual);
		default:
			return IsA(plan, TidScan) || IsA(plan, Result);
	}
}

/*
 * An estimate of one row is often wrong, as for rows newer than the statistics, unless the row is
 * fetched by key. Estimates above an Append still count the partitions that are pruned.
 */
static bool
is_lookup(const GpfRewrite *rewrite, Plan *plan)
{
	List *links = gpf_child_links(plan, rewrite->pruned);
	double most_rows = 1;
	ListCell *cell;

	foreach (cell, links)
	{
		const Plan *child = *(Plan **) lfirst(cell);

		if (!gpf_is_lookup(rewrite, child))
			return false;
		most_rows = Max(most_rows, child->plan_rows);
	}
	if (gpf_is_append(plan) || gpf_provider_role(plan) == GPF_APPENDS)
		return list_length(links) <= 1;
	return plan->plan_rows <= most_rows && (links != NIL || fetches_by_key(plan));
}

static void
note_initplan(GpfRewrite *rewrite, const SubPlan *initplan)
{
	ListCell *cell;

	if (initplan->subLinkType == CTE_SUBLINK)
		rewrite->cte_plan_ids = bms_add_member(rewrite->cte_plan_ids, initplan->plan_id);
	foreach (cell, initplan->setParam)
	{
		Assert(lfirst_int(cell) < rewrite->n_params);
		rewrite->initplan_of_param[lfirst_int(cell)] = initplan->plan_id;
	}
}

static void
note_provider_targets(GpfRewrite *rewrite, const ModifyTable *plan)
{
	Bitmapset **tables =
		plan->operation == CMD_UPDATE ? &rewrite->provider_updates : &rewrite->provider_modifies;
	ListCell *cell;

	foreach (cell, plan->resultRelations)
		*tables = bms_add_member(*tables, lfirst_int(cell));
}

/* Pruned subtrees are visited too, since the ids of their nodes are taken. */
static void
survey_plan(const Survey *survey, Plan *plan, bool is_pruned)
{
	GpfRewrite *rewrite = survey->rewrite;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	rewrite->last_node_id = Max(rewrite->last_node_id, plan->plan_node_id);
	if (IsA(plan, CteScan))
		rewrite->cte_scans = lappend(rewrite->cte_scans, plan);
	else if (IsA(plan, ModifyTable))
		rewrite->modify_tables = lappend(rewrite->modify_tables, plan);
	else if (gpf_is_append(plan) && survey->can_prune && !is_pruned)
		rewrite->pruned = bms_join(rewrite->pruned,
								   gpf_pruned_children(rewrite->statement, plan, survey->params));
	foreach (cell, plan->initPlan)
		note_initplan(rewrite, lfirst(cell));
	foreach (cell, gpf_child_links(plan, NULL))
	{
		Plan *child = *(Plan **) lfirst(cell);

		if (IsA(plan, CustomScan) && IsA(child, ModifyTable))
			note_provider_targets(rewrite, (const ModifyTable *) child);
		survey_plan(survey, child,
					is_pruned || bms_is_member(child->plan_node_id, rewrite->pruned));
	}
	if (!is_pruned && is_lookup(rewrite, plan))
		rewrite->lookups = bms_add_member(rewrite->lookups, plan->plan_node_id);
}

void
gpf_survey(GpfRewrite *rewrite, PlannedStmt *statement, ParamListInfo params, int eflags)
{
	Survey survey = {rewrite, params, true};
	int n_params = list_length(statement->paramExecTypes);
	ListCell *cell;

#if PG_VERSION_NUM >= 160000
	survey.can_prune = !(eflags & EXEC_FLAG_EXPLAIN_GENERIC); /* the parameters have no values */
#endif
	*rewrite = (GpfRewrite){.statement = statement,
							.initplan_of_param = palloc0(sizeof(int) * n_params),
							.n_params = n_params};
	survey_plan(&survey, statement->planTree, false);
	foreach (cell, statement->subplans)
	{
		if (lfirst(cell))
			survey_plan(&survey, lfirst(cell), false);
	}
}

bool
gpf_is_lookup(const GpfRewrite *rewrite, const Plan *plan)
{
	return bms_is_member(plan->plan_node_id, rewrite->lookups);
}

static bool
may_hide_rows(const RangeTblEntry *entry)
{
	/* The executor holds a lock on every relation in the range table. */
	if (!OidIsValid(entry->relid) || entry->security_barrier)
		return entry->security_barrier;

	Relation relation = RelationIdGetRelation(entry->relid);

	if (!relation)
		return false;

	bool hides = relation->rd_rel->relkind == RELKIND_VIEW ? RelationIsSecurityView(relation)
														   : relation->rd_rel->relrowsecurity;

	RelationClose(relation);
	return hides;
}

/* A finished plan no longer says which of its quals are policies, so any of them may be. */
bool
gpf_has_barrier(GpfRewrite *rewrite)
{
	ListCell *cell;

	if (rewrite->barrier.is_known)
		return rewrite->barrier.exists;
	foreach (cell, rewrite->statement->rtable)
		rewrite->barrier.exists = rewrite->barrier.exists || may_hide_rows(lfirst(cell));
	rewrite->barrier.is_known = true;
	return rewrite->barrier.exists;
}
